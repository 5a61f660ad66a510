"""Every converter against Paddle. The cases are in cases/, a file for each group of families."""

import re
from collections import Counter

import pytest

from cases import CASES
from harness import check
from helpers.product import ROOT


def named(cases):
    seen = Counter()
    for case in cases:
        seen[case.op] += 1
        yield pytest.param(case, id=f"{case.op.removeprefix('pd_op.')}-{seen[case.op]}")


@pytest.mark.parametrize("case", list(named(CASES)))
def test_agrees_with_paddle(case, tmp_path, oldest):
    check(case, tmp_path, oldest)


def test_every_converter_has_a_case():
    """The table is generated from the registry, and another test holds it to that."""
    table = (ROOT / "docs/paddle-ops.md").read_text().split("## Ops of Paddle 1 and 2")[0]
    rows = re.findall(r"^\| (`.*`) \| (.+?) \|", table, re.M)
    converted = {x for ops, form in rows if form != "Refused" for x in re.findall("`(.*?)`", ops)}
    # Paddle's Python writes neither; read_test.cpp has them.
    unwritten = {"pd_op.feed", "builtin.slice"}
    assert len(converted) > 200
    assert converted - unwritten == {case.op for case in CASES}
