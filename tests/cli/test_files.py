"""Models as people have them, and files that are none."""

import io
import pickle
import struct

import numpy as np
import onnx
import pytest
import torch
from onnx import TensorProto

from helpers.batches import assert_as_alone
from helpers.models import identity, parse
from helpers.product import SHAPES, convert, graft, inspect, save, verify

DEMO = SHAPES / "shapes.onnx"


def checkpoint(**options):
    buffer = io.BytesIO()
    torch.save({"weight": torch.ones(3)}, buffer, **options)
    return buffer.getvalue()


def with_weight(**fields):
    model = identity([1, 4])
    model.graph.initializer.append(TensorProto(name="w", data_type=TensorProto.FLOAT, **fields))
    return model.SerializeToString()


def external(location):
    entry = onnx.StringStringEntryProto(key="location", value=location)
    return with_weight(dims=[1], data_location=TensorProto.EXTERNAL, external_data=[entry])


NO_MODELS = {
    "empty": (lambda: b"", "the file is empty"),
    "cut": (lambda: DEMO.read_bytes()[:100_000], "cut short, at 100000 of"),
    "lfs": (
        lambda: b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n",
        "Git LFS pointer",
    ),
    "html": (lambda: b"\n\n<!DOCTYPE html>\n<html><body>Sign in</body></html>", "HTML"),
    "pt": (checkpoint, "PyTorch checkpoints"),
    "old pt": (lambda: checkpoint(_use_new_zipfile_serialization=False), "PyTorch checkpoints"),
    "pickle": (lambda: pickle.dumps([1], 4), "pickle"),
    "engine": (lambda: b"ftrt" + bytes(range(256)), "TensorRT engine"),
    "ultralytics engine": (
        lambda: struct.pack("<i", 20) + b'{"description": "x"}ftrt',
        "TensorRT engine",
    ),
    "picture": (lambda: (SHAPES / "pictures/scene1.jpg").read_bytes(), "JPEG picture"),
    "cycle": (
        lambda: parse(
            "g (float[1] x) => (float[1] y) { a = Add(x, y)\n y = Neg(a) }"
        ).SerializeToString(),
        "cycle",
    ),
    "dims": (lambda: with_weight(dims=[1 << 20, 1 << 20], raw_data=bytes(8)), "holds 8 bytes"),
    "outside": (lambda: external("../secret.bin"), "outside the model's folder"),
    "missing weights": (lambda: external("absent.bin"), "is missing"),
}


@pytest.mark.parametrize("case", NO_MODELS)
def test_what_is_no_model_is_named_and_nothing_is_lost(tmp_path, case):
    make, cause = NO_MODELS[case]
    (tmp_path / "secret.bin").write_bytes(bytes(4))
    (tmp_path / "in").mkdir()
    model, output = tmp_path / "in/model.onnx", tmp_path / "out.onnx"
    model.write_bytes(make())
    output.write_bytes(b"old")
    for command in (
        ["convert", model, "-o", output, "--fp16"],
        ["inspect", model],
        ["verify", DEMO, model],
        ["run", model, DEMO],
    ):
        assert cause in graft(*command, status=2).stderr
    assert output.read_bytes() == b"old"


def test_a_large_cut_file_is_refused_unread(tmp_path):
    """Its graph claims 2 GB, of which half is there, as a hole."""
    with (tmp_path / "cut.onnx").open("wb") as file:
        file.write(b"\x08\x08\x3a\x80\x80\x80\xf0\x07")
        file.truncate(1 << 30)
    assert "cut short" in graft("inspect", tmp_path / "cut.onnx", status=2).stderr


@pytest.mark.parametrize("opset", [7, 8, 9, 10, 11, 13, 18, 21, 23])
def test_every_opset_with_unnamed_unsorted_nodes_and_weights_as_inputs(tmp_path, rng, opset):
    text = """g (float[1,3,8,8] x, float[8,3,2,2] w, int64[3] t, float[1,8,1] token)
        => (float[1,8,17] y) {
        y = Sigmoid(c)\n c = Concat<axis=2>(token, b)
        b = Reshape(a, t)\n a = Conv<strides=[2,2]>(x, w) }"""
    weights = {
        "w": rng.random((8, 3, 2, 2), np.float32),
        "t": [1, 8, -1],
        "token": np.ones((1, 8, 1), np.float32),
    }
    original = parse(text, opset, 3 if opset < 9 else 10, **weights)
    folder = tmp_path / "我的 模型"
    path, _ = convert(original, folder, "--dynamic-batch", "--fp16")
    onnx.checker.check_model(path, full_check=True)
    assert_as_alone(original, path, rng.random((3, 3, 8, 8), np.float32), tolerance=5e-3)
    assert verify(folder / "source.onnx", path)["agree"]
    _, report = convert(original, folder, "--dynamic-batch", "--nms", "onnx", "--head", "yolov8")
    assert report["opset"] == max(opset, 11)


def test_external_data_in_place(tmp_path):
    path = tmp_path / "模型 1.onnx"
    onnx.save(onnx.load(DEMO), path, save_as_external_data=True, location="权重 1.bin")
    assert inspect(path, tmp_path)["bytes"] == pytest.approx(DEMO.stat().st_size, rel=0.02)
    graft("convert", path, "-o", path, "--dynamic-batch", "--fp16")
    (tmp_path / "权重 1.bin").unlink()
    assert verify(DEMO, path)["agree"]


@pytest.mark.slow
def test_a_model_over_two_gigabytes(tmp_path, rng):
    """Its weights are holes, but for the first row of each."""
    rows, count = 1 << 16, 9
    lines = [f"p{i} = Gather(w{i}, first)" for i in range(count)]
    names = ", ".join(f"p{i}" for i in range(count))
    body = "\n".join([*lines, f"s = Sum(x, {names})", "y = Reshape(s, t)"])
    text = f"g (float[1,1024] x) => (float[1,2,512] y) {{ {body} }}"
    model = parse(text, first=0, t=[1, 2, -1])
    with (tmp_path / "big.bin").open("wb") as file:
        for i in range(count):
            entries = {"location": "big.bin", "offset": str(file.seek(i * rows * 4096))}
            file.write(rng.random(1024, np.float32).tobytes())
            model.graph.initializer.add(
                name=f"w{i}",
                data_type=TensorProto.FLOAT,
                dims=[rows, 1024],
                data_location=TensorProto.EXTERNAL,
                external_data=[{"key": k, "value": v} for k, v in entries.items()],
            )
        file.truncate(count * rows * 4096)
    source = save(model, tmp_path / "big.onnx")
    graft("convert", source, "-o", tmp_path / "out.onnx", "--dynamic-batch", "--no-verify")
    (weights,) = tmp_path.glob("weights-*.data")
    try:
        assert weights.stat().st_size > 1 << 31
        assert_as_alone(source, tmp_path / "out.onnx", rng.random((3, 1024), np.float32))
    finally:
        weights.unlink()
