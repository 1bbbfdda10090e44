"""Reading bytes and text from input files, with size limits and encoding detection."""

import re
from pathlib import Path

lazy import charset_normalizer

from manywatt.errors import InputError
from manywatt.files.protection import record_read

MEGABYTE = 2**20
DEFAULT_LIMIT_BYTES = 512 * MEGABYTE

_BINARY_CHARACTER = re.compile(r"[\x00-\x08]")
_BINARY_SAMPLE_CHARACTERS = 64
# The name for a message, the signature, and the suffixes of a format that has no signature.
_BINARY_FORMATS = (
    ("a TensorFlow Lite model", rb"....TFL3", (".tflite",)),
    ("an ONNX model", b"", (".onnx",)),
    ("a Protocol Buffers file", b"", (".pb",)),
    ("a compressed file", rb"\x1f\x8b|BZh|\xfd7zXZ|\x28\xb5\x2f\xfd", ()),
    ("a zip archive, such as a workbook or a saved model", rb"PK\x03\x04", ()),
    ("a NumPy array", rb"\x93NUMPY", ()),
    ("a Parquet table under another suffix", rb"PAR1", ()),
    ("an HDF5 file", rb"\x89HDF", ()),
    ("an image", rb"\x89PNG|\xff\xd8\xff|II\*\0|MM\0\*", ()),
)


def read_bytes(path: str | Path, *, limit_bytes: int = DEFAULT_LIMIT_BYTES) -> bytes:
    """Return the contents of a file or a pipe that holds no more than `limit_bytes`."""
    if "\0" in str(path):
        raise InputError(f"{str(path)!r}: is not a valid file name.")
    record_read(path)
    try:
        with Path(path).open("rb") as file:
            size, chunks = Path(path).stat().st_size, []
            # A pipe has no size, so the limit is also checked while reading.
            byte_count, chunk_size = 0, max(size, MEGABYTE)
            while max(size, byte_count) <= limit_bytes and (chunk := file.read(chunk_size)):
                chunks.append(chunk)
                byte_count, chunk_size = byte_count + len(chunk), MEGABYTE
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}.") from error
    if max(size, byte_count) > limit_bytes:
        raise InputError(f"{path}: larger than the limit of {limit_bytes / MEGABYTE:g} MB.")
    return b"".join(chunks)


def read_text(path: str | Path, *, limit_bytes: int = DEFAULT_LIMIT_BYTES) -> str:
    """Return a file's text, without a byte order mark and with every line ending in `\\n`."""
    data = read_bytes(path, limit_bytes=limit_bytes)
    decoded = data.decode() if data.isascii() else _decode_bytes(data)  # which makes another copy
    text = data.decode("latin_1") if decoded is None else decoded
    text = text.removesuffix("\0").removesuffix("\x1a")  # the end marks of C and DOS
    if "\0" in text or _BINARY_CHARACTER.search(text, endpos=_BINARY_SAMPLE_CHARACTERS):
        raise InputError(f"{path}: {_describe_binary_file(path, data, text)}.")
    if decoded is None:
        raise InputError(f"{path}: has an unknown text encoding. Save it as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def _decode_bytes(data: bytes) -> str | None:
    # Language heuristics fail on tables, so no sample is scored: the first of these encodings that
    # decodes the whole file is used.
    encodings = ["utf_8", "utf_16", "utf_32", "cp1252"]
    match = charset_normalizer.from_bytes(
        data, cp_isolation=encodings, preemptive_behaviour=False, steps=1, chunk_size=0
    ).best()
    return None if match is None else str(match)


def _describe_binary_file(path: str | Path, data: bytes, text: str) -> str:
    suffix = Path(path).suffix.lower()
    for name, signature, suffixes in _BINARY_FORMATS:
        if (signature and re.match(signature, data, re.DOTALL)) or suffix in suffixes:
            return f"is {name}, not a text file"
    if re.match(rb"(?:[\t-~]\0){8}|(?:\0[\t-~]){8}", data):
        return "is UTF-16 without a byte order mark. Save it as UTF-8"
    index = text.find("\0")
    if index > 0 and not _BINARY_CHARACTER.search(text, endpos=index):
        line = text.count("\n", 0, index) + 1
        return f"has a NUL byte in line {line}, so it is damaged or not a text file"
    return "holds binary data, so it is not a text file"
