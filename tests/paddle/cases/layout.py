"""Shapes, slicing, indexing and padding."""

import paddle
import paddle.nn.functional as F
from paddle import _C_ops as ops

from cases.elementwise import in_place
from harness import B, Cases, D, H, W, f32, flags, i32, i64, setting, weight

case = Cases()
X = f32(B, 3, H)
IMAGES = f32(B, 12, H, W)
AXIS = setting([0], [-1], [1])
FORWARD_AXIS = setting([0], [2], [1])  # Paddle misreads a negative one for a split
END = 2**31 - 1


def size(x, axis):
    return paddle.shape(x)[axis]


case("shape", lambda x, y: (ops.shape(x), ops.shape(x)[1:], ops.shape(y)), X, f32())
case(
    "shape64",
    lambda x: (
        ops.shape64(x),
        size(x, -1) * size(x, 0) + 1,
        paddle.shape(x)[::-1],
        paddle.shape(x).split(3),
    ),
    X,
)
case("numel", lambda x, y: (paddle.numel(x), paddle.numel(y)), X, i32())
case(
    "reshape",
    lambda x: (
        x.reshape([0, -1]),
        x.reshape([-1, 3, 1]),
        x.reshape([0, 0, -1, 1]),
        x.reshape([-1]),
    ),
    X,
)
case(
    "reshape",
    lambda x: (
        x.reshape([size(x, 2), 3, size(x, 0)]),
        x.reshape([size(x, 0), size(x, 2) * 3]),
        x.reshape([3, size(x, 2), -1]),
    ),
    X,
)
case(
    "reshape",
    lambda x, y: (paddle.reshape(x, y), x.sum().reshape([1, 1]).reshape([])),
    i64(B, 6),
    setting([2, 3, 1], [0, -1, 2], [3, 0, 1]),
)
case("reshape_", in_place("reshape_", [-1, 3]), X)
case(
    "flatten",
    lambda x, y: (
        x.flatten(),
        x.flatten(1),
        x.flatten(0, -2),
        x.flatten(1, 2),
        x.flatten(2, 2),
        y.flatten(),
    ),
    IMAGES,
    i32(),
)
case("flatten", lambda x: x.flatten(1), f32((0, 2, 3), 4, 2))
case("flatten_", in_place("flatten_", 1, 2), X)
case(
    "squeeze",
    lambda x, y: (
        x.squeeze(1),
        x.squeeze([-1, 2]),
        x.squeeze([1, -3]),
        y.squeeze(),
        y.sum().squeeze(0),
    ),
    f32(B, 1, 3, 1),
    i32(1, 4, 1),
)
case("squeeze", lambda x: x[:, :1].squeeze(1), f32(B, H))
case("squeeze", paddle.squeeze, f32(1, 1, H, 1), setting([0, 1], [-1, 0], [1, 3]))
case("squeeze", paddle.squeeze, f32(H, 1, 3))
case("squeeze_", in_place("squeeze_", [1]), f32(B, 1, H))
case(
    "unsqueeze",
    lambda x, y: [z.unsqueeze(a) for z in (x, y) for a in (0, -1, [0, 0], [-1, 0], [0, -2, 1])],
    X,
    i32(),
)
case("unsqueeze", paddle.unsqueeze, X, setting([0, 0], [-1, 1], [3, 1]))
case("unsqueeze_", in_place("unsqueeze_", [1]), X)
case(
    "transpose",
    lambda x, y: (
        x.transpose([2, 0, 1]),
        x.transpose([-1, -2, 0]),
        x.transpose([0, 1, 2]),
        y.transpose([]),
    ),
    X,
    i64(),
)
case(
    "concat",
    lambda x, y: (paddle.concat([x, y, x], 1), paddle.concat([x, x], -1), paddle.concat([y])),
    X,
    f32(B, 2, H),
)
case("concat", lambda x, y, axis: paddle.concat([x, y, x], axis), i32(B, 3, H), i32(B, 3, H), AXIS)
case("concat", lambda x, y: paddle.concat([x, y]), flags(B, 2), flags(0, 2))
case(
    "stack",
    lambda x, y: (paddle.stack([x, x * 2]), paddle.stack([x, -x], -1), paddle.stack([y, y + 1])),
    X,
    i32(),
)
case(
    "expand",
    lambda x, y: (x.expand([2, -1, 4, -1]), y.expand([2, 3]), y.expand([size(x, 0), 2])),
    f32(B, 1, H),
    i64(),
)
case("expand", paddle.expand, flags(1, H), setting([2, 1, -1], [1, 3, -1], [3, 2, 13]))
case("expand_as", paddle.expand_as, f32(1, H), X)
case("expand_as", lambda x: ops.expand_as(x, None, [2, 3, 4]), i32(3, 1))
case(
    "tile",
    lambda x, y: (x.tile([2]), x.tile([2, 1, 2, 3]), y.tile([2, 2]), x.tile([size(x, 0), 1, 1])),
    X,
    i32(),
)
case("tile", paddle.tile, flags(B, H), setting([1, 2], [3, 1], [2, 2], dtype="int32"))
case("meshgrid", paddle.meshgrid, f32(H), f32(3), f32(W))
case("meshgrid", paddle.meshgrid, i64(H), i64())
case("shuffle_channel", lambda x: ops.shuffle_channel(x, 3), IMAGES)
case(
    "channel_shuffle",
    lambda x, y: (F.channel_shuffle(x, 4), F.channel_shuffle(y, 2, "NHWC")),
    IMAGES,
    f32(B, H, W, 6),
)
case(
    "pixel_shuffle",
    lambda x, y: (F.pixel_shuffle(x, 2), F.pixel_shuffle(y, 2, "NHWC")),
    IMAGES,
    f32(B, H, W, 8),
)

