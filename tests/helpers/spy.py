"""A model that reports its own input, so that tests see what pre-processing makes of a picture."""

import numpy as np
from PIL import Image

from helpers.models import parse
from helpers.product import convert, detect


def spy_model(size, capacity, span):
    """The score of each class is one number: the input's height, its width, then its elements.
    Without `size` it takes any, up to `capacity` elements."""
    count = 2 + (capacity or 3 * size[0] * size[1])
    sides = ",".join(map(str, size)) if size else "h,w"
    text = f"""g (float[1,3,{sides}] x) => (float[1,{4 + count},1] y) {{
        shape = Shape<start=2>(x)\n wide = Cast<to=1>(shape)\n sides = Div(wide, unit)
        flat = Reshape(x, row)
        all = Concat<axis=0>(sides, flat, zeros)\n kept = Slice(all, first, last)
        column = Reshape(kept, upright)\n small = Div(column, span)\n scores = Add(small, lift)
        y = Concat<axis=1>(box, scores) }}"""
    numbers = {"row": [-1], "first": [0], "last": [count], "upright": [1, count, 1]}
    floats = {"span": span, "unit": 1024 / span, "lift": 0.625}
    floats |= {"box": np.ones((1, 4, 1)), "zeros": np.zeros(count)}
    return parse(text, **numbers, **{k: np.float32(v) for k, v in floats.items()}), count


class Spy:
    def __init__(self, folder, *options, size=None, capacity=None, pixels=False):
        """With `pixels`, the elements are integers up to 255."""
        self.pixels, self.span = pixels, 1024 if pixels else 16
        model, count = spy_model(size, capacity, self.span)
        nms = ["--head", "yolov8", "--nms", "fused", "--multi-label", "--max-det", count]
        nms += ["--conf", 0.01]
        self.model, self.report = convert(model, folder, *nms, "--no-verify", *options)

    def __call__(self, *files):
        """The input [3,H,W] for each file."""
        inputs = []
        for result in detect(self.model, *files):
            found = sorted((x["class"], x["score"]) for x in result["detections"])
            numbers = (np.array(found)[:, 1] - 0.625) * self.span
            height, width = np.rint(numbers[:2] * 1024 / self.span).astype(int)
            numbers = numbers.round(2) if self.pixels else numbers
            inputs.append(numbers[2 : 2 + 3 * height * width].reshape(3, height, width))
        return inputs


def noise_pictures(folder, rng, sizes):
    """Files and pixels. Noise shows a shift by any fraction of a pixel."""
    files = [folder / f"noise{i}.png" for i in range(len(sizes))]
    pictures = [rng.integers(256, size=(*size, 3), dtype=np.uint8) for size in sizes]
    for file, pixels in zip(files, pictures, strict=True):
        Image.fromarray(pixels).save(file)
    return files, pictures
