"""Two GEMMs that the CPU engine computes as one step, a block of scores at a time."""

import numpy as np
import pytest

from helpers.cpu_cases import case
from helpers.engines import ENGINE, assert_within_range, compiled, engine_session, steps_of

SHAPES = {"q": (2, 3, 101, 9), "k": (2, 3, 9, 37), "v": (2, 3, 37, 21)}
END = " p = Softmax(m) y = MatMul(p, v)"


def attention(between, end=END, shapes=None, **weights):
    return case(SHAPES | (shapes or {}), f"s = MatMul(q, k) {between}{end}", **weights)


CAUSAL = np.float32(np.where(np.tri(101, 37), 0, -np.inf))
# With the steps that become one.
FORMS = {
    "plain": (attention("m = Identity(s)"), 3),
    "scaled_and_causal": (attention("d = Div(s, f) m = Add(d, c)", f=3.0, c=CAUSAL), 4),
    "filled_and_guarded": (
        attention(
            "m = Where(c, s, low)",
            " p = Softmax(m) n = IsNaN(p) g = Where(n, zero, p) y = MatMul(g, v)",
            c=np.tri(101, 37, -3, bool),
            low=-np.inf,
            zero=0.0,
        ),
        4,
    ),
    "after_the_softmax": (
        attention("", " p = Softmax(s) d = Mul(p, c) y = MatMul(d, v)", c=(37,)),
        4,
    ),
    "scaled_values": (attention("", " p = Softmax(s) o = MatMul(p, v) y = Mul(o, f)", f=3.0), 3),
    "long_and_masked": (
        attention(
            "m = Add(s, c)",
            shapes={"k": (9, 700), "v": (700, 21)},
            c=np.float32(np.where(np.tri(101, 700, 400), np.finfo("f").min, 0)),
        ),
        4,
    ),
    "mask_of_keys": (attention("m = Add(c, s)", shapes={"c": (2, 1, 1, 37)}), 4),
    "mask_of_queries": (attention("m = Mul(s, c)", shapes={"c": (3, 101, 1)}), 4),
    "heads_apart": (
        attention(
            "r = Reshape(s, apart) a = Add(r, c) m = Reshape(a, together)",
            shapes={"q": (6, 101, 9), "k": (6, 9, 37), "v": (6, 37, 21), "c": (2, 1, 101, 37)},
            apart=[2, 3, 101, 37],
            together=[6, 101, 37],
        ),
        4,
    ),
    "shared_keys": (attention("m = Add(s, s)", shapes={"k": (9, 37), "v": (2, 1, 37, 21)}), 4),
    "one_query": (
        attention("m = Relu(s)", shapes={"q": (2, 3, 1, 9), "k": (9, 1100), "v": (1100, 5)}),
        3,
    ),
    "few_scores": (attention("m = Relu(s)", shapes={"q": (2, 3, 5, 9)}), 1),
    "two_scores": (attention("n = Neg(q) t = MatMul(n, k) m = Sub(s, t)"), 4),
    "no_softmax": (attention("", " p = Sigmoid(s) o = MatMul(p, v) y = Tanh(o)"), 2),
    "late_values": (attention("", " p = Softmax(s) w = Relu(v) y = MatMul(p, w)"), 3),
    "three_products": (
        attention("", " p = Softmax(s) o = MatMul(p, v) y = MatMul(o, c)", {"c": (2, 1, 21, 5)}),
        3,
    ),
    "many_masks": (
        attention("a = Sub(s, c) b = Sub(a, c) d = Sub(b, c) m = Sub(d, c)", c=(37,)),
        1,
    ),
    "softmax_down": (attention("", " p = Softmax<axis=2>(s) y = MatMul(p, v)"), 1),
    "scores_leave": (attention("", " z = Softmax(s) y = MatMul(z, v)"), 1),
    "scores_used_twice": (attention("m = Identity(s) z = Neg(s)"), 1),
    "wider_mask": (attention("m = Add(s, c)", shapes={"c": (2, 1, 1, 1, 37)}), 1),
    "transposed": (attention("m = Transpose<perm=[0,1,3,2]>(s)", shapes={"v": (101, 4)}), 1),
    "other_rows": (
        attention("m = Reshape(s, to)", shapes={"v": (2, 1, 37, 4)}, to=[2, 1, -1, 37]),
        1,
    ),
    "scores_on_the_right": (attention("", " p = Softmax(s) y = MatMul(v, p)", {"v": (5, 101)}), 1),
}


def longest_step(file, feeds, folder):
    return max(x.count("+") + 1 for x in steps_of(file, feeds, folder))


@pytest.mark.parametrize("name", FORMS)
def test_the_forms_of_attention_and_their_lookalikes(host, tmp_path, name):
    example, steps = FORMS[name]
    file, _, feeds, expected = compiled(example, tmp_path)
    assert_within_range(host.run(file, feeds, [ENGINE]), expected, 1e-5)
    assert longest_step(file, feeds, tmp_path) == steps


@pytest.mark.parametrize("seed", range(10))
def test_random_sizes_give_the_same_bits_on_any_threads(tmp_path, seed):
    """Queries, keys and values are slices of one tensor. Large batches run an image at a time."""
    rng = np.random.default_rng(seed)
    batch, heads, tokens, depth = (int(x) for x in rng.integers([2, 2, 32, 2], [5, 5, 900, 70]))
    body = """a, b, c = Split<axis=2>(x) q = Transpose<perm=[0,2,1,3]>(a)
        k = Transpose<perm=[0,2,3,1]>(b) v = Transpose<perm=[0,2,1,3]>(c) s = MatMul(q, k)
        d = Div(s, f) m = Add(d, bias) p = Softmax(m) y = MatMul(p, v)"""
    shapes = {"x": (batch, tokens, 3 * heads, depth)}
    if seed % 2 == 0:
        shapes["bias"] = batch, 1, tokens, tokens
    weights = {"f": 9.0} | ({} if "bias" in shapes else {"bias": (heads, 1, tokens)})
    file, _, feeds, expected = compiled(case(shapes, body, **weights), tmp_path)
    assert longest_step(file, feeds, tmp_path) == 4
    joined = [engine_session(file, threads=n)(feeds) for n in (1, 2)]
    assert_within_range(joined[0], expected, 1e-5)
    np.testing.assert_equal(*joined)
