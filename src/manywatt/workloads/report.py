"""The features that one file reports for one model."""

import re
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path, PureWindowsPath


class ReportKind(IntEnum):
    """The type of a report file. For a duplicate feature, the higher value takes precedence."""

    COMPILED_MODEL = 0
    CONSOLE = 1
    LOG = 2
    MODEL = 3


@dataclass
class ModelReport:
    kind: ReportKind
    path: Path
    model: str
    values: dict[str, float] = field(default_factory=dict)
    operators: dict[str, int] = field(default_factory=dict)
    lists_every_operator: bool = False
    """If so, an operator that is not listed has a count of zero."""
    truncation: str = ""
    """A description of the missing part, or empty."""
    compiler_version: str = ""
    referenced_files: list[Path] = field(default_factory=list)
    """The model files that the compiler read and wrote, relative to the report's directory."""
    overwritten_files: list[Path] = field(default_factory=list)
    """Files that match this report, but belong to a later compilation."""


def parse_model_name(file_name: str) -> str:
    """`out/net_edgetpu.tflite` and `net.tflite` are both the model `net`."""
    name = PureWindowsPath(file_name.strip()).name  # splits at either kind of slash
    return re.sub(r"(_edgetpu)?(\.(tflite|log|txt))?$", "", name, flags=re.IGNORECASE) or name
