"""The runtimes that cpu_engine.py times. As a script it prints what one load and run of a model
take: `engine_peers.py RUNTIME MODEL SHAPE`."""

from __future__ import annotations

import re
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import cast

import numpy as np
import onnxruntime as ort

from harness import ENGINE, Array, Runner


def feeds_for(names: Sequence[str], first: Array) -> dict[str, Array]:
    """A second input is an attention mask, which hides nothing."""
    return {name: np.ones_like(first) for name in names[1:]} | {names[0]: first}


def in_ort(model: Path, threads: int, batch: int = 0, engine: Path = ENGINE) -> Runner:
    """A plain model or a compiled one. With `batch`, ORT knows the size when it optimises."""
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    # Between its turns, the cores belong to the others.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    options.register_custom_ops_library(str(engine))
    if batch:
        options.add_free_dimension_override_by_name("batch", batch)
    session = ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    names = [x.name for x in session.get_inputs()]

    def run(images: Array) -> Array:
        result: Array = session.run(None, feeds_for(names, images))[0]
        return result

    return run


def in_openvino(model: Path, threads: int, shape: Sequence[int], precision: str = "f32") -> Runner:
    """A size of -1 stays open."""
    import openvino

    core = openvino.Core()
    network = core.read_model(model)
    names = [x.any_name for x in network.inputs]
    network.reshape({name: list(shape) for name in names})
    settings = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": precision}
    settings |= {"PERFORMANCE_HINT": "LATENCY", "ENABLE_CPU_PINNING": False}
    request = core.compile_model(network, "CPU", settings).create_infer_request()

    def run(images: Array) -> Array:
        feeds = feeds_for(names, images)
        result: Array = request.infer(feeds, share_inputs=True, share_outputs=True)[0]
        return result

    return run


def main() -> None:
    runtime, model, shape = sys.argv[1], Path(sys.argv[2]), [int(x) for x in sys.argv[3].split("x")]
    images = cast(Array, np.ones(shape, np.int64 if len(shape) == 2 else np.float32))  # or tokens
    start = time.perf_counter()
    run = in_openvino(model, 1, shape) if runtime == "OpenVINO" else in_ort(model, 1)
    run(images)
    seconds = time.perf_counter() - start
    run(images)
    (peak,) = re.findall(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())
    print(seconds, int(peak) / 1024)


if __name__ == "__main__":
    main()
