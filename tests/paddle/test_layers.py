"""Layers as users export them, and what the ONNX graph looks like."""

from collections import Counter

import numpy as np
import onnx
import paddle
import paddle.nn.functional as F
import pytest
from paddle import nn
from paddle.nn.quant.format import LinearDequanter, LinearQuanter

from harness import B, Built, H, W, assert_agree, f32, i32, weight
from helpers.engines import compile_model, engine_session, int8_steps
from helpers.product import convert, refusal, session


@pytest.fixture
def eager():
    paddle.disable_static()
    paddle.seed(0)
    yield
    paddle.enable_static()


def exported(layer, folder, *shapes):
    specs = [paddle.static.InputSpec(x) for x in shapes]
    paddle.jit.save(layer, str(folder / "model/inference"), specs)
    return folder / "model"


def check(layer, folder, declared, *shapes, options=()):
    layer.eval()
    rng = np.random.default_rng(0)
    inputs = [rng.standard_normal(x, "float32") for x in shapes]
    expected = [layer(paddle.to_tensor(x)).numpy() for x in inputs]
    file, report = convert(exported(layer, folder, declared), folder, *options)
    assert report["verification"]["done"]
    assert report["warnings"] == []
    run = session(file)
    assert_agree([run(x)[0] for x in inputs], expected, 1e-5, "")
    return onnx.load(file)


def counts(model):
    return Counter(node.op_type for node in model.graph.node)


def test_a_transformer_with_a_causal_mask(eager, tmp_path):
    class Network(nn.Layer):
        def __init__(self):
            super().__init__()
            self.encoder = nn.TransformerEncoder(
                nn.TransformerEncoderLayer(8, 2, 16, activation="gelu"), 2
            )

        def forward(self, x):
            length = paddle.shape(x)[1]
            return self.encoder(x, paddle.triu(paddle.full([length, length], -np.inf), 1))

    check(Network(), tmp_path, [-1, -1, 8], (1, 3, 8), (3, 7, 8))


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU, nn.SimpleRNN])
def test_a_recurrent_layer(eager, tmp_path, kind):
    class Network(nn.Layer):
        def __init__(self):
            super().__init__()
            self.rnn = kind(4, 5, 2, direction="bidirect")

        def forward(self, x):
            return self.rnn(x)[0]

    check(Network(), tmp_path, [-1, -1, 4], (1, 3, 4), (3, 7, 4))


def test_python_control_flow(eager, tmp_path):
    class Network(nn.Layer):
        def forward(self, x):
            rows, total = [], paddle.zeros_like(x[:, 0])
            for i in range(paddle.shape(x)[1]):
                total = total + x[:, i] if x[:, i].sum() > 0 else total * 0.5
                rows.append(total)
            return paddle.stack(rows, 1)

    check(Network(), tmp_path, [-1, -1, 4], (1, 3, 4), (3, 7, 4))


def test_quantised_layers_become_a_pair_of_standard_ops(eager, tmp_path):
    """Here the oracle is Paddle's own kernel of dequantize_linear."""
    layer = nn.Sequential(LinearQuanter([2.0], [0.0]), LinearDequanter([2.0], [0.0]))
    model = check(layer, tmp_path, [3, 9], (3, 9))
    assert counts(model) == {"QuantizeLinear": 1, "DequantizeLinear": 1}


def test_a_quantised_network_runs_in_int8_in_the_engine(eager, tmp_path):
    class Quantised(nn.Layer):
        def __init__(self, inputs, outputs):
            super().__init__()
            self.layer = nn.Conv2D(inputs, outputs, 3, bias_attr=nn.initializer.Uniform())
            tops = self.layer.weight.abs().max([1, 2, 3]).tolist()
            self.layer.weight.set_value(LinearQuanter(tops, [0.0] * outputs, 0)(self.layer.weight))
            self.weights = LinearDequanter(tops, [0.0] * outputs, 0)
            self.inputs = nn.Sequential(LinearQuanter([4.0], [0.0]), LinearDequanter([4.0], [0.0]))

        def forward(self, x):
            return F.conv2d(self.inputs(x), self.weights(self.layer.weight), self.layer.bias)

    network = nn.Sequential(Quantised(3, 20), nn.ReLU(), Quantised(20, 8))
    x = np.random.default_rng(0).standard_normal((1, 3, 12, 12), "float32")
    expected = network(paddle.to_tensor(x)).numpy()
    network.eval()
    file, report = compile_model(exported(network, tmp_path, x.shape), tmp_path, "cpu")
    feeds = {report["engines"][0]["inputs"][0]["name"]: x}
    assert int8_steps(file, feeds, tmp_path) == 2
    assert np.isclose(engine_session(file)(feeds)[0], expected, atol=1e-4).mean() > 0.9


@pytest.mark.parametrize("name", ["resnet18", "mobilenet_v3_small", "squeezenet1_1"])
def test_a_network_of_paddle_vision(eager, tmp_path, name):
    model = check(
        getattr(paddle.vision.models, name)(num_classes=5),
        tmp_path,
        [-1, 3, -1, -1],
        (1, 3, 64, 64),
        (3, 3, 75, 97),
    )
    assert "BatchNormalization" not in counts(model)
    assert [
        x.dim_param or x.dim_value for x in model.graph.input[0].type.tensor_type.shape.dim
    ] == ["batch", 3, "height", "width"]
    assert all(
        "/Conv2D" in x.name and "pd_op." in x.name for x in model.graph.node if x.op_type == "Conv"
    )


