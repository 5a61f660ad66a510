"""The `graft` command of the platform in helpers.cross."""

import json
import os
import subprocess
from pathlib import Path
from tempfile import TemporaryFile

from helpers import cross
from helpers.installed import TRUTH, assert_finds_the_shapes

# Latin-1, Cyrillic, Chinese and a character beyond 16 bits, which no code page has together; then
# what a shell would read.
ODD = "é я 图 😀 & %PATH% !x! (1)"


def start(*arguments, env=None, **options):
    command = [*cross.program("graft"), *map(cross.foreign, arguments)]
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    settings = {name: cross.foreign(value) for name, value in (env or {}).items()}
    return subprocess.Popen(
        command, env=os.environ | cross.ENVIRONMENT | settings, **streams | options
    )


def graft(*arguments, status=0, **options):
    """Standard output and error. Both must be UTF-8, and their line ends are left as they are."""
    # A service that Wine starts on the way would keep a pipe open.
    with TemporaryFile() as out, TemporaryFile() as err:
        process = start(*arguments, stdout=out, stderr=err, **options)
        try:
            process.wait(timeout=900)
        finally:
            process.kill()
        output, errors = (os.pread(x.fileno(), 1 << 24, 0).decode() for x in (out, err))
    assert process.returncode == status, errors + output
    return output, errors


def lines(*arguments, **options):
    return [json.loads(x) for x in graft(*arguments, "--json", **options)[0].splitlines()]


def report(*arguments, **options):
    (only,) = lines(*arguments, **options)
    return only


def local(text):
    """A path that the command has printed, as this machine spells it."""
    return Path(text.removeprefix("Z:").replace("\\", "/") if cross.WINDOWS else text)


def assert_finds(result, scene=None):
    scene = scene or local(result["image"]).name
    assert_finds_the_shapes(scene, [(x["name"], x["box"]) for x in result["detections"]])


def assert_finds_all(results):
    assert [local(x["image"]).name for x in results] == list(TRUTH)
    for result in results:
        assert_finds(result)
