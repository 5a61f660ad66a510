"""Ops that Paddle runs only on a GPU, against the same maths from its plain ops.

A CPU build does not even write them. So the plain function is saved with its operands as further
outputs, and the op is put between those and the results. Paddle then loads the file, which holds
the op to its signature.
"""

import itertools

import paddle
import paddle.nn.functional as F

from harness import B, Cases, H, W, among, f32, flatten, i64, weight

case = Cases()


def attribute(value):
    if isinstance(value, list):
        return {"#": "0.a_array", "D": [attribute(x) for x in value]}
    kind = {bool: "bool", int: "i32", float: "f32", str: "str"}[type(value)]
    return {"#": f"0.a_{kind}", "D": value}


def fused(name, plain, operands, results, **attributes):
    """`operands` has arguments, lists of them and None. `results` has the numbers of the plain
    results, and lists of them; one that repeats is a spare result of that type."""
    arguments = [x for x in flatten(operands) if x is not None]
    each = len(arguments) + len(set(flatten(results)))

    def edit(block):
        ids = itertools.count(10**6)

        def add(op, inputs, types, entries=()):
            outputs = [{"%": next(ids), "TT": x} for x in types]
            block.append(
                {"#": op, "A": list(entries), "I": [{"%": x["%"]} for x in inputs], "O": outputs}
            )
            return outputs

        def list_type(values):
            return {"#": "0.t_vec", "D": [x["TT"] for x in values]}

        def operand(given, values):
            if not isinstance(given, list):
                return {"%": 0} if given is None else next(values)
            items = [next(values) for _ in given]
            return add("0.combine", items, [list_type(items)])[0]

        fetches = [op for op in block if op["#"] == "1.fetch"]
        block[:] = [op for op in block if op["#"] != "1.fetch"]
        for start in range(0, len(fetches), each):
            values = [op["I"][0] | {"TT": op["O"][0]["TT"]} for op in fetches[start : start + each]]
            given, kept = iter(values), values[len(arguments) :]
            types = [
                list_type([kept[i] for i in x]) if isinstance(x, list) else kept[x]["TT"]
                for x in results
            ]
            entries = [{"N": key, "AT": attribute(x)} for key, x in attributes.items()]
            outputs = add(f"1.{name}", [operand(x, given) for x in operands], types, entries)
            made = [
                add("0.split", [x], x["TT"]["D"]) if x["TT"]["#"] == "0.t_vec" else x
                for x in outputs
            ]
            for fetch, value in zip(
                fetches[start + len(arguments) : start + each], flatten(made), strict=False
            ):
                block.append(fetch | {"I": [{"%": value["%"]}]})

    case(
        name,
        lambda *x: ([paddle.assign(y) for y in x], plain(*x)),
        *arguments,
        reference=plain,
        edit=edit,
    )


TOKENS = f32(B, H, 8)
for rate, mode, count in (
    (0.0, "upscale_in_train", 3),
    (0.3, "downgrade_in_infer", 1),
    (0.3, "upscale_in_train", 0),
):

    def residual_norm(x, residual, bias=0, scale=None, shift=None, rate=rate, mode=mode):
        dropped = F.dropout(x + bias, rate, training=False, mode=mode.replace("grade", "scale"))
        return F.layer_norm(residual + dropped, 8, scale, shift, 1e-3), residual + dropped

    fused(
        "fused_bias_dropout_residual_layer_norm",
        residual_norm,
        [TOKENS, TOKENS, *[weight(8)] * count, *[None] * (3 - count)],
        [0, 1, 0, 0, 0],
        dropout_rate=rate,
        is_test=True,
        dropout_fix_seed=False,
        dropout_seed=0,
        dropout_implementation=mode,
        ln_epsilon=1e-3,
    )


def embedding_norm(i, j, first, second, bias, scale):
    rows = F.embedding(i.flatten(1), first) + F.embedding(j.flatten(1), second)
    return F.layer_norm(rows, 8, scale, bias, 1e-3)


