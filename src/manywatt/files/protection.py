"""Keep a command from replacing one of its inputs, or a file of another kind than its output.

`text.read_bytes` reports every read and `atomic.replace_atomically` every replacement, so a reader
or a writer needs no code of its own. Outside `protect_files`, nothing is checked.
"""

import contextlib
import errno
import filecmp
import os
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, NoReturn

from manywatt.errors import InputError
from manywatt.files.file_types import FileFormat, FileKind, identify_file

_ORIGIN_ATTRIBUTE = "user.manywatt.origin"
# Files of the other formats do not state what they hold: an image and a power map are both arrays.
_SELF_DESCRIBING_FORMATS = ("model", "report", "json", "table")


class Output(NamedTuple):
    """A file that a command will write."""

    path: Path
    formats: Collection[FileFormat] = ()
    """The formats that the command may write there. Empty if not known in advance."""
    is_resumable: bool = False
    """Whether the command reads its earlier output there in order to continue."""


class FileGuard:
    """The files that one command has read and written.

    Args:
        command: The name that is recorded on the outputs as their origin.
        overwrite: Whether existing files may be replaced without any check.
        remedy: The hint that is appended to each error message.
    """

    def __init__(self, command: str, *, overwrite: bool, remedy: str) -> None:
        self._command, self._overwrite, self._remedy = command, overwrite, remedy
        self._outputs: dict[Path, Output] = {}
        self._unchecked_outputs: list[Output] = []
        self._read_paths: set[Path] = set()
        self._resumed_paths: set[Path] = set()
        self._written_paths: set[Path] = set()

    def declare_output(self, output: Output) -> None:
        """Register `output`, and refuse it if it is an input or another output."""
        target = _resolve_path(output.path)
        if target in self._outputs and (target.is_file() or not target.exists()):
            raise InputError(f"{output.path}: is named as two outputs. Give each its own name.")
        self._outputs[target] = output
        self._refuse_input(output.path, target)
        self._unchecked_outputs.append(output)

    def check_formats(self) -> None:
        """Refuse a declared output at whose path a file of another format exists."""
        outputs, self._unchecked_outputs = self._unchecked_outputs, []
        for output in outputs:
            target = _resolve_path(output.path)
            if output.formats and self._is_protected(target) and not self._is_own_output(target):
                existing_format = identify_file(target).format
                if existing_format not in output.formats:
                    self._refuse_format(output.path, existing_format, " or ".join(output.formats))

    def record_read(self, path: Path) -> None:
        """Protect `path` from replacement, and refuse at once if it is a declared output."""
        target = _resolve_path(path)
        output = self._outputs.get(target)
        is_resumed = output and output.is_resumable
        (self._resumed_paths if is_resumed else self._read_paths).add(target)
        if output:
            self._refuse_input(output.path, target)

    def approve_replacement(self, path: Path, temporary_path: Path) -> None:
        """Refuse to move `temporary_path` to `path` if that loses data, else record its origin."""
        target = _resolve_path(path)
        self._refuse_input(path, target)
        self.check_formats()
        if self._is_protected(target):
            existing, new = identify_file(target), identify_file(temporary_path)
            if existing.format != new.format:
                self._refuse_format(path, existing.format, new.format)
            if not (
                self._is_own_output(target)
                or target in self._resumed_paths
                or _match_schemas(existing, new, tracks_origin=_read_origin(target) is not None)
                or filecmp.cmp(target, temporary_path, shallow=False)
            ):
                self._refuse(path, "exists, and is not an unmodified output of this command")
        self._written_paths.add(target)
        with contextlib.suppress(AttributeError, OSError):  # no extended attributes here
            os.setxattr(temporary_path, _ORIGIN_ATTRIBUTE, self._format_origin(temporary_path))

    def _is_protected(self, target: Path) -> bool:
        is_exempt = self._overwrite or target in self._written_paths
        return not is_exempt and target.is_file() and target.stat().st_size > 0

    def _is_own_output(self, target: Path) -> bool:
        return _read_origin(target) == self._format_origin(target)

    def _format_origin(self, path: Path) -> bytes:
        """Return the command name with the size and mtime of `path`.

        An in-place edit preserves the extended attribute, but changes the mtime.
        """
        status = path.stat()
        return f"{self._command} {status.st_size} {status.st_mtime_ns}".encode()

    def _refuse_input(self, path: Path, target: Path) -> None:
        if target in self._read_paths and self._is_protected(target):
            self._refuse(path, "is an input of this command, and would be overwritten")

    def _refuse_format(self, path: Path, existing_format: str, new_format: str) -> NoReturn:
        self._refuse(path, f"exists with another format ({existing_format}, not {new_format})")

    def _refuse(self, path: Path, cause: str) -> NoReturn:
        raise InputError(f"{path}: {cause}. {self._remedy}")


# Not a context variable, because worker threads read and write files too.
_active_guards: list[FileGuard] = []


@contextlib.contextmanager
def protect_files(guard: FileGuard) -> Iterator[None]:
    """Report this process's reads and replacements to `guard` inside the block."""
    _active_guards.append(guard)
    try:
        yield
    finally:
        _active_guards.remove(guard)


def declare_outputs(outputs: Iterable[Output]) -> None:
    """Register `outputs` that no option names, so that they too are checked before long work."""
    for output in outputs:
        for guard in _active_guards:
            guard.declare_output(output)


def check_output_formats() -> None:
    """Check the declared outputs: once the inputs are validated, and before long work."""
    for guard in _active_guards:
        guard.check_formats()


def record_read(path: str | Path) -> None:
    """Report an input that is opened without `read_bytes` or `read_text`."""
    for guard in _active_guards:
        guard.record_read(Path(path))


def approve_replacement(path: Path, temporary_path: Path) -> None:
    """Raise `InputError` if an active guard forbids moving `temporary_path` to `path`."""
    for guard in _active_guards:
        guard.approve_replacement(path, temporary_path)


def _resolve_path(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _read_origin(path: Path) -> bytes | None:
    """Return the recorded origin: empty if there is none, None if the system cannot record one."""
    try:
        return os.getxattr(path, _ORIGIN_ATTRIBUTE)
    except AttributeError:  # only Linux has the function
        return None
    except OSError as error:
        return b"" if error.errno == errno.ENODATA else None


def _match_schemas(existing: FileKind, new: FileKind, *, tracks_origin: bool) -> bool:
    """Whether the contents alone show that `existing` is an earlier version of `new`.

    Without `tracks_origin`, no stronger evidence exists, so similar contents must be enough.
    """
    if existing.format == "binary":
        return False
    if tracks_origin and existing.format not in _SELF_DESCRIBING_FORMATS:
        return False
    if tracks_origin and existing.format == "table" and not existing.schema <= new.schema:
        return False  # the user may have added the other columns
    return 2 * len(existing.schema & new.schema) >= len(existing.schema | new.schema)
