"""Search overhead with instant simulators, and suggestion latency against Optuna's GP sampler."""

import importlib.util
import itertools
import time

import numpy as np
import polars as pl

from benchmarks.harness import Case, Table, format_duration, measure_seconds
from manywatt.explore import explore

HISTORY_SIZES = (10, 100), (10, 1000), (10, 10_000), (50, 100)  # parameters and slow runs
MAX_OPTUNA_RUNS = 400
STUDY = """minimize = ["cycles", "area"]
[parameters]
a = [1, 2, 4, 8, 16]
b = {{ min = 1, max = 40 }}
c = {{ min = 1, max = 40 }}
[high]
command = ["echo", '{{"cycles": 1.{{a}}e-{{b}}, "area": {{b}}.{{c}}}}']
budget = {budget}
"""


def generate_cases(directory):
    for budget in (10, 100):
        (directory / "study.toml").write_text(STUDY.format(budget=budget))
        yield Case(
            "Search, an instant command",
            f"{budget} slow runs",
            call=lambda: explore(directory / "study.toml"),
            command=["explore", "study.toml", "--out", f"results{budget}.csv"],
        )


def compare_peers(directory):
    rows = []
    has_optuna = all(map(importlib.util.find_spec, ("optuna", "torch")))
    for parameter_count, run_count in HISTORY_SIZES:
        manywatt_times = [
            format_duration(_measure_choice_s(parameter_count, run_count, directory, fast=fast))
            for fast in (False, True)
        ]
        optuna_time = (
            format_duration(_measure_optuna_choice_s(parameter_count, run_count))
            if has_optuna and run_count <= MAX_OPTUNA_RUNS
            else "not run"
        )
        rows.append([parameter_count, run_count, *manywatt_times, optuna_time])
    header = ["Parameters", "Slow runs so far", "One fidelity", "Two", "Optuna's GP sampler"]
    note = "Two objectives, and 64 values a parameter. With two fidelities, the whole round."
    yield Table("Choosing the next design", header, rows, note)


def _simulate_design(**design):
    sizes = np.array(list(design.values()))
    return {"cycles": float((1 / sizes) @ np.arange(len(sizes)) + 1), "area": float(sizes.sum())}


def _create_designs(parameter_count, count):
    sizes = np.random.default_rng(0).integers(1, 65, (count, parameter_count))
    return [{f"p{index}": size for index, size in enumerate(row)} for row in sizes.tolist()]


def _measure_choice_s(parameter_count, run_count, directory, *, fast):
    designs, starts_s = _create_designs(parameter_count, run_count), []
    pl.DataFrame([design | _simulate_design(**design) for design in designs]).write_csv(
        directory / "old.csv"
    )

    def simulate_timed(**design):
        starts_s.append(time.perf_counter())
        return _simulate_design(**design)

    start = str(directory / "old.csv")
    explore(
        {
            "minimize": ["cycles", "area"],
            "parameters": {name: {"min": 1, "max": 64} for name in designs[0]},
            "low": {"function": _simulate_design, "start": start} if fast else None,
            "high": {"function": simulate_timed, "start": start, "budget": 4},
        }
    )
    return np.median([end - start for start, end in itertools.pairwise(starts_s)])


def _measure_optuna_choice_s(parameter_count, run_count):
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    designs = _create_designs(parameter_count, run_count)
    space = dict.fromkeys(designs[0], optuna.distributions.IntDistribution(1, 64))
    study = optuna.create_study(
        directions=["minimize"] * 2, sampler=optuna.samplers.GPSampler(seed=0)
    )
    for design in designs:
        values = list(_simulate_design(**design).values())
        study.add_trial(optuna.create_trial(params=design, distributions=space, values=values))
    return measure_seconds(
        lambda: study.ask(space), warm_up=(parameter_count, run_count) == (10, 100)
    )
