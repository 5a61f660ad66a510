"""Make exported models deployable on ONNX Runtime and TensorRT, and run detectors and OCR."""

from . import _libraries  # noqa: F401  # first, since it lets Windows load _native
from ._commands import compile, convert, eval, inspect, load_op_library, verify
from ._detector import Detection, Detector, Mask, Result
from ._errors import BadInputError, CheckFailedError, Error, GraftWarning
from ._libraries import engine_library, ops_library, session_options
from ._ocr import Ocr, OcrResult, TextLine
from ._reports import CompileReport, ConvertReport, EvalReport, InspectReport, VerifyReport

__all__ = [
    "BadInputError",
    "CheckFailedError",
    "CompileReport",
    "ConvertReport",
    "Detection",
    "Detector",
    "Error",
    "EvalReport",
    "GraftWarning",
    "InspectReport",
    "Mask",
    "Ocr",
    "OcrResult",
    "Result",
    "TextLine",
    "VerifyReport",
    "compile",
    "convert",
    "engine_library",
    "eval",
    "inspect",
    "load_op_library",
    "ops_library",
    "session_options",
    "verify",
]