case(
    "slice",
    lambda x: (x[:, 1:], x[0], x[-1, 2, -2], x[..., -3:-1], x[:, :, 2:99], x[:, 2:1], x[:, -99:2]),
    X,
)
case("slice", lambda x: paddle.slice(x, [-1, 0], [1, 0], [END, 1]), i32(B, H))
case(
    "slice",
    lambda x, a, b: (x[:, :, a:b], x[:, :, a], paddle.slice(x, [2, 1], [a, 1], [b, 3])),
    X,
    setting(1, -1, -4),
    setting(4, 99, -1),
)
case(
    "strided_slice",
    lambda x: (
        x[:, ::2],
        x[..., ::-1],
        x[:, ::-2, 1::3],
        x[..., 4:0:-2],
        x[..., -2:-99:-3],
        x[0, 1, ::2],
    ),
    X,
)
case(
    "strided_slice",
    lambda x, *a: paddle.strided_slice(x, [2, 1], *a),
    i64(B, 3, H),
    setting([0, 0], [-1, 2], [-99, 1]),
    setting([5, 9], [-99, 0], [-99, 3]),
    setting([2, 1], [-3, -1], [-1, 1]),
)
case(
    "strided_slice",
    lambda x, end: [paddle.strided_slice(x, [2], [3], e, [-1]) for e in (end, [END])],
    X,
    setting([1], [END], [2**63 - 1]),
)


def set_at(*index):
    return lambda x, value: paddle.static.setitem(paddle.assign(x), index, value)


ALL = slice(None)
for index in [
    (0,),
    (ALL, -1),
    (ALL, ALL, slice(1, None, 2)),
    (-1, slice(1, 3), slice(None, None, -2)),
    (ALL, slice(2, 1)),
    (ALL, None, 1),
]:
    case(
        "set_value_", lambda x, y, i=index: (set_at(*i)(x, 2.5), set_at(*i)(y, 7)), X, i64(B, 3, H)
    )
