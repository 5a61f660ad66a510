import json
import os
import pty
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
import torchvision
from PIL import Image

from helpers import exports, oracle
from helpers.models import identity, parse, random_head
from helpers.product import FORMS, GRAFT, SHAPES, convert, detect, graft, session

DEMO = SHAPES / "shapes.onnx"
PICTURES = SHAPES / "pictures"


def demo(folder, *options, names=SHAPES / "names.txt"):
    return convert(DEMO, folder, "--conf", 0.5, "--names", names, *options)[0]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return demo(tmp_path_factory.mktemp("demo"), "--dynamic-batch", "--nms", "fused")


@pytest.mark.parametrize("form", FORMS)
def test_the_demo_finds_every_shape_that_was_drawn(tmp_path, form):
    truth = json.loads((SHAPES / "truth.json").read_text())
    results = detect(demo(tmp_path, "--dynamic-batch", "--nms", form), PICTURES, "--batch", 3)
    assert [Path(x["image"]).name for x in results] == list(truth)
    for result, shapes in zip(results, truth.values(), strict=True):
        found = result["detections"]
        assert len(found) == len(shapes)
        overlap, nearest = torchvision.ops.box_iou(
            *(torch.tensor([x["box"] for x in y]) for y in (shapes, found))
        ).max(1)
        assert overlap.min() > 0.8
        assert [found[i]["name"] for i in nearest] == [x["name"] for x in shapes]


def test_batch_size_and_threads_change_nothing(tmp_path, model):
    expected = detect(model, PICTURES)
    assert detect(model, PICTURES, "--batch", 5, "--threads", 1) == expected
    assert detect(model, PICTURES, "--batch", 64) == expected
    fixed = graft("run", demo(tmp_path, "--nms", "onnx"), PICTURES, "--batch", 4, "--json")
    assert "fixed at 1" in fixed.stderr
    assert [json.loads(line) for line in fixed.stdout.splitlines()] == expected


@pytest.mark.parametrize("converted", [True, False])
def test_yolox_gets_its_own_preprocessing_with_a_fixed_batch_of_three(tmp_path, converted):
    original = exports.export(exports.YoloxHead(), batch=3)
    path, _ = convert(original, tmp_path, *(["--nms", "fused"] if converted else []))
    Image.open(PICTURES / "scene1.jpg").resize((192, 100)).save(tmp_path / "a.png")
    image = oracle.letterbox(np.asarray(Image.open(tmp_path / "a.png")), (64, 96), yolox=True)
    expected = oracle.detections(
        session(original)(np.stack([image] * 3))[0][0], "yolox", oracle.yolox_grid((64, 96))
    )
    expected[:, :4] = np.clip(expected[:, :4] * 2, 0, [192, 100, 192, 100])
    (result,) = detect(path, tmp_path / "a.png")
    assert len(expected) > 0
    np.testing.assert_allclose(
        [[*x["box"], x["score"], x["class"]] for x in result["detections"]], expected, atol=1e-3
    )


def test_a_plugin_file_of_others_runs_with_a_warning(tmp_path, model):
    foreign = onnx.load(demo(tmp_path, "--nms", "trt-efficient"))
    del foreign.metadata_props[1]
    onnx.save(foreign, tmp_path / "foreign.onnx")
    assert (
        "does not store its pre-processing"
        in graft("run", tmp_path / "foreign.onnx", PICTURES).stderr
    )
    assert detect(tmp_path / "foreign.onnx", PICTURES) == detect(model, PICTURES)


def test_bad_files_are_reported_and_the_rest_go_on(tmp_path, model):
    good = (PICTURES / "scene1.jpg").read_bytes()
    files = {
        "a.jpg": good,
        "b.jpg": good[:9000],
        "c.png": b"",
        "d.jpg": b"<html>",
        "e.webp": b"RIFF....WEBP",
        "f/g é.JPG": good,
        "notes.txt": b"",
        "._a.jpg": b"",
        ".hidden/h.jpg": good,
    }
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content)
    (tmp_path / "empty").mkdir()
    results = detect(
        model, tmp_path, tmp_path / "absent.png", tmp_path / "empty", "--batch", 4, status=2
    )
    errors = [
        None,
        "premature end",
        "empty",
        "no JPEG, PNG, WebP, TIFF or BMP",
        "WebP",
        None,
        "No such file",
        "there is no picture in",
    ]
    for result, error in zip(results, errors, strict=True):
        assert (
            error in result["error"]
            if error
            else result["detections"] == results[0]["detections"] != []
        )


