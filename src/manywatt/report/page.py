"""A self-contained HTML page, without scripts or external resources."""

import base64
import math
import numbers
import re
from collections.abc import Iterable, Mapping, Sequence
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.figure import Figure

from manywatt.files.atomic import write_text
from manywatt.report.style import render_figure

# A number with or without a unit, or a cell that has none.
_NUMBER = re.compile(r"(-?(\d[\d,.]*(e[+-]\d+)?|inf)(%| [^\W\d]+)?|\N{EN DASH})?")


class Page:
    """An HTML page builder. All text arguments are escaped.

    `summary` is the result in a sentence or two, and `metadata` maps labels to key values.
    `warning` marks an unfavourable result.
    """

    def __init__(
        self,
        title: str,
        summary: str,
        metadata: Mapping[str, object] | None = None,
        *,
        warning: bool = False,
    ) -> None:
        formatted_metadata = {
            label: _format_cell(value) for label, value in (metadata or {}).items()
        }
        self._head = {
            "title": title,
            "summary": summary,
            "metadata": formatted_metadata,
            "warning": warning,
        }
        self._blocks: list[dict[str, Any]] = []

    def add_section(self, heading: str, text: str = "") -> None:
        """Add `heading`, followed by `text` as a paragraph if it is not empty."""
        self._blocks.append({"kind": "heading", "text": heading})
        if text:
            self.add_text(text)

    def add_text(self, text: str) -> None:
        """Add `text` as a paragraph."""
        self._blocks.append({"kind": "text", "text": text})

    def add_figure(self, figure: Figure, caption: str) -> None:
        """Add `figure` with `caption`, as a PNG so that its size is independent of the data."""
        png = base64.b64encode(render_figure(figure, "png")).decode()
        self._blocks.append({"kind": "figure", "png": png, "text": caption})

    def add_table(
        self, header: Sequence[str], rows: Iterable[Sequence[object]], *, row_limit: int = 500
    ) -> None:
        """Add a table of the first `row_limit` of `rows`. Floats get four significant digits."""
        rows = list(rows)
        cells = [[_format_cell(cell) for cell in row] for row in rows[:row_limit]]
        numeric = [
            all(_NUMBER.fullmatch(row[index]) for row in cells) for index in range(len(header))
        ]
        self._blocks.append({"kind": "table", "header": header, "rows": cells, "numeric": numeric})
        if len(rows) > row_limit:
            self.add_text(f"These are the first {row_limit:,} of {len(rows):,} rows.")

    def render_html(self) -> str:
        """Return the whole document."""
        template = resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8")
        jinja = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
        html = jinja.from_string(template).render(blocks=self._blocks, **self._head)
        return html.encode(errors="replace").decode()  # a file name can hold a lone surrogate

    def write(self, path: str | Path) -> None:
        """Replace `path` with the page."""
        write_text(path, self.render_html())


def _format_cell(value: object) -> str:
    match value:
        case bool():
            return "yes" if value else "no"
        case numbers.Integral():
            return f"{value:,}"
        case numbers.Real() if not math.isnan(value):
            return f"{value:,.0f}" if 1e3 <= abs(float(value)) < 1e9 else f"{value:.4g}"
        case None | numbers.Real():
            return "\N{EN DASH}"
        case _:
            return str(value)
