"""The contract of a dynamic batch: each image gets what it gets alone in the original."""

import numpy as np
import onnx

from helpers.product import session


def batch_axis(output):
    """The axis that the converted model declares as open."""
    return next((i for i, x in enumerate(output.type.tensor_type.shape.dim) if not x.dim_value), 0)


def assert_as_alone(original, converted, *inputs, sizes=(1, 3), axes=None, tolerance=1e-5):
    """Returns the converted model's outputs for the last size."""
    alone, together = session(original), session(converted)
    each = [alone(*(x[i : i + 1] for x in inputs)) for i in range(max(sizes))]
    outputs = onnx.load(converted, load_external_data=False).graph.output
    for size in sizes:
        actual = together(*(x[:size] for x in inputs))
        for i, parts in enumerate(zip(*each[:size], strict=True)):
            axis = batch_axis(outputs[i]) if axes is None else axes
            expected = np.concatenate([np.atleast_1d(x) for x in parts], axis)
            assert actual[i].shape == expected.shape
            scale = max(1, np.abs(expected.astype(np.float64)).max(initial=0))
            np.testing.assert_allclose(actual[i], expected, rtol=0, atol=tolerance * scale)
    return actual


def ops_of(path):
    return [node.op_type for node in onnx.load(path).graph.node]
