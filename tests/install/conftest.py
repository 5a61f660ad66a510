"""These tests run on the installed wheel and the unpacked archive: `make test-install`."""

import platform
from importlib.util import find_spec

import pytest

from helpers.installed import built, run
from helpers.product import SHAPES

if find_spec("onnx_graft") is None:
    collect_ignore_glob = ["*"]


@pytest.fixture(scope="session")
def detector_file(tmp_path_factory):
    """The shapes detector, with NMS inside and compiled for the CPU."""
    import onnx_graft

    file = tmp_path_factory.mktemp("model") / "det.onnx"
    names = SHAPES / "names.txt"
    onnx_graft.convert(
        SHAPES / "shapes.onnx", file, dynamic_batch=True, nms="fused", conf=0.5, names=names
    )
    assert len(onnx_graft.compile(file, file).engines) == 1
    return file


@pytest.fixture(scope="session")
def home(tmp_path_factory):
    """The unpacked archive."""
    folder = tmp_path_factory.mktemp("archive")
    run("tar", "-xf", built(f"*-linux-{platform.machine()}.tar.gz"), "-C", folder)
    return next(folder.iterdir()).rename(folder / "moved here")
