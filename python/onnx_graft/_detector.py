"""Detectors and classifiers on pictures."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from . import _native
from ._calls import Model, StrPath, calling, ort_or_installed, text_or_none, warn
from ._errors import BadInputError

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Image: TypeAlias = "StrPath | NDArray[np.uint8]"


@dataclass(frozen=True)
class Mask:
    """An object's pixels, in COCO's uncompressed run-length code. `size` is height and width."""

    size: tuple[int, int]
    counts: list[int]

    def to_array(self) -> NDArray[np.bool_]:
        import numpy as np

        inside = np.arange(len(self.counts)) % 2 == 1
        return np.repeat(inside, self.counts).reshape(self.size, order="F")


@dataclass(frozen=True)
class Detection:
    """In pixels of the upright picture. A classifier gives five, each with the whole as its box."""

    box: tuple[float, float, float, float]
    """x1, y1, x2, y2."""
    score: float
    class_id: int
    name: str
    keypoints: list[tuple[float, float, float]]
    """x, y and score, for a pose model."""
    rotated_box: tuple[float, float, float, float, float] | None
    """The centre, width, height, and clockwise angle in radians."""
    mask: Mask | None


@dataclass(frozen=True)
class Result:
    """One picture's detections, best first. `image` is None for an array."""

    image: Path | None
    detections: list[Detection]
    error: str | None = None


class Detector:
    """A model with NMS inside, or with a head that Graft knows, and its pre-processing.

    It may be called from several threads at once, and holds the GIL only to build its results.
    """

    def __init__(
        self,
        model: Model,
        *,
        conf: float | None = None,
        preprocess: StrPath | None = None,
        batch: int | None = None,
        threads: int | None = None,
        provider: Literal["cpu", "cuda", "tensorrt", "rocm", "migraphx"] | None = None,
        ort: StrPath | None = None,
    ) -> None:
        given = {
            "conf": conf,
            "preprocess": text_or_none(preprocess),
            "batch": batch,
            "threads": threads,
            "provider": provider,
            "ort": ort_or_installed(ort),
        }
        with calling() as call:
            self._native = _native.Detector(call.model(model), given)
        warn(json.loads(self._native.warnings()))

    @property
    def task(self) -> str:
        """One of detect, segment, pose, obb and classify."""
        return self._native.task()

    @property
    def preprocessing(self) -> str | None:
        """How pictures are prepared and who says so, in words."""
        return self._native.preprocessing() or None

    def __call__(
        self,
        images: Image | Iterable[Image],
        *,
        draw: StrPath | None = None,
        keep_going: bool = False,
    ) -> list[Result]:
        """A result for each picture, in order, even if there is only one.

        An image is a file, a folder, or a uint8 array: [H,W,3] in RGB, [H,W] or [N,H,W,3]. Files
        are drawn into the folder `draw`. With `keep_going`, a file that fails gets a result with
        its `error`, in place of a BadInputError.
        """
        items = _listed(images)
        if draw is not None and not all(map(_is_path, items)):
            raise BadInputError("only files can be drawn, since an array has no name")
        results: list[Result] = []

        def each(file: Path, rows: list[tuple[Any, ...]], error: str) -> None:
            if error and not keep_going:
                raise BadInputError(error)
            results.append(Result(file, _detections(rows), error or None))

        with calling():
            for are_paths, group in groupby(items, _is_path):
                if are_paths:
                    warn(json.loads(self._native.detect_files(list(group), draw, each)))
                else:
                    found = self._native.detect([_pixels(x) for x in group])
                    results += [Result(None, _detections(rows)) for rows in found]
        return results


def _is_path(image: object) -> bool:
    return isinstance(image, str | os.PathLike)


def _listed(images: object) -> list[Any]:
    rank = getattr(images, "ndim", None)
    holds_paths = rank == 1 and getattr(getattr(images, "dtype", None), "kind", "") in ("O", "U")
    if _is_path(images) or isinstance(images, bytes) or not isinstance(images, Iterable):
        return [images]
    return list(images) if rank in (None, 4) or holds_paths else [images]


def _pixels(image: object) -> NDArray[np.uint8]:
    import numpy as np

    if not isinstance(image, np.ndarray):
        raise TypeError(f"an image is a path or a NumPy array, not {type(image).__name__}")
    if (
        image.dtype != np.uint8
        or image.ndim not in (2, 3)
        or image.shape[2:] not in ((), (1,), (3,), (4,))
    ):
        raise BadInputError(
            "the array is no picture",
            found=f"{image.dtype} {list(image.shape)}",
            expected="uint8 [H,W,3] in RGB order, as it is before any pre-processing",
        )
    pixels = np.atleast_3d(image)[:, :, :3]  # alpha is ignored, as in files
    return np.ascontiguousarray(np.broadcast_to(pixels, (*pixels.shape[:2], 3)))


def _detections(rows: list[tuple[Any, ...]]) -> list[Detection]:
    return [
        Detection(box, score, class_id, name, points, rotated, Mask(*mask) if mask else None)
        for box, score, class_id, name, points, rotated, mask in rows
    ]
