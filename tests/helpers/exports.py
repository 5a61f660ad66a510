"""Detectors with random weights, exported by PyTorch as their families export them."""

import io

import onnx
import torch
from torch import nn
from ultralytics.cfg import get_cfg
from ultralytics.engine.exporter import NMSModel
from ultralytics.nn.tasks import DetectionModel

CLASSES = 5


def export(module, size=(64, 96), batch=1, opset=12, dynamic=None, outputs=("output0",)):
    buffer = io.BytesIO()
    torch.onnx.export(
        module.eval(),
        (torch.rand(batch, 3, *size),),
        buffer,
        input_names=["images"],
        output_names=list(outputs),
        opset_version=opset,
        dynamo=False,
        dynamic_axes=dynamic and {"images": dynamic},
    )
    return onnx.load_from_string(buffer.getvalue())


def calibrated(model, size=128):
    """Batch norm is set from data, or the output would not depend on the picture."""
    for module in model.modules():
        if isinstance(module, nn.modules.batchnorm._BatchNorm):
            module.momentum = 1
    with torch.no_grad():
        model.train()(torch.rand(8, 3, size, size))
    return model.eval()


def ultralytics(config):
    torch.manual_seed(0)
    model = calibrated(DetectionModel(config, nc=CLASSES, verbose=False))
    head = model.model[-1]
    for branch in [*head.cv3, *getattr(head, "one2one_cv3", [])]:
        branch[-1].bias.data.fill_(-1.5)
    model.fuse(verbose=False)
    head.export, head.format, head.max_det = True, "onnx", 30
    return model


def ultralytics_with_nms(batch, dynamic):
    """As `yolo export nms=True` writes it."""
    model = ultralytics("yolov8n.yaml")
    model.task = "detect"
    settings = {"batch": batch, "dynamic": dynamic, "conf": 0.25, "iou": 0.45, "max_det": 30}
    module = NMSModel(model, get_cfg(overrides={"format": "onnx", **settings}))
    return export(module, batch=batch, opset=17, dynamic={0: "batch"} if dynamic else None)


def with_metadata(model, **entries):
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    onnx.helper.set_model_props(copy, {key: str(value) for key, value in entries.items()})
    return copy


class Pyramid(nn.Module):
    """One convolution per stride in place of a network."""

    def __init__(self, channels, strides=(8, 16, 32), scale=1.0):
        super().__init__()
        torch.manual_seed(0)
        self.strides, self.scale = strides, scale
        self.levels = nn.ModuleList(
            nn.ModuleList(nn.Conv2d(3, count, s, s) for count in channels) for s in strides
        )
        for parameter in self.parameters():
            parameter.data *= 3 * scale

    def maps(self, images):
        for stride, layers in zip(self.strides, self.levels, strict=True):
            outputs = [layer(images) for layer in layers]
            ys, xs = torch.meshgrid(*map(torch.arange, outputs[0].shape[2:]), indexing="ij")
            yield stride, torch.stack([xs, ys], -1).float(), outputs


class AnchorHead(Pyramid):
    """YOLOv5 and YOLOv7. Older releases decode in place, and return the raw levels too."""

    def __init__(self, old=False):
        super().__init__([3 * (5 + CLASSES)])
        self.old = self.with_levels = old

    def forward(self, images):
        rows, raw = [], []
        for stride, grid, (x,) in self.maps(images):
            batch, _, height, width = x.shape
            raw.append(x.view(batch, 3, 5 + CLASSES, height, width).permute(0, 1, 3, 4, 2))
            y = raw[-1].sigmoid()
            anchors = torch.tensor([1.0, 2, 4]).view(1, 3, 1, 1, 1) * stride
            if self.old:
                y[..., 0:2] = (y[..., 0:2] * 2 - 0.5 + grid) * stride
                y[..., 2:4] = (y[..., 2:4] * 2) ** 2 * anchors
            else:
                xy, wh, rest = y.split([2, 2, 1 + CLASSES], 4)
                y = torch.cat(
                    [xy * (2 * stride) + (grid - 0.5) * stride, wh**2 * (4 * anchors), rest], 4
                )
            rows.append(y.reshape(batch, -1, 5 + CLASSES))
        return (torch.cat(rows, 1), *raw) if self.with_levels else torch.cat(rows, 1)


class DistanceHead(Pyramid):
    """YOLOv6; or a YOLOv8 that was transposed; or one that leaves its boxes as corners."""

    def __init__(self, style):
        super().__init__([4, CLASSES])
        self.style = style

    def forward(self, images):
        maps = list(self.maps(images))
        sides = torch.cat([x[0].flatten(2) for *_, x in maps], 2).permute(0, 2, 1).abs() * 2
        scores = torch.cat([x[1].sigmoid().flatten(2) for *_, x in maps], 2).permute(0, 2, 1)
        points = torch.cat([grid.view(-1, 2) + 0.5 for _, grid, _ in maps])
        strides = torch.cat([torch.full_like(grid.view(-1, 2)[:, :1], s) for s, grid, _ in maps])
        before, after = sides.split(2, -1)
        low, high = points - before, points + after
        boxes = [low, high] if self.style == "corners" else [(low + high) / 2, high - low]
        ones = [torch.ones((sides.shape[0], sides.shape[1], 1))] if self.style == "yolov6" else []
        return torch.cat([torch.cat(boxes, -1) * strides, *ones, scores], -1)


class YoloxHead(Pyramid):
    def __init__(self, decode=None, strides=(8, 16, 32)):
        super().__init__([4, 1, CLASSES], strides, scale=1 / 255)
        self.decode = decode

    def forward(self, images):
        maps = list(self.maps(images))
        levels = [torch.cat([box, obj.sigmoid(), cls.sigmoid()], 1) for *_, (box, obj, cls) in maps]
        y = torch.cat([x.flatten(2) for x in levels], 2).permute(0, 2, 1)
        grid = torch.cat([grid.view(1, -1, 2) for _, grid, _ in maps], 1)
        strides = torch.cat([torch.full_like(g.view(1, -1, 2)[..., :1], s) for s, g, _ in maps], 1)
        if self.decode == "in place":
            y[..., :2] = (y[..., :2] + grid) * strides
            y[..., 2:4] = torch.exp(y[..., 2:4]) * strides
        elif self.decode:
            y = torch.cat(
                [(y[..., :2] + grid) * strides, y[..., 2:4].exp() * strides, y[..., 4:]], -1
            )
        return y
