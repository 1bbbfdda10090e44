"""The advisor on a built data set, beside Tables 2 to 4 and Figure 13 of Majzoub et al.

python benchmarks/accuracy/advisor_mapping.py DATA_SET CACHE [--graphs DIRECTORY]

Models and extra sweeps are kept in the directory CACHE, so a stopped study resumes.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from manywatt.advisor import (
    Advisor,
    PublishedOptions,
    Terms,
    evaluate,
    read_sweep_directory,
    read_sweeps,
    train,
)
from manywatt.graphs import read_graph
from manywatt.mapping import CONFIG_NAMES, pose, sweep
from manywatt.mapping.solvers.five_phase.simulator import Simulator
from manywatt.runs import Journal, run_jobs
from manywatt.studies.advise import load_shipped_advisor
from manywatt.studies.dataset import DatasetSettings, generate_application
from manywatt.studies.dataset_features import compute_problem_features

STRONG_COERCION = PublishedOptions(weights=Terms(power=1, time=0, uniformity=100, skewness=0))
# By label: the model, the number of leading features that it may read, and its options.
MODELS = {
    "top-n": ("top-n", 1, None),
    "portfolio": ("portfolio", 1, None),
    "uncoerced": ("uncoerced", 13, None),
    "coerced": ("coerced", 13, None),
    "coerced, strong weights": ("coerced", 13, STRONG_COERCION),
    "costs, features A-J": ("costs", 10, None),
    "costs": ("costs", None, None),
}
STG_KINDS = "(sameprob|samepred|layrprob|layrpred)"
PAPER_RANKS = [
    *("7 5 11 6 11", "1 1 1 1 3", "13 11 12 12 6", "4 4 4 4 1", "10 12 5 7 8", "3 3 3 3 2"),
    *("12 13 13 13 13", "2 2 2 2 4", "11 6 6 5 12", "6 9 8 11 5", "8 7 9 8 9", "9 8 10 10 10"),
    "5 10 7 9 7",
]
FLOOR_APPLICATIONS, FLOOR_DIES = 36, 12
STG_STRIDE, MCSL_DIES = 4, 2


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("cache", type=Path)
    parser.add_argument("--graphs", type=Path, help="holds stg/<size>/*.stg and mcsl/*.stp")
    options = parser.parse_args()
    options.cache.mkdir(parents=True, exist_ok=True)
    sweeps = read_sweep_directory(options.data)
    training, test = sweeps.select_training_rows(), sweeps.select_test_rows()
    advisors = {label: load_or_train(training, label, options.cache) for label in MODELS}
    advisors["compact (shipped)"] = load_shipped_advisor()
    print_feature_ranks(advisors["uncoerced"].details)
    print_label_statistics(advisors)
    print_work_curves(advisors, test)
    other_dies = sweep_other_dies(sweeps.origin, options.cache)
    print_noise_floor(other_dies)
    tests = {
        "Test set": test,
        "Its STG-like part": test.select_rows(find_stg_rows(options.data)),
        "Its 1,000 tasks or more": test.select_rows(test.features["tasks"].to_numpy() >= 1000),
        "The floor's runs": other_dies,
    }
    if options.graphs:
        tests |= sweep_real_graphs(options.graphs, options.cache)
    print_losses(advisors, tests)


def load_or_train(training, label, cache):
    model, feature_count, published = MODELS[label]
    path = cache / f"{label}.advisor"
    if not path.exists():
        subset = replace(training, features=training.features[:, :feature_count])
        start_s = time.process_time()
        train(subset, model=model, published=published).save(path)
        print(f"Trained {label} in {time.process_time() - start_s:.0f} s of CPU.", flush=True)
    return Advisor.load(path)


def find_stg_rows(directory):
    """Which test applications combine two or more STG-like graphs in STG's units."""
    instances = pl.read_parquet(directory / "instances.parquet").filter(split="test")
    return instances["sources"].str.contains(f"^{STG_KINDS}(, {STG_KINDS})+$").to_numpy()


def print_feature_ranks(details):
    measured_ranks = [" ".join(map(str, ranks)) for ranks in details["feature_ranks"]]
    rows = zip("ABCDEFGHIJKLM", details["features"], measured_ranks, PAPER_RANKS, strict=True)
    print_table(["", "Feature", "Our ranks", "The paper's"], rows)
    print("Correlations of J to M:", np.array(details["correlations"])[9:, 9:].round(2).tolist())


