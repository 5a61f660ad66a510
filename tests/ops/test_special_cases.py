"""What random cases do not reach: exact ties, defaults, and sizes that take other paths."""

import numpy as np
import pytest
import torch
import torchvision
from onnx import helper

from helpers.cases import roi
from helpers.cases.case import Case, normal, wide
from helpers.mmcv_ops import mmcv
from helpers.models import one_op


def run(host, name, feeds, types=(np.float32,), **attributes):
    domain, op = name.split(".")
    return host.run(one_op(op, domain, feeds, types, **attributes), feeds)


def suppressed(host, boxes, threshold):
    """For each pair of rotated boxes, whether the first suppresses the second."""
    feeds = {"boxes": np.float32(boxes), "scores": np.float32([[[2, 1]]] * len(boxes))}
    rules = {"iou_threshold": float(threshold), "score_threshold": 0.0}
    rows = run(host, "mmdeploy.NMSRotated", feeds, [np.int64], **rules)[0]
    return np.bincount(rows[:, 0]) == 1


def test_rotated_iou_at_any_angle_and_scale(host, rng):
    boxes = rng.uniform([-10, -10, 0.5, 0.5, -7], [10, 10, 30, 30, 7], (3000, 2, 5))
    boxes[:1000, 1, 4] = boxes[:1000, 0, 4] + rng.integers(4, size=1000) * np.pi / 2
    boxes[::2, :, :2] += 4000
    boxes[::3, :, :4] *= 0.01
    boxes = boxes.astype(np.float32)
    iou = mmcv.ops.box_iou_rotated(wide(boxes[:, 0]), wide(boxes[:, 1]), aligned=True).numpy()
    for threshold in [0.002, 0.1, 0.3, 0.6]:
        clear = abs(iou - threshold) > 1e-3
        assert (suppressed(host, boxes, threshold) == (iou > threshold))[clear].all()
    larger = wide(boxes * np.float32([1, 1, 1.05, 1.05, 1]))  # mmcv misses the slightest overlaps
    apart = mmcv.ops.box_iou_rotated(larger[:, 0], larger[:, 1], aligned=True).numpy() == 0
    assert apart.sum() > 100
    assert not suppressed(host, boxes[apart], 0).any()


def test_rotated_boxes_that_coincide_touch_or_have_no_area(host):
    bar, flat = [0, 0, 10, 2, np.pi / 4], [0, 0, 10, 0, 1]
    pairs = [
        [bar, bar],
        [bar, [0, 0, 2, 10, -np.pi / 4]],
        [bar, [2, 2, 10, 2, np.pi / 4]],  # IoU 0.559
        [bar, [2, -2, 10, 2, np.pi / 4]],
        [[0, 0, 2, 2, 0], [2, 0, 2, 2, 0]],
        [bar, flat],
        [flat, flat],
        [bar, [0, 0, 10, 2, np.nan]],
    ]
    for threshold, count in [(0, 3), (0.55, 3), (0.57, 2), (0.9999, 2), (1, 0)]:
        assert suppressed(host, pairs, threshold).tolist() == [i < count for i in range(8)]


def test_each_nms_compares_as_its_original_does_at_the_threshold(host):
    boxes, scores = np.float32([[0, 0, 4, 2], [0, 0, 2, 2]]), np.float32([0.5, 0.5])  # IoU 0.5
    flat, rules = {"boxes": boxes, "scores": scores}, {"iou_threshold": 0.5, "offset": 0}
    assert run(host, "mmcv.NonMaxSuppression", flat, [np.int64], **rules)[0].tolist() == [0, 1]
    rules |= {"sigma": 0.5, "min_score": 0.1, "method": 0}
    soft = run(host, "mmcv.SoftNonMaxSuppression", flat, [np.float32, np.int64], **rules)
    assert soft[1].tolist() == [0]
    feeds = {"boxes": boxes[None], "scores": scores[None, None], "iou": np.float32([0.5])}
    for threshold, rows in [(0.4, [[0, 0, 0, 1]]), (0.5, [])]:
        feeds["score"] = np.float32([threshold])
        assert run(host, "mmdeploy.NMSMatch", feeds, [np.int64])[0].tolist() == rows


def test_inverted_boxes_overlap_nothing_in_mmdeploys_nms(host):
    boxes = np.float32([[0, 0, 4, 4], [4, 4, 0, 0], [0, 0, 4, 4]]).reshape(1, 3, 1, 4)
    feeds = {"boxes": boxes, "scores": np.float32([[[3], [2], [1]]])}
    rules = {"keep_topk": 4, "background_label_id": -1, "iou_threshold": 0.5, "return_index": 1}
    types = [np.float32, np.int64, np.int64]
    assert run(host, "mmdeploy.TRTBatchedNMS", feeds, types, **rules)[2].tolist() == [
        [0, 1, -1, -1]
    ]


def test_a_pyramid_without_pool_mode_averages(host, rng):
    x, rois = normal(rng, 1, 3, 20, 20), roi.upright(rng, 5, 1, 80)
    y = run(host, "mmdeploy.MMCVMultiLevelRoiAlign", {"rois": rois, "x": x}, featmap_strides=[4])
    np.testing.assert_allclose(
        y[0], torchvision.ops.roi_align(*map(wide, (x, rois)), 7, 0.25, 2), atol=2e-5
    )


@pytest.mark.parametrize("mode", ["avg", "max"])
def test_a_bin_without_samples_is_zero(host, mode):
    feeds = {"x": np.ones((1, 5, 9, 9), np.float32), "rois": np.float32([[0, 6, 6, 2, 2]])}
    assert not run(host, "mmcv.MMCVRoiAlign", feeds, mode=mode)[0].any()


