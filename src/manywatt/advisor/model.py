"""A trained advisor: it ranks configurations, and is saved as plain arrays."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Self, get_args

import numpy as np
import polars as pl

from manywatt.advisor.estimates import EstimateRegression, compute_estimated_losses
from manywatt.advisor.scaling import Scaling
from manywatt.advisor.scorers import SCORERS, Forest, Scorer, compute_mean_score
from manywatt.advisor.shortlists import SHORTLIST_LENGTH, NeighbourIndex, select_shortlist
from manywatt.advisor.sweeps import INSTANCE, Loss, Table, read_features
from manywatt.advisor.warmup import WarmupRun
from manywatt.arrays import AnyFloats, Ints
from manywatt.encoding import Encoder, NumericColumn
from manywatt.errors import InputError
from manywatt.files.models import SavedModel, load_model, save_model
from manywatt.files.tables import match_columns

_KIND = "advisor"
_FORMAT_WITH_TREND = 2  # A reader of format 1 would leave the trend out, and pick wrongly.
_BLOCK_ROWS = 32  # small enough for a block's neighbours to stay in the processor's cache


@dataclass(frozen=True, eq=False)
class Advisor:
    """Made by `train` or `Advisor.load`. A configuration's score is the scorers' mean.

    If it was trained on features with estimates, their `trend` is added.
    """

    name: str
    configs: tuple[str, ...]
    encoder: Encoder
    scaling: Scaling
    scorers: tuple[Scorer, ...]
    precedents: NeighbourIndex | None = None
    warmup: tuple[WarmupRun, ...] = ()
    details: dict[str, Any] = field(default_factory=dict)  # training diagnostics, as JSON values
    seen: Ints = field(default_factory=lambda: np.zeros(0, np.int64))  # the training rows' hashes
    trend: EstimateRegression | None = None

    def rank(
        self, features: pl.DataFrame, *, top: int | None = None, source: str = "the features"
    ) -> Ints:
        """Return `[row, position]`: indices of `configs`, in the order in which to run them."""
        if top is not None and top < 1:
            raise InputError(f"top must be at least 1, but is {top}.")
        top = min(top or len(self.configs), len(self.configs))
        inputs = self.scaling.apply(self._encode_features(features, source))
        estimated: AnyFloats = np.empty((len(inputs), 0))
        if self.trend:
            estimated = compute_estimated_losses(
                features, self.configs, self.details["loss"], source
            )
        ranking = np.empty((len(inputs), top), dtype=np.int64)
        for start in range(0, len(inputs), _BLOCK_ROWS):
            block = slice(start, start + _BLOCK_ROWS)
            learned_scores = compute_mean_score(self.scorers, inputs[block])
            ranking[block] = self._order_configs(learned_scores, estimated[block], top)
        return ranking

    def predict(self, features: Table, *, top: int = 1) -> pl.DataFrame:
        """Return a row for each instance: `instance`, `config`, and up to `config_{top}`."""
        table, source = self._read_features(features)
        ranking = self.rank(table, top=top, source=source)
        names = pl.Series(self.configs)
        config_columns = {
            f"config_{position}" if position > 1 else "config": names[column]
            for position, column in enumerate(ranking.T, start=1)
        }
        return table.select(INSTANCE).with_columns(**config_columns)

    def run_top(
        self, features: pl.DataFrame, run: Callable[[str], float], *, top: int = 3
    ) -> tuple[str, float]:
        """Call `run` with one instance's top configurations; return the cheapest and its cost.

        `run` returns NaN for a failed run. If all of the top fail, the next ones are tried.
        """
        if features.height != 1:
            raise InputError(f"The features must have one row, but have {features.height}.")
        costs: dict[str, float] = {}
        for position, config in enumerate(self.rank(features)[0], start=1):
            if np.isfinite(cost := run(self.configs[config])):
                costs[self.configs[config]] = cost
            if costs and position >= top:
                break
        if not costs:
            raise InputError(f"All {len(self.configs)} configurations failed on this instance.")
        return min(costs.items(), key=lambda item: item[1])

    def find_unfamiliar_features(self, features: Table, *, margin: float = 0.1) -> list[list[str]]:
        """Return for each row the features that are newly missing or outside the training range.

        `margin` is the fraction of that range by which a feature may leave it.
        """
        table = features if isinstance(features, pl.DataFrame) else self._read_features(features)[0]
        table = match_columns(table, (), required=self.encoder.inputs, source="the features")
        outside = (
            self.scaling.compute_overshoot(self._encode_features(table, "the features")) > margin
        )
        for output, origin in enumerate(self.encoder.origins):
            column = self.encoder.columns[origin]
            if isinstance(column, NumericColumn) and not column.flags_missing:
                outside[:, output] |= table[column.name].is_null().to_numpy()
        names = np.array(self.encoder.inputs)[self.encoder.origins]
        return [list(dict.fromkeys(names[row].tolist())) for row in outside]

    def save(self, path: str | Path) -> None:
        """Write the advisor to the file `path`."""
        parts = {name: getattr(self, name) for name in ("scaling", "precedents", "trend")}
        parts |= {f"scorer{index}": scorer for index, scorer in enumerate(self.scorers)}
        arrays = {
            f"{prefix}.{array.name}": getattr(part, array.name)
            for prefix, part in parts.items()
            if part is not None
            for array in fields(part)
        }
        meta = {
            "name": self.name,
            "configs": self.configs,
            "encoder": self.encoder.to_meta(),
            "scorers": [scorer.kind for scorer in self.scorers],
            "warmup": [list(trial) for trial in self.warmup],
            "details": self.details,
        }
        format = _FORMAT_WITH_TREND if self.trend else 1
        save_model(path, _KIND, meta, arrays | {"seen": self.seen}, format=format)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Load the advisor that `save` wrote to `path`."""
        saved = load_model(path, _KIND, newest_format=_FORMAT_WITH_TREND)
        try:
            advisor = cls(
                name=str(saved.meta["name"]),
                configs=tuple(map(str, saved.meta["configs"])),
                encoder=Encoder.from_meta(saved.meta["encoder"], source=str(path)),
                scaling=_restore_part(Scaling, saved, "scaling"),
                scorers=tuple(
                    _restore_part(SCORERS[kind], saved, f"scorer{index}")
                    for index, kind in enumerate(saved.meta["scorers"])
                ),
                precedents=_restore_optional_part(NeighbourIndex, saved, "precedents"),
                warmup=tuple(
                    WarmupRun(float(trial), int(config)) for trial, config in saved.meta["warmup"]
                ),
                details=dict(saved.meta["details"]),
                seen=saved.arrays["seen"],
                trend=_restore_optional_part(EstimateRegression, saved, "trend"),
            )
            advisor._validate_parts()
        except InputError:
            raise
        except (LookupError, TypeError, ValueError) as error:
            raise InputError(f"{path}: the model is damaged: {error}.") from error
        return advisor

    def _validate_parts(self) -> None:
        inputs = self.scaling.apply(np.zeros((1, len(self.encoder.outputs))))
        for forest in (scorer for scorer in self.scorers if isinstance(scorer, Forest)):
            if not np.isin(forest.features, np.arange(inputs.size)).all():
                raise ValueError("a tree reads a feature that does not exist")
        scores = compute_mean_score(self.scorers, inputs)
        widths = {scores.shape[1], len(self.configs)}
        if self.trend and self.details["loss"] not in get_args(Loss):
            raise ValueError("it does not name its loss")
        if self.precedents:
            widths.add(self.precedents.losses.shape[1])
            self._order_configs(scores, np.zeros_like(scores), 2)
        if len(widths) > 1 or any(
            not 0 <= trial.config < len(self.configs) for trial in self.warmup
        ):
            raise ValueError("its parts disagree on the configurations")

    def _read_features(self, features: Table) -> tuple[pl.DataFrame, str]:
        text_columns = [column.name for column in self.encoder.columns if column.levels]
        numeric_columns = [column.name for column in self.encoder.columns if not column.levels]
        table, source, units = read_features(
            features, text_columns=text_columns, numeric_columns=numeric_columns
        )
        return units.convert_frame(table, self.encoder.units, source), source

    def _encode_features(self, features: pl.DataFrame, source: str) -> AnyFloats:
        return self.encoder.transform(features, allow_unseen=True, source=source)

    def _order_configs(self, learned_scores: AnyFloats, estimated: AnyFloats, top: int) -> Ints:
        scores = (
            learned_scores + self.trend.predict_scores(estimated) if self.trend else learned_scores
        )
        if self.precedents and top > 1:
            neighbour_losses = self.precedents.find_neighbour_losses(learned_scores)
            if self.trend:
                neighbour_losses += self.trend.predict_losses(estimated)[:, None]
            length = min(top, SHORTLIST_LENGTH)
            shortlist = select_shortlist(neighbour_losses, scores, length)
            shortlist_scores = scores.min() - np.arange(length, 0, -1)
            np.put_along_axis(scores, shortlist, shortlist_scores[None], axis=1)
        return np.argsort(scores, axis=1, kind="stable")[:, :top]


def _restore_optional_part[Part](part: type[Part], saved: SavedModel, prefix: str) -> Part | None:
    is_saved = any(name.startswith(f"{prefix}.") for name in saved.arrays)
    return _restore_part(part, saved, prefix) if is_saved else None


def _restore_part[Part](part: type[Part], saved: SavedModel, prefix: str) -> Part:
    names = [array.name for array in fields(part)]  # type: ignore[arg-type]
    arrays = {name: saved.arrays[f"{prefix}.{name}"] for name in names}
    for name, array in arrays.items():
        if array.dtype.kind not in "iuf" or not np.isfinite(array).all():
            raise ValueError(f"{prefix}.{name} is not all numbers")
    return part(**arrays)
