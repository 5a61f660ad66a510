"""Each op of the CPU engine against ONNX Runtime, in every host; and each of its conditions."""

import functools
import itertools
import re

import numpy as np
import onnx
import pytest

from helpers import cpu_cases, cpu_typed_cases
from helpers.cpu_cases import UNARY, case
from helpers.cpu_refusals import REFUSED
from helpers.engines import (
    ENGINE,
    assert_within_range,
    compile_model,
    compiled,
    engine_session,
    shape_flag,
    steps_of,
)
from helpers.models import parse
from helpers.product import ROOT

TAKEN = cpu_cases.TAKEN | cpu_typed_cases.TAKEN


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    return functools.cache(lambda name: compiled(TAKEN[name], tmp_path_factory.mktemp("cpu")))


@pytest.mark.parametrize("name", TAKEN)
def test_agrees_with_onnxruntime(host, prepared, request, name):
    if TAKEN[name].opset > 20 and request.node.callspec.params["host"] in ("ort-1.17", "ort-1.19"):
        pytest.skip("this ONNX Runtime does not load that opset")
    file, report, feeds, expected = prepared(name)
    assert len(report["engines"]) == 1
    assert [x for x in report["fallbacks"] if not TAKEN[name].refusal] == []
    assert_within_range(host.run(file, feeds, [ENGINE]), expected, 1e-5)


@pytest.mark.native
@pytest.mark.parametrize("name", REFUSED)
def test_is_left_to_onnxruntime(tmp_path, name):
    file, report, feeds, expected = compiled(REFUSED[name], tmp_path)
    assert [x for x in report["fallbacks"] if REFUSED[name].refusal in x["reason"]]
    assert_within_range(engine_session(file)(feeds), expected)


@pytest.mark.native
def test_every_op_and_condition_has_a_case():
    rows = re.findall(r"^\| (.*) \|.*\| (.*) \|$", (ROOT / "docs/cpu-ops.md").read_text(), re.M)[1:]
    used = {x.op_type for example in TAKEN.values() for x in example.build()[0].graph.node}
    unused = {op for ops, _ in rows for op in ops.split(", ")} - used
    assert {x for x in unused if "DeformableAttention" not in x} == set()  # in test_transformers.py
    reasons = {x for _, cell in rows for x in cell.split("; ") if x}
    missing = {x for x in reasons if not any(one.refusal in x for one in REFUSED.values())}
    # Graft's graph cannot tell the type of a sparse constant, and ORT loads no later format.
    assert missing == {"it is sparse", "a later Graft has written it"}


def test_transposing_moves_each_element(tmp_path, rng):
    """The sizes decide the blocks, their edges, and which side is taken four rows at a time."""
    model = parse(
        "g (float[n,a,b] x) => (float[n,b,a] y) { p = Relu(x) y = Transpose<perm=[0,2,1]>(p) }"
    )
    options = "--min-subgraph-size", 1, *shape_flag("x", (2, 3, 4))
    file, report = compile_model(model, tmp_path, "cpu", *options)
    assert len(report["engines"]) == 1
    run = engine_session(file)
    for sizes in itertools.product([1, 2, 3, 4, 7, 16, 21, 65, 66, 67, 128, 515], repeat=2):
        x = rng.random((2, *sizes), "float32")
        np.testing.assert_array_equal(run({"x": x})[0], x.transpose(0, 2, 1))


def test_the_sigmoid_has_no_bias_of_its_own(tmp_path):
    """Over a detector's hundred layers, an error that is the same for near values adds up."""
    x = np.linspace(-4, 4, 200_000, dtype="float32").reshape(200, -1)
    model = case(x.shape, "y = Sigmoid(x)").build()[0]
    file = compile_model(model, tmp_path, "cpu", "--min-subgraph-size", 1)[0]
    errors = engine_session(file)({"x": x})[0] * (1 + np.exp(-np.float64(x))) - 1
    assert np.abs(errors.mean(1)).max() < 1e-7


@pytest.mark.parametrize("op", UNARY)
def test_activations_over_the_whole_range(tmp_path, op):

    sizes = np.geomspace(1e-20, 1e20, 4001)
    x = np.concatenate([sizes, -sizes, np.linspace(-100, 100, 8001), [0, np.nan]]).astype("float32")
    model = case(x.shape, f"y = {op}(x)", 20).build()[0]
    file = compile_model(model, tmp_path, "cpu", "--min-subgraph-size", 1, "--no-verify")[0]
    (got,), (wanted,) = (engine_session(m, optimise=False)({"x": x}) for m in (file, model))
    np.testing.assert_allclose(got[:-1], wanted[:-1], 2e-6, 1e-6)
    assert np.isnan(got[-1])


