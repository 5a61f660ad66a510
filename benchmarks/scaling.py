"""Time and peak memory of `graft convert` as the nodes, and then the weights, grow tenfold."""

from __future__ import annotations

import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from harness import GRAFT, metered, processor

JOBS = {
    "batch": ["--dynamic-batch", "--no-verify"],
    "batch, opset": ["--dynamic-batch", "--opset", "17", "--no-verify"],
    "batch, fp16": ["--dynamic-batch", "--fp16", "--no-verify"],
    "batch, verified": ["--dynamic-batch"],
}
# Blocks of five nodes, and the channels of each.
SIZES = [(400, 8), (4000, 8), (24, 1024), (24, 3240)]


def shuffle_network(blocks: int, channels: int) -> onnx.ModelProto:
    """Convolutions with channel shuffles, which tie it to a batch of 1."""
    rng = np.random.default_rng(0)
    shapes = {"parted": [1, 2, channels // 2, 4], "joined": [1, channels, 2, 2]}
    weights = [numpy_helper.from_array(np.array(x, np.int64), name) for name, x in shapes.items()]
    nodes = []
    for i in range(blocks):
        kernel = rng.standard_normal((channels, channels, 1, 1), np.float32) / channels**0.5
        weights.append(numpy_helper.from_array(kernel, f"w{i}"))
        nodes += [
            helper.make_node("Conv", [f"x{i}", f"w{i}"], [f"a{i}"]),
            helper.make_node("Sigmoid", [f"a{i}"], [f"b{i}"]),
            helper.make_node("Reshape", [f"b{i}", "parted"], [f"c{i}"]),
            helper.make_node("Transpose", [f"c{i}"], [f"d{i}"], perm=[0, 2, 1, 3]),
            helper.make_node("Reshape", [f"d{i}", "joined"], [f"x{i + 1}"]),
        ]
    ends = [helper.make_tensor_value_info(f"x{i}", 1, shapes["joined"]) for i in (0, blocks)]
    graph = helper.make_graph(nodes, "shuffles", ends[:1], ends[1:], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)


def measure(source: Path, options: list[str]) -> tuple[float, float]:
    """The least seconds of two runs, and the peak bytes."""
    command = [GRAFT, "convert", source, "-o", source.with_stem("out"), *options]
    return min(metered(*command)[:2] for _ in range(2))


def main() -> None:
    print(f"{processor()}\n\n| Nodes | File | {' | '.join(JOBS)} |\n|{'---|' * (2 + len(JOBS))}")
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder) / "model.onnx"
        for blocks, channels in SIZES:
            onnx.save(shuffle_network(blocks, channels), source)
            size = source.stat().st_size
            cells = []
            for options in JOBS.values():
                seconds, peak = measure(source, options)
                ratio = f" ({peak / size:.1f}x)" if size > 5e7 else ""
                cells.append(f"{seconds:.2f} s, {peak / 1e6:.0f} MB{ratio}")
            print(f"| {5 * blocks} | {size / 1e6:.1f} MB | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