def print_label_statistics(advisors):
    for label, advisor in advisors.items():
        if "fit" in advisor.details:
            print(label, advisor.details["fit"], advisor.details.get("coercion", ""))


def print_work_curves(advisors, test):
    columns = {}
    for label in ("top-n", "portfolio", "coerced", "costs"):
        [score] = evaluate(advisors[label], test).scores
        points = zip(score.top_losses, score.top_work_ratios, strict=True)
        columns[label] = [f"{loss:.2%} at {ratio:.1f}" for loss, ratio in points]
    print_table(["Runs", *columns], zip(range(1, 11), *columns.values(), strict=True))


def sweep_other_dies(settings, cache):
    """The first test applications, each on several new dies, under its own deadline."""
    settings = {name: settings[name] for name in settings.keys() - {"sources", "applications"}}
    dataset_settings = DatasetSettings(**settings)
    test_indices = filter(dataset_settings.is_test, range(dataset_settings.applications))
    indices = list(test_indices)[:FLOOR_APPLICATIONS]

    def run_job(job):
        index, die = job
        base_problem = generate_application(dataset_settings, index).problem
        shared_options = {
            "chip": base_problem.chip,
            "noc": base_problem.noc,
            "deadline_s": base_problem.deadline_s,
        }
        return sweep_problem(
            pose(base_problem.graph, seed=index * FLOOR_DIES + die, **shared_options)
        )

    jobs = {f"{index} {die}": (index, die) for index in indices for die in range(FLOOR_DIES)}
    return collect_sweeps(run_job, jobs, cache / "dies.jsonl", {"recipe": settings})


def print_noise_floor(sweeps):
    """The oracle picks what is best on average over dies, and few dies bias that either way."""
    losses = sweeps.losses.reshape(-1, FLOOR_DIES, len(CONFIG_NAMES))
    other_dies_sum = losses.sum(axis=1, keepdims=True) - losses
    held_out = np.take_along_axis(losses, other_dies_sum.argmin(axis=2, keepdims=True), axis=2)
    print(
        f"\nNoise floor on {len(losses)} applications x {FLOOR_DIES} dies: "
        f"{losses.mean(axis=1).min(axis=1).mean():.2%} if the die in question is among those seen, "
        f"{held_out.mean():.2%} if not."
    )


def sweep_real_graphs(directory, cache):
    def run_job(job):
        file, seed = job
        return sweep_problem(pose(read_graph(file), seed=seed))

    stg = sorted(directory.glob("stg/[0-9]*/*.stg"))[::STG_STRIDE]
    mcsl = sorted(directory.glob("mcsl/*_mesh_8x8.stp"))
    suites = {
        "STG": list(zip(stg, range(len(stg)), strict=True)),
        "MCSL": [(file, seed) for file in mcsl for seed in range(MCSL_DIES)],
    }
    results = {}
    for name, cases in suites.items():
        jobs = {f"{file.relative_to(directory)} {seed}": (file, seed) for file, seed in cases}
        results[name] = collect_sweeps(run_job, jobs, cache / f"{name}.jsonl", {})
    return results


def sweep_problem(problem):
    simulator = Simulator(problem)
    costs = sweep(simulator, workers=1).costs
    return {"features": compute_problem_features(simulator, workers=1), "costs": costs}


def collect_sweeps(function, jobs, path, settings):
    with Journal(path, settings) as journal:
        results = run_jobs(function, jobs, journal, workers=1).values()
    names = pl.DataFrame({"instance": list(jobs)})
    costs = pl.DataFrame(np.array([row["costs"] for row in results]), CONFIG_NAMES, orient="row")
    features = pl.DataFrame([result["features"] for result in results])
    return read_sweeps(names.hstack(features), names.hstack(costs), loss="relative")


def print_losses(advisors, tests):
    def format_losses(advisor, sweeps):
        losses = evaluate(advisor, sweeps).scores[0].top_losses
        return f"{losses[0]:.2%} / {losses[2]:.2%}"

    header = ["Top 1 / top 3", *(f"{name} ({len(sweeps):,})" for name, sweeps in tests.items())]
    rows = [
        [label, *(format_losses(row_advisor, test_sweeps) for test_sweeps in tests.values())]
        for label, row_advisor in advisors.items()
    ]
    print_table(header, rows)


def print_table(header, rows):
    print()
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(map(str, row)), "|", flush=True)


if __name__ == "__main__":
    main()
