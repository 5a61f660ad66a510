"""Public Paddle graphs with generated weights, and Paddle Inference to run them."""

import gzip
import json
import os
import shutil
import struct
from pathlib import Path

import numpy as np

os.environ.setdefault("GLOG_minloglevel", "2")

import paddle

# Two input sizes, where the graph takes more than one.
SIZES = {
    "PP-LCNet_x0_25_textline_ori": [(80, 160)],
    "PP-LCNet_x1_0_doc_ori": [(224, 224)],
    "PP-OCRv5_mobile_det": [(96, 160), (224, 128)],
    "PP-OCRv5_server_det": [(64, 128), (160, 96)],
    "PP-OCRv6_medium_det": [(64, 128), (160, 96)],
    "PP-OCRv5_mobile_rec": [(48, 160), (48, 411)],
    "UVDoc": [(128, 64), (93, 150)],
    "SLANet": [(64, 448), (225, 130)],
    "PP-DocLayout-S": [(480, 480)],
    "PP-DocLayout_plus-L_finetuned": [(800, 800)],
}
# UVDoc samples the picture at places that it computes. With the last digit of each pixel changed,
# Paddle differs from itself by 1e-4.
TOLERANCES = {"UVDoc": 1e-3}
TYPES = {"0.t_f32": ("float32", 5), "0.t_i64": ("int64", 3), "0.t_bool": ("bool", 0)}


def main_block(graph):
    return graph["program"]["regions"][0]["blocks"][0]


def ops_of(block):
    for op in block["ops"]:
        yield op
        for region in op.get("regions", []):
            for inner in region["blocks"]:
                yield from ops_of(inner)


def edit_graph(folder, edit):
    graph = json.loads((folder / "inference.json").read_text())
    edit(graph)
    (folder / "inference.json").write_text(json.dumps(graph))


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def write_weights(file, weights):
    codes = dict(TYPES.values()) | {"int32": 2, "float16": 4, "float64": 6, "int8": 21}
    with file.open("wb") as stream:
        for _, array in sorted(weights.items()):
            sizes = b"".join(b"\x10" + varint(x) for x in array.shape)
            description = b"\x08" + varint(codes[array.dtype.name]) + sizes
            stream.write(struct.pack("<IQIi", 0, 0, 0, len(description)) + description)
            stream.write(array.tobytes())


def generated(rng, shape, user, place, kinds):
    """Weights that keep a signal at about its size, and do not amplify rounding errors."""
    # The distances to a box's sides are a product with a vector, and must be positive.
    if user == "1.matmul" and len(shape) == 1:
        return rng.uniform(0.5, 2, shape) * np.arange(shape[0])
    if user in ("1.conv2d", "1.depthwise_conv2d", "1.conv2d_transpose", "1.matmul") and place == 1:
        inputs = shape[0] if user in ("1.matmul", "1.conv2d_transpose") else np.prod(shape[1:])
        # Hardswish shrinks a signal, and sampling at computed places amplifies errors.
        kind, gain = ("1.grid_sample", 0.5) if user == "1.matmul" else ("1.hardswish", 1.56)
        return rng.standard_normal(shape, "float32") * (gain if kind in kinds else 1) / inputs**0.5
    if (user, place) in [("1.batch_norm_", 2), ("1.layer_norm", 1)] or user == "1.multiply":
        return rng.uniform(0.8, 1.2, shape)
    # Most values then lie in one half of an activation.
    if user == "1.batch_norm_" and place > 2:
        return rng.uniform(0.4, 0.8, shape)
    return rng.normal(0, 0.2, shape)


