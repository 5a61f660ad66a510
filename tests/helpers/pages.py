"""Pictures of text whose words and places are known."""

import json

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from helpers.product import graft

WORDS = """the quick brown fox jumps over lazy dog total amount invoice number thank you please come
again coffee bread cheese market street garden window yellow orange winter summer
2048 365 1975""".split()
LINES = ["Graft reads this page", "from the top down", "Total 42.50", "Thank you"]


def page(rows=LINES, size=(480, 256), height=28):
    """The picture, and the corners and text of each line. A row may be a list of lines."""
    picture = Image.new("RGB", size, "white")
    draw, font = ImageDraw.Draw(picture), ImageFont.load_default(height)
    labels = []
    for number, row in enumerate(rows):
        cells = [row] if isinstance(row, str) else row
        for column, text in enumerate(cells):
            place = 20 + column * size[0] // len(cells), 20 + 2 * height * number
            draw.text(place, text, "black", font)
            left, top, right, bottom = np.add(
                draw.textbbox(place, text, font), [-4, -4, 4, 4]
            ).tolist()
            labels.append(([[left, top], [right, top], [right, bottom], [left, bottom]], text))
    return picture, labels


def random_pages(folder, rng, count):
    """Saves them with ICDAR's labels, and returns those by the pictures' names."""
    folder.mkdir()
    pages = {}
    for number in range(count):
        picture, labels = page([" ".join(rng.choice(WORDS, 3)) for _ in range(5)], (400, 320))
        picture.save(folder / f"page{number}.png")
        (folder / f"gt_page{number}.txt").write_text(icdar(labels))
        pages[f"page{number}.png"] = labels
    return pages


def icdar(labels, separator=","):
    return "".join(
        separator.join([*map(str, np.ravel(corners)), text]) + "\n" for corners, text in labels
    )


def model_options(models, family="v4"):
    return ["--det", models[f"{family} det"], "--rec", models[f"{family} rec"]]


def read(*arguments, status=0):
    return [
        json.loads(x) for x in graft("ocr", *arguments, "--json", status=status).stdout.splitlines()
    ]


def texts(result):
    return [line["text"] for line in result["lines"]]
