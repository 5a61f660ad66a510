"""Whole commands on a YOLOv8n with random weights: converting it, and running it on photos."""

from __future__ import annotations

import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import onnxruntime as ort
import torch
from ultralytics.nn.tasks import DetectionModel

import peers
from harness import GRAFT, ROOT, Array, interleaved

PHOTOS = 48
TASK = peers.Task(objectness=False, confidence=0.25, iou=0.45)


def export(path: Path) -> None:
    """Batch norm is set from data, or the output would not depend on the picture."""
    torch.manual_seed(0)
    model = DetectionModel("yolov8n.yaml", verbose=False)
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1
    pictures = sorted((ROOT / "examples/shapes/pictures").iterdir())
    with torch.no_grad():
        model(torch.tensor(np.concatenate([letterbox(cv2.imread(str(x))) for x in pictures])))
    for branch in model.model[-1].cv3:
        branch[-1].bias.data.fill_(-4)
    model.eval().fuse(verbose=False)
    model.model[-1].export, model.model[-1].format = True, "onnx"
    warnings.simplefilter("ignore")
    example = (torch.zeros(1, 3, 640, 640),)
    torch.onnx.export(model, example, path, input_names=["images"], opset_version=17, dynamo=False)


def letterbox(bgr: Array) -> Array:
    scale = 640 / max(bgr.shape[:2])
    height, width = round(bgr.shape[0] * scale), round(bgr.shape[1] * scale)
    top, left = (640 - height) // 2, (640 - width) // 2
    canvas = np.full((640, 640, 3), 114, np.uint8)
    canvas[top : top + height, left : left + width] = cv2.resize(bgr, (width, height))
    blob: Array = cv2.dnn.blobFromImage(canvas, 1 / 255, swapRB=True)
    return blob


def graft(*arguments: object) -> str:
    command = [str(word) for word in (GRAFT, *arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def time_conversion(model: Path, output: Path) -> None:
    print(f"\n| Converting {model.stat().st_size / 1e6:.1f} MB, verified | Seconds |\n|---|---|")
    for form in ("onnx", "trt-efficient", "trt-batched", "fused"):
        times = []
        for _ in range(5):
            start = time.perf_counter()
            graft("convert", model, "-o", output, "--dynamic-batch", "--nms", form)
            times.append(time.perf_counter() - start)
        print(f"| `--dynamic-batch --nms {form}` | {statistics.median(times):.2f} |", flush=True)


def script(model: Path, folder: Path) -> int:
    """The usual Python loop, with its imports already paid for. Returns the detections."""
    session = ort.InferenceSession(model)
    nms = peers.numpy_torchvision(TASK)
    inputs = (letterbox(cv2.imread(str(path))) for path in sorted(folder.iterdir()))
    return sum(len(nms(session.run(None, {"images": x})[0])) for x in inputs)


def command(model: Path, options: list[str], folder: Path) -> int:
    return graft("run", model, folder, *options, "--json").count('"score"')


def time_folder(original: Path, converted: Path, folder: Path) -> None:
    folder.mkdir()
    pictures = sorted((ROOT / "examples/shapes/pictures").iterdir())
    rng = np.random.default_rng(0)
    for i in range(PHOTOS):
        photo = cv2.resize(cv2.imread(str(pictures[i % len(pictures)])), (1920, 1080))
        grain = rng.integers(12, size=photo.shape, dtype=np.uint8)
        cv2.imwrite(str(folder / f"{i}.jpg"), cv2.add(photo, grain))
    same = ["--ort", str(Path(ort.__file__).parent)]
    contenders = {
        f"A Python loop: OpenCV, ORT {ort.__version__}, torchvision": partial(script, original),
        "`graft run` in the same ORT": partial(command, converted, same),
        "`graft run --batch 4` in the same ORT": partial(command, converted, [*same, "--batch=4"]),
        "`graft run` in its default ORT": partial(command, converted, []),
    }
    counts = [run(folder) for run in contenders.values()]
    if min(counts) == 0 or max(counts) - min(counts) > max(counts) / 500:
        sys.exit(f"the numbers of detections disagree: {counts}")
    print(f"\n| {PHOTOS} JPEG files of 1920x1080, loading included | Per image, ms |\n|---|---|")
    for name, milliseconds in interleaved(contenders, [folder], 5).items():
        print(f"| {name} | {milliseconds / PHOTOS:.1f} |")


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        original, converted = Path(name) / "yolov8n.onnx", Path(name) / "converted.onnx"
        export(original)
        time_conversion(original, converted)
        torch.set_num_threads(1)
        time_folder(original, converted, Path(name) / "photos")


if __name__ == "__main__":
    main()
