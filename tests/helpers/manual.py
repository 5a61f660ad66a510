"""The manual's examples, and a folder with the files that they name."""

import math
import os
import re
import shutil
import subprocess

from helpers.product import ROOT, SHAPES

NUMBER = r"[-+]?\d+(?:\.\d+)?(?:e[-+]\d+)?"
# Times and rounding errors depend on the machine. The last pattern is the `ms` of `graft eval`.
VARYING = re.compile(
    rf"{NUMBER}(?= s\b| times as fast|% of the range)|(?<=largest difference ){NUMBER}"
    rf"|{NUMBER}(?= +{NUMBER}  \w+\.onnx$)",
    re.MULTILINE,
)


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def examples(page):
    """Each block of `graft` commands, with the output that is shown before the next block."""
    found = re.findall(
        r"```sh\n((?:pip [^\n]*\n)?graft [^`]*)```(?:(?:(?!```).)*```text\n(.*?)```)?",
        (ROOT / page).read_text(),
        re.DOTALL,
    )
    return [(re.sub(r"\Apip .*\n", "", script), shown) for script, shown in found]


def add_files(folder):
    shutil.copytree(SHAPES, folder, dirs_exist_ok=True)
    shutil.copytree(ROOT / "tests/paddle/sample", folder / "paddle_model")


def shows(shown, printed):
    """Whether the words are the same, and the numbers within 2%. `...` stands for any text."""
    pieces = re.split(rf"(\.\.\.|\s+|{NUMBER})", VARYING.sub("\0", shown).strip())
    pattern, numbers = "", []
    for piece in pieces:
        if re.fullmatch(NUMBER, piece):
            pattern += f"({NUMBER})"
            numbers.append(float(piece))
        elif piece == "...":
            pattern += ".*?"
        elif piece.isspace():
            pattern += r"\s*"
        else:
            pattern += re.escape(piece).replace("\0", NUMBER)
    match = re.fullmatch(pattern, printed.strip(), re.DOTALL)
    return bool(match) and all(
        math.isclose(x, float(y), rel_tol=0.02, abs_tol=0.02)
        for x, y in zip(numbers, match.groups(), strict=True)
    )


def run_examples(chosen, folder, programs):
    assert chosen
    env = os.environ | {"PATH": f"{programs}:{os.environ['PATH']}"}
    for script, shown in chosen:
        done = subprocess.run(
            ["bash", "-ec", script], cwd=folder, env=env, capture_output=True, text=True
        )
        assert done.returncode == 0, script + done.stderr
        assert not shown or shows(shown, done.stdout), script + done.stdout


def run_commands(page, folder, programs):
    run_examples(examples(page), folder, programs)
