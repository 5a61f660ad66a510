"""`graft export-triton`, against tritonclient's schema and in NVIDIA's server."""

import ast
import contextlib
import json
import shutil
import socket
import subprocess
import sys
import sysconfig
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import tritonclient.grpc as client
from google.protobuf import text_format
from PIL import Image
from tritonclient.grpc import model_config_pb2 as schema

import onnx_graft
from helpers.installed import BIN, PICTURES, run
from helpers.models import identity, parse
from helpers.product import ROOT, SHAPES, save

SERVER = ROOT / ".deps/triton/pytriton/tritonserver"
CHAIN = "g (float[N,4] x) => (float[N,4] y) { a = Relu(x) b = Neg(a) y = Exp(b) }"


def export(model, folder, *options, status=0):
    file = save(model, folder / "m.onnx")
    return run(
        BIN / "graft",
        "export-triton",
        file,
        "-o",
        folder / "models",
        "--json",
        *options,
        status=status,
    )


def config_of(model, folder, *options):
    """It also holds the ports against ORT's, as Triton's back end does."""
    home = Path(json.loads(export(model, folder, *options).stdout)["folder"])
    config = text_format.Parse((home / "config.pbtxt").read_text(), schema.ModelConfig())
    assert (config.name, config.backend) == (home.name, "onnxruntime")
    settings = onnxruntime.SessionOptions()
    settings.add_session_config_entry("graft.engine.provider", "cpu")
    for library in config.model_operations.op_library_filename:
        settings.register_custom_ops_library(str(home / "1" / Path(library).name))
    session = onnxruntime.InferenceSession(home / "1/model.onnx", settings)
    ports = [*config.input, *config.output]
    for port, true in zip(ports, session.get_inputs() + session.get_outputs(), strict=True):
        dims = [-1] * (config.max_batch_size > 0) + list(
            port.reshape.shape if port.HasField("reshape") else port.dims
        )
        assert (port.name, dims) == (
            true.name,
            [x if isinstance(x, int) else -1 for x in true.shape] or [1],
        )
    return config


def test_a_compiled_detector(detector_file, tmp_path):
    config = config_of(
        detector_file, tmp_path, "--mount", "/models", "--instances", 2, "--queue-delay", 7
    )
    assert (config.max_batch_size, config.dynamic_batching.max_queue_delay_microseconds) == (8, 7)
    assert [(x.count, x.kind) for x in config.instance_group] == [
        (2, schema.ModelInstanceGroup.KIND_CPU)
    ]
    assert config.model_operations.op_library_filename == [
        f"/models/det/1/libgraft_{x}.so" for x in ("ops", "engine")
    ]
    assert (tmp_path / "models/det/1/libgraft_engine.so").exists()
    assert ast.literal_eval(config.parameters["names"].string_value)[2] == "triangle"
    assert json.loads(config.parameters["graft"].string_value)["preprocess"]["channels"] == "rgb"


def test_a_fixed_batch_is_freed_and_standard_ops_need_no_library(tmp_path):
    config = config_of(SHAPES / "shapes.onnx", tmp_path, "--provider", "tensorrt", "--max-batch", 3)
    assert (config.max_batch_size, list(config.input[0].dims)) == (3, [3, 192, 192])
    assert not config.HasField("model_operations")
    parameters = tensorrt_of(config)
    assert parameters.pop("trt_engine_cache_path").startswith("/tmp/graft-tensorrt-")
    assert parameters == {
        "precision_mode": "FP32",
        "trt_engine_cache_enable": "1",
        "trt_profile_min_shapes": "images:1x3x192x192",
        "trt_profile_opt_shapes": "images:3x3x192x192",
        "trt_profile_max_shapes": "images:3x3x192x192",
    }
    assert warm_up_of(config, tmp_path) == {"images": (3, 192, 192)}
    assert config_of(ROOT / "tests/paddle/sample", tmp_path).name == "sample"


def tensorrt_of(config):
    (accelerator,) = config.optimization.execution_accelerators.gpu_execution_accelerator
    assert accelerator.name == "tensorrt"
    return dict(accelerator.parameters)


def warm_up_of(config, folder):
    """The shape of each float32 input, which its file must fill."""
    (request,) = config.model_warmup
    assert request.batch_size == 1
    files = folder / "models" / config.name / "warmup"
    return {
        name: np.fromfile(files / x.input_data_file, "float32").reshape(x.dims).shape
        for name, x in request.inputs.items()
    }


def test_open_sizes_need_a_range_and_all_inputs_get_the_same_batches(tmp_path):
    model = parse("g (float[N,L] x, float[N,1] k) => (float[N,L] y) { a = Mul(x, k) y = Exp(a) }")
    asked = "--provider", "tensorrt"
    assert "add --shape x=" in export(model, tmp_path, *asked, status=2).stderr
    asked += "--shape", "x=1x2,2x5,4x9"
    assert "batches of 1 to 4" in export(model, tmp_path, *asked, "--max-batch=5", status=2).stderr
    assert "add --provider tensorrt" in export(model, tmp_path, *asked[2:], status=2).stderr
    assert not (tmp_path / "models").exists()
    config = config_of(model, tmp_path, *asked)
    assert config.max_batch_size == 4
    assert [tensorrt_of(config)[f"trt_profile_{x}_shapes"] for x in ("min", "opt", "max")] == [
        "x:1x2,k:1x1",
        "x:2x5,k:2x1",
        "x:4x9,k:4x1",
    ]
    assert warm_up_of(config, tmp_path) == {"x": (5,), "k": (1,)}


