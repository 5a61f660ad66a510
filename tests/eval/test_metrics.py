"""The metrics against pycocotools and Ultralytics, on seeded random cases and on the corpus."""

import types

import numpy as np
import pytest
import torch
from PIL import Image
from pycocotools import mask as rle
from ultralytics.engine.validator import BaseValidator
from ultralytics.utils import ops
from ultralytics.utils.metrics import ap_per_class, batch_probiou

from helpers import labelled
from helpers.labelled import SIDE, Scenes, coco_metrics, dump, evaluate, metrics
from helpers.product import convert, detect

SEEDS = range(8)


def close(found, expected):
    assert found == pytest.approx(expected, abs=1e-6)


def scored(folder, truth, results):
    return metrics(dump(results, folder / "results.json"), data=dump(truth, folder / "truth.json"))


def hard_case(rng):
    """Crowds, sparse ids, a class without labels, tied scores, and over 100 boxes of one class."""
    scenes = Scenes(rng, pictures=25)
    scenes.found[3] += [
        (0, labelled.jittered(rng, scenes.labels[3][0][1]), 0.5) for _ in range(130)
    ]
    ids = [7, 90, 2]
    truth, results = scenes.truth(ids), scenes.results()
    truth["categories"].append({"id": 40, "name": "unused"})
    for one in truth["annotations"]:
        one |= {"iscrowd": int(rng.random() < 0.15), "area": one["area"] * rng.uniform(0.4, 1)}
    for one in results:
        category = ids[one["category_id"] - 1] if rng.random() < 0.95 else 40
        one |= {"category_id": category, "score": round(one["score"], 1)}
    rng.shuffle(truth["images"])
    rng.shuffle(results)
    return truth, results


@pytest.mark.parametrize("seed", SEEDS)
def test_boxes(tmp_path, seed):
    truth, results = hard_case(np.random.default_rng(seed))
    if seed % 2:  # overlaps then fall exactly on thresholds, and on each other
        for one in truth["annotations"] + results:
            one["bbox"] = [4 * round(x / 4) for x in one["bbox"]]
    close(scored(tmp_path, truth, results), coco_metrics(truth, results))


def polygon_in(rng, box):
    """It may cross itself, and leave the picture."""
    angles = np.linspace(0, 2 * np.pi, rng.integers(3, 12), endpoint=False)
    angles += rng.normal(0, 0.2, len(angles))
    points = (
        labelled.centred(np.array(box))[:2] + 0.7 * np.c_[np.cos(angles), np.sin(angles)] * box[2:]
    )
    return points.round(rng.integers(3)).ravel().tolist()


def encoded(polygons):
    code = rle.merge(rle.frPyObjects(polygons, SIDE, SIDE))
    return code | {"counts": code["counts"].decode()}


def uncompressed(polygons):
    pixels = np.r_[0, rle.decode(encoded(polygons)).ravel("F"), 2]
    counts = np.diff(np.r_[0, np.flatnonzero(np.diff(pixels))])
    return {"size": [SIDE, SIDE], "counts": counts.tolist()}


@pytest.mark.parametrize("seed", SEEDS)
def test_masks(tmp_path, seed):
    rng = np.random.default_rng(seed)
    truth, results = hard_case(rng)
    for one in truth["annotations"]:
        polygons = [polygon_in(rng, one["bbox"]) for _ in range(rng.integers(1, 3))]
        forms = [uncompressed, encoded] if one["iscrowd"] else [list, list, encoded]
        one["segmentation"] = forms[rng.integers(len(forms))](polygons)
    for one in results:
        one["segmentation"] = encoded([polygon_in(rng, one.pop("bbox"))])
    expected = coco_metrics(truth, results, "segm")
    assert expected["mask_map50"] > 0.05
    close(scored(tmp_path, truth, results), expected)


def test_polygons_cover_exactly_the_pixels_of_pycocotools(tmp_path, rng):
    """Each is so small that one pixel more or less would fail the highest threshold."""
    truth = Scenes(rng, pictures=1).truth() | {"annotations": []}
    truth["categories"] = [{"id": i, "name": f"c{i}"} for i in range(400)]
    results = []
    for i in range(400):
        corner = rng.choice([-2, 50, SIDE - 3], 2)
        polygon = (
            (corner + rng.uniform(0, 5, (rng.integers(3, 7), 2))).round(i % 3).ravel().tolist()
        )
        if 0 < rle.area(encoded([polygon])) < 19:
            ids = {"image_id": 0, "category_id": i}
            truth["annotations"].append(ids | {"segmentation": [polygon]})
            results.append(ids | {"segmentation": encoded([polygon]), "score": 1})
    assert len(results) > 200
    assert scored(tmp_path, truth, results)["mask_map50_95"] == 1


