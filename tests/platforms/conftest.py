import os
import subprocess

import pytest

from helpers import cross
from helpers.emulated import ODD, graft
from helpers.product import SHAPES


@pytest.fixture(scope="session", autouse=True)
def platform():
    if not cross.PLATFORM:
        pytest.skip("`make test-aarch64` and `make test-windows` run these")
    if not cross.WINDOWS:
        yield
        return
    # Wine's services would start again for each command, and keep its output open.
    with subprocess.Popen(
        ["wine", "cmd"],
        env=os.environ | cross.ENVIRONMENT,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    ) as shell:
        shell.stdout.readline()
        yield
        shell.stdin.write(b"exit\n")
        shell.stdin.close()
        shell.wait()


@pytest.fixture
def odd(tmp_path):
    (tmp_path / ODD).mkdir()
    return tmp_path / ODD


@pytest.fixture(scope="session")
def detector(platform, tmp_path_factory):
    """The demo's, converted there."""
    file = tmp_path_factory.mktemp("detector") / ODD / f"{ODD}.onnx"
    options = "--dynamic-batch", "--nms", "fused", "--conf", 0.5, "--names", SHAPES / "names.txt"
    graft("convert", SHAPES / "shapes.onnx", "-o", file, *options)
    return file
