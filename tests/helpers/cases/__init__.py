"""Seeded random nodes of each op, with the results of an independent oracle."""

import numpy as np

from helpers.cases import attention, deform, grid, nms, roi, tensor

MAKERS = roi.MAKERS | deform.MAKERS | grid.MAKERS | attention.MAKERS | tensor.MAKERS | nms.MAKERS


def cases(name, count):
    """Every fourth is in float16."""
    types = [np.float16 if seed % 4 == 3 else np.float32 for seed in range(count)]
    return [MAKERS[name](np.random.default_rng(i), x).narrowed(x) for i, x in enumerate(types)]
