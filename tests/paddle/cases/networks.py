"""Convolutions, pooling, normalisation, resizing, products and recurrent layers."""

import itertools
from functools import partial

import paddle
import paddle.nn.functional as F
from paddle import _C_ops as ops

from cases.elementwise import in_place
from harness import B, Cases, D, H, W, among, f32, i8, i32, i64, renamed, setting, weight

case = Cases()
X = f32(B, 4, H, W)
LAST = f32(B, H, W, 4)
VOLUME = f32(B, 4, D, H, W)


def each(function, *options):
    return lambda *arguments: [function(*arguments, **x) for x in options]


STRIDED = [
    {},
    {"stride": [2, 1], "padding": [1, 2]},
    {"padding": [1, 0, 2, 3], "dilation": [2, 1]},
    {"padding": "SAME"},
    {"padding": "SAME", "stride": 2, "dilation": 2},
    {"padding": "SAME", "stride": [5, 4]},
    {"padding": "VALID", "stride": 3},
]
case("conv2d", each(F.conv2d, *STRIDED), X, weight(6, 4, 3, 2), weight(6))
case("conv2d", each(F.conv2d, {"padding": "SAME", "stride": 3}), X, weight(6, 4, 1, 1))
case(
    "conv2d",
    partial(F.conv2d, groups=2, padding="SAME", stride=2, data_format="NHWC"),
    LAST,
    f32(6, 2, 3, 3),
    f32(6),
)
case(
    "depthwise_conv2d",
    lambda x, w: ops.depthwise_conv2d(x, w, [2, 1], [1, 2], "EXPLICIT", 4, [1, 2], "NCHW"),
    X,
    weight(8, 1, 3, 3),
)
case(
    "depthwise_conv2d",
    lambda x, w: ops.depthwise_conv2d(x, w, [2, 2], [0, 0], "SAME", 4, [1, 1], "NHWC"),
    LAST,
    weight(4, 1, 3, 3),
)
case(
    "conv3d",
    each(
        F.conv3d,
        {},
        {"stride": [1, 2, 3], "padding": [1, 0, 2, 1, 0, 0], "dilation": [1, 2, 1]},
        {"padding": "SAME", "stride": 2},
    ),
    VOLUME,
    weight(3, 4, 2, 3, 2),
    weight(3),
)
case(
    "conv3d",
    partial(F.conv3d, groups=2, padding=1, data_format="NDHWC"),
    f32(B, D, H, W, 4),
    weight(2, 2, 3, 3, 3),
)
case(
    "conv2d_transpose",
    each(F.conv2d_transpose, *STRIDED, {"stride": 3, "output_padding": [1, 2], "padding": 1}),
    X,
    weight(4, 3, 3, 2),
    weight(3),
)
case(
    "conv2d_transpose",
    partial(F.conv2d_transpose, groups=2, stride=2, data_format="NHWC"),
    LAST,
    f32(4, 3, 2, 2),
)
case(
    "conv2d_transpose",
    partial(F.conv2d_transpose, stride=3, padding=1, output_size=[14, 18]),
    f32(B, 4, 5, 6),
    weight(4, 3, 3, 3),
)
case(
    "conv2d_transpose",
    lambda x, w, size: F.conv2d_transpose(x, w, stride=2, padding=1, output_size=size),
    X,
    weight(4, 3, 3, 3),
    setting([9, 12], [16, 13], [26, 22], dtype="int32"),
)
case(
    "depthwise_conv2d_transpose",
    lambda x, w: ops.depthwise_conv2d_transpose(
        x, w, [2, 2], [1, 0], [1, 0], [], "EXPLICIT", 4, [1, 1], "NCHW"
    ),
    X,
    weight(4, 1, 3, 3),
)
case(
    "conv3d_transpose",
    each(
        F.conv3d_transpose,
        {},
        {"stride": 2, "padding": [1, 0, 1], "output_padding": [0, 1, 1], "dilation": [1, 2, 1]},
        {"padding": "SAME", "stride": 2},
    ),
    VOLUME,
    weight(4, 2, 2, 3, 3),
    weight(2),
)
case(
    "conv3d_transpose",
    partial(F.conv3d_transpose, stride=2, groups=2, output_size=[7, 6, 7], data_format="NDHWC"),
    f32(B, 3, 3, 3, 4),
    weight(4, 1, 2, 2, 2),
)
case(
    "deformable_conv",
    lambda x, o, w, m: (
        paddle.vision.ops.deform_conv2d(x, o, w, padding=1, deformable_groups=2, groups=2, mask=m),
        paddle.vision.ops.deform_conv2d(x, o[:, :18], w, padding=2, dilation=2, groups=2),
    ),
    X,
    f32(B, 36, H, W),
    weight(6, 2, 3, 3),
    f32(B, 18, H, W, low=0, high=1),
    tolerance=1e-4,
)  # GridSample takes places as fractions of the map
case(
    "deformable_conv",
    lambda x, o, w, b: paddle.vision.ops.deform_conv2d(x, o, w, b, stride=[2, 1]),
    f32(B, 4, 7, 5),
    f32(B, 12, 3, 4),
    weight(2, 4, 3, 2),
    weight(2),
    tolerance=1e-4,
)


