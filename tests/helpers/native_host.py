"""An ONNX Runtime behind native_host.cpp: for another platform in an emulator, or a mock."""

import functools
import itertools
import os
import subprocess
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from onnx import helper

from helpers import cross
from helpers.product import OPS, HostError

NO_SPINNING = {"session.intra_op.allow_spinning": "0"}


def encode(value):
    """A tuple is its fields in a row, and a list or a dict also has its length."""
    if isinstance(value, dict):
        value = list(value.items())
    if isinstance(value, list):
        value = len(value), *value
    if isinstance(value, np.ndarray):
        element = helper.np_dtype_to_tensor_dtype(value.dtype)
        value = element, np.array(value.shape, np.int64).tobytes(), value.tobytes()
    if isinstance(value, tuple):
        return b"".join(map(encode, value))
    data = value if isinstance(value, bytes) else cross.foreign(value).encode()
    return len(data).to_bytes(8, "little") + data


def opening(name, model, libraries, entries=NO_SPINNING, threads=2, optimise=True, variables=()):
    source = (b"", model) if isinstance(model, Path) else (model.SerializeToString(), b"")
    files = [cross.library(x) for x in libraries]
    return "open", name, *source, threads, int(optimise), files, entries, dict(variables)


def running(name, feeds):
    return "run", name, {key: np.asarray(x) for key, x in feeds.items()}


class NativeHost:
    """Several threads may use it at once."""

    def __init__(self, ort=cross.ORT, *arguments, env=os.environ, **options):
        self.process = subprocess.Popen(
            [*cross.program("graft_native_host"), cross.foreign(ort), *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=env | cross.ENVIRONMENT,
            **options,
        )
        self.reader = ThreadPoolExecutor(1)
        self.lock = threading.Lock()
        self.names = itertools.count()
        self.unused = []

    def read(self):
        size = self.process.stdout.read(8)
        assert len(size) == 8, "the host has ended"
        return self.process.stdout.read(int.from_bytes(size, "little"))

    def read_tensor(self):
        dtype = helper.tensor_dtype_to_np_dtype(int(self.read()))
        shape = np.frombuffer(self.read(), np.int64)
        return np.frombuffer(self.read(), dtype).reshape(shape).copy()

    def read_answer(self):
        if error := self.read():
            raise HostError(error.decode(errors="replace"))
        return [self.read_tensor() for _ in range(int(self.read()))]

    def submit(self, *requests):
        """The future of each answer."""
        data = encode(requests)
        with self.lock:
            answers = [self.reader.submit(self.read_answer) for _ in requests]
            self.process.stdin.write(data)
            self.process.stdin.flush()
        return answers

    def ask(self, *request):
        return self.submit(request)[0].result()

    def session(self, *arguments, **options):
        """A function from feeds to the outputs. It takes the arguments of `opening`."""
        self.close_unused()
        name = next(self.names)
        self.ask(*opening(name, *arguments, **options))

        def run(feeds):
            return self.ask(*running(name, feeds))

        weakref.finalize(run, self.unused.append, name)
        return run

    def close_unused(self):
        """The sessions whose functions are gone."""
        while self.unused:
            self.ask("close", self.unused.pop())

    def run(self, model, feeds, libraries=(OPS,), **entries):
        entries = {f"graft.engine.{key}": value for key, value in entries.items()}
        return self.session(model, libraries, NO_SPINNING | entries)(feeds)

    def close(self):
        self.reader.shutdown()
        self.process.communicate()
        assert self.process.returncode == 0


@functools.cache
def started_host():
    return NativeHost()


def cross_host():
    """That of GRAFT_PLATFORM. After a crash has failed one test, the next gets a new one."""
    if started_host().process.poll() is not None:
        started_host.cache_clear()
    return started_host()
