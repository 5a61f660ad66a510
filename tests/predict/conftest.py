import pytest

from helpers.product import SHAPES, convert


@pytest.fixture(scope="session")
def shapes(tmp_path_factory):
    """The demo's detector, with its names and its threshold."""
    options = "--nms", "fused", "--conf", 0.5, "--names", SHAPES / "names.txt", "--dynamic-batch"
    return convert(SHAPES / "shapes.onnx", tmp_path_factory.mktemp("shapes"), *options)[0]
