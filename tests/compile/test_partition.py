"""Random graphs with random marks, the corpus, and what the compiler says and writes."""

import subprocess
from collections import Counter
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from helpers.engines import (
    TENSORRT,
    assert_within_range,
    compile_model,
    engine_session,
    engines_of,
    rejected_by_tensorrt_rtx,
    sample_files,
    shape_flag,
)
from helpers.models import parse
from helpers.product import SHAPES, convert, detect, graft, inspect, save, verify

UNARY = ["Tanh", "Sin", "Abs", "Neg", "Sigmoid", "Identity", "Erf"]
BINARY = ["Add", "Sub", "Mul", "Max"]
RANGE = shape_flag("x", (1, 300), (2, 300), (5, 300))


def declare(name, shape=("n", 300)):
    return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)


def random_graph(rng):
    """With shared weights of both sizes, Constant nodes, dead ends, and Ifs that capture values."""
    weights = [
        numpy_helper.from_array(rng.random(size, "float32"), f"w{i}")
        for i, size in enumerate([300, 300, 1, 1])
    ]
    values, constants, nodes = ["x"], [x.name for x in weights], []

    def add(op, *inputs, **attributes):
        nodes.append(
            helper.make_node(op, inputs, [f"v:{len(nodes)}"], f"n{len(nodes)}", **attributes)
        )
        return nodes[-1].output[0]

    def pick():
        return values[-min(len(values), rng.geometric(0.35))]

    def branch(name):
        inner = helper.make_node(rng.choice(UNARY), [pick()], [f"{name}{len(nodes)}"])
        return helper.make_graph([inner], name, [], [declare(inner.output[0])])

    for kind in rng.choice(6, rng.integers(5, 50), p=[0.35, 0.3, 0.2, 0.05, 0.05, 0.05]):
        if kind == 0:
            values.append(add(rng.choice(UNARY), pick()))
        elif kind in (1, 2):
            values.append(
                add(rng.choice(BINARY), pick(), pick() if kind == 1 else rng.choice(constants))
            )
        elif kind == 3:
            constants.append(
                add(
                    "Constant",
                    value=numpy_helper.from_array(rng.random(rng.choice([1, 300]), "float32")),
                )
            )
        elif kind == 4:
            constants.append(add(rng.choice(UNARY), rng.choice(constants)))
        else:
            flag = add(
                "Greater", add("ReduceMax", pick(), keepdims=0), add("Constant", value_float=0.8)
            )
            values.append(add("If", flag, then_branch=branch("then"), else_branch=branch("else")))
    outputs = {add("Neg", values[-1]), *rng.choice(values, 2)} - {"x"}
    graph = helper.make_graph(
        nodes, "g", [declare("x")], [declare(x) for x in sorted(outputs)], weights
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


@pytest.mark.parametrize("seed", range(60))
def test_random_graphs_and_marks(tmp_path, seed):
    rng = np.random.default_rng(seed)
    model = random_graph(rng)
    disabled = rng.choice(UNARY + BINARY, rng.integers(1, 5)).tolist()
    smallest = rng.integers(1, 5)
    options = [
        *RANGE,
        "--no-verify",
        "--min-subgraph-size",
        smallest,
        "--disable-op",
        ",".join(disabled),
    ]
    file, report = compile_model(model, tmp_path, ["cpu", "tensorrt-10"][seed % 2], *options)
    compiled = onnx.load(file)
    onnx.checker.check_model(compiled)  # in order, so without a cycle

    engines = engines_of(compiled)
    outside = [x.name for x in compiled.graph.node if x.op_type != "Engine"]
    assert sorted(outside) == sorted(x["node"] for x in report["fallbacks"])
    assert len(outside) + sum(x["nodes"] for x in report["engines"]) == len(model.graph.node)
    placed = Counter(outside + [x.name for _, _, sub in engines for x in sub.graph.node])
    varying = {"x"}
    for node in model.graph.node:
        if node.op_type == "If" or varying & set(node.input):
            varying.add(node.output[0])
        # Only the node of a small constant may have copies.
        assert placed[node.name] == 1 or (placed[node.name] > 1 and node.output[0] not in varying)
    for _, _, sub in engines:
        onnx.checker.check_model(sub, full_check=True)
        assert len(sub.graph.node) >= smallest
        assert not {x.op_type for x in sub.graph.node} & set(disabled)
    for weight in model.graph.initializer[:2]:
        assert file.read_bytes().count(weight.raw_data) == 1

    lowered = convert(file, tmp_path, "--lower", "--no-verify")[0]
    assert engines_of(onnx.load(lowered)) == []
    original, run, plain = (engine_session(x, optimise=False) for x in (model, file, lowered))
    for batch in 1, 2, 5:
        feeds = {"x": rng.standard_normal((batch, 300), "float32")}
        np.testing.assert_equal(plain(feeds), original(feeds))
        # A nested session runs ORT's own kernels.
        assert_within_range(run(feeds), original(feeds), 0 if seed % 2 else 1e-4)


def partition(folder, text, *options, target="tensorrt-10"):
    report = compile_model(parse(text), folder, target, *options)[1]
    return [x["nodes"] for x in report["engines"]], [
        (x["op"], x["reason"]) for x in report["fallbacks"]
    ]


def test_a_group_parts_where_a_path_leaves_it_and_comes_back(tmp_path):
    text = """g (float[3,3] x) => (float[3,3] y)
        { a = Tanh(x) b = Sin(a) d = Det(b) e = Cos(a) y = Add(e, d) }"""
    engines, fallbacks = partition(tmp_path, text, "--min-subgraph-size", 1)
    assert (engines, fallbacks) == ([3, 1], [("Det", "TensorRT 10 has no Det")])
    assert partition(tmp_path, text)[1][1] == ("Add", "its group has fewer than 3 nodes")


def test_a_group_that_only_moves_data_stays_out(tmp_path):
    text = """g (float[3,3] x) => (float[3,6] y)
        { a = Transpose(x) s = Shape(a) t = Abs(s) b = Reshape(x, t) y = Concat<axis=1>(a, b) }"""
    engines, fallbacks = partition(tmp_path, text)
    assert (engines, {reason for _, reason in fallbacks}) == ([], {"its group only moves data"})


def test_a_size_from_the_data_may_leave_an_engine_but_not_enter_one(tmp_path):
    text = """g (float[9] x) => (float[1,n] y)
        { r = Relu(x) a = Round(r) i = NonZero(a)
          f = Cast<to=1>(i) g = Sin(f) h = Cos(g) y = Tanh(h) }"""
    assert partition(tmp_path, text) == ([7], [])
    engines, fallbacks = partition(tmp_path, text, "--disable-op", "Cast")
    assert engines == [3]
    assert "depends on the data" in fallbacks[1][1]
    assert partition(tmp_path, text, target="cpu")[0] == [4]


SIZED = """g (float[n,m] x) => (float[?,?] y) {
    s = Shape(x) two = Constant<value_ints=[1,2]>() t = Mul(s, two) d = Tile(x, two)
    a = Sin(d) b = Reshape(a, t) c = Cos(b) y = Tanh(c) }"""


def test_profiles_hold_inner_shapes_and_the_contents_of_shape_tensors(tmp_path):
    options = *shape_flag("x", (1, 2), (3, 4), (5, 6)), "--disable-op", "Mul,Tile,Shape"
    file, report = compile_model(
        parse(SIZED), tmp_path, "tensorrt-10", *options, "--export-dir", tmp_path
    )
    doubled = {"min": [1, 4], "opt": [3, 8], "max": [5, 12]}
    data, sizes = report["engines"][0]["inputs"]
    assert (data["shapes"], data["values"], sizes["values"]) == (doubled, None, doubled)
    assert report["verification"]["batch_sizes"] == [1, 3, 5]
    ((_, attributes, _),) = engines_of(onnx.load(file))
    assert (attributes["max_shapes"], attributes["max_values"]) == ([2, 5, 12, 1, 2], [0, 2, 5, 12])
    assert "'--optShapes=d:3x8,t:3x8'" in (tmp_path / "build.sh").read_text()
    assert not rejected_by_tensorrt_rtx(tmp_path, report, build=True)


def test_samples_give_the_range_and_the_most_frequent_shape(tmp_path):
    feeds = [{"x": np.ones(shape, "float32")} for shape in [(4, 2), (1, 9), (2, 3), (2, 3), (7, 7)]]
    report = compile_model(parse(SIZED), tmp_path, "tensorrt-11", *sample_files(tmp_path, feeds))[1]
    assert report["engines"][0]["inputs"][0]["shapes"] == {
        "min": [1, 2],
        "opt": [2, 3],
        "max": [7, 9],
    }


@pytest.mark.parametrize("rows", [0, 5])
def test_a_sample_need_not_have_one_batch(tmp_path, rng, rows):
    text = """g (float[batch,3] x, float[batch,3] z) => (float[?,3] y)
        { a = Sin(x) b = Cos(z) y = Concat<axis=0>(a, b) }"""
    feeds = [{"x": rng.random((2, 3), "float32"), "z": rng.random((rows, 3), "float32")}]
    report = compile_model(parse(text), tmp_path, "tensorrt-10", *sample_files(tmp_path, feeds))[1]
    assert [x["shapes"]["max"] for x in report["engines"][0]["inputs"]] == [[2, 3], [rows, 3]]
    assert report["verification"]["done"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ((), "add --shape x=1x96,4x96,8x96"),
        (("--shape", "z=1x2"), "--shape names 'z', which is no input"),
        (("--shape", "x=1x2x3"), "--shape does not fit the input 'x'"),
        (("--shape", "x=2x2,1x2,3x2"), "with no size above that of the next"),
        (("--shape", "x=1x2,3x2"), "expected: NAME=MIN,OPT,MAX"),
        (("--precision", "int4"), "expected: fp32, fp16 or int8"),
        (("--report", "r.pdf"), "an .html or .svg file"),
        (("--min-subgraph-size", 0), "1 or more"),
    ],
)
def test_bad_options_write_nothing(tmp_path, options, message):
    source = save(parse(SIZED), tmp_path / "m.onnx")
    done = graft(
        "compile", source, "-o", tmp_path / "o.onnx", "--target", "tensorrt-10", *options, status=2
    )
    assert message in done.stderr
    assert not (tmp_path / "o.onnx").exists()


