"""The features in a TensorFlow Lite file, before or after compilation."""

import math
import struct
from collections import Counter
from pathlib import Path
from typing import Any

from manywatt.errors import InputError, ManywattError
from manywatt.workloads.report import ModelReport, ReportKind, parse_model_name

_EDGETPU_OPERATOR = "edgetpu-custom-op"
_MAX_ENTRIES = 200_000
_PARSE_ERRORS = (struct.error, ValueError, TypeError, IndexError, AttributeError, OverflowError)


def parse_tflite(data: bytes, path: Path) -> ModelReport:
    try:
        import tflite
    except ImportError as error:
        raise ManywattError(f"{path}: to read it, run: pip install tflite") from error
    if data[4:8] != b"TFL3":
        raise InputError(f"{path}: not a TensorFlow Lite model: it lacks the identifier TFL3.")
    try:
        model = tflite.Model.GetRootAs(data)
        _check_buffers(model, len(data))
        operators = _count_operators(model, tflite.BUILTIN_OPCODE2NAME)
        image_side = _read_image_side(model.Subgraphs(0))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except _PARSE_ERRORS as error:
        raise InputError(f"{path}: the TensorFlow Lite model is damaged or truncated.") from error

    name = parse_model_name(path.name)
    if subgraphs := operators.pop(_EDGETPU_OPERATOR, 0):
        # What runs on the TPU is hidden in those operators, so no operator's count is known.
        report = ModelReport(ReportKind.COMPILED_MODEL, path, name)
        report.values.update(
            compiled_size_bytes=len(data), tpu_subgraphs=subgraphs, cpu_ops=operators.total()
        )
    else:
        report = ModelReport(
            ReportKind.MODEL, path, name, {}, dict(operators), lists_every_operator=True
        )
        report.values.update(model_size_bytes=len(data), total_ops=operators.total())
    if image_side:
        report.values["image_shape"] = image_side
    return report


def _validate_range(count: int) -> range:
    if count > _MAX_ENTRIES:
        raise InputError(
            f"lists {count:,} operators or other parts; the limit is {_MAX_ENTRIES:,}. "
            "Is it damaged or truncated?"
        )
    return range(count)


def _check_buffers(model: Any, size_bytes: int) -> None:
    """Raise if a buffer of `model` extends past `size_bytes`, as in a truncated file."""
    for index in _validate_range(model.BuffersLength()):
        buffer = model.Buffers(index)
        buffer.DataAsNumpy()
        if buffer.Offset() + buffer.Size() > size_bytes:
            raise ValueError("weights lie past the end")


def _count_operators(model: Any, builtin_names: dict[int, str]) -> Counter[str]:
    names = []
    for code in map(model.OperatorCodes, _validate_range(model.OperatorCodesLength())):
        builtin = builtin_names.get(code.BuiltinCode(), f"BUILTIN_{abs(code.BuiltinCode())}")
        names.append(
            _EDGETPU_OPERATOR if code.CustomCode() == _EDGETPU_OPERATOR.encode() else builtin
        )
    graph = model.Subgraphs(0)
    operators = list(map(graph.Operators, _validate_range(graph.OperatorsLength())))
    for operator in operators:
        operator.CustomOptionsAsNumpy()  # a compiled model's program: raises if it is truncated
    return Counter(names[operator.OpcodeIndex()] for operator in operators)


def _read_image_side(graph: Any) -> float | None:
    """Return the side of the first input that is [batch, height, width, channels]."""
    for index in _validate_range(graph.InputsLength()):
        tensor = graph.Tensors(graph.Inputs(index))
        if tensor.ShapeLength() == 4:
            height, width = tensor.Shape(1), tensor.Shape(2)
            is_dynamic = max(height, width) <= 1 or min(height, width) < 1  # chosen at run time
            return None if is_dynamic else math.sqrt(height * width)
    return None
