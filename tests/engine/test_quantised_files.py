"""Files that other tools have quantised run in the engine as they are."""

import numpy as np
import onnx
import pytest
from onnxruntime import quantization

from helpers import exports
from helpers.engines import ENGINE, compile_model, engine_session, engines_of, int8_steps
from helpers.models import parse
from helpers.product import ROOT, convert, graft, save, verify
from helpers.quantised import RandomNetwork, by_ort, relative_error, small_classifier


@pytest.mark.parametrize("form", ["qdq", "qdq-int8", "qoperator", "dynamic"])
def test_each_form_of_onnx_runtime_s_quantiser(tmp_path, rng, form):
    model, images = small_classifier(rng)
    source = by_ort(model, images, form, tmp_path)
    file, report = compile_model(source, tmp_path, "cpu", "--min-subgraph-size", 1)
    assert (len(report["engines"]), report["fallbacks"]) == (1, [])
    assert engines_of(onnx.load(file))[0][1]["version"] == 2
    feeds = [{"images": x} for x in images]
    assert int8_steps(file, feeds[0], tmp_path) == 5
    runs = engine_session(file), engine_session(source, optimise=False), engine_session(model)
    ours, theirs, exact = (np.vstack([run(x)[0] for x in feeds]) for run in runs)
    assert relative_error(ours, theirs) < relative_error(theirs, exact) < 0.1
    assert verify(source, file)["agree"]
    lowered = convert(file, tmp_path / "lowered", "--lower")[0]
    assert relative_error(engine_session(lowered)(feeds[0])[0], theirs[:1]) < 0.1


@pytest.mark.parametrize("batch", [("--dynamic-batch",), ("--batch", 3)])
@pytest.mark.parametrize("open_size", [False, True])
def test_dynamic_quantisation_keeps_a_scale_for_each_image(tmp_path, rng, batch, open_size):
    model, images = small_classifier(rng, dynamic={2: "h", 3: "w"} if open_size else None)
    source = by_ort(model, images, "dynamic", tmp_path)
    alone = engine_session(compile_model(source, tmp_path, "cpu", "--min-subgraph-size", 1)[0])
    looped, report = convert(source, tmp_path, *batch)
    assert report["looped_nodes"] > 0
    file, report = compile_model(looped, tmp_path, "cpu", "--min-subgraph-size", 1)
    compiled = onnx.load(file)
    assert [x.op_type for x in compiled.graph.node] == ["Engine"]
    assert "Loop" not in report["engines"][0]["ops"]
    assert compiled.graph.input == onnx.load(looped).graph.input
    # One range over the batch would leave nothing of the second image.
    three = np.vstack([1000 * images[0], images[1], 0 * images[2]])
    expected = np.vstack([alone({"images": x[None]})[0] for x in three])
    np.testing.assert_allclose(engine_session(file)({"images": three})[0], expected, 1e-4, 1e-5)
    assert int8_steps(file, {"images": three}, tmp_path) == 5
    assert verify(looped, file)["agree"]


def test_dynamic_quantisation_of_tokens(tmp_path, rng):
    weights = {name: rng.standard_normal((32, 32), "float32") / 6 for name in "ab"}
    text = """g (float[n,t,32] x) => (float[n,t,32] y) {
        p = MatMul(x, a) q = Tanh(p) r = MatMul(q, b) y = Add(r, x) }"""
    quantization.quantize_dynamic(parse(text, **weights), source := tmp_path / "dynamic.onnx")
    x = rng.standard_normal((3, 7, 32), "float32") * np.float32([1, 50, 0.1])[:, None, None]
    stock = engine_session(source, optimise=False)
    options = tmp_path, "cpu", "--min-subgraph-size", 1
    # As it is, the file takes one range over its batch, and so does the engine.
    (y,) = engine_session(compile_model(source, *options)[0])({"x": x})
    assert relative_error(y - x, stock({"x": x})[0] - x) < 2e-3
    file = compile_model(convert(source, tmp_path, "--dynamic-batch")[0], *options)[0]
    assert "Loop" not in [node.op_type for node in onnx.load(file).graph.node]
    expected = np.vstack([stock({"x": one[None]})[0] for one in x])
    assert relative_error(engine_session(file)({"x": x})[0] - x, expected - x) < 2e-3


def test_a_detector_with_its_nms_takes_a_batch(tmp_path):
    source = by_ort(exports.export(exports.AnchorHead()), [], "dynamic", tmp_path)
    looped = convert(source, tmp_path, "--dynamic-batch", "--nms", "fused")[0]
    file = compile_model(looped, tmp_path, "cpu", "--min-subgraph-size", 1)[0]
    assert "Loop" not in [node.op_type for node in onnx.load(file).graph.node]
    assert int8_steps(file, {"images": np.ones((2, 3, 64, 96), "float32")}, tmp_path) == 3


@pytest.mark.native
@pytest.mark.parametrize("factor", [1.02, 0.9])
def test_verification_finds_one_layer_that_is_a_little_off(tmp_path, factor):
    network = RandomNetwork(np.random.default_rng(5))
    model = network.model(network.tensors[-1:])
    source = save(model, tmp_path / "right.onnx")
    layer = next(x for x in model.graph.node if x.op_type == "Conv")
    weights = next(x for x in model.graph.node if x.output[0] == layer.input[1])
    scale = next(x for x in model.graph.initializer if x.name == weights.input[1])
    changed = onnx.numpy_helper.to_array(scale) * np.float32(factor)
    scale.CopyFrom(onnx.numpy_helper.from_array(changed, scale.name))
    file = compile_model(model, tmp_path, "cpu", "--min-subgraph-size", 1)[0]
    assert network.tensors[1].name in graft("verify", source, file, status=1).stdout


def test_version_2_of_the_engine_node(host):
    """Its input has the step 0.5 and the zero point 10. Its weights, 2 and -3, have the steps 1 and
    0.5. After a Relu, its output has the step 0.25."""
    x = np.float32([[[[1.2, -2, 100, -100]]]])
    (y,) = host.run(ROOT / "tests/formats/v2-engine-int8.onnx", {"x": x}, [ENGINE])
    assert y.tolist() == [[[[2, 0, 63.75, 0]], [[0, 3, 0, 7.5]]]]


@pytest.mark.native
@pytest.mark.parametrize(
    "name",
    [
        "onnx/yolo11n_face_qdq",
        "onnx/yolov8n_int8",
        "onnx/yolo26n_int8",
        "onnx/yolov8n_seg_int8",
        "trained/mobilenetv2_qoperator",
    ],
)
def test_public_files_are_verified_in_an_engine(corpus, tmp_path, name):
    report = compile_model(corpus / f"{name}.onnx", tmp_path, "cpu")[1]
    assert report["verification"]["done"]
    assert sum(x["flops"] for x in report["engines"]) > 0.99 * report["flops"]
