"""`graft doctor` on the other platform, with real builds of ORT for it."""

import re
import shutil
import subprocess

import pytest

from helpers import cross, product
from helpers.emulated import graft, local, report, start
from helpers.product import ROOT

WHEELS = ROOT / ".deps/gpu-wheels/windows"


def libraries(done, provider):
    (found,) = (x for x in done["providers"] if x["name"] == provider)
    return {x["name"]: x for x in found["libraries"]}


def findings(done, name):
    return "\n".join("{message} {command}".format(**x) for x in done["findings"] if x["id"] == name)


def test_its_own_runtime_runs():
    done = report("doctor", "--op-library", cross.library(product.OPS))
    assert done["platform"] == ("windows-x64" if cross.WINDOWS else "linux-arm64")
    assert done["version"].startswith("1.24.")
    assert [(x["name"], x["ran"]) for x in done["providers"]] == [("cpu", True)]
    assert (done["op_libraries"][0]["loads"], done["findings"]) == (True, [])


def test_a_library_of_this_machine_is_told_apart():
    done = report("doctor", "--op-library", product.OPS, status=1)
    assert "is for linux-x64" in findings(done, "other-platform")
    errors = graft("inspect", product.SHAPES / "shapes.onnx", "--op-library", __file__, status=2)[1]
    assert "does not load" in errors


def test_a_log_on_standard_input():
    with start("doctor", "--explain", "-", stdin=subprocess.PIPE) as process:
        output, _ = process.communicate(b"\x1a\r\nLoadLibrary failed with error 126\r\n")
    assert process.returncode == 0
    assert b"error: " in output


@pytest.fixture
def layout(odd):
    """RapidOCR's tree, with the DLLs of PyPI's GPU build."""
    (lib := odd / "onnxruntime-gpu/windows-x64/lib").mkdir(parents=True)
    for file in (WHEELS / "onnxruntime/capi").glob("*.dll"):
        shutil.copy(file, lib)
    yield odd / "onnxruntime-gpu"
    shutil.rmtree(lib)


def test_the_gpu_layout_of_windows(layout, odd):
    done = report("doctor", "--ort", layout, status=1)
    assert local(done["ort"]) == layout / "windows-x64/lib/onnxruntime.dll"
    assert done["platform"] == "windows-x64"
    assert [(x["name"], x["loads"], x["ran"]) for x in done["providers"]] == [
        ("cpu", True, cross.WINDOWS),
        ("cuda", False, False),
        ("tensorrt", False, False),
    ]
    file = layout / "windows-x64/lib/onnxruntime_providers_tensorrt.dll"
    listed = re.findall(
        r"DLL Name: (\S+)", subprocess.check_output(["objdump", "-p", file], text=True)
    )
    missing = {k for k, x in libraries(done, "tensorrt").items() if x["state"] == "missing"}
    assert missing == {x for x in listed if re.match("cu|nv", x)} != set()
    assert '"nvidia-cublas==13.*"' in findings(done, "missing-library")
    assert bool(findings(done, "other-system")) != cross.WINDOWS
    assert ("no NVIDIA driver" in findings(done, "nvidia-driver")) == cross.WINDOWS


@pytest.mark.skipif(not cross.WINDOWS, reason="only Windows loads it")
def test_the_search_path_of_windows(layout, tmp_path):
    # A real DLL of NVIDIA's stands in for the others.
    (stand_in,) = (WHEELS / "nvidia").rglob("cudart64_13.dll")
    on_path, toolkit = tmp_path / "图 😀", tmp_path / "я"
    for file in on_path / "NVINFER_10.DLL", toolkit / "bin/x64/cublas64_13.dll":
        file.parent.mkdir(parents=True)
        shutil.copy(stand_in, file)
    env = {"WINEPATH": on_path, "CUDA_PATH": toolkit}
    done = report("doctor", "--ort", layout, env=env, status=1)
    needs = libraries(done, "tensorrt")
    assert needs["nvinfer_10.dll"]["state"] == "found"
    assert needs["cublas64_13.dll"]["state"] == "off-path"
    assert f'set "PATH={cross.foreign(toolkit / "bin/x64")};%PATH%"' in findings(done, "off-path")

    arguments = "run", product.SHAPES / "shapes.onnx", product.SHAPES / "pictures"
    errors = graft(*arguments, "--ort", layout, "--provider", "cuda", status=2)[1]
    assert "onnxruntime_providers_cuda.dll" in errors
    assert "graft doctor" in errors
