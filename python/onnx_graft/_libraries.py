"""Graft's libraries for ONNX Runtime, and the runtime itself."""

from __future__ import annotations

import os
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from ._errors import BadInputError

if TYPE_CHECKING:
    import onnxruntime

HOME = Path(__file__).resolve().parent
if sys.platform == "win32":
    _OPS, _ENGINE, _ORT = "graft_ops.dll", "graft_engine.dll", "onnxruntime.dll"
    os.add_dll_directory(str(HOME / "bin"))  # _native needs graft.dll
else:
    _OPS, _ENGINE, _ORT = "libgraft_ops.so", "libgraft_engine.so", "libonnxruntime.so*"

# From 1.29, ONNX Runtime reports to Microsoft as it starts, unless this is set. Setting it now also
# spares the C++ library a change of the environment while other threads run.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


def ops_library() -> str:
    """The path of the op library, for any host of ONNX Runtime; or GRAFT_OPS_LIBRARY."""
    return os.environ.get("GRAFT_OPS_LIBRARY") or str(HOME / "lib" / _OPS)


def engine_library() -> str:
    """The path of the engine's library. It needs the other files of its folder beside it."""
    beside = Path(ops_library()).with_name(_ENGINE)
    return str(beside if beside.exists() else HOME / "lib" / beside.name)


def session_options(
    options: onnxruntime.SessionOptions | None = None,
) -> onnxruntime.SessionOptions:
    """New options, or those given, with both libraries registered.

    The engine reads its `graft.engine.*` entries now, so add them to `options` first.
    """
    if options is None:
        if find_spec("onnxruntime") is None:
            raise BadInputError(
                "ONNX Runtime is not installed", hint="`pip install onnxruntime` or onnxruntime-gpu"
            )
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime

        options = onnxruntime.SessionOptions()
    options.register_custom_ops_library(ops_library())
    options.register_custom_ops_library(engine_library())
    return options


def installed_ort() -> Path | None:
    """The library of the `onnxruntime` that Python would import, unless ONNXRUNTIME_DIR is set."""
    spec = None if os.environ.get("ONNXRUNTIME_DIR") else find_spec("onnxruntime")
    if spec is None or spec.origin is None:
        return None
    return min(Path(spec.origin).parent.glob(f"capi/{_ORT}"), default=None)
