"""Face, palm and DETR heads. Each network also has the decoding that its authors run after it."""

import numpy as np
import pytest
import torch
from torch import nn
from torchvision.ops import box_convert

from helpers import exports
from helpers.product import FORMS, convert, detect, inspect, rows_of, session

SIZE = (64, 96)


def corners(centres):
    return box_convert(centres, "cxcywh", "xyxy")


class Tables(exports.Pyramid):
    size = SIZE

    def __init__(self, widths, per_cell):
        super().__init__([x * per_cell for x in widths])
        self.widths, self.per_cell = widths, per_cell

    def tables(self, images):
        """For each level its stride, the cell of each row, and its tables."""
        for stride, grid, maps in self.maps(images):
            tables = [
                x.permute(0, 2, 3, 1).reshape(x.shape[0], -1, n)
                for x, n in zip(maps, self.widths, strict=True)
            ]
            yield stride, grid.reshape(-1, 2).repeat_interleave(self.per_cell, 0), tables


class Scrfd(Tables):
    kind = "scrfd"

    def __init__(self, points=True, batch_axis=True):
        super().__init__([1, 4, 10], 2)
        self.points, self.batch_axis = points, batch_axis

    def forward(self, images):
        levels = [
            (s.sigmoid(), b.abs() + 0.5, k)[: 2 + self.points]
            for *_, (s, b, k) in self.tables(images)
        ]
        return [x if self.batch_axis else x.flatten(0, 1) for level in levels[::-1] for x in level]

    def decoded(self, images):
        rows = []
        for stride, cells, (score, box, points) in self.tables(images):
            reach = box.abs() + 0.5
            places = (
                torch.cat(
                    [cells - reach[..., :2], cells + reach[..., 2:], cells.repeat(1, 5) + points], 2
                )
                * stride
            )
            rows.append(
                torch.cat(
                    [
                        places[..., :4],
                        score.sigmoid(),
                        0 * score,
                        places[..., 4 : 4 + 10 * self.points],
                    ],
                    2,
                )
            )
        return torch.cat(rows, 1)


class YuNet(Tables):
    kind = "yunet"

    def __init__(self):
        super().__init__([1, 1, 4, 10], 1)

    def forward(self, images):
        levels = [(c.sigmoid(), o.sigmoid(), b, k) for *_, (c, o, b, k) in self.tables(images)]
        return [level[i] for i in range(4) for level in levels]

    def decoded(self, images):
        rows = []
        for stride, cells, (c, o, box, points) in self.tables(images):
            box = corners(torch.cat([cells + box[..., :2], box[..., 2:].exp()], 2) * stride)
            score = (c.sigmoid() * o.sigmoid()).sqrt()
            rows.append(
                torch.cat([box, score, 0 * score, (cells.repeat(1, 5) + points) * stride], 2)
            )
        return torch.cat(rows, 1)


class RetinaFace(Tables):
    kind = "retinaface"

    def __init__(self, order=None):
        super().__init__([4, 2, 10], 2)
        self.order = order

    def forward(self, images):
        box, score, points = (
            torch.cat(x, 1) for x in zip(*(x for *_, x in self.tables(images)), strict=True)
        )
        parts = box, score.softmax(2), points
        return torch.cat([parts[i] for i in self.order], 2) if self.order else parts[::-1]

    def decoded(self, images):
        rows = []
        for stride, cells, (box, score, points) in self.tables(images):
            side = torch.tensor({8: [16, 32], 16: [64, 128], 32: [256, 512]}[stride]).repeat(
                len(cells) // 2
            )[:, None]
            anchor = (cells + 0.5) * stride
            box = corners(
                torch.cat(
                    [anchor + 0.1 * side * box[..., :2], side * (0.2 * box[..., 2:]).exp()], 2
                )
            )
            score = score.softmax(2)[..., 1:]
            rows.append(
                torch.cat([box, score, 0 * score, anchor.repeat(1, 5) + 0.1 * side * points], 2)
            )
        return torch.cat(rows, 1)


