"""Seeded random layers after `graft compile --target cpu`, beside ONNX Runtime alone. It looks for
kinds of layer in which the engine loses, and prints the worst. A model is so small that the copies
at its engine's edges count for much."""

from __future__ import annotations

import argparse
import random
import time
import warnings
from collections.abc import Callable, Sequence

import numpy as np
import onnxruntime as ort
import torch
from torch import nn

from harness import processor
from other_models import timing_of

Shape = tuple[int, ...]
# The gains on one thread and on two, and the model.
Row = tuple[list[float], str]
CHANNELS = [1, 2, 3, 4, 6, 8, 12, 16, 20, 24, 32, 40, 48, 64, 96, 128, 160, 256, 512, 1024]
WINDOWS = [(k, k) for k in (1, 2, 3, 3, 5, 7, 9)] + [(1, 7), (7, 1), (1, 3), (3, 1)]
# Of one run in PyTorch.
MOST_SECONDS = 0.08


class Maker:
    """Each kind gives a layer for a map of these channels, and the channels of its result."""

    def __init__(self, seed: int) -> None:
        self.pick = random.Random(seed).choice
        self.channels = self.pick(CHANNELS)

    def divisor(self, among: Sequence[int]) -> int:
        return self.pick([x for x in among if self.channels % x == 0])

    def convolution(self, outputs: int, groups: int) -> tuple[nn.Module, int]:
        window, stride = self.pick(WINDOWS), self.pick([1, 1, 1, 2, 2, 3, 4])
        gap = self.pick([1, 1, 1, 1, 2, 4])
        pads = gap * (window[0] // 2), gap * (window[1] // 2)
        return nn.Conv2d(self.channels, outputs, window, stride, pads, gap, groups), outputs

    def dense(self) -> tuple[nn.Module, int]:
        return self.convolution(self.pick(CHANNELS), 1)

    def grouped(self) -> tuple[nn.Module, int]:
        groups = self.divisor([1, 2, 3, 4, 8, 16, 32])
        return self.convolution(groups * self.pick([1, 2, 3, 4, 8, 12, 16, 24]), groups)

    def depthwise(self) -> tuple[nn.Module, int]:
        return self.convolution(self.channels * self.pick([1, 1, 1, 2, 4]), self.channels)

    def transposed(self) -> tuple[nn.Module, int]:
        groups = self.divisor([1, 1, 1, 1, 2, self.channels])
        outputs = groups if groups == self.channels else groups * self.pick(CHANNELS)
        stride, gap = self.pick([1, 2, 2, 2, 3, 4]), self.pick([1, 1, 1, 1, 1, 2])
        taps = self.pick([stride, 2 * stride, 2 * stride, 1, 3, 5])
        pad = max(taps - stride + 1, 0) // 2
        layer = nn.ConvTranspose2d(self.channels, outputs, taps, stride, pad, 0, groups, True, gap)
        return layer, outputs

    def pooling(self) -> tuple[nn.Module, int]:
        taps = self.pick([2, 3, 3, 5, 7])
        window = taps, self.pick([1, 2, 2, taps]), taps // 2
        return self.pick([nn.MaxPool2d(*window), nn.AvgPool2d(*window)]), self.channels

    def resizing(self) -> tuple[nn.Module, int]:
        scale, mode = self.pick([0.5, 1.5, 2, 2, 4]), self.pick(["nearest", "bilinear"])
        return nn.Upsample(scale_factor=scale, mode=mode), self.channels

    def other(self) -> tuple[nn.Module, int]:
        c = self.channels
        norms = nn.InstanceNorm2d(c, affine=True), nn.GroupNorm(self.divisor([1, 2, 8, 32]), c)
        rest = nn.PReLU(c), nn.Softmax(1), nn.Softmax(3), nn.GELU(), nn.ReflectionPad2d(2)
        return self.pick([*norms, *norms, *rest]), c

    def model(self) -> tuple[nn.Module, Shape]:
        """With the shape of one input. A 1x1 convolution comes first, and perhaps last."""
        kinds: list[Callable[[], tuple[nn.Module, int]]] = [self.dense] * 4
        kinds += [self.grouped, self.depthwise, self.transposed] * 2
        kinds += [self.pooling, self.resizing, self.other, self.other]
        layer, outputs = self.pick(kinds)()
        inputs = self.pick([self.channels, min(self.channels, 16)])
        modules = [nn.Conv2d(inputs, self.channels, 1), nn.ReLU(), layer, nn.ReLU()]
        modules += self.pick([[], [nn.Conv2d(outputs, min(outputs, 16), 1)]])
        side = (self.pick([2e4, 1e5, 4e5, 1e6]) / max(self.channels, 4)) ** 0.5
        flatness = self.pick([1, 1, 1, 2, 8])
        return nn.Sequential(*modules), (inputs, max(int(side / flatness), 4), int(side * flatness))


def is_quick(model: nn.Module, shape: Shape) -> bool:
    start = time.perf_counter()
    model(torch.zeros(1, *shape))
    return time.perf_counter() - start < MOST_SECONDS


def summarise(kind: str, rows: list[Row]) -> None:
    print(f"{len(rows)} models {kind}")
    for place, threads in enumerate(["1 thread", "2 threads"] if rows else []):
        ratios = [row[0][place] for row in rows]
        low, middle, high = np.quantile(ratios, [0.1, 0.5, 0.9])
        print(
            f"{threads} | least {min(ratios):.2f}x | 10% {low:.2f}x | median "
            f"{middle:.2f}x | 90% {high:.2f}x | "
            f"below 0.8x {sum(x < 0.8 for x in ratios)}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=500)
    parser.add_argument(
        "--first-seed", type=int, default=1000, help="the marker's limits come from those below"
    )
    parser.add_argument(
        "--seconds", type=float, default=0.1, help="for each model and thread count"
    )
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    torch.set_num_threads(1)
    taken: list[Row] = []
    left: list[Row] = []
    for seed in range(options.first_seed, options.first_seed + options.seeds):
        model, shape = Maker(seed).model()
        if is_quick(model, shape):
            timing = timing_of(model, shape, options.seconds)
            layers = " ".join(str(x) for x in model.children() if not isinstance(x, nn.ReLU))
            ratios = [before / after for before, after in timing.times]
            (left if timing.left else taken).append((ratios, f"{shape} {layers}"))
    print(f"{processor()}; onnxruntime {ort.__version__}")
    summarise("in an engine", taken)
    summarise("left to ORT, and timed in an engine all the same", left)
    print("The worst of those in an engine:")
    for (one, two), name in sorted(taken)[:10]:
        print(f"{one:.2f}x {two:.2f}x {name}")


if __name__ == "__main__":
    main()
