"""--max-drop and --data, for int8, float16 and bfloat16."""

import numpy as np
import onnx
import pytest
import torch
from onnx import helper, numpy_helper
from ultralytics.nn import tasks

from helpers import exports
from helpers.engines import compile_model, engine_session
from helpers.labelled import metrics
from helpers.models import parse
from helpers.product import SHAPES, convert, graft, save
from helpers.quantised import small_classifier

COMMANDS = {
    "int8": ("compile", "--precision", "int8"),
    "bf16": ("compile", "--precision", "bf16"),
    "qdq": ("convert", "--int8"),
    "fp16": ("convert", "--fp16"),
}


def lower(model, folder, kind, *options):
    command, *precision = COMMANDS[kind]
    if command == "convert":
        return convert(model, folder, *precision, *options)
    return compile_model(model, folder, "cpu", *precision, "--min-subgraph-size", 1, *options)


def complaint(model, folder, kind, *options, status):
    command, *precision = COMMANDS[kind]
    files = save(model, folder / "m.onnx"), "-o", folder / "refused.onnx"
    done = graft(command, *files, *precision, *options, status=status)
    assert not (folder / "refused.onnx").exists()
    return done.stderr


def samples_in(folder, array):
    np.save(folder / "samples.npy", array)
    return "--sample", folder / "samples.npy"


def with_fragile_layer(model, place, size):
    """After that convolution, a large pattern is added, and the layer 'fragile' takes it off."""
    model = onnx.shape_inference.infer_shapes(model)
    nodes = list(model.graph.node)
    at = [i for i, x in enumerate(nodes) if x.op_type == "Conv"][place]
    name = nodes[at].output[0]
    info = next(x for x in model.graph.value_info if x.name == name)
    _, channels, *sides = (x.dim_value for x in info.type.tensor_type.shape.dim)
    rng = np.random.default_rng(0)
    pattern = size * rng.standard_normal((1, channels, *sides), "float32")
    unit = np.eye(channels, dtype="float32")[..., None, None]
    for key, value in {"pattern": pattern, "unit": unit}.items():
        model.graph.initializer.append(numpy_helper.from_array(value, key))
    nodes[at].output[0] = "before"
    nodes[at + 1 : at + 1] = [
        helper.make_node("Sub", ["before", "pattern"], ["hidden"], "hide"),
        helper.make_node("Conv", ["hidden", "unit"], ["passed"], "fragile"),
        helper.make_node("Sum", ["passed", "pattern"], [name], "reveal"),
    ]
    model.graph.ClearField("node")
    model.graph.node.extend(nodes)
    return model


@pytest.fixture(scope="module")
def fragile_detector():
    return with_fragile_layer(onnx.load(SHAPES / "shapes.onnx"), 1, 3000)


@pytest.mark.parametrize("kind", COMMANDS)
def test_with_labels_it_holds_the_metric_of_graft_eval(fragile_detector, scenes, tmp_path, kind):
    options = "--sample", scenes.samples, "--data", scenes.data, "--max-drop", 0.02
    file, report = lower(fragile_detector, tmp_path, kind, *options)
    accuracy = report["accuracy"]
    assert (accuracy["metric"], accuracy["samples"], accuracy["max_drop"]) == ("map50_95", 48, 0.02)
    before, after = (
        metrics(x, data=scenes.data)["map50_95"] for x in (SHAPES / "shapes.onnx", file)
    )
    assert accuracy["before"] == pytest.approx(before, abs=2e-3)
    assert after >= before - 0.02
    if kind in ("int8", "qdq"):
        assert accuracy["after"] == pytest.approx(after, abs=1e-4)
        assert report["int8"]["calibration_samples"] == 24
        assert report["int8"]["unguarded_drop"] > 0.1
    summary = report["int8" if kind == "qdq" else kind]
    assert "Conv 'fragile'" in str(summary["kept"])
    assert summary.get("layers", summary.get("nodes")) > 3


def test_without_labels_it_keeps_only_the_layer_that_matters(fragile_detector, scenes, tmp_path):
    file, report = lower(fragile_detector, tmp_path, "int8", "--sample", scenes.samples)
    assert report["int8"]["kept"] == ["Conv 'fragile'"]
    assert report["accuracy"]["drop"] <= 0.01 < report["int8"]["unguarded_drop"]
    assert report["int8"]["speedup"] > 0
    before, after = (
        metrics(x, data=scenes.data)["map50_95"] for x in (SHAPES / "shapes.onnx", file)
    )
    assert after >= before - 0.01


def test_the_report_shows_the_loss_the_gain_and_the_layers(fragile_detector, scenes, tmp_path):
    files = save(fragile_detector, tmp_path / "m.onnx"), "-o", tmp_path / "o.onnx"
    text = graft("compile", *files, "--precision", "int8", "--sample", scenes.samples).stdout
    for part in "Conv 'fragile'", "estimated on 12 samples without labels", "times as fast":
        assert part in text


