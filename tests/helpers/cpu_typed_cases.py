"""Cases for the CPU engine's ops on integers and bools, and for those of transformers."""

import numpy as np

from helpers.cpu_cases import MAP, F, after_layer, case, in_both_layouts

RNG = np.random.default_rng(0)


def integers(shape, low, high, kind="int64"):
    return RNG.integers(low, high, shape).astype(kind)


FLAGS = {"x": integers((3, 1, 37), 0, 2, bool), "u": integers((5, 37), 0, 2, bool)}
SPECIAL = F([0, -0.0, 0.5, 1.5, 2.5, -0.5, -2.5, 1e9, -3.7, np.nan, np.inf, -np.inf] * 3)
# Beyond 2^53, a float64 would lose their last digits.
HUGE = {"x": 2**60 + integers((4, 9), -3, 3), "u": 2**60 + integers((9,), -3, 3)}


def pair(kind):
    divisors = integers((37,), 1, 9, kind) * RNG.choice([-1, 1], 37).astype(kind)
    return {"x": integers((3, 37), -99, 99, kind), "u": divisors}


def recurrent(op, settings, directions, inputs="", batch=3, size=19, outputs="y, z"):
    width = size * {"LSTM": 4, "GRU": 3}[op]
    state = directions, batch, size
    given = {"x": (7, batch, 5), "n": np.int32([7, 0, 4, 1] * 20)[:batch], "h": state, "c": state}
    return case(
        {k: x for k, x in given.items() if k == "x" or k in inputs},
        f"{outputs} = {op}<hidden_size={size}{settings}>(x, w, r, b{inputs})",
        w=4 * F(RNG.random((directions, width, 5)) - 0.5) / 5,
        r=4 * F(RNG.random((directions, width, size)) - 0.5) / size,
        b=F(RNG.random((directions, 2 * width)) - 0.5),
    )


BOTH, BACK = ', direction="bidirectional"', ', direction="reverse"'
HEADS = {"q": (2, 4, 13, 8), "k": (2, 4, 21, 8), "v": (2, 4, 21, 6)}
SPELLED_NORM = (
    "m = ReduceMean<axes=[{0}]>(c) d = Sub(c, m) p = {1} v = ReduceMean<axes=[{0}]>(p) "
    "a = Add(v, small) r = Sqrt(a) n = Div(d, r) "
)
NUMBERS = {"two": 2.0, "small": 0.01}

