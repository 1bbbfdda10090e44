"""Python functions as simulators. Run as a script, it calls one and prints its metrics."""

import json
import pkgutil
import sys
from collections.abc import Callable, Mapping
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from manywatt.errors import InputError


def import_function(name: str, directory: Path) -> Callable[..., Any]:
    """Import `name`, given as "module:function". Modules in `directory` take precedence."""
    package = name.partition(":")[0].partition(".")[0]
    if str(directory) not in sys.path:
        sys.path.append(str(directory))
    if local_spec := PathFinder.find_spec(package, [str(directory)]):
        _prefer_local_module(package, local_spec.origin, directory)
    try:
        function: Callable[..., Any] = pkgutil.resolve_name(name)
    except Exception as error:
        raise InputError(f"the function {name} cannot be imported: {error}.") from error
    if not callable(function):
        raise InputError(f"{name} is not a function.")
    return function


def _prefer_local_module(package: str, origin: str | None, directory: Path) -> None:
    """Put `directory` first in `sys.path`, and unload `package` unless it is from `origin`."""
    loaded_path = getattr(sys.modules.get(package), "__file__", None)
    if origin is None or (loaded_path and Path(loaded_path).resolve() == Path(origin).resolve()):
        return
    sys.path.remove(str(directory))
    sys.path.insert(0, str(directory))
    for name in [name for name in sys.modules if name.partition(".")[0] == package]:
        del sys.modules[name]


def build_child_command(name: str, directory: Path, design: Mapping[str, Any]) -> list[str]:
    """Return a command that calls the function `name` with `design` in a subprocess."""
    search_path = [*(str(Path(entry).absolute()) for entry in sys.path), str(directory)]
    return [sys.executable, "-P", __file__, name, json.dumps(search_path), json.dumps(design)]


def _call_function(name: str, search_path: str, design: str) -> None:
    sys.path[:] = json.loads(search_path)
    metrics = pkgutil.resolve_name(name)(**json.loads(design))
    print("\n" + json.dumps(dict(metrics), default=lambda value: value.tolist()))


if __name__ == "__main__":
    _call_function(*sys.argv[1:])
