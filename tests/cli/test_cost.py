"""The FLOPs of `graft inspect` and `graft compile`. PyTorch counts the same work as the oracle."""

import json

import numpy as np
import pytest
import torch
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from helpers import exports
from helpers.models import parse
from helpers.product import convert, graft, inspect, save


def flops_of(function, *shapes):
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        function(*map(torch.rand, shapes))
    return counter.get_total_flops()


def attention(heads, queries, keys, size, value_size=None):
    shapes = (queries, size), (keys, size), (keys, value_size or size)
    return flops_of(functional.scaled_dot_product_attention, *[(1, heads, *x) for x in shapes])


def product(*shapes):
    return flops_of(torch.matmul, *shapes)


def model_of(x, body, opset=17, **shapes):
    """A tuple stands for a weight of that shape."""
    weights = {k: np.ones(v, np.float32) if isinstance(v, tuple) else v for k, v in shapes.items()}
    model = parse(f"g (float{x} x) => (float[] y) {{ {body} }}", opset, 10, **weights)
    for domain in ("com.microsoft", "mmdeploy"):
        model.opset_import.add(domain=domain, version=1)
    return model


def loop(trips, again="Identity(go)", start="", state="x"):
    return f"""y = Loop({trips}, {start}, {state}) <body = b (int64 i, bool go, float[] v)
               => (bool on, float[] r) {{ on = {again}\n r = MatMul(v, w) }}>"""


def branches(condition):
    return f"""y = If({condition}) <then_branch = t () => (float[] a) {{ a = MatMul(x, w) }},
               else_branch = e () => (float[] b) {{ p = MatMul(x, w)\n b = MatMul(p, w) }}>"""


