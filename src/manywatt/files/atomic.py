"""Write a file so that it is either complete or unchanged."""

import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from manywatt.errors import InputError
from manywatt.files.protection import approve_replacement


@contextmanager
def replace_atomically(path: str | Path) -> Iterator[Path]:
    """Yield a temporary path, with the same suffix, that becomes `path` if the block succeeds."""
    commit = _append_to_stream if _is_stream(Path(path)) else _rename_on_success
    with _convert_os_errors(path), commit(Path(path)) as temporary_path:
        yield temporary_path


def write_text(path: str | Path, text: str) -> None:
    """Replace `path` with `text` in UTF-8."""
    with replace_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8", newline="\n")


def check_writable(path: str | Path) -> None:
    """Raise `InputError` if `path` cannot be written. The file is not modified."""
    with _convert_os_errors(path):
        if not _is_stream(Path(path)):
            _create_temporary_file(Path(path)).unlink()


@contextmanager
def _rename_on_success(path: Path) -> Iterator[Path]:
    temporary_path = _create_temporary_file(path)
    try:
        yield temporary_path
        with temporary_path.open("rb+") as file:
            os.fsync(file.fileno())
        approve_replacement(path, temporary_path)
        temporary_path.replace(os.path.realpath(path))
    finally:
        temporary_path.unlink(missing_ok=True)


@contextmanager
def _append_to_stream(path: Path) -> Iterator[Path]:
    """Yield a temporary path, then append its content to the pipe or device at `path`.

    A rename would replace the pipe or device with a regular file.
    """
    with tempfile.TemporaryDirectory() as directory:
        temporary_path = Path(directory, path.name)
        yield temporary_path
        with temporary_path.open("rb") as source, path.open("ab") as stream:
            shutil.copyfileobj(source, stream)


def _is_stream(path: Path) -> bool:
    is_descriptor = path.parent.as_posix() == "/dev/fd" or path.as_posix() == "/dev/stdout"
    return is_descriptor or path.is_char_device() or path.is_fifo()


def _create_temporary_file(path: Path) -> Path:
    """Create an empty file beside the resolved target, so that a symbolic link is kept."""
    target = Path(os.path.realpath(path))
    if target.is_dir():
        raise InputError(f"{path}: cannot be written: it is a directory. Give a file name.")
    if not target.parent.is_dir():
        raise InputError(f"{path}: cannot be written: the directory {path.parent} does not exist.")
    if target.exists() and not os.access(target, os.W_OK):
        raise InputError(f"{path}: cannot be written: the file is read-only.")
    temporary_path = target.with_name(f".manywatt-{secrets.token_hex(6)}{path.suffix}")
    temporary_path.touch(exist_ok=False)
    if target.exists():
        shutil.copymode(target, temporary_path)
    return temporary_path


@contextmanager
def _convert_os_errors(path: str | Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror or error}.") from error
