"""Names, paths and a model's strings stay text, whatever they hold."""

import json
import os
import re
import shutil

import onnx
import pytest

from helpers.models import parse
from helpers.product import SHAPES, convert, detect, graft, save

PICTURE = SHAPES / "pictures/scene1.jpg"
ODD = "a\x1b[31m\nb\r\x07\x7f\x9b\u202e"
SHOWN = r"a\x1b[31m\nb\x0d\x07\x7f\u009b\u202e"
NAMES = ["cat\nkitten", "dog\x1b[31m", "bird"]


def classifier():
    model = parse("""g (float[1,3,8,8] x) => (float[1,3] y) {
        p = GlobalAveragePool(x) f = Flatten(p) y = Softmax(f) }""")
    onnx.helper.set_model_props(model, {"names": repr(dict(enumerate(NAMES)))})
    return model


def odd_model(op="Softmax"):
    model = classifier()
    model.producer_name = model.graph.name = ODD
    model.graph.input[0].name = model.graph.node[0].input[0] = ODD
    model.graph.output[0].name = model.graph.node[2].output[0] = ODD + "y"
    model.graph.node[2].op_type = op
    for number, node in enumerate(model.graph.node):
        node.name = f"{ODD}{number}"
    return model


@pytest.mark.parametrize("as_json", [[], ["--json"]])
@pytest.mark.parametrize(
    ("command", "status"),
    [
        ("inspect {}.onnx", 0),
        ("convert {}.onnx -o {}.out --dynamic-batch --fp16 --opset 18", 0),
        ("compile {}.onnx -o {}.out --disable-op Softmax --disable-op {}", 0),
        ("bench {}.onnx --runs 2 --no-profile", 0),
        ("export-triton {}.onnx -o {} --name m", 0),
        ("run {}.onnx {}.jpg --draw {} --preprocess crop", 0),
        ("run {}.onnx {}.absent --preprocess crop", 2),
        ("verify {}.onnx {}.bad", 2),
        ("convert {}.bad -o out --opset 18 --dynamic-batch", 2),
        ("convert {}.onnx -o out --names {},b", 2),
        ("doctor --ort {}", 2),
        ("new-op {}/Clip", 0),
        ("inspect {}.onnx --{}", 2),
    ],
)
def test_no_control_code_reaches_the_terminal(tmp_path, command, status, as_json):
    save(odd_model(), tmp_path / f"{ODD}.onnx")
    save(odd_model(op=ODD), tmp_path / f"{ODD}.bad")
    shutil.copy(PICTURE, tmp_path / f"{ODD}.jpg")
    words = [x.replace("{}", ODD) for x in command.split()]
    done = graft(*words, *as_json, cwd=tmp_path, status=status)
    text = done.stdout + done.stderr
    assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]|\nb(\\\\|\n)", text)
    if as_json:
        assert all(json.loads(line) for line in done.stdout.splitlines())
    else:
        assert SHOWN in text


def test_names_keep_their_text_and_their_lines(tmp_path):
    (tmp_path / "names.json").write_text(json.dumps(NAMES[::-1]))
    model, _ = convert(
        classifier(), tmp_path, "--names", tmp_path / "names.json", "--preprocess", "crop"
    )
    (result,) = detect(model, PICTURE)
    assert {x["class"]: x["name"] for x in result["classes"]} == dict(enumerate(NAMES[::-1]))
    shown = ["bird", r"dog\x1b[31m", r"cat\nkitten"]
    lines = graft("run", model, PICTURE).stdout.splitlines()
    assert sorted(x.split()[0] for x in lines[1:]) == sorted(shown)
    graft("export-triton", model, "-o", tmp_path, "--name", "m")
    assert (tmp_path / "m/labels.txt").read_text().splitlines() == shown


def test_file_names_that_are_not_utf8_stay_apart(tmp_path):
    names = sorted(
        [b"a\xfe.jpg", b"a\xff.jpg", rb"a\xff.jpg", "aÿ.jpg".encode(), b'a"\xe7\x8c.jpg']
    )
    for name in names:
        shutil.copy(PICTURE, tmp_path / os.fsdecode(name))
    results = detect(SHAPES / "shapes.onnx", ".", cwd=tmp_path)
    assert [os.fsencode(x["image"]) for x in results] == [b"./" + x for x in names]
