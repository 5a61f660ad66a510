"""Legacy ops as older exports have them, where the other cases do not lead to those."""

import numpy as np
import paddle

from cases.detection import MANY, boxes
from harness import B, Cases, H, W, among, f32, flags, i32, i64, setting, weight

cases = Cases()
X, IMAGES = f32(B, 3, H), f32(B, 4, H, W)


def append(op, inputs, outputs, attributes):
    """An output is a slot, or a slot and its type. One after a minus is not returned."""
    block = paddle.static.default_main_program().current_block()
    first = next(iter(inputs.values()), None)
    usual = (first[0] if isinstance(first, list) else first).dtype if inputs else "float32"
    made = {}
    for slot, _, kind in (x.partition(":") for x in outputs.split()):
        made[slot] = block.create_var(
            name=paddle.utils.unique_name.generate(op), dtype=kind or usual
        )
    slots = {slot.lstrip("-"): value for slot, value in made.items()}
    block.append_op(type=op, inputs=inputs, outputs=slots, attrs=attributes)
    return [value for slot, value in made.items() if not slot.startswith("-")]


def case(op, inputs, outputs="Out", *, twin=None, **attributes):
    """`twin` is the name under which Paddle 3 still runs an op that it has dropped."""

    def function(*values):
        return append(twin or op, dict(zip(inputs, values, strict=True)), outputs, attributes)

    def rename(desc):
        desc.type = op if desc.type == twin else desc.type

    cases(f"legacy.{op}", function, *inputs.values(), edit=rename if twin else None)


def single(argument):
    return {"X": argument}


for name in "abs cos cosh exp sin sinh tanh ceil floor round sigmoid sign gelu softplus".split():
    case(name, single(X))
for name in "acos asin atanh log log2 log10 log1p expm1 rsqrt sqrt trunc".split():
    case(name, single(f32(B, H, low=0.1, high=0.9)))
case("acosh", single(f32(B, H, low=1.1, high=9)))
for name in "isfinite_v2", "isinf_v2", "isnan_v2":
    case(name, single(among([np.nan, np.inf, 1], B, H)), "Out:bool")
case("hard_shrink", single(X), threshold=0.7)
case("softshrink", single(X), **{"lambda": 0.7})
case("pow", {"X": f32(B, H, low=0.1), "FactorTensor": setting([1.5], dtype="float32")})
case("increment", single(f32(1)), step=2.5)
case("atan2", {"X1": X, "X2": X})
case("lerp", {"X": X, "Y": X, "Weight": f32(H)})
case("share_data", single(X))

for name in "add sub mul div max min".split():
    case(f"elementwise_{name}", {"X": IMAGES, "Y": f32(4, low=1)}, axis=1)
case("elementwise_mul", {"X": IMAGES, "Y": f32(B, 4)}, axis=0)
case("elementwise_sub", {"X": f32(4, H), "Y": IMAGES}, axis=1)
case("greater_than", {"X": X, "Y": f32(H)}, "Out:bool")
for name in "logical_and", "logical_or", "logical_xor":
    case(name, {"X": flags(B, H), "Y": flags(H)})
case("logical_not", single(flags(B, H)))

for name in "sum", "amax", "amin", "mean":
    case(f"reduce_{name}", single(X), dim=[0, 2], keep_dim=True)
for name in "sum", "mean":
    case(f"reduce_{name}", single(X), dim=[1], reduce_all=True)
case("reduce_sum", single(i32(B, H)), "Out:int64", dim=[1], in_dtype=2, out_dtype=3)
for name in "reduce_all", "reduce_any":
    case(name, single(flags(B, 2, H)), dim=[1])
case("mean", single(X))
case("logsumexp", single(X), axis=[1], keepdim=True)
case("arg_max", single(X), "Out:int32", axis=1, dtype=2)
case("arg_min", single(X), "Out:int64", axis=-1, keepdims=True)
case("argsort", single(X), "Out Indices:int64", axis=1, descending=True)
case("top_k", single(X), "Out Indices:int64", k=2)
case("p_norm", single(X), porder=3.0, axis=1)
case("norm", single(X), "Out -Norm", axis=1)

