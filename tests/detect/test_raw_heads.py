"""Heads that Graft decodes. Each network also has the decoding that its authors run after it."""

import numpy as np
import onnx
import pytest
import torch
from torch import nn
from torchvision.ops import box_convert

from helpers import exports, oracle
from helpers.exports import CLASSES, Pyramid
from helpers.product import FORMS, convert, refusal, rows_of, session

SIZE = (64, 96)
ANCHORS = torch.tensor(
    [[10.0, 13, 16, 30, 33, 23], [30, 61, 62, 45, 59, 119], [116, 90, 156, 198, 373, 326]]
)


def centres(corners):
    return box_convert(corners, "xyxy", "cxcywh")


def sides(images):
    return torch.tensor([images.shape[3], images.shape[2]] * 2).float()


class RawYolov5(Pyramid):
    kind, options = "yolov5-raw", ("--anchors", "yolov5")

    def __init__(self, merged=False):
        super().__init__([3 * (5 + CLASSES)])
        self.merged = merged

    def forward(self, images):
        maps = [layers[0](images) for layers in self.levels]
        return [x.sigmoid() for x in maps[::-1]] if self.merged else [self.parted(x) for x in maps]

    @staticmethod
    def parted(x):
        return x.view(x.shape[0], 3, 5 + CLASSES, *x.shape[2:]).permute(0, 1, 3, 4, 2)

    def decoded(self, images):
        rows = []
        for (stride, grid, (x,)), anchors in zip(self.maps(images), ANCHORS, strict=True):
            y = self.parted(x).sigmoid()
            xy, wh = (
                (y[..., :2] * 2 - 0.5 + grid) * stride,
                (y[..., 2:4] * 2) ** 2 * anchors.view(3, 1, 1, 2),
            )
            rows.append(torch.cat([xy, wh, y[..., 4:5] * y[..., 5:]], -1).flatten(1, 3))
        return torch.cat(rows, 1)


class RawYolov8(nn.Module):
    """Ultralytics' own head, cut before its decoding."""

    kind = "yolov8-raw"

    def __init__(self, config):
        super().__init__()
        self.model = exports.ultralytics(config)

    def forward(self, images):
        head, features = self.model.model[-1], []
        hook = head.register_forward_pre_hook(lambda _, inputs: features.extend(inputs[0]))
        self.model(images)
        hook.remove()
        branches = [head.cv2, head.cv3, *([head.cv4] if hasattr(head, "cv4") else [])]
        maps = [torch.cat([branch[i](x) for branch in branches], 1) for i, x in enumerate(features)]
        return maps + ([head.proto(features[0])] if hasattr(head, "proto") else [])

    def decoded(self, images):
        result = self.model(images)
        return (result[0] if isinstance(result, tuple) else result).transpose(1, 2)


class NanoDet(Pyramid):
    def __init__(self, plus=False, classes=CLASSES):
        super().__init__([classes, 32])
        self.plus, self.kind = plus, "nanodet-plus" if plus else "nanodet"

    def forward(self, images):
        levels = [
            [layer(images).flatten(2).transpose(1, 2) for layer in layers] for layers in self.levels
        ]
        scores, bins = [x.sigmoid() for x, _ in levels], [x for _, x in levels]
        return (
            torch.cat([torch.cat(scores, 1), torch.cat(bins, 1)], 2) if self.plus else bins + scores
        )

    def decoded(self, images):
        rows = []
        for stride, grid, (scores, bins) in self.maps(images):
            reach = bins.permute(0, 2, 3, 1).unflatten(3, (4, 8)).softmax(4) @ torch.arange(8.0)
            point = grid + (0 if self.plus else 0.5)
            corners = torch.cat([point - reach[..., :2], point + reach[..., 2:]], 3) * stride
            rows.append(
                torch.cat([centres(corners), scores.sigmoid().permute(0, 2, 3, 1)], 3).flatten(1, 2)
            )
        return torch.cat(rows, 1)


