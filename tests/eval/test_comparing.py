"""Thresholds, several models side by side, the page, and --preprocess auto."""

import html.parser
import os
import pty
import shlex
import subprocess

import numpy as np
import pytest
from PIL import Image

from helpers import labelled
from helpers.labelled import Scenes, coco_metrics, complaint, dump, evaluate, metrics
from helpers.models import parse
from helpers.product import FORMS, GRAFT, SHAPES, convert, graft, save

DEMO = SHAPES / "labels.json"


@pytest.fixture(scope="module")
def raw_metrics():
    return metrics(SHAPES / "shapes.onnx", data=DEMO)


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("form", FORMS)
def test_the_thresholds_that_a_model_stores_do_not_count(tmp_path, raw_metrics, form, compiled):
    strict = ["--conf", 0.95, "--iou", 0.05, "--max-det", 1, "--dynamic-batch"]
    model = convert(SHAPES / "shapes.onnx", tmp_path, "--nms", form, *strict)[0]
    if compiled:
        graft("compile", model, "-o", model)
    report = evaluate(model, "--batch", 3, data=DEMO)
    assert report["warnings"] == []
    assert report["models"][0]["metrics"] == pytest.approx(raw_metrics, abs=1e-6)
    assert metrics(model, "--max-det", 1, data=DEMO)["map50"] < 0.5 < raw_metrics["map50"]


def test_the_default_thresholds(tmp_path):
    """The two boxes of each class overlap by 0.6 or 0.8, and the scores are very low."""
    boxes = [(0, 50, 50, 40, 40), (0, 60, 50, 40, 40), (1, 50, 50, 45, 40), (1, 55, 50, 45, 40)]
    boxes.append((2, 50, 50, 40, 40))
    rows = [(*box, score) for box, score in zip(boxes, [0.003, 0.002] * 2 + [0.0009], strict=True)]
    labelled.write_pictures(tmp_path / "images", 1)
    labelled.write_label_files(tmp_path / "labels", [[(c, *np.array(x) / 160) for c, *x in boxes]])
    model = labelled.planned_detector(tmp_path / "m.onnx", [rows], 3)
    classes = evaluate(model, data=tmp_path)["models"][0]["classes"]
    assert [x["metrics"]["map50"] for x in classes] == pytest.approx([1, 51 / 101, 0])


def test_the_interval_of_two_classifiers(tmp_path, rng):
    """It is narrow only if both are resampled on the same pictures."""
    right = np.tile(rng.random(250) < 0.5, (2, 1))
    right[1, :60] = rng.random(60) < 0.2
    for i in range(250):
        labelled.write_picture(tmp_path / f"data/{'ab'[i % 2]}/{i:03}.png", i)
    models = [
        labelled.planned_classifier(tmp_path / f"{i}.onnx", np.eye(2)[(np.arange(250) + ~x) % 2])
        for i, x in enumerate(right)
    ]
    first, second, again = evaluate(*models, models[0], data=tmp_path / "data")["models"]
    changes = right[1] * 1.0 - right[0]
    reach = 1.96 * changes.std() / 250**0.5
    found = second["differences"]["top1"]
    assert found["difference"] == pytest.approx(changes.mean())
    assert [found["low"], found["high"]] == pytest.approx(
        changes.mean() + np.array([-reach, reach]), abs=0.008
    )
    assert first["differences"] == {}
    assert again["differences"]["top1"] == {"difference": 0, "low": 0, "high": 0}
    assert all(
        x["median_ms"] > 0 and x["bytes"] == models[0].stat().st_size for x in (first, second)
    )


def test_the_interval_of_two_detectors(tmp_path, rng):
    """Of two pictures, a resample has the first, the second or both, so the ends are known."""
    scenes = Scenes(rng, pictures=3)
    del scenes.labels[1], scenes.found[1]
    scenes.found = [
        [(c, x, rng.random()) for c, x in labels] + more
        for labels, more in zip(scenes.labels, scenes.found, strict=True)
    ]
    truth, better = scenes.truth(), scenes.results()
    worse = [x | {"bbox": list(labelled.jittered(rng, np.array(x["bbox"])))} for x in better]

    def difference(*kept):
        part = truth | {"images": [x for x in truth["images"] if x["id"] in kept]}
        scores = [
            coco_metrics(part, [x for x in y if x["image_id"] in kept]) for y in (better, worse)
        ]
        return scores[1]["map50_95"] - scores[0]["map50_95"]

    files = dump(better, tmp_path / "better.json"), dump(worse, tmp_path / "worse.json")
    report = evaluate(*files, data=dump(truth, tmp_path / "truth.json"))
    possible = [difference(0, 1), difference(0), difference(1)]
    expected = {"difference": possible[0], "low": min(possible), "high": max(possible)}
    assert report["models"][1]["differences"]["map50_95"] == pytest.approx(expected, abs=1e-6)


