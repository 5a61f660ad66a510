"""Check all source with clang-format, ruff, mypy and clang-tidy. With --fix, format it instead."""

from __future__ import annotations

import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TOOLS = ROOT / ".deps/lint/bin"
FOLDERS = ("include", "src", "tests", "examples")


def sources(pattern: str) -> list[str]:
    return sorted(str(path) for folder in FOLDERS for path in (ROOT / folder).rglob(pattern))


def passes(tool: str, *arguments: str) -> bool:
    done = subprocess.run([TOOLS / tool, *arguments], cwd=ROOT, capture_output=True, text=True)
    if done.returncode != 0:
        print(f"{tool} failed:\n{done.stdout}{done.stderr}", flush=True)
    return done.returncode == 0


def plain_commands() -> Path:
    """The folder of the build's commands without GCC's precompiled headers, which clang refuses."""
    folder = ROOT / "build/lint"
    folder.mkdir(exist_ok=True)
    commands = (ROOT / "build/compile_commands.json").read_text()
    plain = re.sub(r" -include \S*cmake_pch\.hxx", "", commands)
    (folder / "compile_commands.json").write_text(plain)
    return folder


def tidy(files: list[str]) -> bool:
    # clang must read the C++ library and the C library that the build's GCC uses.
    build = ROOT / ".deps/build"
    flags = [f"--gcc-toolchain={build}", f"--sysroot={build}/x86_64-conda-linux-gnu/sysroot"]
    options = ["--quiet", "-p", str(plain_commands()), *(f"--extra-arg={flag}" for flag in flags)]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return all(list(pool.map(lambda file: passes("clang-tidy", *options, file), files)))


def main() -> None:
    code = sources("*.h") + sources("*.cpp")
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
            tidy(sources("*.cpp")),
        ]
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