case("matmul", {"X": f32(B, 3, H), "Y": f32(B, 5, H)}, transpose_Y=True, alpha=0.25)
case("matmul_v2", {"X": f32(B, H, 3), "Y": f32(H, 5)}, trans_x=True)
case("mul", {"X": f32(B, 2, 3, 4), "Y": weight(24, 5)})
case("mul", {"X": f32(B, H, 3, 4), "Y": weight(3, 4, 5)}, x_num_col_dims=2, y_num_col_dims=2)
case("bmm", {"X": f32(B, 3, H), "Y": f32(B, H, 5)})
case("dot", {"X": f32(B, H), "Y": f32(B, H)})
case("addmm", {"Input": f32(B, 5), "X": f32(B, 4), "Y": weight(4, 5)}, Alpha=2.0, Beta=0.5)

for name in "depthwise_conv2d", "depthwise_conv2d_transpose":
    case(name, {"Input": IMAGES, "Filter": weight(4, 1, 3, 3)}, "Output", groups=4, strides=[2, 1])
case("pool2d", single(IMAGES), pooling_type="avg", ksize=[3, 2], paddings=[1, 0], ceil_mode=True)
case("pool2d", single(IMAGES), pooling_type="max", ksize=[-1, -1], global_pooling=True)
case("pool3d", single(f32(B, 2, 4, H, W)), pooling_type="max", ksize=[2, 2, 3])
case("affine_channel", {"X": IMAGES, "Scale": weight(4), "Bias": weight(4)}, data_layout="NCHW")
case("dropout", single(X), "Out -Mask:uint8", dropout_prob=0.3, is_test=True)
case("grid_sampler", {"X": IMAGES, "Grid": f32(B, 3, 5, 2, low=-1, high=1)}, "Output")
case("affine_grid", {"Theta": f32(2, 2, 3)}, "Output", output_shape=[2, 3, 4, 5])
case("pad", single(X), paddings=[0, 0, 1, 2, 0, 3], pad_value=1.5)
for method in "bilinear", "nearest":
    for how in {"scale": 2.0}, {"out_h": 7, "out_w": 4}:
        common = {"interp_method": method, "align_corners": False, "align_mode": 0}
        case(f"{method}_interp", single(IMAGES), **common, **how)
    case(f"{method}_interp", {"X": IMAGES, "OutSize": setting([9, 4], dtype="int32")}, **common)
for method, argument, sizes in [
    ("linear", X, {"out_w": 9}),
    ("bicubic", IMAGES, {"out_h": 7, "out_w": 9}),
    ("trilinear", f32(B, 2, 4, H, W), {"out_d": 3, "out_h": 7, "out_w": 9}),
]:
    name = f"{method}_interp"
    case(name, single(argument), twin=f"{name}_v2", interp_method=method, **sizes)


def normalised(x, scale, bias, mean, variance):
    block = paddle.static.default_main_program().current_block()
    y, *spare = (block.create_var(dtype="float32") for _ in range(3))
    inputs = {"X": x, "Scale": scale, "Bias": bias, "Mean": mean, "Variance": variance}
    outputs = {"Y": y, "MeanOut": mean, "VarianceOut": variance}
    outputs |= dict(zip(("SavedMean", "SavedVariance"), spare, strict=True))
    block.append_op(type="batch_norm", inputs=inputs, outputs=outputs, attrs={"is_test": True})
    return y


def synchronised(desc):
    desc.type = desc.type.replace("batch_norm", "sync_batch_norm")


for op, edit in ("batch_norm", None), ("sync_batch_norm", synchronised):
    cases(f"legacy.{op}", normalised, IMAGES, *[weight(4)] * 3, weight(4, low=0.2), edit=edit)


