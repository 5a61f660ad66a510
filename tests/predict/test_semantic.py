"""Semantic segmentation and matting, beside PyTorch's resizing and NumPy's counting."""

import json

import numpy as np
import pytest
import torch
from PIL import Image
from pycocotools import mask as masks
from torch import nn

from helpers import exports
from helpers.product import convert, detect, graft, inspect, save

SIZE = (48, 64)
ENDS = {
    "logits": lambda x: x,
    "softmax": lambda x: x.softmax(1),
    "channels last": lambda x: x.softmax(1).permute(0, 2, 3, 1),
    "classes": lambda x: x.argmax(1),
    "matte": lambda x: x[:, :1].sigmoid(),
}


class Segmenter(nn.Module):
    def __init__(self, end="logits", seed=0):
        super().__init__()
        torch.manual_seed(seed)
        self.layer, self.end = nn.Conv2d(3, 5, 4, 4, bias=False), ENDS[end]

    def forward(self, images):
        return self.end(self.layer(8 * images - 4))


def stored(network, folder):
    return convert(exports.export(network, SIZE), folder, "--preprocess", "stretch")[0]


def photo(file, rng):
    """Twice the network's size, and what the network gets of it."""
    small = rng.integers(256, size=(*SIZE, 3), dtype="uint8")
    Image.fromarray(small.repeat(2, 0).repeat(2, 1)).save(file)
    return torch.tensor(small).permute(2, 0, 1)[None] / 255


def enlarged(scores, mode="bilinear"):
    return nn.functional.interpolate(scores.detach(), [2 * x for x in SIZE], mode=mode)[0].numpy()


def classes_of(result):
    return sum(
        x["class"] * masks.decode(masks.frPyObjects(x["mask"], *x["mask"]["size"]))
        for x in result["detections"]
    )


@pytest.mark.parametrize("end", ENDS)
def test_each_kind_of_map(tmp_path, rng, end):
    network = Segmenter(end)
    model = stored(network, tmp_path)
    report = inspect(model, tmp_path)
    assert (report["head"], report["classes"]) == ("semantic", 2 if end == "matte" else 5)
    scores = network(photo(tmp_path / "a.png", rng))
    (result,) = detect(model, tmp_path / "a.png", "--draw", tmp_path / "out")
    if end == "classes":
        expected = enlarged(scores[None].float(), "nearest")[0]
    elif end == "matte":
        alpha = enlarged(scores)[0, ..., None]
        expected = alpha[..., 0] > 0.5
        on_white = alpha * Image.open(tmp_path / "a.png") + (1 - alpha) * 255
        np.testing.assert_allclose(Image.open(tmp_path / "out/a.png"), on_white, atol=1.01)
    else:
        expected = enlarged(scores.permute(0, 3, 1, 2) if "last" in end else scores).argmax(0)
    assert (classes_of(result) != expected).sum() <= 2
    assert [x["class"] for x in result["detections"]] == np.unique(expected).tolist()
    assert all(0.2 < x["score"] <= 1 for x in result["detections"])


def test_a_restored_picture_is_no_segmentation(tmp_path):
    model = save(exports.export(nn.Conv2d(3, 3, 3, padding=1), SIZE), tmp_path / "m.onnx")
    Image.new("RGB", (8, 8)).save(tmp_path / "a.png")
    assert (
        "semantic"
        in graft("run", model, tmp_path / "a.png", "--preprocess", "stretch", status=2).stderr
    )
    assert detect(
        convert(model, tmp_path, "--head", "semantic", "--preprocess", "stretch")[0],
        tmp_path / "a.png",
    )


@pytest.fixture
def data(tmp_path, rng):
    """Masks that mostly agree with the first network, and that network's classes."""
    pairs = []
    for folder in "images", "masks":
        (tmp_path / "data" / folder).mkdir(parents=True)
    for i in range(6):
        found = enlarged(Segmenter()(photo(tmp_path / f"data/images/{i} a.png", rng))).argmax(0)
        truth = np.where(rng.random(found.shape) < 0.2, rng.choice([0, 3, 255], found.shape), found)
        mask = Image.fromarray(truth.astype("uint8"))
        if i % 2:
            mask.putpalette(rng.integers(256, size=768, dtype="uint8").tobytes())
        mask.save(tmp_path / f"data/masks/{i} a.png")
        pairs.append((truth, found))
    return tmp_path / "data", *np.array(pairs).swapaxes(0, 1)


def test_mean_iou(tmp_path, data):
    folder, truth, found = data
    models = [stored(Segmenter(seed=x), tmp_path / f"m{x}") for x in (0, 1)]
    truth, found = truth[truth != 255], found[truth != 255]
    ious = [
        ((truth == c) & (found == c)).sum() / ((truth == c) | (found == c)).sum() for c in range(5)
    ]
    (folder / "list.txt").write_text(
        "".join(f"images\\{i} a.png masks/{i} a.png\r\n" for i in range(6))
    )
    for path in folder, folder / "list.txt":
        first, second = json.loads(graft("eval", *models, "--data", path, "--json").stdout)[
            "models"
        ]
        assert first["metrics"] == pytest.approx(
            {"miou": np.mean(ious), "pixel_accuracy": (truth == found).mean()}, abs=1e-4
        )
        assert [x["metrics"]["miou"] for x in first["classes"]] == pytest.approx(ious, abs=1e-3)
        assert second["differences"]["miou"]["high"] < -0.3
    options = (
        "--precision",
        "int8",
        "--sample",
        folder / "images",
        "--data",
        folder,
        "--max-drop",
        0.1,
    )
    accuracy = json.loads(
        graft("compile", models[0], "-o", tmp_path / "q.onnx", *options, "--json").stdout
    )["accuracy"]
    assert (accuracy["metric"], accuracy["before"]) == ("miou", first["metrics"]["miou"])


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        (Image.new("L", (128, 96), 9), "has the class 9"),
        (Image.new("L", (64, 48)), "has 64x48 pixels"),
        (Image.new("RGB", (128, 96), "red"), "it has colours"),
    ],
)
def test_bad_masks_are_refused(tmp_path, data, mask, message):
    mask.save(data[0] / "masks/3 a.png")
    text = graft("eval", stored(Segmenter(), tmp_path), "--data", data[0], status=2).stderr
    assert message in text
    assert "3 a.png" in text


@pytest.mark.parametrize("white", [1, 255])
def test_black_and_white_masks(tmp_path, rng, white):
    for folder in "images", "masks":
        (tmp_path / folder).mkdir()
    alpha = enlarged(Segmenter("matte")(photo(tmp_path / "images/a.png", rng)))[0]
    Image.fromarray((white * (alpha > 0.5)).astype("uint8")).save(tmp_path / "masks/a.png")
    report = json.loads(
        graft("eval", stored(Segmenter("matte"), tmp_path), "--data", tmp_path, "--json").stdout
    )
    assert report["models"][0]["metrics"]["miou"] > 0.999
    assert len(report["models"][0]["classes"]) == 2
