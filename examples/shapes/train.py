"""Train the demo's detector, and write shapes.onnx, pictures/ and their labels beside this file.

    .deps/oracles/bin/python examples/shapes/train.py

The export has a YOLOv5-style head, a batch fixed at 1 and no NMS, like most YOLO files.
"""

from __future__ import annotations

import argparse
import json
import random
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import box_convert, complete_box_iou_loss

from pictures import NAMES, scene

SIZE = 192
STRIDES = (8, 16)
ANCHORS = ((16.0, 22.0, 30.0), (40.0, 54.0, 72.0))  # sides of square anchors, per stride
ROW = 5 + len(NAMES)


def conv(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Module:
    layer = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs), nn.SiLU())


class ShapeDetector(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(
            conv(3, 12, stride=2), conv(12, 24, stride=2), conv(24, 32, stride=2), conv(32, 32)
        )
        self.coarse = nn.Sequential(conv(32, 56, stride=2), *(conv(56, 56) for _ in range(3)))
        self.merge = nn.Sequential(conv(32 + 56, 32, kernel=1), conv(32, 32))
        self.heads = nn.ModuleList(nn.Conv2d(width, 3 * ROW, 1) for width in (32, 56))

    def logits(self, images: Tensor) -> list[Tensor]:
        """One [B, anchor, y, x, ROW] tensor per stride."""
        fine = self.fine(images)
        coarse = self.coarse(fine)
        fine = self.merge(torch.cat([fine, functional.interpolate(coarse, scale_factor=2.0)], 1))
        batch = int(images.shape[0])
        return [
            head(x).reshape(batch, 3, ROW, SIZE // stride, SIZE // stride).permute(0, 1, 3, 4, 2)
            for head, x, stride in zip(self.heads, (fine, coarse), STRIDES, strict=True)
        ]

    def forward(self, images: Tensor) -> Tensor:
        rows = [decode(x, level) for level, x in enumerate(self.logits(images))]
        return torch.cat([x.reshape(int(images.shape[0]), -1, ROW) for x in rows], 1)


def decode(logits: Tensor, level: int) -> Tensor:
    cells = np.arange(SIZE // STRIDES[level], dtype=np.float32)
    grid = torch.tensor(np.stack(np.meshgrid(cells, cells), -1) - 0.5)
    anchors = torch.tensor(np.array(ANCHORS[level], np.float32).reshape(3, 1, 1, 1))
    offset, size, scores = torch.split(logits.sigmoid(), [2, 2, ROW - 4], -1)
    return torch.cat([(offset * 2 + grid) * STRIDES[level], (size * 2) ** 2 * anchors, scores], -1)


def level_loss(logits: Tensor, level: int, truth: Tensor) -> Tensor:
    """Truth rows are image, class, x1, y1, x2, y2. The four nearest cells answer for a shape."""
    centres = box_convert(truth[:, 2:], "xyxy", "cxcywh")
    ratio = centres[:, 2:].mean(1, keepdim=True) / torch.tensor(ANCHORS[level])
    shape, anchor = (torch.maximum(ratio, 1 / ratio) < 1.6).nonzero(as_tuple=True)
    near = torch.tensor([[-0.5, -0.5], [-0.5, 0.5], [0.5, -0.5], [0.5, 0.5]]).repeat(len(shape), 1)
    shape, anchor = shape.repeat_interleave(4), anchor.repeat_interleave(4)
    cell = (centres[shape, :2] / STRIDES[level] + near).long().clamp(0, logits.shape[2] - 1)
    at = (truth[shape, 0].long(), anchor, cell[:, 1], cell[:, 0])

    boxes = box_convert(decode(logits, level)[at][:, :4], "cxcywh", "xyxy")
    box_loss: Tensor = complete_box_iou_loss(boxes, truth[shape, 2:])
    objectness = torch.zeros(logits.shape[:-1])
    objectness[at] = (1 - box_loss.detach()).clamp(0)
    classes = functional.one_hot(truth[shape, 1].long(), len(NAMES)).float()
    entropy = functional.binary_cross_entropy_with_logits
    return (
        2 * box_loss.mean()
        + 12 * entropy(logits[..., 4], objectness)
        + entropy(logits[at][:, 5:], classes)
    )


def training_batch(rng: random.Random, count: int) -> tuple[Tensor, Tensor]:
    images, truth = [], []
    for index in range(count):
        sides = [SIZE, rng.randint(SIZE // 2, SIZE)]
        rng.shuffle(sides)
        picture, shapes = scene(rng, *sides)
        left, top = (SIZE - sides[0]) // 2, (SIZE - sides[1]) // 2
        canvas = Image.new("RGB", (SIZE, SIZE), (114, 114, 114))
        canvas.paste(picture, (left, top))
        images.append(np.asarray(canvas))
        truth += [[index, c, b[0] + left, b[1] + top, b[2] + left, b[3] + top] for c, b in shapes]
    pixels = torch.tensor(np.stack(images)).permute(0, 3, 1, 2) / 255
    return pixels, torch.tensor(truth)


def train(steps: int) -> ShapeDetector:
    torch.manual_seed(0)
    rng = random.Random(0)
    model = ShapeDetector()
    optimiser = torch.optim.AdamW(model.parameters(), weight_decay=0.02)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 8e-3, total_steps=steps)
    for step in range(steps):
        images, truth = training_batch(rng, 16)
        losses = [level_loss(x, level, truth) for level, x in enumerate(model.logits(images))]
        loss = torch.stack(losses).sum()
        optimiser.zero_grad()
        torch.autograd.backward(loss)
        optimiser.step()
        schedule.step()
        if step % 100 == 0:
            print(f"step {step}: loss {loss.item():.3f}", flush=True)
    return model.eval()


def write_pictures(folder: Path) -> None:
    """Pictures from a seed that training does not use."""
    rng = random.Random(1)
    (folder / "pictures").mkdir(exist_ok=True)
    lines = []
    for index, size in enumerate([(640, 480), (640, 400), (480, 640), (512, 512)] * 2):
        picture, shapes = scene(rng, *size)
        name = f"scene{index + 1}.jpg"
        picture.save(folder / "pictures" / name, quality=88)
        rows = [{"name": NAMES[c], "box": [round(v, 1) for v in box]} for c, box in shapes]
        lines.append(f'"{name}": {json.dumps(rows)}')
    (folder / "truth.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def write_coco_labels(folder: Path) -> None:
    """truth.json again, in the form that `graft eval` reads."""
    images, annotations = [], []
    for index, (name, rows) in enumerate(json.loads((folder / "truth.json").read_text()).items()):
        images.append({"id": index, "file_name": f"pictures/{name}"})
        for row in rows:
            x1, y1, x2, y2 = row["box"]
            box = [x1, y1, round(x2 - x1, 1), round(y2 - y1, 1)]
            ids = {"image_id": index, "category_id": NAMES.index(row["name"])}
            annotations.append(ids | {"bbox": box})
    categories = [{"id": index, "name": name} for index, name in enumerate(NAMES)]
    labels = {"images": images, "categories": categories, "annotations": annotations}
    (folder / "labels.json").write_text(json.dumps(labels).replace("}, ", "},\n ") + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=4000)
    parser.add_argument("--output", type=Path, default=Path(__file__).parent)
    arguments = parser.parse_args()
    torch.onnx.export(
        train(arguments.steps),
        (torch.zeros(1, 3, SIZE, SIZE),),
        arguments.output / "shapes.onnx",
        input_names=["images"],
        output_names=["output0"],
        opset_version=12,
        dynamo=False,
    )
    write_pictures(arguments.output)
    write_coco_labels(arguments.output)


if __name__ == "__main__":
    main()