def pose_in(rng, box, count):
    places = np.random.default_rng(count).random((count, 2)) + rng.normal(0, 0.04, (count, 2))
    return box[:2] + np.clip(places, 0, 1) * box[2:]


@pytest.mark.parametrize("seed", SEEDS)
def test_keypoints(tmp_path, seed):
    rng = np.random.default_rng(seed)
    truth, results = hard_case(rng)
    for one in truth["annotations"]:
        shown = rng.integers(3, size=(17, 1)) * (rng.random() < 0.85)
        points = np.hstack([pose_in(rng, one["bbox"], 17) * (shown > 0), shown])
        one |= {"keypoints": points.ravel().tolist(), "num_keypoints": int((shown > 0).sum())}
    for one in results:
        one["keypoints"] = np.c_[pose_in(rng, one.pop("bbox"), 17), np.ones(17)].ravel().tolist()
    expected = coco_metrics(truth, results, "keypoints")
    assert expected["pose_map50"] > 0.05
    close(scored(tmp_path, truth, results), expected)


@pytest.mark.parametrize("each", [2, 3])
def test_a_pose_model_on_yolo_labels(tmp_path, rng, each):
    scenes = Scenes(rng)
    truth, results = scenes.truth(), scenes.results()
    lines, rows = [[] for _ in scenes.labels], [[] for _ in scenes.labels]
    for one in truth["annotations"]:
        box = np.array(one["bbox"])
        shown = np.r_[1, rng.integers(2, size=4) | (each == 2)]
        points = np.c_[pose_in(rng, box, 5), 2 * shown]
        one |= {
            "keypoints": points.ravel().tolist(),
            "num_keypoints": 1,
            "area": one["area"] * 0.53,
        }
        written = (points / [SIDE, SIDE, 1])[:, :each].ravel()
        lines[one["image_id"]].append(
            (one["category_id"] - 1, *labelled.centred(box) / SIDE, *written)
        )
    for one in results:
        box = np.array(one.pop("bbox"))
        one["keypoints"] = np.c_[pose_in(rng, box, 5), np.ones(5)].ravel().tolist()
        row = (one["category_id"] - 1, *labelled.centred(box), one["score"], *one["keypoints"])
        rows[one["image_id"]].append(row)
    labelled.write_pictures(tmp_path / "images", len(rows))
    labelled.write_label_files(tmp_path / "labels", lines)
    (tmp_path / "data.yaml").write_text(f"val: images\nnc: 3\nkpt_shape: [5, {each}]")
    model = labelled.planned_detector(tmp_path / "m.onnx", rows, 3, task="pose", keypoints=[5, 3])
    expected = scenes.expected() | coco_metrics(truth, results, "keypoints", np.full(5, 0.2))
    close(metrics(model, "--iou", 1, data=tmp_path), expected)


def ultralytics_measure(lines, rows, size):
    validator = types.SimpleNamespace(iouv=torch.linspace(0.5, 0.95, 10))
    right, found = [], []
    for labels, predictions in zip(lines, rows, strict=True):
        labels = torch.tensor(labels).reshape(-1, 9).float()
        predictions = torch.tensor(sorted(predictions, key=lambda x: -x[5])).float()
        found.append(predictions)
        if len(labels) == 0:
            right.append(torch.zeros(len(predictions), 10, dtype=bool))
            continue
        boxes = ops.xyxyxyxy2xywhr(labels[:, 1:] * torch.tensor(size * 4))
        overlaps = batch_probiou(boxes, predictions[:, [1, 2, 3, 4, 6]])
        right.append(
            BaseValidator.match_predictions(validator, predictions[:, 0], labels[:, 0], overlaps)
        )
    found = torch.cat(found).numpy()
    classes = np.array([row[0] for labels in lines for row in labels])
    ap = ap_per_class(torch.cat(right).numpy(), found[:, 5], found[:, 0], classes)[5]
    return {"map50_95": ap.mean(), "map50": ap[:, 0].mean(), "map75": ap[:, 5].mean()}


