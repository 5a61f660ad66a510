"""The text in pictures."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import _native
from ._calls import Model, Provider, StrPath, calling, ort_or_installed, warn
from ._images import Image, for_each_image


@dataclass(frozen=True)
class TextLine:
    polygon: list[tuple[float, float]]
    """In pixels of the upright picture: the top left corner of the text, and on clockwise."""
    text: str
    score: float


@dataclass(frozen=True)
class OcrResult:
    """One picture's lines, in reading order. `image` is None for an array."""

    image: Path | None
    lines: list[TextLine]
    error: str | None = None
    frame: int | None = None

    @property
    def text(self) -> str:
        return "\n".join(line.text for line in self.lines)


class Ocr:
    """PP-OCR's detector, recogniser and, if given, direction classifier.

    It may be called from several threads at once, and holds the GIL only to build its results.
    """

    def __init__(
        self,
        det: Model,
        rec: Model,
        cls: Model | None = None,
        *,
        dict: StrPath | None = None,
        conf: float | None = None,
        max_side: int | None = None,
        threads: int | None = None,
        provider: Provider | None = None,
        ort: StrPath | None = None,
    ) -> None:
        with calling() as call:
            given = call.text_models(det, rec, cls) | {
                "dict": dict,
                "conf": conf,
                "max_side": max_side,
                "threads": threads,
                "provider": provider,
                "ort": ort_or_installed(ort),
            }
            self._native = _native.Ocr(given)
        warn(json.loads(self._native.warnings()))

    def __call__(
        self,
        images: Image | Iterable[Image],
        *,
        draw: StrPath | None = None,
        keep_going: bool = False,
    ) -> list[OcrResult]:
        """A result for each picture, in order. The arguments are those of a Detector's call."""
        found = for_each_image(images, self._native.read_files, self._native.read, draw, keep_going)
        return [OcrResult(file, _lines(rows), error, frame) for file, rows, error, frame in found]


def _lines(rows: list[tuple[Any, ...]]) -> list[TextLine]:
    return [TextLine([(x, y) for x, y in polygon], text, score) for polygon, text, score in rows]
