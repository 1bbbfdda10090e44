"""The statistics of a fidelity study: the paper's Figures 2 to 6 and Table III as numbers."""

import warnings
from dataclasses import asdict, dataclass
from typing import Any, Literal

import moocore
import numpy as np
import polars as pl
from scipy import stats

from manywatt.arrays import Floats
from manywatt.surrogate.samples import Columns
from manywatt.surrogate.time_saving import TimeSaving, compute_time_saving

SETTINGS = ("layers", "neurons", "low_percent", "high_percent")
OUTCOMES = ("error_percent", "time_percent")
SIGNIFICANCE = 0.05

_MODEL_LABELS = {"flag-network": "The published network", "blend": "The default blend"}

Conclusion = Literal["helps", "hurts", "no clear effect"]


@dataclass(frozen=True)
class KruskalWallisResult:
    """The Kruskal-Wallis test of one model's errors, grouped by the fraction of fast runs."""

    conclusion: Conclusion
    chi_squared: float
    degrees_of_freedom: int
    p_value: float
    error_percent_without: float  # the median with no fast run
    error_percent_with: float  # and with the largest fraction


@dataclass(frozen=True)
class StudyResult:
    """`trials` has a row a trained model. `low` and `high` are the results of both simulators."""

    columns: Columns
    trials: pl.DataFrame
    low: Floats
    high: Floats
    pearson: float
    spearman: float
    network: KruskalWallisResult
    blend: KruskalWallisResult

    @property
    def networks(self) -> pl.DataFrame:
        return self.trials.filter(pl.col("model") == "flag-network")

    @property
    def front(self) -> pl.DataFrame:
        """The networks that no other beats in both error and simulation time."""
        return self.trials.filter("pareto").drop("model", "pareto").sort("time_percent")

    @property
    def correlations(self) -> pl.DataFrame:
        """Pearson's, of each setting with the networks' error and simulation time."""
        columns = {
            outcome: [self.networks.select(pl.corr(name, outcome)).item() for name in SETTINGS]
            for outcome in OUTCOMES
        }
        return pl.DataFrame({"setting": SETTINGS} | columns).fill_nan(None)

    @property
    def blend_medians(self) -> pl.DataFrame:
        """The default's error and time with the most fast runs, for each fraction of slow runs."""
        is_max_low_percent = pl.col("low_percent") == pl.col("low_percent").max()
        trials = self.trials.filter(is_max_low_percent, model="blend")
        return trials.group_by("high_percent").agg(pl.col(OUTCOMES).median()).sort("high_percent")

    @property
    def time_savings(self) -> dict[str, TimeSaving]:
        """For each model, the simulation time that the fast runs save at equal accuracy."""
        return {name: compute_time_saving(self.trials.filter(model=name)) for name in _MODEL_LABELS}

    def describe_time_savings(self) -> list[str]:
        return [
            saving.format_sentence(_MODEL_LABELS[name])
            for name, saving in self.time_savings.items()
        ]

    @property
    def helps(self) -> bool:
        return "helps" in (self.network.conclusion, self.blend.conclusion)

    @property
    def answer(self) -> str:
        """A summary of the fast simulator's effect on the error of both models."""
        conclusions = {self.network.conclusion, self.blend.conclusion}
        if conclusions == {"helps", "hurts"}:
            conclusion_text = "The fast simulator helps one model and hurts the other."
        elif self.helps:
            conclusion_text = "Yes, the fast simulator helps."
        elif "hurts" in conclusions:
            conclusion_text = "No, the fast simulator does not help."
        else:  # a non-significant test does not show that there is no effect
            conclusion_text = "No clear sign that the fast simulator helps."
        return " ".join(
            (
                conclusion_text,
                _describe_effect(_MODEL_LABELS["flag-network"], self.network),
                _describe_effect(_MODEL_LABELS["blend"], self.blend),
            )
        )

    def compute_distribution(self, setting: str) -> pl.DataFrame:
        """Return the quartiles and the mean of the networks' error for each value of `setting`."""
        error = pl.col("error_percent")
        quartiles = {"lower_quartile": 0.25, "median": 0.5, "upper_quartile": 0.75}
        aggregates = {name: error.quantile(level, "linear") for name, level in quartiles.items()}
        return self.networks.group_by(setting).agg(**aggregates, mean=error.mean()).sort(setting)

    def get_summary(self) -> dict[str, Any]:
        return {
            "answer": self.answer,
            "helps": self.helps,
            "fidelities": {
                "designs": len(self.low),
                "pearson": self.pearson,
                "spearman": self.spearman,
            },
            "kruskal_wallis": {"flag-network": asdict(self.network), "blend": asdict(self.blend)},
            "time_saving": {name: asdict(saving) for name, saving in self.time_savings.items()},
            "correlations": self.correlations.to_dicts(),
            "distributions": {
                name: self.compute_distribution(name).to_dicts() for name in SETTINGS
            },
            "front": self.front.to_dicts(),
        }


def analyse_trials(
    trials: pl.DataFrame, low: Floats, high: Floats, columns: Columns
) -> StudyResult:
    is_network = (trials["model"] == "flag-network").to_numpy()
    on_front = np.zeros(trials.height, dtype=bool)
    on_front[is_network] = moocore.is_nondominated(trials.select(OUTCOMES).to_numpy()[is_network])
    with warnings.catch_warnings(action="ignore"):  # a constant column's correlation is NaN
        pearson = float(stats.pearsonr(low, high).statistic)
        spearman = float(stats.spearmanr(low, high).statistic)
    effects = [_test_low_fidelity_effect(trials.filter(rows)) for rows in (is_network, ~is_network)]
    return StudyResult(
        columns, trials.with_columns(pareto=on_front), low, high, pearson, spearman, *effects
    )


def _test_low_fidelity_effect(trials: pl.DataFrame) -> KruskalWallisResult:
    groups_by_percent = trials.sort("low_percent").partition_by("low_percent", maintain_order=True)
    groups = [group["error_percent"].to_numpy() for group in groups_by_percent]
    error_without_low, error_with_low = float(np.median(groups[0])), float(np.median(groups[-1]))
    chi_squared, p_value = 0.0, 1.0
    if trials["error_percent"].round(9).n_unique() > 1:
        chi_squared, p_value = map(float, stats.kruskal(*groups))
    conclusion: Conclusion = "no clear effect"
    if p_value < SIGNIFICANCE:
        conclusion = "helps" if error_with_low < error_without_low else "hurts"
    return KruskalWallisResult(
        conclusion, chi_squared, len(groups) - 1, p_value, error_without_low, error_with_low
    )


def _describe_effect(model: str, effect: KruskalWallisResult) -> str:
    caveat = ", which may be chance" if effect.conclusion == "no clear effect" else ""
    return (
        f"{model}'s median error goes from {effect.error_percent_without:.3g}% without it to "
        f"{effect.error_percent_with:.3g}% with it{caveat} (p = {effect.p_value:.2g})."
    )
