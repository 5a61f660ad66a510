"""Pre-processing from the files of timm, Hugging Face and Paddle, and the refusal to guess."""

import json

import cv2
import numpy as np
import onnx
import pytest
import timm
from PIL import Image
from ultralytics.data.augment import classify_transforms

from helpers.models import parse
from helpers.product import convert, detect, graft, refusal, save
from helpers.spy import Spy, noise_pictures

MEAN, STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
STATISTICS = {"image_mean": list(MEAN), "image_std": list(STD)}
TIMM = {"input_size": [3, 30, 30], "mean": list(MEAN), "std": list(STD), "crop_pct": 0.95}


@pytest.fixture
def noise(tmp_path, rng):
    return noise_pictures(tmp_path, rng, [(30, 30), *rng.integers(40, 130, (12, 2))])


def written(folder, name, content):
    folder.mkdir(exist_ok=True)
    (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))
    return folder / name


def check(spy, noise, oracle, levels=0):
    files, pictures = noise
    for seen, pixels in zip(spy(*files), pictures, strict=True):
        np.testing.assert_allclose(seen, oracle(pixels), atol=2e-5 + levels / 255 / STD.min())


def normalised(pixels, mean=MEAN, std=STD):
    return ((np.asarray(pixels) / 255 - mean) / std).transpose(2, 0, 1)


