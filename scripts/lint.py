"""Check all source with clang-format, ruff, mypy and clang-tidy. With --fix, format it instead."""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build/asan"
FOLDERS = ("include", "python", "src", "templates", "tests", "examples")


def sources(pattern: str) -> list[str]:
    return sorted(str(path) for folder in FOLDERS for path in (ROOT / folder).rglob(pattern))


def passes(tool: str, *arguments: str) -> bool:
    program = ROOT / ".deps" / ("clang" if tool.startswith("clang") else "lint") / "bin" / tool
    done = subprocess.run([program, *arguments], cwd=ROOT, capture_output=True, text=True)
    if done.returncode != 0:
        print(f"{tool} failed:\n{done.stdout}{done.stderr}", flush=True)
    return done.returncode == 0


def tidy() -> bool:
    """As the sanitized build compiles it: a folder may be one file, and .cu files are emulated."""
    commands = json.loads((BUILD / "compile_commands.json").read_text())
    units = {x["file"] for x in commands if "cmake_pch" not in x["file"]}
    files = sorted(units, key=lambda file: (not file.startswith(str(BUILD)), file))  # large first
    ninja = [str(ROOT / ".deps/build/bin/ninja"), "-C", str(BUILD)]
    targets = subprocess.check_output([*ninja, "-t", "targets", "all"], text=True)
    subprocess.run([*ninja, *re.findall(r"^\S+\.pch(?=:)", targets, re.MULTILINE)], check=True)
    options = ["--quiet", "-p", str(BUILD)]
    for pattern in ("oracles/include/python3*", "lint/lib/*/site-packages/nanobind/include"):
        options += [f"--extra-arg=-isystem{x}" for x in (ROOT / ".deps").glob(pattern)]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return all(list(pool.map(lambda file: passes("clang-tidy", *options, file), files)))


def main() -> None:
    code = sources("*.h") + sources("*.c") + sources("*.cpp") + sources("*.cu")
    if "--fix" in sys.argv:
        results = [
            passes("clang-format", "-i", *code),
            passes("ruff", "format"),
            passes("ruff", "check", "--fix"),
        ]
    else:
        results = [
            passes("clang-format", "--dry-run", "--Werror", *code),
            passes("ruff", "format", "--check"),
            passes("ruff", "check"),
            passes("mypy", "--python-executable", ".deps/oracles/bin/python"),
            tidy(),
        ]
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
