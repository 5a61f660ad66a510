"""Light groups, which the CPU target leaves to ONNX Runtime; and their neighbours that it takes."""

import pytest

from helpers.cpu_cases import case
from helpers.engines import assert_within_range, compile_model, engine_session, sample_files
from helpers.product import convert

LIGHT = "too little work to repay the copies"


def pair(
    first=(32, 32, 1, 1), attributes="", between="Relu(c)", size=(1, 64, 64), inputs=32, last=None
):
    """Two layers with these weights. The last is a 1x1 convolution unless it is given."""
    return case(
        (size[0], inputs, *size[1:]),
        f"c = Conv{attributes and f'<{attributes}>'}(x, w) r = {between} y = Conv(r, v)",
        w=first,
        v=last or (32, first[0], 1, 1),
    )


LEFT = {
    "pointwise": pair(),
    "batch": pair(size=(8, 20, 20)),
    "separable": pair((32, 1, 3, 3), "group=32"),
    "grouped": pair((32, 16, 3, 3), "group=2"),
    "strided": pair((32, 32, 3, 3), "strides=[2,2]"),
    "pooled": pair(between="MaxPool<kernel_shape=[2,2]>(c)"),
    "residual": pair(between="Add(c, x)"),
    "expanded": pair((128, 32, 1, 1)),
    "few_outputs": pair(last=(2, 32, 1, 1)),
    "depthwise_7x7": pair((32, 1, 7, 7), "group=32"),
}
TAKEN = {
    "small_edges": pair(size=(1, 32, 32)),
    "much_work": pair((32, 32, 5, 5)),
    "wide_window_with_few_outputs": pair(last=(2, 32, 5, 5)),
    "wide_depthwise": pair((32, 1, 13, 13), "group=32, pads=[6,6,6,6]"),
    "winograd": pair((32, 32, 3, 3)),
    "picture": pair((32, 3, 1, 1), inputs=3),
    "partial_block": pair((24, 32, 1, 1)),
    "small_groups": pair((32, 4, 3, 3), "group=8"),
    "two_filters": pair((64, 1, 3, 3), "group=32"),
    "unfused_activation": pair(between="HardSwish(c)"),
    "large_inner_map": pair((128, 32, 1, 1), size=(4, 64, 64)),
    "no_layer_at_all": case((1, 32, 64, 64), "a = Relu(x) b = Add(a, x) y = Relu(b)"),
}


def outcome(model, folder, *options):
    """The number of engines, and of the nodes that are left for being light."""
    report = compile_model(model, folder, "cpu", *options)[1]
    return len(report["engines"]), sum(LIGHT in x["reason"] for x in report["fallbacks"])


@pytest.mark.parametrize("name", LEFT)
def test_a_light_group_is_left(tmp_path, name):
    assert outcome(LEFT[name].build()[0], tmp_path, "--dry-run") == (0, 3)


@pytest.mark.parametrize("name", TAKEN)
def test_a_group_that_may_gain_is_taken(tmp_path, name):
    assert outcome(TAKEN[name].build()[0], tmp_path, "--dry-run") == (1, 0)


def test_the_remedy_takes_a_light_group(tmp_path):
    model, feeds = pair().build()
    file, report = compile_model(model, tmp_path, "cpu")
    assert "no node went into an engine" in report["warnings"]
    assert_within_range(engine_session(file)(feeds), engine_session(model)(feeds))
    assert outcome(model, tmp_path, *report["fallbacks"][0]["remedy"].split()[-2:]) == (1, 0)


def test_narrow_numbers_make_a_light_group_worth_taking(tmp_path):
    model, feeds = pair().build()
    options = "--dry-run", "--precision", "bf16", *sample_files(tmp_path, [feeds])
    assert outcome(model, tmp_path, *options) == (1, 0)
    half = convert(model, tmp_path, "--fp16")[0]
    assert outcome(half, tmp_path, "--dry-run") == (1, 0)


def test_each_group_is_judged_by_its_own_edges(tmp_path):
    """The second is light only if a fall-back reads the large map inside it."""
    heavy = "a = Conv(x, u) b = Relu(a) c = Conv(b, w) s = Atan(c) "
    light = "d = Conv(s, v) e = Relu(d) y = Conv(e, t) "
    weights = {"u": (32, 32, 3, 3), "w": (32, 32, 1, 1), "v": (256, 32, 1, 1), "t": (64, 256, 1, 1)}
    for reader, expected in ("", (2, 0)), ("z = Atan(e)", (1, 3)):
        model, _ = case((1, 32, 48, 48), heavy + light + reader, **weights).build()
        assert outcome(model, tmp_path) == expected
