"""HotSpot's options, from a configuration file and from a command line."""

import difflib
from collections.abc import Mapping
from pathlib import Path

from manywatt.thermal.formats.lines import Line, read_lines, resolve_reference

NO_FILE = "(null)"

# In the order in which HotSpot dumps them.
DEFAULTS: dict[str, float | str] = {
    **dict.fromkeys("fpocd", NO_FILE),
    "detailed_3D": "off",
    "use_microchannels": 0,
    "materials_file": NO_FILE,
    "t_chip": 150e-6,
    "k_chip": 100,
    "p_chip": 1.75e6,
    "thermal_threshold": 354.95,
    "c_convec": 140.4,
    "r_convec": 0.1,
    "s_sink": 0.06,
    "t_sink": 6.9e-3,
    "k_sink": 400,
    "p_sink": 3.55e6,
    "s_spreader": 0.03,
    "t_spreader": 1e-3,
    "k_spreader": 400,
    "p_spreader": 3.55e6,
    "t_interface": 20e-6,
    "k_interface": 4,
    "p_interface": 4e6,
    "model_secondary": 0,
    "r_convec_sec": 1,
    "c_convec_sec": 140.4,
    "n_metal": 8,
    "t_metal": 10e-6,
    "t_c4": 1e-4,
    "s_c4": 20e-6,
    "n_c4": 400,
    "s_sub": 0.021,
    "t_sub": 1e-3,
    "s_solder": 0.021,
    "t_solder": 0.94e-3,
    "s_pcb": 0.1,
    "t_pcb": 2e-3,
    "ambient": 318.15,
    "init_file": NO_FILE,
    "init_temp": 333.15,
    "steady_file": NO_FILE,
    "sampling_intvl": 3.333e-6,
    "base_proc_freq": 3e9,
    "dtm_used": 0,
    "model_type": "block",
    "leakage_used": 0,
    "leakage_mode": 0,
    "package_model_used": 0,
    "package_config_file": NO_FILE,
    "block_omit_lateral": 0,
    "grid_rows": 64,
    "grid_cols": 64,
    "grid_layer_file": NO_FILE,
    "grid_steady_file": NO_FILE,
    "grid_map_mode": "center",
    "grid_transient_file": NO_FILE,
    "detailed_3D_used": 0,
}
_LOWER_CASE_DEFAULTS = {name.lower(): value for name, value in DEFAULTS.items()}
_UNSUPPORTED = {
    "package_model_used": "HotSpot's fin and fan model; give its result as r_convec",
    "use_microchannels": "microchannels",
    "use_microfluidic_cooling": "microchannels",
}
# The materials, then the options of the floorplanner and of the unsupported models.
_OTHER_NAMES = """
    material_chip material_interface material_spreader material_sink
    natural_convec flow_type sink_type fin_height fin_width channel_width pin_height pin_diam
    pin_dist fan_radius motor_radius rpm pumping_pressure pump_internal_res inlet_temperature
    coolant_material coolant_capac coolant_res coolant_visc wall_material wall_capac wall_res htc
    network_file cell_width cell_height cell_thickness num_rows num_columns n_fluid_cells wrap_l2
    l2_label model_rim rim_thickness compact_ratio n_orients p0 davg kmoves rcool rreject nmax
    lambdaa lambdat lambdaw
""".split()  # noqa: SIM905
_STREAMS = {"stdin": "/dev/stdin", "stdout": "/dev/stdout", "stderr": "/dev/fd/2"}


class Options:
    """Values by lower-case name.

    Args:
        path: A configuration file.
        overrides: Values that take priority over the file's.
        override_label: What precedes the name of an override in an error.
    """

    def __init__(
        self, path: Path | None, overrides: Mapping[str, str], override_label: str = "--set "
    ) -> None:
        self.path = path
        self.values: dict[str, Line] = {}
        for line in read_lines(path) if path else ():
            if len(line.fields) < 2 or not line.text.startswith("-"):
                line.raise_syntax_error("an option such as -r_convec 0.1")
            name = line.fields[0][1:].lower()
            value = Line(line.location, line.text.split(maxsplit=1)[1])
            if self.values.setdefault(name, value).text != value.text:
                line.raise_error(f"-{name:.40} has another value at {self.values[name].location}.")
        overrides = {name.lower().lstrip("-"): text for name, text in overrides.items()}
        self.override_names = set(overrides)
        for name, text in overrides.items():
            self.values[name] = Line(f"{override_label}{name:.40}", text)
        self._validate_names()

    def get_number(self, name: str) -> float:
        if value := self.values.get(name):
            return value.parse_number(value.text, f"-{name}")
        return float(_LOWER_CASE_DEFAULTS[name])

    def get_count(self, name: str) -> int:
        count = self.get_number(name)
        if count < 1 or count != int(count):
            self.values[name].raise_error(f"-{name} is {count:g}, but it must be a whole number.")
        return int(count)

    def get_choice(self, name: str, choices: tuple[str, ...]) -> str | None:
        """Return the value in lower case, or None if it is not stated."""
        value = self.values.get(name)
        if value and value.text.lower() not in choices:
            expected = " or ".join(choices)
            value.raise_error(f"-{name} is {value.text!r:.40}, but it must be {expected}.")
        return value.text.lower() if value else None

    def get_output_path(self, name: str) -> Path | None:
        """Return the path that `name` states, relative to the current directory."""
        value = self.values.get(name)
        if value is None or value.text == NO_FILE:
            return None
        return Path(_STREAMS.get(value.text.lower(), value.text))

    def get_input_path(self, name: str) -> Path | None:
        """Return the path that `name` states. The file's own values may be relative to it."""
        path = self.get_output_path(name)
        if path and self.path and name not in self.override_names:
            return resolve_reference(self.path, str(path))
        return path

    def _validate_names(self) -> None:
        known_names = [*_LOWER_CASE_DEFAULTS, *_UNSUPPORTED, *_OTHER_NAMES]
        for name, value in self.values.items():
            if name not in known_names:
                matches = difflib.get_close_matches(name[:40], known_names, n=1)
                hint = f" Did you mean -{matches[0]}?" if matches else ""
                value.raise_error(f"-{name:.40} is not an option of HotSpot.{hint}")
            if name in _UNSUPPORTED and self.get_number(name):
                value.raise_error(
                    f"-{name} is on, but Manywatt does not model {_UNSUPPORTED[name]}."
                )
