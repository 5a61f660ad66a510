"""Transposed convolutions in the CPU engine, which computes them by phases or by taps."""

import numpy as np
import pytest

from helpers.cpu_cases import case
from helpers.engines import (
    ENGINE,
    assert_within_range,
    compile_model,
    compiled,
    engine_session,
    shape_flag,
    steps_of,
)


def random_window(rng, size):
    """The pads may crop all but one output, and the output's own padding may hold nothing else."""
    taps, strides = rng.integers(1, 8, len(size)), rng.choice([1, 2, 2, 3, 4], len(size))
    dilations = rng.choice([1, 1, 1, 2, 3], len(size))
    extra = rng.integers(0, strides)
    spare = (np.array(size) - 1) * strides + (taps - 1) * dilations + extra
    before = rng.integers(0, np.minimum(spare, 2 * taps) + 1)
    after = rng.integers(0, np.minimum(spare - before, 2 * taps) + 1)
    lists = {"strides": strides, "dilations": dilations, "output_padding": extra}
    lists["pads"] = np.concatenate([before, after])
    return taps.tolist(), ", ".join(f"{k}={x.tolist()}" for k, x in lists.items())


@pytest.mark.parametrize("seed", range(84))
def test_random_layers(tmp_path, seed):
    """They write into a Concat, and the second has a residual."""
    rng = np.random.default_rng(seed)
    size = rng.integers(1, rng.choice([4, 24]), 1 + (seed % 4 > 0)).tolist()
    taps, window = random_window(rng, size)
    kinds = [(1, 19, 21), (1, 33, 1), (3, 2, 5), (19, 1, 1), (2, 1, 1), (1, 90, 3), (3, 70, 2)]
    groups, inputs, outputs = kinds[seed % 7]
    window += f", group={groups}"
    example = case(
        (2, groups * inputs, *size),
        f"c = ConvTranspose<{window}>(x, w, b) r = Sigmoid(c) d = ConvTranspose<{window}>(x, v) "
        "p = Add(d, r) t = Relu(p) y = Concat<axis=1>(t, r)",
        w=(groups * inputs, outputs, *taps),
        v=(groups * inputs, outputs, *taps),
        b=(groups * outputs,),
    )
    file, _, feeds, expected = compiled(example, tmp_path)
    for algorithm in "auto", "winograd":
        assert_within_range(engine_session(file, convolution=algorithm)(feeds), expected, 1e-5)


@pytest.mark.parametrize(("taps", "stride"), [(4, 2), (3, 2), (5, 2), (9, 3), (3, 1), (1, 2)])
def test_usual_layers_on_a_large_batch(host, tmp_path, taps, stride):
    """Its images run one at a time."""
    window = f"strides={[stride] * 2}, pads={[(taps - stride + 1) // 2] * 4}"
    example = case(
        (4, 24, 45, 47),
        f"c = ConvTranspose<{window}>(x, w, b) y = Relu(c)",
        w=(24, 32, taps, taps),
        b=(32,),
    )
    file, _, feeds, expected = compiled(example, tmp_path)
    assert_within_range(host.run(file, feeds, [ENGINE]), expected, 1e-5)


@pytest.mark.parametrize(
    ("groups", "inputs", "outputs", "dilation", "method"),
    [
        (1, 96, 3, 2, "col2im"),
        (2, 300, 17, 3, "col2im"),
        (3, 1, 1, 1, "NCHW"),
        (11, 1, 1, 1, "depthwise, transposed"),
        (133, 1, 1, 3, "depthwise, transposed"),
    ],
)
def test_outputs_add_up_their_taps(host, tmp_path, groups, inputs, outputs, dilation, method):
    """A row has several runs of outputs with the same taps."""
    window = f"strides=[2,2], pads=[1,2,0,1], dilations=[1,{dilation}], group={groups}"
    example = case(
        (2, groups * inputs, 5, 47),
        f"c = ConvTranspose<{window}>(x, w, b) y = Tanh(c)",
        w=(groups * inputs, outputs, 3, 4),
        b=(groups * outputs,),
    )
    file, _, feeds, expected = compiled(example, tmp_path)
    assert_within_range(host.run(file, feeds, [ENGINE]), expected, 1e-5)
    assert method in steps_of(file, feeds, tmp_path)


@pytest.mark.parametrize("seed", range(28))
def test_random_layers_on_a_few_planes(host, tmp_path, seed):
    """They read a slice whose neighbours are NaN. The first writes into a Concat, and the second
    has a residual. A row of the last seed is so long that it is cut."""
    rng = np.random.default_rng(seed)
    size = [rng.integers(16, 24), rng.integers(64, 120) if seed < 27 else 1100][seed % 4 == 0 :]
    taps, window = random_window(rng, size)
    kinds = [(1, 1, 1), (1, 2, 3), (3, 1, 1), (2, 3, 2), (1, 8, 8), (8, 1, 1), (1, 5, 1)]
    groups, inputs, outputs = kinds[seed % 7]
    window += f", group={groups}"
    example = case(
        (2, groups * inputs + 2, *map(int, size)),
        f"s = Slice(x, one, back, one) c = ConvTranspose<{window}>(s, w, b) r = Sigmoid(c) "
        f"d = ConvTranspose<{window}>(s, v) p = Add(d, r) t = Relu(p) y = Concat<axis=1>(t, r)",
        one=[1],
        back=[-1],
        w=(groups * inputs, outputs, *taps),
        v=(groups * inputs, outputs, *taps),
        b=(groups * outputs,),
    )
    file, _, feeds, expected = compiled(example, tmp_path)
    feeds["x"][:, [0, -1]] = np.nan
    assert_within_range(host.run(file, feeds, [ENGINE]), expected, 1e-5)
    assert set(steps_of(file, feeds, tmp_path)) - {"element-wise", "copy"} == {"NCHW"}


@pytest.mark.parametrize("outputs", [3, 21])
def test_planes_of_any_width(tmp_path, outputs):
    """The method changes at one vector of cells and at two, and the pads crop the outer cells."""
    window = "strides=[2,3], pads=[1,4,0,2]"
    example = case(
        (1, 2, 3, 9), f"y = ConvTranspose<{window}>(x, w, b)", w=(2, outputs, 3, 4), b=(outputs,)
    )
    model, _ = example.build()
    model.graph.input[0].type.tensor_type.shape.dim[3].dim_param = "width"
    options = "--min-subgraph-size", 1, *shape_flag("x", (1, 2, 3, 9))
    run = engine_session(compile_model(model, tmp_path, "cpu", *options)[0])
    oracle = engine_session(model, optimise=False)
    for width in range(2, 40):
        feeds = {"x": np.random.default_rng(width).standard_normal((1, 2, 3, width), "float32")}
        assert_within_range(run(feeds), oracle(feeds), 1e-5)
