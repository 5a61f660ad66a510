"""The built product, as the tests call it."""

import json
import os
import pickle
import platform
import re
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort

from helpers import host_worker

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("GRAFT_BUILD", ROOT / "build"))
X86 = platform.machine() == "x86_64"
# The start of the names of the compiler and its tools.
TOOLCHAIN = ROOT / f".deps/build/bin/{platform.machine()}-conda-linux-gnu"
GRAFT = BUILD / "bin/graft"
OPS = BUILD / "lib/libgraft_ops.so"
SANITIZED_OPS = BUILD / "asan/lib/libgraft_ops.so"
SANITIZED = ("sanitized", "emulated-gpu")
# Where the GPU kernels run: on a real one in `make test-cuda`.
GPU_HOST = "ort-cuda/cuda" if os.environ.get("GRAFT_CUDA") else "ort-newest/emulated-gpu"
SHAPES = ROOT / "examples/shapes"
FORMS = ["onnx", "fused", "trt-efficient", "trt-batched"]


def graft(*arguments, status=0, **options):
    command = [GRAFT, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
    assert status in (done.returncode, None), done.stderr
    return done


def save(model, path):
    if isinstance(model, Path):
        return model
    onnx.save(model, path)
    return path


def convert(model, folder, *options):
    """The converted file and the report. `model` is a path or a ModelProto."""
    folder.mkdir(exist_ok=True)
    output = folder / "converted.onnx"
    source = save(model, folder / "source.onnx")
    report = json.loads(graft("convert", source, "-o", output, "--json", *options).stdout)
    return output, report


def refusal(model, folder, *options, status=2):
    """The message of a conversion that must fail and write nothing."""
    output = folder / "refused.onnx"
    done = graft(
        "convert", save(model, folder / "source.onnx"), "-o", output, *options, status=status
    )
    assert not output.exists()
    return done.stderr


def detect(model, *arguments, status=0, **options):
    done = graft("run", model, *arguments, "--json", status=status, **options)
    return [json.loads(line) for line in done.stdout.splitlines()]


def inspect(model, folder):
    """The report, with its findings by id."""
    report = json.loads(graft("inspect", save(model, folder / "source.onnx"), "--json").stdout)
    return report | {"findings": {x["id"]: x for x in report["findings"]}}


def verify(first, second, *options, status=0):
    return json.loads(graft("verify", first, second, "--json", *options, status=status).stdout)


def session(model, with_ops=True):
    """A function from the model's inputs to its outputs."""
    options = ort.SessionOptions()
    options.log_severity_level = 3
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    if with_ops:
        options.register_custom_ops_library(str(OPS))
    loaded = ort.InferenceSession(
        model if isinstance(model, Path) else model.SerializeToString(), options
    )
    names = [x.name for x in loaded.get_inputs()]
    return lambda *inputs: loaded.run(None, dict(zip(names, inputs, strict=True)))


def rows_of(outputs):
    """Each image's detections as [n,6], from the outputs of any form. Checks the padding."""
    if len(outputs) == 1:
        padded = outputs[0]
        counts = (padded[..., 4] > 0).sum(1)
    else:
        counts, boxes, scores, classes, *extras = outputs
        assert counts.dtype == np.int32
        assert counts.shape == (len(boxes), 1)
        counts = counts[:, 0]
        if boxes.shape[2] == 5:
            low, high, *extras = np.split(boxes, [2, 4], 2)
            boxes = np.dstack([(low + high) / 2, high - low])
        padded = np.dstack([boxes, scores, classes.astype(np.float32), *extras])
    padding = np.zeros(padded.shape[2])
    padding[5] = -1 if len(outputs) > 1 and outputs[3].dtype != np.int32 else 0
    assert padded.dtype == np.float32
    for rows, count in zip(padded, counts, strict=True):
        assert (rows[count:] == padding).all()
    return [rows[:count] for rows, count in zip(padded, counts, strict=True)]


class HostError(Exception):
    pass


class Host:
    """An ONNX Runtime in a Python of its own."""

    def __init__(self, python, variant):
        """`variant` is a SIMD target, "sanitized", "emulated-gpu", "cuda" or empty."""
        self.cuda = variant == "cuda"
        self.gpu = self.cuda or variant == "emulated-gpu"
        self.folder = OPS.parent
        settings = {} if self.cuda else {"GRAFT_SIMD": variant}
        if variant in SANITIZED:
            self.folder = SANITIZED_OPS.parent
            needed = subprocess.check_output(["ldd", SANITIZED_OPS], text=True)
            settings = {
                "LD_PRELOAD": " ".join(
                    re.findall(r"=> (\S*lib(?:clang_rt\.asan-\w+|stdc\+\+)\.so\S*)", needed)
                ),
                "ASAN_OPTIONS": "detect_leaks=0:allocator_may_return_null=1",
            }
        if variant == "emulated-gpu":
            settings["GRAFT_EMULATE_GPU"] = "1"
        self.process = subprocess.Popen(
            [python, "-I", host_worker.__file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | settings,
        )

    def run(self, model, feeds, libraries=(OPS,), **entries):
        data = model.read_bytes() if isinstance(model, Path) else model.SerializeToString()
        packed = {name: host_worker.pack(array) for name, array in feeds.items()}
        paths = [str(self.folder / x.name if x.parent == OPS.parent else x) for x in libraries]
        entries = {f"graft.engine.{key}": value for key, value in entries.items()}
        if self.cuda and libraries == (OPS,) and len(onnx.load_from_string(data).graph.node) == 1:
            entries["session.disable_cpu_ep_fallback"] = "1"
        provider = "CUDAExecutionProvider" if self.cuda else "CPUExecutionProvider"
        pickle.dump((paths, data, packed, entries, provider), self.process.stdin)
        self.process.stdin.flush()
        answer = pickle.load(self.process.stdout)
        if isinstance(answer, str):
            raise HostError(answer)
        return [host_worker.unpack(x) for x in answer]

    def close(self):
        self.process.communicate()
        assert self.process.returncode == 0
