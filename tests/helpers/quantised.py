"""Quantised networks: from ONNX Runtime's quantiser; and random ones, with what its integer kernels
make of each of their layers."""

from dataclasses import dataclass

import numpy as np
import onnx
import torch
from onnx import helper
from onnxruntime import quantization
from torch import nn
from torch.nn import functional

from helpers import exports
from helpers.models import declare, model_of, one_op
from helpers.product import session


def relative_error(actual, expected):
    return np.linalg.norm(np.float64(actual) - expected) / np.linalg.norm(expected)


class Residual(nn.Sequential):
    def forward(self, x):
        return x + super().forward(x)


def small_classifier(rng, count=8, **options):
    """With five layers, one of them depthwise; and inputs for it."""
    torch.manual_seed(0)
    block = nn.Conv2d(16, 40, 1), nn.ReLU(), nn.Conv2d(40, 40, 3, padding=1, groups=40), nn.SiLU()
    network = nn.Sequential(
        *(nn.Conv2d(3, 16, 3, 2, 1), nn.ReLU(), nn.MaxPool2d(2)),
        Residual(*block, nn.Conv2d(40, 16, 1)),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(16, 10)),
    )
    images = rng.random((count, 1, 3, 32, 32)) * rng.uniform(0.2, 1, (count, 1, 3, 1, 1))
    return exports.export(network, (32, 32), opset=17, **options), np.float32(images)


def by_ort(model, images, form, folder):
    """The weights have seven bits, or ORT's own results would saturate on AVX2."""
    file, kinds = folder / f"{form}.onnx", quantization.QuantType
    model = onnx.load_from_string(model.SerializeToString())
    if form == "dynamic":
        quantization.quantize_dynamic(model, file, weight_type=kinds.QUInt8)
        return file
    feeds = iter([{model.graph.input[0].name: x} for x in images])

    class Reader(quantization.CalibrationDataReader):
        def get_next(self):
            return next(feeds, None)

    quantization.quantize_static(
        model,
        file,
        Reader(),
        quantization.QuantFormat["QOperator" if form == "qoperator" else "QDQ"],
        per_channel=True,
        reduce_range=True,
        activation_type=kinds.QInt8 if form == "qdq-int8" else kinds.QUInt8,
    )
    return file


def as_uint8(array):
    """ORT's uint8 x int8 kernels saturate on AVX2. Those of two uint8 are exact."""
    return np.asarray(array.astype("int16") + 128 * (array.dtype == np.int8), "uint8")


def exact_sums(op, x, x_zero, w, w_zero, **window):
    """Of ConvInteger or MatMulInteger. `w_zero` may have an entry for each output."""

    def sums(weights, zero):
        operands = map(as_uint8, (x, weights, np.asarray(x_zero), np.asarray(zero)))
        feeds = dict(zip("xwab", operands, strict=True))
        model = one_op(op, "", feeds, [np.int32], **window)
        return session(model, with_ops=False)(*feeds.values())[0].astype("int64")

    zeros = np.reshape(w_zero, (-1, 1, 1) if op == "ConvInteger" else -1).astype("int64")
    none = w.dtype.type(0)
    return sums(w, none) - zeros * sums(np.ones_like(w), none)


def random_bytes(rng, kind, shape=()):
    return np.asarray(rng.integers(np.iinfo(kind).min, np.iinfo(kind).max + 1, shape), kind)


def random_window(rng, size):
    """It fits a map of that size."""
    taps = rng.choice([1, 1, 2, 3, 3, 3, 5], 2)
    dilations = rng.choice([1, 1, 1, 2, 3], 2)
    reach = (taps - 1) * dilations
    before = rng.integers(0, reach + 1)
    after = np.maximum(rng.integers(0, reach + 1), reach + 1 - before - size)
    lists = taps, rng.choice([1, 1, 2, 3], 2), dilations, np.r_[before, after]
    names = "kernel_shape", "strides", "dilations", "pads"
    return {name: x.tolist() for name, x in zip(names, lists, strict=True)}


@dataclass
class Bytes:
    """An 8-bit tensor. `compute` gives its real values, before rounding, from those before it."""

    name: str
    real_name: str
    scale: np.ndarray
    zero: np.ndarray
    compute: object

    def real(self, values):
        return (values[self.name].astype(float) - self.zero) * self.scale

    def expected(self, values):
        limits = np.iinfo(self.zero.dtype)
        steps = np.rint(self.compute(values) / self.scale) + self.zero
        return np.clip(steps, limits.min, limits.max).astype(self.zero.dtype)


