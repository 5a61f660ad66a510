import importlib.util
import random
from types import SimpleNamespace

import pytest

from helpers.labelled import dump
from helpers.product import SHAPES


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    """For the detector of shapes: a folder of samples, and COCO labels of other pictures."""
    spec = importlib.util.spec_from_file_location("pictures", SHAPES / "pictures.py")
    spec.loader.exec_module(pictures := importlib.util.module_from_spec(spec))
    folder, rng = tmp_path_factory.mktemp("scenes"), random.Random(7)
    (folder / "samples").mkdir()
    for i in range(24):
        pictures.scene(rng, 320, 240)[0].save(folder / f"samples/{i:02}.png", compress_level=1)
    images, annotations = [], []
    for i in range(48):
        picture, shapes = pictures.scene(rng, 320, 240)
        picture.save(folder / f"{i:02}.png", compress_level=1)
        images.append({"id": i, "file_name": f"{i:02}.png"})
        for label, (x, y, right, bottom) in shapes:
            box = [x, y, right - x, bottom - y]
            annotations.append({"image_id": i, "category_id": label, "bbox": box})
    categories = [{"id": i, "name": name} for i, name in enumerate(pictures.NAMES)]
    labels = {"images": images, "annotations": annotations, "categories": categories}
    return SimpleNamespace(samples=folder / "samples", data=dump(labels, folder / "labels.json"))
