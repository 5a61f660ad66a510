"""Random convolutional networks with odd sizes, strides, pads and groups, on inputs of any size."""

import numpy as np
from onnx import helper, numpy_helper

from helpers.models import declare, model_of

CHANNELS = [1, 2, 3, 4, 7, 8, 12, 16, 17, 24, 32, 33, 48, 80]


class Network:
    """A map is a name, its channels, and a token that maps of equal height and width share."""

    def __init__(self, rng):
        self.rng, self.nodes, self.weights = rng, [], []
        self.channels = int(rng.choice(CHANNELS))
        self.maps = [("x", self.channels, 0)]

    def constant(self, array):
        self.weights.append(numpy_helper.from_array(array, f"w{len(self.weights)}"))
        return self.weights[-1].name

    def normal(self, *shape, scale=1.0):
        return self.constant((self.rng.standard_normal(shape) * scale).astype("float32"))

    def ints(self, *numbers):
        return self.constant(np.int64(numbers))

    def add(self, op, *inputs, outputs=1, **attributes):
        names = [f"v{len(self.nodes)}_{i}" for i in range(outputs)]
        self.nodes.append(helper.make_node(op, inputs, names, **attributes))
        return names[0] if outputs == 1 else names

    def pick(self, like=None):
        maps = [x for x in self.maps if like is None or like(x)]
        return maps[-min(len(maps), self.rng.geometric(0.5))]

    def pair(self, *choices):
        both = self.rng.choice(choices, 2).tolist()
        return both if self.rng.random() < 0.3 else both[:1] * 2

    def convolution(self, x, channels, size):
        rng = self.rng
        groups = int(
            rng.choice([1, 1, channels, rng.choice([g for g in range(1, 9) if channels % g == 0])])
        )
        outputs = groups * int(rng.choice([1, 1, 2, 5] if groups > 1 else CHANNELS))
        outputs = channels if rng.random() < 0.3 else outputs
        taps, strides, gaps = (
            self.pair(1, 1, 2, 3, 3, 3, 3, 5, 7),
            self.pair(1, 1, 1, 2, 3),
            self.pair(1, 1, 1, 2, 3),
        )
        # The padding covers the window, so that any size fits.
        totals = [(k - 1) * d for k, d in zip(taps, gaps, strict=True)]
        before = [t // 2 if rng.random() < 0.7 else int(rng.integers(t + 1)) for t in totals]
        more = int(rng.random() < 0.15)
        pads = before + [t - b + more for t, b in zip(totals, before, strict=True)]
        shape = (outputs, channels // groups, *taps)
        inputs = [self.normal(*shape, scale=np.prod(shape[1:]) ** -0.5), self.normal(outputs)]
        y = self.add(
            "Conv",
            x,
            *inputs[: rng.integers(1, 3)],
            group=groups,
            strides=strides,
            dilations=gaps,
            pads=pads,
        )
        size = size if strides == [1, 1] and not more else y
        if rng.random() < 0.2:
            variance = self.constant(rng.uniform(0.5, 2, outputs).astype("float32"))
            y = self.add("BatchNormalization", y, *(self.normal(outputs) for _ in "smb"), variance)
        return self.activation(y, outputs, size) if rng.random() < 0.6 else (y, outputs, size)

    def transposed(self, x, channels, size):
        taps, strides = self.pair(2, 2, 3, 4), self.pair(2, 2, 1)
        groups = channels if self.rng.random() < 0.3 else 1
        outputs = groups if groups > 1 else int(self.rng.choice(CHANNELS))
        weights = self.normal(channels, outputs // groups, *taps, scale=(groups / channels) ** 0.5)
        bias = self.normal(outputs)
        y = self.add("ConvTranspose", x, weights, bias, strides=strides, group=groups)
        return self.add("MaxPool", y, kernel_shape=[1, 1], strides=strides), outputs, y

    def activation(self, x, channels, size):
        op = self.rng.choice(["Relu", "HardSwish", "LeakyRelu", "Tanh", "Sigmoid"])
        y = self.add(op, x)
        return self.add("Mul", x, y) if op == "Sigmoid" else y, channels, size

    def residual(self, x, channels, size):
        other = self.pick(lambda m: m[1:] == (channels, size))[0]
        return self.add(self.rng.choice(["Add", "Add", "Sub", "Max"]), x, other), channels, size

    def concat(self, x, channels, size):
        pieces = [self.pick(lambda m: m[2] == size) for _ in range(self.rng.integers(1, 4))]
        pieces.insert(self.rng.integers(len(pieces) + 1), (x, channels, size))
        total = sum(m[1] for m in pieces)
        return (
            (x, channels, size)
            if total > 200
            else (self.add("Concat", *(m[0] for m in pieces), axis=1), total, size)
        )

    def stack(self, x, channels, size):
        """Along another axis; and for the batch, back again, so that the images mix."""
        other = self.pick(lambda m: m[1:] == (channels, size))[0]
        axis = int(self.rng.choice([0, 2, 3]))
        y = self.add("Concat", x, other, axis=axis)
        y = self.add("Slice", y, self.ints(1), self.ints(2**40), self.ints(axis), self.ints(2))
        return y, channels, size

    def split(self, x, channels, size):
        """As in a C2f block."""
        if channels == 1:
            return x, channels, size
        first = int(self.rng.integers(1, channels))
        a, b = self.add("Split", x, self.ints(first, channels - first), axis=1, outputs=2)
        self.maps += [(a, first, size), (b, channels - first, size)]
        y = self.add(
            "Conv",
            b,
            self.normal(8, channels - first, 3, 3, scale=0.3 * channels**-0.5),
            pads=[1] * 4,
        )
        return self.add("Concat", a, b, y, axis=1), channels + 8, size

    def shuffle(self, x, channels, size):
        groups = int(self.rng.choice([g for g in range(1, 5) if channels % g == 0]))
        shape = self.add(
            "Concat",
            self.ints(0, groups, channels // groups),
            self.add("Shape", x, start=2),
            axis=0,
        )
        y = self.add("Transpose", self.add("Reshape", x, shape), perm=[0, 2, 1, 3, 4])
        return self.add("Reshape", y, self.add("Shape", x)), channels, size

    def pooling(self, x, channels, size):
        taps, strides = self.pair(2, 3, 5), self.pair(1, 1, 2)
        pads = [k // 2 for k in taps] + [(k - 1) // 2 for k in taps]
        y = self.add(
            self.rng.choice(["MaxPool", "AveragePool"]),
            x,
            kernel_shape=taps,
            strides=strides,
            pads=pads,
        )
        return y, channels, size if strides == [1, 1] else y

    def resize(self, x, channels, size):
        like = self.pick()
        sizes = self.add(
            "Concat", self.add("Shape", x, end=2), self.add("Shape", like[0], start=2), axis=0
        )
        return (
            self.add("Resize", x, "", "", sizes, mode=self.rng.choice(["nearest", "linear"])),
            channels,
            like[2],
        )

    def excite(self, x, channels, size):
        weights = self.normal(channels, channels, 1, 1, scale=channels**-0.5)
        gate = self.add("HardSigmoid", self.add("Conv", self.add("GlobalAveragePool", x), weights))
        return self.add("Mul", x, gate), channels, size

    def softmax(self, x, channels, size):
        return self.add("Softmax", x, axis=int(self.rng.integers(4))), channels, size

    def tokens(self, x, channels, size):
        """A product along the channels, as in ConvNeXt."""
        y = self.add(
            "MatMul",
            self.add("Transpose", x, perm=[0, 2, 3, 1]),
            self.normal(channels, 20, scale=channels**-0.5),
        )
        return (
            self.add("Transpose", self.add("Add", y, self.normal(20)), perm=[0, 3, 1, 2]),
            20,
            size,
        )


def random_network(rng):
    """The model, and its input's channels."""
    net = Network(rng)
    steps = [net.convolution] * 8 + [net.residual, net.concat] * 2
    steps += [net.transposed, net.activation, net.stack, net.split, net.shuffle, net.pooling]
    steps += [net.resize, net.excite, net.softmax, net.tokens]
    for step in [net.convolution, *rng.choice(steps, rng.integers(3, 22))]:
        net.maps.append(step(*net.pick()))
    used = {x for node in net.nodes for x in node.input}
    names = [x for x, *_ in net.maps[1:] if x not in used or rng.random() < 0.1]
    outputs = [declare(x, "float32") for x in dict.fromkeys(names) if x != "x"]
    inputs = [declare("x", "float32", ["n", net.channels, "h", "w"])]
    return model_of(net.nodes, inputs, outputs, 17, net.weights), net.channels
