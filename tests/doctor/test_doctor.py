"""Each fault of a set-up, on mock libraries. Their version numbers are such that this machine has
none of them; test_packages.py has real ones."""

import json
import re
import shutil
import subprocess

import pytest

from helpers import sdks
from helpers.product import BUILD, GRAFT, OPS, ROOT, SHAPES, X86, detect, graft
from helpers.sdks import CPU_ORT, doctor, library, on_path, states

CUDA = ["libcudart.so.11.0", "libcudnn.so.7"]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sdk")
    sdks.gpu_sdk(folder / "sdk", cuda=CUDA, tensorrt=[*CUDA, "libnvinfer.so.6"])
    library(folder / "cuda/libcudart.so.11.0")
    library(folder / "cuda/libcudnn.so.7", ["libcudnn_part.so.7"])
    library(folder / "cuda/libcudnn_part.so.7")
    library(folder / "tensorrt/libnvinfer.so.6")
    sdks.nvidia_driver(folder / "driver")
    return folder


def complete(root, *first):
    return on_path(*first, root / "cuda", root / "tensorrt", root / "driver")


def test_a_cpu_build_runs():
    report = doctor(CPU_ORT, "--op-library", OPS, status=0)
    assert (report["version"], report["platform"]) == (
        "1.24.2",
        "linux-x64" if X86 else "linux-arm64",
    )
    assert report["providers"]["cpu"]["ran"]
    assert list(report["providers"]) == ["cpu"]
    assert report["op_libraries"]["libgraft_ops.so"]["loads"]
    assert "cpu: runs" in graft("doctor").stdout


def test_a_complete_set_up(root):
    report = doctor(root / "sdk", status=0, env=complete(root))
    assert [x["ran"] for x in report["providers"].values()] == [True] * 3
    assert states(report, "cuda") == dict.fromkeys([*CUDA, "libcudnn_part.so.7"], "found")
    part = report["providers"]["cuda"]["libraries"]["libcudnn_part.so.7"]
    assert (part["needed_by"], part["file"]) == (CUDA[1], str(root / "cuda/libcudnn_part.so.7"))
    assert report["drivers"][0]["devices"] == ["Mock GPU (compute capability 8.0)"]
    assert report["drivers"][0]["supports"] == "12.8"
    assert report["official"] == "CUDA 12 or 13, cuDNN 9, TensorRT 10.14"
    assert set(report["findings"]) == {"unofficial-build", "ops-on-cpu"}


def test_one_provider_that_cannot_load_is_enough_to_fail(root, tmp_path):
    library(tmp_path / "libnvinfer.so.11")
    env = on_path(tmp_path, root / "cuda", root / "driver")
    report = doctor(root / "sdk", status=1, env=env)
    assert [x["loads"] for x in report["providers"].values()] == [True, True, False]
    assert (
        f"only {tmp_path}/libnvinfer.so.11; install TensorRT 6"
        in report["findings"]["other-version"]
    )


def test_the_fix_for_libraries_in_pips_folders_works(root, tmp_path):
    site = tmp_path / "my venv/lib/python3.12/site-packages"
    shutil.copytree(root / "sdk", site / "onnxruntime/capi")
    shutil.copytree(root / "cuda", site / "nvidia/cudnn/lib")
    shutil.copytree(root / "tensorrt", site / "tensorrt_libs")
    env = on_path(root / "driver")
    done = graft("doctor", "--ort", tmp_path / "my venv", "--json", status=1, env=env)
    fixes = [x["command"] for x in json.loads(done.stdout)["findings"] if x["id"] == "off-path"]
    script = "\n".join([*fixes, f'"{GRAFT}" doctor --ort "{tmp_path}/my venv"'])
    subprocess.run(["/bin/sh", "-ec", script], env=env, check=True, capture_output=True)

    for name in ["onnxruntime-1.24.4", "onnxruntime_gpu-1.24.4"]:
        (site / f"{name}.dist-info").mkdir()
    assert "two-packages" in doctor(site, status=1)["findings"]


