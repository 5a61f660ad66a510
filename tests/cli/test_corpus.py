"""The main job on real public models and photos."""

import numpy as np
import onnx
import pytest
from PIL import Image

from helpers import oracle
from helpers.batches import assert_as_alone
from helpers.product import FORMS, convert, detect, inspect, rows_of, session, verify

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
@pytest.mark.slow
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


# The best object that the corpus lists for the other models: photo, class, score and box.
BEST = {
    "blazeface_128": ("astronaut", 0, 0.921, [179, 82, 271, 175]),
    "fastestdet": ("coffee", 41, 0.780, [169, 17, 415, 233]),
    "nanodet_m_320": ("astronaut", 0, 0.676, [11, 11, 358, 508]),
    "picodet_xs_nms": ("coffee", 60, 0.938, [0, 0, 600, 400]),
    "ultraface_rfb_320": ("astronaut", 0, 1.0, [179, 63, 269, 173]),
    "yolo26n_int8": ("coffee", 41, 0.921, [173, 14, 421, 319]),
    "yolov8_lite_t_face": ("astronaut", 0, 0.819, [181, 58, 270, 177]),
    "yolov8n_int8": ("chelsea", 15, 0.964, [2, 2, 395, 293]),
    "yolov8n_qdq_bad_scores": ("chelsea", 15, 0.958, [0, 3, 397, 297]),
    "yolov8n_seg_int8": ("coffee", 41, 0.936, [171, 20, 420, 325]),
}
EVERY = sorted([*MODELS, *BEST])
FLOAT32 = [x for x in EVERY if not any(part in x for part in ("int8", "qdq", "fp16"))]


def assert_finds_the_best(path, corpus, name):
    photo, label, score, box = BEST[name]
    loose = "int8" in name or "qdq" in name  # they move with the CPU
    results = detect(
        path, corpus / "images/camera.png", corpus / "images" / f"{photo}.png", "--batch", 2
    )
    found = next(x for x in results[1]["detections"] if x["class"] == label)
    assert found["score"] == pytest.approx(score, abs=0.06 if loose else 0.015)
    assert found["box"] == pytest.approx(box, abs=15 if loose else 2)


@pytest.mark.parametrize("name", BEST)
@pytest.mark.slow
def test_run_finds_the_best_object_before_and_after_conversion(tmp_path, corpus, name):
    original = corpus / "onnx" / f"{name}.onnx"
    nms = [] if name in ("picodet_xs_nms", "yolo26n_int8") else ["--nms", "onnx"]
    assert_finds_the_best(original, corpus, name)
    assert_finds_the_best(convert(original, tmp_path, "--dynamic-batch", *nms)[0], corpus, name)


def photo_inputs(corpus, name, report):
    """Eight different photos, in about the range that the model expects."""
    shape = report["inputs"][0]["shape"][1:]
    photos = [Image.open(x).convert("RGB") for x in sorted(corpus.glob("images/*.png"))]
    photos += [x.transpose(Image.Transpose.FLIP_LEFT_RIGHT) for x in photos]
    size = shape[1::-1] if shape[2] == 3 else shape[:0:-1]
    images = np.float32([x.resize(size) for x in photos]) / (1 if name == "yolox_nano" else 255)
    images = images if shape[2] == 3 else images.transpose(0, 3, 1, 2)
    scales = np.float32([[size[1] / x.height, size[0] / x.width] for x in photos])
    return [images.astype(report["inputs"][0]["type"], order="C"), scales][: len(report["inputs"])]


@pytest.mark.parametrize("name", EVERY)
@pytest.mark.slow
def test_the_batch_contract(tmp_path, corpus, name):
    original = corpus / "onnx" / f"{name}.onnx"
    path, report = convert(original, tmp_path, "--dynamic-batch")
    assert (report["looped_nodes"] > 0) == name.endswith("int8")
    if name == "picodet_xs_nms":  # ORT folds its untrue [2125,6] into the count of rows
        original = onnx.load(original)
        original.graph.output[0].type.tensor_type.shape.dim[0].Clear()
    assert_as_alone(original, path, *photo_inputs(corpus, name, report), sizes=(1, 3, 8))


@pytest.mark.parametrize("name", FLOAT32)
@pytest.mark.slow
def test_float16(tmp_path, corpus, name):
    original = corpus / "onnx" / f"{name}.onnx"
    path, report = convert(original, tmp_path, "--fp16", "--dynamic-batch")
    onnx.checker.check_model(path, full_check=True)
    assert path.stat().st_size < 0.62 * original.stat().st_size
    assert report["fp16"]["error"] <= 0.02
    if name in BEST:
        assert_finds_the_best(path, corpus, name)
    assert verify(original, path, "--sample", corpus / "images", "--tolerance", 0.03)["agree"]


@pytest.mark.parametrize("name", EVERY)
def test_inspect_finds_what_is_known_to_be_wrong(tmp_path, corpus, name):
    report = inspect(corpus / "onnx" / f"{name}.onnx", tmp_path)
    known = {"picodet_xs_nms": {"false-dynamic-batch"}, "yolov8n_qdq_bad_scores": {"ruined-scores"}}
    errors = {key for key, x in report["findings"].items() if x["severity"] == "error"}
    assert errors == known.get(name, set())
    assert report["head"] is not None
    assert report["flops"] > 1e7
