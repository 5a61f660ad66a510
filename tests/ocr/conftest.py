import pytest

from helpers.product import graft


@pytest.fixture(scope="session")
def compiled(ocr_models, tmp_path_factory):
    """The options for PP-OCRv6, compiled once so that each command starts quickly."""
    folder = tmp_path_factory.mktemp("compiled")
    for part in "det", "rec":
        graft("compile", ocr_models[f"v6 {part}"], "-o", folder / f"{part}.onnx", "--no-verify")
    return ["--det", folder / "det.onnx", "--rec", folder / "rec.onnx"]