INTEGERS = {
    **{
        f"{op}_{kind}": case(pair(kind), f"y = {op}(x, u)")
        for op in ["Add", "Sub", "Mul", "Div", "Min", "Max", "Mod", "Mod<fmod=1>"]
        for kind in ("int32", "int64")
    },
    "huge_integers": case(HUGE, "p = Add(x, u) l = Less(x, u) y = Where(l, p, x) z = Equal(x, u)"),
    "int32_wraps": case({"x": np.int32([2**31 - 1, -(2**31), 5])}, "y = Add(x, x) z = Mul(x, x)"),
    "integer_functions": case(
        pair("int64"),
        "a = Abs(x) n = Neg(u) s = Sign(x) c = Clip(x, low, high) p = Pow(u, three) "
        "t = Mul(a, n) y = Add(t, s) z = Sub(c, p)",
        low=-5,
        high=7,
        three=3,
    ),
    "small_integers": case(
        {"x": integers((3, 70), 0, 256, "uint8"), "u": integers((70, 3), -128, 128, "int8")},
        "t = Transpose(u) f = Cast<to=1>(x) g = Cast<to=1>(t) y = Add(f, g) c = Cast<to=2>(t) "
        "z = Max(c, x)",
    ),
    "casts": case(
        (3, 70),
        "i = Cast<to=6>(x) b = Cast<to=9>(i) f = Cast<to=1>(b) y = Mul(f, x) z = Cast<to=7>(x)",
    ),
    "quantisers": case(
        (3, 70),
        "y = QuantizeLinear(x, s, k) z = DequantizeLinear(y, s, k)",
        s=np.linspace(0.01, 0.1, 70, dtype="float32"),
        k=np.arange(-35, 35, dtype="int8"),
    ),
    "dynamic_quantiser": case((3, 70), "y, z, k = DynamicQuantizeLinear(x)"),
    "cast_to_bfloat16": case((3, 70), "b = Cast<to=16>(x) f = Cast<to=1>(b) y = Neg(f)"),
    **{
        f"compare_{op}": case(
            {"x": SPECIAL, "u": SPECIAL[:12, None]} | {"i": pair("int32")["x"]},
            f"y = {op}(x, u) z = {op}(i, k)",
            k=np.int32(7),
        )
        for op in ["Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"]
    },
    "logic": case(FLAGS, "a = And(x, u) n = Not(u) y = Or(a, n) z = Xor(x, u)"),
    "rounding": case(
        {"x": SPECIAL},
        "f = Floor(x) c = Ceil(x) r = Round(x) y = Concat<axis=0>(f, c, r) n = IsNaN(x) "
        "i = IsInf(x) z = Concat<axis=0>(n, i)",
    ),
    "real_functions": case(
        {"x": (3, 37), "u": (37,)},
        "a = Abs(x) y = Pow(a, u) s = Sign(x) m = Mod<fmod=1>(x, u) z = Add(m, s)",
    ),
    "integer_exponent": after_layer("y = Pow(c, two) z = Pow(c, four)", two=2, four=4),
    "waves": after_layer("s = Sin(c) k = Cos(x) y = Add(s, k) a = Abs(x) z = Log(a)"),
    "waves_far_out": case(
        {"x": np.r_[SPECIAL, F([1e-42, 38999, 4e4, -1e30])]},
        "s = Sin(x) c = Cos(x) y = Concat<axis=0>(s, c) l = Cos(s) z = Log(l)",
    ),
    **in_both_layouts("where", "g = Greater(c, x) y = Where(g, c, half)", half=0.5),
    "triangles": case((2, 5, 7), "y = Trilu(x) z = Trilu<upper=0>(x, k)", k=-1),
    "integer_reductions": case(
        {"x": integers((3, 4, 5), -4, 5)},
        "s = ReduceSum(x, one) p = ReduceProd<axes=[1]>(x) y = Add(s, p) "
        "a = ReduceMin<axes=[0,2]>(x) "
        "b = ReduceMax<keepdims=0>(x) z = Sub(a, b)",
        one=[1],
    ),
    **in_both_layouts("min_and_product", "y = ReduceMin<axes=[1]>(c) z = ReduceProd<axes=[3]>(c)"),
    "integer_layout": case(
        {"x": integers((2, 3, 4), 0, 9, "int32")},
        "p = Pad(x, pads, k) t = Transpose(p) y = Concat<axis=1>(t, t) n = Neg(x) "
        "z = Tile(n, times)",
        pads=[0, 1, 0, 0, 0, 2],
        k=np.int32(-1),
        times=[2, 1, 3],
    ),
    **in_both_layouts("tile", "u = Unsqueeze(c, one) y = Tile(u, n)", one=[1], n=[1, 3, 2, 1, 2]),
}