class TwoOutputs(Pyramid):
    def __init__(self, kind, classes=CLASSES):
        super().__init__([4, classes + kind.startswith("ssd")])
        self.kind, self.normalised = kind, kind in ("ssd", "yolov4")

    def parts(self, images):
        boxes, scores = [], []
        for stride, grid, (box, score) in self.maps(images):
            reach = box.permute(0, 2, 3, 1).sigmoid() * 3
            boxes.append(
                (torch.cat([grid - reach[..., :2], grid + reach[..., 2:]], 3) * stride).flatten(
                    1, 2
                )
            )
            scores.append(score.flatten(2).transpose(1, 2))
        logits = torch.cat(scores, 1)
        return torch.cat(boxes, 1), logits.softmax(2) if self.kind.startswith(
            "ssd"
        ) else logits.sigmoid()

    def forward(self, images):
        boxes, scores = self.parts(images)
        boxes = boxes / sides(images) if self.normalised else boxes
        boxes = boxes.unsqueeze(2) if self.kind == "yolov4" else boxes
        return scores.transpose(1, 2) if self.kind == "ppyoloe" else scores, boxes

    def decoded(self, images):
        boxes, scores = self.parts(images)
        return torch.cat([centres(boxes), scores[..., int(self.kind.startswith("ssd")) :]], 2)


class FastestDet(Pyramid):
    kind = "fastestdet"

    def __init__(self):
        super().__init__([1, 4, CLASSES], strides=[16])

    def forward(self, images):
        objectness, box, scores = (layer(images) for layer in self.levels[0])
        return torch.cat([objectness.sigmoid(), box, scores.softmax(1)], 1)

    def decoded(self, images):
        ((_, grid, _),) = self.maps(images)
        y = self(images).permute(0, 2, 3, 1)
        boxes = torch.cat(
            [(y[..., 1:3].tanh() + grid) * 16, y[..., 3:5].sigmoid() * sides(images)[:2]], 3
        )
        return torch.cat([boxes, y[..., :1] ** 0.6 * y[..., 5:] ** 0.4], 3).flatten(1, 2)


