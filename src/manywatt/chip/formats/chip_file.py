"""`chip.toml`, and the presets that ship in that format."""

import difflib
from pathlib import Path
from typing import Any

lazy import tomlkit

from manywatt.chip.settings import Chip, derive_mesh_keys
from manywatt.errors import InputError
from manywatt.files.atomic import write_text
from manywatt.files.settings import read_settings

_PRESET_DIRECTORY = Path(__file__).parents[1] / "presets"


def list_presets() -> list[str]:
    """The names that `read_chip` takes in place of a path."""
    return sorted(path.stem for path in _PRESET_DIRECTORY.glob("*.toml"))


def read_chip(path: str | Path) -> Chip:
    """Read a chip.

    Args:
        path: A TOML file, or the name of a preset in any letter case. A file takes precedence.
    """
    name = str(path).casefold()
    if not Path(path).is_file():
        presets = list_presets()
        if name in presets:
            return read_settings(_PRESET_DIRECTORY / f"{name}.toml", Chip)
        if Path(path).stem == str(path) and not Path(path).exists():
            similar = difflib.get_close_matches(name, presets, n=1)
            raise InputError(
                f"{path}: is neither a file nor a preset. "
                + (f"Did you mean {similar[0]}? " if similar else "")
                + f"The presets are {', '.join(presets)}."
            )
    return read_settings(path, Chip)


def write_chip(chip: Chip, path: str | Path) -> None:
    """Save `chip` at `path` as TOML, from which `read_chip` returns an equal chip."""
    write_text(path, format_chip(chip))


def format_chip(chip: Chip) -> str:
    """The TOML text of `chip`, without the keys that have their default values."""
    values = chip.model_dump(mode="json", exclude_defaults=True)
    if chip.core.operating_points:
        _omit_derived_keys(values, chip)
    for table in (values.get("core", {}), *values.get("clusters", ())):
        if "sleep" in table:
            table["sleep"] = _create_inline_table(table["sleep"])
        if points := table.pop("operating_points", None):
            table["operating_points"] = _create_array([*map(_create_inline_table, points)])
    if chip.limits:
        values["limits"] = _create_array(values["limits"])
    return tomlkit.dumps(values)


def _omit_derived_keys(values: dict[str, Any], chip: Chip) -> None:
    """Remove from `values` the keys derived from `chip.core.operating_points`.

    `leakage_w` is always written, because its default is 0 with measured operating points.
    """
    values["core"]["leakage_w"] = chip.core.leakage_w
    for section, keys in derive_mesh_keys(chip.core.operating_points).items():
        explicit_values = {
            key: value for key, value in values.pop(section, {}).items() if key not in keys
        }
        values |= {section: explicit_values} if explicit_values else {}


def _create_inline_table(values: dict[str, Any]) -> Any:
    table = tomlkit.inline_table()
    table.update(values)
    return table


def _create_array(items: list[Any]) -> Any:
    array = tomlkit.array()
    array.extend(items)
    return array.multiline(True)
