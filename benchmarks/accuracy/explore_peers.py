"""Optuna's GPSampler and BoTorch on the problems: `python explore_peers.py CACHE SEEDS PEER...`.

Each peer starts from ten quasi-random or random designs, its own default. So that a peer wastes no
run, a failure is reported to it as the worst result so far, inactive parameters stay in its model,
and on a table it runs no row twice. It sees a table's parameters as ranks and its objectives as
logarithms.
"""

import functools
import sys
import time
import warnings

import numpy as np
from design_spaces import compute_ranks, load_or_compute
from explore_problems import PROBLEMS, TableProblem

INITIAL_RUNS = 10
RESTARTS, RAW_SAMPLES, MONTE_CARLO_SAMPLES = 10, 512, 128


def impute_failures(problem, results):
    """The results as a peer models them, a row a run."""
    column_count = problem.objective_count + problem.constraint_count
    values = np.array([result or [np.nan] * column_count for result in results])
    values = np.log(values) if isinstance(problem, TableProblem) else values
    worst = np.nan_to_num(np.fmax.reduce(values, axis=0), nan=10.0)
    return np.where(np.isnan(values), worst, values)


def run_optuna(problem, seed):
    """Yield each run's result. On a table, a proposal moves to the nearest row not yet run."""
    import optuna
    from optuna import distributions

    def convert_parameter(values):
        if isinstance(values, list):
            return distributions.CategoricalDistribution(values)
        if isinstance(values["min"], int):
            return distributions.IntDistribution(values["min"], values["max"])
        return distributions.FloatDistribution(values["min"], values["max"])

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    if is_table := isinstance(problem, TableProblem):
        ranks = compute_ranks(problem.designs, problem.designs.columns)
        max_ranks = ranks.max(axis=0)
        ranges = ({"min": 0, "max": int(max_rank)} for max_rank in max_ranks)
        parameters = dict(zip(problem.designs.columns, ranges, strict=True))
    else:
        parameters = problem.parameters
    space = {name: convert_parameter(values) for name, values in parameters.items()}
    storage, objective_count = optuna.storages.InMemoryStorage(), problem.objective_count
    sampler = optuna.samplers.GPSampler(seed=seed, deterministic_objective=not is_table)
    study = optuna.create_study(
        directions=["minimize"] * objective_count, sampler=sampler, storage=storage
    )
    rows, results = [], []
    while True:
        trial = study.ask(space)
        if is_table:
            distances = (((ranks - [trial.params[name] for name in space]) / max_ranks) ** 2).sum(
                axis=1
            )
            distances[rows] = np.inf
            rows.append(row := int(distances.argmin()))
            for name, rank in zip(space, ranks[row], strict=True):
                storage.set_trial_param(trial._trial_id, name, float(rank), space[name])
        results.append(problem.evaluate_row(row) if is_table else problem.evaluate(trial.params))
        values = impute_failures(problem, results)[-1].tolist()
        for index, value in enumerate(values[objective_count:]):
            trial.set_constraint(f"g{index}", value)
        study.tell(trial, values[:objective_count])
        yield results[-1]


def build_acquisition(problem, points, results, category_counts):
    """LogEI, constrained LogEI or qLogNEHVI on BoTorch's default Gaussian process, one-hot."""
    import torch
    from botorch import acquisition, fit_gpytorch_mll, models
    from botorch.acquisition import analytic, multi_objective
    from botorch.models.transforms.input import NumericToCategoricalEncoding
    from botorch.sampling import SobolQMCNormalSampler
    from gpytorch.mlls import ExactMarginalLogLikelihood

    values, objective_count = (
        torch.tensor(impute_failures(problem, results)),
        problem.objective_count,
    )
    values[:, :objective_count] *= -1
    encoding = None
    if category_counts:
        encoders = {
            index: functools.partial(torch.nn.functional.one_hot, num_classes=count)
            for index, count in category_counts.items()
        }
        encoding = NumericToCategoricalEncoding(points.shape[1], category_counts, encoders)
    model = models.SingleTaskGP(points, values, input_transform=encoding)
    fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
    constrained = range(objective_count, values.shape[1])
    if objective_count > 1:
        # The scoring's reference point is not given to any optimiser.
        worst, best = values[:, :objective_count].aminmax(dim=0)
        return multi_objective.qLogNoisyExpectedHypervolumeImprovement(
            model,
            worst - 0.1 * (best - worst),
            points,
            SobolQMCNormalSampler(torch.Size([MONTE_CARLO_SAMPLES])),
            multi_objective.IdentityMCMultiOutputObjective(list(range(objective_count))),
            [lambda samples, index=index: samples[..., index] for index in constrained] or None,
            prune_baseline=True,
        )
    if not constrained:
        return acquisition.LogExpectedImprovement(model, values.max())
    limits = dict.fromkeys(constrained, (None, 0.0))
    feasible = values[(values[:, 1:] <= 0).all(dim=1), 0]
    if not len(feasible):
        return analytic.LogProbabilityOfFeasibility(model, limits)
    return analytic.LogConstrainedExpectedImprovement(model, feasible.max(), 0, limits)