def recurrent(x, state, lengths, *weights):
    inputs = {
        "Input": x,
        "PreState": [state],
        "WeightList": list(weights),
        "SequenceLength": lengths,
    }
    settings = {"mode": "GRU", "input_size": 3, "hidden_size": 2, "is_test": True}
    return append("rnn", inputs, "Out State -Reserve:uint8 -DropoutState:uint8", settings)


GRU = weight(6, 3), weight(6, 2), weight(6), weight(6)
cases("legacy.rnn", recurrent, f32(H, B, 3), f32(1, B, 2), i32(B, low=1, high=5), *GRU)

case(
    "reshape2",
    {"X": f32(B, 3, 4), "Shape": setting([-1, 6], dtype="int32")},
    "Out -XShape",
    shape=[-1, 12],
)
case("reshape", single(X), shape=[0, -1])
case("transpose", single(X), axis=[2, 0, 1])
case("squeeze", single(f32(B, 1, H)), "Out -XShape", twin="squeeze2", axes=[1])
case("unsqueeze", single(X), "Out -XShape", twin="unsqueeze2", axes=[1, -1])
for axis in 0, 2, 3:
    case("flatten2", single(X), "Out -XShape", axis=axis)
case("flatten", single(X), "Out -XShape", twin="flatten2", axis=1)
case("expand", single(X), expand_times=[2, 1, 3])
case("expand_as_v2", {"X": f32(3, 1), "Y": X}, target_shape=[-1, 3, -1])
case("repeat_interleave", single(f32(2, 3)), Repeats=2, dim=1)
case("shuffle_channel", single(IMAGES), group=2)
case("roll", single(X), shifts=[1, -2], axis=[1, 2])
case("tril_triu", single(X), diagonal=1, lower=True)
case("tril_triu", single(X), diagonal=-1)
case("lookup_table", {"W": weight(9, 3), "Ids": i64(B, H, 1, low=0, high=8)}, padding_idx=2)
case(
    "put_along_axis",
    {"Input": f32(B, H), "Index": i64(B, 2, low=0, high=4), "Value": f32(B, 2)},
    "Result",
    Axis=1,
    Reduce="add",
)
case("fill_zeros_like", single(X), twin="fill_any_like")
case(
    "fill_constant_batch_size_like",
    {"Input": X},
    shape=[2, -1],
    output_dim_idx=1,
    value=1.0,
    str_value="0.25",
)
case("fill_constant", {}, "Out:int64", shape=[2], dtype=3, value=0.0, str_value="123456789012")
case("eye", {}, num_rows=3)
cases(
    "legacy.index_put",
    lambda x, i, v: append("index_put", {"x": x, "indices": [i], "value": v}, "out", {}),
    f32(H, 3),
    setting([4, 0]),
    f32(2, 3),
)


def rewritten(op, function, *arguments, twin, **attributes):
    """`function` computes what `op` does. In the saved graph, `op` takes the place of `twin`."""

    def marked(*values):
        return append(twin, {"X": values[0]}, "Out", {})

    def edit(desc):
        if desc.type != twin:
            return
        desc.type = op
        for name, value in attributes.items():
            kinds = {float: (1, "f"), str: (2, "s"), int: (0, "i"), list: (3, "ints")}
            kind, field = kinds[type(value)]
            desc.attrs.add(name=name, type=kind, **{field: value})

    cases(f"legacy.{op}", marked, *arguments, reference=function, edit=edit)


