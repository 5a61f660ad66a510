"""Each interpolation against the library that it comes from."""

import json

import cv2
import numpy as np
import onnx
import pytest
from PIL import Image
from torchvision import transforms
from ultralytics.data.augment import LetterBox

from helpers.spy import Spy, noise_pictures

SIZE = (24, 40)
EDGES = [(1, 1), (24, 40), (48, 80), (72, 120), (1, 500), (700, 2), (900, 50), (12, 97), (5, 40)]
PILLOW = ["bilinear", "bicubic", "nearest", "box", "hamming", "lanczos"]
OPENCV = {"linear": 1, "cubic": 2, "nearest": 0, "area": 3, "lanczos": 4}


def stretching(folder, interpolation):
    spy = Spy(folder, "--preprocess", "stretch", "--std", "1,1,1", size=SIZE, pixels=True)
    model = onnx.load(spy.model)
    entry = next(x for x in model.metadata_props if x.key == "graft")
    settings = json.loads(entry.value)
    settings["preprocess"]["interpolation"] = interpolation
    entry.value = json.dumps(settings)
    onnx.save(model, spy.model)
    return spy


@pytest.fixture
def noise(tmp_path, rng):
    sizes = [*EDGES, *rng.integers(2, 40, (6, 2)), *rng.integers(40, 500, (10, 2))]
    return noise_pictures(tmp_path, rng, sizes)


@pytest.mark.parametrize("name", PILLOW)
def test_the_filters_of_pillow_give_its_pixels(tmp_path, noise, name):
    files, pictures = noise
    for seen, pixels in zip(stretching(tmp_path, f"pillow-{name}")(*files), pictures, strict=True):
        expected = Image.fromarray(pixels).resize(SIZE[::-1], Image.Resampling[name.upper()])
        np.testing.assert_array_equal(np.rint(seen).transpose(1, 2, 0), expected)


@pytest.mark.parametrize("name", OPENCV)
def test_the_filters_of_opencv_are_within_one_level(tmp_path, noise, name):
    files, pictures = noise
    for seen, pixels in zip(stretching(tmp_path, f"opencv-{name}")(*files), pictures, strict=True):
        expected = cv2.resize(pixels, SIZE[::-1], interpolation=OPENCV[name])
        slack = 0 if name in ("linear", "nearest") else 1
        np.testing.assert_allclose(np.rint(seen).transpose(1, 2, 0), expected, atol=slack)


@pytest.mark.parametrize(
    ("name", "resized", "mode", "mean", "std"),
    [
        ("crop", 28, "BILINEAR", 0, 1),
        ("imagenet-crop", 32, "BILINEAR", (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
        ("imagenet-bicubic", 32, "BICUBIC", (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
        ("inception", 32, "BILINEAR", 0.5, 0.5),
        ("vit", (28, 28), "BILINEAR", 0.5, 0.5),
        ("pixels", 32, "BILINEAR", 0, 1 / 255),
    ],
)
def test_the_presets_for_classifiers(tmp_path, noise, name, resized, mode, mean, std):
    steps = transforms.Compose(
        [
            transforms.Resize(resized, transforms.InterpolationMode[mode]),
            transforms.CenterCrop(28),
            transforms.ToTensor(),
            transforms.Normalize(mean, std),
        ]
    )
    files, pictures = noise
    spy = Spy(tmp_path, "--preprocess", name, size=(28, 28), pixels=name == "pixels")
    for seen, pixels in zip(spy(*files), pictures, strict=True):
        np.testing.assert_allclose(seen, steps(Image.fromarray(pixels)), atol=2e-5)


def test_padding_to_a_multiple(tmp_path, rng):
    files, pictures = noise_pictures(tmp_path, rng, rng.integers(20, 300, (12, 2)))
    spy = Spy(tmp_path, "--preprocess", "letterbox-rect", "--imgsz", 96, capacity=3 * 96 * 96)
    shapes = set()
    for seen, pixels in zip(spy(*files, "--batch", 4), pictures, strict=True):
        expected = LetterBox(96, auto=True, stride=32)(image=pixels).transpose(2, 0, 1)
        np.testing.assert_allclose(seen, expected / 255, atol=2e-5)
        shapes.add(seen.shape)
    assert len(shapes) > 2
