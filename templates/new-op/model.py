"""The op as an ONNX model, and in NumPy. `python model.py FILE` writes the model."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
from numpy.typing import DTypeLike, NDArray
from onnx import helper

DOMAIN = "custom.template_op"
OP = "TemplateOp"
LIBRARY = "template_op.dll" if os.name == "nt" else "libtemplate_op.so"
PROVIDER = os.environ.get("PROVIDER", "CPUExecutionProvider")


def reference(x: NDArray[Any], gate: NDArray[Any], limit: float = 6) -> NDArray[Any]:
    """What the op must compute."""
    y = x.astype(np.float32) * np.clip(gate.astype(np.float32), 0, limit)
    return np.asarray(y, x.dtype)


def model_of(nodes: list[onnx.NodeProto], dtype: DTypeLike) -> onnx.ModelProto:
    """From x and gate to y, in any shape."""
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    x, gate, y = (helper.make_tensor_value_info(n, element, None) for n in ("x", "gate", "y"))
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid(DOMAIN, 1)]
    graph = helper.make_graph(nodes, OP, [x, gate], [y])
    return helper.make_model(graph, opset_imports=opsets, ir_version=8)


def make_model(dtype: DTypeLike = np.float32, limit: float = 6) -> onnx.ModelProto:
    node = helper.make_node(OP, ["x", "gate"], ["y"], domain=DOMAIN, limit=float(limit))
    return model_of([node], dtype)


def load(model: onnx.ModelProto) -> ort.InferenceSession:
    options = ort.SessionOptions()
    options.log_severity_level = 4
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.register_custom_ops_library(str(Path(__file__).resolve().parent / "build" / LIBRARY))
    if PROVIDER != "CPUExecutionProvider":  # or a library without GPU kernels would pass the test
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    session = ort.InferenceSession(model.SerializeToString(), options, providers=[PROVIDER])
    if session.get_providers()[0] != PROVIDER:
        raise RuntimeError(f"{PROVIDER} does not load; `graft doctor` says why")
    return session


if __name__ == "__main__":
    onnx.save(make_model(), sys.argv[1])
