"""The int8 kernels against ONNX Runtime's exact integer kernels, with every instruction set."""

import os
from pathlib import Path

import numpy as np
import pytest
from onnx import helper, numpy_helper

from helpers import cross
from helpers.engines import ENGINE, compile_model, engine_session, int8_steps, steps_of
from helpers.models import declare, model_of
from helpers.quantised import RandomNetwork, exact_sums, random_bytes, random_window

SEEDS = range(int(os.environ.get("GRAFT_SEEDS", 32)))
# The best of this CPU, operands widened to 16 bits, and AMX, emulated if need be.
KERNELS = [{}, {"int8": "widened"}, {"convolution": "tiles"}]
OPTIONS = "--min-subgraph-size", 1, "--no-verify"


def sums_model(op, x, x_zero, w, w_zero, **window):
    """All scales are 1, so it takes x less its zero point, and gives the sums."""
    ones = np.ones(np.shape(w_zero), "float32")
    constants = {"one": np.float32(1), "x_zero": x_zero, "w": w, "ones": ones, "w_zero": w_zero}
    nodes = [
        helper.make_node("QuantizeLinear", ["x", "one", "x_zero"], ["q"]),
        helper.make_node("DequantizeLinear", ["q", "one", "x_zero"], ["a"]),
        helper.make_node("DequantizeLinear", ["w", "ones", "w_zero"], ["b"], axis=int(w.ndim == 2)),
        helper.make_node(op, ["a", "b"], ["y"], **window),
    ]
    weights = [numpy_helper.from_array(np.asarray(x), name) for name, x in constants.items()]
    y = declare("y", "float32", [None] * x.ndim)
    return model_of(nodes, [declare("x", "float32", x.shape)], [y], 17, weights)


@pytest.mark.parametrize(
    ("shape", "weights", "window"),
    [
        ((2, 3, 21, 70), (16, 3, 3, 3), {"strides": [2, 2], "pads": [1] * 4}),
        ((1, 51, 9, 7), (70, 51, 3, 3), {"pads": [1] * 4}),
        ((2, 130, 5, 7), (33, 130, 1, 1), {}),
        ((1, 37, 11, 23), (37, 1, 5, 5), {"group": 37, "pads": [2] * 4}),
        ((1, 24, 9, 8), (18, 8, 3, 2), {"group": 3, "dilations": [2, 3]}),
        ((3, 7, 201), (201, 45), {}),
    ],
)
def test_the_largest_products_do_not_saturate(host, tmp_path, rng, shape, weights, window):
    x = rng.choice(np.uint8([255, 255, 255, 0]), shape)
    w = rng.choice(np.int8([127, 127, -128]), weights)
    operands = x, np.uint8(0), w, np.int8(0)
    op = "Conv" if len(shape) == 4 else "MatMul"
    file = compile_model(sums_model(op, *operands, **window), tmp_path, "cpu", *OPTIONS)[0]
    expected = exact_sums(op + "Integer", *operands, **window)
    assert 2**15 < np.abs(expected).max() < 2**24
    for kernel in KERNELS:
        (y,) = host.run(file, {"x": np.float32(x)}, [ENGINE], **kernel)
        np.testing.assert_array_equal(y, expected)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_sums_of_any_window_are_exact(tmp_path, seed):
    rng = np.random.default_rng(seed)
    groups, inputs, outputs = [
        (1, rng.integers(1, 5), rng.integers(1, 70)),
        (1, rng.integers(5, 70), rng.integers(1, 150)),
        (rng.integers(2, 90), 1, 1),
        (rng.integers(2, 9), rng.integers(1, 20), rng.integers(1, 20)),
    ][seed % 4]
    size = rng.integers(1, 40, 2)
    window = random_window(rng, size) | {"group": int(groups)}
    x_kind, w_kind = rng.choice([np.uint8, np.int8], 2)
    x = random_bytes(rng, x_kind, (rng.integers(1, 4), groups * inputs, *size))
    w = random_bytes(rng, w_kind, (groups * outputs, inputs, *window["kernel_shape"]))
    w_zero = random_bytes(rng, w_kind, len(w) if rng.random() < 0.5 else ())
    operands = x, random_bytes(rng, x_kind), w, w_zero * w_kind(rng.random() < 0.5)
    file = compile_model(sums_model("Conv", *operands, **window), tmp_path, "cpu", *OPTIONS)[0]
    expected = np.float32(exact_sums("ConvInteger", *operands, **window))
    feeds = {"x": np.float32(x) - np.float32(operands[1])}
    for threads, kernel in enumerate(KERNELS, 1):
        (y,) = engine_session(file, threads=threads, **kernel)(feeds)
        np.testing.assert_array_equal(y, expected)
    assert int8_steps(file, feeds, tmp_path) == 1


