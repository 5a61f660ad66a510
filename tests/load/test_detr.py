"""DETR beside the post-processing of `transformers`."""

import numpy as np
import pytest
import torch
from PIL import Image

from helpers import exports, zoo
from helpers.product import detect, inspect

pytestmark = pytest.mark.zoo


class WithMask(zoo.Outputs):
    def forward(self, x, mask):
        result = self.model(x, pixel_mask=mask)
        return result.logits, result.pred_boxes


def test_the_trained_model(corpus, tmp_path):
    name, library = "facebook/detr-resnet-50", zoo.transformers()
    model = library.DetrForObjectDetection.from_pretrained(name, use_kernels=False).eval()
    processor = library.DetrImageProcessorPil.from_pretrained(name)
    for part in processor, model.config:
        part.save_pretrained(tmp_path)
    torch.onnx.export(
        WithMask(model).eval(),
        (torch.rand(1, 3, 320, 416), torch.ones(1, 320, 416, dtype=torch.int64)),
        tmp_path / "model.onnx",
        input_names=["pixel_values", "pixel_mask"],
        output_names=["logits", "pred_boxes"],
        dynamic_axes={"pixel_values": {2: "h", 3: "w"}, "pixel_mask": {1: "h", 2: "w"}},
        opset_version=17,
        dynamo=False,
    )
    files = [corpus / "images/coffee.png", corpus / "images/chelsea.png"]
    for file, result in zip(
        files, detect(tmp_path / "model.onnx", *files, "--conf", 0.5), strict=True
    ):
        picture = Image.open(file)
        with torch.no_grad():
            outputs = model(**processor(picture, return_tensors="pt"))
        (expected,) = processor.post_process_object_detection(outputs, 0.5, [picture.size[::-1]])
        order = expected["scores"].argsort(descending=True)
        found = result["detections"]
        assert (
            [x["name"] for x in found]
            == [model.config.id2label[int(x)] for x in expected["labels"][order]]
            != []
        )
        np.testing.assert_allclose(
            [x["score"] for x in found], expected["scores"][order], atol=1e-3
        )
        boxes = np.clip(expected["boxes"][order].numpy(), 0, picture.size * 2)
        np.testing.assert_allclose([x["box"] for x in found], boxes, atol=0.1)


@pytest.mark.parametrize(
    ("family", "kind"),
    [("Detr", "detr"), ("ConditionalDetr", "detr-sigmoid"), ("RTDetr", "detr-sigmoid")],
)
def test_the_kind_shows_in_the_graph(tmp_path, family, kind):
    library = zoo.transformers()
    config = getattr(library, f"{family}Config")(num_labels=6, encoder_layers=1, decoder_layers=2)
    model = zoo.Outputs(
        getattr(library, f"{family}ForObjectDetection")(config), "logits", "pred_boxes"
    )
    report = inspect(exports.export(model, (160, 160), opset=17, outputs=()), tmp_path)
    assert (report["head"], report["classes"]) == (kind, 6)
