"""Other ways from a YOLO head to detections, each written to be as fast as it can be.

A head is [1,4+C,A] (YOLOv8) or, with objectness, [1,A,5+C] (YOLOv5). Each peer returns rows of
x1, y1, x2, y2, score and class.
"""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np
import onnx.parser
import torch
import torchvision
from ultralytics.utils.nms import non_max_suppression

from harness import Array, Runner, runner

MAX_DETECTIONS = 300


@dataclass(frozen=True)
class Task:
    objectness: bool
    confidence: float
    iou: float


def filtered(head: Array, task: Task) -> tuple[Array, Array, Array]:
    """Centre boxes, scores and classes of the candidates, touching as little as NumPy allows."""
    if task.objectness:
        rows = head[0, np.flatnonzero(head[0, :, 4] > task.confidence)]
        labels = rows[:, 5:].argmax(1)
        scores = rows[np.arange(len(rows)), 5 + labels] * rows[:, 4]
        keep = scores > task.confidence
        return rows[keep, :4], scores[keep], labels[keep]
    best = head[0, 4:].max(0)
    keep = np.flatnonzero(best > task.confidence)
    columns = head[0].take(keep, 1)
    return columns[:4].T, best[keep], columns[4:].argmax(0)


def corners(boxes: Array) -> Array:
    return np.concatenate([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2], 1)


def numpy_opencv(task: Task) -> Runner:
    def run(head: Array) -> Array:
        boxes, scores, labels = filtered(head, task)
        xyxy = corners(boxes)
        xywh = np.concatenate([xyxy[:, :2], boxes[:, 2:]], 1)
        keep = cv2.dnn.NMSBoxesBatched(xywh, scores, labels, task.confidence, task.iou)
        keep = keep[:MAX_DETECTIONS]
        return np.column_stack([xyxy[keep], scores[keep], labels[keep]])

    return run


def numpy_torchvision(task: Task) -> Runner:
    def run(head: Array) -> Array:
        boxes, scores, labels = filtered(head, task)
        xyxy = corners(boxes)
        tensors = map(torch.from_numpy, (xyxy, scores, labels))
        keep = torchvision.ops.batched_nms(*tensors, task.iou).numpy()[:MAX_DETECTIONS]
        return np.column_stack([xyxy[keep], scores[keep], labels[keep]])

    return run


def ultralytics(task: Task) -> Runner:
    def run(head: Array) -> Array:
        copy = torch.tensor(head)  # it overwrites its input
        rows: Array = non_max_suppression(copy, task.confidence, task.iou, max_wh=1024)[0].numpy()
        return rows

    return run


def ort_graph(task: Task, body: str) -> Runner:
    """`body` gives kept_boxes (centres), kept_scores and kept_labels; this ranks them into rows."""
    return runner(
        onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["" : 17]>
        peer (float[1,a,b] head) => (float[n,6] rows)
        <float conf = {{{task.confidence}}}, float iou = {{{task.iou}}}, float half = {{0.5}},
         float apart = {{1024}}, int64[1] most = {{{MAX_DETECTIONS}}}, int64 s0 = {{0}},
         int64 s1 = {{1}}, int64 s2 = {{2}}, int64 s4 = {{4}}, int64[1] i0 = {{0}},
         int64[1] i1 = {{1}}, int64[1] i2 = {{2}}, int64[1] i4 = {{4}}, int64[1] i5 = {{5}},
         int64[1] end = {{99999}}, int64[2] column = {{-1, 1}}, int64[3] flat = {{1, 1, -1}},
         float[4] centres = {{1, 1, 0, 0}}>
        {{
            {body}
            count = Shape(kept_scores)
            k = Min(count, most)
            top, order = TopK(kept_scores, k)
            top_boxes = Gather(kept_boxes, order)
            top_labels = Gather(kept_labels, order)
            centre, size = Split<axis=1>(top_boxes)
            reach = Mul(size, half)
            low = Sub(centre, reach)
            high = Add(centre, reach)
            score_column = Reshape(top, column)
            label_column = Reshape(top_labels, column)
            rows = Concat<axis=1>(low, high, score_column, label_column)
        }}""")
    )


def ort_multi_label(task: Task) -> Runner:
    """The whole head goes into NonMaxSuppression, which keeps a box under every class that passes.
    That is another result on a real head, and the same only where no box has a second class."""
    split = (
        """boxes = Slice(head, i0, i4, i2)
        objectness = Slice(head, i4, i5, i2)
        classes = Slice(head, i5, end, i2)
        product = Mul(classes, objectness)
        scores = Transpose<perm=[0,2,1]>(product)"""
        if task.objectness
        else """planes = Slice(head, i0, i4, i1)
        boxes = Transpose<perm=[0,2,1]>(planes)
        scores = Slice(head, i4, end, i1)"""
    )
    return ort_graph(
        task,
        f"""{split}
        picked = NonMaxSuppression<center_point_box=1>(boxes, scores, most, iou, conf)
        kept_scores = GatherND(scores, picked)
        label = Gather<axis=1>(picked, s1)
        kept_labels = Cast<to=1>(label)
        index = Gather<axis=1>(picked, s2)
        plain = Squeeze(boxes, i0)
        kept_boxes = Gather(plain, index)""",
    )


def ort_best_class(task: Task, filter_first: bool) -> Runner:
    """Each box goes into NonMaxSuppression once, with the classes shifted apart."""
    if task.objectness:
        gate = "gate = Gather<axis=1>(image, s4)"
        score = """classes = Slice(chosen, i5, end, i1)
        label = ArgMax<axis=1>(classes)
        best = GatherElements<axis=1>(classes, label)
        objectness = Slice(chosen, i4, i5, i1)
        score = Mul(best, objectness)"""
    else:
        gate = "planes = Slice(image, i4, end, i0)\ngate = ReduceMax<axes=[0], keepdims=0>(planes)"
        score = """classes = Slice(chosen, i4, end, i1)
        label = ArgMax<axis=1>(classes)
        score = GatherElements<axis=1>(classes, label)"""
    take = "taken = Identity(image)"
    if filter_first:
        take = f"""{gate}
        passes = Greater(gate, conf)
        found = NonZero(passes)
        where = Squeeze(found, i0)
        taken = Gather<axis={0 if task.objectness else 1}>(image, where)"""
    return ort_graph(
        task,
        f"""image = Squeeze(head, i0)
        {take}
        chosen = {"Identity" if task.objectness else "Transpose"}(taken)
        {score}
        plain = Slice(chosen, i0, i4, i1)
        labels = Cast<to=1>(label)
        steps = Mul(centres, apart)
        shift = Mul(labels, steps)
        shifted = Add(plain, shift)
        boxes = Unsqueeze(shifted, i0)
        scores = Reshape(score, flat)
        picked = NonMaxSuppression<center_point_box=1>(boxes, scores, most, iou, conf)
        index = Gather<axis=1>(picked, s2)
        score_list = Squeeze(score, i1)
        kept_scores = Gather(score_list, index)
        kept_labels = Gather(labels, index)
        kept_boxes = Gather(plain, index)""",
    )


def all_peers(task: Task) -> dict[str, Runner]:
    peers = {
        "NumPy + OpenCV": numpy_opencv(task),
        "NumPy + torchvision": numpy_torchvision(task),
        "ORT, best class first": ort_best_class(task, filter_first=False),
        "ORT, filtered first": ort_best_class(task, filter_first=True),
    }
    if not task.objectness:
        peers["Ultralytics"] = ultralytics(task)
    return peers
