import numpy as np
from torch.nn import functional

from helpers.cases.case import Case, channels, normal, number, pick, wide

PADDINGS = ["zeros", "border", "reflection"]


def draw(rng, dtype):
    axes, batch = pick(rng, 2, 2, 3), pick(rng, 0, 1, 1, 2, 3)
    x = normal(rng, batch, channels(rng), *rng.choice([1, 2, 4, 5, 9, 16], axes))
    grid = rng.uniform(-1, 1, (batch, *rng.integers(1, 44 // axes, axes), axes)) * pick(rng, 1.2, 6)
    if rng.random() < 0.5:  # exactly on pixels, and between two
        grid = np.round(grid * 8) / 8
    mode = number(rng, 0, 2 if axes == 2 else 1)
    return (
        {"x": x.astype(dtype), "grid": grid.astype(dtype)},
        mode,
        number(rng, 0, 2),
        number(rng, 0, 1),
    )


def sampler(rng, dtype):
    inputs, mode, padding, aligned = draw(rng, dtype)
    name = ["bilinear", "nearest", "bicubic"][mode]
    y = functional.grid_sample(*map(wide, inputs.values()), name, PADDINGS[padding], bool(aligned))
    attributes = {"interpolation_mode": mode, "padding_mode": padding, "align_corners": aligned}
    return Case("grid_sampler", pick(rng, "mmcv", "mmdeploy"), inputs, attributes, [y])


def standard(rng, dtype):
    inputs, mode, padding, aligned = draw(rng, dtype)
    attributes = {
        "mode": ["linear", "nearest", "cubic"][mode],
        "padding_mode": PADDINGS[padding],
        "align_corners": aligned,
    }
    return Case("GridSample", "ai.graft", inputs, attributes, [np.float32(0)]).by_ort(20)


MAKERS = {"grid_sampler": sampler, "GridSample": standard}
