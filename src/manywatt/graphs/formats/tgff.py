"""TGFF (Dick, Rhodes and Wolf, CODES 1998), and the E3S benchmarks that are written in it.

Tasks and arcs have only a type. Tables give each task type a time and each arc type a size.
"""

import copy
import math
from collections.abc import Sequence

import numpy as np

from manywatt.arrays import Floats, Ints
from manywatt.graphs.formats.constraints import Constraint
from manywatt.graphs.formats.graph_file import GraphFile
from manywatt.graphs.formats.raw_graph import RawGraph
from manywatt.graphs.formats.tgff_parser import Block, Statements, parse_blocks
from manywatt.graphs.formats.tgff_tables import Processor, find_processors, read_arc_sizes
from manywatt.graphs.formats.units import get_work_scale
from manywatt.graphs.formats.values import ContentError, TaskIndex, parse_amount
from manywatt.graphs.options import ReadOptions
from manywatt.graphs.profile import Profile, check_row_count, find_core_type

_DEADLINE_KINDS = {"HARD_DEADLINE": "deadline_s", "SOFT_DEADLINE": "soft_deadline_s"}


def read_tgff(file: GraphFile, options: ReadOptions) -> RawGraph:
    graphs: list[Block] = []
    tables: list[Block] = []
    for block in parse_blocks(file.text):
        (graphs if block.is_graph else tables).append(block)
    if not any(graph.tasks.names for graph in graphs):
        raise ContentError("no block has a TASK line.")
    if not options.ignore_resources:
        _refuse_hosts(graphs, tables)
    raw, tasks, arcs = _join_graphs(graphs, options)
    processor = None
    if processors := find_processors(tables, options):
        raw, processor = _add_costs(raw, file, processors, tasks, options)
    sizes, size_scale, notes = read_arc_sizes(tables, arcs, processor, raw.work_scale, options)
    if unused := sorted({*graph.task_attributes for graph in graphs}):
        notes.append(f"These task attributes are not used: {', '.join(unused[:20])}.")
    return copy.replace(raw, sizes=sizes, size_scale=size_scale, notes=[*raw.notes, *notes])


def _refuse_hosts(graphs: Sequence[Block], tables: Sequence[Block]) -> None:
    """Raise `ContentError` if `HOST` assigns tasks to a client or a server that `tables` define."""
    has_server = any(table.label.startswith("SERVER") for table in tables)
    for graph in graphs:
        if has_server and "host" in graph.task_attributes:
            raise ContentError(
                "HOST assigns tasks to a client or to a server, but a design is for one chip. "
                "Set `ignore_resources` to let any core run any task.",
                graph.line,
            )


def _join_graphs(
    graphs: Sequence[Block], options: ReadOptions
) -> tuple[RawGraph, Statements, Statements]:
    """Concatenate `graphs`. If they share task names, as in E3S, names are `<graph>:<name>`."""
    tasks, arcs = Statements(), Statements()
    name_sets = [set(graph.tasks.names) for graph in graphs if len(graphs) > 1]
    has_shared_names = len(set().union(*name_sets)) < sum(map(len, name_sets))
    prefixes = [
        f"{block.title.rpartition(' ')[2]}:" if has_shared_names else "" for block in graphs
    ]
    for graph, prefix in zip(graphs, prefixes, strict=True):
        for joined, statements in ((tasks, graph.tasks), (arcs, graph.arcs)):
            joined.names += (
                [prefix + name for name in statements.names] if prefix else statements.names
            )
            joined.targets += (
                [prefix + name for name in statements.targets] if prefix else statements.targets
            )
            joined.types += statements.types
            joined.lines += statements.lines
    index = TaskIndex(tasks.names)
    constraints = _read_constraints(graphs, prefixes, index, options)
    raw = RawGraph(
        names=tasks.names,
        work=None,
        sources=index.find_indices(arcs.names, arcs.lines),
        targets=index.find_indices(arcs.targets, arcs.lines),
        constraints=constraints,
    )
    return raw, tasks, arcs


def _read_constraints(
    graphs: Sequence[Block], prefixes: Sequence[str], index: TaskIndex, options: ReadOptions
) -> list[Constraint]:
    task_counts = [len(graph.tasks.names) for graph in graphs]
    periods = np.full(len(graphs), math.nan)
    deadlines = {kind: np.full(sum(task_counts), math.nan) for kind in _DEADLINE_KINDS.values()}
    for position, (graph, prefix) in enumerate(zip(graphs, prefixes, strict=True)):
        for line, tokens in graph.rows:
            match [word.upper() for word in tokens]:
                case ["PERIOD", _]:
                    periods[position] = parse_amount(tokens[1], "the period", line)
                case [keyword, _, "ON", _, "AT", _] if keyword in _DEADLINE_KINDS:
                    if options.ignore_timing:  # then a misspelt task is no error
                        continue
                    [task] = index.find_indices([prefix + tokens[3]], [line], "a deadline")
                    values = deadlines[_DEADLINE_KINDS[keyword]]
                    values[task] = np.fmin(
                        values[task], parse_amount(tokens[5], "a deadline", line)
                    )
                case ["APERIODIC"]:
                    pass
                case _:
                    raise ContentError(
                        "expected `TASK name TYPE n`, `ARC name FROM a TO b TYPE n`, `PERIOD t` "
                        f"or `HARD_DEADLINE name ON a AT t`, not {' '.join(tokens)[:60]!r}.",
                        line,
                    )
    constraints = [Constraint(kind, values) for kind, values in deadlines.items()]
    return [*constraints, Constraint("period_s", np.repeat(periods, task_counts))]


