"""`compile --precision int8` and `convert --int8`: how near they stay to the float model."""

import os

import numpy as np
import onnx
import pytest
import torch
from torch import nn

from helpers import exports
from helpers.engines import compile_model, engine_session, steps_of
from helpers.labelled import evaluate
from helpers.models import parse
from helpers.product import SHAPES, convert, graft, save, session
from helpers.quantised import by_ort, relative_error, small_classifier

UNGUARDED = "--max-drop", 1


@pytest.fixture(params=["engine", "standard"])
def quantise(request, tmp_path):
    """From a model and its samples to the file and the report, with one of the two commands."""

    def run(model, samples, *options):
        if isinstance(samples, np.ndarray):
            np.save(tmp_path / "samples.npy", np.vstack(samples))
            samples = tmp_path / "samples.npy"
        options = "--sample", samples, *options
        if request.param == "standard":
            return convert(model, tmp_path, "--int8", *options)
        options = "--precision", "int8", "--min-subgraph-size", 1, *options
        return compile_model(model, tmp_path, "cpu", *options)

    return run


def outputs_of(model, inputs):
    name = (model if isinstance(model, onnx.ModelProto) else onnx.load(model)).graph.input[0].name
    run = engine_session(model, optimise=False)
    return np.vstack([run({name: x})[0] for x in inputs])


def error_of(file, model, inputs):
    return relative_error(outputs_of(file, inputs), outputs_of(model, inputs))


def test_a_detector_needs_only_pictures(quantise, scenes):
    file, report = quantise(SHAPES / "shapes.onnx", scenes.samples)
    assert report["int8"]["share"] > 0.5
    assert report["int8"]["calibration_samples"] == report["accuracy"]["samples"] == 12
    assert report["accuracy"]["metric"] == "map50_95"
    assert report["accuracy"]["drop"] <= 0.01
    assert file.stat().st_size < 0.6 * (SHAPES / "shapes.onnx").stat().st_size
    before, after = evaluate(SHAPES / "shapes.onnx", file, data=scenes.data)["models"]
    assert after["metrics"]["map50_95"] > before["metrics"]["map50_95"] - 0.01 > 0.7


def test_equal_input_gives_equal_bytes(quantise, rng):
    model, images = small_classifier(rng)
    first = quantise(model, images, *UNGUARDED)[0].read_bytes()
    assert quantise(model, images, *UNGUARDED)[0].read_bytes() == first


def test_it_errs_less_than_onnx_runtime_s_quantiser(quantise, tmp_path, rng):
    model, images = small_classifier(rng, 48)
    file, report = quantise(model, images[:32], *UNGUARDED)
    assert (report["int8"]["layers"], report["accuracy"]) == (5, None)
    assert "turns the guard off" in " ".join(report["verification"]["unchecked"])
    peer = by_ort(model, images[:32], "qdq", tmp_path)
    assert 0 < error_of(file, model, images[32:]) < error_of(peer, model, images[32:])


@pytest.mark.parametrize("layer", ["depthwise", "tokens"])
def test_a_few_huge_channels_do_not_drown_the_others(quantise, rng, layer):
    """With one step for the whole tensor, nearly all channels would round to 0."""
    sizes = np.float32([200] * 2 + [1] * 30)
    first = np.linalg.qr(rng.standard_normal((32, 32)))[0].astype("float32") * sizes
    if layer == "tokens":
        text = "g (float[1,9,32] x) => (float[1,9,32] y) { p = MatMul(x, a) y = MatMul(p, b) }"
        second, shape = rng.standard_normal((32, 32), "float32") / sizes[:, None], (9, 32)
    else:
        text = """g (float[1,32,8,8] x) => (float[1,32,6,6] y) {
            p = Conv(x, a) y = Conv<group=32>(p, b) }"""
        first, shape = first.T[..., None, None], (32, 8, 8)
        second = rng.standard_normal((32, 1, 3, 3), "float32") / sizes[:, None, None, None]
    model, x = parse(text, a=first, b=second), rng.standard_normal((40, 1, *shape), "float32")
    file, report = quantise(model, x[:32], *UNGUARDED)
    assert report["int8"]["layers"] == 2
    assert error_of(file, model, x[32:]) < 0.06


