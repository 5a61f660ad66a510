"""The operator workloads: for each, Graft's op and its peers on the same inputs."""

from __future__ import annotations

import functools
import io
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mmcv.ops
import numpy as np
import onnx
import torch
import torchvision
from mmcv.ops.multi_scale_deform_attn import multi_scale_deformable_attn_pytorch
from numpy.typing import NDArray
from onnx import helper
from torch.nn import functional

from harness import OPS, ROOT, open_session

MMDEPLOY = ROOT / ".deps/mmdeploy/mmdeploy/lib/libmmdeploy_onnxruntime_ops.so"
Tensors = Mapping[str, NDArray[Any]]
Call = Callable[[], Any]
rng = np.random.default_rng(0)


@dataclass
class Workload:
    op: str
    size: str
    ours: Call
    peers: dict[str, Call]
    # The least ratio that the project accepts.
    large: bool = False


def normal(*shape: int) -> NDArray[np.float32]:
    return rng.standard_normal(shape, np.float32)


def one_node(name: str, inputs: Tensors, library: Path = OPS, **attributes: Any) -> Call:  # noqa: ANN401
    """Runs `domain.Op` in ORT. Inputs named `w` and `bias` are weights."""
    domain, _, op = name.rpartition(".")
    feeds = {key: value for key, value in inputs.items() if key not in ("w", "bias")}
    graph = helper.make_graph(
        [helper.make_node(op, list(inputs), ["y"], domain=domain, **attributes)],
        op,
        [
            helper.make_tensor_value_info(key, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for key, x in feeds.items()
        ],
        [onnx.ValueInfoProto(name="y")],
        [onnx.numpy_helper.from_array(inputs[key], key) for key in inputs.keys() - feeds.keys()],
    )
    imports = [helper.make_opsetid("", 20), *([helper.make_opsetid(domain, 1)] if domain else [])]
    session = open_session(helper.make_model(graph, opset_imports=imports, ir_version=9), library)
    return lambda: session.run(None, feeds)[0]


def mmdeploy(op: str, inputs: Tensors, **attributes: Any) -> dict[str, Call]:  # noqa: ANN401
    if not MMDEPLOY.exists():
        return {}
    return {"MMDeploy": one_node(f"mmdeploy.{op}", inputs, MMDEPLOY, **attributes)}


def in_torch(function: Callable[..., Any], *arguments: object) -> Call:
    given = [torch.from_numpy(x) if isinstance(x, np.ndarray) else x for x in arguments]
    return functools.partial(function, *given)


def regions(count: int, height: int, width: int) -> NDArray[np.float32]:
    """Centres and sizes in a picture, from 32 to 400 pixels a side."""
    sizes = np.minimum(np.exp(rng.uniform(np.log(32), np.log(400), (count, 2))), [width, height])
    return np.hstack([rng.uniform(sizes / 2, [width, height] - sizes / 2), sizes], dtype=np.float32)


def roi_align(shape: tuple[int, int, int], count: int, ratio: int, large: bool) -> Workload:
    x, boxes = normal(1, *shape), regions(count, 4 * shape[1], 4 * shape[2])
    corners = np.hstack([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2])
    rois = np.pad(corners, [(0, 0), (1, 0)])
    rules: dict[str, Any] = {"output_height": 7, "output_width": 7, "spatial_scale": 0.25}
    rules |= {"sampling_ratio": ratio, "mode": "avg"}
    standard: Tensors = {"x": x, "rois": corners, "images": np.zeros(count, np.int64)}
    return Workload(
        "RoIAlign",
        f"{'x'.join(map(str, shape))}, {count} boxes, {ratio or 'adaptive'} samples",
        one_node("mmcv.MMCVRoiAlign", {"x": x, "rois": rois}, **rules),
        {
            "ORT": one_node("RoiAlign", standard, **rules),
            "torchvision": in_torch(torchvision.ops.roi_align, x, rois, 7, 0.25, ratio, True),
            "mmcv": in_torch(mmcv.ops.roi_align, x, rois, 7, 0.25, ratio),
        },
        large,
    )


def rotated_roi_align(shape: tuple[int, int, int], count: int, large: bool) -> Workload:
    boxes = regions(count, 4 * shape[1], 4 * shape[2])
    rois = np.c_[np.zeros(count), boxes, rng.uniform(-1.57, 1.57, count)].astype(np.float32)
    inputs = {"x": normal(1, *shape), "rois": rois}
    rules: dict[str, Any] = {"output_height": 7, "output_width": 7, "spatial_scale": 0.25}
    rules |= {"sampling_ratio": 2, "aligned": 1, "clockwise": 0}
    return Workload(
        "Rotated RoIAlign",
        f"{'x'.join(map(str, shape))}, {count} boxes, 2 samples",
        one_node("mmdeploy.MMCVRoIAlignRotated", inputs, **rules),
        {"mmcv": in_torch(mmcv.ops.roi_align_rotated, *inputs.values(), 7, 0.25, 2)}
        | mmdeploy("MMCVRoIAlignRotated", inputs, **rules),
        large,
    )


def attention_graph(inputs: Tensors) -> Call:
    """What an exporter makes of deformable attention, in ORT."""
    shapes = inputs["shapes"].tolist()

    class Attention(torch.nn.Module):
        def forward(self, value: torch.Tensor, *rest: torch.Tensor) -> Any:  # noqa: ANN401
            return multi_scale_deformable_attn_pytorch(value, shapes, *rest)

    feeds = {name: inputs[name] for name in ("value", "locations", "weights")}
    file: Any = io.BytesIO()
    given = tuple(map(torch.from_numpy, feeds.values()))
    torch.onnx.export(
        Attention(), given, file, input_names=list(feeds), opset_version=17, dynamo=False
    )
    session = open_session(onnx.load_from_string(file.getvalue()))
    return lambda: session.run(None, feeds)[0]


def attention(sides: list[int], queries: int, heads: int, depth: int, large: bool) -> Workload:
    sizes = np.square(sides)
    samples = 1, queries, heads, len(sides), 4
    inputs = {
        "value": normal(1, int(sizes.sum()), heads, depth),
        "shapes": np.c_[sides, sides],
        "starts": sizes.cumsum() - sizes,
        "locations": rng.random((1, queries, 1, 1, 1, 2), np.float32) + 0.05 * normal(*samples, 2),
        "weights": rng.random(samples, np.float32),
    }
    given = [inputs[name] for name in ("value", "shapes", "locations", "weights")]
    return Workload(
        "Deformable attention",
        f"{heads} heads of {depth}, {queries} queries on {', '.join(f'{n}²' for n in sides)}",
        one_node("mmdeploy.MMCVMultiScaleDeformableAttention", inputs),
        {
            "ORT": attention_graph(inputs),
            "mmcv": in_torch(multi_scale_deformable_attn_pytorch, *given),
        },
        large,
    )


def deform_conv(shape: tuple[int, int, int], outputs: int, large: bool) -> Workload:
    x, w, bias = normal(1, *shape), normal(outputs, shape[0], 3, 3) / 48, normal(outputs)
    offset, mask = 2 * normal(1, 18, *shape[1:]), rng.random((1, 9, *shape[1:]), np.float32)
    inputs: Tensors = {"x": x, "offset": offset, "mask": mask, "w": w, "bias": bias}
    standard = {name: inputs[name] for name in ("x", "w", "offset", "bias", "mask")}
    rules: dict[str, Any] = {name: [1, 1] for name in ("stride", "padding", "dilation")}
    rules |= {"groups": 1, "deform_groups": 1}
    peers = {
        "ORT": one_node("DeformConv", standard, pads=[1] * 4),
        "torchvision": in_torch(torchvision.ops.deform_conv2d, x, offset, w, bias, 1, 1, 1, mask),
        "mmcv": in_torch(mmcv.ops.modulated_deform_conv2d, x, offset, mask, w, bias, 1, 1),
    }
    if shape[0] % 8 == 0:  # otherwise it reads out of bounds
        peers |= mmdeploy("MMCVModulatedDeformConv2d", inputs, **rules)
    return Workload(
        "Deformable convolution",
        f"{'x'.join(map(str, shape))} to {outputs}, 3x3, modulated",
        one_node("mmdeploy.MMCVModulatedDeformConv2d", inputs, **rules),
        peers,
        large,
    )


def grid_sample(shape: tuple[int, int, int], large: bool) -> Workload:
    """A flow field: each pixel moves by a few."""
    still = np.stack(np.meshgrid(*(np.linspace(-1, 1, n) for n in shape[:0:-1])), -1)
    grid = (still + 0.05 * normal(1, *shape[1:], 2)).astype(np.float32)
    inputs = {"x": normal(1, *shape), "grid": grid}
    rules: dict[str, Any] = {"interpolation_mode": 0, "padding_mode": 0, "align_corners": 0}
    return Workload(
        "Grid sample",
        f"{'x'.join(map(str, shape))}, bilinear",
        one_node("mmdeploy.grid_sampler", inputs, **rules),
        {
            "ORT": one_node("GridSample", inputs),
            "torch": in_torch(functional.grid_sample, *inputs.values(), "bilinear", "zeros", False),
        }
        | mmdeploy("grid_sampler", inputs, **rules),
        large,
    )


def rotated_nms(count: int, clusters: int, large: bool) -> Workload:
    objects = rng.uniform([0, 0, 20, 20, -1.57], [1024, 1024, 120, 120, 1.57], (clusters, 5))
    jitter = normal(count, 5) * [4, 4, 3, 3, 0.1]
    boxes = (objects[rng.integers(clusters, size=count)] + jitter).astype(np.float32)
    scores = ((rng.permutation(count) + 1) / count).astype(np.float32)
    inputs = {"boxes": boxes[None], "scores": scores[None, None]}
    rules: dict[str, Any] = {"iou_threshold": 0.5, "score_threshold": 0.0}
    theirs = in_torch(mmcv.ops.nms_rotated, boxes, scores, 0.5)
    return Workload(
        "Rotated NMS",
        f"{count} boxes in {clusters} clusters",
        one_node("mmdeploy.NMSRotated", inputs, **rules),
        {"mmcv": lambda: np.pad(theirs()[1][:, None], [(0, 0), (2, 0)])}
        | mmdeploy("NMSRotated", inputs, **rules),
        large,
    )


def workloads() -> Iterator[Callable[[], Workload]]:
    """Those of a real size, each followed by small and odd ones."""
    yield lambda: roi_align((256, 200, 304), 1000, 2, True)
    yield lambda: roi_align((67, 50, 77), 100, 0, False)
    yield lambda: roi_align((3, 200, 304), 10, 2, False)
    yield lambda: rotated_roi_align((256, 200, 304), 1000, True)
    yield lambda: rotated_roi_align((3, 200, 304), 10, False)
    yield lambda: attention([80, 40, 20], 300, 8, 32, True)
    yield lambda: attention([13, 7], 10, 3, 5, False)
    yield lambda: deform_conv((256, 50, 76), 256, True)
    yield lambda: deform_conv((64, 25, 19), 37, False)
    yield lambda: deform_conv((3, 33, 35), 10, False)
    yield lambda: grid_sample((64, 128, 128), True)
    yield lambda: grid_sample((7, 31, 33), False)
    yield lambda: grid_sample((3, 224, 224), False)
    yield lambda: rotated_nms(2000, 100, True)
    yield lambda: rotated_nms(10, 3, False)
