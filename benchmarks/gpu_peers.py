"""The GPU kernels beside torchvision and PyTorch, on what `graft_gpu_test --dump DIR` has written.

    python benchmarks/gpu_peers.py DIR

It exits with 1 if a result differs. Times are shown only if both sides ran on a GPU.
"""

from __future__ import annotations

import importlib.util
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

if not all(importlib.util.find_spec(name) for name in ("torch", "torchvision")):
    print("The peers are left out: this Python has no torchvision.")
    sys.exit(0)

import numpy as np
import torch
from torch.nn import functional
from torchvision import ops

Tensors = dict[str, torch.Tensor]


def deform_conv(t: Tensors) -> torch.Tensor:
    y: torch.Tensor = ops.deform_conv2d(
        t["x"], t["offsets"], t["weights"], t["bias"], padding=1, mask=t["mask"]
    )
    return y


def nms(t: Tensors) -> torch.Tensor:
    kept: torch.Tensor = ops.nms(t["boxes"], t["scores"][0], 0.5)
    return kept


def grid_sample(mode: str, padding: str) -> Callable[[Tensors], torch.Tensor]:
    return lambda t: functional.grid_sample(t["x"], t["grid"], mode, padding, align_corners=False)


PEERS: dict[str, Callable[[Tensors], torch.Tensor]] = {
    "roi_align": lambda t: ops.roi_align(t["x0"], t["rois"], 7, 0.25, 2, aligned=True),
    "deform_conv": deform_conv,
    "deform_conv_tiles": deform_conv,
    "deform_conv_groups": deform_conv,
    "deform_conv_small_groups": deform_conv,
    "deform_conv_depthwise": deform_conv,
    "nms": nms,
    "nms_long": nms,
    "grid_sample": grid_sample("bilinear", "zeros"),
    "grid_sample_warp": grid_sample("bilinear", "zeros"),
    "grid_sample_cubic": grid_sample("bicubic", "reflection"),
    "grid_sample_volume": grid_sample("nearest", "border"),
    "dot_product_attention": lambda t: functional.scaled_dot_product_attention(
        t["q"], t["k"], t["v"], t["mask"]
    ),
    "instance_norm": lambda t: functional.instance_norm(t["x"], weight=t["scale"], bias=t["bias"]),
    "bicubic": lambda t: functional.interpolate(t["x"], scale_factor=2, mode="bicubic"),
    "cummax_rows": lambda t: t["x"].cummax(2).values,
    "cummax_columns": lambda t: t["x"].cummax(1).values,
}


def load(folder: Path) -> Tensors:
    tensors = {}
    for file in folder.glob("*.*"):
        name, dtype, *shape = file.name.split(".")
        tensors[name] = torch.from_numpy(np.fromfile(file, dtype).reshape([*map(int, shape)]))
    return tensors


def agrees(peer: Callable[[Tensors], torch.Tensor], tensors: Tensors) -> bool:
    """With the peer in float32 on the CPU, whose order of equal scores is ours."""
    expected = peer({k: x.float() if x.is_floating_point() else x for k, x in tensors.items()})
    if "rows" in tensors:
        return torch.equal(tensors["rows"][:, 2], expected)
    limit = (1e-3 if tensors["y"].dtype == torch.float16 else 1e-4) * expected.abs().max()
    return bool((tensors["y"] - expected).abs().max() <= limit)


def milliseconds(peer: Callable[[Tensors], torch.Tensor], tensors: Tensors) -> float:
    """As graft_gpu_test times a kernel."""
    on_gpu = {name: x.cuda() for name, x in tensors.items()}

    def time_of(runs: int) -> float:
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(runs):
            peer(on_gpu)
        torch.cuda.synchronize()
        return 1000 * (time.perf_counter() - start) / runs

    time_of(1)
    runs = int(min(max(20 / time_of(1), 1), 200))
    return statistics.median(time_of(runs) for _ in range(5))


def main() -> None:
    results = []
    for folder in sorted(Path(sys.argv[1]).iterdir()):
        if folder.stem not in PEERS:
            continue
        peer, tensors = PEERS[folder.stem], load(folder)
        results.append(agrees(peer, tensors))
        line = f"{folder.name:36} {'agrees' if results[-1] else 'DIFFERS'}"
        ours = float((folder / "milliseconds").read_text())
        if ours > 0 and torch.cuda.is_available():
            theirs = milliseconds(peer, tensors)
            line += f"  Graft {ours:8.4f} ms, the peer {theirs:8.4f} ms: {theirs / ours:5.2f}x"
        print(line, flush=True)
    sys.exit(0 if results and all(results) else 1)


if __name__ == "__main__":
    main()