class BlazeFace(nn.Module):
    kind, size = "blazeface", (128, 128)

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.levels = nn.ModuleList([nn.Conv2d(3, 2 * 17, 8, 8), nn.Conv2d(3, 6 * 17, 16, 16)])

    def forward(self, images):
        levels = [
            layer(images).permute(0, 2, 3, 1).reshape(images.shape[0], -1, 17)
            for layer in self.levels
        ]
        return [x[..., :1] * 8 - 3 for x in levels] + [x[..., 1:] * 9 + 20 for x in levels]

    def decoded(self, images):
        outputs = self(images)
        anchors = [
            [(x + 0.5) * s, (y + 0.5) * s]
            for s, n in ((8, 2), (16, 6))
            for y in range(128 // s)
            for x in range(128 // s)
            for _ in range(n)
        ]
        offsets = torch.tensor(anchors).repeat(1, 8) * torch.tensor([1, 1, 0, 0] + [1] * 12)
        placed = torch.cat(outputs[2:], 1) + offsets
        return torch.cat([placed[..., :4], torch.cat(outputs[:2], 1).sigmoid(), placed[..., 4:]], 2)


# The network, and the numbers after its scores.
NETWORKS = {
    "yolov5": (RawYolov5, 0),
    "yolov5 merged": (lambda: RawYolov5(merged=True), 0),
    "yolov8": (lambda: RawYolov8("yolov8n.yaml"), 0),
    "yolov8 seg": (lambda: RawYolov8("yolov8n-seg.yaml"), 32),
    "yolov8 pose": (lambda: RawYolov8("yolov8n-pose.yaml"), 51),
    "yolov8 obb": (lambda: RawYolov8("yolov8n-obb.yaml"), 1),
    "nanodet": (NanoDet, 0),
    "nanodet of 32 classes": (lambda: NanoDet(classes=32), 0),
    "nanodet-plus": (lambda: NanoDet(plus=True), 0),
    "yolo-nas": (lambda: TwoOutputs("yolo-nas"), 0),
    "yolo-nas of 4 classes": (lambda: TwoOutputs("yolo-nas", 4), 0),
    "ppyoloe": (lambda: TwoOutputs("ppyoloe"), 0),
    "yolov4": (lambda: TwoOutputs("yolov4"), 0),
    "ssd": (lambda: TwoOutputs("ssd"), 0),
    "ssd-pixels": (lambda: TwoOutputs("ssd-pixels", 3), 0),
    "fastestdet": (FastestDet, 0),
    "blazeface": (BlazeFace, 12),
}


def assert_decoded(network, path, images, extras):
    outputs = session(path)(images)
    with torch.no_grad():
        heads = network.decoded(torch.tensor(images)).numpy()
    for head, rows in zip(heads, rows_of(outputs[:-1] if extras == 32 else outputs), strict=True):
        expected = oracle.detections(head, "centres", extras=extras, rotated=extras == 1)
        assert len(expected) > 2
        assert rows.shape == expected.shape
        # PyTorch rounds otherwise than ORT, so rows of nearly one score may change places.
        apart = np.abs(rows[:, None] - expected[None]).max(2)
        assert max(apart.min(0).max(), apart.min(1).max()) < 0.02


@pytest.mark.parametrize("name", NETWORKS)
def test_it_is_recognised_and_decoded_as_its_authors_do(tmp_path, rng, name):
    network, extras = NETWORKS[name][0]().eval(), NETWORKS[name][1]
    size = getattr(network, "size", SIZE)
    model = exports.export(network, size, opset=11)
    images = rng.random((2, 3, *size), np.float32)
    for form in FORMS[: 3 if extras == 1 else 4]:
        path, report = convert(
            model, tmp_path, "--dynamic-batch", "--nms", form, *getattr(network, "options", ())
        )
        assert report["head"] == network.kind
        assert_decoded(network, path, images, extras)


@pytest.mark.parametrize("name", ["yolov5", "nanodet", "fastestdet"])
def test_an_open_size_gets_its_grid_at_run_time(tmp_path, rng, name):
    network = NETWORKS[name][0]().eval()
    model = exports.export(network, SIZE, opset=11, dynamic={2: "h", 3: "w"})
    path, _ = convert(
        model, tmp_path, "--dynamic-batch", "--nms", "fused", *getattr(network, "options", ())
    )
    for size in ((32, 128), (96, 64)):
        assert_decoded(network, path, rng.random((2, 3, *size), np.float32), 0)


def test_anchors_are_asked_for_and_read_from_a_model_s_yaml(tmp_path):
    model = exports.export(RawYolov5(), SIZE)
    assert "--anchors" in refusal(model, tmp_path, "--nms", "fused")
    assert "found:    4 numbers" in refusal(
        model, tmp_path, "--nms", "fused", "--anchors", "1,2,3,4"
    )
    lines = [f"  - {row.int().tolist()}  # P{i + 3}/{8 << i}" for i, row in enumerate(ANCHORS)]
    (tmp_path / "m.yaml").write_text("\n".join(["nc: 80", "anchors:", *lines]))
    named, _ = convert(model, tmp_path / "a", "--nms", "fused", "--anchors", "yolov5")
    read, _ = convert(model, tmp_path / "b", "--nms", "fused", "--anchors", tmp_path / "m.yaml")
    assert named.read_bytes() == read.read_bytes()


def test_picodet_is_nanodet_from_paddle(tmp_path, rng):
    network = NanoDet().eval()
    model = exports.export(network, SIZE, opset=11)
    model.producer_name = "PaddlePaddle"
    path, report = convert(model, tmp_path, "--dynamic-batch", "--nms", "fused")
    assert report["head"] == "picodet"
    assert '"channels":"rgb"' in {x.key: x.value for x in onnx.load(path).metadata_props}["graft"]
    assert_decoded(network, path, rng.random((2, 3, *SIZE), np.float32), 0)


def test_the_name_of_the_background_may_be_given(tmp_path):
    model = exports.export(TwoOutputs("ssd", 2), SIZE)
    path, _ = convert(model, tmp_path, "--nms", "fused", "--names", "BACKGROUND,cat,dog")
    assert {x.key: x.value for x in onnx.load(path).metadata_props}[
        "names"
    ] == "{0: 'cat', 1: 'dog'}"


def test_two_outputs_that_show_nothing_are_refused_with_the_candidates(tmp_path):
    text = """g (float[1,90,4] a, float[1,90,4] b) => (float[1,90,4] p, float[1,90,4] q) {
        p = Abs(a)\n q = Abs(b) }"""
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]>{text}')
    assert "yolo-nas" in refusal(model, tmp_path, "--nms", "onnx")
    assert "could both be the boxes" in refusal(
        model, tmp_path, "--nms", "onnx", "--head", "yolo-nas"
    )
    _, report = convert(
        model, tmp_path, "--nms", "onnx", "--head", "yolo-nas", "--head-tensor", "q,p"
    )
    assert report["classes"] == 4
