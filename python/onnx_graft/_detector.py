"""Detectors and classifiers on pictures."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import _native
from ._calls import Model, Provider, StrPath, calling, ort_or_installed, text_or_none, warn
from ._images import Image, for_each_image

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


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
    alpha: bytes | None = None
    """For the foreground of a matting model: each pixel's opacity, row by row."""


@dataclass(frozen=True)
class Result:
    """One picture's detections, best first. `image` is None for an array."""

    image: Path | None
    detections: list[Detection]
    error: str | None = None
    frame: int | None = None
    """In a video, from 0."""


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
        tile: int | None = None,
        raw_outputs: bool = False,
        batch: int | None = None,
        threads: int | None = None,
        provider: Provider | None = None,
        ort: StrPath | None = None,
    ) -> None:
        given = {
            "conf": conf,
            "preprocess": text_or_none(preprocess),
            "tile": tile,
            "raw_outputs": raw_outputs,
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
        """One of detect, segment, pose, obb, classify, semantic and raw."""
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
        save_txt: StrPath | None = None,
        save_coco: StrPath | None = None,
        save_npz: StrPath | None = None,
        keep_going: bool = False,
    ) -> list[Result]:
        """A result for each picture, in order, even if there is only one.

        An image is a file, a video, a folder, or a uint8 array: [H,W,3] in RGB, [H,W] or [N,H,W,3].
        Files are drawn into the folder `draw`. With `keep_going`, a file that fails gets a result
        with its `error`, in place of a BadInputError.
        """
        save = {"save_txt": save_txt, "save_coco": save_coco, "save_npz": save_npz}
        on_files = partial(self._native.detect_files, save=save)
        saves = any(x is not None for x in save.values())
        found = for_each_image(images, on_files, self._native.detect, draw, keep_going, saves)
        return [Result(file, _detections(rows), error, frame) for file, rows, error, frame in found]


def _detections(rows: list[tuple[Any, ...]]) -> list[Detection]:
    return [
        Detection(
            box,
            score,
            class_id,
            name,
            points,
            rotated,
            Mask(*mask) if mask else None,
            alpha or None,
        )
        for box, score, class_id, name, points, rotated, mask, alpha in rows
    ]
