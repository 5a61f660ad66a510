"""Transposed convolutions in the CPU engine, which computes them phase by phase."""

import itertools

import numpy as np
import pytest

from helpers.cpu_cases import case
from helpers.engines import ENGINE, assert_within_range, compiled, engine_session, steps_of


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


@pytest.mark.parametrize("seed", range(60))
def test_random_layers(tmp_path, seed):
    """They write into a Concat, and the second has a residual."""
    rng = np.random.default_rng(seed)
    size = rng.integers(1, rng.choice([4, 24]), 1 + (seed % 4 > 0)).tolist()
    taps, window = random_window(rng, size)
    groups, inputs, outputs = [(1, 19, 21), (1, 33, 1), (3, 2, 5), (19, 1, 1), (2, 1, 1)][seed % 5]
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
    for algorithm in "auto", "winograd", "onednn":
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


def test_none_goes_to_onednn_unasked(tmp_path):
    """With a dilation it takes its reference kernel, and it pads few outputs to whole vectors."""
    for stride, dilation in itertools.product([1, 2, 4], [1, 2]):
        window = f"strides={[stride] * 2}, dilations={[dilation] * 2}"
        example = case((1, 8, 5, 5), f"y = ConvTranspose<{window}>(x, w)", w=(8, 1, 3, 3))
        file, _, feeds, _ = compiled(example, tmp_path)
        assert set(steps_of(file, feeds, tmp_path)) - {"element-wise"} == {"copy", "direct"}