def _add_costs(
    raw: RawGraph,
    file: GraphFile,
    processors: Sequence[Processor],
    tasks: Statements,
    options: ReadOptions,
) -> tuple[RawGraph, Processor]:
    """Return `raw` with the work on one processor and the profile of all, and that processor."""
    row_keys = {tokens[0] for _, tokens in processors[0].table.rows}
    # Some cost matrices have a row for each task name, not for each type.
    task_keys = (
        tasks.names
        if row_keys.isdisjoint(tasks.types) and tasks.names[0] in row_keys
        else tasks.types
    )
    keys = {key: index for index, key in enumerate(dict.fromkeys(task_keys))}
    task_key = np.fromiter(map(keys.__getitem__, task_keys), np.int32, len(task_keys))
    scales = [get_work_scale(options, candidate.get_time_unit(options)) for candidate in processors]
    times = np.array([processor.read_times(list(keys)) for processor in processors])
    cycles = np.array([scale.convert_values(row) for scale, row in zip(scales, times, strict=True)])
    selected = _select_processor(processors, times, task_key, tasks, options.processor)
    processor = processors[selected]
    note = f"Task times are the column {processor.time.name} of @{processor.table.title}"
    work = times[selected].copy()
    if (missing := np.isnan(work)).any():
        note += ", or of the first table that can run the task"
        first_valid = cycles[np.isnan(cycles).argmin(axis=0), np.arange(len(keys))]
        work[missing] = first_valid[missing] / scales[selected].factor
    profile = None
    if options.processor is None:
        profile = _build_profile(file, processors, list(keys), times, task_key, options)
    raw = copy.replace(
        raw,
        work=work[task_key],
        work_scale=scales[selected],
        shortest_cycles=np.nanmin(cycles, axis=0)[task_key],
        profile=profile,
        notes=[f"{note}."],
    )
    return raw, processor


def _select_processor(
    processors: Sequence[Processor],
    times: Floats,
    task_key: Ints,
    tasks: Statements,
    requested: str | None,
) -> int:
    """The index of the processor `requested`, or else of the first that runs the most types."""
    missing = np.isnan(times)
    if requested is None:
        selected, unrunnable = int(missing.sum(axis=1).argmin()), missing.all(axis=0)
    else:
        selected = find_core_type([processor.name for processor in processors], requested)
        unrunnable = missing[selected]
    for task in np.flatnonzero(unrunnable[task_key])[:1]:
        message_suffix = (
            ", nor has any other table" if requested is None and len(processors) > 1 else ""
        )
        raise ContentError(
            f"@{processors[selected].table.title} has no valid time for type {tasks.types[task]} "
            f"of task {tasks.names[task]}{message_suffix}.",
            tasks.lines[task],
        )
    return selected


def _build_profile(
    file: GraphFile,
    processors: Sequence[Processor],
    keys: Sequence[str],
    times: Floats,
    task_key: Ints,
    options: ReadOptions,
) -> Profile:
    """Build the profile of `processors`. `task_key` maps each task to an index into `keys`."""
    valid = ~np.isnan(times)
    check_row_count(valid.sum(axis=0)[task_key].sum())
    cycles, time_s, power_w = np.full((3, *times.shape), math.nan)
    for index, processor in enumerate(processors):
        unit = processor.get_time_unit(options)
        work_cycles = get_work_scale(options, unit).convert_values(times[index])
        if unit and unit.dimension == "s":
            time_s[index] = times[index] * unit.factor
        else:
            cycles[index] = work_cycles
        power_w[index] = processor.read_power(keys, work_cycles / options.cycles_per_second)
    core_type, key = np.nonzero(valid)
    by_key = Profile.from_columns(
        tuple(processor.name for processor in processors),
        key,
        core_type,
        cycles=cycles[valid],
        time_s=time_s[valid],
        power_w=power_w[valid],
        locations=tuple(
            f"{file.path}, @{processors[row_type].table.title}, type {keys[row_key]}"
            for row_type, row_key in zip(core_type.tolist(), key.tolist(), strict=True)
        ),
    )
    return copy.replace(
        by_key.expand_rows(task_key),
        is_embedded=True,
        core_type_facts={entry.name: entry.read_properties() for entry in processors},
        core_type_descriptions={
            entry.name: entry.table.description
            for entry in processors
            if any(map(str.isalnum, entry.table.description))
        },
    )
