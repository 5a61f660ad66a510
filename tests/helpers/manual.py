"""The manual's examples, and a folder with the files that they name."""

import os
import re
import shutil
import subprocess

from helpers.product import ROOT, SHAPES


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def add_files(folder):
    shutil.copy(SHAPES / "shapes.onnx", folder / "yolov8n.onnx")
    shutil.copytree(SHAPES / "pictures", folder / "photos")
    (folder / "labels.json").write_text(
        (SHAPES / "labels.json").read_text().replace("pictures/", "photos/")
    )
    shutil.copytree(ROOT / "tests/paddle/sample", folder / "PP-OCRv5_mobile_det")


def run_commands(page, folder, programs):
    script = "".join(x for x in blocks(page, "sh") if x.startswith("graft "))
    assert script
    path = {"PATH": f"{programs}:{os.environ['PATH']}"}
    subprocess.run(["bash", "-ec", script], cwd=folder, env=os.environ | path, check=True)
