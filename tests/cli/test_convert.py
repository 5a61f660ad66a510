"""The promises of `graft convert`: nothing lost, equal bytes, clear errors."""

import ast
import json
import os
import resource
import signal

import numpy as np
import onnx
import pytest
from ultralytics.nn.autobackend import AutoBackend

from helpers.models import identity, one_op, parse
from helpers.product import FORMS, ROOT, SHAPES, convert, graft, refusal, session

DEMO = SHAPES / "shapes.onnx"
MAIN_JOB = ["--dynamic-batch", "--nms", "fused"]


def test_without_options_the_file_is_copied(tmp_path):
    assert convert(DEMO, tmp_path)[0].read_bytes() == DEMO.read_bytes()


@pytest.mark.parametrize("form", FORMS)
def test_equal_input_gives_equal_bytes(tmp_path, form):
    first, second = (convert(DEMO, tmp_path / x, "--dynamic-batch", "--nms", form)[0] for x in "ab")
    assert first.read_bytes() == second.read_bytes()


@pytest.mark.parametrize("opset", [[], ["--opset", 18]])
def test_untouched_fields_survive(tmp_path, opset):
    model = onnx.load(DEMO)
    model.doc_string, model.model_version, model.graph.doc_string = "model", 7, "graph"
    onnx.helper.set_model_props(model, {"author": "us", "stride": "16"})
    conv = next(n for n in model.graph.node if n.op_type == "Conv")
    conv.doc_string = "node"
    conv.metadata_props.add(key="layer", value="first")
    model.graph.input[0].doc_string = "input"
    result = onnx.load(convert(model, tmp_path, *MAIN_JOB, *opset)[0])
    assert (result.doc_string, result.model_version, result.graph.doc_string) == (
        "model",
        7,
        "graph",
    )
    assert result.producer_name == model.producer_name
    assert result.metadata_props[:2] == model.metadata_props[:]
    assert result.graph.input[0].doc_string == "input"
    kept = next(n for n in result.graph.node if n.name == conv.name)
    assert (kept.doc_string, kept.metadata_props) == ("node", conv.metadata_props)
    assert result.opset_import[0].version == (18 if opset else 12)
    onnx.checker.check_model(result, full_check=True)


def test_raising_the_opset_of_an_old_network(tmp_path, rng):
    text = """g (float[1,3,4,4] x, float[6,3,1,1] w, float[4] s, int64[3] t) => (float[1,6,64] y) {
        c = Conv(x, w)\n u = Upsample<mode="nearest">(c, s)
        r = Reshape(u, t)\n k = Clip<min=0.0, max=1.0>(r)
        y = Slice<starts=[0], ends=[6], axes=[1]>(k) }"""
    weights = {
        "w": rng.normal(size=(6, 3, 1, 1)).astype(np.float32),
        "s": np.float32([1, 1, 2, 2]),
        "t": [1, 6, -1],
    }
    path, report = convert(
        parse(text, 9, 3, **weights),
        tmp_path,
        "--dynamic-batch",
        "--head",
        "yolov8",
        "--nms",
        "onnx",
    )
    assert (report["opset"], len(report["inputs"])) == (11, 1)
    onnx.checker.check_model(path, full_check=True)


def test_external_data_is_read_and_the_result_stands_alone(tmp_path, rng):
    (tmp_path / "in").mkdir()
    onnx.save(
        onnx.load(DEMO), tmp_path / "in/m.onnx", save_as_external_data=True, location="m.data"
    )
    path, _ = convert(tmp_path / "in/m.onnx", tmp_path / "out", "--dynamic-batch")
    assert list(path.parent.iterdir()) == [path]
    x = rng.random((1, 3, 192, 192), np.float32)
    np.testing.assert_array_equal(session(path)(x)[0], session(DEMO)(x)[0])


def test_names_are_stored_once_as_python_writes_them(tmp_path):
    names = ["it's", 'say "hi" \\', "猫"]
    (tmp_path / "names.txt").write_text("\n".join(names))
    model = onnx.load(DEMO)
    for value in ("{0: 'old'}", "{0: 'older'}"):
        model.metadata_props.add(key="names", value=value)
    path, _ = convert(model, tmp_path, "--nms", "onnx", "--names", tmp_path / "names.txt")
    stored = [x.value for x in onnx.load(path).metadata_props if x.key == "names"]
    assert stored == [str(dict(enumerate(names)))]
    assert AutoBackend(str(path), verbose=False).names == ast.literal_eval(stored[0])


def test_names_can_be_added_to_a_converted_model_and_are_counted(tmp_path):
    first, _ = convert(DEMO, tmp_path / "a", *MAIN_JOB)
    assert "expected: 3" in refusal(first, tmp_path, "--names", "a,b")
    second, _ = convert(first, tmp_path, "--names", "a,b,c")
    assert onnx.load(second).graph == onnx.load(first).graph


def test_converting_in_place(tmp_path):
    path = tmp_path / "m.onnx"
    path.write_bytes(DEMO.read_bytes())
    graft("convert", path, "-o", path, *MAIN_JOB)
    assert path.read_bytes() == convert(DEMO, tmp_path, *MAIN_JOB)[0].read_bytes()


