from dataclasses import dataclass, field, replace

import numpy as np
import torch
from onnx import helper, numpy_helper

from helpers.models import declare, model_of
from helpers.product import session


@dataclass
class Case:
    """One node, its inputs, and what an oracle makes of them. An input of None is left out."""

    op: str
    domain: str
    inputs: dict
    attributes: dict
    expected: list
    constant: set = field(default_factory=set)
    tolerance: float = 2e-5

    def __post_init__(self):
        self.expected = [np.asarray(x) for x in self.expected]

    def narrowed(self, dtype):
        """With the oracle's float32 results in the type of the inputs."""
        self.expected = [x.astype(dtype) if x.dtype.kind == "f" else x for x in self.expected]
        return self

    def by_ort(self, opset=17):
        """What ORT's own op makes of the widened inputs."""
        widened = {k: None if v is None else wide(v).numpy().copy() for k, v in self.inputs.items()}
        twin = replace(self, domain="", inputs=widened)
        self.expected = session(twin.model(opset=opset))(*twin.feeds.values())
        return self

    @property
    def feeds(self):
        return {k: v for k, v in self.inputs.items() if v is not None and k not in self.constant}

    def model(self, shapes=False, opset=17):
        names = [name if value is not None else "" for name, value in self.inputs.items()]
        outputs = [declare(f"out{i}", x.dtype) for i, x in enumerate(self.expected)]
        node = helper.make_node(
            self.op, names, [x.name for x in outputs], domain=self.domain, **self.attributes
        )
        inputs = [declare(k, x.dtype, x.shape if shapes else None) for k, x in self.feeds.items()]
        weights = [numpy_helper.from_array(self.inputs[k], k) for k in sorted(self.constant)]
        return model_of([node], inputs, outputs, opset, weights)

    def check(self, outputs):
        for found, wanted in zip(outputs, self.expected, strict=True):
            assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape), self.attributes
            scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=1)
            limit = {"f": self.tolerance, "e": 1e-3}.get(found.dtype.char, 0) * float(scale)
            np.testing.assert_allclose(found, wanted, 0, limit, err_msg=str(self.attributes))


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def number(rng, low, high):
    return int(rng.integers(low, high + 1))


def channels(rng):
    """Counts on either side of each vector width."""
    return pick(rng, 1, 2, 3, 4, 5, 7, 8, 13, 16, 17, 33, 70)


def normal(rng, *shape, dtype=np.float32):
    return rng.standard_normal(shape).astype(dtype)


def wide(array):
    """For an oracle: float16 is widened."""
    if array is None:
        return None
    return torch.from_numpy(array.astype(np.float32) if array.dtype == np.float16 else array)
