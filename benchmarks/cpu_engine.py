"""Whole models after `graft compile --target cpu`, beside ONNX Runtime, OpenVINO and Paddle
Inference. The folder is the one that export_models.py has filled."""

from __future__ import annotations

import argparse
import importlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from argparse import Namespace
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import numpy as np
import onnxruntime as ort

from engine_peers import feeds_for, in_openvino, in_ort
from harness import GRAFT, ROOT, Array, Runner, interleaved, processor

os.environ["KMP_BLOCKTIME"] = "1"  # Paddle's threads would spin through the next turn
sys.path.append(str(ROOT / "tests"))
paddle_models = importlib.import_module("helpers.paddle_models")

TRANSFORMERS_AND_RNNS = {
    "ViT-B16": (3, 224, 224),
    "DETR-R50": (3, 640, 640),
    "RT-DETR-L": (3, 640, 640),
    "Swin-T": (3, 224, 224),
    "MiniLM": (128,),
    "Whisper-tiny": (80, 3000),
    "CRNN": (3, 32, 320),
}
# Of one input. A width of -1 changes on every call.
SIZES = {
    "YOLOv8n": (3, 640, 640),
    "YOLOv8s": (3, 640, 640),
    "ResNet-50": (3, 224, 224),
    "MobileNetV3-L": (3, 224, 224),
    "PP-OCRv5_mobile_det": (3, 640, 640),
    "PP-OCRv5_mobile_rec": (3, 48, -1),
    "YOLO11n": (3, 640, 640),
    "YOLOv5n": (3, 640, 640),
    "YOLOX-nano": (3, 416, 416),
    "YuNet": (3, 640, 640),
} | {
    f"{name}-{exporter}": size
    for name, size in TRANSFORMERS_AND_RNNS.items()
    for exporter in ("dynamo", "torchscript")
}
# More than the engine keeps plans for, so that each call makes one.
WIDTHS = range(160, 480, 8)


