"""An append-only record of finished jobs: a header line, then a line of JSON a result."""

import base64
import io
import json
import os
import threading
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import filelock
import numpy as np

from manywatt.errors import InputError, ManywattError
from manywatt.files.atomic import check_writable
from manywatt.files.npy import parse_npy, serialize_npy

FORMAT = 1

_KIND = "manywatt journal"
_ARRAY = "$npy"
_LOCK_POLL_S = 0.05


class Journal:
    """The results of one study by key, on disk as soon as they are recorded.

    Opening an existing journal resumes it. That is refused if `settings`, which should hold all
    that decides the results, differ from the stored ones, or if another process has it open
    for longer than `lock_timeout_s`.

    Values may be JSON types, NaN or NumPy arrays. Without a path, nothing is written.
    """

    def __init__(
        self, path: str | Path | None, settings: Mapping[str, Any], *, lock_timeout_s: float = 0.0
    ) -> None:
        self.path = None if path is None else Path(path)
        self.results: dict[str, Any] = {}
        self._file: io.FileIO | None = None
        self._write_lock = threading.Lock()
        if self.path is not None:
            check_writable(self.path)
            self._file = io.FileIO(self.path, "a+")
            try:
                self._lock_file(self._file, lock_timeout_s)
                self._load_file(self._file, settings)
            except BaseException:
                self.close()
                raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the file and release its lock."""
        with self._write_lock:
            if self._file is not None:
                self._file.close()

    def record(self, key: str, value: Any) -> Any:
        """Append `value` under `key`, and return its deserialized copy. Thread-safe."""
        line = _encode_line({"key": key, "value": value})
        stored = self._decode_line(line)["value"]
        with self._write_lock:
            if self._file is not None:
                self._append_line(self._file, line)
            self.results[key] = stored
        return stored

    def _lock_file(self, file: io.FileIO, timeout_s: float) -> None:
        """Lock `file`, waiting up to `timeout_s`. The OS releases the lock if the process dies."""
        deadline_s = time.monotonic() + timeout_s
        try:
            while not filelock.lock_descriptor(file.fileno(), blocking=False):
                if time.monotonic() >= deadline_s:
                    raise InputError(f"{self.path}: another process is using this journal.")
                time.sleep(_LOCK_POLL_S)
        except OSError as error:
            raise InputError(
                f"{self.path}: its file system does not support locks ({error.strerror}), which "
                "keep two processes from writing one journal. Choose a path on a local disk, or "
                "mount the file system with locks (flock on Lustre; not nolock on NFS)."
            ) from error

    def _load_file(self, file: io.FileIO, settings: Mapping[str, Any]) -> None:
        header = _encode_line({"kind": _KIND, "format": FORMAT, "settings": dict(settings)})
        file.seek(0)
        with open(file.fileno(), "rb", closefd=False) as lines:
            stored_header = lines.readline()
            if stored_header != header and header.startswith(stored_header):
                self._append_line(file, header.removeprefix(stored_header))
                return
            _check_header(stored_header, json.loads(header)["settings"], str(self.path))
            for line_number, line in enumerate(lines, start=2):
                if not line.endswith(b"\n"):
                    file.truncate(lines.tell() - len(line))  # partial write of a killed process
                elif line.strip():
                    self._restore_entry(line, line_number)

    def _restore_entry(self, line: bytes, line_number: int) -> None:
        try:
            entry = self._decode_line(line)
            self.results[entry["key"]] = entry["value"]
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            raise InputError(
                f"{self.path}, line {line_number}: damaged. Delete that line to run its job again."
            ) from error

    def _append_line(self, file: io.FileIO, line: bytes) -> None:
        size = file.seek(0, os.SEEK_END)
        try:
            while line:
                line = line[file.write(line) :]
            os.fsync(file.fileno())
        except OSError as error:
            # A partial line would corrupt the next successful append.
            file.truncate(size)
            raise ManywattError(
                f"{self.path}: cannot be written: {error.strerror}. Earlier results are kept."
            ) from error

    def _decode_line(self, line: bytes) -> Any:
        def restore_array(members: dict[str, Any]) -> Any:
            if members.keys() == {_ARRAY}:
                return parse_npy(base64.b64decode(members[_ARRAY]), source=str(self.path))
            return members

        return json.loads(line, object_hook=restore_array)


def _check_header(line: bytes, settings: dict[str, Any], path: str) -> None:
    try:
        header = json.loads(line) if line.endswith(b"\n") else None
    except ValueError, RecursionError:
        header = None
    match header:
        case {"kind": kind, "format": int(format)} if kind == _KIND and format > FORMAT:
            raise InputError(f"{path}: was written by a later release. Upgrade Manywatt.")
        case {"kind": kind, "settings": dict(stored)} if kind == _KIND:
            for name in stored | settings:
                old_json, new_json = (
                    json.dumps(values.get(name), sort_keys=True) for values in (stored, settings)
                )
                if old_json != new_json:
                    raise InputError(
                        f"{path}: was started with {name} = {old_json:.80}, not {new_json:.80}. "
                        "Resume with the same settings, or delete the journal to start again."
                    )
        case _:
            raise InputError(f"{path}: exists and is not a Manywatt journal.")


def _encode_line(entry: dict[str, Any]) -> bytes:
    return json.dumps(entry, default=_convert_numpy, separators=(",", ":")).encode() + b"\n"


def _convert_numpy(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return {_ARRAY: base64.b64encode(serialize_npy(value)).decode()}
    if isinstance(value, np.generic):
        return value.item()
    raise TypeError(f"a journal cannot hold a {type(value).__name__}")