case("set_value_with_tensor_", set_at(ALL, 1), X, f32(B, H))
case("set_value_with_tensor_", set_at(ALL, ALL, -1), X, f32(3))
case("set_value_with_tensor_", set_at(0, slice(None, None, -1)), i32(B, 3, H), i32(1, 1, 3, 1))
case("set_value_with_tensor_", set_at(ALL, None, slice(0, 2)), X, f32(B, 1, 2, H))
case("set_value_with_tensor_", set_at(ALL, slice(1, 3), slice(1, 4)), flags(B, 3, H), flags())
case("set_value_with_tensor_", set_at(Ellipsis), X, f32(H))
case(
    "set_value_with_tensor_",
    lambda x, v, i: (set_at(ALL, i)(x, v), set_at(ALL, slice(i, None))(x, v.unsqueeze(1))),
    X,
    f32(B, H),
    setting(0, -2, 2),
)
case("set_value", lambda x: ops.set_value(x, [2], [END], [-1], [1], [], [], [1], [9.0]), X)
case("set_value", lambda x: ops.set_value(x, [0], [3], [2], [1], [], [], [2, 1], [1.5, -2.5]), X)
case(
    "set_value",
    lambda x, *a: ops.set_value(x, *a, [2], [], [], [1], [9]),
    i32(B, 3, H),
    setting([0], [-1], [2]),
    setting([4], [0], [99]),
    setting([1], [-2], [3]),
)
case(
    "set_value_with_tensor",
    lambda x, v: (ops.set_value_with_tensor(x, v, [1], [2], [1], [1], [1], []), x),
    X,
    f32(H),
)
case("split", lambda x: (x.split([1, 2], 1), x.split([2, -1, 1], -1)), X)
case(
    "split",
    lambda x, a: (x.split([a, -1], 2), x.split([1, a, size(x, 2) - a - 1], -1)),
    i32(B, 3, H),
    setting(1, 4, 2),
)
case("split", lambda x, axis: x.split([1, -1], axis), f32(D, 3, H), FORWARD_AXIS)
case("split_with_num", lambda x: (x.split(3, 1), x.split(2, -1)), f32(B, 6, (2, 4, 10)))
case("split_with_num", lambda x, axis: x.split(2, axis), i64(2, 4, (2, 4, 10)), FORWARD_AXIS)
case("unbind", lambda x, y: (x.unbind(1), x.unbind(-2), y.unbind()), X, i32(2))
case("unstack", lambda x: paddle.unstack(x, -2), X)
case("flip", lambda x, y: (x.flip(0), x.flip([-1, 1]), y.flip(0)), X, flags(H))
case(
    "roll",
    lambda x: (x.roll(2), x.roll(-1, 1), x.roll([17, -4], [-1, 0]), x.roll([1, 1], [2, 2])),
    X,
)
case("roll", lambda x, by: paddle.roll(x, by, [0, 1]), i64(B, H), setting([0, 1], [1, -3], [5, 40]))

INDEX = i64(D, low=0, high=2)
case(
    "gather",
    lambda x, i, j: (
        paddle.gather(x, i, 1),
        paddle.gather(x, i.unsqueeze(1), -1),
        paddle.gather(x, j, 1),
    ),
    X,
    INDEX,
    i32(low=0, high=2),
)
case(
    "gather",
    lambda x, i, j, axis: (paddle.gather(x, i, axis), paddle.gather(x, j, axis)),
    i32(D, 3, H),
    INDEX,
    i32(low=0, high=2),
    AXIS,
)
case(
    "index_select",
    lambda x, i: (x.index_select(i, 1), x.index_select(i.cast("int32") - 2, -1)),
    X,
    INDEX,
)
case(
    "gather_nd",
    lambda x, i: (x.gather_nd(i), x.gather_nd(i[..., :1]), x.gather_nd(i[0, 0])),
    f32(D, 3, H),
    i32(B, 4, 3, low=-3, high=2),
)
case(
    "take_along_axis",
    lambda x, i: (
        ops.take_along_axis(x, i, 1),
        ops.take_along_axis(x, i[:, :2, :4], 2),
        paddle.take_along_axis(x, i, -1),
    ),
    X,
    i64(B, 3, H, low=-3, high=2),
)
case(
    "take_along_axis",
    lambda x, i: paddle.take_along_axis(x, i, 0),
    i64(4, 3),
    i32(5, 1, low=0, high=3),
)
case("index_sample", paddle.index_sample, f32(B, H), i32(B, 3, low=0, high=4))
case(
    "embedding",
    lambda i, w: [F.embedding(i, w, p) for p in (None, 0, -2)],
    i64(B, H, low=0, high=4),
    weight(5, 3),
)
case("embedding", F.embedding, i32(low=0, high=4), f32(5, 3))
case(
    "one_hot",
    lambda x, y: (F.one_hot(x, 5), F.one_hot(y, 3)),
    i64(B, H, low=0, high=4),
    i32(low=0, high=2),
)
case("one_hot", F.one_hot, i32(B, low=0, high=2), setting([3], [4], [9], dtype="int32"))
case(
    "nonzero",
    lambda x, y: [paddle.nonzero(a) for a in (x, y, y * 0)],
    flags(B, 3, H),
    i32(H, low=-1, high=1),
)
case("masked_select", paddle.masked_select, X, flags(B, 3, H))
for accumulate in False, True:

    def put(x, value, *indices, accumulate=accumulate):
        return paddle.index_put(x, indices, value, accumulate)

    case("index_put", put, X, f32(1), flags(B, 3, H))
    case("index_put", put, X, f32(H), flags(B, 3))
    case("index_put", put, i64(B, 3, H), i64(), flags(B))
    case("index_put", put, f32(3, 4, H), f32(2, 3, H), setting([[0], [-1]]), setting([1, -1, 0]))
