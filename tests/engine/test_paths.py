"""The files of the engine, under names that no single code page of Windows can spell."""

import shutil

import numpy as np
import onnx
import pytest

from helpers import cross
from helpers.engines import ENGINE, compile_model, engine_session, shape_flag, steps_of
from helpers.mock_gpu import MockHost, mock_sdk
from helpers.models import parse
from helpers.product import OPS, HostError

NAME = "größe модель 模型 🙂"
MODEL = parse("g (float[n,4] x) => (float[n,4] y) { a = Neg(x) b = Abs(a) y = Sqrt(b) }")
FEEDS, EXPECTED = {"x": np.float32([[1, -4, 9, 0]])}, [[[1, 2, 3, 0]]]
OPTIONS = "--min-subgraph-size", 1, *shape_flag("x", (1, 4), (2, 4), (9, 4))
CACHED = ["engines", "lock", "timings"]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / NAME).mkdir()
    return tmp_path / NAME


@pytest.fixture(scope="module")
def for_cpu(tmp_path_factory):
    return compile_model(MODEL, tmp_path_factory.mktemp("cpu"), "cpu", *OPTIONS)[0]


@pytest.fixture(scope="module")
def for_tensorrt(tmp_path_factory):
    return compile_model(MODEL, tmp_path_factory.mktemp("tensorrt"), "tensorrt-10", *OPTIONS)[0]


@pytest.fixture(scope="module")
def events_of(tmp_path_factory, for_tensorrt):
    """Of a run in the mock, which opens its files with narrow names, as ORT's provider does."""
    sdk = mock_sdk(tmp_path_factory.mktemp("mock") / "sdk")

    def run(**variables):
        with MockHost(sdk, None, variables=variables) as host:
            np.testing.assert_equal(host.run(onnx.load(for_tensorrt), FEEDS), EXPECTED)
        return host.events

    return run


def files_in(folder):
    return sorted(x.name for x in folder.rglob("*") if x.is_file())


def test_the_model_and_the_profile(for_cpu, folder, monkeypatch):
    # ORT 1.24 for Windows itself refuses a model whose last name is outside the code page.
    file = folder / ("größe.onnx" if cross.WINDOWS else f"{NAME}.onnx")
    shutil.copy(for_cpu, file)
    np.testing.assert_equal(engine_session(file)(FEEDS), EXPECTED)
    assert "element-wise" in steps_of(file, FEEDS, folder)
    assert b"\r" not in (folder / "profile.tsv").read_bytes()
    monkeypatch.setenv("GRAFT_ENGINE_PROFILE", cross.foreign(folder / f"{NAME}.tsv"))
    engine_session(file)(FEEDS)
    assert (folder / f"{NAME}.tsv").exists()
    with pytest.raises(Exception, match=f"{NAME}.missing.p cannot be written"):
        engine_session(file, profile=folder / "missing/p")


def test_the_engine_loads_the_op_library_beside_it(for_tensorrt, folder):
    engine = shutil.copy(cross.library(ENGINE), folder)
    beside = folder / cross.library(OPS).name
    beside.write_text("no library")
    with pytest.raises(Exception, match="graft_ops"):
        engine_session(for_tensorrt, libraries=[folder / engine])
    shutil.copy(cross.library(OPS), beside)
    run = engine_session(for_tensorrt, libraries=[folder / engine])
    np.testing.assert_equal(run(FEEDS), EXPECTED)


@pytest.mark.parametrize("name", [NAME, "größe"])
def test_the_cache(events_of, tmp_path, name):
    assert "built" in events_of(GRAFT_ENGINE_CACHE=tmp_path / name)
    assert "loaded" in events_of(GRAFT_ENGINE_CACHE=tmp_path / name)
    assert [x.name for x in tmp_path.iterdir()] == [name]
    assert files_in(tmp_path) == CACHED


def test_the_default_cache(events_of, folder):
    events_of(**{"LOCALAPPDATA" if cross.WINDOWS else "XDG_CACHE_HOME": folder})
    assert files_in(folder / "graft") == CACHED


def test_a_cache_that_cannot_be_made_is_named(events_of, folder):
    (folder / "file").touch()
    with pytest.raises(HostError, match=f"{NAME}.file.* cannot be made"):
        events_of(GRAFT_ENGINE_CACHE=folder / "file")


@pytest.mark.skipif(not cross.WINDOWS, reason="only Windows has network paths")
def test_a_cache_on_a_network_path(events_of, tmp_path):
    """Wine finds a server's shares in this folder of its prefix."""
    server = cross.WINE_PREFIX / "dosdevices/unc/graft-tests"
    server.parent.mkdir(exist_ok=True)
    server.unlink(missing_ok=True)
    server.symlink_to(tmp_path)
    (tmp_path / "share").mkdir()
    for event in "built", "loaded":
        assert event in events_of(GRAFT_ENGINE_CACHE=r"\\graft-tests\share\cache")
    assert files_in(tmp_path / "share/cache") == CACHED
    server.unlink()
