"""onnxruntime-gpu and NVIDIA's libraries from PyPI. ldd and objdump are the oracles."""

import re
import subprocess

import pytest

from helpers import sdks
from helpers.product import ROOT, SHAPES, graft
from helpers.sdks import doctor, on_path, states

pytestmark = pytest.mark.gpu_build

WHEELS = ROOT / ".deps/gpu-wheels"
CUDA_13 = WHEELS / "cuda13/nvidia/cu13/lib"


@pytest.mark.parametrize("wheel", ["cuda12", "cuda13"])
@pytest.mark.parametrize("env", [sdks.BARE, on_path(CUDA_13)])
def test_it_finds_what_the_loader_finds(wheel, env):
    report = doctor(WHEELS / wheel, status=1, env=env)
    assert report["providers"]["cpu"]["ran"]
    for provider in [report["providers"]["cuda"], report["providers"]["tensorrt"]]:
        listed = subprocess.check_output(["/usr/bin/ldd", provider["file"]], text=True, env=env)
        expected = dict(re.findall(r"(lib(?:cu|nv)\S+) => (not found|\S+)", listed))
        assert len(expected) >= 5
        found = {
            k: x["file"] if x["state"] == "found" else "not found"
            for k, x in provider["libraries"].items()
        }
        assert {name: found[name] for name in expected} == expected


def test_libraries_that_are_present_and_absent(tmp_path):
    sdks.nvidia_driver(tmp_path, version=13000)
    report = doctor(WHEELS / "cuda13", "--search", CUDA_13, tmp_path, status=1)
    assert report["version"] == "1.32.0"
    assert report["providers"]["cuda"]["loads"]
    assert states(report, "cuda")["libcublasLt.so.13"] == "found"
    assert report["providers"]["cuda"]["libraries"]["libcudnn.so.9"]["optional"]
    assert states(report, "tensorrt")["libnvinfer.so.10"] == "missing"
    assert 'pip install "tensorrt-cu13-libs==10.*"' in report["findings"]["missing-library"]


def test_libraries_of_the_wrong_major():
    report = doctor(WHEELS / "cuda12", status=1, env=on_path(CUDA_13))
    assert states(report, "cuda")["libcublas.so.12"] == "other-version"
    fix = report["findings"]["other-version"]
    assert "pip install nvidia-cublas-cu12 nvidia-cufft-cu12 nvidia-cuda-runtime-cu12" in fix
    assert 'for CUDA 13: pip install "onnxruntime-gpu==1.32.*"' in fix


@pytest.mark.parametrize(
    ("wheel", "cause"), [("cuda12", "libcublasLt.so.12"), ("cuda13", "libcuda.so.1")]
)
def test_run_names_the_library_that_is_missing(wheel, cause):
    command = ["run", SHAPES / "shapes.onnx", SHAPES / "pictures", "--ort", WHEELS / wheel]
    graft(*command)
    error = graft(*command, "--provider", "cuda", status=2, env=on_path(CUDA_13)).stderr
    assert f"{cause}: cannot open" in error


def test_the_windows_wheel(tmp_path):
    report = doctor(WHEELS / "windows", status=1)
    assert (report["version"], report["platform"]) == ("1.32.0", "windows-x64")
    provider = report["providers"]["tensorrt"]
    listed = subprocess.check_output(["objdump", "-p", provider["file"]], text=True)
    names = {
        x
        for x in re.findall(r"DLL Name: (\S+)", listed)
        if not re.match("api-|KERNEL|MSVC|VCRUN", x)
    }
    assert {k for k, x in provider["libraries"].items() if x["state"] != "not-checked"} == names
    assert '"nvidia-cublas==13.*"' in report["findings"]["missing-library"]

    # A real DLL of NVIDIA's stands in for the others.
    (stand_in,) = (WHEELS / "windows/nvidia").rglob("cudart64_13.dll")
    for name in ["cublas64_13", "CUBLASLT64_13", "cudnn64_9", "nvinfer_10", "nvonnxparser_8"]:
        (tmp_path / f"{name}.dll").symlink_to(stand_in)
    report = doctor(WHEELS / "windows", "--search", tmp_path, status=1)
    assert states(report, "tensorrt")["nvonnxparser_10.dll"] == "other-version"
    (tmp_path / "nvonnxparser_10.dll").symlink_to(stand_in)
    doctor(WHEELS / "windows", "--search", tmp_path, status=0)
    error = graft("bench", SHAPES / "shapes.onnx", "--ort", WHEELS / "windows", status=2).stderr
    assert "for another operating system" in error
