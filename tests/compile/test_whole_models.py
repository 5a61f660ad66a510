"""Well-known networks are one engine for each TensorRT, which TensorRT-RTX builds."""

import pytest

from helpers import zoo
from helpers.engines import TENSORRT, compile_model, rejected_by_tensorrt_rtx, shape_flag
from helpers.product import convert

pytestmark = pytest.mark.rtx
RANGE = shape_flag("images", *((batch, 3, zoo.SIDE, zoo.SIDE) for batch in (1, 2, 3)))


@pytest.mark.parametrize(
    ("name", "exporter"),
    [(x, y) for x in zoo.YOLOS for y in ("torchscript", "dynamo")]
    + [(x, y) for x in ("rt-detr", "detr", "vit") for y in zoo.EXPORTERS],
)
def test_is_one_engine(tmp_path, name, exporter):
    model = convert(zoo.exported(name, exporter), tmp_path, "--dynamic-batch", "--no-verify")[0]
    for target in TENSORRT:
        # 8.6 needs the most rewrites, so its result is the one to verify.
        options = [*RANGE, "--export-dir", tmp_path]
        options += [] if target == "tensorrt-8.6" else ["--dry-run"]
        report = compile_model(model, tmp_path, target, *options)[1]
        assert (len(report["engines"]), report["fallbacks"]) == (1, [])
        assert rejected_by_tensorrt_rtx(tmp_path, report, build=target == "tensorrt-11") == []
