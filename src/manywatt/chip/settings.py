"""The chip model, which is the schema of `chip.toml`."""

from collections.abc import Iterable
from operator import not_
from typing import Annotated, Any, Self

import numpy as np
from pydantic import (
    AfterValidator,
    Field,
    SerializerFunctionWrapHandler,
    field_validator,
    model_serializer,
    model_validator,
)

from manywatt.arrays import Bools, Ints
from manywatt.chip.clusters import (
    MAX_VOLTAGE,
    Cluster,
    Interconnect,
    Joules,
    OperatingPoint,
    Sleep,
    Watts,
    refuse_duplicate_names,
)
from manywatt.files.settings import Settings

MAX_CORES = 2**20
MAX_CLUSTERS = 4096
LEVEL_TOLERANCE = 1e-9
BASIC_SECTIONS = frozenset({"mesh", "levels", "core", "variation", "noc"})

# Rounding removes floating-point error, so that 0.6 + 16 * 0.05 equals 1.4.
_Level = Annotated[
    float, Field(ge=1e-3, le=MAX_VOLTAGE), AfterValidator(lambda value: round(value, 12))
]
_Levels = Annotated[tuple[_Level, ...], Field(min_length=1, max_length=128)]
_Text = Annotated[str, Field(max_length=2000)]


class Mesh(Settings):
    """Cores are numbered along a row, then by row, then by layer. That number is a site."""

    columns: int = Field(default=40, ge=1, le=1024)
    rows: int = Field(default=40, ge=1, le=1024)
    layers: int = Field(default=2, ge=1, le=64)

    @model_validator(mode="after")
    def _validate_core_count(self) -> Self:
        if self.core_count > MAX_CORES:
            raise ValueError(f"it has {self.core_count:,} cores; the limit is {MAX_CORES:,}")
        return self

    @property
    def core_count(self) -> int:
        return self.columns * self.rows * self.layers

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.layers, self.rows, self.columns

    def get_position(self, sites: Ints) -> tuple[Ints, Ints, Ints]:
        """The x, y and z of each site."""
        z, y, x = np.unravel_index(sites, self.shape)
        return x.astype(np.int32), y.astype(np.int32), z.astype(np.int32)

    def contains_position(self, x: Ints, y: Ints, z: Ints) -> Bools:
        """Whether each position lies on the mesh."""
        inside = (x < self.columns) & (y < self.rows) & (z < self.layers)
        return np.asarray(inside & (x >= 0) & (y >= 0) & (z >= 0))

    def get_site(self, x: Ints, y: Ints, z: Ints) -> Ints:
        """The site at each position."""
        return np.asarray(np.ravel_multi_index((z, y, x), self.shape))


class Levels(Settings):
    """Supply voltages, and frequencies as fractions of the nominal one."""

    voltages: _Levels = tuple(hundredths / 100 for hundredths in range(60, 141, 5))
    frequencies: _Levels = tuple(hundredths / 100 for hundredths in range(15, 101, 5))
    max_voltages: int = Field(default=2, ge=1)
    max_frequencies: int = Field(default=4, ge=1)

    @field_validator("voltages", "frequencies")
    @classmethod
    def _sort_values(cls, values: tuple[float, ...]) -> tuple[float, ...]:
        return tuple(sorted(set(values)))


class Core(Settings):
    """One core at the nominal level and the mean threshold."""

    nominal_hz: float = Field(default=1e9, ge=1, le=1e15)
    nominal_voltage: _Level = 1.4
    threshold_voltage: float = Field(default=0.45, gt=0)
    alpha: float = Field(default=1.3, ge=1, le=3)
    dynamic_w: float = Field(default=0.1, ge=1e-15, le=1e6)
    idle_ratio: float = Field(default=0.1, ge=0, le=1)
    leakage_w: float = Field(default=0.01, ge=0, le=1e6)
    leakage_slope_v: float = Field(default=0.045, ge=0.01)
    sleep: Sleep | None = Field(default=None, exclude_if=not_)
    operating_points: tuple[OperatingPoint, ...] = Field(
        default=(), max_length=128, exclude_if=not_
    )
    """A measured table, which replaces the levels and the alpha-power law."""

    @model_validator(mode="after")
    def _validate_threshold(self) -> Self:
        if self.threshold_voltage >= self.nominal_voltage:
            raise ValueError(
                f"threshold_voltage ({self.threshold_voltage:g}) must be below "
                f"nominal_voltage ({self.nominal_voltage:g})"
            )
        return self


