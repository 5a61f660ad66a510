"""Installations of ONNX Runtime and GPU libraries, made of empty libraries with real names."""

import json
import os
import shutil
import subprocess

from helpers.product import BUILD, ROOT, TOOLCHAIN, graft

CPU_ORT = ROOT / ".deps/build/lib/libonnxruntime.so"
TOOLS = ROOT / ".deps/build/bin"
# Nothing of this machine's own Pythons, toolkits or GPUs but what the loader's cache has.
BARE = {"PATH": "/nowhere", "CUDA_VISIBLE_DEVICES": "", "REAL_ORT": str(CPU_ORT)}

DRIVER = """
#include <string.h>
int {0}Init(unsigned flags) {{ return {status}; }}
int {0}DriverGetVersion(int* version) {{ *version = {version}; return 0; }}
int {0}{count}(int* count) {{ *count = 1; return 0; }}
int {0}DeviceGet(int* device, int number) {{ *device = number; return 0; }}
int {0}DeviceGetName(char* name, int size, int device) {{ strcpy(name, "Mock GPU"); return 0; }}
int {0}DeviceComputeCapability(int* a, int* b, int device) {{ *a = {major}; *b = 0; return 0; }}
"""


def library(path, needs=(), source="", flags=()):
    """`needs` are names, or paths of libraries whose symbols it uses."""
    path.parent.mkdir(parents=True, exist_ok=True)
    stubs = path.parent / ".stubs"
    files = [library(stubs / x) if isinstance(x, str) else x for x in needs]
    command = [f"{TOOLCHAIN}-gcc", "-shared", "-fPIC", "-o", path]
    command += [f"-Wl,--no-as-needed,-soname,{path.name}", *flags, *files, "-x", "c", "-"]
    subprocess.run(command, input=source.encode(), check=True)
    shutil.rmtree(stubs, ignore_errors=True)
    # conda's compiler adds its own folder, which has the real ORT.
    if not any("rpath" in flag for flag in flags):
        subprocess.run([TOOLS / "patchelf", "--remove-rpath", path], check=True)
    return path


def nvidia_driver(folder, version=12080, status=0, major=8):
    source = DRIVER.format("cu", count="DeviceGetCount", **locals())
    return library(folder / "libcuda.so.1", source=source)


def hip_runtime(folder, status=0):
    source = DRIVER.format("hip", count="GetDeviceCount", status=status, version=60443482, major=9)
    return library(folder / "libamdhip64.so.96", source=source)


def gpu_sdk(folder, vendor="NVIDIA", version="1.24.4", **providers):
    """It runs, on the CPU. `providers` gives what each needs."""
    folder.mkdir(parents=True)
    shutil.copy(BUILD / f"lib/libfake_ort_{vendor}.so", folder / f"libonnxruntime.so.{version}")
    for name, needs in {"shared": [], **providers}.items():
        library(folder / f"libonnxruntime_providers_{name}.so", needs)
    return folder


def on_path(*folders):
    return BARE | {"LD_LIBRARY_PATH": os.pathsep.join(map(str, folders))}


def doctor(ort, *options, status, env=BARE):
    """The report, with providers and their libraries by name, and findings by id."""
    report = json.loads(
        graft("doctor", "--ort", ort, "--json", *options, status=status, env=env).stdout
    )
    assert report["ok"] == (status == 0)
    for key in ["providers", "op_libraries"]:
        report[key] = {
            x["name"]: x | {"libraries": {y["name"]: y for y in x["libraries"]}}
            for x in report[key]
        }
    findings = {}
    for finding in report["findings"]:
        findings[finding["id"]] = findings.get(finding["id"], "") + "{message} {command}\n".format(
            **finding
        )
    return report | {"findings": findings}


def states(report, provider):
    return {name: x["state"] for name, x in report["providers"][provider]["libraries"].items()}
