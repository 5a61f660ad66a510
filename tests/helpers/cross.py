"""The other platform that `make test-aarch64` or `make test-windows` names in GRAFT_PLATFORM.

Its libraries run in its own ONNX Runtime, under qemu-user (on the CPU model in QEMU_CPU) or Wine.
The `graft` command that compiles the models, and the oracles, stay those of this machine."""

import os
from pathlib import Path

from helpers.product import BUILD, ROOT, X86

PLATFORM = os.environ.get("GRAFT_PLATFORM", "")
WINDOWS = PLATFORM == "windows"
# Whether the engine under test is built for Arm.
ARM = PLATFORM == "aarch64" or not (PLATFORM or X86)
# Without a platform, all of this describes the native build.
FOLDER = BUILD / PLATFORM
EMULATOR = {"aarch64": ["qemu-aarch64"], "windows": ["wine"], "": []}[PLATFORM]
WINE_PREFIX = ROOT / ".deps/wine"
ENVIRONMENT = {
    "aarch64": {"QEMU_LD_PREFIX": "/usr/aarch64-linux-gnu"},
    "windows": {
        "WINEPREFIX": str(WINE_PREFIX),
        "WINEDEBUG": "-all",
        "WINEDLLOVERRIDES": "mscoree,mshtml=",
        "LC_ALL": "C.UTF-8",  # how Wine spells file names; Windows' code page is then 1252
    },
}.get(PLATFORM, {})
WHEEL = ROOT / f".deps/ort-{PLATFORM}/onnxruntime/capi"
ORT = WHEEL / ("onnxruntime.dll" if WINDOWS else "libonnxruntime.so.1.24.4")


def foreign(value):
    """As text, and a path as a program there spells it."""
    if WINDOWS and isinstance(value, Path):
        return "Z:" + str(value.absolute()).replace("/", "\\")
    return str(value)


def program(name):
    return [*EMULATOR, FOLDER / "bin" / (f"{name}.exe" if WINDOWS else name)]


def library(native):
    """The platform's build of one of this machine's libraries. Any other file stays itself."""
    if native.parent != BUILD / "lib":
        return native
    return FOLDER / "lib" / (f"{native.stem.removeprefix('lib')}.dll" if WINDOWS else native.name)
