"""Lists of rows, and the Loop for what cannot take a batch."""

import numpy as np
import onnx
import pytest
from onnxruntime import quantization

from helpers import exports
from helpers.batches import assert_as_alone, ops_of
from helpers.models import crowds, parse
from helpers.product import convert, session

NUMBERS = {"zero": [0], "one": [1], "two": [2], "four": [4], "five": [5], "flat": [-1]}

# As Paddle writes it: NMS, the best rows of one image, and their number.
PADDLE_TAIL = """g (float[1,50,4] boxes, float[1,3,50] scores, float[1,2] scale)
    => (float[150,6] rows, int32[1] count) {
  both = Concat<axis=1>(scale, scale)
  scaled = Div(boxes, both)
  picked = NonMaxSuppression(scaled, scores, most, iou, conf)
  labels = Gather<axis=1>(picked, second)
  places = Gather<axis=1>(picked, third)
  offsets = Mul(labels, fifty)
  indices = Add(offsets, places)
  list = Reshape(scores, flat)
  kept = Gather(list, indices)
  found = Shape(kept)
  limits = Concat<axis=0>(found, five)
  k = ReduceMin(limits)
  best, order = TopK(kept, k)
  best_places = Gather(places, order)
  best_boxes = Gather<axis=1>(scaled, best_places)
  corners = Squeeze(best_boxes, zero)
  best_labels = Gather(labels, order)
  classes = Cast<to=1>(best_labels)
  class_column = Unsqueeze(classes, one)
  score_column = Unsqueeze(best, one)
  rows = Concat<axis=1>(class_column, score_column, corners)
  size = Shape(rows)
  first = Gather(size, zero)
  count = Cast<to=6>(first)
}"""


def test_an_nms_tail_for_one_image_needs_no_loop(tmp_path, rng):
    thresholds = {"iou": np.float32([0.5]), "conf": np.float32([0.9])}
    original = parse(PADDLE_TAIL, most=[50], second=1, third=2, fifty=50, **thresholds, **NUMBERS)
    path, report = convert(original, tmp_path, "--dynamic-batch")
    assert "Loop" not in ops_of(path)
    assert ops_of(path).count("NonMaxSuppression") == 1
    assert [x["name"] for x in report["outputs"]] == ["rows", "count"]
    # The images have many, no, few and no rows.
    scores = rng.random((4, 3, 50), np.float32) * np.float32([1, 0.5, 0.915, 0.5])[:, None, None]
    inputs = crowds(rng, 4, 50), scores, rng.uniform(0.5, 2, (4, 2)).astype(np.float32)
    assert [x["id"] for x in report["repaired"]] == ["declared-shape"]
    original.graph.output[0].type.tensor_type.shape.dim[0].Clear()
    _, counts = assert_as_alone(original, path, *inputs, sizes=(1, 2, 4))
    assert counts[0] == 5 > counts[2] > counts[1] == 0
    assert session(path)(*(x[[1, 3]] for x in inputs))[0].shape == (0, 6)


LISTS = {
    "by a mask": (0, "i = NonZero(m)\n t = Transpose(i)\n y = GatherND(x, t)"),
    "the indices": (0, "y = NonZero(m)"),
    "with each image's own factor": (
        0,
        """i = NonZero(m)\n t = Transpose(i)\n v = GatherND(x, t)
           s = ReduceMax<keepdims=0>(x)\n y = Mul(v, s)""",
    ),
    "by an op without a rule": (
        1,
        "f = Reshape(m, flat)\n v = Reshape(x, flat)\n y = Compress<axis=0>(v, f)",
    ),
    "cut short": (
        1,
        "i = NonZero(m)\n t = Transpose(i)\n v = GatherND(x, t)\n y = Slice(v, zero, two)",
    ),
}


@pytest.mark.parametrize("case", LISTS)
def test_rows_are_joined_and_counted(tmp_path, rng, case):
    loops, body = LISTS[case]
    text = f"g (float[1,4,6] x) => (float[] y) {{ m = Greater(x, high)\n {body} }}"
    original = parse(text, high=np.float32(0.85), **NUMBERS)
    original.graph.output[0].type.tensor_type.elem_type = 7 if case == "the indices" else 1
    path, report = convert(original, tmp_path, "--dynamic-batch")
    assert ops_of(path).count("Loop") == loops
    assert [x["name"] for x in report["outputs"]] == ["y", "y_count"]
    images = rng.random((4, 4, 6), np.float32)
    images[1] = 0
    _, counts = assert_as_alone(original, path, images, sizes=(1, 4))
    assert counts.tolist() == [session(original)(x[None])[0].shape[-1] for x in images]


