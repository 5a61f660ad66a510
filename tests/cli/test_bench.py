"""What `graft bench` reports. No test here depends on how long anything takes."""

import json

import numpy as np
import pytest

from helpers.models import parse
from helpers.product import SHAPES, convert, graft, save

MODEL = SHAPES / "shapes.onnx"


def bench(*arguments):
    return json.loads(graft("bench", *arguments, "--runs", 5, "--json").stdout)


def test_two_models_with_their_spread_and_nodes(tmp_path):
    fused, _ = convert(MODEL, tmp_path, "--nms", "fused")
    report = bench(MODEL, fused, "--threads", 1, "--sample", SHAPES / "pictures")
    first, second = report["models"]
    assert (report["runs"], report["warnings"]) == (5, [])
    assert [first["model"], second["model"]] == [str(MODEL), str(fused)]
    assert first["speedup"] == 1
    assert second["speedup"] == pytest.approx(first["median_ms"] / second["median_ms"])
    for model in first, second:
        assert 0 < model["min_ms"] <= model["p10_ms"] <= model["median_ms"] <= model["p90_ms"]
        times = [node["median_ms"] for node in model["nodes"]]
        assert times == sorted(times, reverse=True)
        assert sum(node["share"] for node in model["nodes"]) == pytest.approx(1)
    assert [sum(x["op"] == "DetectionNMS" for x in m["nodes"]) for m in (first, second)] == [0, 1]


def test_text_and_the_default_number_of_runs():
    lines = graft("bench", MODEL, "--top", 2).stdout.splitlines()
    assert int(lines[0].split()[0]) >= 10
    assert lines[2].split()[3:] == ["1.00x", str(MODEL)]
    assert lines[-3] == "and by node:"
    assert "by op" not in graft("bench", MODEL, "--runs", 1, "--no-profile").stdout


def test_open_sizes_are_filled_and_unequal_ones_are_pointed_out(tmp_path):
    model = save(
        parse("g (float[n,3,h,w] x) => (float[n,3,h,w] y) { y = Relu(x) }"), tmp_path / "m"
    )
    report = bench(model, "--batch", 3, "--imgsz", "32x48")
    assert report["models"][0]["inputs"][0]["shape"] == [3, 3, 32, 48]
    assert "takes inputs of other sizes" in bench(model, MODEL)["warnings"][0]


def test_the_nodes_of_a_loop_are_listed_once(tmp_path):
    model = parse(
        """g (float[64,64] x) => (float[64,64] y) {
            y = Loop(count, "", x) <
                body = b (int64 i, bool c, float[64,64] s) => (bool d, float[64,64] t) {
                    d = Identity(c)
                    t = Softmax(s)
                }>
        }""",
        count=np.int64(20),
    )
    ops = [x["op"] for x in bench(save(model, tmp_path / "m"))["models"][0]["nodes"]]
    assert (ops.count("Loop"), ops.count("Softmax")) == (1, 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.onnx"], "missing.onnx"),
        (["--batch", 4], "has a fixed batch of 1"),
        (["--imgsz", 32], "is fixed at"),
        (["--runs", -1], "--runs is -1"),
    ],
)
def test_refusals(arguments, message):
    assert message in graft("bench", MODEL, *arguments, status=2).stderr
