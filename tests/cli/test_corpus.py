"""The main job on real public models and photos."""

import numpy as np
import pytest
from PIL import Image

from helpers import oracle
from helpers.product import FORMS, convert, detect, rows_of, session

# The head, the input size and the input type.
MODELS = {
    "yolov5n_fp16": ("yolov5", (640, 640), np.float16),
    "yolo11n_face_qdq": ("yolov8", (640, 640), np.float32),
    "yolox_nano": ("yolox", (416, 416), np.float32),
}

# The photo, class, score and box of what the corpus lists for each model.
OBJECTS = {
    "yolov5n_fp16": [
        ("coffee", 41, 0.700, [174, 19, 413, 268]),
        ("coffee", 60, 0.261, None),
        ("chelsea", 15, 0.528, [4, 1, 419, 293]),
        ("astronaut", 0, 0.378, None),
    ],
    "yolo11n_face_qdq": [("astronaut", 0, 0.867, [180, 59, 270, 178])],
    "yolox_nano": [
        ("astronaut", 0, 0.926, [11, 20, 369, 507]),
        ("coffee", 41, 0.898, [162, 16, 421, 295]),
        ("coffee", 60, 0.738, None),
        ("chelsea", 15, 0.632, None),
    ],
}


@pytest.fixture(scope="module", params=MODELS)
def subject(request, corpus):
    """The model, eight different photos as its input, and its own output for each of them alone."""
    kind, size, dtype = MODELS[request.param]
    photos = [np.asarray(Image.open(x).convert("RGB")) for x in sorted(corpus.glob("images/*.png"))]
    photos += [np.ascontiguousarray(x[20:, ::-1]) for x in photos]
    images = np.stack([oracle.letterbox(x, size, kind == "yolox") for x in photos]).astype(dtype)
    path = corpus / "onnx" / f"{request.param}.onnx"
    alone = session(path, with_ops=False)
    return path, kind, images, [alone(x[None])[0][0] for x in images]


@pytest.mark.parametrize(("conf", "iou"), [(0.25, 0.45), (0.01, 0.7)])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_what_torchvision_gives(tmp_path, subject, form, conf, iou):
    original, kind, images, heads = subject
    path, report = convert(
        original, tmp_path, "--dynamic-batch", "--nms", form, "--conf", conf, "--iou", iou
    )
    assert report["head"] == kind
    grid = oracle.yolox_grid(images.shape[2:]) if kind == "yolox" else None
    expected = [oracle.detections(head, kind, grid, conf, iou) for head in heads]
    assert sum(map(len, expected)) >= 4
    run = session(path, with_ops=form != "onnx")
    for batch in ([4], [3, 0, 6], range(8)):
        for index, rows in zip(batch, rows_of(run(images[list(batch)])), strict=True):
            oracle.assert_same_rows(rows, expected[index])


@pytest.mark.parametrize("form", [*FORMS, "unconverted"])
@pytest.mark.parametrize("name", MODELS)
def test_run_finds_the_listed_objects_and_no_others(tmp_path, corpus, name, form):
    path = corpus / "onnx" / f"{name}.onnx"
    if form in FORMS:
        path, _ = convert(path, tmp_path, "--dynamic-batch", "--nms", form, "--no-verify")
    photos = ["astronaut", "chelsea", "coffee"]
    results = detect(path, *(corpus / "images" / f"{x}.png" for x in photos), "--batch", 3)
    for photo, result in zip(photos, results, strict=True):
        listed = [x[1:] for x in OBJECTS[name] if x[0] == photo]
        for found, (label, score, box) in zip(result["detections"], listed, strict=True):
            assert found["class"] == label
            assert found["score"] == pytest.approx(score, abs=0.015)
            assert box is None or found["box"] == pytest.approx(box, abs=2)


@pytest.mark.parametrize(
    "name",
    [
        "blazeface_128",
        "fastestdet",
        "nanodet_m_320",
        "ultraface_rfb_320",
        "yolov8_lite_t_face",
        "yolov8n_qdq_bad_scores",
    ],
)
def test_other_models_get_a_dynamic_batch(tmp_path, corpus, rng, name):
    original = corpus / "onnx" / f"{name}.onnx"
    path, report = convert(original, tmp_path, "--dynamic-batch")
    images = rng.random((4, *report["inputs"][0]["shape"][1:]), np.float32)
    alone = session(original)
    for actual, *expected in zip(
        session(path)(images), *(alone(x[None]) for x in images), strict=True
    ):
        np.testing.assert_allclose(actual, np.concatenate(expected), rtol=1e-4, atol=1e-4)
