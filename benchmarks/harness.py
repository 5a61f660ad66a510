"""What the benchmarks share: the built product, ORT sessions and interleaved timing."""

from __future__ import annotations

import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np
import onnx
import onnxruntime as ort
from numpy.typing import NDArray

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("GRAFT_BUILD", ROOT / "build"))
GRAFT = BUILD / "bin/graft"
OPS = BUILD / "lib/libgraft_ops.so"
ENGINE = BUILD / "lib/libgraft_engine.so"

Array = NDArray[np.float32]
Runner = Callable[[Array], Array]
Input = TypeVar("Input")

# A child's peak starts at its parent's size, so a small process of its own measures it.
METER = """import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)
print(time.perf_counter() - start, usage.ru_maxrss * 1024)
sys.exit(status != 0)"""


def metered(*command: object) -> tuple[float, float, str]:
    """The seconds of a command, its peak bytes, and what it prints."""
    words = [sys.executable, "-S", "-c", METER, *map(str, command)]
    *lines, last = subprocess.check_output(words, text=True).splitlines()
    seconds, peak = map(float, last.split())
    return seconds, peak, "\n".join(lines)


def open_session(model: onnx.ModelProto, library: Path = OPS) -> ort.InferenceSession:
    """ORT on one thread, with a library of ops."""
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    options.register_custom_ops_library(str(library))
    return ort.InferenceSession(model.SerializeToString(), options)


def runner(model: onnx.ModelProto) -> Runner:
    """Runs a model of one input and one output."""
    session = open_session(model)
    name, outputs = session.get_inputs()[0].name, [session.get_outputs()[0].name]

    def run(head: Array) -> Array:
        result: Array = session.run(outputs, {name: head})[0]
        return result

    return run


def converted_head(shape: Sequence[int], *options: str) -> onnx.ModelProto:
    """What `graft convert` makes of a model that only passes a head of this shape through."""
    tensors = [onnx.helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, shape) for n in "xy"]
    node = onnx.helper.make_node("Identity", ["x"], ["y"])
    graph = onnx.helper.make_graph([node], "head", tensors[:1], tensors[1:])
    model = onnx.helper.make_model(
        graph, opset_imports=[onnx.helper.make_opsetid("", 17)], ir_version=8
    )
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "head.onnx"
        onnx.save(model, path)
        command = [str(GRAFT), "convert", str(path), "-o", str(path), "--no-verify", *options]
        subprocess.run(command, check=True, capture_output=True)
        return onnx.load(path)


def interleaved(
    contenders: Mapping[str, Callable[[Input], object]],
    inputs: Sequence[Input],
    rounds: int,
    turn: int | None = None,
) -> dict[str, float]:
    """Median milliseconds per call. Contenders take turns, and each turn goes through all inputs,
    so that none finds its input in the cache; or through `turn` of them, where all would take so
    long that the machine's speed drifts. The first round only warms up."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    count = turn or len(inputs)
    for number, first in itertools.product(range(rounds + 1), range(0, len(inputs), count)):
        for name, run in contenders.items():
            for item in inputs[first : first + count]:
                start = time.perf_counter()
                run(item)
                if number > 0:
                    times[name].append(time.perf_counter() - start)
    return {name: 1000 * statistics.median(values) for name, values in times.items()}


def processor() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    return next((x.partition(":")[2].strip() for x in lines if "model name" in x), "unknown")
