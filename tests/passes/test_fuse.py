"""--fuse: the file must give what ORT's own ops give."""

import collections

import numpy as np
import onnx
import pytest
import torch
from torch.nn import functional

from helpers import networks
from helpers.cases import cases
from helpers.mmcv_ops import multi_scale_deformable_attn_pytorch
from helpers.models import parse
from helpers.product import SHAPES, convert, detect, session

OPSETS = {"RoiAlign": 16, "GridSample": 20, "DeformConv": 19, "NonMaxSuppression": 11}


def ops_in(graph):
    found = collections.Counter()
    for node in graph.node:
        found[f"{node.domain}.{node.op_type}".lstrip(".")] += 1
        for attribute in node.attribute:
            found += ops_in(attribute.g)
    return found


def assert_same(first, second, *inputs, tolerance=1e-5):
    for found, wanted in zip(session(second)(*inputs), session(first)(*inputs), strict=True):
        assert wanted.size > 0
        assert (found.shape, found.dtype) == (wanted.shape, wanted.dtype)
        np.testing.assert_allclose(found, wanted, 0, tolerance * np.abs(wanted).max())


@pytest.mark.parametrize("op", OPSETS)
def test_each_standard_op(op, tmp_path):
    for case in cases(op, 16):
        if not all(x.size for x in case.feeds.values()):
            continue
        case.domain = ""
        path, report = convert(case.model(shapes=True, opset=OPSETS[op]), tmp_path, "--fuse")
        assert len(report["fused"]) == 1
        assert ops_in(onnx.load(path).graph) == {f"ai.graft.{op}": 1}
        case.check(session(path)(*case.feeds.values()))


@pytest.mark.parametrize("opset", [10, 16])
def test_the_default_of_roi_align_follows_the_opset(opset, tmp_path, rng):
    model = parse(
        """g (float[1,3,9,9] x, float[4,4] rois) => (float[4,3,2,2] y) {
            y = RoiAlign<output_height=2, output_width=2>(x, rois, images)
        }""",
        opset,
        images=np.zeros(4, np.int64),
    )
    rois = np.float32([0, 0, 4, 4]) + 4 * rng.random((4, 4), np.float32)
    path, report = convert(model, tmp_path, "--fuse")
    assert report["opset"] == opset
    assert_same(model, path, rng.random((1, 3, 9, 9), np.float32), rois)


def sampler(kind):
    return parse(
        f"""g ({kind}[2,3,9,9] x, {kind}[2,4,5,2] grid) => ({kind}[2,3,4,5] y) {{
            y = GridSample<mode="{"bicubic" if kind == "float16" else "linear"}">(x, grid)
        }}""",
        17 if kind == "float16" else 20,
    )


def test_float16_is_fused_and_float64_is_left(tmp_path, rng):
    inputs = [rng.random(shape).astype(np.float16) for shape in [(2, 3, 9, 9), (2, 4, 5, 2)]]
    path, report = convert(sampler("float16"), tmp_path, "--fuse")
    assert len(report["fused"]) == 1
    assert_same(sampler("float16"), path, *inputs, tolerance=1e-3)
    report = convert(sampler("double"), tmp_path, "--fuse")[1]
    assert "is not fused: it computes in float64" in report["warnings"][0]


def test_a_float16_map_with_a_float32_grid(tmp_path, rng):
    text = """g ({0}[2,3,9,9] x, float[2,4,5,2] grid) => ({0}[2,3,4,5] y) {{
        y = GridSample(x, grid)
    }}"""
    x, grid = np.float16(rng.random((2, 3, 9, 9))), rng.random((2, 4, 5, 2), np.float32)
    path, report = convert(parse(text.format("float16"), 20), tmp_path, "--fuse")
    assert len(report["fused"]) == 1
    (found,) = session(path)(x, grid)
    assert found.dtype == np.float16
    (wanted,) = session(parse(text.format("float"), 20))(np.float32(x), grid)
    np.testing.assert_allclose(found, wanted, 0, 1e-3)


def test_a_detector_keeps_its_detections_through_fusing_and_later_edits(tmp_path):
    def found(path):
        return [
            [x["class"] for x in line["detections"]] for line in detect(path, SHAPES / "pictures")
        ]

    plain, _ = convert(SHAPES / "shapes.onnx", tmp_path / "a", "--nms", "onnx")
    fused, report = convert(SHAPES / "shapes.onnx", tmp_path / "b", "--nms", "onnx", "--fuse")
    assert len(report["fused"]) == 1
    assert any(found(plain))
    assert found(fused) == found(plain)
    for options in [["--lower"], ["--dynamic-batch"], ["--fp16"], ["--nms", "fused"]]:
        assert found(convert(fused, tmp_path / "c", *options)[0]) == found(plain)