def pools(op, windows, kind, layout="NCHW"):
    """Each window with and without ceil_mode, and with and without counting the padding."""

    def function(x):
        return [
            op(x, kernel, strides, pads, ceil, exclusive, layout, kind, False, False, algorithm)
            for kernel, strides, pads, algorithm in windows
            for ceil in (False, True)
            for exclusive in ([True] if kind == "max" else [True, False])
        ]

    return function


def adaptive(op, kind, layout, *sizes):
    return lambda x: [
        op(x, s, [1] * len(s), [0] * len(s), False, True, layout, kind, False, True, "EXPLICIT")
        for s in sizes
    ]


for kind in "max", "avg":
    for window in [
        ([2, 2], [2, 2], [0, 0], "EXPLICIT"),
        ([3, 3], [2, 1], [1, 1], "EXPLICIT"),
        ([3, 4], [1, 2], [0, 2, 2, 1], "EXPLICIT"),
        ([3, 2], [2, 2], [1, 1], "SAME"),
        ([2, 3], [1, 1], [0, 0], "SAME"),
        ([3, 3], [2, 3], [1, 1], "VALID"),
    ]:
        case("pool2d", pools(ops.pool2d, [window], kind), X)
    case("pool2d", pools(ops.pool2d, [([3, 2], [2, 1], [1, 0], "EXPLICIT")], kind, "NHWC"), LAST)
    case(
        "pool2d",
        lambda x, k=kind: ops.pool2d(
            x, [2, 2], [4, 3], [0, 0], False, True, "NCHW", k, False, False, "SAME"
        ),
        X,
    )
    case(
        "pool2d",
        lambda x, k=kind: ops.pool2d(
            x, [2, 2], [2, 2], [1, 1], False, True, "NCHW", k, True, False, "EXPLICIT"
        ),
        X,
    )
    case(
        "pool2d",
        lambda x, size, k=kind: pools(ops.pool2d, [(size, [2, 2], [1, 0], "EXPLICIT")], k)(x),
        X,
        setting([3, 2], [4, 3], [5, 4]),
    )
    case(
        "pool3d",
        pools(
            ops.pool3d,
            [
                ([2, 3, 3], [2, 2, 1], [0, 1, 1], "EXPLICIT"),
                ([3, 2, 3], [2, 1, 2], [0, 0, 0], "SAME"),
            ],
            kind,
            "NCDHW",
        ),
        VOLUME,
    )

BINS = [1, 1], [4, 7], [3, 2], [9, 1]
case("pool2d", adaptive(ops.pool2d, "avg", "NCHW", *BINS), X)
case("pool2d", adaptive(ops.pool2d, "avg", "NHWC", *BINS), LAST)
case(
    "pool2d",
    lambda x, size: ops.pool2d(
        x, size, [1, 1], [0, 0], False, True, "NCHW", "avg", False, True, "EXPLICIT"
    ),
    X,
    setting([3, 2], [4, 3], [5, 4]),
)
case("pool3d", adaptive(ops.pool3d, "avg", "NDHWC", [1, 1, 1], [2, 3, 4]), f32(B, D, H, W, 2))


def adaptive_max(x):
    return [F.adaptive_max_pool2d(x, size) for size in BINS]


# On a CPU, Paddle's pool2d passes over "adaptive" for a maximum. Its own API uses the other op.
case("pool2d", adaptive(ops.pool2d, "max", "NCHW", *BINS), X, reference=adaptive_max)
case("max_pool2d_with_index", adaptive_max, X)
case(
    "max_pool2d_with_index",
    lambda x: [F.max_pool2d(x, 3, 2, 1, True, ceil)[0] for ceil in (False, True)],
    X,
)
case("max_pool3d_with_index", lambda x: F.adaptive_max_pool3d(x, [2, 3, 4]), VOLUME)

