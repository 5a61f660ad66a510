"""No graph of reshapes, transposes, concats and gathers gets a wrong batch, or needs a Loop."""

import os

import numpy as np
import onnx
import pytest

from helpers.batches import assert_as_alone
from helpers.product import convert
from helpers.random_graphs import Generator

SEEDS = int(os.environ.get("GRAFT_SEEDS", "200"))


@pytest.mark.parametrize("seed", range(SEEDS))
def test_each_image_gets_what_it_gets_alone(tmp_path, rng, seed):
    generator = Generator(seed)
    original = generator.model()
    path, report = convert(original, tmp_path, "--dynamic-batch", "--no-verify")
    onnx.checker.check_model(path, full_check=True)
    assert report["looped_nodes"] == 0
    images = rng.random((5, *generator.shape[1:]), np.float32)
    assert_as_alone(original, path, images, sizes=(1, 2, 5), tolerance=0)