class Variation(Settings):
    """Standard deviations are fractions of the threshold, and `range` of the die's width."""

    systematic: float = Field(default=0.06, ge=0, le=1)
    random: float = Field(default=0.03, ge=0, le=1)
    range: float = Field(default=0.5, ge=0, le=4)


class Noc(Settings):
    """The network on the chip, which always runs at the nominal level."""

    flit_bytes: float = Field(default=4, ge=0.125)
    hop_cycles: float = Field(default=3, ge=0, le=1e9)
    flit_hop_j: float = Field(default=3.2e-12, ge=0, le=1)


class Islands(Settings):
    """The powered cores of each `columns` x `rows` tile of a layer share one voltage."""

    columns: int = Field(default=1, ge=1, le=1024)
    rows: int = Field(default=1, ge=1, le=1024)
    crossing_cycles: float = Field(default=0.0, ge=0, le=1e9)
    crossing_flit_j: Joules = 0.0
    rail_w: Watts = 0.0


class Thermal(Settings):
    """Leakage is multiplied by `exp((T - leakage_reference_k) / leakage_scale_k)`."""

    pitch_mm: float | None = Field(default=None, ge=1e-3, le=1000)
    """The distance between cores. None is 1 mm, unless the package states the die's size."""
    leakage_reference_k: float = Field(default=318.15, ge=200, le=1000)
    leakage_scale_k: float = Field(default=36.0, ge=1)


