import numpy as np
from torch.nn import functional

from helpers.cases.case import Case, channels, normal, number, pick, wide
from helpers.product import session

PADDINGS = ["zeros", "border", "reflection"]


def draw(rng):
    axes, batch = pick(rng, 2, 2, 3), pick(rng, 0, 1, 1, 2, 3)
    x = normal(rng, batch, channels(rng), *rng.choice([1, 2, 4, 5, 9, 16], axes))
    grid = rng.uniform(-1, 1, (batch, *rng.integers(1, 44 // axes, axes), axes)) * pick(rng, 1.2, 6)
    if rng.random() < 0.5:  # exactly on pixels, and between two
        grid = np.round(grid * 8) / 8
    mode = number(rng, 0, 2 if axes == 2 else 1)
    return {"x": x, "grid": grid.astype(np.float32)}, mode, number(rng, 0, 2), number(rng, 0, 1)


def sampler(rng):
    inputs, mode, padding, aligned = draw(rng)
    name = ["bilinear", "nearest", "bicubic"][mode]
    y = functional.grid_sample(*map(wide, inputs.values()), name, PADDINGS[padding], bool(aligned))
    attributes = {"interpolation_mode": mode, "padding_mode": padding, "align_corners": aligned}
    return Case("grid_sampler", pick(rng, "mmcv", "mmdeploy"), inputs, attributes, [y])


def standard(rng):
    inputs, mode, padding, aligned = draw(rng)
    attributes = {
        "mode": ["linear", "nearest", "cubic"][mode],
        "padding_mode": PADDINGS[padding],
        "align_corners": aligned,
    }
    case = Case("GridSample", "", inputs, attributes, [np.float32(0)])
    case.expected = session(case.model(opset=20))(*inputs.values())
    case.domain = "ai.graft"
    return case


MAKERS = {"grid_sampler": sampler, "GridSample": standard}
