"""Pictures, names, outputs and ffmpeg on the other platform."""

import os
import shutil
import signal
import sys
import time
from pathlib import Path

import cv2
import numpy as np
import onnx
import pytest
from PIL import Image

from helpers import cross, product
from helpers.emulated import ODD, assert_finds, graft, lines, local, report, start
from helpers.installed import PICTURES
from helpers.models import parse
from helpers.product import ROOT, save

SCENE = PICTURES / "scene1.jpg"
RELU = "g (float[2] x) => (float[2] y) { y = Relu(x) }"
only_windows = pytest.mark.skipif(not cross.WINDOWS, reason="only Windows has this")


def names_in(folder):
    return {x.name for x in folder.iterdir()}


@pytest.fixture
def relu(odd):
    return save(parse(RELU), odd / "relu.onnx")


def test_each_format_gives_pillows_pixels(odd, rng):
    model = parse("g (uint8[1,24,24,3] x) => (uint8[1,24,24,3] y) { y = Identity(x) }")
    mirror = product.convert(model, odd, "--preprocess", "stretch")[0]
    pixels = rng.integers(256, size=(24, 24, 3), dtype="uint8")
    pixels[0, 0] = 13, 10, 26  # a text stream would drop the first, and end at the last
    turned = Image.Exif()
    turned[0x0112] = 6
    files = [odd / f"{ODD}.{x}" for x in ("jpg", "png", "webp", "tif", "bmp")]
    for file in files:
        Image.fromarray(pixels).save(file)
    Image.fromarray(pixels).save(odd / "turned.jpg", exif=turned)
    results = lines("run", mirror, *files, odd / "turned.jpg", "--save-npz", odd / "out")
    assert [local(x["image"]) for x in results[:-1]] == files
    expected = [*map(Image.open, files), Image.open(odd / "turned.jpg").rotate(-90)]
    for result, picture in zip(results, expected, strict=True):
        np.testing.assert_array_equal(np.load(local(result["npz"]))["y"][0], picture)


def test_drawings_with_a_font_of_the_users(detector, odd):
    font = shutil.copy(ROOT / ".deps/build/fonts/DejaVuSans.ttf", odd / f"{ODD}.ttf")
    Image.open(SCENE).save(odd / f"{ODD}.png")
    output, _ = graft("run", detector, f"{ODD}.png", "--draw", ODD, "--font", font, cwd=odd)
    assert output.startswith(f"{ODD}.png\n  ")
    product.graft("run", detector, odd / f"{ODD}.png", "--draw", odd / "here")
    there, here, plain = (
        np.asarray(Image.open(odd / x / f"{ODD}.png"), int) for x in (ODD, "here", "")
    )
    assert np.abs(there - here).sum() < 0.02 * np.abs(here - plain).sum()


def test_text_in_arguments_and_messages(odd):
    names = ['圆 "a"', "я\\", "😀*"]
    options = "--nms", "onnx", "--no-verify", "--conf", 0.5, "--names", ",".join(names)
    graft("convert", product.SHAPES / "shapes.onnx", "-o", odd / "named.onnx", *options)
    assert {x["name"] for x in report("run", odd / "named.onnx", SCENE)["detections"]} == set(names)
    output, errors = graft("inspect", odd / "none.onnx", "--json", status=2)
    assert cross.foreign(odd / "none.onnx") in errors
    assert ODD in output
    assert "\r" not in output + errors


def test_variables_may_name_any_folder(odd):
    ops = Path(shutil.copy(cross.library(product.OPS), odd))
    ort = Path(shutil.copy(cross.ORT, odd))
    done = report("doctor", env={"ONNXRUNTIME_DIR": odd, "GRAFT_OPS_LIBRARY": ops})
    assert (local(done["ort"]), done["providers"][0]["ran"]) == (ort, True)


def test_external_data(odd, rng):
    weights = rng.random(512, "float32")
    model = parse("g (float[512] x) => (float[512] y) { y = Add(x, w) }", w=weights)
    onnx.save(model, odd / "a.onnx", save_as_external_data=True, location="图 😀.bin")
    graft("convert", odd / "a.onnx", "-o", odd / "b.onnx")
    np.testing.assert_array_equal(product.session(odd / "b.onnx")(weights)[0], 2 * weights)

    (odd / "in").mkdir()
    model = onnx.load(odd / "a.onnx", load_external_data=False)
    outside = ["../图 😀.bin", cross.foreign(odd / "图 😀.bin")]
    for location in outside + ["..\\图 😀.bin"] * cross.WINDOWS:
        model.graph.initializer[0].external_data[0].value = location
        (odd / "in/c.onnx").write_bytes(model.SerializeToString())
        assert "outside the model's folder" in graft("inspect", odd / "in/c.onnx", status=2)[1]


def test_an_output_is_replaced_whole_or_not_at_all(relu, odd):
    (old := odd / "old.onnx").write_text("old")
    os.link(old, odd / "link")
    (odd / "bad.onnx").write_bytes(relu.read_bytes()[:30])
    graft("convert", odd / "bad.onnx", "-o", old, status=2)
    assert old.read_text() == "old"
    graft("convert", relu, "-o", old)
    assert (odd / "link").read_text() == "old"  # so it was not written over
    graft("convert", relu, "-o", relu, "--dynamic-batch")
    for file in old, relu:
        assert product.session(file)(np.float32([-1, 2]))[0].tolist() == [0, 2]
    assert names_in(odd) == {"relu.onnx", "old.onnx", "link", "bad.onnx"}


