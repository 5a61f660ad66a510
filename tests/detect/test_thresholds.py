"""`graft run --conf` below the threshold that the model was made with."""

import json

import numpy as np
import onnx
import pytest
import torch
import torchvision
from PIL import Image
from ultralytics.cfg import get_cfg
from ultralytics.engine.exporter import NMSModel

from helpers import exports, oracle
from helpers.engines import compile_model
from helpers.models import identity, random_head
from helpers.product import FORMS, convert, detect, graft, save, session

SIZE = (64, 96)
MADE_WITH = 0.6


def rows_from(path, file, conf, *options):
    (result,) = detect(path, file, "--conf", conf, *options)
    return np.array([[*x["box"], x["score"], x["class"]] for x in result["detections"]])


def assert_rows(actual, expected):
    assert (expected[:, 4] < MADE_WITH).sum() > 3
    np.testing.assert_allclose(actual, expected[:, :6], atol=2e-3)


@pytest.mark.parametrize("lowered", [False, True])
@pytest.mark.parametrize(
    "rules",
    [{}, {"agnostic": True}, {"multi_label": True}, {"multi_label": True, "top_k": 90}],
    ids=str,
)
@pytest.mark.parametrize("form", FORMS)
def test_our_forms(tmp_path, rng, form, rules, lowered):
    flags = [f"--{k.replace('_', '-')}{'' if v is True else f'={v}'}" for k, v in rules.items()]
    options = ["--head", "yolov5", "--nms", form, "--conf", MADE_WITH, "--no-verify", *flags]
    path, _ = convert(identity([1, 120, 8]), tmp_path / "a", *options)
    if lowered:
        path, _ = convert(path, tmp_path / "b", "--lower", "--no-verify")
    head = random_head(rng, "yolov5", 1, 120, 3)
    np.save(tmp_path / "a.npy", head)
    for conf in (0.01, 0):
        expected = oracle.detections(head[0], "yolov5", conf=conf, **rules)
        assert_rows(rows_from(path, tmp_path / "a.npy", conf), expected)


@pytest.mark.parametrize("form", ["onnx", "fused", "trt-efficient"])
def test_oriented_boxes_keep_their_iou_threshold(tmp_path, rng, form):
    head = np.hstack([random_head(rng, "yolov8", 1, 60, 2), rng.random((1, 1, 60), np.float32)])
    path, _ = convert(
        identity([1, 7, 60]), tmp_path, "--head", "obb", "--nms", form, "--conf", MADE_WITH
    )
    np.save(tmp_path / "a.npy", head)
    expected = oracle.detections(head[0], "yolov8", conf=0.01, extras=1, rotated=True)
    assert_rows(
        np.hstack([expected[:, :4], rows_from(path, tmp_path / "a.npy", 0.01)[:, 4:]]), expected
    )


@pytest.fixture
def photo(tmp_path, rng):
    pixels = rng.integers(256, size=(*SIZE, 3), dtype=np.uint8)
    Image.fromarray(pixels).save(tmp_path / "a.png")
    return tmp_path / "a.png", oracle.letterbox(pixels, SIZE)[None]


def inside_the_photo(rows):
    rows = rows[np.argsort(-rows[:, 4], kind="stable")]
    rows[:, :4] = rows[:, :4].clip(0, SIZE[::-1] * 2)
    return rows


@pytest.mark.parametrize("form", FORMS)
def test_compiled_models(tmp_path, photo, form):
    original = exports.export(exports.AnchorHead(), SIZE)
    path, _ = convert(original, tmp_path, "--nms", form, "--conf", MADE_WITH)
    head = session(original)(photo[1])[0][0]
    expected = inside_the_photo(oracle.detections(head, "yolov5", conf=0.01))
    assert_rows(rows_from(compile_model(path, tmp_path, "cpu")[0], photo[0], 0.01), expected)
    if form != "trt-efficient":
        return
    compiled, _ = compile_model(path, tmp_path, "tensorrt-10")
    assert_rows(rows_from(compiled, photo[0], 0.01, "--provider", "cpu"), expected)
    plain, _ = convert(compiled, tmp_path / "plain", "--lower")
    assert_rows(rows_from(plain, photo[0], 0.01), expected)


class Filtered(exports.DistanceHead):
    """The ways in which export scripts apply a threshold."""

    def __init__(self, way, conf):
        super().__init__("corners")
        self.way, self.conf = way, conf

    def forward(self, images):
        rows = super().forward(images)[0]
        scores, labels = rows[:, 4:].max(1)
        boxes, passes = rows[:, :4], scores > self.conf
        if self.way == "on logits":
            logits = (scores / (1 - scores)).log()
            passes = logits >= float(np.log(self.conf / (1 - self.conf)))
            boxes, scores, labels = boxes[passes], logits[passes].sigmoid(), labels[passes]
        elif self.way in ("before nms", "with a least size"):
            if self.way == "with a least size":
                passes = passes & ((boxes[:, 2] - boxes[:, 0]) / 96 > 0.3)
            boxes, scores, labels = boxes[passes], scores[passes], labels[passes]
        elif self.way == "on another column":
            scores = scores * (rows[:, 5] > self.conf)
        elif self.way == "on the boxes":
            scores = scores * (boxes > self.conf).float().amax(1)
        elif self.way == "without nms":
            scores = scores * passes
        if self.way != "without nms":
            kept = torchvision.ops.nms(boxes, scores, 0.7)
            if self.way == "after nms":
                kept = kept[scores[kept] > self.conf]
            boxes, scores, labels = boxes[kept], scores[kept], labels[kept]
        return torch.cat([boxes, scores[:, None], labels[:, None].float()], 1)[None]


