"""Files that `graft run` and `--sample` cannot read, and archives that they can."""

import io
import re
import shutil
import subprocess
import zipfile

import cv2
import numpy as np
import pytest
from PIL import Image

from helpers import oracle
from helpers.models import identity, random_head
from helpers.product import ROOT, SHAPES, convert, detect, graft

DEMO = SHAPES / "shapes.onnx"
PICTURE = SHAPES / "pictures/scene1.jpg"


@pytest.mark.parametrize(
    "command",
    [
        "run {} photos",
        "convert {} -o out.onnx --sample photos",
        "compile {} -o out.onnx --sample photos",
        "export-triton {} -o out --sample photos",
        "verify {0} {0} --sample photos",
        "bench {} --runs 1 --no-profile --sample photos",
    ],
)
def test_skipped_files_are_counted(tmp_path, command):
    (tmp_path / "photos/below").mkdir(parents=True)
    shutil.copy(DEMO, tmp_path)
    shutil.copy(PICTURE, tmp_path / "photos")
    for name in ("a.ppm", "below/b.PPM", "c.jp2", "d.dng", "e", "labels.txt", ".hidden.ppm"):
        (tmp_path / "photos" / name).touch()
    done = graft(*command.format(DEMO.name).split(), cwd=tmp_path)
    count = "skipped 5 files (1 without an extension, 1 .dng, 1 .jp2, 2 .ppm) in photos"
    assert (done.stdout + done.stderr).count(count) == 1


def test_a_folder_of_other_formats_says_what_it_holds(tmp_path):
    Image.open(PICTURE).save(tmp_path / "a.ppm")
    assert "only 1 file (1 .ppm)" in detect(DEMO, tmp_path, status=2)[0]["error"]


def test_other_formats_are_named(tmp_path):
    picture = Image.open(PICTURE).resize((32, 32))
    kinds = {"a.ppm": "PPM", "a.jp2": "JPEG 2000"}
    for name in kinds:
        picture.save(tmp_path / name)
    for name, codec in {"a.avi": "MJPG", "a.mp4": "mp4v", "a.mkv": "mp4v"}.items():
        video = cv2.VideoWriter(tmp_path / name, cv2.VideoWriter.fourcc(*codec), 1, (32, 32))
        video.write(np.asarray(picture))
        video.release()
        (tmp_path / name).rename(tmp_path / f"{name}.jpg")
        kinds[f"{name}.jpg"] = "a video"
    with (tmp_path / "a.avi.jpg").open("ab") as file:
        file.truncate(3 << 30)  # a hole
    for result, kind in zip(
        detect(DEMO, *kinds, cwd=tmp_path, status=2), kinds.values(), strict=True
    ):
        assert f"it is {kind}" in result["error"]


@pytest.mark.parametrize("kind", ["progressive", "a scan for each colour"])
def test_a_jpeg_that_ends_between_scans_is_an_error(tmp_path, kind):
    (tmp_path / "scans.txt").write_text("0; 1; 2;")
    options = ["-progressive"] if kind == "progressive" else ["-scans", tmp_path / "scans.txt"]
    tool = shutil.which("jpegtran", path=ROOT / ".deps/build/bin") or "jpegtran"
    whole = subprocess.check_output([tool, *options, PICTURE])
    # A scan ends at the next marker; within it, 0 follows each 0xFF.
    ends = [x.end() for x in re.finditer(rb"\xff\xda.*?(?=\xff[^\0])", whole, re.DOTALL)]
    assert len(ends) >= 3
    files = [whole[:end] + marker for end in ends for marker in (b"", b"\xff\xd9")]
    for number, content in enumerate(files):
        (tmp_path / f"{number:02}.jpg").write_bytes(content)
    *cut, unclosed, closed = detect(DEMO, tmp_path, status=2)
    assert all("cut short" in x["error"] for x in cut)
    assert unclosed["detections"] == closed["detections"] == detect(DEMO, PICTURE)[0]["detections"]


@pytest.mark.parametrize("write", [np.savez, np.savez_compressed])
def test_zip64_archives(tmp_path, rng, monkeypatch, write):
    head = random_head(rng, "yolov8", 1, 40, 2)
    model, _ = convert(identity([1, 6, 40]), tmp_path, "--head", "yolov8", "--nms", "onnx")
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 10)  # as if it had over 2 GiB
    buffer = io.BytesIO()
    write(buffer, other=[1], x=head)
    whole = buffer.getvalue()
    assert b"PK\x06\x06" in whole
    changed = bytearray(whole)
    changed[whole.index(b"PK\x01\x02") - 50] ^= 1
    for name, content in {"a.npz": whole, "b.npz": whole[:-30], "c.npz": changed}.items():
        (tmp_path / name).write_bytes(content)
    good, *bad = detect(model, "a.npz", "b.npz", "c.npz", cwd=tmp_path, status=2)
    rows = [[*x["box"], x["score"], x["class"]] for x in good["detections"]]
    np.testing.assert_allclose(rows, oracle.detections(head[0], "yolov8"), atol=1e-3)
    assert ["not a whole ZIP archive" in x["error"] for x in bad] == [True, True]