def test_refusals(detector, relu, odd):
    picture = Path(shutil.copy(SCENE, odd / "é.jpg"))
    os.link(picture, odd / "link.json")
    cases = [
        ("would replace the input", "run", detector, picture, "--draw", odd),
        ("would replace the input", "run", detector, picture, "--save-coco", odd / "link.json"),
        ("it is a folder", "convert", relu, "-o", odd),
        ("cannot write", "convert", relu, "-o", picture / "a.onnx"),
        ("no JPEG, PNG", "run", detector, relu),
        ("--nonsense", "inspect", relu, "--nonsense"),
    ]
    if cross.WINDOWS:
        both = "-o", odd / "é.svg", "--report", odd / "É.svg"
        cases += [
            ("would both write", "compile", relu, "--target", "cpu", *both),
            ("would replace", "run", detector, picture, "--save-coco", odd / "É.JPG"),
            ("cannot write", "convert", relu, "-o", odd / "a?.onnx"),
        ]
    for message, *arguments in cases:
        assert message in graft(*arguments, status=2)[1]
    assert picture.read_bytes() == SCENE.read_bytes()
    assert names_in(odd) == {"relu.onnx", "é.jpg", "link.json"}


@only_windows
def test_wildcards_and_names_that_differ_only_in_case(detector, odd):
    for name in "a/é.jpg", "b/É.JPG", "b/.hidden.jpg", "b/other.jpeg":
        (odd / name).parent.mkdir(exist_ok=True)
        shutil.copy(SCENE, odd / name)
    results = lines("run", detector, "?\\*.jpg", "--draw", "out", cwd=odd)
    assert [x["image"] for x in results] == ["a\\é.jpg", "b\\É.JPG"]
    assert names_in(odd / "out") == {"é.jpg", "É-2.JPG"}
    assert "*.gif" in report("run", detector, "*.gif", cwd=odd, status=2)["error"]


@only_windows
def test_a_network_share(detector, odd, request):
    """Wine takes a folder under dosdevices/unc for one."""
    server = Path(cross.ENVIRONMENT["WINEPREFIX"], f"dosdevices/unc/graft{os.getpid()}")
    (server / "share/images").mkdir(parents=True)
    request.addfinalizer(lambda: shutil.rmtree(server))
    shutil.copy(SCENE, server / "share/images")
    share = f"\\\\{server.name}\\share"
    graft("convert", detector, "-o", f"{share}\\new\\a.onnx", "--no-verify")
    graft("run", f"{share}\\new\\a.onnx", f"{share}\\images\\*", "--save-txt", f"{share}\\labels")
    assert names_in(server / "share") == {"images", "labels", "new"}
    assert report("eval", detector, "--data", f"{share}\\images")["labels"] == 3


@pytest.fixture
def ffmpeg(tmp_path):
    """The variables that put one on the path."""
    if not cross.WINDOWS:  # qemu lets this machine's programs run
        return {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    (folder := tmp_path / f"bin {ODD.replace('%', '')}").mkdir()
    (folder / "ffmpeg.exe").symlink_to(next(ROOT.glob(".deps/ffmpeg-windows/**/ffmpeg*.exe")))
    return {"WINEPATH": folder}


def film(file, frames):
    writer = cv2.VideoWriter(str(file), cv2.VideoWriter_fourcc(*"mp4v"), 12.5, (640, 480))
    for _ in range(frames):
        writer.write(cv2.imread(str(SCENE)))
    writer.release()
    return file


def test_a_video(detector, odd, ffmpeg):
    video = film(odd / f"{ODD}.mp4", 3)
    (odd / "out").mkdir()
    (odd / "out" / video.name).write_text("old")
    results = lines("run", detector, video, "--draw", odd / "out", env=ffmpeg)
    assert [x["frame"] for x in results] == [0, 1, 2]
    for result in results:
        assert_finds(result, SCENE.name)
    assert names_in(odd / "out") == {video.name}
    drawn = cv2.VideoCapture(str(odd / "out" / video.name))
    assert (drawn.get(cv2.CAP_PROP_FRAME_COUNT), drawn.get(cv2.CAP_PROP_FPS)) == (3, 12.5)

    video.write_bytes(video.read_bytes()[:2000])
    assert "ffmpeg says: moov" in report("run", detector, video, env=ffmpeg, status=2)["error"]


@only_windows
def test_no_ffmpeg_is_taken_from_the_current_folder(detector, odd, ffmpeg):
    video = film(odd / "a.mp4", 1)
    done = report("run", detector, video, cwd=ffmpeg["WINEPATH"], status=2)
    assert "ffmpeg on PATH" in done["error"]


def wait_until(condition):
    for _ in range(3000):
        if condition():
            return
        time.sleep(0.1)
    pytest.fail("it did not happen")


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "kill"])
def test_an_interrupted_run_leaves_no_litter(detector, odd, ffmpeg, ending):
    video = film(odd / "a.mp4", 600)
    (out := odd / "out").mkdir()
    (out / "a.mp4").write_text("old")
    options = "--draw", out, "--save-coco", out / "results.json", "--json"
    with start("run", detector, video, *options, env=ffmpeg) as process:
        wait_until(lambda: list(out.glob(".graft-*/video.mp4")))
        process.send_signal(ending)
        assert len(process.communicate()[0].splitlines()) < 600
    wait_until(lambda: names_in(out) == {"a.mp4"})
    assert (out / "a.mp4").read_text() == "old"
