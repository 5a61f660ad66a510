"""Activations, arithmetic, logic, reductions and new tensors."""

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import _C_ops as ops

from harness import B, Cases, H, W, among, f16, f32, f64, flags, i8, i32, i64, setting, u8

case = Cases()
X = f32(B, 3, H)
SPECIAL = among([np.nan, np.inf, -np.inf, 0, 1.5], B, H)


def in_place(op, *settings):
    """The result, and what the operand and an earlier copy of it hold afterwards."""

    def function(x, *others):
        own = paddle.assign(x)
        before = paddle.assign(own)
        return getattr(ops, op)(own, *others, *settings), paddle.assign(own), before

    return function


def twice(function):
    """For a tensor and a 0-D one."""
    return lambda x, y: (function(x), function(y))


for name in ("abs atan asinh cos cosh erf exp sign sin sinh tanh square ceil floor round").split():
    case(name, twice(getattr(paddle, name)), f32(B, 3, H, low=-4, high=4), f32())
for name in ["acos", "asin", "atanh", "tan"]:
    case(name, twice(getattr(paddle, name)), f32(B, H, low=-0.95, high=0.95), f32(low=0, high=0.9))
for name in ["acosh", "log", "log2", "log10", "reciprocal", "rsqrt", "sqrt"]:
    case(name, twice(getattr(paddle, name)), f32(B, H, low=1.01, high=9), f32(low=1.5, high=9))
for name in ["abs", "sign", "ceil", "floor", "round", "square"]:
    case(name, twice(getattr(paddle, name)), i32(B, H), i64())
for name in (
    "relu relu6 sigmoid silu swish hardswish hardsigmoid softsign softplus mish gelu"
    " elu selu celu leaky_relu thresholded_relu hardtanh"
).split():
    case(name, twice(getattr(F, name)), f32(B, 3, H, low=-30, high=30), f32())
for name in ["isnan", "isinf", "isfinite"]:
    case(name, twice(getattr(paddle, name)), SPECIAL, i32(B))
case(
    "round",
    lambda x: [paddle.round(x, n) for n in (0, 1, -1)],
    among([0.5, 1.5, -2.5, 0.26, 17.3, -35], B, H),
)
case("logsigmoid", twice(F.log_sigmoid), f32(B, H, low=-90, high=90), f32())
case("tanh_shrink", twice(F.tanhshrink), X, f32())
case("stanh", lambda x: (paddle.stanh(x), paddle.stanh(x, 0.3, -2)), X)
case(
    "softplus", lambda x: (F.softplus(x, 2.5, 1.5), F.softplus(x, -0.5, 30), F.softplus(x * 60)), X
)
case("mish", lambda x: ops.mish(x, 0.5), X)
case("gelu", lambda x: F.gelu(x, approximate=True), f32(B, H, low=-6, high=6))
case("elu", lambda x: (F.elu(x, 0.3), F.elu(x, -1.5)), X)
case("celu", lambda x: (F.celu(x, 0.3), F.celu(x, -1.5)), X)
case("selu", lambda x: F.selu(x, 1.5, 0.4), X)
case("leaky_relu", lambda x: (F.leaky_relu(x, 0.3), F.leaky_relu(x, 2.5)), X)
case("hardsigmoid", lambda x: F.hardsigmoid(x, 0.4, 0.3), X)
case("hardtanh", lambda x: F.hardtanh(x, -0.4, 0.3), X)
case("thresholded_relu", lambda x: F.thresholded_relu(x, -0.5, 7.0), X)
case("prelu", F.prelu, X, f32(1))
case("prelu", F.prelu, f32(B, 3, H, W), f32(3))
case("prelu", F.prelu, f32(B, 3), f32(3))
case("prelu", lambda x, a: F.prelu(x, a, "NHWC"), f32(B, H, W, 3), f32(3))
case("prelu", lambda x, a: ops.prelu(x, a, "NCHW", "element"), f32(B, 3, 4), f32(1, 3, 4))
case("sin", paddle.sin, f64(B, H))
case("exp", paddle.exp, f16(B, H), tolerance=2e-3)  # float16 has 11 bits
for name in ["abs_", "exp_", "relu_", "sigmoid_", "tanh_"]:
    case(name, in_place(name), X)
case("sqrt_", in_place("sqrt_"), f32(B, H, low=0))
case("elu_", in_place("elu_", 0.5), X)
case("leaky_relu_", in_place("leaky_relu_", 0.2), X)

