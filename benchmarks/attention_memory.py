"""The memory and the time of one masked attention layer, at 512 tokens and at ten times as many.
Each figure is from a new process: `attention_memory.py MODEL TOKENS` prints it."""

from __future__ import annotations

import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx

from engine_peers import in_ort
from harness import GRAFT

# As PyTorch writes it: 12 heads of 64, and a mask that is expanded to tokens x tokens.
MODEL = """<ir_version: 10, opset_import: ["": 20]>
g (float[1,12,tokens,64] x) => (float[1,12,tokens,64] y)
    <float scale = {0.125}, float zero = {0}, float low = {-1e30}, int64[2] axes = {1, 2}> {
    k = Transpose<perm=[0,1,3,2]>(x) s = MatMul(x, k) scaled = Mul(s, scale)
    least = ReduceMin(k, axes) hidden = Less(least, zero) square = Shape<start=2>(s)
    wide = Expand(hidden, square) mask = Where(wide, low, zero) m = Add(scaled, mask)
    p = Softmax(m) empty = IsNaN(p) kept = Where(empty, zero, p) y = MatMul(kept, x) }"""


def mebibytes(key: str) -> float:
    return int(re.findall(rf"{key}:\s+(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def measure(model: Path, tokens: int) -> None:
    """The memory is what a run adds to the process, its output included."""
    run, x = in_ort(model, 1), np.random.default_rng(0).random((1, 12, tokens, 64), np.float32)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = mebibytes("VmRSS")
    run(x)
    added, start = mebibytes("VmHWM") - before, time.perf_counter()
    run(x)
    print(f"{added:.1f} MiB, {1000 * (time.perf_counter() - start):.0f} ms")


def main() -> None:
    if len(sys.argv) > 1:
        measure(Path(sys.argv[1]), int(sys.argv[2]))
        return
    with tempfile.TemporaryDirectory() as folder:
        plain, compiled = Path(folder, "plain.onnx"), Path(folder, "compiled.onnx")
        onnx.save(onnx.parser.parse_model(MODEL), plain)
        command = [GRAFT, "compile", plain, "-o", compiled, "--shape", "x=1x12x512x64"]
        subprocess.run([str(x) for x in command], check=True, capture_output=True)
        print("| Tokens | ORT | Graft |\n|---|---|---|")
        for tokens in "512", "5120":
            commands = [[sys.executable, __file__, str(x), tokens] for x in (plain, compiled)]
            cells = [subprocess.check_output(x, text=True).strip() for x in commands]
            print(f"| {tokens} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
