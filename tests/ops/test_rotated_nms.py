"""Oriented boxes, in the fused op and in EfficientRotatedNMS_TRT, against Ultralytics' ProbIoU."""

import numpy as np
import pytest

from helpers import oracle
from helpers.models import crowds, one_op
from helpers.product import HostError, rows_of


def oriented_heads(rng, boxes=400):
    parts = [
        crowds(rng, 2, boxes),
        rng.random((2, boxes, 3)) ** 2,
        rng.uniform(-1, 3, (2, boxes, 1)),
    ]
    return np.dstack(parts).astype(np.float32)


def fused(host, heads, **attributes):
    model = one_op(
        "DetectionNMS",
        "ai.graft",
        {"head": heads},
        [np.float32],
        **{"extras": 1, "rotated": 1} | attributes,
    )
    return rows_of(host.run(model, {"head": heads}))


@pytest.mark.parametrize("iou", [0.0005, 0.3, 0.8])
def test_the_fused_op(host, rng, iou):
    heads = oriented_heads(rng)
    for head, rows in zip(heads, fused(host, heads, iou_threshold=iou), strict=True):
        oracle.assert_same_rows(
            rows, oracle.detections(head, "centres", iou=iou, extras=1, rotated=True)
        )


@pytest.mark.parametrize("coding", [0, 1])
def test_the_plugin(host, rng, coding):
    heads = oriented_heads(rng)
    boxes = heads[..., :4] if coding else oracle.corners(heads[..., :4].copy())
    feeds = {"boxes": np.dstack([boxes, heads[..., 7:]]), "scores": heads[..., 4:7].copy()}
    types = [np.int32, np.float32, np.float32, np.int32]
    model = one_op(
        "EfficientRotatedNMS_TRT",
        "TRT",
        feeds,
        types,
        score_threshold=0.25,
        iou_threshold=0.45,
        max_output_boxes=300,
        box_coding=coding,
    )
    for head, rows in zip(heads, rows_of(host.run(model, feeds)), strict=True):
        oracle.assert_same_rows(
            rows, oracle.detections(head, "centres", multi_label=True, extras=1, rotated=True)
        )


def test_crossing_boxes_do_not_suppress_and_odd_ones_do_no_harm(host):
    rows = [
        [50, 50, 100, 10, 0.9, 0],
        [50, 50, 100, 10, 0.8, np.pi / 2],
        [50, 50, 10, 100, 0.7, np.pi / 2],
        [np.nan, 50, 100, 10, 0.6, 0],
        [50, 50, np.inf, 10, 0.5, 0],
    ]
    assert fused(host, np.float32([rows]))[0][:, 4].tolist() == pytest.approx([0.9, 0.8, 0.6, 0.5])


@pytest.mark.parametrize(("extras", "message"), [(0, "'extras' is 0"), (4, "more than 8 channels")])
def test_extras_that_do_not_fit(host, rng, extras, message):
    with pytest.raises(HostError, match=message):
        fused(host, oriented_heads(rng), extras=extras)
