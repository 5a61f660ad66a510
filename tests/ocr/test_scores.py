"""`graft eval` and the guard of a lower precision, for text."""

import json
import shutil

import numpy as np
import pytest

from helpers.engines import compile_model
from helpers.pages import LINES, icdar, page, random_pages, read, texts
from helpers.product import graft


def evaluate(data, *options):
    return json.loads(graft("eval", "--data", data, *options, "--json").stdout)


def metrics(data, *options):
    return evaluate(data, *options)["models"][0]["metrics"]


@pytest.fixture
def flawed(tmp_path):
    """A page of 12 words in four lines. Its labels have one word wrong, one line too many, one box
    in the wrong place, and one line as illegible."""
    picture, labels = page()
    (folder := tmp_path / "data").mkdir()
    picture.save(folder / "a.png")
    corners = [x for x, _ in labels]
    corners[1] = np.add(corners[1], [200, 0]).tolist()
    spare = [[300, 200], [400, 200], [400, 240], [300, 240]]
    words = ["GRAFT reads that page", LINES[1], LINES[2], "###", "one, more"]
    return folder, list(zip([*corners, spare], words, strict=True))


EXPECTED = {"word_recall": 9 / 12, "word_precision": 9 / 10, "box_recall": 2 / 4}
EXPECTED |= {"box_precision": 2 / 3, "box_hmean": 4 / 7}


def paddle_ocr(labels):
    return json.dumps([{"transcription": text, "points": corners} for corners, text in labels])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("gt_a.txt", icdar),
        (
            "labels/A.CSV",
            lambda x: (
                "\ufeffx1;y1;x2;y2;x3;y3;x4;y4;text\r\n\r\n"
                + icdar(x, ";").replace("\n", "\r\n;;;\r\n")
            ),
        ),
        (
            "a.txt",
            lambda x: "".join(
                f'{c[0][0]} {c[0][1]} {c[2][0]} {c[2][1]} "{text}"\n' for c, text in x
            ),
        ),
        ("Label.txt", lambda x: f"data\\a.png\t{paddle_ocr(x)}"),
    ],
)
def test_the_metrics_in_each_format(compiled, flawed, name, text):
    folder, labels = flawed
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_bytes(text(labels).encode())
    report = evaluate(folder, *compiled)
    assert (report["images"], report["labels"], report["warnings"]) == (1, 4, [])
    assert report["models"][0]["metrics"] == pytest.approx(EXPECTED)


def test_each_model_alone(compiled, flawed):
    folder, labels = flawed
    (folder / "a.txt").write_text(icdar(labels))
    assert metrics(folder, *compiled[:2]) == pytest.approx(
        {k: x for k, x in EXPECTED.items() if "box" in k}
    )
    picture, true = page()
    for number, (corners, _) in enumerate(true):
        picture.crop((*corners[0], *corners[2])).save(folder / f"line{number}.png")
    rows = [f"line{i}.png\t{text}\n" for i, text in enumerate([*LINES[:3], "Thank them all"])]
    (folder / "lines.txt").write_text("".join(rows))
    assert metrics(folder / "lines.txt", *compiled[2:]) == pytest.approx(
        {"word_recall": 11 / 13, "word_precision": 11 / 12}
    )
    assert (
        "leave out --det"
        in graft("eval", "--data", folder / "lines.txt", *compiled, status=2).stderr
    )


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.txt", "1,1,9,1,9,9,1,9,a\n1,1,9,1,9,x,1,9,b", "a.txt, line 2"),
        ("a.txt", "0.1,0.1,0.9,0.1,0.9,0.5,0.1,0.5,a", "fractions"),
        ("a.txt", "901,1,909,1,909,9,901,9,a", "lies outside"),
        ("a.txt", "1,1,9,1,9,9,1,9", "no text"),
        ("b.txt", "1,1,9,1,9,9,1,9,a", "no label of text"),
        ("Label.txt", 'a.png\t[]\na.png\t[{"points": 1}]', "Label.txt, line 2"),
        ("Label.txt", "b.png\t[]", "no picture"),
    ],
)
def test_bad_labels_are_refused(compiled, flawed, name, text, message):
    (flawed[0] / name).write_text(text)
    assert message in graft("eval", "--data", flawed[0], *compiled, status=2).stderr


@pytest.mark.slow
def test_the_receipts(corpus, compiled):
    """RapidOCR 3.10 has these scores with the same models; `make bench-ocr` measures them."""
    scores = metrics(corpus / "labelled/receipts", *compiled)
    assert scores["word_recall"] >= 0.83 - 0.005
    assert scores["word_precision"] >= 0.87 - 0.005


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples") / "pages"
    return folder, random_pages(folder, np.random.default_rng(1), 8)


@pytest.mark.slow
def test_int8_without_labels(ocr_models, pages, tmp_path):
    options = ["--precision", "int8", "--sample", pages[0]]
    file, report = compile_model(ocr_models["v6 det"], tmp_path, "cpu", *options)
    assert (report["accuracy"]["metric"], report["int8"]["share"] > 0.5) == ("box_hmean", True)
    det = shutil.move(file, tmp_path / "det.onnx")
    assert "--det" in graft("compile", ocr_models["v6 rec"], "-o", file, *options, status=2).stderr
    assert "--det" in graft("compile", det, "-o", file, *options, "--det", det, status=2).stderr
    rec, report = compile_model(ocr_models["v6 rec"], tmp_path, "cpu", *options, "--det", det)
    assert (report["accuracy"]["metric"], report["int8"]["share"] > 0.5) == ("word_recall", True)
    assert report["int8"]["calibration_samples"] >= 20  # half of the lines
    page()[0].save(tmp_path / "page.png")
    assert texts(read(tmp_path / "page.png", "--det", det, "--rec", rec)[0]) == LINES


def test_the_guard_with_labels_measures_as_eval_does(ocr_models, compiled, pages, tmp_path):
    options = ["--precision", "int8", "--sample", pages[0], "--data", pages[0], *compiled[:2]]
    file, report = compile_model(ocr_models["v4 rec"], tmp_path, "cpu", *options, "--max-drop", 0.2)
    accuracy = report["accuracy"]
    for key, model in ("before", ocr_models["v4 rec"]), ("after", file):
        assert metrics(pages[0], *compiled[:2], "--rec", model)[
            accuracy["metric"]
        ] == pytest.approx(accuracy[key])
