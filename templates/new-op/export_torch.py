"""A PyTorch module that exports to the op. `python export_torch.py FILE` writes its model."""

from __future__ import annotations

import sys
from typing import Any

import torch

from model import DOMAIN, OP


class Function(torch.autograd.Function):
    @staticmethod
    def forward(_: Any, x: torch.Tensor, gate: torch.Tensor, limit: float) -> torch.Tensor:
        return x * gate.clamp(0, limit)

    @staticmethod
    def symbolic(graph: Any, x: Any, gate: Any, limit: float) -> Any:
        return graph.op(f"{DOMAIN}::{OP}", x, gate, limit_f=limit).setType(x.type())


class Network(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.gate = torch.nn.Conv2d(3, 3, 1)

    def forward(self, x: torch.Tensor) -> Any:
        return Function.apply(x, self.gate(x), 0.5)  # type: ignore[no-untyped-call]


def export(network: Network, file: str) -> None:
    """Only the TorchScript exporter calls `symbolic`."""
    torch.onnx.export(
        network,
        (torch.zeros(1, 3, 8, 8),),
        file,
        input_names=["x"],
        output_names=["y"],
        dynamic_axes={"x": {0: "batch"}, "y": {0: "batch"}},
        opset_version=17,
        custom_opsets={DOMAIN: 1},
        dynamo=False,
    )


if __name__ == "__main__":
    export(Network(), sys.argv[1])
