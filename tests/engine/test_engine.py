"""libgraft_engine in ONNX Runtime."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

from helpers.engines import ENGINE, compile_model, engine_session, engines_of, shape_flag
from helpers.models import parse
from helpers.product import ROOT, HostError, graft, save

MODEL = parse("""
    g (float[n,4] x) => (float[n,4] y, int64[2,k] places, float[1,1] top, bool[n,4] flags) {
        y = Relu(x) places = NonZero(y) top = ReduceMax(x) flags = Less(x, y) }""")
RANGE = shape_flag("x", (1, 4), (2, 4), (9, 4))


def expected(x):
    return [np.maximum(x, 0), np.array(np.nonzero(x > 0)), x.max(keepdims=True), x < 0]


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    return compile_model(MODEL, tmp_path_factory.mktemp("engine"), "tensorrt-10", *RANGE)[0]


def test_fixed_open_and_data_dependent_outputs(host, compiled, rng, request):
    """An engine for the CPU that names no back end has a nested session."""
    file = onnx.load(compiled)
    ((_, attributes, _),) = engines_of(file)
    kept = {x: attributes[x] for x in ("version", "precision", "subgraph")}
    del file.graph.node[0].attribute[:]
    for key, value in (kept | {"target": "cpu"}).items():
        file.graph.node[0].attribute.append(onnx.helper.make_attribute(key, value))
    if "ort-1." in request.node.name:
        with pytest.raises(HostError, match="cannot nest a session; from Python, that takes"):
            host.run(file, {}, [ENGINE])
        return
    for x in rng.standard_normal((7, 4), "float32"), -np.ones((1, 4), "float32"):
        np.testing.assert_equal(host.run(file, {"x": x}, [ENGINE]), expected(x))


@pytest.mark.native
def test_an_older_library_outside_python(compiled):
    library = next((ROOT / ".deps/ort-1.19").rglob("libonnxruntime.so.1.*"), None)
    if library is None:
        pytest.skip("ort-1.19 is not installed; `make test` installs it")
    graft("bench", compiled, "--runs", 1, "--ort", library, env={"GRAFT_ENGINE_PROVIDER": "cpu"})


def test_concurrent_runs(compiled, rng):
    run = engine_session(compiled)
    inputs = [rng.standard_normal((1 + i % 9, 4), "float32") for i in range(400)]
    with ThreadPoolExecutor(8) as pool:
        np.testing.assert_equal(
            list(pool.map(lambda x: run({"x": x}), inputs)), [expected(x) for x in inputs]
        )


def test_an_input_outside_the_profile(compiled):
    with pytest.raises(
        Exception, match=r"'x' has the shape \[10,4\], outside the profile of \[1,4\] to \[9,4\]"
    ):
        engine_session(compiled)({"x": np.ones((10, 4), "float32")})


def test_a_missing_tensorrt_is_an_error_with_its_cause(compiled):
    cause = "compiled for TensorRT, which does not load: this build of ONNX Runtime has no TensorRT"
    with pytest.raises(Exception, match=cause):
        engine_session(compiled, "target")
    assert cause in graft("bench", compiled, status=2).stderr
    graft("bench", compiled, "--runs", 1, env={"GRAFT_ENGINE_PROVIDER": "cpu"})
    with pytest.raises(Exception, match="expected cpu or target"):
        engine_session(compiled, "gpu")


def with_external_weight(subgraph):
    model = onnx.load_from_string(subgraph)
    weight = model.graph.initializer.add(name="w", data_type=1, dims=[1], data_location=1)
    weight.external_data.add(key="location", value="README.md")
    weight.external_data.add(key="length", value="4")
    model.graph.node[0].CopyFrom(onnx.helper.make_node("Add", ["x", "w"], ["y"]))
    return model.SerializeToString()


@pytest.mark.parametrize(
    ("key", "change", "in_ort", "in_graft"),
    [
        ("version", lambda _: 3, "format version 3", "use a newer Graft"),
        ("target", lambda _: "abacus", "'abacus' is unknown", None),
        ("min_shapes", lambda _: [9, 1], "'min_shapes' is damaged", None),
        ("input_names", lambda _: "a,b", "1 inputs, and names 2", None),
        ("subgraph", lambda x: x[:40], "(?i)protobuf", "is damaged"),
        (
            "subgraph",
            with_external_weight,
            "(?i)external|/dev/null|engine.dll",
            "its subgraph names a file",
        ),
    ],
)
def test_a_damaged_node_is_refused(compiled, tmp_path, key, change, in_ort, in_graft):
    model = onnx.load(compiled)
    ((node, attributes, _),) = engines_of(model)
    value = change(attributes[key].raw_data if key == "subgraph" else None)
    value = (
        onnx.numpy_helper.from_array(np.frombuffer(value, "uint8")) if key == "subgraph" else value
    )
    next(x for x in node.attribute if x.name == key).CopyFrom(
        onnx.helper.make_attribute(key, value)
    )
    with pytest.raises(Exception, match=in_ort):
        engine_session(model)
    if in_graft:
        assert in_graft in graft("inspect", save(model, tmp_path / "m.onnx"), status=2).stderr


def test_version_1_keeps_working(tmp_path):
    """The file is MODEL for TensorRT 10, and is never regenerated."""
    file, x = ROOT / "tests/formats/v1-engine.onnx", np.float32([[1, -2, 3, 0]])
    np.testing.assert_equal(engine_session(file)({"x": x}), expected(x))
    graft("convert", file, "-o", tmp_path / "plain.onnx", "--lower")
    assert list(onnx.load(tmp_path / "plain.onnx").graph.node) == list(MODEL.graph.node)
