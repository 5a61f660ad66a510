import json
import os
import subprocess
import sys

import onnx
import pytest

from helpers.product import ROOT, graft

TOOLS = ROOT / ".deps/build/bin"


def make(folder, *words):
    """With the provisioned CMake and compiler, for a machine that has no others."""
    env = os.environ | {"PATH": f"{os.environ['PATH']}:{TOOLS}"}
    done = subprocess.run(
        ["make", f"PYTHON={sys.executable}", *words],
        cwd=folder,
        env=env,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def test_the_project_works_as_it_is_written(tmp_path):
    folder = tmp_path / "my ops/soft-gate"
    assert (
        json.loads(graft("new-op", folder, "--json").stdout)["op"] == "custom.soft_gate::SoftGate"
    )
    texts = [x.read_text() for x in folder.rglob("*") if x.is_file()]
    assert not any(
        word in text for text in texts for word in ["TemplateOp", "template_op", str(ROOT)]
    )
    output = make(folder, "test", "bench", "model", "export")
    assert "Ran 4 tests" in output
    assert "skipped" not in output
    assert "ms  standard ops" in output
    for name in ["soft_gate.onnx", "soft_gate_torch.onnx"]:
        assert onnx.load(folder / name).graph.node[-1].op_type == "SoftGate"
    graft("doctor", "--op-library", folder / "build/libsoft_gate.so")


@pytest.mark.gpu_build
@pytest.mark.parametrize(("device", "section"), [("cuda", b".nv_fatbin"), ("hip", b".hip_fatbin")])
def test_it_builds_for_a_gpu_and_still_runs_on_the_cpu(tmp_path, device, section):
    graft("new-op", tmp_path / "Gate")
    make(
        tmp_path / "Gate",
        "test",
        f"DEVICES=cpu;{device}",
        "CMAKE_OPTIONS=-DCMAKE_CUDA_ARCHITECTURES=80",
    )
    assert section in (tmp_path / "Gate/build/libgate.so").read_bytes()


@pytest.mark.parametrize(
    ("name", "op"), [("RoIPool2d/", "ro_ipool2d::RoIPool2d"), ("a_b", "a_b::AB")]
)
def test_names(tmp_path, name, op):
    (tmp_path / name).mkdir()
    assert f"custom.{op}." in graft("new-op", name, cwd=tmp_path).stdout


def test_refusals_leave_everything_as_it_was(tmp_path):
    for name in ["2d", "a b", "größe", "a.b", "x" * 65]:
        assert "cannot be named" in graft("new-op", name, cwd=tmp_path, status=2).stderr
    (tmp_path / "Mine").mkdir()
    (tmp_path / "Mine/Makefile").write_text("mine")
    assert "exists already" in graft("new-op", "Mine", cwd=tmp_path, status=2).stderr
    assert [x.name for x in tmp_path.rglob("*")] == ["Mine", "Makefile"]
    assert (tmp_path / "Mine/Makefile").read_text() == "mine"
