"""The manual's commands run, and its lists of options are complete."""

import re

import pytest

from helpers import manual, plugins
from helpers.models import parse
from helpers.product import GRAFT, ROOT, SHAPES, convert, graft, save


@pytest.mark.parametrize(
    "page",
    "accuracy batch compiler cpu-engine doctor fp16 inspect int8 lower-and-fuse mmdeploy paddle "
    "plugins run serving verification yolo".split(),
)
def test_the_commands_of_each_task(tmp_path, page):
    manual.add_files(tmp_path)
    save(plugins.scripted(batch=1), tmp_path / "old.onnx")
    save(mmdeploy_file(), tmp_path / "end2end.onnx")
    convert(SHAPES / "shapes.onnx", tmp_path, "--nms", "onnx")[0].rename(tmp_path / "det.onnx")
    manual.run_commands(f"docs/{page}.md", tmp_path, GRAFT.parent)


def mmdeploy_file():
    model = parse("""g (float[1,3,8,8] x, float[1,4,4,2] grid) => (float[1,3,4,4] y) {
        y = mmdeploy.grid_sampler<interpolation_mode=0, padding_mode=0, align_corners=0>(x, grid)
    }""")
    model.opset_import.add(domain="mmdeploy", version=1)
    return model


@pytest.mark.parametrize(
    "command",
    "convert compile run ocr eval inspect verify bench export-triton doctor new-op "
    "completion".split(),
)
def test_every_option_is_documented(command):
    text = graft(command, "--help").stdout
    assert f"Example:\n  graft {command} " in text
    manual = (ROOT / "docs/commands.md").read_text()
    for option in set(re.findall(r"--[a-z-]+", text)) - {"--output"}:
        assert f"`{option}" in manual


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", x).replace(" ", "-").lower() for x in titles}


def test_links_lead_somewhere_and_to_every_page():
    pages = [*ROOT.glob("docs/*.md"), ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md"]
    for page in [ROOT / "README.md", *pages]:
        for file, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
            target = page.parent / (file or page.name)
            assert target.exists(), (page.name, file)
            assert not anchor or anchor in anchors(target), (page.name, file, anchor)
    assert all(f"({x.relative_to(ROOT)})" in (ROOT / "README.md").read_text() for x in pages)