@pytest.mark.parametrize(
    ("tag", "inherited"), [("--disable-new-dtags", True), ("--enable-new-dtags", False)]
)
def test_it_finds_what_the_loader_finds(root, tmp_path, tag, inherited):
    sdk = shutil.copytree(root / "sdk", tmp_path / "sdk")
    shutil.copytree(root / "cuda", tmp_path / "near")
    provider = sdk / "libonnxruntime_providers_cuda.so"
    library(provider, CUDA, flags=[f"-Wl,{tag},-rpath,$ORIGIN/../near"])
    listed = subprocess.check_output(["ldd", provider], text=True)
    assert ("not found" not in listed) == inherited
    found = states(doctor(sdk, status=1), "cuda")
    assert (found[CUDA[1]], found["libcudnn_part.so.7"] == "found") == ("found", inherited)


@pytest.mark.parametrize(
    ("driver", "message"),
    [
        (
            {"version": 10020},
            "runs CUDA up to 10.2, and this ONNX Runtime needs CUDA 11; update the driver to 450",
        ),
        ({"status": 100}, "sees no GPU"),
        ({"status": 34}, "the toolkit's stub"),
        ({"status": 804}, "does not match its kernel module"),
        ({"status": 999}, "CUDA error 999"),
    ],
)
def test_a_driver_that_does_not_serve(root, tmp_path, driver, message):
    sdks.nvidia_driver(tmp_path, **driver)
    assert (
        message
        in doctor(root / "sdk", status=1, env=complete(root, tmp_path))["findings"]["nvidia-driver"]
    )


def test_an_old_gpu_and_an_old_tensorrt(tmp_path):
    needs = ["libcudart.so.13", "libnvinfer.so.10"]
    sdk = sdks.gpu_sdk(tmp_path / "sdk", version="1.27.0", cuda=needs[:1], tensorrt=needs)
    library(tmp_path / needs[0])
    (tmp_path / needs[1]).symlink_to(library(tmp_path / "libnvinfer.so.10.3.0"))
    sdks.nvidia_driver(tmp_path, version=13000, major=7)
    findings = doctor(sdk, status=1, env=on_path(tmp_path))["findings"]
    assert 'pip install "onnxruntime-gpu==1.26.*"' in findings["old-gpu"]
    assert "TensorRT 10.14, and libnvinfer.so.10.3.0 is older" in findings["old-tensorrt"]


def test_a_gpu_beside_a_cpu_build(root):
    assert (
        "onnxruntime-gpu==1.26"
        in doctor(CPU_ORT, status=0, env=complete(root))["findings"]["cpu-build"]
    )


def test_amd(tmp_path):
    hip = "libamdhip64.so.96"
    sdk = sdks.gpu_sdk(
        tmp_path / "sdk", "AMD", "1.22.2", rocm=[hip], migraphx=[hip, "libmigraphx_c.so.96"]
    )
    sdks.hip_runtime(tmp_path)
    report = doctor(sdk, status=1, env=on_path(tmp_path))
    assert [x["ran"] for x in report["providers"].values()] == [True, True, False]
    assert report["drivers"][-1]["supports"] == "6.4"
    assert "install ROCm 96" in "".join(report["findings"].values())
    sdks.hip_runtime(tmp_path, status=100)
    assert (
        "no AMD GPU is visible"
        in doctor(sdk, status=1, env=on_path(tmp_path))["findings"]["no-amd-gpu"]
    )


def test_parts_of_ort_that_do_not_belong_together(root, tmp_path):
    sdk = shutil.copytree(root / "sdk", tmp_path / "sdk")
    (sdk / "libonnxruntime_providers_shared.so").unlink()
    assert (
        "providers_shared.so is missing"
        in doctor(sdk, status=1, env=complete(root))["findings"]["no-shared-provider"]
    )
    alone = tmp_path / "alone/libonnxruntime.so"
    alone.parent.mkdir()
    shutil.copy(sdk / "libonnxruntime.so.1.24.4", alone)
    assert "providers_cuda.so is missing" in doctor(alone, status=0)["findings"]["provider-absent"]
    shutil.copy(CPU_ORT, sdk)
    assert "provider-not-built" in doctor(sdk, status=1, env=complete(root))["findings"]
    old = sdks.gpu_sdk(tmp_path / "old", version="1.12.1", cuda=[], tensorrt=[])
    assert "this is 1.12.1" in doctor(old, status=1)["findings"]["old-ort"]


