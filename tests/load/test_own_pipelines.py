"""Graft beside the pipelines of `transformers` and timm themselves."""

import json
import shutil

import numpy as np
import pytest
import timm
import torch
from PIL import Image

from helpers import zoo
from helpers.product import detect, graft
from helpers.spy import Spy, noise_pictures

pytestmark = pytest.mark.zoo
SQUARE = {"size": {"height": 28, "width": 28}}
CROPPED = {"size": {"shortest_edge": 33}, "crop_size": {"height": 28, "width": 28}}
PROCESSORS = [
    *((name, SQUARE) for name in "ViT Beit Siglip Blip Pvt Segformer RTDetr EfficientNet".split()),
    *((name, CROPPED) for name in "CLIP Bit MobileNetV1 MobileNetV2 MobileViT".split()),
    *((name, CROPPED) for name in ("PoolFormer", "Levit")),
    ("DeiT", {"size": 32, "crop_size": 28}),
    ("ConvNext", {"size": 28}),
    ("CLIP", {"size": 28, "crop_size": 28}),
    ("EfficientNet", SQUARE | {"rescale_offset": True, "rescale_factor": 1 / 127.5}),
    ("Detr", {"size": {"shortest_edge": 30, "longest_edge": 47}}),
    ("Detr", {"size": 30, "max_size": 47}),
    ("Detr", {"size": {"max_height": 40, "max_width": 44}}),
    (
        "Detr",
        {"size": {"max_height": 40, "max_width": 40}, "pad_size": {"height": 40, "width": 40}},
    ),
]


@pytest.mark.parametrize(("name", "settings"), PROCESSORS)
@pytest.mark.parametrize("complete", [False, True], ids=["defaults left out", "as saved"])
def test_each_processor(tmp_path, rng, name, settings, complete):
    processor = getattr(zoo.transformers(), f"{name}ImageProcessorPil")(**settings)
    if complete:
        processor.save_pretrained(tmp_path)
    else:
        short = settings | {"image_processor_type": f"{name}ImageProcessor"}
        (tmp_path / "preprocessor_config.json").write_text(json.dumps(short))
    files, pictures = noise_pictures(tmp_path, rng, rng.integers(30, 130, (12, 2)))
    spy = Spy(tmp_path, capacity=3 * 48 * 48)
    for seen, pixels in zip(spy(*files), pictures, strict=True):
        expected = processor(Image.fromarray(pixels), return_tensors="np")["pixel_values"][0]
        np.testing.assert_allclose(seen, expected, atol=2e-5)


def resnet(folder):
    name = "timm/resnet18.a1_in1k"
    network = timm.create_model(f"hf_hub:{name}", pretrained=True).eval()
    torch.onnx.export(network, (torch.zeros(1, 3, 224, 224),), folder / "model.onnx", dynamo=False)
    steps = timm.data.create_transform(**timm.data.resolve_data_config(model=network))
    return name, ["config.json"], lambda picture: network(steps(picture)[None])


def vit(folder):
    name = "google/vit-base-patch16-224"
    (folder / "model.onnx").symlink_to(zoo.exported("vit-base", "torchscript"))
    network = zoo.TRAINED["vit-base"]().eval()
    steps = zoo.transformers().AutoImageProcessor.from_pretrained(name)
    files = ["config.json", "preprocessor_config.json"]
    return name, files, lambda x: network(steps(x, return_tensors="pt")["pixel_values"])[0]


@pytest.mark.parametrize("download", [resnet, vit])
def test_the_top_class_is_that_of_its_own_pipeline(tmp_path, corpus, download):
    from huggingface_hub import hf_hub_download

    name, files, classify = download(tmp_path)
    for file in files:
        shutil.copy(hf_hub_download(name, file), tmp_path)
    data = corpus / "labelled/imagenet"
    results = detect(tmp_path / "model.onnx", data / "val")
    with torch.no_grad():
        own = [classify(Image.open(x["image"]).convert("RGB")).argmax().item() for x in results]
    same = np.mean([x["classes"][0]["class"] == y for x, y in zip(results, own, strict=True)])
    synsets = [line[:9] for line in (data / "classes.txt").read_text().split()]
    right = np.mean([f"/{synsets[y]}/" in x["image"] for x, y in zip(results, own, strict=True)])
    report = json.loads(graft("eval", tmp_path / "model.onnx", "--data", data, "--json").stdout)
    top1 = report["models"][0]["metrics"]["top1"]
    print(f"{name}: the same top class on {same:.1%}; top-1 {top1:.1%}, its own {right:.1%}")
    assert same >= 0.99
    assert abs(top1 - right) <= 1 - same + 1e-9
