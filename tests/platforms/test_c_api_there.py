"""The C examples, cross-compiled and linked to the platform's library."""

import os
import shutil

import pytest

from helpers import cross
from helpers.c_examples import STRICT_C99, assert_prints_the_shapes, check_detect, check_ocr
from helpers.installed import PICTURES, run
from helpers.product import ROOT

EXAMPLES = ROOT / "examples/c"


@pytest.fixture
def build(tmp_path):
    """From a source file to a function that runs its program."""
    folder = cross.FOLDER / ("bin" if cross.WINDOWS else "lib")
    if cross.WINDOWS:
        compiler, link = "x86_64-w64-mingw32-gcc-posix", [folder / "graft.dll"]
    else:
        compiler, link = "aarch64-linux-gnu-gcc", [f"-L{folder}", f"-Wl,-rpath,{folder}", "-lgraft"]
    settings = cross.ENVIRONMENT | {"WINEPATH": cross.foreign(folder)}

    def build(source):
        program = tmp_path / f"{source.stem}.exe"
        run(compiler, *STRICT_C99, f"-I{ROOT / 'include'}", source, "-o", program, *link)
        return lambda *arguments, **options: run(
            *cross.EMULATOR, program, *map(cross.foreign, arguments), env=settings, **options
        )

    return build


def test_it_detects(build):
    check_detect(build(EXAMPLES / "detect.c"), ROOT / "examples/shapes/shapes.onnx", ["scene1.jpg"])


def test_it_reads_text(build, ocr_models, tmp_path):
    check_ocr(build(EXAMPLES / "ocr.c"), ocr_models, tmp_path)


def test_paths_are_utf8(build, detector, odd, tmp_path):
    """They stand in the source, because Windows gives `main` its arguments in a code page."""
    shutil.copy(PICTURES / "scene2.jpg", odd / "图.jpg")
    model, picture = (
        "".join(f"\\{byte:03o}" for byte in os.fsencode(cross.foreign(path)))
        for path in (detector, odd / "图.jpg")
    )
    (tmp_path / "paths.c").write_text(f"""
        #define main example
        #include "{EXAMPLES / "detect.c"}"
        #undef main
        int main(void) {{ return example(3, (char*[]){{"detect", "{model}", "{picture}"}}); }}
    """)
    assert_prints_the_shapes("scene2.jpg", build(tmp_path / "paths.c")().stdout)
