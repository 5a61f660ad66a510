"""Public models of Paddle 1 and 2 against Paddle Inference, and the ways to store their weights."""

import shutil

import numpy as np
import onnx
import pytest

from helpers.paddle_models import generated, predictor, write_weights
from helpers.pages import page
from helpers.product import ROOT, convert, refusal, session
from legacy_harness import ops_in, parsed

SIZES = {
    "ppocrv3_det": [(96, 160), (224, 128)],
    "ppocr_v2_cls": [(48, 192), (32, 100)],
    "ppocrv3_rec": [(48, 160), (48, 411)],
    "slanet": [(64, 448), (225, 130)],
    "crnn_lstm": [(32, 100)],
    "ppyoloe_l": [(640, 640)],
    "cloudseg": [(64, 96), (128, 64)],
    "mnist_mlp": [(28, 28)],
    "paddle det": [(96, 160), (224, 128)],
    "paddle rec": [(48, 160), (48, 411)],
    "paddle cls": [(48, 192)],
}
SAMPLE = ROOT / "tests/paddle/legacy_sample"
DENSE_TENSOR = 7


def graph_in(folder):
    return next(x for x in folder.iterdir() if x.suffix == ".pdmodel" or x.name == "__model__")


def weights_for(desc):
    """By the rules for the ops of Paddle 3 that these become."""
    names = {"batch_norm": "batch_norm_", "matmul_v2": "matmul", "mul": "matmul"}
    names |= {"hard_swish": "hardswish", "elementwise_mul": "multiply"}
    places = {"Filter": 1, "Y": 1, "Mean": 1, "Variance": 2, "Scale": 3, "Bias": 4}
    users = {}
    for op in reversed(ops_in(desc)):
        for slot in op.inputs if op.type != "while" else []:
            is_gain = slot.parameter == "Scale"
            user = "layer_norm" if is_gain else names.get(op.type, op.type)
            place = 1 if is_gain else places.get(slot.parameter, 0)
            users |= dict.fromkeys(slot.arguments, (f"1.{user}", place))
    rng = np.random.default_rng(0)
    kinds = {user for user, _ in users.values()}
    # Recurrence amplifies rounding, unless its gates get a small signal.
    if "1.rnn" in kinds:
        kinds.remove("1.hardswish")
    users |= {x: ("1.conv2d", 1) for x in users if "_cell_" in x and ".w_" in x}
    return {
        x.name: generated(
            rng, list(x.type.dense_tensor.tensor.dims), *users.get(x.name, (None, 0)), kinds
        ).astype("float32")
        for block in desc.blocks
        for x in block.vars
        if x.persistable and x.type.type == DENSE_TENSOR
    }


