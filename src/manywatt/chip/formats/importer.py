"""Import a chip from a third-party file, and report each missing value."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from manywatt.chip.formats.partial_chip import PartialChip, PartialCluster, join_names
from manywatt.chip.formats.voltage_list import apply_voltage_list
from manywatt.chip.settings import Chip
from manywatt.errors import InputError
from manywatt.files.settings import validate_settings
from manywatt.files.text import read_bytes
lazy from manywatt.chip.formats.device_tree import read_device_tree
lazy from manywatt.chip.formats.power_table import read_power_table
lazy from manywatt.chip.formats.tgff import read_tgff_processors

_DEVICE_TREE_MAGIC = b"\xd0\x0d\xfe\xed"


@dataclass(frozen=True, kw_only=True)
class ImportOptions:
    """Values that supplement or override those in the imported file.

    A sequence has an entry for each cluster, or a single entry for all clusters that lack it.
    """

    cores: Sequence[int] = ()
    """The number of cores of a cluster."""
    performance: Sequence[float] = ()
    """Work per clock cycle, relative to the other clusters."""
    power_coefficient: Sequence[float] = ()
    """Microwatts per MHz and volt squared, as Linux's `dynamic-power-coefficient`."""
    energy_per_cycle: Sequence[float] = ()
    """Joules per clock cycle at every operating point, where no voltage is known."""
    idle_ratio: float | None = None
    """Idle power over busy power, for the points that have no idle power."""
    voltages: str | Path | None = None
    """A file of entries `cpu.kHz=microvolts`."""
    units: Sequence[str] = ()
    """The units of a table's columns that state none, such as `("MHz", "mW")`."""
    workload: str | None = None
    """The rows to take from a table of several workloads."""

    def __post_init__(self) -> None:
        for name in ("cores", "performance", "power_coefficient", "energy_per_cycle"):
            if not all(0 < value < math.inf for value in getattr(self, name)):
                raise InputError(f"`{name}` must hold finite numbers above 0.")
        if self.idle_ratio is not None and not 0 <= self.idle_ratio <= 1:
            raise InputError(f"`idle_ratio` is {self.idle_ratio:g}, but must be from 0 to 1.")


def import_chip(path: str | Path, options: ImportOptions | None = None) -> Chip:
    """The chip that a file describes. Its `limits` name what the file and the options lack.

    Args:
        path: A compiled device tree, a table of frequency and power, or a TGFF file.
        options: The values that supplement or override the file's.
    """
    options = options or ImportOptions()
    partial_chip = _read_partial_chip(path, options)
    _apply_options(partial_chip, options)
    limits = [*partial_chip.limits, *_describe_missing_values(partial_chip.clusters)]
    speeds = [cluster.speed_per_hz for cluster in partial_chip.clusters]
    base_speed = min(filter(None, speeds)) if all(speeds) else None
    values = {
        "name": _escape_surrogates(Path(path).stem),
        "summary": partial_chip.summary[:200],
        "source": _escape_surrogates(partial_chip.source),
        "limits": limits[:99],
        "clusters": [_build_cluster(cluster, base_speed) for cluster in partial_chip.clusters],
    }
    return validate_settings(values, Chip, source=str(path))


def _escape_surrogates(file_name: str) -> str:
    return file_name.encode(errors="replace").decode()


def _read_partial_chip(path: str | Path, options: ImportOptions) -> PartialChip:
    suffix = Path(path).suffix.lower()
    if suffix in (".dts", ".dtsi") or Path(path).is_dir():
        raise InputError(
            f"{path}: is not a compiled device tree. Compile a source or a directory with dtc, or "
            "copy /sys/firmware/fdt from the running board."
        )
    is_tree = suffix in (".dtb", ".dtbo") or (
        Path(path).is_file() and read_bytes(path).startswith(_DEVICE_TREE_MAGIC)
    )
    if not is_tree and suffix != ".tgff":
        return read_power_table(path, options.units, options.workload)
    if options.units or options.workload:
        raise InputError(f"{path}: is not a table, so `units` and `workload` do not apply.")
    return read_device_tree(path) if is_tree else read_tgff_processors(path)


