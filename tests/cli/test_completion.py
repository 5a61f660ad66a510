import shutil
import subprocess

import pytest

from helpers.product import graft

CASES = [
    ("graft co", ["compile", "completion", "convert"]),
    ("graft convert m.onnx --fp", ["--fp16", "--fp16-io"]),
    ("graft convert m.onnx --nms trt", ["trt-batched", "trt-efficient"]),
    ("graft compile --target tensorrt-1", ["tensorrt-10", "tensorrt-11"]),
    ("graft run --json --pro", ["--provider"]),
    ("graft export-triton --provider ", ["cpu", "cuda", "tensorrt"]),
    ("graft completion z", ["zsh"]),
    ("graft run no-such-file", []),
]
ASK = {
    "bash": """read -ra COMP_WORDS <<< "$LINE."; COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
        COMP_WORDS[-1]=${COMP_WORDS[-1]%.}; _graft; echo ${COMPREPLY[*]}""",
    "zsh": """compadd() { shift $@[(i)-]; print -l -- $@ }
        words=("${(@s: :)LINE}"); CURRENT=$#words; _bash_complete -F _graft; true""",
    "fish": 'complete -C "$LINE" | string split -f1 \\t; true',
}


@pytest.mark.parametrize("shell", ASK)
def test_the_shell_completes(shell, tmp_path):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    start = "autoload -U compinit; compinit -uD\n" if shell == "zsh" else ""
    script = start + graft("completion", shell).stdout
    for line, expected in CASES:
        settings = {"LINE": line, "HOME": str(tmp_path)}
        command = [shutil.which(shell), "-c", script + ASK[shell]]
        found = subprocess.check_output(command, env=settings, cwd=tmp_path, text=True)
        assert sorted(x for x in found.split() if x.startswith(line.split(" ")[-1])) == expected


def test_other_shells():
    assert graft("completion", "zsh").stdout.endswith(graft("completion", "bash").stdout)
    assert "bash, zsh or fish" in graft("completion", "csh", status=2).stderr
