"""The pictures that a Detector and an Ocr take."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterable
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from ._calls import StrPath, calling, warn
from ._errors import BadInputError

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Image: TypeAlias = "StrPath | NDArray[np.uint8]"
Rows: TypeAlias = list[tuple[Any, ...]]
Each: TypeAlias = Callable[[Path, Rows, str, int | None], None]
Found: TypeAlias = tuple[Path | None, Rows, str | None, int | None]


def for_each_image(
    images: Image | Iterable[Image],
    on_files: Callable[[list[StrPath], StrPath | None, Each], str],
    on_arrays: Callable[[list[NDArray[np.uint8]]], list[Rows]],
    draw: StrPath | None,
    keep_going: bool,
    saves: bool = False,
) -> list[Found]:
    """Each picture's file, what was found in it, its error, and its frame."""
    items = _listed(images)
    if (saves or draw is not None) and not all(map(_is_path, items)):
        raise BadInputError("only files can be drawn or saved, since an array has no name")
    results: list[Found] = []

    def each(file: Path, rows: Rows, error: str, frame: int | None) -> None:
        if error and not keep_going:
            raise BadInputError(error)
        results.append((file, rows, error or None, frame))

    with calling():
        for are_paths, group in groupby(items, _is_path):
            if are_paths:
                warn(json.loads(on_files(list(group), draw, each)))
            else:
                results += [
                    (None, rows, None, None) for rows in on_arrays([_pixels(x) for x in group])
                ]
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
