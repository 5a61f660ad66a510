"""Random graphs for one image, of the ops in which a batch axis gets lost."""

import math

import numpy as np
from onnx import helper, numpy_helper

from helpers.models import declare, model_of

MOST_ENTRIES = 4000


class Generator:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.nodes, self.weights = [], []
        self.shape = (1, *self.rng.choice([1, 2, 3, 4, 6], self.rng.integers(1, 4)).tolist())
        # Each value with an array of its shape, on which NumPy works out the next one's.
        self.values = [("x", np.zeros(self.shape, np.float32))]

    def constant(self, array):
        self.weights.append(numpy_helper.from_array(np.asarray(array), f"c{len(self.weights)}"))
        return self.weights[-1].name

    def noise(self, shape):
        return self.constant(self.rng.random(shape).astype(np.float32))

    def node(self, op, *inputs, outputs=1, **attributes):
        names = [f"v{len(self.nodes)}_{i}" for i in range(outputs)]
        self.nodes.append(helper.make_node(op, inputs, names, **attributes))
        return names[-1]

    def axis(self, x):
        return int(self.rng.integers(-x.ndim, x.ndim))

    def pick(self):
        recent = self.rng.random() < 0.7
        return self.values[-1 if recent else self.rng.integers(len(self.values))]

    def reshape(self, name, x):
        shape, rest = [], x.size
        for _ in range(self.rng.integers(4)):
            shape.append(int(self.rng.choice([d for d in range(1, rest + 1) if rest % d == 0][:4])))
            rest //= shape[-1]
        shape.insert(self.rng.integers(len(shape) + 1), rest)
        target = [
            0 if (d,) == x.shape[i : i + 1] and self.rng.random() < 0.3 else d
            for i, d in enumerate(shape)
        ]
        if self.rng.random() < 0.5:
            target[self.rng.integers(len(target))] = -1
        return self.node("Reshape", name, self.constant(np.int64(target))), x.reshape(shape)

    def reshape_like(self, name, x):
        other, y = self.values[self.rng.integers(len(self.values))]
        if y.size != x.size:
            return self.reshape(name, x)
        return self.node("Reshape", name, self.node("Shape", other)), y

    def transpose(self, name, x):
        order = self.rng.permutation(x.ndim).tolist()
        return self.node("Transpose", name, perm=order), x.transpose(order)

    def concat(self, name, x):
        axis = self.axis(x)
        rest = np.delete(x.shape, axis).tolist()
        parts = [
            v
            for v in self.values
            if v[1].ndim == x.ndim and np.delete(v[1].shape, axis).tolist() == rest
        ]
        other, y = parts[self.rng.integers(len(parts))]
        if self.rng.random() < 0.3:
            other = self.noise(y.shape)
        return self.node("Concat", other, name, axis=axis), np.concatenate([y, x], axis)

    def gather(self, name, x):
        axis = self.axis(x)
        shape = self.rng.integers(1, 4, self.rng.integers(3))
        indices = np.int64(self.rng.integers(-x.shape[axis], x.shape[axis], shape))
        return self.node("Gather", name, self.constant(indices), axis=axis), np.take(
            x, indices, axis
        )

    def gather_by_image(self, name, x):
        """The indices come from the image, as those of a top-k do."""
        other, y = self.pick()
        if y.ndim == 0:
            return self.gather(name, x)
        axis, searched, keep = self.axis(x), self.axis(y), int(self.rng.integers(2))
        best = self.node("ArgMax", other, axis=searched, keepdims=keep)
        indices = self.node("Mod", best, self.constant(np.int64(x.shape[axis])))
        if self.rng.random() < 0.3:
            indices = self.node("Sub", indices, self.constant(np.int64(x.shape[axis])))
        result = np.take(x, y.argmax(searched, keepdims=bool(keep)), axis)
        return self.node("Gather", name, indices, axis=axis), result

    def gather_elements(self, name, x):
        axis = self.axis(x)
        count = self.constant(np.int64([self.rng.integers(x.shape[axis]) + 1]))
        order = self.node("TopK", name, count, axis=axis, outputs=2)
        size = numpy_helper.to_array(self.weights[-1])[0]
        return self.node("GatherElements", name, order, axis=axis), np.take(x, range(size), axis)

    def slice(self, name, x):
        axis, step = self.axis(x), int(self.rng.choice([1, 1, 2, -1]))
        start = int(self.rng.integers(x.shape[axis]))
        end = -1000 if step < 0 else int(self.rng.integers(start + 1, x.shape[axis] + 2))
        bounds = [self.constant(np.int64([v])) for v in (start, end, axis, step)]
        return self.node("Slice", name, *bounds), np.take(
            x, np.arange(x.shape[axis])[start:end:step], axis
        )

    def squeeze(self, name, x):
        if 1 in x.shape and self.rng.random() < 0.6:
            axis = int(self.rng.choice(np.flatnonzero(np.equal(x.shape, 1))))
            return self.node("Squeeze", name, self.constant(np.int64([axis]))), x.squeeze(axis)
        axis = int(self.rng.integers(x.ndim + 1))
        return self.node("Unsqueeze", name, self.constant(np.int64([axis]))), np.expand_dims(
            x, axis
        )

    def flatten(self, name, x):
        axis = int(self.rng.integers(x.ndim + 1))
        return self.node("Flatten", name, axis=axis), x.reshape(math.prod(x.shape[:axis]), -1)

    def broadcast(self, name, x):
        other, y = self.values[self.rng.integers(len(self.values))]
        if any(
            a != b and 1 not in (a, b) for a, b in zip(x.shape[::-1], y.shape[::-1], strict=False)
        ):
            y = np.zeros([self.rng.choice([1, d if d > 1 else 2]) for d in x.shape])
            other = self.noise(y.shape)
        return self.node("Add", name, other), x + y

    def reduce(self, name, x):
        axis, keep = self.axis(x), int(self.rng.integers(2))
        return self.node("ReduceMax", name, axes=[axis], keepdims=keep), x.max(
            axis, keepdims=bool(keep)
        )

    def tile(self, name, x):
        repeats = self.rng.choice([1, 1, 2], x.ndim)
        return self.node("Tile", name, self.constant(np.int64(repeats))), np.tile(x, repeats)

    def model(self, steps=10):
        kinds = [self.reshape, self.transpose, self.concat, self.gather, self.gather_by_image] * 2
        kinds += [self.reshape_like, self.gather_elements, self.slice, self.squeeze, self.flatten]
        kinds += [self.broadcast, self.reduce, self.tile]
        while len(self.values) <= steps:
            name, x = self.pick()
            count = len(self.nodes)
            kind = kinds[self.rng.integers(len(kinds))] if x.ndim else self.squeeze
            name, x = kind(name, x)
            if x.size > MOST_ENTRIES or x.ndim > 5:
                del self.nodes[count:]
            else:
                self.values.append((name, np.asarray(x)))
        outputs = [declare(name, np.float32, x.shape) for name, x in self.values[-1:0:-3]]
        return model_of(
            self.nodes, [declare("x", np.float32, self.shape)], outputs, 17, self.weights
        )
