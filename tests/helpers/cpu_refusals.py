"""Small models for each condition under which the CPU engine leaves a node to ONNX Runtime."""

import numpy as np

from helpers.cpu_cases import LAYER, MAP, WEIGHTS, F, case

WINDOW = "<kernel_shape=[2,2], "
REFUSED = {
    name: case(shape, body, opset, refusal, **weights)
    for name, (refusal, shape, body, opset, weights) in {
        "unknown": ("does not have this op", (4,), "y = Tan(x)", 17, {}),
        "length_of_none": (
            "has `noop_with_empty_axes`",
            (4,),
            "y = ReduceL2<noop_with_empty_axes=1>(x)",
            18,
            {},
        ),
        "floats_alone": ("for floats alone", {"x": np.int32([1, -2])}, "y = Relu(x)", 17, {}),
        "type": ("a type that the CPU engine does not", {"x": np.ones(4)}, "y = Neg(x)", 17, {}),
        "cast": ("casts to a type", (4,), "y = Cast<to=11>(x)", 17, {}),
        "half_shape": (
            "gets only in a run",
            (4,),
            "s = Shape(x) h = Cast<to=10>(s) t = Cast<to=7>(h) y = Reshape(x, t)",
            17,
            {},
        ),
        "one_sign": ("only one sign", (4,), "y = IsInf<detect_negative=0>(x)", 17, {}),
        "unsorted": ("is not `sorted`", (4,), "y, z = TopK<sorted=0>(x, k)", 17, {"k": [2]}),
        "last_index": ("`select_last_index`", (4,), "y = ArgMax<select_last_index=1>(x)", 17, {}),
        "softcap": ("`softcap`", (1, 2, 3, 4), "y = Attention<softcap=5.0>(x, x, x)", 23, {}),
        "cubic_grid": (
            "is cubic, or does not have two",
            (1, 2, 3, 2),
            'y = GridSample<mode="bicubic">(x, x)',
            17,
            {},
        ),
        "relu_cell": (
            "other activations",
            (5, 1, 3),
            'y = GRU<hidden_size=2, activations=["Relu", "Tanh"]>(x, w, r)',
            17,
            {"w": (1, 6, 3), "r": (1, 6, 2)},
        ),
        "clipped_cell": (
            "has `clip`",
            (5, 1, 3),
            "y = LSTM<hidden_size=2, clip=1.0>(x, w, r)",
            17,
            {"w": (1, 8, 3), "r": (1, 8, 2)},
        ),
        "setting": (
            "depends on the data",
            (4,),
            "p = ReduceMax<keepdims=0>(x) y = Clip(x, p)",
            17,
            {},
        ),
        "indices": (
            "outputs other than the first",
            MAP,
            "y, z = MaxPool<kernel_shape=[2,2]>(x)",
            17,
            {},
        ),
        "axes": ("more than 7 axes", (2,) * 8, "y = Relu(x)", 17, {}),
        "three_axes": (
            "more than two spatial axes",
            (1, 2, 3, 4, 5),
            "y = Conv(x, w)",
            17,
            {"w": (2, 2, 1, 1, 1)},
        ),
        "weights": (
            "weights or its bias are not constants",
            (2, 2, 3, 3),
            "y = Conv(x, x)",
            17,
            {},
        ),
        "same_dilated": (
            "both `auto_pad` and a dilation",
            MAP,
            f'y = MaxPool{WINDOW}dilations=[2,2], auto_pad="SAME_UPPER">(x)',
            17,
            {},
        ),
        "output_shape": (
            "`auto_pad` or `output_shape`",
            MAP,
            'y = ConvTranspose<auto_pad="SAME_UPPER">(x, w)',
            17,
            {"w": (19, 2, 3, 3)},
        ),
        "counted_padding": (
            "both `ceil_mode` and `count_include_pad`",
            MAP,
            f"y = AveragePool{WINDOW}ceil_mode=1, count_include_pad=1>(x)",
            17,
            {},
        ),
        "gemm_weights": ("B or C is not a constant", (3, 3), "y = Gemm(x, x)", 17, {}),
        "gemm_rows": ("differs from row to row", (3, 3), "y = Gemm(x, w, w)", 17, {"w": (3, 3)}),
        "power": ("integer base", {"x": np.int64([4, 9])}, "y = Pow(x, e)", 17, {"e": 0.5}),
        "wrap": ("its mode is `wrap`", (4,), 'y = Pad<mode="wrap">(x, p)', 19, {"p": [1, 1]}),
        "spatial": (
            "is not `spatial`",
            (2, 3, 4),
            "y = BatchNormalization<spatial=0>(x, s, s, s, v)",
            7,
            {"s": (3, 4), "v": np.ones((3, 4), F)},
        ),
        "dropout": (
            "has a `training_mode`",
            (4,),
            "y = Dropout(x, r, t)",
            17,
            {"r": 0.5, "t": np.bool_(False)},
        ),
        "resize_rank": (
            "does not have four axes",
            (2, 3, 4),
            'y = Resize(x, "", s)',
            17,
            {"s": F([1, 1, 2])},
        ),
        "cubic": (
            "is cubic",
            MAP,
            'y = Resize<mode="cubic">(x, "", s)',
            17,
            {"s": F([1, 1, 2, 2])},
        ),
        "symmetric": (
            "`half_pixel_symmetric`",
            MAP,
            'y = Resize<coordinate_transformation_mode="half_pixel_symmetric">(x, "", s)',
            19,
            {"s": F([1, 1, 2, 2])},
        ),
        "no_layer": (
            "has no convolution or product",
            MAP,
            LAYER + "p = Atan(c) q = Exp(p) y = Relu(q)",
            17,
            WEIGHTS,
        ),
    }.items()
}
