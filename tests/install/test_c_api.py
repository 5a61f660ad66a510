"""The examples of the C API, built against the archive by the system's compilers."""

import re
import shutil
from functools import partial

import pytest
from PIL import Image

from helpers import manual
from helpers.c_examples import STRICT_C99, assert_prints_the_shapes, check_detect, check_ocr
from helpers.installed import PICTURES, TRUTH, run
from helpers.product import ROOT


@pytest.fixture(scope="module")
def in_c(home, tmp_path_factory):
    folder = tmp_path_factory.mktemp("c")
    settings = [
        f"-DCMAKE_PREFIX_PATH={home}",
        f"-DCMAKE_C_FLAGS={' '.join(STRICT_C99)}",
        "-DCMAKE_NO_SYSTEM_FROM_IMPORTED=ON",  # so that the header gets the warnings too
    ]
    run("cmake", "-S", ROOT / "examples/c", "-B", folder, *settings)
    run("cmake", "--build", folder)
    return folder


def run_the_manual(start, home, folder):
    """Runs the block of docs/c-api.md that begins so, and returns what it prints."""
    (folder / "examples").symlink_to(ROOT / "examples")
    (script,) = [x for x in manual.blocks("docs/c-api.md", "sh") if x.startswith(start)]
    return run("bash", "-ec", script, cwd=folder, env={"GRAFT": str(home)}).stdout


def test_c_detects(in_c, detector_file):
    check_detect(partial(run, in_c / "detect"), detector_file, TRUTH)


def test_c_reads_text(in_c, ocr_models, tmp_path):
    check_ocr(partial(run, in_c / "ocr"), ocr_models, tmp_path)


def test_the_compiler_line_of_the_manual(home, tmp_path):
    assert_prints_the_shapes("scene1.jpg", run_the_manual("cc ", home, tmp_path))
    assert_prints_the_shapes("scene1.jpg", manual.blocks("docs/c-api.md", "text")[0])


def test_the_frame_of_the_manual(home, detector_file, tmp_path):
    picture = Image.open(PICTURES / "scene2.jpg")
    stride = 3 * picture.width + 5
    (tmp_path / "frame").write_bytes(picture.tobytes("raw", "BGR", stride))
    (tmp_path / "model.onnx").symlink_to(detector_file)
    (tmp_path / "frame.c").write_text(f"""
        #include <graft/c_api.h>
        #include <stdio.h>
        int main(void) {{
          enum {{ width = {picture.width}, height = {picture.height}, stride = {stride} }};
          static uint8_t pixels[height * stride];
          if (fread(pixels, stride, height, fopen("frame", "rb")) != height) return 1;
          {manual.blocks("docs/c-api.md", "c")[0]}
        }}
    """)
    paths = f"-I{home}/include", f"-L{home}/lib", f"-Wl,-rpath,{home}/lib"
    run("cc", *STRICT_C99, "frame.c", *paths, "-lgraft", cwd=tmp_path)
    names = run(tmp_path / "a.out", cwd=tmp_path).stdout.split()
    assert sorted(names) == sorted(x["name"] for x in TRUTH["scene2.jpg"])


def test_the_manual_names_every_function_and_constant():
    header = (ROOT / "include/graft/c_api.h").read_text()
    page = (ROOT / "docs/c-api.md").read_text()
    names = re.findall(r"(graft_\w+)\(", header) + re.findall(r"(GRAFT_\w+) =", header)
    assert names
    assert [x for x in names if f"`{x}" not in page] == []


@pytest.mark.skipif(not shutil.which("rustc"), reason="the Rust example needs rustc")
def test_rust_detects_and_reads_text(home, detector_file, ocr_models, tmp_path):
    assert_prints_the_shapes("scene1.jpg", run_the_manual("rustc ", home, tmp_path))
    check_detect(partial(run, tmp_path / "main", "detect"), detector_file, ["scene2.jpg"])
    check_ocr(partial(run, tmp_path / "main", "ocr"), ocr_models, tmp_path)
