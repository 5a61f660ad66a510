"""Every command on a Paddle model, its inference.yml, and what is wrong with users' files."""

import json
import shutil

import numpy as np
import onnx
import pytest
from PIL import Image

from helpers.product import ROOT, convert, detect, graft, inspect, refusal, session, verify


@pytest.fixture
def model(tmp_path):
    return shutil.copytree(ROOT / "tests/paddle/sample", tmp_path / "模型 1")


def replace(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def stored(model, folder):
    file, report = convert(model, folder)
    entries = {x.key: x.value for x in onnx.load(file).metadata_props}
    return {key: x if key == "names" else json.loads(x) for key, x in entries.items()}, report[
        "warnings"
    ]


def test_every_command_takes_it(model, tmp_path):
    Image.new("RGB", (50, 20), (40, 220, 90)).save(tmp_path / "green.png")
    file, report = convert(model, tmp_path)
    assert report["verification"]["batch_sizes"] == [1, 2]
    assert report["verification"]["unchecked"] == [
        "agreement with Paddle, which Graft does not run"
    ]
    logits = (np.float32([40, 220, 90]) / 255 - 0.5) / 0.25
    logits = np.exp(np.maximum(logits, logits / 2))
    for path in model, file:
        best = detect(path, tmp_path / "green.png")[0]["classes"][0]
        assert (best["name"], best["score"]) == (
            "green",
            pytest.approx(logits[1] / logits.sum(), 1e-4),
        )
    assert inspect(model, tmp_path)["head"] == "classifier"
    assert verify(model, file)["agree"]
    assert len(json.loads(graft("bench", model, file, "--runs", 2, "--json").stdout)["models"]) == 2


@pytest.mark.parametrize("name", ["", "inference", "inference.json", "inference.pdiparams"])
def test_each_way_to_name_it_gives_the_same_bytes(model, tmp_path, name):
    (model / "config.json").write_text("{}")
    first = convert(ROOT / "tests/paddle/sample", tmp_path)[0].read_bytes()
    assert convert(model / name, tmp_path)[0].read_bytes() == first


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_that_were_saved_on_windows(model, tmp_path, encoding):
    first = convert(model, tmp_path)[0].read_bytes()
    graph = json.loads((model / "inference.json").read_text())
    (model / "inference.json").write_text(json.dumps(graph, indent=1), encoding, newline="\r\n")
    (model / "inference.yml").write_text(
        (model / "inference.yml").read_text(), encoding, newline="\r\n"
    )
    assert convert(model, tmp_path)[0].read_bytes() == first


@pytest.mark.parametrize(
    "options", [("--fp16",), ("--opset", 19), ("--batch", 2), ("--names", "a,b,c")]
)
def test_other_edits_follow_the_import(model, tmp_path, options):
    x = np.random.default_rng(0).standard_normal((2, 3, 16, 32), "float32")
    (expected,) = session(convert(model, tmp_path)[0])(x)
    np.testing.assert_allclose(
        session(convert(model, tmp_path, *options)[0])(x)[0], expected, atol=2e-3
    )


def test_the_configuration_becomes_metadata(model, tmp_path):
    entries, warnings = stored(model, tmp_path)
    assert warnings == []
    assert entries["names"] == "{0: 'red', 1: 'green', 2: 'blue'}"
    assert entries["graft"]["imgsz"] == [16, 32]
    assert entries["graft"]["preprocess"] == {
        "placement": "stretch",
        "interpolation": "opencv-linear",
        "size_rounding": "nearest",
        "crop_rounding": "down",
        "channels": "rgb",
        "pad": [127.5] * 3,
        "mean": [127.5] * 3,
        "std": [63.75] * 3,
    }
    assert entries["graft.shapes"] == {
        "version": 1,
        "inputs": {"x": {"min": [1, 3, 8, 8], "opt": [1, 3, 16, 32], "max": [4, 3, 64, 64]}},
    }
    (model / "inference.yml").unlink()
    assert stored(model, tmp_path) == ({}, [])


@pytest.mark.parametrize(
    ("steps", "size", "expected"),
    [
        (
            "PreProcess: {transform_ops: [ResizeImage: {resize_short: 64}, CropImage: {size: 48}]}",
            [48, 48],
            {"placement": "shortest-edge", "crop": 0.75, "std": [1] * 3},
        ),
        (
            "PreProcess: {transform_ops: [DecodeImage: {img_mode: BGR}, DetLabelEncode: null,"
            " DetResizeForTest: {resize_long: 96}, NormalizeImage: {scale: 0.5, std: [1, 2, 4]}]}",
            [96, 96],
            {"placement": "top-left", "channels": "bgr", "std": [2, 4, 8]},
        ),
        (
            "PreProcess: {transform_ops: [RecResizeImg: {image_shape: [3, 48, 320]}]}",
            [48, 320],
            {"mean": [127.5] * 3, "std": [127.5] * 3},
        ),
        (
            "Preprocess: [{type: Resize, target_size: [64, 96]},"
            " {type: NormalizeImage, norm_type: none, mean: [1, 1, 1]}, {type: Permute}]",
            [64, 96],
            {"placement": "stretch", "mean": [0] * 3, "std": [255] * 3},
        ),
        (
            "Preprocess: [{type: Resize, target_size: 64, keep_ratio: true},"
            " {type: NormalizeImage, is_scale: false, mean: [9, 8, 7]}]",
            [64, 64],
            {"placement": "top-left", "mean": [9, 8, 7], "std": [1] * 3},
        ),
    ],
)
def test_each_family_of_pre_processing(model, tmp_path, steps, size, expected):
    (model / "inference.yml").write_text(steps)
    entries, warnings = stored(model, tmp_path)
    assert (entries["graft"]["imgsz"], warnings) == (size, [])
    assert entries["graft"]["preprocess"].items() >= expected.items()


def test_the_graph_wins_over_the_configuration(model, tmp_path):
    replace(model / "inference.json", "[-1,3,-1,-1]", "[-1,3,24,-1]")
    replace(model / "inference.yml", "        x:", "        img:")
    replace(model / "inference.yml", "green, ", "")
    replace(model / "inference.yml", "ToCHWImage", "Blur")
    entries, warnings = stored(model, tmp_path)
    assert "names" not in entries
    assert entries["graft"]["imgsz"] == [24, 32]
    assert entries["graft.shapes"]["inputs"]["x"]["max"] == [4, 3, 24, 64]
    for part, warning in zip(
        ["step Blur", "the range", "to 16x32", "2 labels"], warnings, strict=True
    ):
        assert part in warning
    assert "paddle-import" in inspect(model, tmp_path)["findings"]


def test_all_unsupported_ops_are_listed_with_their_layers(model, tmp_path):
    for old, new in (
        ("conv2d", "fft_c2c"),
        ("pool2d", "c_allreduce_sum"),
        ("divide", "zeta"),
        ("scale", "zeta"),
    ):
        file = model / "inference.json"
        file.write_text(file.read_text().replace(f'"1.{old}"', f'"1.{new}"'))
    (model / "inference.pdiparams").unlink()
    message = refusal(model, tmp_path)
    assert "pd_op.fft_c2c: there is no converter\n    in /Conv2D/" in message
    assert "pd_op.c_allreduce_sum: it adds up tensors across processes" in message
    assert "in /MaxPool2D/" in message
    assert "pd_op.zeta" in message


LFS = b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n"


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("pdiparams", None, "inference.pdiparams is missing, and the graph has 6 weights"),
        (
            "pdiparams",
            lambda x: x[:-3],
            "is cut short: it ends within weight 6 of 6 ('conv2d_0.w_0')",
        ),
        ("pdiparams", lambda x: x[:36], "holds 1 weights, and the graph has 6"),
        ("pdiparams", lambda x: b"", "holds 0 weights"),
        ("pdiparams", lambda x: x + x[:36], "goes on for 36 bytes after the graph's 6 weights"),
        (
            "pdiparams",
            lambda x: x.replace(b"\x10\x03", b"\x10\x04", 1),
            "does not belong to this graph",
        ),
        ("pdiparams", lambda x: x.replace(b"\x08\x05", b"\x08\x02", 1), "found:    int32 [3]"),
        ("pdiparams", lambda x: b"\x80\x04" + x, "is damaged, or no Paddle weight file"),
        ("pdiparams", lambda x: LFS, "inference.pdiparams is a Git LFS pointer"),
        ("pdiparams", lambda x: b"<!DOCTYPE html>", "is an HTML or XML page"),
        ("json", lambda x: LFS, "inference.json is a Git LFS pointer"),
        ("json", lambda x: x[:900], "is cut short, at 900 bytes"),
        (
            "json",
            lambda x: x.replace(b'"version":4', b'"version":5'),
            "has the format version 5, and this Graft reads up to version 4",
        ),
        ("json", lambda x: b'{"a": 1}', "is JSON text, but not a Paddle graph"),
        ("json", lambda x: x.replace(b'"ops"', b'"opz"'), "is damaged: the key 'ops' is missing"),
        ("json", None, "is a folder with no Paddle model in it"),
        ("yml", lambda x: x + b"a: [", "inference.yml is damaged at line"),
    ],
)
def test_a_damaged_file_is_named(model, tmp_path, name, change, message):
    file = model / f"inference.{name}"
    if change:
        file.write_bytes(change(file.read_bytes()))
    else:
        file.unlink()
    assert message in refusal(model, tmp_path)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("model.pdparams", "is a training checkpoint"),
        ("inference.json.gz", "is compressed with gzip"),
    ],
)
def test_other_files_of_paddle_are_named(model, tmp_path, name, message):
    (model / "inference.json").rename(model / name)
    assert message in refusal(model, tmp_path)
    assert message in refusal(model / name, tmp_path)


def test_a_folder_with_two_models_is_refused(model, tmp_path):
    for extension in "json", "pdiparams":
        shutil.copy(model / f"inference.{extension}", model / f"other.{extension}")
    assert "holds several models: inference.json, other.json" in refusal(model, tmp_path)
