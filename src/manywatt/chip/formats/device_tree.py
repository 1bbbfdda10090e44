"""The CPUs of a compiled Linux device tree, after the cpus, opp and idle-states bindings."""

import struct
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import fdt

from manywatt.chip.formats.partial_chip import PartialChip, PartialCluster, join_names
from manywatt.errors import InputError
from manywatt.files.text import MEGABYTE, read_bytes

_LIMIT_BYTES = 4 * MEGABYTE
_CLOCK_PROPERTIES = ("performance-domains", "qcom,freq-domain", "clocks")
_TABLE_PROPERTIES = ("operating-points-v2", "operating-points")

type _Node = Any


@dataclass
class _Tree:
    path: str | Path
    nodes_by_phandle: dict[int, _Node]
    limits: list[str] = field(default_factory=list)

    def refuse_node(self, node: _Node, cause: str) -> InputError:
        return InputError(f"{self.path}, node {node.path.rstrip('/')}/{node.name}: {cause}.")

    def follow_phandles(self, node: _Node, name: str) -> list[_Node]:
        phandles = _read_cells(node, name)
        if not self.nodes_by_phandle.keys() >= set(phandles):
            raise self.refuse_node(node, f"{name} refers to a node that the tree does not have")
        return [self.nodes_by_phandle[phandle] for phandle in phandles]


def read_device_tree(path: str | Path) -> PartialChip:
    """A cluster for each set of equal CPUs that share a clock."""
    root, nodes_by_phandle = _parse_blob(path)
    tree, parent = _Tree(path, nodes_by_phandle), root.get_subnode("cpus")
    cpus = [node for node in (parent.nodes if parent else ()) if _is_usable_cpu(node)]
    if not cpus:
        raise InputError(f"{path}: describes no CPU under /cpus.")
    groups: dict[tuple[object, ...], list[int]] = defaultdict(list)
    owners = [_find_table_owner(cpu, cpus[:number]) for number, cpu in enumerate(cpus)]
    for number, (cpu, owner) in enumerate(zip(cpus, owners, strict=True)):
        kind = _read_text(cpu, "compatible"), _read_cells(cpu, "capacity-dmips-mhz")
        groups[_identify_clock(tree, owner), kind].append(number)
    clusters = [
        _read_cluster(tree, cpus[cpu_numbers[0]], owners[cpu_numbers[0]], cpu_numbers)
        for cpu_numbers in groups.values()
    ]
    core_types = [cluster.core_type for cluster in clusters]
    for cluster in clusters:
        if cluster.core_type and core_types.count(cluster.core_type) == 1:
            cluster.name = cluster.core_type
    if len({clock for clock, _ in groups}) < len(groups):
        tree.limits.append("Unequal cores share a clock, but are mapped as separate clusters.")
    source = f"The device tree {Path(path).name}, which holds a vendor's figures"
    return PartialChip(clusters, source, _read_text(root, "model"), [*dict.fromkeys(tree.limits)])


def _parse_blob(path: str | Path) -> tuple[_Node, dict[int, _Node]]:
    data = read_bytes(path, limit_bytes=_LIMIT_BYTES)
    try:
        root = fdt.parse_dtb(data).root
        nodes = [root]
        for node in nodes:
            nodes += node.nodes
    except Exception as error:  # The library raises the base class.
        raise InputError(f"{path}: is not a compiled device tree, or is damaged.") from error
    names = "phandle", "linux,phandle"
    return root, {
        cell: node for node in nodes for name in names for cell in _read_cells(node, name)
    }


def _read_cells(node: _Node, name: str) -> tuple[int, ...]:
    """Return property `name` of `node` as 32-bit cells, also if `fdt` parsed it as strings."""
    match node.get_property(name):
        case fdt.PropWords(data=cells):
            return tuple(cells)
        case fdt.PropStrings(data=strings):
            data = "".join(f"{text}\0" for text in strings).encode()
            return struct.unpack_from(f">{len(data) // 4}I", data)
        case _:
            return ()


def _read_number(node: _Node, name: str, cell_count: int = 1) -> int | None:
    """The first number of a property, which is `cell_count` cells wide."""
    cells = _read_cells(node, name)[:cell_count]
    return sum(cell << 32 * i for i, cell in enumerate(reversed(cells))) if cells else None


def _read_text(node: _Node, name: str) -> str:
    value = node.get_property(name)
    return str(value.data[0]) if isinstance(value, fdt.PropStrings) else ""


def _is_usable_cpu(node: _Node) -> bool:
    """Whether `node` is a CPU that is not failed or reserved. A "disabled" CPU can be started."""
    is_cpu = _read_text(node, "device_type") == "cpu" or node.name.partition("@")[0] == "cpu"
    return is_cpu and not _read_text(node, "status").startswith(("fail", "reserved"))


def _read_clock(cpu: _Node) -> tuple[int, ...]:
    return next(filter(None, (_read_cells(cpu, name) for name in _CLOCK_PROPERTIES)), ())


def _has_table(cpu: _Node) -> bool:
    return any(_read_cells(cpu, name) for name in _TABLE_PROPERTIES)


