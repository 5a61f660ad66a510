"""pip installs Graft into a new virtual environment, which then needs nothing of the checkout."""

import os
import shutil
import sys

from helpers.installed import PICTURES, assert_finds_all_shapes, built, json_lines, run
from helpers.product import ROOT, SHAPES

JOB = """
import dataclasses, json
import onnx_graft as g, onnxruntime
g.convert("shapes.onnx", "det.onnx", nms="fused", conf=0.5, names="names.txt", dynamic_batch=True)
assert g.compile("det.onnx", "fast.onnx").engines
onnxruntime.InferenceSession("fast.onnx", g.session_options())
for result in g.Detector("fast.onnx")("pictures"):
    print(json.dumps(dataclasses.asdict(result), default=str))
open("maps", "w").write(open("/proc/self/maps").read())
"""


def test_the_main_job(tmp_path):
    for name in ["shapes.onnx", "names.txt"]:
        shutil.copy(SHAPES / name, tmp_path)
    shutil.copytree(PICTURES, tmp_path / "pictures")
    home = tmp_path / "my venv"
    run(sys._base_executable, "-m", "venv", home)
    python, graft = home / "bin/python", home / "bin/graft"
    install = [python, "-m", "pip", "install", "--no-compile"]
    run(*install, os.environ.get("GRAFT_PIP_SOURCE") or built("*-linux_*.whl"))

    assert not list(home.glob("lib/*/site-packages/onnxruntime*"))
    assert (
        "pip install onnxruntime"
        in run(graft, "inspect", "shapes.onnx", cwd=tmp_path, status=2).stderr
    )
    for call, hint in [("session_options()", "onnxruntime"), ("convert('shapes.onnx')", "onnx`")]:
        error = run(
            python, "-c", f"import onnx_graft; onnx_graft.{call}", cwd=tmp_path, status=1
        ).stderr
        assert "BadInputError" in error
        assert f"pip install {hint}" in error

    run(*install, "onnxruntime")
    assert_finds_all_shapes(json_lines(run(python, "-c", JOB, cwd=tmp_path).stdout))
    loaded = (tmp_path / "maps").read_text()
    assert "libgraft_engine.so" in loaded
    assert str(ROOT) not in loaded

    assert_finds_all_shapes(
        json_lines(run(graft, "run", "fast.onnx", "pictures", "--json", cwd=tmp_path).stdout)
    )
    assert json_lines(run(graft, "doctor", "--json").stdout)[0]["ort"].startswith(str(home))
    run(graft, "new-op", tmp_path / "Mine")
    assert (tmp_path / "Mine/kit/include/graft/op.h").exists()

    run(python, "-m", "pip", "uninstall", "--yes", "onnxruntime")
    run(*install, "onnxruntime-gpu==1.32.0")
    assert_finds_all_shapes(json_lines(run(python, "-c", JOB, cwd=tmp_path).stdout))
    assert "onnxruntime==" not in run(python, "-m", "pip", "freeze").stdout
