"""Spreadsheet workbooks, which are neither read nor written."""

from pathlib import Path

from manywatt.errors import InputError

_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")


def refuse_workbook(path: str | Path) -> None:
    """Raise `InputError` if `path` has a spreadsheet suffix, such as `.xlsx`.

    CSV data with that suffix would be unreadable, and could overwrite an existing workbook.
    """
    if Path(path).suffix.lower() in _SUFFIXES:
        raise InputError(f"{path}: workbooks are not read or written. Use CSV.")