@pytest.mark.parametrize("seed", SEEDS)
def test_oriented_boxes(tmp_path, seed):
    rng = np.random.default_rng(seed)
    size, lines, rows = (SIDE, 120), [], []
    for i in range(15):
        boxes = rng.uniform([60, 45, 10, 10, 0], [100, 75, 50, 30, 3], (i % 6, 5))
        corners = ops.xywhr2xyxyxyxy(boxes)
        corners[:, 0] += 0.1 * (seed % 2) * (corners[:, 3] - corners[:, 0])  # then no rectangle
        classes = rng.integers(2, size=len(boxes))
        lines.append([(c, *(x / size).ravel()) for c, x in zip(classes, corners, strict=True)])
        near = [
            (c, *(box + rng.normal(0, [2, 2, 2, 1, 0.1])))
            for c, box in [*zip(classes, boxes, strict=True), (1, np.array([80, 60, 20, 20, 0]))]
            for _ in range(rng.integers(1, 3))
        ]
        rows.append([(*row[:5], rng.uniform(0.01, 1), row[5]) for row in near])
    labelled.write_pictures(tmp_path / "images", len(rows), size)
    labelled.write_label_files(tmp_path / "labels", lines)
    letterboxed = [[(c, x, y + 20, *rest) for c, x, y, *rest in found] for found in rows]
    model = labelled.planned_detector(tmp_path / "m.onnx", letterboxed, 2, task="obb")
    found = metrics(model, "--iou", 1, data=tmp_path)
    del found["mar"]
    close(found, ultralytics_measure(lines, rows, size))


def test_top1_and_top5(tmp_path, rng):
    truth = np.r_[np.arange(9), rng.integers(4, size=51)]
    logits = rng.normal(size=(60, 9)) + (truth[:, None] == np.arange(9))
    for i, label in enumerate(truth):
        labelled.write_picture(tmp_path / f"data/{'abcdefghi'[label]}/{i}.png", i)
    model = labelled.planned_classifier(tmp_path / "m.onnx", logits)
    right = np.argsort(-logits) == truth[:, None]
    (entry,) = evaluate(model, data=tmp_path / "data")["models"]
    close(entry["metrics"], {"top1": right[:, 0].mean(), "top5": right[:, :5].any(1).mean()})
    assert [x["labels"] for x in entry["classes"]] == np.bincount(truth).tolist()
    close(
        [x["metrics"]["top1"] for x in entry["classes"]],
        [right[truth == c, 0].mean() for c in range(9)],
    )


def corpus_truth(pictures, folder):
    truth = {"images": [], "annotations": [], "categories": [{"id": i} for i in range(80)]}
    for i, picture in enumerate(pictures):
        size = Image.open(picture).size
        truth["images"].append({"id": i, "width": size[0], "height": size[1]})
        file = folder / f"{picture.stem}.txt"
        for line in file.read_text().splitlines() if file.exists() else []:
            c, *numbers = map(float, line.split())
            points = np.reshape(numbers, (-1, 2)) * size
            one = {"id": len(truth["annotations"]) + 1, "image_id": i, "category_id": int(c)}
            if len(points) == 2:
                one["bbox"] = [*(points[0] - points[1] / 2), *points[1]]
            else:
                one["bbox"] = [*points.min(0), *np.ptp(points, axis=0)]
                one["segmentation"] = [points.ravel().tolist()]
            truth["annotations"].append(one | {"iscrowd": 0, "area": np.prod(one["bbox"][2:])})
    return truth


@pytest.mark.parametrize(
    ("name", "labels"), [("onnx/yolox_nano", "labels"), ("onnx/yolov8n_seg_int8", "polygons")]
)
@pytest.mark.slow
def test_real_photos(tmp_path, corpus, name, labels):
    source = corpus / "labelled/coco"
    pictures = sorted((source / "images").iterdir())
    if labels == "polygons":
        pictures = [x for x in pictures if (source / labels / f"{x.stem}.txt").exists()][:40]
    (tmp_path / "images").mkdir()
    (tmp_path / "labels").symlink_to(source / labels)
    for picture in pictures:
        (tmp_path / "images" / picture.name).symlink_to(picture)
    nms = ["--nms", "fused", "--conf", 0.001, "--iou", 0.7, "--no-verify"]
    model = convert(corpus / f"{name}.onnx", tmp_path, *nms)[0]
    boxes, masks = [], []
    for i, result in enumerate(detect(model, *pictures)):
        for one in result["detections"]:
            entry = {"image_id": i, "category_id": one["class"], "score": one["score"]}
            x1, y1, x2, y2 = one["box"]
            boxes.append(entry | {"bbox": [x1, y1, x2 - x1, y2 - y1]})
            if "mask" in one:
                masks.append(
                    entry | {"segmentation": rle.frPyObjects(one["mask"], *one["mask"]["size"])}
                )
    truth = corpus_truth(pictures, source / labels)
    expected = coco_metrics(truth, boxes)
    if masks:
        for one in truth["annotations"]:
            size = truth["images"][one["image_id"]]
            code = rle.frPyObjects(one["segmentation"], size["height"], size["width"])
            one["area"] = rle.area(code)[0]
        expected |= coco_metrics(truth, masks, "segm")
    assert expected["map50_95"] > 0.3
    assert metrics(corpus / f"{name}.onnx", data=tmp_path) == pytest.approx(expected, abs=1e-4)
