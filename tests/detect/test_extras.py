"""Heads with masks, keypoints or an angle after their scores."""

import functools

import numpy as np
import onnx
import pytest
import torch
from PIL import Image
from ultralytics import YOLO
from ultralytics.utils import ops

from helpers import exports, oracle
from helpers.models import crowds, declare, identity
from helpers.product import FORMS, SHAPES, convert, detect, refusal, rows_of, session

# The network, and the numbers after the scores.
TASKS = {
    "detect": ("yolov8n.yaml", 0),
    "segment": ("yolov8n-seg.yaml", 32),
    "pose": ("yolo11n-pose.yaml", 51),
    "obb": ("yolov8n-obb.yaml", 1),
}
CARRIED = [
    (t, f) for t in TASKS for f in FORMS if t != "detect" and (t, f) != ("obb", "trt-batched")
]
SIZE = (96, 128)


@functools.cache
def exported(task):
    return exports.export(exports.ultralytics(TASKS[task][0]), SIZE)


@pytest.fixture
def photo(tmp_path, rng):
    """Noise, which the networks' batch norm is set for; and twice their size."""
    pixels = rng.integers(256, size=(SIZE[0] - 16, SIZE[1], 3), dtype=np.uint8)
    Image.fromarray(pixels.repeat(2, 0).repeat(2, 1)).save(tmp_path / "photo.png")
    return tmp_path / "photo.png"


@pytest.mark.parametrize(("task", "form"), CARRIED)
def test_an_export_is_recognised_without_metadata(tmp_path, rng, task, form):
    path, report = convert(exported(task), tmp_path, "--dynamic-batch", "--nms", form)
    assert (report["head"], report["task"], report["classes"]) == ("yolov8", task, exports.CLASSES)
    images = rng.random((3, 3, *SIZE), np.float32)
    outputs = session(path, with_ops=form != "onnx")(images)
    prototypes = outputs.pop() if task == "segment" else None
    for i, rows in enumerate(rows_of(outputs)):
        alone = session(exported(task))(images[i : i + 1])
        expected = oracle.detections(
            alone[0][0], "yolov8", extras=TASKS[task][1], rotated=task == "obb"
        )
        assert len(expected) > 3
        oracle.assert_same_rows(rows, expected)
        if prototypes is not None:
            np.testing.assert_array_equal(prototypes[i], alone[1][0])


RULES = [{}, {"agnostic": True}, {"multi_label": True, "iou": 0.2}, {"top_k": 40, "max_det": 9}]


@pytest.mark.parametrize("rules", RULES, ids=str)
@pytest.mark.parametrize(("task", "form"), [x for x in CARRIED if x[0] != "segment"])
def test_every_form_follows_the_rules_in_crowds(tmp_path, rng, task, form, rules):
    extras = 1 if task == "obb" else 6
    parts = [
        crowds(rng, 3, 300),
        rng.random((3, 300, 3)) ** 4,
        rng.uniform(-1, 2, (3, 300, extras)),
    ]
    heads = np.dstack(parts).transpose(0, 2, 1).astype(np.float32, order="C")
    heads[1, 4:7] = 0
    flags = [f"--{k.replace('_', '-')}" + ("" if v is True else f"={v}") for k, v in rules.items()]
    flags += ["--keypoints", "3x2"] if task == "pose" else []
    path, _ = convert(
        identity(["n", 7 + extras, 300]), tmp_path, "--head", task, "--nms", form, *flags
    )
    onnx.checker.check_model(path)
    for head, rows in zip(heads, rows_of(session(path)(heads)), strict=True):
        expected = oracle.detections(head, "yolov8", extras=extras, rotated=task == "obb", **rules)
        oracle.assert_same_rows(rows, expected)


def test_a_form_that_cannot_carry_an_angle_says_so(tmp_path):
    assert "knows no angles" in refusal(exported("obb"), tmp_path, "--nms", "trt-batched")


def test_a_shape_that_fits_several_heads_is_refused_with_them(tmp_path):
    model = identity([1, 56, 8400])
    message = refusal(model, tmp_path, "--nms", "onnx")
    for candidate in ("yolov8 (52 classes)", "yolov8-pose", "yolov8-obb (51 classes)"):
        assert candidate in message
    assert "--keypoints 17x3" in refusal(model, tmp_path, "--nms", "onnx", "--head", "pose")
    described = exports.with_metadata(model, task="pose", kpt_shape=[17, 3], names={0: "person"})
    assert convert(described, tmp_path, "--nms", "onnx")[1]["outputs"][0]["shape"] == [1, 300, 57]
    message = refusal(identity([1, 300, 6]), tmp_path, "--nms", "onnx")
    assert "yolov5 (1 class)" in message
    assert "rows" in message


def test_prototypes_tell_coefficients_from_classes(tmp_path):
    model = identity([1, 50, 5 + 3 + 8])
    model.graph.input.append(declare("p", np.float32, [1, 8, 4, 4]))
    model.graph.node.append(onnx.helper.make_node("Identity", ["p"], ["protos"]))
    model.graph.output.append(declare("protos", np.float32, [1, 8, 4, 4]))
    _, report = convert(model, tmp_path, "--dynamic-batch", "--nms", "fused", "--head", "yolov5")
    assert (report["task"], report["classes"]) == ("segment", 3)
    assert [x["shape"] for x in report["outputs"]] == [["batch", 300, 14], ["batch", 8, 4, 4]]


def decoded(mask):
    runs = np.repeat(np.arange(len(mask["counts"])) % 2, mask["counts"])
    return runs.reshape(mask["size"][::-1]).T.astype(bool)


