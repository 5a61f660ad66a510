"""The Python functions do what the commands do."""

import dataclasses
import inspect
import json
import pickle
import re

import numpy as np
import onnx
import onnxruntime
import pytest

import onnx_graft
from helpers.installed import BIN, PICTURES, run
from helpers.models import identity, parse
from helpers.product import ROOT, SHAPES

MODEL = SHAPES / "shapes.onnx"
RELU = "g (float[N,4] x) => (float[N,4] y) { a = Relu(x) b = Neg(a) y = Exp(b) }"


def command(*words, status=0):
    return run(BIN / "graft", *words, status=status)


def fields(report):
    found = report if isinstance(report, dict) else dataclasses.asdict(report)
    return {k: v for k, v in found.items() if k not in ("seconds", "model", "output")}


@pytest.mark.parametrize(
    ("name", "keywords", "flags"),
    [
        (
            "convert",
            {
                "dynamic_batch": True,
                "nms": "onnx",
                "conf": 0.5,
                "iou": 0.25,
                "max_det": 7,
                "top_k": 99,
                "agnostic": True,
                "multi_label": True,
                "names": ["a", "b", "ç"],
                "opset": 18,
            },
            "--dynamic-batch --nms onnx --conf .5 --iou .25 --max-det 7 --top-k 99 --agnostic "
            "--multi-label --names a,b,ç --opset 18",
        ),
        (
            "convert",
            {
                "fp16": True,
                "fp16_io": True,
                "keep_fp32": "Sigmoid",
                "tolerance": 0.5,
                "batch": 2,
                "samples": PICTURES,
            },
            f"--fp16 --fp16-io --keep-fp32 Sigmoid --tolerance .5 --batch 2 --sample {PICTURES}",
        ),
        (
            "convert",
            {
                "head": "yolov5",
                "preprocess": "stretch",
                "mean": (1, 2, 3),
                "std": np.float32([4, 5, 6]),
                "imgsz": 192,
                "names": {0: "a", 1: "b", 2: "c"},
                "verify": False,
                "fuse": True,
            },
            "--head yolov5 --preprocess stretch --mean 1,2,3 --std 4,5,6 --imgsz 192 --names a,b,c "
            "--no-verify --fuse",
        ),
        (
            "compile",
            {"disable_ops": ["Sigmoid"], "min_subgraph_size": 4},
            "--disable-op Sigmoid --min-subgraph-size 4",
        ),
        (
            "compile",
            {
                "target": "tensorrt-10",
                "precision": "fp16",
                "workspace": 64,
                "shapes": {"images": (1, 3, 192, 192)},
            },
            "--target tensorrt-10 --precision fp16 --workspace 64 --shape images=1x3x192x192",
        ),
    ],
)
def test_the_same_file_and_report(tmp_path, name, keywords, flags):
    printed = command(name, MODEL, "-o", tmp_path / "a.onnx", "--json", *flags.split()).stdout
    report = getattr(onnx_graft, name)(MODEL, tmp_path / "b.onnx", **keywords)
    assert (tmp_path / "a.onnx").read_bytes() == (tmp_path / "b.onnx").read_bytes()
    assert fields(report) == fields(json.loads(printed))
    assert (report.output, report.model) == (str(tmp_path / "b.onnx"), None)
    assert pickle.loads(pickle.dumps(report)) == report


@pytest.mark.parametrize("name", ["convert", "compile", "inspect", "verify"])
def test_every_option_has_a_keyword(name):
    renamed = {
        "sample": "samples",
        "shape": "shapes",
        "batch-axis": "batch_axes",
        "disable-op": "disable_ops",
        "no-verify": "verify",
    }
    options = set(
        re.findall(r"^ +(?:-\w, +)?--([\w-]+)", command(name, "--help").stdout, re.MULTILINE)
    )
    apart = {"help", "json", "op-library"}  # the last is load_op_library()
    keywords = {renamed.get(x, x.replace("-", "_")) for x in options - apart}
    taken = set(inspect.signature(getattr(onnx_graft, name)).parameters)
    assert keywords == taken - {"model", "first", "second"}


def test_models_in_memory(rng):
    source = onnx.load(MODEL)
    before = source.SerializeToString()
    converted = onnx_graft.convert(source, dynamic_batch=True)
    compiled = onnx_graft.compile(converted.model)
    assert source.SerializeToString() == before
    assert (converted.output, converted.inputs[0].shape) == (None, ["batch", 3, 192, 192])
    assert converted.verification.done
    assert compiled.engines[0].ops["Conv"] > 5

    x = rng.random((2, 3, 192, 192), np.float32)
    fast = onnxruntime.InferenceSession(
        compiled.model.SerializeToString(), onnx_graft.session_options()
    )
    expected = onnxruntime.InferenceSession(MODEL).run(None, {"images": x[1:]})[0]
    np.testing.assert_allclose(fast.run(None, {"images": x})[0][1:], expected, rtol=1e-4, atol=1e-3)
    assert onnx_graft.verify(source, compiled.model, samples=[x[:1], {"images": x[1:]}])
    assert onnx_graft.compile(source, dry_run=True).model is None


