"""The CPU engine as a host uses it: threads, changing shapes, settings and its libraries."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

from helpers.engines import (
    ENGINE,
    assert_within_range,
    compile_model,
    engine_session,
    shape_flag,
    steps_of,
)
from helpers.models import parse
from helpers.product import ROOT, save


def block():
    """A C2f block and an upsampling, on any size."""
    rng = np.random.default_rng(0)
    shapes = {
        "stem": (64, 3, 3, 3),
        "inner": (32, 32, 3, 3),
        "last": (16, 96, 1, 1),
        "up": (16, 2, 3, 3),
    }
    return parse(
        """g (float[n,3,h,w] x) => (float[n,2,?,?] y) {
        a = Conv<pads=[1,1,1,1]>(x, stem) s = Sigmoid(a) b = Mul(a, s)
        p, q = Split<axis=1>(b)
        c = Conv<pads=[1,1,1,1]>(q, inner) t = Sigmoid(c) d = Mul(c, t) e = Add(d, q)
        j = Concat<axis=1>(p, q, e) f = Conv(j, last) y = ConvTranspose<strides=[2,2]>(f, up) }""",
        **{k: np.float32(rng.normal(0, np.prod(x[1:]) ** -0.5, x)) for k, x in shapes.items()},
    )


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    size = shape_flag("x", (1, 3, 32, 32))
    return compile_model(block(), tmp_path_factory.mktemp("block"), "cpu", *size)[0]


def test_activations_residuals_splits_and_joins_take_no_step(compiled, tmp_path, rng):
    def steps(side, **entries):
        feeds = {"x": rng.random((2, 3, side, side), "float32")}
        return [x.split()[0] for x in steps_of(compiled, feeds, tmp_path, **entries)]

    assert steps(40)[:5] == ["copy", "GEMM", "Winograd", "GEMM", "GEMM"]
    # The transposed layer adds up its taps or, with narrow vectors, takes its phases together.
    assert steps(40)[5:] in (["col2im", "copy"], ["copy"] * 5)
    assert steps(2)[2] == steps(40, convolution="direct")[2] == "GEMM"
    assert steps(2, convolution="winograd")[2] == "Winograd"


def test_the_shape_decides_how_a_segmentation_head_runs(tmp_path, rng):
    """Taps in the padding cost the direct way nothing, and the last Resize writes the output."""
    model = parse(
        """g (float[1,64,h,w] x) => (float[1,64,?,?] y) {
        c = Conv<pads=[12,12,12,12], dilations=[12,12]>(x, k)
        r = Resize<mode="linear">(c, "", scales) y = Sigmoid(r) }""",
        k=np.float32(rng.normal(0, 0.05, (64, 64, 3, 3))),
        scales=np.float32([1, 1, 2, 2]),
    )
    file = compile_model(model, tmp_path, "cpu", *shape_flag("x", (1, 64, 9, 9)))[0]
    for side, method in (12, "GEMM"), (96, "Winograd"):
        steps = steps_of(file, {"x": rng.random((1, 64, side, side), "float32")}, tmp_path)
        assert steps == ["copy", method, "copy", "resize, planes"]


@pytest.mark.parametrize("threads", [0, 2, 5])
def test_concurrent_runs_on_more_shapes_than_are_kept(compiled, rng, threads):
    original, run = engine_session(block()), engine_session(compiled, threads=threads)
    feeds = [{"x": rng.random((1 + i % 4, 3, 24, 8 + i % 50), "float32")} for i in range(300)]
    with ThreadPoolExecutor(8) as pool:
        for one, outputs in zip(feeds, pool.map(run, feeds), strict=True):
            assert_within_range(outputs, original(one))


def test_own_kernels_give_the_same_bits_on_any_threads(tmp_path, rng):
    model = block()
    model.graph.node[-1].CopyFrom(onnx.helper.make_node("Softmax", ["f"], ["y"], axis=1))
    model.graph.output[0].type.tensor_type.shape.dim[1].dim_value = 16
    file = compile_model(model, tmp_path, "cpu", "--no-verify", *shape_flag("x", (1, 3, 8, 8)))[0]
    for batch in 1, 3, 8:
        feeds = {"x": rng.random((batch, 3, 61, 47), "float32")}
        first, *others = (engine_session(file, threads=n)(feeds) for n in (1, 0, 2, 5))
        np.testing.assert_equal(others, [first] * 3)


@pytest.mark.parametrize(("threads", "told"), [(2, 40), (6, 2)])
def test_a_pool_of_another_size_than_it_was_told(compiled, rng, monkeypatch, threads, told):
    monkeypatch.setenv("GRAFT_ENGINE_THREADS", str(told))
    run, feeds = engine_session(compiled, threads=threads), {"x": rng.random((1, 3, 50, 60), "f")}
    expected = engine_session(block())(feeds)
    for _ in range(20):
        assert_within_range(run(feeds), expected)


def test_a_feature_pyramid_passes_over_each_map_once(tmp_path, rng):
    """Its first layer takes the picture as it lies."""
    model = parse(
        """g (float[1,3,40,72] x) => (float[1,20,10,18] y) {
        a = Conv<pads=[1,1,1,1], strides=[2,2]>(x, stem) b = Conv<strides=[2,2]>(a, mix)
        g = GlobalMaxPool(a) m = Mul(a, g) e = Add(a, m)
        r = Resize(b, "", scales) s = Add(e, r) t = Relu(s) y = Conv<strides=[2,2]>(t, mix) }""",
        stem=rng.standard_normal((20, 3, 3, 3), "float32"),
        mix=rng.standard_normal((20, 20, 1, 1), "float32"),
        scales=np.float32([1, 1, 2, 2]),
    )
    file, feeds = compile_model(model, tmp_path, "cpu")[0], {"x": rng.random((1, 3, 40, 72), "f")}
    expected = ["NCHW to NHWC", "GEMM", "reduce", "element-wise", "resize", "GEMM", "copy"]
    assert sorted(steps_of(file, feeds, tmp_path)) == sorted(expected)
    assert_within_range(engine_session(file)(feeds), engine_session(model)(feeds), 1e-5)


def test_a_shape_that_does_not_fit_names_the_node(tmp_path, rng):
    model = parse(
        "g (float[n,c,h,w] x) => (float[n,4,?,?] y) { [wide] y = Conv(x, k) }",
        k=rng.random((4, 3, 5, 5), "float32"),
    )
    options = "--min-subgraph-size", 1, *shape_flag("x", (1, 3, 8, 8))
    run = engine_session(compile_model(model, tmp_path, "cpu", *options)[0])
    with pytest.raises(
        Exception, match="Conv 'wide': a window of 5 does not fit an axis of the size 4"
    ):
        run({"x": np.ones((1, 3, 4, 9), "float32")})
    with pytest.raises(Exception, match="its input has 2 channels, and its weights take 3"):
        run({"x": np.ones((1, 2, 9, 9), "float32")})
    assert run({"x": np.ones((1, 3, 9, 9), "float32")})[0].shape == (1, 4, 5, 5)


def test_wrong_settings(compiled, tmp_path):
    with pytest.raises(Exception, match="expected auto, direct, winograd or tiles"):
        engine_session(compiled, convolution="fft")
    with pytest.raises(Exception, match="cannot be written: No such file"):
        engine_session(compiled, profile=tmp_path / "missing/profile.tsv")


@pytest.mark.native
@pytest.mark.parametrize("order", ["torch onnx run", "run onnx torch"])
def test_beside_another_cxx_runtime(compiled, order):
    script = f"""
