"""The library as a guest in other people's processes."""

import itertools
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from helpers import cross
from helpers.engines import ENGINE
from helpers.models import one_op
from helpers.product import BUILD, OPS, TOOLCHAIN, HostError


def binutil(name, *arguments):
    if cross.PLATFORM:
        name = f"{'x86_64-w64-mingw32' if cross.WINDOWS else 'aarch64-linux-gnu'}-{name}"
    tool = Path(f"{TOOLCHAIN}-{name}")
    return subprocess.check_output([tool if tool.exists() else name, *arguments], text=True)


@pytest.mark.parametrize("library", map(cross.library, [OPS, ENGINE]), ids=["ops", "engine"])
def test_exports_one_symbol_and_needs_only_the_c_library(library):
    if cross.WINDOWS:
        headers = binutil("objdump", "-p", library)
        exports = headers.partition("[Ordinal/Name Pointer] Table")[2].partition("\n\n")[0]
        assert re.findall(r"\] (\S+)", exports) == ["RegisterCustomOps"]
        assert set(re.findall(r"DLL Name: (\S+)", headers)) == {"KERNEL32.dll", "msvcrt.dll"}
        return
    assert binutil("nm", "-D", "--defined-only", library).split()[2::3] == ["RegisterCustomOps"]
    needed = re.findall(r"NEEDED.*\[(lib\w+|ld)", binutil("readelf", "-d", library))
    assert set(needed) <= {"libc", "libdl", "libm", "libpthread", "ld"}


@pytest.mark.native
def test_a_library_from_the_kit_works_beside_ours_registered_twice(host, rng):
    feeds = {"x": rng.random((5, 7), np.float32), "weights": rng.random(5, np.float32)}
    model = one_op("Scale", "example", feeds, [np.float32], factor=2)
    libraries = [OPS, BUILD / "lib/libexample_op.so", OPS]
    np.testing.assert_array_equal(
        host.run(model, feeds, libraries)[0], feeds["x"] * feeds["weights"][:, None] * 2
    )
    with pytest.raises(
        HostError, match=r"Scale: the input 'weights' has the shape \[7\]; expected \[5\]"
    ):
        host.run(model, feeds | {"weights": feeds["x"][0]}, libraries)


@pytest.mark.native
@pytest.mark.parametrize(
    "order", list(itertools.permutations(["ops", "import onnx", "import torch"]))[::2]
)
def test_any_import_order(order):
    register = "import onnxruntime as o; s = o.SessionOptions(); s.register_custom_ops_library(ops)"
    lines = [f"import sys; ops, model = {str(OPS)!r}, sys.stdin.buffer.read()"]
    lines += [register if step == "ops" else step for step in order]
    lines += ["feeds = {'head': torch.ones(1, 1, 5).numpy()}"]
    lines += ["print(o.InferenceSession(model, s).run(None, feeds)[0].sum())"]
    model = one_op("DetectionNMS", "ai.graft", {"head": np.float32(0)}, [np.float32])
    output = subprocess.check_output(
        [sys.executable, "-c", "\n".join(lines)], input=model.SerializeToString()
    )
    assert float(output) == 0.5 + 0.5 + 1.5 + 1.5 + 1
