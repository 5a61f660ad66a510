"""Random labelled scenes, models that give planned results on them, and pycocotools' verdict."""

import contextlib
import copy
import io
import json

import numpy as np
import onnx
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from helpers.models import parse
from helpers.product import graft, save

SIDE = 160
NAMES = ["cat", "dog", "hot air balloon"]
BOX_STATS = ["map50_95", "map50", "map75", "map_small", "map_medium", "map_large", "", "", "mar"]
POSE_STATS = ["map50_95", "map50", "map75", "map_medium", "map_large", "mar"]


def evaluate(*arguments, data):
    return json.loads(graft("eval", *arguments, "--data", data, "--json").stdout)


def metrics(*arguments, data):
    return evaluate(*arguments, data=data)["models"][0]["metrics"]


def complaint(*arguments, data):
    done = graft("eval", *arguments, "--data", data, status=2)
    assert done.stdout == ""
    return done.stderr


def dump(content, file, **options):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps(content, **options))
    return file


def coco_metrics(truth, results, kind="bbox", sigmas=None):
    with contextlib.redirect_stdout(io.StringIO()):
        labels = COCO()
        labels.dataset = copy.deepcopy(truth) | {"info": {}}
        labels.createIndex()
        run = COCOeval(labels, labels.loadRes(copy.deepcopy(results)), kind)
        if sigmas is not None:
            run.params.kpt_oks_sigmas = sigmas
        run.evaluate()
        run.accumulate()
        run.summarize()
    prefix = {"bbox": "", "segm": "mask_", "keypoints": "pose_"}[kind]
    stats = zip(POSE_STATS if kind == "keypoints" else BOX_STATS, run.stats, strict=False)
    return {prefix + name: value for name, value in stats if name and value >= 0}


def random_boxes(rng, count, side=SIDE):
    """Left, top, width and height, inside the picture and of all three ranges of area."""
    sizes = side * 0.04 * 20 ** rng.random((count, 1)) * rng.uniform(0.8, 1.2, (count, 2))
    return np.hstack([rng.random((count, 2)) * (side - sizes), sizes]).round(2)


def jittered(rng, box, side=SIDE):
    corners = np.array([*box[:2], *(box[:2] + box[2:])])
    corners = np.clip(corners + rng.normal(0, 0.07, 4) * np.tile(box[2:], 2), 0, side)
    return np.array([*corners[:2], *np.abs(corners[2:] - corners[:2])])


