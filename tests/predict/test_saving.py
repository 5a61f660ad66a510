"""What `graft run` saves, as Ultralytics, pycocotools and NumPy read it."""

import json
import shutil

import cv2
import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as masks
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from ultralytics.data.converter import coco80_to_coco91_class
from ultralytics.data.utils import verify_image_label
from ultralytics.utils.ops import xywhn2xyxy, xywhr2xyxyxyxy

from helpers import exports
from helpers.installed import PICTURES
from helpers.models import parse
from helpers.product import BUILD, SHAPES, detect, graft, save, session

PICTURE = PICTURES / "scene1.jpg"


@pytest.mark.parametrize("task", ["", "-seg", "-pose", "-obb"])
def test_labels_and_results_of_each_task(tmp_path, task):
    model = save(
        exports.export(exports.ultralytics(f"yolov8n{task}.yaml"), outputs=()), tmp_path / "m.onnx"
    )
    graft(
        "convert",
        model,
        "-o",
        model,
        "--nms",
        "fused",
        "--conf",
        1e-4,
        "--max-det",
        6,
        "--no-verify",
    )
    shutil.copy(PICTURE, tmp_path / "0042.jpg")
    (result,) = detect(
        model, tmp_path / "0042.jpg", "--save-txt", tmp_path, "--save-coco", tmp_path / "r.json"
    )
    width, height = Image.open(PICTURE).size
    found = [x for x in result["detections"] if len(x.get("mask", {}).get("counts", "..")) > 1]
    points = len(found[0].get("keypoints", ()))
    _, rows, _, outlines, keypoints, *_, broken, message = verify_image_label(
        (
            str(tmp_path / "0042.jpg"),
            str(tmp_path / "0042.txt"),
            "",
            points > 0,
            exports.CLASSES,
            points,
            3,
            False,
        )
    )
    assert (broken, len(rows)) == (0, len(found)), message
    assert rows[:, 0].tolist() == [x["class"] for x in found]
    for i, one in enumerate(found):
        if task == "-seg":
            mask = masks.decode(masks.frPyObjects(one["mask"], height, width))
            # At four times the size, the outline's own pixels are not those at the centres.
            outline = np.round(outlines[i] * [width, height] * 4).astype("int32")
            filled = cv2.fillPoly(np.zeros((4 * height, 4 * width), "uint8"), [outline], 1)[
                2::4, 2::4
            ]
            assert (filled != mask).sum() <= 0.02 * mask.sum()
        elif task == "-obb":
            corners = np.clip(xywhr2xyxyxyxy(np.array([one["rotated_box"]]))[0], 0, [width, height])
            assert (
                np.abs(outlines[i][None] * [width, height] - corners[:, None]).max(2).min(1).max()
                < 0.02
            )
        else:
            np.testing.assert_allclose(
                xywhn2xyxy(rows[i, 1:], width, height), one["box"], atol=0.02
            )
        if points:
            expected = np.clip(np.array(one["keypoints"])[:, :2], 0, [width, height])
            np.testing.assert_allclose(keypoints[i, :, :2] * [width, height], expected, atol=0.02)

    truth = COCO()
    truth.dataset = {"info": {}, "images": [{"id": 42}], "categories": []}
    truth.createIndex()
    loaded = truth.loadRes(str(tmp_path / "r.json"))
    for entry, one in zip(loaded.anns.values(), result["detections"], strict=True):
        assert (entry["category_id"], entry["score"]) == (one["class"] + 1, one["score"])
        np.testing.assert_allclose(entry["bbox"][:2], one["box"][:2], atol=0.01)
        np.testing.assert_allclose(
            entry.get("keypoints", []), np.ravel(one.get("keypoints", [])), atol=0.01
        )
        if task == "-seg":
            assert (
                entry["segmentation"]["counts"]
                == masks.frPyObjects(one["mask"], height, width)["counts"].decode()
            )


def test_pycocotools_scores_a_detector_of_its_classes(corpus, tmp_path):
    images, annotations, ids = [], [], coco80_to_coco91_class()
    for picture in sorted((corpus / "labelled/coco/images").iterdir()):
        images.append({"id": int(picture.stem)})
        labels = corpus / f"labelled/coco/labels/{picture.stem}.txt"
        for row in np.loadtxt(labels, ndmin=2) if labels.exists() else []:
            centre, size = row[1:].reshape(2, 2) * Image.open(picture).size
            annotations.append(
                {"id": len(annotations) + 1, "image_id": int(picture.stem), "iscrowd": 0}
                | {"category_id": ids[int(row[0])], "bbox": [*centre - size / 2, *size]}
                | {"area": size.prod()}
            )
    labels = tmp_path / "truth.json"
    categories = [{"id": x} for x in ids]
    labels.write_text(
        json.dumps(
            {"info": {}, "images": images, "annotations": annotations, "categories": categories}
        )
    )
    model = corpus / "trained/yolov8n_float.onnx"
    graft(
        "run",
        model,
        corpus / "labelled/coco/images",
        "--conf",
        0.001,
        "--save-coco",
        tmp_path / "r.json",
    )
    truth = COCO(labels)
    scoring = COCOeval(truth, truth.loadRes(str(tmp_path / "r.json")), "bbox")
    for step in scoring.evaluate, scoring.accumulate, scoring.summarize:
        step()
    assert scoring.stats[0] > 0.34


