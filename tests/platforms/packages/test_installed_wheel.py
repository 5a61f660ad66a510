import json
import textwrap

import pytest

from helpers import cross
from helpers.emulated import assert_finds_all, local
from helpers.installed import PICTURES, assert_finds_the_shapes, json_lines
from helpers.product import ROOT

BASE = ROOT / f".deps/python-{cross.PLATFORM}"


@pytest.fixture(scope="module")
def scripts(emulate, wheel, tmp_path_factory):
    """The programs' folder of a virtual environment, into which the platform's pip installed."""
    folder = tmp_path_factory.mktemp("environment") / "é图"
    python = BASE / ("python" if cross.WINDOWS else "bin/python3")
    emulate(python, "-m", "venv", "--without-pip", folder)
    scripts = folder / ("Scripts" if cross.WINDOWS else "bin")
    if cross.WINDOWS:  # Wine 8 aborts when the module `platform` asks WMI
        (folder / "Lib/site-packages/wine.pth").write_text("import sys; sys.modules['_wmi'] = None")
    pip = next(BASE.rglob("ensurepip/_bundled/pip-*.whl")) / "pip"
    wheels = wheel, *(ROOT / f".deps/wheels-{cross.PLATFORM}").iterdir()
    options = "--isolated", "--no-index", "--no-deps", "--no-compile", "--disable-pip-version-check"
    emulate(scripts / "python", pip, "install", *options, *wheels)
    return scripts


@pytest.fixture
def python(emulate, scripts, shapes):
    """Runs code in a copy of the examples, and returns what that leaves in `result`."""

    def python(code):
        text = f"import json, onnx_graft\n{textwrap.dedent(code)}\nprint(json.dumps(result))"
        (shapes / "script.py").write_text(text)
        return json.loads(emulate(scripts / "python", "script.py", cwd=shapes).stdout)

    return python


def test_it_converts_compiles_and_detects(python, shapes):
    (shapes / "pictures/scene1.jpg").rename(shapes / "é я 图.jpg")
    engines, found, session = python("""
        import numpy as np, onnxruntime

        onnx_graft.convert("shapes.onnx", "图/det.onnx", nms="fused", conf=0.5, names="names.txt")
        report = onnx_graft.compile("图/det.onnx", "图/fast.onnx")
        (one,) = onnx_graft.Detector("图/fast.onnx")("é я 图.jpg")
        session = onnxruntime.InferenceSession("图/fast.onnx", onnx_graft.session_options())
        (rows,) = session.run(None, {"images": np.zeros((1, 3, 192, 192), np.float32)})
        result = len(report.engines), [(x.name, x.box) for x in one.detections], rows.shape
    """)
    assert engines == 1
    assert_finds_the_shapes("scene1.jpg", found)
    assert session == [1, 300, 6]
    assert (shapes / "图/fast.onnx").is_file()


def test_errors_keep_their_type_and_text(python):
    missing, passed_through = python("""
        result = []
        try:
            onnx_graft.Detector("no é图.onnx")
        except onnx_graft.BadInputError as error:
            result.append(str(error))
        try:
            onnx_graft.eval("shapes.onnx", data="labels.json", progress=lambda *_: 1 / 0)
        except ZeroDivisionError:
            result.append(True)
    """)
    assert "no é图.onnx" in missing
    assert passed_through


@pytest.mark.skipif(not cross.WINDOWS, reason="under qemu-user, Python cannot exec an Arm program")
def test_the_entry_point_runs_the_command_on_the_installed_ort(emulate, scripts, detector):
    command = scripts / "graft"
    (report,) = json_lines(emulate(command, "doctor", "--json").stdout)
    assert local(report["ort"]).is_relative_to(scripts.parent / "Lib/site-packages/onnxruntime")
    assert_finds_all(json_lines(emulate(command, "run", detector, PICTURES, "--json").stdout))
    assert 'a "b" & é图' in emulate(command, 'a "b" & é图', status=2).stderr