def test_the_bias_makes_up_for_rounded_weights(quantise, rng):
    """All but one of the weights are under half a step, and together they add 0.9 * 255 / 127."""
    w = np.full((256, 4), 0.45 / 127, "float32")
    w[0] = 1
    model = parse("g (float[1,256] x) => (float[1,4] y) { y = MatMul(x, w) }", w=w)
    x = rng.uniform(1, 3, (40, 1, 256)).astype("float32")
    file = quantise(model, x[:32], *UNGUARDED)[0]
    assert np.abs(outputs_of(file, x[32:]) - x[32:, 0] @ w).max() < 0.15


def test_a_head_is_decoded_in_float(quantise, rng):
    """Its scores are below 1, and its boxes in the hundreds."""
    model, images = exports.export(exports.AnchorHead()), rng.random((9, 1, 3, 64, 96), "float32")
    file = quantise(model, images[:8], *UNGUARDED)[0]
    got, wanted = (outputs_of(x, images[8:])[..., 4:] for x in (file, model))
    assert np.abs(got - wanted).max() < 0.02
    assert len(np.unique(got)) > 1000


class Block(nn.Module):
    """Concat, Split, pooling, Resize and a residual, between random layers."""

    def __init__(self, rng, width):
        super().__init__()
        self.kind, self.cut = rng.integers(5), int(rng.integers(1, width))
        groups = int(rng.choice([1, 1, width, 2]))
        taps, activation = int(rng.choice([1, 3, 5])), rng.choice([nn.SiLU, nn.ReLU, nn.Hardswish])
        layer = nn.Conv2d(width, width, taps, padding=taps // 2, groups=groups, bias=taps > 1)
        self.layer = nn.Sequential(layer, nn.BatchNorm2d(width), activation())
        self.join = nn.Conv2d(2 * width, width, 1)

    def forward(self, x):
        y = self.layer(x)
        if self.kind == 0:
            return x + y
        if self.kind == 1:
            return self.join(
                torch.cat([*y.split([self.cut, y.shape[1] - self.cut], 1)[::-1], x], 1)
            )
        if self.kind == 2:
            coarse = nn.functional.interpolate(nn.functional.max_pool2d(y, 2), scale_factor=2.0)
            return self.join(torch.cat([coarse, y], 1))
        return y * y.mean((2, 3), keepdim=True).sigmoid() if self.kind == 3 else y


@pytest.mark.parametrize("seed", range(int(os.environ.get("GRAFT_SEEDS", 6))))
def test_random_networks_at_any_batch_and_size(quantise, seed):
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    width = 2 * int(rng.integers(3, 20))
    network = nn.Sequential(nn.Conv2d(3, width, 3, 2, 1), *(Block(rng, width) for _ in range(4)))
    opset, axes = int(rng.choice([11, 13, 17])), {0: "n", 2: "h", 3: "w"}
    model = exports.export(exports.calibrated(network, 32), (32, 32), opset=opset, dynamic=axes)
    file = quantise(model, rng.random((16, 1, 3, 32, 32), "float32"), *UNGUARDED)[0]
    assert 0 < error_of(file, model, rng.random((2, 3, 3, 24, 40), "float32")) < 0.12


def test_layers_that_are_kept_by_name_or_by_op(quantise, rng):
    model, images = small_classifier(rng)
    first = next(x.name for x in model.graph.node if x.op_type == "Conv")
    report = quantise(model, images, *UNGUARDED, "--keep-fp32", f"{first},Gemm")[1]["int8"]
    assert (report["layers"], report["kept"][0]) == (3, f"Conv '{first}'")
    assert report["kept"][1].startswith("Gemm")


def test_the_engine_keeps_tensors_8_bit_between_layers(tmp_path, scenes):
    options = "--precision", "int8", "--sample", scenes.samples, *UNGUARDED
    file, report = compile_model(SHAPES / "shapes.onnx", tmp_path, "cpu", *options)
    shape = [x.dim_value for x in onnx.load(file).graph.input[0].type.tensor_type.shape.dim]
    steps = steps_of(file, {"images": np.zeros(shape, "float32")}, tmp_path)
    assert sum(x.startswith("int8 GEMM") for x in steps) == report["int8"]["layers"]
    assert sum(x.endswith("quantise") for x in steps) <= 2
    # Its subgraph is standard ONNX.
    lowered = convert(file, tmp_path / "lowered", "--lower")[0]
    x = np.random.default_rng(0).random(shape, "float32")
    assert relative_error(session(lowered, with_ops=False)(x)[0], outputs_of(file, [x])) < 0.02


def test_int8_and_bfloat16_share_an_engine(tmp_path, rng):
    weights = {name: rng.standard_normal((32, 32, 1, 1), "float32") / 6 for name in "abc"}
    text = """g (float[1,32,8,8] x) => (float[1,32,8,8] y) {
        [one] p = Conv(x, a) [two] q = Conv(p, b) [three] y = Conv(q, c) }"""
    model, x = parse(text, **weights), rng.standard_normal((8, 32, 8, 8), "float32")
    np.save(samples := tmp_path / "x.npy", x)
    options = "--sample", samples, "--min-subgraph-size", 1, "--precision"
    file = compile_model(model, tmp_path, "cpu", *options, "int8", "--keep-fp32", "two,three")[0]
    file = file.rename(tmp_path / "int8.onnx")
    file, report = compile_model(file, tmp_path, "cpu", *options, "bf16", "--keep-fp32", "three")
    assert (report["bf16"]["layers"], len(report["engines"])) == (1, 1)
    steps = steps_of(file, {"x": x[:1]}, tmp_path, bf16="force")
    assert [sum(kind in step for step in steps) for kind in ("int8", "bf")] == [1, 1]
    assert error_of(file, model, x[:, None]) < 0.03


@pytest.mark.parametrize("command", [("convert", "--int8"), ("compile", "--precision", "int8")])
def test_what_cannot_be_quantised_is_refused(tmp_path, rng, command):
    model, images = small_classifier(rng)
    np.save(good := tmp_path / "good.npy", np.vstack(images))
    np.save(bad := tmp_path / "bad.npy", np.vstack([*images, images[0] * np.inf]))
    plain = parse("g (float[1,3,32,32] x) => (float[1,3,32,32] y) { y = Tanh(x) }")
    for source, options, message in [
        (model, (), "int8 needs real inputs"),
        (model, ("--sample", good, "--tolerance", 0.1), "--tolerance"),
        (model, ("--sample", good, "--max-drop", 0), "a number above 0"),
        (model, ("--sample", good, *UNGUARDED, "--keep-fp32", "nothing"), "which is no node"),
        (model, ("--sample", bad, *UNGUARDED), "is not finite"),
        (plain, ("--sample", good, *UNGUARDED), "no layer that could be int8"),
    ]:
        arguments = save(source, tmp_path / "m.onnx"), "-o", tmp_path / "o.onnx", *command[1:]
        assert message in graft(command[0], *arguments, *options, status=2).stderr
    assert not (tmp_path / "o.onnx").exists()


@pytest.mark.parametrize("name", ["trained/yolov8n_float", "onnx/yolox_nano"])
@pytest.mark.slow
def test_trained_detectors_lose_under_a_point_on_other_photos(corpus, tmp_path, name):
    coco = corpus / "labelled/coco"
    for i, photo in enumerate(sorted((coco / "images").iterdir())):
        for file in photo, coco / f"labels/{photo.stem}.txt":
            (folder := tmp_path / "ab"[i % 2] / file.parent.name).mkdir(parents=True, exist_ok=True)
            if file.exists():
                (folder / file.name).symlink_to(file)
    (data := tmp_path / "b/data.yaml").write_text("val: images\nnc: 80\n")
    options = "--precision", "int8", "--sample", tmp_path / "a/images"
    file, report = compile_model(corpus / f"{name}.onnx", tmp_path, "cpu", *options)
    assert report["int8"]["share"] > 0.9
    before, after = evaluate(corpus / f"{name}.onnx", file, data=data)["models"]
    assert after["metrics"]["map50_95"] >= before["metrics"]["map50_95"] - 0.01 > 0.3
