"""Whole detectors before and after `graft convert --fuse`, timed by `graft bench`."""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

import onnx

from harness import GRAFT, ROOT, processor

# What --fuse replaces, and what it writes.
FUSED = {"RoiAlign", "NonMaxSuppression", "GridSample", "DeformableAttention"}


def graft(*arguments: object) -> Any:  # noqa: ANN401
    command = [str(word) for word in (GRAFT, *arguments, "--json")]
    return json.loads(subprocess.run(command, check=True, capture_output=True).stdout)


def compare(title: str, model: onnx.ModelProto, folder: Path, options: list[str]) -> None:
    before, after = folder / "before.onnx", folder / "after.onnx"
    onnx.save(model, before)
    graft("convert", before, "-o", after, "--fuse")
    for threads in (1, 2):
        report = graft("bench", before, after, "--threads", threads, *options)
        cells = [title, str(threads)]
        for timing in report["models"]:
            own = sum(node["median_ms"] for node in timing["nodes"] if node["op"] in FUSED)
            spread = f"{timing['p10_ms']:.0f} to {timing['p90_ms']:.0f}"
            cells += [f"{timing['median_ms']:.0f} ({spread})", f"{own:.1f}"]
        print(f"| {' | '.join(cells)} | {report['models'][1]['speedup']:.2f}x |", flush=True)


def main() -> None:
    """Arguments go to `graft bench`, such as --ort PATH."""
    warnings.simplefilter("ignore")
    sys.path.append(str(ROOT / "tests"))
    networks = __import__("helpers.networks").networks
    print(f"{processor()}; milliseconds\n")
    print("| Model | Threads | Before | In those ops | After | In those ops | Gain |")
    print("|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        model = networks.mask_rcnn("resnet50", (480, 640), proposals=1000, detections=100)
        compare("Mask R-CNN R50-FPN, 480x640", model, Path(name), sys.argv[1:])
        compare("RT-DETR-L, 640x640", networks.rt_detr(640), Path(name), sys.argv[1:])


if __name__ == "__main__":
    main()
