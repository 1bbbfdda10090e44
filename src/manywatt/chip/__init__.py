"""Chip descriptions: a mesh with its levels and dies, or clusters with operating points."""

from manywatt.chip.clusters import Cluster, Interconnect, OperatingPoint, Sleep
from manywatt.chip.die import Die, create_uniform_die, draw_die
from manywatt.chip.formats.chip_file import format_chip, list_presets, read_chip, write_chip
from manywatt.chip.formats.die_file import read_die, write_die
from manywatt.chip.settings import (
    Chip,
    Core,
    Islands,
    Levels,
    Mesh,
    Noc,
    Thermal,
    Variation,
)
lazy from manywatt.chip.formats.importer import ImportOptions, import_chip

__all__ = [
    "Chip",
    "Cluster",
    "Core",
    "Die",
    "ImportOptions",
    "Interconnect",
    "Islands",
    "Levels",
    "Mesh",
    "Noc",
    "OperatingPoint",
    "Sleep",
    "Thermal",
    "Variation",
    "create_uniform_die",
    "draw_die",
    "format_chip",
    "import_chip",
    "list_presets",
    "read_chip",
    "read_die",
    "write_chip",
    "write_die",
]