def test_inspect_and_paddle():
    report = onnx_graft.inspect(MODEL)
    assert fields(report) == fields(json.loads(command("inspect", MODEL, "--json").stdout))
    findings = {x.id: x for x in onnx_graft.inspect(onnx.load(MODEL)).findings}
    assert (
        findings["fixed-batch"].command
        == "graft convert model.onnx -o model-mended.onnx --dynamic-batch"
    )
    onnx.checker.check_model(onnx_graft.convert(ROOT / "tests/paddle/sample").model)


def test_models_that_differ_are_no_error():
    report = onnx_graft.verify(parse(RELU), parse(RELU.replace("Neg", "Abs")))
    assert not report
    assert "Abs" in report.node or "Neg" in report.node


def test_shape_ranges():
    shapes = {"x": [(1, 4), (2, 4), np.int64([8, 4])]}
    (engine,) = onnx_graft.compile(parse(RELU), target="tensorrt-11", shapes=shapes).engines
    assert dataclasses.astuple(engine.inputs[0].shapes) == ([1, 4], [2, 4], [8, 4])


@pytest.mark.parametrize(
    ("keywords", "flags", "kind"),
    [
        ({"nms": "best"}, "--nms best", onnx_graft.BadInputError),
        ({"names": ["a", "b"]}, "--names a,b", onnx_graft.BadInputError),
        ({"nms": "onnx", "iou": 2}, "--nms onnx --iou 2", onnx_graft.BadInputError),
        ({"ort": "/nowhere"}, "--ort /nowhere", onnx_graft.BadInputError),
        ({"conf": 0}, "--conf 0", onnx_graft.BadInputError),
        (
            {"fp16": True, "tolerance": 1e-12, "fp16_io": True},
            "--fp16 --tolerance 1e-12 --fp16-io",
            onnx_graft.CheckFailedError,
        ),
    ],
)
def test_errors_have_the_commands_words_and_write_nothing(tmp_path, keywords, flags, kind):
    output = tmp_path / "out.onnx"
    output.write_text("mine")
    with pytest.raises(kind) as caught:
        onnx_graft.convert(MODEL, output, **keywords)
    status = 1 if kind is onnx_graft.CheckFailedError else 2
    done = command("convert", MODEL, "-o", output, "--json", *flags.split(), status=status)
    assert done.stderr.startswith(f"error: {caught.value}\n")
    assert caught.value.message == json.loads(done.stdout)["error"]
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
    assert output.read_text() == "mine"


def test_wrong_types_are_named():
    with pytest.raises(TypeError, match="batch cannot be 'two'"):
        onnx_graft.convert(MODEL, batch="two")
    with pytest.raises(TypeError, match="not bytes"):
        onnx_graft.inspect(b"model")
    with pytest.raises(onnx_graft.BadInputError, match=r"^\w* ?\w* ?model\.onnx"):
        onnx_graft.inspect(onnx.ModelProto())


def test_warnings_point_at_the_caller():
    with pytest.warns(onnx_graft.GraftWarning, match="no number of classes") as caught:
        onnx_graft.convert(identity([1, 2, 3, 4, 5]), names=["a"])
    assert caught[0].filename == __file__


def test_given_options_keep_their_entries(detector_file, tmp_path):
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("graft.engine.profile", str(tmp_path / "steps"))
    assert onnx_graft.session_options(onnx_graft.session_options(options)) is options
    session = onnxruntime.InferenceSession(detector_file, options)
    session.run(None, {"images": np.zeros((1, 3, 192, 192), np.float32)})
    del session
    assert "Conv" in (tmp_path / "steps").read_text()


def test_eval(tmp_path):
    data, steps = SHAPES / "labels.json", []
    options = {"classes": ["square"], "iou": 0.5, "preprocess": "stretch", "max_det": 3}
    report = onnx_graft.eval(
        [MODEL, onnx.load(MODEL)], data, progress=lambda *x: steps.append(x), **options
    )
    flags = "--classes square --iou 0.5 --preprocess stretch --max-det 3 --json".split()
    printed = json.loads(command("eval", MODEL, "--data", data, *flags).stdout)
    assert report.models[1].metrics == printed["models"][0]["metrics"]
    assert report.models[1].differences["map50"].high == 0
    assert [x.name for x in report.models[0].classes] == ["square"]
    assert steps[-1] == (8, 8)
    with pytest.raises(ZeroDivisionError):
        onnx_graft.eval(MODEL, data, report=tmp_path / "r.html", progress=lambda *_: 1 / 0)
    assert not (tmp_path / "r.html").exists()
