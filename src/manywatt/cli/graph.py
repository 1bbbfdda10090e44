"""`manywatt graph`: describe, generate and convert task graphs."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
lazy import numpy as np

from manywatt.cli.common import Json, Seed, align_columns, define_output_option, print_result
from manywatt.cli.graph_options import GraphFiles, add_read_options
lazy from manywatt import graphs
lazy from manywatt.chip import Chip, read_chip
lazy from manywatt.graphs.graph import describe_cycle
lazy from manywatt.mapping.features import graph_features

if TYPE_CHECKING:
    from manywatt.graphs import CriticalCycle, ReadOptions, TaskGraph

_CORE_TYPES_SHOWN = 8

app = typer.Typer()
generate = typer.Typer(no_args_is_help=True)
app.add_typer(generate, name="generate", help="Make a random graph or an algorithm's graph.")

GraphOut = Annotated[
    Path, define_output_option("A file that ends in .stg, .dot, .csv or .parquet.")
]
Tasks = Annotated[int, typer.Option(help="The number of tasks.")]
Probability = Annotated[float, typer.Option(help="The probability of each possible edge.")]
Predecessors = Annotated[float, typer.Option(help="The mean number of a task's predecessors.")]
Layers = Annotated[int | None, typer.Option(help="Default: a tenth of the tasks.")]
MeanTime = Annotated[float, typer.Option(help="A task's mean time, in units of 1,000 cycles.")]
Times = Annotated[
    Literal["uniform", "exponential", "normal"], typer.Option(help="How task times are drawn.")
]
Jitter = Annotated[float, typer.Option(help="The standard deviation of work, as a fraction of it.")]


@app.command("info")
@add_read_options
def show_info(
    files: GraphFiles,
    chip: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The chip.toml behind the power feature.")
    ] = None,
    as_json: Json = False,
    *,
    options: ReadOptions,
) -> None:
    """Show a graph's size, critical path, timing constraints, minimum period and 13 features."""
    graph = graphs.read_graphs(files, options=options)
    features = graph_features(graph, read_chip(chip) if chip else Chip())
    rows = [
        (f"  {name}", f"{value:,.0f}" if value >= 1000 else value)
        for name, value in features.items()
    ]
    cycle = unbounded_cycle = graphs.find_critical_cycle(graph)
    buffer_lines = []
    if graph.resources.has_bounded_buffers:
        # SDF3 and Kiter define a graph's minimum period for unbounded buffers.
        unbounded = graphs.read_graphs(files, options=replace(options, ignore_resources=True))
        unbounded_cycle = graphs.find_critical_cycle(unbounded)
        buffer_lines = [f"With unbounded buffers it is {unbounded_cycle.period_cycles:,.12g}."]
    period_cycles = graph.period_s and graph.period_s * options.cycles_per_second
    document = _summarize_graph(graph) | {
        "period_cycles": period_cycles and float(f"{period_cycles:.15g}"),
        "min_period_cycles": unbounded_cycle.period_cycles,
        "buffered_min_period_cycles": cycle.period_cycles,
        "critical_cycle": [graph.names[task] for task in cycle.tasks],
        "critical_cycle_delay": cycle.delay,
        "features": features,
    }
    summary = [
        _format_headline(graph),
        *_describe_constraints(graph, period_cycles),
        *_describe_minimum_period(graph, cycle, period_cycles),
        *buffer_lines,
        *_describe_profile(graph),
        *graph.notes,
        "",
        "Features",
        *align_columns(rows),
    ]
    print_result(document, summary, as_json=as_json)


@app.command("convert")
@add_read_options
def convert_graphs(
    files: GraphFiles,
    out: GraphOut,
    to: Annotated[
        str | None, typer.Option(metavar="NAME", help="stg, dot or table. Default: by suffix.")
    ] = None,
    series: Annotated[
        bool, typer.Option("--series", help="Join several graphs in series, not side by side.")
    ] = False,
    as_json: Json = False,
    *,
    options: ReadOptions,
) -> None:
    """Write graphs as one STG, DOT or table file, and say what that cannot hold."""
    _save_graph(graphs.read_graphs(files, options=options, series=series), out, as_json, to)


