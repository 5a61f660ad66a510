import numpy as np
import pytest

from helpers import oracle
from helpers.models import one_op, random_head
from helpers.product import HostError, rows_of


def fused(feeds, **attributes):
    return one_op("DetectionNMS", "ai.graft", feeds, [np.float32], **attributes)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("kind", ["yolov5", "yolov8", "yolox"])
def test_agrees_with_torchvision(host, rng, kind, dtype):
    for _ in range(12):
        grid = oracle.yolox_grid(32 * rng.integers(1, 5, 2)) if kind == "yolox" else None
        boxes = int(rng.integers(1, 400)) if grid is None else len(grid)
        head = random_head(rng, kind, rng.integers(1, 5), boxes, rng.integers(1, 90)).astype(dtype)
        conf, iou = rng.uniform(0, 0.7), rng.uniform(0.2, 0.8)
        most, top_k = int(rng.integers(1, 300)), int(rng.choice([0, 30]))
        agnostic, multi_label = (int(x) for x in rng.integers(2, size=2))
        feeds = {"head": head} | ({} if grid is None else {"grid": grid})
        model = fused(
            feeds,
            channels_first=int(kind == "yolov8"),
            objectness=int(kind != "yolov8"),
            score_threshold=conf,
            iou_threshold=iou,
            max_detections=most,
            top_k=top_k,
            class_agnostic=agnostic,
            multi_label=multi_label,
        )
        for image, rows in zip(head, rows_of(host.run(model, feeds)), strict=True):
            expected = oracle.detections(
                image, kind, grid, conf, iou, most, top_k or None, agnostic, multi_label
            )
            oracle.assert_same_rows(rows, expected)
            np.testing.assert_array_equal(rows[:, 5], expected[:, 5])


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"format_version": 2}, "format version 2.*use a newer libgraft_ops"),
        ({"score_threshold": float("nan")}, "'score_threshold' is"),
        ({"max_detections": 0}, "'max_detections' is 0"),
        ({"objectness": 1}, "expected more than 5 channels on axis 2"),
    ],
)
def test_refusals(host, attributes, message):
    feeds = {"head": np.zeros((1, 9, 5), np.float32)}
    with pytest.raises(HostError, match=message):
        host.run(fused(feeds, **attributes), feeds)
