"""`--ort`, ONNXRUNTIME_DIR and the CMake module on each way in which ONNX Runtime is shipped."""

import json
import subprocess

import pytest

from helpers.product import ROOT, X86, graft
from helpers.sdks import CPU_ORT, TOOLS

SESSION = "include/onnxruntime/core/session"
NUGET = "packages/Microsoft.ML.OnnxRuntime"
CACHE = "cache/microsoft.ml.onnxruntime.gpu"
OURS, OTHER = ("x64", "arm64") if X86 else ("arm64", "x64")
LINUX, WINDOWS = f"runtimes/linux-{OURS}/native", f"runtimes/win-{OURS}/native"
PIP = "venv/lib/python3.12/site-packages"

# The folder that the user names, that of the headers, and the library.
LAYOUTS = {
    "archive": ("sdk", "sdk/include", "sdk/lib/libonnxruntime.so"),
    "lib64": ("sdk", "sdk/include/onnxruntime", "sdk/lib64/libonnxruntime.so.1"),
    "its lib": ("sdk/lib", "sdk/include", "sdk/lib/libonnxruntime.so"),
    "the file": ("sdk/lib/libonnxruntime.so", "sdk/include", "sdk/lib/libonnxruntime.so"),
    "conda": ("my env", f"my env/{SESSION}", "my env/lib/libonnxruntime.so.1.24.2"),
    "rapidocr": (
        "onnxruntime-gpu",
        f"onnxruntime-gpu/linux/{SESSION}",
        "onnxruntime-gpu/linux/lib/libonnxruntime.so",
    ),
    "its parent": (
        ".",
        f"onnxruntime-gpu/linux/{SESSION}",
        "onnxruntime-gpu/linux/lib/libonnxruntime.so",
    ),
    "venv": ("venv", None, f"{PIP}/onnxruntime/capi/libonnxruntime.so.1.24.2"),
    "site": (PIP, None, f"{PIP}/onnxruntime/capi/libonnxruntime.so.1.24.2"),
    "package": (f"{PIP}/onnxruntime", None, f"{PIP}/onnxruntime/capi/libonnxruntime.so.1.24.2"),
    "nuget": (
        f"{NUGET}.1.24.2",
        f"{NUGET}.1.24.2/build/native/include",
        f"{NUGET}.1.24.2/{LINUX}/libonnxruntime.so",
    ),
    "nuget gpu": (
        f"{NUGET}.Gpu.1.24.2",
        f"{NUGET}.Gpu.Linux.1.24.2/buildTransitive/native/include",
        f"{NUGET}.Gpu.Linux.1.24.2/{LINUX}/libonnxruntime.so",
    ),
    "nuget cache": (
        f"{CACHE}/1.24.2",
        f"{CACHE}.linux/1.24.2/buildTransitive/native/include",
        f"{CACHE}.linux/1.24.2/{LINUX}/libonnxruntime.so",
    ),
    "windows archive": ("sdk", "sdk/include", "sdk/lib/onnxruntime.dll"),
    "windows conda": ("env", f"env/Library/{SESSION}", "env/Library/bin/onnxruntime.dll"),
    "windows rapidocr": (
        "onnxruntime-gpu",
        f"onnxruntime-gpu/windows-x64/{SESSION}",
        "onnxruntime-gpu/windows-x64/lib/onnxruntime.dll",
    ),
    "windows venv": ("venv", None, "venv/Lib/site-packages/onnxruntime/capi/onnxruntime.dll"),
    "windows nuget": (
        f"{NUGET}.Gpu.1.24.2",
        f"{NUGET}.Gpu.Windows.1.24.2/buildTransitive/native/include",
        f"{NUGET}.Gpu.Windows.1.24.2/{WINDOWS}/onnxruntime.dll",
    ),
}


def add_headers(folder):
    folder.mkdir(parents=True)
    (folder / "onnxruntime_c_api.h").write_text("#define ORT_API_VERSION 24\n")
    return folder


def add_library(file):
    file.parent.mkdir(parents=True, exist_ok=True)
    # Unlike conda's, the wheel's library needs nothing beside it.
    file.symlink_to(next(ROOT.glob(".deps/ort-newest/lib/*/*/onnxruntime/capi/libonnxruntime.so*")))
    return file


def configure(folder, *options, env=None):
    (folder / "CMakeLists.txt").write_text(f"""cmake_minimum_required(VERSION 3.25)
        project(user NONE)
        list(APPEND CMAKE_MODULE_PATH "{ROOT}/cmake")
        find_package(OnnxRuntime 1.17 REQUIRED)
        file(REAL_PATH "${{OnnxRuntime_INCLUDE_DIR}}" headers)
        file(WRITE found "${{OnnxRuntime_LIBRARY}}\\n${{headers}}")""")
    command = [
        TOOLS / "cmake",
        "-GNinja",
        f"-DCMAKE_MAKE_PROGRAM={TOOLS}/ninja",
        "-Bbuild",
        *options,
    ]
    done = subprocess.run(command, cwd=folder, env=env or {}, capture_output=True, text=True)
    return (folder / "found").read_text().splitlines() if done.returncode == 0 else done.stderr


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout(tmp_path, layout):
    named, headers, file = (x and tmp_path / x for x in LAYOUTS[layout])
    add_library(file)
    other = add_headers(tmp_path / "other/include")
    options = [f"-DCMAKE_PREFIX_PATH={other.parent}"]
    options += ["-DCMAKE_SYSTEM_NAME=Windows"] if file.suffix == ".dll" else []
    expected = [str(file), str(add_headers(headers) if headers else other)]
    assert configure(tmp_path, f"-DONNXRUNTIME_DIR={named}", *options) == expected
    env = {"ONNXRUNTIME_DIR": str(named)}
    assert configure(tmp_path, "--fresh", *options, env=env) == expected

    def found(*options, **more):
        status = 1 if file.suffix == ".dll" else 0  # that one is a Linux library under a DLL's name
        return json.loads(graft("doctor", "--json", *options, status=status, **more).stdout)["ort"]

    assert found("--ort", named) == found(env=env) == str(file)


def test_a_tree_for_both_systems_gives_this_one(tmp_path):
    add_library(tmp_path / "windows-x64/lib/onnxruntime.dll")
    add_library(tmp_path / f"runtimes/linux-{OTHER}/native/libonnxruntime.so")
    file = add_library(tmp_path / f"{LINUX}/libonnxruntime.so")
    assert json.loads(graft("doctor", "--ort", tmp_path, "--json").stdout)["ort"] == str(file)


def test_a_wrong_or_old_folder_is_not_passed_over(tmp_path):
    prefix = f"-DCMAKE_PREFIX_PATH={CPU_ORT.parents[1]}"
    assert configure(tmp_path, prefix)[0] == str(CPU_ORT)
    assert "Set ONNXRUNTIME_DIR" in configure(
        tmp_path, prefix, f"-DONNXRUNTIME_DIR={tmp_path}/none"
    )
    add_library(tmp_path / "old/lib/libonnxruntime.so.1.12.1")
    assert "1.12.1" in configure(tmp_path, prefix, f"-DONNXRUNTIME_DIR={tmp_path}/old")
    assert "no ONNX Runtime at" in graft("doctor", "--ort", tmp_path / "none", status=2).stderr
