"""graft_engine.dll beside ONNX Runtime's Windows build, under Wine, on trained models of the
corpus. The same engine built for Linux is timed too: it shows what MinGW and Wine cost."""

from __future__ import annotations

import argparse
import importlib
import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
import onnx
from PIL import Image

from engine_peers import in_ort
from harness import ENGINE, GRAFT, ROOT, Array, processor

os.environ["GRAFT_PLATFORM"] = "windows"
sys.path.append(str(ROOT / "tests"))
native_host = importlib.import_module("helpers.native_host")

# The file, its precision, and the factor of its pixels.
MODELS = {
    "YOLOv8n": ("trained/yolov8n_float", "float32", 1 / 255),
    "YOLOX-nano": ("onnx/yolox_nano", "float32", 1),
    "NanoDet-m": ("onnx/nanodet_m_320", "float32", 1 / 128),
    "YOLO11n-face-QDQ": ("onnx/yolo11n_face_qdq", "int8", 1 / 255),
    "MobileNetV2-QOperator": ("trained/mobilenetv2_qoperator", "int8", 1 / 255),
}
RUNS_PER_TURN = 4


@dataclass
class Contender:
    result: Array
    #: The seconds of each run of one turn.
    turn: Callable[[], list[float]]


class Host(Protocol):
    def ask(self, *request: object) -> list[Array]: ...


def on_windows(host: Host, name: str, file: Path, threads: int, images: Array) -> Contender:
    """The host process times its own calls of Run."""
    feeds = {onnx.load(file).graph.input[0].name: images}
    entries = {"session.force_spinning_stop": "1"}  # between its turns, the cores are the others'
    host.ask(*native_host.opening(name, file, [ENGINE], entries, threads))
    result = host.ask(*native_host.running(name, feeds))[0]
    return Contender(result, lambda: list(host.ask("time", name, feeds, RUNS_PER_TURN)[0]))


def on_linux(file: Path, threads: int, images: Array) -> Contender:
    run = in_ort(file, threads)

    def timed() -> float:
        start = time.perf_counter()
        run(images)
        return time.perf_counter() - start

    return Contender(run(images), lambda: [timed() for _ in range(RUNS_PER_TURN)])


def median_milliseconds(contenders: dict[str, Contender], seconds: float) -> dict[str, float]:
    """They take turns. The first round, and the first run of each turn, only warm up."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    end = time.perf_counter() + seconds
    for number in itertools.count():
        for name, contender in contenders.items():
            taken = contender.turn()[1:]
            times[name] += taken if number > 0 else []
        if number > 0 and time.perf_counter() > end:
            break
    return {name: 1000 * statistics.median(x) for name, x in times.items()}


def check_results(name: str, precision: str, results: dict[str, Array]) -> None:
    """In int8, a tie that rounds the other way than in ORT spreads through the later layers. So
    `graft compile` has compared those layer by layer, and the DLL must do what it did on Linux."""
    for other in ["Linux", "ORT"] if precision == "float32" else ["Linux"]:
        error = np.abs(results["Graft"] - results[other]).max() / np.abs(results[other]).max()
        if not error < 1e-4:
            sys.exit(f"{name}: the DLL differs from {other} by {error:.2g} of the largest output")


def time_model(host: Host, name: str, corpus: Path, work: Path, seconds: float) -> None:
    stem, precision, factor = MODELS[name]
    plain, compiled = corpus / f"{stem}.onnx", work / f"{name}.onnx"
    command = [GRAFT, "compile", plain, "-o", compiled, "--target", "cpu"]
    subprocess.run([str(x) for x in command], check=True, capture_output=True)
    side = onnx.load(plain).graph.input[0].type.tensor_type.shape.dim[2].dim_value or 640
    photo = Image.open(corpus / "images/astronaut.png").convert("RGB").resize((side, side))
    images = np.ascontiguousarray(np.asarray(photo).transpose(2, 0, 1)[None] * factor, np.float32)
    for threads in 1, 2:
        contenders = {
            "ORT": on_windows(host, "ORT", plain, threads, images),
            "Graft": on_windows(host, "Graft", compiled, threads, images),
            "Linux": on_linux(compiled, threads, images),
        }
        check_results(name, precision, {key: x.result for key, x in contenders.items()})
        ms = median_milliseconds(contenders, seconds)
        cells = [f"{name}, {side}", precision, threads, f"{ms['ORT']:.1f}", f"{ms['Graft']:.1f}"]
        cells += [f"{ms['ORT'] / ms['Graft']:.1f}x", f"{ms['Linux']:.1f}"]
        print("|", " | ".join(map(str, cells)), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--seconds", type=float, default=10, help="for each row")
    arguments = parser.parse_args()
    if not (corpus := os.environ.get("GRAFT_CORPUS")):
        sys.exit("error: this benchmark needs GRAFT_CORPUS")
    wine = subprocess.run(["wine", "--version"], capture_output=True, text=True, check=True)
    print(processor(), wine.stdout, sep="; ")
    titles = "Model", "Precision", "Threads", "ORT, ms", "Graft, ms", "Speed-up"
    print("|", " | ".join(titles), "| Graft on Linux, ms |")
    print("|---" * 7 + "|")
    host = native_host.NativeHost()
    with tempfile.TemporaryDirectory() as work:
        for name in arguments.models:
            time_model(host, name, Path(corpus), Path(work), arguments.seconds)
    host.close()


if __name__ == "__main__":
    main()
