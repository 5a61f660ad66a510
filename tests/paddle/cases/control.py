"""Structure: blocks, lists, and storage that ops share."""

import paddle
from paddle import _C_ops as ops
from paddle.static.nn import cond, while_loop

from harness import B, Cases, H, f32, i32, setting, weight

case = Cases()
X = f32(B, H)
CHOICE = setting(True, False, True, dtype="bool")
PASSES = setting(0, 2, 5)


def counting(passes, body, *values):
    start = paddle.zeros([], "int64")
    return while_loop(
        lambda i, *_: i < passes, lambda i, *x: [i + 1, *body(i, *x)], [start, *values]
    )


case("data", lambda x, y: (x, x, y), X, i32())
case("fetch", lambda x: (x * x, paddle.ones([2])), X)
case(
    "builtin.parameter",
    lambda x, a, b, unused: x.sum() * a + b,
    X,
    weight(2, 3),
    weight(),
    weight(5),
)
case("builtin.combine", lambda x: paddle.concat([x, x]), X)
case("builtin.split", lambda x: x.split([2, -1], 1)[1], X)

case(
    "if",
    lambda x, c, w: cond(c, lambda: (x * w, x), lambda: (x.sum(0, keepdim=True), -x)),
    X,
    CHOICE,
    weight(),
)
case(
    "if",
    lambda x, c: cond(
        c.reshape([1]),
        lambda: cond(x.sum() > 0, lambda: x + 1, lambda: x * 2),
        lambda: paddle.ones([2, 2]),
    ),
    X,
    CHOICE,
)
case(
    "cf.yield",
    lambda x, c: cond(
        c, lambda: (paddle.shape(x), paddle.shape(x)), lambda: (paddle.shape(x.T), paddle.shape(x))
    ),
    X,
    CHOICE,
)
case(
    "while",
    lambda x, n, w: counting(n, lambda i, y: [paddle.tanh(y * w + x) + i.cast("float32")], x),
    X,
    PASSES,
    weight(),
)
case(
    "while",
    lambda x, n: counting(
        n, lambda _, y: [paddle.concat([y, y[:1] + paddle.shape(y)[0].cast("float32")])], x
    ),
    X,
    PASSES,
)
case(
    "while",
    lambda x, n: counting(
        n,
        lambda i, y, z: [
            z,
            cond(i % 2 == 0, lambda: counting(i, lambda _, a: [a * 2], y)[1], lambda: y - 1),
        ],
        x,
        x * 3,
    ),
    X,
    PASSES,
)


def changed_in_branch(x, c):
    own = paddle.assign(x)
    cond(c, lambda: ops.add_(own, x), lambda: x + 1)
    return own + 0


def changed_in_loop(x, n):
    own = paddle.ones_like(x)
    last = counting(n, lambda _, y: [y + ops.add_(own, x)], x)[1]
    return own + 0, last


def changed_constant(x):
    """The two constants are equal, and only one of them is written."""
    first, second = paddle.full([3], 2.0), paddle.full([3], 2.0)
    ops.add_(first, x)
    return first + second


def changed_through_another_name(x):
    own = paddle.assign(x)
    ops.abs_(ops.share_data_(own))
    return own + 0


def changed_through_a_view(x):
    own = paddle.assign(x)
    flat = ops.flatten_(own, 0, 1)
    return paddle.sin(ops.abs_(flat)), paddle.assign(own)


case("flatten_", changed_through_a_view, X)
case("if", changed_in_branch, X, CHOICE)
case("while", changed_in_loop, X, PASSES)
case("add_", changed_constant, f32(3))
case("abs_", changed_through_another_name, X)


def collected(x, n):
    start = paddle.tensor.array_write(x, paddle.zeros([1], "int64"))
    array = counting(
        n,
        lambda i, a: [paddle.tensor.array_write(x * i.cast("float32"), (i + 1).reshape([1]), a)],
        start,
    )[1]
    paddle.tensor.array_write(-x, paddle.zeros([1], "int64"), array)
    return array


case(
    "create_array",
    lambda x: (x, paddle.tensor.array_length(paddle.tensor.create_array("int32"))),
    X,
)
case(
    "array_write_",
    lambda x, n: paddle.tensor.array_read(collected(x, n), paddle.zeros([1], "int64")),
    X,
    PASSES,
)
case(
    "array_read", lambda x, n: paddle.tensor.array_read(collected(x, n), n.reshape([1])), X, PASSES
)
case("array_length", lambda x, n: paddle.tensor.array_length(collected(x, n)), X, PASSES)
case("slice_array_dense", lambda x, n: collected(x, n)[-1], X, PASSES)
case(
    "array_to_tensor",
    lambda x, n: (paddle.concat(collected(x, n), 1), paddle.stack(collected(x, n))),
    X,
    PASSES,
)
