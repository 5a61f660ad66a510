"""Seeded random nodes of each op, with the results of an independent oracle."""

import numpy as np

from helpers.cases import attention, deform, grid, nms, roi, tensor

MAKERS = roi.MAKERS | deform.MAKERS | grid.MAKERS | attention.MAKERS | tensor.MAKERS | nms.MAKERS


def cases(name, count):
    return [MAKERS[name](np.random.default_rng(seed)) for seed in range(count)]
