"""A list of voltages in freqbench's notation: `cpu.kHz=microvolts`, separated by white space."""

import re
from pathlib import Path

from manywatt.chip.formats.partial_chip import PartialCluster
from manywatt.errors import InputError
from manywatt.files.text import MEGABYTE, read_text

_ENTRY = re.compile(r"(.+)\.(\d{1,12})=(\d{1,9})", re.ASCII)


def apply_voltage_list(clusters: list[PartialCluster], path: str | Path) -> None:
    """Set `voltage_v` of the points that the file lists. A cluster's name may replace `cpu`."""
    by_label = {
        str(label).casefold(): cluster
        for cluster in clusters
        for label in (*cluster.cpu_numbers, cluster.name)
    }
    entries = [
        (number, entry)
        for number, line in enumerate(read_text(path, limit_bytes=MEGABYTE).split("\n"), 1)
        for entry in re.sub(r"\s*=\s*", "=", re.sub("[,;]", " ", line.partition("#")[0])).split()
    ]
    if not entries:
        raise InputError(f"{path}: lists no voltages.")
    voltages: dict[tuple[str, int], float] = {}
    for number, entry in entries:
        location = f"{path}, line {number}: {entry!r:.60}"
        if not (match := _ENTRY.fullmatch(entry)):
            raise InputError(f"{location} is not of the form cpu.kHz=microvolts.")
        if not (cluster := by_label.get(match[1].casefold())):
            raise InputError(f"{location} names no CPU or cluster of the chip.")
        khz, voltage_v = int(match[2]), int(match[3]) / 1e6
        if voltage_v < 0.1:
            raise InputError(f"{location} is below 0.1 V; voltages are in microvolts.")
        if voltages.setdefault((cluster.name, khz), voltage_v) != voltage_v:
            raise InputError(f"{location} contradicts an earlier entry.")
    unmatched = dict(voltages)
    for cluster in clusters:
        for point in cluster.points:
            key = cluster.name, round((point.get("nominal_hz") or point["frequency_hz"] or 0) / 1e3)
            point["voltage_v"] = unmatched.pop(key, point.get("voltage_v"))
    if len(unmatched) == len(voltages):
        raise InputError(f"{path}: none of its frequencies, in kHz, is one of the chip's.")
