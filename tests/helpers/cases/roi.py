import numpy as np
import torchvision

from helpers.cases.case import Case, channels, normal, number, pick, wide
from helpers.mmcv_ops import mmcv


def upright(rng, count, batch, size):
    """Some lie partly or wholly outside, and some are smaller than a pixel."""
    corner = rng.uniform(-0.4 * size, 1.1 * size, (count, 2))
    sides = size * 1.3 * rng.random((count, 2)) ** 3 + 0.01
    return np.c_[rng.integers(batch, size=count), corner, corner + sides].astype(np.float32)


def rotated(rng, count, batch, size):
    rois = upright(rng, count, batch, size)
    rois[:, 3:] -= rois[:, 1:3]
    return np.c_[rois, rng.uniform(-4, 4, count)].astype(np.float32)


def common(rng, dtype, boxes):
    x = normal(rng, number(rng, 1, 3), channels(rng), number(rng, 1, 40), number(rng, 1, 40))
    scale = pick(rng, 1.0, 0.25, 0.3)
    attributes = {
        "output_height": pick(rng, 1, 2, 7, 17),
        "output_width": pick(rng, 1, 3, 7, 18),
        "spatial_scale": scale,
        "sampling_ratio": pick(rng, 0, 0, 1, 2, 2, 3),
    }
    rois = boxes(rng, pick(rng, 0, 1, 9, 9, 40, 40), len(x), max(x.shape[2:]) / scale)
    return x.astype(dtype), rois.astype(dtype), attributes


def arguments(attributes):
    size = attributes["output_height"], attributes["output_width"]
    return size, attributes["spatial_scale"], attributes["sampling_ratio"]


def mmcv_align(rng, dtype):
    x, rois, attributes = common(rng, dtype, upright)
    mode, aligned = pick(rng, "avg", "avg", "max"), number(rng, 0, 1)
    given = wide(x), wide(rois), *arguments(attributes)
    if mode == "avg":
        y = torchvision.ops.roi_align(*given, bool(aligned))
    else:
        y = mmcv.ops.roi_align(*given, mode, bool(aligned))
    attributes |= {"mode": mode, "aligned": aligned}
    domain = pick(rng, "mmcv", "mmdeploy")
    return Case("MMCVRoiAlign", domain, {"x": x, "rois": rois}, attributes, [y])


def mmcv_rotated(rng, dtype):
    x, rois, attributes = common(rng, dtype, rotated)
    aligned, clockwise = number(rng, 0, 1), number(rng, 0, 1)
    y = mmcv.ops.roi_align_rotated(wide(x), wide(rois), *arguments(attributes), aligned, clockwise)
    attributes |= {"aligned": aligned, "clockwise": clockwise}
    domain = pick(rng, "mmcv", "mmdeploy")
    return Case("MMCVRoIAlignRotated", domain, {"x": x, "rois": rois}, attributes, [y])


def standard(rng, dtype):
    x, rois, attributes = common(rng, dtype, upright)
    rois[::7, 1:] = rois[::7, [3, 4, 1, 2]]
    inputs = {"x": x, "rois": rois[:, 1:], "images": rois[:, 0].astype(np.int64)}
    attributes["mode"] = pick(rng, "avg", "avg", "max")
    attributes["coordinate_transformation_mode"] = pick(rng, "half_pixel", "output_half_pixel")
    if attributes["sampling_ratio"] == 0:  # ORT cannot take a negative number of samples
        rois[::7, 1:] = rois[::7, [3, 4, 1, 2]]
    return Case("RoiAlign", "ai.graft", inputs, attributes, [np.float32(0)]).by_ort()


def nvidia(rng, dtype):
    case = standard(rng, dtype)
    case.op, case.domain = "ROIAlign_TRT", pick(rng, "", "TRT")
    case.inputs["images"] = case.inputs["images"].astype(pick(rng, np.int32, np.int64))
    for name, one in [("mode", "avg"), ("coordinate_transformation_mode", "half_pixel")]:
        case.attributes[name] = int(case.attributes[name] == one)
    return case


