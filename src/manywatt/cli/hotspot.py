"""`manywatt hotspot`: HotSpot's own command line."""

from dataclasses import asdict
from itertools import batched

import typer

from manywatt.cli.common import Json, print_result, print_stderr, show_progress
from manywatt.cli.thermal_summaries import format_comparison
from manywatt.errors import InputError
lazy from manywatt.thermal import compare_models, run_hotspot
lazy from manywatt.thermal.formats.steady import list_node_temperatures

app = typer.Typer()


# Without `-h`, so that options such as `-htc` reach HotSpot's parser whole.
@app.command(
    context_settings={
        "allow_extra_args": True,
        "ignore_unknown_options": True,
        "help_option_names": ["--help"],
    },
    options_metavar="-f FILE -p FILE [-o FILE] [-c FILE] [-d FILE] [-NAME VALUE]...",
    no_args_is_help=True,
)
def run_command(context: typer.Context, as_json: Json = False) -> None:
    """Run in place of HotSpot, with its options, its files and its numbers.

    -f is the floorplan, -p the power trace, -o the temperature trace to write, -c a configuration
    and -d the configuration to write. Any other option overrides the configuration's. Without an
    output file, the steady temperatures are printed. --overwrite lets an output replace a file
    that this command did not write.
    """
    with show_progress() as progress:
        run = run_hotspot(_parse_arguments(context.args), progress)
    comparison = compare_models(run.solution)
    for line in *run.warnings, *format_comparison(comparison):
        print_stderr(line)
    document = run.solution.build_summary() | {
        "comparison": comparison and asdict(comparison),
        "transient": run.transient and run.transient.build_summary(),
    }
    if as_json or not run.outputs:
        lines = (f"{name}\t{value:.2f}" for name, value in list_node_temperatures(run.solution))
        print_result(document, lines, as_json=as_json)


def _parse_arguments(arguments: list[str]) -> dict[str, str]:
    options: dict[str, str] = {}
    for name, *values in batched(arguments, 2, strict=False):
        if not (name.startswith("-") and values):
            raise InputError(
                f"Expected an option and its value, such as -f chip.flp, at {name!r:.40}."
            )
        options.setdefault(name.lower(), values[0])  # as in HotSpot, the first value applies
    return options
