"""A data set of sweeps: many applications, each on its own die, against all 145 configurations."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
from pydantic import Field, model_validator

from manywatt.advisor import directories
from manywatt.advisor.sweeps import INSTANCE
from manywatt.chip import Chip
from manywatt.errors import InputError
from manywatt.files.documents import read_json, write_json
from manywatt.files.settings import Settings
from manywatt.files.tables import read_table, write_table
from manywatt.mapping import CONFIG_NAMES, Problem, pose, sweep
from manywatt.mapping.model.problem import Network
from manywatt.mapping.solvers.five_phase.simulator import Simulator
from manywatt.progress import Progress, ignore_progress
from manywatt.runs import Journal, run_jobs
from manywatt.studies.dataset_applications import (
    Source,
    combine_sources,
    draw_log_uniform,
    draw_sources,
    generate_sources,
)
from manywatt.studies.dataset_features import compute_problem_features

JOURNAL = "journal.jsonl"

_TABLES = (directories.INSTANCES, directories.FEATURES, directories.WORK, directories.COSTS)
_BATCH_SIZE = 8  # applications per job
_MAX_TASKS = 1_000_000
_SIMULATOR_VERSION = (
    3  # Incremented when sweeps or features change, so that no build resumes with other ones.
)


class DatasetSettings(Settings):
    """The parameters that determine a data set, apart from its source graphs."""

    applications: int = Field(1000, ge=1, le=1_000_000)
    test_share: float = Field(1 / 3, ge=0, lt=1)
    min_tasks: int = Field(24, ge=4, le=_MAX_TASKS)
    max_tasks: int = Field(4000, ge=4, le=_MAX_TASKS)
    tail_share: float = Field(0.005, ge=0, le=1)  # with one to four times `max_tasks`
    chip: Chip = Chip()
    noc: Network = "contention"
    seed: int = Field(0, ge=0)

    @model_validator(mode="after")
    def _check_sizes(self) -> Self:
        if self.min_tasks > self.max_tasks:
            raise ValueError(f"min_tasks is {self.min_tasks}, above max_tasks, {self.max_tasks}")
        return self

    def is_test(self, index: int) -> bool:
        """Test applications are spread evenly, so that any first few are split like the whole."""
        return int((index + 1) * self.test_share + 1e-9) > int(index * self.test_share + 1e-9)


class Application(NamedTuple):
    """One row of a data set, before its sweep."""

    problem: Problem
    sources: list[Source]


@dataclass(frozen=True)
class DatasetSummary:
    """The contents of a finished data set."""

    directory: str
    applications: int
    test_applications: int
    runs: int
    min_tasks: int
    median_tasks: float
    max_tasks: int
    runs_in_time: float  # the fraction that met their deadline


def build_dataset(
    directory: str | Path,
    dataset_settings: DatasetSettings,
    sources: Sequence[Source] = (),
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Progress = ignore_progress,
) -> DatasetSummary:
    """Build or resume a data set, which `advisor.read_sweep_directory` reads.

    The tables do not depend on the workers or on interruptions.

    Args:
        directory: Where to write the tables. Other files there are never overwritten.
        dataset_settings: The number and sizes of the applications, the chip and the seed.
        sources: Graphs to combine in place of generated ones. None serves both training and test.
        workers: The number of local processes. The default is all cores.
        scheduler: The address of a Dask scheduler to run on.
        progress: Called as batches finish.
    """
    directory = Path(directory)
    pools = _split_sources(sources, dataset_settings)
    settings = dataset_settings.model_dump(mode="json") | {"sources": _compute_digest(pools)}
    if not _is_finished(directory, settings):
        directory.mkdir(parents=True, exist_ok=True)
        with Journal(directory / JOURNAL, settings | {"simulator": _SIMULATOR_VERSION}) as journal:
            results = run_jobs(
                _run_batch,
                _plan_batches(dataset_settings, pools),
                journal,
                workers=workers,
                scheduler=scheduler,
                progress=progress,
                stage=f"Batches of {_BATCH_SIZE} applications",
            )
            _write_tables(directory, [row for batch in results.values() for row in batch])
            manifest = {
                "format": directories.FORMAT,
                "simulator": _SIMULATOR_VERSION,
                "settings": settings,
            }
            write_json(manifest, directory / directories.MANIFEST, indent=2)
    (directory / JOURNAL).unlink(missing_ok=True)
    return _summarize_dataset(directory)


def generate_application(
    dataset_settings: DatasetSettings, index: int, sources: Sequence[Source] = ()
) -> Application:
    """The application in this row: made of `sources`, or else generated."""
    rng, task_count = _seed_row(dataset_settings, index)
    parts = list(sources) or generate_sources(task_count, rng)
    graph = combine_sources(parts, rng)
    problem = pose(
        graph, chip=dataset_settings.chip, noc=dataset_settings.noc, seed=int(rng.integers(2**32))
    )
    return Application(problem, parts)


def _seed_row(dataset_settings: DatasetSettings, index: int) -> tuple[np.random.Generator, int]:
    """The row's random generator and its target task count."""
    rng = np.random.default_rng([dataset_settings.seed, index])
    if rng.random() < dataset_settings.tail_share:
        return rng, round(dataset_settings.max_tasks * draw_log_uniform(rng, 1, 4))
    # Most sizes are small: such a sweep is as informative and takes far less time.
    growth = (dataset_settings.max_tasks / dataset_settings.min_tasks) ** rng.random() ** 2
    return rng, round(dataset_settings.min_tasks * growth)


class _Batch(NamedTuple):
    dataset_settings: DatasetSettings
    rows: dict[int, list[Source]]


