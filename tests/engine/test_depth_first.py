"""Depthwise layers that the CPU engine computes with their neighbours, a few rows at a time."""

import numpy as np
import pytest

from helpers.engines import (
    ENGINE,
    assert_within_range,
    compile_model,
    engine_session,
    sample_files,
    steps_of,
)
from helpers.models import parse

OPEN = "float[?,?,?,?]"


def weights(rng, **shapes):
    return {k: np.float32(rng.normal(0, np.prod(x[1:]) ** -0.5, x)) for k, x in shapes.items()}


def random_layers(rng, first_depthwise):
    """Three layers with any windows, of which every other one is depthwise. Some pads are so wide
    that whole rows see nothing else."""
    channels = [int(rng.integers(24, 40))]
    text, shapes = "", {}
    for i in range(3):
        depthwise = (i % 2 == 0) == first_depthwise
        taps = rng.choice([2, 3, 3, 5] if depthwise else [1, 1, 1, 2], 2)
        strides, dilations = rng.choice([1, 1, 1, 1, 2, 3], 2), rng.choice([1, 1, 1, 2], 2)
        pads = rng.integers(0, 4, 4) * int(taps.max() > 1 or rng.random() < 0.3)
        channels.append(channels[-1] if depthwise else int(rng.integers(24, 60)))
        shapes[f"w{i}"] = channels[-1], 1 if depthwise else channels[-2], *taps
        window = f"strides={strides.tolist()}, dilations={dilations.tolist()}, pads={pads.tolist()}"
        text += f"c{i} = Conv<{window}, group={channels[-1] if depthwise else 1}>(v{i}, w{i})"
        text += f" v{i + 1} = {rng.choice(['Relu', 'HardSwish', 'Tanh'])}(c{i}) "
    graph = f"g (float[n,{channels[0]},h,w] v0) => ({OPEN} v3) {{ {text} }}"
    return parse(graph, **weights(rng, **shapes)), channels[0]


@pytest.mark.parametrize("seed", range(24))
def test_random_chains_give_the_bits_of_their_layers(tmp_path, monkeypatch, seed):
    rng = np.random.default_rng(seed)
    model, channels = random_layers(rng, seed % 2 == 0)
    feeds = {"v0": rng.standard_normal((1 + seed % 3, channels, 170, 90), "float32")}
    options = "--precision", "bf16", "--tolerance", 1, *sample_files(tmp_path, [feeds])
    file = compile_model(model, tmp_path, "cpu", "--no-verify", *options)[0]
    assert any("+" in x for x in steps_of(file, feeds, tmp_path, threads=1, bf16="off"))
    assert_within_range(engine_session(file, bf16="off")(feeds), engine_session(model)(feeds), 1e-5)
    for entries in {"bf16": "off"}, {"bf16": "force"}, {"bf16": "force", "convolution": "tiles"}:
        joined = [engine_session(file, threads=n, **entries)(feeds) for n in (1, 2)]
        with monkeypatch.context() as patch:
            patch.setenv("GRAFT_ENGINE_THREADS", "999")  # which leaves each too few rows
            assert not any("+" in x for x in steps_of(file, feeds, tmp_path, **entries))
            apart = engine_session(file, **entries)(feeds)
        np.testing.assert_equal(joined, [apart, apart])


@pytest.mark.parametrize(
    ("between", "outputs", "links"),
    [
        ("b = Identity(a)", "", 3),
        ("b = Identity(a)", f", {OPEN} a", 2),
        ("b = Identity(a) z = Neg(a)", f", {OPEN} z", 2),
        ("b = Transpose<perm=[0,1,3,2]>(a)", "", 2),
        ("b = Slice(a, back, far, rows, back)", "", 2),
    ],
)
def test_only_what_is_handed_on_as_it_is_joins(tmp_path, rng, between, outputs, links):
    """An inverted residual block, which writes into a Concat."""
    model = parse(
        f"""g (float[2,8,72,72] x) => ({OPEN} y{outputs}) {{ a = Conv(x, wide) {between}
        c = Conv<group=40, pads=[1,1,1,1]>(b, each) d = Relu(c) e = Conv(d, thin) f = Add(e, x)
        y = Concat<axis=1>(x, f) }}""",
        **weights(rng, wide=(40, 8, 1, 1), each=(40, 1, 3, 3), thin=(8, 40, 1, 1)),
        back=np.int64([-1]),
        far=np.int64([-99]),
        rows=np.int64([2]),
    )
    file = compile_model(model, tmp_path, "cpu")[0]
    feeds = {"x": rng.standard_normal((2, 8, 72, 72), "float32")}
    assert max(x.count("+") for x in steps_of(file, feeds, tmp_path, threads=1)) == links - 1
    assert_within_range(engine_session(file)(feeds), engine_session(model)(feeds), 1e-5)


@pytest.mark.parametrize(
    ("channels", "body", "shapes", "method"),
    [
        (
            3,
            "a = Conv<pads=[40,1,1,1], strides=[2,2]>(x, k) y = Conv<group=16>(a, m)",
            {"k": (16, 3, 3, 3), "m": (16, 1, 3, 3)},
            "NCHW to NHWC + depthwise",
        ),
        (
            1,
            "a = Conv(x, k) b = Conv<pads=[700,1,500,1]>(a, m) y = MaxPool<kernel_shape=[1,1]>(b)",
            {"k": (1, 1, 3, 3), "m": (8, 1, 3, 3)},
            "depthwise, few channels + NCHW to NHWC + pooling",
        ),
        (
            3,
            "a = Conv(x, k) b = Conv(a, m) y = MaxPool<kernel_shape=[3,3], strides=[2,2], "
            "pads=[1,1,1,1], ceil_mode=1>(b)",
            {"k": (16, 3, 3, 3), "m": (16, 16, 1, 1)},
            "NCHW to NHWC + GEMM + pooling",
        ),
        *(
            (
                3,
                "a = Conv(x, k) b = AveragePool<kernel_shape=[3,2], pads=[2,1,2,0], "
                f"count_include_pad={counted}>(a) y = Conv(b, m)",
                {"k": (16, 3, 3, 3), "m": (9, 16, 1, 1)},
                "NCHW to NHWC + pooling + GEMM",
            )
            for counted in (0, 1)
        ),
    ],
)
def test_a_layer_on_planes_joins_a_chain(host, tmp_path, rng, channels, body, shapes, method):
    """Whole bands of the second case see only padding."""
    graph = f"g (float[2,{channels},600,301] x) => ({OPEN} y) {{ {body} }}"
    model, feeds = (
        parse(graph, **weights(rng, **shapes)),
        {"x": rng.random((2, channels, 600, 301), "f")},
    )
    file = compile_model(model, tmp_path, "cpu", "--min-subgraph-size", 1)[0]
    assert method in steps_of(file, feeds, tmp_path, threads=1)
    assert_within_range(host.run(file, feeds, [ENGINE]), engine_session(model)(feeds), 1e-5)
