"""Declare a set of options once, and give it to several commands."""

import inspect
from annotationlib import Format
from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any


def add_shared_options[Result](
    name: str, build: Callable[..., object]
) -> Callable[[Callable[..., Result]], Callable[..., Result]]:
    """Return a decorator that replaces a command's parameter `name` with those of `build`."""
    shared = _read_parameters(build)

    def decorate_command(command: Callable[..., Result]) -> Callable[..., Result]:
        @wraps(command)
        def run_command(**values: Any) -> Result:
            value = build(**{option: values.pop(option) for option in shared})
            return command(**values, **{name: value})

        own_parameters = [
            parameter for parameter in _read_parameters(command).values() if parameter.name != name
        ]
        parameters = [
            parameter.replace(kind=parameter.KEYWORD_ONLY)
            for parameter in (*own_parameters, *shared.values())
        ]
        run_command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run_command.__annotations__ = {
            parameter.name: parameter.annotation for parameter in parameters
        }
        return run_command

    return decorate_command


def _read_parameters(function: Callable[..., object]) -> Mapping[str, inspect.Parameter]:
    """Return the parameters of `function`, with unresolved annotations as forward references."""
    return inspect.signature(function, annotation_format=Format.FORWARDREF).parameters
