"""The Engine op's TensorRT branch, in the mock of ORT's GPU build. NumPy is the oracle."""

import contextlib
import functools
import json
import shutil

import numpy as np
import onnx
import pytest

from helpers.engines import compile_model, engines_of, sample_files, shape_flag
from helpers.mock_gpu import MockHost, environment, events, mock_sdk
from helpers.models import parse
from helpers.product import ROOT, SHAPES, HostError, detect, graft

FALL_BACK = "TensorRT cannot run an engine of this model, so CUDA runs it"
SCALED = """g (float[n,4] x) => (float[n,4] y, float[1,1] top) <float[1] w = {2}> {
    a = Mul(x, w) y = Relu(a) top = ReduceMax(y) }"""
X = np.float32([[1, -2, 3, 0]])


def engine(graph, target="tensorrt-10", precision="fp32", ranges=None):
    """One Engine node, as docs/formats.md describes it, around the whole of `graph`."""
    inner, outer = parse(graph), parse(graph)
    sizes = [x.dim_value for x in inner.graph.input[0].type.tensor_type.shape.dim]
    attributes = {"version": 1, "target": target, "precision": precision, "input_names": "x"}
    for which, shape in zip(["min", "opt", "max"], ranges or [sizes] * 3, strict=True):
        attributes |= {f"{which}_shapes": [len(shape), *shape], f"{which}_values": [0]}
    subgraph = onnx.numpy_helper.from_array(np.frombuffer(inner.SerializeToString(), "uint8"))
    outputs = [x.name for x in inner.graph.output]
    del outer.graph.node[:], outer.graph.initializer[:]
    outer.graph.node.append(
        onnx.helper.make_node(
            "Engine", ["x"], outputs, domain="ai.graft.engine", subgraph=subgraph, **attributes
        )
    )
    outer.opset_import.add(domain="ai.graft.engine", version=1)
    return outer


def scaled(factor=2):
    return engine(SCALED.replace("{2}", f"{{{factor}}}"), ranges=[(1, 4), (2, 4), (9, 4)])


def scaled_outputs(x, factor=2):
    y = np.maximum(factor * x, 0)
    return [y, y.max(keepdims=True)]


# With NonZero refused, the piece after it has an open input, and is built in the first run.
LATE = "g (float[1,4] x) => (int64[2,k] y) { a = Relu(x) n = NonZero(a) y = Neg(n) }"
BUILDS = {
    "at the load": (scaled, {}, scaled_outputs(X)),
    "in a run": (lambda: engine(LATE), {"refuses": "NonZero"}, [-np.array(np.nonzero(X > 0))]),
}


@pytest.fixture(scope="module")
def sdk(tmp_path_factory):
    return mock_sdk(tmp_path_factory.mktemp("mock") / "sdk")


@pytest.fixture(params=BUILDS)
def run_once(request, sdk, tmp_path):
    """Runs a model in a new process on the test's cache, checks the result, and gives the host."""
    model, usual, expected = BUILDS[request.param]

    def run(**settings):
        with MockHost(sdk, tmp_path / "cache", **usual, **settings) as host:
            run.host = host
            np.testing.assert_equal(host.run(model(), {"x": X}), expected)
            np.testing.assert_equal(host.run(None, {"x": X}), expected)
        assert ("the engine is needed in a run" in host.events) == bool(usual)
        return host

    return run


def files_in(folder):
    return sorted(x.name for x in folder.rglob("*") if x.is_file())


@pytest.mark.parametrize("provider", ["cuda", "cpu"])
def test_the_provider_gets_the_profile_and_the_workspace(sdk, tmp_path, provider):
    options = *shape_flag("x", (1, 4), (2, 4), (9, 4)), "--workspace", 3
    file, _ = compile_model(parse(SCALED), tmp_path, "tensorrt-10", *options)
    with MockHost(sdk, provider=provider) as host:
        np.testing.assert_equal(host.run(onnx.load(file), {"x": X}), scaled_outputs(X))
    assert host.options == {
        "device_id": "0",
        "trt_fp16_enable": "0",
        "trt_max_workspace_size": str(3 << 20),
        "trt_profile_min_shapes": "x:1x4",
        "trt_profile_opt_shapes": "x:2x4",
        "trt_profile_max_shapes": "x:9x4",
    }
    assert host.events.count("built") == 1
    assert FALL_BACK not in host.log


