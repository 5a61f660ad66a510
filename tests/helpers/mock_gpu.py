"""Models in the mock of ORT's GPU build. tests/helpers/mock/ says what it does."""

import collections
import contextlib
import os
import re
import shutil
import tempfile

from helpers import cross, sdks
from helpers.engines import ENGINE
from helpers.native_host import NativeHost, opening, running

DRIVER = "nvcuda.dll" if cross.WINDOWS else "libcuda.so.1"


def mock_sdk(folder, providers=("cuda", "tensorrt")):
    """It also stands in for the driver."""
    if not cross.PLATFORM:
        sdks.gpu_sdk(folder, **dict.fromkeys(providers, ()))
        (folder / DRIVER).symlink_to(next(folder.glob("libonnxruntime.so.*")))
        return folder
    folder.mkdir()
    shutil.copy(next(cross.FOLDER.glob("lib/libfake_ort_NVIDIA.*")), folder / DRIVER)
    any_library = next(cross.WHEEL.glob("*providers_shared*"))
    for name in providers:
        shutil.copy(any_library, folder / any_library.name.replace("shared", name))
    return folder


def environment(sdk, cache, **faults):
    """`faults` are the mock's variables, without MOCK_."""
    settings = sdks.on_path(sdk) | {"ORT_DISABLE_TELEMETRY": "1", "MOCK_GPU": "first"}
    if cache is not None:
        settings["GRAFT_ENGINE_CACHE"] = cross.foreign(cache)
    if cross.PLATFORM:
        settings |= {"PATH": os.environ["PATH"], "REAL_ORT": cross.foreign(cross.ORT)}
    return settings | {f"MOCK_{k.upper()}": x for k, x in faults.items()}


def events(log):
    return re.findall(r"^mock: (.*)$", log, re.MULTILINE)


class MockHost(NativeHost):
    """A process, whose `log` and `events` are there once its `with` has ended. It gets its runs
    `threads` at a time. `variables` are set while it makes a session."""

    def __init__(self, sdk, cache="none", provider="cuda", threads=1, variables=(), **faults):
        self.errors = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        self.threads, self.variables = threads, variables
        self.requests, self.answers = [], collections.deque()
        env = environment(sdk, cache, **faults)
        super().__init__(sdk / DRIVER, provider, env=env, stderr=self.errors)

    def send(self, model, feeds):
        """Without a model, the last one's session runs."""
        if model is not None:
            self.requests.append(opening(0, model, [ENGINE], variables=self.variables))
        self.requests.append(running(0, feeds))
        verbs = [x[0] for x in self.requests]
        if verbs.count("run") == self.threads:
            self.answers += zip(verbs, self.submit(*self.requests), strict=True)
            self.requests = []

    def receive(self):
        verb, answer = self.answers.popleft()
        if verb == "open":
            opened, (_, answer) = answer, self.answers.popleft()
            opened.result()
        return answer.result()

    def run(self, model, feeds):
        self.send(model, feeds)
        return self.receive()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.reader.shutdown()
        with self.errors, contextlib.suppress(BrokenPipeError):
            self.process.communicate()
            self.errors.seek(0)
            self.log = self.errors.read()
        self.events = events(self.log)
        self.options = dict(x.split("=", 1) for x in self.events if "=" in x)
