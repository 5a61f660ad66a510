import numpy as np

from helpers import cross
from helpers.emulated import assert_finds_all, local
from helpers.installed import PICTURES, TRUTH, assert_finds_the_shapes, json_lines, run
from helpers.product import ROOT, SHAPES


def test_the_quick_start(home, emulate, shapes):
    def graft(words):
        return json_lines(emulate(home / "bin/graft", *words.split(), "--json", cwd=shapes).stdout)

    graft("convert shapes.onnx -o det.onnx --dynamic-batch --nms fused --names names.txt")
    (compiled,) = graft("compile det.onnx -o fast.onnx --precision int8 --sample pictures/")
    assert compiled["engines"]
    assert_finds_all(graft("run fast.onnx pictures/ --conf 0.5 --draw out/"))
    assert sorted(x.name for x in (shapes / "out").iterdir()) == sorted(TRUTH)
    (measured,) = graft("eval shapes.onnx fast.onnx --data labels.json")
    assert [x["metrics"]["map50"] > 0.99 for x in measured["models"]] == [True, True]


def test_the_command_brings_its_own_ort_and_templates(home, emulate, tmp_path):
    (report,) = json_lines(emulate(home / "bin/graft", "doctor", "--json").stdout)
    assert local(report["ort"]).parent == home / "lib/graft"
    emulate(home / "bin/graft", "new-op", "Swish", cwd=tmp_path)
    assert list(tmp_path.glob("*/kit/include/onnxruntime_c_api.h"))


def test_find_package_converts_and_detects(home, emulate, tmp_path):
    settings = [
        f"-DCMAKE_PREFIX_PATH={home}",
        "--toolchain",
        ROOT / f"cmake/{cross.PLATFORM}.cmake",
    ]
    if cross.WINDOWS:
        settings.append("-DCMAKE_EXE_LINKER_FLAGS=-static")
    run("cmake", "-S", ROOT / "examples/cpp", "-B", tmp_path, *settings)
    run("cmake", "--build", tmp_path, "--target", "detect")

    def detect(model, **options):
        command = tmp_path / "detect", model, tmp_path / "det.onnx", PICTURES
        return emulate(*command, env={"WINEPATH": home / "bin"}, **options)

    rows = [line.split() for line in detect(SHAPES / "shapes.onnx").stdout.splitlines()]
    names = (SHAPES / "names.txt").read_text().split()
    for picture in TRUTH:
        found = [(names[int(x[1])], np.float32(x[3:])) for x in rows if x[0] == picture]
        assert_finds_the_shapes(picture, found)
    # The exception crosses from one C++ runtime into another.
    assert detect(PICTURES / "scene1.jpg", status=2).stderr.startswith("error: ")