INDICES = {
    "embedding": case(
        {"x": integers((2, 9), -50, 50), "i": integers((), 0, 7, "int32")},
        "e = Gather(w, x) y = Neg(e) z = Gather<axis=1>(w, i)",
        w=(50, 37),
    ),
    **in_both_layouts(
        "gather_lists",
        "y = Gather<axis=1>(c, i) z = Gather<axis=-1>(c, j)",
        i=[3, -1, 3],
        j=[[1, 0]],
    ),
    "gather_bools": case(FLAGS, "y = Gather<axis=2>(x, i) n = Not(u) z = Gather(n, i)", i=[4, 0]),
    **in_both_layouts(
        "gather_elements",
        "y = GatherElements<axis=1>(c, i) z = GatherElements<axis=-1>(c, i)",
        i=integers((2, 5, 3, 4), -11, 11),
    ),
    **in_both_layouts(
        "gather_nd",
        "y = GatherND(c, i) z = GatherND<batch_dims=1>(c, i)",
        i=integers((2, 5, 2), -2, 2),
    ),
    **in_both_layouts(
        "cumsum", "y = CumSum(c, one) z = CumSum<exclusive=1, reverse=1>(c, last)", one=1, last=-1
    ),
    "across_many_lines": case(
        {"x": (3, 5, 150), "i": integers((5, 3, 150), -9, 9)},
        "s = CumSum<reverse=1>(x, one) p = ReduceProd<axes=[1]>(x) y = Add(s, p) "
        "m = ReduceMax<axes=[0]>(i) c = CumSum(i, one) z = Add(m, c)",
        one=1,
    ),
    "positions": case({"x": integers((2, 9), 0, 2)}, "y = CumSum(x, one)", one=np.int32(1)),
    **in_both_layouts("top_k", "y, z = TopK<axis=1>(c, k)", k=[4]),
    "top_k_ties": case({"x": F(integers((3, 900), -9, 9))}, "y, z = TopK(x, k)", k=[70]),
    "few_of_many_ties": case({"x": F(integers((3, 900), -99, 99))}, "y, z = TopK(x, k)", k=[9]),
    "bottom_k": case(
        {"x": integers((30, 2), -9, 9)}, "y, z = TopK<axis=0, largest=0>(x, k)", k=[30]
    ),
    "old_top_k": case((3, 9), "y, z = TopK<k=1>(x)", 9),
    **in_both_layouts("arg_max", "y = ArgMax<axis=1>(c) z = ArgMin<axis=-1, keepdims=0>(c)"),
    "arg_max_ties": case(
        {"x": integers((9, 30), 0, 3, "int32")}, "y = ArgMax(x) z = ArgMin<axis=1>(x)"
    ),
}

FROM_SHAPES = {
    "ranges": case(
        (5, 9),
        "s = Shape(x) n = Gather(s, one) z = Range(n, back, back) f = Cast<to=1>(n) "
        "r = Range(start, f, step) e = Sin(r) t = ReduceSum(e) y = Mul(x, t)",
        one=1,
        back=-2,
        start=0.5,
        step=0.3,
    ),
    "folded_layers": case(
        MAP,
        "a = Conv(k, v) s = Softmax(a) w = Tanh(s) y = Conv(x, w)",
        k=(4, 3, 3, 3),
        v=(19, 3, 1, 1),
    ),
    # The second is too large for a plan to hold, and the third gives a size nonetheless.
    **{
        f"mask_of_{side}{name}": case(
            (side, side),
            "s = Shape(x) o = ConstantOfShape<value=int64[1] {1}>(s) t = Trilu(o) "
            "f = Cast<to=1>(t) "
            f"y = Mul(x, f) {more}",
        )
        for side, name, more in [
            (9, "", ""),
            (600, "", ""),
            (
                600,
                "_as_size",
                "m = ReduceMax<axes=[0,1]>(t) u = Flatten(m) k = Shape(u) "
                "j = Mul(k, u) v = ReduceMax<axes=[0], keepdims=0>(j) w = Mul(v, s) "
                "z = Reshape(y, w)",
            ),
        ]
    },
}

