"""Small models for the CPU engine, and cases for the ops of convolutional networks."""

import re
from dataclasses import dataclass

import numpy as np
import onnx

from helpers.models import parse


@dataclass
class Case:
    """`body` computes y, and perhaps z, from the inputs. A tuple among `weights` is the shape of
    random ones, and a list holds int64. An input is the shape of random floats, or an array."""

    inputs: dict
    body: str
    weights: dict
    opset: int
    refusal: str

    def build(self):
        rng = np.random.default_rng(0)

        def array(given):
            if isinstance(given, tuple):
                scale = max(np.prod(given[1:]), 1) ** -0.5
                return np.asarray(rng.standard_normal(given) * scale, "float32")
            kinds = {list: "int64", int: "int64", float: "float32"}
            return np.asarray(given, kinds.get(type(given)))

        weights = {name: array(x) for name, x in self.weights.items()}
        feeds = {
            k: np.asarray(2 * rng.standard_normal(x), "float32") if isinstance(x, tuple) else x
            for k, x in self.inputs.items()
        }
        names = {"float32": "float", "float64": "double"}
        inputs = ", ".join(
            f"{names.get(x.dtype.name, x.dtype.name)}{list(x.shape) or ''} {name}"
            for name, x in feeds.items()
        )
        model = parse(f"g ({inputs}) => () {{ {self.body} }}", self.opset, **weights)
        typed = onnx.shape_inference.infer_shapes(model, data_prop=True).graph.value_info
        for name in dict.fromkeys(re.findall(r"\b[yz]\b", self.body)):
            kind = next((x.type.tensor_type.elem_type for x in typed if x.name == name), 0)
            model.graph.output.append(onnx.helper.make_tensor_value_info(name, kind or 1, None))
        return model, feeds


def case(inputs, body, opset=17, refusal="", **weights):
    return Case(
        inputs if isinstance(inputs, dict) else {"x": inputs}, body, weights, opset, refusal
    )


def named_in(body, weights):
    return {name: x for name, x in weights.items() if re.search(rf"\b{name}\b", body)}


MAP = (2, 19, 9, 11)
F = np.float32
POSITIVE = np.linspace(0.5, 2, 19, dtype="float32")
NORM = {"s": (19,), "t": (19,), "m": (19,), "v": POSITIVE}
# The layer puts what follows on channels-last data.
LAYER = "c = Conv<pads=[1,1,1,1]>(x, w, b) "
WEIGHTS = {"w": (19, 19, 3, 3), "b": (19,)}


def after_layer(body, opset=17, **weights):
    return case(MAP, LAYER + body, opset, **WEIGHTS, **weights)


def in_both_layouts(name, body, opset=17, **weights):
    return {
        name: case(MAP, "c = Relu(x) " + body, opset, **weights),
        f"{name}_last": after_layer(body, opset, **weights),
    }


UNARY = """Abs Elu<alpha=0.7> Erf Exp Gelu Gelu<approximate="tanh"> HardSigmoid<alpha=0.3> HardSwish
    LeakyRelu<alpha=0.2> Mish Neg Reciprocal Relu Sigmoid Softplus Tanh""".split()
FUSED = {
    "affine_around": (
        "p = Mul(c, three) q = Sub(one, p) r = HardSwish(q) s = Mul(r, half) y = Add(s, one)"
    ),
    "residual_before": "p = Add(x, c) y = Relu(p)",
    "residual_after": "p = Relu(c) q = Mul(p, half) y = Add(q, x)",
    "two_residuals": "p = Add(c, x) q = Relu(p) y = Add(q, x)",
    "own_residual": "y = Add(c, c)",
    "broadcast_residual": "m = GlobalAveragePool(x) p = Add(c, m) y = Relu(p)",
    "wider_residual": "m = Conv<kernel_shape=[9,11]>(x, all) p = Sigmoid(m) y = Add(p, c)",
    "two_layers": "d = Conv<pads=[1,1,1,1]>(x, w) p = Add(c, d) y = Relu(p)",
    "constant_divided": "p = Exp(c) y = Div(one, p)",
    "adds_an_axis": "y = Mul(c, deep)",
    "per_column": "y = Add(c, columns)",
    "per_channel": "p = Mul(c, channels) y = Add(channels, p)",
    "excite_and_add": "m = GlobalAveragePool(c) p = Mul(c, m) q = Add(c, p) y = Relu(q)",
    "product_and_wider": "m = GlobalAveragePool(c) p = Mul(m, channels) y = Sum(x, p)",
    "product_and_number": "p = Mul(c, x) q = Add(p, one) y = Add(q, deep)",
    "squeeze_excite": (
        "m = GlobalAveragePool(c) e = Conv<pads=[1,1,1,1]>(m, w) g = HardSigmoid(e) y = Mul(c, g)"
    ),
}
NUMBERS = {"half": 0.5, "one": 1.0, "three": 3.0}
NUMBERS |= {
    "all": (19, 19, 9, 11),
    "deep": (1, 1, 1, 1, 1),
    "columns": (11,),
    "channels": (19, 1, 1),
}

