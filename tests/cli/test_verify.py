"""`graft verify` on pairs of models that agree, and on pairs that do not."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from helpers.engines import compile_model, sample_files
from helpers.models import identity, parse
from helpers.product import FORMS, SHAPES, convert, graft, save, verify

DEMO = SHAPES / "shapes.onnx"
PHOTOS = ["--sample", SHAPES / "pictures"]


def tampered(source, path, rename=False):
    """The weights of the third convolution are off. Returns that node."""
    model = onnx.load(source)
    node = [x for x in model.graph.node if x.op_type == "Conv"][2]
    (weight,) = [x for x in model.graph.initializer if x.name == node.input[1]]
    weight.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(weight) * 1.2, weight.name))
    name = node.name
    if rename:
        model = onnx.compose.add_prefix(model, "other/")
        name = "other/" + name
    onnx.save(model, path)
    return f"Conv '{name}'"


@pytest.mark.parametrize(
    "options",
    [
        ["--dynamic-batch"],
        ["--batch", 4],
        ["--fp16"],
        ["--fp16", "--fp16-io", "--dynamic-batch"],
        ["--opset", 19],
    ],
    ids=str,
)
def test_a_conversion_agrees_with_its_original_either_way_round(tmp_path, options):
    path, _ = convert(DEMO, tmp_path, *options)
    assert verify(DEMO, path)["agree"]
    assert "The models agree at batch" in graft("verify", path, DEMO).stdout


@pytest.mark.parametrize("form", FORMS)
def test_nms_is_held_against_a_raw_head_and_against_other_forms(tmp_path, form):
    path, _ = convert(DEMO, tmp_path / "a", "--dynamic-batch", "--nms", form, "--conf", 0.4)
    other, _ = convert(DEMO, tmp_path / "b", "--nms", "onnx", "--conf", 0.4, "--fp16")
    for first in (DEMO, other):
        assert verify(first, path, *PHOTOS)["detections"] > 20


@pytest.mark.parametrize("rename", [False, True])
def test_the_first_node_that_differs_is_named(tmp_path, rename):
    node = tampered(DEMO, tmp_path / "other.onnx", rename)
    report = verify(DEMO, tmp_path / "other.onnx", status=1)
    assert (report["agree"], report["node"]) == (False, node)
    assert node in graft("verify", DEMO, tmp_path / "other.onnx", status=1).stdout
    assert verify(DEMO, tmp_path / "other.onnx", "--tolerance", 1.5)["agree"]


@pytest.mark.parametrize("conf", [0.25, 1])
def test_a_difference_behind_nms_is_found_even_without_detections(tmp_path, conf):
    path, _ = convert(DEMO, tmp_path, "--dynamic-batch", "--nms", "fused", "--conf", conf)
    node = tampered(path, tmp_path / "other.onnx")
    assert verify(path, tmp_path / "other.onnx", *PHOTOS, status=1)["node"] == node


def test_another_threshold_is_a_difference(tmp_path):
    first, _ = convert(DEMO, tmp_path / "a", "--nms", "fused")
    second, _ = convert(DEMO, tmp_path / "b", "--nms", "fused", "--iou", 0.95)
    report = verify(first, second, *PHOTOS, status=1)
    assert "only the second model finds" in report["difference"]
    assert report["node"].startswith("DetectionNMS")


@pytest.mark.parametrize(("nudge", "status"), [(2e-4, 0), (0.05, 1)])
def test_a_near_tie_may_change_which_boxes_survive(tmp_path, nudge, status):
    """The first two boxes overlap, and the second overlaps the third."""
    rows = [
        [50, 50, 40, 40, 0.8001],
        [60, 50, 40, 40, 0.8],
        [72, 50, 40, 40, 0.5],
        [200, 50, 40, 40, 0.9],
    ]
    np.save(tmp_path / "head.npy", np.float32([rows] * 3))
    paths = []
    for name, added in (("a", 0), ("b", nudge)):
        change = np.zeros((4, 5), np.float32)
        change[1, 4] = added
        model = parse("g (float[n,4,5] x) => (float[n,4,5] y) { y = Add(x, c) }", c=change)
        paths.append(convert(model, tmp_path / name, "--head", "centres", "--nms", "onnx")[0])
    report = verify(*paths, "--sample", tmp_path / "head.npy", status=status)
    assert status == 1 or report["ties"] == 3 * report["detections"] > 0


def test_a_batch_that_only_looks_dynamic_does_not_agree(tmp_path):
    text = "g (float[{0},4,6] x) => (float[{0},2,m] y) {{ a = Neg(x)\n y = Reshape(a, t) }}"
    fixed = save(parse(text.format(1), t=[1, 2, -1]), tmp_path / "a.onnx")
    named = save(parse(text.format("n"), t=[1, 2, -1]), tmp_path / "b.onnx")
    report = verify(fixed, named, status=1)
    assert "on a batch of 3" in report["difference"]
    assert report["node"] == "the Reshape that gives 'y'"


def test_models_of_other_inputs_cannot_be_compared(tmp_path):
    other = save(identity([1, 4]), tmp_path / "other.onnx")
    assert "take different inputs" in graft("verify", DEMO, other, status=2).stderr


def test_samples_that_show_nothing_are_filled_up_with_noise(tmp_path):
    text = "g (float[1,w] x) => (float[1,w] y) {{ y = {} }}"
    once = save(parse(text.format("Relu(x)")), tmp_path / "a.onnx")
    twice = save(parse(text.format("Add(x, x)")), tmp_path / "b.onnx")
    zeros = [{"x": np.zeros((1, width), "float32")} for width in (4, 5, 6)]
    assert not verify(once, twice, *sample_files(tmp_path, zeros), status=1)["agree"]


def test_one_float16_engine_does_not_loosen_the_rest(tmp_path, rng):
    text = """g (float[1,8,9,9] x, float[1,64] v) => (float[1,8,9,9] y, float[1,64] z) {
        a = Conv(x, w) y = Relu(a) z = MatMul(v, m) }"""
    w, m = rng.standard_normal((8, 8, 1, 1), "float32"), rng.standard_normal((64, 64), "float32")
    options = "--precision", "fp16", "--keep-fp32", "MatMul", "--disable-op", "MatMul"
    files = []
    for factor in 1, 1.005:
        (folder := tmp_path / str(factor)).mkdir()
        model = parse(text, w=w, m=m * factor)
        file, report = compile_model(
            model, folder, "tensorrt-10", *options, "--min-subgraph-size", 1
        )
        assert len(report["engines"]) == 1
        files.append(file)
    assert "'z'" in verify(*files, status=1)["difference"]