def feeds_for(inputs, batch, size, rng):
    feeds = {}
    for name, shape in ((x["name"], x["shape"]) for x in inputs):
        if name == "scale_factor":
            feeds[name] = rng.uniform(0.5, 2, (batch, 2)).astype("float32")
        else:
            blocks = rng.normal(0, 1, (batch, shape[1], size[0] // 16 + 1, size[1] // 16 + 1))
            pictures = blocks.repeat(16, 2).repeat(16, 3)[..., : size[0], : size[1]]
            feeds[name] = (pictures + rng.normal(0, 0.5, pictures.shape)).astype("float32")
    return feeds


def assert_same_detections(actual, expected):
    """Rows of a near-tie may change places, and at the cut it decides which is still in."""
    np.testing.assert_array_equal(actual[1], expected[1])
    gaps = np.abs(actual[0][None] - expected[0][:, None]) / np.abs(expected[0]).max(0)
    at_cut = expected[0][:, 1] < expected[0][:, 1].min() + 1e-5
    assert at_cut.mean() < 0.5
    assert ((gaps.max(2).min(1) < 1e-4) | at_cut).all()


@pytest.mark.parametrize("name", SIZES)
def test_agrees_with_paddle_inference(request, tmp_path, rng, name):
    if " " in name:
        source = request.getfixturevalue("ocr_models")[name]
    else:
        source = request.getfixturevalue("corpus") / "paddle-legacy" / name
    model = shutil.copytree(source, tmp_path / "model", copy_function=shutil.copyfile)
    model.chmod(0o755)
    graph = graph_in(model)
    if graph.suffix and not graph.with_suffix(".pdiparams").exists():
        write_weights(graph.with_suffix(".pdiparams"), weights_for(parsed(graph.read_bytes())))
    file, report = convert(model, tmp_path, *(["--no-verify"] if name == "ppyoloe_l" else []))
    assert report["warnings"] == []
    onnx.checker.check_model(file, full_check=True)
    oracle, run = predictor(graph), session(file, with_ops=False)
    for size in SIZES[name]:
        feeds = feeds_for(report["inputs"], 1 if name == "ppyoloe_l" else 3, size, rng)
        if name.endswith("det"):  # without text, its map is all zero
            crops = [page()[0].crop((x, 20, x + size[1], 20 + size[0])) for x in (0, 60, 130)]
            feeds["x"] = np.ascontiguousarray(np.float32(crops).transpose(0, 3, 1, 2) / 64 - 2)
        actual, expected = run(*feeds.values()), oracle(feeds)
        assert [(x.dtype, x.shape) for x in actual] == [(x.dtype, x.shape) for x in expected]
        if name == "ppyoloe_l":
            assert_same_detections(actual, expected)
            continue
        for got, wanted in zip(actual, expected, strict=True):
            if wanted.dtype.kind == "i":  # an arg-max, with its near-ties
                assert (got != wanted).mean() < 1e-3
            else:
                np.testing.assert_allclose(got, wanted, 0, 1e-4 * np.abs(wanted).max())
        # The pictures must matter, or agreement would show nothing.
        assert np.abs(expected[0][0] - expected[0][2]).max() > 1e-3 * np.abs(expected[0]).max()


@pytest.fixture
def sample():
    desc = parsed((SAMPLE / "model.pdmodel").read_bytes())
    return desc, weights_for(desc)


def store(folder, desc, weights, graph="__model__", together=None):
    folder.mkdir()
    (folder / graph).write_bytes(desc.SerializeToString())
    if together:
        write_weights(folder / together, weights)
    for name, array in {}.items() if together else weights.items():
        write_weights(folder / name, {name: array})
    return folder


def test_each_way_to_store_the_weights(sample, tmp_path, rng):
    forms = [("m.pdmodel", "m.pdiparams"), ("__model__", "__params__"), ("model", "params"), ()]
    folders = [store(tmp_path / f"form{i}", *sample, *form) for i, form in enumerate(forms)]
    oracle = predictor(folders[0] / "m.pdmodel")
    for source in [
        *folders,
        folders[0] / "m",
        folders[0] / "m.pdiparams",
        folders[3] / "__model__",
    ]:
        run = session(convert(source, tmp_path)[0])
        for scale in 0.01, 10:  # for both branches
            x = scale * rng.normal(size=(2, 3, 6, 8)).astype("float32")
            np.testing.assert_allclose(run(x)[0], oracle({"x0": x})[0], 1e-5)


@pytest.mark.parametrize("way", ["parent", "absolute", "link"])
def test_a_weight_is_never_read_from_outside(sample, tmp_path, way):
    desc, weights = sample
    old = next(iter(weights))
    folder = store(tmp_path / "model", desc, weights)
    outside = (folder / old).rename(tmp_path / "outside")
    new = {"parent": "../outside", "absolute": str(outside), "link": old}[way]
    (folder / old).symlink_to(outside)
    for variable in (x for block in desc.blocks for x in block.vars if x.name == old):
        variable.name = new
    for slot in (x for op in ops_in(desc) for x in (*op.inputs, *op.outputs)):
        slot.arguments[:] = [new if x == old else x for x in slot.arguments]
    (folder / "__model__").write_bytes(desc.SerializeToString())
    assert "outside the model's folder" in refusal(folder, tmp_path)


def test_what_is_missing_or_damaged_is_named(sample, tmp_path):
    desc, weights = sample
    folder = store(tmp_path / "model", desc, weights)
    name = next(iter(weights))
    (folder / name).write_bytes((folder / name).read_bytes()[:-1])
    assert name in refusal(folder, tmp_path)
    (folder / name).unlink()
    assert f"{name} is missing" in refusal(folder, tmp_path)
    ops_in(desc)[1].type = "no_such_op"
    (folder / "__model__").write_bytes(desc.SerializeToString())
    assert "no_such_op" in refusal(folder, tmp_path)
    (folder / "__model__").write_bytes(desc.SerializeToString()[:-9])
    assert "__model__" in refusal(folder, tmp_path)