def test_other_weights_get_another_cache(tmp_path):
    folders = set()
    for weight in "2", "3":
        graph = f"g (float[2,4] x) => (float[2,4] y) <float w = {{{weight}}}> {{ y = Mul(x, w) }}"
        options = "--name", weight, "--provider=tensorrt", "--cache-dir=/cache", "--max-batch=0"
        config = config_of(parse(graph), tmp_path, *options)
        assert "trt_profile_min_shapes" not in tensorrt_of(config)
        assert warm_up_of(config, tmp_path) == {"x": (2, 4)}
        folders.add(Path(tensorrt_of(config)["trt_engine_cache_path"]))
    assert [x.parent for x in folders] == [Path("/cache")] * 2


def test_a_model_that_tensorrt_would_part_is_served_compiled(tmp_path):
    graph = "g (float[N,2,2] x) => (float[N] y) { a = Relu(x) d = Det(a) y = Exp(d) }"
    config = config_of(parse(graph), tmp_path, "--provider", "tensorrt")
    served = onnx.load(tmp_path / "models/m/1/model.onnx")
    assert [x.op_type for x in served.graph.node] == ["Engine", "Det", "Engine"]
    assert not config.HasField("optimization")
    assert config.model_operations.op_library_filename[1].endswith("libgraft_engine.so")
    assert warm_up_of(config, tmp_path) == {"x": (2, 2)}
    rows = parse(UNBATCHABLE["rows"][0])
    assert (
        "output 'y'" in export(rows, tmp_path, "--name=r", "--provider=tensorrt", status=2).stderr
    )
    config = config_of(rows, tmp_path, "--name=r", "--provider=tensorrt", "--max-batch=0")
    assert (config.HasField("optimization"), len(config.model_warmup)) == (False, 1)


@pytest.mark.parametrize(
    ("dtype", "name"),
    [
        ("float16", "FP16"),
        ("float64", "FP64"),
        ("uint8", "UINT8"),
        ("int64", "INT64"),
        ("bool", "BOOL"),
    ],
)
def test_types_odd_names_and_vectors(tmp_path, dtype, name):
    config = config_of(identity(["N"], dtype, output='a "b"\\\nç'), tmp_path)
    assert config.output[0].data_type == schema.DataType.Value(f"TYPE_{name}")


def test_a_classifier_gets_its_labels(tmp_path):
    graph = """g (float[1,3,8,8] x) => (float[1,3] y) {
        p = GlobalAveragePool(x) f = Flatten(p) y = Softmax(f) }"""
    config = config_of(onnx_graft.convert(parse(graph), names=["r", "g", "b"]).model, tmp_path)
    assert (tmp_path / "models/m" / config.output[0].label_filename).read_text() == "r\ng\nb\n"


def test_tensorrt_engines_bound_the_batch(tmp_path):
    shapes = {"x": [(1, 4), (2, 4), (5, 4)]}
    model = onnx_graft.compile(parse(CHAIN), target="tensorrt-10", shapes=shapes).model
    assert "batches of 1 to 5" in export(model, tmp_path, "--max-batch", 6, status=2).stderr
    config = config_of(model, tmp_path, "--provider", "tensorrt")
    assert (config.max_batch_size, config.instance_group[0].kind) == (
        5,
        schema.ModelInstanceGroup.KIND_GPU,
    )
    assert not config.HasField("optimization")
    assert warm_up_of(config, tmp_path) == {"x": (4,)}


UNBATCHABLE = {
    "rows": (
        "g (float[1,4] x) => (int64[K,2] y) { n = NonZero(x) y = Transpose(n) }",
        "output 'y'",
    ),
    "one row by chance": (
        """g (float[N,2] x) => (float[K,2] y) {
            m = ReduceMax<axes=[1], keepdims=0>(x) c = Cast<to=9>(m) y = Compress<axis=0>(x, c)
        }""",
        "output 'y'",
    ),
    "second axis": ("g (float[N,4] x) => (float[4,N] y) { y = Transpose(x) }", "output 'y'"),
    "shared input": (
        "g (float[N,4] x, float[4] w) => (float[N,4] y) { y = Mul(x, w) }",
        "input 'w'",
    ),
}