@pytest.mark.parametrize("depth", [1, 2, 3, 17, 900, 1601])
def test_a_narrow_product_keeps_an_infinity_to_its_row(host, tmp_path, depth):
    """It takes its terms in pairs, and the last of an odd number alone."""
    example = case((13, depth), "y = MatMul(x, w)", w=(depth, 3))
    file, _, feeds, (expected,) = compiled(example, tmp_path)
    feeds["x"][4, -1] = feeds["x"][8, 0] = np.inf
    signs = np.sign(onnx.numpy_helper.to_array(example.build()[0].graph.initializer[0]))
    expected[[4, 8]] = signs[[-1, 0]] * np.inf
    assert_within_range(host.run(file, feeds, [ENGINE]), [expected], 1e-5)


def test_a_product_and_a_sum_in_one_step_keep_their_roundings(tmp_path):
    example = case(dict.fromkeys("xuv", (50, 77)), "p = Mul(x, u) y = Add(p, v)")
    file, _, feeds, expected = compiled(example, tmp_path)
    assert steps_of(file, feeds, tmp_path) == ["element-wise"]
    np.testing.assert_equal(engine_session(file)(feeds), expected)


@pytest.mark.parametrize("rows", [1, 2, 3])
def test_a_few_rows_get_the_bits_that_they_get_among_many(tmp_path, rng, rows):
    """They take several panels at a time."""
    model = parse(
        """g (float[n,77] x, float[n,237] u) => (float[n,237] y) {
        p = Gemm(x, w, b) q = Add(p, u) y = HardSwish(q) }""",
        w=rng.standard_normal((77, 237), "float32"),
        b=rng.standard_normal(237, "float32"),
    )
    run = engine_session(compile_model(model, tmp_path, "cpu")[0])
    many = {k: rng.standard_normal((12, size), "float32") for k, size in [("x", 77), ("u", 237)]}
    few = {k: x[:rows] for k, x in many.items()}
    assert_within_range(run(few), engine_session(model)(few), 1e-5)
    np.testing.assert_equal(run(few)[0], run(many)[0][:rows])


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize("width", [16, 23, 24, 25, 27, 47, 200])
def test_a_map_that_grows_into_an_output(host, tmp_path, mode, width):
    """From about the same width on, one vector holds the inputs of a vector of outputs."""
    example = case(
        (2, 9, 5, 23),
        f'c = Conv(x, w) r = Resize<mode="{mode}">(c, "", "", sizes) y = Sigmoid(r)',
        w=(11, 9, 1, 1),
        sizes=[2, 11, 31, width],
    )
    file, _, feeds, _ = compiled(example, tmp_path)
    expected = host.run(example.build()[0], feeds, [])
    assert_within_range(host.run(file, feeds, [ENGINE]), expected, 1e-5)
    assert steps_of(file, feeds, tmp_path)[-1] == "resize, planes"


@pytest.mark.parametrize("seed", range(12))
def test_random_depthwise_layers_on_pixels_that_share_cache_sets(host, tmp_path, seed):
    """They take copies of a few channels at a time, here of a slice whose neighbours are NaN."""
    rng = np.random.default_rng(seed)
    channels, size = 2 * int(rng.integers(17, 60)), 1 + seed % 2
    taps = [int(rng.integers(3, 8)), [3, 4, 6, 7, 8, 9, 10, 11, 13, 5, 3, 31][seed]]
    window = f"strides={[1 + seed % 3, 1 + (seed in (9, 10))]}, dilations=[{1 + seed // 6},1]"
    window += f", pads={rng.integers(0, 8, 4).tolist()}, group={channels // size}"
    example = case(
        (2, 512, *rng.integers([13, 31], 45).tolist()),
        "m = MaxPool<kernel_shape=[1,1]>(x) s = Slice(m, one, last, one) "
        f"c = Conv<{window}>(s, w, b) r = Relu(c) d = Conv<{window}>(s, v) p = Add(d, r) "
        "y = Tanh(p)",
        one=[1],
        last=[channels + 1],
        w=(channels, size, *taps),
        v=(channels, size, *taps),
        b=(channels,),
    )
    file, _, feeds, expected = compiled(example, tmp_path)
    feeds["x"][:, [0, channels + 1]] = np.nan
    assert_within_range(host.run(file, feeds, [ENGINE]), expected, 1e-5)
