"""`explore` against its peers at equal information: `python explore.py CACHE [SEEDS]`.

No optimiser has a fast simulator. The peers' runs are those that explore_peers.py has left in
CACHE. Delete CACHE/manywatt-* to run `explore` again. Without a fast simulator no choice depends on
the budget, so the first half of a search is the search that half the budget gives.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from design_spaces import load_or_compute
from explore_peers import INITIAL_RUNS, PEERS
from explore_problems import PROBLEMS, TableProblem
from scipy.stats import mannwhitneyu

import manywatt.explore

MIN_TEST_SEEDS = 4  # of a peer, for a rank test to be able to reach p < 0.05


def measure_search(problem, seed):
    """The results in order, and the CPU time before each run."""
    names = [f"f{index}" for index in range(problem.objective_count)]
    constraint_names = [f"g{index}" for index in range(problem.constraint_count)]
    study = {"minimize": names, "constraints": [f"{name} <= 0" for name in constraint_names]}
    results, times_s = [], []
    is_table = isinstance(problem, TableProblem)
    rows = {row: index for index, row in enumerate(problem.designs.rows())} if is_table else {}

    def simulate_design(**design):
        times_s.append(time.process_time())
        row = rows.get(tuple(design.values()))
        results.append(problem.evaluate_row(row) if is_table else problem.evaluate(design))
        return results[-1] and dict(zip(names + constraint_names, results[-1], strict=True))

    with tempfile.TemporaryDirectory() as directory:
        if is_table:
            study["candidates"] = f"{directory}/candidates.csv"
            problem.designs.write_csv(study["candidates"])
        else:
            study["parameters"] = dict(problem.parameters)
            for name, condition in problem.conditions.items():
                values = problem.parameters[name]
                values = {"values": values} if isinstance(values, list) else values
                study["parameters"][name] = values | {"active_if": condition}
        times_s.append(time.process_time())
        study["high"] = {"function": simulate_design, "budget": problem.budget}
        manywatt.explore.explore(study, seed=seed)
    return {"results": results, "cpu_s": np.diff(times_s).tolist()}


def load_peer_runs(cache_directory, peer, problem):
    paths = Path(cache_directory).glob(f"{peer}-{problem.name}-*.json")
    return [json.loads(path.read_text()) for path in paths]


def compute_scores(problem, runs, run_count):
    return [problem.compute_score(run["results"][:run_count]) for run in runs]


def compute_suggestion_ms(runs):
    """The median over seeds of the mean time, after the peers' random first runs."""
    return 1e3 * np.median([np.mean(run["cpu_s"][INITIAL_RUNS:]) for run in runs])


def format_row(problem, explore_runs, peers):
    """Our runs to match are those after which our median is as good as the better peer's."""
    budget, scores = problem.budget, compute_scores(problem, explore_runs, problem.budget)
    peer_scores = [compute_scores(problem, runs, budget) for runs in peers]
    target = min(map(np.median, peer_scores))
    medians = {
        run_count: np.median(compute_scores(problem, explore_runs, run_count))
        for run_count in range(1, budget + 1)
    }
    testable_scores = [
        peer_sample for peer_sample in peer_scores if len(peer_sample) >= MIN_TEST_SEEDS
    ]
    p_values = [
        mannwhitneyu(scores, peer_sample, alternative="greater").pvalue
        for peer_sample in testable_scores
    ]
    cells = [
        problem.name + " *" * problem.held_out,
        f"{problem.objective_count}; {problem.kind}",
        budget,
        *(f"{np.median(peer_sample):.2g} ({len(peer_sample)})" for peer_sample in peer_scores),
        f"{medians[budget]:.2g}",
        f"{min(p_values, default=np.nan):.2f}",
        f"{medians[budget // 2]:.2g}",
        next((run_count for run_count, median in medians.items() if median <= target), "-"),
        " / ".join(f"{compute_suggestion_ms(runs):.0f}" for runs in (*peers, explore_runs)),
    ]
    return f"| {' | '.join(map(str, cells))} |"


def print_table(cache_directory, seed_count=20):
    explore_runs = {problem.name: [] for problem in PROBLEMS}
    for seed in range(int(seed_count)):
        for problem in PROBLEMS:
            key = f"manywatt-{problem.name}-{seed}"
            run = load_or_compute(
                cache_directory, key, lambda job=(problem, seed): measure_search(*job)
            )
            explore_runs[problem.name].append(run)
    print("| Problem | Objectives; kind | Runs | Optuna | BoTorch | explore | p |", end=" ")
    print("Half the runs | Runs to match | ms: Optuna / BoTorch / explore |\n" + "|---" * 10 + "|")
    for problem in PROBLEMS:
        peers = [load_peer_runs(cache_directory, peer, problem) for peer in PEERS]
        print(format_row(problem, explore_runs[problem.name], peers))


if __name__ == "__main__":
    print_table(*sys.argv[1:])
