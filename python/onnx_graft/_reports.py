"""The reports. Their fields are those that the commands print with --json."""

from __future__ import annotations

import dataclasses
import typing
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, TypeVar

if TYPE_CHECKING:
    from onnx import ModelProto
else:
    ModelProto = object


@dataclass(frozen=True)
class TensorInfo:
    name: str
    type: str
    shape: list[int | str]


@dataclass(frozen=True)
class Finding:
    id: str
    severity: Literal["error", "warning", "note"]
    message: str
    command: str | None


@dataclass(frozen=True)
class OutputVerdict:
    name: str
    verdict: Literal["agrees", "differs", "not shown"]
    note: str | None


@dataclass(frozen=True)
class Verification:
    done: bool
    batch_sizes: list[int]
    largest_difference: float
    detections: int
    unchecked: list[str]
    outputs: list[OutputVerdict]


@dataclass(frozen=True)
class Kept:
    reason: str
    nodes: list[str]


@dataclass(frozen=True)
class Fp16Report:
    nodes: int
    kept: list[Kept]
    error: float | None
    worst_tensor: str | None


@dataclass(frozen=True)
class Int8Report:
    layers: int
    share: float
    kept: list[str]
    calibration_samples: int
    unguarded_drop: float | None
    speedup: float | None


@dataclass(frozen=True)
class AccuracyReport:
    """`before` and `after` need labels. Without them, `drop` is an estimate."""

    metric: str
    samples: int
    drop: float
    max_drop: float
    before: float | None
    after: float | None


@dataclass(frozen=True)
class ConvertReport:
    """`model` holds the result if no `output` was named."""

    output: str | None
    head: str | None
    classes: int | None
    task: str | None
    nms: str | None
    repaired: list[Finding]
    looped_nodes: int
    lowered: list[str]
    fused: list[str]
    rewritten: list[str]
    preprocess: str | None
    preprocess_file: str | None
    fp16: Fp16Report | None
    int8: Int8Report | None
    accuracy: AccuracyReport | None
    opset: int
    inputs: list[TensorInfo]
    outputs: list[TensorInfo]
    verification: Verification
    warnings: list[str]
    seconds: float
    model: ModelProto | None = field(default=None, repr=False)


@dataclass(frozen=True)
class Range:
    min: list[int]
    opt: list[int]
    max: list[int]


@dataclass(frozen=True)
class EngineInput:
    name: str
    type: str
    shapes: Range | None
    values: Range | None


@dataclass(frozen=True)
class Engine:
    name: str
    nodes: int
    flops: float
    ops: dict[str, int]
    inputs: list[EngineInput]
    outputs: list[str]
    command: str | None


@dataclass(frozen=True)
class Fallback:
    node: str
    op: str
    reason: str
    remedy: str | None
    paddle_op: str | None
    layer: str | None
    flops: float


@dataclass(frozen=True)
class Bf16Report:
    layers: int
    flops: float
    kept: list[str]
    error: float
    worst_tensor: str | None
    unguarded_error: float
    speedup: float | None


@dataclass(frozen=True)
class CompileReport:
    """`model` holds the result if no `output` was named, unless it was a dry run."""

    output: str | None
    target: str
    precision: str
    nodes: int
    flops: float
    uncounted: list[str]
    engines: list[Engine]
    fallbacks: list[Fallback]
    rewritten: list[str]
    fp16: Fp16Report | None
    bf16: Bf16Report | None
    int8: Int8Report | None
    accuracy: AccuracyReport | None
    verification: Verification
    warnings: list[str]
    seconds: float
    model: ModelProto | None = field(default=None, repr=False)


@dataclass(frozen=True)
class CustomOp:
    domain: str
    op: str
    count: int


@dataclass(frozen=True)
class InspectReport:
    model: str
    producer: str | None
    opsets: dict[str, int]
    inputs: list[TensorInfo]
    outputs: list[TensorInfo]
    head: str | None
    classes: int | None
    task: str | None
    text_role: str | None
    nms: str | None
    custom_ops: list[CustomOp]
    nodes: int
    parameters: int
    bytes: int
    flops: float | None
    other_flops: float | None
    uncounted: list[str]
    findings: list[Finding]


@dataclass(frozen=True)
class VerifyReport:
    """It is true if the models agree."""

    agree: bool
    difference: str | None
    node: str | None
    batch_sizes: list[int]
    largest_difference: float
    detections: int
    ties: int
    unchecked: list[str]
    outputs: list[OutputVerdict]

    def __bool__(self) -> bool:
        return self.agree


@dataclass(frozen=True)
class MetricDifference:
    """A model's metric minus that of the first model, and the 95% interval of that."""

    difference: float
    low: float
    high: float


@dataclass(frozen=True)
class ClassScores:
    name: str
    labels: int
    metrics: dict[str, float]


@dataclass(frozen=True)
class PreprocessTrial:
    name: str
    metric: str
    score: float
    images: int


@dataclass(frozen=True)
class ModelEvaluation:
    model: str
    task: str
    metrics: dict[str, float]
    median_ms: float | None
    bytes: int
    differences: dict[str, MetricDifference]
    pairing: str
    preprocess: str | None
    trials: list[PreprocessTrial]
    command: str | None
    classes: list[ClassScores] = field(repr=False)


@dataclass(frozen=True)
class EvalReport:
    data: str
    format: str
    images: int
    labels: int
    backgrounds: int
    models: list[ModelEvaluation]
    warnings: list[str]
    seconds: float


Report = TypeVar("Report")


def build(kind: type[Report], fields: dict[str, Any]) -> Report:
    """A report, with the reports inside it, from its JSON."""
    hints = typing.get_type_hints(kind)
    values = dict(fields)
    for name, value in fields.items():
        for inner in (hints[name], *typing.get_args(hints[name])):
            if value is None or not isinstance(inner, type) or not dataclasses.is_dataclass(inner):
                continue
            if isinstance(value, list):
                values[name] = [build(inner, x) for x in value]
            elif typing.get_origin(hints[name]) is dict:
                values[name] = {key: build(inner, x) for key, x in value.items()}
            else:
                values[name] = build(inner, value)
    return kind(**values)
