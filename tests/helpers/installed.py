"""What the tests of installations share."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

from helpers.product import ROOT, SHAPES

PICTURES = SHAPES / "pictures"
TRUTH = json.loads((SHAPES / "truth.json").read_text())
BIN = Path(sys.executable).parent


def built(pattern):
    return max((ROOT / "out/dist").glob(pattern), key=os.path.getmtime)


def run(*command, status=0, env=None, **options):
    """Without the settings that could lead to the checkout."""
    unset = ("ONNXRUNTIME_DIR", "GRAFT_OPS_LIBRARY", "LD_LIBRARY_PATH", "PYTHONPATH")
    settings = {k: v for k, v in os.environ.items() if k not in unset} | (env or {})
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, env=settings, **options
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


def assert_finds_the_shapes(picture, found):
    """`found` has (name, box) pairs. The truth is what the picture was drawn from."""
    truth = TRUTH[Path(picture).name]
    assert sorted(name for name, _ in found) == sorted(x["name"] for x in truth)
    for shape in truth:
        side = shape["box"][2] - shape["box"][0]
        errors = [
            np.abs(np.subtract(box, shape["box"])).max()
            for name, box in found
            if name == shape["name"]
        ]
        assert min(errors) < 0.2 * side


def assert_finds_all_shapes(lines):
    """`lines` are as `graft run --json` prints them."""
    assert sorted(Path(x["image"]).name for x in lines) == sorted(TRUTH)
    for line in lines:
        assert_finds_the_shapes(line["image"], [(x["name"], x["box"]) for x in line["detections"]])


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]
