"""Checks of what the examples of the C API print. `run` takes a program's arguments."""

import json
import re

import numpy as np

from helpers.installed import PICTURES, assert_finds_the_shapes
from helpers.pages import page
from helpers.product import SHAPES

STRICT_C99 = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Wstrict-prototypes", "-Werror"]


def rows(printed):
    """The text and the coordinates of each line, best first or in reading order."""
    found = [re.fullmatch(r"(\d\.\d\d) (\[.*?\]) (.*)", x) for x in printed.splitlines()]
    assert all(x and 0.5 <= float(x[1]) <= 1 for x in found), printed
    return [(x[3], json.loads(x[2])) for x in found]


def assert_prints_the_shapes(picture, printed):
    """A model without names gives the classes' numbers."""
    names = dict(enumerate((SHAPES / "names.txt").read_text().split()))
    found = [(names[int(x)] if x.isdigit() else x, box) for x, box in rows(printed)]
    assert_finds_the_shapes(picture, found)


def check_detect(run, model, pictures):
    for picture in pictures:
        assert_prints_the_shapes(picture, run(model, PICTURES / picture).stdout)
    failed = run(PICTURES / "scene1.jpg", PICTURES / "scene1.jpg", status=2)
    assert re.fullmatch(r"error: .*scene1\.jpg.*", failed.stderr.splitlines()[0])
    assert not failed.stdout


def check_ocr(run, ocr_models, folder):
    picture, labels = page()
    picture.save(folder / "page.png")
    lines = rows(run(ocr_models["v6 det"], ocr_models["v6 rec"], folder / "page.png").stdout)
    assert [text for text, _ in lines] == [text for _, text in labels]
    np.testing.assert_allclose([x for _, x in lines], [np.ravel(x) for x, _ in labels], atol=9)
