"""Every NMS form with every option, on heads that are fed in directly."""

import numpy as np
import onnx
import pytest

from helpers import oracle
from helpers.models import identity, random_head
from helpers.product import FORMS, convert, refusal, rows_of, session

OPTIONS = [
    {},
    {"conf": 0.001, "iou": 0.7},
    {"conf": 0, "iou": 0},
    {"iou": 1, "agnostic": True, "multi_label": True},
    {"max_det": 7},
    {"max_det": 1000},
    {"top_k": 20},
    {"top_k": 3000},
    {"agnostic": True},
    {"multi_label": True},
    {"multi_label": True, "top_k": 40},
    {"multi_label": True, "agnostic": True},
    {"multi_label": True, "agnostic": True, "top_k": 40},
    {"conf": 1},
]


def flags(options):
    for name, value in options.items():
        yield "--" + name.replace("_", "-")
        if value is not True:
            yield value


def assert_tail(run, head, kind, **options):
    for image, rows in zip(head, rows_of(run(head)), strict=True):
        oracle.assert_same_rows(rows, oracle.detections(image, kind, **options))


@pytest.mark.parametrize("options", OPTIONS, ids=lambda x: " ".join(map(str, flags(x))))
@pytest.mark.parametrize("kind", ["yolov5", "yolov8", "yolox"])
@pytest.mark.parametrize("form", FORMS)
def test_gives_what_torchvision_gives(tmp_path, rng, form, kind, options):
    head = random_head(rng, kind, 4, 336, 6)
    head[2] = 0
    model = identity([1, *head.shape[1:]])
    path, report = convert(
        model, tmp_path, "--dynamic-batch", "--head", kind, "--nms", form, *flags(options)
    )
    assert report["verification"]["batch_sizes"] == [1, 2, 3]
    grid = oracle.yolox_grid((128, 128)) if kind == "yolox" else None
    assert_tail(session(path, with_ops=form != "onnx"), head, kind, grid=grid, **options)


@pytest.mark.parametrize("form", FORMS)
def test_runs_in_every_runtime(host, tmp_path, rng, form):
    head = random_head(rng, "yolov5", 3, 100, 3).astype(np.float16)
    path, _ = convert(
        identity(["n", 100, 8], np.float16, 13), tmp_path, "--head", "yolov5", "--nms", form
    )
    for batch in (head, head * 0):
        assert_tail(lambda x: host.run(path, {"x": x}), batch, "yolov5")


@pytest.mark.parametrize("opset", [7, 9, 10, 11, 12, 13, 18, 21])
@pytest.mark.parametrize("form", FORMS)
def test_any_opset(tmp_path, rng, form, opset):
    head = random_head(rng, "yolov8", 2, 50, 3)
    options = {"agnostic": True, "top_k": 30}
    path, report = convert(
        identity([2, 7, 50], opset=opset),
        tmp_path,
        "--head",
        "yolov8",
        "--nms",
        form,
        *flags(options),
    )
    assert report["opset"] == (opset if form == "fused" else max(opset, 11))
    onnx.checker.check_model(path, full_check=True)
    assert_tail(session(path), head, "yolov8", **options)


@pytest.mark.parametrize(("boxes", "classes"), [(1, 1), (3, 40), (500, 1)])
@pytest.mark.parametrize("form", FORMS)
def test_any_number_of_boxes_and_classes(tmp_path, rng, form, boxes, classes):
    head = random_head(rng, "yolov8", 3, boxes, classes)
    for declared in (boxes, "boxes"):
        model = identity(["n", 4 + classes, declared])
        path, _ = convert(
            model, tmp_path, "--head", "yolov8", "--nms", form, "--conf", 0.01, "--top-k", 100
        )
        assert_tail(session(path), head, "yolov8", conf=0.01, top_k=100)


@pytest.mark.parametrize("form", FORMS)
def test_values_exactly_at_a_threshold_count_alike(tmp_path, form):
    rows = [[2, 1, 4, 2, 0.9], [1, 1, 2, 2, 0.8], [50, 50, 2, 2, 0.25], [9, 9, 2, 2, np.nan]]
    path, _ = convert(
        identity([1, 5, 4]), tmp_path, "--head", "yolov8", "--nms", form, "--iou", 0.5
    )
    (found,) = rows_of(session(path)(np.float32([rows]).transpose(0, 2, 1)))
    np.testing.assert_array_equal(found, np.float32([[0, 0, 4, 2, 0.9, 0], [0, 0, 2, 2, 0.8, 0]]))


@pytest.mark.parametrize("form", FORMS)
def test_a_half_head_is_decoded_in_float32(tmp_path, form):
    """These areas overflow a half, and the corners fall between its values."""
    head = np.float16([[[1500, 1500, 601, 601, 1, 0.9], [1510, 1500, 601, 601, 1, 0.8]]])
    path, _ = convert(identity([1, 2, 6], np.float16), tmp_path, "--head", "yolov5", "--nms", form)
    assert rows_of(session(path)(head))[0][:, :4].tolist() == [[1199.5, 1199.5, 1800.5, 1800.5]]


@pytest.mark.parametrize(
    ("form", "op", "outputs"),
    [
        ("onnx", "NonMaxSuppression", ["detections"]),
        ("fused", "DetectionNMS", ["detections"]),
        (
            "trt-efficient",
            "EfficientNMS_TRT",
            ["num_dets", "det_boxes", "det_scores", "det_classes"],
        ),
        (
            "trt-batched",
            "BatchedNMSDynamic_TRT",
            ["num_detections", "nmsed_boxes", "nmsed_scores", "nmsed_classes"],
        ),
    ],
)
def test_one_nms_node_and_the_documented_outputs(tmp_path, form, op, outputs):
    model = identity([8, 20, 7], output=outputs[0])
    path, _ = convert(model, tmp_path, "--dynamic-batch", "--head", "yolov5", "--nms", form)
    graph = onnx.load(path).graph
    assert [n.op_type for n in graph.node if "NMS" in n.op_type or "NonMax" in n.op_type] == [op]
    assert [x.name for x in graph.output] == outputs
    assert {x.type.tensor_type.shape.dim[0].dim_param for x in [*graph.input, *graph.output]} == {
        "batch"
    }


def test_a_yolox_grid_without_a_picture_is_square_unless_told(tmp_path, rng):
    grid = oracle.yolox_grid((512, 800))
    head = random_head(rng, "yolox", 1, len(grid), 2)
    options = ["--head", "yolox", "--nms", "fused"]
    assert "square 640x640" in convert(identity(head.shape), tmp_path, *options)[1]["warnings"][0]
    path, report = convert(identity(head.shape), tmp_path, *options, "--imgsz", "512x800")
    assert not report["warnings"]
    assert_tail(session(path), head, "yolox", grid=grid)
    assert "--imgsz" in refusal(identity([1, 1001, 7]), tmp_path, *options)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("extra", [[], ["--agnostic"], ["--multi-label"]])
def test_verification_accepts_the_limits_of_each_form(tmp_path, form, extra):
    """Every box passes, which is more than the TensorRT plugins take."""
    options = ["--head", "yolov8", "--nms", form, "--conf", 0, "--iou", 0.05, *extra]
    assert convert(identity([1, 6, 12000]), tmp_path, *options)[1]["verification"]["detections"] > 0
