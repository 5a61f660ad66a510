"""Writes the PyTorch models and the corpus models that the benchmarks time into a folder.
The names that follow the folder, if any, limit the transformers."""

from __future__ import annotations

import importlib
import os
import sys
import warnings
from collections.abc import Callable
from pathlib import Path

import onnx
import onnxslim
import torch
import torchvision
from ultralytics.nn.tasks import DetectionModel

from harness import ROOT

sys.path.append(str(ROOT / "tests"))
exports = importlib.import_module("helpers.exports")
zoo = importlib.import_module("helpers.zoo")
widen = importlib.import_module("helpers.widen")

FROM_BOTH_EXPORTERS = {
    "ViT-B16": ("vit-base", 224),
    "DETR-R50": ("detr-r50", 640),
    "RT-DETR-L": ("rt-detr", 640),
    "Swin-T": ("swin", 224),
    "MiniLM": ("minilm", 224),
    "Whisper-tiny": ("whisper", 224),
    "CRNN": ("crnn", 224),
}


def yolo(name: str) -> onnx.ModelProto:
    """As `yolo export` writes it, with random weights."""
    model = exports.calibrated(DetectionModel(f"{name}.yaml", nc=80, verbose=False), 320)
    model.fuse(verbose=False)
    model.model[-1].export, model.model[-1].format = True, "onnx"
    for module in model.modules():
        if hasattr(module, "forward_split"):
            module.forward = module.forward_split
    slim: onnx.ModelProto = onnxslim.slim(exports.export(model, (640, 640), opset=17))
    return slim


def classifier(name: str) -> onnx.ModelProto:
    model = exports.calibrated(torchvision.models.get_model(name), 224)
    exported: onnx.ModelProto = exports.export(model, (224, 224), opset=17)
    return exported


def main() -> None:
    warnings.simplefilter("ignore")
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    makers: dict[str, Callable[[], onnx.ModelProto]] = {
        "YOLOv8n": lambda: yolo("yolov8n"),
        "YOLOv8s": lambda: yolo("yolov8s"),
        "YOLO11n": lambda: yolo("yolo11n"),
        "ResNet-50": lambda: classifier("resnet50"),
        "MobileNetV3-L": lambda: classifier("mobilenet_v3_large"),
    }
    if corpus := os.environ.get("GRAFT_CORPUS"):
        makers["YOLOv5n"] = lambda: widen.from_float16(
            onnx.load(f"{corpus}/onnx/yolov5n_fp16.onnx")
        )
        makers["YOLOX-nano"] = lambda: onnx.load(f"{corpus}/onnx/yolox_nano.onnx")
        makers["YuNet"] = lambda: onnx.load(f"{corpus}/heads/yunet_2023mar_640.onnx")
    for name, (network, side) in FROM_BOTH_EXPORTERS.items():
        for exporter in "dynamo", "torchscript":
            link = folder / f"{name}-{exporter}.onnx"
            if not link.exists() and link.stem in (sys.argv[2:] or [link.stem]):
                link.unlink(missing_ok=True)
                link.symlink_to(zoo.exported(network, exporter, side))
    for name, make in makers.items():
        if not (folder / f"{name}.onnx").exists():
            torch.manual_seed(0)
            onnx.save(make(), folder / f"{name}.onnx")


if __name__ == "__main__":
    main()
