"""From a YOLO head to detections: Graft's fused op beside its peers, and how it scales."""

from __future__ import annotations

import argparse
import os

import cv2
import numpy as np
import onnxruntime as ort
import torch
import torchvision

from harness import Array, Runner, converted_head, interleaved, processor, runner
from peers import Task, all_peers, ort_multi_label

CLASSES = 80
INPUTS = 24

# The task, and the number of boxes.
ROWS = [
    (Task(False, 0.25, 0.45), 8400),
    (Task(False, 0.001, 0.7), 8400),
    (Task(True, 0.25, 0.45), 25200),
    (Task(True, 0.001, 0.7), 25200),
]


def as_head(boxes: Array, scores: Array, objectness: Array | None) -> Array:
    if objectness is None:
        return np.ascontiguousarray(np.hstack([boxes, scores]).T[None], np.float32)
    return np.column_stack([boxes, objectness, scores])[None].astype(np.float32)


def scene(rng: np.random.Generator, count: int, task: Task) -> Array:
    """20 objects with 10 to 30 confident and 40 to 120 weak boxes each, over a near-zero
    background. An object's boxes lie in short runs, as the cells around it do."""
    boxes = rng.uniform([0, 0, 8, 8], [640, 640, 90, 90], (count, 4)).astype(np.float32)
    scores = rng.random((count, CLASSES), np.float32) * np.float32(2e-4)
    objectness = rng.random(count, np.float32) * np.float32(2e-4)
    runs = iter(rng.permutation(count // 5))
    for _ in range(20):
        strong, weak = rng.integers(10, 31), rng.integers(40, 121)
        confidence = np.r_[rng.uniform(0.3, 0.95, strong), 10 ** rng.uniform(-2.9, -0.7, weak)]
        at = [next(runs) * 5 + np.arange(5) for _ in range(len(confidence) // 5 + 1)]
        where = rng.permutation(np.concatenate(at))[: len(confidence)]
        box = rng.uniform([60, 60, 30, 30], [580, 580, 220, 220])
        spread = np.r_[np.full(strong, 0.03), np.full(weak, 0.12)][:, None]
        boxes[where] = box + rng.normal(size=(len(where), 4)) * spread * box[[2, 3, 2, 3]]
        certainty = rng.uniform(0.85, 1, len(where)) if task.objectness else confidence
        scores[where, rng.integers(CLASSES)] = certainty
        objectness[where] = confidence
    return as_head(boxes, scores, objectness if task.objectness else None)


def crowd(rng: np.random.Generator, count: int, task: Task) -> Array:
    """Every box passes, and all lie on 100 objects, so NMS cannot stop early."""
    objects = rng.uniform([60, 60, 30, 30], [580, 580, 220, 220], (100, 4))
    which = rng.integers(100, size=count)
    boxes = (objects[which] + rng.normal(size=(count, 4))).astype(np.float32)
    scores = rng.random((count, CLASSES), np.float32) * np.float32(0.2)
    scores[np.arange(count), which % CLASSES] = rng.uniform(0.6, 1, count)
    objectness = rng.uniform(0.6, 1, count).astype(np.float32)
    return as_head(boxes, scores, objectness if task.objectness else None)


def scatter(rng: np.random.Generator, count: int, task: Task) -> Array:
    """Every box passes, and few overlap."""
    boxes = rng.uniform([0, 0, 8, 8], [640, 640, 90, 90], (count, 4)).astype(np.float32)
    objectness = rng.uniform(0.6, 1, count).astype(np.float32)
    scores = rng.random((count, CLASSES), np.float32)
    return as_head(boxes, scores, objectness if task.objectness else None)


def graft(head: Array, task: Task, form: str = "fused") -> Runner:
    kind = "yolov5" if task.objectness else "yolov8"
    options = ["--nms", form, "--conf", str(task.confidence), "--iou", str(task.iou)]
    return runner(converted_head(head.shape, "--head", kind, *options))


def require_agreement(name: str, ours: Runner, peer: Runner, heads: list[Array]) -> None:
    """Peers that shift classes apart round the boxes, so one row in a thousand may differ."""
    rows = different = 0
    for head in heads:
        found = [run(head).reshape(-1, 6).astype(np.float32) for run in (ours, peer)]
        a, b = ({tuple(row) for row in x if row[4] > 0} for x in found)
        rows, different = rows + len(a), different + len(a - b) + len(b - a)
    if rows == 0 or different > rows / 500:
        raise SystemExit(f"{name} disagrees with Graft on {different} of {rows} rows")


def compare(rounds: int) -> None:
    print("| Head | conf, IoU | Graft | Fastest peer | Ratio | Multi-label graph |")
    print("|---|---|---|---|---|---|")
    details = []
    for task, count in ROWS:
        rng = np.random.default_rng(0)
        heads = [scene(rng, count, task) for _ in range(INPUTS)]
        peers = all_peers(task)
        contenders = peers | {
            "multi-label graph": ort_multi_label(task),
            "--nms onnx": graft(heads[0], task, "onnx"),
            "Graft": graft(heads[0], task),
        }
        for name, run in contenders.items():
            require_agreement(name, contenders["Graft"], run, heads)
        times = interleaved(contenders | {"NumPy's max of the head": np.max}, heads, rounds)
        ours, other = times["Graft"], times["multi-label graph"]
        best = min(peers, key=times.__getitem__)
        label = f"[{','.join(map(str, heads[0].shape))}] | {task.confidence}, {task.iou}"
        print(
            f"| {label} | {ours:.3f} ms | {best} {times[best]:.2f} ms | {times[best] / ours:.1f}x "
            f"| {other:.2f} ms, {other / ours:.1f}x |",
            flush=True,
        )
        details.append(f"{label}: " + "; ".join(f"{n} {t:.3f}" for n, t in times.items()))
    print("\nAll times, in ms:", *details, sep="\n  ")


def scaling(rounds: int) -> None:
    print("\n| Head | Scene | Boxes | ms | Ten times the boxes, ms | Growth |")
    print("|---|---|---|---|---|---|")
    for task, count in ROWS[::2]:
        for make in (scene, crowd, scatter):
            times = []
            # The same bytes in rotation at both sizes, so that both come from main memory.
            for size, inputs in ((count, 60), (10 * count, 6)):
                rng = np.random.default_rng(0)
                heads = [make(rng, size, task) for _ in range(inputs)]
                times.append(interleaved({"": graft(heads[0], task)}, heads, rounds)[""])
            print(
                f"| {'YOLOv5' if task.objectness else 'YOLOv8'} | {make.__name__} | {count} "
                f"| {times[0]:.3f} | {times[1]:.2f} | {times[1] / times[0]:.1f}x |",
                flush=True,
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--no-scaling", action="store_true")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    print(
        f"{processor()}, one thread, SIMD {os.environ.get('GRAFT_SIMD', 'at its best')}; "
        f"ORT {ort.__version__}, NumPy {np.__version__}, OpenCV {cv2.__version__}, "
        f"torchvision {torchvision.__version__}\n"
    )
    compare(arguments.rounds)
    if not arguments.no_scaling:
        scaling(arguments.rounds)


if __name__ == "__main__":
    main()
