"""Training of the conditional GAN.

The slides give no loss or optimiser. The generator minimises each map's RMSE, which is the
published score, plus a small non-saturating adversarial term; both networks use Adam.
"""

import math
import time

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from manywatt.arrays import AnyFloats, Ints
from manywatt.errors import ManywattError
from manywatt.powermap.gan.checkpoints import (
    Fingerprints,
    compute_fingerprint,
    restore_checkpoint,
    save_checkpoint,
)
from manywatt.powermap.gan.estimator import GanEstimator, move_to_device, resize_maps, select_device
from manywatt.powermap.gan.networks import MAP_SIDE, NOISE_SIZE, Discriminator, Generator
from manywatt.powermap.map_statistics import MapStatistics
from manywatt.powermap.maps import MapStack, compute_map_rmse
from manywatt.powermap.options import GanOptions
from manywatt.powermap.validation import Fold
from manywatt.progress import Progress

_ADVERSARIAL_WEIGHT = 1e-3
_DISCRIMINATOR_FRACTION = 0.25  # of each batch: on all of it, the discriminator dominates the time
_FULL_WIDTH_LEARNING_RATE = 2e-4
_MAX_LEARNING_RATE = 1.6e-3
_WARM_UP_FRACTION = 0.02


def train_gan(
    inputs: AnyFloats,
    maps: MapStack,
    statistics: MapStatistics,
    fold: Fold,
    options: GanOptions,
    *,
    seed: int,
    progress: Progress,
) -> tuple[GanEstimator, list[float]]:
    """Return the generator trained on `fold`, and its validation RMSE after each epoch."""
    training, validation = ((inputs[rows], maps.select_maps(rows)) for rows in fold)
    trainer = GanTrainer(*training, statistics, options, seed)
    estimator = GanEstimator(trainer.generator, options.width, statistics)
    fingerprints = Fingerprints(
        plan=compute_fingerprint(options, seed, inputs),
        run=compute_fingerprint(options, seed, inputs[fold.training_rows], statistics.mean_map),
    )
    start_step, curve = 0, list[float]()
    if options.checkpoint and options.checkpoint.exists():
        start_step, curve = restore_checkpoint(
            options.checkpoint, trainer.networks, fingerprints.run
        )
    last_save_s = time.monotonic()
    with torch.backends.cudnn.flags(enabled=True, deterministic=True):
        for step in range(start_step + 1, trainer.step_count + 1):
            trainer.run_step(step - 1)
            if step % trainer.steps_per_epoch == 0:
                curve.append(_compute_mean_rmse(estimator, *validation))
            is_due = time.monotonic() - last_save_s >= options.checkpoint_every_s
            if options.checkpoint and (is_due or step == trainer.step_count):
                save_checkpoint(options.checkpoint, trainer.networks, fingerprints, step, curve)
                last_save_s = time.monotonic()
            progress("Training the GAN", step, trainer.step_count)
    return estimator, curve


class GanTrainer:
    """A step's random numbers depend only on the seed and its index, so resuming is exact."""

    def __init__(
        self,
        inputs: AnyFloats,
        maps: MapStack,
        statistics: MapStatistics,
        options: GanOptions,
        seed: int,
    ) -> None:
        self._inputs, self._maps, self._statistics = inputs, maps, statistics
        self._options, self._seed = options, seed
        self.steps_per_epoch = math.ceil(len(maps) / options.batch_size)
        self.step_count = options.epochs * self.steps_per_epoch
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            self.generator = Generator(inputs.shape[1], options.width)
            self.discriminator = Discriminator(inputs.shape[1], options.width)
        move_to_device(self.generator)
        move_to_device(self.discriminator)
        self._generator_optimizer = torch.optim.Adam(
            self.generator.parameters(), betas=(0.9, 0.99), fused=True
        )
        self._discriminator_optimizer = torch.optim.Adam(
            self.discriminator.parameters(), betas=(0.5, 0.99), fused=True
        )
        self.networks = {
            "generator": (self.generator, self._generator_optimizer),
            "discriminator": (self.discriminator, self._discriminator_optimizer),
        }
        self._lower_limit = self._normalize_maps(np.full((1, *maps.shape), statistics.lower_limit))

    def run_step(self, step: int) -> None:
        rows = self._select_batch(step)
        features = _create_tensor(self._inputs[rows])
        measured = self._normalize_maps(self._maps.read_maps(rows))
        noise = np.random.default_rng([self._seed, 1, step]).standard_normal(
            (len(rows), NOISE_SIZE)
        )
        generated = self.generator(features, _create_tensor(noise))
        # Predictions are clipped, so a value under the limit is exact where the map is at it.
        generated = torch.where(
            measured > self._lower_limit, generated, generated.maximum(self._lower_limit)
        )
        subset = slice(math.ceil(len(rows) * _DISCRIMINATOR_FRACTION))
        fake = generated[subset].maximum(self._lower_limit)
        real, condition = measured[subset], features[subset]

        scores = self.discriminator(torch.cat([real, fake.detach()]), condition.repeat(2, 1))
        real_scores, fake_scores = scores.chunk(2)
        discriminator_losses = softplus(-real_scores) + softplus(fake_scores)
        self._update_weights(self._discriminator_optimizer, discriminator_losses, step)

        rmse = torch.linalg.vector_norm(generated - measured, dim=(1, 2, 3)) / MAP_SIDE
        adversarial_loss = softplus(-self.discriminator(fake, condition)).mean()
        generator_losses = rmse + _ADVERSARIAL_WEIGHT * adversarial_loss
        self._update_weights(self._generator_optimizer, generator_losses, step)

    def _select_batch(self, step: int) -> Ints:
        epoch, batch_index = divmod(step, self.steps_per_epoch)
        order = np.random.default_rng([self._seed, 0, epoch]).permutation(len(self._maps))
        return order[batch_index * self._options.batch_size :][: self._options.batch_size]

    def _normalize_maps(self, maps: AnyFloats) -> Tensor:
        scaled = (maps.astype(np.float32) - self._statistics.mean_map) / self._statistics.deviation
        return resize_maps(_create_tensor(scaled)[:, None], (MAP_SIDE, MAP_SIDE))

    def _update_weights(self, optimizer: torch.optim.Adam, losses: Tensor, step: int) -> None:
        """Step `optimizer` on `losses`, with linear warm-up and cosine decay over `step`."""
        group, fraction = optimizer.param_groups[0], (step + 0.5) / self.step_count
        peak_rate = min(_FULL_WIDTH_LEARNING_RATE / self._options.width, _MAX_LEARNING_RATE)
        decay = math.cos(fraction * math.pi / 2) ** 2
        group["lr"] = peak_rate * min(fraction / _WARM_UP_FRACTION, decay)
        optimizer.zero_grad()
        torch.autograd.backward(losses.mean(), inputs=group["params"])
        torch.nn.utils.clip_grad_norm_(group["params"], 1.0)
        optimizer.step()


def _create_tensor(values: AnyFloats) -> Tensor:
    return torch.as_tensor(values, dtype=torch.float32, device=select_device())


def _compute_mean_rmse(estimator: GanEstimator, inputs: AnyFloats, maps: MapStack) -> float:
    total = 0.0
    for rows, measured in maps.iterate_chunks():
        total += float(compute_map_rmse(estimator.estimate_maps(inputs[rows])[0], measured).sum())
    if not math.isfinite(total):
        raise ManywattError("The GAN's training diverged. Try another seed or a larger batch.")
    return total / len(maps)
