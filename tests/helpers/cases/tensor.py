import numpy as np
import torch
from torch.nn import functional

from helpers.cases.case import Case, channels, normal, number, pick, wide
from helpers.mmcv_ops import mmcv


def instance_norm(rng, dtype):
    depth = channels(rng)
    size = pick(rng, (5,), (33,), (5000,), (7, 9), (64, 65))
    x = (normal(rng, number(rng, 1, 3), depth, *size) + pick(rng, 0, 30)).astype(dtype)
    scale, bias = normal(rng, 2, depth, dtype=pick(rng, dtype, np.float32))
    epsilon = pick(rng, 1e-5, 0.1)
    precise = [wide(value).double() for value in (x, scale, bias)]
    y = functional.instance_norm(precise[0], weight=precise[1], bias=precise[2], eps=epsilon)
    inputs, expected = {"x": x, "scale": scale, "bias": bias}, [y]
    return Case("TRTInstanceNormalization", "mmdeploy", inputs, {"epsilon": epsilon}, expected)


def bicubic(rng, dtype):
    x = normal(rng, pick(rng, 0, 1, 2), number(rng, 1, 5), *rng.integers(1, 30, 2), dtype=dtype)
    size, aligned = rng.integers(1, 70, 2), number(rng, 0, 1)
    y = functional.interpolate(wide(x), size.tolist(), mode="bicubic", align_corners=bool(aligned))
    attributes = {"scale_factor": (size / x.shape[2:]).tolist(), "align_corners": aligned}
    return Case("TRTBicubicInterpolate", "mmdeploy", {"x": x}, attributes, [y])


def gather(rng, dtype):
    batch, rest = (rng.integers(1, 5, number(rng, 0, 2)).tolist() for _ in range(2))
    rows, dtype = number(rng, 1, 30), pick(rng, dtype, dtype, np.int32, np.int64)
    data = (100 * normal(rng, *batch, rows, *rest)).astype(dtype)
    indices = rng.integers(-rows, rows, (*batch, pick(rng, 0, 1, 9, 50)))
    spread = torch.from_numpy(indices % rows).reshape(*indices.shape, *[1] * len(rest))
    y = torch.from_numpy(data).gather(len(batch), spread.expand(*indices.shape, *rest))
    inputs = {"data": data, "indices": indices.astype(pick(rng, np.int32, np.int64))}
    return Case("GatherTopk", "mmdeploy", inputs, {}, [y])


def priors(rng, dtype):
    anchors, index = (
        30 * normal(rng, number(rng, 1, 9), 4, dtype=dtype),
        pick(rng, np.int32, np.int64),
    )
    height, width, down, across = pick(rng, 0, 1, 13, 13), *rng.integers(1, 20, 3).tolist()
    xs, ys = np.meshgrid(np.arange(width) * across, np.arange(height) * down)
    y = np.stack([xs, ys, xs, ys], -1).reshape(-1, 1, 4).astype(np.float32) + anchors
    inputs = {"anchors": anchors, "h": np.zeros(height, index), "w": np.zeros(width, index)}
    attributes = {"stride_h": down, "stride_w": across}
    return Case("GridPriorsTRT", "mmdeploy", inputs, attributes, [y.reshape(-1, 4)])


def corner_pool(rng, dtype):
    x, mode = (
        normal(rng, number(rng, 1, 2), 3, *rng.integers(1, 40, 2), dtype=dtype),
        number(rng, 0, 3),
    )
    y = mmcv.ops.CornerPool(["top", "bottom", "left", "right"][mode])(wide(x))
    return Case("MMCVCornerPool", "mmcv", {"x": x}, {"mode": mode}, [y], tolerance=0)


def cumulative(rng, dtype, op):
    x = np.round(
        2 * normal(rng, *rng.choice([0, 1, 3, 3, 8, 8, 21, 21], number(rng, 1, 4)))
    ).astype(dtype)
    x[rng.random(x.shape) < 0.01] = np.nan
    dim = number(rng, -x.ndim, x.ndim - 1)
    return Case(op, "mmcv", {"x": x}, {"dim": dim}, getattr(torch, op)(wide(x), dim), tolerance=0)


MAKERS = {
    "TRTInstanceNormalization": instance_norm,
    "TRTBicubicInterpolate": bicubic,
    "GatherTopk": gather,
    "GridPriorsTRT": priors,
    "MMCVCornerPool": corner_pool,
    "cummax": lambda rng, dtype: cumulative(rng, dtype, "cummax"),
    "cummin": lambda rng, dtype: cumulative(rng, dtype, "cummin"),
}