class Attention(torch.nn.Module):
    """As MMCV and Deformable DETR write it; as RT-DETRv2 and D-FINE do; and two look-alikes."""

    def __init__(self, style):
        super().__init__()
        self.style = style

    def forward(self, image):
        maps = [functional.avg_pool2d(image, n) for n in (2, 4)]
        shapes = [x.shape[2:] for x in maps]
        batch = image.shape[0]
        value = torch.cat([x.flatten(2) for x in maps], 2).transpose(1, 2)
        value = (value @ torch.linspace(-1, 2, 3 * 12).reshape(3, 12).sin()).reshape(
            batch, -1, 3, 4
        )
        numbers = image.flatten(1)[:, : 5 * 3 * 2 * 4 * 3].reshape(batch, 5, 3, 2, 4, 3)
        locations, weights = numbers[..., :2], numbers[..., 2]
        if self.style == "mmcv":
            return multi_scale_deformable_attn_pytorch(value, shapes, locations, weights)
        order = (0, 3, 2, 1) if self.style == "other heads" else (0, 2, 3, 1)
        levels = (
            value.permute(order).reshape(batch * 3, 4, -1).split([h * w for h, w in shapes], -1)
        )
        grids = (2 * locations - 1).flatten(3, 4).transpose(1, 2).flatten(0, 1).split([3, 5], 2)
        samples = [
            functional.grid_sample(
                x.reshape(batch * 3, 4, *shape), grid, align_corners=self.style == "aligned"
            )
            for x, shape, grid in zip(levels, shapes, grids, strict=True)
        ]
        return (torch.cat(samples, -1) * weights.transpose(1, 2).reshape(-1, 1, 5, 8)).sum(-1)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("style", ["mmcv", "v2", "other heads", "aligned"])
def test_deformable_attention(style, dynamic, tmp_path, rng):
    axes = {"images": {0: "batch", 2: "height", 3: "width"}} if dynamic else None
    model = networks.export(Attention(style), torch.rand(1, 3, 16, 24), ["y"], dynamic_axes=axes)
    path, report = convert(model, tmp_path / "fused", "--fuse")
    assert report["verification"]["done"]
    ops = ops_in(onnx.load(path).graph)
    expected = (1, 0, 0) if style in ("mmcv", "v2") else (0, 2, 0)
    assert (
        ops["ai.graft.DeformableAttention"],
        ops["ai.graft.GridSample"],
        ops["GridSample"],
    ) == expected
    images = rng.random((3, 3, 20, 12) if dynamic else (1, 3, 16, 24), np.float32)
    assert_same(model, path, images)
    for option in ["--lower", "--fp16"]:
        other, _ = convert(path, tmp_path / "other", option)
        assert_same(model, other, images, tolerance=1e-5 if option == "--lower" else 2e-2)
    if not dynamic:
        both = rng.random((2, 3, 16, 24), np.float32)
        found = session(convert(path, tmp_path / "other", "--dynamic-batch")[0])(both)[0]
        wanted = np.concatenate([session(model)(x[None])[0] for x in both])
        np.testing.assert_allclose(found.reshape(wanted.shape), wanted, atol=1e-5)


@pytest.mark.slow
def test_mask_rcnn(tmp_path, rng):
    model = networks.mask_rcnn("resnet18", (128, 160), proposals=50, detections=10)
    path, report = convert(model, tmp_path, "--fuse")
    assert report["verification"]["done"]
    before, after = ops_in(model.graph), ops_in(onnx.load(path).graph)
    for op in ["RoiAlign", "NonMaxSuppression"]:
        assert before[op] == after[f"ai.graft.{op}"] > after[op] == 0
    for _ in range(2):
        assert_same(model, path, rng.random((1, 3, 128, 160), np.float32), tolerance=1e-4)


@pytest.mark.slow
def test_rt_detr(tmp_path, rng):
    model = networks.rt_detr(160)
    path, report = convert(model, tmp_path, "--fuse")
    assert (report["verification"]["done"], report["verification"]["unchecked"]) == (True, [])
    after = ops_in(onnx.load(path).graph)
    assert (after["ai.graft.DeformableAttention"], after["GridSample"]) == (6, 0)
    assert after["ai.graft.GridSample"] == 0
    assert_same(model, path, rng.random((1, 3, 160, 160), np.float32), tolerance=1e-4)


def test_a_near_tie_after_a_fused_op_is_no_failure_and_is_said(tmp_path):
    """Every sample of a flat map is the same but for rounding, which then decides their order."""
    model = parse(
        """g (float[1,1,1,1] level, float[1,1,500,2] grid) => (int64[1,1,1,500] order) {
            flat = Expand(level, shape)
            samples = GridSample<padding_mode="border">(flat, grid)
            best, order = TopK(samples, count)
        }""",
        shape=np.int64([1, 1, 7, 7]),
        count=np.int64([500]),
    )
    check = convert(model, tmp_path, "--fuse")[1]["verification"]
    assert check["done"]
    assert "what follows a choice between candidates" in check["unchecked"][-1]