ACTIVATIONS = {
    "": lambda x: x,
    "Relu": lambda x: np.maximum(x, 0),
    "LeakyRelu": lambda x: np.where(x > 0, x, 0.01 * x),
    "HardSwish": lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
    "Sigmoid": lambda x: 0.5 + 0.5 * np.tanh(x / 2),
    "SiLU": lambda x: x * (0.5 + 0.5 * np.tanh(x / 2)),
}


class RandomNetwork:
    def __init__(self, rng, depth=7):
        self.rng, self.nodes, self.weights, self.tensors = rng, [], [], []
        self.kind = rng.choice([np.uint8, np.int8])
        shape = rng.integers(1, 4), rng.choice([1, 3, 4, 8, 19]), *rng.integers(9, 40, 2)
        self.values = {"x": rng.standard_normal(shape, "float32")}
        self.layers = 0
        last = self.convolution(self.quantise("x", lambda values: values["x"].astype(float)))
        steps = [self.convolution] * 4 + [self.residual, self.split_and_join, self.pool]
        steps += [self.upsample, self.function, self.gate]
        for _ in range(depth):
            last = rng.choice(steps)(last)
        if rng.random() < 0.5:
            self.classify(last)

    def model(self, tensors):
        """These are its outputs."""
        outputs = [declare(x.name, x.zero.dtype) for x in tensors]
        x = declare("x", "float32", self.values["x"].shape)
        used = {name for node in self.nodes for name in node.input} | {x.name for x in tensors}
        nodes = [node for node in self.nodes if used.intersection(node.output)]
        return model_of(nodes, [x], outputs, initializers=self.weights)

    def node(self, op, *inputs, outputs=1, **attributes):
        names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        results = [f"{op}{len(self.nodes)}_{i}" for i in range(outputs)]
        self.nodes.append(helper.make_node(op, names, results, **attributes))
        return results[0] if outputs == 1 else results

    def constant(self, array):
        name = f"constant{len(self.weights)}"
        self.weights.append(onnx.numpy_helper.from_array(np.asarray(array), name))
        return name

    def shape(self, x):
        return self.values[x.name].shape

    def quantise(self, name, compute, like=None):
        """The range is a little too narrow, so that some values saturate."""
        real = compute(self.values)
        low, high = 0.9 * min(real.min(), 0), 0.9 * max(real.max(), 0.01)
        scale = np.float32((high - low) / 255)
        zero = np.asarray(np.rint(-low / scale) + np.iinfo(self.kind).min, self.kind)
        if like:
            scale, zero = like.scale, like.zero
        rounded = self.node("QuantizeLinear", name, scale, zero)
        x = Bytes(
            rounded, self.node("DequantizeLinear", rounded, scale, zero), scale, zero, compute
        )
        self.values[x.name] = x.expected(self.values)
        self.tensors.append(x)
        return x

    def activate(self, name, activation):
        if activation == "SiLU":
            return self.node("Mul", name, self.node("Sigmoid", name))
        return self.node(activation, name) if activation else name

    def layer(self, x, shape, axis):
        """The integers of random weights, their zero points and scales, and their real name."""
        rng, self.layers = self.rng, self.layers + 1
        kind, count = rng.choice([np.int8, np.int8, np.uint8]), rng.choice([1, shape[axis]])
        w = random_bytes(rng, kind, shape)
        middle = np.full(count, 128 * (kind == np.uint8))
        zero = (middle + rng.integers(-30, 30, count) * (rng.random() < 0.4)).astype(kind)
        spread = 74 * x.real(self.values).std() * np.sqrt(w.size / shape[axis]) + 1
        scale = np.float32(rng.uniform(1, 3, count) / spread)
        stored = (scale, zero) if count > 1 else (scale[0], zero[0])
        return w, zero, scale, self.node("DequantizeLinear", w, *stored, axis=axis)

    def convolution(self, x, residual=None):
        rng, (_, inputs, *size) = self.rng, self.shape(x)
        group = int(rng.choice([1, 1, inputs, np.gcd(inputs, 4)]))
        outputs = group * rng.choice([1, 1, 2] if group > 4 else [1, 6, 16, 17, 24, 70])
        window = random_window(rng, np.int64(size))
        if residual:
            outputs, window = inputs, {"kernel_shape": [3, 3], "pads": [1] * 4}
        shape = outputs, inputs // group, *window["kernel_shape"]
        w, zero, scale, weights = self.layer(x, shape, 0)
        step = np.broadcast_to(scale * x.scale, outputs)
        bias = np.int32(np.clip(rng.standard_normal(outputs) / step, -1e8, 1e8))
        terms = self.node("DequantizeLinear", bias, step, axis=0)
        name = self.node("Conv", x.real_name, weights, terms, group=group, **window)
        activation, adds_first = rng.choice(list(ACTIVATIONS)), rng.random() < 0.5
        if residual and adds_first:
            name = self.node("Add", name, residual.real_name)
        name = self.activate(name, activation)
        if residual and not adds_first:
            name = self.node("Add", residual.real_name, name)

        def compute(values):
            sums = exact_sums("ConvInteger", values[x.name], x.zero, w, zero, group=group, **window)
            y = (sums + bias[:, None, None]) * step[:, None, None].astype(float)
            other = residual.real(values) if residual else 0
            function = ACTIVATIONS[activation]
            return function(y + other) if adds_first else function(y) + other

        return self.quantise(name, compute)

    def residual(self, x):
        y = self.convolution(x, residual=x)
        name = self.node("Add", x.real_name, y.real_name)
        return self.quantise(name, lambda values: x.real(values) + y.real(values))

    def function(self, x):
        activation = self.rng.choice(list(ACTIVATIONS))
        name = self.activate(x.real_name, activation)
        return self.quantise(name, lambda values: ACTIVATIONS[activation](x.real(values)))

    def moved(self, x, name, function):
        """It keeps the scale of its input, or gets its own."""
        like = x if self.rng.random() < 0.6 else None
        return self.quantise(name, lambda v: function(torch.tensor(x.real(v))).numpy(), like)

    def split_and_join(self, x):
        count = self.shape(x)[1]
        if count == 1:
            return x
        cut = self.rng.integers(1, count)
        first, second = self.node("Split", x.real_name, [cut, count - cut], outputs=2, axis=1)
        parts = [
            self.moved(x, first, lambda t: t[:, :cut]),
            self.moved(x, second, lambda t: t[:, cut:]),
        ]
        parts.append(self.convolution(parts[1], residual=parts[1]))
        name = self.node("Concat", *(one.real_name for one in parts), axis=1)
        like = self.rng.choice([None, *parts])
        return self.quantise(name, lambda v: np.hstack([one.real(v) for one in parts]), like)

    def pool(self, x):
        stride, is_max = int(self.rng.integers(1, 3)), self.rng.random() < 0.7
        window = {"kernel_shape": [3, 3], "pads": [1] * 4, "strides": [stride] * 2}
        if is_max:
            name = self.node("MaxPool", x.real_name, **window)
            return self.moved(x, name, lambda t: functional.max_pool2d(t, 3, stride, 1))
        name = self.node("AveragePool", x.real_name, count_include_pad=1, **window)
        return self.moved(x, name, lambda t: functional.avg_pool2d(t, 3, stride, 1))

    def upsample(self, x):
        if max(self.shape(x)[2:]) > 30:
            return x
        name = self.node("Resize", x.real_name, "", np.float32([1, 1, 2, 2]))
        return self.moved(x, name, lambda t: functional.interpolate(t, scale_factor=2))

    def mean(self, x):
        name = self.node("GlobalAveragePool", x.real_name)
        return self.quantise(name, lambda values: x.real(values).mean((2, 3), keepdims=True))

    def gate(self, x):
        factors = self.function(self.mean(x))
        name = self.node("Mul", x.real_name, factors.real_name)
        return self.quantise(name, lambda values: x.real(values) * factors.real(values))

    def classify(self, x):
        x = self.mean(x)
        x = self.moved(x, self.node("Flatten", x.real_name), lambda t: t.flatten(1))
        w, zero, scale, weights = self.layer(x, (self.shape(x)[1], self.rng.integers(2, 90)), 1)
        name = self.node(self.rng.choice(["Gemm", "MatMul"]), x.real_name, weights)
        step = scale.astype(float) * x.scale
        self.quantise(
            name, lambda v: step * exact_sums("MatMulInteger", v[x.name], x.zero, w, zero)
        )
