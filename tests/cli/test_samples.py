"""NumPy samples of several sizes, for models whose inputs' open sizes depend on each other."""

import json

import numpy as np
import pytest

from helpers.engines import assert_within_range, engine_session, sample_files
from helpers.models import parse
from helpers.product import graft, refusal, save, verify

MAPS = 'c = Conv(a, k) r = Resize(c, "", scales) p = Add(r, b) y = Conv(p, k)'
TOKENS = "p = Add(a, b) q = MatMul(p, m) r = Relu(q) y = MatMul(r, m)"
# The declarations, the nodes, and the shapes of a and b for a size.
MODELS = {
    "two maps": (
        "(float[n,32,h,w] a, float[n,32,H,W] b) => (float[n,32,?,?] y)",
        MAPS,
        lambda size: [(1, 32, size, 3), (1, 32, 2 * size, 6)],
    ),
    "two maps of one image": (
        "(float[1,32,h,w] a, float[1,32,H,W] b) => (float[1,32,?,?] y)",
        MAPS,
        lambda size: [(1, 32, size, 3), (1, 32, 2 * size, 6)],
    ),
    "a first axis of tokens": (
        "(float[1,t,32] a, float[t,32] b) => (float[1,?,32] y)",
        TOKENS,
        lambda size: [(1, size, 32), (size, 32)],
    ),
    "tokens beside an open batch": (
        "(float[n,t,32] a, float[t,32] b) => (float[n,?,32] y)",
        TOKENS,
        lambda size: [(2, size, 32), (size, 32)],
    ),
}
COMMANDS = [
    "compile --precision bf16",
    "compile --precision fp16",
    "convert --fp16",
    "convert --dynamic-batch",
    "convert --opset 18",
]


def model_of(declarations, nodes):
    m = np.linalg.qr(np.random.default_rng(0).standard_normal((32, 32)))[0].astype("float32")
    weights = {"k": m[..., None, None], "scales": np.float32([1, 1, 2, 2])}
    return parse(f"g {declarations} {{ {nodes} }}", **(weights if nodes == MAPS else {"m": m}))


def feeds_of(rng, shapes, sizes):
    return [
        {k: rng.standard_normal(x, "float32") for k, x in zip("ab", shapes(size), strict=True)}
        for size in sizes
    ]


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("name", MODELS)
def test_the_samples_give_the_sizes(tmp_path, rng, name, command):
    declarations, nodes, shapes = MODELS[name]
    model, output = model_of(declarations, nodes), tmp_path / "out.onnx"
    *given, other = feeds_of(rng, shapes, [5, 7, 5, 11])
    source, samples = save(model, tmp_path / "in.onnx"), sample_files(tmp_path, given)
    report = json.loads(graft(*command.split(), source, "-o", output, "--json", *samples).stdout)
    assert report["verification"]["done"]
    assert verify(source, output, *samples)["agree"]
    graft("bench", source, output, "--runs", 2, *samples)
    assert_within_range(engine_session(output)(other), engine_session(model)(other), 0.02)


def test_each_size_is_compared(tmp_path, rng):
    """The second model sees the first six tokens alone."""
    declarations = "(float[1,t,32] a, float[t,32] b) => (float[1,1,32] y)"
    body = "p = Add(a, b) s = Slice(p, zero, end, one) y = ReduceMax<axes=[1]>(s)"
    zero = np.int64([0])
    files = [
        save(
            parse(f"g {declarations} {{ {body} }}", zero=zero, one=zero + 1, end=zero + end),
            tmp_path / f"{end}.onnx",
        )
        for end in (99, 6)
    ]
    feeds = feeds_of(rng, MODELS["a first axis of tokens"][2], [5, 6, 9])
    assert verify(*files, *sample_files(tmp_path, feeds[:2]))["agree"]
    assert not verify(*files, *sample_files(tmp_path, feeds), status=1)["agree"]


def test_each_sample_keeps_its_own_side_input(tmp_path, rng):
    """Only the last one's factor leaves the range of float16."""
    model = parse(
        """g (float[1,32] a, float[32] b) => (float[1,32] y) {
        p = Mul(a, b) q = MatMul(p, m) y = MatMul(q, m) }""",
        m=np.eye(32, dtype="float32"),
    )
    a = rng.uniform(1, 2, (1, 32)).astype("float32")
    feeds = [{"a": a, "b": np.full(32, x, "float32")} for x in (1, 1e6)]
    source, output = save(model, tmp_path / "in.onnx"), tmp_path / "out.onnx"
    words = "convert", source, "-o", output, "--fp16", "--json"
    few, both = (
        json.loads(graft(*words, *sample_files(tmp_path, x)).stdout) for x in (feeds[:1], feeds)
    )
    assert few["fp16"]["nodes"] > 0 == both["fp16"]["nodes"]


def test_arrays_of_one_batch_must_have_its_size(tmp_path, rng):
    declarations, nodes, _ = MODELS["two maps"]
    feeds = feeds_of(rng, lambda size: [(1, 32, size, 3), (2, 32, 2 * size, 6)], [4])
    options = "--fp16", *sample_files(tmp_path, feeds)
    assert "differ in batch size" in refusal(model_of(declarations, nodes), tmp_path, *options)
