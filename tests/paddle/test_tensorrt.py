"""Each op's cases through the compiler for TensorRT 10, with the engines on the CPU provider."""

import dataclasses
import os
import re

import paddle
import pytest

from cases import CASES
from harness import assert_agree, f32, saved
from helpers.engines import compile_model, engine_session, rejected_by_tensorrt_rtx, sample_files
from helpers.product import ROOT

TABLE = ROOT / "docs/paddle-tensorrt.md"
HEAD = "| Op | Cases in an engine | Why nodes of the others fall back |\n|---|---|---|\n"
# These are the partitioner's, and say nothing of what TensorRT has.
FOLLOWING = ("its group ", "it makes a constant", "no output depends")


def with_work(function):
    """A further result keeps the group from being one that only moves data."""
    return function and (lambda more, *rest: (function(*rest), paddle.tanh(more)))


def reasons_for(case, folder):
    folder.mkdir()
    if not case.edit:
        changes = {"function": with_work(case.function), "reference": with_work(case.reference)}
        case = dataclasses.replace(case, arguments=(f32(2), *case.arguments), **changes)
    built, expected = saved(case, folder, ["open"])
    options = "--min-subgraph-size", 1, "--no-verify", "--export-dir", folder
    file, report = compile_model(
        folder, folder, "tensorrt-10", *options, *sample_files(folder, built.feeds)
    )
    run = engine_session(file)
    for feeds, outputs in zip(built.feeds, expected, strict=True):
        assert_agree(run(feeds), outputs, case.tolerance, folder.name)
    assert not rejected_by_tensorrt_rtx(folder, report)
    own = [x["reason"] for x in report["fallbacks"] if not x["reason"].startswith(FOLLOWING)]
    assert own or not any(x["reason"].startswith("its group ") for x in report["fallbacks"])
    return set(own)


def rows():
    return dict(re.findall(r"^\| `(\S+)` \| (.*) \|$", TABLE.read_text(), re.M))


@pytest.mark.parametrize("op", sorted({x.op for x in CASES}))
def test_lands_in_an_engine_or_has_a_reason(tmp_path, op):
    found = [reasons_for(x, tmp_path / str(i)) for i, x in enumerate(CASES) if x.op == op]
    reasons = "; ".join(sorted(set().union(*found)))
    row = f"{found.count(set())} of {len(found)} | {reasons}" if reasons else None
    if os.environ.get("GRAFT_WRITE_TABLES"):
        table = "".join(
            f"| `{key}` | {x} |\n" for key, x in sorted((rows() | {op: row}).items()) if x
        )
        TABLE.write_text(
            re.sub(r"(?s)(?<=`make tables` -->\n).*(?=<!-- end)", HEAD + table, TABLE.read_text())
        )
    assert rows().get(op) == row, "run `make tables`"