@pytest.mark.parametrize("task", TASKS)
def test_ultralytics_predicts_with_our_file_what_graft_run_does(tmp_path, photo, task):
    job = ["--dynamic-batch", "--nms", "onnx", "--max-det", 8, "--names", "a,b,c,d,猫"]
    path, _ = convert(exported(task), tmp_path, *job)
    settings = {"imgsz": SIZE, "rect": False, "batch": 2, "retina_masks": True, "verbose": False}
    results = YOLO(path, task=task).predict([photo, photo], **settings)
    (ours,) = detect(path, photo)
    found = ours["detections"]
    assert results[1].names[4] == "猫"
    theirs = results[1].obb if task == "obb" else results[1].boxes
    assert len(found) == 8
    if task == "segment":  # Ultralytics drops what has an empty mask
        found = [x for x in found if len(x["mask"]["counts"]) > 1]
    assert [x["class"] for x in found] == theirs.cls.tolist()
    np.testing.assert_allclose([x["score"] for x in found], theirs.conf, atol=1e-5)
    if task == "obb":
        corners = ops.xywhr2xyxyxyxy(torch.tensor([x["rotated_box"] for x in found]))
        np.testing.assert_allclose(corners.sort(1)[0], theirs.xyxyxyxy.sort(1)[0], atol=0.01)
    else:
        np.testing.assert_allclose([x["box"] for x in found], theirs.xyxy, atol=0.01)
    if task == "pose":
        points = np.clip([x["keypoints"] for x in found], 0, [2 * SIZE[1], 2 * SIZE[0] - 32, 1])
        np.testing.assert_allclose(points, results[1].keypoints.data, atol=0.01)
    if task == "segment":
        masks = np.array([decoded(x["mask"]) for x in found])
        assert 0.02 < masks.mean() < 0.98
        assert (masks != results[1].masks.data.numpy()).mean() < 0.01


@pytest.mark.parametrize(("task", "form"), CARRIED)
def test_run_gives_the_same_for_the_export_and_for_each_form(tmp_path, photo, task, form):
    path, _ = convert(exported(task), tmp_path, "--nms", form, "--no-verify")
    (plain,), (ours,) = detect(tmp_path / "source.onnx", photo), detect(path, photo)
    assert len(plain["detections"]) > 3
    for a, b in zip(plain["detections"], ours["detections"], strict=True):
        assert a.pop("mask", None) == b.pop("mask", None)
        for key in set(a) - {"name"}:
            np.testing.assert_allclose(a[key], b[key], atol=2e-3)


def constant_rows(rows, size, **metadata):
    """A model that gives these final rows, and prototypes that are positive on their left half."""
    prototypes = np.where(np.arange(8) < 4, 1, -1).astype(np.float32) * np.ones(
        (1, 1, 8, 1), np.float32
    )
    arrays = {"rows": np.float32([rows])} | (
        {"protos": prototypes} if metadata["task"] == "segment" else {}
    )
    nodes = [
        onnx.helper.make_node("Constant", [], [k], value=onnx.numpy_helper.from_array(v))
        for k, v in arrays.items()
    ]
    model = identity([1, 3, size, size])
    model.graph.node.extend(nodes)
    del model.graph.output[:]
    model.graph.output.extend(declare(k, np.float32, v.shape) for k, v in arrays.items())
    return exports.with_metadata(model, end2end=True, **metadata)


@pytest.mark.parametrize(
    ("row", "metadata", "painted", "untouched"),
    [
        ([20, 40, 180, 180, 0.9, 0, 1], {"task": "segment"}, (60, 120), (140, 120)),
        (
            [20, 40, 180, 180, 0.9, 0, 70, 120, 0.9, 130, 120, 0.1],
            {"task": "pose", "kpt_shape": [2, 3]},
            (70, 120),
            (130, 120),
        ),
        ([100, 110, 100, 100, 0.9, 0, np.pi / 4], {"task": "obb"}, (135, 145), (150, 159)),
    ],
)
def test_they_are_drawn(tmp_path, row, metadata, painted, untouched):
    onnx.save(constant_rows([row], 200, **metadata), tmp_path / "m.onnx")
    Image.new("RGB", (200, 200)).save(tmp_path / "black.png")
    detect(tmp_path / "m.onnx", tmp_path / "black.png", "--draw", tmp_path / "out")
    drawn = Image.open(tmp_path / "out/black.png")
    assert sum(drawn.getpixel(painted)) > 100
    assert sum(drawn.getpixel(untouched)) == 0


def test_our_own_nms_is_replaced_with_its_settings(tmp_path, rng):
    first, _ = convert(
        exported("segment"), tmp_path / "a", "--nms", "trt-batched", "--conf", 0.3, "--max-det", 7
    )
    second, _ = convert(first, tmp_path / "b", "--nms", "onnx", "--iou", 0.6)
    direct, _ = convert(
        exported("segment"), tmp_path, "--nms", "onnx", "--conf", 0.3, "--max-det", 7, "--iou", 0.6
    )
    assert [x.domain for x in onnx.load(second).opset_import] == [""]
    images = rng.random((1, 3, *SIZE), np.float32)
    for a, b in zip(session(second, with_ops=False)(images), session(direct)(images), strict=True):
        np.testing.assert_array_equal(a, b)


def test_the_demo_detector_in_ultralytics(tmp_path):
    """Its YOLOv5 head is one that the loader cannot read without our NMS."""
    path, _ = convert(SHAPES / "shapes.onnx", tmp_path, "--nms", "onnx")
    picture = SHAPES / "pictures/scene1.jpg"
    (result,) = YOLO(path, task="detect").predict(picture, verbose=False)
    np.testing.assert_allclose(
        [x["box"] for x in detect(path, picture)[0]["detections"]], result.boxes.xyxy, atol=1
    )
