"""A case is a Paddle function and its arguments. A size may be three: min, opt and max.

The function goes into one program three times: on inputs with open sizes and run-time settings, on
inputs of the opt size with constant settings, and on constants, which Graft folds.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import onnx
import paddle

from helpers.paddle_models import edit_graph, main_block, ops_of
from helpers.product import convert, session

paddle.enable_static()

B, H, W, D = (1, 2, 3), (5, 8, 13), (6, 7, 11), (4, 5, 7)
MIN, OPT, MAX = range(3)
FORMS = ("open", "fixed", "constant")


@dataclass
class Argument:
    shape: tuple
    dtype: str
    # From a generator, a shape and the size's number to the contents.
    make: Callable
    # "data" is an input; a "setting" is one only beside open sizes; a "weight" never is.
    role: str = "data"

    def array(self, rng, size):
        shape = tuple(x[size] if isinstance(x, tuple) else x for x in self.shape)
        return np.asarray(self.make(rng, shape, size)).astype(self.dtype).reshape(shape)


def floats(dtype):
    def argument(*shape, low=-2, high=2):
        return Argument(shape, dtype, lambda rng, shape, _: rng.uniform(low, high, shape))

    return argument


def integers(dtype):
    def argument(*shape, low=-9, high=9):
        return Argument(shape, dtype, lambda rng, shape, _: rng.integers(low, high + 1, shape))

    return argument


f16, f32, f64 = floats("float16"), floats("float32"), floats("float64")
i8, u8, i32, i64 = integers("int8"), integers("uint8"), integers("int32"), integers("int64")


def flags(*shape):
    return Argument(shape, "bool", lambda rng, shape, _: rng.random(shape) < 0.5)


def among(values, *shape, dtype="float32"):
    return Argument(shape, dtype, lambda rng, shape, _: rng.choice(values, shape))


def setting(*values, dtype="int64"):
    """One value, or one for each of the three sizes."""
    three = values * (3 // len(values))
    shape = tuple(x if len(set(x)) > 1 else x[0] for x in zip(*map(np.shape, three), strict=True))
    return Argument(shape, dtype, lambda _, __, size: three[size], "setting")


def weight(*shape, low=-1, high=1):
    return Argument(shape, "float32", f32(low=low, high=high).make, "weight")


@dataclass
class Case:
    # The op that it is about, which the saved graph must have.
    op: str
    function: Callable
    arguments: tuple
    # The same maths from plain ops, for an op that Paddle cannot run on a CPU.
    reference: Callable | None = None
    tolerance: float = 1e-5
    opset: int = 17
    # Changes the ops of the saved graph, for one that Paddle's Python cannot write.
    edit: Callable | None = None


@dataclass
class Cases:
    all: list = field(default_factory=list)

    def __call__(self, op, function, *arguments, **options):
        self.all.append(Case(op if "." in op else f"pd_op.{op}", function, arguments, **options))


def flatten(results):
    if isinstance(results, list | tuple):
        return [x for result in results for x in flatten(result)]
    return [results]


def parameter(array):
    initializer = paddle.nn.initializer.Assign(array)
    return paddle.create_parameter(array.shape, str(array.dtype), default_initializer=initializer)


class Built:
    """A program, with its weights in a scope of its own."""

    def __init__(self, function, arguments, forms=FORMS):
        rng = np.random.default_rng(0)
        self.feeds = [{}, {}, {}]
        self.inputs, self.outputs = [], []
        self.main, startup = paddle.static.Program(), paddle.static.Program()
        arrays = [[x.array(rng, size) for size in range(3)] for x in arguments]
        paddle.seed(0)
        with paddle.static.program_guard(self.main, startup), paddle.utils.unique_name.guard():
            for form in forms:
                values = [self.value(form, x, y) for x, y in zip(arguments, arrays, strict=True)]
                self.outputs += flatten(function(*values))
        self.scope = paddle.static.Scope()
        self.executor = paddle.static.Executor(paddle.CPUPlace())
        self.executor.run(startup, scope=self.scope)

    def value(self, form, argument, arrays):
        if argument.role == "weight":
            return parameter(arrays[OPT])
        if form == "constant" or (form == "fixed" and argument.role == "setting"):
            wide = arrays[OPT].astype(
                {"uint8": "int32", "int8": "int32", "float16": "float32"}.get(
                    argument.dtype, argument.dtype
                )
            )
            return paddle.assign(wide).astype(argument.dtype)
        name = f"x{len(self.inputs)}"
        for size, feeds in enumerate(self.feeds):
            feeds[name] = arrays[size if form == "open" else OPT]
        shape = [-1 if isinstance(x, tuple) else x for x in argument.shape]
        self.inputs.append(
            paddle.static.data(name, shape if form == "open" else arrays[OPT].shape, argument.dtype)
        )
        return self.inputs[-1]

    def run(self, size):
        feeds = {name: array.copy() for name, array in self.feeds[size].items()}
        results = self.executor.run(
            self.main, feeds, self.outputs, scope=self.scope, return_numpy=False
        )
        return [np.array(x) for x in results]

    def save(self, folder):
        with paddle.static.scope_guard(self.scope), paddle.static.program_guard(self.main):
            paddle.static.save_inference_model(
                str(folder / "inference"),
                self.inputs,
                self.outputs,
                self.executor,
                program=self.main,
                skip_prune_program=True,
            )
        return folder


def renamed(old, new):
    def edit(block):
        for op in block:
            op["#"] = new if op["#"] == old else op["#"]

    return edit


def op_names(folder):
    graph = json.loads((folder / "inference.json").read_text())
    dialects = {"0": "builtin", "1": "pd_op", "2": "cf"}
    names = {op["#"] for op in ops_of(main_block(graph))}
    return {"builtin.parameter" if x == "p" else dialects[x[0]] + x[1:] for x in names}


def assert_agree(actual, expected, tolerance, where):
    assert len(actual) == len(expected)
    for number, (got, wanted) in enumerate(zip(actual, expected, strict=True)):
        place = f"output {number} of {len(actual)}, {where}"
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), place
        if wanted.dtype.kind == "f":
            np.testing.assert_allclose(got, wanted, tolerance, tolerance, err_msg=place)
        else:
            np.testing.assert_array_equal(got, wanted, err_msg=place)


def saved(case, folder, forms=FORMS):
    """The program, and what Paddle gives at each size."""
    built = Built(case.function, case.arguments, forms)
    oracle = Built(case.reference, case.arguments, forms) if case.reference else built
    expected = [oracle.run(size) for size in range(3)]
    built.save(folder)
    if case.edit:
        edit_graph(folder, lambda graph: case.edit(main_block(graph)["ops"]))
        paddle.static.load_inference_model(
            str(folder / "inference"), built.executor
        )  # checks the op
    return built, expected


def check(case, folder, oldest):
    built, expected = saved(case, folder)
    assert case.op in op_names(folder)

    # What the command would check is checked here, against Paddle.
    file, report = convert(folder, folder, "--no-verify")
    assert report["warnings"] == []
    assert report["opset"] == case.opset
    onnx.checker.check_model(file, full_check=True)
    names = [x["name"] for x in report["inputs"]]
    run = session(file, with_ops=False)
    for size, name in enumerate(["min", "opt", "max"]):
        feeds = {x: built.feeds[size][x] for x in names}
        assert_agree(run(*feeds.values()), expected[size], case.tolerance, f"at {name}")
    assert_agree(oldest.run(file, feeds, ()), expected[MAX], case.tolerance, "in the oldest ORT")