def test_an_input_that_decides_shapes_needs_samples(tmp_path):
    text = (
        "g (float[6] x, int64[2] s) => (float[?,?] y) { a = Sin(x) b = Reshape(a, s) y = Cos(b) }"
    )
    source = save(parse(text), tmp_path / "m.onnx")
    assert (
        "add --sample"
        in graft("compile", source, "--dry-run", "--target", "tensorrt-10", status=2).stderr
    )
    samples = sample_files(tmp_path, [{"x": np.arange(6, dtype="float32"), "s": np.int64([2, 3])}])
    assert compile_model(source, tmp_path, "tensorrt-10", *samples)[1]["verification"]["done"]


@pytest.mark.parametrize(("target", "falls"), zip(TENSORRT, [False, False, True], strict=True))
def test_a_plugin_goes_by_version(tmp_path, target, falls):
    model = convert(SHAPES / "shapes.onnx", tmp_path, "--nms", "trt-batched")[0]
    file, report = compile_model(model, tmp_path, target)
    assert (
        any("BatchedNMS" in x["op"] and "trt-efficient" in x["remedy"] for x in report["fallbacks"])
        == falls
    )
    assert report["verification"]["done"]
    assert verify(model, file)["agree"]


def test_the_other_commands_take_a_compiled_model(tmp_path):
    expected = detect(SHAPES / "shapes.onnx", SHAPES / "pictures/scene1.jpg")[0]["detections"]
    file, report = compile_model(SHAPES / "shapes.onnx", tmp_path, "cpu")
    assert (len(report["engines"]), report["fallbacks"]) == (1, [])
    assert file.stat().st_size < 1.02 * (SHAPES / "shapes.onnx").stat().st_size
    assert detect(file, SHAPES / "pictures/scene1.jpg")[0]["detections"] == [
        x | {"box": pytest.approx(x["box"], abs=0.01), "score": pytest.approx(x["score"], abs=1e-4)}
        for x in expected
    ]
    assert inspect(file, tmp_path)["head"] == "yolov5"
    assert verify(SHAPES / "shapes.onnx", file)["agree"]
    graft("bench", file, "--runs", 2)
    assert (
        "add --lower"
        in graft("convert", file, "-o", tmp_path / "o.onnx", "--fp16", status=2).stderr
    )
    lowered, report = convert(file, tmp_path, "--lower")
    assert report["lowered"] == ["Engine 'graft/engine_0'"]
    assert list(onnx.load(lowered).graph.node) == list(onnx.load(SHAPES / "shapes.onnx").graph.node)
    again = file.read_bytes()
    assert compile_model(SHAPES / "shapes.onnx", tmp_path, "cpu")[0].read_bytes() == again