def test_drawings(tmp_path, model):
    for folder in ("in/sub", "other"):
        (tmp_path / folder).mkdir(parents=True)
    for name in ("in/a.png", "in/sub/a.png", "other/a.png", "in/a.jpg"):
        Image.open(PICTURES / "scene2.jpg").save(tmp_path / name)
    out = tmp_path / "in/out"
    for _ in range(2):  # the second run must not take the first one's drawings as input
        results = detect(model, tmp_path / "in", tmp_path / "other/a.png", "--draw", out)
        assert sorted(str(x.relative_to(out)) for x in out.rglob("*.*")) == [
            "a-2.png",
            "a.jpg",
            "a.png",
            "sub/a.png",
        ]
    assert Image.open(out / "a.jpg").format == "JPEG"

    drawn = np.asarray(Image.open(out / "a.png"))
    changed = (drawn != np.asarray(Image.open(tmp_path / "in/a.png"))).any(2)
    assert changed.mean() < 0.1
    for found in results[1]["detections"]:
        x1, y1, x2, y2 = map(round, found["box"])
        assert changed[y2 - 1, x1:x2].all()
        label = drawn[y1 - 16 : y1, x1 : x1 + 60] @ [0.299, 0.587, 0.114]
        assert np.ptp(label) > 100  # dark and light: text on its ground


def test_drawing_never_replaces_an_input(tmp_path, model):
    shutil.copy(PICTURES / "scene1.jpg", tmp_path)
    for source in (tmp_path, tmp_path / "scene1.jpg"):
        assert (
            "would replace the input"
            in graft("run", model, source, "--draw", tmp_path, status=2).stderr
        )
    assert (tmp_path / "scene1.jpg").read_bytes() == (PICTURES / "scene1.jpg").read_bytes()


def test_arrays(tmp_path, rng):
    head = random_head(rng, "yolov8", 3, 40, 2)
    path, _ = convert(identity([2, 6, 40]), tmp_path, "--head", "yolov8", "--nms", "onnx")
    np.save(tmp_path / "a.npy", np.asfortranarray(head))
    np.savez(tmp_path / "b.npz", x=np.float64(head[0]), other=[1])
    results = detect(path, tmp_path / "a.npy", tmp_path / "b.npz")
    for image, result in zip([*head, head[0]], results, strict=True):
        rows = [[*x["box"], x["score"], x["class"]] for x in result["detections"]]
        np.testing.assert_allclose(rows, oracle.detections(image, "yolov8"), atol=1e-3)
    assert ".npy" in detect(path, PICTURES / "scene1.jpg", status=2)[0]["error"]


def test_a_dynamically_quantised_model_runs_each_image_alone(tmp_path, rng):
    body = "q, s, z = DynamicQuantizeLinear(x)\n y = DequantizeLinear(q, s, z)"
    model = parse(f"g (float[n,6,40] x) => (float[n,6,40] y) {{ {body} }}")
    path, _ = convert(model, tmp_path, "--head", "yolov8")
    np.save(tmp_path / "a.npy", rng.random((2, 6, 40)) * [[[0.4]], [[1]]])
    assert detect(path, tmp_path / "a.npy", "--batch", 2) == detect(path, tmp_path / "a.npy")


def test_the_progress_bar_is_for_terminals_only(model):
    assert "8/8" not in graft("run", model, PICTURES).stderr
    reader, terminal = pty.openpty()
    done = subprocess.run(
        [GRAFT, "run", model, PICTURES, "--json"],
        stdout=subprocess.PIPE,
        stderr=terminal,
        check=True,
    )
    assert b"#] 8/8" in os.read(reader, 65536)
    assert len([json.loads(line) for line in done.stdout.splitlines()]) == 8
    os.close(reader)
    os.close(terminal)


def test_memory_does_not_grow_with_the_number_of_images(tmp_path, model):
    # A child starts with the peak of its parent, so a small Python stands between.
    measure = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], check=True, capture_output=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )

    def peak_megabytes(count):
        folder = tmp_path / str(count)
        folder.mkdir()
        for i in range(count):
            (folder / f"{i}.jpg").symlink_to(PICTURES / "scene1.jpg")
        command = [
            sys.executable,
            "-c",
            measure,
            GRAFT,
            "run",
            model,
            folder,
            "--batch",
            "4",
            "--draw",
            tmp_path / "out",
        ]
        return int(subprocess.check_output(command)) / 1024

    assert peak_megabytes(1000) < peak_megabytes(100) + 20  # the 900 more pictures are 830 MB
