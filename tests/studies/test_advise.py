from dataclasses import replace

import numpy as np
import pytest

from manywatt.chip import Chip, read_chip
from manywatt.errors import InputError
from manywatt.graphs import TaskGraph, layrpred, read_graph
from manywatt.mapping import CONFIG_NAMES, pose, sweep
from manywatt.studies.advise import advise, load_shipped_advisor, map_advised
from manywatt.studies.dataset import DatasetSettings, generate_application

GRAPH = layrpred(120, seed=3)


def compute_mean_losses(problems):
    """The mean excess of the advised three, and of a configuration picked at random."""
    advised_loss, random_loss = [], []
    for problem in problems:
        advice, costs = advise(problem), sweep(problem, workers=1).costs
        assert (len(advice.configs), advice.fallback_reason) == (3, None)
        advised_loss.append(
            min(costs[CONFIG_NAMES.index(name)] for name in advice.configs) / costs.min()
        )
        random_loss.append(np.median(costs) / costs.min())
    return np.mean(advised_loss) - 1, np.mean(random_loss) - 1


def test_the_shipped_model_still_fits_the_simulator():
    dataset_settings = DatasetSettings(max_tasks=300, tail_share=0, seed=99)
    problems = [generate_application(dataset_settings, index).problem for index in range(30)]
    advised_loss, random_loss = compute_mean_losses(
        problem
        for problem in problems
        if problem.deadline_ticks <= 1.5 * problem.graph.critical_path_cycles
    )
    assert advised_loss < min(0.03, random_loss / 3)
    assert load_shipped_advisor().details["instances"] == 24_000


def test_the_shipped_model_carries_over_to_real_graphs(reference_data):
    files = sorted((reference_data / "graphs" / "stg" / "100").iterdir())[::6]
    advised_loss, random_loss = compute_mean_losses(
        pose(read_graph(file), seed=seed) for seed, file in enumerate(files)
    )
    assert advised_loss < min(0.03, random_loss / 3)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"chip": Chip(mesh={"columns": 8})}, "another mesh.columns"),
        ({"graph": replace(GRAPH, edge_bytes=GRAPH.edge_bytes * 40)}, "waiting for messages"),
        ({"chip": Chip(base_power_w=0.1)}, "another base_power_w"),
        ({"chip": Chip(islands={"columns": 2})}, "another islands.columns"),
        ({"chip": read_chip("kilocore")}, "another mesh.columns"),
        ({"chip": read_chip("odroid-xu3")}, "another clusters"),
        ({"max_temperature_k": 400}, "another thermal"),
        ({"period_s": 1e-3}, "without periods"),
        ({"graph": replace(GRAPH, release_s=np.full(120, 1e-9))}, "releases and task deadlines"),
        ({"graph": replace(GRAPH, deadline_s=np.full(120, 1e-3))}, "releases and task deadlines"),
        ({"noc": "ideal"}, "contention network"),
        ({"square": 3}, "squares of side 2"),
        ({"deadline_s": 1.0}, "times the makespan of nominal"),
        ({"graph": replace(GRAPH, work_cycles=GRAPH.work_cycles * 1e7)}, "critical_path_cycles"),
        ({"graph": TaskGraph.from_arrays([1000, 1000], [0], [1])}, "no graph and die with"),
    ],
)
def test_an_unlike_problem_gets_the_sweep_and_the_reason(change, reason):
    advice = advise(pose(**{"graph": GRAPH} | change))
    assert advice.configs == CONFIG_NAMES
    assert reason in advice.fallback_reason


def test_neutral_chip_keys_and_descriptions_keep_the_advice():
    islands = {"columns": 1, "rows": 1, "rail_w": 0, "crossing_cycles": 0, "crossing_flit_j": 0}
    core = {"sleep": None, "operating_points": ()}
    chip = Chip(name="mine", source="a guess", base_power_w=0, islands=islands, core=core)
    advice = advise(pose(GRAPH, chip=chip))
    assert advice.fallback_reason is None
    assert advice == advise(pose(GRAPH))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"config": "nominal"}, "Leave out config"),
        ({"method": "sweep"}, "Leave out method"),
        ({"top": 0, "objective": "edp"}, "top must be at least 1"),
    ],
)
def test_options_that_contradict_the_advice_are_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        map_advised(pose(GRAPH), **options)
