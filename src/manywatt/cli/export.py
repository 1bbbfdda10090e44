"""`manywatt export`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from manywatt.cli.common import Json, print_result
lazy from manywatt.mapping import export_design, read_design

app = typer.Typer()


@app.command()
def export_file(
    design: Annotated[Path, typer.Argument(help="A design saved by `map --out`.")],
    to: Annotated[
        Literal["csv", "perfetto", "hotspot", "noxim"],
        typer.Option(help="A placement table, a trace, floorplans with power, or a traffic table."),
    ],
    out: Annotated[
        Path,
        typer.Option("--out", metavar="PATH", help="The file; for hotspot, a directory or a .flp."),
    ],
    steps: Annotated[int, typer.Option(metavar="N", help="The rows of HotSpot's trace.")] = 100,
    as_json: Json = False,
) -> None:
    """Write a design for a spreadsheet, Perfetto, HotSpot or Noxim."""
    paths = [*map(str, export_design(read_design(design), to, out, step_count=steps))]
    print_result({"files": paths}, [f"Wrote {path}" for path in paths], as_json=as_json)