class Chip(Settings):
    """A mesh, for which every key has a default, or a list of `clusters`.

    A dump omits optional features at their neutral values, and a mesh's sections on clusters.
    """

    name: _Text = Field(default="", exclude_if=not_)
    summary: _Text = Field(default="", exclude_if=not_)
    source: _Text = Field(default="", exclude_if=not_)
    """The provenance of the values."""
    limits: tuple[_Text, ...] = Field(default=(), max_length=100, exclude_if=not_)
    """Notes on which values are measured, assumed or omitted."""
    mesh: Mesh = Mesh()
    levels: Levels = Levels()
    core: Core = Core()
    variation: Variation = Variation()
    noc: Noc = Noc()
    islands: Islands = Field(default=Islands(), exclude_if=Islands().__eq__)
    thermal: Thermal | None = Field(default=None, exclude_if=not_)
    base_power_w: Watts = Field(default=0.0, exclude_if=not_)
    interconnect: Interconnect = Field(default=Interconnect(), exclude_if=Interconnect().__eq__)
    clusters: tuple[Cluster, ...] = Field(default=(), max_length=MAX_CLUSTERS, exclude_if=not_)

    @property
    def is_mesh(self) -> bool:
        return not self.clusters

    @property
    def core_count(self) -> int:
        """Clusters number their cores consecutively, in the order of `clusters`."""
        return sum(cluster.core_count for cluster in self.clusters) or self.mesh.core_count

    @property
    def has_variation(self) -> bool:
        return self.is_mesh and bool(self.variation.systematic or self.variation.random)

    def describe_origin(self) -> tuple[str, ...]:
        """Return a note with `source` and `limits` for results, or () if both are empty."""
        source = [f"Source: {self.source.rstrip('.')}."] if self.source else []
        text = " ".join([*source, *self.limits])
        return (f"Chip{f' {self.name}' if self.name else ''}. {text}",) if text else ()

    def describe_leakage(self) -> str:
        """Return the leakage assumption that is reported with temperature results."""
        if self.thermal is None or not self.core.leakage_w:
            return "Power, leakage included, is assumed not to change with temperature."
        return (
            f"Leakage is assumed to be the chip's at {self.thermal.leakage_reference_k:g} K, and "
            f"to rise by a factor of e every {self.thermal.leakage_scale_k:g} K."
        )

    def locate_cores(self, cores: Ints) -> tuple[Ints, Ints]:
        """The cluster of each core, and the core's index within it."""
        starts = np.cumsum([0, *(cluster.core_count for cluster in self.clusters)])
        cluster = np.searchsorted(starts, cores, side="right") - 1
        return cluster, cores - starts[cluster]

    def find_cores(self, cluster_names: Iterable[str], indices: Ints) -> Ints:
        """The core `indices[i]` of the cluster `cluster_names[i]`, or -1 if there is none."""
        index_by_name = {
            cluster.name.casefold(): index for index, cluster in enumerate(self.clusters)
        }
        cluster = np.array(
            [index_by_name.get(name.casefold(), -1) for name in cluster_names], np.int64
        )
        counts = np.array([*(entry.core_count for entry in self.clusters), 0])
        exists = (indices >= 0) & (indices < counts[cluster])
        return np.where(exists, (counts.cumsum() - counts)[cluster] + indices, -1)

    @model_serializer(mode="wrap")
    def _omit_mesh_sections(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        values: dict[str, Any] = serialize(self)
        return (
            values
            if self.is_mesh
            else {key: value for key, value in values.items() if key not in BASIC_SECTIONS}
        )

    @model_validator(mode="before")
    @classmethod
    def _derive_from_measured_points(cls, values: Any) -> Any:
        if not isinstance(values, dict) or "core" not in values:
            return values
        core = _get_stated_keys(values["core"])
        if not isinstance(core, dict) or not core.get("operating_points"):
            return values
        points = Core.model_validate({"operating_points": core["operating_points"]})
        values = values | {"core": {"leakage_w": 0.0} | core}
        for section, derived in derive_mesh_keys(points.operating_points).items():
            if not isinstance(explicit_values := _get_stated_keys(values.get(section, {})), dict):
                continue
            for key in explicit_values.keys() & derived.keys():
                if np.ravel(explicit_values[key]).tolist() != np.ravel(derived[key]).tolist():
                    raise ValueError(f"core.operating_points determines {section}.{key}; omit it")
            values[section] = explicit_values | derived
        return values

    @model_validator(mode="after")
    def _validate_sections(self) -> Self:
        if self.clusters:
            self._validate_clusters()
            return self
        if self.interconnect != Interconnect():
            raise ValueError("[interconnect] joins [[clusters]]; a mesh takes [noc]")
        for name, values, nominal in (
            ("voltages", self.levels.voltages, self.core.nominal_voltage),
            ("frequencies", self.levels.frequencies, 1.0),
        ):
            if nominal not in values:
                raise ValueError(f"levels.{name} must hold the nominal value, {nominal:g}")
        return self

    def _validate_clusters(self) -> None:
        for section in (*sorted(BASIC_SECTIONS), "islands", "thermal"):
            if getattr(self, section) != Chip.model_fields[section].default:
                raise ValueError(f"[{section}] describes a mesh, but the chip has [[clusters]]")
        refuse_duplicate_names((cluster.name for cluster in self.clusters), "clusters")
        if self.core_count > MAX_CORES:
            raise ValueError(f"it has {self.core_count:,} cores; the limit is {MAX_CORES:,}")


def _get_stated_keys(section: Any) -> Any:
    return section.model_dump(exclude_unset=True) if isinstance(section, Settings) else section


def derive_mesh_keys(points: tuple[OperatingPoint, ...]) -> dict[str, dict[str, Any]]:
    """Return the `core`, `levels` and `variation` settings derived from measured `points`.

    Variation is 0, because `points` do not model the dependence on the threshold voltage.
    """
    rows = []
    for index, point in enumerate(points):
        if not (point.frequency_hz and point.voltage_v and point.busy_w):
            raise ValueError(
                f"core.operating_points[{index}] needs frequency_hz, voltage_v and busy_w above 0"
            )
        rows.append((point.frequency_hz, round(point.voltage_v, 12), point.busy_w))
    if len({row[:2] for row in rows}) < len(rows):
        raise ValueError("two of core.operating_points have the same frequency_hz and voltage_v")
    max_frequency_hz, nominal_voltage, nominal_busy_w = max(rows)
    voltages = sorted({voltage for _, voltage, _ in rows})
    frequencies = sorted({round(hz / max_frequency_hz, 12) for hz, _, _ in rows})
    core = {
        "nominal_hz": max_frequency_hz,
        "nominal_voltage": nominal_voltage,
        "dynamic_w": nominal_busy_w,
    }
    unused = {key: Core.model_fields[key].default for key in ("alpha", "idle_ratio")}
    return {
        "core": core | unused | {"threshold_voltage": voltages[0] / 2},
        "levels": {"voltages": voltages, "frequencies": frequencies},
        "variation": {"systematic": 0.0, "random": 0.0},
    }
