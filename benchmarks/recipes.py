"""How often Graft and the usual tools get a dynamic batch, or float16, right on public models."""

from __future__ import annotations

import collections
import functools
import multiprocessing
import os
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
import onnxslim
from numpy.typing import NDArray
from onnx import numpy_helper
from onnxconverter_common import float16
from PIL import Image

from harness import GRAFT

Tool = Callable[[Path, Path], None]
OUTCOMES = ["right", "fails", "silently wrong"]


def feeds_of(model: onnx.ModelProto) -> list[onnx.ValueInfoProto]:
    weights = {x.name for x in model.graph.initializer}
    return [x for x in model.graph.input if x.name not in weights]


def recipe(first: int | None, source: Path, target: Path) -> None:
    """Names the first dimension, and puts `first` for the leading 1 of each Reshape target."""
    model = onnx.load(source)
    graph = model.graph
    for value in [*feeds_of(model), *(graph.output if first is not None else [])]:
        value.type.tensor_type.shape.dim[0].dim_param = "batch"
    if first is not None:
        del graph.value_info[:]
        tensors = {x.name: x for x in graph.initializer}
        tensors |= {x.output[0]: x.attribute[0].t for x in graph.node if x.op_type == "Constant"}
        reshapes = [x for x in graph.node if x.op_type == "Reshape" and x.input[0] not in tensors]
        for name in {x.input[1] for x in reshapes} & tensors.keys():
            shape = numpy_helper.to_array(tensors[name]).copy()
            shape[0] = first if shape[0] == 1 else shape[0]
            tensors[name].CopyFrom(numpy_helper.from_array(shape, tensors[name].name))
    onnx.save(model, target)


def slim_batch(source: Path, target: Path) -> None:
    shapes = [
        f"{x.name}:3," + ",".join(str(d.dim_value) for d in x.type.tensor_type.shape.dim[1:])
        for x in feeds_of(onnx.load(source))
    ]
    onnx.save(onnxslim.slim(onnx.load(source), input_shapes=shapes), target)


def slim_half(source: Path, target: Path) -> None:
    onnx.save(onnxslim.slim(onnx.load(source), dtype="fp16"), target)


def common_half(source: Path, target: Path) -> None:
    onnx.save(float16.convert_float_to_float16(onnx.load(source), keep_io_types=True), target)


def graft(option: str, source: Path, target: Path) -> None:
    subprocess.run([GRAFT, "convert", source, "-o", target, option], check=True)


BATCH_TOOLS: dict[str, Tool] = {
    "name the input's dimension": functools.partial(recipe, None),
    "and -1 in Reshape targets": functools.partial(recipe, -1),
    "and 0 in Reshape targets": functools.partial(recipe, 0),
    "onnxslim, `input_shapes` of batch 3": slim_batch,
    "Graft": functools.partial(graft, "--dynamic-batch"),
}
HALF_TOOLS: dict[str, Tool] = {
    "onnxconverter-common": common_half,
    "onnxslim, `dtype`": slim_half,
    "Graft": functools.partial(graft, "--fp16"),
}


def run(path: Path, photos: list[Image.Image]) -> list[Any]:
    """The first output of a model with NMS inside; all of any other."""
    session = ort.InferenceSession(path)
    feeds = {}
    for port in session.get_inputs():
        shape = port.shape[1:]
        if len(shape) == 1:
            array = np.ones((len(photos), *shape))
        elif shape[2] == 3:
            array = np.stack([np.asarray(x.resize(shape[1::-1])) for x in photos]) / 255
        else:
            pixels = np.stack([np.asarray(x.resize(shape[:0:-1])) for x in photos])
            array = pixels.transpose(0, 3, 1, 2) / (1 if "yolox" in path.name else 255)
        feeds[port.name] = array.astype(np.float16 if "16" in port.type else np.float32)
    outputs: list[Any] = session.run(None, feeds)
    return outputs[:1] if outputs[0].ndim == 2 else outputs


def agrees(actual: NDArray[Any], expected: NDArray[Any], half: bool) -> bool:
    if actual.shape != expected.shape:
        return False
    if half and actual.ndim == 2:  # rows after NMS, where near-ties reorder the weak ones
        actual, expected = (x[np.argsort(-x[:, 1])[:1]] for x in (actual, expected))
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    if half:
        return bool(np.abs(actual - expected).max() <= 0.05 * np.abs(expected).max())
    return np.allclose(actual, expected, rtol=1e-3, atol=1e-3)


def trial(tool: Tool, source: Path, half: bool) -> None:
    """Exits with the number of its outcome, or dies."""
    warnings.simplefilter("ignore")
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    files = sorted((source.parent.parent / "images").glob("*.png"))[:3]
    photos = [Image.open(x).convert("RGB") for x in files]
    with tempfile.TemporaryDirectory() as folder:
        target = Path(folder) / source.name
        tool(source, target)
        groups = [[x] for x in photos] if half else [photos]
        right = True
        for group in groups:
            alone = zip(*(run(source, [x]) for x in group), strict=True)
            for actual, parts in zip(run(target, group), alone, strict=True):
                right &= agrees(actual, np.concatenate(parts), half)
    sys.exit(0 if right else 2)


def table(title: str, tools: dict[str, Tool], models: list[Path], half: bool) -> None:
    print(
        f"\n| {title}, {len(models)} models | Right | Fails | Silently wrong |\n|---|---|---|---|"
    )
    for name, tool in tools.items():
        outcomes: collections.Counter[str] = collections.Counter()
        for model in models:
            process = multiprocessing.get_context("fork").Process(
                target=trial, args=(tool, model, half)
            )
            process.start()
            process.join()
            outcomes[OUTCOMES[process.exitcode if process.exitcode in (0, 2) else 1]] += 1
        print(f"| {name} | {' | '.join(str(outcomes[x]) for x in OUTCOMES)} |", flush=True)


def main() -> None:
    if not os.environ.get("GRAFT_CORPUS"):
        print("GRAFT_CORPUS is not set, so there are no models to compare the tools on.")
        return
    models = sorted(Path(os.environ["GRAFT_CORPUS"]).resolve().glob("onnx/*.onnx"))
    narrow = {onnx.TensorProto.FLOAT16, onnx.TensorProto.INT8, onnx.TensorProto.UINT8}
    single = [
        x for x in models if not narrow & {w.data_type for w in onnx.load(x).graph.initializer}
    ]
    table("Dynamic batch", BATCH_TOOLS, models, half=False)
    table("Float16", HALF_TOOLS, single, half=True)


if __name__ == "__main__":
    main()
