"""The commands as functions. An option --like-this is the keyword `like_this`."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib.util import find_spec
from typing import Any, Literal

from . import _native
from ._calls import (
    Call,
    Model,
    Provider,
    Samples,
    StrPath,
    calling,
    ort_or_installed,
    text_or_none,
    warn,
)
from ._errors import BadInputError
from ._reports import CompileReport, ConvertReport, EvalReport, InspectReport, VerifyReport, build

_NEEDS = {
    "nms": ("conf", "iou", "max_det", "top_k", "agnostic", "multi_label"),
    "fp16": ("fp16_io", "tolerance"),
}


def convert(
    model: Model,
    output: StrPath | None = None,
    *,
    dynamic_batch: bool = False,
    batch: int | None = None,
    batch_axes: Mapping[str, int | None] | None = None,
    names: StrPath | Sequence[str] | Mapping[int, str] | None = None,
    nms: Literal["onnx", "fused", "trt-efficient", "trt-batched"] | None = None,
    conf: float | None = None,
    iou: float | None = None,
    max_det: int | None = None,
    top_k: int | None = None,
    agnostic: bool = False,
    multi_label: bool = False,
    head: str | None = None,
    head_tensor: str | None = None,
    keypoints: tuple[int, int] | None = None,
    anchors: StrPath | Sequence[Any] | None = None,
    preprocess: StrPath | None = None,
    mean: Sequence[float] | None = None,
    std: Sequence[float] | None = None,
    imgsz: int | tuple[int, int] | None = None,
    fp16: bool = False,
    fp16_io: bool = False,
    keep_fp32: Iterable[str] | None = None,
    tolerance: float | None = None,
    int8: bool = False,
    data: StrPath | None = None,
    max_drop: float | None = None,
    det: Model | None = None,
    dict: StrPath | None = None,
    embed_preprocess: bool = False,
    lower: bool = False,
    fuse: bool = False,
    opset: int | None = None,
    samples: Samples | None = None,
    verify: bool = True,
    ort: StrPath | None = None,
) -> ConvertReport:
    """Edit an ONNX or Paddle model, check that it still computes the same, and write it.

    Without `output`, the report's `model` is the result. `samples` are files and folders, or arrays
    that the model takes as they are. On any error an existing `output` stays as it was.
    """
    given = {**locals()}
    for needed, options in _NEEDS.items():
        for option in options:
            if not given[needed] and given[option] is not None and given[option] is not False:
                raise BadInputError(f"--{option.replace('_', '-')} requires --{needed}")
    if keep_fp32 is not None and not (fp16 or int8):
        raise BadInputError("--keep-fp32 requires --fp16 or --int8")
    if samples is not None and not verify:
        raise BadInputError("--sample excludes --no-verify")
    with calling() as call:
        given |= call.text_models(det) | {
            "names": _as_text(names),
            "anchors": _as_text(anchors),
            "preprocess": text_or_none(preprocess),
            "imgsz": (imgsz, imgsz) if isinstance(imgsz, int) else imgsz,
            "keep_fp32": _as_list(keep_fp32),
            "samples": call.samples(samples),
            "batch_axes": {**(batch_axes or {})},
            "ort": ort_or_installed(ort),
        }
        file = _destination(call, output)
        fields = call.read(_native.convert(call.model(model), file, given))
        report = build(ConvertReport, fields | (_loaded(file) if output is None else {}))
    warn(report.warnings)
    return report


def compile(
    model: Model,
    output: StrPath | None = None,
    *,
    target: Literal["cpu", "tensorrt-8.6", "tensorrt-10", "tensorrt-11"] = "cpu",
    precision: Literal["fp32", "fp16", "bf16", "int8"] = "fp32",
    shapes: Mapping[str, Sequence[int] | Sequence[Sequence[int]]] | None = None,
    samples: Samples | None = None,
    preprocess: StrPath | None = None,
    batch_axes: Mapping[str, int | None] | None = None,
    keep_fp32: Iterable[str] | None = None,
    tolerance: float | None = None,
    data: StrPath | None = None,
    max_drop: float | None = None,
    det: Model | None = None,
    dict: StrPath | None = None,
    min_subgraph_size: int | None = None,
    disable_ops: Iterable[str] | None = None,
    workspace: int | None = None,
    dry_run: bool = False,
    report: StrPath | None = None,
    export_dir: StrPath | None = None,
    verify: bool = True,
    ort: StrPath | None = None,
) -> CompileReport:
    """Hand the parts of a model that a target takes to its engine, check the result, and write it.

    Without `output`, the report's `model` is the result. `shapes` gives an input one shape, or the
    least, the usual and the largest.
    """
    given = {**locals()}
    with calling() as call:
        given |= call.text_models(det) | {
            "shapes": {
                name: x if len(x) > 0 and hasattr(x[0], "__len__") else (x, x, x)
                for name, x in (shapes or {}).items()
            },
            "samples": call.samples(samples),
            "batch_axes": {**(batch_axes or {})},
            "keep_fp32": _as_list(keep_fp32),
            "preprocess": text_or_none(preprocess),
            "disable_ops": _as_list(disable_ops),
            "ort": ort_or_installed(ort),
        }
        file = "" if dry_run else _destination(call, output)
        fields = call.read(_native.compile(call.model(model), file, given))
        result = build(CompileReport, fields | (_loaded(file) if output is None and file else {}))
    warn(result.warnings)
    return result


def inspect(model: Model, *, ort: StrPath | None = None) -> InspectReport:
    """What a model is, what is wrong with it, and the commands that mend it."""
    with calling() as call:
        text = _native.inspect(call.model(model), {"ort": ort_or_installed(ort)})
        return build(InspectReport, call.read(text))


def verify(
    first: Model,
    second: Model,
    *,
    samples: Samples | None = None,
    preprocess: StrPath | None = None,
    tolerance: float | None = None,
    batch_axes: Mapping[str, int | None] | None = None,
    ort: StrPath | None = None,
) -> VerifyReport:
    """Whether two models agree, and if not, the first node where they part. That is no error."""
    with calling() as call:
        given = {
            "samples": call.samples(samples),
            "batch_axes": {**(batch_axes or {})},
            "tolerance": tolerance,
            "preprocess": text_or_none(preprocess),
            "ort": ort_or_installed(ort),
        }
        text = _native.verify(
            call.model(first, "first.onnx"), call.model(second, "second.onnx"), given
        )
        return build(VerifyReport, call.read(text))


def eval(
    models: Model | Sequence[Model] = (),
    data: StrPath | None = None,
    *,
    det: Model | None = None,
    rec: Model | None = None,
    cls: Model | None = None,
    dict: StrPath | None = None,
    split: str | None = None,
    images: StrPath | None = None,
    preprocess: StrPath | None = None,
    names: StrPath | Sequence[str] | Mapping[int, str] | None = None,
    classes: Iterable[str] | None = None,
    pair_by: Literal["name", "number"] | None = None,
    conf: float | None = None,
    iou: float | None = None,
    max_det: int | None = None,
    multi_label: bool = False,
    report: StrPath | None = None,
    batch: int | None = None,
    threads: int | None = None,
    provider: Provider | None = None,
    progress: Callable[[int, int], object] | None = None,
    ort: StrPath | None = None,
) -> EvalReport:
    """The accuracy of one model or several on labelled pictures. The first is the baseline.

    For OCR, give `det`, `rec` and `cls` in place of `models`.
    `progress` gets the pictures that are done and their total. Without it, a terminal shows a bar.
    """
    given = {**locals()}
    listed = models if isinstance(models, Sequence) and not isinstance(models, str) else [models]
    if data is None:
        raise BadInputError("--data is required")
    if (listed or multi_label or (conf, iou, max_det, batch) != (None,) * 4) and any(
        x is not None for x in (det, rec, cls, dict)
    ):
        raise BadInputError("det, rec, cls and dict exclude models, and the options of detectors")
    with calling() as call:
        given |= call.text_models(det, rec, cls) | {
            "preprocess": text_or_none(preprocess),
            "names": _as_text(names),
            "classes": _as_list(classes),
            "ort": ort_or_installed(ort),
        }
        files = [call.model(model, f"model{i}.onnx") for i, model in enumerate(listed)]
        result = build(EvalReport, call.read(_native.eval(files, data, given, progress)))
    warn(result.warnings)
    return result


def load_op_library(file: StrPath) -> None:
    """From now on, each model that Graft runs in this process may use this library's ops."""
    with calling():
        _native.load_op_library(file)


def _as_text(value: StrPath | Iterable[object] | None) -> str | None:
    """A file's name, or the literal that the command line takes in its place."""
    if value is None:
        return None
    if isinstance(value, str | os.PathLike):
        if not os.fspath(value):
            raise BadInputError("names and anchors cannot be empty")
        return os.fspath(value)
    plain = dict(value) if isinstance(value, Mapping) else list(value)
    return json.dumps(plain, ensure_ascii=False, default=lambda array: array.tolist())


def _as_list(names: Iterable[str] | None) -> list[str]:
    return names.split(",") if isinstance(names, str) else list(names or ())


def _destination(call: Call, output: StrPath | None) -> StrPath:
    if output is not None:
        return output
    if find_spec("onnx") is None:
        raise BadInputError(
            "a result in memory needs the package onnx",
            hint="`pip install onnx`, or name an output",
        )
    return call.temporary("result.onnx")


def _loaded(file: StrPath) -> dict[str, object]:
    import onnx

    return {"output": None, "model": onnx.load(file)}
