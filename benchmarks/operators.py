"""Graft's ops beside their peers, on one thread. docs/benchmarks.md has the method."""

from __future__ import annotations

import argparse
import os
import time
import warnings
from pathlib import Path

import numpy as np
import torch

from chart import Bar, bar_chart
from harness import interleaved, processor
from workloads import Workload, workloads


def measure(workload: Workload, seconds: float) -> dict[str, float]:
    """Median milliseconds of Graft and of each peer, whose results must agree."""
    start = time.perf_counter()
    ours = workload.ours()
    for name, peer in workload.peers.items():
        limit = 1e-4 * np.abs(ours).max() if ours.dtype == np.float32 else 0
        np.testing.assert_allclose(ours, np.asarray(peer()), 0, limit, err_msg=name)
    slowest = time.perf_counter() - start
    # A lone short call would mostly measure fetching its code after the peers have run.
    turn = [None] * (5 if slowest < 0.05 and not workload.large else 1)
    rounds = int(np.clip(seconds / slowest / len(turn), 9, 500))
    calls = {"Graft": workload.ours} | workload.peers
    contenders = {name: lambda _, call=call: call() for name, call in calls.items()}
    return interleaved(contenders, turn, rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="part of an op's name")
    parser.add_argument("--seconds", type=float, default=3, help="about how long to time each row")
    parser.add_argument("--chart", type=Path, help="write an SVG file")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    print(f"{processor()}; GRAFT_SIMD={os.environ.get('GRAFT_SIMD', '')}; milliseconds\n")
    print("| Op | Size | Graft | Peers | Ratio |\n|---|---|---|---|---|")
    bars: list[Bar] = []
    for make in workloads():
        workload = make()
        if options.only not in workload.op:
            continue
        times = measure(workload, options.seconds)
        ours = times.pop("Graft")
        ratio = min(times.values()) / ours
        peers = ", ".join(f"{x} {times[x]:.4g}" for x in sorted(times, key=times.__getitem__))
        cells = [workload.op, workload.size, f"{ours:.3g}", peers, f"{ratio:.3g}x"]
        print(f"| {' | '.join(cells)} |", flush=True)
        bars.append((f"{workload.op}: {workload.size}", ratio, workload.large))
    if options.chart:
        title = "Times as fast as the fastest peer, on one thread. Pale bars are small inputs."
        options.chart.parent.mkdir(parents=True, exist_ok=True)
        options.chart.write_text(bar_chart(title, bars))


if __name__ == "__main__":
    main()
