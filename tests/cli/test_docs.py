"""The manual's commands run, and its lists of options are complete."""

import os
import re
import shutil
import subprocess

import pytest

from helpers import plugins
from helpers.product import BUILD, GRAFT, ROOT, SHAPES, convert, graft, save


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def run_commands(page, folder):
    shutil.copy(SHAPES / "shapes.onnx", folder / "yolov8n.onnx")
    shutil.copytree(SHAPES / "pictures", folder / "photos")
    shutil.copytree(ROOT / "tests/paddle/sample", folder / "PP-OCRv5_mobile_det")
    (folder / "build").symlink_to(BUILD)
    (script,) = [x for x in blocks(page, "sh") if "graft " in x]
    path = {"PATH": f"{GRAFT.parent}:{os.environ['PATH']}"}
    subprocess.run(["bash", "-ec", script], cwd=folder, env=os.environ | path, check=True)


@pytest.mark.parametrize(
    "page",
    "batch compiler cpu-engine doctor fp16 inspect lower-and-fuse paddle plugins "
    "verification".split(),
)
def test_the_commands_of_each_task(tmp_path, page):
    save(plugins.scripted(batch=1), tmp_path / "old.onnx")
    convert(SHAPES / "shapes.onnx", tmp_path, "--nms", "onnx")[0].rename(tmp_path / "det.onnx")
    run_commands(f"docs/{page}.md", tmp_path)


@pytest.mark.parametrize("page", ["README.md", "docs/yolo.md"])
def test_the_commands_for_your_own_file(tmp_path, page):
    run_commands(page, tmp_path)
    assert len(list((tmp_path / "out").iterdir())) == 8

    (snippet,) = blocks("docs/ops.md", "python")
    scope = {}
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path)
        exec(snippet, scope)
    assert scope["session"].get_outputs()[0].shape == ["batch", 300, 6]


@pytest.mark.parametrize(
    "command", "convert compile run inspect verify bench doctor new-op".split()
)
def test_every_option_is_documented(command):
    text = graft(command, "--help").stdout
    assert f"Example:\n  graft {command} " in text
    manual = (ROOT / "docs/commands.md").read_text()
    for option in set(re.findall(r"--[a-z-]+", text)) - {"--output"}:
        assert f"`{option}" in manual


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for file in re.findall(r"\]\(([\w./-]+)(?:#[\w-]+)?\)", page.read_text()):
            assert (page.parent / file).exists(), (page.name, file)