def test_a_fault_that_only_loading_shows(root, tmp_path):
    library(tmp_path / "libnvinfer.so.6", source="void absent(void); void f(void) { absent(); }")
    findings = doctor(root / "sdk", status=1, env=complete(root, tmp_path))["findings"]
    assert "undefined symbol: absent" in findings["does-not-run"]


@pytest.mark.parametrize(
    ("name", "version", "finding"),
    [
        ("libstdc++.so.6", "CXXABI_9.9", "old-cxx-runtime"),
        ("libonnxruntime.so.1", "VERS_1.20.1", "other-ort"),
    ],
)
def test_an_op_library_for_another_runtime(tmp_path, name, version, finding):
    (tmp_path / "map").write_text(f"{version} {{ f; }};")
    used = library(
        tmp_path / "other" / name,
        source="void f(void) {}",
        flags=[f"-Wl,--version-script={tmp_path}/map"],
    )
    ops = library(
        tmp_path / "libops.so", [used], "void f(void); void RegisterCustomOps(void) { f(); }"
    )
    assert version in doctor(CPU_ORT, "--op-library", ops, status=1)["findings"][finding]
    assert "no-entry-point" in doctor(CPU_ORT, "--op-library", used, status=1)["findings"]


def test_damaged_files(root, tmp_path, rng):
    whole = (root / "cuda/libcudnn.so.7").read_bytes()
    damaged = tmp_path / "libcudnn.so.7"
    damaged.write_bytes(whole[:2000])
    assert (
        "cut short"
        in doctor(root / "sdk", status=1, env=complete(root, tmp_path))["findings"][
            "damaged-library"
        ]
    )
    for _ in range(60):
        changed = bytearray(whole)
        for at in [*rng.integers(16, 1500, 6), *rng.integers(-2000, 0, 20)]:
            changed[at] = rng.integers(256)
        damaged.write_bytes(changed)
        done = subprocess.run([GRAFT, "doctor", "--ort", damaged], capture_output=True, timeout=20)
        assert done.returncode == 2
    assert "not a library" in graft("doctor", "--ort", SHAPES / "names.txt", status=2).stderr
    assert "not a folder" in graft("doctor", "--search", tmp_path / "none", status=2).stderr


@pytest.mark.parametrize(
    ("message", "finding"),
    [
        ("FAIL : Failed to load shared library", "provider-not-loaded"),
        (
            "libonnxruntime_providers_shared.so: cannot open shared object file",
            "no-shared-provider",
        ),
        (
            "libonnxruntime_providers_cuda.so with error: libcublasLt.so.12: cannot open shared",
            "missing-library",
        ),
        (
            'LoadLibrary failed with error 126 "" when trying to load "C:\\x_cuda.dll"',
            "missing-dll",
        ),
        ("Failed to create CUDAExecutionProvider. Require cuDNN 9.*", "fell-back"),
        ("ImportError: libcudart.so.13: cannot open shared object file", "cuda-at-import"),
        ("ROCM execution provider is not enabled in this build.", "provider-not-built"),
        ("CUDA failure 35: CUDA driver version is insufficient for CUDA runtime", "nvidia-driver"),
        ("CUDA initialization failure with error: 35", "nvidia-driver"),
        ("HIP failure 100: hipErrorNoDevice", "no-amd-gpu"),
        ("The requested API version [24] is not available, only API versions", "old-ort"),
        ("libonnxruntime.so.1: version `VERS_1.24.2' not found", "other-ort"),
        ("libstdc++.so.6: version `CXXABI_1.3.15' not found", "old-cxx-runtime"),
        ("Failed to get symbol RegisterCustomOps with error", "no-entry-point"),
        ("mmdeploy:TRTBatchedNMS(-1) is not a registered function/op", "unregistered-op"),
        (
            "No Op registered for BatchedNMSDynamic_TRT with domain_version of 13",
            "plugin-in-default-domain",
        ),
        ("Could not find an implementation for EPContext(1) node", "no-kernel"),
        ("Unsupported model IR version: 14, max supported IR version: 13", "new-model"),
        ("Opset 27 is under development and support for this is limited", "new-model"),
        ("Plugin not found, are the plugin name, version, and namespace correct?", "no-plugin"),
        ("The engine plan file is generated on an incompatible device", "other-gpu"),
    ],
)
def test_each_known_message(message, finding):
    (found,) = json.loads(graft("doctor", "--explain", message, "--json").stdout)["findings"]
    assert found["id"] == finding


