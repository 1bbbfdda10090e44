"""The `manywatt` command: loads only the requested subcommand, and turns errors into messages."""

import copy
import gc
import importlib
import logging
import signal
import sys
from collections.abc import Sequence
from types import FrameType
from typing import Annotated, NoReturn
lazy from importlib import metadata

import typer
from typer.core import TyperCommand

from manywatt.cli.common import print_stderr, print_stdout
from manywatt.cli.outputs import GuardedCommand
from manywatt.errors import ManywattError

COMMANDS = {
    "map": "Map task graphs onto a chip for least energy.",
    "sweep": "Run all 145 published configurations on task graphs.",
    "pareto": "Trade energy against the deadline, the throughput or the temperature.",
    "evaluate": "Score your own mappings of task graphs.",
    "check": "Verify a saved design.",
    "export": "Write a design for a spreadsheet, Perfetto, HotSpot or Noxim.",
    "graph": "Describe, generate and convert task graphs.",
    "chip": "List, import and calibrate chips.",
    "dataset": "Build data sets of sweeps.",
    "advisor": "Learn which options of a slow tool suit an input.",
    "surrogate": "Predict a slow simulator with the help of a fast one.",
    "explore": "Search for the best designs in few slow runs.",
    "ask": "Suggest designs of a search for you to simulate.",
    "tell": "Record the result of a suggested design.",
    "thermal": "Turn power into temperature, and thermal images into power.",
    "hotspot": "Run in place of HotSpot, with its options and files.",
    "workload": "Read the features of compiled neural networks.",
    "powermap": "Learn and predict the power map of a workload.",
}
_WITHOUT_SUBCOMMANDS = (
    "map",
    "sweep",
    "pareto",
    "evaluate",
    "check",
    "export",
    "explore",
    "ask",
    "tell",
    "hotspot",
)
_BAD_INPUT_EXIT_CODE = 2
_GC_THRESHOLD = 50_000


def main() -> NoReturn:
    """Run the console script."""
    signal.signal(signal.SIGTERM, _exit_on_signal)
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup
        signal.signal(signal.SIGHUP, _exit_on_signal)
    # Garbage collection during imports and at exit slows a short command.
    gc.set_threshold(_GC_THRESHOLD)
    compilation_logger = logging.getLogger("manywatt.compiled")
    compilation_logger.addHandler(logging.StreamHandler())
    compilation_logger.setLevel(logging.INFO)
    exit_code = run()
    gc.freeze()
    sys.exit(exit_code)


def run(arguments: Sequence[str] | None = None) -> int:
    """Run a command line, by default this process's, and return its exit code."""
    argument_list = list(sys.argv[1:] if arguments is None else arguments)
    try:
        build_app(argument_list[0] if argument_list else "")(args=arguments, prog_name="manywatt")
    except SystemExit as exit_request:
        return int(exit_request.code or 0)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except ManywattError as error:
        print_stderr(f"Error: {error}")
    except OSError as error:
        prefix = f"{error.filename}: " if error.filename else ""
        print_stderr(f"Error: {prefix}{error.strerror or error}.")
    except MemoryError:
        print_stderr("Error: this input needs more memory than the machine has free.")
    return _BAD_INPUT_EXIT_CODE


def build_app(command_name: str) -> typer.Typer:
    """Return the application. Only the command named `command_name` is imported."""
    # Without Rich markup, `[layer, row, column]` stays text and help is shown sooner.
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 100},
    )
    app.callback()(_parse_global_options)
    if command_name not in COMMANDS:
        for name, summary in COMMANDS.items():
            app.command(name, help=summary)(lambda: None)
        return app
    command_app: typer.Typer = importlib.import_module(f"manywatt.cli.{command_name}").app
    _guard_commands(command_app)
    if command_name in _WITHOUT_SUBCOMMANDS:
        command = copy.copy(command_app.registered_commands[0])
        command.name = command_name
        app.registered_commands.append(command)
    else:
        app.add_typer(
            command_app, name=command_name, help=COMMANDS[command_name], no_args_is_help=True
        )
    return app


def _guard_commands(app: typer.Typer) -> None:
    for command in app.registered_commands:
        if command.cls in (None, TyperCommand):
            command.cls = GuardedCommand
    for group in app.registered_groups:
        if group.typer_instance:
            _guard_commands(group.typer_instance)


def _show_version(is_requested: bool) -> None:
    if is_requested:
        print_stdout(f"manywatt {metadata.version('manywatt')}")
        raise typer.Exit


def _parse_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Design tools for low-power manycores and accelerators."""


def _exit_on_signal(signal_number: int, frame: FrameType | None) -> NoReturn:
    """Exit through the `finally` blocks, which remove temporary files and stop child processes."""
    raise SystemExit(128 + signal_number)