def test_a_classifier_is_held_by_its_answers(tmp_path, rng):
    model, images = small_classifier(rng, 96)
    last = model.graph.initializer[-2]
    last.CopyFrom(numpy_helper.from_array(30 * numpy_helper.to_array(last), last.name))
    model = exports.with_metadata(with_fragile_layer(model, 1, 4000), task="classify")
    file, report = lower(model, tmp_path, "int8", *samples_in(tmp_path, np.vstack(images[:64])))
    assert (report["accuracy"]["metric"], report["int8"]["kept"]) == ("top1", ["Conv 'fragile'"])
    got, wanted = (
        [engine_session(x)({"images": y})[0].argmax() for y in images[64:]] for x in (file, model)
    )
    assert np.mean(np.equal(got, wanted)) > 0.9


def test_any_other_model_is_held_by_the_variance_that_it_explains(tmp_path, rng):
    weights = {name: rng.standard_normal((8, 8, 1, 1), "float32") for name in "ab"}
    text = (
        "g (float[1,8,6,6] x) => (float[1,8,6,6] y) { p = Conv(x, a) q = Relu(p) y = Conv(q, b) }"
    )
    model, x = parse(text, **weights), rng.standard_normal((16, 8, 6, 6), "float32")
    file, report = lower(model, tmp_path, "int8", *samples_in(tmp_path, x))
    got, wanted = (
        np.vstack([engine_session(m)({"x": y[None]})[0] for y in x[1::2]]) for m in (file, model)
    )
    assert report["accuracy"]["metric"] == "explained_variance"
    assert report["accuracy"]["drop"] == pytest.approx(
        np.mean((got - wanted) ** 2) / wanted.var(), 0.1
    )


@pytest.mark.parametrize(
    ("task", "config", "names"),
    [
        (tasks.SegmentationModel, "yolov8n-seg.yaml", {"map50_95", "mask_map50_95"}),
        (tasks.PoseModel, "yolov8n-pose.yaml", {"map50_95", "pose_map50_95"}),
        (tasks.OBBModel, "yolov8n-obb.yaml", {"map50_95"}),
    ],
)
@pytest.mark.slow
def test_masks_keypoints_and_rotated_boxes(tmp_path, rng, task, config, names):
    torch.manual_seed(0)
    network = exports.calibrated(task(config, nc=2, verbose=False), 64)
    head = network.model[-1]
    for branch in head.cv3:
        branch[-1].bias.data.fill_(-1.2)
    head.export, head.format = True, "onnx"
    kind = {"seg": "segment", "pose": "pose", "obb": "obb"}[config[8:-5]]
    outputs = ["output0", "output1"][: 1 + (kind == "segment")]
    model = exports.export(network.fuse(verbose=False), (64, 64), outputs=outputs)
    model = exports.with_metadata(model, task=kind, names={0: "a", 1: "b"}, kpt_shape=[17, 3])
    samples = samples_in(tmp_path, rng.random((8, 3, 64, 64), "float32"))
    accuracy = lower(model, tmp_path, "int8", *samples, "--max-drop", 0.9)[1]["accuracy"]
    assert accuracy["metric"] in names
    assert 0 < accuracy["drop"] < 0.9


@pytest.mark.parametrize("kind", ["int8", "qdq"])
def test_a_loss_that_cannot_be_held_writes_nothing(tmp_path, rng, kind):
    text = "g (float[1,64] x) => (float[1,64] y) { y = MatMul(x, w) }"
    model = parse(text, w=rng.standard_normal((64, 64), "float32"))
    samples = samples_in(tmp_path, rng.standard_normal((16, 64), "float32"))
    message = complaint(model, tmp_path, kind, *samples, "--max-drop", 1e-7, status=1)
    assert "whichever layers stay in float32" in message
    assert "allow more with --max-drop" in message


def test_samples_that_cannot_tell_write_nothing(scenes, tmp_path):
    model, pictures = SHAPES / "shapes.onnx", sorted(scenes.samples.iterdir())
    side = onnx.load(model).graph.input[0].type.tensor_type.shape.dim[2].dim_value
    blank = samples_in(tmp_path, np.full((16, 3, side, side), 0.5, "float32"))
    for options, message in [
        (("--sample", *pictures[:7]), "8 or more, since half of them calibrate"),
        (blank, "0 objects"),
        (("--sample", *pictures, "--data", SHAPES / "labels.json"), "100 or more"),
    ]:
        assert message in complaint(model, tmp_path, "int8", *options, status=2)


def test_options_that_contradict_each_other(scenes, tmp_path):
    model, files = SHAPES / "shapes.onnx", ("-o", tmp_path / "o.onnx")
    for command in "convert", "compile":
        assert (
            "--max-drop need" in graft(command, model, *files, "--max-drop", 0.1, status=2).stderr
        )
    both = "--sample", scenes.samples, "--data", scenes.data, "--tolerance", 0.1
    assert "one kind or the other" in complaint(model, tmp_path, "fp16", *both, status=2)
