"""Runs models for the tests in another Python, which has only NumPy and its own ONNX Runtime."""

import contextlib
import os
import pickle
import sys

import numpy as np
import onnxruntime as ort


def pack(array):
    """NumPy 1 cannot unpickle the arrays of NumPy 2."""
    return array.dtype.str, array.shape, array.tobytes()


def unpack(packed):
    dtype, shape, data = packed
    return np.frombuffer(data, dtype).reshape(shape).copy()


def run(libraries, model, feeds, entries, provider):
    options = ort.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 2
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # Each buffer on its own, so that the sanitizers see its ends.
    options.enable_cpu_mem_arena = options.enable_mem_pattern = "ASAN_OPTIONS" not in os.environ
    for key, value in entries.items():
        options.add_session_config_entry(key, value)
    for library in libraries:
        options.register_custom_ops_library(library)
    session = ort.InferenceSession(model, options, [provider], enable_fallback=False)
    assert session.get_providers()[0] == provider, f"{provider} does not load"
    return [pack(x) for x in session.run(None, {k: unpack(v) for k, v in feeds.items()})]


def serve():
    if ort.get_device() == "GPU":
        with contextlib.redirect_stdout(sys.stderr):
            ort.preload_dlls()
    while sys.stdin.buffer.peek(1):
        try:
            answer = run(*pickle.load(sys.stdin.buffer))
        except Exception as error:
            answer = str(error)
        pickle.dump(answer, sys.stdout.buffer)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    serve()
