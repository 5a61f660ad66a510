"""Data sets as people have them give the score of a clean one, or a message with the cause."""

import re
import shutil

import numpy as np
import pytest

from helpers import labelled
from helpers.labelled import NAMES, Scenes, coco_metrics, complaint, dump, evaluate, metrics
from helpers.product import graft

NO_NMS = ("--iou", 1)


@pytest.fixture(scope="module")
def scenes():
    return Scenes(np.random.default_rng(1))


@pytest.fixture(scope="module")
def model(scenes, tmp_path_factory):
    return scenes.model(tmp_path_factory.mktemp("model") / "model.onnx")


@pytest.fixture(scope="module")
def is_clean(scenes, model):
    expected = scenes.expected()

    def check(data, *options):
        report = evaluate(model, *NO_NMS, *options, data=data)
        assert report["models"][0]["metrics"] == pytest.approx(expected, abs=1e-6)
        assert (report["images"], report["backgrounds"]) == (12, 1)
        return report

    return check


@pytest.fixture
def yolo(scenes, tmp_path):
    return scenes.write_yolo(tmp_path / "set")


def edit(files, change):
    for file in files:
        changed = change(file.read_text())
        file.write_bytes(changed if isinstance(changed, bytes) else changed.encode())


SAVED = {
    "bom": lambda x: "\ufeff" + x,
    "crlf": lambda x: x.replace("\n", "\r\n"),
    "utf-16": lambda x: x.encode("utf-16"),
    "blank lines": lambda x: "\n" + x.replace("\n", "\n \n\n"),
    "no last newline": str.rstrip,
}
TYPED = {
    "cr": lambda x: x.replace("\n", "\r"),
    "tabs": lambda x: x.replace(" ", "\t"),
    "commas": lambda x: x.replace(" ", ", "),
    "decimal commas": lambda x: x.replace(".", ",").replace(" ", ";"),
    "float classes": lambda x: re.sub(r"(?m)^(\d)", r" \1.0 ", x),
    "comment": lambda x: "# class x y w h\n" + x,
    "repeated": lambda x: x + x,
}


@pytest.mark.parametrize("change", SAVED | TYPED)
def test_yolo_files_as_they_are_saved(yolo, is_clean, change):
    edit(yolo.parent.glob("labels/val/*"), (SAVED | TYPED)[change])
    edit([yolo], SAVED.get(change, str))
    assert bool(is_clean(yolo)["warnings"]) == (change == "repeated")


@pytest.mark.parametrize("change", SAVED)
def test_coco_and_voc_as_they_are_saved(scenes, tmp_path, is_clean, change):
    voc = scenes.write_voc(tmp_path / "voc")
    coco = dump(scenes.truth(), tmp_path / "coco.json", indent=1)
    edit([coco, *voc.glob("Annotations/*")], SAVED[change])
    assert is_clean(voc)["format"] == "voc"
    assert is_clean(coco, "--images", voc / "JPEGImages")["format"] == "coco"


@pytest.mark.parametrize(
    "text",
    [
        "path: /content/gone\nval: images/val",
        "path: ../set\nval: [images/val, images/val]",
        "train: ../train/images\nval: ../images/val\ndownload: touch pwned",
        "validation: images\\val",
        "val: list.txt",
    ],
)
def test_each_way_that_a_data_yaml_names_pictures(yolo, is_clean, text):
    pictures = sorted(yolo.parent.glob("images/val/*"), reverse=True)
    (yolo.parent / "list.txt").write_text("\r\n".join(f"./images/val/{x.name}" for x in pictures))
    yolo.write_text(f"{text}\nnames:\n  2: {NAMES[2]}\n  0: cat\n  1: dog\n")
    is_clean(yolo)


def test_yolo_folders(yolo, is_clean):
    root = yolo.parent
    is_clean(root)
    yolo.unlink()
    (root / "labels").rename(root / "Labels")
    (root / "Labels/val/000.txt").rename(root / "Labels/val/000.TXT")
    is_clean(root)
    is_clean(root / "images/val")
    for file in root.glob("Labels/val/*"):
        file.rename(root / "images/val" / file.name)
    (root / "images/val/classes.txt").write_text("\n".join(NAMES))
    assert is_clean(root / "images/val")["models"][0]["pairing"] == "by name"


