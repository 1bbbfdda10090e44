"""A transient simulation of a power trace of any length, in bounded memory."""

import math
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, Literal
from zipfile import is_zipfile

import numpy as np

from manywatt.arrays import Floats, Ints
from manywatt.errors import InputError
from manywatt.progress import Progress, ignore_progress
from manywatt.thermal.formats.lines import locate_errors
from manywatt.thermal.formats.ptrace import PowerTrace, open_power_trace
from manywatt.thermal.formats.state import read_state, write_state_space
from manywatt.thermal.formats.steady import format_grid, read_initial_rise_k
from manywatt.thermal.formats.ttrace import open_output, open_trace_writer
from manywatt.thermal.model.package import Package, validate_range
from manywatt.thermal.model.power import compute_mean_power_w, match_block_names
from manywatt.thermal.simulation import list_block_names, read_block_power_w
from manywatt.thermal.solvers.discretisation import get_layer_floorplans
from manywatt.thermal.solvers.stepper import DEFAULT_TOLERANCE, Stepper, ThermalState

type InitialState = Literal["ambient", "steady", "periodic"] | float | str | Path | ThermalState

_MAX_CURVE_POINTS = 2048
_MAX_CURVE_VALUES = 2**21
_CONSTANT_BATCH_ROWS = 1024


