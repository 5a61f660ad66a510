"""--precision bf16: the arithmetic against PyTorch's rounding, the guard, and other CPUs."""

import os
import subprocess
import sys

import numpy as np
import onnx
import pytest
import torch

from helpers import widen
from helpers.engines import ENGINE, assert_within_range, compile_model, engine_session, sample_files
from helpers.models import parse
from helpers.product import SHAPES, graft, save, verify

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
    assert_within_range(host.run(file, {"x": x}, [ENGINE], bf16="force"), expected, 2e-6)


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
    without = os.environ | {"GRAFT_SIMD": "avx2"}
    done = subprocess.run(
        [sys.executable, "-c", script], env=without, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    for log in done.stderr, graft("run", file, SHAPES / "pictures", env=without).stderr:
        assert log.count("which this CPU does not have; it runs in float32") == 1


def test_a_trained_detector(corpus, tmp_path):
    model = widen.from_qdq(onnx.load(corpus / "onnx/yolov8n_qdq_bad_scores.onnx"))
    photos = "--sample", corpus / "images"
    file, report = compile_model(model, tmp_path, "cpu", *BF16, *photos)
    summary = report["bf16"]
    assert summary["error"] <= 0.02 < summary["unguarded_error"]
    assert summary["layers"] >= 10
    assert verify(tmp_path / "source.onnx", file, *photos)["agree"]
