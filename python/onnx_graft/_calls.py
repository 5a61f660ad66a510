"""What every call into the C++ API shares: files for what is in memory, errors and warnings."""

from __future__ import annotations

import json
import os
import tempfile
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from . import _native
from ._errors import BadInputError, CheckFailedError, GraftWarning
from ._libraries import installed_ort

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from onnx import ModelProto

StrPath: TypeAlias = "str | os.PathLike[str]"
Model: TypeAlias = "StrPath | ModelProto"
Provider: TypeAlias = Literal["cpu", "cuda", "tensorrt", "rocm", "migraphx"]
Sample: TypeAlias = "StrPath | NDArray[Any] | Mapping[str, NDArray[Any]]"
Samples: TypeAlias = "Sample | Iterable[Sample]"


class Call:
    """The temporary files of one call. Messages name them without their folder."""

    def __init__(self, cleanup: ExitStack) -> None:
        self._cleanup = cleanup
        self._folder = ""

    def temporary(self, name: str) -> Path:
        if not self._folder:
            self._folder = tempfile.mkdtemp(prefix="graft-")
            self._cleanup.callback(_native.Cleanup(self._folder).run)  # also if Python is killed
        return Path(self._folder, name)

    def model(self, model: Model, name: str = "model.onnx") -> StrPath:
        if isinstance(model, str | os.PathLike):
            return model
        if type(model).__name__ != "ModelProto":
            raise TypeError(f"a model is a path or an onnx.ModelProto, not {type(model).__name__}")
        try:
            data = model.SerializeToString()
        except Exception as error:  # its type depends on protobuf's version
            raise BadInputError(
                f"the model cannot be serialised: {error}",
                hint="above 2 GiB, save it with external data and give its path",
            ) from error
        self.temporary(name).write_bytes(data)
        return self.temporary(name)

    def text_models(
        self, det: Model | None, rec: Model | None = None, cls: Model | None = None
    ) -> dict[str, Any]:
        given = {"det": det, "rec": rec, "cls": cls}
        return {key: x if x is None else self.model(x, f"{key}.onnx") for key, x in given.items()}

    def samples(self, samples: Samples | None) -> list[StrPath]:
        if samples is None:
            return []
        import numpy as np

        files: list[StrPath] = []
        alone = isinstance(samples, str | os.PathLike | np.ndarray | Mapping)
        listed: Any = [samples] if alone else samples
        for index, sample in enumerate(listed):
            if isinstance(sample, str | os.PathLike):
                files.append(sample)
            elif isinstance(sample, Mapping):
                files.append(self.temporary(f"sample{index}.npz"))
                arrays: Any = {name: np.asarray(x, order="C") for name, x in sample.items()}
                np.savez(files[-1], **arrays)
            else:
                files.append(self.temporary(f"sample{index}.npy"))
                np.save(files[-1], np.asarray(sample, order="C"), allow_pickle=False)
        return files

    def read(self, text: str) -> dict[str, Any]:
        if self._folder:
            text = text.replace(json.dumps(self._folder + os.sep, ensure_ascii=False)[1:-1], "")
        fields: dict[str, Any] = json.loads(text)
        return fields


@contextmanager
def calling() -> Iterator[Call]:
    with ExitStack() as cleanup:
        call = Call(cleanup)
        try:
            yield call
        except _native.Failure as failure:
            text, check_failed = failure.args
            parts = call.read(text)
            kind = CheckFailedError if check_failed else BadInputError
            raise kind(parts.pop("error"), **parts) from None


def ort_or_installed(ort: StrPath | None) -> StrPath | None:
    return installed_ort() if ort is None else ort


def text_or_none(path: StrPath | None) -> str | None:
    return None if path is None else os.fspath(path)


def warn(messages: Iterable[str]) -> None:
    """At the line that called the function that calls this."""
    for message in messages:
        warnings.warn(message, GraftWarning, stacklevel=3)