def test_another_split(yolo, is_clean, model):
    yolo.write_text(yolo.read_text().replace("val:", "test:"))
    assert "--split" in complaint(model, data=yolo)
    is_clean(yolo, "--split", "test")


@pytest.mark.parametrize(
    ("labels", "pictures", "given"),
    [
        ("annotations/instances_val2017.json", "val2017", "annotations/instances_val2017.json"),
        ("annotations/instances_val2017.json", "images/val2017", ""),
        ("valid/_annotations.coco.json", "valid", ""),
        ("result.json", "images", "result.json"),
    ],
)
def test_coco_layouts(scenes, tmp_path, is_clean, labels, pictures, given):
    truth = scenes.truth([5, 17, 90])
    for one in truth["annotations"]:
        one |= {"iscrowd": False, "segmentation": [], "category_id": str(one["category_id"])}
    dump(truth, tmp_path / labels)
    labelled.write_pictures(tmp_path / pictures, 12)
    is_clean(tmp_path / given)


def test_voc_ignores_difficult_objects_and_follows_its_lists(scenes, model, tmp_path):
    voc = scenes.write_voc(tmp_path)
    edit(
        [voc / "Annotations/000.xml"],
        lambda x: x.replace("<part>", "<difficult>1</difficult><part>"),
    )
    (voc / "ImageSets/Main").mkdir(parents=True)
    (voc / "ImageSets/Main/val.txt").write_text("".join(f"{i:03}\n" for i in range(9)))
    truth = scenes.truth()
    truth["images"] = truth["images"][:9]
    for one in truth["annotations"]:
        one["area"] = one["area"] if one["image_id"] else 1e11  # pycocotools then ignores it
    results = [x for x in scenes.results() if x["image_id"] < 9]
    found = metrics(model, *NO_NMS, data=voc)["map50"]
    assert found == pytest.approx(coco_metrics(truth, results)["map50"], abs=0.02)
    assert evaluate(model, data=voc)["labels"] == sum(map(len, scenes.labels[1:9]))


def test_only_some_classes(scenes, model, yolo):
    truth = scenes.truth()
    truth["annotations"] = [x for x in truth["annotations"] if x["category_id"] != 1]
    found = metrics(model, *NO_NMS, "--classes", "Dog,hot air balloon", data=yolo)
    assert found == pytest.approx(coco_metrics(truth, scenes.results()), abs=1e-6)
    assert "no such class" in complaint(model, "--classes", "cow", data=yolo)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("0 80 60 20 20", "are these pixels"),
        ("0 10 10 50 10 50 50", "are these pixels"),
        ("3 0.5 0.5 0.2 0.2", "class 3 is out of range"),
        ("-1 0.5 0.5 0.2 0.2", "class -1 is out of range"),
        ("0.5 0.5 0.5 0.2 0.2", "out of range"),
        ("cat 0.5 0.5 0.2 0.2", "'cat' is not a number"),
        ("0 0.5 nan 0.2 0.2", "'nan' is not a number"),
        ("0 0.5 0.5 -0.2 0.2", "negative"),
        ("0 0.5 0.5 0.2", "it has 4 numbers"),
        ("0 0.5 0.5 0.2 0.2 0.9", "it has 6 numbers"),
    ],
)
def test_a_bad_yolo_label_names_its_file_and_line(model, yolo, line, message):
    (yolo.parent / "labels/val/007.txt").write_text(f"0 0.5 0.5 0.1 0.1\r\n\r\n{line}\r\n")
    text = complaint(model, data=yolo)
    assert "007.txt, line 3: " in text
    assert message in text


def as_corners(truth):
    for one in truth["annotations"]:
        x, y, w, h = one["bbox"]
        one["bbox"] = [x, y, x + w, y + h]


