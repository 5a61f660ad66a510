"""Float32 models with trained weights, from the float16 and quantised files of the corpus."""

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper


def from_float16(model):
    graph = model.graph
    values = [x.t for node in graph.node for x in node.attribute if x.HasField("t")]
    for tensor in [*graph.initializer, *values]:
        if tensor.data_type == TensorProto.FLOAT16:
            array = numpy_helper.to_array(tensor).astype("float32")
            tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))
    for attribute in (x for node in graph.node for x in node.attribute if x.name == "to"):
        attribute.i = TensorProto.FLOAT if attribute.i == TensorProto.FLOAT16 else attribute.i
    for end in [*graph.input, *graph.output]:
        end.type.tensor_type.elem_type = TensorProto.FLOAT
    del graph.value_info[:]
    return model


def from_qdq(model):
    """The weights keep their rounding; the activations lose theirs."""
    graph = model.graph
    weights = {x.name: numpy_helper.to_array(x) for x in graph.initializer}
    nodes, same = [], {}
    for node in graph.node:
        if node.op_type == "DequantizeLinear" and node.input[0] in weights:
            numbers, scale, *zero = (weights[x].astype("float32") for x in node.input)
            shape = [-1] + [1] * (numbers.ndim - 1) if scale.size > 1 else []
            zero = zero[0].reshape(shape) if zero else 0
            weights[node.output[0]] = np.asarray((numbers - zero) * scale.reshape(shape))
        elif node.op_type in ("QuantizeLinear", "DequantizeLinear"):
            same[node.output[0]] = same.get(node.input[0], node.input[0])
        else:
            node.input[:] = [same.get(x, x) for x in node.input]
            nodes.append(node)
    for end in (x for x in graph.output if x.name in same):
        nodes.append(onnx.helper.make_node("Identity", [same[end.name]], [end.name]))
    used = {x for node in nodes for x in node.input}
    kept = [numpy_helper.from_array(array, x) for x, array in weights.items() if x in used]
    graph.CopyFrom(onnx.helper.make_graph(nodes, graph.name, graph.input, graph.output, kept))
    return model
