"""The state of a training run, as plain arrays."""

import hashlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import torch
from pydantic import NonNegativeInt
from torch import Tensor, nn

from manywatt.arrays import AnyFloats
from manywatt.errors import InputError
from manywatt.files.models import load_model, save_model
from manywatt.files.settings import Settings, validate_settings
from manywatt.powermap.options import GanOptions
from manywatt.powermap.regressors import NamedArrays

OptimizedNetworks = Mapping[str, tuple[nn.Module, torch.optim.Adam]]
_KIND = "powermap-gan-checkpoint"
_ADAM_STATE = ("step", "exp_avg", "exp_avg_sq")


class Fingerprints(NamedTuple):
    plan: str
    """The hash of the options, the seed and the features."""
    run: str
    """The hash of those and of the mean map."""


class _CheckpointMetadata(Settings):
    plan: str | None = None
    run: str
    step: NonNegativeInt
    curve: list[float]


def compute_fingerprint(options: GanOptions, seed: int, *data: AnyFloats) -> str:
    settings = repr((options.width, options.epochs, options.batch_size, seed)).encode()
    return hashlib.sha256(settings + b"".join(array.tobytes() for array in data)).hexdigest()


def validate_checkpoint(options: GanOptions, seed: int, inputs: AnyFloats) -> None:
    """Raise `InputError` if the checkpoint is from other `options`, `seed` or `inputs`."""
    if options.checkpoint and options.checkpoint.exists():
        meta, _ = _load_checkpoint(options.checkpoint)
        if meta.plan not in (None, compute_fingerprint(options, seed, inputs)):
            raise _create_mismatch_error(options.checkpoint)


def save_checkpoint(
    path: Path,
    networks: OptimizedNetworks,
    fingerprints: Fingerprints,
    step: int,
    curve: list[float],
) -> None:
    arrays = {}
    for name, parameter, optimizer in _iterate_parameters(networks):
        arrays[name] = parameter.detach().cpu().numpy()
        for key in _ADAM_STATE:
            arrays[f"{name}.{key}"] = optimizer.state[parameter][key].cpu().numpy()
    save_model(path, _KIND, {**fingerprints._asdict(), "step": step, "curve": curve}, arrays)


@torch.no_grad()
def restore_checkpoint(
    path: Path, networks: OptimizedNetworks, run_fingerprint: str
) -> tuple[int, list[float]]:
    """Load `path` into `networks`; return the step count and the validation curve."""
    meta, arrays = _load_checkpoint(path)
    if meta.run != run_fingerprint:
        raise _create_mismatch_error(path)
    try:
        for name, parameter, optimizer in _iterate_parameters(networks):
            parameter.copy_(torch.tensor(arrays[name]))
            for key in _ADAM_STATE:
                buffer = parameter.new_empty(()) if key == "step" else torch.empty_like(parameter)
                value = torch.tensor(arrays[f"{name}.{key}"])
                optimizer.state[parameter][key] = buffer.copy_(value)
    except (RuntimeError, TypeError) as error:
        raise InputError(f"{path}: the checkpoint is damaged.") from error
    return meta.step, meta.curve


def _load_checkpoint(path: Path) -> tuple[_CheckpointMetadata, NamedArrays]:
    saved = load_model(path, _KIND)
    meta = validate_settings(
        dict(saved.meta), _CheckpointMetadata, source=f"{path}: the checkpoint is damaged"
    )
    return meta, saved.arrays


def _create_mismatch_error(path: Path) -> InputError:
    return InputError(
        f"{path}: is the checkpoint of a run with other data, settings or seed. "
        "Use the same ones, or another checkpoint path."
    )


def _iterate_parameters(
    networks: OptimizedNetworks,
) -> Iterator[tuple[str, Tensor, torch.optim.Adam]]:
    for role, (network, optimizer) in networks.items():
        for name, parameter in network.named_parameters():
            yield f"{role}.{name}", parameter, optimizer
