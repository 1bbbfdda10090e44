"""`manywatt check`."""

from pathlib import Path
from typing import Annotated

import typer

from manywatt.cli.common import Json, print_result
lazy from manywatt import mapping
lazy from manywatt.cli.design_text import describe_energy
lazy from manywatt.mapping.summary import summarize_validation
lazy from manywatt.report.units import format_quantity

app = typer.Typer()
_INVALID_EXIT_CODE = 1


@app.command()
def check_design(
    design: Annotated[Path, typer.Argument(help="A design saved by `map --out`.")],
    as_json: Json = False,
) -> None:
    """Recompute a saved design's validity and energy. Exits 1 if it is invalid."""
    result = mapping.check(design)
    summary = [f"{design} is {'valid.' if result.valid else 'INVALID:'}"]
    summary += [f"  {fault}" for fault in result.faults]
    if result.energy:
        outcome = "meets" if result.meets_deadline else "misses"
        summary.append(f"Energy {describe_energy(result.energy)}")
        summary.append(
            f"Makespan {format_quantity(result.makespan_s, 's')}, which {outcome} its timing"
        )
    print_result(summarize_validation(result), summary, as_json=as_json)
    if not result.valid:
        raise typer.Exit(_INVALID_EXIT_CODE)
