"""Dilated depthwise layers, of which the CPU engine takes wide rows in phases."""

import numpy as np
import pytest

from helpers.cpu_cases import case
from helpers.engines import ENGINE, assert_within_range, compiled


@pytest.mark.parametrize("seed", range(12))
def test_random_dilations(host, tmp_path, seed):
    """The pads may be uneven, and wider than a window. With 512 channels the input is copied."""
    rng = np.random.default_rng(seed)
    channels, taps = [19, 32, 512][seed % 3], rng.integers([1, 3], [4, 10])
    dilations = rng.integers([1, 2], 5)
    reach = (taps - 1) * dilations + 1
    pads = rng.integers(0, np.tile(reach, 2) + 3)
    size = reach + rng.integers([0, 3 * dilations[1]], [3, 20 * dilations[1]])
    window = f"dilations={dilations.tolist()}, pads={pads.tolist()}, group={channels}"
    example = case(
        (2, channels, *size.tolist()),
        f"c = Conv<{window}>(x, w, b) r = Relu(c) d = Conv<{window}>(x, v) p = Add(d, r) "
        "t = Tanh(p) y = Concat<axis=1>(t, r)",
        w=(channels, 1, *taps),
        v=(channels, 1, *taps),
        b=(channels,),
    )
    file, _, feeds, expected = compiled(example, tmp_path)
    assert_within_range(host.run(file, feeds, [ENGINE]), expected, 1e-5)
