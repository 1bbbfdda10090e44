"""Measure an advisor's loss on instances that it was not trained on."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from manywatt.advisor.model import Advisor
from manywatt.advisor.phases import Phases
from manywatt.advisor.shortlists import SHORTLIST_LENGTH
from manywatt.advisor.sweeps import Loss, Sweeps
from manywatt.advisor.training import (
    DEFAULT_MODEL,
    MIN_INSTANCES,
    assign_random_folds,
    check_model_name,
    train,
)
from manywatt.advisor.warmup import compute_time_with_warmup
from manywatt.arrays import AnyFloats, Ints
from manywatt.errors import InputError
from manywatt.progress import Progress, ignore_progress


@dataclass(frozen=True)
class Score:
    """One model's result. A loss is the mean excess over each instance's best configuration.

    The gap runs from the single best configuration (0) to each instance's best (1), and is None if
    there is none. Only `loss` and `gap_closed` include a warm-up.
    """

    model: str
    loss: float
    gap_closed: float | None
    loss_one_run: float
    gap_closed_one_run: float | None
    best_found: float  # the fraction of first picks that are best: accuracy by configuration
    phase_accuracies: list[float]  # the fraction with an option of a best configuration, by phase
    failed_picks: int
    top_losses: list[float]  # running the top 1, 2, ...: the paper's API. Excludes feature costs.
    top_work_ratios: list[float] | None  # their work over the best configuration's: its OTR
    details: dict[str, Any] = field(repr=False)  # training diagnostics of the last fold


@dataclass(frozen=True)
class Evaluation:
    """Scores on the same test instances."""

    instances: int
    configs: int
    folds: int  # 0 where an advisor came trained
    loss: Loss
    single_best: str
    single_best_loss: float
    scores: list[Score]
    phases: list[list[str]]  # each phase's options
    seen_in_training: int = 0  # instances that a trained advisor had learnt from

    def format_loss(self, loss: float) -> str:
        """Format `loss`, in per cent if it is relative."""
        return f"{loss:.2%}" if self.loss == "relative" else f"{loss:.4g}"

    def format_summary(self) -> str:
        """Describe the best model's result."""
        best = min(self.scores, key=lambda score: score.loss)
        warning = (
            f" Warning: {self.seen_in_training:,} of these instances were in its training data, "
            "so the loss on new ones will be higher."
        )
        return (
            f"On {self.instances:,} instances, the picks of the model {best.model!r} are "
            f"{self.format_loss(best.loss)} "
            f"above the best of {self.configs:,} configurations on average. Always running "
            f"{self.single_best} is {self.format_loss(self.single_best_loss)} above."
        ) + (warning if self.seen_in_training else "")

    def format_rows(self) -> list[list[str]]:
        """Return a header and a row for each model."""
        cells = [self._format_cells(score) for score in self.scores]
        return [list(cells[0]), *(list(row.values()) for row in cells)]

    def _format_cells(self, score: Score) -> dict[str, str]:
        def format_gap(gap: float | None) -> str:
            return "no gap" if gap is None else f"{gap:z.2f}"

        cells = {
            "Model": score.model,
            "Loss": self.format_loss(score.loss),
            "Gap closed": format_gap(score.gap_closed),
        }
        if any(other.loss != other.loss_one_run for other in self.scores):
            cells["Without warm-up"] = format_gap(score.gap_closed_one_run)
        cells["Loss of top 3"] = self.format_loss(score.top_losses[:3][-1])
        cells["Best found"] = f"{score.best_found:.0%}"
        if len(self.phases) > 1:
            cells["By phase"] = " ".join(f"{accuracy:.0%}" for accuracy in score.phase_accuracies)
        return cells | {"Failed": f"{score.failed_picks:,}"}


def evaluate(advisor: Advisor, sweeps: Sweeps) -> Evaluation:
    """Score a trained advisor on all of these sweeps."""
    ranking, costs_with_warmup = _predict_shortlists(advisor, sweeps)
    evaluation = _build_evaluation(
        sweeps, 0, [_compute_score(advisor, sweeps, ranking, costs_with_warmup)]
    )
    overlap_count = int(np.isin(sweeps.compute_fingerprints(), advisor.seen).sum())
    return replace(evaluation, seen_in_training=overlap_count)


def cross_validate(
    sweeps: Sweeps,
    *,
    models: Sequence[str] = (DEFAULT_MODEL,),
    folds: int | None = None,
    seed: int = 0,
    progress: Progress = ignore_progress,
) -> Evaluation:
    """Train and score each model on the sweeps' own folds or split, or else on random folds.

    Args:
        sweeps: All instances.
        models: Names from `MODELS`.
        folds: A number of random folds, in place of the sweeps' own.
        seed: For the folds and the models.
        progress: Called after each fold.
    """
    for model in models:
        check_model_name(model)
    fold_of_row = _choose_folds(sweeps, folds, seed)
    test_masks = [fold_of_row == fold for fold in np.unique(fold_of_row[fold_of_row >= 0])]
    test_sweeps = sweeps.select_rows(
        np.concatenate([np.flatnonzero(is_test) for is_test in test_masks])
    )
    scores = []
    for model in models:
        fold_predictions = []
        for fold_index, is_test in enumerate(test_masks):
            progress(f"Training {model}", fold_index, len(test_masks))
            advisor = train(sweeps.select_rows(~is_test), model=model, seed=seed)
            fold_predictions.append(_predict_shortlists(advisor, sweeps.select_rows(is_test)))
        progress(f"Training {model}", len(test_masks), len(test_masks))
        ranking, costs_with_warmup = map(np.concatenate, zip(*fold_predictions, strict=True))
        scores.append(_compute_score(advisor, test_sweeps, ranking, costs_with_warmup))
    return _build_evaluation(test_sweeps, len(test_masks), scores)