DIVISORS = [-4, -3, -1, 2, 3, 5]
for name in ("add subtract multiply divide maximum minimum remainder floor_divide").split():
    function = getattr(paddle, name)
    case(name, function, f32(B, 3, H, low=-9, high=9), among([-1.7, -0.5, 0.3, 2], 3, 1))
    case(name, function, i32(B, 1, H), among(DIVISORS, 4, H, dtype="int32"))
    case(name, function, i64(), among(DIVISORS, dtype="int64"))
case(
    "floor_divide",
    lambda x, y, a, b: (x // y, a // b),
    among([0, 1, -2.5, 7, 1e9], 4, H),
    among([0, np.inf, -np.inf, -0.7], 4, H),
    among([2**31 - 1, -(2**31) + 1, -5], 4, H, dtype="int32"),
    among([-7, 3, 2**31 - 1], 4, H, dtype="int32"),
)
for name in ["add_", "subtract_", "multiply_", "divide_", "remainder_"]:
    case(name, in_place(name), X, among(DIVISORS, H))
case("add", paddle.add, f32(B, H), f64(H))
case("add", paddle.add, u8(B, H, low=100, high=255), u8(H, low=0, high=255))
case("multiply", paddle.multiply, flags(B, H), flags(H))
case("maximum", paddle.maximum, among([np.inf, -np.inf, 0], B, H), f32(H))
case("add_n", lambda x, y: paddle.add_n([x, y, x]), X, X)
case("elementwise_pow", paddle.pow, f32(B, H, low=0.1), f32(H))
case("elementwise_pow", paddle.pow, i32(B, H, low=-4, high=4), i32(H, low=0, high=5))
case("pow", lambda x: [paddle.pow(x, y) for y in (2, 3, 0.5, -1.5, 0, 1)], f32(B, H, low=0.1))
case("pow", lambda x, y: (ops.pow(x, 3), ops.pow(y, 2)), i64(B, H), i32())
case("scale", lambda x: (paddle.scale(x, 1.5, -2), paddle.scale(x, 1.5, -2, False), -x), X)
case("scale", lambda x: (paddle.scale(x, 3, -2), paddle.scale(x, 2.5, 1.5, False)), i32(B, H))
case("scale", lambda x, s: paddle.scale(x, s, 1), f32(), setting([2], [3], [-1], dtype="float32"))
case("scale_", in_place("scale_", 2.0, 1.0, True), X)
case("clip", lambda x: (x.clip(-0.5, 1), x.clip(min=0.2), x.clip(max=0.2)), X)
case("clip", lambda x, y: (x.clip(-3, 4), x.clip(min=2), y.clip(max=2)), i32(B, H), i64())
case("clip", paddle.clip, X, setting(-1, 0, 0.5, dtype="float32"), setting([1.5], dtype="float32"))
case("clip_", in_place("clip_", -1.0, 0.5), X)
case("increment", lambda x: ops.increment(x, 2.0), i64(1))
case("increment_", in_place("increment_", 1.5), f32())

for name in ["equal", "not_equal", "less_than", "less_equal", "greater_than", "greater_equal"]:
    function = getattr(paddle, name)
    case(name, function, among([np.nan, np.inf, 0, 1e-20, 1], B, H), among([np.inf, 0, 1], H))
    case(
        name,
        lambda x, y, a, b, f=function: (f(x, y), f(a, b)),
        i64(B, H, low=7),
        i64(low=8),
        flags(B, H),
        flags(H),
    )
for name in ["equal_", "not_equal_", "less_equal_", "greater_equal_"]:
    case(name, lambda x, y, op=name: in_place(op)(x, y)[0], i32(B, H, low=7), i32(H, low=7))
for name in ["and", "or", "xor"]:
    logical, bitwise = getattr(paddle, f"logical_{name}"), getattr(paddle, f"bitwise_{name}")
    case(f"logical_{name}", logical, flags(B, H), flags(H))
    case(f"logical_{name}", logical, among([0, 0.5, -2], B, H), among([0, 3]))
    case(f"bitwise_{name}", bitwise, flags(B, H), flags())
    case(f"bitwise_{name}", bitwise, i32(B, H), i32(H), opset=18)
    case(f"bitwise_{name}", bitwise, u8(B, H, low=0, high=255), u8(H, low=0, high=255), opset=18)
case("logical_not", twice(paddle.logical_not), flags(B, H), i32(B, low=0, high=1))
case("logical_not_", in_place("logical_not_"), flags(B, H))
case("logical_or_", in_place("logical_or_"), flags(B, H), flags(H))
case(
    "bitwise_not",
    lambda *xs: [~x for x in xs],
    flags(B),
    i32(B, H),
    i64(),
    i8(H),
    u8(H, low=0, high=255),
)
case("where", paddle.where, flags(B, H), f32(B, H), f32(B, H))
case(
    "where",
    lambda c, x, y: (ops.where(c, x, x * 2), ops.where(c, y, ~y)),
    flags(B, H),
    i64(B, H),
    flags(B, H),
)


def over_axes(function):
    return lambda x: [
        function(x),
        function(x, -1),
        function(x, [0, -1], keepdim=True),
        function(x, keepdim=True),
    ]


for name in ["sum", "mean", "max", "min", "prod"]:
    function = getattr(paddle, name)
    case(name, over_axes(function), f32(B, 3, H, low=-1.3, high=1.3))
    case(name, lambda x, f=function: (f(x), f(x, -1), f(x, 0, keepdim=True)), f32())
    case(
        name,
        lambda x, axes, f=function: (f(x, axes), f(x, axes, keepdim=True)),
        X,
        setting([0, 1], [-1, 0], [1, 2]),
        opset=17 if name == "sum" else 18,
    )
for name in ["sum", "max", "min"]:
    function = getattr(paddle, name)
    case(name, lambda x, y, f=function: (f(x, 1), f(y, -2)), i32(B, H), i64(B, H))
case(
    "sum", lambda x, y: (x.sum(1), y.sum(0, dtype="float64"), y.sum(dtype="int32")), flags(B, H), X
)
case("any", over_axes(paddle.any), among([0, 0, 0, 0, 1], B, 3, H, dtype="bool"))
case("all", over_axes(paddle.all), among([0, 1, 1, 1, 1], B, 3, H, dtype="bool"))
case("all", lambda x, y: (x.all(), x.any(), y.all(1), y.any(1)), flags(), flags(B, 0))
case("any", lambda x: (x.any(1), x.all(1)), i32(H, 2, low=0, high=1))
for name in "argmax", "argmin":
    function = getattr(paddle, name)
    case(
        name,
        lambda x, f=function: (f(x), f(x, keepdim=True), f(x, -1, dtype="int32"), f(x, 0, True)),
        X,
    )
    case(name, lambda x, y, f=function: (f(x, 1), f(y), f(y, -1)), i64(B, H, low=7), f32())
    case(
        name, lambda x, axis, f=function: (f(x, axis), f(x, axis, True)), X, setting([0], [-1], [1])
    )
case(
    "cumsum",
    lambda x: [ops.cumsum(x, -1, False, a, b) for a in (False, True) for b in (False, True)],
    X,
)
case(
    "cumsum",
    lambda x, y: (x.cumsum(), x.cumsum(0, "float32"), y.cumsum(), y.cumsum(0)),
    i32(B, H),
    f32(),
)
case("cumsum", paddle.cumsum, i64(B, 3, H), setting([0], [-1], [1]))
case("cumsum_", in_place("cumsum_", 1, False, True, True), X)
for order in 2, 1, 0, 3, 0.5, -1, np.inf, -np.inf:
    case(
        "p_norm",
        lambda x, p=float(order): (
            ops.p_norm(x, p, -1, 1e-12, False, False),
            ops.p_norm(x, p, 1, 1e-12, True, False),
            ops.p_norm(x, p, 0, 1e-12, False, True),
        ),
        X,
    )
case("topk", lambda x: (paddle.topk(x, 2), paddle.topk(x, 3, 1, largest=False)), X)
case("topk", lambda x, k: paddle.topk(x, k, -1), X, setting([1], [5], [3], dtype="int32"))
case("topk", lambda x, y: (paddle.topk(x, 3)[0], paddle.topk(y, 1)), i64(B, H), f32())
case("argsort", lambda x: (ops.argsort(x, -1, False, False), ops.argsort(x, 0, True, False)), X)
case(
    "argsort",
    lambda x, y: [ops.argsort(z, -1, d, True) for z in (x, y) for d in (False, True)],
    i32(B, H, low=6),
    f32(),
)
case(
    "softmax",
    lambda x, y: (F.softmax(x), F.softmax(x, 0), F.softmax(x, -2), F.softmax(y)),
    X,
    f32(),
)
case("softmax_", in_place("softmax_", 1), X)
case("log_softmax", lambda x, y: (F.log_softmax(x, 1), F.log_softmax(y)), X, f32())

DTYPES = ["float32", "float64", "int32", "int64", "bool"]
case(
    "full",
    lambda x: [
        x,
        *(paddle.full([2, 3], 7, t) for t in DTYPES),
        paddle.full([], -1.5),
        paddle.full([300, 400], 2),
    ],
    X,
)
case(
    "full_int_array",
    lambda x: (x, ops.full_int_array([1, -2, 2**62 + 1], paddle.int64, paddle.CPUPlace())),
    X,
)
case(
    "full_like",
    lambda x: [
        paddle.full_like(x, 2.5),
        paddle.zeros_like(x, "int64"),
        paddle.ones_like(x, "bool"),
    ],
    X,
)
case("full_like", paddle.full_like, i32(), setting([3], dtype="float32"))
case(
    "full_with_tensor",
    lambda x, v: (
        paddle.full(paddle.shape(x), v),
        paddle.full([x.shape[1], paddle.shape(x)[0]], 3, "int32"),
    ),
    X,
    setting([1.5], dtype="float32"),
)
case(
    "full_batch_size_like",
    lambda x: [
        ops.full_batch_size_like(x, [4, -1], t, 2.0, 2, 1, paddle.CPUPlace())
        for t in (paddle.float32, paddle.int64)
    ],
    X,
)
case("empty", lambda x: paddle.shape(paddle.empty(paddle.shape(x))), X)
case(
    "arange",
    lambda a, b, c: paddle.arange(a, b, c, "int64"),
    setting(0, 9, -3),
    setting(5, 1, 4),
    setting(1, -2, 3),
)
case("arange", lambda x: [paddle.arange(paddle.shape(x)[2], dtype=t) for t in DTYPES[:4]], X)
case("arange", lambda x: (x, paddle.arange(0.5, 3, 0.25), paddle.arange(3, 0, -0.7, "float64")), X)
# In float64, each of the float32 ranges would have one more element.
case(
    "arange",
    lambda end, step: (
        paddle.arange(0, end, step, "float32"),
        paddle.arange(1, 1.3, 0.1),
        paddle.arange(0.5, 5.2, 1.5, "int64"),
    ),
    setting(1.2, 0.3, -1, dtype="float32"),
    setting(0.2, 0.1, -1 / 49, dtype="float32"),
)
case(
    "linspace",
    lambda a, n: (paddle.linspace(a, 3, n), paddle.linspace(0, 8, n, "int32")),
    f32(1),
    setting([1], [5], [99], dtype="int32"),
)
case(
    "cast",
    lambda x, y: [z.cast(t) for z in (x, y) for t in [*DTYPES, "int8", "float16"]],
    f32(B, H, low=-9, high=9),
    i64(high=300, low=200),
)
case(
    "cast",
    lambda x, y: (x.cast("float32").cast("uint8"), y.cast("int32").cast("float64").cast("bool")),
    u8(B, H, low=0, high=255),
    flags(H),
)
case("cast_", lambda x: in_place("cast_", paddle.int32)(x)[0], f32(B, H, low=-9, high=9))
case("assign", twice(paddle.assign), X, i32())
case(
    "assign_value",
    lambda x: (
        x,
        ops.assign_value([2, 2], paddle.int64, [1, -2, 3, 2**40], paddle.CPUPlace()),
        ops.assign_value([2], paddle.bool, [True, False], paddle.CPUPlace()),
    ),
    X,
)
case("assign_value_", lambda x: x + paddle.assign(np.float32([[1.5], [-2], [3]])), X)
case("assign_out_", lambda x, y: in_place("assign_out_")(x, y * 2)[0] + 1, X, X)
case("share_data", lambda x: ops.share_data(x) + 1, X)
case("share_data_", lambda x: ops.share_data_(x * 2) + 1, i32(B))

for name, function in ("log1p", paddle.log1p), ("expm1", paddle.expm1):
    scaled = twice(lambda x, f=function: (f(x), f(x * 1e-6) * 1e6))
    case(name, scaled, f32(B, H, low=-0.9, high=9), f32(low=0))
case("trunc", twice(paddle.trunc), X, i32())
for name, function in ("hardshrink", F.hardshrink), ("softshrink", F.softshrink):
    case(name, lambda x, f=function: (f(x), f(x, 1.0)), among([-2, -1, 0, 0.5, 1, 3], B, H))
AXES = among([-2, -0.0, 0, 0.5], B, H)
case("atan2", lambda y, x, a, b: (paddle.atan2(y, x), paddle.atan2(a, b)), X, X, AXES, AXES)
case("lerp", lambda x, y, w: (paddle.lerp(x, y, w), paddle.lerp(x, y, 0.3)), X, X, f32(H))
for name in "amax", "amin", "logsumexp":
    function = getattr(paddle, name)
    case(name, lambda x, f=function: (f(x * 60), f(x, [0, -1]), f(x, 1, True)), X)
case("norm", lambda x: (ops.norm(x, 1, 1e-10, False), ops.norm(x, -1, 0.5, False)), X)
case(
    "eye", lambda n: (paddle.eye(n), paddle.eye(2, n, "int64"), paddle.eye(4, 3)), setting(1, 3, 5)
)
