"""The models of int8.py, with their inputs and the way in which each is scored."""

from __future__ import annotations

import json
import os
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import onnx
import timm
import torch
import torchvision
from PIL import Image

from harness import GRAFT, ROOT, Array

CORPUS = Path(os.environ["GRAFT_CORPUS"])
COCO = CORPUS / "labelled/coco"
IMAGENET = CORPUS / "labelled/imagenet"
RAPIDOCR = ROOT / ".deps/peers/rapidocr/models"

Outputs = Mapping[str, list[Array]]


class Score(NamedTuple):
    metric: str
    value: float
    note: str = ""

    def __str__(self) -> str:
        return f"{self.metric} {self.value:.3f}{self.note}"


@dataclass
class Case:
    """`score` gives each contender's accuracy on `tests`. The first contender is the reference."""

    model: Path
    calibration: list[Array]
    tests: list[Array]
    score: Callable[[Outputs, Path], dict[str, Score]]
    options: Sequence[object] = ("--max-drop", 1)
    is_quantised: bool = False


def relative_error(outputs: Outputs, _: Path) -> dict[str, Score]:
    """The root mean square of the error, as a share of the standard deviation."""
    expected = np.array(next(iter(outputs.values())), np.float64)
    return {
        name: Score("error", np.sqrt(np.mean((np.array(x) - expected) ** 2)) / expected.std())
        for name, x in outputs.items()
    }


