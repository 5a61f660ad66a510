"""The `graft` command: the program, on this environment's ONNX Runtime."""

import os
import signal
import sys

from ._libraries import HOME, installed_ort


def main() -> None:
    if ort := installed_ort():
        os.environ["ONNXRUNTIME_DIR"] = str(ort)
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execv(HOME / "bin/graft", ["graft", *sys.argv[1:]])


if __name__ == "__main__":
    main()
