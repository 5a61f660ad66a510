"""The archive, unpacked anywhere, with the system's own compiler."""

import re
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from PIL import Image

from helpers.installed import (
    PICTURES,
    TRUTH,
    assert_finds_all_shapes,
    assert_finds_the_shapes,
    json_lines,
    run,
)
from helpers.product import ROOT, SHAPES


@pytest.fixture(scope="module")
def examples(home, tmp_path_factory):
    """ORT's SDK is put together from PyPI's library and conda's headers."""
    folder = tmp_path_factory.mktemp("examples")
    shutil.copytree(ROOT / "examples/cpp", folder / "source")
    shutil.copytree(ROOT / ".deps/build/include/onnxruntime", folder / "sdk/include/onnxruntime")
    (folder / "sdk/lib").mkdir()
    (library,) = Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.so*")
    (folder / "sdk/lib/libonnxruntime.so.1").symlink_to(library)
    settings = [f"-DCMAKE_PREFIX_PATH={home}", f"-DONNXRUNTIME_DIR={folder / 'sdk'}"]
    run("cmake", "-S", folder / "source", "-B", folder / "build", *settings)
    run("cmake", "--build", folder / "build")
    return folder / "build"


def test_the_command_brings_its_own_ort(home, detector_file, tmp_path):
    (tmp_path / "graft").symlink_to(home / "bin/graft")
    done = run(
        tmp_path / "graft", "run", detector_file, PICTURES, "--json", "--draw", tmp_path / "out"
    )
    assert_finds_all_shapes(json_lines(done.stdout))
    assert json_lines(run(tmp_path / "graft", "doctor", "--json").stdout)[0]["ort"].startswith(
        str(home)
    )


def test_it_needs_only_the_c_library_and_has_its_licences(home):
    binaries = [home / "bin/graft", *home.glob("lib/**/*.so*")]
    dynamic = run("readelf", "-d", *binaries).stdout
    needed = set(re.findall(r"NEEDED.*\[(.*)\]", dynamic)) - {x.name for x in binaries}
    assert {x.split(".")[0] for x in needed} <= {
        "ld-linux-aarch64",
        "ld-linux-x86-64",
        "libc",
        "libdl",
        "libgcc_s",
        "libm",
        "libpthread",
        "librt",
    }
    assert not re.search(r"PATH.*[\[:]/", dynamic)
    credited = {x.name for x in (home / "share/doc/graft/third-party").iterdir()}
    assert credited >= {
        "libexif",
        "libonnx",
        "libprotobuf",
        "libstdcxx",
        "onnxruntime-cpp",
    }


def test_the_library_exports_the_api_alone(home):
    symbols = run("nm", "-DC", "--defined-only", home / "lib/libgraft.so").stdout
    names = {
        re.sub(r"[(\[].*", "", line.split(" ", 2)[2]).split("::")[-1]
        for line in symbols.splitlines()
    }
    headers = "".join(x.read_text() for x in home.glob("include/graft/*.h"))
    assert names >= {"convert", "detectFiles", "exportTriton"}
    assert all(f" {name}(" in headers for name in names)
    in_c = re.findall(r" (graft_\w+)\(", (home / "include/graft/c_api.h").read_text())
    assert "graft_version" in in_c
    assert {x for x in names if x.startswith("graft_")} == set(in_c)


def test_find_package_converts_and_detects(examples, tmp_path):
    done = run(examples / "detect", SHAPES / "shapes.onnx", tmp_path / "det.onnx", PICTURES)
    rows = [line.split() for line in done.stdout.splitlines()]
    names = (SHAPES / "names.txt").read_text().split()
    for picture in TRUTH:
        found = [(names[int(x[1])], np.float32(x[3:])) for x in rows if x[0] == picture]
        assert_finds_the_shapes(picture, found)
    failed = run(
        examples / "detect", PICTURES / "scene1.jpg", tmp_path / "no.onnx", PICTURES, status=2
    )
    assert failed.stderr.startswith("error: ")


def test_plain_ort_registers_the_libraries(examples, detector_file, tmp_path):
    picture = Image.open(PICTURES / "scene3.jpg").resize((192, 192))
    x = np.float32(picture).transpose(2, 0, 1) / 255
    x.tofile(tmp_path / "input")
    rows = np.loadtxt(
        run(examples / "plain_ort", detector_file, tmp_path / "input").stdout.splitlines()
    )
    names = (SHAPES / "names.txt").read_text().split()
    scale = np.tile(Image.open(PICTURES / "scene3.jpg").size, 2) / 192
    assert_finds_the_shapes("scene3.jpg", [(names[int(x[5])], x[:4] * scale) for x in rows])
