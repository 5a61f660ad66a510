"""Sizes at which the GPU kernels take another path."""

import numpy as np
import pytest
import torch
import torchvision
from torch.nn import functional

from helpers.cases import nms, roi
from helpers.cases.case import Case, normal, wide
from helpers.product import GPU_HOST

pytestmark = pytest.mark.parametrize("host", [GPU_HOST], indirect=True)


def check(host, case):
    case.check(host.run(case.model(), case.feeds))


def standard_nms(boxes, scores, most, threshold=0):
    inputs = {"boxes": boxes, "scores": scores, "most": np.int64([most])}
    inputs |= {"iou": np.float32([0.4]), "score": np.float32([threshold])}
    return Case("NonMaxSuppression", "ai.graft", inputs, {}, [np.int64(0)]).by_ort()


@pytest.mark.parametrize(("count", "field", "most"), [(9000, 900, 10**6), (3000, 25, 30)])
def test_nms_past_its_window(host, rng, count, field, most):
    corner = rng.uniform(0, field, (1, count, 2))
    boxes = np.float32(np.dstack([corner, corner + rng.uniform(20, 30, (1, count, 2))]))
    scores = nms.distinct(rng, np.float32, 1, 1, count)
    case = standard_nms(boxes, scores, most)
    last = scores[0, 0, case.expected[0][-1, 2]]
    assert (scores > last).sum() > min(16 * most + 256, 8192)
    check(host, case)


def test_nms_along_a_chain_in_which_each_box_decides_the_next(host):
    left = np.arange(700, dtype=np.float32)
    boxes = np.stack([left, 0 * left, left + 3, 0 * left + 1], 1)[None]
    case = standard_nms(boxes, 1 - left[None, None] / 1000, 10**6)
    assert case.expected[0][:, 2].tolist() == list(range(0, 700, 2))
    check(host, case)


def test_nms_in_more_lists_than_a_block_has_threads(host, rng):
    check(
        host,
        standard_nms(nms.corners(rng, 3, 40), nms.distinct(rng, np.float32, 3, 200, 40), 9, 0.9),
    )


def test_nms_in_several_waves(host, rng):
    count = 2**23 + 1
    boxes, scores = np.zeros((1, count, 4), np.float32), np.zeros((1, 2, count), np.float32)
    boxes[:, -300:], scores[..., -300:] = (
        nms.corners(rng, 300),
        nms.distinct(rng, np.float32, 2, 300),
    )
    check(host, standard_nms(boxes, scores, 50))


@pytest.mark.parametrize(
    ("batch", "channels", "outputs", "side"),
    [
        (2, 9, 65, 91),
        (1, 64, 1, 243),
        (3, 64, 1, 150),
    ],  # large tiles; parts of an image; of a batch
)
def test_deformable_convolution(host, rng, batch, channels, outputs, side):
    inputs = {
        "x": normal(rng, batch, channels, side, side),
        "offset": normal(rng, batch, 18, side, side),
        "w": normal(rng, outputs, channels, 3, 3),
    }
    y = torchvision.ops.deform_conv2d(*map(wide, inputs.values()), padding=1)
    check(host, Case("MMCVDeformConv2d", "mmcv", inputs, {"padding": [1, 1]}, [y]))


def test_a_long_line(host, rng):
    x = np.round(normal(rng, 3, 5000) + np.linspace(0, 9, 5000, dtype=np.float32))
    check(host, Case("cummax", "mmcv", {"x": x}, {"dim": 1}, torch.cummax(wide(x), 1), tolerance=0))


def test_a_plane_of_many_parts(host, rng):
    x = normal(rng, 1, 1, 1_100_000) + np.linspace(100, 110, 1_100_000, dtype=np.float32)
    inputs = {"x": x, "scale": np.float32([1]), "bias": np.float32([0])}
    y = functional.instance_norm(wide(x).double()).float()
    check(host, Case("TRTInstanceNormalization", "mmdeploy", inputs, {}, [y]))


def test_more_maps_than_one_upload_takes(host, rng):
    maps = {f"map{i}": normal(rng, 1, 2, 9, 9) for i in range(40)}
    rois = roi.upright(rng, 5, 1, 9)
    y = torchvision.ops.roi_align(wide(maps["map39"]), wide(rois), 7, 1, 2)
    attributes = {"featmap_strides": [1.0] * 40, "finest_scale": 1e-20}
    check(host, Case("MMCVMultiLevelRoiAlign", "mmdeploy", {"rois": rois} | maps, attributes, [y]))
