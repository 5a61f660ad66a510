"""These tests need Paddle, which has an environment of its own: see `make test`."""

import importlib.util
import os

import pytest

from helpers.product import ROOT, Host

os.environ.setdefault("GLOG_minloglevel", "2")
# On several threads, Paddle reads a view while an in-place op writes it.
os.environ.setdefault("FLAGS_new_executor_sequential_run", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")

# Without Paddle, this folder would pass for a package of that name.
if getattr(importlib.util.find_spec("paddle"), "origin", None) is None:
    collect_ignore_glob = ["*"]
else:
    pytest.register_assert_rewrite("harness")


@pytest.fixture(scope="session")
def oldest():
    """The oldest ONNX Runtime that a converted model must run in."""
    python = ROOT / ".deps/ort-1.17/bin/python"
    if not python.exists():
        pytest.skip("ort-1.17 is not installed; `make test` installs it")
    running = Host(python, "")
    yield running
    running.close()
