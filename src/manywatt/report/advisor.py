"""Figures and the page for an advisor's evaluation."""

from collections.abc import Sequence
from itertools import cycle
from pathlib import Path
from textwrap import shorten
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from manywatt.advisor import Evaluation, Sweeps
from manywatt.report.advisor_samples import plot_clusters, plot_split, select_plotted_features
from manywatt.report.page import Page
from manywatt.report.style import DIVERGING, GREY, apply_style, create_figure, escape_label

_FEATURES_SHOWN = 25


@apply_style
def plot_shortlist_losses(evaluation: Evaluation) -> Figure:
    """Plot the loss and the work of running each model's top 1, 2, ...: the paper's API and OTR."""
    has_work = evaluation.scores[0].top_work_ratios is not None
    figure, axes = create_figure(1, 1 + has_work)
    factor, unit = (100, "%") if evaluation.loss == "relative" else (1, "units of cost")
    for score, marker in zip(evaluation.scores, cycle("os^vDP")):
        runs = np.arange(1, len(score.top_losses) + 1)
        losses = factor * np.array(score.top_losses)
        axes[0].plot(runs, losses, marker=marker, label=score.model, clip_on=False)
        if score.top_work_ratios:
            axes[1].plot(runs, score.top_work_ratios, marker=marker)
    axes[0].axhline(factor * evaluation.single_best_loss, color=GREY, ls=":", label="single best")
    figure.legend(loc="outside upper center", ncols=len(evaluation.scores) + 1)
    labels = f"Mean excess over the best ({unit})", "Work (runs of the best configuration)"
    for panel, label in zip(axes, labels, strict=False):
        panel.set(xlabel="Configurations run", ylabel=label, ylim=(0, None))
        panel.xaxis.set_major_locator(MaxNLocator(integer=True))
        panel.grid()
    return figure


@apply_style
def plot_correlations(names: Sequence[str], correlations: Any) -> Figure:
    """Plot the correlation matrix of the features."""
    figure, [axes] = create_figure(height_inches=3.2 + 0.16 * len(names))
    image = axes.imshow(correlations, cmap=DIVERGING, vmin=-1, vmax=1)
    labels = [escape_label(name, max_length=28) for name in names]
    axes.set_xticks(range(len(names)), labels, rotation=60, ha="right", rotation_mode="anchor")
    axes.set_yticks(range(len(names)), labels)
    figure.colorbar(image, ax=axes, label="Correlation coefficient")
    return figure


def write_evaluation_report(
    evaluation: Evaluation, path: str | Path, *, sweeps: Sweeps | None = None
) -> None:
    """Write the page to `path`. With `sweeps`, it also plots the instances by two features."""
    best = min(evaluation.scores, key=lambda score: score.loss)
    metadata = {
        "Loss": evaluation.format_loss(best.loss),
        "Gap closed": None if best.gap_closed is None else f"{best.gap_closed:z.2f}",
        "Instances": evaluation.instances,
        "Configurations": evaluation.configs,
    }
    page = Page(
        "Advisor", evaluation.format_summary(), metadata, warning=(best.gap_closed or 0) <= 0
    )
    page.add_section(
        "Models",
        "The loss is the mean excess over each instance's best configuration. The gap runs from "
        "always using the single best configuration (0) to knowing each instance's best (1).",
    )
    header, *rows = evaluation.format_rows()
    page.add_table(header, rows)
    caption = "Running the top few and keeping the best of them. The cost of features is excluded."
    page.add_figure(plot_shortlist_losses(evaluation), caption)
    if len(evaluation.phases) > 1:
        _add_accuracies(page, evaluation)
    published = {
        score.model: score.details for score in evaluation.scores if "fit" in score.details
    }
    if published:
        _add_training(page, published, in_folds=evaluation.folds > 1)
        _add_features(page, next(iter(published.values())))
    if sweeps is not None:
        _add_instances(page, sweeps, next(iter(published.values()), {}))
    page.write(path)


def _format_phases(phases: Sequence[Sequence[str]]) -> list[str]:
    return [shorten(", ".join(options), 30, placeholder=" …") for options in phases]


def _add_accuracies(page: Page, evaluation: Evaluation) -> None:
    page.add_section(
        "Accuracy",
        "How often the first pick has a best configuration's option in each phase, and in all.",
    )
    page.add_table(
        ["Model", *_format_phases(evaluation.phases), "Whole configuration"],
        [
            [
                score.model,
                *(f"{accuracy:.1%}" for accuracy in (*score.phase_accuracies, score.best_found)),
            ]
            for score in evaluation.scores
        ],
    )


def _add_instances(page: Page, sweeps: Sweeps, details: dict[str, Any]) -> None:
    """Add the paper's Figures 12 and 6. `details` are a published model's, or empty."""
    ranks = np.mean(details["feature_ranks"], axis=1) if details else np.empty(0)
    ranked_names = [details["features"][index] for index in np.argsort(ranks, kind="stable")]
    if features := select_plotted_features(sweeps, ranked_names):
        page.add_section("Instances")
        page.add_figure(plot_split(sweeps, features), "The instances by two features.")
        caption = (
            "The training instances in nine clusters of a self-organising map on those two "
            "features, coloured by their best option. Synthetic samples fill the empty regions, "
            "and serve only the clustering."
        )
        page.add_figure(plot_clusters(sweeps.select_training_rows(), features), caption)


def _add_training(page: Page, published: dict[str, dict[str, Any]], *, in_folds: bool) -> None:
    fold_label = "the last fold's" if in_folds else "its"
    page.add_section(
        "The published network", f"Measured on {fold_label} training labels, phase by phase."
    )
    names = ("accuracy", "precision", "recall", "f1")
    page.add_table(
        ["Model", *map(str.capitalize, names), "Whole configuration"],
        [
            [model, *(f"{diagnostics['fit'][name]:.2f}" for name in (*names, "all_phases_right"))]
            for model, diagnostics in published.items()
        ],
    )
    if diagnostics := published.get("coerced", {}).get("coercion"):
        page.add_text(
            f"Of {diagnostics['samples']:,} samples in {diagnostics['clusters']:,} clusters, "
            f"{diagnostics['outliers']:,} were outliers before coercion and "
            f"{diagnostics['true_outliers']:,} remain. It relabelled {diagnostics['relabelled']:,}."
        )


def _add_features(page: Page, details: dict[str, Any]) -> None:
    ranks = np.array(details["feature_ranks"])
    is_unused = ~np.isin(np.arange(len(ranks)), details["selected_features"])
    shown_features = np.lexsort((ranks.mean(axis=1), is_unused))[:_FEATURES_SHOWN]
    names = [details["features"][feature] for feature in shown_features]
    page.add_section(
        "Features",
        f"{len(shown_features)} of {len(ranks):,}, the used ones first, with their rank in each "
        "phase by Infinite Latent Feature Selection.",
    )
    phases = _format_phases(details["phases"])
    page.add_table(
        ["Feature", *phases, "Used"],
        [
            [name, *ranks[feature].tolist(), feature in details["selected_features"]]
            for name, feature in zip(names, shown_features.tolist(), strict=True)
        ],
    )
    if len(shown_features) > 1:
        correlations = np.array(details["correlations"])[np.ix_(shown_features, shown_features)]
        caption = "Of two highly correlated features, one is enough."
        page.add_figure(plot_correlations(names, correlations), caption)