STEP = product((5, 8), (8, 8))
CONV = flops_of(functional.conv2d, (1, 4, 8, 8), (6, 4, 3, 3))
CASES = {
    "attention": (
        model_of([1, 4, 5, 8], "y = Attention(x, k, v)", 23, k=(1, 2, 7, 8), v=(1, 2, 7, 6)),
        attention(4, 5, 7, 8, 6),
    ),
    "attention on rows, with a cache": (
        model_of(
            [1, 5, 16],
            "y, pk, pv = Attention<q_num_heads=2, kv_num_heads=2>(x, x, x, , c, c)",
            23,
            c=(1, 2, 3, 8),
        ),
        attention(2, 5, 8, 8),
    ),
    "ORT's attention": (
        model_of(
            [1, 5, 8], "y = com.microsoft.Attention<num_heads=2>(x, w, b)", w=(8, 24), b=(24,)
        ),
        product((5, 8), (8, 24)) + attention(2, 5, 5, 4),
    ),
    "ORT's multi-head attention": (
        model_of(
            [1, 5, 8], "y = com.microsoft.MultiHeadAttention<num_heads=2>(x, k, k)", k=(1, 7, 8)
        ),
        attention(2, 5, 7, 4),
    ),
    "MMDeploy's attention": (
        model_of([1, 5, 8], "y, p = mmdeploy.ScaledDotProductAttentionTRT(x, k, k)", k=(1, 7, 8)),
        attention(1, 5, 7, 8),
    ),
    "a fused product": (
        model_of([1, 8, 5], "y = com.microsoft.FusedMatMul<transA=1>(x, w)", w=(8, 8)),
        STEP,
    ),
    "a deformable convolution": (
        model_of(
            [1, 4, 8, 8],
            """y = mmdeploy.MMCVDeformConv2d<stride=[1,1], padding=[0,0], dilation=[1,1], groups=1,
                                             deform_groups=1>(x, offsets, w)""",
            offsets=(1, 18, 6, 6),
            w=(6, 4, 3, 3),
        ),
        CONV,
    ),
    "an ellipsis": (
        model_of([1, 3, 5, 8], 'y = Einsum<equation="...ij,...jk->...ik">(x, w)', w=(1, 3, 8, 8)),
        3 * STEP,
    ),
    "a loop": (model_of([1, 5, 8], loop("n"), n=np.int64(7), w=(8, 8)), 7 * STEP),
    "a loop over an axis": (
        model_of([1, 5, 8], f"s = Shape(x)\n n = Gather(s, one)\n {loop('n')}", one=1, w=(8, 8)),
        5 * STEP,
    ),
    "a scan": (
        model_of(
            [1, 5, 8],
            """y = Scan(x) <num_scan_inputs=1, scan_input_axes=[1],
                            body = b (float[] row) => (float[] r) { r = MatMul(row, w) }>""",
            w=(8, 8),
        ),
        STEP,
    ),
    "a known branch": (model_of([1, 5, 8], branches("c"), c=True, w=(8, 8)), STEP),
    "the costlier branch": (
        model_of(
            [1, 5, 8],
            f"m = ReduceMax<keepdims=0>(x)\n c = Greater(m, t)\n {branches('c')}",
            t=(),
            w=(8, 8),
        ),
        2 * STEP,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_products_are_counted_as_pytorch_counts_them(tmp_path, name):
    model, expected = CASES[name]
    report = inspect(model, tmp_path)
    assert (report["flops"], report["uncounted"]) == (expected, [])


def test_a_loop_over_the_images_costs_what_one_image_does(tmp_path):
    body = """q, s, z = DynamicQuantizeLinear(x)\n d = DequantizeLinear(q, s, z)\n p = MatMul(d, w)
              q2, s2, z2 = DynamicQuantizeLinear(p)\n y = DequantizeLinear(q2, s2, z2)"""
    path, report = convert(model_of([1, 5, 8], body, w=(8, 8)), tmp_path, "--batch", 3)
    assert report["looped_nodes"] > 0
    report = inspect(path, tmp_path)
    assert (report["flops"], report["uncounted"]) == (STEP, [])


def test_element_wise_work_is_counted_apart(tmp_path):
    network = torch.nn.Sequential(torch.nn.ReLU(), torch.nn.MaxPool2d(2), torch.nn.Flatten())
    report = inspect(exports.export(network, (8, 8), batch=2), tmp_path)
    assert (report["flops"], report["other_flops"]) == (0, 3 * 8 * 8 + 3 * 4 * 4 * 2 * 2)


def dry_run(model, folder, *options):
    return graft("compile", save(model, folder / "m.onnx"), "--dry-run", *options).stdout


def test_the_share_of_the_engines(tmp_path):
    body = "a = MatMul(x, w)\n b = Relu(a)\n c = MatMul(b, w)\n"
    body += "d = Attention<softcap=5.0>(c, c, c)\n y = Tan(d)"
    report = json.loads(dry_run(model_of([1, 2, 256, 8], body, 23, w=(8, 8)), tmp_path, "--json"))
    elements = 2 * 256 * 8
    inside = 2 * product((2, 256, 8), (8, 8)) + elements
    assert [x["flops"] for x in report["engines"]] == [inside]
    assert report["flops"] == inside + attention(2, 256, 256, 8) + 2 * 256 * 256 + elements
    assert report["uncounted"] == []


def test_what_is_left_out_is_said(tmp_path):
    body = f"t = com.microsoft.Inverse(x)\n {loop('', 'Less(i, n)', 'yes', 't')}"
    model = model_of([1, 8, 8], body, n=3, yes=True, w=(8, 8))
    expected = [
        "1 Inverse node, whose cost is not known",
        "all trips but one of 1 Loop node, whose trip count is not known",
    ]
    assert json.loads(dry_run(model, tmp_path, "--json"))["uncounted"] == expected
    texts = [
        dry_run(model, tmp_path, "--report", tmp_path / "a.html"),
        (tmp_path / "a.html").read_text(),
        graft("inspect", tmp_path / "m.onnx").stdout,
    ]
    assert all(phrase in text for phrase in expected for text in texts)
