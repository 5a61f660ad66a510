"""The cases in the format of Paddle 1 and 2, which Paddle 3.3 still builds, saves and runs."""

from contextlib import contextmanager
from unittest import mock

import numpy as np
import paddle
from paddle.base.proto import framework_pb2
from paddle.pir_utils import OldIrGuard

from harness import Built
from helpers.paddle_models import write_weights


def logical_not(x):
    block = paddle.static.default_main_program().current_block()
    result = block.create_var(name=paddle.utils.unique_name.generate("not"), dtype="bool")
    block.append_op(type="logical_not", inputs={"X": x}, outputs={"Out": result})
    return result


@contextmanager
def legacy_format():
    """A branch needs `logical_not`, whose legacy form Paddle's Python has lost."""
    with OldIrGuard(), mock.patch.object(paddle, "logical_not", logical_not):
        yield


def parsed(data):
    return framework_pb2.ProgramDesc.FromString(data)


def ops_in(desc):
    return [op for block in desc.blocks for op in block.ops]


def add_ends(desc, inputs, outputs):
    """The feed and fetch ops, in the reverse of their order, as old exports have them."""
    block = desc.blocks[0]
    for kind, code, names in ("feed", 9, inputs), ("fetch", 10, outputs):
        block.vars.add(name=kind, persistable=True).type.type = code
        for column, name in reversed(list(enumerate(names))):
            op = framework_pb2.OpDesc(type=kind)
            op.inputs.add(parameter="X", arguments=[kind if kind == "feed" else name])
            op.outputs.add(parameter="Out", arguments=[name if kind == "feed" else kind])
            op.attrs.add(name="col", type=0, i=column)
            block.ops.insert(0 if kind == "feed" else len(block.ops), op)


def saved(case, folder, forms=("open", "fixed")):
    """The graph, and the feeds and Paddle's results at each size."""
    with legacy_format():
        built = Built(case.function, case.arguments, forms)
        desc = parsed(built.main.desc.serialize_to_string())
        weights = {
            x.name: np.array(built.scope.find_var(x.name).get_tensor())
            for x in built.main.all_parameters()
        }
        expected = None if case.reference else [built.run(size) for size in range(3)]
    if case.reference:
        expected = [Built(case.reference, case.arguments, forms).run(size) for size in range(3)]
    add_ends(desc, *([x.name for x in ends] for ends in (built.inputs, built.outputs)))
    for op in ops_in(desc):
        for stack in [x for x in op.attrs if x.name == "op_callstack"]:  # it names local files
            op.attrs.remove(stack)
        if case.edit:
            case.edit(op)
    (folder / "model.pdmodel").write_bytes(desc.SerializeToString())
    write_weights(folder / "model.pdiparams", weights)
    return desc, built.feeds, expected


def builds(case):
    """Much of Paddle's Python has no legacy form any more."""
    if case.op.startswith("pd_op.repeat_interleave"):  # on open sizes, Paddle takes all memory
        return None
    try:
        with legacy_format():
            built = Built(case.function, case.arguments, ["open", "fixed"])
    except (
        AssertionError,
        AttributeError,
        NotImplementedError,
        RuntimeError,
        TypeError,
        ValueError,
    ):
        paddle.enable_static()
        return None
    # A loop whose value grows changes the declared shape of the input that it started from.
    shapes = ((x.shape, built.feeds[0][x.name].shape) for x in built.inputs)
    if any(a not in {-1, b} for pair in shapes for a, b in zip(*pair, strict=False)):
        return None
    return {op.type for block in built.main.blocks for op in block.ops}