def _choose_folds(sweeps: Sweeps, folds: int | None, seed: int) -> Ints:
    if folds is None and sweeps.folds is not None:
        return sweeps.folds
    fold_count = folds or min(10, len(sweeps))
    if (
        not 2 <= fold_count <= len(sweeps)
        or len(sweeps) * (fold_count - 1) < MIN_INSTANCES * fold_count
    ):
        raise InputError(
            f"{sweeps.source}: {len(sweeps):,} instances are too few for {fold_count} folds."
        )
    return assign_random_folds(len(sweeps), fold_count, seed)


def _predict_shortlists(advisor: Advisor, sweeps: Sweeps) -> tuple[Ints, AnyFloats]:
    """Return the shortlists as columns of `sweeps`, and each instance's cost with the warm-up."""
    column_by_config = {config: column for column, config in enumerate(sweeps.configs)}
    for config in advisor.configs:
        if config not in column_by_config:
            raise InputError(f"The costs have no column {config!r}, which the model may advise.")
    columns = np.array([column_by_config[config] for config in advisor.configs])
    features = sweeps.feature_units.convert_frame(
        sweeps.features, advisor.encoder.units, sweeps.source
    )
    ranking = columns[advisor.rank(features, top=SHORTLIST_LENGTH, source=sweeps.source)]
    costs = sweeps.compute_advised_costs(ranking[:, 0])
    if sweeps.cutoff is not None:
        costs = compute_time_with_warmup(
            advisor.warmup, sweeps.costs[:, columns], costs, sweeps.cutoff
        )
    return ranking, costs


def _compute_score(
    advisor: Advisor, sweeps: Sweeps, ranking: Ints, costs_with_warmup: AnyFloats
) -> Score:
    losses = np.take_along_axis(sweeps.losses, ranking, axis=1)
    loss = loss_one_run = float(losses[:, 0].mean())
    selected_costs = sweeps.compute_advised_costs(ranking[:, 0])
    failed = np.isnan(selected_costs)
    if sweeps.cutoff is not None:
        costs_without_warmup = compute_time_with_warmup(
            (), sweeps.costs, selected_costs, sweeps.cutoff
        )
        loss, loss_one_run = (
            _compute_mean_loss(costs_with_warmup, sweeps),
            _compute_mean_loss(costs_without_warmup, sweeps),
        )
        failed = costs_without_warmup > sweeps.cutoff
    gap = float(sweeps.losses.mean(axis=0).min())
    return Score(
        model=advisor.name,
        loss=loss,
        gap_closed=1 - loss / gap if gap else None,
        loss_one_run=loss_one_run,
        gap_closed_one_run=1 - loss_one_run / gap if gap else None,
        best_found=float(np.mean((losses[:, 0] == 0) & ~failed)),
        phase_accuracies=_compute_phase_accuracies(sweeps, ranking[:, 0]),
        failed_picks=int(failed.sum()),
        top_losses=np.minimum.accumulate(losses, axis=1).mean(axis=0).tolist(),
        top_work_ratios=_compute_work_ratios(sweeps, ranking),
        details=advisor.details,
    )


def _compute_phase_accuracies(sweeps: Sweeps, picks: Ints) -> list[float]:
    """Return for each phase the fraction of `picks` with the option of any best configuration."""
    is_best = (sweeps.losses == 0) & ~np.isnan(sweeps.costs)
    if sweeps.cutoff is not None:
        is_best &= sweeps.costs < sweeps.cutoff
    return [
        float((is_best & (options == options[picks, None])).any(axis=1).mean())
        for options in Phases.from_names(sweeps.configs).labels.T
    ]


def _compute_mean_loss(costs: AnyFloats, sweeps: Sweeps) -> float:
    best = sweeps.costs.min(axis=1)
    return float(np.mean((costs - best) / (best if sweeps.loss == "relative" else 1)))


def _compute_work_ratios(sweeps: Sweeps, ranking: Ints) -> list[float] | None:
    if sweeps.work is None:
        return None
    cumulative_work = np.take_along_axis(sweeps.work, ranking, axis=1).cumsum(axis=1)
    best_work = np.take_along_axis(sweeps.work, sweeps.losses.argmin(axis=1, keepdims=True), axis=1)
    ratios: list[float] = (cumulative_work / best_work).mean(axis=0).tolist()
    return ratios


def _build_evaluation(sweeps: Sweeps, folds: int, scores: list[Score]) -> Evaluation:
    means = sweeps.losses.mean(axis=0)
    return Evaluation(
        instances=len(sweeps),
        configs=len(sweeps.configs),
        folds=folds,
        loss=sweeps.loss,
        single_best=sweeps.configs[means.argmin()],
        single_best_loss=float(means.min()),
        scores=scores,
        phases=[list(options) for options in Phases.from_names(sweeps.configs).options],
    )