@pytest.mark.parametrize("name", UNBATCHABLE)
def test_what_triton_would_part_wrongly_is_refused(tmp_path, name):
    graph, culprit = UNBATCHABLE[name]
    error = export(parse(graph), tmp_path, status=2).stderr
    assert culprit in error
    assert "--max-batch 0" in error
    assert not (tmp_path / "models").exists()
    assert not config_of(parse(graph), tmp_path, "--max-batch", 0).HasField("dynamic_batching")


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (CHAIN.replace("N,", "1,"), "compiled for a batch of 1"),
        (CHAIN.replace("Neg", "Softmax<axis=0>"), "in name only"),
    ],
)
def test_engines_without_a_true_batch_are_refused(tmp_path, graph, message):
    onnx_graft.compile(
        parse(graph),
        tmp_path / "m.onnx",
        target="tensorrt-10",
        shapes={"x": (1, 4)} if "[1," in graph else {"x": [(1, 4), (2, 4), (8, 4)]},
    )
    assert message in export(onnx.load(tmp_path / "m.onnx"), tmp_path, status=2).stderr


def test_bad_options_and_taken_names_change_nothing(tmp_path):
    export(parse(CHAIN), tmp_path)
    (tmp_path / "models/m/config.pbtxt").write_text("mine")
    before = sorted((tmp_path / "models").rglob("*"))
    assert "exists already" in export(parse(CHAIN), tmp_path, status=2).stderr
    for option in [
        "--name=../x",
        "--max-batch=-1",
        "--instances=0",
        "--mount=models",
        "--provider=rocm",
    ]:
        assert "expected:" in export(parse(CHAIN), tmp_path, option, status=2).stderr
    assert sorted((tmp_path / "models").rglob("*")) == before
    assert (tmp_path / "models/m/config.pbtxt").read_text() == "mine"


@contextlib.contextmanager
def serving(folder):
    """The server, on loopback, with our stand-in under the name of ORT's back end."""
    stub = (
        SERVER
        / "python_backend_stubs"
        / sysconfig.get_python_version()
        / "triton_python_backend_stub"
    )
    libraries = Path(sysconfig.get_config_var("LIBDIR"))
    if not stub.exists() or not any(libraries.glob("libpython3.*.so.1.0")):
        pytest.skip("the server needs a shared libpython, up to 3.13")
    shutil.copytree(SERVER / "backends", folder / "backends")
    shutil.copy(stub, folder / "backends/python")
    (folder / "backends/onnxruntime").mkdir()
    shutil.copy(ROOT / "tests/helpers/triton_backend.py", folder / "backends/onnxruntime/model.py")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [
        SERVER / "bin/tritonserver",
        "--model-repository=models",
        f"--backend-directory={folder}/backends",
        "--allow-http=0",
        "--allow-metrics=0",
        "--grpc-address=127.0.0.1",
        f"--grpc-port={port}",
    ]
    settings = {
        "PATH": f"{BIN}:/usr/bin:/bin",
        "PYTHONHOME": sys.base_prefix,
        "PYTHONPATH": sysconfig.get_path("purelib"),
        "ORT_DISABLE_TELEMETRY": "1",
        "LD_LIBRARY_PATH": f"{libraries}:{SERVER.parents[1]}/nvidia_pytriton.libs",
    }
    with subprocess.Popen(command, cwd=folder, env=settings) as server:
        try:
            connection = client.InferenceServerClient(f"127.0.0.1:{port}")
            for _ in range(1200):
                assert server.poll() is None
                with contextlib.suppress(client.InferenceServerException):
                    if connection.is_server_ready():
                        break
                time.sleep(0.1)
            yield connection
        finally:
            server.terminate()


def counts_of(server, requests):
    """Inferences and executions, once it has counted that many requests. The server answers first,
    then counts each request, and then their batch."""
    for _ in range(1200):
        (counts,) = server.get_inference_statistics("det").model_stats
        if sum(x.batch_size * x.compute_infer.count for x in counts.batch_stats) >= requests:
            break
        time.sleep(0.1)
    return counts.inference_count, counts.execution_count


def test_the_server_joins_requests_and_each_gets_its_own_answer(detector_file, tmp_path):
    export(detector_file, tmp_path, "--queue-delay", 20_000_000)
    # The server is ready only once this one's warm-up has run. It has no GPU.
    export(parse(CHAIN), tmp_path, "--provider", "tensorrt")
    warmed = tmp_path / "models/m/config.pbtxt"
    warmed.write_text(warmed.read_text().replace("KIND_GPU", "KIND_CPU"))
    pictures = [Image.open(x).resize((192, 192)) for x in sorted(PICTURES.iterdir())]
    inputs = [np.float32(x).transpose(2, 0, 1)[None].copy() / 255 for x in pictures]
    with serving(tmp_path) as server, ThreadPoolExecutor(len(inputs)) as pool:

        def ask(x):
            request = client.InferInput("images", x.shape, "FP32").set_data_from_numpy(x)
            return server.infer("det", [request], client_timeout=120).as_numpy("detections")

        assert server.is_model_ready("m")
        answers = list(pool.map(ask, inputs))
        assert counts_of(server, len(inputs)) == (8, 1)
    alone = onnxruntime.InferenceSession(detector_file, onnx_graft.session_options())
    for x, answer in zip(inputs, answers, strict=True):
        assert answer[0, 0, 4] > 0.5
        np.testing.assert_allclose(answer, alone.run(None, {"images": x})[0], atol=1e-3)
