"""The op beside the same maths in standard ops and in NumPy. They take turns, and must agree.

With a GPU's provider, the times include copying the tensors there and back.
"""

import statistics
import time
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from onnx import helper

from model import OP, PROVIDER, load, make_model, model_of, reference


def main() -> None:
    x, gate = np.random.default_rng(0).normal(0, 4, (2, 8, 64, 80, 80)).astype(np.float32)
    nodes = [
        helper.make_node("Constant", [], ["low"], value_float=0.0),
        helper.make_node("Constant", [], ["high"], value_float=6.0),
        helper.make_node("Clip", ["gate", "low", "high"], ["clipped"]),
        helper.make_node("Mul", ["x", "clipped"], ["y"]),
    ]
    ours, standard = load(make_model()), load(model_of(nodes, np.float32))
    ways: dict[str, Callable[[], NDArray[np.float32]]] = {
        OP: lambda: ours.run(None, {"x": x, "gate": gate})[0],
        "standard ops": lambda: standard.run(None, {"x": x, "gate": gate})[0],
        "NumPy": lambda: reference(x, gate),
    }
    times: dict[str, list[float]] = {name: [] for name in ways}
    for way in ways.values():
        np.testing.assert_allclose(way(), reference(x, gate), 1e-6)
    for _ in range(30):
        for name, way in ways.items():
            start = time.perf_counter()
            way()
            times[name].append(1000 * (time.perf_counter() - start))
    print(f"{x.shape} with {PROVIDER}, the median of 30 runs:")
    for name, runs in times.items():
        print(f"  {statistics.median(runs):8.3f} ms  {name}")


if __name__ == "__main__":
    main()
