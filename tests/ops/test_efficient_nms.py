import numpy as np
import pytest

from helpers.models import crowds, one_op
from helpers.oracle import corners, nms_by_group
from helpers.product import HostError


def plugin(feeds, op="EfficientNMS_TRT", domain="TRT", **attributes):
    real = feeds["boxes"].dtype
    types = [np.int32, real, real, np.int32] + [np.int32] * ("Idx" in op)
    return one_op(op, domain, feeds, [np.int32] if "ONNX" in op else types, **attributes)


def expected(boxes, scores, threshold, iou, most, background=-1, agnostic=False):
    """The box index and class of each detection. `boxes` is [N,1,4] or [N,C,4] corners."""
    n, c = np.nonzero(
        (scores >= np.float32(threshold)) & (np.arange(scores.shape[1]) != background)
    )
    best = np.argsort(-scores[n, c], kind="stable")[:5000]
    n, c = n[best], c[best]
    kept = nms_by_group(boxes[n, c % boxes.shape[1]], scores[n, c], c * (not agnostic), iou)[:most]
    return n[kept], c[kept]


def coded_boxes(rng, batch, count, per_row, centres, dtype):
    """The plugin's box inputs, and the corners that they stand for."""
    code = (lambda x: x) if centres else corners
    if rng.random() < 0.5:
        raw = code(crowds(rng, batch, count, per_row)).astype(dtype)
        feeds, plain = {"boxes": raw}, raw.astype(np.float32)
    else:
        anchors = code(crowds(rng, rng.choice([1, batch]), count)).astype(dtype)
        deltas = np.sort(rng.uniform(-0.2, 0.2, (batch, count, per_row, 4)), -1).astype(dtype)
        feeds = {"boxes": deltas, "anchors": anchors}
        a, d = anchors.astype(np.float32)[:, :, None], deltas.astype(np.float32)
        scaled = [d[..., :2] * a[..., 2:] + a[..., :2], a[..., 2:] * np.exp(d[..., 2:])]
        plain = np.concatenate(scaled, -1) if centres else a + d
    if per_row == 1 and rng.random() < 0.5:
        feeds["boxes"] = feeds["boxes"][:, :, 0]
    return feeds, corners(plain) if centres else plain


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("op", ["EfficientNMS_TRT", "EfficientIdxNMS_TRT"])
def test_agrees_with_torchvision(host, rng, op, dtype):
    for _ in range(20):
        batch, count, classes, most = (int(rng.integers(1, n)) for n in (4, 200, 20, 150))
        centres, logits, agnostic = (int(x) for x in rng.integers(2, size=3))
        threshold, iou, background = (
            rng.uniform(0.05, 0.9),
            rng.uniform(0.2, 0.8),
            int(rng.integers(-1, 2)),
        )
        feeds, boxes = coded_boxes(rng, batch, count, rng.choice([1, classes]), centres, dtype)
        scores = rng.uniform(-3 * logits, 1, (batch, count, classes)).astype(dtype)
        feeds = {"boxes": feeds["boxes"], "scores": scores} | feeds
        model = plugin(
            feeds,
            op,
            rng.choice(["", "TRT"]),
            score_threshold=threshold,
            iou_threshold=iou,
            max_output_boxes=most,
            background_class=background,
            score_activation=logits,
            box_coding=centres,
            class_agnostic=agnostic,
        )
        counts, *outputs = host.run(model, feeds)
        for i, rows in enumerate(np.dstack(outputs)):
            wide = scores[i].astype(np.float32)
            bar = np.log(threshold / (1 - threshold)) if logits else threshold
            n, c = expected(boxes[i], wide, bar, iou, most, background, agnostic)
            shown = 1 / (1 + np.exp(-wide[n, c])) if logits else wide[n, c]
            assert counts[i].tolist() == [len(n)]
            values = np.column_stack([boxes[i][n, c % boxes.shape[2]], shown])
            np.testing.assert_allclose(
                rows[: len(n), :5], values, rtol=4 * np.finfo(dtype).eps, atol=1e-4
            )
            np.testing.assert_array_equal(
                rows[: len(n), 5:], np.column_stack([c, n])[:, : rows.shape[1] - 5]
            )
            assert not rows[len(n) :].any()


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("centres", [0, 1])
def test_the_onnx_variant_packs_indices(host, rng, centres, dtype):
    raw = (crowds(rng, 3, 60) if centres else corners(crowds(rng, 3, 60))).astype(dtype)
    scores = (rng.random((3, 60, 4)) * [[[1]], [[0]], [[0.51]]]).astype(dtype)
    feeds = {"boxes": raw, "scores": scores}
    model = plugin(
        feeds, "EfficientNMS_ONNX_TRT", max_output_boxes_per_class=20, center_point_box=centres
    )
    boxes = corners(raw.astype(np.float32)) if centres else raw.astype(np.float32)
    rows = [
        [i, c, n]
        for i in range(3)
        for n, c in zip(
            *expected(boxes[i, :, None], np.float32(scores[i]), 0.5, 0.5, 20), strict=True
        )
    ]
    assert 20 < len(rows) < 40
    assert host.run(model, feeds)[0].tolist() == rows + rows[-1:] * (60 - len(rows))
    assert (host.run(model, feeds | {"scores": scores * 0})[0] == -1).all()


def test_equality_passes_the_score_and_suppresses(host):
    feeds = {
        "boxes": np.float32([[[0, 0, 4, 1], [0, 0, 2, 1], [9, 9, 10, 10]]]),
        "scores": np.float32([[[0.9], [0.8], [0.5]]]),
    }
    counts, _, scores, _ = host.run(plugin(feeds), feeds)
    assert counts == 2
    assert scores.shape == (1, 100)
    assert scores[0, :2].tolist() == [np.float32(0.9), 0.5]


def test_only_the_best_5000_take_part(host):
    boxes = np.tile(np.float32([0, 0, 1, 1]), (1, 5001, 1))
    boxes[0, 4999:] += np.float32([[10], [20]])
    feeds = {
        "boxes": boxes,
        "scores": np.linspace(1, 0.6, 5001, dtype=np.float32).reshape(1, -1, 1),
    }
    counts, *_, indices = host.run(plugin(feeds, "EfficientIdxNMS_TRT"), feeds)
    assert indices[0, : counts.item()].tolist() == [0, 4999]


@pytest.mark.parametrize(("batch", "count"), [(2, 0), (0, 5)])
def test_empty_inputs(host, batch, count):
    feeds = {
        "boxes": np.ones((batch, count, 4), np.float32),
        "scores": np.ones((batch, count, 3), np.float32),
    }
    outputs = host.run(plugin(feeds), feeds)
    assert [x.shape for x in outputs] == [(batch, 1), (batch, 100, 4), (batch, 100), (batch, 100)]
    assert not any(x.any() for x in outputs)


def test_scores_in_the_standard_ops_layout_are_refused(host):
    feeds = {"boxes": np.ones((1, 7, 4), np.float32), "scores": np.ones((1, 3, 7), np.float32)}
    with pytest.raises(HostError, match=r"'boxes' has the shape \[1,7,4\]; with scores \[1,3,7\]"):
        host.run(plugin(feeds), feeds)
