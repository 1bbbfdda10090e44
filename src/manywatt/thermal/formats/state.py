"""A transient's saved state, and its exported state-space model."""

import io
from pathlib import Path

import numpy as np

from manywatt.errors import InputError
from manywatt.files.atomic import replace_atomically
from manywatt.files.models import load_model, save_model
from manywatt.thermal.solvers.reduced_order import StateSpace
from manywatt.thermal.solvers.stepper import ThermalState

_KIND = "thermal state"


def write_state(state: ThermalState, path: str | Path) -> None:
    """Replace `path` with `state`."""
    meta = {key: getattr(state, key) for key in ("time_s", "ambient_k", "layout", "reduction")}
    save_model(path, _KIND, meta, {"rise_k": state.rise_k, "amplitudes": state.amplitudes})


def read_state(path: str | Path) -> ThermalState:
    """Return the state that `write_state` wrote to `path`."""
    saved = load_model(path, _KIND)
    meta, rise_k, amplitudes = saved.meta, saved.arrays["rise_k"], saved.arrays["amplitudes"]
    match meta["time_s"], meta["ambient_k"], meta["layout"], meta["reduction"]:
        case (float() | int() as time_s, float() | int() as ambient_k, str(layout), str(reduction)):
            arrays = rise_k, amplitudes
            if all(
                array.dtype == float and array.ndim == 1 and np.isfinite(array).all()
                for array in arrays
            ):
                return ThermalState(time_s, rise_k, ambient_k, layout, amplitudes, reduction)
    raise InputError(f"{path}: the saved state is damaged.")


def write_state_space(state_space: StateSpace, path: str | Path) -> None:
    """Replace `path` with a `.npz` archive that has one array for each field of `state_space`."""
    buffer = io.BytesIO()
    np.savez_compressed(buffer, **vars(state_space))
    with replace_atomically(path) as temporary_path:
        temporary_path.write_bytes(buffer.getbuffer())
