"""A last layer with its Softmax, ReduceMax and ArgMax, as `graft ocr` builds it."""

import numpy as np
import pytest

from helpers.engines import compile_model, engine_session, steps_of
from helpers.models import parse


def last_layer(rng, classes, opset, keep, quantised):
    weights = {
        "w": rng.normal(0, 0.5, (24, classes)).astype("f"),
        "b": rng.normal(0, 1, classes).astype("f"),
    }
    layer = "y = MatMul(x, w)"
    if quantised:
        weights["w"] = rng.integers(-127, 128, (24, classes), "int8")
        weights |= {
            "s": rng.uniform(0.002, 0.01, classes).astype("f"),
            "t": np.array(0.04, "f"),
            "z": np.array(128, "uint8"),
        }
        layer = """q = QuantizeLinear(x, t, z) d = DequantizeLinear(q, t, z)
            v = DequantizeLinear<axis=1>(w, s) y = MatMul(d, v)"""
    largest = f"ReduceMax<keepdims={keep}, axes=[-1]>(p)"
    if opset >= 18:
        largest, weights["a"] = f"ReduceMax<keepdims={keep}>(p, a)", np.array([-1])
    shape = "[N,T,1]" if keep else "[N,T]"
    return parse(
        f"""g (float[N,T,24] x) => (float{shape} score, int64{shape} best) {{
          {layer} l = Add(y, b) p = Softmax<axis=-1>(l)
          score = {largest} best = ArgMax<axis=-1, keepdims={keep}>(p) }}""",
        opset,
        **weights,
    )


@pytest.mark.parametrize(
    ("classes", "opset", "keep", "quantised"),
    [(769, 11, 0, False), (2001, 18, 1, False), (1536, 17, 0, False), (2500, 17, 0, True)],
)
def test_it_is_fused_and_agrees_with_ort(rng, tmp_path, classes, opset, keep, quantised):
    model = last_layer(rng, classes, opset, keep, quantised)
    file, _ = compile_model(model, tmp_path, "cpu", "--no-verify", "--min-subgraph-size", 1)
    oracle = engine_session(model, optimise=False)
    for shape in (1, 1, 24), (3, 37, 24), (2, 0, 24):
        feeds = {"x": rng.normal(0, 1.5, shape).astype("f")}
        score, best = engine_session(file, threads=2)(feeds)
        if shape[1] == 0:
            assert score.shape[:2] == best.shape[:2] == shape[:2]
            continue
        np.testing.assert_allclose(score, oracle(feeds)[0], 1e-4)
        np.testing.assert_array_equal(best, oracle(feeds)[1])
        steps = steps_of(file, feeds, tmp_path)
        assert "top class" in steps
        assert "softmax" not in steps
        assert any("int8 GEMM" in x for x in steps) == quantised
