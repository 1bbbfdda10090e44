"""Train an advisor by name."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from manywatt.advisor.estimates import (
    EstimateRegression,
    compute_estimated_losses,
    list_estimate_columns,
)
from manywatt.advisor.model import Advisor
from manywatt.advisor.options import PublishedOptions
from manywatt.advisor.scaling import Scaling
from manywatt.advisor.scorers import FixedScores, compute_mean_score
from manywatt.advisor.shortlists import (
    SHORTLIST_LENGTH,
    NeighbourIndex,
    normalise_losses,
    select_shortlist,
)
from manywatt.advisor.sweeps import Sweeps
from manywatt.advisor.warmup import WarmupRun, plan_warmup
from manywatt.arrays import AnyFloats, Ints
from manywatt.encoding import Encoder
from manywatt.errors import InputError
from manywatt.files.tables import match_columns
lazy from manywatt.advisor.cost_learning import compute_learning_targets, fit_blend, fit_networks
lazy from manywatt.advisor.missing_runs import impute_missing_runs
lazy from manywatt.advisor.published import fit_classifier

DEFAULT_MODEL = "costs"
MODELS = (DEFAULT_MODEL, "compact", "coerced", "uncoerced", "top-n", "portfolio")
MIN_INSTANCES = 2

_PUBLISHED = ("coerced", "uncoerced")
_MAX_INDEXED_INSTANCES = 2000
_WARMUP_FOLDS = 3
_WARMUP_MIN_ROWS = 12


def train(
    sweeps: Sweeps,
    *,
    model: str = DEFAULT_MODEL,
    seed: int = 0,
    published: PublishedOptions | None = None,
) -> Advisor:
    """Train an advisor. If the sweeps have a cutoff, `costs` and `compact` also plan a warm-up.

    Args:
        sweeps: The training instances.
        model: One of `MODELS`.
        seed: The same seed gives the same advisor.
        published: The settings of the models `coerced` and `uncoerced`.
    """
    check_model_name(model)
    if published not in (None, PublishedOptions()) and model not in _PUBLISHED:
        raise InputError(f"The published method's options do not apply to the model {model!r}.")
    if len(sweeps) < MIN_INSTANCES:
        raise InputError(
            f"{sweeps.source}: training needs at least {MIN_INSTANCES} instances, "
            f"but has {len(sweeps)}."
        )
    advisor = replace(
        _fit_advisor(sweeps, model, seed, published), seen=np.unique(sweeps.compute_fingerprints())
    )
    if sweeps.cutoff is None or advisor.precedents is None or len(sweeps) < _WARMUP_MIN_ROWS:
        return advisor
    return replace(advisor, warmup=_plan_warmup(sweeps, sweeps.cutoff, model, seed))


def check_model_name(model: str) -> None:
    """Raise `InputError` if `model` is not in `MODELS`."""
    if model not in MODELS:
        raise InputError(f"There is no model {model!r}. Choose from {', '.join(MODELS)}.")


def assign_random_folds(row_count: int, folds: int, seed: int) -> Ints:
    """Return a fold index for each row, with folds of equal size."""
    return np.random.default_rng(seed).permutation(row_count) % folds


def _fit_advisor(
    sweeps: Sweeps, model: str, seed: int, published: PublishedOptions | None
) -> Advisor:
    names = list_estimate_columns(sweeps.configs)
    table = match_columns(sweeps.features, names, source=sweeps.source)
    estimates = set(names) & set(table.columns)
    features = pl.DataFrame([column for column in table if column.name not in estimates] or table)
    encoder = Encoder.fit(features, units=sweeps.feature_units, source=sweeps.source)
    encoded = encoder.transform(features, source=sweeps.source)
    scaling = Scaling.fit_range(encoded) if model in _PUBLISHED else Scaling.fit_ranks(encoded)
    inputs = np.ascontiguousarray(scaling.apply(encoded))
    details: dict[str, Any] = {
        "instances": len(sweeps),
        "loss": sweeps.loss,
        "cutoff": sweeps.cutoff,
        "origin": sweeps.origin,
    }
    advisor = Advisor(model, sweeps.configs, encoder, scaling, (), details=details)
    if model in _PUBLISHED:
        options = published or PublishedOptions()
        network, diagnostics = fit_classifier(
            inputs, encoder.outputs, sweeps, coerced=model == "coerced", options=options, seed=seed
        )
        details = details | {"features": encoder.outputs} | diagnostics
        return replace(advisor, scorers=(network,), details=details)
    if model in ("top-n", "portfolio"):
        order = _fit_fixed_order(sweeps.losses, complementary=model == "portfolio")
        return replace(advisor, scorers=(order,))
    return _fit_cost_model(advisor, inputs, sweeps, seed, has_estimates=bool(estimates))


def _fit_cost_model(
    advisor: Advisor, inputs: AnyFloats, sweeps: Sweeps, seed: int, *, has_estimates: bool
) -> Advisor:
    sweeps = impute_missing_runs(inputs, sweeps, seed)
    targets, normalised, trend = (
        compute_learning_targets(sweeps.losses),
        normalise_losses(sweeps.losses),
        None,
    )
    if has_estimates:
        estimated = compute_estimated_losses(
            sweeps.features, sweeps.configs, sweeps.loss, sweeps.source
        )
        trend = EstimateRegression.fit(estimated, targets, normalised)
        targets, normalised = (
            targets - trend.predict_scores(estimated),
            normalised - trend.predict_losses(estimated),
        )
    if advisor.name == "compact":
        scorers = fit_networks(inputs, targets, seed)
    else:
        scorers = fit_blend(inputs, targets, sweeps, seed)
    indexed_rows = np.random.default_rng(seed).permutation(len(sweeps))[:_MAX_INDEXED_INSTANCES]
    precedents = NeighbourIndex.build(
        compute_mean_score(scorers, inputs[indexed_rows]), normalised[indexed_rows]
    )
    return replace(advisor, scorers=scorers, precedents=precedents, trend=trend)


def _fit_fixed_order(losses: AnyFloats, *, complementary: bool) -> FixedScores:
    """Order configurations by mean `losses` (section VI-C), or greedily if `complementary`."""
    scores = losses.mean(axis=0)
    if complementary:
        length = min(SHORTLIST_LENGTH, len(scores))
        scores[select_shortlist(losses[None], scores[None], length)[0]] = np.arange(-length, 0)
    return FixedScores(scores)


def _plan_warmup(sweeps: Sweeps, cutoff: float, model: str, seed: int) -> tuple[WarmupRun, ...]:
    """Plan the warm-up from out-of-fold predictions of `model` on `sweeps`."""
    folds = assign_random_folds(len(sweeps), _WARMUP_FOLDS, seed)
    picks = np.empty(len(sweeps), dtype=np.int64)
    for fold in np.unique(folds):
        advisor = _fit_advisor(sweeps.select_rows(folds != fold), model, seed, None)
        picks[folds == fold] = advisor.rank(sweeps.select_rows(folds == fold).features, top=1)[:, 0]
    return plan_warmup(sweeps.costs, sweeps.compute_advised_costs(picks), cutoff)