@pytest.fixture(scope="module")
def reshaping(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reshaping")
    graph = (
        "g (float[n] x, int64[2] s) => (float[a,b] y) { r = Reshape(x, s) e = Relu(r) y = Neg(e) }"
    )
    feeds = [{"x": np.ones(2 * k, "float32"), "s": np.int64([2, k])} for k in (1, 3, 3, 8)]
    options = *sample_files(folder, feeds), "--min-subgraph-size", 1
    return onnx.load(compile_model(parse(graph), folder, "tensorrt-10", *options)[0])


@pytest.mark.parametrize("version", ["10.9", "10.11"])
def test_shape_tensors_build_whether_or_not_ort_swaps_opt_and_max(sdk, reshaping, version):
    ((_, attributes, _),) = engines_of(reshaping)
    assert attributes["opt_values"] != attributes["max_values"]
    x = np.arange(-4, 12, dtype="float32")
    with MockHost(sdk, tensorrt=version) as host:
        (y,) = host.run(reshaping, {"x": x, "s": np.int64([2, 8])})
        with pytest.raises(HostError, match=r"'s' holds \[4,4\], outside the profile of \[2,1\]"):
            host.run(None, {"x": x, "s": np.int64([4, 4])})
    np.testing.assert_equal(y, -np.maximum(x, 0).reshape(2, 8))
    assert "built" in host.events
    assert FALL_BACK not in host.log


HALF = "h = Cast<to=10>(x) r = Relu(h) y = Cast<to=1>(r)"
KEPT_LAST = "h = Cast<to=10>(x) r = Relu(h) f = Cast<to=1>(r) y = Abs(f)"
MEASURED = "s = Shape(x) h = Cast<to=10>(x) r = Relu(h) e = Reshape(r, s) y = Cast<to=1>(e)"
KEPT_FIRST = "a = Relu(x) h = Cast<to=10>(a) r = Abs(h) y = Cast<to=1>(r)"


@pytest.mark.parametrize(
    ("version", "nodes", "flag", "on_tensorrt"),
    [
        ("8.6", HALF, "1", True),
        ("8.6", MEASURED, "1", True),
        ("8.6", KEPT_LAST, "0", False),
        ("8.6", KEPT_FIRST, "0", False),
        ("10", HALF, "0", True),
        ("10", KEPT_LAST, "0", True),
        ("11", KEPT_FIRST, "0", True),
    ],
)
def test_no_float32_layer_may_run_in_float16(sdk, version, nodes, flag, on_tensorrt):
    graph = f"g (float[1,4] x) => (float[1,4] y) {{ {nodes} }}"
    with MockHost(sdk, tensorrt=version) as host:
        outputs = host.run(engine(graph, f"tensorrt-{version}", "fp16"), {"x": X})
    np.testing.assert_equal(outputs, [np.maximum(X, 0)])
    assert host.options["trt_fp16_enable"] == flag
    assert ("built" in host.events, FALL_BACK not in host.log) == (on_tensorrt, on_tensorrt)


@pytest.mark.parametrize(("version", "flag"), [("8.6", "1"), ("10", None)])
def test_only_a_weakly_typed_network_is_allowed_int8(sdk, version, flag):
    graph = """g (float[1,4] x) => (float[1,4] y) {
        s = Constant<value = float {1}>() z = Constant<value = int8 {0}>()
        q = QuantizeLinear(x, s, z) y = DequantizeLinear(q, s, z) }"""
    with MockHost(sdk, tensorrt=version) as host:
        outputs = host.run(engine(graph, f"tensorrt-{version}", "fp32"), {"x": X})
    np.testing.assert_equal(outputs, [np.round(X)])
    assert host.options.get("trt_int8_enable") == flag


def test_many_threads_and_streams_share_one_session(sdk, tmp_path, rng):
    with MockHost(sdk, tmp_path, threads=8) as host:
        for wave in range(12):
            inputs = [rng.standard_normal((1 + i, 4), "float32") for i in range(8)]
            for i, x in enumerate(inputs):
                host.send(None if wave or i else scaled(), {"x": x})
            for x in inputs:
                np.testing.assert_equal(host.receive(), scaled_outputs(x))
    assert (host.events.count("session on TensorRT"), host.events.count("built")) == (1, 1)


def test_the_nested_session_opens_before_any_run(sdk):
    with MockHost(sdk) as host, pytest.raises(HostError, match="unknown_name"):
        host.run(scaled(), {"unknown_name": X})
    assert host.events.count("session on TensorRT") == 1


def test_an_engine_is_built_once_and_no_copy_stays(run_once, tmp_path):
    assert "built" in run_once().events
    again = run_once()
    assert ("loaded" in again.events, "built" in again.events) == (True, False)
    assert files_in(tmp_path / "cache") == ["engines", "lock", "timings"]


def test_other_weights_get_another_engine_and_share_the_timings(sdk, tmp_path):
    for factor in 2, 3:
        with MockHost(sdk, tmp_path) as host:
            np.testing.assert_equal(host.run(scaled(factor), {"x": X}), scaled_outputs(X, factor))
        assert ("used timings" in host.events) == (factor == 3)


def test_a_damaged_cache_is_rebuilt(run_once, tmp_path, rng):
    run_once()

    def flipped(data):
        place = rng.integers(len(data))
        return data[:place] + bytes([data[place] ^ 1]) + data[place + 1 :]

    for damage in [lambda x: b"", lambda x: x[: len(x) // 2], lambda x: x[:-1], *[flipped] * 3]:
        for file in [*tmp_path.rglob("engines"), *tmp_path.rglob("timings")]:
            file.write_bytes(damage(file.read_bytes()))
        host = run_once()
        assert ("built" in host.events, FALL_BACK in host.log) == (True, False)
    assert "loaded" in run_once().events


def test_the_engine_of_another_gpu_is_rebuilt(run_once):
    run_once()
    host = run_once(gpu="second")
    assert ("built" in host.events, FALL_BACK in host.log) == (True, False)
    assert "loaded" in run_once(gpu="second").events


@pytest.mark.parametrize("file", [".profile", ".engine", ".timing"])
def test_a_kill_while_ort_writes_breaks_nothing(run_once, tmp_path, file):
    with pytest.raises(AssertionError, match="the host has ended"):
        run_once(fault=file)
    assert run_once.host.process.returncode == 9
    assert any(x.endswith(file) for x in files_in(tmp_path))
    host = run_once()
    assert ("built" in host.events, FALL_BACK in host.log) == (True, False)
    assert files_in(tmp_path / "cache") == ["engines", "lock", "timings"]


@pytest.mark.parametrize("when", BUILDS)
def test_processes_share_one_cache(sdk, tmp_path, when):
    model, settings, expected = BUILDS[when]
    start = functools.partial(MockHost, sdk, tmp_path, **settings)
    with contextlib.ExitStack() as stack:
        hosts = [stack.enter_context(start()) for _ in range(4)]
        for host in hosts:
            host.send(model(), {"x": X})
        for host in hosts:
            np.testing.assert_equal(host.receive(), expected)
    assert not any(FALL_BACK in x.log for x in hosts)
    if when == "at the load":
        assert sum(x.events.count("built") for x in hosts) == 1
    with start() as later:
        np.testing.assert_equal(later.run(model(), {"x": X}), expected)
    assert "loaded" in later.events


def test_the_cache_may_be_deleted_but_must_be_writable(sdk, tmp_path):
    with MockHost(sdk, tmp_path / "cache") as host:
        with pytest.raises(HostError, match="outside the profile"):
            host.run(scaled(), {"x": np.ones((10, 4), "float32")})
        shutil.rmtree(tmp_path / "cache")
        np.testing.assert_equal(host.run(None, {"x": X}), scaled_outputs(X))
    (tmp_path / "file").touch()
    with MockHost(sdk, tmp_path / "file") as host, pytest.raises(HostError, match="cannot be made"):
        host.run(scaled(), {"x": X})


@pytest.mark.parametrize("provider", ["cuda", "cpu"])
def test_cuda_takes_over_when_the_build_fails(run_once, provider):
    host = run_once(fault="build", provider=provider)
    assert host.log.count(FALL_BACK) == 1
    assert "the builder has no tactic" in host.log
    assert host.events.count("session on CUDA") == (2 if provider == "cuda" else 1)
    assert "built" in run_once().events


def test_threads_that_fail_together_fall_back_once(sdk, tmp_path):
    model, settings, expected = BUILDS["in a run"]
    with MockHost(sdk, tmp_path, threads=8, fault="build", **settings) as host:
        for i in range(8):
            host.send(None if i else model(), {"x": X})
        for _ in range(8):
            np.testing.assert_equal(host.receive(), expected)
    assert host.log.count(FALL_BACK) == 1


def test_an_inner_input_without_a_profile_falls_back(sdk):
    with MockHost(sdk, refuses="Relu") as host:
        np.testing.assert_equal(host.run(scaled(), {"x": X}), scaled_outputs(X))
    assert "an open input has no profile" in host.log


def test_a_bad_input_is_an_error_and_no_reason_to_leave_tensorrt(sdk, reshaping):
    x = np.ones(6, "float32")
    with MockHost(sdk) as host:
        with pytest.raises(HostError, match="cannot be reshaped"):
            host.run(reshaping, {"x": x, "s": np.int64([2, 4])})
        np.testing.assert_equal(host.run(None, {"x": x, "s": np.int64([2, 3])}), [-np.ones((2, 3))])
    assert host.events.count("session on CUDA") == 1


@pytest.mark.parametrize("refused", ["", "NonZero"])
def test_a_released_file_with_unnamed_sizes_loads(sdk, refused):
    with MockHost(sdk, refuses=refused) as host:
        outputs = host.run(onnx.load(ROOT / "tests/formats/v1-engine.onnx"), {"x": X})
    np.testing.assert_equal(
        outputs, [np.maximum(X, 0), np.array(np.nonzero(X > 0)), X.max(keepdims=True), X < 0]
    )
    assert ("neither value nor name" in host.log) == bool(refused)
    assert ("built" in host.events) == (not refused)


def test_a_missing_tensorrt_fails_the_load(tmp_path):
    cause = "compiled for TensorRT, which does not load: Failed to load .*providers_tensorrt"
    sdk = mock_sdk(tmp_path / "sdk", ["cuda"])
    with MockHost(sdk) as host, pytest.raises(HostError, match=cause):
        host.run(scaled(), {"x": X})
    assert not host.events


@pytest.mark.native
def test_run_and_bench_compile_for_tensorrt_and_report_a_fall_back(sdk, tmp_path):
    model, pictures = tmp_path / "m.onnx", SHAPES / "pictures"
    graft("convert", SHAPES / "shapes.onnx", "-o", model, "--dynamic-batch", "--no-verify")
    asked = "--ort", sdk, "--provider", "tensorrt", "--json"
    run = functools.partial(graft, "run", model, pictures, "--batch", 3, *asked)
    first, second = (run(env=environment(sdk, tmp_path)) for _ in range(2))
    assert "trt_profile_min_shapes=images:1x3x192x192" in events(first.stderr)
    assert "trt_profile_max_shapes=images:3x3x192x192" in events(first.stderr)
    assert [events(x.stderr).count("built") for x in (first, second)] == [1, 0]
    classes = [
        [[x["class"] for x in line["detections"]] for line in lines]
        for lines in (map(json.loads, second.stdout.splitlines()), detect(model, pictures))
    ]
    assert classes[0] == classes[1]

    samples = sample_files(tmp_path, [{"x": np.ones((k, 4), "float32")} for k in (2, 1, 5)])
    onnx.save(parse(SCALED), model)
    failing = environment(sdk, "none", fault="build")
    log = graft("bench", model, "--runs", 3, "--no-profile", *samples, *asked, env=failing).stderr
    assert {"trt_profile_min_shapes=x:1x4", "trt_profile_max_shapes=x:5x4"} <= set(events(log))
    assert f"warning: {FALL_BACK}" in log