STATISTICS = weight(4), weight(4, low=0.2), weight(4), weight(4)


def normalise(x, mean, variance, scale, bias, layout="NCHW", op=ops.batch_norm, test=True):
    return op(x, mean, variance, scale, bias, test, 0.9, 1e-3, layout, test, False)[0]


case("batch_norm", normalise, X, *STATISTICS)
case("batch_norm", partial(normalise, layout="NHWC"), LAST, f32(4), f32(4, low=0.2), f32(4), f32(4))
case("batch_norm", lambda x, m, v: normalise(x, m, v, None, None), f32(B, 4), *STATISTICS[:2])
case("batch_norm_", partial(normalise, op=ops.batch_norm_), VOLUME, *STATISTICS)
case(
    "batch_norm_",
    lambda x, w, b, *s: normalise(F.conv2d(x, w, b, padding=1), *s, op=ops.batch_norm_),
    X,
    weight(4, 4, 3, 3),
    weight(4),
    *STATISTICS,
)
case(
    "instance_norm",
    lambda x, s, b: (F.instance_norm(x, weight=s, bias=b, eps=1e-2), F.instance_norm(x[:, :, 0])),
    X,
    weight(4),
    weight(4),
)
case(
    "instance_norm", lambda x, s, b: F.instance_norm(x, weight=s, bias=b), f32(B, 4), f32(4), f32(4)
)
case(
    "group_norm",
    lambda x, s, b: (
        ops.group_norm(x, s, b, 1e-2, 2, "NCHW"),
        ops.group_norm(x[..., 0], None, None, 1e-5, 4, "NCHW"),
    ),
    X,
    weight(4),
    weight(4),
)
case("group_norm", lambda x: F.group_norm(x, 2), f32((0, 2, 3), 4, 3, 3))
case("group_norm", lambda x, s: ops.group_norm(x, s, None, 1e-5, 2, "NHWC"), LAST, f32(4))
case(
    "layer_norm",
    lambda x, s, b: (
        F.layer_norm(x, [3, 4], s, b, 1e-3),
        F.layer_norm(x, 4),
        F.layer_norm(x, 4, None, b[:4]),
    ),
    f32(B, H, 3, 4),
    weight(12),
    f32(12),
)
case("layer_norm", lambda x: ops.layer_norm(x, None, None, 1e-5, 1), X)
case(
    "affine_channel",
    lambda x, y, s, b: (
        ops.affine_channel(x, s, b, "NCHW"),
        ops.affine_channel(y, s, b, "NHWC"),
        ops.affine_channel(y[:, 0, 0], s, b, "NCHW"),
        ops.affine_channel(y, s, b, "AnyLayout"),
    ),
    X,
    LAST,
    weight(4),
    f32(4),
)
case("affine_channel_", in_place("affine_channel_", "NCHW"), X, weight(4), weight(4))
case(
    "dropout",
    lambda x: [
        F.dropout(x, 0.3, training=False, mode=m)
        for m in ("upscale_in_train", "downscale_in_infer")
    ],
    X,
)
case(
    "dropout",
    lambda x, p: F.dropout(x, p, training=False, mode="downscale_in_infer"),
    X,
    setting([0.1], [0.5], [0], dtype="float32"),
)

ALIGNMENTS = [{}, {"align_corners": True}, {"align_mode": 1}]


def resizes(mode, targets, alignments=ALIGNMENTS, **common):
    return each(
        F.interpolate,
        *({"mode": mode} | a | b | common for a, b in itertools.product(targets, alignments)),
    )


def nearest_corners(x):
    return ops.nearest_interp(x, None, None, None, "NCHW", -1, 9, 4, [], "nearest", True, 0)


PLANES = [
    {"size": [9, 4]},
    {"size": [1, 21]},
    {"scale_factor": 2},
    {"scale_factor": [0.7, 1.5]},
    {"scale_factor": 1.05},
    {"scale_factor": 3},
]
case(
    "nearest_interp", resizes("nearest", [*PLANES, {"size": [26, 33]}, {"size": [82, 94]}], [{}]), X
)
case("nearest_interp", resizes("nearest", PLANES, [{}], data_format="NHWC"), LAST)
case(
    "nearest_interp",
    resizes("nearest", [{"size": [3, 9, 4]}, {"scale_factor": 2}], [{}], data_format="NCDHW"),
    VOLUME,
)
case("nearest_interp", nearest_corners, i32(B, 2, H, W))
for target in PLANES:
    case("bilinear_interp", resizes("bilinear", [target]), X)
