"""Models that end in a TensorRT plugin, as scripts write them."""

import functools

import numpy as np
import onnx
from onnx import helper, numpy_helper

from helpers import exports
from helpers.models import declare

SIZE = (64, 96)
BOXES = 3 * (8 * 12 + 4 * 6 + 2 * 3)
OUTPUTS = {"num": np.int32, "boxes": np.float32, "scores": np.float32, "classes": np.float32}


@functools.cache
def yolov5():
    return exports.export(exports.AnchorHead(), SIZE, opset=13)


def scripted(
    split=(4, 1, exports.CLASSES),
    boxes=BOXES,
    opset=13,
    batch="batch",
    count_type=np.int32,
    **attributes,
):
    """The GraphSurgeon recipe: cut the head, reshape its boxes, and append the plugin."""
    model = onnx.ModelProto()
    model.CopyFrom(yolov5())
    graph = model.graph
    graph.initializer.append(numpy_helper.from_array(np.int64(split), "sizes"))
    graph.initializer.append(numpy_helper.from_array(np.int64([1, boxes, 1, 4]), "target"))
    parts = (
        ["xywh", "objectness", "probabilities"] if len(split) == 3 else ["xywh", "probabilities"]
    )
    settings = {
        "shareLocation": 1,
        "backgroundLabelId": -1,
        "numClasses": split[-1],
        "topK": 1000,
        "keepTopK": 100,
        "scoreThreshold": 0.25,
        "iouThreshold": 0.7,
        "isNormalized": 0,
        "clipBoxes": 0,
    } | attributes
    graph.node.extend(
        [
            helper.make_node("Split", ["output0", "sizes"], parts, "split", axis=2),
            helper.make_node("Reshape", ["xywh", "target"], ["shared"], "reshape"),
            helper.make_node(
                "BatchedNMSDynamic_TRT",
                ["shared", "probabilities"],
                list(OUTPUTS),
                "nms",
                **settings,
            ),
        ]
    )
    del graph.output[:]
    shapes = [[batch], [batch, 100, 4], [batch, 100], [batch, 100]]
    types = OUTPUTS | {"num": count_type}
    graph.output.extend(
        declare(name, types[name], shape) for name, shape in zip(types, shapes, strict=True)
    )
    graph.input[0].CopyFrom(declare("images", np.float32, [batch, 3, *SIZE]))
    if opset < 13:  # only the script's own Split is of the newer form
        older = exports.export(exports.AnchorHead(), SIZE, opset=opset).graph
        tail = graph.node[-3:]
        del graph.node[:]
        graph.node.extend([*older.node, *tail])
        known = {x.name for x in graph.initializer}
        graph.initializer.extend(x for x in older.initializer if x.name not in known)
        model.opset_import[0].version = opset
    return model
