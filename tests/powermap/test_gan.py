from pathlib import Path

import numpy as np
import pytest

from manywatt.errors import InputError
from manywatt.files import models
from manywatt.powermap import GanOptions, evaluate_model, load_model, save_model, train_model

torch = pytest.importorskip("torch")

from manywatt.powermap.gan.networks import NOISE_SIZE, Discriminator, Generator  # noqa: E402
from manywatt.powermap.gan.training import GanTrainer  # noqa: E402
from manywatt.powermap.maps import open_stack  # noqa: E402

FIXTURE = Path(__file__).parents[1] / "fixtures/powermap/gan-1.model"


def list_layers(network, *inputs):
    """Rows as in the slides: kernel, output as height x width x channels, and activation."""
    rows = []

    def record_layer(layer, _, output):
        if isinstance(layer, torch.nn.LeakyReLU):
            rows[-1][2] = True
        else:
            shape = (*output.shape[2:], output.shape[1])
            rows.append([getattr(layer, "kernel_size", None), shape, False])

    for layer in network.modules():
        if hasattr(layer, "weight") or isinstance(layer, torch.nn.LeakyReLU):
            layer.register_forward_hook(record_layer)
    network(*inputs)
    return rows


def list_convolutions(*outputs):
    return [[(5, 5), (side, side, channels), True] for side, channels in outputs]


def test_the_layers_are_the_published_ones():
    with torch.device("meta"):
        features = torch.zeros(1, 31)
        generator = list_layers(Generator(31), features, torch.zeros(1, NOISE_SIZE))
        discriminator = list_layers(Discriminator(31), torch.zeros(1, 1, 256, 256), features)
    assert generator == [
        [None, (8192,), True],
        *list_convolutions((8, 512), (16, 512), (32, 256), (64, 128), (128, 64)),
        [(5, 5), (256, 256, 1), False],
    ]
    assert discriminator == [
        *list_convolutions(
            (128, 64), (64, 128), (32, 256), (16, 512), (8, 512), (4, 512), (2, 512)
        ),
        [None, (512,), True],
        [None, (256,), True],
        [None, (1,), False],
    ]


def test_a_full_width_step_updates_every_layer_of_both_networks(toy):
    inputs, maps = np.ones((1, 31), np.float32), open_stack(toy.maps[:1])
    trainer = GanTrainer(inputs, maps, toy.model.statistics, GanOptions(epochs=1), seed=0)
    weights = [*trainer.generator.parameters(), *trainer.discriminator.parameters()]
    before = [weight.detach().clone() for weight in weights]
    trainer.run_step(0)
    for old, new in zip(before, weights, strict=True):
        assert torch.isfinite(new).all()
        assert not torch.equal(old, new)


def test_an_interrupted_run_resumes_exactly(toy, tmp_path):
    def train_small_gan(progress=lambda *_: None, seed=0, **options):
        gan = GanOptions(width=1 / 32, epochs=3, batch_size=4, checkpoint_every_s=0, **options)
        pairs = toy.table[:20], toy.maps[:20]
        return train_model(
            *pairs, model="gan", gan=gan, allow_poor_fit=True, seed=seed, progress=progress
        )

    steps = []

    def raise_interrupt(stage, done, _):
        if "GAN" in stage:
            steps.append(done)
            if done == 6:
                raise KeyboardInterrupt

    checkpoint = tmp_path / "gan.checkpoint"
    with pytest.raises(KeyboardInterrupt):
        train_small_gan(raise_interrupt, checkpoint=checkpoint)
    save_model(train_small_gan(raise_interrupt, checkpoint=checkpoint), tmp_path / "resumed")
    uninterrupted = train_small_gan()
    save_model(uninterrupted, tmp_path / "uninterrupted")
    assert steps == list(range(1, 13))
    assert (tmp_path / "resumed").read_bytes() == (tmp_path / "uninterrupted").read_bytes()
    np.testing.assert_allclose(
        load_model(tmp_path / "resumed").predict(toy.table[:2]).power_mw_per_mm2,
        uninterrupted.predict(toy.table[:2]).power_mw_per_mm2,
        atol=1e-4,
    )
    with pytest.raises(InputError, match="other data, settings or seed"):
        train_small_gan(lambda *_: pytest.fail("the maps were read"), seed=1, checkpoint=checkpoint)

    # Format 1 may lack the key `plan`, and then only the hash with the maps detects a mismatch.
    saved = models.load_model(checkpoint, "powermap-gan-checkpoint")
    del saved.meta["plan"]
    models.save_model(checkpoint, "powermap-gan-checkpoint", saved.meta, saved.arrays)
    assert train_small_gan(raise_interrupt, checkpoint=checkpoint).record == uninterrupted.record
    assert len(steps) == 12
    with pytest.raises(InputError, match="other data, settings or seed"):
        train_small_gan(seed=1, checkpoint=checkpoint)


def test_a_narrow_gan_learns(toy):
    gan = GanOptions(width=1 / 8, epochs=1, batch_size=2)
    model = train_model(toy.table, toy.maps, model="gan", gan=gan)
    scores = evaluate_model(model, *toy.generate_pairs(30, seed=2)).scores
    assert scores.rmse_mw_per_mm2 < 0.85 * scores.mean_map_rmse_mw_per_mm2


def test_a_gan_of_format_1_still_opens():
    power, _ = load_model(FIXTURE).predict_one({"load": 0.8, "clock": 0.5, "mode": "fast"})
    assert power[2, 3] == pytest.approx(17.837, abs=1e-2)
