"""The layers before a pooled token compute only that token, in the CPU engine."""

import numpy as np
import pytest

from helpers.cpu_cases import case
from helpers.engines import assert_within_range, compile_model, engine_session

WEIGHTS = {"w": (8, 8), "b": (8,), "by_token": (5, 1)}
WEIGHTS |= {
    "zero": 0,
    "one": [1],
    "second": 1,
    "last": -1,
    "back": [-1],
    "end": [2**62],
    "none": [0],
}
LAYERS = (
    "h = MatMul(x, w) a = Add(h, b) r = Add(a, x) n = LayerNormalization(r, b) m = MatMul(n, w) "
)
FIRST = " y = Gather<axis=1>(g, zero)"


@pytest.mark.parametrize(
    ("rest", "rows"),
    [
        ("g = Tanh(m)" + FIRST, 1 + 1),
        ("g = Mul(m, by_token) y = Gather<axis=-2>(g, last)", 1 + 1),
        ("g = Add(m, r) y = Slice(g, back, end, one)", 1 + 1),
        ("e = ReduceMean<axes=[2]>(m) g = Sub(m, e) y = Slice(g, none, one, one)", 1 + 1),
        ("g = Tanh(m) z = Neg(r)" + FIRST, 5 + 1),
        ("g = Tanh(m) z = Shape(g)" + FIRST, 5 + 5),
        ("e = ReduceMean<axes=[1]>(m) g = Sub(m, e)" + FIRST, 5 + 5),
        ("g = Softmax<axis=1>(m)" + FIRST, 5 + 5),
        ("g = LayerNormalization<axis=1>(m, b)" + FIRST, 5 + 5),
        ("g = Tanh(m) y = Gather<axis=1>(g, second)", 5 + 5),
        ("g = Tanh(m) y = Gather<axis=2>(g, zero)", 5 + 5),
        ("g = Tanh(m) y = Slice(g, none, end, one)", 5 + 5),
    ],
)
def test_only_layers_that_keep_tokens_apart_are_cut(tmp_path, rest, rows):
    model, feeds = case((2, 5, 8), LAYERS + rest, **WEIGHTS).build()
    file, report = compile_model(model, tmp_path, "cpu")
    assert report["verification"]["done"]
    profile = tmp_path / "profile.tsv"
    assert_within_range(engine_session(file, profile=profile)(feeds), engine_session(model)(feeds))
    flops = np.loadtxt(profile, delimiter="\t", usecols=4).sum()
    assert flops == rows * 2 * 2 * 8 * 8