for ids in i64(B, H, 1, low=0, high=5), i64(B, H, low=0, high=5):
    fused(
        "fused_embedding_eltwise_layernorm",
        embedding_norm,
        [[ids, ids], [weight(6, 8), weight(9, 8)], weight(8), weight(8)],
        [0],
        epsilon=1e-3,
    )


def attention(x, w, bias, mask=0):
    q, k, v = (
        (x @ w[:, i] + bias[i]).reshape([0, 0, 2, 4]).transpose([0, 2, 1, 3]) for i in range(3)
    )
    mixed = F.softmax(0.4 * paddle.matmul(q, k, transpose_y=True) + mask) @ v
    return mixed.transpose([0, 2, 1, 3]).reshape([0, 0, 8])


for mask in f32(B, 2, H, H), f32(B, 1, 1, H), None:
    fused(
        "multihead_matmul",
        attention,
        [TOKENS, weight(8, 3, 8), weight(3, 8), mask],
        [0],
        transpose_q=False,
        transpose_k=True,
        transpose_v=False,
        alpha=0.4,
        head_number=2,
    )

KEPT = (2, 5, 7)
for first, in_order in itertools.product([False, True], repeat=2):

    def pruned(attn, x, mask, new_mask, first=first, in_order=in_order):
        scores = (attn * (mask >= 0).cast("float32")).sum([1, 2])
        if first:
            scores = paddle.concat([scores[:, :1] * 0 + 1e9, scores[:, 1:]], 1)
        kept = paddle.argsort(scores, descending=True)[:, : paddle.shape(new_mask)[2]]
        kept = paddle.sort(kept) if in_order else kept
        return paddle.bmm(F.one_hot(kept, paddle.shape(x)[1].reshape([1])), x), kept

    fused(
        "fused_token_prune",
        pruned,
        [f32(B, 2, H, H, low=0), TOKENS, among([-1, 0, 1], B, 2, H, H), f32(B, 2, KEPT, KEPT)],
        [0, 1],
        keep_first_token=first,
        keep_order=in_order,
    )


def yolo_head(x):
    parts = x.split([2, 2, 4] * 2, 1)
    return paddle.concat(
        [paddle.exp(p) if i % 3 == 1 else F.sigmoid(p) for i, p in enumerate(parts)], 1
    )


fused("yolo_box_head", yolo_head, [f32(B, 16, H, W)], [0], anchors=[10, 13, 16, 30], class_num=3)

ACTIVATIONS = {
    "relu": F.relu,
    "identity": paddle.assign,
    "sigmoid": F.sigmoid,
    "tanh": paddle.tanh,
    "swish": F.swish,
    "leaky_relu": lambda x: F.leaky_relu(x, 0.3),
}


def convolution(activation, operands, layout="NCHW", parts=()):
    def plain(x, w, bias, residual=0):
        w = w.transpose([0, 3, 1, 2]) if layout == "NHWC" else w
        y = ACTIVATIONS[activation](F.conv2d(x, w, bias, 1, [2, 1], [2, 1], 2, layout) + residual)
        return y, y.split(list(parts), 1) if parts else []

    fused(
        "fused_conv2d_add_act",
        plain,
        operands,
        [0, list(range(1, 1 + len(parts)))],
        strides=[1, 1],
        paddings=[2, 1],
        padding_algorithm="EXPLICIT",
        dilations=[2, 1],
        groups=2,
        data_format=layout,
        activation=activation,
        split_channels=list(parts),
        exhaustive_search=False,
        workspace_size_MB=32,
        fuse_alpha=0.3,
    )


PLAIN = [f32(B, 4, H, W), weight(6, 2, 3, 3), weight(6)]
for activation in ACTIVATIONS:
    convolution(activation, [*PLAIN, f32(B, 6, H, W)])
convolution("relu", [*PLAIN, None], parts=(2, 4))
convolution("relu", [f32(B, H, W, 4), weight(6, 3, 3, 2), weight(6), None], "NHWC")
