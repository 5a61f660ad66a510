"""Layers of the CPU engine on so few channels that a vector holds several pixels."""

import numpy as np
import pytest

from helpers import cross
from helpers.cpu_cases import case
from helpers.engines import ENGINE, assert_within_range, compiled, engine_session, steps_of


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
        (2, groups * size + 9, *rng.integers(20, [80, 20 + 300 // size]).tolist()),
        "m = MaxPool<kernel_shape=[1,1]>(x) s = Slice(m, one, back, one) "
        f"c = Conv<{window}>(s, w, b) r = Relu(c) d = Conv<{window}>(s, v) p = Add(d, r) "
        "t = Tanh(p) j = Concat<axis=1>(t, r) y = AveragePool<kernel_shape=[1,1]>(j)",
        one=[1],
        back=[-8],
        w=(groups * size, size, *taps),
        v=(groups * size, size, *taps),
        b=(groups * size,),
    )
    file, _, feeds, expected = compiled(example, tmp_path)
    feeds["x"][:, [0, -8]] = np.nan
    assert_within_range(host.run(file, feeds, [ENGINE]), expected, 1e-5)
    # Any SIMD target takes these.
    if size == 2 or groups * size * strides[1] <= 2:
        method = "small groups" if size == 2 else "depthwise, few channels"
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
    assert steps_of(file, feeds, tmp_path).count("NCHW to NHWC") == 2


@pytest.mark.parametrize("seed", range(30))
def test_random_layers_from_planes_to_planes(host, tmp_path, seed):
    """They read a crop whose surroundings are NaN. Some rows are cut into several parts, and some
    pads are so wide that a whole part sees nothing else."""
    rng = np.random.default_rng(seed)
    groups, inputs, outputs = [(1, 1, 2), (1, 3, 7), (1, 8, 5), (3, 1, 2), (2, 4, 3)][seed % 5]
    axes = 1 if seed % 3 == 0 else 2
    taps, strides = rng.integers(1, 6, axes), rng.choice([1, 1, 2, 3, 5], axes)
    pads = rng.integers(0, 6, 2 * axes)
    pads[[axes - 1, -1]] *= 1500 if seed % 7 == 0 else 1
    if seed % 4 == 1:
        taps[:], strides[:], pads[:] = 1, 1, 0
    window = f"strides={strides.tolist()}, dilations={rng.choice([1, 1, 3], axes).tolist()}"
    window += f", pads={pads.tolist()}, group={groups}"
    size = [int(rng.integers(15, 20)), int(rng.integers(110, 3000))][-axes:]
    example = case(
        (2, groups * inputs + 2, *size),
        f"s = Slice(x, one, back, axes) c = Conv<{window}>(s, w, b) r = HardSwish(c) "
        f"d = Conv<{window}>(s, v) p = Add(d, r) t = Tanh(p) j = Concat<axis=1>(t, r) "
        f"e = Conv<{window}>(s, v) y = Sigmoid(e) z = Neg(j)",
        one=[1] * (1 + axes),
        back=[-1] * (1 + axes),
        axes=list(range(1, 2 + axes)),
        w=(groups * outputs, inputs, *taps),
        v=(groups * outputs, inputs, *taps),
        b=(groups * outputs,),
    )
    file, _, feeds, expected = compiled(example, tmp_path)
    x = feeds["x"]
    x[:, [0, -1]] = x[:, :, [0, -1]] = x[..., [0, -1]] = np.nan
    assert_within_range(host.run(file, feeds, [ENGINE]), expected, 1e-5)
    assert steps_of(file, feeds, tmp_path).count("NCHW") == 3


def test_a_narrow_network_never_changes_its_layout(tmp_path):
    example = case(
        (2, 3, 40, 128),
        "a = Conv(x, w) b = PRelu(a, k) m = MaxPool<kernel_shape=[3,3], strides=[2,2]>(b) "
        "c = Conv(m, v) y = Relu(c)",
        w=(6, 3, 3, 3),
        k=(6, 1, 1),
        v=(37, 6, 1, 1),
    )
    file, _, feeds, expected = compiled(example, tmp_path)
    assert_within_range(engine_session(file)(feeds), expected, 1e-5)
    assert "copy" not in steps_of(file, feeds, tmp_path)


@pytest.mark.parametrize("seed", range(20))
def test_random_pooling_and_numbers_for_each_channel(host, tmp_path, seed):
    """On planes, and after a layer that makes them channels-last."""
    rng = np.random.default_rng(seed)
    channels, taps = int(rng.choice([1, 2, 3, 5, 12, 37])), rng.integers(1, 6, 2)
    window = f"kernel_shape={taps.tolist()}, strides={rng.integers(1, 4, 2).tolist()}"
    window += f", pads={rng.integers(0, [*taps, *taps]).tolist()}"
    pool = f"{'Max' if seed % 2 else 'Average'}Pool<{window}>"
    example = case(
        (2, 40, *rng.integers(5, [20, 150]).tolist()),
        f"s = Slice(x, one, last, one) y = {pool}(s) c = Conv(x, w) p = PRelu(c, k) z = {pool}(p)",
        one=[1],
        last=[channels + 1],
        w=(channels, 40, 1, 1),
        k=(channels, 1, 1),
    )
    file, _, feeds, expected = compiled(example, tmp_path)
    assert_within_range(host.run(file, feeds, [ENGINE]), expected, 1e-5)


@pytest.mark.parametrize("seed", range(16))
def test_random_last_layers(host, tmp_path, seed):
    """Wide windows with a few outputs, as in super-resolution, take a copy of their input as
    planes. The second has a residual, and the rows of some are so long that they are cut."""
    rng = np.random.default_rng(seed)
    op = "ConvTranspose" if seed % 2 else "Conv"
    inputs, outputs, taps = int(rng.integers(9, 18)), 1 + seed // 2 % 4, rng.integers(9, 12, 2)
    stride = 2 if seed % 8 == 1 else 1
    window = f"strides={[stride] * 2}, dilations={[1 + seed // 8] * 2}"
    window += f", pads={rng.integers(0, 10, 4).tolist()}"
    weights = (inputs, outputs, *taps) if seed % 2 else (outputs, inputs, *taps)
    example = case(
        (2, 16, *rng.integers([22, 56], [26, 450 if seed % 3 == 0 else 90]).tolist()),
        f"m = Conv(x, u) c = {op}<{window}>(m, w, b) r = Relu(c) d = {op}<{window}>(m, v) "
        "p = Add(d, r) y = Abs(p)",
        u=(inputs, 16, 1, 1),
        w=weights,
        v=weights,
        b=(outputs,),
    )
    file, _, feeds, expected = compiled(example, tmp_path)
    assert_within_range(host.run(file, feeds, [ENGINE]), expected, 1e-5)
    if outputs <= 2 and not cross.ARM:  # on Arm, a strip is no narrower than a vector of the GEMM
        assert steps_of(file, feeds, tmp_path).count("NCHW") >= 2
