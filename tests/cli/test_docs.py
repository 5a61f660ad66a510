"""The manual's commands run and print what it shows, and its lists of options are complete."""

import re
import shutil
import subprocess
import sys

import pytest

from helpers import manual, pages, plugins
from helpers.models import parse
from helpers.product import GRAFT, ROOT, graft, save

TASKS = (
    "accuracy batch cpu-engine custom-ops doctor fp16 inspect int8 paddle serving tensorrt "
    "verification writing-an-op yolo"
).split()


@pytest.mark.parametrize("page", [*TASKS, "preprocessing"])
def test_the_commands_of_each_task(tmp_path, page):
    manual.add_files(tmp_path)
    if page == "custom-ops":
        save(plugins.scripted(batch=1), tmp_path / "old.onnx")
        save(mmdeploy_file(), tmp_path / "end2end.onnx")
    manual.run_commands(f"docs/{page}.md", tmp_path, GRAFT.parent)


def test_running_a_detector(tmp_path):
    manual.add_files(tmp_path)
    manual.run_examples(manual.examples("docs/run.md")[:1], tmp_path, GRAFT.parent)


def test_running_faces_and_segmentation(corpus, tmp_path):
    shutil.copy(corpus / "images/astronaut.png", tmp_path / "portrait.jpg")
    shutil.copy(corpus / "heads/sinet_320.onnx", tmp_path / "SINet.onnx")
    yunet = tmp_path / "face_detection_yunet_2023mar.onnx"
    shutil.copy(corpus / "heads/yunet_2023mar_640.onnx", yunet)
    manual.run_examples(manual.examples("docs/run.md")[1:], tmp_path, GRAFT.parent)


@pytest.mark.parametrize("count", [1, pytest.param(None, marks=pytest.mark.slow)])
def test_reading_text(ocr_models, tmp_path, rng, count):
    pages.page()[0].save(tmp_path / "receipt.jpg")
    pages.random_pages(tmp_path / "scans", rng, 8)
    for part in "det", "rec":
        (tmp_path / f"PP-OCRv5_mobile_{part}").symlink_to(ocr_models[f"v6 {part}"])
    manual.run_examples(manual.examples("docs/ocr.md")[:count], tmp_path, GRAFT.parent)


def test_each_task_opens_with_a_command_and_its_output():
    table = (ROOT / "README.md").read_text().split("| Task |")[1].split("\n\n")[0]
    listed = set(re.findall(r"docs/([\w-]+)\.md", table)) - {"gpu"}  # which needs a GPU
    assert listed == {*TASKS, "run", "ocr"}
    for page in listed:
        opening = (ROOT / f"docs/{page}.md").read_text().split("\n## ")[0]
        assert re.search(r"```sh\ngraft .*```text\n", opening, re.DOTALL), page


@pytest.mark.parametrize(
    ("printed", "expected"),
    [
        ("Wrote a.onnx in 12.5 s\n  77 nodes\n  more\n  0.961  9.9  0.6  a.onnx", True),
        ("Wrote b.onnx in 0.2 s\n  77 nodes\n  0.960  1.5  0.6  a.onnx", False),
        ("Wrote a.onnx in 0.2 s\n  70 nodes\n  0.960  1.5  0.6  a.onnx", False),
        ("Wrote a.onnx in 0.2 s\n  77 nodes\n  0.860  1.5  0.6  a.onnx", False),
        ("Wrote a.onnx in 0.2 s\n  77 nodes\n  0.960  1.5  0.6  a.onnx\nmore", False),
    ],
)
def test_only_times_may_differ_from_a_shown_output(printed, expected):
    shown = "Wrote a.onnx in 0.2 s\n  77 nodes\n...\n  0.960  1.5  0.6  a.onnx\n"
    assert manual.shows(shown, printed) == expected


def test_the_chart_shows_the_table(tmp_path):
    subprocess.run([sys.executable, ROOT / "benchmarks/chart.py", tmp_path / "a.svg"], check=True)
    assert (tmp_path / "a.svg").read_text() == (ROOT / "docs/int8.svg").read_text()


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
    reference = (ROOT / "docs/commands.md").read_text()
    for option in set(re.findall(r"--[a-z-]+", text)) - {"--output"}:
        assert f"`{option}" in reference


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", x).replace(" ", "-").lower() for x in titles}


def test_links_lead_somewhere_and_to_every_page():
    others = [*ROOT.glob("docs/*.md"), ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md"]
    for page in [ROOT / "README.md", *others]:
        for file, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
            target = page.parent / (file or page.name)
            assert target.exists(), (page.name, file)
            assert not anchor or anchor in anchors(target), (page.name, file, anchor)
    assert all(f"({x.relative_to(ROOT)})" in (ROOT / "README.md").read_text() for x in others)
