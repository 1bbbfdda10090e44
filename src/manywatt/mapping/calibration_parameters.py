"""The keys of a chip that calibration fits, as a vector."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from manywatt.arrays import Floats
from manywatt.chip import Chip
from manywatt.mapping.calibration_fit import Prior

SCALE_KEYS = ("time_scale", "power_scale")
_SWITCH_KEYS = ("switch_s", "switch_j")
_MAX_LOG_SCALE, _MAX_OVERHEAD = math.log(1e6) - 1e-3, 1e6
# Prior deviations: of a scale's logarithm, and of an overhead as a fraction of a run's cost.
_COMMON_SCALE_DEVIATION, _TYPE_SCALE_DEVIATION = 0.5, 0.05
_COMMON_OVERHEAD_DEVIATION, _TYPE_OVERHEAD_DEVIATION = 0.1, 0.015


class Parameter(NamedTuple):
    """A key of the chip, of its interconnect, or of every cluster of `core_type`.

    Its entry in a vector is the change from the chip's value: a logarithm for a scale, an offset
    for an overhead, and for `bytes_per_s` an offset in seconds per byte.
    """

    key: str
    core_type: str | None = None


def list_parameters(chip: Chip, edge_bytes: Floats) -> list[Parameter]:
    """The parameters of `chip` to fit. Per-byte costs are included only if `edge_bytes` vary."""
    keys = ["base_power_w", "latency_s", "message_j"]
    if len(edge_bytes) and edge_bytes.max() > 1.5 * edge_bytes.min():
        keys += ["bytes_per_s", "byte_j"]
    core_types = dict.fromkeys(cluster.type_name for cluster in chip.clusters)
    return [
        *(Parameter(key, name) for key in SCALE_KEYS + _SWITCH_KEYS for name in core_types),
        *map(Parameter, keys),
    ]


def apply_changes(chip: Chip, parameters: Sequence[Parameter], changes: Floats) -> Chip:
    """`chip` with each of `parameters` changed by its entry in `changes`."""
    clusters, link, base_power_w = list(chip.clusters), chip.interconnect, chip.base_power_w
    for (key, core_type), change in zip(parameters, changes.tolist(), strict=True):
        if key == "base_power_w":
            base_power_w += change
        elif key == "bytes_per_s":
            byte_s = 1 / (link.bytes_per_s or math.inf) + change
            link = link.model_copy(update={key: 1 / byte_s if byte_s > 1e-30 else None})
        elif core_type is None:
            link = link.model_copy(update={key: getattr(link, key) + change})
        for index, cluster in enumerate(clusters):
            if cluster.type_name == core_type:
                value = getattr(cluster, key)
                value = value * math.exp(change) if key in SCALE_KEYS else value + change
                clusters[index] = cluster.model_copy(update={key: value})
    update = {"clusters": tuple(clusters), "interconnect": link, "base_power_w": base_power_w}
    return chip.model_copy(update=update)


def get_values(chip: Chip, parameter: Parameter) -> list[float]:
    """The parameter's value in each cluster that has it. An unlimited `bytes_per_s` is inf."""
    key, core_type = parameter
    if core_type is not None:
        return [
            getattr(cluster, key) for cluster in chip.clusters if cluster.type_name == core_type
        ]
    value = getattr(chip if key == "base_power_w" else chip.interconnect, key)
    return [math.inf if value is None else value]


def build_prior(
    chip: Chip, parameters: Sequence[Parameter], mean: Floats, jacobian: Floats
) -> Prior:
    """The core types' values of one key are correlated, so few runs move them together.

    `jacobian[run, output, parameter]` relates an overhead's unit to the cost of a run.
    """
    keys = np.array([parameter.key for parameter in parameters])
    covariance = np.zeros((len(keys), len(keys)))
    for key in dict.fromkeys(keys.tolist()):
        group = np.flatnonzero(keys == key)
        common_deviation, type_deviation = _COMMON_SCALE_DEVIATION, _TYPE_SCALE_DEVIATION
        if key not in SCALE_KEYS:
            sensitivity = np.sqrt((abs(jacobian[..., group]).sum(axis=2) ** 2).mean(axis=0).max())
            common_deviation = _COMMON_OVERHEAD_DEVIATION / sensitivity
            type_deviation = _TYPE_OVERHEAD_DEVIATION / sensitivity
        covariance[np.ix_(group, group)] = common_deviation**2 + type_deviation**2 * np.eye(
            len(group)
        )
    lower, upper = np.array([_compute_bounds(chip, parameter) for parameter in parameters]).T
    return Prior(np.clip(mean, lower, upper), np.linalg.cholesky(covariance), lower, upper)


def _compute_bounds(chip: Chip, parameter: Parameter) -> tuple[float, float]:
    values = np.array(get_values(chip, parameter))
    if parameter.key in SCALE_KEYS:
        return -_MAX_LOG_SCALE - np.log(values.min()), _MAX_LOG_SCALE - np.log(values.max())
    if parameter.key == "bytes_per_s":
        return -1 / values[0], 1e3 - 1 / values[0]
    return -values.min(), _MAX_OVERHEAD - values.max()