TAKEN = {
    **{op: case((3, 37), f"y = {op}(x)", 20) for op in UNARY},
    **{f"{op}_fused": after_layer(f"y = {op}(c)", 20) for op in UNARY if op != "Reciprocal"},
    **{name: after_layer(body, **named_in(body, NUMBERS)) for name, body in FUSED.items()},
    "sqrt": case((3, 37), "p = Abs(x) y = Sqrt(p) z = Pow(p, e)", e=0.5),
    "square": case((3, 37), "y = Pow(x, e)", e=F([[[2]]])),
    "cube": after_layer("y = Pow(c, e) z = Pow(x, e)", e=3.0),
    "clip": case((3, 37), 'y = Clip(x, "", high) z = Clip(x, high, low)', low=-1.0, high=0.5),
    "clip_attributes": case((3, 37), "y = Clip<min=-1.0, max=0.5>(x)", 10),
    **{
        op: case({"x": (2, 1, 5, 19), "u": (3, 5, 1)}, f"y = {op}(x, u) z = {op}(u, x)")
        for op in "Add Sub Mul Div Min Max Sum".split()
    },
    "anchor_head": after_layer(
        "r = Reshape(c, split) t = Transpose<perm=[0,1,3,4,2]>(r) s = Sigmoid(t) "
        "p, q, u = Split<axis=4>(s, parts) e = Mul(p, p) f = Add(e, grid) g = Div(q, anchor) "
        "h = Tanh(g) j = Concat<axis=4>(f, h, u) y = Reshape(j, rows) z = Elu(q)",
        split=[2, 1, 19, 9, 11],
        parts=[2, 1, 16],
        grid=(9, 11, 2),
        anchor=F([[0.5]] * 11),
        rows=[2, -1, 19],
    ),
    "variadic": case((3, 37), "p = Sum(x) q = Max(p, a, b) y = Relu(q)", a=(37,), b=(3, 1)),
    "scalars": case((), "p = Mul(x, x) y = Sigmoid(p)"),
    **in_both_layouts("prelu", "y = PRelu(c, slope)", slope=(19, 1, 1)),
    **in_both_layouts("mixed_layouts", "y = Mul(c, x) z = Sub(x, c)"),
    "conv_1d": case(
        (2, 6, 23),
        "c = Conv<strides=[2], pads=[1,2], group=2>(x, w) y = MaxPool<kernel_shape=[3]>(c)",
        w=(10, 3, 4),
    ),
    **{
        f"conv_{mode}": case(
            MAP, f'y = Conv<auto_pad="{mode}", strides=[2,3]>(x, w)', w=(5, 19, 4, 3)
        )
        for mode in ("SAME_UPPER", "SAME_LOWER", "VALID")
    },
    **{
        f"neck_{name}": case(
            {"x": (2, 5, 4, 3), "u": (2, 7, 8, 6)},
            f'c = Conv(x, w) p = Relu(c) r = Resize<mode="{mode}">(p, "", scales) '
            f"j = Concat<axis=1>({pieces}) q = Conv(j, k, b) y = Tanh(q) {more}",
            w=(12, 5, 1, 1),
            k=(9, 19 + 7 * (name == "last"), 1, 1),
            b=(9,),
            scales=F([1, 1, 2, 2]),
        )
        for name, mode, pieces, more in [
            ("first", "nearest", "r, u", ""),
            ("last", "linear", "u, u, r", ""),
            ("two_layers", "nearest", "r, u", "z = Conv(j, k)"),
            ("strided", "nearest", "r, u", "z = Conv<strides=[2,2]>(j, k)"),
            ("other_use", "nearest", "r, u", "z = Relu(r)"),
        ]
    },
    "conv_multiplier": case(MAP, "y = Conv<group=19>(x, w)", w=(38, 1, 3, 3)),
    "conv_padding_alone": case(
        (1, 3, 2, 2),
        "y = Conv<pads=[4,5,4,5]>(x, w) z = Conv<pads=[4,5,4,5], group=3>(x, d)",
        w=(4, 3, 3, 3),
        d=(3, 1, 3, 3),
    ),
    "conv_taps_in_the_padding": case(
        (2, 40, 9, 26),
        "y = Conv<dilations=[12,12], pads=[12,12,12,12]>(x, w) "
        "z = Conv<dilations=[5,20], pads=[5,20,5,20], group=2>(x, g)",
        w=(21, 40, 3, 3),
        g=(34, 20, 3, 3),
    ),
    # The sums are taken in slices: of several taps, of part of a tap, and before a residual.
    "conv_deep_sums": case(
        {"x": (1, 1602, 5, 6), "u": (2, 37, 9, 10)},
        "a = Conv(x, w) c = Conv<pads=[0,1,0,1], group=2>(x, g, b) p = Add(c, a) r = Relu(p) "
        "y = MaxPool<kernel_shape=[1,2]>(r) z = Conv<pads=[3,3,3,3]>(u, k)",
        w=(166, 1602, 1, 1),
        g=(166, 801, 1, 3),
        b=(166,),
        k=(117, 37, 7, 7),
    ),
    "product_deep_sums": case({"x": (2, 13, 1601), "u": (2, 1601, 75)}, "y = MatMul(x, u)"),
    "residual_is_overwritten": case(
        MAP,
        "a = Conv(x, w) b = Conv(x, v) p = Add(a, b) c = Relu(p) "
        "d = Conv<pads=[1,1,1,1]>(c, k) q = Add(d, c) y = Conv(q, w) z = Conv(q, v)",
        w=(19, 19, 1, 1),
        v=(19, 19, 1, 1),
        k=(19, 19, 3, 3),
    ),
    **{
        f"pool_{channels}_channels": case(
            (2, channels, 7, 37),
            "y = MaxPool<kernel_shape=[3,5], pads=[1,2,1,4], dilations=[1,2]>(x) "
            "z = AveragePool<kernel_shape=[2,4], pads=[0,3,1,1]>(x)",
        )
        for channels in (1, 3)
    },
    "conv_computed_weights": case(
        MAP, "t = Transpose<perm=[3,2,0,1]>(w) i = Identity(t) y = Conv(x, i)", w=(3, 3, 19, 8)
    ),
    "conv_no_images": case(
        MAP,
        "e = Slice(x, none, none) c = Conv(e, w, b) y = GlobalAveragePool(c)",
        none=[0],
        **WEIGHTS,
    ),
    **{
        f"copies_of_{channels}_by_{pixels}": case(
            (1, channels, pixels), "y = Transpose<perm=[0,2,1]>(x) z = MaxPool<kernel_shape=[1]>(x)"
        )
        for channels, pixels in [(4, 5), (5, 67), (9, 8), (17, 33), (259, 70), (37, 15001)]
    },
    "transposed_patches": case(
        MAP, "c = ConvTranspose<strides=[2,3]>(x, w, b) y = Relu(c)", w=(19, 5, 2, 3), b=(5,)
    ),
    "transposed_residual": case(MAP, "c = ConvTranspose(x, w) y = Add(c, x)", w=(19, 19, 1, 1)),
    "transposed": case(
        MAP,
        "c = ConvTranspose<strides=[2,2], pads=[1,0,1,0], output_padding=[1,1]>(x, w, b) "
        "y = Sigmoid(c)",
        w=(19, 5, 3, 3),
        b=(5,),
    ),
    "transposed_depthwise": case(
        MAP,
        "c = ConvTranspose<group=19, strides=[2,3], pads=[1,2,0,1], output_padding=[1,2]>(x, w, b) "
        "y = Relu(c) d = ConvTranspose<group=19, dilations=[2,3], pads=[3,1,3,2]>(x, w) "
        "p = Add(d, x) z = Tanh(p)",
        w=(19, 1, 4, 2),
        b=(19,),
    ),
    "transposed_groups": case(
        (2, 6, 5, 7),
        "y = ConvTranspose<group=3, dilations=[2,1], strides=[1,3]>(x, w)",
        w=(6, 4, 3, 2),
    ),
    "transposed_1d": case(
        (2, 6, 9),
        "y = ConvTranspose<strides=[2]>(x, w) z = ConvTranspose<strides=[3]>(x, w)",
        w=(6, 4, 3),
    ),
    **in_both_layouts(
        "max_pool",
        "y = MaxPool<kernel_shape=[3,2], strides=[2,2], pads=[1,0,0,1], ceil_mode=1>(c) "
        "z = MaxPool<kernel_shape=[2,3], dilations=[3,2]>(c)",
    ),
    **in_both_layouts(
        "mean_pool",
        "y = AveragePool<kernel_shape=[3,4], pads=[2,1,0,3]>(c) "
        "z = AveragePool<kernel_shape=[3,3], pads=[1,1,1,1], count_include_pad=1>(c)",
    ),
    **in_both_layouts(
        "pool_and_activation",
        "m = MaxPool<kernel_shape=[2,2]>(c) r = Tanh(m) a = AveragePool<kernel_shape=[2,2]>(c) "
        "g = Sigmoid(a) s = Mul(a, g) y = Concat<axis=1>(r, s)",
    ),
    "pool_planes_and_activation": case(
        (2, 3, 9, 21), "m = MaxPool<kernel_shape=[2,3], strides=[2,2]>(x) y = Elu(m)"
    ),
    **{
        f"depthwise_times_{n}": after_layer(
            f"d = Conv<group=19, pads=[1,1,1,1], strides=[1,{stride}]>(c, f, e) y = Relu(d)",
            f=(19 * n, 1, 3, taps),
            e=(19 * n,),
        )
        for n, stride, taps in [(2, 1, 3), (3, 2, 3), (4, 2, 7), (7, 1, 1), (16, 1, 3), (41, 3, 2)]
    },
    "mean_pool_rounded_up": case(
        MAP,
        "y = AveragePool<kernel_shape=[2,2], strides=[2,2], ceil_mode=1>(x) "
        'z = AveragePool<kernel_shape=[4,3], strides=[2,2], auto_pad="SAME_LOWER">(x)',
    ),
    **in_both_layouts("global_pool", "y = GlobalAveragePool(c) z = GlobalMaxPool(c)"),
    "long_mean": case(
        (1, 20, 300, 301),
        "c = Conv(x, w) p = Relu(c) y = GlobalAveragePool(p) q = Relu(x) z = GlobalAveragePool(q)",
        w=(9, 20, 1, 1),
    ),
    **{
        key: value
        for axes in ([1], [0, 3], [-1], [1, 2, 3])
        for key, value in in_both_layouts(
            f"reduce_{axes}",
            f"y = ReduceMean<axes={axes}, keepdims=0>(c) p = ReduceMax<axes={axes}>(c) "
            "q = ReduceSum(c, axes) z = Mul(p, q)",
            axes=axes,
        ).items()
    },
    **in_both_layouts(
        "length", "y = ReduceL2<axes=[2,3]>(c) p = ReduceL2<axes=[1]>(c) z = Div(c, p)"
    ),
    "length_of_all": case(MAP, "y = ReduceL2<keepdims=0>(x) z = ReduceL2(x, axes)", 18, axes=[-1]),
    "reduce_all_or_none": case(MAP, "y = ReduceMax(x) z = ReduceSum<noop_with_empty_axes=1>(x)"),
    "reduce_nothing": case((3, 0), "y = ReduceSum(x, axes)", axes=[1]),
    **in_both_layouts("softmax", "y = Softmax<axis=1>(c) z = Softmax(c)"),
    **in_both_layouts("old_softmax", "y = Softmax<axis=2>(c) z = Softmax(c)", 11),
    **in_both_layouts(
        "layer_norm",
        "y = LayerNormalization(c, s, t) z = LayerNormalization<axis=2, epsilon=0.1>(c, u)",
        s=(11,),
        t=(11,),
        u=(9, 11),
    ),
    **in_both_layouts(
        "instance_norm", "p = InstanceNormalization(c, s, t) y = Relu(p)", s=(19,), t=(19,)
    ),
    **in_both_layouts(
        "batch_norm", "p = BatchNormalization<epsilon=0.1>(c, s, t, m, v) y = Relu(p)", **NORM
    ),
    "batch_norm_after_product": case(
        (2, 19, 19), "p = MatMul(x, w) y = BatchNormalization(p, s, t, m, v)", w=(19, 19), **NORM
    ),
    "gemm": case(
        (7, 19),
        "p = Gemm<alpha=0.5, beta=2.0, transB=1>(x, w, b) y = BatchNormalization(p, s, t, m, v) "
        "z = Gemm<transA=1>(x, u, k)",
        w=(19, 19),
        b=(1, 19),
        u=(7, 70),
        k=(),
        **NORM,
    ),
    "matmul_weights": case(
        (2, 3, 13, 19),
        "p = MatMul(x, w) q = Add(p, b) y = Relu(q) z = MatMul(x, v)",
        w=(19, 83),
        b=(83,),
        v=(19,),
    ),
    "matmul_vector": case((19,), "y = MatMul(x, w) z = MatMul(x, x)", w=(19, 5)),
    "matmul_batches": case(
        {"x": (2, 1, 70, 19), "u": (3, 19, 33)},
        "p = MatMul(x, u) y = Tanh(p) t = Transpose<perm=[0,1,3,2]>(x) z = MatMul(t, p)",
    ),
    "attention": case(
        (2, 13, 3, 8),
        "q = Transpose<perm=[0,2,1,3]>(x) k = Transpose<perm=[0,2,3,1]>(x) s = MatMul(q, k) "
        "p = Softmax(s) y = MatMul(p, q)",
    ),
    "matmul_no_depth": case({"x": (3, 0), "u": (0, 4)}, "y = MatMul(x, u)"),
    **{
        f"resize_{mode}_{mapping}_{rule}": after_layer(
            f'y = Resize<mode="{mode}", coordinate_transformation_mode="{mapping}", '
            f'nearest_mode="{rule}">(c, "", scales)'
            f'z = Resize<mode="{mode}", coordinate_transformation_mode="{mapping}", '
            f'nearest_mode="{rule}">(x, "", "", sizes)',
            scales=F([1, 1, 0.5, 2.3]),
            sizes=[2, 19, 18, 1],
        )
        for mapping in ("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric")
        for mode, rule in [("linear", "floor")]
        + [("nearest", x) for x in ("floor", "ceil", "round_prefer_floor", "round_prefer_ceil")]
    },
    **{
        f"resize_planes_{mode}": case(
            (2, 3, 29, 61),
            f'r = Resize<mode="{mode}">(x, "", less) c = Conv(r, w) '
            f'p = Resize<mode="{mode}">(c, "", more) y = Softmax<axis=1>(p) '
            f's = Slice(x, last, first, axes, back) z = Resize<mode="{mode}">(s, "", more)',
            w=(21, 3, 1, 1),
            less=F([1, 1, 0.3, 0.45]),
            more=F([1, 1, 3.5, 1.7]),
            last=[-1, -1],
            first=[0, 0],
            axes=[2, 3],
            back=[-1, -2],
        )
        for mode in ("linear", "nearest")
    },
    **{
        f"pyramid_{mode}_{name}": case(
            {"x": (2, 19, 4, 9), "u": (2, 19, 8, 18)},
            f'c = Conv(x, w) d = Conv(u, w) e = Softmax(d) r = Resize<mode="{mode}">(c, "", s) '
            f"{body} t = Tanh(p) y = Conv(t, w)",
            w=(19, 19, 1, 1),
            s=F(scales),
        )
        for mode in ("linear", "nearest")
        for name, scales, body in [
            ("in_place", [1, 1, 2, 2], "p = Add(e, r)"),
            ("kept", [1, 1, 2, 2], "p = Add(r, e) z = Neg(e)"),
            ("joined", [1, 1, 2, 2], "p = Add(r, e) z = Concat<axis=1>(e, d)"),
            ("planes", [1, 1, 2, 2], "p = Add(r, u) z = Neg(e)"),
            ("broadcast", [1, 1, 2, 2], "m = GlobalMaxPool(e) p = Add(r, m)"),
            ("activation", [1, 1, 2, 2], "p = Elu(r) z = Neg(e)"),
            ("output", [1, 1, 2, 2], "z = Add(r, e) p = Neg(e)"),
            ("same_size", [1, 1, 1, 1], "p = Add(r, c) z = Neg(e)"),
        ]
    },
    "resize_other_axes": case(
        MAP,
        'y = Resize(x, "", a) z = Resize<mode="linear">(x, "", b)',
        a=F([2, 0.5, 1, 3]),
        b=F([1, 2, 3, 1]),
    ),
    "resize_named_axes": case(MAP, 'y = Resize<axes=[3,2]>(x, "", "", sizes)', 18, sizes=[5, 20]),
    "resize_10": case(
        MAP, 'y = Resize(x, a) z = Resize<mode="linear">(x, a)', 10, a=F([1, 1, 0.6, 1.5])
    ),
    "upsample": case(MAP, "y = Upsample(x, a)", 9, a=F([1, 1, 2, 3])),
    **in_both_layouts(
        "shuffle",
        "j = Concat<axis=1>(c, c) r = Reshape(j, a) t = Transpose<perm=[0,2,1,3,4]>(r) "
        "y = Reshape(t, e)",
        a=[0, 2, -1, 9, 11],
        e=[2, 38, 9, 11],
    ),
    **in_both_layouts(
        "slices",
        "y = Slice(c, starts, ends, axes, steps) p = Slice(c, ends, starts, axes, back) "
        "z = Tanh(p)",
        starts=[1, -8],
        ends=[2**62, 7],
        axes=[1, 3],
        steps=[3, 2],
        back=[-2, -1],
    ),
    "old_slice": case(MAP, "p = Slice<starts=[1], ends=[-1], axes=[2]>(x) y = Relu(p)", 9),
    **in_both_layouts(
        "split", "p, q, y = Split<axis=1, num_outputs=3>(c) z = Concat<axis=1>(q, p, y, q)", 18
    ),
    **in_both_layouts(
        "reshapes",
        "f = Flatten<axis=2>(c) u = Unsqueeze(f, axes) y = Squeeze(u) t = Transpose(u) "
        "z = Squeeze(t, one)",
        axes=[0, -1],
        one=[0],
    ),
    **in_both_layouts(
        "expand",
        "d = Dropout(c) e = Expand(d, shape) y = Softmax<axis=0>(e) z = Cast<to=1>(e)",
        shape=[3, 1, 1, 1, 1],
    ),
    **in_both_layouts("gather", "y = Gather<axis=1>(c, i) z = Gather<axis=3>(c, j)", i=-2, j=[[4]]),
    **{
        key: value
        for mode in ("constant", "edge", "reflect")
        for key, value in in_both_layouts(
            f"pad_{mode}",
            f'y = Pad<mode="{mode}">(c, pads, value)',
            pads=[0, 2, 1, 3, 1, 0, 4, 2],
            value=0.5,
        ).items()
    },
    "pad_crops": case(
        MAP, 'p = Pad(x, pads, "", axes) y = Relu(p)', 18, pads=[-2, 1, 3, -4], axes=[1, -1]
    ),
    "depth_and_space": case(
        (2, 12, 4, 6),
        'c = Conv(x, w) p = DepthToSpace<blocksize=2, mode="CRD">(c) '
        "y = SpaceToDepth<blocksize=2>(p) z = DepthToSpace<blocksize=2>(c)",
        w=(12, 12, 1, 1),
    ),
    "shapes": case(
        MAP,
        "s = Shape(x) n = Gather(s, i) f = Cast<to=1>(n) r = Sqrt(f) lo = Floor(r) hi = Ceil(r) "
        "m = Mul(lo, hi) k = Clip(m, low) w = Cast<to=7>(k) e = Equal(w, n) l = Less(w, n) "
        "g = Greater(w, n) a = Where(l, w, n) ng = Neg(a) md = Mod(ng, five) ab = Abs(ng) "
        "dv = Div(ng, five) cl = Clip(dv, least) mx = Max(md, dv, cl) ei = Cast<to=7>(e) "
        "gi = Cast<to=7>(g) ones = ConstantOfShape<value=int64[1] {1}>(two) "
        "t = Shape<start=-2>(x) z = Concat<axis=0>(mx, md, ab, ei, gi, ones, t) "
        "first = Slice(m, zero, one) y = Mul(x, first)",
        i=[1, -1, 2],
        low=10.0,
        five=[5],
        least=-2,
        two=[2],
        zero=[0],
        one=[1],
    ),
    "shape_from_outside": case(
        MAP,
        "n = Size(x) m = BitwiseAnd(n, n) u = Unsqueeze(m, zero) r = Reshape(x, u) y = Relu(r)",
        18,
        refusal="does not have this op",
        zero=[0],
    ),
    "constants": case(
        (2,),
        "a = Constant<value_floats=[1.5, 2.0]>() b = Constant<value_float=3.0>() p = Add(x, a) "
        "y = Mul(p, b)",
    ),
}
