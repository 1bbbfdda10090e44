"""Which configurations to run on a mapping problem, by a model that has learnt from past sweeps."""

from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import polars as pl

from manywatt.advisor import Advisor
from manywatt.errors import InputError
from manywatt.mapping import CONFIG_NAMES, NOMINAL, MappingResult, Problem, map_graph
from manywatt.mapping.model.problem import DEFAULT_DEADLINE_FACTOR, Constraints
from manywatt.mapping.solvers.five_phase.simulator import Simulator, get_problem, get_simulator
from manywatt.studies.dataset_features import compute_problem_features

SHIPPED_MODEL = Path(__file__).with_name("mapping.advisor")

# The deadline over nominal's makespan. Dies and ties alone spread the default one this far.
_DEADLINE_FACTORS = 1.03, 1.4
_TRAINED_SQUARE = 2
_DESCRIPTION_KEYS = "name", "summary", "source", "limits"
_CONSTRAINED_REASON = "the model knows only the least energy on one die, without other limits"
# Past this deadline over the critical path, the top three lose 11% in tests, against 0.7% below.
_MAX_DEADLINE_OVER_PATH = 1.5


@dataclass(frozen=True)
class Advice:
    """The `configs` to run: all, with a `fallback_reason`, if the model does not apply."""

    configs: tuple[str, ...]
    fallback_reason: str | None = None


def advise(
    problem: Problem | Simulator,
    top: int = 3,
    *,
    advisor: Advisor | None = None,
    workers: int | None = None,
) -> Advice:
    """The `top` configurations to run for least energy, as `map_graph`'s `config`.

    Args:
        problem: The result of `pose`.
        top: The number of configurations.
        advisor: A model trained on a data set from `build_dataset`. The one that ships covers
            the default chip, network and deadline.
        workers: The number of threads. The result does not depend on it.
    """
    _validate_top(top)
    advisor = advisor or load_shipped_advisor()
    if not set(advisor.configs) <= set(CONFIG_NAMES):
        raise InputError("The model advises another tool. Train one on a data set of sweeps.")
    if reason := _find_platform_mismatch(get_problem(problem), advisor):
        return Advice(CONFIG_NAMES, reason)
    simulator = get_simulator(problem)
    factor = simulator.problem.deadline_s / simulator.run(NOMINAL).makespan_s
    if not _DEADLINE_FACTORS[0] <= factor <= _DEADLINE_FACTORS[1]:
        return Advice(
            CONFIG_NAMES,
            f"the deadline is {factor:.3g} times the makespan of nominal, but the model was "
            f"trained at about {DEFAULT_DEADLINE_FACTOR:g}",
        )
    values = compute_problem_features(simulator, workers)
    features = pl.DataFrame([values])
    if out_of_range_features := advisor.find_unfamiliar_features(features)[0]:
        feature_summary = ", ".join(
            f"{name} = {values[name]:.3g}" for name in out_of_range_features[:3]
        )
        return Advice(
            CONFIG_NAMES, f"the model was trained on no graph and die with {feature_summary}"
        )
    if (ratio := values["deadline_over_path"]) > _MAX_DEADLINE_OVER_PATH:
        return Advice(
            CONFIG_NAMES,
            f"waiting for messages or cores puts the deadline at {ratio:.3g} times the critical "
            f"path, and the model is unreliable above {_MAX_DEADLINE_OVER_PATH:g}",
        )
    return Advice(tuple(advisor.configs[index] for index in advisor.rank(features, top=top)[0]))


def map_advised(
    problem: Problem, top: int = 3, *, advisor: Advisor | None = None, **options: Any
) -> tuple[MappingResult, str | None]:
    """The best of the advised configurations, or of the whole sweep with the reason for that.

    Args:
        problem: The result of `pose`.
        top: As for `advise`.
        advisor: As for `advise`.
        options: Passed to `map_graph`. `method` and `config` are refused.
    """
    _validate_top(top)
    if conflicts := options.keys() & {"method", "config"}:
        raise InputError(f"the advisor chooses the configurations. Leave out {min(conflicts)}.")
    simulator = Simulator(problem)
    run = partial(map_graph, simulator, **options)
    is_constrained = options.get("peak_power_w") or options.get("yield_target")
    if is_constrained or options.get("objective", "energy") != "energy":
        return run(method="sweep"), _CONSTRAINED_REASON
    advice = advise(simulator, top, advisor=advisor, workers=options.get("workers"))
    result = run(config=advice.configs)
    if advice.fallback_reason or result.design.meets_deadline:
        return result, advice.fallback_reason
    return run(method="sweep"), "none of the advised configurations meets the deadline"


@cache
def load_shipped_advisor() -> Advisor:
    """The model that comes with Manywatt."""
    return Advisor.load(SHIPPED_MODEL)


def _validate_top(top: int) -> None:
    if top < 1:
        raise InputError(f"top must be at least 1, but is {top}.")


def _find_platform_mismatch(problem: Problem, advisor: Advisor) -> str | None:
    """Why the chip, the network or the constraints rule the model out; None if they do not."""
    match advisor.details.get("origin"):
        case {"chip": dict(chip), "noc": str(noc)}:
            pass
        case _:
            return "the model does not say for which chip it was trained"
    training_settings, actual_settings = map(
        _flatten_settings, (chip, problem.chip.model_dump(mode="json"))
    )
    for key in actual_settings | training_settings:
        if key not in _DESCRIPTION_KEYS and actual_settings.get(key) != training_settings.get(key):
            return f"the model was trained on a chip with another {key}"
    if problem.features & {"period", "task_windows"}:
        return "the model was trained without periods, releases and task deadlines"
    if problem.objective != "energy" or problem.constraints != Constraints():
        return _CONSTRAINED_REASON
    if problem.noc != noc:
        return f"the model was trained on the {noc} network"
    if problem.square != _TRAINED_SQUARE:
        return f"the model was trained on squares of side {_TRAINED_SQUARE}"
    return None


def _flatten_settings(chip: dict[str, Any]) -> dict[str, Any]:
    """A chip's dump by `section.key`. The dump omits optional keys at their neutral values."""
    flattened: dict[str, Any] = {}
    for name, value in chip.items():
        is_section = isinstance(value, dict)
        flattened |= {f"{name}.{key}": value[key] for key in value} if is_section else {name: value}
    return flattened
