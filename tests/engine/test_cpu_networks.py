"""The CPU engine on whole networks, random and trained, against ONNX Runtime."""

import functools
import os

import numpy as np
import onnx
import pytest
from PIL import Image

from helpers import cross, exports, widen
from helpers.engines import ENGINE, assert_within_range, compile_model, engine_session, shape_flag
from helpers.models import parse
from helpers.random_networks import random_network

SEEDS = range(int(os.environ.get("GRAFT_SEEDS", 40)))


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    @functools.cache
    def make(seed):
        rng = np.random.default_rng(seed)
        model, channels = random_network(rng)
        options = "--no-verify", "--min-subgraph-size", 1, *shape_flag("x", (2, channels, 9, 9))
        file, report = compile_model(model, tmp_path_factory.mktemp("net"), "cpu", *options)
        assert (len(report["engines"]), report["fallbacks"]) == (1, [])
        # The last is large enough to run in parts.
        shapes = [(rng.integers(1, 4), channels, *rng.integers(1, top, 2)) for top in (8, 50)]
        shapes.append((rng.choice([2, 3, 8]), channels, *rng.integers(30, 60, 2)))
        feeds = [{"x": rng.standard_normal(x, "float32")} for x in shapes]
        return model, file, feeds

    return make


@pytest.mark.parametrize("seed", SEEDS)
def test_random_networks_with_each_algorithm(network, seed):
    model, file, feeds = network(seed)
    expected = list(map(engine_session(model, optimise=False), feeds))
    for algorithm in "auto", "direct", "winograd":
        run = engine_session(file, convolution=algorithm)
        for one, outputs in zip(feeds, expected, strict=True):
            assert_within_range(run(one), outputs, 2e-5)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_networks_in_each_host(host, network, seed):
    """Each is its own oracle, since ORT's versions break the ties of Resize differently."""
    model, file, feeds = network(seed)
    for one, algorithm in zip(feeds[1:], ["winograd", "auto"], strict=True):
        outputs = host.run(file, one, [ENGINE], convolution=algorithm)
        assert_within_range(outputs, host.run(model, one, []), 2e-5)


def test_near_ties_of_resize_go_as_in_the_host(host, tmp_path):
    model = parse(
        """g (float[1,1,14,14] x) => (float[1,1,19,31] y) { y = Resize(x, "", "", sizes) }""",
        sizes=np.int64([1, 1, 19, 31]),
    )
    file = compile_model(model, tmp_path, "cpu", "--min-subgraph-size", 1)[0]
    feeds = {"x": np.arange(196, dtype="float32").reshape(1, 1, 14, 14)}
    np.testing.assert_equal(host.run(file, feeds, [ENGINE]), host.run(model, feeds, []))


def test_float16_is_widened_inside_and_rounded_where_the_model_casts(host, tmp_path, rng):
    body = """(T[2,3,9,7] x) => (T[2,5,9,7] y, float[2,5,9,7] z) {
        c = Conv<pads=[1,1,1,1]>(x, w) y = Relu(c) f = Cast<to=1>(y)
        big = Mul(f, factor) h = Cast<to=10>(big) z = Cast<to=1>(h) }"""
    x, w = (rng.standard_normal(size).astype("float16") for size in [(2, 3, 9, 7), (5, 3, 3, 3)])
    model = parse("g " + body.replace("T[", "float16["), w=w, factor=np.float32(1e4))
    file, report = compile_model(model, tmp_path, "cpu", "--no-verify")
    assert report["fallbacks"] == []
    wide = parse("g " + body.replace("T[", "float["), w=np.float32(w), factor=np.float32(1e4))
    exact = engine_session(wide)({"x": np.float32(x)})[0]
    y, z = host.run(file, {"x": x}, [ENGINE])
    with np.errstate(over="ignore"):
        expected = exact.astype("float16"), np.float32(np.float16(exact * 1e4))
    assert np.isinf(z).any()
    np.testing.assert_equal(z, np.float32(np.float16(z)))
    for got, wanted in zip((y, z), expected, strict=True):
        assert got.dtype == wanted.dtype
        np.testing.assert_allclose(
            got, wanted, 1e-3, 1e-5 * np.abs(wanted[np.isfinite(wanted)]).max()
        )


def test_a_yolo_with_open_sizes_is_one_engine(tmp_path, rng):
    axes = {0: "batch", 2: "height", 3: "width"}
    model = exports.export(exports.ultralytics("yolov8n.yaml"), dynamic=axes, opset=17)
    file, report = compile_model(model, tmp_path, "cpu", *shape_flag("images", (2, 3, 96, 64)))
    assert report["verification"]["done"]
    assert (len(report["engines"]), report["fallbacks"]) == (1, [])
    original, run = engine_session(model), engine_session(file)
    for shape in (1, 3, 128, 160), (3, 3, 192, 96):
        feeds = {"images": rng.random(shape, "float32")}
        assert_within_range(run(feeds), original(feeds))


# With the factor of their pixels.
TRAINED = {
    "blazeface_128": (lambda x: x, 1 / 255),
    "fastestdet": (lambda x: x, 1 / 255),
    "nanodet_m_320": (lambda x: x, 1 / 128),
    "ultraface_rfb_320": (lambda x: x, 1 / 255),
    "yolov8_lite_t_face": (lambda x: x, 1 / 255),
    "yolox_nano": (lambda x: x, 1),
    "yolov5n_fp16": (widen.from_float16, 1 / 255),
    "yolov8n_qdq_bad_scores": (widen.from_qdq, 1 / 255),
    "yolo11n_face_qdq": (widen.from_qdq, 1 / 255),
}
# Under qemu, each of these takes minutes.
LARGE = [x for x in TRAINED if x.startswith("yolo") and cross.PLATFORM == "aarch64"]


@pytest.mark.parametrize(
    "name", [pytest.param(x, marks=pytest.mark.slow) if x in LARGE else x for x in TRAINED]
)
def test_trained_models_on_photos(corpus, tmp_path, name):
    in_float32, factor = TRAINED[name]
    model = in_float32(onnx.load(corpus / f"onnx/{name}.onnx"))
    file, report = compile_model(model, tmp_path, "cpu")
    assert [x["flops"] for x in report["engines"]] == [report["flops"]]
    original, run = engine_session(model), engine_session(file)
    info = model.graph.input[0]
    sizes = [x.dim_value or 320 for x in info.type.tensor_type.shape.dim][1:]
    planar = sizes[0] == 3
    for photo in sorted(corpus.glob("images/*.png")):
        size = sizes[:0:-1] if planar else sizes[1::-1]
        pixels = np.float32(Image.open(photo).convert("RGB").resize(size))[None] * factor
        feeds = {
            info.name: np.ascontiguousarray(pixels.transpose(0, 3, 1, 2) if planar else pixels)
        }
        assert_within_range(run(feeds), original(feeds))


@pytest.mark.native
@pytest.mark.parametrize("name", ["picodet_xs_nms", "yolov5n_fp16"])
def test_other_kinds_of_model_are_verified(corpus, tmp_path, name):
    report = compile_model(corpus / f"onnx/{name}.onnx", tmp_path, "cpu")[1]
    assert report["verification"]["done"]
    assert len(report["engines"]) == 1
