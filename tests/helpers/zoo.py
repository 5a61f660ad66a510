"""Well-known networks from both of PyTorch's exporters.

Those in TRAINED come from Hugging Face, and the others have random weights. An export takes up to
a minute, so the files are kept in the build folder.
"""

import timm
import torch
from torch import nn
from ultralytics.nn.tasks import RTDETRDetectionModel

from helpers import exports
from helpers.product import BUILD

SIDE = 224
YOLOS = ["yolov5n", "yolov6n", "yolov8n", "yolov9t", "yolov10n", "yolo11n", "yolo12n", "yolo26n"]
# The exporter, and the opset: the usual one of each, and the newest that PyTorch writes.
EXPORTERS = {"torchscript": (False, 17), "dynamo": (True, 20), "dynamo-23": (True, 23)}


class Outputs(nn.Module):
    """Some results of a model of `transformers`, as a tuple."""

    def __init__(self, model, *names):
        super().__init__()
        self.model, self.names = model, names

    def forward(self, x, attention_mask=None):
        masks = {} if attention_mask is None else {"attention_mask": attention_mask}
        result = self.model(x, **masks)
        return tuple(result[name] for name in self.names)


class Crnn(nn.Module):
    """Seven convolutions and two bidirectional LSTMs, for lines of text that are 32 pixels high."""

    def __init__(self, width=64, hidden=256, letters=37):
        super().__init__()
        layers, inputs = [], 3
        for times, pool in (1, 2), (2, 2), (4, 0), (4, (2, 1)), (8, 0), (8, (2, 1)):
            outputs = times * width
            layers += nn.Conv2d(inputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU()
            layers += [nn.MaxPool2d(pool)] if pool else []
            inputs = outputs
        self.features = nn.Sequential(*layers, nn.Conv2d(inputs, inputs, 2), nn.ReLU())
        self.recurrent = nn.LSTM(inputs, hidden, 2, bidirectional=True)
        self.letters = nn.Linear(2 * hidden, letters)

    def forward(self, images):
        columns = self.features(images).squeeze(2).permute(2, 0, 1)
        return self.letters(self.recurrent(columns)[0]).log_softmax(2).transpose(0, 1)


def transformers():
    import transformers  # the quick tests do not install it

    return transformers


def detr():
    config = transformers().DetrConfig(num_labels=exports.CLASSES)
    return Outputs(transformers().DetrForObjectDetection(config), "logits", "pred_boxes")


def rt_detr():
    model = RTDETRDetectionModel("rtdetr-l.yaml", nc=exports.CLASSES, verbose=False)
    exports.calibrated(model, 160)
    model.model[-1].export = True
    return model


def trained(name, kind, *outputs, part=lambda model: model):
    def load():
        model = getattr(transformers(), kind).from_pretrained(name, use_kernels=False)
        return Outputs(part(model), *outputs)

    return load


TRAINED = {
    "vit-base": trained("google/vit-base-patch16-224", "ViTForImageClassification", "logits"),
    "detr-r50": trained(
        "facebook/detr-resnet-50", "DetrForObjectDetection", "logits", "pred_boxes"
    ),
    "minilm": trained("sentence-transformers/all-MiniLM-L6-v2", "AutoModel", "last_hidden_state"),
    "whisper": trained(
        "openai/whisper-tiny", "WhisperModel", "last_hidden_state", part=lambda x: x.encoder
    ),
}
NETWORKS = {name: lambda name=name: exports.ultralytics(f"{name}.yaml") for name in YOLOS} | {
    "rt-detr": rt_detr,
    "detr": detr,
    "vit": lambda: timm.create_model("vit_base_patch16_224"),
    "swin": lambda: timm.create_model("swin_tiny_patch4_window7_224"),
    "crnn": Crnn,
}


def inputs_of(name, side):
    if name == "minilm":
        tokens = torch.randint(1000, 20000, (2, 128))
        return {"input_ids": tokens, "attention_mask": torch.ones_like(tokens)}
    if name == "whisper":
        return {"features": torch.randn(1, 80, 3000)}
    return {"images": torch.rand(1, 3, *((32, 320) if name == "crnn" else (side, side)))}


def exported(name, exporter, side=SIDE):
    """MiniLM takes any number of texts and tokens. The others have fixed sizes."""
    file = BUILD / "zoo" / f"{name}{'' if side == SIDE else side}-{exporter}.onnx"
    if file.exists():
        return file
    file.parent.mkdir(exist_ok=True)
    torch.manual_seed(0)
    dynamo, opset = EXPORTERS[exporter]
    network, inputs = (NETWORKS | TRAINED)[name]().eval(), inputs_of(name, side)
    options = {"opset_version": opset, "dynamo": dynamo, "external_data": False}
    if name == "minilm":
        axes = {key: {0: "batch", 1: "tokens"} for key in inputs}
        options |= {"dynamic_shapes": tuple(axes.values())} if dynamo else {"dynamic_axes": axes}
    part = file.with_suffix(".part")
    with torch.no_grad():
        network(*inputs.values())  # Ultralytics' heads make their anchors in the first call
        torch.onnx.export(network, (*inputs.values(),), part, input_names=list(inputs), **options)
    return part.rename(file)
