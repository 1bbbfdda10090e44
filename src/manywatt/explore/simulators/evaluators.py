"""A simulator as a function from a design to an outcome."""

import inspect
import sys
from collections.abc import Callable, Collection, Mapping
from typing import Any

from manywatt.errors import InputError
from manywatt.explore.outcomes import Fidelity, Outcome
from manywatt.explore.parameters import Design
from manywatt.explore.simulators.functions import build_child_command, import_function
from manywatt.explore.simulators.output import parse_last_line
from manywatt.explore.simulators.workspace import Workspace
from manywatt.explore.study import Simulator

Evaluator = Callable[[Design], Outcome]


def get_simulator_name(simulator: Simulator) -> Any:
    """Return the JSON value that identifies `simulator` in a journal."""
    if simulator.table is not None:
        return [simulator.table, simulator.columns]
    if simulator.command is not None:
        return list(simulator.command)
    if not callable(function := simulator.function):
        return function
    named_object = function if hasattr(function, "__qualname__") else type(function)
    return f"{named_object.__module__}:{named_object.__qualname__}"


def create_function_evaluator(
    simulator: Simulator, fidelity: Fidelity, parameters: Collection[str], workspace: Workspace
) -> Evaluator:
    name, directory = get_simulator_name(simulator), workspace.study_directory.absolute()
    function = (
        simulator.function if callable(simulator.function) else import_function(name, directory)
    )
    try:
        inspect.signature(function).bind(**dict.fromkeys(parameters))
    except (TypeError, ValueError) as error:
        raise InputError(
            f"the function {name} must take the parameters by name: {error}."
        ) from error

    def evaluate_in_child(design: Design) -> Outcome:
        run_directory = workspace.create_run_directory(fidelity)
        arguments = build_child_command(name, directory, design)
        failure = workspace.run_command(arguments, directory, run_directory, simulator.timeout_s)
        outcome = failure or parse_last_line(run_directory)
        return workspace.finish_run(outcome, run_directory, keep=bool(outcome.failure))

    def evaluate_in_thread(design: Design) -> Outcome:
        try:
            metrics = function(**design)
        except (Exception, SystemExit) as error:
            return Outcome(failure="failed", detail=f"{error!r:.200}")
        if not isinstance(metrics, Mapping):
            return Outcome(failure="failed", detail=f"returned {metrics!r:.100}, not a dictionary")
        return Outcome.from_metrics(metrics)

    if simulator.timeout_s is None:
        return evaluate_in_thread
    if callable(simulator.function) and not _is_importable(function, name):
        raise InputError(
            f"the function {name} has a timeout, so it runs in a process of its own. "
            "Define it at the top of a module that can be imported."
        )
    return evaluate_in_child


def _is_importable(function: Callable[..., Any], name: str) -> bool:
    module, _, attribute = name.partition(":")
    return module != "__main__" and getattr(sys.modules.get(module), attribute, None) is function
