from statistics import fmean

import pytest

from manywatt.chip import Chip
from manywatt.errors import InputError
from manywatt.explore import explore
from manywatt.graphs import samepred
from manywatt.mapping import pose, sweep
from manywatt.studies.chip_evaluator import ChipEvaluator

GRAPH = samepred(20, 2, seed=0)
EVALUATOR = ChipEvaluator(GRAPH, Chip(mesh={"rows": 2, "layers": 1}), dies=2)


def test_the_fidelities_are_the_ideal_network_on_one_die_and_contention_on_all():
    chip = Chip(mesh={"columns": 3, "rows": 2, "layers": 1}, noc={"flit_bytes": 1})
    design = {"deadline_s": 1e-3, "columns": 3, "flit_bytes": 1}

    def compute_energy(noc, die):
        return sweep(pose(GRAPH, chip=chip, deadline_s=1e-3, noc=noc, seed=die)).energy_j.min()

    assert EVALUATOR.fast(**design)["energy_j"] == pytest.approx(compute_energy("ideal", 0), abs=0)
    expected = fmean(compute_energy("contention", die) for die in (0, 1))
    assert EVALUATOR.slow(**design)["energy_j"] == pytest.approx(expected, abs=0)
    with pytest.raises(InputError, match="no key 'colums'"):
        EVALUATOR.fast(deadline_s=1e-3, colums=3)


def test_exploring_finds_the_smallest_chip_on_the_front():
    study = {
        "minimize": ["cores", "energy_j"],
        "parameters": {"columns": [1, 2, 4, 8], "deadline_s": [1e-3]},
        "low": {"function": EVALUATOR.fast},
        "high": {"function": EVALUATOR.slow, "budget": 2},
    }
    assert explore(study).front["cores"][0] == 2


def test_island_keys_are_separate_from_the_meshs():
    islands = {"columns": 2, "rows": 2, "rail_w": 0.1, "crossing_cycles": 20}
    chip = Chip(mesh={"columns": 4, "rows": 2, "layers": 1}, islands=islands, base_power_w=0.5)
    problem = pose(GRAPH, chip=chip, deadline_s=1e-4, noc="ideal")
    metrics = EVALUATOR.fast(
        deadline_s=1e-4, columns=4, island_side=2, rail_w=0.1, crossing_cycles=20, base_power_w=0.5
    )
    assert metrics["energy_j"] == sweep(problem).design().energy_j
    assert metrics["cores"] == 8