case("index_put", lambda x, v, i: paddle.index_put(x, (i,), v, True), f32(3, H), f32(D, H), INDEX)
case("index_put_", lambda x, m, v: in_place("index_put_", v, False)(x, [m]), X, flags(B, 3), f32())
case("tril", lambda x, y: (x.tril(), x.tril(-1), y.tril(2)), X, flags(H, W))
case("triu", lambda x, y: (x.triu(), y.triu(2)), X, i32(H, W))

case("pad", lambda x, y: (ops.pad(x, [1, 0, 0, 2, 3, 1], 1.5), ops.pad(y, [0, 2], 7)), X, i32(H))
case(
    "pad",
    lambda x, value: ops.pad(x, [0, 0, 1, 1, 0, 2], value),
    X,
    setting([2.5], dtype="float32"),
)
for mode in "constant", "reflect", "replicate", "circular":
    case(
        "pad3d",
        lambda x, m=mode: [F.pad(x, [1, 2, 0, 3, 2, 1], m, 1.5, f) for f in ("NCDHW", "NDHWC")],
        f32(B, 4, D, H, W),
    )
    case(
        "pad3d",
        lambda x, p, m=mode: ops.pad3d(x, p, m, 3.0, "NCDHW"),
        i32(B, 2, D, H, W),
        setting([1, 0, 0, 0, 0, 0], [1, 2, 3, 0, 1, 2], [0, 3, 3, 3, 0, 1], dtype="int32"),
    )
case("pad3d", lambda x: F.pad(x, [1, 2, 0, 3], "reflect"), IMAGES)
case(
    "temporal_shift",
    lambda x: [F.temporal_shift(x, 3, r, f) for r in (0.25, 0.1, 0.4) for f in ("NCHW", "NHWC")],
    f32((3, 6, 9), 10, H, W),
)

case(
    "repeat_interleave",
    lambda x: [paddle.repeat_interleave(x, n, axis) for n, axis in ((2, 0), (3, -1), (2, None))],
    X,
)
case(
    "repeat_interleave_with_tensor_index",
    lambda x, counts: paddle.repeat_interleave(x, counts, 1),
    X,
    setting([1, 1, 1], [2, 0, 3], [0, 4, 1], dtype="int32"),
)
case(
    "pixel_unshuffle",
    lambda x, y: (F.pixel_unshuffle(x, 2), F.pixel_unshuffle(y, 3, "NHWC")),
    f32(B, 3, 4, 6),
    f32(B, 6, 9, 2),
)
case(
    "unfold",
    lambda x: (F.unfold(x, 2), F.unfold(x, [3, 2], [2, 1], [1, 0, 2, 1], [1, 2])),
    f32(B, 3, H, W),
)
case(
    "scatter",
    lambda x, i, u: (paddle.scatter(x, i, u), paddle.scatter(x, i, u, False)),
    f32(H, 3),
    i64(7, low=0, high=4),
    f32(7, 3),
)
case(
    "scatter_nd_add",
    lambda x, i, u: paddle.scatter_nd_add(x, i, u),
    f32(H, W, 3),
    i64(B, 4, 2, low=0, high=4),
    f32(B, 4, 3),
)
case(
    "put_along_axis",
    lambda x, i, u: [
        paddle.put_along_axis(x, i, u, 1, how, own, False)
        for how, own in (("assign", True), ("add", True), ("add", False), ("mul", False))
    ],
    f32(B, H),
    i64(B, 4, low=0, high=4),
    f32(B, 4),
)
