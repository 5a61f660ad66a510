"""The ways in which a conversion to float16 breaks a model."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper
from onnxruntime import quantization

from helpers import exports
from helpers.models import parse
from helpers.product import SHAPES, convert, detect, refusal, session

HALF, SINGLE = TensorProto.FLOAT16, TensorProto.FLOAT
KERNEL = np.random.default_rng(0).normal(0, 0.3, (3, 3, 3, 3)).astype(np.float32)


def between_layers(body, opset=17, ir=8, inputs="", declared="", **weights):
    """`body` makes b from a."""
    text = f"""g (float[1,3,8,8] x {inputs}) => (float[] y) {declared} {{
        a = Conv<pads=[1,1,1,1]>(x, k)\n {body}\n y = Conv<pads=[1,1,1,1]>(b, k) }}"""
    model = parse(text, opset, ir, k=KERNEL, **weights)
    model.graph.output[0].type.tensor_type.shape.dim.extend([onnx.TensorShapeProto.Dimension()] * 4)
    return model


def types_of(path):
    """The type of every value, by a strict inference, as TensorRT 11 reads them."""
    onnx.checker.check_model(path, full_check=True)
    graph = onnx.shape_inference.infer_shapes(
        onnx.load(path), check_type=True, strict_mode=True
    ).graph
    declared = [*graph.input, *graph.value_info, *graph.output]
    return {x.name: x.type.tensor_type.elem_type for x in declared} | {
        x.name: x.data_type for x in graph.initializer
    }


def converted(original, folder, rng, *options):
    path, report = convert(original, folder, "--fp16", *options)
    x = rng.random((1, 3, 8, 8), np.float32)
    (expected,), (actual,) = session(original)(x), session(path)(x)
    assert actual.dtype == np.float32
    np.testing.assert_allclose(actual, expected, atol=0.01 * abs(expected).max())
    names = [node.name for node in onnx.load(path).graph.node if node.name]
    assert len(names) == len(set(names))
    return types_of(path), report["fp16"], onnx.load(path)


def reasons(report):
    return " ".join(x["reason"] for x in report["kept"])


def test_the_weights_are_halved_and_the_error_is_that_of_true_rounding(tmp_path, rng):
    types, report, _ = converted(between_layers("b = Relu(a)"), tmp_path, rng)
    assert [types[x] for x in "xkaby"] == [SINGLE, HALF, HALF, HALF, SINGLE]
    assert (report["nodes"], report["kept"]) == (3, [])
    assert 2**-13 < report["error"] < 2**-8


@pytest.mark.parametrize(("opset", "ir"), [(7, 3), (9, 4), (13, 7)])
def test_weights_that_are_inputs_too(tmp_path, rng, opset, ir):
    original = between_layers("b = Relu(a)", opset, ir, inputs=", float[3,3,3,3] k")
    types, _, model = converted(original, tmp_path, rng)
    assert [x.name for x in model.graph.input] == ["x"]
    assert types["k"] == HALF


def test_resize_keeps_its_scales_and_no_declaration_goes_stale(tmp_path, rng):
    scales = np.float32([1, 1, 2, 2])
    original = between_layers("b = Resize(a, , s)", declared="<float[1,3,16,16] b>", s=scales)
    types, _, _ = converted(original, tmp_path, rng)
    assert (types["b"], types["s"]) == (HALF, SINGLE)


def test_types_in_attributes(tmp_path, rng):
    body = """z = ConstantOfShape(s)\n m = Greater(a, zero)\n f = Cast<to=1>(m)\n g = Mul(a, f)
              c = Constant<value_float=0.5>()\n h = Mul(g, c)\n b = Concat<axis=2>(h, z)"""
    types, _, model = converted(
        between_layers(body, s=[1, 3, 2, 8], zero=np.float32(0)), tmp_path, rng
    )
    assert [types[x] for x in "zfcb"] == [HALF] * 4
    assert [node.op_type for node in model.graph.node].count("Cast") == 3


@pytest.mark.parametrize(
    ("body", "weights", "single", "reason"),
    [
        (
            "m = Mul(a, big)\n n = Mul(m, m)\n o = Sqrt(n)\n b = Div(o, big)",
            {"big": 1e3},
            "n",
            "range",
        ),
        (
            "m = Mul(a, a)\n n = Add(m, eps)\n o = Sqrt(n)\n b = Div(a, o)",
            {"eps": 1e-12},
            "eps",
            "range",
        ),
        ("m = Mul(a, tiny)\n n = Relu(m)\n b = Div(n, tiny)", {"tiny": 1e-7}, "m", "range"),
        ("m = Exp(a)\n b = Log(m)", {}, "m", "logarithms"),
        (
            "r = Range(start, end, step)\n f = Cast<to=1>(r)\n s = Sin(f)\n b = Add(a, s)",
            {"start": np.int64(3001), "end": np.int64(3009), "step": np.int64(1)},
            "f",
            "indices",
        ),
    ],
)
def test_what_float16_cannot_hold_stays(tmp_path, rng, body, weights, single, reason):
    numbers = {k: np.float32(v) if isinstance(v, float) else v for k, v in weights.items()}
    types, report, _ = converted(between_layers(body, **numbers), tmp_path, rng)
    assert (types[single], types["k"]) == (SINGLE, HALF)
    assert reason in reasons(report)


def test_ranges_come_from_the_samples(tmp_path, rng):
    np.save(tmp_path / "large.npy", rng.random((1, 3, 8, 8), np.float32) * 200)
    original = between_layers("m = Mul(a, a)\n b = Tanh(m)")
    assert converted(original, tmp_path, rng)[0]["m"] == HALF
    assert converted(original, tmp_path, rng, "--sample", tmp_path / "large.npy")[0]["m"] == SINGLE


def test_what_cancels_is_found_by_measuring(tmp_path, rng):
    original = between_layers("m = Add(a, c)\n n = Neg(m)\n b = Add(n, c)", c=np.float32(1500))
    types, report, _ = converted(original, tmp_path, rng)
    assert types["m"] == SINGLE
    assert "sensitive" in reasons(report)
    assert "--tolerance" in refusal(original, tmp_path, "--fp16", "--tolerance", 1e-9, status=1)


def test_nodes_are_kept_on_request(tmp_path, rng):
    original = between_layers("m = Relu(a)\n b = Tanh(m)")
    types, report, _ = converted(original, tmp_path, rng, "--keep-fp32", "Relu")
    assert (types["m"], types["b"], reasons(report)) == (SINGLE, HALF, "asked for")
    assert "'Elu'" in refusal(original, tmp_path, "--fp16", "--keep-fp32", "Elu")


def test_a_nested_graph_gets_what_it_captures_in_float32(tmp_path, rng):
    body = """b = If(yes) <then_branch = t () => (float[1,3,8,8] p) { p = Relu(a) },
                           else_branch = e () => (float[1,3,8,8] q) { q = Neg(a) }>"""
    types, _, _ = converted(between_layers(body, yes=True), tmp_path, rng)
    assert (types["a"], types["b"]) == (HALF, SINGLE)


@pytest.mark.parametrize("batch", [[], ["--dynamic-batch"]])
@pytest.mark.parametrize("keep", [[], ["--keep-fp32", "MatMul"], ["--keep-fp32", "Transpose"]])
def test_a_product_after_a_moved_first_axis_loads(host, tmp_path, rng, batch, keep):
    text = """g (float[1,5,9] x) => (float[] y) {
        a = MatMul(x, v)\n b = Transpose<perm=[1,0,2]>(a)\n y = MatMul(b, w) }"""
    original = parse(text, v=rng.random((9, 9), np.float32), w=rng.random((9, 8), np.float32))
    path, _ = convert(original, tmp_path, "--fp16", *batch, *keep)
    x = rng.random((1, 5, 9), np.float32)
    np.testing.assert_allclose(host.run(path, {"x": x})[0], session(original)(x)[0], rtol=5e-3)


def test_inputs_and_outputs_on_request(tmp_path, rng):
    original = between_layers("b = Relu(a)")
    path, report = convert(original, tmp_path, "--fp16", "--fp16-io", "--dynamic-batch")
    assert [x["type"] for x in report["inputs"] + report["outputs"]] == ["float16"] * 2
    assert "Cast" not in [node.op_type for node in onnx.load(path).graph.node]
    x = rng.random((1, 3, 8, 8), np.float32)
    np.testing.assert_allclose(
        session(path)(x.astype(np.float16))[0], session(original)(x)[0], atol=0.02
    )


@pytest.mark.parametrize("config", ["yolov8n.yaml", "yolo26n.yaml"])
def test_decoding_and_choosing_stay_in_float32(tmp_path, config):
    original = exports.export(exports.ultralytics(config), opset=17)
    path, _ = convert(original, tmp_path, "--fp16", "--tolerance", 0.5)
    types, graph = types_of(path), onnx.load(path).graph
    head = [
        x for x in graph.node if x.name.count("/") == 2 and x.op_type in ("Sub", "Sigmoid", "TopK")
    ]
    assert len(head) >= 2
    assert {types[x.output[0]] for x in head} == {SINGLE}
    halves = sum(numpy_helper.to_array(x).size for x in graph.initializer if x.data_type == HALF)
    assert halves > 2e6


@pytest.mark.parametrize("options", [[], ["--fp16-io"]])
@pytest.mark.parametrize("form", ["onnx", "fused", "trt-efficient"])
def test_a_detector_finds_the_same(tmp_path, form, options):
    job = ["--dynamic-batch", "--nms", form, "--conf", 0.5]
    single, _ = convert(SHAPES / "shapes.onnx", tmp_path / "a", *job)
    half, report = convert(SHAPES / "shapes.onnx", tmp_path / "b", *job, "--fp16", *options)
    assert half.stat().st_size < 0.65 * single.stat().st_size
    assert "float16" not in [x["type"] for x in report["outputs"]]
    for a, b in zip(
        detect(single, SHAPES / "pictures"), detect(half, SHAPES / "pictures"), strict=True
    ):
        boxes = [np.array(sorted(x["box"] for x in result["detections"])) for result in (a, b)]
        np.testing.assert_allclose(*boxes, atol=1)


def test_half_and_quantised_models_get_their_answer(tmp_path):
    first, _ = convert(SHAPES / "shapes.onnx", tmp_path / "a", "--fp16")
    second, report = convert(first, tmp_path, "--fp16")
    assert "float16 already" in report["warnings"][0]
    assert second.read_bytes() == first.read_bytes()
    quantization.quantize_dynamic(SHAPES / "shapes.onnx", tmp_path / "int8.onnx")
    assert "does not apply to this quantised model" in refusal(
        tmp_path / "int8.onnx", tmp_path, "--fp16"
    )


def normalised(training=False):
    numbers = np.random.default_rng(3)
    outputs, mode = ("b, m2, v2", "<training_mode=1>") if training else ("b", "")
    return parse(
        f"""g (float[1,3,8,8] x) => (float[1,4,8,8] y) {{
            [first] a = Conv(x, w1)
            [norm] {outputs} = BatchNormalization{mode}(a, s, t, m, v)
            y = Conv(b, w2) }}""",
        w1=numbers.standard_normal((512, 3, 1, 1), np.float32),
        w2=numbers.standard_normal((4, 512, 1, 1), np.float32),
        **{name: numbers.random(512, np.float32) + 0.5 for name in "stmv"},
    )


def test_batch_normalisation_is_folded_unless_it_is_to_stay(tmp_path, rng):
    x = rng.random((1, 3, 8, 8), np.float32)
    (expected,) = session(normalised())(x)
    for kept in [], ["--keep-fp32", "norm"], ["--keep-fp32", "first"]:
        path, _ = convert(normalised(), tmp_path, "--fp16", *kept)
        ops = [node.op_type for node in onnx.load(path).graph.node]
        assert ("BatchNormalization" in ops) == bool(kept)
        np.testing.assert_allclose(session(path)(x)[0], expected, atol=0.01 * abs(expected).max())


def test_trial_runs_leave_the_statistics_of_a_model_in_training_mode(tmp_path):
    original = normalised(training=True)
    written = onnx.load(convert(original, tmp_path, "--fp16")[0]).graph.initializer
    for tensor in original.graph.initializer:
        assert tensor.name not in "mv" or tensor in written
