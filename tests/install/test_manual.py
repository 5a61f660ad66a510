"""The manual's first steps, as one who has installed the wheel takes them."""

import re
import shutil
import sys

import onnx_graft
from helpers import manual
from helpers.installed import BIN, TRUTH, run
from helpers.product import ROOT, SHAPES


def test_the_readme(tmp_path):
    shutil.copytree(SHAPES, tmp_path / "examples/shapes")
    manual.run_commands("README.md", tmp_path, BIN)
    assert {x.name for x in (tmp_path / "out").iterdir()} == set(TRUTH)


def test_the_quick_start(tmp_path):
    manual.add_files(tmp_path)
    manual.run_commands("docs/quickstart.md", tmp_path, BIN)
    assert {x.name for x in (tmp_path / "out").iterdir()} == set(TRUTH)
    (script,) = manual.blocks("docs/quickstart.md", "python")
    printed = run(sys.executable, "-c", script, cwd=tmp_path).stdout
    assert len(re.findall(r"\('\w+', \(", printed)) >= len(TRUTH["scene1.jpg"])


def test_the_python_page(tmp_path):
    manual.add_files(tmp_path)
    script = "\n".join(manual.blocks("docs/python.md", "python"))
    assert "pictures/scene8.jpg" in run(sys.executable, "-c", script, cwd=tmp_path).stdout
    page = (ROOT / "docs/python.md").read_text()
    assert all(f"`{name}" in page for name in onnx_graft.__all__)
