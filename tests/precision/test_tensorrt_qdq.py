"""The QDQ form that TensorRT takes: from calibration, from training, and from other forms."""

import numpy as np
import onnx
import pytest
import torch
from onnx import numpy_helper
from torch import nn

from helpers import exports
from helpers.engines import TENSORRT, compile_model, rejected_by_tensorrt_rtx
from helpers.labelled import metrics
from helpers.product import SHAPES, convert, detect, refusal, save, session
from helpers.quantised import Residual, by_ort, relative_error, small_classifier


def assert_symmetric_qdq(file):
    """Returns the types of the scales."""
    model = onnx.load(file)
    onnx.checker.check_model(model, full_check=True)
    constants = {x.name: numpy_helper.to_array(x) for x in model.graph.initializer}
    makers = {name: x for x in model.graph.node for name in x.output}
    assert not any(
        x.domain or "QLinear" in x.op_type or "Integer" in x.op_type for x in model.graph.node
    )
    quantisers = [x for x in model.graph.node if x.op_type.endswith("uantizeLinear")]
    for node in quantisers:
        scale, zero = (constants[name] for name in node.input[1:])
        assert zero.dtype == np.int8
        assert not zero.any()
        assert (scale > 0).all()
        assert scale.size == 1 or node.input[0] in constants
    layers = [x for x in model.graph.node if x.op_type == "Conv" and x.input[1] in makers]
    assert layers
    for layer in layers:
        assert [makers[name].op_type for name in layer.input[:2]] == ["DequantizeLinear"] * 2
        assert all(constants[name].dtype.kind == "f" for name in layer.input[2:])
    return {constants[x.input[1]].dtype.name for x in quantisers}


def assert_one_engine(file, folder, target="tensorrt-10", *options):
    report = compile_model(file, folder, target, "--export-dir", folder, *options)[1]
    assert (len(report["engines"]), report["fallbacks"]) == (1, [])
    assert not rejected_by_tensorrt_rtx(folder, report, build=True)
    return report


@pytest.mark.parametrize("half", [(), ("--fp16",)])
def test_a_calibrated_detector(scenes, tmp_path, half):
    source = SHAPES / "shapes.onnx"
    file = convert(
        source, tmp_path, "--int8", *half, "--sample", scenes.samples, "--dynamic-batch"
    )[0]
    assert ("float16" in assert_symmetric_qdq(file)) == bool(half)
    before, after = (metrics(x, data=scenes.data)["map50_95"] for x in (source, file))
    assert after >= before - 0.01
    side = onnx.load(file).graph.input[0].type.tensor_type.shape.dim[2].dim_value
    sizes = ",".join(f"{batch}x3x{side}x{side}" for batch in (1, 2, 4))
    assert_one_engine(file, tmp_path, "tensorrt-10", "--shape", f"images={sizes}")


@pytest.mark.parametrize("target", TENSORRT)
def test_compile_quantises_as_the_target_needs(tmp_path, rng, target):
    model, images = small_classifier(rng)
    np.save(samples := tmp_path / "x.npy", np.vstack(images))
    options = "--precision", "int8", "--sample", samples, "--max-drop", 1
    report = assert_one_engine(model, tmp_path, target, *options)
    (engine,) = report["engines"]
    assert_symmetric_qdq(tmp_path / f"{engine['name']}.onnx")
    assert ("--int8" in engine["command"]) == (target == "tensorrt-8.6")


def test_a_residual_has_a_quantiser_and_a_layer_s_result_has_none(tmp_path, rng):
    """Only then does TensorRT fuse the Add into the layer."""
    model, images = small_classifier(rng)
    np.save(samples := tmp_path / "x.npy", np.vstack(images))
    nodes = onnx.load(
        convert(model, tmp_path, "--int8", "--sample", samples, "--max-drop", 1)[0]
    ).graph.node
    makers = {name: x.op_type for x in nodes for name in x.output}
    (add,) = (x for x in nodes if x.op_type == "Add")
    assert sorted(makers[name] for name in add.input) == ["Conv", "DequantizeLinear"]