def middle(pixels, side):
    pixels = np.asarray(pixels)
    top, left = ((x - side) // 2 for x in pixels.shape[:2])
    return pixels[top : top + side, left : left + side]


def shortest(pixels, side, resample):
    sizes = [side * x // min(pixels.shape[:2]) for x in pixels.shape[1::-1]]
    return Image.fromarray(pixels).resize(sizes, resample)


@pytest.mark.parametrize(
    "change",
    [
        {"interpolation": "bicubic"},
        {"interpolation": "bilinear", "crop_pct": 0.875},
        {"interpolation": "bicubic", "crop_pct": 1.0, "crop_mode": "squash"},
        {"interpolation": "bicubic", "crop_pct": 0.9, "crop_mode": "squash"},
        {"interpolation": "bicubic", "crop_pct": 0.9, "crop_mode": "border"},
        {"interpolation": "bicubic", "input_size": [3, 24, 36]},
    ],
)
def test_timm(tmp_path, noise, change):
    cfg = TIMM | change
    written(tmp_path, "config.json", {"architecture": "resnet18", "pretrained_cfg": cfg})
    steps = timm.data.create_transform(**cfg | {"input_size": tuple(cfg["input_size"])})
    check(Spy(tmp_path, size=cfg["input_size"][1:]), noise, lambda x: steps(Image.fromarray(x)))


def test_timm_at_its_test_size(tmp_path, noise):
    cfg = TIMM | {"test_input_size": [3, 36, 36], "test_crop_pct": 1.0, "interpolation": "bicubic"}
    written(tmp_path, "config.json", {"pretrained_cfg": cfg})
    steps = timm.data.create_transform(**timm.data.resolve_data_config({}, cfg, use_test_size=True))
    check(Spy(tmp_path, size=(36, 36)), noise, lambda x: steps(Image.fromarray(x)))


@pytest.mark.parametrize(
    ("processor", "oracle"),
    [
        (
            {"do_resize": True, "image_mean": [0.5] * 3, "image_std": [0.5] * 3, "size": 28},
            lambda x: normalised(Image.fromarray(x).resize((28, 28), 2), 0.5, 0.5),
        ),
        (
            {"feature_extractor_type": "ConvNextFeatureExtractor", "size": 28} | STATISTICS,
            lambda x: normalised(middle(shortest(x, 32, 3), 28)),
        ),
        (
            {"image_processor_type": "BitImageProcessorFast", "size": {"shortest_edge": 29}}
            | {"crop_size": {"height": 28, "width": 28}}
            | STATISTICS,
            lambda x: normalised(middle(shortest(x, 29, 3), 28)),
        ),
        (
            {"image_processor_type": "DeiTImageProcessor", "size": 33, "crop_size": 28},
            lambda x: normalised(middle(Image.fromarray(x).resize((33, 33), 3), 28), 0.5, 0.5),
        ),
    ],
    ids=["vit", "convnext", "dinov2", "deit"],
)
def test_hugging_face(tmp_path, noise, processor, oracle):
    file = written(tmp_path / "elsewhere", "preprocessor_config.json", processor)
    spy = Spy(tmp_path, "--preprocess", file, capacity=3 * 28 * 28)
    assert spy.report["preprocess_file"] == str(file)
    check(spy, noise, oracle)


def paddle_detection(pixels, short, long, interpolation):
    factor = short / min(pixels.shape[:2])
    if np.round(factor * max(pixels.shape[:2])) > long:
        factor = long / max(pixels.shape[:2])
    return cv2.resize(pixels, None, None, fx=factor, fy=factor, interpolation=interpolation)


def padded(planes, size, value=0):
    result = np.full((3, *size), value, float)
    result[:, : planes.shape[1], : planes.shape[2]] = planes
    return result


def to_stride(planes, stride):
    return padded(planes, [-(-x // stride) * stride for x in planes.shape[1:]])


def paddle_classifier(pixels):
    sizes = [round(x * (32 / min(pixels.shape[:2]))) for x in pixels.shape[1::-1]]
    return normalised(middle(Image.fromarray(pixels).resize(sizes, 3), 28))


NORMALISE = f"mean: {MEAN.tolist()}, std: {STD.tolist()}"


@pytest.mark.parametrize(
    ("name", "steps", "oracle", "levels"),
    [
        (
            "infer_cfg.yml",
            "Preprocess: [{type: Resize, target_size: [24, 40], keep_ratio: false, interp: 2},"
            f" {{type: NormalizeImage, {NORMALISE}}}, {{type: Permute}}]",
            lambda x: normalised(cv2.resize(x, (40, 24), interpolation=2)),
            1,
        ),
        (
            "infer_cfg.yml",
            "Preprocess: [{type: Resize, target_size: [30, 45], keep_ratio: true, interp: 1},"
            f" {{type: NormalizeImage, {NORMALISE}}}, {{type: PadStride, stride: 8}}]",
            lambda x: to_stride(normalised(paddle_detection(x, 30, 45, 1)), 8),
            0,
        ),
        (
            "infer_cfg.yml",
            "Preprocess: [{type: Resize, target_size: [40, 40], keep_ratio: true, interp: 1},"
            " {type: Pad, size: [40, 40], fill_value: [100, 100, 100]},"
            " {type: NormalizeImage, norm_type: none}]",
            lambda x: padded(normalised(paddle_detection(x, 40, 40, 1), 0, 1), (40, 40), 100 / 255),
            0,
        ),
        (
            "inference.yml",
            "PreProcess: {transform_ops: [ResizeImage: {resize_short: 32, backend: pil,"
            " interpolation: bicubic}, CropImage: {size: 28}, NormalizeImage: {scale: 1./255.}]}",
            paddle_classifier,
            0,
        ),
        (
            "deploy.yaml",
            "Deploy: {transforms: [{type: Resize, target_size: [40, 24]}, {type: Normalize}]}",
            lambda x: normalised(cv2.resize(x, (40, 24)), 0.5, 0.5),
            0,
        ),
    ],
    ids=["cubic", "stride", "fill", "pillow", "segmentation"],
)
def test_paddle(tmp_path, noise, name, steps, oracle, levels):
    written(tmp_path, name, steps)
    check(Spy(tmp_path, capacity=3 * 48 * 48), noise, oracle, levels)


def classifier(size="8,8"):
    """Its scores are the means of the three channels."""
    return parse(
        f"g (float[1,3,{size}] x) => (float[1,3] y) {{ p = GlobalAveragePool(x)\n y = Flatten(p) }}"
    )


def probabilities(model, file, *options):
    found = detect(model, file, *options)[0]["classes"]
    return [x["score"] for x in sorted(found, key=lambda x: x["class"])]


def softmax_of_means(planes):
    powers = np.exp(np.asarray(planes).mean((1, 2)))
    return powers / powers.sum()


@pytest.mark.parametrize("size", [(8, 8), (8, 12)])
def test_the_metadata_of_ultralytics_settles_a_classifier(tmp_path, noise, size):
    model = classifier(f"{size[0]},{size[1]}")
    onnx.helper.set_model_props(model, {"task": "classify"})
    written(tmp_path, "config.json", TIMM | {"input_size": [3, *size]})
    found = probabilities(save(model, tmp_path / "m.onnx"), noise[0][1])
    expected = softmax_of_means(classify_transforms(size)(Image.fromarray(noise[1][1])))
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_a_download_from_the_hub_needs_no_option_and_gives_its_names(tmp_path, noise):
    written(tmp_path, "preprocessor_config.json", {"do_resize": True, "size": 8})
    labels = {"0": "red", "1": "green, lime", "2": "blue"}
    written(tmp_path, "config.json", {"model_type": "vit", "id2label": labels})
    (tmp_path / "onnx").mkdir()
    model = save(classifier("h,w"), tmp_path / "onnx/model.onnx")
    expected = softmax_of_means(
        normalised(Image.fromarray(noise[1][1]).resize((8, 8), 2), 0.5, 0.5)
    )
    alone = convert(model, tmp_path / "moved")[0]
    for file in model, alone:
        np.testing.assert_allclose(probabilities(file, noise[0][1]), expected, atol=1e-5)
        assert {x["name"] for x in detect(file, noise[0][1])[0]["classes"]} == set(labels.values())


@pytest.mark.parametrize(
    "command",
    [
        "run {model} {file}",
        "convert {model} -o {out} --dynamic-batch --sample {file}",
        "compile {model} -o {out} --sample {file}",
        "verify {model} {model} --sample {file}",
        "bench {model} --runs 1 --sample {file}",
    ],
)
def test_a_bare_classifier_is_refused_with_the_choices(tmp_path, noise, command):
    # A conversion must not store a guess either.
    model = convert(classifier(), tmp_path, "--imgsz", 8, "--head", "classifier")[0]
    words = command.format(model=model, file=noise[0][0], out=tmp_path / "out.onnx").split()
    message = graft(*words, status=2).stderr
    assert all(x in message for x in ("imagenet-crop", "clip", "--preprocess auto"))
    assert not (tmp_path / "out.onnx").exists()
    graft(*words, "--preprocess", "vit")


def test_arrays_need_no_preprocessing(tmp_path, rng):
    x = rng.random((1, 3, 8, 8), np.float32)
    np.save(tmp_path / "x.npy", x)
    found = probabilities(save(classifier(), tmp_path / "m.onnx"), tmp_path / "x.npy")
    np.testing.assert_allclose(found, softmax_of_means(x[0]), atol=1e-5)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("{", "cannot be used"),
        ("[" * 100000, "nests more than"),
        ({"do_resize": True, "size": 224}, "is for an input of 224x224"),
        ({"do_resize": True, "size": 8, "resample": 9}, "'resample' is 9"),
        ({"do_resize": True, "size": 8, "image_std": [0, 1, 1]}, "deviation"),
        ({"do_resize": True, "size": 8, "do_thumbnail": True}, "do_thumbnail"),
        ({"image_processor_type": "NewImageProcessor", "size": 8}, "depends on the processor"),
        ({"image_processor_type": "YolosImageProcessor"}, "how the yolos processor resizes"),
    ],
    ids=range(8),
)
def test_a_file_that_does_not_suit_is_never_used_quietly(tmp_path, noise, content, message):
    file = written(tmp_path, "preprocessor_config.json", content)
    model = save(classifier(), tmp_path / "m.onnx")
    report = convert(model, tmp_path)[1]
    assert report["preprocess"] is None
    assert message in report["warnings"][0]
    assert message in graft("run", model, noise[0][0], status=2).stderr
    if "224" not in message:
        assert message in refusal(model, tmp_path, "--preprocess", file)


def test_files_about_other_things_are_passed_over(tmp_path):
    written(tmp_path, "preprocessor_config.json", {"feature_size": 80, "do_normalize": True})
    file = written(tmp_path, "config.json", {"model_type": "whisper"})
    assert convert(classifier(), tmp_path)[1]["warnings"] == []
    assert "holds no pre-processing" in refusal(classifier(), tmp_path, "--preprocess", file)
    assert "missing.json" in refusal(classifier(), tmp_path, "--preprocess", "missing.json")


def test_the_file_is_no_place_for_the_output(tmp_path):
    file = written(tmp_path, "preprocessor_config.json", {"do_resize": True, "size": 8})
    graft("convert", save(classifier(), tmp_path / "m.onnx"), "-o", file, status=2)
    assert json.loads(file.read_text())["size"] == 8
