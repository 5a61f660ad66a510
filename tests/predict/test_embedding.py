"""`convert --embed-preprocess`: a client gives plain pixels to stock ONNX Runtime."""

import json
from fractions import Fraction

import cv2
import numpy as np
import onnx
import pytest
from PIL import Image

from helpers import exports
from helpers.engines import compile_model, engine_session
from helpers.installed import PICTURES, assert_finds_the_shapes
from helpers.models import parse
from helpers.product import FORMS, SHAPES, convert, detect, graft, refusal, rows_of, save, session

NAMES = (SHAPES / "names.txt").read_text().split()


def pixels(file):
    return np.asarray(Image.open(file))[None]


@pytest.mark.parametrize("form", FORMS)
def test_boxes_come_in_the_pixels_of_any_picture(tmp_path, form):
    options = "--nms", form, "--conf", 0.5, "--dynamic-batch", "--embed-preprocess"
    file, report = convert(
        SHAPES / "shapes.onnx", tmp_path, *options, "--names", SHAPES / "names.txt"
    )
    onnx.checker.check_model(file, full_check=True)
    assert [(x["name"], x["type"], x["shape"][3]) for x in report["inputs"]] == [
        ("images", "uint8", 3)
    ]
    run = session(file, with_ops=form != "onnx")
    for picture, result in zip(sorted(PICTURES.iterdir()), detect(file, PICTURES), strict=True):
        for rows in rows_of(run(pixels(picture).repeat(2, 0))):
            assert_finds_the_shapes(picture, [(NAMES[int(x[5])], x[:4]) for x in rows])
            np.testing.assert_allclose(
                [x["box"] for x in result["detections"]], rows[:, :4], atol=0.02
            )
    evaluation = "eval", file, "--data", SHAPES / "labels.json", "--json"
    if form in {"onnx", "fused"}:
        assert json.loads(graft(*evaluation).stdout)["models"][0]["metrics"]["map50"] > 0.9
    else:  # its threshold cannot be lowered any more
        graft(*evaluation, status=2)
    assert "convert the export again" in refusal(file, tmp_path, "--nms", "fused")


def test_the_engine_takes_the_preprocessing(tmp_path):
    file, report = convert(SHAPES / "shapes.onnx", tmp_path, "--embed-preprocess")
    assert "--nms onnx is added" in report["warnings"][0]
    compiled, report = compile_model(file, tmp_path, "cpu")
    assert {"Resize", "Pad", "Conv"} <= set(report["engines"][0]["ops"])
    for picture in sorted(PICTURES.iterdir())[:3]:
        (ours,), (theirs,) = (
            engine_session(x)({"images": pixels(picture)}) for x in (compiled, file)
        )
        np.testing.assert_allclose(ours, theirs, atol=0.01)


@pytest.mark.parametrize("task", ["-seg", "-pose", "-obb"])
@pytest.mark.parametrize("form", ["onnx", "trt-efficient"])
def test_each_task(tmp_path, task, form):
    """The picture is the network's size twice over and lower, so both ways feed it the same."""
    model = exports.export(exports.ultralytics(f"yolov8n{task}.yaml"), outputs=())
    small = np.asarray(Image.open(PICTURES / "scene1.jpg").resize((96, 48)))
    Image.fromarray(small.repeat(2, 0).repeat(2, 1)).save(tmp_path / "a.png")
    options = "--nms", form, "--conf", 1e-4, "--max-det", 3
    (expected,) = detect(convert(model, tmp_path, *options, "--no-verify")[0], tmp_path / "a.png")
    (found,) = detect(
        convert(model, tmp_path, *options, "--embed-preprocess")[0], tmp_path / "a.png"
    )
    assert len(found["detections"]) == 3
    for ours, theirs in zip(found["detections"], expected["detections"], strict=True):
        for key in {"box", "keypoints", "rotated_box"} & set(theirs):
            np.testing.assert_allclose(ours[key], theirs[key], atol=0.05)
        if task == "-seg":
            assert sum(ours["mask"]["counts"][1::2]) == pytest.approx(
                sum(theirs["mask"]["counts"][1::2]), rel=0.1, abs=20
            )


def yolox(picture):
    scale = min(Fraction(40, picture.shape[0]), Fraction(56, picture.shape[1]))
    size = int(picture.shape[1] * scale), int(picture.shape[0] * scale)
    canvas = np.full((40, 56, 3), 114.0)
    canvas[: size[1], : size[0]] = cv2.resize(picture[..., ::-1], size)
    return canvas


def vit(picture):
    return np.asarray(Image.fromarray(picture).resize((56, 40), Image.BILINEAR)) / 127.5 - 1


@pytest.mark.parametrize(
    ("preset", "oracle", "level"), [("yolox", yolox, 1), ("vit", vit, 1 / 127.5)]
)
def test_the_network_gets_what_its_own_pipeline_gives(tmp_path, rng, preset, oracle, level):
    model = parse("g (float[1,40,56,3] x) => (float[1,40,56,3] y) { y = Identity(x) }")
    run = session(convert(model, tmp_path, "--preprocess", preset, "--embed-preprocess")[0], False)
    for _ in range(10):
        picture = rng.integers(256, size=(*rng.integers(11, 200, 2) | 1, 3), dtype="uint8")
        np.testing.assert_allclose(run(picture[None])[0][0], oracle(picture), atol=1.1 * level)


@pytest.mark.parametrize("preset", ["imagenet-crop", "clip", "caffe", "nanodet", "palm"])
@pytest.mark.parametrize("kind", ["float[2,3,32,32]", "uint8[1,32,32,1]"])
def test_other_presets_agree_with_graft_run(tmp_path, preset, kind):
    model = save(parse(f"g ({kind} x) => ({kind} y) {{ y = Identity(x) }}"), tmp_path / "m.onnx")
    file, _ = convert(model, tmp_path, "--preprocess", preset, "--embed-preprocess")
    picture = PICTURES / "scene2.jpg"
    ours = np.load(detect(file, picture, "--save-npz", tmp_path / "a")[0]["npz"])["y"]
    theirs = np.load(
        detect(model, picture, "--preprocess", preset, "--save-npz", tmp_path / "b")[0]["npz"]
    )["y"]
    np.testing.assert_allclose(
        ours, theirs, atol=max(0.02 * np.ptp(theirs), 1.5 * (preset == "caffe" or "uint8" in kind))
    )


def test_what_cannot_be_embedded(tmp_path):
    model = parse("g (float[1,3,8,8] x) => (float[1,3,8,8] y) { y = Neg(x) }")
    assert "--preprocess" in refusal(model, tmp_path, "--embed-preprocess")
    model = parse("g (float[1,8] x) => (float[1,8] y) { y = Neg(x) }")
    assert "takes only pictures" in refusal(model, tmp_path, "--embed-preprocess")