def as_fractions(truth):
    for one in truth["annotations"]:
        one["bbox"] = [x / labelled.SIDE for x in one["bbox"]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x: x["annotations"][4].update(category_id=9), r"\(annotation 5\): the category 9"),
        (lambda x: x["annotations"][4].update(image_id=99), r"\(annotation 5\): no image has"),
        (
            lambda x: x["annotations"][4].update(bbox=[1, 2, 3]),
            r"line \d+ \(annotation 5\): 'bbox'",
        ),
        (lambda x: x["annotations"][4].update(bbox=[1, 2, -3, 4]), "negative"),
        (lambda x: x["annotations"][4].update(bbox=[1, 2, np.nan, 4]), r"\(annotation 5\)"),
        (lambda x: x["annotations"][4].update(segmentation=[[1e9] * 6]), "the limit is"),
        (
            lambda x: x["annotations"][4].update(segmentation={"size": [9, 9], "counts": [5]}),
            "runs",
        ),
        (lambda x: x["images"][2].update(id=3), "two images the id 3"),
        (lambda x: x["images"][2].update(file_name="gone.png"), "gone.png"),
        (lambda x: x["images"][2].update(width=300), "002.png has 160x160 pixels"),
        (lambda x: x.pop("categories"), "lists no categories"),
        (lambda x: x.update(annotations=[]), "no label to score"),
        (as_corners, "look like two corners"),
        (as_fractions, r"\(annotation 1\): the box is in fractions"),
    ],
    ids=range(14),
)
def test_bad_coco_annotations(scenes, model, tmp_path, change, message):
    truth = scenes.truth()
    change(truth)
    labelled.write_pictures(tmp_path, 12)
    assert re.search(message, complaint(model, data=dump(truth, tmp_path / "a.json", indent=1)))


def test_the_line_of_an_annotation(scenes, model, tmp_path):
    truth = scenes.truth()
    truth["annotations"][4] = {"category_id": 999} | {"image_id": 0, "bbox": [1, 1, 5, 5]}
    file = dump(truth, tmp_path / "a.json", indent=1)
    opening = file.read_text().split('"category_id": 999')[0].count("\n")
    assert f"a.json, line {opening} " in complaint(model, data=file)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("<xmin>", "<xmin>x", "line 3: <xmin> is not a number"),
        ("</bndbox>", "", "line 3: Start-end tags mismatch"),
        ("<ymax>", "<ymax>-", "line 2: the box has a negative"),
    ],
)
def test_bad_voc_files(scenes, model, tmp_path, old, new, message):
    voc = scenes.write_voc(tmp_path)
    edit([voc / "Annotations/004.xml"], lambda x: x.replace(old, new, 1))
    assert f"004.xml, {message}" in complaint(model, data=voc)


def test_a_broken_picture_stops_it_and_writes_no_report(model, yolo, tmp_path):
    picture = yolo.parent / "images/val/005.png"
    picture.write_bytes(picture.read_bytes()[:100])
    assert "005.png" in complaint(model, "--report", tmp_path / "r.html", data=yolo)
    assert not (tmp_path / "r.html").exists()


def test_labels_that_are_not_found_are_no_background(model, yolo):
    labels = yolo.parent / "labels"
    (labels / "val/004.txt").rename(labels / "val/004.png.txt")
    assert "004.png.txt" in evaluate(model, data=yolo)["warnings"][0]
    shutil.rmtree(labels)
    assert "has a label file" in complaint(model, data=yolo)


def test_the_data_must_be_for_the_task(model, yolo, tmp_path):
    labelled.write_picture(tmp_path / "folders/cat/0.png", 0)
    classifier = labelled.planned_classifier(tmp_path / "c.onnx", np.eye(3), NAMES)
    oriented = labelled.planned_detector(
        tmp_path / "o.onnx", [[(0, 9, 9, 5, 5, 1, 0)]], 3, task="obb"
    )
    assert "it is a detector" in complaint(model, data=tmp_path / "folders")
    assert "it is a classifier" in complaint(classifier, data=yolo)
    assert "only upright ones" in complaint(oriented, data=yolo)


@pytest.mark.parametrize("kind", ["yolo", "coco", "voc"])
def test_damage_gives_a_score_or_an_error(scenes, model, tmp_path, rng, kind):
    data = tmp_path
    if kind == "coco":
        labelled.write_pictures(tmp_path, 12)
        file = data = dump(scenes.truth(), tmp_path / "a.json")
    else:
        getattr(scenes, f"write_{kind}")(tmp_path)
        file = next(tmp_path.glob("labels/*/000.txt" if kind == "yolo" else "*/000.xml"))
    clean = file.read_bytes()
    for _ in range(25):
        at = rng.integers(len(clean))
        junk = bytes(rng.choice(list(b'0123456789e-.,"[]{}<>/ \n\0\xff'), rng.integers(4)).tolist())
        file.write_bytes(clean[:at] + junk + clean[at + rng.choice([0, 1, 5, 10000]) :])
        done = graft("eval", model, "--data", data, status=None)
        assert (done.returncode, "error: " in done.stderr) in [(0, False), (2, True)]
