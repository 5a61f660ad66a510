"""WebP, TIFF and BMP, as Pillow reads them."""

import struct

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

from helpers.models import parse
from helpers.product import convert, detect


@pytest.fixture(scope="module")
def mirror(tmp_path_factory):
    model = parse("g (uint8[1,24,24,3] x) => (uint8[1,24,24,3] y) { y = Identity(x) }")
    return convert(model, tmp_path_factory.mktemp("mirror"), "--preprocess", "stretch")[0]


def orientation(number):
    exif = Image.Exif()
    exif[0x0112] = number
    return {"exif": exif}


CASES = [
    ("webp", "RGB", {}),
    ("webp", "RGBA", {"lossless": True}),
    ("webp", "RGB", orientation(6)),
    *(("bmp", mode, {}) for mode in ("RGB", "RGBA", "L", "P", "1")),
    *(("tif", mode, {"compression": "tiff_lzw"}) for mode in ("RGB", "RGBA", "L", "P")),
    ("tif", "1", {"compression": "group4"}),
    ("tif", "RGB", {"compression": "jpeg"}),
    ("tif", "RGB", {"big_tiff": True}),
    *(("tif", "RGB", orientation(x)) for x in range(2, 9)),
]


def test_each_kind(mirror, tmp_path, rng):
    files = [tmp_path / f"{i}.{x[0]}" for i, x in enumerate(CASES)]
    for file, (_, mode, options) in zip(files, CASES, strict=True):
        Image.fromarray(rng.integers(256, size=(24, 24, 3), dtype="uint8")).convert(mode).save(
            file, **options
        )
    for file, result in zip(
        files, detect(mirror, *files, "--save-npz", tmp_path / "out"), strict=True
    ):
        expected = ImageOps.exif_transpose(Image.open(file)).convert("RGB")
        np.testing.assert_array_equal(np.load(result["npz"])["y"][0], expected, file.name)


def bmp(rng, bits, height=24, compression=0, colours=0, os2=False):
    """Of random bytes, in a form that Pillow reads but does not write."""
    header = struct.pack("<IiiHHI12xI4x", 40, 24, height, 1, bits, compression, colours)
    if os2:
        header = struct.pack("<IHHHH", 12, 24, height, 1, bits)
    header += rng.bytes((colours or 2**bits) * (3 if os2 else 4) if bits <= 8 else 0)
    rows = rng.bytes((24 * bits + 31) // 32 * 4 * 24)
    return struct.pack("<2sI4xI", b"BM", 14 + len(header + rows), 14 + len(header)) + header + rows


def test_other_forms_of_bmp(mirror, tmp_path, rng):
    forms = [bmp(rng, 4), bmp(rng, 1, -24), bmp(rng, 24, -24), bmp(rng, 8, os2=True)]
    forms.append(cv2.imencode(".bmp", rng.integers(256, size=(24, 24, 4), dtype="uint8"))[1])
    refused = {
        "compressed": bmp(rng, 8, compression=1),
        "16 bits": bmp(rng, 16),
        "not in its palette": bmp(rng, 8, colours=3),
        "cut short": bmp(rng, 24, 25),
    }
    files = [tmp_path / f"{i}.bmp" for i in range(len(forms) + len(refused))]
    for file, data in zip(files, [*forms, *refused.values()], strict=True):
        file.write_bytes(data)
    results = detect(mirror, *files, "--save-npz", tmp_path / "out", status=2)
    for file, result in zip(files, results[: len(forms)], strict=False):
        expected = Image.open(file).convert("RGB")
        np.testing.assert_array_equal(np.load(result["npz"])["y"][0], expected, file.name)
    for message, result in zip(refused, results[len(forms) :], strict=True):
        assert message in result["error"]


@pytest.mark.parametrize("extension", ["webp", "bmp", "tif"])
def test_a_damaged_file_is_read_whole_or_refused(mirror, tmp_path, rng, extension):
    picture = Image.fromarray(rng.integers(256, size=(40, 40, 3), dtype="uint8"))
    picture.save(file := tmp_path / f"whole.{extension}")
    data = file.read_bytes()
    (folder := tmp_path / "in").mkdir()
    for i in range(40):
        changed = bytearray(data[: rng.integers(len(data) - 2)] if i < 20 else data)
        if i >= 20:
            changed[rng.integers(140)] = rng.integers(256)
        (folder / f"{i:02}.{extension}").write_bytes(changed)
    results = detect(mirror, folder, "--save-npz", tmp_path / "out", status=2)
    assert len(results) == 40
    assert all("cannot decode" in x["error"] for x in results[:20])


@pytest.mark.parametrize(("name", "message"), [("a.tif", "several pages"), ("a.webp", "animation")])
def test_no_page_is_dropped_silently(mirror, tmp_path, name, message):
    Image.new("RGB", (8, 8)).save(
        tmp_path / name, save_all=True, append_images=[Image.new("RGB", (8, 8), "red")]
    )
    assert message in detect(mirror, tmp_path / name, "--save-npz", tmp_path, status=2)[0]["error"]
