"""Install environments from environments/ into .deps/, unless they are up to date.

    python3 scripts/provision.py build oracles

NAME.yml is a conda-forge environment and NAME.txt a virtual environment of this Python.
GRAFT_INSTALLER (micromamba, mamba, conda or rattler) overrides the choice of installer.
"""

from __future__ import annotations

import os
import platform
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CONDA_INSTALLERS = ("micromamba", "mamba", "conda")
# The environments are written for x86-64. These have no build for aarch64, and get another or none.
ON_ARM = {"mmcv ==2.2.0 cpu*": "", "paddlepaddle==3.3.1": "paddlepaddle==3.2.2"}


def run(*command: str | Path) -> None:
    subprocess.run([str(word) for word in command], check=True)


def for_this_machine(package: str) -> str:
    if platform.machine() != "aarch64":
        return package
    return ON_ARM.get(package, package.replace("_linux-64", "_linux-aarch64"))


def read_packages(text: str) -> tuple[list[str], list[str]]:
    """The conda and pip packages of an environment file. A stock Python has no YAML parser."""
    conda: list[str] = []
    pip: list[str] = []
    current = conda
    for line in text.partition("dependencies:")[2].splitlines():
        entry = for_this_machine(line.partition("#")[0].strip().removeprefix("- "))
        if entry == "pip:":
            current = pip
        elif entry:
            current.append(entry)
    return conda, pip


def pip_install(prefix: Path, *arguments: str | Path) -> None:
    run(prefix / "bin/python", "-m", "pip", "install", "--quiet", "--no-compile", *arguments)


def conda_install(prefix: Path, packages: list[str]) -> None:
    found = (name for name in CONDA_INSTALLERS if shutil.which(name))
    installer = os.environ.get("GRAFT_INSTALLER") or next(found, "rattler")
    if installer == "rattler":
        # pip brings rattler along for its build, inside which no virtual environment works.
        python = sys.executable if find_spec("rattler") else provision("rattler") / "bin/python"
        run(python, ROOT / "scripts/rattler_install.py", prefix, *packages)
    else:
        channel = ("--override-channels", "--channel", "conda-forge")
        run(installer, "create", "--yes", "--quiet", "--prefix", prefix, *channel, *packages)


def provision(name: str) -> Path:
    source = next((ROOT / "environments").glob(f"{name}.*"), None)
    if source is None:
        sys.exit(f"error: there is no environments/{name}.yml or environments/{name}.txt")
    prefix = ROOT / ".deps" / name
    stamp = prefix / ".provisioned"
    # An environment holds its own path, so a moved checkout needs a new one.
    wanted = f"{prefix}\n{source.read_text()}"
    if stamp.exists() and stamp.read_text() == wanted:
        return prefix

    print(f"Installing {source.relative_to(ROOT)} into .deps/{name}", flush=True)
    shutil.rmtree(prefix, ignore_errors=True)
    prefix.parent.mkdir(exist_ok=True)
    if source.suffix == ".txt":
        run(sys.executable, "-m", "venv", prefix)
        pip_install(prefix, "--requirement", source)
    else:
        conda, pip = read_packages(source.read_text())
        conda_install(prefix, conda)
        if pip:
            pip_install(prefix, "--root-user-action=ignore", *pip)
    stamp.write_text(wanted)
    return prefix


def main() -> None:
    for name in sys.argv[1:]:
        try:
            provision(name)
        except (subprocess.CalledProcessError, OSError) as error:
            sys.exit(f"error: the environment '{name}' could not be installed: {error}")


if __name__ == "__main__":
    main()
