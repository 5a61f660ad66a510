import os
from pathlib import Path

import numpy as np
import pytest

pytest.register_assert_rewrite("helpers")

from helpers.product import ROOT, SANITIZED_OPS, Host  # noqa: E402

# Each ONNX Runtime with the best SIMD target, and the newest with each lesser one and with the
# library under ASan and UBSan.
HOSTS = [
    "ort-1.17",
    "ort-1.19",
    "ort-newest",
    "ort-newest/avx2",
    "ort-newest/sse4",
    "ort-newest/baseline",
    "ort-newest/sanitized",
]


@pytest.fixture(scope="session", params=HOSTS)
def host(request):
    name, _, variant = request.param.partition("/")
    python = ROOT / ".deps" / name / "bin/python"
    if not python.exists():
        pytest.skip(f"{name} is not installed; `make test` installs it")
    if variant == "sanitized" and not SANITIZED_OPS.exists():
        pytest.skip("the sanitized library is not built; `make test` builds it")
    running = Host(python, variant)
    yield running
    running.close()


@pytest.fixture(scope="session")
def corpus():
    if not os.environ.get("GRAFT_CORPUS"):
        pytest.skip("GRAFT_CORPUS is not set")
    return Path(os.environ["GRAFT_CORPUS"]).resolve()


@pytest.fixture
def rng():
    return np.random.default_rng(0)