@pytest.mark.parametrize("form", ["qdq", "qdq-int8", "qoperator", "dynamic"])
def test_other_forms_are_quantised_anew(tmp_path, rng, form):
    model, images = small_classifier(rng, 40)
    source = by_ort(model, images[:32], form, tmp_path)
    assert "--sample" in refusal(source, tmp_path, "--int8")
    np.save(samples := tmp_path / "x.npy", np.vstack(images[:32]))
    file, report = convert(source, tmp_path, "--int8", "--sample", samples)
    assert report["int8"]["layers"] == 5
    assert_symmetric_qdq(file)
    got, wanted = (
        np.vstack([session(m, with_ops=False)(x)[0] for x in images[32:]]) for m in (file, model)
    )
    assert relative_error(got, wanted) < 0.05
    assert_one_engine(file, tmp_path)


class TrainedConv(nn.Module):
    """As NVIDIA's tools for quantisation-aware training leave a layer: its weights are float."""

    def __init__(self, layer):
        super().__init__()
        self.layer, self.step = layer, None

    def forward(self, x):
        self.step = self.step or float(x.abs().max()) / 127
        w, layer = self.layer.weight, self.layer
        steps = torch.tensor((w.detach().abs().amax((1, 2, 3)) / 127).tolist())
        zeros = torch.tensor([0] * len(steps), dtype=torch.int32)
        x = torch.fake_quantize_per_tensor_affine(x, self.step, 0, -128, 127)
        w = torch.fake_quantize_per_channel_affine(w, steps, zeros, 0, -128, 127)
        return nn.functional.conv2d(x, w, layer.bias, layer.stride, layer.padding)


class Yolov5(exports.AnchorHead):
    def __init__(self):
        super().__init__(old=False)

        def unit(inputs, outputs, taps, stride=1):
            layer = nn.Conv2d(inputs, outputs, taps, stride, (taps - 1) // 2, bias=False)
            return nn.Sequential(TrainedConv(layer), nn.BatchNorm2d(outputs), nn.SiLU())

        self.stem = nn.Sequential(unit(3, 16, 6, 2), unit(16, 32, 3, 2))
        self.stages = nn.ModuleList(
            nn.Sequential(unit(32, 32, 3, 2), Residual(unit(32, 32, 1), unit(32, 32, 3)))
            for _ in self.strides
        )
        outputs = 3 * (5 + exports.CLASSES)
        self.levels = nn.ModuleList(TrainedConv(nn.Conv2d(32, outputs, 1)) for _ in self.strides)

    def maps(self, images):
        x = self.stem(images)
        for stride, stage, level in zip(self.strides, self.stages, self.levels, strict=True):
            x = stage(x)
            ys, xs = torch.meshgrid(*map(torch.arange, x.shape[2:]), indexing="ij")
            yield stride, torch.stack([xs, ys], -1).float(), [level(x)]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    model = exports.export(exports.calibrated(Yolov5(), 64), opset=13)
    return save(model, tmp_path_factory.mktemp("qat") / "yolov5.onnx")


@pytest.mark.parametrize("half", [(), ("--fp16", "--tolerance", 0.2)])
def test_a_trained_yolov5_goes_from_its_export_to_one_engine(trained, tmp_path, half):
    (names := tmp_path / "names.txt").write_text("a\nb\nc\nd\ne\n")
    options = "--dynamic-batch", "--names", names, "--nms", "trt-batched", *half
    file, report = convert(trained, tmp_path, *options, "--sample", SHAPES / "pictures")
    assert not half or report["fp16"]["nodes"] > 30
    sizes = "--shape", "images=1x3x64x96,2x3x64x96,8x3x64x96"
    (engine,) = assert_one_engine(file, tmp_path, "tensorrt-10", *sizes)["engines"]
    assert engine["ops"]["BatchedNMSDynamic_TRT"] == 1
    assert engine["ops"]["DequantizeLinear"] > engine["ops"]["Conv"] == 14
    together, alone = (detect(file, SHAPES / "pictures", "--batch", n) for n in (4, 1))
    for first, second in zip(together, alone, strict=True):
        assert first["detections"][0]["name"] in "abcde"
        assert first["detections"][0]["score"] == pytest.approx(
            second["detections"][0]["score"], abs=0.02
        )


def test_a_trained_model_keeps_its_own_scales(trained, tmp_path):
    file, report = convert(trained, tmp_path, "--int8")
    assert "keeps its own scales" in report["warnings"][0]
    assert onnx.load(file).graph.node == onnx.load(trained).graph.node
    assert compile_model(trained, tmp_path, "cpu")[1]["fallbacks"] == []
