"""Exports of each YOLO family are recognised, batched and given NMS."""

import functools

import numpy as np
import onnx
import pytest
from onnxruntime import quantization

from helpers import exports, oracle
from helpers.models import identity
from helpers.product import FORMS, convert, refusal, rows_of, session

SIZE = (64, 96)

# The network, and the head that it must be recognised as.
FAMILIES = {
    "yolov5": (exports.AnchorHead, "yolov5"),
    "yolov5 in place": (lambda: exports.AnchorHead(old=True), "yolov5"),
    "yolov6": (lambda: exports.DistanceHead("yolov6"), "yolov6"),
    "yolov8 transposed": (lambda: exports.DistanceHead("transposed"), "yolov8"),
    "yolov8n": (lambda: exports.ultralytics("yolov8n.yaml"), "yolov8"),
    "yolo11n": (lambda: exports.ultralytics("yolo11n.yaml"), "yolov8"),
    "yolo12n": (lambda: exports.ultralytics("yolo12n.yaml"), "yolov8"),
    "yolox": (exports.YoloxHead, "yolox"),
    "yolox decoded": (lambda: exports.YoloxHead("joined"), "yolox-decoded"),
    "yolox in place": (lambda: exports.YoloxHead("in place"), "yolox-decoded"),
}


@functools.cache
def exported(family, batch=1, opset=12):
    return exports.export(FAMILIES[family][0](), SIZE, batch, opset)


def pictures(rng, family, count, size=SIZE):
    return rng.random((count, 3, *size), np.float32) * (255 if "yolox" in family else 1)


def assert_each_image_as_alone(
    original, converted, family, images, export_batch=1, strides=(8, 16, 32)
):
    kind = FAMILIES[family][1]
    grid = oracle.yolox_grid(images.shape[2:], strides) if kind == "yolox" else None
    alone = session(original)
    found = rows_of(session(converted)(images))
    assert sum(map(len, found)) > len(images)
    for image, rows in zip(images, found, strict=True):
        head = alone(np.stack([image] * export_batch))[0][0]
        oracle.assert_same_rows(
            rows, oracle.detections(head.T if "transposed" in family else head, kind, grid)
        )


@pytest.mark.parametrize(
    ("batch", "opset", "form"), [(1, 11, "onnx"), (1, 17, "fused"), (4, 13, "trt-efficient")]
)
@pytest.mark.parametrize("family", FAMILIES)
def test_fixed_exports(tmp_path, rng, family, batch, opset, form):
    original = exported(family, batch, opset)
    path, report = convert(original, tmp_path, "--dynamic-batch", "--nms", form)
    assert (report["head"], report["classes"]) == (FAMILIES[family][1], exports.CLASSES)
    assert max(report["verification"]["batch_sizes"]) > batch
    onnx.checker.check_model(path, full_check=True)
    assert_each_image_as_alone(original, path, family, pictures(rng, family, 5), batch)


@pytest.mark.parametrize("axes", [{0: "n"}, {2: "h", 3: "w"}, {0: "n", 2: "h", 3: "w"}], ids=str)
@pytest.mark.parametrize("family", [x for x in FAMILIES if x not in ("yolov8n", "yolo11n")])
def test_dynamic_exports(tmp_path, rng, family, axes):
    network = FAMILIES[family][0]()
    network.with_levels = False
    if hasattr(network, "model"):
        network.model[-1].dynamic = True
    original = exports.export(network, SIZE, dynamic=axes)
    size = ["--imgsz", 128] if 2 in axes else []
    path, report = convert(original, tmp_path, "--dynamic-batch", "--nms", "onnx", *size)
    assert report["head"] == FAMILIES[family][1]
    assert not report["verification"]["unchecked"]
    assert_each_image_as_alone(
        original, path, family, pictures(rng, family, 3, (160, 64) if size else SIZE)
    )


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("family", ["yolov5", "yolox"])
def test_float16(tmp_path, rng, family, form):
    original = onnx.ModelProto()
    original.CopyFrom(exported(family))
    graph = original.graph
    constants = [a.t for n in graph.node for a in n.attribute if a.HasField("t")]
    for tensor in (
        t for t in [*graph.initializer, *constants] if t.data_type == onnx.TensorProto.FLOAT
    ):
        tensor.CopyFrom(
            onnx.numpy_helper.from_array(
                np.float16(onnx.numpy_helper.to_array(tensor)), tensor.name
            )
        )
    for attribute in (a for n in graph.node for a in n.attribute if (a.name, a.i) == ("to", 1)):
        attribute.i = onnx.TensorProto.FLOAT16
    for value in [*graph.input, *graph.output]:
        value.type.tensor_type.elem_type = onnx.TensorProto.FLOAT16
    path, _ = convert(original, tmp_path, "--dynamic-batch", "--nms", form)
    assert_each_image_as_alone(original, path, family, np.float16(pictures(rng, family, 3)))