def in_pytorch(way, conf, image):
    with torch.no_grad():
        rows = Filtered(way, conf)(torch.tensor(image))[0].numpy()
    return inside_the_photo(rows[rows[:, 4] > conf])


@pytest.mark.parametrize(
    "way", ["before nms", "after nms", "without nms", "on logits", "with a least size"]
)
def test_other_exporters(tmp_path, photo, way):
    path = save(exports.export(Filtered(way, 0.8), SIZE, opset=13), tmp_path / "m.onnx")
    expected = in_pytorch(way, 0.1, photo[1])
    assert len(expected) > len(in_pytorch(way, 0.8, photo[1])) + 3
    np.testing.assert_allclose(rows_from(path, photo[0], 0.1), expected, atol=2e-3)


@pytest.mark.parametrize("options", [[], ["--no-verify"]])
@pytest.mark.parametrize("way", ["before nms", "after nms", "without nms", "on logits"])
def test_other_exporters_in_the_cpu_engine(tmp_path, photo, way, options):
    model = exports.export(Filtered(way, 0.8), SIZE, opset=13)
    path, report = compile_model(model, tmp_path, "cpu", "--min-subgraph-size", 1, *options)
    assert report["engines"]
    expected = in_pytorch(way, 0.1, photo[1])
    np.testing.assert_allclose(rows_from(path, photo[0], 0.1), expected, atol=2e-3)


@pytest.mark.parametrize("stored", ["as it is", "in a cast", "computed"])
def test_the_threshold_of_a_standard_nms(tmp_path, photo, stored):
    model = exports.export(Filtered("in nms", 0), SIZE, opset=13)
    nms = next(x for x in model.graph.node if x.op_type == "NonMaxSuppression")
    nms.input.append("limit" if stored == "as it is" else "made")
    value = {"in a cast": np.float64([0.8]), "computed": np.float32([0.64])}
    limit = onnx.numpy_helper.from_array(value.get(stored, np.float32([0.8])), "limit")
    model.graph.initializer.append(limit)
    if stored == "in a cast":
        model.graph.node.insert(0, onnx.helper.make_node("Cast", ["limit"], ["made"], to=1))
    elif stored == "computed":
        model.graph.node.insert(0, onnx.helper.make_node("Sqrt", ["limit"], ["made"]))
    path = save(model, tmp_path / "m.onnx")
    assert min(x["score"] for x in detect(path, photo[0])[0]["detections"]) > 0.8
    expected = in_pytorch("in nms", 0.1, photo[1])
    np.testing.assert_allclose(rows_from(path, photo[0], 0.1), expected, atol=2e-3)


def test_an_ultralytics_export_with_nms(tmp_path, photo):
    path = save(exports.ultralytics_with_nms(1, dynamic=False), tmp_path / "m.onnx")
    network = exports.ultralytics("yolov8n.yaml")
    network.task = "detect"
    settings = get_cfg(overrides={"format": "onnx", "conf": 0.05, "iou": 0.45, "max_det": 30})
    with torch.no_grad():
        rows = NMSModel(network, settings).eval()(torch.tensor(photo[1]))[0].numpy()
    expected = inside_the_photo(rows[rows[:, 4] > 0])
    assert expected[-1, 4] < 0.25
    np.testing.assert_allclose(rows_from(path, photo[0], 0.05), expected, atol=2e-3)


def test_nms_in_a_loop_over_the_images(tmp_path, photo):
    model = exports.export(Filtered("before nms", 0.8), SIZE, opset=13)
    model.graph.output[0].type.tensor_type.shape.dim[0].dim_value = 1
    path, report = convert(model, tmp_path, "--dynamic-batch")
    assert report["looped_nodes"] > 0
    expected = in_pytorch("before nms", 0.1, photo[1])
    np.testing.assert_allclose(rows_from(path, photo[0], 0.1), expected, atol=2e-3)


@pytest.mark.parametrize("way", ["on another column", "on the boxes"])
def test_a_comparison_that_may_be_no_threshold_is_refused(tmp_path, photo, way):
    path = save(exports.export(Filtered(way, 0.5), SIZE), tmp_path / "m.onnx")
    assert "has a threshold of 0.5" in graft("run", path, photo[0], "--conf", 0.1, status=2).stderr
    assert detect(path, photo[0], "--conf", 0.5)[0]["detections"]


def test_a_plugin_of_others_without_its_attribute(tmp_path, rng):
    path, _ = convert(
        identity([1, 7, 60]),
        tmp_path,
        "--head",
        "yolov8",
        "--nms",
        "trt-efficient",
        "--multi-label",
    )
    model = onnx.load(path)
    model.ClearField("metadata_props")
    attributes = model.graph.node[-1].attribute
    attributes.remove(next(x for x in attributes if x.name == "score_threshold"))
    head = random_head(rng, "yolov8", 1, 60, 3)
    np.save(tmp_path / "a.npy", head)
    expected = oracle.detections(head[0], "yolov8", conf=0.01, multi_label=True)
    assert_rows(rows_from(save(model, path), tmp_path / "a.npy", 0.01), expected)


def test_yolox_on_a_photo(tmp_path, corpus):
    original, file = corpus / "onnx/yolox_nano.onnx", corpus / "images/astronaut.png"
    path, _ = convert(original, tmp_path, "--nms", "onnx")
    image = oracle.letterbox(np.asarray(Image.open(file).convert("RGB")), (416, 416), yolox=True)
    head = session(original)(image[None])[0][0]
    expected = oracle.detections(head, "yolox", oracle.yolox_grid((416, 416)), conf=0.001)
    result = json.loads(graft("run", path, file, "--conf", 0.001, "--json").stdout)
    assert len(expected) > 10
    np.testing.assert_allclose(
        [x["score"] for x in result["detections"]], expected[:, 4], atol=1e-5
    )
