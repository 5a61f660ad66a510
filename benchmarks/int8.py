"""Int8 in the CPU engine beside ONNX Runtime's quantiser and OpenVINO with NNCF: the speed and the
accuracy of each. The folder is the one that export_models.py has filled; the quantised models are
kept in it."""

from __future__ import annotations

import argparse
import json
import logging
import os
import subprocess
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import nncf
import numpy as np
import onnx
import onnxruntime as ort
import openvino
from onnxruntime import quantization

from chart import Panel, speed_accuracy_chart
from engine_peers import in_openvino, in_ort
from harness import GRAFT, Array, Runner, interleaved, processor
from int8_cases import Case, Score, cases, relative_error

# ONNX Runtime has no such setting, and so is left out of these.
LIMITS = {
    "avx-vnni": {"GRAFT_SIMD": "avx2", "ONEDNN_MAX_CPU_ISA": "AVX2_VNNI"},
    "avx2": {"GRAFT_SIMD": "avx2", "GRAFT_ENGINE_INT8": "widened", "ONEDNN_MAX_CPU_ISA": "AVX2"},
}


def graft(*arguments: object) -> dict[str, Any]:
    return dict(
        json.loads(subprocess.check_output([str(x) for x in (GRAFT, *arguments, "--json")]))
    )


def decoding_of(model: onnx.ModelProto) -> list[str]:
    """The nodes after the last layers, which no quantiser may touch."""
    needed: set[str] = set()
    after = []
    for node in reversed(model.graph.node):
        is_layer = node.op_type in ("Conv", "ConvTranspose", "Gemm", "MatMul")
        if (is_layer and "dfl" not in node.name) or needed.intersection(node.output):
            needed.update(node.input)
        elif node.op_type != "Constant":
            after.append(node.name)
    return after


def by_ort(case: Case, file: Path) -> None:
    quantization.quant_pre_process(case.model, file, skip_symbolic_shape=True)
    model = onnx.load(file)
    if (opset := model.opset_import[0].version) < 13:
        model = onnx.version_converter.convert_version(model, max(opset, 13))
    for number, node in enumerate(model.graph.node):
        node.name = node.name or f"node{number}"
    feeds = iter([{model.graph.input[0].name: x} for x in case.calibration])

    class Reader(quantization.CalibrationDataReader):  # type: ignore[misc]
        def get_next(self) -> dict[str, Array] | None:
            return next(feeds, None)

    quantization.quantize_static(
        model,
        file,
        Reader(),
        per_channel=True,
        activation_type=quantization.QuantType.QUInt8,
        nodes_to_exclude=decoding_of(model),
    )


def by_nncf(case: Case, file: Path, batch: int) -> None:
    source = batched(case.model, file.parent, batch)
    model = openvino.Core().read_model(source)
    model.reshape([1 if batch == 1 else -1, *case.tests[0].shape[1:]])
    names = set(decoding_of(onnx.load(source)))
    ignored = [x.friendly_name for x in model.get_ops() if x.friendly_name in names]
    has_attention = "ViT" in case.model.name
    quantised = nncf.quantize(
        model,
        nncf.Dataset(case.calibration),
        subset_size=len(case.calibration),
        model_type=nncf.ModelType.TRANSFORMER if has_attention else None,
        ignored_scope=nncf.IgnoredScope(names=ignored, validate=False),
    )
    openvino.save_model(quantised, file, compress_to_fp16=False)


def by_graft(case: Case, file: Path) -> None:
    np.save(samples := file.with_name("samples.npy"), np.concatenate(case.calibration))
    options = [] if case.is_quantised else ["--precision", "int8", "--sample", samples]
    if not case.is_quantised:
        options += case.options
    report = graft("compile", case.model, "-o", file, *options)
    samples.unlink()
    if report["accuracy"]:
        print(
            f"({case.model.stem}: {report['seconds']:.0f} s, {len(report['int8']['kept'])} layers "
            f"kept, estimated loss {report['accuracy']['drop']:.3f})"
        )


def in_float(case: Case, file: Path) -> None:
    """For a quantised model, its layers without their quantisers, which only shows the speed."""
    if not case.is_quantised:
        graft("compile", case.model, "-o", file, "--no-verify")
        return
    graft("convert", file.with_name("graft.onnx"), "-o", file, "--lower", "--no-verify")
    model = onnx.load(file)
    weights = {x.name for x in model.graph.initializer}
    for node in model.graph.node:
        if node.op_type.endswith("uantizeLinear") and node.input[0] not in weights:
            node.CopyFrom(onnx.helper.make_node("Identity", node.input[:1], node.output[:1]))
    del model.graph.value_info[:]
    onnx.save(model, file)
    graft("compile", file, "-o", file, "--no-verify")


def batched(file: Path, work: Path, batch: int) -> Path:
    if batch == 1:
        return file
    copy = work / f"{file.stem}-batched.onnx"
    if not copy.exists():
        lower = ["--lower"] if "graft" in file.name else []
        graft("convert", file, "-o", copy, *lower, "--dynamic-batch", "--no-verify")
        if lower:
            graft("compile", copy, "-o", copy, "--no-verify")
    return copy


