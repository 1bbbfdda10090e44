"""The Standard Task Graph format (Tobita and Kasahara, 2002; doi:10.1002/jos.116).

After a task count, a row is `task time count predecessors...`. In the layout with communication
costs a row ends at `count`, and that many `predecessor cost` rows follow.
"""

import re
from itertools import chain, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from manywatt.arrays import Bools, Floats, Ints
from manywatt.files.atomic import replace_atomically
from manywatt.graphs.formats.graph_file import GraphFile
from manywatt.graphs.formats.raw_graph import UNKNOWN_SIZE, RawGraph
from manywatt.graphs.formats.units import (
    LINK_BYTES_PER_CYCLE,
    get_size_scale,
    get_work_scale,
)
from manywatt.graphs.formats.values import (
    ContentError,
    format_number,
    parse_amount,
)
from manywatt.graphs.graph import DEFAULT_EDGE_BYTES, TaskGraph
from manywatt.graphs.limits import check_size
from manywatt.graphs.options import STG_CYCLES_PER_UNIT, ReadOptions

_COMMENT = re.compile("#.*")


class _Rows(NamedTuple):
    """The numeric values of the non-empty lines, with each line's offset, width and number."""

    values: Floats
    start: Ints
    width: Ints
    line: Ints

    def select_rows(self, rows: Bools | slice) -> _Rows:
        return _Rows(self.values, self.start[rows], self.width[rows], self.line[rows])

    def get_column(self, index: int) -> Floats:
        return self.values[self.start + index]


class _Edges(NamedTuple):
    source_number: Floats
    target: Ints
    cost: Floats
    line: Ints


def read_stg(file: GraphFile, options: ReadOptions) -> RawGraph:
    lines = _COMMENT.sub("", file.text).split("\n")
    declared_count, header_line = _parse_header(lines)
    body = _parse_rows(lines, header_line)
    tasks, edges = _parse_cost_layout(body) if _has_costs(body) else _parse_standard_layout(body)
    numbers = _parse_task_numbers(tasks, declared_count)
    sources = _resolve_sources(edges, numbers)
    is_real = ~_find_dummy_tasks(tasks, numbers, sources, declared_count)
    is_real_edge = is_real[sources] & is_real[edges.target]
    index = np.cumsum(is_real) - 1
    unit = get_work_scale(options, default=STG_CYCLES_PER_UNIT)
    return RawGraph(
        names=list(map(str, numbers[is_real].tolist())),
        work=tasks.get_column(1)[is_real],
        sources=index[sources[is_real_edge]],
        targets=index[edges.target[is_real_edge]],
        sizes=edges.cost[is_real_edge],
        work_scale=unit,
        size_scale=get_size_scale(options, default=unit.factor * LINK_BYTES_PER_CYCLE),
    )


def _parse_header(lines: list[str]) -> tuple[int, int]:
    """The task count and its line. The prototype set adds a processor count, which is unused."""
    for line, text in enumerate(lines, 1):
        if tokens := text.split():
            if len(tokens) > 2 or not tokens[0].isdecimal():
                raise ContentError(f"expected the task count, not {text.strip()[:40]!r}.", line)
            check_size(float(tokens[0]))
            return int(float(tokens[0])), line
    raise ContentError("the file holds only comments.")


def _parse_rows(lines: list[str], header_line: int) -> _Rows:
    body = lines[header_line:]
    width = np.fromiter(map(len, map(str.split, body)), np.int64, len(body))
    start = np.cumsum(width) - width
    try:
        tokens = chain.from_iterable(map(str.split, body))
        values = np.fromiter(map(float, tokens), np.float64, width.sum())
    except ValueError:
        for line, text in enumerate(body, header_line + 1):
            for token in text.split():
                parse_amount(token, "a value", line)
        raise
    rows = _Rows(values, start, width, np.arange(len(body)) + header_line + 1).select_rows(
        width > 0
    )
    if not len(values):
        raise ContentError("the file ends before its first task; is it truncated?", header_line)
    valid = np.isfinite(values) & (values >= 0)
    if not valid.all():
        first = valid.argmin()
        line = rows.line[np.searchsorted(rows.start, first, side="right") - 1]
        parse_amount(values[first], "a value", line)
    return rows