def _plan_batches(
    dataset_settings: DatasetSettings, pools: Sequence[list[Source]]
) -> dict[str, _Batch]:
    """Sources are drawn here, so that a job carries only the graphs that it needs."""

    def draw_row_sources(index: int) -> list[Source]:
        if not (pool := pools[dataset_settings.is_test(index)]):
            return []
        rng, task_count = _seed_row(dataset_settings, index)
        return draw_sources(pool, task_count, rng.spawn(1)[0])

    indices = range(dataset_settings.applications)
    return {
        str(first): _Batch(
            dataset_settings,
            {row: draw_row_sources(row) for row in indices[first : first + _BATCH_SIZE]},
        )
        for first in indices[::_BATCH_SIZE]
    }


def _run_batch(batch: _Batch) -> list[dict[str, Any]]:
    return [
        _run_row(batch.dataset_settings, index, sources) for index, sources in batch.rows.items()
    ]


def _run_row(
    dataset_settings: DatasetSettings, index: int, input_sources: Sequence[Source]
) -> dict[str, Any]:
    problem, sources = generate_application(dataset_settings, index, input_sources)
    simulator = Simulator(problem)
    runs = sweep(simulator, workers=1)
    metadata = {
        INSTANCE: f"app{index}",
        directories.SPLIT: "test" if dataset_settings.is_test(index) else "train",
        "sources": ", ".join(source.name for source in sources),
        "fingerprints": " ".join(source.fingerprint for source in sources),
        "tasks": problem.graph.task_count,
        "edges": problem.graph.edge_count,
        "seed": problem.seed,
        "deadline_s": problem.deadline_s,
        "runs_in_time": int(runs.meets_deadline.sum()),
    }
    features = compute_problem_features(simulator, workers=1)
    return {"about": metadata, "features": features, "costs": runs.costs, "work": runs.steps}


def _write_tables(directory: Path, rows: Sequence[dict[str, Any]]) -> None:
    instances = pl.DataFrame([row["about"] for row in rows])
    tables = {
        directories.FEATURES: pl.DataFrame([row["features"] for row in rows]),
        directories.WORK: pl.DataFrame(
            np.array([row["work"] for row in rows]), CONFIG_NAMES, orient="row"
        ),
        directories.COSTS: pl.DataFrame(
            np.array([row["costs"] for row in rows]), CONFIG_NAMES, orient="row"
        ),
    }
    write_table(instances, directory / directories.INSTANCES)
    for name, table in tables.items():
        write_table(instances.select(INSTANCE).hstack(table), directory / name)


def _split_sources(
    sources: Sequence[Source], dataset_settings: DatasetSettings
) -> tuple[list[Source], list[Source]]:
    """The pools for training and for test. Copies of one graph count once."""
    by_name = sorted(sources, key=lambda source: source.name)
    distinct = {source.fingerprint: source for source in by_name}
    if len(distinct) == 1 and dataset_settings.test_share:
        raise InputError(
            "One graph cannot serve both training and test. Give at least two different graphs, "
            "or a test share of 0."
        )
    order = np.random.default_rng(dataset_settings.seed).permutation(sorted(distinct))
    shuffled = [distinct[fingerprint] for fingerprint in order]
    test_count = min(max(round(dataset_settings.test_share * len(shuffled)), 1), len(shuffled) - 1)
    test_count = test_count if dataset_settings.test_share else 0
    return shuffled[test_count:], shuffled[:test_count]


def _compute_digest(pools: Sequence[list[Source]]) -> str:
    names = [f"{source.name} {source.fingerprint}" for pool in pools for source in pool]
    digest = hashlib.sha256(ascii(names).encode()).hexdigest()[:16]
    return f"{len(names)} graphs, {digest}" if names else "generated"


def _is_finished(directory: Path, settings: dict[str, Any]) -> bool:
    """Whether the data set exists with these `settings`. Other contents raise `InputError`."""
    if directory.exists() and not directory.is_dir():
        raise InputError(f"{directory}: is a file, but a data set is a directory.")
    if (directory / directories.MANIFEST).exists():
        stored = directories.read_dataset_settings(directory)
        if read_json(directory / directories.MANIFEST).get("simulator") != _SIMULATOR_VERSION:
            raise InputError(
                f"{directory}: holds a data set from another release's simulator. It can still be "
                "trained on. To build anew, choose another directory."
            )
        for name, value in settings.items():
            if stored.get(name) != value:
                raise InputError(
                    f"{directory}: holds a data set with {name} = {stored.get(name)!r:.80}, not "
                    f"{value!r:.80}. Choose another directory."
                )
        return all((directory / name).exists() for name in _TABLES)
    for name in _TABLES:
        if (directory / name).exists() and not (directory / JOURNAL).exists():
            raise InputError(f"{directory / name}: would be overwritten. Choose another directory.")
    return False


def _summarize_dataset(directory: Path) -> DatasetSummary:
    columns = [directories.SPLIT, "tasks", "runs_in_time"]
    split, task_counts, feasible_run_counts = map(
        np.asarray, read_table(directory / directories.INSTANCES, required=columns)[columns]
    )
    return DatasetSummary(
        directory=str(directory),
        applications=len(task_counts),
        test_applications=int((split == "test").sum()),
        runs=len(task_counts) * len(CONFIG_NAMES),
        min_tasks=int(task_counts.min()),
        median_tasks=float(np.median(task_counts)),
        max_tasks=int(task_counts.max()),
        runs_in_time=float(feasible_run_counts.mean() / len(CONFIG_NAMES)),
    )
