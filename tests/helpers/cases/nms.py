import numpy as np
import torchvision

from helpers.cases.case import Case, number, pick, wide
from helpers.mmcv_ops import mmcv
from helpers.models import crowds


def corners(rng, *shape):
    boxes = crowds(rng, *shape) * np.float32(pick(rng, 1, 0.05))
    return np.concatenate([boxes[..., :2] + s * boxes[..., 2:] for s in (-0.5, 0.5)], -1)


def rotated(rng, *shape):
    angles = rng.uniform(-1, 1, (*shape, 1)) * pick(rng, 0, 0.3, 4)
    return np.concatenate([crowds(rng, *shape), angles], -1).astype(np.float32)


def distinct(rng, dtype, *shape):
    """Scores without ties, whose order the oracles leave open."""
    size = int(np.prod(shape))
    if dtype == np.float16:  # those just below 1
        return (0x3BFF - rng.permutation(size)).astype(np.uint16).view(dtype).reshape(shape)
    return ((rng.permutation(size) + 0.5) / max(size, 1)).astype(np.float32).reshape(shape)


def sizes(rng):
    return number(rng, 1, 3), pick(rng, 1, 2, 5), pick(rng, 0, 1, 10, 90, 300, 300)


def survivors(boxes, scores, threshold, iou, most=None):
    order = np.argsort(-scores)[: (np.float32(scores) > threshold).sum()][:most]
    if len(order) == 0:
        return order
    given = wide(boxes[order]), wide(scores[order]), iou
    kept = torchvision.ops.nms(*given) if boxes.shape[1] == 4 else mmcv.ops.nms_rotated(*given)[1]
    return order[kept.numpy()]


def batched(rng, dtype, op):
    batch, classes, count = sizes(rng)
    shared = rng.random() < 0.6 or classes == 1
    boxes = (corners if op == "TRTBatchedNMS" else rotated)(rng, batch, count, classes)
    boxes, scores = (
        boxes[:, :, : 1 if shared else None],
        distinct(rng, dtype, batch, count, classes),
    )
    clip = number(rng, 0, 1)
    boxes[..., :4] /= 300 if clip else 1
    boxes = boxes.astype(dtype)
    rows, top, background = pick(rng, 1, 20, 400), pick(rng, -1, 15, 1000), pick(rng, -1, -1, 0)
    threshold, iou = pick(rng, 0.0, 0.4), pick(rng, 0.3, 0.6)
    dets = np.zeros((batch, rows, boxes.shape[3] + 1), np.float32)
    labels, index = np.full((2, batch, rows), -1)
    for b in range(batch):
        found = [
            (scores[b, n, c], c, n, 0 if shared else c)
            for c in set(range(classes)) - {background}
            for n in survivors(
                boxes[b, :, 0 if shared else c], scores[b, :, c], threshold, iou, top % 10**6
            )
        ]
        for row, (score, c, n, own) in enumerate(sorted(found, reverse=True)[:rows]):
            dets[b, row] = *boxes[b, n, own], score
            labels[b, row], index[b, row] = c, own * count + n
    if clip:
        dets[..., :4] = dets[..., :4].clip(0, 1)
    attributes = {
        "num_classes": classes,
        "background_label_id": background,
        "topk": top,
        "keep_topk": rows,
        "score_threshold": threshold,
        "iou_threshold": iou,
        "is_normalized": number(rng, 0, 1),
        "clip_boxes": clip,
        "return_index": int(op != "TRTBatchedRotatedNMS" and rng.random() < 0.6),
    }
    expected = [dets, labels, index][: 2 + attributes["return_index"]]
    return Case(op, "mmdeploy", {"boxes": boxes, "scores": scores}, attributes, expected, set(), 0)