def contenders(case: Case, work: Path, batch: int, threads: int, isa: str) -> dict[str, Runner]:
    files: dict[str, Callable[[Case, Path], None]] = {
        "graft.onnx": by_graft,
        "graft-float.onnx": in_float,
    }
    if not case.is_quantised:
        files |= {"ort.onnx": by_ort, f"nncf{batch}.xml": lambda x, file: by_nncf(x, file, batch)}
    for name, make in files.items():
        if not (work / name).exists():
            make(case, work / name)
    shape = batch, *case.tests[0].shape[1:]
    given = batched(case.model if case.is_quantised else work / "ort.onnx", work, batch)
    runners = {"Graft float32": in_ort(batched(work / "graft-float.onnx", work, batch), threads)}
    if isa not in LIMITS:
        runners["ORT int8"] = in_ort(given, threads, batch)
    peer = given if case.is_quantised else work / f"nncf{batch}.xml"
    if case.is_quantised and any(x.domain for x in onnx.load(given).graph.node):
        peer = work / f"standard{batch}.onnx"  # OpenVINO lacks ONNX Runtime's own ops
        graft("convert", given, "-o", peer, "--lower", "--no-verify")
    runners["OpenVINO int8"] = in_openvino(peer, threads, shape)
    runners["Graft int8"] = in_ort(batched(work / "graft.onnx", work, batch), threads)
    return runners


def time_case(case: Case, work: Path, row: str, settings: argparse.Namespace) -> Panel | None:
    """Prints the row. Returns it too, if each contender has been scored on labels."""
    batch, threads = map(int, row.split("x"))
    runners = contenders(case, work, batch, threads, settings.isa)
    scores: dict[str, Score] = {}
    if row == "1x1" and settings.accuracy:
        scored = list(runners)[case.is_quantised :]
        outputs = {name: [runners[name](x).copy() for x in case.tests] for name in scored}
        scores = case.score(outputs, work)
    inputs = [np.concatenate([x] * batch) for x in case.tests[: 4 if batch == 1 else 2]]
    start = time.perf_counter()
    for run in runners.values():
        run(inputs[0])
    rounds = max(2, round(settings.seconds / (time.perf_counter() - start) / len(inputs)))
    times = interleaved(runners, inputs, rounds, turn=4)
    peer = min(x for name, x in times.items() if not name.startswith("Graft"))
    notes = {name: f" ({score})" for name, score in scores.items()}
    print(
        f"{work.name} | batch {batch} | {threads} threads |",
        *(f"{name} {x:.2f} ms{notes.get(name, '')} |" for name, x in times.items()),
        f"{peer / times['Graft int8']:.2f}x the best peer,",
        f"{times['Graft float32'] / times['Graft int8']:.2f}x float32",
        flush=True,
    )
    if case.score is relative_error or scores.keys() != times.keys():
        return None
    points = {name: (x, scores[name].value) for name, x in times.items()}
    return Panel(work.name, scores["Graft int8"].metric, points)


def profile(case: Case, work: Path) -> None:
    (file := work / "profile.tsv").unlink(missing_ok=True)
    os.environ["GRAFT_ENGINE_PROFILE"] = str(file)
    run = in_ort(work / "graft.onnx", 1)
    del os.environ["GRAFT_ENGINE_PROFILE"]
    for x in (case.tests * 4)[:24]:
        run(x)
    del run
    groups: dict[str, Array] = defaultdict(lambda: np.zeros(2, np.float32))
    for line in file.read_text().splitlines():
        _, method, _, _, operations, milliseconds = line.split("\t")
        kind = method if "int8" in method and float(operations) > 0 else "the rest"
        groups[kind] += float(operations), float(milliseconds)
    cells = [
        f"{kind} {ms:.2f} ms" + (f", {operations / ms / 1e6:.0f} GOP/s" if "int8" in kind else "")
        for kind, (operations, ms) in groups.items()
    ]
    print(f"{work.name} | profile |", " | ".join(cells), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--models", nargs="+", choices=cases(Path()), default=list(cases(Path())))
    parser.add_argument("--seconds", type=float, default=6, help="for each row")
    parser.add_argument("--isa", choices=["native", *LIMITS], default="native")
    parser.add_argument("--accuracy", action=argparse.BooleanOptionalAction, default=True)
    rows = ["1x1", "1x2", "8x1", "profile"]
    parser.add_argument("--rows", nargs="+", choices=rows, default=rows, help="BATCHxTHREADS")
    parser.add_argument("--chart", type=Path, help="draw speed against accuracy as an SVG file")
    settings = parser.parse_args()
    os.environ.update(LIMITS.get(settings.isa, {}))
    logging.disable(logging.WARNING)
    print(
        processor(), settings.isa, *(f"{x.__name__} {x.__version__}" for x in (ort, openvino, nncf))
    )
    panels = []
    for name in settings.models:
        case = cases(settings.folder)[name]()
        (work := settings.folder / "int8" / name).mkdir(parents=True, exist_ok=True)
        for row in settings.rows:
            if row == "profile":
                profile(case, work)
            elif panel := time_case(case, work, row, settings):
                panels.append(panel)
    if settings.chart:
        settings.chart.write_text(speed_accuracy_chart(processor(), panels))


if __name__ == "__main__":
    main()
