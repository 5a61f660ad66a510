"""Each op of the CPU engine against ONNX Runtime, in every host; and each of its conditions."""

import functools
import itertools
import re

import numpy as np
import onnx
import pytest

from helpers.cpu_cases import REFUSED, TAKEN, UNARY, case
from helpers.engines import (
    ENGINE,
    assert_within_range,
    compile_model,
    engine_session,
    shape_flag,
    steps_of,
)
from helpers.models import parse
from helpers.product import ROOT


def compiled(example, folder):
    model, feeds = example.build()
    options = "--min-subgraph-size", 1, "--no-verify"
    file, report = compile_model(model, folder, "cpu", *options)
    return file, report, feeds, engine_session(model, optimise=False)(feeds)


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    return functools.cache(lambda name: compiled(TAKEN[name], tmp_path_factory.mktemp("cpu")))


@pytest.mark.parametrize("name", TAKEN)
def test_agrees_with_onnxruntime(host, prepared, name):
    file, report, feeds, expected = prepared(name)
    assert len(report["engines"]) == 1
    assert [x for x in report["fallbacks"] if not TAKEN[name].refusal] == []
    assert_within_range(host.run(file, feeds, [ENGINE]), expected, 1e-5)


@pytest.mark.parametrize("name", REFUSED)
def test_is_left_to_onnxruntime(tmp_path, name):
    file, report, feeds, expected = compiled(REFUSED[name], tmp_path)
    assert [x for x in report["fallbacks"] if REFUSED[name].refusal in x["reason"]]
    assert_within_range(engine_session(file)(feeds), expected)


def test_every_op_and_condition_has_a_case():
    rows = re.findall(
        r"^\| (.*) \|.*\|.*\| (.*) \|$", (ROOT / "docs/cpu-ops.md").read_text(), re.M
    )[1:]
    used = {x.op_type for example in TAKEN.values() for x in example.build()[0].graph.node}
    assert {op for ops, _ in rows for op in ops.split(", ")} - used == set()
    reasons = {x for _, cell in rows for x in cell.split("; ") if x}
    missing = {x for x in reasons if not any(one.refusal in x for one in REFUSED.values())}
    assert missing == {"it is sparse"}  # Graft's graph cannot tell the type of such a constant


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


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("groups", "size"), [(1, 1), (2, 1), (3, 1), (5, 1), (8, 1), (11, 2), (9, 4), (5, 8), (3, 16)]
)
def test_random_filters_on_a_few_channels(host, tmp_path, groups, size, seed):
    """A vector then holds several pixels, or several groups. The layer reads a slice whose
    neighbours are NaN, and writes into a Concat. Some pads are so wide that whole rows see nothing
    else."""
    rng = np.random.default_rng([groups, seed])
    taps, (strides, dilations) = rng.integers([1, 2], 8), rng.choice([1, 1, 2, 3], (2, 2))
    if seed < 2:  # these have kernels of their own
        taps[1], strides[1], dilations[1] = 3, seed + 1, 1
    window = f"strides={strides.tolist()}, dilations={dilations.tolist()}"
    window += f", pads={rng.integers(0, 10, 4).tolist()}, group={groups}"
    example = case(
        (2, groups * size + 2, *rng.integers(20, [80, 20 + 300 // size]).tolist()),
        "m = MaxPool<kernel_shape=[1,1]>(x) s = Slice(m, one, back, one) "
        f"c = Conv<{window}>(s, w, b) r = Relu(c) d = Conv<{window}>(s, v) p = Add(d, r) "
        "t = Tanh(p) j = Concat<axis=1>(t, r) y = AveragePool<kernel_shape=[1,1]>(j)",
        one=[1],
        back=[-1],
        w=(groups * size, size, *taps),
        v=(groups * size, size, *taps),
        b=(groups * size,),
    )
    file, _, feeds, expected = compiled(example, tmp_path)
    feeds["x"][:, [0, -1]] = np.nan
    assert_within_range(host.run(file, feeds, [ENGINE]), expected, 1e-5)
    # Any SIMD target takes these.
    if size == 2 or groups * size * strides[1] <= 2:
        method = "small groups" if size == 2 else "depthwise, thin"
        assert steps_of(file, feeds, tmp_path).count(method) == 2


@pytest.mark.parametrize("seed", range(16))
def test_random_first_layers(host, tmp_path, seed):
    """They read planes, here those of a crop whose surroundings are NaN, and write into a Concat.
    Some pads are so wide that whole rows see nothing else."""
    rng = np.random.default_rng(seed)
    channels, outputs, taps = 1 + seed % 4, 4 * rng.integers(1, 16), rng.integers([2, 1], 8)
    strides, dilations = [rng.integers(1, 4), 1 + seed // 4 % 2], rng.choice([1, 1, 2, 3], 2)
    window = f"strides={np.int64(strides).tolist()}, dilations={dilations.tolist()}"
    window += f", pads={rng.integers(0, 10, 4).tolist()}"
    example = case(
        (2, channels + 2, *rng.integers([22, 56], [40, 200]).tolist()),
        f"s = Slice(x, one, back, axes) c = Conv<{window}>(s, w, b) r = HardSwish(c) "
        f"d = Conv<{window}>(s, v) p = Add(d, r) t = Tanh(p) y = Concat<axis=1>(t, r)",
        one=[1, 1, 1],
        back=[-1, -1, -1],
        axes=[1, 2, 3],
        w=(outputs, channels, *taps),
        v=(outputs, channels, *taps),
        b=(outputs,),
    )
    file, _, feeds, expected = compiled(example, tmp_path)
    x = feeds["x"]
    x[:, [0, -1]] = x[:, :, [0, -1]] = x[..., [0, -1]] = np.nan
    assert_within_range(host.run(file, feeds, [ENGINE]), expected, 1e-5)
    assert steps_of(file, feeds, tmp_path).count("planar") == 2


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