def test_a_failed_write_leaves_the_old_file(tmp_path):
    def small_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    path = tmp_path / "m.onnx"
    path.write_text("old")
    done = graft("convert", DEMO, "-o", path, status=2, preexec_fn=small_disk)
    assert "File too large" in done.stderr
    assert [x.read_text() for x in tmp_path.iterdir()] == ["old"]


def test_samples_are_used(tmp_path, rng):
    np.savez_compressed(tmp_path / "x.npz", images=rng.random((2, 3, 192, 192)))
    plain = convert(DEMO, tmp_path, *MAIN_JOB)[1]["verification"]
    sampled = convert(
        DEMO, tmp_path, *MAIN_JOB, "--sample", SHAPES / "pictures", tmp_path / "x.npz"
    )[1]
    assert sampled["verification"]["detections"] > plain["detections"] + 20
    np.save(tmp_path / "wrong.npy", np.zeros((192, 192, 3), np.uint8))
    assert "uint8 [192,192,3]" in refusal(
        DEMO, tmp_path, *MAIN_JOB, "--sample", tmp_path / "wrong.npy"
    )
    assert "absent.jpg" in refusal(DEMO, tmp_path, *MAIN_JOB, "--sample", tmp_path / "absent.jpg")


def test_what_was_not_checked_is_said(tmp_path):
    def unchecked(model, *options):
        return " ".join(convert(model, tmp_path, *options)[1]["verification"]["unchecked"])

    assert "turned off" in unchecked(DEMO, *MAIN_JOB, "--no-verify")
    assert "TensorRT's own plugin" in unchecked(DEMO, "--nms", "trt-batched")
    foreign = one_op("Mystery", "vendor", {"x": np.float32(0)}, [np.float32])
    foreign.graph.input[0].type.tensor_type.shape.dim.add(dim_value=1)
    assert "Mystery" in unchecked(foreign, "--names", "a,b")
    assert "Mystery" in refusal(foreign, tmp_path, "--dynamic-batch")


def test_a_batch_that_is_dynamic_in_name_only_is_not_given_nms(tmp_path):
    model = parse("g (float[n,6,8] x) => (float[n,6,8] y) { y = Reshape(x, t) }", t=[1, 6, -1])
    assert "add --dynamic-batch" in refusal(
        model, tmp_path, "--head", "yolov8", "--nms", "onnx", status=1
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--nms", "fast"], "onnx, fused, trt-efficient, trt-batched"),
        (["--nms", ""], "empty"),
        (["--conf", 0.5], "requires --nms"),
        (["--nms", "onnx", "--conf", 25], "--conf is 25"),
        (["--nms", "onnx", "--iou", "nan"], "--iou is nan"),
        (["--nms", "onnx", "--max-det", 0], "--max-det is 0"),
        (["--nms", "trt-batched", "--max-det", 5000], "1 to 4096"),
        (["--nms", "onnx", "--top-k", -1], "--top-k is -1"),
        (["--head", "yolo99"], "no head named 'yolo99'"),
        (["--head-tensor", "z"], "no value 'z'"),
        (["--preprocess", "z"], "no pre-processing named"),
        (["--imgsz", 640], "fixed at 192x192"),
        (["--imgsz", "big"], "--imgsz is 'big'"),
        (["--opset", 99], "opset 99"),
        (["--names", "a,b"], "2 names"),
        (["--ort", "/absent"], "no ONNX Runtime at /absent"),
        (["--ort", ROOT / "LICENSE"], "cannot be loaded"),
    ],
)
def test_bad_options(tmp_path, options, message):
    assert message in refusal(DEMO, tmp_path, *options)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (DEMO.read_bytes()[:5000], "cut short"),
        (b"PK\x03\x04data", "PyTorch"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"\x08\x08", "no graph"),
        (None, "No such file"),
    ],
    ids=lambda x: x if isinstance(x, str) else "",
)
def test_bad_files_give_json_too(tmp_path, content, message):
    path = tmp_path / "bad.onnx"
    if content is not None:
        path.write_bytes(content)
    done = graft("convert", path, "-o", tmp_path / "out.onnx", "--json", status=2)
    assert message in done.stderr
    assert "bad.onnx" in json.loads(done.stdout)["error"]


def test_an_absurd_input_is_refused_quickly(tmp_path):
    assert "limit" in refusal(identity([1, 10**6, 10**6]), tmp_path, "--dynamic-batch")


@pytest.mark.parametrize("name", ["ort-1.17", "ort-newest"])
def test_another_runtime_is_loaded_from_its_wheel(tmp_path, name):
    package = next((ROOT / ".deps" / name).glob("lib/python*/site-packages/onnxruntime"), None)
    if package is None:
        pytest.skip(f"{name} is not installed; `make test` installs it")
    command = ["convert", DEMO, "-o", tmp_path / "m.onnx", *MAIN_JOB]
    if not any(package.glob("capi/libonnxruntime.so*")):  # old wheels hold only a Python module
        done = graft(*command, env=os.environ | {"ONNXRUNTIME_DIR": str(package)}, status=2)
        assert "which ONNXRUNTIME_DIR names" in done.stderr
    else:
        assert "verified" in graft(*command, "--ort", package).stdout