case("bilinear_interp", resizes("bilinear", PLANES[2:3], data_format="NHWC"), LAST)
for mode in "nearest", "bilinear":
    case(
        f"{mode}_interp",
        lambda x, size, scale, m=mode: (
            F.interpolate(x, size, mode=m),
            F.interpolate(x, [size[1], 5], mode=m),
            F.interpolate(x, scale_factor=scale, mode=m),
        ),
        X,
        setting([3, 14], [8, 7], [20, 9], dtype="int32"),
        setting([2, 1.5], [0.5, 3], [1.3, 1.3], dtype="float32"),
    )
# In float32, 90 x 0.7 and 10 x 0.7 fall on other sides of a whole number than in float64.
for mode in "nearest", "bilinear":
    case(
        f"{mode}_interp",
        lambda x, s, m=mode: [F.interpolate(x, scale_factor=y, mode=m) for y in (0.7, s)],
        f32(1, 1, (10, 90, 170), (20, 10, 30)),
        setting([0.7, 0.7], dtype="float32"),
        tolerance=1e-4,
    )  # the last digit of the place 170
case(
    "linear_interp",
    resizes("linear", [{"size": [9]}, {"size": [1]}, {"scale_factor": 1.7}], data_format="NCW"),
    f32(B, 3, W),
)
case(
    "linear_interp",
    lambda x, size: F.interpolate(x, size, mode="linear", data_format="NWC"),
    f32(B, W, 3),
    setting([3], [12], [20], dtype="int32"),
)
case(
    "trilinear_interp",
    resizes(
        "trilinear",
        [{"size": [1, 9, 4]}, *({"scale_factor": s} for s in (2, 0.3))],
        data_format="NCDHW",
    ),
    VOLUME,
)
case("bicubic_interp", resizes("bicubic", PLANES[::2], ALIGNMENTS[:2]), X)
# For a size of 1, Paddle samples half a pixel outside the picture.
case(
    "bicubic_interp",
    lambda x, size: [
        F.interpolate(x, **target, mode="bicubic", align_corners=corners)
        for target in ({"size": size}, {"size": [1, 3]}, {"scale_factor": 0.35})
        for corners in (False, True)
    ],
    f32(B, 2, (5, 3, 13), (4, 7, 3)),
    setting([1, 4], [6, 1], [1, 1], dtype="int32"),
)
case("bicubic_interp", lambda x: F.interpolate(x, [1, 1], mode="bicubic"), f32(B, 2, (1, 2, 1), W))
SAMPLINGS = [
    {"mode": m, "padding_mode": p, "align_corners": a}
    for m in ("bilinear", "nearest")
    for p in ("zeros", "border", "reflection")
    for a in (False, True)
]
case("grid_sample", each(F.grid_sample, *SAMPLINGS), X, f32(B, D, 3, 2))
# Many of these places lie halfway between two pixels, inside the map and outside it.
case(
    "grid_sample",
    each(F.grid_sample, *SAMPLINGS),
    f32(1, 1, (4, 5, 8), (5, 4, 9)),
    among([i / 8 for i in range(-44, 45)], 1, 9, 9, 2),
)
case("grid_sample", each(F.grid_sample, *SAMPLINGS), VOLUME, f32(B, 2, D, 3, 3), opset=20)

case(
    "matmul",
    lambda x, y: (
        x @ y,
        paddle.matmul(x, x, True),
        paddle.matmul(x, x, False, True),
        paddle.matmul(y, x, True, True),
    ),
    f32(B, H, 4),
    weight(4, 3),
)
case(
    "matmul",
    lambda x, v: (x @ v, paddle.matmul(v, x, True, True), v @ v, x.unsqueeze(1) @ x.mT),
    f32(B, H, 4),
    f32(4),
)
case("matmul", paddle.matmul, i64(B, 4), i64(4, H))
case("bmm", paddle.bmm, f32(B, H, 4), f32(B, 4, W))
case(
    "linear_v2",
    lambda x, w, b: (ops.linear_v2(x, w, b, False), ops.linear_v2(x, w.T, b, True)),
    f32(B, H, 4),
    weight(4, 3),
    weight(3),
)
for equation in "bij,bkj->bik", "bij,bij->", "...j,...j->...", "bIJ,bKJ->KIb", "bij,bkj":
    case("einsum", partial(paddle.einsum, equation), f32(B, H, 4), f32(B, H, 4))