def best_kernels():
    """The names that the GEMM may have on this CPU, and those of the depthwise layer."""
    flags = set(Path("/proc/cpuinfo").read_text().split())
    if cross.PLATFORM == "aarch64":
        models = {"cortex-a72": set(), "neoverse-n1": {"asimddp"}, "max": {"asimddp", "i8mm"}}
        flags = models[os.environ.get("QEMU_CPU", "max")]
    elif not cross.ARM:
        vectors = "VNNI" if flags & {"avx512_vnni", "avx_vnni"} else "widened"
        return {vectors, "AMX" if "amx_int8" in flags else vectors}, {vectors}
    vectors = "sdot" if "asimddp" in flags else "NEON"
    return {"i8mm" if "i8mm" in flags else vectors}, {vectors}


def test_the_cpu_gets_its_best_kernels(tmp_path, rng):
    x = random_bytes(rng, np.uint8, (1, 64, 20, 20))
    layers = [("GEMM", 64, 1), ("depthwise", 1, 64)]
    for (kind, inputs, groups), names in zip(layers, best_kernels(), strict=True):
        operands = x, np.uint8(3), random_bytes(rng, np.int8, (64, inputs, 3, 3)), np.int8(0)
        model = sums_model("Conv", *operands, group=groups)
        file = compile_model(model, tmp_path, "cpu", *OPTIONS)[0]
        steps = steps_of(file, {"x": np.float32(x)}, tmp_path)
        assert {f"int8 {kind}, {name}" for name in names} & set(steps), steps


def assert_layers_agree(network, outputs):
    """Each on the engine's own inputs. Only a tie may round the other way."""
    values = network.values | {x.name: y for x, y in zip(network.tensors, outputs, strict=True)}
    for x in network.tensors:
        got, wanted = values[x.name], x.expected(values)
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        is_tie = np.abs(x.compute(values) / x.scale % 1 - 0.5) < 0.03
        assert (np.abs(got.astype(int) - wanted) <= is_tie).all(), x.name


@pytest.mark.parametrize("seed", SEEDS)
def test_random_networks_agree_layer_by_layer(tmp_path, seed):
    network = RandomNetwork(np.random.default_rng(seed))
    feeds = {"x": network.values["x"]}
    file, report = compile_model(network.model(network.tensors), tmp_path, "cpu", *OPTIONS)
    assert (len(report["engines"]), report["fallbacks"]) == (1, [])
    outputs = engine_session(file, threads=1)(feeds)
    assert_layers_agree(network, outputs)
    for kernel in KERNELS:
        for got, wanted in zip(
            engine_session(file, threads=3, **kernel)(feeds), outputs, strict=True
        ):
            np.testing.assert_array_equal(got, wanted)

    # Now that no inner tensor leaves the engine, more is fused. Graft's own check must pass too.
    np.save(sample := tmp_path / "x.npy", feeds["x"])
    options = "--min-subgraph-size", 1, "--sample", sample
    file, report = compile_model(network.model(network.tensors[-1:]), tmp_path, "cpu", *options)
    assert not [x for x in report["verification"]["unchecked"] if "the original fails" in x]
    np.testing.assert_array_equal(engine_session(file)(feeds)[0], outputs[-1])
    assert int8_steps(file, feeds, tmp_path) == network.layers


@pytest.mark.parametrize("seed", range(100, 103))
def test_random_networks_on_every_host(host, tmp_path, seed):
    network = RandomNetwork(np.random.default_rng(seed), depth=12)
    file = compile_model(network.model(network.tensors), tmp_path, "cpu", *OPTIONS)[0]
    assert_layers_agree(network, host.run(file, {"x": network.values["x"]}, [ENGINE]))
