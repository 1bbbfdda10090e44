"""The MCSL traffic suite 1.6 (Liu et al., ISVLSI 2011): statistical and recorded patterns.

The suite's own mapping and schedule are dropped. Times are cycles, and messages 32-bit words.
"""

import re
from array import array
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from manywatt.arrays import Floats
from manywatt.graphs.formats.graph_file import GraphFile, enumerate_lines
from manywatt.graphs.formats.raw_graph import RawGraph
from manywatt.graphs.formats.units import (
    Scale,
)
from manywatt.graphs.formats.values import (
    ContentError,
    TaskIndex,
    parse_amount,
    parse_amounts,
)
from manywatt.graphs.limits import check_size
from manywatt.graphs.options import ReadOptions

_WORD = Scale(4, "word")
_COMMENT = re.compile(r"/\*(?s:.*?)(?:\*/|\Z)|#.*")
_COORDINATES = re.compile(r"\([\d, ]*\)")
_HEADER_ROWS = 5  # kind; platform; counts; starting tasks; finishing tasks
_BATCH_TOKENS = 2**14

_Row = tuple[int, list[str]]


class _Batch(NamedTuple):
    """Some rows of tasks or of edges: their first three tokens, and their amounts."""

    lines: list[int]
    tokens: list[str]
    amounts: Floats


def read_mcsl(file: GraphFile, options: ReadOptions) -> RawGraph:
    rows = _split_rows(file.text)
    task_count, edge_count, iterations = _parse_header(list(islice(rows, _HEADER_ROWS)))
    if iterations:
        # After `id core` or `id source target`, each iteration has two columns.
        task_width, edge_width = 2 + 2 * iterations, 3 + 2 * iterations
        task_columns = edge_columns = slice(-iterations, None)
    else:
        # `id core order mean deviation`, and `id source target address memory mean deviation rate`
        task_width, task_columns, edge_width, edge_columns = 5, slice(3, 5), 8, slice(5, 6)
    tasks = list(_read_batches(rows, "task", task_count, task_width, task_columns))
    names = [name for batch in tasks for name in batch.tokens[::3]]
    times = np.concatenate([batch.amounts for batch in tasks])
    task_index = TaskIndex(names)
    sources, targets, sizes = array("i"), array("i"), array("d")
    for batch in _read_batches(rows, "edge", edge_count, edge_width, edge_columns):
        sources.extend(task_index.find_indices(batch.tokens[1::3], batch.lines).tolist())
        targets.extend(task_index.find_indices(batch.tokens[2::3], batch.lines).tolist())
        sizes.extend(batch.amounts.mean(axis=1).tolist())
    if extra_row := next(rows, None):
        raise ContentError(
            f"the header declares {edge_count:,} edges, but more follow.", extra_row[0]
        )
    if iterations:
        work, work_sd = times.mean(axis=1), times.std(axis=1, ddof=min(1, iterations - 1))
        notes = [f"Times and sizes are means over {iterations:,} recorded iterations."]
    else:
        (work, work_sd), notes = times.T, []
    return RawGraph(
        names=names,
        work=work,
        work_sd_cycles=work_sd,
        sources=sources,
        targets=targets,
        sizes=sizes,
        size_scale=_WORD,
        notes=notes,
    )


def _split_rows(text: str) -> Iterator[_Row]:
    if "#" in text or "/" in text:
        text = _COMMENT.sub(lambda comment: "\n" * comment[0].count("\n"), text)
    for line, content in enumerate_lines(text):
        if tokens := (_COORDINATES.sub("0", content) if "(" in content else content).split():
            yield line, tokens


def _parse_header(header: Sequence[_Row]) -> tuple[int, int, int]:
    """The numbers of tasks, edges and recorded iterations; a statistical pattern has none."""
    if len(header) < _HEADER_ROWS:
        raise ContentError("the file ends inside its header; is it truncated?")
    (kind_line, kind), _, (line, tokens), *_ = header
    if kind not in (["0"], ["1"]):
        raise ContentError("expected 0 for a statistical or 1 for a recorded pattern.", kind_line)
    expected = ["tasks", "edges", "iterations"][: 2 + int(kind[0])]
    counts = [int(parse_amount(token, "a count", line)) for token in tokens]
    if len(counts) != len(expected) or 0 in counts[2:]:
        raise ContentError(f"expected the numbers of {', '.join(expected)}.", line)
    if counts[0] == 0:
        raise ContentError("the header declares no tasks.", line)
    check_size(*counts[:2])
    return counts[0], counts[1], sum(counts[2:])


def _read_batches(
    rows: Iterator[_Row], row_kind: str, count: int, width: int, columns: slice
) -> Iterator[_Batch]:
    read_count = 0
    while read_count < count:
        batch = list(islice(rows, min(count - read_count, _BATCH_TOKENS // width + 1)))
        if not batch:
            raise ContentError(
                f"the file ends after {read_count:,} of {count:,} {row_kind}s; is it truncated?"
            )
        read_count += len(batch)
        yield _parse_batch(batch, row_kind, width, columns)


def _parse_batch(rows: Sequence[_Row], row_kind: str, width: int, columns: slice) -> _Batch:
    lines, leading_tokens, values = [], [], []
    for line, tokens in rows:
        if len(tokens) != width:
            hint = "is the file truncated?" if len(tokens) < width else "is a count wrong?"
            raise ContentError(
                f"{row_kind} rows need {width} values, not {len(tokens)}; {hint}", line
            )
        lines.append(line)
        leading_tokens += tokens[:3]
        values += tokens[columns]
    value_count = len(values) // len(rows)
    table = parse_amounts(
        values, lambda index: (f"an amount of this {row_kind}", lines[index // value_count])
    )
    return _Batch(lines, leading_tokens, np.reshape(table, (-1, value_count)))