class TraceEnvelope:
    """Each block's least and greatest temperature, in buckets of rows that grow with the trace."""

    def __init__(self, block_count: int) -> None:
        self.bucket_rows, self.row_count = 1, 0
        self._capacity = 2 * max(min(_MAX_CURVE_POINTS, _MAX_CURVE_VALUES // block_count) // 2, 1)
        self.min_k, self.max_k = np.empty((2, 0, block_count))

    def add_rows(self, rows_k: Floats) -> None:
        starts = np.arange(len(self.max_k)) * self.bucket_rows
        indices = np.append(starts, self.row_count + np.arange(len(rows_k)))
        self.row_count += len(rows_k)
        while self.row_count > self._capacity * self.bucket_rows:
            self.bucket_rows *= 2
        boundaries = np.flatnonzero(np.diff(indices // self.bucket_rows, prepend=-1))
        self.min_k = np.minimum.reduceat(np.vstack([self.min_k, rows_k]), boundaries)
        self.max_k = np.maximum.reduceat(np.vstack([self.max_k, rows_k]), boundaries)


@dataclass(frozen=True, eq=False)
class TransientResult:
    """Temperatures at the end of each row. Arrays by block follow `stepper.block_names`."""

    stepper: Stepper
    """At the end of the trace."""
    interval_s: float
    start_s: float
    envelope: TraceEnvelope
    block_peak_k: Floats
    block_peak_time_s: Floats
    block_mean_k: Floats
    mean_power_w: Floats
    frames: list[tuple[float, Floats]]
    """Evenly spaced times, each with the powered layers' [layer, row, column]."""

    @property
    def peak_k(self) -> float:
        return float(self.block_peak_k.max())

    @property
    def peak_time_s(self) -> float:
        return float(self.block_peak_time_s[self.block_peak_k.argmax()])

    @property
    def peak_block(self) -> str:
        return self.stepper.block_names[self.block_peak_k.argmax()]

    def build_summary(self) -> dict[str, Any]:
        keys = "peak_k", "peak_time_s", "mean_k", "final_k", "mean_power_w"
        columns = self.block_peak_k, self.block_peak_time_s, self.block_mean_k
        rows = np.transpose([*columns, self.stepper.block_k, self.mean_power_w]).tolist()
        return {
            "model": self.stepper.model.name,
            "steps": self.envelope.row_count,
            "interval_s": self.interval_s,
            "duration_s": self.envelope.row_count * self.interval_s,
            "ambient_k": self.stepper.package.ambient_k,
            "peak_k": self.peak_k,
            "peak_time_s": self.peak_time_s,
            "peak_block": self.peak_block,
            "blocks": {
                name: dict(zip(keys, row, strict=True))
                for name, row in zip(self.stepper.block_names, rows, strict=True)
            },
        }


def simulate_transient(
    package: Package,
    power: str | Path | None = None,
    *,
    interval_s: float | None = None,
    duration_s: float | None = None,
    initial: InitialState | None = None,
    shape: tuple[int, int] | None = None,
    tolerance: float = DEFAULT_TOLERANCE,
    out: str | Path | None = None,
    grid_out: str | Path | None = None,
    state_space_out: str | Path | None = None,
    max_frame_count: int = 0,
    progress: Progress = ignore_progress,
) -> TransientResult:
    """Simulate a power trace, reading and writing it in batches.

    Args:
        package: The layers, the cooling and the model.
        power: The trace. By default the constant power of the package's blocks.
        interval_s: The duration of one row. By default that of HotSpot's configuration.
        duration_s: How long the constant power lasts, where there is no trace.
        initial: `ambient`; `steady`, for the mean power; `periodic`, for the trace repeated for
            ever; a uniform temperature in kelvin; a saved state or its file; or HotSpot's file of
            block temperatures. By default what HotSpot's configuration states, or else ambient.
        shape: The grid's rows and columns. With it, the block model becomes HotSpot's grid model.
        tolerance: The largest error of a temperature, as a fraction of the largest rise.
        out: The file for kelvin by row and block, in the trace's column order: CSV, or HotSpot's
            format if `package.reproduce_hotspot`.
        grid_out: The file for every cell after every row, in HotSpot's format.
        state_space_out: The `.npz` file for the reduced model.
        max_frame_count: How many temperature maps the result may keep.
        progress: Called after each batch.
    """
    source = _PowerSource(package, power, interval_s, duration_s)
    batches = source.read_batches()
    first_batch, second_batch = next(batches), next(batches, None)
    step_count = len(first_batch) if second_batch is None else math.inf
    batches = chain([first_batch], () if second_batch is None else [second_batch], batches)
    stepper = Stepper(package, shape=shape, tolerance=tolerance, step_count=step_count)
    _set_initial_state(stepper, source, package.settings.initial if initial is None else initial)
    state_space = stepper.export_state_space() if state_space_out else None
    recorder = _Recorder(stepper, source.interval_s, max_frame_count)
    with ExitStack() as files:
        write_rows = out and files.enter_context(source.open_writer(out, stepper))
        grid_file = files.enter_context(open_output(grid_out)) if grid_out else None
        for batch_w in batches:
            while len(batch_w):
                row_count = 1 if grid_file else recorder.count_rows_to_next_frame()
                rows_w, batch_w = batch_w[:row_count], batch_w[row_count:]
                start_s, rows_k = stepper.time_s, stepper.run_trace(rows_w, source.interval_s)
                recorder.add_rows(rows_w, rows_k)
                if write_rows:
                    write_rows(rows_k[:, source.column_blocks])
                if grid_file:
                    grid_file.write(f"t = {start_s:f}\n{format_grid(stepper.temperature_k)}")
            completed_rows = recorder.envelope.row_count
            progress("Simulating", completed_rows, max(source.estimated_row_count, completed_rows))
    if state_space and state_space_out:
        write_state_space(state_space, state_space_out)
    return recorder.build_result()


class _PowerSource:
    """A trace or a constant power, in block order, that can be read more than once."""

    def __init__(
        self,
        package: Package,
        path: str | Path | None,
        interval_s: float | None,
        duration_s: float | None,
    ) -> None:
        if (path is None) == (duration_s is None):
            raise InputError(
                "Give either a power trace, or a duration for the package's own power."
            )
        if path and Path(path).suffix.lower() == ".npy":
            raise InputError(f"{path}: a transient needs a trace of watts by block, not a map.")
        if interval_s is None:
            interval_s = package.settings.interval_s if duration_s is None else duration_s / 1000
        if interval_s is None:
            raise InputError("The interval of the trace's rows is not stated. Set `interval_s`.")
        validate_range("The interval", interval_s, 1e-15, 1e9, "s")
        self._package, self._path, self.interval_s = package, path, interval_s
        if duration_s is not None:
            validate_range("The duration", duration_s, interval_s, 1e9 * interval_s, "s")
        self._constant_row_count = round((duration_s or 0) / interval_s)
        self._unread_trace: PowerTrace | None = None
        self._names = (trace := self._open_trace()).names
        self._unread_trace, self.estimated_row_count = trace, trace.estimated_row_count
        with locate_errors(path):
            self._block_columns = match_block_names(self._names, list_block_names(package))
        self.column_blocks: Ints = np.argsort(self._block_columns)

    def read_batches(self) -> Iterator[Floats]:
        trace, self._unread_trace = self._unread_trace or self._open_trace(), None
        return (batch[:, self._block_columns] for batch in trace.batches)

    def open_writer(self, path: str | Path, stepper: Stepper) -> Any:
        as_hotspot = self._package.reproduce_hotspot
        names = [stepper.block_names[block] for block in self.column_blocks]
        return open_trace_writer(path, self._names if as_hotspot else names, as_hotspot=as_hotspot)

    def _open_trace(self) -> PowerTrace:
        if self._path is not None:
            return open_power_trace(self._path)
        power_w, row_count = read_block_power_w(self._package, None), self._constant_row_count
        batches = (
            np.tile(power_w, (min(_CONSTANT_BATCH_ROWS, row_count - start), 1))
            for start in range(0, row_count, _CONSTANT_BATCH_ROWS)
        )
        return PowerTrace(list_block_names(self._package), batches, row_count)


def _set_initial_state(
    stepper: Stepper, source: _PowerSource, initial: InitialState | None
) -> None:
    model = stepper.model
    match initial:
        case None | "ambient":
            pass
        case "steady":
            stepper.set_steady_state(compute_mean_power_w(source.read_batches())[0])
        case "periodic":
            stepper.set_periodic_state(source.read_batches, source.interval_s)
        case ThermalState():
            stepper.restore_state(initial)
        case str() | Path() if Path(initial).is_file() and is_zipfile(initial):
            state = read_state(initial)
            with locate_errors(initial):
                stepper.restore_state(state)
        case str() | Path():
            stepper.set_node_rise(read_initial_rise_k(Path(initial), model))
        case _ if stepper.package.reproduce_hotspot:
            floorplans = get_layer_floorplans(stepper.package)
            blocks_k = [np.full(len(floorplan.names), float(initial)) for floorplan in floorplans]
            overhang_k = np.full(model.overhang_node_count, float(initial))
            stepper.set_node_rise(model.build_rise_k(blocks_k, overhang_k))
        case _:
            stepper.set_uniform_state(initial)


class _Recorder:
    """Running statistics, and maps whose spacing doubles whenever there are too many."""

    def __init__(self, stepper: Stepper, interval_s: float, max_frame_count: int) -> None:
        self._stepper, self._interval_s, self._start_s = stepper, interval_s, stepper.time_s
        block_count = len(stepper.block_names)
        self.envelope = TraceEnvelope(block_count)
        self._peak_k, self._peak_rows = np.full(block_count, -np.inf), np.zeros(block_count)
        self._total_k, self._total_w = np.zeros((2, block_count))
        self._max_frame_count, self._frame_rows = max_frame_count, 1
        self._frames: list[tuple[float, Floats]] = []
        self._add_frame()

    def count_rows_to_next_frame(self) -> int:
        if not self._max_frame_count:
            return 2**62
        return self._frame_rows - self.envelope.row_count % self._frame_rows

    def add_rows(self, rows_w: Floats, rows_k: Floats) -> None:
        peak_k = rows_k.max(axis=0)
        is_new_peak = peak_k > self._peak_k
        self._peak_rows[is_new_peak] = self.envelope.row_count + rows_k.argmax(axis=0)[is_new_peak]
        self._peak_k[is_new_peak] = peak_k[is_new_peak]
        self._total_k += rows_k.sum(axis=0)
        self._total_w += rows_w.sum(axis=0)
        self.envelope.add_rows(rows_k)
        if self.envelope.row_count % self._frame_rows == 0:
            self._add_frame()

    def build_result(self) -> TransientResult:
        row_count = self.envelope.row_count
        return TransientResult(
            self._stepper,
            self._interval_s,
            self._start_s,
            self.envelope,
            self._peak_k,
            self._start_s + (self._peak_rows + 1) * self._interval_s,
            self._total_k / row_count,
            self._total_w / row_count,
            self._frames,
        )

    def _add_frame(self) -> None:
        if self._max_frame_count:
            stepper = self._stepper
            self._frames.append((stepper.time_s, stepper.temperature_k[stepper.package.powered]))
        if len(self._frames) > self._max_frame_count:
            self._frames, self._frame_rows = self._frames[::2], 2 * self._frame_rows
