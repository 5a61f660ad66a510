"""A cross build's packages, as their users meet them: `make test-install-aarch64` or `-windows`."""

import os
import shutil
import zipfile

import pytest

from helpers import cross
from helpers.installed import built, run
from helpers.product import SHAPES

if "GRAFT_PACKAGES" not in os.environ:
    collect_ignore_glob = ["*"]


@pytest.fixture(scope="session")
def home(tmp_path_factory):
    """The archive, unpacked and moved."""
    folder = tmp_path_factory.mktemp("archive")
    shutil.unpack_archive(built(f"graft-*-{cross.PLATFORM}*"), folder)
    return next(folder.iterdir()).rename(folder / "moved here é图")


@pytest.fixture(scope="session")
def wheel():
    return built("*-win_amd64.whl" if cross.WINDOWS else "*-manylinux_*_aarch64.whl")


@pytest.fixture(params=["archive", "wheel"])
def package(request, tmp_path):
    """The folder with bin/ and lib/."""
    if request.param == "archive":
        return request.getfixturevalue("home")
    with zipfile.ZipFile(request.getfixturevalue("wheel")) as files:
        files.extractall(tmp_path)
    return tmp_path / "onnx_graft"


@pytest.fixture(scope="session")
def emulate():
    def emulate(*command, env=None, **options):
        settings = cross.ENVIRONMENT | {key: cross.foreign(x) for key, x in (env or {}).items()}
        program, *arguments = command
        file = program.with_suffix(".exe") if cross.WINDOWS else program
        words = map(cross.foreign, arguments)
        return run(*cross.EMULATOR, file, *words, env=settings, timeout=900, **options)

    return emulate


@pytest.fixture
def shapes(tmp_path):
    return shutil.copytree(SHAPES, tmp_path / "shapes")