def test_a_dry_run_explains_draws_and_exports(tmp_path):
    model = onnx.load(SHAPES / "shapes.onnx")
    next(x for x in model.graph.node if x.op_type == "Sigmoid").name = "<script>&"
    source = save(model, tmp_path / "m.onnx")
    command = (
        "compile",
        source,
        "--dry-run",
        "--target",
        "tensorrt-10",
        "--disable-op",
        "Sigmoid",
        "--min-subgraph-size",
        1,
    )
    text = graft(
        *command, "--report", tmp_path / "r.svg", "--export-dir", tmp_path / "parts"
    ).stdout
    assert "% of the FLOPs" in text
    assert "--disable-op names Sigmoid" in text
    assert "remedy: leave that option out" in text
    parts = sorted((tmp_path / "parts").glob("*.onnx"))
    boxes = ElementTree.parse(tmp_path / "r.svg").findall(".//{*}rect[@class='engine']")
    assert (
        len(boxes)
        == len(parts)
        == (tmp_path / "parts/build.sh").read_text().count("trtexec --onnx")
        > 1
    )
    subprocess.run(["sh", "-n", tmp_path / "parts/build.sh"], check=True)
    for part in parts:
        onnx.checker.check_model(part, full_check=True)
    graft(*command, "--report", tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text()
    assert "<script" not in page
    assert "&#60;script&#62;&#38;" in page
    assert "src=" not in page


CORPUS = """blazeface_128 fastestdet nanodet_m_320 picodet_xs_nms ultraface_rfb_320
yolo11n_face_qdq yolo26n_int8 yolov5n_fp16 yolov8_lite_t_face yolov8n_int8
yolov8n_qdq_bad_scores yolov8n_seg_int8 yolox_nano"""


@pytest.mark.parametrize("name", CORPUS.split())
@pytest.mark.slow
def test_the_corpus(corpus, tmp_path, rng, name):
    """Nodes that are not fused run alike on either side of an edge, but in float16. PicoDet's
    batch is open in name only."""
    source = convert(corpus / f"onnx/{name}.onnx", tmp_path, "--no-verify")[0]
    feeds, options = [{}, {}, {}], []
    graph = onnx.load(source).graph
    weights = {x.name for x in graph.initializer}
    for info in (x for x in graph.input if x.name not in weights):
        tensor = info.type.tensor_type
        sizes = [max(x.dim_value, 0) for x in tensor.shape.dim]
        three = [
            [x or (side if i else batch) for i, x in enumerate(sizes)]
            for batch, side in [(1, 128), (1, 160), (1 if "pico" in name else 2, 192)]
        ]
        options += shape_flag(info.name, *three) if 0 in sizes else []
        for one, shape in zip(feeds, three, strict=True):
            one[info.name] = rng.uniform(0.1, 1, shape).astype(
                helper.tensor_dtype_to_np_dtype(tensor.elem_type)
            )
    feeds = feeds if options else feeds[:1]
    original = engine_session(source, optimise=False)
    expected = [original(x) for x in feeds]
    for target in TENSORRT:
        checks = [] if target == "tensorrt-10" else ["--no-verify"]
        file, report = compile_model(
            source, tmp_path, target, *options, *checks, "--export-dir", tmp_path
        )
        assert report["engines"]
        run = engine_session(file, optimise=False)
        for one, outputs in zip(feeds, expected, strict=True):
            for got, wanted in zip(run(one), outputs, strict=True):
                np.testing.assert_allclose(
                    got, wanted, *((2e-3, 1e-3) if "fp16" in name else (1e-5, 1e-6))
                )
        assert target != "tensorrt-11" or not rejected_by_tensorrt_rtx(tmp_path, report, build=True)