def nms_rotated(rng, dtype):
    batch, classes, count = sizes(rng)
    boxes, scores = (
        rotated(rng, batch, count).astype(dtype),
        distinct(rng, dtype, batch, classes, count),
    )
    threshold, iou = pick(rng, 0.0, 0.4), pick(rng, 0.01, 0.3, 0.6)
    rows = [
        (b, c, n)
        for b, c in np.ndindex(batch, classes)
        for n in survivors(boxes[b], scores[b, c], threshold, iou)
    ]
    attributes = {"iou_threshold": iou, "score_threshold": threshold}
    expected = [np.array(rows, np.int64).reshape(-1, 3)]
    return Case("NMSRotated", "mmdeploy", {"boxes": boxes, "scores": scores}, attributes, expected)


def nms_match(rng, dtype):
    batch, classes, count = sizes(rng)
    boxes, scores = (
        corners(rng, batch, count).astype(dtype),
        distinct(rng, dtype, batch, classes, count),
    )
    threshold, iou = dtype(pick(rng, 0.0, 0.8)), dtype(pick(rng, 0.3, 0.6))
    rows = [
        (b, c, group[0], other)
        for b, c in np.ndindex(batch, classes)
        for group in mmcv.ops.nms_match(np.float32(np.c_[boxes[b], scores[b, c]]), float(iou))
        for other in group[1:]
        if scores[b, c, group[0]] > threshold
    ]
    inputs = {"boxes": boxes, "scores": scores}
    inputs |= {"iou": np.array([iou]), "score": np.array(threshold)}
    return Case("NMSMatch", "mmdeploy", inputs, {}, [np.array(rows, np.int64).reshape(-1, 4)])


def one_class(rng, dtype, soft):
    count = sizes(rng)[2]
    inputs = {"boxes": corners(rng, count).astype(dtype), "scores": distinct(rng, dtype, count)}
    attributes = {"iou_threshold": pick(rng, 0.05, 0.3, 0.6), "offset": number(rng, 0, 1)}
    given = map(wide, inputs.values())
    if not soft:
        kept = mmcv.ops.nms(*given, **attributes)[1]
        return Case("NonMaxSuppression", "mmcv", inputs, attributes, [kept])
    attributes |= {"sigma": pick(rng, 0.1, 0.5), "min_score": pick(rng, 1e-3, 0.2, 2.0)}
    method = number(rng, 0, 2)
    expected = mmcv.ops.soft_nms(
        *given, method=["naive", "linear", "gaussian"][method], **attributes
    )
    attributes["method"] = method
    return Case("SoftNonMaxSuppression", "mmcv", inputs, attributes, expected, tolerance=1e-8)


def standard(rng, dtype):
    batch, classes, count = sizes(rng)
    centres = number(rng, 0, 1)
    boxes = (crowds if centres else corners)(rng, batch, count)
    boxes[:, ::5] = (
        boxes[:, ::5] * np.float32([1, 1, -1, 1]) if centres else boxes[:, ::5, [2, 1, 0, 3]]
    )
    boxes[:, ::11, 2:] = 0 if centres else boxes[:, ::11, :2]
    scores = np.round(distinct(rng, dtype, batch, classes, count) * 50) / 50 - np.float32(0.3)
    inputs = {
        "boxes": boxes.astype(dtype),
        "scores": scores.astype(dtype),
        "most": pick(rng, None, *(np.int64([n]) for n in (0, 3, 50, 2**63 - 1, 2**63 - 1))),
        "iou": pick(rng, None, *(np.float32([x]) for x in (0.3, 0.5, 1))),
        "score": pick(rng, None, np.float32([0.2])),
    }
    attributes = {"center_point_box": centres}
    return Case("NonMaxSuppression", "ai.graft", inputs, attributes, [np.int64(0)]).by_ort()


BATCHED = ["TRTBatchedNMS", "TRTBatchedRotatedNMS", "TRTBatchedBEVNMS"]
MAKERS = {op: lambda rng, dtype, op=op: batched(rng, dtype, op) for op in BATCHED} | {
    "NMSRotated": nms_rotated,
    "NMSMatch": nms_match,
    "mmcv.NonMaxSuppression": lambda rng, dtype: one_class(rng, dtype, soft=False),
    "SoftNonMaxSuppression": lambda rng, dtype: one_class(rng, dtype, soft=True),
    "NonMaxSuppression": standard,
}