import numpy, onnxruntime
for name in {order!r}.split() + ["run"]:
    if name != "run":
        __import__(name)
        continue
    options = onnxruntime.SessionOptions()
    options.register_custom_ops_library({str(ENGINE)!r})
    feeds = {{"x": numpy.ones((1, 3, 8, 8), "float32")}}
    total = onnxruntime.InferenceSession({str(compiled)!r}, options).run(None, feeds)[0].sum()
__import__("torch").nn.Conv2d(3, 8, 3)(__import__("torch").ones(4, 3, 64, 64))
print(total)"""
    (expected,) = engine_session(block())({"x": np.ones((1, 3, 8, 8), "float32")})
    total = float(subprocess.check_output([sys.executable, "-c", script]))
    assert total == pytest.approx(expected.sum(), rel=1e-4)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("shape_inputs", [0, 0], "its inputs are not those of its subgraph"),
        ("bf16_nodes", [99], "no node number 99"),
        ("subgraph", onnx.numpy_helper.from_array(np.uint8([58, 9, 1])), "not a valid protobuf"),
    ],
)
def test_a_damaged_node_is_refused(compiled, tmp_path, key, value, message):
    model = onnx.load(compiled)
    node = model.graph.node[0]
    kept = [x for x in node.attribute if x.name != key]
    del node.attribute[:]
    node.attribute.extend([*kept, onnx.helper.make_attribute(key, value)])
    with pytest.raises(Exception, match=message):
        engine_session(save(model, tmp_path / "damaged.onnx"))


def test_version_1_keeps_working(host, rng):
    """The file is block() with bfloat16 layers, and is never regenerated."""
    feeds = {"x": rng.random((2, 3, 20, 28), "float32")}
    file, expected = ROOT / "tests/formats/v1-engine-cpu.onnx", engine_session(block())(feeds)
    assert_within_range(host.run(file, feeds, [ENGINE], bf16="off"), expected)
    assert_within_range(host.run(file, feeds, [ENGINE], bf16="force"), expected, 0.02)


@pytest.mark.parametrize(
    "body",
    [
        "b = Softmax(a) c = Mul(b, a) d = Add(c, a) y = Sub(d, b)",
        "b = Abs(a) c = Mul(b, b) y = Sub(c, x)",
        "b = Abs(a) c = Sub(x, b) y = Mul(c, a)",
        "t = Transpose<perm=[0,1,3,2]>(a) b = Sub(a, t) y = Softmax(b)",
        "m = GlobalAveragePool(a) b = Sub(m, a) c = Max(b, a) y = Softmax(c)",
        "p, q = Split<axis=1>(a) b = Sub(q, p) c = Abs(p) y = Concat<axis=1>(c, b)",
    ],
)
def test_a_step_overwrites_only_what_nothing_reads_again(tmp_path, rng, body):
    model = parse(
        f"g (float[2,6,33,33] x) => (float[2,6,33,33] y) {{ s = Softmax(x) a = Sub(s, x) {body} }}"
    )
    file = compile_model(model, tmp_path, "cpu", "--no-verify")[0]
    feeds = {"x": rng.standard_normal((2, 6, 33, 33), "float32")}
    assert steps_of(file, feeds, tmp_path).count("element-wise") > 1
    assert_within_range(engine_session(file)(feeds), engine_session(model)(feeds), 1e-5)


def test_the_means_of_large_maps(tmp_path, rng):
    """Their pixels part into equal runs, or are a prime number."""
    model = parse(
        """g (float[n,5,h,w] x) => (float[n,?,1,1] y) {
        a = Conv(x, k) p, q = Split<axis=1>(a) y = GlobalAveragePool(q) }""",
        k=rng.standard_normal((74, 5, 1, 1), "float32"),
    )
    file = compile_model(model, tmp_path, "cpu", *shape_flag("x", (1, 5, 8, 8)))[0]
    run = engine_session(file)
    for shape, steps in ((1, 5, 28, 28), 2), ((3, 5, 23, 39), 2), ((2, 5, 1, 997), 1):
        feeds = {"x": rng.random(shape, "float32")}
        assert steps_of(file, feeds, tmp_path).count("reduce") == steps
        assert_within_range(run(feeds), engine_session(model)(feeds), 1e-5)