def run_botorch_on_table(problem, seed):
    import torch

    ranks = compute_ranks(problem.designs, problem.designs.columns)
    points = torch.tensor(ranks / ranks.max(axis=0))
    rows = np.random.default_rng(seed).permutation(len(points))[:INITIAL_RUNS].tolist()
    yield from map(problem.evaluate_row, rows)
    while True:
        results = [problem.evaluate_row(row) for row in rows]
        function = build_acquisition(problem, points[rows], results, {})
        with torch.no_grad():
            scores = torch.cat([function(batch) for batch in points[:, None].split(1024)])
        scores[rows] = -torch.inf
        rows.append(int(scores.argmax()))
        yield problem.evaluate_row(rows[-1])


def run_botorch(problem, seed):
    """Yield each run's result. A category is its index, and a number lies from 0 to 1."""
    import torch
    from botorch import optim

    torch.manual_seed(seed)
    if isinstance(problem, TableProblem):
        yield from run_botorch_on_table(problem, seed)
    specifications = list(problem.parameters.values())
    categories = {
        position: list(range(len(specification)))
        for position, specification in enumerate(specifications)
        if isinstance(specification, list)
    }
    bounds = torch.tensor(
        [
            [0.0, len(specification) - 1 if isinstance(specification, list) else 1]
            for specification in specifications
        ]
    ).T

    def evaluate_point(point):
        """Rounds whole numbers in `point` itself, so that the model sees what was run."""
        design = {}
        for index, (name, parameter_range) in enumerate(problem.parameters.items()):
            if isinstance(parameter_range, list):
                design[name] = parameter_range[round(point[index].item())]
                continue
            design[name] = parameter_range["min"] + point[index].item() * (
                parameter_range["max"] - parameter_range["min"]
            )
            if isinstance(parameter_range["min"], int):
                design[name] = round(design[name])
                point[index] = (design[name] - parameter_range["min"]) / (
                    parameter_range["max"] - parameter_range["min"]
                )
        return problem.evaluate(design)

    points = (
        torch.quasirandom.SobolEngine(len(specifications), True, seed).draw(INITIAL_RUNS).double()
    )
    for index, values in categories.items():
        points[:, index] = (points[:, index] * len(values)).floor()
    results = [evaluate_point(point) for point in points]
    yield from results
    options = {"bounds": bounds.double(), "q": 1, "num_restarts": RESTARTS}
    options |= {"raw_samples": RAW_SAMPLES} | ({"cat_dims": categories} if categories else {})
    optimize = optim.optimize_acqf_mixed_alternating if categories else optim.optimize_acqf
    category_counts = {index: len(values) for index, values in categories.items()}
    while True:
        function = build_acquisition(problem, points, results, category_counts)
        point = optimize(function, **options)[0].detach()
        results.append(evaluate_point(point[0]))
        points = torch.cat((points, point))
        yield results[-1]


PEERS = {"optuna": run_optuna, "botorch": run_botorch}


def measure_peer(peer, problem, seed):
    """The results in order, and the CPU time of each suggestion."""
    results, cpu_s, runs = [], [], PEERS[peer](problem, seed)
    with warnings.catch_warnings(action="ignore"):
        for _ in range(problem.budget):
            started_s = time.process_time()
            results.append(next(runs))
            cpu_s.append(time.process_time() - started_s)
    return {"results": results, "cpu_s": cpu_s}


def run_peers(cache_directory, seed_count, *peers):
    for seed in range(int(seed_count)):
        for peer in peers:
            for problem in PROBLEMS:
                run = load_or_compute(
                    cache_directory,
                    f"{peer}-{problem.name}-{seed}",
                    lambda job=(peer, problem, seed): measure_peer(*job),
                )
                score = problem.compute_score(run["results"])
                print(
                    peer, problem.name, seed, f"{score:.3g} {sum(run['cpu_s']):.1f} s", flush=True
                )


if __name__ == "__main__":
    run_peers(*sys.argv[1:])
