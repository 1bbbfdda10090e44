"""The 145 configurations of Majzoub et al. (doi:10.1109/ACCESS.2022.3187140), section V-A."""

from itertools import product
from typing import NamedTuple

from manywatt.errors import InputError

NOMINAL = "nominal"
PHASES = {
    "core_reduction": ("C2MD", "C2SD", "C2SC", "VFDNC"),
    "level_reduction": ("VFR", "FVR", "SVFR"),
    "shape": ("SDL", "ADL", "SQDL"),
    "order": ("NOVFL", "TOVFL"),
    "priority": ("CTP", "STP"),
}
CONFIG_NAMES = (*("-".join(options) for options in product(*PHASES.values())), NOMINAL)
_CANONICAL_NAMES = frozenset(CONFIG_NAMES)


class Config(NamedTuple):
    """One option for each phase."""

    core_reduction: str
    level_reduction: str
    shape: str
    order: str
    priority: str


def parse_config_name(text: str) -> str:
    """The canonical spelling of a configuration's name."""
    if text in _CANONICAL_NAMES:
        return text
    if text.strip().lower() == NOMINAL:
        return NOMINAL
    options = [option.strip().upper() for option in text.split("-")]
    if len(options) != len(PHASES):
        raise InputError(
            f"{text!r} is not a configuration. Give nominal, or five options such as "
            "C2MD-SVFR-SDL-NOVFL-STP."
        )
    for option, (phase, choices) in zip(options, PHASES.items(), strict=True):
        if option not in choices:
            raise InputError(
                f"configuration {text!r}: the {phase.replace('_', ' ')} is {option!r}, "
                f"but must be one of {', '.join(choices)}."
            )
    return "-".join(options)
