"""Activations that exporters spell as x times a gate, which the CPU engine makes one node of."""

import functools

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from helpers.cpu_cases import case, named_in
from helpers.engines import ENGINE, assert_within_range, compiled, engine_session, steps_of
from helpers.gates import GATES, NUMBERS, TANH

OTHERS = {
    "no_gelu": "p = Div(c, three) e = Erf(p) g = Add(e, one) y = Mul(c, g)",
    "no_mish": "p = Softplus(c) q = Tanh(p) g = Tanh(q) y = Mul(c, g)",
    "mish_of_a_line": "a = Mul(c, two) p = Softplus(a) g = Tanh(p) y = Mul(c, g)",
    "shifted_gate": "p = Sigmoid(c) g = Add(p, one) y = Mul(c, g)",
    "shifted_inside": "p = Add(c, one) g = Sigmoid(p) y = Mul(c, g)",
    "shifted_factor": "h = Add(c, one) g = Sigmoid(c) y = Mul(h, g)",
    "shifted_result": "g = Sigmoid(c) q = Mul(c, g) y = Sub(one, q)",
    "plain_tanh": "g = Tanh(c) y = Mul(c, g)",
    "square_inside": f"t = Mul(c, c) {TANH} y = Mul(c, g)",
    "fourth_power": f"u = Pow(c, three) t = Mul(c, u) {TANH} y = Mul(c, g)",
    "difference": "t = Pow(c, three) p = Sub(c, t) g = Sigmoid(p) y = Mul(c, g)",
    "clipped_cube": "p = Pow(c, three) g = Clip(p, zero, six) y = Mul(c, g)",
    "gate_of_another": "o = Abs(c) g = Sigmoid(o) y = Mul(c, g)",
    "gate_is_output": "z = Sigmoid(c) y = Mul(c, z)",
    "inside_is_output": f"z = Mul(c, c) t = Mul(c, z) {TANH} y = Mul(c, g)",
    "input_is_output": "g = Sigmoid(c) y = Mul(c, g) z = Neg(c)",
    "adds_axes_inside": "p = Mul(c, deep) g = Sigmoid(p) y = Mul(c, g)",
    "adds_axes_after": "g = Sigmoid(c) q = Mul(c, g) y = Mul(q, deep)",
    "twice": "g = Sigmoid(c) q = Mul(c, g) r = Mul(q, two) h = Sigmoid(r) y = Mul(r, h)",
    "computed_shape": (
        "s = Shape(c) m = Mul(s, unit) p = Reshape(c, m) g = Sigmoid(p) y = Mul(c, g)"
    ),
}
# What comes first, and the steps that a gate then adds to it.
BEFORE = {
    "layer": ("c = Conv(x, w) ", 0),
    "layer_of_one": ("c = Conv(x, v) ", 0),
    "activation": ("o1 = Conv(x, w) c = LeakyRelu<alpha=0.5>(o1) ", 1),
}


def example(body, shape=(2, 19, 9, 11)):
    known = NUMBERS | {"w": (19, 19, 1, 1), "v": (1, 19, 1, 1)}
    return case(shape, body, **named_in(body, known))


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    return functools.cache(lambda body: compiled(example(body), tmp_path_factory.mktemp("gate")))


@pytest.mark.parametrize("name", GATES)
def test_a_gate_in_every_host(host, prepared, name):
    file, _, feeds, expected = prepared(BEFORE["layer"][0] + GATES[name])
    assert_within_range(host.run(file, feeds, [ENGINE]), expected, 1e-5)


@pytest.mark.parametrize("before", BEFORE)
@pytest.mark.parametrize("name", GATES | OTHERS)
def test_gates_and_their_lookalikes(prepared, tmp_path, name, before):
    start, passes = BEFORE[before]
    file, report, feeds, expected = prepared(start + (GATES | OTHERS)[name])
    assert not report["fallbacks"]
    assert_within_range(engine_session(file)(feeds), expected, 1e-5)
    if name in GATES:
        assert steps_of(file, feeds, tmp_path).count("element-wise") == passes


@pytest.mark.parametrize("name", GATES)
def test_a_gate_over_the_whole_range(tmp_path, name):
    """ORT's own sigmoid is 0 from about -16 on, so ONNX's reference is the oracle."""
    sizes = np.geomspace(1e-20, 1e20, 4001)
    x = np.concatenate([sizes, -sizes, np.linspace(-100, 100, 8001), [0, np.nan]]).astype("float32")
    alone = example("c = Identity(x) " + GATES[name], x.shape)
    (got,) = engine_session(compiled(alone, tmp_path)[0])({"x": x})
    with np.errstate(all="ignore"):
        (wanted,) = ReferenceEvaluator(alone.build()[0]).run(None, {"x": x})
    np.testing.assert_allclose(got[:-1], wanted[:-1], 2e-6, 1e-6)
    assert np.isnan(got[-1])
