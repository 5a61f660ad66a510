"""libgraft_ops with its CUDA and HIP kernels, on a machine that need not have a GPU."""

import re
import subprocess

import pytest

from helpers.cases import MAKERS, cases
from helpers.product import BUILD

pytestmark = pytest.mark.gpu_build

LIBRARY = BUILD / "gpu/lib/libgraft_ops.so"


@pytest.mark.parametrize("host", ["ort-1.17", "ort-newest"], indirect=True)
def test_it_runs_on_the_cpu(host):
    for name in MAKERS:
        for case in cases(name, 4):
            case.check(host.run(case.model(), case.feeds, [LIBRARY]))


def test_it_has_code_for_each_gpu_and_needs_no_cuda():
    data = LIBRARY.read_bytes()
    assert all(x in data for x in [b".nv_fatbin", b"amdhsa--gfx906", b"amdhsa--gfx90a"])
    needed = re.findall(
        r"NEEDED.*\[(lib\w+|ld)", subprocess.check_output(["readelf", "-d", LIBRARY], text=True)
    )
    assert set(needed) <= {"libamdhip64", "libc", "libdl", "libm", "libpthread", "librt", "ld"}
    exported = subprocess.check_output(["nm", "-D", "--defined-only", LIBRARY], text=True)
    assert exported.split()[2::3] == ["RegisterCustomOps"]


def test_each_op_is_registered_for_each_provider_in_both_types():
    listed = {}
    for line in subprocess.check_output([BUILD / "gpu/bin/graft_list_ops"], text=True).splitlines():
        provider, op = line.split(" ", 1)
        listed.setdefault(provider.removesuffix("ExecutionProvider"), []).append(op)
    assert listed["CUDA"] == listed["ROCM"]
    assert [x.replace("@host", "") for x in listed["CUDA"]] == listed["CPU"]
    assert "ai.graft::NonMaxSuppression 10 10 7@host 1@host 1@host" in listed["CUDA"]
    types = {}
    for name, first, *_ in map(str.split, listed["CUDA"]):
        types.setdefault(name, set()).add(first)
    assert all(x >= {"1", "10"} for x in types.values())