def letterboxed(file: Path, side: int, yolox: bool = False) -> tuple[Array, float, int, int]:
    """With its scale, and its left and top margins."""
    picture = np.asarray(Image.open(file).convert("RGB"))
    scale = side / max(picture.shape[:2])
    height, width = (round(x * scale) for x in picture.shape[:2])
    left, top = (0, 0) if yolox else ((side - width) // 2, (side - height) // 2)
    canvas = np.full((side, side, 3), 114, np.float32)
    canvas[top : top + height, left : left + width] = cv2.resize(picture, (width, height))
    pixels = canvas[..., ::-1] if yolox else canvas / 255
    return np.ascontiguousarray(pixels.transpose(2, 0, 1)[None], np.float32), scale, left, top


def candidates(head: Array, side: int, yolox: bool) -> tuple[torch.Tensor, torch.Tensor]:
    """Centres and sizes, and the score of each class."""
    rows = torch.tensor(head[0], dtype=torch.float32)
    if rows.shape[0] == 84:
        return rows.T[:, :4], rows.T[:, 4:]
    if yolox:
        cells = [(x, y, s) for s in (8, 16, 32) for y in range(side // s) for x in range(side // s)]
        grid = torch.tensor(cells)
        rows[:, :4] = torch.cat([rows[:, :2] + grid[:, :2], rows[:, 2:4].exp()], 1) * grid[:, 2:]
    return rows[:, :4], rows[:, 5:] * rows[:, 4:5]


def results_of(head: Array, file: Path, side: int, yolox: bool) -> Iterator[dict[str, Any]]:
    _, scale, left, top = letterboxed(file, side, yolox)
    boxes, all_scores = candidates(head, side, yolox)
    scores, classes = all_scores.max(1)
    boxes, classes, scores = (x[scores > 0.001] for x in (boxes, classes, scores))
    corners = torchvision.ops.box_convert(boxes, "cxcywh", "xyxy")
    corners = (corners - torch.tensor([left, top] * 2)) / scale
    corners = torchvision.ops.clip_boxes_to_image(corners, Image.open(file).size[::-1])
    for i in torchvision.ops.batched_nms(corners, scores, classes, 0.7)[:300]:
        box = torchvision.ops.box_convert(corners[i], "xyxy", "xywh").tolist()
        ids = {"image_id": file.stem, "category_id": int(classes[i])}
        yield ids | {"bbox": box, "score": float(scores[i])}


def coco_labels(files: Sequence[Path]) -> dict[str, Any]:
    images, labels = [], []
    for file in files:
        size = Image.open(file).size
        images.append({"id": file.stem, "width": size[0], "height": size[1]})
        text = COCO / "labels" / f"{file.stem}.txt"
        for row in np.loadtxt(text, ndmin=2) if text.exists() else []:
            box = np.r_[row[1:3] - row[3:5] / 2, row[3:5]] * np.tile(size, 2)
            labels.append({"image_id": file.stem, "category_id": int(row[0]), "bbox": box.tolist()})
    categories = [{"id": i, "name": f"class {i}"} for i in range(80)]
    return {"images": images, "annotations": labels, "categories": categories}


def detector(model: Path, side: int, yolox: bool = False, is_quantised: bool = False) -> Case:
    """Every other photo calibrates, and the rest are scored."""
    photos = sorted((COCO / "images").iterdir())

    def score(outputs: Outputs, work: Path) -> dict[str, Score]:
        (truth := work / "truth.json").write_text(json.dumps(coco_labels(photos[1::2])))
        # The interval is that of the difference from the first file.
        names = sorted(outputs, key=lambda name: name != "OpenVINO int8")
        for name in names:
            pairs = zip(outputs[name], photos[1::2], strict=True)
            rows = [row for head, file in pairs for row in results_of(head, file, side, yolox)]
            (work / f"{name}.json").write_text(json.dumps(rows))
        files = [work / f"{name}.json" for name in names]
        command = [GRAFT, "eval", *files, "--data", truth, "--json"]
        models = json.loads(subprocess.check_output([str(x) for x in command]))["models"]
        report = dict(zip(names, models, strict=True))
        scores = {name: Score("mAP50-95", x["metrics"]["map50_95"]) for name, x in report.items()}
        gap = report["Graft int8"]["differences"]["map50_95"]
        note = f", {gap['low']:+.3f} to {gap['high']:+.3f} from OpenVINO's"
        scores["Graft int8"] = scores["Graft int8"]._replace(note=note)
        return scores

    inputs = [letterboxed(file, side, yolox)[0] for file in photos]
    return Case(model, inputs[::2], inputs[1::2], score, (), is_quantised)


def untrained(model: Path, side: int, is_quantised: bool = False) -> Case:
    inputs = [letterboxed(file, side)[0] for file in sorted((COCO / "images").iterdir())[:24]]
    return Case(model, inputs[:16], inputs[16:], relative_error, is_quantised=is_quantised)


def classifier(model: Path, is_quantised: bool = False, **steps: object) -> Case:
    """It calibrates on 64 of the photos, and is scored on the other 136."""
    synsets = [line.split("_")[0] for line in (IMAGENET / "classes.txt").read_text().splitlines()]
    photos = sorted(IMAGENET.glob("val/*/*"))
    prepare = timm.data.create_transform(224, **steps)
    samples = photos[::3][:64]
    others = [file for file in photos if file not in samples]
    calibration, tests = (
        [prepare(Image.open(file).convert("RGB"))[None].numpy() for file in files]
        for files in (samples, others)
    )
    labels = [synsets.index(file.parent.name) for file in others]

    def score(outputs: Outputs, _: Path) -> dict[str, Score]:
        answers = {name: np.concatenate(x).argmax(1) for name, x in outputs.items()}
        first = next(iter(answers.values()))
        return {
            name: Score("top-1", float(np.mean(x == labels)), f", {np.sum(x != first)} changed")
            for name, x in answers.items()
        }

    return Case(model, calibration, tests, score, (), is_quantised)


def trained_resnet(folder: Path) -> Case:
    if not (file := folder / "ResNet-50-trained.onnx").exists():
        network = timm.create_model("resnet50.a1_in1k", pretrained=True).eval()
        example = (torch.zeros(1, 3, 224, 224),)
        torch.onnx.export(network, example, file, opset_version=17, dynamo=False)
    return classifier(file, interpolation="bicubic", crop_pct=0.95)


def receipt_pages() -> Iterator[Array]:
    for file in sorted(CORPUS.glob("labelled/receipts/*.jpg")):
        page = Image.open(file).convert("RGB")
        top = page.crop((0, 0, page.width, page.width)).resize((640, 640))
        yield np.asarray(top, np.float32)


def receipt_lines() -> Iterator[Array]:
    for file in sorted(CORPUS.glob("labelled/receipts/*.jpg")):
        page = Image.open(file).convert("RGB")
        for row in file.with_suffix(".csv").read_text().splitlines()[:6]:
            left, top, _, _, right, bottom = map(int, row.split(",")[:6])
            width = min(48 * (right - left) // (bottom - top), 320)
            line = np.full((48, 320, 3), 127.5, np.float32)
            line[:, :width] = page.crop((left, top, right, bottom)).resize((width, 48))
            yield line


def text_model(name: str, pictures: Iterator[Array], folder: Path) -> Case:
    inputs = [np.ascontiguousarray(x.transpose(2, 0, 1)[None, ::-1] / 127.5 - 1) for x in pictures]
    model = onnx.load(RAPIDOCR / name)
    sizes = model.graph.input[0].type.tensor_type.shape.dim
    for size, value in zip(sizes, inputs[0].shape, strict=True):
        size.dim_value = value
    onnx.save(model, folder / name)
    return Case(folder / name, inputs[::2], inputs[1::2], relative_error)


def cases(folder: Path) -> dict[str, Callable[[], Case]]:
    """The folder is the one that export_models.py has filled."""
    half = (0.5,) * 3
    return {
        "YOLOv8n": lambda: untrained(folder / "YOLOv8n.onnx", 640),
        "YOLO11n": lambda: untrained(folder / "YOLO11n.onnx", 640),
        "YOLOv8s": lambda: untrained(folder / "YOLOv8s.onnx", 640),
        "MobileNetV3-L": lambda: untrained(folder / "MobileNetV3-L.onnx", 224),
        "PP-OCRv6-det": lambda: text_model("PP-OCRv6_det_small.onnx", receipt_pages(), folder),
        "PP-OCRv6-rec": lambda: text_model("PP-OCRv6_rec_small.onnx", receipt_lines(), folder),
        "ResNet-50": lambda: trained_resnet(folder),
        "ViT-B16": lambda: classifier(folder / "ViT-B16-torchscript.onnx", mean=half, std=half),
        "yolov8n_float": lambda: detector(CORPUS / "trained/yolov8n_float.onnx", 320),
        "yolov5n": lambda: detector(folder / "YOLOv5n.onnx", 640),
        "yolox_nano": lambda: detector(CORPUS / "onnx/yolox_nano.onnx", 416, yolox=True),
        "yolo11n_face_qdq": lambda: untrained(CORPUS / "onnx/yolo11n_face_qdq.onnx", 640, True),
        "mobilenetv2_qoperator": lambda: classifier(
            CORPUS / "trained/mobilenetv2_qoperator.onnx", True, interpolation="bicubic"
        ),
        "yolov8n_int8": lambda: detector(CORPUS / "onnx/yolov8n_int8.onnx", 320, is_quantised=True),
    }
