"""Heads that give results run as they are."""

import numpy as np
import onnx
import pytest
import torch
from PIL import Image
from torchvision import models, transforms
from ultralytics.nn.tasks import RTDETRDetectionModel

from helpers import exports, oracle
from helpers.batches import assert_as_alone
from helpers.models import parse
from helpers.product import convert, detect, graft, save, session

SIZE = (64, 96)


@pytest.fixture
def pixels(tmp_path, rng):
    array = rng.integers(256, size=(*SIZE, 3), dtype=np.uint8)
    Image.fromarray(array).save(tmp_path / "photo.png")
    return array


def rows_from(model, folder, *options):
    (result,) = detect(save(model, folder / "m.onnx"), folder / "photo.png", *options)
    return np.array([[*x["box"], x["score"], x["class"]] for x in result["detections"]])


def best_first(rows, conf=0.25):
    rows = rows[np.argsort(-rows[:, 4], kind="stable")]
    rows[:, :4] = rows[:, :4].clip(0, SIZE[::-1] * 2)
    assert (rows[:, 4] > conf).sum() > 1
    return rows[rows[:, 4] > conf]


@pytest.mark.parametrize("config", ["yolov10n.yaml", "yolo26n.yaml", "nms inside"])
def test_rows_are_recognised_batched_and_run(tmp_path, rng, pixels, config):
    if config == "nms inside":
        model = exports.ultralytics_with_nms(1, dynamic=False)
    else:
        model = exports.export(exports.ultralytics(config), opset=17)
    expected = session(model)(oracle.letterbox(pixels, SIZE)[None])[0][0]
    np.testing.assert_allclose(rows_from(model, tmp_path), best_first(expected), atol=2e-3)
    np.testing.assert_allclose(
        rows_from(model, tmp_path, "--conf", 0.3), best_first(expected, 0.3), atol=2e-3
    )
    assert (
        convert(model, tmp_path, "--nms", "fused", "--no-verify")[1]["classes"] == exports.CLASSES
    )
    if config != "nms inside":
        path, report = convert(model, tmp_path, "--dynamic-batch")
        assert (report["head"], report["classes"], report["looped_nodes"]) == (
            "rows",
            exports.CLASSES,
            0,
        )
        assert_as_alone(model, path, rng.random((3, 3, *SIZE), np.float32))


def test_rtdetr_gets_no_nms(tmp_path, rng, pixels):
    torch.manual_seed(0)
    network = RTDETRDetectionModel("yolov8n-rtdetr.yaml", nc=exports.CLASSES, verbose=False).eval()
    decoder = network.model[-1]
    decoder.export, decoder.num_queries, decoder.decoder.eval_idx = True, 40, 0
    decoder.dec_score_head[0].bias.data.fill_(0)
    model = exports.export(network, opset=17)
    (queries,) = session(model)(oracle.letterbox(pixels, SIZE)[None])[0]
    boxes = oracle.corners(queries[:, :4]) * (SIZE[::-1] * 2)
    expected = np.column_stack([boxes, queries[:, 4:].max(1), queries[:, 4:].argmax(1)])
    apart = np.abs(rows_from(model, tmp_path)[:, None] - best_first(expected)).max(2)
    assert apart.shape == (40, 40)
    assert max(apart.min(0).max(), apart.min(1).max()) < 2e-3
    assert convert(model, tmp_path, "--dynamic-batch")[1]["looped_nodes"] == 0


BOXES = np.float32([[[0.1, 0.2, 0.5, 0.6], [0.5, 0.5, 1, 0.75], [0, 0, 0.1, 0.1]]])
SCORES = np.float32([[0.5, 0.9, 0.1]])
PICKED = """tall = Reshape(s, classes_first)\n picked = NonMaxSuppression(boxes, tall, three)
    places = Gather<axis=1>(picked, last)\n flat = Reshape(boxes, rows)
    corners = Gather(flat, places)
    list = Reshape(s, column)\n score = Gather(list, places)\n each = Gather(l_column, places)
    label = Cast<to=1>(each)\n number = Gather<axis=1>(picked, first)
    image = Cast<to=1>(number)"""
