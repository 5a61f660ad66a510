"""--precision bf16: the arithmetic against PyTorch's rounding, the guard, and other CPUs."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch

from helpers import widen
from helpers.engines import (
    ENGINE,
    assert_within_range,
    compile_model,
    engine_session,
    sample_files,
    steps_of,
)
from helpers.models import parse
from helpers.product import SHAPES, X86, graft, save, verify

BF16 = "--precision", "bf16", "--min-subgraph-size", 1


def rounded(array):
    return torch.from_numpy(array).bfloat16().float().numpy()


@pytest.mark.parametrize(
    ("op", "shape", "weights"),
    [
        ("Conv<pads=[1,1,1,1]>", (2, 17, 13, 9), (25, 17, 3, 3)),
        ("Conv<strides=[2,1]>", (3, 80, 7, 5), (70, 80, 1, 1)),
        ("Conv<strides=[1,2], pads=[1,2,0,1]>", (2, 19, 30, 21), (40, 19, 1, 1)),
        ("Conv", (2, 18, 23, 23), (30, 18, 1, 1)),
        ("Conv<dilations=[2,2]>", (1, 32, 19, 21), (16, 32, 5, 2)),
        ("Conv<pads=[1,1,1,1]>", (1, 301, 5, 4), (70, 301, 3, 3)),
        ("MatMul", (2, 11, 45), (45, 33)),
    ],
)
def test_inputs_and_weights_are_rounded_and_sums_are_not(host, tmp_path, rng, op, shape, weights):
    x, w = (rng.standard_normal(size, "float32") for size in (shape, weights))
    open_sizes = ",".join("?" * len(shape))
    text = f"g (float{list(shape)} x) => (float[{open_sizes}] y) {{ p = {op}(x, w) y = Relu(p) }}"
    file, report = compile_model(
        parse(text, w=w), tmp_path, "cpu", *BF16, *sample_files(tmp_path, [{"x": x}])
    )
    assert report["bf16"]["layers"] == 1
    expected = engine_session(parse(text, w=rounded(w)))({"x": rounded(x)})
    for way in "auto", "tiles":
        outputs = host.run(file, {"x": x}, [ENGINE], bf16="force", convolution=way)
        assert_within_range(outputs, expected, 2e-6)


@pytest.mark.parametrize("seed", range(int(os.environ.get("GRAFT_SEEDS", 24))))
def test_random_windows_between_slices_and_joins(tmp_path, seed):
    """The layer reads a slice, adds a residual and writes into a Concat. The channels beside its
    slice hold NaN, which must stay out of the padded sums."""
    rng = np.random.default_rng(seed)
    deep = seed % 8 == 0  # its weights exceed the cache
    inputs, outputs = rng.integers(*((300, 400) if deep else (24, 100)), 2)
    taps = np.int64([3, 3]) if deep else rng.choice([1, 1, 2, 3, 3, 5], 2)
    strides, dilations = rng.choice([1, 1, 2, 3], 2), rng.choice([1, 1, 1, 2, 3, 7], 2)
    window = f"strides={strides.tolist()}, dilations={dilations.tolist()}"
    window += f", pads={rng.integers(0, 5, 4).tolist()}"
    text = f"""g (float[n,{inputs + 3},h,w] x) => (float[n,?,?,?] y) {{
        s = Slice(x, one, last, one) p = Conv<{window}>(s, w, bias)
        thin = Slice(x, one, two, one) r = Conv<{window}>(thin, v)
        q = Add(p, r) t = Relu(q) y = Concat<axis=1>(r, t) }}"""
    w, v = (rng.standard_normal((outputs, n, *taps), "float32") for n in (inputs, 1))
    rest = {"one": np.int64([1]), "two": np.int64([2]), "last": np.int64([inputs + 1]), "v": v}
    rest["bias"] = rng.standard_normal(outputs, "float32")

    def feeds(most):
        sizes = (taps - 1) * dilations + rng.integers(1, most, 2)
        x = rng.standard_normal((rng.integers(1, 4), inputs + 3, *sizes), "float32")
        x[:, 1] = rounded(x[:, 1])  # the residual's layer is too thin for bfloat16
        return {"x": x}

    options = *BF16, *sample_files(tmp_path, [feeds(9)]), "--no-verify"
    file, report = compile_model(parse(text, w=w, **rest), tmp_path, "cpu", *options)
    assert report["bf16"]["layers"] == 1
    oracle = engine_session(parse(text, w=rounded(w), **rest))
    runs = [
        engine_session(file, bf16="force", convolution=way, threads=threads)
        for way, threads in [("tiles", 1), ("tiles", 5), ("auto", 2)]
    ]
    for most in 3, 12, 20 if deep else 70:
        one = feeds(most)
        expected = oracle({"x": rounded(one["x"])})
        one["x"][:, [0, -2, -1]] = np.nan
        alone, shared, chosen = (run(one) for run in runs)
        np.testing.assert_array_equal(alone[0], shared[0])
        assert_within_range(alone, expected, 4e-6)
        assert_within_range(chosen, expected, 4e-6)


def test_a_wide_window_with_few_outputs_stays_in_float32_where_that_is_faster(tmp_path, rng):
    feeds = {"x": rng.standard_normal((1, 24, 20, 70), "float32")}
    w = rng.standard_normal((2, 24, 9, 9), "float32")
    text = "g (float[1,24,20,70] x) => (float[1,2,12,62] y) { y = Conv(x, w) }"
    options = *BF16, *sample_files(tmp_path, [feeds])
    file, report = compile_model(parse(text, w=w), tmp_path, "cpu", *options)
    assert report["bf16"]["layers"] == 1
    narrow = engine_session(parse(text, w=rounded(w)))({"x": rounded(feeds["x"])})
    assert_within_range(engine_session(file, bf16="force")(feeds), narrow, 4e-6)
    # AMX's tiles are faster than planes.
    tiles = steps_of(file, feeds, tmp_path) == steps_of(file, feeds, tmp_path, bf16="force")
    assert not tiles or "amx_bf16" in Path("/proc/cpuinfo").read_text()
    expected = narrow if tiles else engine_session(parse(text, w=w))(feeds)
    assert_within_range(engine_session(file)(feeds), expected, 4e-6)


def test_ort_finds_its_own_tiles_as_it_left_them(tmp_path, rng):
    """With AMX, ORT's integer product sets the tiles up and may count on their staying so."""
    text = """g (uint8[64,128] a, float[64,32] x) => (int32[64,64] p, float[64,32] y) {
        p = MatMulInteger(a, b) y = MatMul(x, w) }"""
    b, w = rng.integers(-60, 60, (128, 64), "int8"), rounded(rng.random((32, 32), "float32"))
    a, x = rng.integers(0, 120, (64, 128), "uint8"), rounded(rng.random((64, 32), "float32"))
    options = *BF16, *sample_files(tmp_path, [{"a": a, "x": x}])
    file, report = compile_model(parse(text, b=b, w=w), tmp_path, "cpu", *options)
    assert report["bf16"]["layers"] == 1
    run = engine_session(file, bf16="force", threads=1)
    for _ in range(3):
        p, y = run({"a": a, "x": x})
        np.testing.assert_array_equal(p, a.astype("int32") @ b)
        np.testing.assert_allclose(y, x @ w, rtol=1e-5)