F = paddle.nn.functional
rewritten("swish", lambda x: x / (1 + (-2.5 * x).exp()), X, twin="softsign", beta=2.5)
rewritten("relu6", lambda x: x.clip(0, 1.5), X, twin="softsign", threshold=1.5)
rewritten(
    "hard_swish",
    lambda x: x * (x + 1).clip(0, 2) / 4,
    X,
    twin="softsign",
    threshold=2.0,
    scale=4.0,
    offset=1.0,
)
# In Paddle 1, a scale only gives the size. Paddle 3 runs that op as its successor, which samples by
# the scale too.
rewritten(
    "bilinear_interp",
    lambda x: F.interpolate(x, paddle.shape(x)[2:] * 3 // 2, mode="bilinear"),
    IMAGES,
    twin="softsign",
    scale=1.5,
    align_corners=0,
    align_mode=0,
)
for mode, other in ("constant", "constant"), ("reflect", "reflect"), ("edge", "replicate"):
    function = lambda x, other=other: F.pad(x, [3, 0, 1, 2], other, 0.5)  # noqa: E731
    rewritten(
        "pad2d", function, IMAGES, twin="softsign", paddings=[1, 2, 3, 0], mode=mode, pad_value=0.5
    )


def first_one_hot(desc):
    desc.type = desc.type.replace("one_hot_v2", "one_hot")


cases(
    "legacy.one_hot",
    lambda x: append("one_hot_v2", {"X": x}, "Out:float32", {"depth": 4}),
    i64(H, 1, low=0, high=3),
    reference=lambda x: F.one_hot(x.squeeze(1), 4),
    edit=first_one_hot,
)

DETECTIONS = {"BBoxes": boxes(B, MANY), "Scores": f32(B, 3, MANY, low=0, high=1)}
NMS = {"score_threshold": 0.3, "nms_top_k": 20, "keep_top_k": 9, "background_label": 1}
case("multiclass_nms", DETECTIONS, **NMS)
case(
    "multiclass_nms2",
    DETECTIONS,
    "Out Index:int32 -NmsRoisNum:int32",
    twin="multiclass_nms3",
    **NMS,
)
case("multiclass_nms3", DETECTIONS, "Out Index:int32 NmsRoisNum:int32", **NMS)
case(
    "anchor_generator",
    {"Input": IMAGES},
    "Anchors Variances",
    anchor_sizes=[32.0],
    aspect_ratios=[0.5, 1.0],
    variances=[0.1] * 4,
)

SCALE, ZERO = weight(1, low=1, high=1.5), weight(1, low=0, high=0)
case("quantize_linear", {"X": X, "Scale": SCALE, "ZeroPoint": ZERO}, "Y", quant_axis=-1)
LEVELS = among([-127, -3, 0, 50, 127], B, 3, H)
cases(
    "legacy.dequantize_linear",
    lambda x, s, z: append(
        "dequantize_linear", {"X": x, "Scale": s, "ZeroPoint": z}, "Y", {"quant_axis": -1}
    ),
    *(LEVELS, SCALE, ZERO),
    reference=lambda x, s, _: x * s / 127,
)
for back in "", "dequantize_":
    case(f"fake_quantize_{back}abs_max", single(X), "Out OutScale")
    for axis in 0, 1:
        case(
            f"fake_channel_wise_quantize_{back}abs_max",
            single(f32(4, 3, 2)),
            "Out OutScale",
            quant_axis=axis,
            bit_length=4,
        )
    case(
        f"fake_quantize_{back}moving_average_abs_max",
        {"X": X, "InScale": SCALE},
        "Out -OutScale",
        is_test=True,
    )
case("fake_quantize_range_abs_max", {"X": X, "InScale": SCALE}, "Out -OutScale", is_test=True)
case("moving_average_abs_max_scale", single(X), "Out -OutScale", is_test=True)
case("fake_dequantize_max_abs", {"X": LEVELS, "Scale": SCALE}, max_range=127.0)
for count in 1, 2:
    cases(
        "legacy.fake_channel_wise_dequantize_max_abs",
        lambda x, *scales: append(
            "fake_channel_wise_dequantize_max_abs",
            {"X": x, "Scales": list(scales)},
            "Out",
            {"quant_bits": [8, 6], "quant_axis": 1},
        ),
        LEVELS,
        *[weight(3, low=0.5), SCALE][:count],
    )


def for_inference(desc):
    desc.type = "conditional_block_infer" if desc.type == "conditional_block" else desc.type


cases(
    "legacy.conditional_block_infer",
    lambda x, c: paddle.static.nn.cond(c, lambda: x + x, lambda: x * x),
    X,
    setting(True, False, True, dtype="bool"),
    edit=for_inference,
)