@generate.command("sameprob")
def generate_sameprob(
    out: GraphOut,
    tasks: Tasks = 100,
    probability: Probability = 0.1,
    mean_time: MeanTime = 5.5,
    times: Times = "uniform",
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Any two tasks are joined with one probability."""
    _save_graph(
        graphs.sameprob(tasks, probability, mean_time=mean_time, times=times, seed=seed),
        out,
        as_json,
    )


@generate.command("samepred")
def generate_samepred(
    out: GraphOut,
    tasks: Tasks = 100,
    predecessors: Predecessors = 3.0,
    mean_time: MeanTime = 5.5,
    times: Times = "uniform",
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Any two tasks may be joined, to a mean number of predecessors."""
    _save_graph(
        graphs.samepred(tasks, predecessors, mean_time=mean_time, times=times, seed=seed),
        out,
        as_json,
    )


@generate.command("layrprob")
def generate_layrprob(
    out: GraphOut,
    tasks: Tasks = 100,
    probability: Probability = 0.1,
    layers: Layers = None,
    mean_time: MeanTime = 5.5,
    times: Times = "uniform",
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Tasks of different layers are joined with one probability."""
    graph = graphs.layrprob(
        tasks, probability, layers=layers, mean_time=mean_time, times=times, seed=seed
    )
    _save_graph(graph, out, as_json)


@generate.command("layrpred")
def generate_layrpred(
    out: GraphOut,
    tasks: Tasks = 100,
    predecessors: Predecessors = 3.0,
    layers: Layers = None,
    mean_time: MeanTime = 5.5,
    times: Times = "uniform",
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Tasks of different layers are joined, to a mean number of predecessors."""
    graph = graphs.layrpred(
        tasks, predecessors, layers=layers, mean_time=mean_time, times=times, seed=seed
    )
    _save_graph(graph, out, as_json)


@generate.command("fft")
def generate_fft(
    out: GraphOut,
    blocks: Annotated[int, typer.Option(help="Blocks of 1,024 points; a power of two.")] = 32,
    jitter: Jitter = 0.1,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """A radix-2 fast Fourier transform."""
    _save_graph(graphs.fft(blocks, jitter=jitter, seed=seed), out, as_json)


@generate.command("cholesky")
def generate_cholesky(
    out: GraphOut,
    tiles: Annotated[int, typer.Option(help="Tiles along a side of the matrix.")] = 10,
    jitter: Jitter = 0.1,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """A tiled Cholesky factorisation."""
    _save_graph(graphs.cholesky(tiles, jitter=jitter, seed=seed), out, as_json)


@generate.command("stencil")
def generate_stencil(
    out: GraphOut,
    rows: Annotated[int, typer.Option(help="Rows of tiles.")] = 8,
    columns: Annotated[int, typer.Option(help="Columns of tiles.")] = 8,
    steps: Annotated[int, typer.Option(help="Time steps.")] = 4,
    jitter: Jitter = 0.1,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """A five-point stencil on a tiled grid."""
    _save_graph(graphs.stencil(rows, columns, steps, jitter=jitter, seed=seed), out, as_json)


def _save_graph(graph: TaskGraph, out: Path, as_json: bool, format: str | None = None) -> None:
    warnings = graphs.write_graph(graph, out, format=format)
    summary = [f"Wrote {out}: {_format_headline(graph)}", *graph.notes, *warnings]
    print_result(
        _summarize_graph(graph) | {"file": out, "remarks": warnings}, summary, as_json=as_json
    )


def _format_headline(graph: TaskGraph) -> str:
    return (
        f"{graph.task_count:,} tasks, {graph.edge_count:,} edges, critical path "
        f"{graph.critical_path_cycles:,.13g} cycles, parallelism {graph.parallelism:,.2f}."
    )


def _describe_constraints(graph: TaskGraph, period_cycles: float | None) -> Iterator[str]:
    if period_cycles:
        yield f"The period is {graph.period_s:.6g} s, or {period_cycles:,.10g} cycles."
    for label, times, neutral in (
        ("Releases", graph.release_s, 0.0),
        ("Hard deadlines", graph.deadline_s, np.inf),
        ("Soft deadlines", graph.soft_deadline_s, np.inf),
    ):
        if times is not None:
            set_times = times[times != neutral]
            limits = dict.fromkeys(f"{time:.6g} s" for time in (set_times.min(), set_times.max()))
            yield f"{label}: {len(set_times):,}, at {' to '.join(limits)}."


def _describe_minimum_period(
    graph: TaskGraph, cycle: CriticalCycle, period_cycles: float | None
) -> Iterator[str]:
    if cycle.tasks:
        is_unreachable = period_cycles and cycle.period_cycles > period_cycles * (1 + 1e-12)
        yield (
            f"The minimum period is {cycle.period_cycles:,.13g} cycles"
            f"{', so the period is out of reach' if is_unreachable else ''}."
        )
        yield (
            f"Critical cycle, with {cycle.period_cycles * cycle.delay:,.13g} cycles of work and a "
            f"delay of {cycle.delay:,}: "
            f"{describe_cycle([graph.names[task] for task in cycle.tasks])}."
        )
    elif graph.delay_edges:
        yield "No cycle of edges limits the period."
    longest = int(graph.work_cycles.argmax())
    if (cycle.tasks or period_cycles) and graph.work_cycles[longest] > cycle.period_cycles:
        yield (
            f"A mapping's period is also at least its longest task: {graph.names[longest]}, "
            f"{graph.work_cycles[longest]:,.13g} cycles."
        )


def _describe_profile(graph: TaskGraph) -> Iterator[str]:
    if profile := graph.profile:
        names = ", ".join(profile.core_types[:_CORE_TYPES_SHOWN])
        if (hidden_count := len(profile.core_types) - _CORE_TYPES_SHOWN) > 0:
            names += f" and {hidden_count:,} more"
        yield f"Profile: {profile.row_count:,} rows on {names}."


def _summarize_graph(graph: TaskGraph) -> dict[str, Any]:
    return {
        "tasks": graph.task_count,
        "edges": graph.edge_count,
        "critical_path_cycles": graph.critical_path_cycles,
        "parallelism": graph.parallelism,
        "work_cycles": float(graph.work_cycles.sum()),
        "traffic_bytes": float(graph.edge_bytes.sum()),
        "period_s": graph.period_s,
        "delay_edges": len(graph.delay_edges.delay) if graph.delay_edges else 0,
        "core_types": graph.profile.core_types if graph.profile else [],
        "notes": graph.notes,
    }
