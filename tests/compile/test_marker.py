"""Each of TensorRT's conditions, with a node that it takes and one that it refuses."""

import re

import onnx
import pytest

from helpers.engines import compile_model, rejected_by_tensorrt_rtx
from helpers.models import parse
from helpers.product import ROOT

X = "float[1,4,6,6] x"
BRANCH = "then_branch = a () => (float[2,3] p) {p = Identity(x)}, else_branch = b () => "
LOOP = "body = b (int64 i, bool go, float[?] v) => (bool on, float[?] u"
RECURRENT = "float[2,1,1] x, float[{0},{1},1] w"
RESIZE = 's = Constant<value_floats=[1.0,1.0,2.0,2.0]>() y = Resize<{}>(x, "", s)'


def constant(name, *values, kind="int64"):
    return f"{name} = Constant<value = {kind}[{len(values)}] {{{','.join(map(str, values))}}}>() "


def scalar(name, value, kind="int64"):
    return f"{name} = Constant<value = {kind} {{{value}}}>() "


STORED, FOLDED = constant("k", 1), constant("j", 1) + "k = Abs(j) "
COMPUTED = "s = Shape<end=1>(x) k = Abs(s) "

# The condition, TensorRT's version, the opset, the inputs, a body with a gap, and what to put there
# for a node that is taken and for one that is refused.
CASES = [
    (
        "pool-rank",
        "10",
        17,
        "float[1,4,6,6] x, float[1,4,6] z",
        "y = MaxPool<kernel_shape={}",
        "[2,2]>(x)",
        "[2]>(z)",
    ),
    (
        "pool-dilation",
        "10",
        17,
        X,
        "y = MaxPool<kernel_shape=[2,2], dilations={}>(x)",
        "[1,1]",
        "[2,1]",
    ),
    ("pool-indices", "10", 17, X, "{} = MaxPool<kernel_shape=[2,2]>(x)", "y", "y, i"),
    ("norm-order", "10", 17, X, "y = LpPool<kernel_shape=[2,2], p={}>(x)", "2", "3"),
    (
        "transposed-rank",
        "10",
        17,
        "float[1,1,2,2] x, float[1,1,2,2,2,2] z",
        "y = ConvTranspose({})",
        "x, x",
        "z, z",
    ),
    (
        "deform-rank",
        "10",
        19,
        "float[1,1,1,1] x, float[1,2,1,1] o, float[1,1,1,1,1] z, float[1,3,1,1,1] p",
        "y = DeformConv({})",
        "x, x, o",
        "z, z, p",
    ),
    (
        "deform-pads",
        "10",
        19,
        "float[1,1,1,1] x, float[1,2,3,3] o",
        "y = DeformConv<pads={}>(x, x, o)",
        "[1,1,1,1]",
        "[2,1,0,1]",
    ),
    (
        "four-axes",
        "11",
        20,
        X + ", float[1,2,2,2] g, float[1,1,2,2,2] z, float[1,1,1,1,3] h",
        "y = GridSample({})",
        "x, g",
        "z, h",
    ),
    (
        "roi-samples",
        "10",
        17,
        X + ", float[1,4] r",
        constant("b", 0) + "y = RoiAlign<sampling_ratio={}>(x, r, b)",
        "0",
        "-1",
    ),
    (
        "resize-axes",
        "10",
        17,
        X,
        's = Constant<value_floats={}>() y = Resize<mode="linear">(x, "", s)',
        "[1.0,1.0,2.0,2.0]",
        "[2.0,1.0,2.0,2.0]",
    ),
    (
        "resize-coordinates",
        "10",
        19,
        X,
        RESIZE.format('coordinate_transformation_mode="half_pixel{}"'),
        "",
        "_symmetric",
    ),
    ("resize-antialias", "10", 18, X, RESIZE.format('mode="linear", antialias={}'), "0", "1"),
    (
        "resize-aspect",
        "10",
        18,
        X,
        constant("s", 1, 4, 6, 6) + 'y = Resize<keep_aspect_ratio_policy="{}">(x, "", "", s)',
        "stretch",
        "not_larger",
    ),
    (
        "resize-scales",
        "10",
        18,
        X,
        constant("j", 2, 2, kind="float") + '{} y = Resize<axes=[2,3]>(x, "", s)',
        constant("s", 2, 2, kind="float"),
        "s = Abs(j)",
    ),
    ("reduce-axes", "11", 17, X, "{} y = ReduceSum(x, k)", STORED, COMPUTED),
    ("axes-stored", "10", 17, X, "{} y = Unsqueeze(x, k)", STORED, FOLDED),
    ("axes-folded", "11", 17, X, "{} y = Unsqueeze(x, k)", FOLDED, COMPUTED),
    (
        "range-axes",
        "10",
        17,
        X,
        constant("a", 0) + constant("b", 2) + "{} y = Slice(x, a, b, k)",
        STORED,
        FOLDED,
    ),
    (
        "one-hot-depth",
        "10",
        17,
        "int64[1,3] x",
        constant("v", 0, 1, kind="float") + "{} y = OneHot(x, k, v)",
        STORED,
        COMPUTED,
    ),
    ("top-k-sorted", "10", 17, X, STORED + "y, i = TopK<sorted={}>(x, k)", "1", "0"),
    (
        "top-k-limit",
        "10",
        17,
        "float[1,4000] x",
        "{} y, i = TopK(x, k)",
        constant("k", 3839),
        constant("k", 3840),
    ),
    (
        "dropout-training",
        "10",
        17,
        X,
        scalar("r", 0.5, "float") + "{} y = Dropout(x, r, t)",
        scalar("t", 0, "bool"),
        scalar("t", 1, "bool"),
    ),
    (
        "zero-point",
        "10",
        17,
        X,
        scalar("s", 0.5, "float") + "{} q = QuantizeLinear(x, s, z) y = DequantizeLinear(q, s, z)",
        scalar("z", 0, "int8"),
        scalar("z", 3, "int8"),
    ),
    ("fixed-shape", "10", 17, "float[3,3] x, float[n,3] z", "y = EyeLike({})", "x", "z"),
    ("hardmax-axis", "10", 17, "float[n,3] z", "y = Hardmax<axis={}>(z)", "-1", "0"),
    (
        "stft-operands",
        "11",
        17,
        "float[1,16,1] x, float[4] z",
        scalar("t", 2) + constant("w", 1, 1, 1, 1, kind="float") + "y = STFT(x, t, {})",
        "w",
        "z",
    ),
    (
        "shape-length",
        "10",
        17,
        X,
        "s = Shape(x) " + constant("a", 0) + "{} t = Slice(s, a, k) y = Expand(x, t)",
        constant("k", 0),
        "m = ReduceMin<keepdims=0>(x) z = Cast<to=7>(m) k = Mul(z, a)",
    ),
    ("two-axes", "10", 17, X + ", float[3] z", "y = Softmax({})", "x", "z"),
    ("integer-power", "10", 17, X + ", int64[1] e", "y = Pow(x, {})", "x", "e"),
    (
        "scatter-reduction",
        "10",
        17,
        "float[3] x, int64[1,1] i, float[1] u",
        'y = ScatterND<reduction="{}">(x, i, u)',
        "none",
        "add",
    ),
    (
        "scatter-plugin",
        "8.6",
        17,
        "float[3] x, int64[3] i",
        'y = ScatterElements<reduction="{}">(x, i, x)',
        "none",
        "add",
    ),
    (
        "einsum-case",
        "11",
        17,
        "float[3,3] x",
        'y = Einsum<equation="{}">(x, x)',
        "ij,jk->ik",
        "iJ,Jk->ik",
    ),
    ("einsum-form", "10", 17, "float[3,3] x", 'y = Einsum<equation="{}">(x)', "ij->i", "ii->i"),
    (
        "batch-norm-training",
        "10",
        17,
        X + ", float[4] s",
        "{}>(x, s, s, s, s)",
        "y = BatchNormalization<training_mode=0",
        "y, m, v = BatchNormalization<training_mode=1",
    ),
    (
        "layer-norm-outputs",
        "10",
        17,
        X + ", float[6] s",
        "{} = LayerNormalization(x, s, s)",
        "y",
        "y, m",
    ),
    (
        "newer-meaning",
        "10",
        (18, 21),
        X + ", float[4] s",
        "y = GroupNormalization<num_groups=4>(x, s, s){}",
        "",
        "",
    ),
    ("newer-modes", "8.6", (17, 20), X + ", float[1,2,2,2] g", "y = GridSample(x, g){}", "", ""),
    (
        "reverse-rank",
        "10",
        17,
        "float[1,1] x, float[1] z",
        STORED + "y = ReverseSequence({}, k)",
        "x",
        "z",
    ),
    (
        "attention-rank",
        "11",
        23,
        "float[1,2,4,8] x, float[1,4,8] z",
        "y = Attention{}",
        "(x, x, x)",
        "<q_num_heads=2, kv_num_heads=2>(z, z, z)",
    ),
    (
        "attention-extras",
        "11",
        23,
        "float[1,2,4,8] x",
        "y = Attention<softcap={}>(x, x, x)",
        "0.0",
        "2.0",
    ),
    (
        "cache-axis",
        "11",
        24,
        "float[1,2,2,2] x, int64[1] i",
        "y = TensorScatter<axis={}>(x, x, i)",
        "-2",
        "1",
    ),
    (
        "directions",
        "10",
        17,
        RECURRENT.format(2, 1),
        'y = RNN<hidden_size=1, direction="bidirectional", activations=["Relu","{}"]>(x, w, w)',
        "Relu",
        "Tanh",
    ),
    (
        "lstm-coupling",
        "10",
        17,
        RECURRENT.format(1, 4),
        "y = LSTM<hidden_size=1, input_forget={}>(x, w, w)",
        "0",
        "1",
    ),
    (
        "batch-first",
        "10",
        17,
        RECURRENT.format(1, 3),
        "y = GRU<hidden_size=1, layout={}>(x, w, w)",
        "0",
        "1",
    ),
    (
        "branch-ranks",
        "10",
        17,
        "float[2,3] x, bool c",
        "y = If<" + BRANCH.replace("{", "{{").replace("}", "}}") + "{}>(c)",
        "(float[2,3] q) {q = Neg(x)}",
        "(float q) {q = ReduceMax<keepdims=0>(x)}",
    ),
    (
        "branch-shapes",
        "8.6",
        17,
        "float[2,3] x, bool c",
        "y = If<" + BRANCH.replace("{", "{{").replace("}", "}}") + "{}>(c)",
        "(float[2,3] q) {q = Neg(x)}",
        "(float[3,2] q) {q = Transpose(x)}",
    ),
    (
        "carried-shape",
        "10",
        17,
        "float[2] x",
        scalar("n", 2)
        + scalar("c", 1, "bool")
        + "y = Loop<"
        + LOOP
        + ") {{on = Identity(go) u = {}}}>(n, c, x)",
        "Neg(v)",
        "Concat<axis=0>(v, v)",
    ),
    (
        "scan-length",
        "10",
        17,
        "float[2] x, int64 m",
        scalar("n", 2)
        + scalar("c", 1, "bool")
        + "y, z = Loop<"
        + LOOP
        + ", float[2] e) {{on = Identity(go) u = Neg(v) e = Abs(x)}}>({}, c, x)",
        "n",
        "m",
    ),
]
# The same for the table of ops and types, with a part of the reason.
GENERAL = [
    ("TensorRT 10 has no Det", "10", 17, "float[3,3] x", "y = {}(x)", "Relu", "Det"),
    ("TensorRT 8.6 has no Hardmax", "8.6", 17, X, "y = {}(x)", "Softmax", "Hardmax"),
    (
        "TensorRT 10 has no CumSum for int32",
        "10",
        17,
        X + ", int32[3] i",
        scalar("k", 0) + "y = CumSum({}, k)",
        "x",
        "i",
    ),
    ("has no ReduceMax for int64", "8.6", 17, X + ", int64[3] i", "y = ReduceMax({})", "x", "i"),
    ("has no float64", "11", 17, X + ", double[3] d", "y = Neg({})", "x", "d"),
    ("does not compute in uint8", "10", 17, "uint8[3] x", "y = {}(x)", "Cast<to=1>", "Abs"),
    ("at most 8 axes", "10", 17, X + ", float[1,1,1,1,1,1,1,1,2] z", "y = Neg({})", "x", "z"),
    ("from after opset 17", "8.6", 18, X, STORED + "y = {}", "ReduceSum(x, k)", "ReduceMax(x, k)"),
    ("opset 9 or later", "10", (9, 8), X, "y = Relu(x){}", "", ""),
    (
        "has no SequenceConstruct",
        "10",
        17,
        X,
        "{}",
        "y = Neg(x)",
        "s = SequenceConstruct(x) y = ConcatFromSequence<axis=0>(s)",
    ),
    (
        "it has Det inside",
        "10",
        17,
        "float[3,3] x, bool c",
        "y = If<then_branch = a () => (float p) {{p = {}(x)}},"
        " else_branch = b () => (float q) {{q = ReduceMin<keepdims=0>(x)}}>(c)",
        "ReduceMax<keepdims=0>",
        "Det",
    ),
]


