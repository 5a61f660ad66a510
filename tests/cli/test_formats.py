"""Files that each format version wrote keep working. They are never regenerated."""

import json

import numpy as np
import onnx
import pytest
from PIL import Image

from helpers.product import FORMS, ROOT, detect, graft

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


@pytest.mark.parametrize(
    ("change", "message"), [({"version": 2}, "use a newer Graft"), ({"preprocess": 1}, "damaged")]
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
