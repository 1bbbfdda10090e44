"""All 145 configurations on one problem."""

from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

import numpy as np
lazy import polars as pl

from manywatt.arrays import Bools, Floats, Ints
from manywatt.errors import InputError
from manywatt.mapping.evaluation.design import Design, build_design
from manywatt.mapping.evaluation.evaluator import evaluate_solution
from manywatt.mapping.evaluation.ranking import Metrics, compute_violations
from manywatt.mapping.model.problem import Problem
from manywatt.mapping.solvers.five_phase.config import CONFIG_NAMES, NOMINAL, parse_config_name
from manywatt.mapping.solvers.five_phase.config_run import (
    ConfigRun,
    compute_lateness_ratio,
    rank_run,
)
from manywatt.mapping.solvers.five_phase.simulator import Simulator, get_simulator
from manywatt.progress import Progress, ignore_progress
from manywatt.threads import map_in_threads


@dataclass(frozen=True, eq=False, repr=False)
class Sweep:
    """Each array has an entry for each of `configs`."""

    problem: Problem
    runs: Mapping[str, ConfigRun]
    nominal: ConfigRun

    @property
    def configs(self) -> tuple[str, ...]:
        return tuple(self.runs)

    @property
    def energy_j(self) -> Floats:
        return np.array([run.energy_j for run in self.runs.values()])

    @property
    def makespan_s(self) -> Floats:
        return np.array([run.makespan_s for run in self.runs.values()])

    @property
    def meets_deadline(self) -> Bools:
        return np.array([not run.lateness_s for run in self.runs.values()])

    @property
    def steps(self) -> Ints:
        """A repeatable count of the work that each configuration would take on its own."""
        return np.array([run.steps for run in self.runs.values()])

    @property
    def costs(self) -> Floats:
        """Energy; a late run costs the highest energy times its makespan over the deadline."""
        ratio = np.array([compute_lateness_ratio(self.problem, run) for run in self.runs.values()])
        return np.where(self.meets_deadline, self.energy_j, self.energy_j.max() * ratio)

    @property
    def ranking(self) -> Ints:
        """Indices of `configs` from the best rank down."""
        distinct = {id(run.solution): run for run in self.runs.values()}
        rank = {key: rank_run(self.problem, run) for key, run in distinct.items()}
        ranks = [rank[id(run.solution)] for run in self.runs.values()]
        return np.array(sorted(range(len(ranks)), key=ranks.__getitem__))

    @property
    def best(self) -> str:
        return self.configs[int(self.ranking[0])]

    @cached_property
    def misses(self) -> dict[str, list[str]]:
        """The names of the constraints that each configuration does not meet."""
        return {
            name: [
                key for key, excess in compute_violations(self.problem, metrics).items() if excess
            ]
            for name, (metrics, _) in self._measurements.items()
        }

    @cached_property
    def _measurements(self) -> dict[str, tuple[Metrics, float]]:
        """Each configuration's metrics and horizon. Only heat or a period needs an evaluation."""

        def measure_run(run: ConfigRun) -> tuple[Metrics, float]:
            if not (
                self.problem.package
                or self.problem.period_s
                or self.problem.constraints.peak_power_w
            ):
                return Metrics(run.energy_j, run.makespan_s, run.lateness_s), run.makespan_s
            result = evaluate_solution(self.problem, run.solution)
            return result.metrics._replace(
                peak_temperature_k=result.peak_temperature_k or 0.0
            ), result.horizon_s

        distinct = {id(run.solution): run for run in self.runs.values()}
        measured = {key: measure_run(run) for key, run in distinct.items()}
        return {name: measured[id(run.solution)] for name, run in self.runs.items()}

    def design(self, config: str | None = None) -> Design:
        """The design of one configuration, by default the best."""
        name = parse_config_name(config) if config else self.best
        return build_design(self.problem, self.runs[name].solution, name)

    def table(self) -> pl.DataFrame:
        """A row for each configuration."""
        metrics, horizon_s = zip(*self._measurements.values(), strict=True)
        temperature_column = {
            "peak_temperature_k": [run_metrics.peak_temperature_k for run_metrics in metrics]
        }
        return pl.DataFrame(
            {
                "config": self.configs,
                "energy_j": self.energy_j,
                "average_power_w": self.energy_j / horizon_s,
                "makespan_s": self.makespan_s,
                "meets_deadline": self.meets_deadline,
                "edp_js": self.energy_j * self.makespan_s,
                "cores": [len(run.solution.cores) for run in self.runs.values()],
                "steps": self.steps,
                "misses": pl.Series(
                    [" and ".join(names) or None for names in self.misses.values()], dtype=pl.String
                ),
                **(temperature_column if self.problem.package else {}),
            }
        )


def sweep(
    problem: Problem | Simulator,
    configs: str | Sequence[str] = CONFIG_NAMES,
    *,
    workers: int | None = None,
    progress: Progress = ignore_progress,
) -> Sweep:
    """Run published configurations on a mesh.

    Args:
        problem: The result of `pose`.
        configs: One or more names, such as "C2MD-SVFR-SDL-NOVFL-STP". The default is all 145.
        workers: The number of threads. The result does not depend on it.
        progress: Called as the configurations finish.
    """
    names = list(
        dict.fromkeys(map(parse_config_name, [configs] if isinstance(configs, str) else configs))
    )
    if not names:
        raise InputError("there is no configuration to run.")
    simulator = get_simulator(problem)
    runs = _map_configs(simulator.run, names, workers, progress)
    return Sweep(simulator.problem, runs, simulator.run(NOMINAL))


def estimate_energies(simulator: Simulator, workers: int | None) -> dict[str, float]:
    """Every configuration's planned energy."""
    return _map_configs(simulator.estimate_energy, CONFIG_NAMES, workers, ignore_progress)


def _map_configs[Result](
    function: Callable[[str], Result],
    names: Sequence[str],
    workers: int | None,
    progress: Progress,
) -> dict[str, Result]:
    def run_group(group: list[str]) -> dict[str, Result]:
        return {name: function(name) for name in group}

    # Threads that work on different core reductions seldom wait for each other's results.
    by_reductions = groupby(sorted(names, key=_get_reductions), _get_reductions)
    groups = [list(group) for _, group in by_reductions]
    results = ChainMap(*map_in_threads(run_group, groups, workers, "Sweeping", progress))
    return {name: results[name] for name in names}


def _get_reductions(name: str) -> list[str]:
    return name.split("-")[:2][::-1]