case("einsum", lambda x: (paddle.einsum("bii->bi", x), paddle.einsum("bij->j", x)), f32(B, 3, 3))


def recurrence(mode, layers, both_ways):
    gates = {"LSTM": 4, "GRU": 3}.get(mode, 1) * 3
    ways = 2 if both_ways else 1
    matrices = [
        weight(gates, n)
        for layer in range(layers)
        for _ in range(ways)
        for n in (3 * ways if layer else 4, 3)
    ]
    states = [f32(layers * ways, B, 3)] * (2 if mode == "LSTM" else 1)

    def function(x, lengths, *rest):
        first, weights = list(rest[: len(states)]), list(rest[len(states) :])
        results = []
        for given in None, lengths:
            seed = paddle.zeros([1], "uint8")
            y, _, last = ops.rnn(
                x, first, weights, given, seed, 0.5, both_ways, 4, 3, layers, mode, 0, True
            )[:3]
            results += [y, last]
        return results

    lengths = setting([3], [8, 5], [13, 1, 0], dtype="int32")
    return function, f32(H, B, 4), lengths, *states, *matrices, *[weight(gates)] * len(matrices)


for mode in "LSTM", "GRU", "RNN_TANH", "RNN_RELU":
    case("rnn", *recurrence(mode, 1, False))
    case("rnn", *recurrence(mode, 2, True))
case("rnn_", *recurrence("GRU", 1, True), edit=renamed("1.rnn", "1.rnn_"))


def quantisation(op, axis=-1, top=127, rounding=0, observe=False):
    def function(x, scale):
        spare = [paddle.zeros([1]) for _ in range(3)]
        return op(x, scale, *spare, axis, 8, -top - 1, top, rounding, True, observe)[0]

    return function


def scaled_back(axis=-1, top=127):
    """In a static graph, Paddle 3.3.1 runs the kernel of quantize_linear for dequantize_linear."""

    def function(x, scale):
        shape = [-1 if i == axis else 1 for i in range(x.ndim)]
        return x.cast("float32") * scale.reshape(shape) / top

    return function


def fake(axis, top=127, rounding=0):
    down = quantisation(ops.quantize_linear, axis, top, rounding)

    def through(up):
        return lambda x, scale: (down(x, scale), up(down(x, scale), scale))

    return {
        "function": through(quantisation(ops.dequantize_linear, axis, top)),
        "reference": through(scaled_back(axis, top)),
    }


def fake_case(*arguments, function, reference):
    case("quantize_linear", function, *arguments, reference=reference)


for scale, axis in (weight(1, low=0.5), -1), (weight(4, low=0.5), 1), (f32(1, low=0.5), -1):
    fake_case(X, scale, **fake(axis))
    fake_case(X, scale, **fake(axis, top=7, rounding=1))
fake_case(weight(4, 3), f32(4, low=0.5), **fake(0, top=7))
fake_case(weight(4, 3), weight(4, low=0.5), **fake(0))
case("quantize_linear", quantisation(ops.quantize_linear, observe=True), X, weight(1))
case("quantize_linear_", quantisation(ops.quantize_linear_), X, weight(1, low=0.5))
for name in "dequantize_linear", "dequantize_linear_":
    op = getattr(ops, name)
    case(
        name,
        quantisation(op, 0),
        f32(4, H, low=-99, high=99),
        weight(4, low=0.1),
        reference=scaled_back(0),
    )
    case(
        name,
        lambda x, s, op=op: quantisation(op, 1)(x.cast("float32"), s),
        i8(H, 4, low=-128, high=127),
        weight(4, low=0.1),
        reference=scaled_back(1),
    )
case("dequantize_linear", quantisation(ops.dequantize_linear, observe=True), X, weight(1))

case("addmm", lambda b, x, w: paddle.addmm(b, x, w, 0.5, 2.0), f32(B, 5), f32(B, 4), weight(4, 5))
case("dot", lambda x, y: (paddle.dot(x, y), paddle.dot(x[0], y[0])), f32(B, H), f32(B, H))
case(
    "affine_grid",
    lambda theta: [
        F.affine_grid(theta, [2, 3, *size], corners)
        for size, corners in (((4, 5), True), ((3, 6), False))
    ],
    f32(2, 2, 3),
)
