"""Files that each format version wrote keep working. They are never regenerated."""

import json

import cv2
import numpy as np
import onnx
import pytest
from PIL import Image

from helpers.product import FORMS, ROOT, convert, detect, graft

FILES = ROOT / "tests/formats"


@pytest.mark.parametrize("form", FORMS)
def test_version_1(tmp_path, form):
    """The network is a raw YOLOX head of one cell, with stride 8 and the corners [2,1,6,3]. Its
    objectness is 1, and its three scores are the means of its input's channels, over 255."""
    Image.new("RGB", (80, 40), (10, 20, 240)).save(tmp_path / "blue.png")
    (result,) = detect(FILES / f"v1-{form}.onnx", tmp_path / "blue.png")
    (found,) = result["detections"]
    assert (found["class"], found["name"], found["box"]) == (0, "blue", [20, 10, 60, 30])
    np.testing.assert_allclose(found["score"], (240 + 114) / 2 / 255, atol=1e-5)


@pytest.mark.parametrize("name", ["crop", "open"])
def test_version_2(tmp_path, rng, name):
    """The scores are a softmax of the means of its input's three channels."""
    picture = Image.fromarray(rng.integers(256, size=(12, 20, 3), dtype=np.uint8))
    picture.save(tmp_path / "a.png")
    if name == "crop":
        seen = np.asarray(picture.resize((16, 10), Image.Resampling.BICUBIC))[1:9, 4:12] / 51 - 2.5
    else:
        seen = (
            np.pad(cv2.resize(np.asarray(picture), None, fx=0.5, fy=0.5), [(0, 2), (0, 2), (0, 0)])
            / 255
        )
    (result,) = detect(FILES / f"v2-{name}.onnx", tmp_path / "a.png")
    powers = np.exp(seen.mean((0, 1)))
    scores = {x["class"]: x["score"] for x in result["classes"]}
    assert scores == pytest.approx(dict(enumerate(powers / powers.sum())), abs=1e-5)


def test_version_1_crops_before_it_resizes(tmp_path, rng):
    """Converting it again writes version 2, with the same meaning."""
    model = onnx.load(FILES / "v2-crop.onnx")
    old = {
        "placement": "crop",
        "crop": 0.5,
        "channels": "rgb",
        "pad": 0,
        "mean": [0] * 3,
        "std": [51] * 3,
    }
    onnx.helper.set_model_props(model, {"graft": json.dumps({"version": 1, "preprocess": old})})
    pixels = rng.integers(256, size=(30, 51, 3), dtype=np.uint8)
    Image.fromarray(pixels).save(tmp_path / "a.png")
    powers = np.exp(cv2.resize(pixels[7:22, 18:33], (8, 8)).mean((0, 1)) / 51)
    for file in convert(model, tmp_path)[0], tmp_path / "source.onnx":
        best = detect(file, tmp_path / "a.png")[0]["classes"][0]
        assert best["score"] == pytest.approx(powers.max() / powers.sum(), abs=1e-5)


@pytest.mark.parametrize(
    ("change", "message"), [({"version": 3}, "use a newer Graft"), ({"preprocess": 1}, "damaged")]
)
def test_metadata_that_cannot_be_read_is_refused(tmp_path, change, message):
    model = onnx.load(FILES / "v1-fused.onnx")
    entry = next(x for x in model.metadata_props if x.key == "graft")
    entry.value = json.dumps(json.loads(entry.value) | change)
    onnx.save(model, tmp_path / "m.onnx")
    assert message in graft("run", tmp_path / "m.onnx", tmp_path, status=2).stderr


@pytest.mark.parametrize(
    ("task", "extras", "key", "expected"),
    [
        ("pose", [1, 2, 0.5, 3, 4, 0.25], "keypoints", [[1, 2, 0.5], [3, 4, 0.25]]),
        ("obb", [0.5], "rotated_box", [50, 60, 20, 10, 0.5]),
    ],
)
def test_version_1_with_extras(tmp_path, task, extras, key, expected):
    head = np.float32([[50, 60, 20, 10, score, *extras] for score in (0.75, 0.5)]).T
    np.save(tmp_path / "head.npy", np.ascontiguousarray(head))
    (result,) = detect(ROOT / f"tests/formats/v1-fused-{task}.onnx", tmp_path / "head.npy")
    (found,) = result["detections"]
    assert (found["name"], found["score"], found[key]) == ("thing", 0.75, expected)


def test_version_1_of_the_ops_that_fuse_writes(host):
    """The map is [[1,2],[3,4]]. Each op reads its centre, and NMS gets one box twice."""
    x = np.float32([[[[1, 2], [3, 4]]]])
    *centres, kept = host.run(FILES / "v1-ops.onnx", {"x": x})
    assert [y.ravel().tolist() for y in centres] == [[2.5]] * 4
    assert kept.tolist() == [[0, 0, 1]]
