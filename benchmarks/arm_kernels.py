"""Estimate how near the engine's inner loops come to the multiply-add peak of two Arm cores.

    make estimate-aarch64

Nothing is run. The loops are taken from the built objects, and llvm-mca simulates them with all
data in L1. The work before and after a loop is not counted.
"""

from __future__ import annotations

import argparse
import json
import re
import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
LLVM = ROOT / ".deps/llvm-mca/bin"
FEATURES = "--mattr=+dotprod,+i8mm"
ITERATIONS = 500


@dataclass(frozen=True)
class Core:
    title: str
    #: For -mcpu, and the prefix of the units in the scheduling model that it must select.
    cpu: str
    model: str
    lacks: tuple[str, ...] = ()
    #: Micro-ops per cycle; 0 leaves the model's own.
    dispatch: int = 0


# LLVM simulates -mcpu=cortex-a76 as a Cortex-A57. The Neoverse N1 is the A76's server version.
# Its model dispatches 3 micro-ops per cycle, and counts a vector load as two. The core dispatches
# 4 instructions.
CORES = [
    Core("Cortex-A76, as an N1", "neoverse-n1", "N1", lacks=("usmmla",)),
    Core("The same, 4 wide", "neoverse-n1", "N1", lacks=("usmmla",), dispatch=4),
    Core("Neoverse V1", "neoverse-v1", "V1"),
]


@dataclass(frozen=True)
class Kernel:
    title: str
    source: str
    #: A regular expression for the function, and the instruction that multiplies.
    function: str
    multiply: str


GEMM = "gemm/gemm.cpp"
NCHW = "kernels/nchw_conv.cpp"
DEPTHWISE = "kernels/depthwise.cpp"
INT8 = "int8/neon_gemm.cpp"
INT8_DEPTHWISE = "int8/depthwise.cpp"
KERNELS = [
    Kernel("float32 GEMM, 6 x 16", GEMM, r"runTiles<.*Dot\)0, 4, 1>", "fmla"),
    Kernel("float32 GEMM, 6 x 8", GEMM, r"runTiles<.*Dot\)0, 2, 1>", "fmla"),
    Kernel("float32 GEMM, 6 x 4", GEMM, r"runTiles<.*Dot\)0, 1, 1>", "fmla"),
    Kernel("float32 NCHW convolution", NCHW, r"convolveTile<3ul, false", "fmla"),
    Kernel("float32 depthwise 3 x 3", DEPTHWISE, r"convolveRow<3, 1, 8, .*\)0>", "fmla"),
    Kernel("float32 depthwise 3 x 3, stride 2", DEPTHWISE, r"convolveRow<3, 2, 8, .*\)0>", "fmla"),
    Kernel("float32 depthwise 5 x 5", DEPTHWISE, r"convolveRow<5, 1, 8, .*\)0>", "fmla"),
    Kernel("float32 depthwise 7 x 7", DEPTHWISE, r"convolveRow<7, 1, 8, .*\)0>", "fmla"),
    Kernel("int8 GEMM, NEON, 3 x 16", INT8, r"SmullTile, 3, 4>", "smull"),
    Kernel("int8 GEMM, sdot, 6 x 16", INT8, r"SdotTile, 6, 4>", "sdot"),
    Kernel("int8 GEMM, sdot, 12 x 8", INT8, r"SdotTile, 12, 2>", "sdot"),
    Kernel("int8 GEMM, i8mm, 6 x 16", INT8, r"MmlaTile, 6, 4>", "usmmla"),
    Kernel("int8 GEMM, i8mm, 12 x 8", INT8, r"MmlaTile, 12, 2>", "usmmla"),
    Kernel("int8 depthwise, NEON", INT8_DEPTHWISE, r"runWith<.*Dot\)2>", "smull"),
    Kernel("int8 depthwise, sdot", INT8_DEPTHWISE, r"runWith<.*Dot\)3>", "sdot"),
]
BRANCH = re.compile(r"(b|bl|br|blr|ret|b\.\w+|[ct]bn?z)\b")