class BlazePalm(nn.Module):
    kind, size = "blazepalm", (192, 192)

    def __init__(self):
        super().__init__()
        self.levels = nn.ModuleList(nn.Conv2d(3, 19 * n, s, s) for s, n in ((8, 2), (16, 6)))

    def forward(self, images):
        rows = torch.cat(
            [x(images).permute(0, 2, 3, 1).reshape(images.shape[0], -1, 19) for x in self.levels], 1
        )
        return rows[..., 1:].abs() * 20, rows[..., :1]

    def decoded(self, images):
        values, logits = self(images)
        anchors = torch.tensor(
            [
                [(x + 0.5) * s, (y + 0.5) * s]
                for s, n in ((8, 2), (16, 6))
                for y, x, _ in np.ndindex(192 // s, 192 // s, n)
            ]
        )
        box = corners(torch.cat([values[..., :2] + anchors, values[..., 2:4]], 2))
        return torch.cat(
            [box, logits.sigmoid(), 0 * logits, values[..., 4:] + anchors.repeat(1, 7)], 2
        )


class Detr(nn.Module):
    size = SIZE

    def __init__(self, kind, classes=5):
        super().__init__()
        self.kind = kind
        self.patches = nn.Conv2d(3, 16, 16, 16)
        self.classes, self.boxes = nn.Linear(16, classes), nn.Linear(16, 4)

    def forward(self, images):
        x = self.patches(images).flatten(2).transpose(1, 2) * 4
        x = x + (x @ x.transpose(1, 2)).softmax(2) @ x
        logits, boxes, reference = self.classes(x), self.boxes(x), x[..., :4]
        if self.kind == "rf-detr":
            return (boxes / 20).exp() * (reference / 9).sigmoid() * torch.tensor(
                [1, 1, 0.3, 0.3]
            ), logits
        return logits, (boxes if self.kind == "detr" else boxes + reference).sigmoid()

    def decoded(self, images):
        logits, boxes = self(images)[:: -1 if self.kind == "rf-detr" else 1]
        score, label = (
            logits.softmax(2)[..., :-1] if self.kind == "detr" else logits.sigmoid()
        ).max(2, True)
        return torch.cat([corners(boxes) * torch.tensor(SIZE[::-1] * 2), score, label], 2)


NETWORKS = {
    "scrfd": Scrfd,
    "scrfd without points": lambda: Scrfd(points=False),
    "scrfd without a batch axis": lambda: Scrfd(batch_axis=False),
    "yunet": YuNet,
    "retinaface": RetinaFace,
    "retinaface merged": lambda: RetinaFace((0, 1, 2)),
    "retinaface with scores last": lambda: RetinaFace((0, 2, 1)),
    "blazepalm": BlazePalm,
    "detr": lambda: Detr("detr"),
    "detr of three classes": lambda: Detr("detr", 4),
    "detr-sigmoid": lambda: Detr("detr-sigmoid"),
    "rf-detr": lambda: Detr("rf-detr"),
}


def assert_best_rows(network, file, images):
    with torch.no_grad():
        expected = network.decoded(images).numpy()
    for found, rows in zip(rows_of(session(file)(images.numpy())), expected, strict=True):
        best = rows[np.argsort(-rows[:, 4])[:10]]
        assert np.abs(found[None, :20] - best[:, None]).max(2).min(1).max() < 2e-3


@pytest.mark.parametrize("name", NETWORKS)
def test_found_by_shape_in_every_form(tmp_path, name):
    torch.manual_seed(0)
    network = NETWORKS[name]()
    model = exports.export(network, network.size, outputs=())
    assert inspect(model, tmp_path)["head"] == network.kind
    for form in FORMS:
        file, _ = convert(
            model, tmp_path, "--nms", form, "--iou", 1, "--conf", 0.1, "--dynamic-batch"
        )
        assert_best_rows(network, file, torch.rand(2, 3, *network.size))


@pytest.mark.parametrize("name", ["scrfd", "yunet", "retinaface"])
def test_an_open_size(tmp_path, name):
    torch.manual_seed(0)
    network = NETWORKS[name]()
    model = exports.export(network, SIZE, outputs=(), dynamic={2: "h", 3: "w"})
    file, _ = convert(model, tmp_path, "--nms", "onnx", "--iou", 1, "--conf", 0.1)
    assert_best_rows(network, file, torch.rand(1, 3, 160, 64))


@pytest.mark.parametrize(
    ("name", "box", "score"),
    [
        ("scrfd_500m_kps_640", [180.1, 60.2, 271.6, 179.7], 0.800),
        ("yunet_2023mar_640", [178.9, 63.2, 269.7, 174.1], 0.944),
        ("retinaface_mnet025_640", [178.0, 58.8, 273.0, 177.5], 1.000),
        ("blazepalm_128", [252.3, 227.5, 314.3, 289.6], 0.882),
        ("palm_lite_192_nchw", [254.2, 231.5, 308.6, 286.0], 0.886),
    ],
)
def test_public_models_give_the_boxes_of_their_own_decoders(corpus, tmp_path, name, box, score):
    is_palm = "palm" in name
    picture = corpus / (
        "labelled/coco/images/000000000110.jpg" if is_palm else "images/astronaut.png"
    )
    model = corpus / f"heads/{name}.onnx"
    for file in model, convert(model, tmp_path, "--nms", "trt-efficient", "--dynamic-batch")[0]:
        (result,) = detect(file, picture)
        best = result["detections"][0]
        np.testing.assert_allclose(best["box"], box, atol=0.15)
        assert best["score"] == pytest.approx(score, abs=0.002)
        assert len(best["keypoints"]) == (7 if is_palm else 5)
        assert is_palm or len(result["detections"]) == 1
