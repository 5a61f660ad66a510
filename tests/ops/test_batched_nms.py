import numpy as np
import pytest
import torchvision
from onnx import helper, numpy_helper

from helpers.mmcv_ops import mmcv
from helpers.models import crowds, declare, model_of, one_op
from helpers.oracle import corners, nms_by_group
from helpers.product import HostError, convert, session

DEFAULTS = {
    "shareLocation": 1,
    "backgroundLabelId": -1,
    "numClasses": 1,
    "topK": 100,
    "keepTopK": 10,
    "scoreThreshold": 0.25,
    "iouThreshold": 0.5,
    "clipBoxes": 0,
}


def plugin(feeds, op="BatchedNMSDynamic_TRT", domain="", **attributes):
    attributes = {k: v for k, v in (DEFAULTS | attributes).items() if v is not None}
    return one_op(op, domain, feeds, [np.int32] + [feeds["boxes"].dtype] * 3, **attributes)


def feeds_of(boxes, scores):
    return {
        "boxes": np.float32(boxes).reshape(1, -1, 1, 4),
        "scores": np.float32(scores).reshape(1, -1, 1),
    }


def plus_one(boxes, scores, iou):
    return mmcv.ops.nms(boxes, scores, iou, offset=1)[1]


def expected_rows(boxes, scores, a):
    boxes, scores = boxes.astype(np.float32), scores.astype(np.float32)
    pairs = [
        (n, c)
        for c in range(a["numClasses"])
        for n in np.argsort(-scores[:, c], kind="stable")[: a["topK"]]
        if c != a["backgroundLabelId"] and scores[n, c] > np.float32(a["scoreThreshold"])
    ]
    n, c = np.array(pairs, int).reshape(-1, 2).T
    chosen = boxes[n, c * (not a["shareLocation"])]
    nms = torchvision.ops.nms if a["isNormalized"] else plus_one
    kept = nms_by_group(chosen, scores[n, c], c, a["iouThreshold"], nms)[: a["keepTopK"]]
    return np.column_stack([chosen[kept], scores[n, c][kept], c[kept]])


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("op", ["BatchedNMS_TRT", "BatchedNMSDynamic_TRT"])
def test_agrees_with_torchvision_and_mmcv(host, rng, op, dtype):
    for _ in range(12):
        batch, count, classes = (int(rng.integers(1, n)) for n in (4, 200, 20))
        a = {
            "shareLocation": int(rng.integers(2)),
            "backgroundLabelId": int(rng.integers(-1, 2)),
            "numClasses": classes,
            "topK": int(rng.integers(1, 120)),
            "keepTopK": int(rng.integers(1, 150)),
            "scoreThreshold": rng.uniform(0, 0.9),
            "iouThreshold": rng.uniform(0.2, 0.8),
            "isNormalized": int(rng.integers(2)),
        }
        # mmcv's sort is not stable, so the scores within a class all differ.
        ranks = rng.random((batch, count, classes)).argsort(1)
        feeds = {
            "boxes": corners(
                crowds(rng, batch, count, 1 if a["shareLocation"] else classes)
            ).astype(dtype),
            "scores": ((ranks + 1) / count).astype(dtype),
        }
        counts, *outputs = host.run(plugin(feeds, op, rng.choice(["", "TRT"]), **a), feeds)
        assert counts.shape == ((batch, 1) if "Dynamic" in op else (batch,))
        for i, rows in enumerate(np.dstack(outputs)):
            expected = expected_rows(feeds["boxes"][i], feeds["scores"][i], a)
            assert counts.ravel()[i] == len(expected)
            np.testing.assert_array_equal(rows[: len(expected)], expected)
            assert (rows[len(expected) :] == [0, 0, 0, 0, 0, -1]).all()


@pytest.mark.parametrize(
    ("attributes", "iou"),
    [
        ({}, 50 / 150),
        ({"isNormalized": 0}, 66 / 176),
        ({"isNormalized": 0, "caffeSemantics": 0}, 50 / 192),
    ],
)
def test_each_iou_convention(host, attributes, iou):
    feeds = feeds_of([[0, 0, 10, 10], [15, 10, 5, 0]], [0.9, 0.8])
    for threshold, count in [(iou - 1e-4, 1), (iou, 2)]:
        assert host.run(plugin(feeds, iouThreshold=threshold, **attributes), feeds)[0] == count


