"""Compiled models, as the tests make and run them."""

import json
import os
import re
import subprocess
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime as ort

from helpers import cross
from helpers.native_host import cross_host
from helpers.product import BUILD, OPS, ROOT, graft, save

ENGINE = BUILD / "lib/libgraft_engine.so"
TENSORRT = ["tensorrt-8.6", "tensorrt-10", "tensorrt-11"]
RTX = ROOT / ".deps/tensorrt-rtx/bin/python"


def compile_model(model, folder, target, *options):
    """The compiled file and the report. `model` is a path or a ModelProto."""
    output = folder / "compiled.onnx"
    source = save(model, folder / "source.onnx")
    done = graft("compile", source, "-o", output, "--target", target, "--json", *options)
    return output, json.loads(done.stdout)


def compiled(example, folder):
    """Of a case for the CPU engine: the file, the report, feeds, and what ORT makes of them."""
    model, feeds = example.build()
    options = "--min-subgraph-size", 1, "--no-verify"
    file, report = compile_model(model, folder, "cpu", *options)
    return file, report, feeds, engine_session(model, optimise=False)(feeds)


def shape_flag(name, *shapes):
    return "--shape", f"{name}={','.join('x'.join(map(str, x)) for x in shapes)}"


def sample_files(folder, feeds):
    """The option that gives each of these feeds as a file."""
    for number, arrays in enumerate(feeds):
        np.savez(folder / f"sample{number}.npz", **arrays)
    return "--sample", *(folder / f"sample{i}.npz" for i in range(len(feeds)))


def has_engines(model):
    loaded = onnx.load(model) if isinstance(model, Path) else model
    return any(x.domain == "ai.graft.engine" for x in loaded.opset_import)


def engine_session(
    model, provider="cpu", optimise=True, threads=0, libraries=(OPS, ENGINE), **entries
):
    """A function from feeds to the outputs. `entries` are the engines' settings. Threads spin
    only where several are asked for, as they would slow the tests that run beside these.
    With GRAFT_PLATFORM, a model with engines runs there; one without is an oracle, and stays."""
    entries = {f"graft.engine.{k}": x for k, x in (entries | {"provider": provider}).items()}
    entries["session.intra_op.allow_spinning"] = int(threads > 1)
    entries["session.force_spinning_stop"] = 1
    if not optimise:
        entries["graft.engine.optimise"] = 0
    if cross.PLATFORM and has_engines(model):
        variables = {k: x for k, x in os.environ.items() if k.startswith("GRAFT_ENGINE_")}
        return cross_host().session(model, libraries, entries, threads, optimise, variables)
    options = ort.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = threads
    for key, value in entries.items():
        options.add_session_config_entry(key, str(value))
    if not optimise:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    for library in libraries:
        options.register_custom_ops_library(str(library))
    loaded = ort.InferenceSession(
        model if isinstance(model, Path) else model.SerializeToString(), options
    )
    return lambda feeds: loaded.run(None, feeds)


def steps_of(file, feeds, folder, **entries):
    """The method of each step, from the profile."""
    profile = folder / "profile.tsv"
    profile.unlink(missing_ok=True)
    engine_session(file, profile=profile, **entries)(feeds)
    if cross.PLATFORM:
        cross_host().close_unused()
    return [line.split("\t")[1] for line in profile.read_text().splitlines()]


def int8_steps(file, feeds, folder):
    """The number of layers that multiply in 8 bits."""
    return sum(x.startswith(("int8 GEMM", "int8 depthwise")) for x in steps_of(file, feeds, folder))


def assert_within_range(actual, expected, share=1e-4):
    """For the CPU engine: each output is within a share of its largest value."""
    for got, wanted in zip(actual, expected, strict=True):
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        top = np.abs(wanted[np.isfinite(wanted)].astype(float)).max(initial=0)
        np.testing.assert_allclose(got, wanted, 0, share * top if wanted.dtype.kind == "f" else 0)


def engines_of(model):
    """Each Engine node, with its attributes and its subgraph."""
    found = []
    for node in (x for x in model.graph.node if x.domain == "ai.graft.engine"):
        attributes = {x.name: onnx.helper.get_attribute_value(x) for x in node.attribute}
        found.append((node, attributes, onnx.load_from_string(attributes["subgraph"].raw_data)))
    return found


def output_shapes(subgraph):
    """As ONNX has them, with 0 for an open size."""
    outputs = onnx.load(subgraph).graph.output
    return {x.name: [y.dim_value for y in x.type.tensor_type.shape.dim] for x in outputs}


def tensorrt_conditions():
    """From the generated table, by their names."""
    rows = re.findall(r"^\| `([a-z\d-]+)` (.*)", (ROOT / "docs/tensorrt-ops.md").read_text(), re.M)
    cells = {name: [x.strip() for x in rest.split("|")] for name, rest in rows}
    return {name: SimpleNamespace(reason=x[3], rewrite=x[5]) for name, x in cells.items()}


def rejected_by_tensorrt_rtx(folder, report, build=False):
    """What NVIDIA's parser, or its builder, says of each exported subgraph that it does not take.
    None unless `make test-rtx` asks for it."""
    if not os.environ.get("GRAFT_RTX"):
        return None
    engines = [
        x | {"shapes": output_shapes(folder / f"{x['name']}.onnx")} for x in report["engines"]
    ]
    request = json.dumps({"folder": str(folder), "engines": engines, "build": build})
    script = Path(__file__).with_name("rtx_worker.py")
    done = subprocess.run([RTX, "-I", script], input=request, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    # It comes without TensorRT's plugins, which also stand behind some standard ops.
    lacking = re.compile("plugin|Unsupported reduction", re.IGNORECASE)
    return [x for x in json.loads(done.stdout.splitlines()[-1]) if not lacking.search(x)]