def feeds_for(folder, batch, size, seed=0):
    """Pictures of blocks and noise, with the sizes that a detector wants beside them."""
    rng = np.random.default_rng(seed)
    blocks = rng.normal(0, 1, (batch, 3, -(-size[0] // 16), -(-size[1] // 16)))
    pictures = blocks.repeat(16, 2).repeat(16, 3)[..., : size[0], : size[1]]
    known = {"scale_factor": rng.uniform(0.5, 2, (batch, 2)), "im_shape": np.tile(size, (batch, 1))}
    block = main_block(json.loads((folder / "inference.json").read_text()))
    names = [
        x["AT"]["D"]
        for op in block["ops"]
        if op["#"] == "1.data"
        for x in op["A"]
        if x["N"] == "name"
    ]
    return {
        x: known.get(x, pictures + rng.normal(0, 0.5, pictures.shape)).astype("float32")
        for x in names
    }


def calibrate(folder, weights, feeds):
    """Sets the statistics of batch normalisation from a run in training mode."""

    def train(graph):
        for op in ops_of(main_block(graph)):
            for entry in op["A"] if op["#"] == "1.batch_norm_" else []:
                if entry["N"] in ("is_test", "use_global_stats", "momentum"):
                    entry["AT"]["D"] = type(entry["AT"]["D"])(0)

    original = (folder / "inference.json").read_bytes()
    edit_graph(folder, train)
    paddle.enable_static()
    executor = paddle.static.Executor(paddle.CPUPlace())
    scope = paddle.static.Scope()
    with paddle.static.scope_guard(scope):
        program, _, outputs = paddle.static.load_inference_model(
            str(folder / "inference"), executor
        )
        executor.run(program, feeds, outputs)
    (folder / "inference.json").write_bytes(original)
    for op in program.global_block().ops:
        for place, floor in [(1, 0), (2, 0.01)] if op.name() == "pd_op.batch_norm_" else []:
            name = op.operand_source(place).name
            weights[name] = np.array(scope.find_var(name).get_tensor()) + np.float32(floor)


def with_weights(source, folder, size, calibrated=True):
    """A copy of a model's folder. If it has no weights, it gets generated ones."""
    shutil.copytree(source, folder, copy_function=shutil.copyfile)
    Path.chmod(folder, 0o755)
    if (packed := folder / "inference.json.gz").exists():
        packed.with_suffix("").write_bytes(gzip.decompress(packed.read_bytes()))
    if (file := folder / "inference.pdiparams").exists():
        return folder
    ops = list(ops_of(main_block(json.loads((folder / "inference.json").read_text()))))
    users = {x["%"]: (op["#"], i) for op in reversed(ops) for i, x in enumerate(op.get("I", []))}
    rng = np.random.default_rng(0)
    kinds = {op["#"] for op in ops}
    weights = {}
    for op in (x for x in ops if x["#"] == "p"):
        kind, shape = op["O"]["TT"]["D"][:2]
        array = generated(rng, shape, *users.get(op["O"]["%"], (None, 0)), kinds)
        weights[op["A"][3]] = (array > -0.3 if kind["#"] == "0.t_bool" else array).astype(
            TYPES[kind["#"]][0]
        )
    write_weights(file, weights)
    if calibrated:
        calibrate(folder, weights, feeds_for(folder, 1 if size[0] > 400 else 4, size, seed=9))
        write_weights(file, weights)
    return folder


def predictor(graph, threads=1, onednn=False):
    """A function from feeds to the outputs of Paddle Inference."""
    weights = graph.with_suffix(".pdiparams")
    if graph.name == "__model__":
        config = paddle.inference.Config(str(graph.parent))
    else:
        config = paddle.inference.Config(str(graph), str(weights) if weights.exists() else "")
    config.disable_glog_info()
    config.set_cpu_math_library_num_threads(threads)
    if onednn:
        config.enable_onednn()
    else:
        config.disable_onednn()
    engine = paddle.inference.create_predictor(config)

    def run(feeds):
        for name, array in feeds.items():
            engine.get_input_handle(name).copy_from_cpu(array)
        engine.run()
        return [engine.get_output_handle(x).copy_to_cpu() for x in engine.get_output_names()]

    return run


def assert_same_results(name, actual, expected, noise=0):
    """Within a share of each output's largest value, or within `noise`. Rows of a near-tie may
    change places."""
    for got, wanted in zip(actual, expected, strict=True):
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        bound = max(TOLERANCES.get(name, 1e-4) * np.abs(wanted).max(), noise)
        if "Layout" not in name or wanted.ndim == 1:
            np.testing.assert_allclose(got, wanted, 0, bound)
            continue
        ends = np.cumsum(expected[1])[:-1]
        for ours, theirs in zip(np.split(got, ends), np.split(wanted, ends), strict=True):
            gaps = np.abs(ours[None] - theirs[:, None]) / np.abs(theirs).max(0)
            found = gaps.max(2).min(1) < TOLERANCES.get(name, 1e-4)
            # At the cut, a near-tie decides which row is still in.
            assert (found | (theirs[:, 1] < theirs[:, 1].min() + 1e-5)).all(), found.mean()