@pytest.mark.parametrize("opset", [9, 17])
@pytest.mark.parametrize("height", [4, "h"])
def test_only_the_region_that_needs_it_runs_in_a_loop(tmp_path, rng, opset, height):
    original = parse(
        f"""g (float[1,{height},6] x) => (float[] y) {{ a = Exp(x)\n t = Transpose<perm=[1,0,2]>(a)
            b = MeanVarianceNormalization<axes=[0, 1, 2]>(t)\n c = Transpose<perm=[1,0,2]>(b)
            y = Mul(c, a) }}""",
        opset,
    )
    path, report = convert(original, tmp_path, "--dynamic-batch")
    onnx.checker.check_model(path)
    assert report["looped_nodes"] == (1 if height == 4 else 3)
    assert "once per image, in a Loop" in report["warnings"][0]
    assert "MeanVarianceNormalization" in report["warnings"][0]
    assert_as_alone(original, path, rng.random((3, 4, 6), np.float32), axes=0, tolerance=1e-4)


def test_a_list_with_one_row_for_each_image_is_no_batch(tmp_path):
    original = parse("g (float[n,1] x) => (int64[2,k] y) { y = NonZero(x) }")
    path, _ = convert(original, tmp_path, "--dynamic-batch")
    places, counts = session(path)(np.float32([[3], [0], [1]]))
    assert (places.tolist(), counts.tolist()) == ([[0, 0], [0, 0]], [1, 0, 1])


def test_a_branch_that_each_image_decides(tmp_path, rng):
    original = parse(
        """g (float[1,4,6] x) => (float[1,4,6] y) { m = ReduceMean<keepdims=0>(x)
           c = Greater(m, half)
           y = If(c) <then_branch = a () => (float[1,4,6] p) { p = Neg(x) },
                      else_branch = b () => (float[1,4,6] q) { q = Exp(x) }> }""",
        half=np.float32(0.5),
    )
    path, _ = convert(original, tmp_path, "--dynamic-batch")
    images = rng.random((3, 4, 6), np.float32) * np.float32([2, 0.5, 2])[:, None, None]
    assert assert_as_alone(original, path, images)[0][:, 0, 0].argmax() == 1


def dynamically_quantised(folder, batch, dynamic=None):
    source, path = folder / "float.onnx", folder / f"int8-{batch}.onnx"
    onnx.save(exports.export(exports.AnchorHead(), batch=batch, dynamic=dynamic), source)
    quantization.quantize_dynamic(source, path, weight_type=quantization.QuantType.QUInt8)
    return path


@pytest.mark.parametrize(("batch", "dynamic"), [(1, None), (2, None), (1, {0: "n"})])
def test_dynamic_quantisation_takes_each_image_s_own_range(tmp_path, rng, batch, dynamic):
    path, report = convert(
        dynamically_quantised(tmp_path, batch, dynamic), tmp_path, "--dynamic-batch"
    )
    assert "one range over the whole batch" in report["warnings"][0]
    images = rng.random((3, 3, 64, 96), np.float32) * np.float32([1, 0.1, 3])[:, None, None, None]
    assert_as_alone(dynamically_quantised(tmp_path, 1), path, images)
    again, report = convert(path, tmp_path / "again", "--dynamic-batch")
    assert onnx.load(again).graph == onnx.load(path).graph


@pytest.mark.parametrize("nms", [[], ["--nms", "onnx"], ["--nms", "trt-batched"]], ids=str)
def test_a_batch_that_graft_has_fixed_is_freed_again(tmp_path, rng, nms):
    original = dynamically_quantised(tmp_path, 1)
    single, _ = convert(original, tmp_path / "a", *nms)
    fixed, _ = convert(single, tmp_path / "b", "--batch", 4)
    path, report = convert(fixed, tmp_path, "--dynamic-batch")
    assert ops_of(path).count("Loop") == 1
    assert {x["shape"][0] for x in report["outputs"]} == {"batch"}
    assert_as_alone(single, path, rng.random((3, 3, 64, 96), np.float32))


@pytest.mark.parametrize("kind", ["offsets", "unrolled"])
def test_an_export_that_treats_each_of_its_images_on_its_own(tmp_path, rng, kind):
    def export(batch):
        if kind == "unrolled":
            return exports.ultralytics_with_nms(batch, dynamic=False)
        return exports.export(exports.ultralytics("yolo26n.yaml"), batch=batch, opset=17)

    path, report = convert(export(2), tmp_path, "--dynamic-batch")
    assert "2 times for each image" in report["warnings"][0]
    assert (report["looped_nodes"] > 0) == (kind == "unrolled")
    assert report["outputs"][0]["shape"] == ["batch", 30, 6]
    assert_as_alone(export(1), path, rng.random((3, 3, 64, 96), np.float32))


@pytest.mark.parametrize(("batch", "dynamic"), [(1, False), (2, True)])
def test_an_unrolled_nms_serves_images_past_its_end(tmp_path, rng, batch, dynamic):
    original = exports.ultralytics_with_nms(batch, dynamic)
    images = rng.random((4, 3, 64, 96), np.float32)
    if dynamic:
        assert not session(original)(images)[0][batch:].any()
    path, _ = convert(original, tmp_path, "--dynamic-batch")
    rows = assert_as_alone(original, path, images, sizes=(1, 4), axes=0)[0]
    assert rows[:, 0, 4].all()
