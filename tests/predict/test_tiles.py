import numpy as np
import pytest
from PIL import Image, ImageDraw
from pycocotools import mask as masks

from helpers.installed import PICTURES, TRUTH
from helpers.models import parse
from helpers.product import SHAPES, detect, graft, save


def test_small_objects_in_a_mosaic_are_found_once(shapes, tmp_path, rng):
    scenes = [x for x in sorted(PICTURES.iterdir()) if Image.open(x).size == (640, 480)]
    mosaic, truth = Image.new("RGB", (2560, 1440)), []
    for column, row in np.ndindex(4, 3):
        scene = scenes[rng.integers(2)]
        mosaic.paste(Image.open(scene), (640 * column, 480 * row))
        truth += [
            (x["name"], np.add(x["box"], [640 * column, 480 * row] * 2)) for x in TRUTH[scene.name]
        ]
    mosaic.save(tmp_path / "mosaic.png")

    def counts(*options):
        (result,) = detect(shapes, tmp_path / "mosaic.png", *options)
        return [
            sum(
                x["name"] == name and np.abs(box - x["box"]).max() < 0.35 * (box[2] - box[0])
                for x in result["detections"]
            )
            for name, box in truth
        ]

    assert counts("--tile", 700) == counts("--tile", 700, "--batch", 4) == [1] * len(truth)
    assert sum(counts()) < len(truth) / 2


def bright_region():
    """An exact detector of one object: the bounds of the white pixels, and those as its mask."""
    steps = np.arange(128, dtype="float32")
    model = parse(
        """g (float[1,3,128,128] x) => (float[1,1,7] rows, float[1,1,128,128] masks) {
          grey = ReduceMean<axes=[1]>(x) masks = Sub(grey, half)
          white = Greater(masks, zero) on = Cast<to=1>(white)
          across = ReduceMax<axes=[2], keepdims=0>(on) down = ReduceMax<axes=[3], keepdims=0>(on)
          a = Mul(across, falling) b = Mul(down, falling)
          c = Mul(across, rising) d = Mul(down, rising)
          all = Concat<axis=1>(a, b, c, d, across) best = ReduceMax<axes=[2], keepdims=0>(all)
          signed = Mul(best, signs) box = Add(signed, ends) row = Concat<axis=1>(box, rest)
          rows = Unsqueeze(row, first) }""",
        half=np.array(0.5, "f"),
        zero=np.array(0, "f"),
        falling=128 - steps,
        rising=steps + 1,
        signs=np.array([-1, -1, 1, 1, 0.9], "f"),
        ends=np.array([128, 128, 0, 0, 0], "f"),
        rest=np.array([[0, 1]], "f"),
        first=np.array([0]),
    )
    model.metadata_props.add(key="end2end", value="True")
    return model


@pytest.mark.parametrize("seed", range(6))
def test_an_object_on_any_seams_is_reported_once_and_whole(tmp_path, seed):
    """Odd seeds give a line that is too thin for the view of the whole picture."""
    rng = np.random.default_rng(seed)
    model = save(bright_region(), tmp_path / "model.onnx")
    boxes = []
    for i in range(8):
        size = [rng.integers(200, 500), 3] if seed % 2 else rng.integers(30, 330, 2)
        corner = rng.integers(0, np.subtract([1024, 1024], size))
        corner[1] = corner[1] // 8 * 8
        picture = Image.new("RGB", (1024, 1024))
        ImageDraw.Draw(picture).rectangle([*corner, *(corner + size - 1)], "white")
        picture.save(tmp_path / f"{i}.png")
        boxes.append([*corner, *(corner + size)])
    for box, result in zip(boxes, detect(model, tmp_path, "--tile", 128), strict=True):
        (found,) = result["detections"]
        np.testing.assert_allclose(found["box"], box, atol=0 if seed % 2 else 4)
        mask = masks.frPyObjects(found["mask"], 1024, 1024)
        np.testing.assert_allclose(
            masks.toBbox(mask),
            [*box[:2], box[2] - box[0], box[3] - box[1]],
            atol=0 if seed % 2 else 8,
        )


def test_a_small_picture_is_not_tiled(shapes):
    assert detect(shapes, PICTURES, "--tile", 640) == detect(shapes, PICTURES)
    assert "--tile is 8" in graft("run", shapes, PICTURES, "--tile", 8, status=2).stderr


def test_a_tile_corrects_the_class_of_a_small_object(tmp_path):
    """Shrunk with the whole picture, any dot passes for a triangle."""
    picture = Image.new("RGB", (1600, 1200), (210, 220, 230))
    for x, y in (180, 200), (330, 620), (1150, 1040):
        ImageDraw.Draw(picture).ellipse((x - 34, y - 34, x + 34, y + 34), "#d33")
    picture.save(file := tmp_path / "dots.png")
    whole, tiled = (
        [x["class"] for x in detect(SHAPES / "shapes.onnx", file, *options)[0]["detections"]]
        for options in ([], ["--tile", 400])
    )
    names = (SHAPES / "names.txt").read_text().split()
    assert names.index("triangle") in whole
    assert tiled == [names.index("circle")] * 3