LAYOUTS = {
    "original RT-DETR": (
        "int64[1,2] orig_target_sizes",
        "int64[1,3] labels, float[1,3,4] boxes, float[1,3] scores",
        """f = Cast<to=1>(orig_target_sizes)\n g = Concat<axis=1>(f, f)\n boxes = Mul(b, g)
           scores = Identity(s)\n labels = Identity(l)""",
    ),
    "MMDeploy": (
        "",
        "float[1,3,5] dets, int64[1,3] labels",
        """boxes = Mul(b, sides)\n c = Unsqueeze(s, axis)\n dets = Concat<axis=2>(boxes, c)
           labels = Identity(l)""",
    ),
    "Paddle": (
        "float[1,2] scale_factor",
        "float[n,6] y",
        f"""g = Concat<axis=1>(scale_factor, scale_factor)\n net = Mul(b, sides)
            boxes = Div(net, g)
            {PICKED}\n y = Concat<axis=1>(label, score, corners)""",
    ),
    "YOLOv7": (
        "",
        "float[n,7] y",
        f"boxes = Mul(b, sides)\n {PICKED}\n y = Concat<axis=1>(image, corners, label, score)",
    ),
    "YOLO-NAS": (
        "",
        "float[n,7] y",
        f"boxes = Mul(b, sides)\n {PICKED}\n y = Concat<axis=1>(image, corners, score, label)",
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_other_layouts_give_boxes_in_the_photo(tmp_path, layout):
    second, outputs, body = LAYOUTS[layout]
    inputs = ", ".join(["float[1,3,32,48] images", *filter(None, [second])])
    labels = np.int64([[7, 2, 0]])
    numbers = {
        "three": [3],
        "last": 2,
        "first": [0],
        "axis": [2],
        "rows": [3, 4],
        "column": [3, 1],
        "classes_first": [1, 1, 3],
    }
    model = parse(
        f"g ({inputs}) => ({outputs}) {{ {body} }}",
        b=BOXES,
        s=SCORES,
        l=labels,
        l_column=labels.T,
        sides=np.float32([48, 32, 48, 32]),
        **numbers,
    )
    Image.new("RGB", (300, 200)).save(tmp_path / "photo.png")
    expected = [[150, 100, 300, 150, 0.9, 2], [30, 40, 150, 120, 0.5, 7]]
    np.testing.assert_allclose(rows_from(model, tmp_path), expected, atol=1e-3)


def test_a_classifier_gives_its_top_classes(tmp_path):
    torch.manual_seed(0)
    network = exports.calibrated(models.squeezenet1_1(num_classes=8))
    network.classifier[1].weight.data *= 30
    y, x = np.mgrid[:128, :192]
    picture = Image.fromarray(np.dstack([x, y * 2, (x + y) // 2]).astype(np.uint8))
    picture.save(tmp_path / "photo.png")
    steps = [
        transforms.Resize(64),
        transforms.CenterCrop(56),
        transforms.ToTensor(),
        transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
    ]
    with torch.no_grad():
        expected = network(transforms.Compose(steps)(picture)[None])[0].softmax(0)

    path, report = convert(
        exports.export(network, (56, 56)),
        tmp_path,
        "--names",
        ",".join("abcdefgh"),
        "--preprocess",
        "imagenet-crop",
    )
    assert (report["head"], report["task"]) == ("classifier", "classify")
    (result,) = detect(path, tmp_path / "photo.png")
    assert result["detections"] == []
    best = int(expected.argmax())
    assert result["classes"][0]["name"] == "abcdefgh"[best]
    np.testing.assert_allclose(
        [x["score"] for x in result["classes"]], expected.topk(5).values, atol=0.01
    )
    assert f"  {'abcdefgh'[best]}  " in graft("run", path, tmp_path / "photo.png").stdout


def test_a_mean_and_a_deviation_are_stored(tmp_path):
    model = parse(
        """g (float[1,3,4,4] x) => (float[1,3] y) {
           m = ReduceMean<axes=[2,3], keepdims=0>(x)\n y = Sigmoid(m) }"""
    )
    path, _ = convert(
        model, tmp_path, "--preprocess", "stretch-bgr", "--mean", "10,20,30", "--std", "100,50,10"
    )
    Image.new("RGB", (9, 5), (40, 120, 10)).save(tmp_path / "photo.png")
    (result,) = detect(path, tmp_path / "photo.png")
    assert [x["class"] for x in result["classes"]] == [1, 2, 0]
    np.testing.assert_allclose(
        [x["score"] for x in result["classes"]], torch.tensor([2.0, 1, 0]).sigmoid(), atol=1e-5
    )
    assert onnx.load(path).graph == model.graph
