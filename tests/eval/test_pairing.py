"""Which class of the model is which class of the data."""

import numpy as np
import pytest
from timm.data import ImageNetInfo

from helpers import labelled
from helpers.labelled import NAMES, Scenes, complaint, dump, evaluate, metrics

INFO = ImageNetInfo()
SYNSETS = INFO.label_names()
WORDS = [INFO.index_to_description(i) for i in range(1000)]
# A bird and a machine are both "crane", and a dog and a jacket "cardigan".
CHOSEN = [0, 134, 517, 264, 474, 638, 639, 999]


@pytest.fixture(scope="module")
def scenes():
    return Scenes(np.random.default_rng(2))


def agrees(scenes, model, data, *options):
    report = evaluate(model, "--iou", 1, *options, data=data)
    assert report["models"][0]["metrics"] == pytest.approx(scenes.expected(), abs=1e-6)
    return report


def coco_set(scenes, folder, ids, names=NAMES, more=()):
    labelled.write_pictures(folder, 12)
    truth = scenes.truth(ids, names)
    truth["categories"] += more
    return dump(truth, folder / "a.json")


def test_names_come_before_numbers(scenes, tmp_path):
    names = ["Hot_Air-Balloon", "other", "CAT", "dog, domestic dog"]
    model = scenes.model(tmp_path / "m.onnx", names, order=(2, 3, 0), classes=4)
    assert agrees(scenes, model, scenes.write_yolo(tmp_path))["models"][0]["pairing"] == "by name"


def test_the_spellings_of_voc(scenes, tmp_path):
    model = scenes.model(tmp_path / "m.onnx", ["tv", "couch", "potted plant"], order=(2, 1, 0))
    agrees(scenes, model, scenes.write_yolo(tmp_path, ["pottedplant", "sofa", "tvmonitor"]))


def test_one_other_name_among_many_in_order(scenes, tmp_path):
    rest = [f"thing {x}" for x in "abcdefghi"]
    model = scenes.model(tmp_path / "m.onnx", ["kitten", *NAMES[1:], *rest], classes=12)
    report = agrees(scenes, model, scenes.write_yolo(tmp_path, NAMES + rest))
    assert "'cat' as 'kitten'" in report["warnings"][0]


@pytest.mark.parametrize("names", [["cat", "dog", "horse"], ["a", "b", "c"], ["dog", "cat", "x"]])
def test_names_that_differ_are_refused(scenes, tmp_path, names):
    model, data = scenes.model(tmp_path / "m.onnx", names), scenes.write_yolo(tmp_path)
    assert "'hot air balloon'" in complaint(model, data=data)
    agrees(scenes, model, data, "--pair-by", "number")
    agrees(scenes, model, data, "--names", ",".join(NAMES))


@pytest.mark.parametrize("names", [None, ["class0", "class1", "class2"]])
def test_without_names_the_counts_must_agree(scenes, tmp_path, names):
    model = scenes.model(tmp_path / "m.onnx", names)
    agrees(scenes, model, scenes.write_yolo(tmp_path / "same"))
    agrees(scenes, model, coco_set(scenes, tmp_path / "sparse", [4, 9, 30]))
    agrees(
        scenes,
        model,
        coco_set(scenes, tmp_path / "roboflow", [1, 2, 3], more=[{"id": 0, "name": "all"}]),
    )
    assert "nothing shows" in complaint(
        model, data=scenes.write_yolo(tmp_path / "more", [*NAMES, "x"])
    )
    assert "nothing shows" in complaint(model, data=scenes.write_voc(tmp_path / "unordered"))


@pytest.mark.parametrize(("classes", "order"), [(80, (15, 16, 79)), (91, (17, 18, 90))])
def test_a_model_without_names_on_some_classes_of_coco(scenes, tmp_path, classes, order):
    model = scenes.model(tmp_path / "m.onnx", None, order, classes)
    agrees(scenes, model, coco_set(scenes, tmp_path, [1, 2, 3], ["cat", "dog", "toothbrush"]))


def test_two_possible_pairings_are_refused(scenes, tmp_path):
    model = scenes.model(tmp_path / "m.onnx", None, (15, 16, 79), 80)
    data = scenes.write_yolo(tmp_path, ["cat", "dog", "toothbrush", *(f"x{i}" for i in range(77))])
    assert "in two ways" in complaint(model, data=data)
    agrees(scenes, model, data, "--pair-by", "name")


def folders(root, names):
    for i, name in enumerate(names):
        labelled.write_picture(root / name / "a.png", i)
    return root


@pytest.mark.parametrize("listed", [False, True])
@pytest.mark.parametrize("kind", ["none", "background", "words", "first words", "shuffled synsets"])
def test_some_synsets_of_imagenet(tmp_path, rng, kind, listed):
    names, places = None, np.array(CHOSEN) + (kind == "background")
    if kind.endswith("words"):
        names = WORDS if kind == "words" else [x.split(",")[0].replace(" ", "_") for x in WORDS]
    if kind == "shuffled synsets":
        names = rng.permutation(SYNSETS).tolist()
        places = [names.index(SYNSETS[i]) for i in CHOSEN]
    logits = np.eye(1000 + (kind == "background"))[places]
    folders(tmp_path / "data/val", [SYNSETS[i] for i in CHOSEN])
    if listed:
        lines = [
            f"{x}_{y.split(',')[0].replace(' ', '_')}" for x, y in zip(SYNSETS, WORDS, strict=True)
        ]
        (tmp_path / "data/classes.txt").write_text("\n".join(lines))
    model = labelled.planned_classifier(tmp_path / "m.onnx", logits, names)
    assert metrics(model, data=tmp_path / "data")["top1"] == 1


def test_a_place_among_some_folders_is_no_class_number(tmp_path):
    model = labelled.planned_classifier(tmp_path / "m.onnx", np.eye(3)[[0, 2]])
    data = folders(tmp_path / "data/val", ["ant", "cow"]).parent
    assert "nothing shows" in complaint(model, data=data)
    folders(data / "train", ["ant", "bee", "cow"])
    assert metrics(model, data=data)["top1"] == 1


def test_folders_that_are_numbers(tmp_path):
    numbers = [str(i) for i in range(12)]
    data = folders(tmp_path / "data", numbers)
    model = labelled.planned_classifier(tmp_path / "m.onnx", np.eye(12))
    assert "in two ways" in complaint(model, data=data)
    assert metrics(model, "--pair-by", "number", data=data)["top1"] == 1
    places = [sorted(numbers).index(x) for x in numbers]
    named = labelled.planned_classifier(tmp_path / "n.onnx", np.eye(12)[places], sorted(numbers))
    assert metrics(named, data=data)["top1"] == 1