def test_dropout_in_training_mode_is_refused(eager, tmp_path):
    class Network(nn.Layer):
        def forward(self, x):
            return F.dropout(x, 0.5, training=True)

    model = exported(Network(), tmp_path, [2])
    text = (model / "inference.json").read_text()
    test = '"D":true},"N":"is_test"'
    (model / "inference.json").write_text(text.replace(test, test.replace("true", "false")))
    assert "call eval() before the export" in refusal(model, tmp_path)


def graph_of(folder, function, *arguments, options=()):
    built = Built(function, arguments, forms=["open"])
    file, report = convert(built.save(folder), folder, *options)
    for size in range(3):
        assert_agree(session(file)(*built.feeds[size].values()), built.run(size), 1e-4, "")
    return counts(onnx.load(file)), report


def test_shape_chains_fold_to_constants(tmp_path):
    def function(x):
        n, c, h, w = paddle.shape(x)
        y = x.reshape([n, c, h * w]).transpose([0, 2, 1])
        return y.reshape([n, -1, 2, c // 2]) * paddle.sqrt(c.cast("float32"))

    assert graph_of(tmp_path, function, f32(B, 4, H, W))[0] == {
        "Reshape": 2,
        "Transpose": 1,
        "Mul": 1,
    }


def test_weights_fold_through_layout_and_arithmetic(tmp_path):
    def function(x, w):
        return x @ paddle.concat([w.T[1:] * 2, w.T[:1].tile([2, 1]) / 3]).flip(0)

    assert graph_of(tmp_path, function, f32(B, 4), weight(5, 3))[0] == {"MatMul": 1}


@pytest.mark.parametrize("seed", range(24))
def test_factors_and_terms_fold_into_convolutions(tmp_path, seed):
    """Random chains around two convolutions, some of whose values are used twice."""
    rng = np.random.default_rng(seed)
    steps = [rng.integers(0, 7, rng.integers(0, 4)) for _ in range(3)]
    groups, padding, transposed = (
        rng.choice([1, 2, 4], 2),
        rng.integers(0, 2, 2),
        rng.random(2) < 0.3,
    )
    shared = rng.random() < 0.3

    def function(x, one, each, variance, *filters):
        kept = []
        column = each.reshape([4, 1, 1])
        for place, chain in enumerate(steps):
            for step in chain:
                x = [
                    lambda x: x * one,
                    lambda x: one + x,
                    lambda x: x - column,
                    lambda x: column * x,
                    lambda x: x / variance.reshape([1, 4, 1, 1]),
                    lambda x: column - x,
                    lambda x: F.batch_norm(x, each, variance, variance, each),
                ][step](x)
                kept += [paddle.sin(x)] * shared
            if place < 2:
                convolve = F.conv2d_transpose if transposed[place] else F.conv2d
                x = convolve(
                    x, filters[place], each, padding=int(padding[place]), groups=int(groups[place])
                )
        return paddle.sin(x), kept

    filters = [weight(4, 4 // x, 3, 2) for x in groups.tolist()]
    ops, report = graph_of(
        tmp_path, function, f32(B, 4, H, W), weight(1), weight(4), weight(4, low=0.5), *filters
    )
    assert report["warnings"] == []
    if not shared and 5 not in np.concatenate(steps) and len(steps[0]) == 0:
        assert set(ops) <= {"Conv", "ConvTranspose", "Sin"}


@pytest.mark.parametrize(
    ("options", "op"),
    [((), "GridSample"), (("--opset", 19), "DeformConv"), (("--fuse",), "DeformConv")],
)
def test_the_forms_of_deformable_convolution(tmp_path, options, op):
    def function(x, offsets, w):
        return paddle.vision.ops.deform_conv2d(x, offsets, w)

    assert (
        op
        in graph_of(
            tmp_path,
            function,
            f32(B, 4, H, W),
            f32(B, 2, H, W),
            weight(2, 4, 1, 1),
            options=options,
        )[0]
    )


@pytest.mark.parametrize(
    ("function", "argument", "message"),
    [
        (paddle.exp, i32(3), "pd_op.exp: its input is no float"),
        (lambda x: x.cast("bfloat16"), f32(3), "pd_op.cast: it computes in bfloat16"),
        (
            lambda x: F.max_pool2d(x, 2, return_mask=True),
            f32(1, 1, 4, 4),
            "a spare result of an op",
        ),
        (
            lambda x: paddle._C_ops.roi_align(x, x[0, 0], None, 1, 1, 1.0, 1, True),
            f32(2, 1, 4, 4),
            "without 'boxes_num'",
        ),
        (
            lambda x: paddle._C_ops.multiclass_nms3(x, x.mT, None, 0.1, 5, 5, 0.5, True, 1.0, 0),
            f32(1, 5, 8),
            "its boxes are polygons",
        ),
    ],
)
def test_a_check_refuses_with_a_sentence(tmp_path, function, argument, message):
    assert message in refusal(Built(function, (argument,), ["open"]).save(tmp_path), tmp_path)