class Scenes:
    """For each picture, its labels and its predictions: (class, box) and (class, box, score)."""

    def __init__(self, rng, pictures=12, classes=3):
        self.labels, self.found = [], []
        for i in range(pictures):
            boxes = random_boxes(rng, 0 if i == 1 else rng.integers(1, 7))
            labels = [(int(rng.integers(classes)), box) for box in boxes]
            found = [(c, jittered(rng, box)) for c, box in labels for _ in range(rng.integers(3))]
            found += [(int(rng.integers(classes)), box) for box in random_boxes(rng, 3)]
            self.labels.append(labels)
            self.found.append([(c, box, rng.uniform(0.01, 1)) for c, box in found])

    def truth(self, ids=(1, 2, 3), names=NAMES):
        annotations = [
            {"image_id": i, "category_id": ids[c], "bbox": list(box), "area": box[2] * box[3]}
            for i, labels in enumerate(self.labels)
            for c, box in labels
        ]
        sizes = {"width": SIDE, "height": SIDE}
        return {
            "images": [{"id": i, "file_name": f"{i:03}.png"} | sizes for i in self.indices()],
            "categories": [{"id": i, "name": x} for i, x in zip(ids, names, strict=True)],
            "annotations": [x | {"id": i + 1, "iscrowd": 0} for i, x in enumerate(annotations)],
        }

    def results(self):
        return [
            {"image_id": i, "category_id": c + 1, "bbox": list(box), "score": score}
            for i, found in enumerate(self.found)
            for c, box, score in found
        ]

    def indices(self):
        return range(len(self.labels))

    def expected(self):
        return coco_metrics(self.truth(), self.results())

    def model(self, file, names=NAMES, order=(0, 1, 2), classes=3):
        """`order` gives each class its number in the model."""
        rows = [[(order[c], *centred(box), s) for c, box, s in found] for found in self.found]
        return planned_detector(file, rows, classes, names)

    def write_yolo(self, folder, names=NAMES):
        write_pictures(folder / "images/val", len(self.labels))
        write_label_files(
            folder / "labels/val",
            [[(c, *centred(box) / SIDE) for c, box in labels] for labels in self.labels],
        )
        (folder / "data.yaml").write_text(f"val: images/val\nnames: {json.dumps(names)}\n")
        return folder / "data.yaml"

    def write_voc(self, folder):
        write_pictures(folder / "JPEGImages", len(self.labels))
        (folder / "Annotations").mkdir()
        for i, labels in enumerate(self.labels):
            objects = "".join(
                f"<object><name>{NAMES[c]}</name><part><name>ear</name></part>\n<bndbox><xmin>{x}"
                f"</xmin><ymin>{y}</ymin><xmax>{x + w}</xmax><ymax>{y + h}</ymax>"
                "</bndbox></object>\n"
                for c, (x, y, w, h) in labels
            )
            size = f"<size><width>{SIDE}</width><height>{SIDE}</height></size>"
            text = f"<annotation>{size}\n{objects}</annotation>"
            if labels:
                (folder / f"Annotations/{i:03}.xml").write_text(text)
        return folder


def centred(box):
    return np.array([*(box[:2] + box[2:] / 2), *box[2:]])


def write_label_files(folder, lines):
    folder.mkdir(parents=True)
    for i, rows in enumerate(lines):
        if rows:
            text = "".join(" ".join(f"{x:.9g}" for x in row) + "\n" for row in rows)
            (folder / f"{i:03}.txt").write_text(text)


def write_picture(file, index, size=(SIDE, SIDE)):
    """Its red is its number, by which a planned model knows it."""
    file.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", size, (index, 90, 90)).save(file)


def write_pictures(folder, count, size=(SIDE, SIDE)):
    for i in range(count):
        write_picture(folder / f"{i:03}.png", i, size)


def planned_model(file, table, metadata):
    """It gives the row of `table` that the red in the middle of the picture names."""
    shape = ",".join(map(str, table.shape[1:]))
    text = f"""g (float[1,3,{SIDE},{SIDE}] x) => (float[1,{shape}] y) {{
        flat = Flatten(x)\n red = Gather<axis=1>(flat, middle)\n level = Mul(red, white)
        rounded = Round(level)\n index = Cast<to=7>(rounded)\n y = Gather(table, index) }}"""
    middle = np.int64(SIDE * SIDE // 2 + SIDE // 2)
    model = parse(text, middle=middle, white=np.float32(255), table=np.float32(table))
    onnx.helper.set_model_props(model, metadata)
    return save(model, file)


def planned_detector(file, pictures, classes, names=None, task="detect", **settings):
    """Each row of a picture is a class, a centre, a size, a score, and perhaps extras."""
    extras = max(len(row) for rows in pictures for row in rows) - 6
    table = np.zeros((len(pictures), 4 + classes + extras, max(map(len, pictures))))
    for i, rows in enumerate(pictures):
        for j, (c, x, y, w, h, score, *rest) in enumerate(rows):
            table[i, :, j] = [x, y, w, h, *(np.arange(classes) == c) * score, *rest]
    stored = {"version": 2, "head": "yolov8", "task": task} | settings
    named = {"names": str(dict(enumerate(names)))} if names else {}
    return planned_model(file, table, {"graft": json.dumps(stored)} | named)


def planned_classifier(file, logits, names=None):
    named = {"names": str(dict(enumerate(names)))} if names else {}
    return planned_model(file, logits, {"task": "classify"} | named)
