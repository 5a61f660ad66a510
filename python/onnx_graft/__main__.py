"""The `graft` command: the program, on this environment's ONNX Runtime."""

import os
import signal
import subprocess
import sys

from ._libraries import HOME, installed_ort


def main() -> None:
    if ort := installed_ort():
        os.environ["ONNXRUNTIME_DIR"] = str(ort)
    if sys.platform == "win32":
        # exec would return to the shell at once. The program gets Ctrl-C too, and decides.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGBREAK, signal.SIG_IGN)
        sys.exit(subprocess.call([HOME / "bin/graft.exe", *sys.argv[1:]]))
    else:
        for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(ignored_by_python, signal.SIG_DFL)
        os.execv(HOME / "bin/graft", ["graft", *sys.argv[1:]])


if __name__ == "__main__":
    main()