def _apply_options(partial_chip: PartialChip, options: ImportOptions) -> None:
    clusters = partial_chip.clusters
    if options.voltages:
        apply_voltage_list(clusters, options.voltages)

    def assign_values(name: str, is_missing: Callable[[PartialCluster], bool]) -> dict[int, Any]:
        values = getattr(options, name)
        missing = [index for index, cluster in enumerate(clusters) if is_missing(cluster)]
        if len(values) in (0, len(clusters)):
            return dict(enumerate(values))
        if len(values) > 1 or not missing:
            raise InputError(
                f"`{name}` needs an entry for each cluster "
                f"({join_names([cluster.name for cluster in clusters])})"
                + (", or one for all that lack the figure." if missing else ".")
            )
        return dict.fromkeys(missing, values[0])

    for index, count in assign_values("cores", lambda entry: not entry.core_count).items():
        clusters[index].core_count = count
    for index, speed in assign_values("performance", lambda _: False).items():
        clusters[index].speed_per_hz = speed
    for cluster in clusters:
        _split_cluster_power(cluster)
        _apply_power_coefficient(cluster, cluster.power_coefficient, is_override=False)
    for index, coefficient in assign_values("power_coefficient", _lacks_power).items():
        if not any(point.get("voltage_v") for point in clusters[index].points):
            raise InputError(
                f"`power_coefficient` needs voltages, but {clusters[index].name} has none. "
                "Set `voltages` or `energy_per_cycle`."
            )
        _apply_power_coefficient(clusters[index], coefficient, is_override=True)
    for index, cycle_j in assign_values("energy_per_cycle", _lacks_power).items():
        for point in clusters[index].points:
            point["busy_w"] = point["frequency_hz"] and cycle_j * point["frequency_hz"]
    for point in (*cluster.points for cluster in clusters):
        if options.idle_ratio is not None and point.get("idle_w") is None and point.get("busy_w"):
            point["idle_w"] = options.idle_ratio * point["busy_w"]
    set_options = [name for name, value in vars(options).items() if value and name != "workload"]
    if set_options:
        partial_chip.limits.append(
            f"Given at import, and not in the file: {', '.join(set_options)}."
        )


def _split_cluster_power(cluster: PartialCluster) -> None:
    """Convert the whole-cluster powers of `cluster` to per-core powers.

    Assumes that one core was busy during measurement, and that idle cores draw equal power.
    """
    for point in cluster.points if cluster.is_cluster_power else ():
        if point["idle_w"] and point["busy_w"]:
            core_idle_w = point["idle_w"] / (cluster.core_count or 1)
            point["busy_w"] += core_idle_w - point["idle_w"]
            point["idle_w"] = core_idle_w


def _apply_power_coefficient(
    cluster: PartialCluster, coefficient: float | None, *, is_override: bool
) -> None:
    for point in cluster.points:
        if coefficient and point.get("voltage_v") and (is_override or not point.get("busy_w")):
            point["busy_w"] = coefficient * point["voltage_v"] ** 2 * point["frequency_hz"] / 1e12
            cluster.is_power_modelled = True


def _lacks_key(cluster: PartialCluster, key: str) -> bool:
    return any(point.get(key) is None for point in cluster.points)


def _lacks_power(cluster: PartialCluster) -> bool:
    return _lacks_key(cluster, "busy_w") and not cluster.has_task_powers


def _describe_missing_values(clusters: list[PartialCluster]) -> list[str]:
    has_speeds = all(entry.speed_per_hz for entry in clusters) or (
        len({entry.core_type or entry.name for entry in clusters}) == 1
    )
    predicates: dict[str, Callable[[PartialCluster], object]] = {
        "the core count of {}: it is set to the least possible": lambda entry: not entry.core_count,
        "the frequency of {}: tasks there need a profile with times": lambda entry: (
            _lacks_key(entry, "frequency_hz") and not entry.has_task_powers
        ),
        "the power of {}: tasks there need a profile with power_w": _lacks_power,
        "the relative speed of {}: equal work per clock cycle is used": lambda _: not has_speeds,
        "leakage for {}: power is a coefficient x voltage squared x frequency": lambda entry: (
            entry.is_power_modelled
        ),
        "voltages for {}": lambda entry: (
            _lacks_key(entry, "voltage_v") and not entry.has_task_powers
        ),
        "the idle power of {}: it counts as 0 W": lambda entry: _lacks_key(entry, "idle_w"),
        "the sleep power of {}: it counts as 0 W": lambda entry: entry.sleep_residency_s,
        "the switching time of {}: it counts as 0 s": lambda entry: (
            entry.switch_s is None and len(entry.points) > 1
        ),
    }
    messages = []
    for template, is_missing in predicates.items():
        if names := [cluster.name for cluster in clusters if is_missing(cluster)]:
            subject = "all clusters" if len(names) == len(clusters) > 1 else join_names(names)
            messages.append(f"The file lacks {template.format(subject)}.")
    return [*messages, "Board power, messages and the energy of switching count as 0."]


def _build_cluster(cluster: PartialCluster, base_speed: float | None) -> dict[str, Any]:
    points = [
        {
            key: float(f"{value:.6g}") if key.endswith(("_w", "_v")) else value
            for key, value in point.items()
            if value is not None and key != "nominal_hz"
        }
        for point in cluster.points
    ]
    idle_w = min(point.get("idle_w", 0.0) for point in points)
    values: dict[str, Any] = {
        "name": cluster.name,
        "core_type": cluster.core_type if cluster.core_type != cluster.name else None,
        "core_count": cluster.core_count or len(cluster.cpu_numbers) or 1,
        "off_w": idle_w if cluster.is_cluster_power else 0.0,
        "switch_s": cluster.switch_s or 0.0,
        "operating_points": points,
    }
    if base_speed and cluster.speed_per_hz:
        values["performance"] = float(f"{cluster.speed_per_hz / base_speed:.6g}")
    if residency_s := cluster.sleep_residency_s:
        # By its definition, sleeping for the minimum residency costs as much as idling.
        values["sleep"] = {"transition_s": residency_s, "transition_j": idle_w * residency_s}
    return values