def test_tiny_distant_boxes_do_not_suppress_each_other(host):
    feeds = feeds_of([[0, 0, 0, 0], [90, 90, 90, 90]], [0.9, 0.8])
    assert host.run(plugin(feeds, isNormalized=0), feeds)[0] == 2


def test_boxes_are_clipped_by_default_and_after_nms(host):
    feeds = feeds_of([[-1, 0.5, 3, 4], [0, 0.5, 1, 1]], [0.9, 0.8])
    boxes = host.run(plugin(feeds, clipBoxes=None), feeds)[1]
    assert boxes[0, :2].tolist() == [[0, 0.5, 1, 1]] * 2


@pytest.mark.parametrize("op", ["BatchedNMS_TRT", "BatchedNMSDynamic_TRT"])
@pytest.mark.parametrize("shape", [[1], [1, 1]])
def test_the_count_takes_the_declared_rank(host, op, shape):
    feeds = feeds_of([[0, 0, 1, 1]], [0.9])
    feeds["scores"] = feeds["scores"][..., None]
    model = plugin(
        feeds, op, plugin_version="1", plugin_namespace="", scoreBits=16, topK=5.0, iouThreshold=1
    )
    model.graph.output[0].CopyFrom(declare("out0", np.int32, shape))
    np.testing.assert_array_equal(host.run(model, feeds)[0], np.ones(shape, np.int32), strict=True)


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"topK": None}, "'topK' is missing"),
        ({"topK": 1.5}, "expected a whole number"),
        ({"keepTopK": 2**40}, "'keepTopK' is 1099511627776; expected 1 to"),
        ({"iouThreshold": "0.5"}, "must be a single number"),
        ({"numClasses": 2}, "numClasses is 2"),
    ],
)
def test_bad_attributes_are_named(host, attributes, message):
    feeds = feeds_of([[0, 0, 1, 1]], [0.9])
    with pytest.raises(HostError, match=message):
        host.run(plugin(feeds, **attributes), feeds)


def graph_surgeon_file():
    """What the widespread GraphSurgeon script makes of a one-class head with final corners."""
    attributes = DEFAULTS | {
        "shareLocation": 0,
        "isNormalized": 0,
        "iouThreshold": 0.7,
        "keepTopK": 100,
    }
    outputs = [
        declare("num_detections", np.int32, [1]),
        declare("nmsed_boxes", np.float32, [1, 100, 4]),
        declare("nmsed_scores", np.float32, [1, 100]),
        declare("nmsed_classes", np.float32, [1, 100]),
    ]
    nodes = [
        helper.make_node("Identity", ["images"], ["output"]),
        helper.make_node("Split", ["output", "sizes"], ["flat", "scores"], axis=2),
        helper.make_node("Reshape", ["flat", "shape"], ["boxes"]),
        helper.make_node(
            "BatchedNMSDynamic_TRT", ["boxes", "scores"], [x.name for x in outputs], **attributes
        ),
    ]
    constants = [
        numpy_helper.from_array(np.array([4, 1]), "sizes"),
        numpy_helper.from_array(np.array([1, 25500, 1, 4]), "shape"),
    ]
    return model_of(
        nodes, [declare("images", np.float32, ["N", 25500, 5])], outputs, 13, constants
    ), attributes


def sparse_head(rng, batch):
    scores = rng.random((batch, 25500, 1)) * (rng.random((batch, 25500, 1)) < 0.01)
    return np.dstack([corners(crowds(rng, batch, 25500)), scores]).astype(np.float32)


def assert_graph_surgeon_result(outputs, head, attributes):
    for i, rows in enumerate(np.dstack(outputs[1:])):
        expected = expected_rows(head[i, :, None, :4], head[i, :, 4:], attributes)
        assert outputs[0][i] == len(expected) > 8
        np.testing.assert_array_equal(rows[: len(expected)], expected)


def test_the_graph_surgeon_file_runs_unchanged(host, rng):
    model, attributes = graph_surgeon_file()
    head = sparse_head(rng, 1)
    assert_graph_surgeon_result(host.run(model, {"images": head}), head, attributes)


def test_the_graph_surgeon_file_gets_a_true_dynamic_batch(tmp_path, rng):
    model, attributes = graph_surgeon_file()
    head = sparse_head(rng, 3)
    converted, _ = convert(model, tmp_path, "--dynamic-batch")
    assert_graph_surgeon_result(session(converted)(head), head, attributes)
