"""Graft beside paddle2onnx on public models: the time to convert, and to run the result."""

from __future__ import annotations

import importlib
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnx

from harness import GRAFT, ROOT, Array, interleaved, open_session, processor

sys.path.append(str(ROOT / "tests"))
paddle_models = importlib.import_module("helpers.paddle_models")

PEER = ROOT / ".deps/paddle2onnx/bin/paddle2onnx"
# Where the graph leaves the size open.
USUAL = {
    "mobile_det": (640, 640),
    "_det": (320, 320),
    "_rec": (48, 320),
    "SLANet": (488, 488),
    "UVDoc": (512, 256),
}

Feeds = dict[str, Array]


def conversions(model: Path) -> dict[str, Callable[[None], object]]:
    def command(*words: object) -> Callable[[None], object]:
        # paddle2onnx leaves scratch files where it runs.
        line = [str(x) for x in words]
        return lambda _: subprocess.run(line, cwd=model, check=True, capture_output=True)

    peer = [PEER, "--model_dir", model, "--model_filename", "inference.json", "--opset_version", 17]
    peer += ["--params_filename", "inference.pdiparams", "--save_file"]
    return {
        "graft": command(GRAFT, "convert", model, "-o", model / "graft.onnx"),
        "unverified": command(GRAFT, "convert", model, "-o", model / "graft.onnx", "--no-verify"),
        "peer": command(*peer, model / "peer.onnx"),
        "unfolded": command(*peer, model / "unfolded.onnx", "--optimize_tool", "None"),
    }


def measure(source: Path, folder: Path, rounds: int) -> tuple[list[str], list[str]]:
    small = paddle_models.SIZES[source.name][0]
    model = paddle_models.with_weights(source, folder / source.name, small)
    commands = conversions(model)
    slow = commands.pop("peer")  # it may take half a minute, so it runs once, after the others
    ms = interleaved(commands, [None], rounds)
    start = time.perf_counter()
    slow(None)
    ms["peer"] = 1000 * (time.perf_counter() - start)
    converting = [f"{ms[x] / 1000:.2f}" for x in ("graft", "unverified", "peer", "unfolded")]
    converting += [f"{ms['peer'] / ms['graft']:.1f}x", f"{ms['unfolded'] / ms['unverified']:.1f}x"]

    size = next((x for end, x in USUAL.items() if source.name.endswith(end)), small)
    inputs: list[Feeds] = [paddle_models.feeds_for(model, 1, size, seed) for seed in range(3)]
    expected = paddle_models.predictor(model / "inference.json", os.cpu_count())(inputs[0])
    runners: dict[str, Callable[[Feeds], object]] = {}
    notes = []
    for name in "graft", "peer", "unfolded":
        try:
            session = open_session(onnx.load(model / f"{name}.onnx"))
        except Exception:  # ORT's errors have no closer base
            if name == "graft":
                raise
            notes.append(f"{name} does not load")
            continue
        runners[name] = partial(session.run, None)
        try:
            paddle_models.assert_same_results(source.name, session.run(None, inputs[0]), expected)
        except AssertionError:
            notes.append(f"{name} differs from Paddle")
    once = interleaved(runners, inputs[:1], 1)["graft"]
    ms = interleaved(
        runners, inputs if once < 500 else inputs[:1], int(np.clip(600 / once, 3, 100))
    )
    peer = min((ms[x] for x in runners if x != "graft"), default=np.nan)
    running = ["x".join(map(str, size)), f"{ms['graft']:.1f}", f"{peer:.1f}"]
    return converting, [*running, f"{peer / ms['graft']:.2f}x", ", ".join(notes)]


def main() -> None:
    if not os.environ.get("GRAFT_CORPUS"):
        sys.exit("GRAFT_CORPUS is not set, so the Paddle models are not timed")
    corpus = Path(os.environ["GRAFT_CORPUS"]) / "paddle"
    print(processor())
    print(
        "| Model | Graft, s | `--no-verify` | paddle2onnx | Not folding | Ratio | Ratio of those "
        "| Input | Graft's, ms | paddle2onnx's | Ratio | |"
    )
    with tempfile.TemporaryDirectory() as folder:
        for name in sys.argv[1:] or paddle_models.SIZES:
            converting, running = measure(corpus / name, Path(folder), rounds=3)
            print(f"| {name} | {' | '.join(converting + running)} |", flush=True)


if __name__ == "__main__":
    main()
