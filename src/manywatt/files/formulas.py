"""Reversibly escape CSV text that a spreadsheet would evaluate as a formula."""

import polars as pl

# Where the list separator is a semicolon, a spreadsheet starts a new cell at each one.
_CELL_START = r"(^|[;\t\r\n])"
_FORMULA = r"""('*[ "]*[=+\-@])"""


def escape_formulas(texts: pl.Series) -> pl.Series:
    """Put an apostrophe before what would be a formula. A number such as -5 needs none."""
    escaped = texts.str.replace_all(_CELL_START + _FORMULA, "${1}'${2}")
    return texts.zip_with(texts.str.contains(r"^[-+]\d+(\.\d+)?$").fill_null(True), escaped)


def unescape_formulas(texts: pl.Series) -> pl.Series:
    """Undo `escape_formulas`, and the `="007"` with which other tools keep a cell as text."""
    texts = texts.str.replace(r'^="([^"]*)"$', "${1}")
    return texts.str.replace_all(f"{_CELL_START}'{_FORMULA}", "${1}${2}")