@pytest.mark.parametrize(
    ("shape", "count", "ratio"),
    [
        ((2, 41, 30, 40), 2200, 2),  # an output that bypasses the caches
        ((1, 19, 300, 400), 3, 2),  # a small part of a map
        ((1, 3, 300, 400), 3, 2),
        ((1, 19, 150, 200), 12, 0),  # many samples in a bin
    ],
)
def test_large_sizes(host, rng, shape, count, ratio):
    x = normal(rng, *shape)
    rules = {"output_height": 7, "output_width": 7, "sampling_ratio": ratio, "spatial_scale": 1.0}
    rois = roi.upright(rng, count, shape[0], shape[3] if ratio else 2 * shape[3])
    y = torchvision.ops.roi_align(wide(x), wide(rois), 7, 1, ratio, True)
    upright = Case("MMCVRoiAlign", "mmcv", {"x": x, "rois": rois}, rules | {"mode": "avg"}, [y])
    rois = roi.rotated(rng, count, shape[0], shape[3])
    y = mmcv.ops.roi_align_rotated(wide(x), wide(rois), 7, 1, ratio)
    rules |= {"aligned": 1, "clockwise": 0}
    for case in [upright, Case("MMCVRoIAlignRotated", "mmcv", {"x": x, "rois": rois}, rules, [y])]:
        case.check(host.run(case.model(), case.feeds))


def test_cubic_sampling_of_a_volume_is_that_of_each_axis_in_turn(host, rng):
    x, grid = normal(rng, 1, 2, 5, 6, 7), rng.uniform(-1, 1, (1, 1, 1, 1, 3)).astype(np.float32)
    y = run(host, "mmdeploy.grid_sampler", {"x": x, "grid": grid}, interpolation_mode=2)[0]
    options = {"mode": "bicubic", "align_corners": False}
    slices = torch.nn.functional.grid_sample(
        wide(x).flatten(1, 2), wide(grid[0, ..., :2]), **options
    )
    depth = torch.tensor([[[[0, grid.flat[2]]]]])
    expected = torch.nn.functional.grid_sample(slices.reshape(1, 2, 5, 1), depth, **options)
    np.testing.assert_allclose(y.ravel(), expected.ravel(), atol=1e-5)


@pytest.mark.parametrize("deform_groups", [1, 2])
def test_a_wide_convolution_keeps_scales_and_faults_apart(host, rng, deform_groups):
    """It takes Strassen's product, which adds up entries that the plain one does not."""
    inward, outward = 10 ** rng.uniform(-4, 4, (2, 128, 1, 1))
    outward[5] = 0
    x, w = (
        normal(rng, 1, 128, 9, 13) * inward,
        normal(rng, 128, 128, 3, 3) / inward * outward[:, None],
    )
    x[0, 7, 4, 4], x[0, 99, 8, 12] = np.nan, np.inf
    inputs = {"x": x, "offset": normal(rng, 1, 18 * deform_groups, 9, 13), "w": w}
    inputs = {name: value.astype(np.float32) for name, value in inputs.items()}
    y = run(host, "mmcv.MMCVDeformConv2d", inputs, padding=[1, 1], deform_groups=deform_groups)[0]
    precise = [wide(value).double() for value in inputs.values()]
    expected = torchvision.ops.deform_conv2d(*precise, padding=1).numpy()
    finite = np.isfinite(expected).all(1)[0]
    assert 50 < finite.sum() < finite.size
    assert (np.isfinite(y).all(1)[0] == finite).all()
    assert (
        abs(y[0][:, finite] - expected[0][:, finite]) <= 2e-4 * outward[:, 0]
    ).all()  # outputs are about 30


@pytest.mark.parametrize("mask", [-1e9, -1e30])
def test_a_wide_convolution_keeps_a_mask_to_its_pixels(host, rng, mask):
    inputs = {"x": normal(rng, 1, 128, 9, 13), "offset": normal(rng, 1, 18, 9, 13)}
    inputs["w"] = normal(rng, 128, 128, 3, 3)
    inputs["x"][0, 7, 4, 4] = inputs["x"][0, 99, 1, 11] = mask
    y = run(host, "mmcv.MMCVDeformConv2d", inputs, padding=[1, 1])[0]
    precise = [wide(value).double() for value in inputs.values()]
    expected = torchvision.ops.deform_conv2d(*precise, padding=1).numpy()
    largest = abs(expected).max(1, keepdims=True)
    assert 50 < (largest < 1000).sum() < largest.size
    assert (abs(y - expected) <= 1e-4 * largest).all()


def test_a_few_points_on_a_large_map(host, rng):
    feeds = {"x": normal(rng, 2, 37, 90, 110), "grid": 0.7 * normal(rng, 2, 19, 1, 2)}
    expected = torch.nn.functional.grid_sample(*map(wide, feeds.values()), align_corners=False)
    np.testing.assert_allclose(run(host, "mmcv.grid_sampler", feeds)[0], expected, atol=1e-4)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_an_output_of_unknown_rank_gets_its_type(host, dtype):
    feeds = {"x": np.arange(4, dtype=dtype)}
    model = one_op("cummin", "mmcv", feeds, [dtype, np.int64], dim=0)
    model.graph.input[0].type.tensor_type.ClearField("shape")
    model.graph.node[0].output[0] = "between"
    model.graph.node.append(helper.make_node("Identity", ["between"], [model.graph.output[0].name]))
    np.testing.assert_array_equal(host.run(model, feeds)[0], np.zeros(4, dtype), strict=True)