def chain(rng, count=12, fragile=7):
    """One layer's input lies on a large offset, which its weights cancel."""
    weights, nodes = {}, []
    for i in range(count):
        weights[f"w{i}"] = np.linalg.qr(rng.standard_normal((32, 32)))[0].astype("float32")[
            ..., None, None
        ]
        weights[f"b{i}"] = np.full(32, 300 * (i + 1 == fragile), "float32")
        nodes.append(f"[layer{i}] v{i + 1} = Conv(v{i}, w{i}, b{i})")
    weights[f"b{fragile}"] = -300 * weights[f"w{fragile}"].sum((1, 2, 3))
    text = f"g (float[1,32,8,8] v0) => (float[1,32,8,8] v{count}) {{ {' '.join(nodes)} }}"
    return parse(text, **weights)


@pytest.fixture
def guarded(tmp_path, rng):
    model, feeds = chain(rng), [{"v0": rng.standard_normal((1, 32, 8, 8), "float32")} for _ in "ab"]
    return model, feeds, (*BF16, *sample_files(tmp_path, feeds))


def test_the_guard_keeps_the_sensitive_layer_alone(guarded, tmp_path):
    model, feeds, options = guarded
    file, report = compile_model(model, tmp_path, "cpu", *options)
    summary = report["bf16"]
    assert (summary["layers"], summary["kept"]) == (11, ["Conv 'layer7'"])
    assert summary["unguarded_error"] > 0.1
    pairs = [(engine_session(file, bf16="force")(x)[0], engine_session(model)(x)[0]) for x in feeds]
    error = max(np.abs(got - wanted).max() / np.abs(wanted).max() for got, wanted in pairs)
    assert 1e-3 < error < 0.02
    assert summary["error"] == pytest.approx(error, rel=0.01)
    assert verify(save(model, tmp_path / "plain.onnx"), file, *options[4:])["agree"]
    graft("convert", file, "-o", tmp_path / "lowered.onnx", "--lower")


