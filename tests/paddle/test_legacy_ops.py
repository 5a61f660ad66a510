"""Every legacy op against Paddle: the cases of Paddle 3 that have a legacy form, and others."""

import re

import onnx
import pytest

from cases import CASES
from cases.legacy import cases
from harness import assert_agree
from helpers.product import ROOT, convert, session
from legacy_harness import builds, ops_in, saved
from test_ops import named


def has_twin(case):
    """Paddle 2 had no promotion of types."""
    floats = {x.dtype for x in case.arguments if x.dtype.startswith("float")}
    return not (case.edit or case.reference) and len(floats) < 2


SHARED = [(x, ops) for x in CASES if has_twin(x) and (ops := builds(x))]


@pytest.mark.parametrize("case", list(named([x for x, _ in SHARED] + cases.all)))
def test_agrees_with_paddle(case, tmp_path):
    desc, feeds, expected = saved(case, tmp_path)
    if case.op.startswith("legacy."):
        assert case.op.removeprefix("legacy.") in {op.type for op in ops_in(desc)}
    file, report = convert(tmp_path, tmp_path, "--no-verify")
    onnx.checker.check_model(file, full_check=True)
    assert [x["name"] for x in report["inputs"]] == list(feeds[0])
    run = session(file, with_ops=False)
    for size, name in enumerate(["min", "opt", "max"]):
        assert_agree(run(*feeds[size].values()), expected[size], case.tolerance, f"at {name}")


def test_every_rule_has_a_case():
    table = (ROOT / "docs/paddle-ops.md").read_text().split("## Ops of Paddle 1 and 2")[1]
    listed = set(re.findall("`(.*?)`", table))
    tested = {x.op.removeprefix("legacy.") for x in cases.all}.union(*(ops for _, ops in SHARED))
    assert len(listed) > 200
    assert listed - tested == {"feed", "fetch"}