def test_the_result_does_not_depend_on_the_threads(tmp_path, rng):
    scenes = Scenes(rng)
    model, data = scenes.model(tmp_path / "m.onnx"), scenes.write_yolo(tmp_path)
    assert metrics(model, "--threads", 1, data=data) == metrics(model, "--threads", 5, data=data)


class Page(html.parser.HTMLParser):
    def __init__(self, file):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(file.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data)


def test_the_page(tmp_path, rng):
    names = ["<script>alert(1)</script>", '"><img src=x onerror=alert(1)>', "猫 & 狗"]
    scenes = Scenes(rng)
    data = scenes.write_yolo(tmp_path / "<b>", names)
    first = scenes.model(tmp_path / "<u>.onnx", names)
    scenes.found[7] = [(0, box, 0.9) for box in labelled.random_boxes(rng, 9)]
    second = scenes.model(tmp_path / "second.onnx", names)
    report = evaluate(first, second, "--report", tmp_path / "r.html", data=data)
    page = Page(tmp_path / "r.html")
    tags = [tag for tag, _ in page.tags]
    assert not {"script", "b", "u", "link", "a"} & set(tags)
    sources = [x["src"] for _, x in page.tags if "src" in x]
    assert len(sources) == 3
    assert all(x.startswith("data:image/jpeg;base64,") for x in sources)
    assert tags.count("polyline") == 2 * (1 + 3)
    assert [x for x in page.texts if x.endswith(".png")] == [
        str(data.parent / "images/val/007.png")
    ]
    scores = [f"{x['metrics']['map50_95']:.3f}" for x in report["models"]]
    assert {*names, "<u>.onnx", *scores} <= set(page.texts)


def test_the_page_replaces_no_input(tmp_path, rng):
    scenes = Scenes(rng)
    model, data = scenes.model(tmp_path / "m.onnx"), scenes.write_yolo(tmp_path)
    (tmp_path / "r.html").symlink_to(tmp_path / "labels/val/000.txt")
    assert "a file of the labels" in complaint(model, "--report", tmp_path / "r.html", data=data)
    assert ".html" in complaint(model, "--report", data, data=data)


def test_a_terminal_shows_progress():
    reader, writer = pty.openpty()
    command = [GRAFT, "eval", SHAPES / "shapes.onnx", "--data", DEMO]
    subprocess.run(command, stderr=writer, stdout=subprocess.DEVNULL, check=True)
    os.close(writer)
    assert b"] 8/8" in os.read(reader, 10000)
    os.close(reader)


def test_auto_finds_the_preprocessing_and_its_command_stores_it(tmp_path, rng):
    """The model takes the nearest of some colours, in BGR and less Caffe's means."""
    colours = rng.integers(256, size=(20, 3))
    centres = np.float32(colours[:, ::-1] - [103.939, 116.779, 123.68])
    text = """g (float[1,3,h,w] x) => (float[1,20] y) {
        p = GlobalAveragePool(x)\n f = Flatten(p)\n y = Gemm<transB=1>(f, w, b) }"""
    model = parse(text, w=centres / 100, b=-(centres**2).sum(1) / 200)
    model = save(model, tmp_path / "it's mine.onnx")
    for i, colour in enumerate(colours):
        (tmp_path / f"data/{i:02}").mkdir(parents=True)
        for j in range(4):
            Image.new("RGB", (30, 20), tuple(colour)).save(tmp_path / f"data/{i:02}/{j}.png")
    assert "--preprocess auto" in complaint(model, data=tmp_path / "data")
    (entry,) = evaluate(model, "--preprocess", "auto", data=tmp_path / "data")["models"]
    assert (entry["trials"][0]["name"], entry["metrics"]["top1"]) == ("caffe", 1)
    assert len(entry["trials"]) > 15
    words = shlex.split(entry["command"])
    graft(*words[1:])
    assert metrics(words[words.index("-o") + 1], data=tmp_path / "data")["top1"] == 1


def test_auto_keeps_what_a_detector_has_unless_another_is_better(tmp_path, raw_metrics):
    wrong = convert(SHAPES / "shapes.onnx", tmp_path, "--preprocess", "yolox")[0]
    found, mended = evaluate(SHAPES / "shapes.onnx", wrong, "--preprocess", "auto", data=DEMO)[
        "models"
    ]
    assert found["metrics"]["map50_95"] >= raw_metrics["map50_95"]
    assert mended["metrics"] == found["metrics"]
    assert mended["command"].startswith("graft convert ")
