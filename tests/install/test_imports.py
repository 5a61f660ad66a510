"""The wheel as a guest beside packages that have their own protobuf and C++ runtime."""

import itertools
import sys

import pytest

from helpers.installed import PICTURES, run
from helpers.product import SHAPES

# Each works at once, so that what it loads late is there before the next import.
STEPS = {
    "graft": "import onnx_graft as g; fast = g.compile(source, 'fast.onnx'); assert fast.engines",
    "onnx": "import onnx; onnx.checker.check_model(source, full_check=True)",
    "ort": "import onnxruntime as ort; plain = ort.InferenceSession(source)",
    "torch": "import torch; w = torch.ones(16, 16, 3, 3); assert torch.conv2d(w, w).max() == 144",
}
AFTERWARDS = """
x = {"images": torch.rand(plain.get_inputs()[0].shape).numpy()}
y = ort.InferenceSession("fast.onnx", g.session_options()).run(None, x)[0]
torch.testing.assert_close(y, plain.run(None, x)[0], atol=1e-2, rtol=1e-3)
assert g.Detector(onnx.load(source))(picture)[0].detections
try:
    g.inspect(picture)
except g.BadInputError:
    print("caught")
"""
# Each package comes first and last, and each pair in both orders.
ORDERS = [list(STEPS)[i:] + list(STEPS)[:i] for i in range(len(STEPS))]


@pytest.mark.parametrize("order", ORDERS, ids="-".join)
def test_any_order(tmp_path, order):
    start = f"source, picture = {str(SHAPES / 'shapes.onnx')!r}, {str(PICTURES / 'scene1.jpg')!r}"
    script = "\n".join(itertools.chain([start], map(STEPS.get, order), [AFTERWARDS]))
    done = run(sys.executable, "-c", script, cwd=tmp_path)
    assert done.stdout == "caught\n"


def test_importing_it_loads_none_of_them():
    script = "import sys, onnx_graft; print({'numpy', 'onnx', 'onnxruntime'} & set(sys.modules))"
    assert run(sys.executable, "-c", script).stdout == "set()\n"
