"""Small models and heads, made on the spot."""

import numpy as np
import onnx
import onnx.parser
from onnx import helper


def parse(graph, opset=17, ir=8, **weights):
    model = onnx.parser.parse_model(f'<ir_version: {ir}, opset_import: ["" : {opset}]>{graph}')
    for name, value in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), name))
    return model


def declare(name, dtype, shape=None):
    return helper.make_tensor_value_info(
        name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape
    )


def model_of(nodes, inputs, outputs, opset=17, initializers=()):
    graph = helper.make_graph(nodes, "test", inputs, outputs, initializers)
    domains = sorted({node.domain for node in nodes} - {""})
    imports = [helper.make_opsetid("", opset), *(helper.make_opsetid(d, 1) for d in domains)]
    return helper.make_model(graph, opset_imports=imports, ir_version=8)


def identity(shape, dtype=np.float32, opset=17, output="y"):
    node = helper.make_node("Identity", ["x"], [output])
    return model_of([node], [declare("x", dtype, shape)], [declare(output, dtype, shape)], opset)


def one_op(op, domain, feeds, output_types, **attributes):
    outputs = [declare(f"out{i}", dtype) for i, dtype in enumerate(output_types)]
    node = helper.make_node(op, list(feeds), [x.name for x in outputs], domain=domain, **attributes)
    return model_of([node], [declare(name, x.dtype) for name, x in feeds.items()], outputs)


def crowds(rng, *shape):
    """Centre boxes, [*shape, 4], that lie on a few objects."""
    objects = rng.uniform([50, 50, 30, 30], [400, 400, 150, 150], (8, 4))
    return (objects[rng.integers(8, size=shape)] + rng.uniform(-14, 14, (*shape, 4))).astype(
        np.float32
    )


def random_head(rng, kind, batch, boxes, classes):
    coordinates = crowds(rng, batch, boxes)
    if kind == "yolox":
        coordinates = rng.uniform([0, 0, 0.5, 0.5], [1, 1, 2, 2], (batch, boxes, 4))
    scores = rng.random((batch, boxes, classes)) ** 4
    if kind == "yolov8":
        return np.dstack([coordinates, scores]).transpose(0, 2, 1).astype(np.float32, order="C")
    return np.dstack([coordinates, rng.random((batch, boxes, 1)), scores]).astype(np.float32)