def output_of(*command: str | Path, given: str | None = None) -> str:
    return subprocess.run(
        command, input=given, stdout=subprocess.PIPE, text=True, check=True
    ).stdout


def inner_loops(function: str) -> Iterator[list[str]]:
    """The runs of instructions that end in a branch back to their start, and have no other."""
    block: dict[int, str] = {}
    for address, text in re.findall(
        r"^ *([0-9a-f]+):\s+(.*?)\s*(?://.*)?$", function, re.MULTILINE
    ):
        if not BRANCH.match(text):
            block[int(address, 16)] = text
            continue
        target = re.search(r"0x([0-9a-f]+) <", text)
        if target and (start := int(target[1], 16)) in block:
            body = [line for at, line in block.items() if at >= start]
            yield [*body, text[: target.start()] + "."]
        block = {}


def multiplies(loop: Sequence[str], kernel: Kernel) -> list[str]:
    return [line for line in loop if line.startswith(kernel.multiply)]


def main_loop(build: Path, kernel: Kernel) -> list[str]:
    """The inner loop with the most multiplications, and of those the longest."""
    file = next(build.glob(f"src/**/{kernel.source}.o"), None)
    if file is None:
        sys.exit(f"error: {build} has no object of {kernel.source}; run `make estimate-aarch64`")
    listing = output_of(LLVM / "llvm-objdump", "-dC", "--no-show-raw-insn", FEATURES, file)
    functions = [f for f in listing.split("\n\n") if re.search(kernel.function, f.split("\n")[0])]
    loops = [loop for f in functions for loop in inner_loops(f) if multiplies(loop, kernel)]
    if not loops:
        sys.exit(f"error: {file} has no loop of {kernel.multiply} in {kernel.function}")
    return max(loops, key=lambda loop: (len(multiplies(loop, kernel)), len(loop)))


def simulate(lines: Sequence[str], core: Core) -> dict[str, float]:
    options = ["-mtriple=aarch64", f"-mcpu={core.cpu}", FEATURES, f"-iterations={ITERATIONS}"]
    options.append(f"-dispatch={core.dispatch}")
    report = json.loads(output_of(LLVM / "llvm-mca", *options, "-json", given="\n".join(lines)))
    units = report["TargetInfo"]["Resources"]
    if not all(unit.startswith(core.model) for unit in units):
        sys.exit(f"error: llvm-mca has no model of {core.cpu}: its first unit is {units[0]}")
    return dict(report["CodeRegions"][0]["SummaryView"])


def share_of_peak(loop: Sequence[str], kernel: Kernel, core: Core) -> str:
    """The peak is the rate at which the model's pipes take the loop's multiplications alone."""
    if kernel.multiply in core.lacks:
        return ""
    ideal = simulate(multiplies(loop, kernel), core)["BlockRThroughput"]
    return f"{ideal * ITERATIONS / simulate(loop, core)['TotalCycles']:.0%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--build", type=Path, default=ROOT / "build/aarch64")
    parser.add_argument("--listings", action="store_true", help="print the loops too")
    arguments = parser.parse_args()
    if not LLVM.exists():
        sys.exit("error: llvm-mca is missing; run `make estimate-aarch64`")
    version = re.findall(r"LLVM version \S+", output_of(LLVM / "llvm-mca", "--version"))[0]
    print(f"Estimates by llvm-mca, {version}: the share of the multiply-add peak\n")
    cores = " | ".join(core.title for core in CORES)
    print(f"| Inner loop | Multiplications | Instructions | Stack accesses | {cores} |")
    print("|---" * (4 + len(CORES)) + "|")
    for kernel in KERNELS:
        loop = main_loop(arguments.build, kernel)
        shares = " | ".join(share_of_peak(loop, kernel, core) for core in CORES)
        count = f"{len(multiplies(loop, kernel))} `{kernel.multiply}`"
        spills = sum("[sp" in line for line in loop)
        print(f"| {kernel.title} | {count} | {len(loop)} | {spills} | {shares} |")
        if arguments.listings:
            print("", *loop, sep="\n    ")


if __name__ == "__main__":
    main()
