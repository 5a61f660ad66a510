"""The corpus's models against Paddle Inference. All but one have generated weights."""

import ast
import json
from collections import Counter

import numpy as np
import onnx
import pytest
from PIL import Image, ImageDraw, ImageFont

from helpers import paddle_models
from helpers.engines import (
    TENSORRT,
    compile_model,
    engine_session,
    rejected_by_tensorrt_rtx,
    sample_files,
)
from helpers.paddle_models import SIZES, assert_same_results, feeds_for, predictor, with_weights
from helpers.product import convert, detect, session

CLASSIFIER = "PP-LCNet_x0_25_textline_ori"


def converted(corpus, folder, name, *options):
    model = with_weights(corpus / "paddle" / name, folder / name, SIZES[name][0])
    file, report = convert(model, folder, *options)
    assert (report["warnings"], report["opset"]) == ([], 17)
    return model, file


def compare(name, model, file, sizes):
    oracle, run = predictor(model / "inference.json"), session(file, with_ops=False)
    for size in sizes:
        for batch in 1, 3:
            feeds = feeds_for(model, batch, size, seed=batch)
            expected = oracle(feeds)
            assert_same_results(name, run(*feeds.values()), expected)
        # The pictures must matter, or agreement would show nothing.
        parts = np.array_split(expected[0], 3)
        assert np.abs(parts[0] - parts[2]).max() > 1e-3 * np.abs(expected[0]).max()


@pytest.mark.parametrize("name", SIZES)
@pytest.mark.slow
def test_agrees_with_paddle_inference(corpus, tmp_path, name):
    model, file = converted(corpus, tmp_path, name, "--no-verify")
    onnx.checker.check_model(file, full_check=True)
    ops = Counter(node.op_type for node in onnx.load(file).graph.node)
    assert ops["BatchNormalization"] == ops["Constant"] == ops["Identity"] == 0
    assert ops["Shape"] == 0 or "OCR" not in name
    compare(name, model, file, SIZES[name])


@pytest.mark.parametrize("name", [CLASSIFIER, "PP-LCNet_x1_0_doc_ori"])
def test_a_classifier_at_a_second_size(corpus, tmp_path, name):
    """Their graphs declare one size, but compute any."""

    def open_size(graph):
        (data,) = (x for x in paddle_models.main_block(graph)["ops"] if x["#"] == "1.data")
        data["O"][0]["TT"]["D"][1][2:] = [-1, -1]

    model = with_weights(corpus / "paddle" / name, tmp_path / name, SIZES[name][0])
    paddle_models.edit_graph(model, open_size)
    compare(name, model, convert(model, tmp_path)[0], [(131, 97)])


@pytest.mark.parametrize("name", [*SIZES, "ifelse"])
@pytest.mark.slow
def test_compiles_for_each_target(corpus, tmp_path, name):
    """The original is the converted model, which the test above holds against Paddle."""
    source = corpus / "paddle" / name
    if name == "ifelse":
        model, options = source, ["--min-subgraph-size", 1]
        feeds = [{"0": np.array(i), "1": np.array(2)} for i in range(3)]
    else:
        sizes = SIZES[name]
        model = with_weights(source, tmp_path / name, sizes[0], calibrated=False)
        # With one size, opt is min.
        feeds, options = (
            [feeds_for(model, 1, x) for x in sizes] + [feeds_for(model, 2, sizes[-1])],
            [],
        )
    samples = sample_files(tmp_path, feeds)
    original = engine_session(convert(model, tmp_path, "--no-verify")[0], optimise=False)
    expected = [original(x) for x in feeds]
    for target in ["cpu", *TENSORRT]:
        file, report = compile_model(
            model, tmp_path, target, "--no-verify", *options, *samples, "--export-dir", tmp_path
        )
        if (name, target) == ("ifelse", "cpu"):  # that engine has no If
            assert [x["ops"] for x in report["engines"]] == [{"Equal": 1}]
        else:
            assert sum(x["flops"] for x in report["engines"]) >= 0.8 * report["flops"]
        if "PP-OCR" in name and target != "cpu":
            assert (len(report["engines"]), report["fallbacks"]) == (1, [])
        assert all(x["paddle_op"] for x in report["fallbacks"] if x["op"] != "Identity")
        run = engine_session(file, optimise=False)
        if target == "cpu":
            for one, outputs in zip(feeds, expected, strict=True):
                # Generated weights give a text detector such large logits that the last
                # digits of its input show in its output.
                nudged = {k: np.nextafter(x, 2 * x) for k, x in one.items() if "_det" in name}
                noise = np.abs(original(nudged)[0] - outputs[0]).max() if nudged else 0
                assert_same_results(name, run(one), outputs, 2 * noise)
        else:
            np.testing.assert_equal([run(x) for x in feeds], expected)
            assert not rejected_by_tensorrt_rtx(tmp_path, report, build=target == "tensorrt-11")


def test_both_branches_of_an_if(corpus, tmp_path):
    model = corpus / "paddle/ifelse"
    oracle, run = predictor(model / "model.json"), session(convert(model, tmp_path)[0])
    seen = set()
    for pair in np.ndindex(3, 3):
        feeds = {str(i): np.array(x, "int64") for i, x in enumerate(pair)}
        expected = [x.tolist() for x in oracle(feeds)]
        assert [x.tolist() for x in run(*feeds.values())] == expected
        seen.add(str(expected))
    assert len(seen) > 1


@pytest.mark.parametrize("converting", [False, True])
def test_the_direction_of_a_text_line(corpus, tmp_path, converting):
    line = Image.new("RGB", (420, 48), "white")
    ImageDraw.Draw(line).text(
        (6, 6), "The quick brown fox jumps", "black", ImageFont.load_default(32)
    )
    line.save(tmp_path / "upright.png")
    line.rotate(180).save(tmp_path / "turned.png")
    model = corpus / "paddle" / CLASSIFIER
    model = convert(model, tmp_path)[0] if converting else model
    results = detect(model, tmp_path / "upright.png", tmp_path / "turned.png")
    assert [x["classes"][0]["name"] for x in results] == ["0_degree", "180_degree"]
    assert min(x["classes"][0]["score"] for x in results) > 0.9


def metadata(corpus, folder, name):
    file = converted(corpus, folder, name)[1]
    entries = {x.key: x.value for x in onnx.load(file).metadata_props}
    return file, {
        key: (ast.literal_eval if key == "names" else json.loads)(x) for key, x in entries.items()
    }


def test_the_dictionaries_get_the_classes_that_their_decoders_add(corpus, tmp_path):
    names = metadata(corpus, tmp_path, "PP-OCRv5_mobile_rec")[1]["names"]
    assert (len(names), names[0], names[1], names[18384]) == (18385, "blank", "\u3000", " ")
    names = metadata(corpus, tmp_path, "SLANet")[1]["names"]
    assert (len(names), names[0], names[1], names[49]) == (50, "sos", "<thead>", "eos")


def test_a_layout_detector_runs_on_a_photo(corpus, tmp_path):
    file, stored = metadata(corpus, tmp_path, "PP-DocLayout-S")
    assert stored["graft.shapes"]["inputs"]["scale_factor"]["values"][:2] == [[2, 2], [1, 1]]
    (result,) = detect(file, corpus / "images/coffee.png", "--conf", 0.1)
    assert len(result["detections"]) == 100
    assert {x["name"] for x in result["detections"]} <= set(stored["names"].values())
