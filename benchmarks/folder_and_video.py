"""From JPEG files and from a video to detections, with YOLOv8n in int8 on all cores: `graft run`
beside Ultralytics with its own OpenVINO export."""

from __future__ import annotations

import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import torch
from ultralytics import YOLO

from harness import GRAFT, metered, processor

ROUNDS = 3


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


def ffmpeg(*arguments: object) -> None:
    subprocess.run(["ffmpeg", "-v", "error", *map(str, arguments)], check=True)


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
        ours = Path(YOLO(weights).export(format="onnx", simplify=False))
        quantise = ["--precision", "int8", "--sample", str(photos), "--max-drop", "1"]
        subprocess.run([GRAFT, "compile", ours, "-o", ours, *quantise], check=True)

        (work / "large").mkdir()
        for file in sorted(photos.iterdir()):
            cv2.imwrite(
                str(work / "large" / file.name), cv2.resize(cv2.imread(str(file)), (1920, 1080))
            )
        pan = "fps=25,crop=1280:720:n:n"
        ffmpeg(
            "-r",
            2,
            "-pattern_type",
            "glob",
            "-i",
            work / "large/*.jpg",
            "-vf",
            pan,
            "-frames",
            250,
            "-pix_fmt",
            "yuv420p",
            work / "video.mp4",
        )
        for title, source in [
            ("JPEG, up to 640x640", photos),
            ("JPEG, 1920x1080", work / "large"),
            ("H.264, 1280x720", work / "video.mp4"),
        ]:
            times: dict[str, list[float]] = {}
            for peer in peers.values():
                peer.predict(next(photos.iterdir()), verbose=False)
            for _ in range(ROUNDS):
                each, _, stages = with_graft(ours, source)
                times.setdefault("Graft", []).append(each)
                for batch, peer in peers.items():
                    times.setdefault(f"Ultralytics, batch {batch}", []).append(
                        with_ultralytics(peer, source, batch)
                    )
            medians = {name: statistics.median(x) for name, x in times.items()}
            ratio = min(x for name, x in medians.items() if name != "Graft") / medians["Graft"]
            print(
                title,
                *(f"{name} {x:.1f} ms" for name, x in medians.items()),
                f"{ratio:.2f}x",
                stages,
                sep=" | ",
                flush=True,
            )

        demo = Path(__file__).parents[1] / "examples/shapes/shapes.onnx"
        for repeats in 4, 40:
            ffmpeg(
                "-y",
                "-stream_loop",
                repeats - 1,
                "-i",
                work / "video.mp4",
                "-c",
                "copy",
                work / "long.mp4",
            )
            print(
                f"{250 * repeats} frames | {with_graft(demo, work / 'long.mp4')[1] / 1e6:.0f} MB",
                flush=True,
            )


if __name__ == "__main__":
    main()
