"""Well-known networks are one CPU engine, from both of PyTorch's exporters."""

import pytest

from helpers import zoo
from helpers.engines import compile_model
from helpers.product import convert

pytestmark = pytest.mark.zoo
NAMES = [*zoo.TRAINED, "rt-detr", "swin", "yolo26n", "crnn"]


@pytest.mark.parametrize("batched", [False, True], ids=["as exported", "dynamic batch"])
@pytest.mark.parametrize(
    ("name", "exporter"),
    [(x, y) for x in NAMES for y in zoo.EXPORTERS if y != "dynamo-23" or x in zoo.TRAINED],
)
def test_is_one_engine(tmp_path, name, exporter, batched):
    model = zoo.exported(name, exporter)
    if batched and name != "minilm":  # which is exported with one
        model = convert(model, tmp_path, "--dynamic-batch", "--no-verify")[0]
    report = compile_model(model, tmp_path, "cpu")[1]
    assert (len(report["engines"]), report["fallbacks"]) == (1, [])
    assert report["verification"]["done"]
