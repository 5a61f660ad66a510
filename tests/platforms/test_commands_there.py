"""Each command on the other platform, against the truth and against this machine's ORT."""

import json
import shutil

import numpy as np
import onnx
import pytest
from PIL import Image

from helpers import cross, oracle, product
from helpers.emulated import ODD, assert_finds, assert_finds_all, graft, lines, local, report
from helpers.installed import PICTURES
from helpers.labelled import coco_metrics
from helpers.models import parse
from helpers.pages import model_options, page, texts
from helpers.product import ROOT, SHAPES, rows_of, save, session

SOURCE = SHAPES / "shapes.onnx"
SCENE = PICTURES / "scene2.jpg"


def inputs(count):
    size = [x.dim_value for x in onnx.load(SOURCE).graph.input[0].type.tensor_type.shape.dim[2:]]
    pictures = sorted(PICTURES.iterdir())[:count]
    return np.stack([oracle.letterbox(np.asarray(Image.open(x)), size) for x in pictures])


def test_a_converted_model_agrees_with_torchvision_here(detector):
    batch = inputs(3)
    for rows, image in zip(rows_of(session(detector)(batch)), batch, strict=True):
        (head,) = session(SOURCE)(image[None])
        expected = oracle.detections(head[0], "yolov5", conf=0.5)
        assert len(expected) > 0
        oracle.assert_same_rows(rows, expected, atol=1e-4)


def test_it_finds_every_shape_there(detector):
    assert_finds_all(lines("run", detector, PICTURES, "--batch", 3))


def test_float16(odd):
    options = "--fp16", "--nms", "onnx", "--conf", 0.5, "--names", SHAPES / "names.txt"
    done = report("convert", SOURCE, "-o", odd / "half.onnx", *options, "--sample", SCENE)
    assert done["verification"]["done"]
    weights = onnx.load(odd / "half.onnx").graph.initializer
    assert max(weights, key=lambda x: x.ByteSize()).data_type == onnx.TensorProto.FLOAT16
    assert_finds_all(product.detect(odd / "half.onnx", PICTURES))


def test_a_paddle_model(odd):
    model = shutil.copytree(ROOT / "tests/paddle/sample", odd / ODD)
    Image.new("RGB", (50, 20), (40, 220, 90)).save(odd / "green.png")
    graft("convert", model, "-o", odd / "paddle.onnx")
    logits = (np.float32([40, 220, 90]) / 255 - 0.5) / 0.25
    logits = np.exp(np.maximum(logits, logits / 2))
    best = report("run", odd / "paddle.onnx", odd / "green.png")["classes"][0]
    assert (best["name"], best["score"]) == ("green", pytest.approx(logits[1] / logits.sum(), 1e-4))
    assert (odd / "paddle.onnx").read_bytes() == product.convert(model, odd)[0].read_bytes()


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_compiled_models_pass_between_the_platforms(detector, odd, precision):
    options = "--target", "cpu", "--precision", precision, "--sample"
    samples = sorted(PICTURES.iterdir())[: 8 if precision == "int8" else 1]
    done = report("compile", detector, "-o", odd / "there.onnx", *options, *samples)
    assert done["engines"]
    assert done["verification"]["done"]
    assert (done["int8"] is not None) == (precision == "int8")
    assert_finds_all(product.detect(odd / "there.onnx", PICTURES))
    product.graft("compile", detector, "-o", odd / "here.onnx", *options, PICTURES)
    assert_finds_all(lines("run", odd / "here.onnx", PICTURES))


def test_tensorrt_engines_are_exported(odd):
    options = "--target", "tensorrt-10", "--export-dir", odd / "parts", "--report", odd / "a.svg"
    done = report("compile", SOURCE, "-o", odd / "trt.onnx", *options)
    (engine,) = done["engines"]
    image = inputs(1)
    np.testing.assert_allclose(
        session(odd / f"parts/{engine['name']}.onnx")(image)[0],
        session(SOURCE)(image)[0],
        atol=1e-4,
    )
    assert b"\r" not in (odd / "parts/build.sh").read_bytes()


