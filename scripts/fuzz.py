"""Fuzz the readers of Paddle's files, and the converters behind them. `make fuzz` calls it.

The seeds are the files that the tests write. Findings go to build/fuzz/found/.
"""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
WORK = ROOT / "build/fuzz"
LONGEST = 1 << 15


def fuzz(kind: str, seconds: int) -> bool:
    corpus = WORK / "corpus" / kind
    corpus.mkdir(parents=True, exist_ok=True)
    folders = [ROOT / "tests/paddle", *([WORK / "seeds"] if kind != "pdiparams" else [])]
    seeds = sorted(x for folder in folders for x in folder.rglob(f"*.{kind}") if x.is_file())
    for number, seed in enumerate(x for x in seeds if x.stat().st_size < LONGEST):
        shutil.copyfile(seed, corpus / f"seed-{number}")
    limits = [f"-max_total_time={seconds}", f"-max_len={LONGEST}", "-timeout=10"]
    command = [WORK / "bin/graft_fuzz", corpus, f"-artifact_prefix={WORK}/found/{kind}-", *limits]
    # ONNX's and protobuf's libraries are not instrumented, which confuses the container check.
    # libFuzzer puts the C++ library before the sanitizers' own.
    options = "detect_container_overflow=0:verify_asan_link_order=0"
    settings = {"GRAFT_FUZZ": kind, "ASAN_OPTIONS": options}
    return subprocess.run([str(x) for x in command], env=os.environ | settings).returncode == 0


def main() -> None:
    (WORK / "found").mkdir(exist_ok=True)
    seconds = int(sys.argv[1])
    clean = [
        fuzz(kind, seconds) for kind in sys.argv[2:] or ("json", "pdmodel", "pdiparams", "yml")
    ]
    sys.exit(0 if all(clean) else 1)


if __name__ == "__main__":
    main()