def test_a_tolerance_that_no_layer_meets_and_layers_kept_by_name(guarded, tmp_path):
    model, feeds, options = guarded
    file, report = compile_model(model, tmp_path, "cpu", *options, "--tolerance", 1e-4)
    assert report["bf16"]["layers"] == 0
    assert report["warnings"] == ["no layer uses bfloat16, so the model runs in float32"]
    assert_within_range(
        engine_session(file, bf16="force")(feeds[0]), engine_session(model)(feeds[0])
    )
    report = compile_model(model, tmp_path, "cpu", *options, "--keep-fp32", "layer2,layer7")[1]
    assert report["bf16"]["kept"] == ["Conv 'layer2'", "Conv 'layer7'"]


@pytest.mark.native
def test_wrong_options(guarded, tmp_path):
    model, _, options = guarded
    command = "compile", save(model, tmp_path / "m.onnx"), "-o", tmp_path / "o.onnx"
    for words, message in [
        (BF16, "give pictures or NumPy files with --sample"),
        ((*options, "--target", "tensorrt-10"), "bf16 for the target cpu"),
        ((*options, "--keep-fp32", "nothing"), "'nothing', which is no node"),
    ]:
        assert message in graft(*command, *words, status=2).stderr
    assert not (tmp_path / "o.onnx").exists()


@pytest.mark.native
def test_another_cpu_runs_float32_and_says_so_once(tmp_path):
    source = SHAPES / "shapes.onnx"
    file, report = compile_model(source, tmp_path, "cpu", *BF16, "--sample", SHAPES / "pictures")
    assert report["bf16"]["layers"] > 0
    script = f"""
import numpy, onnxruntime
options = onnxruntime.SessionOptions()
options.register_custom_ops_library({str(ENGINE)!r})
sessions = [onnxruntime.InferenceSession(x, options) for x in {[str(file), str(file), str(source)]}]
(info,) = sessions[0].get_inputs()
feeds = {{info.name: numpy.random.default_rng(0).random(info.shape, "float32")}}
_, got, wanted = (x.run(None, feeds)[0] for x in sessions)
assert abs(got - wanted).max() < 1e-5 * abs(wanted).max()"""
    without = os.environ | {"GRAFT_SIMD": "avx2" if X86 else "baseline"}
    done = subprocess.run(
        [sys.executable, "-c", script], env=without, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    for log in done.stderr, graft("run", file, SHAPES / "pictures", env=without).stderr:
        assert log.count("which this CPU does not have; it runs in float32") == 1


@pytest.mark.slow
def test_a_trained_detector(corpus, tmp_path):
    model = widen.from_qdq(onnx.load(corpus / "onnx/yolov8n_qdq_bad_scores.onnx"))
    photos = "--sample", corpus / "images"
    file, report = compile_model(model, tmp_path, "cpu", *BF16, *photos)
    summary = report["bf16"]
    assert summary["error"] <= 0.02 < summary["unguarded_error"]
    assert summary["layers"] >= 10
    assert verify(tmp_path / "source.onnx", file, *photos)["agree"]
