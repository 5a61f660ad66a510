"""`graft ocr` beside RapidOCR on the corpus receipts: one thread each, and RapidOCR's own models.

A lower precision is calibrated on one half of the receipts and scored on the other, and then the
other way round."""

from __future__ import annotations

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from importlib.util import find_spec
from pathlib import Path

from harness import GRAFT, metered, processor

Texts = dict[str, list[str]]


def rapid_ocr(files: list[str]) -> None:
    """In a process of its own, it prints what `graft ocr --json` does, and its seconds."""
    import cv2
    from rapidocr import RapidOCR

    cv2.setNumThreads(1)
    threads = {f"EngineConfig.onnxruntime.{x}_op_num_threads": 1 for x in ("intra", "inter")}
    engine = RapidOCR(params={"Global.log_level": "error", **threads})
    start = time.perf_counter()
    for file in files:
        print(json.dumps({"image": file, "lines": [{"text": x} for x in engine(file).txts or ()]}))
    print(f"images, {time.perf_counter() - start} s")


def measure(*command: object) -> tuple[float, float, float, Texts]:
    """The seconds of the pictures and of the whole process, its peak bytes, and the text."""
    whole, peak, printed = metered("/bin/sh", "-c", 'exec "$@" 2>&1', "sh", *command)
    results = [json.loads(x) for x in printed.splitlines() if x.startswith("{")]
    (seconds,) = re.findall(r"images, ([\d.]+) s", printed)
    return (
        float(seconds),
        whole,
        peak,
        {x["image"]: [y["text"] for y in x["lines"]] for x in results},
    )


def word_scores(texts: Texts) -> tuple[float, float]:
    """Recall and precision, of each picture's bag of upper-case words."""
    right = labelled = found = 0
    for image, lines in texts.items():
        rows = Path(image).with_suffix(".csv").read_text().splitlines()
        truth = Counter(" ".join(x.split(",", 8)[8] for x in rows if x).upper().split())
        words = Counter(" ".join(lines).upper().split())
        right += (truth & words).total()
        labelled += truth.total()
        found += words.total()
    return right / labelled, right / found


def lowered(
    models: dict[str, Path], precision: str, samples: list[Path], stem: Path
) -> dict[str, Path]:
    files = models | {x: Path(f"{stem}-{x}.onnx") for x in ("det", "rec")}
    for part in "det", "rec":
        command = [GRAFT, "compile", models[part], "-o", files[part], "--precision", precision]
        command += ["--max-drop", "0.01", "--json", "--sample", *samples]
        command += ["--det", models["det"]] if part == "rec" else []
        report = json.loads(subprocess.check_output([str(x) for x in command]))
        print(
            f"({part} in {precision}: {report['seconds']:.0f} s, "
            f"{len(report[precision]['kept'])} layers kept, "
            f"estimated loss {report['accuracy']['drop']:.3f})",
            flush=True,
        )
    return files


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--precisions", nargs="*", default=["bf16", "int8"])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--peer", nargs="+", help=argparse.SUPPRESS)
    settings = parser.parse_args()
    if settings.peer:
        return rapid_ocr(settings.peer)
    spec = find_spec("rapidocr")
    assert spec is not None
    folder = Path(str(spec.origin)).with_name("models")
    models = {x: next(folder.glob(f"*_{x}_*.onnx")) for x in ("det", "rec", "cls")}
    files = sorted(Path(os.environ["GRAFT_CORPUS"], "labelled/receipts").glob("*.jpg"))
    halves = files[::2], files[1::2]
    print(processor())
    with tempfile.TemporaryDirectory() as work:
        versions = {"fp32": [models, models]}
        for name in settings.precisions:
            versions[name] = [
                lowered(models, name, halves[1 - i], Path(work, f"{name}{i}")) for i in (0, 1)
            ]
        commands: dict[str, list[list[object]]] = {
            "RapidOCR": [[sys.executable, __file__, "--peer"]] * 2
        }
        for name, pair in versions.items():
            commands[f"Graft {name}"] = [
                [GRAFT, "ocr", "--json", "--threads=1", *(f"--{k}={x}" for k, x in one.items())]
                for one in pair
            ]
        runs: dict[str, list[tuple[float, float, float, Texts]]] = {name: [] for name in commands}
        for i in (0, 1) * settings.rounds:
            for name, both in commands.items():
                runs[name].append(measure(*both[i], *halves[i]))
    each = {
        name: sum(statistics.median(x[0] for x in made[i::2]) for i in (0, 1)) / len(files)
        for name, made in runs.items()
    }
    for name, made in runs.items():
        recall, precision = word_scores(made[0][3] | made[1][3])
        print(
            f"{name} | {each[name]:.2f} s each | {each['RapidOCR'] / each[name]:.2f}x | start "
            f"{statistics.median(x[1] - x[0] for x in made):.1f} s | "
            f"{max(x[2] for x in made) / 1e6:.0f} MB | "
            f"recall {recall:.3f} | precision {precision:.3f}"
        )
    return None


if __name__ == "__main__":
    main()