def quantised(family, folder, rng, **options):
    class Reader(quantization.CalibrationDataReader):
        batches = iter(pictures(rng, family, 4)[:, None])

        def get_next(self):
            batch = next(self.batches, None)
            return None if batch is None else {"images": batch}

    onnx.save(exported(family, opset=13), folder / "float.onnx")
    quantization.quantize_static(folder / "float.onnx", folder / "qdq.onnx", Reader(), **options)
    return folder / "qdq.onnx"


@pytest.mark.parametrize("family", ["yolov5", "yolov6", "yolov8n", "yolox", "yolox decoded"])
def test_qdq(tmp_path, rng, family):
    original = quantised(family, tmp_path, rng, op_types_to_quantize=["Conv"])
    path, report = convert(original, tmp_path, "--dynamic-batch", "--nms", "fused")
    assert report["head"] == FAMILIES[family][1]
    assert_each_image_as_alone(original, path, family, pictures(rng, family, 3))


def test_scores_are_read_before_a_quantiser_that_ruins_them(tmp_path, rng):
    original = quantised("yolov8n", tmp_path, rng)
    path, report = convert(original, tmp_path, "--dynamic-batch", "--nms", "fused", "--conf", 0.05)
    assert "ruins the scores" in report["warnings"][0]
    images = pictures(rng, "yolov8n", 1)
    assert len(np.unique(session(original)(images)[0][0, 4:])) <= 3
    assert len(np.unique(rows_of(session(path)(images))[0][:, 4])) > 5


@pytest.mark.parametrize("strides", [(32, 16, 8), (4, 8, 16, 32), (8,)])
def test_yolox_strides_come_from_the_graph(tmp_path, rng, strides):
    original = exports.export(exports.YoloxHead(strides=strides))
    path, _ = convert(original, tmp_path, "--dynamic-batch", "--nms", "fused")
    assert_each_image_as_alone(original, path, "yolox", pictures(rng, "yolox", 2), strides=strides)


def test_a_decoded_yolox_is_not_decoded_twice(tmp_path):
    _, report = convert(exported("yolox decoded"), tmp_path, "--nms", "fused", "--head", "yolox")
    assert report["head"] == "yolox-decoded"


def test_a_head_that_contradicts_the_graph_is_obeyed_with_a_warning(tmp_path):
    _, report = convert(exported("yolox"), tmp_path, "--nms", "fused", "--head", "yolov7")
    assert report["head"] == "yolov5"
    assert "looks like a yolox head" in report["warnings"][0]


def test_an_inner_value_can_be_the_head(tmp_path, rng):
    original = exported("yolov5")
    wrapped = onnx.ModelProto()
    wrapped.CopyFrom(original)
    wrapped.graph.node.append(onnx.helper.make_node("Flatten", ["output0"], ["flat"]))
    wrapped.graph.output[0].CopyFrom(onnx.helper.make_tensor_value_info("flat", 1, None))
    assert "--head-tensor" in refusal(wrapped, tmp_path, "--nms", "fused")
    path, _ = convert(
        wrapped, tmp_path, "--dynamic-batch", "--nms", "fused", "--head-tensor", "output0"
    )
    assert_each_image_as_alone(original, path, "yolov5", pictures(rng, "yolov5", 2))


def test_what_is_not_clearly_a_known_head_is_refused(tmp_path):
    for model in (identity([1, 8400, 85]), exports.export(exports.DistanceHead("corners"))):
        assert "name it with --head" in refusal(model, tmp_path, "--nms", "onnx")
    assert "expected: [B,A,5+C], with B = 1" in refusal(
        identity([1, 84, 5]), tmp_path, "--nms", "onnx", "--head", "yolov5"
    )
    assert "not fixed" in refusal(
        identity([1, "c", 50]), tmp_path, "--nms", "onnx", "--head", "yolov8"
    )