TRANSFORMERS = {
    **in_both_layouts("log_softmax", "y = LogSoftmax<axis=1>(c) z = LogSoftmax(c)"),
    "softmax_or_zero": case(
        {"x": (4, 37)},
        "m = Add(x, mask) p = Softmax(m) n = IsNaN(p) y = Where(n, zero, p)",
        mask=F([[0], [-np.inf], [np.nan], [0]]),
        zero=0.0,
    ),
    **in_both_layouts(
        "rms_norm",
        "y = RMSNormalization(c, s) z = RMSNormalization<axis=2, epsilon=0.1>(c, u)",
        23,
        s=(11,),
        u=(9, 11),
    ),
    **in_both_layouts(
        "spelled_layer_norm",
        SPELLED_NORM.format(-1, "Pow(d, two)") + "g = Mul(n, s) y = Add(g, t)",
        s=(11,),
        t=(1, 11),
        **NUMBERS,
    ),
    **in_both_layouts(
        "spelled_channel_norm",
        SPELLED_NORM.format(1, "Mul(d, d)") + "y = Mul(s, n) z = Neg(c)",
        s=(3, 1, 19, 1, 1),
        small=0.01,
    ),
    "spelled_norm_shares_its_difference": after_layer(
        SPELLED_NORM.format(3, "Pow(d, two)") + "y = Relu(n) z = Neg(d)", **NUMBERS
    ),
    "spelled_rms_norm": case(
        (3, 5, 70),
        "p = Pow(x, two) v = ReduceMean(p, last) a = Add(small, v) r = Sqrt(a) i = Reciprocal(r) "
        "n = Mul(x, i) y = Mul(s, n)",
        18,
        last=[-1],
        s=(70,),
        **NUMBERS,
    ),
    "scaled_product": case(
        {"x": (2, 5, 7), "u": (7, 3)},
        "s = Shape(u) f = Cast<to=1>(s) n = ReduceMax<keepdims=0>(f) a = Mul(n, x) "
        "b = Mul(u, deep) "
        "p = MatMul(a, b) y = Div(p, deep) t = Shape(x) g = Cast<to=1>(t) c = Mul(u, g) "
        "z = MatMul(x, c)",
        deep=F([[[[3]]]]),
    ),
    "attention_op": case(
        HEADS, "y = Attention(q, k, v) z = Attention<scale=0.5, is_causal=1>(q, k, v)", 23
    ),
    "attention_masks": case(
        HEADS | {"m": integers((2, 1, 13, 21), 0, 3, bool), "a": (13, 21)},
        "y = Attention(q, k, v, m) z = Attention(q, k, v, a)",
        23,
    ),
    "attention_grouped": case(
        {"q": (2, 13, 48), "k": (2, 21, 16), "v": (2, 21, 10), "a": (2, 6, 13, 21)},
        "y = Attention<q_num_heads=6, kv_num_heads=2>(q, k, v, a)",
        23,
    ),
    "attention_cache": case(
        {"q": (2, 4, 3, 8), "k": (2, 2, 3, 8), "old": (2, 2, 9, 8)},
        'y, z, p = Attention<is_causal=1>(q, k, k, "", old, old)',
        23,
    ),
    "rotary": case(
        {"x": (2, 3, 5, 38), "c": (2, 5, 19), "s": (2, 5, 19)},
        "y = RotaryEmbedding(x, c, s) z = RotaryEmbedding<interleaved=1>(x, c, s)",
        23,
    ),
    "rotary_by_position": case(
        {"x": (2, 5, 36), "i": integers((2, 5), 0, 9)},
        "y = RotaryEmbedding<num_heads=3, rotary_embedding_dim=8>(x, c, s, i)",
        23,
        c=(9, 4),
        s=(9, 4),
    ),
    **{
        f"grid_{mode}_{padding}": case(
            {"x": MAP, "g": (2, 5, 7, 2)},
            f'y = GridSample<mode="{mode}", padding_mode="{padding}">(x, g) '
            f'z = GridSample<mode="{mode}", padding_mode="{padding}", align_corners=1>(x, g)',
        )
        for mode in ("bilinear", "nearest")
        for padding in ("zeros", "border", "reflection")
    },
}

RECURRENT = {
    "lstm": recurrent("LSTM", "", 1, batch=1, size=70),
    "lstm_both_ways": recurrent("LSTM", BOTH, 2, ', "", h, c', outputs="y, s, z"),
    "lstm_lengths": recurrent("LSTM", BOTH, 2, ", n, h", batch=51),
    "lstm_last_state": recurrent("LSTM", BACK, 1, ", n", outputs="s, y, z"),
    "gru": recurrent("GRU", BOTH, 2, ", n, h"),
    "gru_of_pytorch": recurrent("GRU", BACK + ", linear_before_reset=1", 1, ', "", h', size=131),
}

TAKEN = INTEGERS | INDICES | FROM_SHAPES | TRANSFORMERS | RECURRENT