def multi_level(rng, dtype, turned=False):
    strides = [4.0, 8.0, 16.0, 32.0][: number(rng, 1, 4)]
    batch, depth = number(rng, 1, 2), channels(rng)
    maps = [normal(rng, batch, depth, int(128 // s), int(160 // s), dtype=dtype) for s in strides]
    rois = (rotated if turned else upright)(rng, pick(rng, 0, 5, 60, 60), batch, 150)
    if turned:  # the plugin, unlike the oracle, makes an aligned side at least one pixel
        rois[:, 3:5] += 40
    given_rois = rois.astype(dtype)
    rois = given_rois.astype(np.float32)
    size, ratio, aligned = (number(rng, 1, 7), number(rng, 1, 7)), pick(rng, 0, 2), pick(rng, 0, 1)
    factor, option = pick(rng, -1.0, 1.0, 1.25), pick(rng, 0, 1, 1)
    sides = rois[:, 3:5] if turned else rois[:, 3:5] - rois[:, 1:3]
    levels = np.floor(np.log2(np.sqrt(sides.prod(1)) / 14 + 1e-6)).clip(0, len(maps) - 1)
    grown = rois.copy()
    if factor > 0 and turned:
        grown[:, 3:5] *= factor
    elif factor > 0:
        centre, half = (rois[:, 1:3] + rois[:, 3:5]) / 2, (sides + 1) * factor / 2
        grown[:, 1:] = np.c_[centre - half + 0.5, centre + half - 0.5]
    y = np.zeros((len(rois), depth, *size), np.float32)
    for level, (x, stride) in enumerate(zip(maps, strides, strict=True)):
        given = wide(x), wide(grown[levels == level]), size, 1 / stride, ratio
        if turned:
            y[levels == level] = mmcv.ops.roi_align_rotated(*given, aligned, option)
        else:
            y[levels == level] = mmcv.ops.roi_align(*given, ["max", "avg"][option], bool(aligned))
    attributes = {
        "output_height": size[0],
        "output_width": size[1],
        "sampling_ratio": ratio,
        "aligned": aligned,
        "roi_scale_factor": factor,
        "finest_scale": 14,
        "featmap_strides": strides,
        "clockwise" if turned else "pool_mode": option,
    }
    op = "MMCVMultiLevelRotatedRoiAlign" if turned else "MMCVMultiLevelRoiAlign"
    inputs = {"rois": given_rois} | {f"map{i}": x for i, x in enumerate(maps)}
    return Case(op, "mmdeploy", inputs, attributes, [y])


def feature_align(rng, dtype):
    batch, height, width = number(rng, 1, 2), number(rng, 1, 25), number(rng, 1, 25)
    x = normal(rng, batch, channels(rng), height, width, dtype=dtype)
    boxes = rng.uniform([-20, -20, 0, 0, -4], [110, 110, 60, 60, 4], (batch, height, width, 5))
    boxes, points = boxes.astype(dtype), pick(rng, 1, 5)
    y = mmcv.ops.rotated_feature_align(wide(x), wide(boxes), 0.25, points)
    attributes = {"spatial_scale": 0.25, "points": points}
    return Case("MMCVRotatedFeatureAlign", "mmcv", {"x": x, "boxes": boxes}, attributes, [y])


MAKERS = {
    "MMCVRoiAlign": mmcv_align,
    "MMCVRoIAlignRotated": mmcv_rotated,
    "ROIAlign_TRT": nvidia,
    "RoiAlign": standard,
    "MMCVMultiLevelRoiAlign": multi_level,
    "MMCVMultiLevelRotatedRoiAlign": lambda rng, dtype: multi_level(rng, dtype, turned=True),
    "MMCVRotatedFeatureAlign": feature_align,
}
