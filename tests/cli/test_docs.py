"""The manual's commands run, and its lists of options are complete."""

import os
import re
import shutil
import subprocess

import pytest

from helpers.product import BUILD, GRAFT, ROOT, SHAPES, graft


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


@pytest.mark.parametrize("page", ["README.md", "docs/yolo.md"])
def test_the_commands_for_your_own_file(tmp_path, page):
    shutil.copy(SHAPES / "shapes.onnx", tmp_path / "yolov8n.onnx")
    shutil.copytree(SHAPES / "pictures", tmp_path / "photos")
    (tmp_path / "build").symlink_to(BUILD)
    (script,) = [x for x in blocks(page, "sh") if "graft convert" in x]
    path = {"PATH": f"{GRAFT.parent}:{os.environ['PATH']}"}
    subprocess.run(["bash", "-ec", script], cwd=tmp_path, env=os.environ | path, check=True)
    assert len(list((tmp_path / "out").iterdir())) == 8

    (snippet,) = blocks("docs/ops.md", "python")
    scope = {}
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path)
        exec(snippet, scope)
    assert scope["session"].get_outputs()[0].shape == ["batch", 300, 6]


@pytest.mark.parametrize("command", ["convert", "run"])
def test_every_option_is_documented(command):
    text = graft(command, "--help").stdout
    assert f"Example:\n  graft {command} " in text
    manual = (ROOT / "docs/commands.md").read_text()
    for option in set(re.findall(r"--[a-z-]+", text)) - {"--output"}:
        assert f"`{option}" in manual