def _has_costs(body: _Rows) -> bool:
    """Whether `body` has the layout with communication costs.

    Its first two-column row must follow a task row whose predecessor count is above 0.
    """
    previous_row = np.flatnonzero(body.width == 2)[:1] - 1
    if not len(previous_row) or previous_row[0] < 0 or body.width.max() > 3:
        return False
    return bool(
        body.width[previous_row[0]] == 3 and body.values[body.start[previous_row[0]] + 2] > 0
    )


def _parse_standard_layout(tasks: _Rows) -> tuple[_Rows, _Edges]:
    counts = _check_predecessor_counts(tasks, tasks.width - 3)
    target = np.repeat(np.arange(len(counts)), counts)
    is_predecessor = np.ones(len(tasks.values), bool)
    for column in range(3):
        is_predecessor[tasks.start + column] = False
    cost = np.full(len(target), UNKNOWN_SIZE)
    return tasks, _Edges(tasks.values[is_predecessor], target, cost, tasks.line[target])


def _parse_cost_layout(body: _Rows) -> tuple[_Rows, _Edges]:
    is_task = body.width != 2
    tasks, pairs = body.select_rows(is_task), body.select_rows(~is_task)
    target = (np.cumsum(is_task) - 1)[~is_task]
    _check_predecessor_counts(tasks, np.bincount(target, minlength=len(tasks.start)))
    return tasks, _Edges(pairs.get_column(0), target, pairs.get_column(1), pairs.line)


def _check_predecessor_counts(tasks: _Rows, actual_counts: Ints) -> Ints:
    """Return `actual_counts`, or raise if it differs from the counts declared in `tasks`."""
    if (tasks.width < 3).any():
        raise ContentError(
            "a task needs its number, its time and its count of predecessors; "
            "is the file truncated?",
            tasks.line[(tasks.width < 3).argmax()],
        )
    invalid = tasks.get_column(2) != actual_counts
    if invalid.any():
        row = invalid.argmax()
        number, declared_predecessors = tasks.get_column(0)[row], tasks.get_column(2)[row]
        hint = (
            "is the file truncated?"
            if actual_counts[row] < declared_predecessors
            else "is there an extra column?"
        )
        raise ContentError(
            f"task {number:.15g} declares {declared_predecessors:.15g} predecessors "
            f"but lists {actual_counts[row]}; {hint}",
            tasks.line[row],
        )
    return actual_counts


def _parse_task_numbers(tasks: _Rows, declared_count: int) -> Ints:
    """Return the task numbers in `tasks`, which must be consecutive once sorted."""
    numbers = tasks.get_column(0)
    if not declared_count <= len(numbers) <= declared_count + 2:
        hint = "; is it truncated?" if len(numbers) < declared_count else "."
        raise ContentError(
            f"the file declares {declared_count:,} tasks but has {len(numbers):,} task rows{hint}",
            tasks.line[-1],
        )
    order = np.argsort(numbers, kind="stable")
    expected = np.arange(len(numbers)) + (numbers.min() > 0)
    invalid = numbers[order] != expected
    if invalid.any():
        row, missing = order[invalid.argmax()], expected[invalid.argmax()]
        cause = (
            "is given twice" if numbers[row] == missing - 1 else f"is given, but no task {missing}"
        )
        raise ContentError(f"task {numbers[row]:.15g} {cause}.", tasks.line[row])
    return numbers.astype(np.int64)


def _resolve_sources(edges: _Edges, numbers: Ints) -> Ints:
    source_numbers, first, last = edges.source_number, numbers.min(), numbers.max()
    is_known = (
        (source_numbers >= first)
        & (source_numbers <= last)
        & (source_numbers == np.floor(source_numbers))
    )
    if not is_known.all():
        edge = is_known.argmin()
        raise ContentError(
            f"task {numbers[edges.target[edge]]} lists predecessor {source_numbers[edge]:.15g}, "
            f"but the graph has tasks {first} to {last}.",
            edges.line[edge],
        )
    return np.argsort(numbers)[source_numbers.astype(np.int64) - int(first)]


