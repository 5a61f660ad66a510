"""Values that no head of a kind can have rule that kind out."""

import json
import re

import numpy as np
import pytest
import torch
from PIL import Image

from helpers import exports
from helpers.models import parse
from helpers.product import convert, detect, graft, inspect, refusal, save

SIZE = (64, 96)


class Queries(exports.Pyramid):
    """Scores and boxes in two outputs or in one. DETR has logits, and centres from 0 to 1."""

    def __init__(self, scores, boxes, joined=False):
        super().__init__([7, 4], strides=(8,))
        self.forms, self.joined = (scores, boxes), joined

    def forward(self, images):
        ((*_, maps),) = self.maps(images)
        logits, raw = (x.flatten(2).transpose(1, 2) for x in maps)
        scores = logits * 5 if self.forms[0] == "logits" else 1 / (1 + (-logits).exp())
        centres, sizes = 0.3 + raw[..., :2].sigmoid() / 2, raw[..., 2:].sigmoid() / 5
        boxes = {
            "centres": torch.cat([centres, sizes], 2),
            "corners": torch.cat([centres - sizes, centres + sizes], 2),
            "pixels": torch.cat([centres - sizes, centres + sizes], 2) * 64,
            "negative": torch.cat([centres, -sizes], 2) * 64,
        }[self.forms[1]]
        return torch.cat([boxes, scores], 2) if self.joined else (scores, boxes)


def exported(scores, boxes, joined=False):
    names = ["output0"] if joined else ["logits", "pred_boxes"]
    return exports.export(Queries(scores, boxes, joined), SIZE, outputs=names)


@pytest.fixture
def photo(tmp_path, rng):
    Image.fromarray(rng.integers(256, size=(*SIZE, 3), dtype="uint8")).save(tmp_path / "a.png")
    return tmp_path / "a.png"


@pytest.mark.parametrize(
    ("model", "kind", "found"),
    [
        (("logits", "centres"), "ssd", "a score of"),
        (("scores", "centres"), "ssd", "96 of 96 boxes inside out"),
        (("scores", "pixels"), "ssd", "boxes in pixels"),
        (("scores", "centres"), "detr", "not logits"),
        (("logits", "pixels"), "detr-sigmoid", "boxes in pixels"),
        (("logits", "pixels", True), "corners", "a score of"),
        (("logits", "pixels", True), "yolov5", "a score of"),
        (("scores", "negative", True), "centres", "inside out"),
        (("scores", "pixels", True), "rtdetr", "boxes in pixels"),
    ],
    ids=str,
)
@pytest.mark.parametrize("options", [[], ["--nms", "fused", "--no-verify"]], ids=str)
def test_convert_refuses(tmp_path, model, kind, found, options):
    message = refusal(exported(*model), tmp_path, "--head", kind, *options)
    assert f"cannot be a head of the kind {kind}" in message
    assert found in message


def test_only_kinds_with_logits_are_suggested_for_logits(tmp_path, photo):
    path = save(exported("logits", "centres"), tmp_path / "detr.onnx")
    for message in (
        graft("run", path, photo, status=2).stderr,
        refusal(path, tmp_path, "--head", "ssd"),
    ):
        kinds = re.findall(r"([\w-]+) \(\d+ classes\)", message)
        assert kinds == ["detr", "detr-sigmoid", "rf-detr"]


@pytest.mark.parametrize(
    ("boxes", "kinds"), [("corners", ["yolov4", "ssd"]), ("pixels", ["yolo-nas", "ssd-pixels"])]
)
def test_what_is_suggested_works(tmp_path, photo, boxes, kinds):
    model = exported("scores", boxes)
    message = inspect(model, tmp_path)["findings"]["ambiguous-head"]["message"]
    assert re.findall(r"([\w-]+) \(\d+ classes\)", message) == kinds
    assert message.split("; ", 1)[1] in refusal(model, tmp_path, "--head", "yolov8")
    for kind in kinds:
        path, _ = convert(model, tmp_path, "--head", kind)
        assert detect(path, photo)[0]["detections"]


@pytest.mark.parametrize(
    ("scores", "boxes", "found"),
    [("logits", "corners", "a score of"), ("scores", "centres", "inside out")],
)
def test_run_refuses_a_wrong_head_that_a_file_has_stored(tmp_path, photo, scores, boxes, found):
    preprocess = {"placement": "stretch", "channels": "rgb", "pad": 0}
    preprocess |= {"mean": [0] * 3, "std": [255] * 3}
    settings = json.dumps({"version": 1, "preprocess": preprocess, "head": "ssd"})
    path = save(exports.with_metadata(exported(scores, boxes), graft=settings), tmp_path / "m.onnx")
    done = graft("run", path, photo, status=2)
    assert found in done.stderr
    assert done.stdout == ""
    assert found in refusal(path, tmp_path, "--nms", "onnx")


def test_final_rows_are_refuted_too(tmp_path):
    model = parse(
        "g (float[1,3,2,2] x) => (float[1,2,6] y) { a = Reshape(x, shape)\n y = Mul(a, row) }",
        shape=[1, 2, 6],
        row=np.float32([0, 0, 9, 9, 12.9, 1]),
    )
    assert "cannot be a head of the kind rows" in refusal(model, tmp_path, "--head", "rows")


def test_a_kind_that_lacks_an_option_is_suggested_with_it(tmp_path):
    model = parse(
        "g (float[1,3,16,16] x) => (float[1,12,64] y) { a = Reshape(x, shape)\n y = Mul(a, gain) }",
        shape=[1, 12, 64],
        gain=np.float32([[9]] * 4 + [[0.5]] * 2 + [[9]] * 6),
    )
    assert refusal(model, tmp_path, "--nms", "onnx").endswith(
        "fit yolov8-pose (with --keypoints)\n"
    )
    assert (
        convert(model, tmp_path, "--head", "yolov8-pose", "--keypoints", "3x2")[1]["classes"] == 2
    )
