import os
import socket
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from helpers.installed import PICTURES, assert_finds_the_shapes
from helpers.product import detect, graft

PROGRAMS = Path(sys.executable).parent
SCENES = [x for x in sorted(PICTURES.iterdir()) if Image.open(x).size == (640, 480)]


@pytest.fixture(autouse=True)
def with_ffmpeg(monkeypatch):
    monkeypatch.setenv("PATH", f"{PROGRAMS}:{os.environ['PATH']}")


def film(file, frames=12, *options):
    """The scenes in turn."""
    pixels = b"".join(Image.open(SCENES[i % 2]).tobytes() for i in range(frames))
    source = "-f rawvideo -pix_fmt rgb24 -s 640x480 -r 12.5 -i -".split()
    subprocess.run(
        ["ffmpeg", "-v", "error", *source, "-q:v", "2", *options, f"file:{file}"],
        input=pixels,
        check=True,
    )
    return file


def assert_frames(results):
    assert [x["frame"] for x in results] == list(range(len(results)))
    for result in results:
        assert_finds_the_shapes(
            SCENES[result["frame"] % 2], [(x["name"], x["box"]) for x in result["detections"]]
        )


@pytest.mark.parametrize("options", [[], ["--batch", 5], ["--threads", 1]], ids=str)
def test_frames_labels_and_the_drawn_video(shapes, tmp_path, options):
    video = film(tmp_path / "clip.MKV")
    results = detect(
        shapes,
        SCENES[0],
        video,
        SCENES[1],
        "--draw",
        tmp_path / "out",
        "--save-txt",
        tmp_path / "labels",
        *options,
    )
    assert ["frame" in x for x in results] == [False, *[True] * 12, False]
    assert_frames(results[1:-1])
    assert {x.name for x in (tmp_path / "out").iterdir()} == {"clip.mp4", *(x.name for x in SCENES)}
    assert {f"clip_{i + 1}.txt" for i in range(12)} < {
        x.name for x in (tmp_path / "labels").iterdir()
    }
    drawn = cv2.VideoCapture(str(tmp_path / "out/clip.mp4"))
    assert (drawn.get(cv2.CAP_PROP_FRAME_COUNT), drawn.get(cv2.CAP_PROP_FPS)) == (12, 12.5)
    for i in range(2):
        frame = drawn.read()[1].astype(int)
        gaps = [
            np.abs(frame - cv2.imread(str(x / SCENES[i].name))).mean()
            for x in (tmp_path / "out", PICTURES)
        ]
        assert gaps[0] < gaps[1]


def test_an_uneven_rate_and_a_turned_camera(shapes, tmp_path):
    uneven = film(tmp_path / "uneven.mp4", 9, "-vf", "setpts=N*N/TB/4", "-fps_mode", "passthrough")
    sideways = film(tmp_path / "sideways.mp4", 9, "-vf", "transpose=clock")
    subprocess.run(
        [
            "ffmpeg",
            "-v",
            "error",
            "-display_rotation",
            "90",
            "-i",
            sideways,
            "-c",
            "copy",
            tmp_path / "turned.mp4",
        ],
        check=True,
    )
    for file in uneven, tmp_path / "turned.mp4":
        results = detect(shapes, file)
        assert len(results) == 9
        assert_frames(results)


@pytest.mark.parametrize(
    "name", ["-y.mp4", "a b'$(touch x);%d.mp4", "concat:a|b.mp4", "pipe:0.mp4"]
)
def test_a_name_is_only_a_name(shapes, tmp_path, name):
    film(tmp_path / name, 2)
    done = graft("run", shapes, "--draw", "out", "--", name, cwd=tmp_path)
    assert f"{name}, frame 1" in done.stdout
    assert {x.name for x in tmp_path.rglob("*")} == {name, "out"}


def test_a_playlist_opens_nothing(shapes, tmp_path):
    film(tmp_path / "real.ts", 2)
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/a.ts"
        texts = [
            f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{x}\n#EXT-X-ENDLIST\n"
            for x in (url, "real.ts")
        ]
        for text in [*texts, "ffconcat version 1.0\nfile real.ts\n"]:
            (tmp_path / "list.mp4").write_text(text)
            (result,) = detect(shapes, tmp_path / "list.mp4", status=2)
            assert "cannot decode" in result["error"]
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
def test_a_cut_video_keeps_its_results(shapes, tmp_path, name):
    video = film(tmp_path / name, 30, "-g", "1", "-movflags", "faststart")
    video.write_bytes(video.read_bytes()[: video.stat().st_size * 3 // 5])
    options = "--draw", tmp_path / "out", "--save-coco", tmp_path / "results.json"
    *frames, end, picture = detect(shapes, video, SCENES[0], *options, status=2)
    assert 10 < len(frames) < 30
    assert_frames(frames[:-1])
    assert f"cut short or damaged, and gave {len(frames)} frames" in end["error"]
    assert picture["detections"]
    assert cv2.VideoCapture(str(tmp_path / "out/a.mp4")).get(cv2.CAP_PROP_FRAME_COUNT) == len(
        frames
    )
    assert '"a_10"' in (tmp_path / "results.json").read_text()


def test_without_ffmpeg(shapes, tmp_path):
    picture, video = detect(
        shapes, SCENES[0], film(tmp_path / "a.mp4", 1), status=2, env={"PATH": str(tmp_path)}
    )
    assert picture["detections"]
    assert "ffmpeg on PATH" in video["error"]


def test_a_drawing_never_replaces_its_video(shapes, tmp_path):
    before = film(tmp_path / "a.mp4", 1).read_bytes()
    graft("run", shapes, tmp_path / "a.mp4", "--draw", tmp_path, status=2)
    assert (tmp_path / "a.mp4").read_bytes() == before
