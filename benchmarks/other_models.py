"""Networks and odd layers after `graft compile --target cpu`, beside ONNX Runtime alone. It looks
for cases in which the engine loses."""

from __future__ import annotations

import argparse
import importlib
import json
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnxruntime as ort
import torch
import torchvision
from torch import nn

from engine_peers import in_ort
from harness import GRAFT, ROOT, interleaved, processor

sys.path.append(str(ROOT / "tests"))
exports = importlib.import_module("helpers.exports")

NETWORKS = [
    "convnext_tiny",
    "deeplabv3_mobilenet_v3_large",
    "densenet121",
    "efficientnet_b0",
    "googlenet",
    "lraspp_mobilenet_v3_large",
    "mnasnet1_0",
    "mobilenet_v2",
    "regnet_y_800mf",
    "resnet18",
    "resnext50_32x4d",
    "shufflenet_v2_x1_0",
    "squeezenet1_1",
    "swin_t",
    "vgg11",
    "vit_b_32",
]


def thrice(layer: Callable[[], nn.Module]) -> list[nn.Module]:
    return [module for _ in range(3) for module in (layer(), nn.ReLU())]


def after_mixing(inputs: int, outputs: int, *rest: nn.Module) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, 1), nn.ReLU(), *rest]


def odd_layers() -> dict[str, tuple[list[nn.Module], tuple[int, ...]]]:
    """Each with the shape of one input."""
    conv, up = nn.Conv2d, nn.ConvTranspose2d
    encoder = nn.TransformerEncoderLayer(384, 6, 1536, activation="gelu", batch_first=True)
    return {
        "dilation 24": (thrice(lambda: conv(256, 256, 3, 1, 24, 24)), (256, 33, 33)),
        "3x3 on one row": (thrice(lambda: conv(256, 256, 3, 1, 1)), (256, 1, 80)),
        "5x5": (thrice(lambda: conv(64, 64, 5, 1, 2)), (64, 56, 56)),
        "one channel": ([conv(1, 1, 5, 1, 2) for _ in range(3)], (1, 256, 256)),
        "blur of 3 channels": (thrice(lambda: conv(3, 3, 11, 1, 5, 1, 3)), (3, 256, 256)),
        "groups of 4": (thrice(lambda: conv(128, 128, 3, 1, 1, 1, 32)), (128, 56, 56)),
        "groups of 24": (thrice(lambda: conv(168, 168, 3, 1, 1, 1, 7)), (168, 28, 28)),
        "depthwise 31x31": (thrice(lambda: conv(128, 128, 31, 1, 15, 1, 128)), (128, 14, 14)),
        "depthwise 9x9 of 1024": (
            thrice(lambda: conv(1024, 1024, 9, 1, 4, 1, 1024)),
            (1024, 16, 16),
        ),
        "dilated depthwise": (thrice(lambda: conv(64, 64, 7, 1, 9, 3, 64)), (64, 56, 56)),
        "patches of 16": ([conv(3, 384, 16, 16), *after_mixing(384, 384)], (3, 224, 224)),
        "dilated 1-D": (thrice(lambda: nn.Conv1d(64, 64, 7, 1, 9, 3)), (64, 4000)),
        "transposed 4x4": (thrice(lambda: up(64, 64, 4, 2, 1)), (64, 8, 8)),
        "transposed 32x32": (after_mixing(64, 21, up(21, 21, 32, 16, 8)), (64, 14, 14)),
        "transposed to one": (after_mixing(12, 56, up(56, 1, 9, 3, 4, 2)), (12, 128, 128)),
        "7x7 to a picture": (after_mixing(16, 64, conv(64, 3, 7, 1, 3)), (16, 128, 128)),
        "transposed dilated": (thrice(lambda: up(32, 32, 3, 2, 2, 1, 1, True, 2)), (32, 16, 16)),
        "transposed depthwise": (thrice(lambda: up(64, 64, 4, 2, 1, 0, 64)), (64, 16, 16)),
        "Resize at the end": (
            after_mixing(32, 21, nn.Upsample(scale_factor=8, mode="bilinear")),
            (32, 64, 64),
        ),
        "Resize at the start": (
            [nn.Upsample((224, 224), mode="bilinear"), *after_mixing(3, 16)],
            (3, 720, 1280),
        ),
        "pooling one channel": (after_mixing(8, 1, nn.MaxPool2d(9, 1, 4)), (8, 256, 256)),
        "group norm": (after_mixing(64, 64, nn.GroupNorm(8, 64), conv(64, 64, 1)), (64, 64, 64)),
        "attention": ([encoder], (197, 384)),
        "three rows": (thrice(lambda: nn.Linear(512, 512)), (3, 512)),
    }


def network(name: str) -> nn.Module:
    segments = name in torchvision.models.list_models(torchvision.models.segmentation)
    model = torchvision.models.get_model(name, **({"weights_backbone": None} if segments else {}))
    for module in model.modules():
        if isinstance(module, nn.Linear) and not module.weight.any():
            module.reset_parameters()  # or the output would be 0
    calibrated: nn.Module = exports.calibrated(model, 224)
    return calibrated


class Timing(NamedTuple):
    #: Whether the marker leaves it all to ORT. It is then timed in an engine all the same.
    left: bool
    #: The milliseconds of ORT and of Graft, on one thread and on two.
    times: list[tuple[float, float]]


def has_engine(plain: Path, fast: Path, *options: str) -> bool:
    """Compiles the model, which verifies that the two agree."""
    command = [str(GRAFT), "compile", str(plain), "-o", str(fast), "--json", *options]
    done = subprocess.run(command, check=True, capture_output=True)
    return bool(json.loads(done.stdout)["engines"])


def timing_of(model: nn.Module, shape: tuple[int, ...], seconds: float) -> Timing:
    inputs = [np.random.default_rng(seed).random((1, *shape), np.float32) for seed in range(3)]
    times = []
    with tempfile.TemporaryDirectory() as work:
        plain, fast = Path(work) / "plain.onnx", Path(work) / "fast.onnx"
        example = (torch.from_numpy(inputs[0]),)
        torch.onnx.export(model.eval(), example, plain, opset_version=17, dynamo=False)
        left = not has_engine(plain, fast)
        if left and not has_engine(plain, fast, "--min-subgraph-size", "1"):
            raise RuntimeError(f"no engine takes {model}")
        for threads in 1, 2:
            runners = {"ORT": in_ort(plain, threads), "Graft": in_ort(fast, threads)}
            start = time.perf_counter()
            interleaved(runners, inputs, 1)
            rounds = max(3, round(2 * seconds / (time.perf_counter() - start)))
            before, after = interleaved(runners, inputs, rounds).values()
            times.append((before, after))
    return Timing(left, times)


def compare(name: str, model: nn.Module, shape: tuple[int, ...], seconds: float) -> None:
    left, times = timing_of(model, shape, seconds)
    cells = [
        f"ORT {before:.2f} ms, Graft {after:.2f} ms ({before / after:.2f}x)"
        for before, after in times
    ]
    print(f"{name} (left to ORT)" if left else name, *cells, sep=" | ", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=3, help="for each cell")
    seconds = parser.parse_args().seconds
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    print(f"{processor()}; onnxruntime {ort.__version__} | 1 thread | 2 threads")
    for name in NETWORKS:
        compare(name, network(name), (3, 224, 224), seconds)
    for name, (modules, shape) in odd_layers().items():
        compare(name, nn.Sequential(*modules), shape, seconds)


if __name__ == "__main__":
    main()
