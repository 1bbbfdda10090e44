"""Export a design in the formats of other tools."""

from pathlib import Path
from typing import Literal, get_args

from manywatt.errors import InputError
from manywatt.mapping.evaluation.design import Design
lazy from manywatt.files.tables import write_table
lazy from manywatt.mapping.formats.hotspot import write_hotspot
lazy from manywatt.mapping.formats.mapping_table import tabulate_design
lazy from manywatt.mapping.formats.noxim import write_noxim
lazy from manywatt.mapping.formats.perfetto import write_perfetto

ExportFormat = Literal["csv", "perfetto", "hotspot", "noxim"]


def export_design(
    design: Design, to: ExportFormat, path: str | Path, *, step_count: int = 100
) -> list[Path]:
    """Write a design in another tool's format, and return the files written.

    Args:
        design: A valid design.
        to: "csv" for a placement table that `evaluate_mappings` reads, "perfetto" for a trace,
            "hotspot" for floorplans with a power trace, or "noxim" for a traffic table.
        path: The file to write. For HotSpot, a directory or the name of the floorplan.
        step_count: The number of rows of HotSpot's power trace.
    """
    match to:
        case "hotspot":
            return write_hotspot(design, path, step_count)
        case "csv":
            write_table(tabulate_design(design), path)
        case "perfetto":
            write_perfetto(design, path)
        case "noxim":
            write_noxim(design, path)
        case _:
            raise InputError(
                f"the format is {to!r}, but must be one of {', '.join(get_args(ExportFormat))}."
            )
    return [Path(path)]