def test_a_log_from_a_file_or_a_pipe(tmp_path):
    log = "starting\r\nPlugin not found\r\n"
    (tmp_path / "log").write_text(log, "utf-16")
    assert "[no-plugin]" in graft("doctor", "--explain", tmp_path / "log").stdout
    assert "[no-plugin]" in graft("doctor", "--explain", "-", input=log).stdout
    assert "No message" in graft("doctor", "--explain", "all is well", status=1).stdout


@pytest.mark.parametrize(
    "command",
    [
        ["run", SHAPES / "shapes.onnx", SHAPES / "pictures"],
        ["bench", SHAPES / "shapes.onnx", "--runs", 1, "--no-profile"],
    ],
)
def test_a_provider_is_used_or_is_an_error(root, command):
    asked = [*command, "--ort", root / "sdk", "--provider"]
    assert (
        "appended tensorrt\nappended cuda\n" in graft(*asked, "tensorrt", env=complete(root)).stderr
    )
    assert "appended" not in graft(*asked, "cpu", env=complete(root)).stderr
    error = graft(*asked, "cuda", status=2, env=sdks.BARE).stderr
    assert "libcudart.so.11.0: cannot open" in error
    assert "graft doctor" in error
    for name in ["cuda", "tensorrt", "rocm", "migraphx"]:
        assert f"has no {name} provider" in graft(*command, "--provider", name, status=2).stderr
    error = json.loads(graft(*command, "--provider", "tpu", "--json", status=2).stdout)
    assert error["expected"] == "cpu, cuda, tensorrt, rocm, migraphx"


def test_the_cpu_provider_runs_a_model_for_tensorrt(tmp_path):
    model, pictures = tmp_path / "trt.onnx", SHAPES / "pictures"
    graft("compile", SHAPES / "shapes.onnx", "-o", model, "--target", "tensorrt-10")
    assert "TensorRT" in graft("run", model, pictures, status=2).stderr
    counts = [
        [len(x["detections"]) for x in detect(file, pictures, "--provider", "cpu")]
        for file in [model, SHAPES / "shapes.onnx"]
    ]
    assert counts[0] == counts[1]


def test_an_op_library_elsewhere_keeps_the_engine(tmp_path):
    env = {"GRAFT_OPS_LIBRARY": shutil.copy(BUILD / "lib/libgraft_ops.so", tmp_path)}
    graft("compile", SHAPES / "shapes.onnx", "-o", tmp_path / "x.onnx", "--target", "cpu", env=env)


def test_every_finding_is_documented():
    files = [*(ROOT / "src/doctor").glob("*.cpp"), ROOT / "src/runtime/messages.cpp"]
    source = "".join(x.read_text() for x in files)
    rows = re.findall(r"^\| (`.*?) \|", (ROOT / "docs/doctor.md").read_text(), re.MULTILINE)
    documented = set(re.findall(r"`([a-z-]+)`", "".join(rows)))
    named = re.findall(
        r'"([a-z-]+)", (?:Finding::|kError|kFault|kWarning|kNote|severityOf)', source
    )
    assert len(named) > 15
    assert set(named) <= documented <= set(re.findall(r'"([a-z-]+)"', source))