def test_equal_stems_and_pictures_without_objects(shapes, tmp_path):
    (tmp_path / "in/sub").mkdir(parents=True)
    for name in "a.jpg", "a.webp", "sub/a.png":
        Image.open(PICTURE).save(tmp_path / "in" / name)
    Image.new("RGB", (64, 64), "grey").save(tmp_path / "in/none.png")
    out = tmp_path / "out"
    graft(
        "run",
        shapes,
        tmp_path / "in",
        "--save-txt",
        out,
        "--save-coco",
        out / "r.json",
        "--draw",
        out,
    )
    counts = {str(x.relative_to(out)): len(x.read_text().splitlines()) for x in out.rglob("*.txt")}
    assert counts == {"a.txt": 3, "a-2.txt": 3, "sub/a.txt": 3, "none.txt": 0}
    assert {x["image_id"] for x in json.loads((out / "r.json").read_text())} == {
        "a",
        "a-2",
        "sub/a",
    }
    assert Image.open(out / "a.png").format == "PNG"
    assert "model" in graft("run", shapes, PICTURE, "--save-coco", shapes, status=2).stderr


def test_raw_outputs_beside_the_detections(tmp_path):
    model = SHAPES / "shapes.onnx"
    picture = Image.open(PICTURE).resize((192, 192))
    picture.save(tmp_path / "a.png")
    (result,) = detect(model, tmp_path / "a.png", "--save-npz", tmp_path)
    assert result == detect(model, tmp_path / "a.png")[0] | {"npz": str(tmp_path / "a.npz")}
    (saved,) = np.load(tmp_path / "a.npz").values()
    (expected,) = session(model)(np.asarray(picture, "f").transpose(2, 0, 1)[None] / 255)
    np.testing.assert_allclose(saved, expected, atol=1e-3)


def test_raw_outputs_of_a_model_without_a_head(tmp_path):
    model = save(
        parse("g (float[2,3,4,4] x) => (float[2,3,4,4] y, int64[4] n) { y = Neg(x) n = Shape(x) }"),
        tmp_path / "m.onnx",
    )
    Image.new("RGB", (9, 9), (255, 0, 51)).save(tmp_path / "a.png")
    arguments = model, tmp_path / "a.png", "--save-npz", tmp_path / "out"
    assert "--preprocess" in graft("run", *arguments, status=2).stderr
    (result,) = detect(*arguments, "--preprocess", "stretch")
    arrays = np.load(result["npz"])
    np.testing.assert_allclose(
        arrays["y"], np.tile([[[[-1]], [[0]], [[-0.2]]]], (1, 1, 4, 4)), 1e-6
    )
    assert (arrays["n"].tolist(), set(result)) == ([2, 3, 4, 4], {"image", "npz"})
    graft("run", *arguments, "--preprocess", "stretch", "--save-txt", tmp_path, status=2)


def test_a_users_own_ops_in_every_command(tmp_path, rng):
    model = parse(
        "g (float[2,3] x) => (float[2,3] y) { a = example.Scale<factor=2.0>(x, w) y = Abs(a) }",
        w=np.array([1, 10], "f"),
    )
    model.opset_import.add(domain="example", version=1)
    file = save(model, tmp_path / "m.onnx")
    np.save(tmp_path / "x.npy", x := rng.normal(size=(2, 3)).astype("f"))
    library = "--op-library", next(BUILD.glob("lib/*example_op*.so"))
    for command in [
        ["run", file, tmp_path / "x.npy", "--save-npz", tmp_path / "out"],
        ["verify", file, file],
        ["bench", file, "--runs", 2],
        ["compile", file, "-o", tmp_path / "compiled.onnx"],
    ]:
        assert graft(*command, status=None).returncode != 0
        graft(*command, *library)
    np.testing.assert_allclose(
        np.load(tmp_path / "out/x.npz")["y"], np.abs(2 * x * [[1], [10]]), 1e-6
    )
    findings = json.loads(graft("inspect", file, *library, "--json").stdout)["findings"]
    assert "error" not in [x["severity"] for x in findings]
    assert "does not load" in graft("inspect", file, "--op-library", file, status=2).stderr
