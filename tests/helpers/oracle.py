"""Expected values, from torchvision, OpenCV and Ultralytics."""

import cv2
import numpy as np
import torch
import torchvision
from ultralytics.utils.metrics import batch_probiou


def nms_by_group(boxes, scores, groups, iou, nms=torchvision.ops.nms):
    """The kept indices by falling score, the lower index first among equals."""
    kept = [np.zeros(0, int)]
    for group in np.unique(groups):
        members = np.flatnonzero(groups == group)
        chosen = nms(torch.tensor(boxes[members]), torch.tensor(scores[members]), iou)
        kept.append(members[chosen.numpy()])
    kept = np.sort(np.concatenate(kept))
    return kept[np.argsort(-scores[kept], kind="stable")]


def rotated_nms(boxes, scores, iou):
    """Greedy, on Ultralytics' overlaps of boxes [n,5]."""
    overlaps = batch_probiou(boxes, boxes)
    kept = []
    for i in torch.argsort(scores, descending=True, stable=True).tolist():
        if not (overlaps[i, kept] > iou).any():
            kept.append(i)
    return torch.tensor(kept)


def corners(centres):
    return torchvision.ops.box_convert(torch.tensor(centres), "cxcywh", "xyxy").numpy()


def yolox_grid(size, strides=(8, 16, 32)):
    cells = [(x, y, s) for s in strides for y in range(size[0] // s) for x in range(size[1] // s)]
    return np.array(cells, np.float32)


def detections(
    head,
    kind,
    grid=None,
    conf=0.25,
    iou=0.45,
    max_det=300,
    top_k=None,
    agnostic=False,
    multi_label=False,
    extras=0,
    rotated=False,
):
    """Rows for one image's head."""
    head = head.astype(np.float32)
    head, rest = np.split(
        head.T if kind == "yolov8" else head, [head.shape[kind != "yolov8"] - extras], 1
    )
    boxes, scores = (
        head[:, :4],
        head[:, 4:] if kind in ("yolov8", "centres") else head[:, 5:] * head[:, 4:5],
    )
    if grid is not None:
        boxes = np.hstack([boxes[:, :2] + grid[:, :2], np.exp(boxes[:, 2:])]) * grid[:, 2:]
    passes = scores > np.float32(conf)
    if not multi_label:
        passes &= np.arange(scores.shape[1]) == scores.argmax(1)[:, None]
    index, labels = np.nonzero(passes)
    best = np.argsort(-scores[index, labels], kind="stable")[:top_k]
    index, labels = index[best], labels[best]
    scores, rest, groups = scores[index, labels], rest[index], labels * (not agnostic)
    if rotated:
        boxes = boxes[index]
        kept = nms_by_group(np.hstack([boxes, rest]), scores, groups, iou, rotated_nms)
    else:
        boxes = corners(boxes[index])
        kept = nms_by_group(boxes, scores, groups, iou)
    return np.column_stack([boxes, scores, labels, rest])[kept[:max_det]]


def assert_same_rows(actual, expected, atol=0.0):
    """The same rows by falling score. Rows of exactly one score may stand in any order."""
    assert (np.diff(actual[:, 4]) <= 0).all()
    assert actual.shape == expected.shape
    a, e = (rows[np.lexsort((rows[:, 5], -rows[:, 4]))] for rows in (actual, expected))
    np.testing.assert_allclose(a[:, 4:], e[:, 4:], rtol=1e-6, atol=atol)
    np.testing.assert_allclose(a[:, :4], e[:, :4], rtol=1e-6, atol=max(atol, 2e-4))


def letterbox(rgb, size, yolox=False):
    """The [3,H,W] input that Ultralytics, or YOLOX, makes of a picture."""
    scale = min(size[0] / rgb.shape[0], size[1] / rgb.shape[1])
    height, width = (max(1, (int if yolox else round)(side * scale)) for side in rgb.shape[:2])
    top, left = (0, 0) if yolox else ((size[0] - height) // 2, (size[1] - width) // 2)
    canvas = np.full((*size, 3), 114, np.uint8)
    canvas[top : top + height, left : left + width] = cv2.resize(rgb, (width, height))
    planes = canvas.transpose(2, 0, 1).astype(np.float32)
    return planes[::-1].copy() if yolox else planes / 255