def graft(*arguments: object) -> str:
    command = [str(word) for word in (GRAFT, *arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


@dataclass
class Model:
    name: str
    plain: Path
    work: Path
    paddle: Path | None = None

    def shape(self, batch: int, width: int = -1) -> tuple[int, ...]:
        return batch, *(x if x > 0 else width for x in SIZES[self.name])

    def inputs(self, batch: int) -> list[Array]:
        rng = np.random.default_rng(0)
        widths = rng.permutation(WIDTHS) if -1 in self.shape(1) else [0] * (4 if batch == 1 else 2)
        shapes = [self.shape(batch, int(x)) for x in widths]
        if self.takes_text():
            return [cast(Array, rng.integers(1000, 20000, x)) for x in shapes]
        return [rng.random(x, np.float32) for x in shapes]

    def error(self, result: Array, expected: Array) -> float:
        """As a share of the range. Near-ties reorder RT-DETR's queries, and replace a few."""
        if "RT-DETR" not in self.name:
            return float(np.abs(result - expected).max() / np.abs(expected).max())
        gaps = np.abs(np.sort(result, 1) - np.sort(expected, 1))
        return float(np.median(gaps) / np.abs(expected).max())

    def takes_text(self) -> bool:
        return len(SIZES[self.name]) == 1

    def file(self, batch: int) -> Path:
        if batch == 1 or self.paddle or self.takes_text():
            return self.plain
        if not (file := self.work / "batched.onnx").exists():
            graft("convert", self.plain, "-o", file, "--dynamic-batch", "--no-verify")
        return file

    def compiled(self, batch: int, label: str = "fp32", *options: object) -> Path:
        if not (file := self.work / f"{label}-{batch}.onnx").exists():
            words = self.file(batch), "-o", file, "--no-verify", "--json", *options
            if summary := json.loads(graft("compile", *words))["bf16"]:
                layers, error = summary["layers"], summary["error"]
                print(f"({self.name}, {label}: {layers} layers, error {error:.2g})")
        return file


def find_model(name: str, folder: Path, work: Path) -> Model | None:
    corpus = os.environ.get("GRAFT_CORPUS")
    if name.startswith("PP-") and corpus:
        source = Path(corpus) / "paddle" / name
        paddle = paddle_models.with_weights(source, work / name, paddle_models.SIZES[name][0])
        graft("convert", paddle, "-o", work / "plain.onnx", "--no-verify")
        return Model(name, work / "plain.onnx", work, paddle / "inference.json")
    return Model(name, file, work) if (file := folder / f"{name}.onnx").exists() else None


def in_paddle(graph: Path, threads: int, example: Array) -> Runner:
    """With oneDNN, unless that cannot run the model."""
    predictor = paddle_models.predictor(graph, threads, onednn=True)
    try:
        predictor({"x": example})
    except NotImplementedError:
        print(f"({graph.parent.name}: Paddle runs without oneDNN, which fails)")
        predictor = paddle_models.predictor(graph, threads)
    return lambda images: predictor({"x": images})[0]


def contenders(model: Model, batch: int, threads: int, settings: Namespace) -> dict[str, Runner]:
    runners = {
        "ORT": in_ort(model.file(batch), threads, batch),
        "Graft": in_ort(model.compiled(batch), threads),
        "OpenVINO": in_openvino(model.file(batch), threads, model.shape(batch)),
    }
    if model.paddle:
        runners["Paddle"] = in_paddle(model.paddle, threads, model.inputs(batch)[0])
    if settings.baseline:
        runners["baseline"] = in_ort(model.compiled(batch), threads, engine=settings.baseline)
    if settings.bf16:
        names = [x["name"] for x in json.loads(graft("inspect", model.plain, "--json"))["inputs"]]
        feeds = feeds_for(names, model.inputs(1)[0])
        np.savez(sample := model.work / "sample.npz", allow_pickle=False, **feeds)
        tolerances = {"Graft bf16": 1e9} | ({"Graft bf16 guarded": 0.02} if settings.guard else {})
        for label, tolerance in tolerances.items():
            options = "--precision", "bf16", "--sample", sample, "--tolerance", tolerance
            runners[label] = in_ort(model.compiled(batch, label, *options), threads)
        if settings.baseline:
            file = model.compiled(batch, "Graft bf16")
            runners["baseline bf16"] = in_ort(file, threads, engine=settings.baseline)
        runners["OpenVINO bf16"] = in_openvino(
            model.file(batch), threads, model.shape(batch), "bf16"
        )
    return runners


def time_model(model: Model, batch: int, threads: int, settings: Namespace) -> None:
    runners, inputs = contenders(model, batch, threads, settings), model.inputs(batch)

    expected = runners["ORT"](inputs[0])
    start = time.perf_counter()
    errors = {k: model.error(run(inputs[0]), expected) for k, run in runners.items()}
    rounds = max(2, round(settings.seconds / (time.perf_counter() - start) / len(inputs)))
    if wrong := {k: x for k, x in errors.items() if "bf16" not in k and not x < 1e-3}:
        sys.exit(f"{model.name}: these differ from ORT by a share of the range: {wrong}")
    times = interleaved(runners, inputs, rounds, turn=4)
    cells = [f"{k} {x:.1f} ms ({times['ORT'] / x:.2f}x)" for k, x in times.items()]
    print(
        f"{model.name} | batch {batch} | {threads} threads |",
        *(f"{x} |" for x in cells),
        "errors",
        *(f"{k} {x:.0e}" for k, x in errors.items() if k.startswith(("Graft", "OpenVINO"))),
        flush=True,
    )


def cost_of_loading(model: Model) -> None:
    """Each in a new process."""
    cells = []
    for runtime in "ORT", "Graft", "OpenVINO":
        file = model.compiled(1) if runtime == "Graft" else model.plain
        script = Path(__file__).with_name("engine_peers.py")
        command = [
            sys.executable,
            str(script),
            runtime,
            str(file),
            "x".join(map(str, model.shape(1, 320))),
        ]
        runs = [subprocess.check_output(command).split() for _ in range(3)]
        seconds, peak = (statistics.median(float(x[i]) for x in runs) for i in range(2))
        cells.append(f"{runtime} {seconds:.2f} s, {peak:.0f} MiB")
    print(f"{model.name} | load and first run, peak memory |", " | ".join(cells), flush=True)


def profile(model: Model) -> None:
    """By method; the rate counts the multiply-adds of the direct way."""
    os.environ["GRAFT_ENGINE_PROFILE"] = str(file := model.work / "profile.tsv")
    run = in_ort(model.compiled(1), 1)
    del os.environ["GRAFT_ENGINE_PROFILE"]
    example = model.inputs(1)[0]
    for _ in range(15):
        run(example)
    del run
    groups: dict[str, Array] = defaultdict(lambda: np.zeros(2, np.float32))
    for line in file.read_text().splitlines():
        _, method, _, _, flops, milliseconds = line.split("\t")
        method = ("attention" if "MatMul" in method else "depth-first") if "+" in method else method
        groups[method if float(flops) > 0 else "the rest"] += float(flops), float(milliseconds)
    cells = [
        f"{k} {ms:.1f} ms" + (f", {flops / ms / 1e6:.0f} GFLOP/s" if flops else "")
        for k, (flops, ms) in groups.items()
    ]
    print(f"{model.name} | profile |", " | ".join(cells), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--models", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--seconds", type=float, default=8, help="for each row")
    has_bf16 = "avx512_bf16" in Path("/proc/cpuinfo").read_text()
    parser.add_argument("--bf16", action=argparse.BooleanOptionalAction, default=has_bf16)
    parser.add_argument("--guard", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--baseline", type=Path, help="another build's libgraft_engine.so")
    rows = ["1x1", "1x2", "8x1", "8x2", "load", "profile"]
    parser.add_argument("--rows", nargs="+", choices=rows, default=rows, help="BATCHxTHREADS")
    arguments = parser.parse_args()
    peers = ort, importlib.import_module("openvino"), paddle_models.paddle
    print(processor(), *(f"{x.__name__} {x.__version__}" for x in peers), sep="; ")
    for name in arguments.models:
        with tempfile.TemporaryDirectory() as work:
            if (model := find_model(name, arguments.folder, Path(work))) is None:
                print(f"{name} is left out: it needs GRAFT_CORPUS")
                continue
            for row in arguments.rows:
                if "x" in row:
                    batch, threads = map(int, row.split("x"))
                    time_model(model, batch, threads, arguments)
                else:
                    (profile if row == "profile" else cost_of_loading)(model)


if __name__ == "__main__":
    main()