def _find_table_owner(cpu: _Node, earlier_cpus: list[_Node]) -> _Node:
    """Return the node that defines the operating points of `cpu`: itself or an earlier CPU.

    Older trees define a shared clock and its operating points only on the first of its CPUs.
    """
    if not _has_table(cpu):
        for candidate in reversed(earlier_cpus):
            is_equal = _read_text(candidate, "compatible") == _read_text(cpu, "compatible")
            is_described = _has_table(candidate) or (
                _read_clock(candidate) and not _read_clock(cpu)
            )
            if is_equal and is_described and _read_clock(cpu) in ((), _read_clock(candidate)):
                return candidate
    return cpu


def _identify_clock(tree: _Tree, cpu: _Node) -> object:
    """A value that is equal for the CPUs that change their operating point together."""
    for table in tree.follow_phandles(cpu, "operating-points-v2")[:1]:
        if table.exist_property("opp-shared"):
            return id(table)
        return _read_clock(cpu) or id(cpu), id(table)
    frequency_cells = _read_cells(cpu, "operating-points") or _read_cells(cpu, "clock-frequency")
    return _read_clock(cpu) or (_read_text(cpu, "compatible"), frequency_cells)


def _read_cluster(tree: _Tree, cpu: _Node, owner: _Node, cpu_numbers: list[int]) -> PartialCluster:
    latencies_ns = [_read_number(owner, "clock-latency")]
    if tables := tree.follow_phandles(owner, "operating-points-v2"):
        points = _read_table_v2(tree, tables[0])
        latencies_ns += [_read_number(node, "clock-latency-ns") for node in tables[0].nodes]
    elif cells := _read_cells(owner, "operating-points"):
        if len(cells) % 2:
            raise tree.refuse_node(owner, "operating-points must hold pairs of kHz and microvolts")
        points = [
            {"frequency_hz": khz * 1e3, "voltage_v": microvolts / 1e6 or None}
            for khz, microvolts in zip(cells[::2], cells[1::2], strict=True)
        ]
    else:
        points = [{"frequency_hz": _read_number(cpu, "clock-frequency", 2) or None}]
    coefficients = (_read_number(node, "dynamic-power-coefficient") for node in (cpu, owner))
    return PartialCluster(
        name=f"cpu{cpu_numbers[0]}",
        points=sorted(points, key=lambda point: point["frequency_hz"] or 0),
        core_type=_read_text(cpu, "compatible").rpartition(",")[2] or None,
        core_count=len(cpu_numbers),
        cpu_numbers=tuple(cpu_numbers),
        speed_per_hz=_read_number(cpu, "capacity-dmips-mhz") or None,
        power_coefficient=next(filter(None, coefficients), None),
        switch_s=max(filter(None, latencies_ns), default=0) / 1e9 or None,
        sleep_residency_s=_read_sleep_residency(tree, cpu),
    )


def _read_table_v2(tree: _Tree, table: _Node) -> list[dict[str, Any]]:
    """Read the operating points in `table`, using the highest voltage across speed bins."""
    points: dict[int, dict[str, Any]] = {}
    turbo = []
    for node in table.nodes:
        hz = _read_number(node, "opp-hz", 2)
        if not hz or _read_text(node, "status") not in ("", "ok", "okay"):
            continue
        if node.exist_property("turbo-mode"):
            turbo.append(f"{hz / 1e6:g}")
            continue
        bins = [prop.name for prop in node.props if prop.name.startswith("opp-microvolt-")]
        microvolts = _read_number(node, "opp-microvolt") or max(
            (_read_number(node, name) or 0 for name in bins), default=0
        )
        if bins or node.exist_property("opp-supported-hw"):
            tree.limits.append(
                "The operating points depend on the part's speed bin: all are kept, each at its "
                "default or else its highest voltage."
            )
        if hz not in points or microvolts / 1e6 > (points[hz]["voltage_v"] or 0):
            points[hz] = {
                "frequency_hz": hz,
                "voltage_v": microvolts / 1e6 or None,
                "busy_w": sum(_read_cells(node, "opp-microwatt")) / 1e6 or None,
            }
    if turbo:
        tree.limits.append(f"Turbo points are left out: {join_names(turbo)} MHz.")
    return list(points.values()) or [{"frequency_hz": None}]


def _read_sleep_residency(tree: _Tree, cpu: _Node) -> float | None:
    """The shortest gap in which one of the CPU's own idle states saves energy."""
    states = tree.follow_phandles(cpu, "cpu-idle-states")
    # Only the first cell of `power-domains` is certain to be a phandle.
    if domain := tree.nodes_by_phandle.get(_read_number(cpu, "power-domains") or 0):
        states += tree.follow_phandles(domain, "domain-idle-states")
    times_us = [
        max(
            _read_number(state, "min-residency-us") or 0,
            sum(_read_number(state, f"{name}-latency-us") or 0 for name in ("entry", "exit")),
        )
        for state in states
        if _read_text(state, "status") != "disabled"
    ]
    return min(times_us) / 1e6 if times_us else None
