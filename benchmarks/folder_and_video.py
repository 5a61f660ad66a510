"""From JPEG files and from a video to detections, with YOLOv8n in int8 on all cores: `graft run`
beside Ultralytics with its own OpenVINO export. Each has an export of 640x640, and one of open
size, for which a picture is padded only to a multiple of 32."""

from __future__ import annotations

import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
import torch
from torchvision.ops import box_iou
from ultralytics import YOLO

from harness import GRAFT, metered, processor

ROUNDS = 3
FRAMES = 250
CHECKED = 32


def network(photos: Path, file: Path) -> Path:
    """Batch norm is set from data, and the scores so that a photo has a few objects."""
    torch.manual_seed(0)
    model = YOLO("yolov8n.yaml")
    layers = model.model
    for module in layers.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1
    pictures = [cv2.imread(str(x)) for x in sorted(photos.iterdir())[:8]]
    batch = torch.tensor(cv2.dnn.blobFromImages(pictures, 1 / 255, (640, 640), swapRB=True))
    with torch.no_grad():
        layers.train()(batch)
        best = layers.eval()(batch)[0][:, 4:].amax(1).logit().flatten().topk(50 * len(batch))[0][-1]
        for branch in layers.model[-1].cv3:
            branch[-1].bias += float(np.log(0.25 / 0.75)) - best
    torch.save({"model": layers, "train_args": {"task": "detect"}}, file)
    return file


def ffmpeg(reading: str, source: Path, writing: str, target: Path) -> None:
    arguments = [*reading.split(), "-i", str(source), *writing.split(), str(target)]
    subprocess.run(["ffmpeg", "-v", "error", *arguments], check=True)


def enlarged(photos: Path, work: Path) -> tuple[Path, Path]:
    """A folder of the photos in full HD, and a video that pans across them."""
    large, video = work / "large", work / "video.mp4"
    large.mkdir()
    for file in photos.iterdir():
        cv2.imwrite(str(large / file.name), cv2.resize(cv2.imread(str(file)), (1920, 1080)))
    pan = f"-vf fps=25,crop=1280:720:n:n -frames {FRAMES} -pix_fmt yuv420p"
    ffmpeg("-r 2 -pattern_type glob", large / "*.jpg", pan, video)
    return large, video


def with_graft(model: Path, source: Path) -> tuple[float, float, str]:
    """Milliseconds for each picture, peak bytes, and its stages."""
    script = 'exec "$@" 2>&1 >/dev/null'
    _, peak, printed = metered("/bin/sh", "-c", script, "sh", GRAFT, "run", model, source, "--json")
    ((count, seconds),) = re.findall(r"(\d+) images, ([\d.]+) s", printed)
    return 1000 * float(seconds) / int(count), peak, printed.splitlines()[-1]


def with_ultralytics(model: YOLO, source: Path, batch: int) -> float:
    start = time.perf_counter()
    count = sum(1 for _ in model.predict(source, stream=True, verbose=False, batch=batch, iou=0.45))
    return 1000 * (time.perf_counter() - start) / count


def rows_of(model: YOLO, source: Path) -> list[torch.Tensor]:
    """Box, score and class, for the first pictures."""
    results = model.predict(source, stream=True, verbose=False, batch=1, iou=0.45)
    return [x.boxes.data for x in islice(results, CHECKED)]


def graft_rows(model: Path, source: Path) -> list[torch.Tensor]:
    printed = subprocess.check_output(
        [GRAFT, "run", model, source, "--json"], stderr=subprocess.DEVNULL
    )
    found = [json.loads(x)["detections"] for x in printed.splitlines()[:CHECKED]]
    rows = [[[*x["box"], x["score"], x["class"]] for x in one] for one in found]
    return [torch.tensor(x).reshape(-1, 6) for x in rows]


def agreement(expected: list[torch.Tensor], found: list[torch.Tensor]) -> float:
    """The share of both sides' detections that the other side has too."""
    matched = count = 0
    for a, b in zip(expected, found, strict=True):
        same = (box_iou(a[:, :4], b[:, :4]) > 0.5) & (a[:, 5:] == b[:, 5])
        matched += int(same.any(0).sum() + same.any(1).sum())
        count += len(a) + len(b)
    return matched / count


def check(source: Path, original: Path, ours: Path, peer: YOLO) -> None:
    """Two quantisations differ, so each is held against Ultralytics on the float32 export."""
    expected = rows_of(YOLO(original, "detect"), source)
    graft, theirs = (
        agreement(expected, x) for x in (graft_rows(ours, source), rows_of(peer, source))
    )
    print(f"{source.name}, {ours.stem} | agreement: Graft {graft:.2f}, Ultralytics {theirs:.2f}")
    if graft < theirs - 0.05:
        sys.exit("Graft's detections are further from the original's than the peer's are")


def compare(title: str, source: Path, ours: dict[str, Path], peers: dict[int, YOLO]) -> None:
    times: dict[str, list[float]] = {}
    for _ in range(ROUNDS):
        for name, model in ours.items():
            each, _, stages = with_graft(model, source)
            times.setdefault(name, []).append(each)
        for batch, peer in peers.items():
            each = with_ultralytics(peer, source, batch)
            times.setdefault(f"Ultralytics, batch {batch}", []).append(each)
    medians = {name: statistics.median(x) for name, x in times.items()}
    ratio = min(medians[x] for x in medians if x not in ours) / min(medians[x] for x in ours)
    cells = [f"{name} {x:.1f} ms" for name, x in medians.items()]
    print(title, *cells, f"{ratio:.2f}x", stages, sep=" | ", flush=True)


def main() -> None:
    os.environ["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    photos = Path(os.environ["GRAFT_CORPUS"], "labelled/coco/images")
    print(processor())
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        shutil.copytree(photos, work / "images", copy_function=shutil.copyfile)
        (work / "data.yaml").write_text(f"path: {work}\ntrain: images\nval: images\nnc: 80\n")
        weights = network(photos, work / "yolov8n.pt")
        peers = {}
        for batch in 1, 8:
            options = {"int8": True, "data": work / "data.yaml", "fraction": 0.25, "batch": batch}
            exported = YOLO(weights).export(format="openvino", dynamic=batch > 1, **options)
            peers[batch] = YOLO(shutil.move(exported, work / f"b{batch}_openvino_model"), "detect")
            peers[batch].predict(next(photos.iterdir()), verbose=False, batch=batch)
        large, video = enlarged(photos, work)
        ours = {}
        for name, peer in zip(["letterbox", "letterbox-rect"], peers.values(), strict=True):
            exported = YOLO(weights).export(format="onnx", simplify=False, dynamic="rect" in name)
            ours[f"Graft, {name}"] = file = work / f"{name}.onnx"
            command = [GRAFT, "compile", exported, "-o", file, "--preprocess", name]
            command += ["--precision", "int8", "--max-drop", "1"]
            command += ["--sample", *sorted(photos.iterdir())[:32]]
            subprocess.run([str(x) for x in command], check=True)
            for source in photos, large, video:
                check(source, Path(exported), file, peer)

        compare("JPEG, up to 640x640", photos, ours, peers)
        compare("JPEG, 1920x1080", large, ours, peers)
        compare("H.264, 1280x720", video, ours, peers)

        demo = Path(__file__).parents[1] / "examples/shapes/shapes.onnx"
        for repeats in 4, 40:
            long = work / f"long{repeats}.mp4"
            ffmpeg(f"-stream_loop {repeats - 1}", video, "-c copy", long)
            print(f"{FRAMES * repeats} frames | {with_graft(demo, long)[1] / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