def test_eval_agrees_with_pycocotools(detector, odd):
    shutil.copytree(PICTURES, odd / ODD)
    truth = json.loads((SHAPES / "labels.json").read_text())
    for image in truth["images"]:
        image["file_name"] = image["file_name"].replace("pictures", ODD)
    for number, label in enumerate(truth["annotations"], 1):
        label |= {"id": number, "iscrowd": 0, "area": label["bbox"][2] * label["bbox"][3]}
    (odd / "labels.json").write_text(json.dumps(truth))
    results = [
        {
            "image_id": number,
            "category_id": x["class"],
            "score": x["score"],
            "bbox": [*x["box"][:2], x["box"][2] - x["box"][0], x["box"][3] - x["box"][1]],
        }
        for number, result in enumerate(product.detect(detector, PICTURES))
        for x in result["detections"]
    ]
    done = report("eval", detector, "--data", odd / "labels.json", "--report", odd / "page.html")
    for name, value in coco_metrics(truth, results).items():
        assert done["models"][0]["metrics"][name] == pytest.approx(value, abs=1e-4)
    assert "😀" in (odd / "page.html").read_text()


def test_eval_reads_the_labels_that_run_saves(detector, odd):
    (odd / f"images/{ODD}").mkdir(parents=True)
    shutil.copy(SCENE, odd / f"images/{ODD}/{ODD}.jpg")
    graft("run", detector, "images", "--save-txt", "labels", cwd=odd)
    assert len((odd / f"labels/{ODD}/{ODD}.txt").read_text().splitlines()) == 6
    (odd / "data.yaml").write_text("val: images\nnames: [circle, square, triangle]\n")
    done = report("eval", detector, "--data", "data.yaml", cwd=odd)
    assert (done["labels"], done["models"][0]["metrics"]["map50_95"]) == (6, pytest.approx(1))


def test_ocr(ocr_models, odd):
    page(["Graft", "2048"], (160, 128))[0].save(odd / "page.png")
    result = report("ocr", odd / "page.png", *model_options(ocr_models), "--draw", odd / "out")
    assert texts(result) == ["Graft", "2048"]
    assert Image.open(odd / "out/page.png").width >= 160


def test_inspect_verify_and_bench(odd):
    assert report("inspect", SOURCE)["head"] == "yolov5"
    first, same, other = (
        save(parse(f"g (float[2,8] x) => (float[2,8] y) {{ {body} }}"), odd / f"{i}.onnx")
        for i, body in enumerate(["y = Relu(x)", "t = Relu(x) y = Abs(t)", "y = Abs(x)"])
    )
    assert report("verify", first, same)["agree"]
    assert not report("verify", first, other, status=1)["agree"]
    (timing,) = report("bench", other, "--runs", 3)["models"]
    assert [x["op"] for x in timing["nodes"]] == ["Abs"]


def test_export_triton(detector, odd):
    done = report("export-triton", detector, "-o", odd / "repo", "--name", "shapes")
    assert [x.name for x in (odd / "repo").iterdir()] == ["shapes"]
    (library,) = map(local, done["libraries"])
    assert library.read_bytes() == cross.library(product.OPS).read_bytes()
    assert_finds(product.detect(odd / "repo/shapes/1/model.onnx", SCENE)[0])


def test_new_op_and_completion_give_the_same_bytes_as_here(odd):
    graft("new-op", odd / "there/SoftClip")
    product.graft("new-op", odd / "here/SoftClip")
    there, here = (
        {x.relative_to(folder): x.read_bytes() for x in folder.rglob("*") if x.is_file()}
        for folder in (odd / "there", odd / "here")
    )
    assert there == here != {}
    assert graft("completion", "bash")[0] == product.graft("completion", "bash").stdout
