"""`graft compile` on ever larger graphs, beside the partitioner of torch.fx."""

from __future__ import annotations

import json
import random
import subprocess
import tempfile
import time
from pathlib import Path

import onnx
import torch
from onnx import helper
from torch.fx.passes.infra.partitioner import CapabilityBasedPartitioner
from torch.fx.passes.operator_support import create_op_support

from harness import GRAFT, processor

Nodes = list[tuple[str, list[int]]]
LARGEST_FOR_PEER = 3000


def random_nodes(count: int) -> Nodes:
    """Each takes the one before, and some a recent one too. One in fifty stays out."""
    rng = random.Random(0)
    ops = rng.choices(["Tanh", "Add", "Sin"], [29, 20, 1], k=count)
    return [
        (op, [i, max(0, i - rng.randrange(30))][: 1 + (op == "Add")]) for i, op in enumerate(ops)
    ]


def ours(nodes: Nodes, folder: Path, *options: str) -> tuple[float, int]:
    ends = [
        helper.make_tensor_value_info(f"v{i}", onnx.TensorProto.FLOAT, [4]) for i in (0, len(nodes))
    ]
    made = [
        helper.make_node(op, [f"v{x}" for x in inputs], [f"v{i + 1}"])
        for i, (op, inputs) in enumerate(nodes)
    ]
    graph = helper.make_graph(made, "g", ends[:1], ends[1:])
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8),
        folder / "m.onnx",
    )
    command = [str(GRAFT), "compile", str(folder / "m.onnx"), "--target", "tensorrt-10", "--json"]
    command += ["--disable-op", "Sin", "--min-subgraph-size", "1", *options]
    start = time.perf_counter()
    output = subprocess.run(command, check=True, capture_output=True).stdout
    return time.perf_counter() - start, len(json.loads(output)["engines"])


def peer(nodes: Nodes) -> tuple[float, int]:
    graph = torch.fx.Graph()
    values = [graph.placeholder("x")]
    for op, inputs in nodes:
        values.append(
            graph.call_function(getattr(torch, op.lower()), tuple(values[i] for i in inputs))
        )
    graph.output(values[-1])
    module = torch.fx.GraphModule(torch.nn.Module(), graph)
    support = create_op_support(lambda _, node: node.target in (torch.tanh, torch.add))
    start = time.perf_counter()
    groups = CapabilityBasedPartitioner(
        module, support, allows_single_node_partition=True
    ).propose_partitions()
    return time.perf_counter() - start, len(groups)


def main() -> None:
    print(f"{processor()}; seconds\n")
    print(
        "| Nodes | Engines | `--dry-run` | `--no-verify` | torch.fx | Its groups |"
        "\n|---|---|---|---|---|---|"
    )
    with tempfile.TemporaryDirectory() as name:
        for count in 1000, 3000, 10_000, 100_000:
            nodes = random_nodes(count)
            dry, engines = min(ours(nodes, Path(name), "--dry-run") for _ in range(3))
            whole = min(
                ours(nodes, Path(name), "--no-verify", "-o", f"{name}/o.onnx")[0] for _ in range(3)
            )
            other = (
                "{:.1f} | {}".format(*peer(nodes)) if count <= LARGEST_FOR_PEER else "not run | "
            )
            print(f"| {count} | {engines} | {dry:.2f} | {whole:.2f} | {other} |", flush=True)


if __name__ == "__main__":
    main()