def _find_dummy_tasks(tasks: _Rows, numbers: Ints, sources: Ints, declared_count: int) -> Bools:
    """Return a mask of the dummy entry and exit rows, which `declared_count` may include."""
    has_no_work = tasks.get_column(1) == 0
    is_end = np.bincount(sources, minlength=len(numbers)) == 0
    is_entry = (numbers == 0) & has_no_work & (tasks.get_column(2) == 0)
    last = numbers.argmax()
    is_only_exit = is_end[last] and np.count_nonzero(is_end & ~is_entry) == 1
    has_exit = (
        has_no_work[last] and is_end[last] and (is_only_exit or numbers[last] > declared_count)
    )
    # Without its last two rows, a standard file looks like one whose header counts the dummies.
    if is_entry.any() and numbers[last] <= declared_count and not is_only_exit:
        raise ContentError(
            f"the file declares {declared_count:,} tasks but ends after task {numbers[last]}, "
            f"without the exit task {declared_count + 1} that follows all others; is it truncated?",
            tasks.line[-1],
        )
    return np.asarray(is_entry | ((numbers == numbers[last]) & has_exit))


def write_stg(graph: TaskGraph, path: Path) -> list[str]:
    """Write the standard layout, or the one with communication costs if edge sizes need it."""
    has_sizes = bool((graph.edge_bytes != DEFAULT_EDGE_BYTES).any())
    time = graph.work_cycles / STG_CYCLES_PER_UNIT
    cost = graph.edge_bytes / (STG_CYCLES_PER_UNIT * LINK_BYTES_PER_CYCLE)
    edge_texts = [f" {source}" for source in (graph.edge_source + 1).tolist()]
    if has_sizes:
        edge_texts = [
            f"\n   {text} {format_number(edge_cost)}"
            for text, edge_cost in zip(edge_texts, cost.tolist(), strict=True)
        ]
    dummy_edge = "\n    {} 0" if has_sizes else " {}"
    exits = (np.flatnonzero(np.diff(graph.succ_start) == 0) + 1).tolist()
    inputs = (
        edge_texts[start:end] or [dummy_edge.format(0)]
        for start, end in pairwise(graph.pred_start.tolist())
    )
    with replace_atomically(path) as temporary, temporary.open("w", encoding="utf-8") as file:
        file.write(f"{graph.task_count}\n0 0 0\n")
        for task, (units, edges) in enumerate(zip(time.tolist(), inputs, strict=True), 1):
            file.write(f"{task} {format_number(units)} {len(edges)}{''.join(edges)}\n")
        file.write(
            f"{graph.task_count + 1} 0 {len(exits)}{''.join(map(dummy_edge.format, exits))}\n"
            f"# Tasks       : {graph.task_count} (+dummy tasks : 2)\n"
            f"# Edges       : {graph.edge_count}\n"
            f"# CP Length   : {format_number(graph.critical_path_cycles / STG_CYCLES_PER_UNIT)}\n"
            f"# Parallelism : {graph.parallelism:.6f}\n"
        )
    return _list_format_warnings(graph, has_sizes, time)


def _list_format_warnings(graph: TaskGraph, has_sizes: bool, time: Floats) -> list[str]:
    has_custom_names = any(name != str(task) for task, name in enumerate(graph.names, 1))
    conditions = {
        "STG cannot hold task names: tasks are numbered from 1.": has_custom_names,
        "STG cannot hold deviations of task times.": graph.work_sd_cycles.any(),
        "STG cannot hold the period.": graph.period_s is not None,
        "STG cannot hold release times.": graph.release_s is not None,
        "STG cannot hold deadlines.": graph.deadline_s is not None,
        "STG cannot hold soft deadlines.": graph.soft_deadline_s is not None,
        "STG cannot hold delay edges.": graph.delay_edges is not None,
        "Standard STG cannot hold edge sizes, so the layout with communication costs is used, at "
        "4,000 bytes a unit. An edge size of 256 bytes gives the standard layout.": has_sizes,
        "Some times are fractions of the unit of 1,000 cycles, which other STG readers may not "
        "accept.": (time != np.rint(time)).any(),
    }
    return [warning for warning, applies in conditions.items() if applies]
