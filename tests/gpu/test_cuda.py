"""Whole models and commands with ORT's CUDA provider. The CPU provider is the oracle."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime as ort
import pytest

from helpers.engines import ENGINE, assert_within_range, compile_model, shape_flag
from helpers.models import identity, parse, random_head
from helpers.product import FORMS, GRAFT, OPS, SHAPES, convert, detect, graft, rows_of, session

pytestmark = pytest.mark.cuda

PACKAGE = Path(ort.__file__).parent
ON_CUDA = "--ort", PACKAGE, "--provider", "cuda"


@pytest.fixture(scope="module", autouse=True)
def nvidia_libraries():
    ort.preload_dlls()
    folders = [*PACKAGE.parent.glob("nvidia/*/lib"), os.environ.get("LD_LIBRARY_PATH", "")]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LD_LIBRARY_PATH", os.pathsep.join(map(str, folders)))
        yield


def cuda_session(file, **provider_options):
    options = ort.SessionOptions()
    options.log_severity_level = 3
    for library in OPS, ENGINE:
        options.register_custom_ops_library(str(library))
    providers = [("CUDAExecutionProvider", provider_options)]
    loaded = ort.InferenceSession(file, options, providers, enable_fallback=False)
    assert loaded.get_providers()[0] == "CUDAExecutionProvider"
    return loaded


def test_the_doctor_runs_the_provider():
    done = subprocess.run([GRAFT, "doctor", "--json", "--ort", PACKAGE], capture_output=True)
    report = json.loads(done.stdout)
    assert next(x for x in report["providers"] if x["name"] == "cuda")["ran"]
    assert "ops-on-cpu" not in [x["id"] for x in report["findings"]]


@pytest.mark.parametrize("precision", [(), ("--fp16",)])
@pytest.mark.parametrize("form", FORMS)
def test_a_detector_finds_what_it_does_on_the_cpu(tmp_path, form, precision):
    options = "--dynamic-batch", "--nms", form, "--conf", 0.5, *precision
    file, _ = convert(SHAPES / "shapes.onnx", tmp_path, *options)
    expected = detect(file, SHAPES / "pictures")
    found = detect(file, SHAPES / "pictures", "--batch", 3, *ON_CUDA)
    for ours, theirs in zip(found, expected, strict=True):
        rows = [
            sorted([x["class"], *x["box"], 100 * x["score"]] for x in one["detections"])
            for one in (ours, theirs)
        ]
        assert rows[1]
        np.testing.assert_allclose(*rows, atol=1 if precision else 0.2)  # TF32 is ORT's default


@pytest.mark.parametrize("form", FORMS)
def test_concurrent_runs_of_nms(tmp_path, rng, form):
    file, _ = convert(identity(["n", 9, 3000]), tmp_path, "--head", "yolov8", "--nms", form)
    heads = [random_head(rng, "yolov8", 1 + i % 4, 3000, 5) for i in range(200)]
    loaded, on_cpu = cuda_session(file), session(file)
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda x: loaded.run(None, {"x": x}), heads))
    for head, outputs in zip(heads, results, strict=True):
        for found, wanted in zip(rows_of(outputs), rows_of(on_cpu(head)), strict=True):
            if form == "onnx":  # ORT's TopK on CUDA has its own order for equal scores
                found, wanted = (x[np.lexsort([x[:, 0], -x[:, 4]])] for x in (found, wanted))
            np.testing.assert_allclose(found, wanted, 1e-6, 1e-4)


@pytest.mark.parametrize("one_stream", [0, 1])
def test_concurrent_runs_of_engines_between_other_nodes(tmp_path, rng, one_stream):
    """Without one stream for all, each run may get its own, and so a nested session."""
    model = parse(
        """g (float[n,16,64,64] x) => (float[n,16,64,64] y, float[n,16,1,1] means) {
            a = LRN<size=3>(x) b = Conv(a, w) c = Relu(b) d = Add(c, a) means = GlobalAveragePool(d)
            e = LRN<size=3>(d) f = Conv(e, w) g = Sigmoid(f) h = Mul(f, g) y = LRN<size=3>(h) }""",
        w=rng.standard_normal((16, 16, 1, 1), "float32") / 4,
    )
    options = "--min-subgraph-size", 1, *shape_flag("x", (2, 16, 64, 64))
    file, report = compile_model(model, tmp_path, "cpu", *options)
    assert len(report["engines"]) == 2
    loaded = cuda_session(file, use_ep_level_unified_stream=one_stream, use_tf32=0)
    inputs = [rng.standard_normal((1 + i % 5, 16, 64, 64), "float32") for i in range(200)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda x: loaded.run(None, {"x": x}), inputs))
    on_cpu = session(model)
    for x, outputs in zip(inputs, results, strict=True):
        assert_within_range(outputs, on_cpu(x), 2e-3)  # a nested session has ORT's default, TF32


def test_a_new_op(tmp_path):
    graft("new-op", "SoftClip", cwd=tmp_path)
    settings = "DEVICES=cpu;cuda", "PROVIDER=CUDAExecutionProvider", f"PYTHON={sys.executable}"
    done = subprocess.run(
        ["make", "-C", tmp_path / "SoftClip", "test", *settings], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "test_agrees_with_numpy" in done.stderr