def conditions():
    """From the generated table: each condition's reason."""
    table = (ROOT / "docs/tensorrt-ops.md").read_text()
    return dict(re.findall(r"^\| `([a-z-]+)` \| .*? \| .*? \| (.*?) \|", table, re.M))


def reasons(folder, version, opset, inputs, body):
    """Tanh keeps the group from being one that only moves data."""
    text = f"g ({inputs}, float[2] more) => (y, float[2] other) {{ {body} other = Tanh(more) }}"
    model = onnx.shape_inference.infer_shapes(parse(text, opset))
    options = ["--dry-run", "--min-subgraph-size", 1, "--export-dir", folder]
    options += ["--shape", "z=1x3,2x3,3x3"] * ("[n," in inputs)
    report = compile_model(model, folder, f"tensorrt-{version}", *options)[1]
    assert not rejected_by_tensorrt_rtx(folder, report)
    return [x["reason"] for x in report["fallbacks"] if x["op"] != "Constant"]


@pytest.mark.parametrize("case", CASES + GENERAL, ids=[x[0] for x in CASES + GENERAL])
def test_one_is_taken_and_one_refused(tmp_path, case):
    name, version, opset, inputs, body, taken, refused = case
    opsets = opset if isinstance(opset, tuple) else (opset, opset)
    # A constant has braces of its own.
    body = re.sub(r"\{([-\d.,]+)\}", r"{{\1}}", body)
    assert reasons(tmp_path, version, opsets[0], inputs, body.format(taken)) == []
    wanted = re.escape(conditions()[name]) if case in CASES else name
    assert any(
        re.search(wanted, x)
        for x in reasons(tmp_path, version, opsets[1], inputs, body.format(refused))
    )


def test_every_condition_has_a_case():
    assert set(conditions()) == {x[0] for x in CASES}
