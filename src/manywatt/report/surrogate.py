"""The pages of a fitted surrogate and of a fidelity study."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from manywatt.report.axes import choose_axis_scale, label_axes
from manywatt.report.page import Page
from manywatt.report.style import DIVERGING, GREY, VERMILION, apply_style, create_figure
from manywatt.surrogate import StudyResult, Surrogate
from manywatt.surrogate.model import MetricModel

_LABELS = {
    "layers": "hidden layers",
    "neurons": "neurons a layer",
    "low_percent": "fast runs (% of designs)",
    "high_percent": "slow runs (% of designs)",
    "high_runs": "slow runs",
    "low_runs": "fast runs",
    "error_percent": "RMS error (%)",
    "time_percent": "simulation time (% of all slow runs)",
}


def write_fit_report(surrogate: Surrogate, path: str | Path) -> None:
    errors = "; ".join(f"{metric.name} {metric.measured}" for metric in surrogate.metrics)
    metadata = {
        "Model": surrogate.method,
        "Parameters": len(surrogate.columns.parameters),
        "Slow designs": max(metric.rows for metric in surrogate.metrics),
    }
    page = Page("Surrogate", f"The cross-validated error: {errors}.", metadata)
    for metric, sentences in zip(surrogate.metrics, surrogate.describe_metrics(), strict=True):
        page.add_section(metric.name, sentences)
        page.add_figure(
            plot_validation(metric), "Designs predicted by a model that never saw them."
        )
    page.write(path)


def write_study_report(result: StudyResult, path: str | Path) -> None:
    metadata = {
        "Designs with both results": len(result.low),
        "Correlation": result.pearson,
        "Rank correlation": result.spearman,
        "Networks trained": result.networks.height,
    }
    page = Page("Does the fast simulator help?", result.answer, metadata, warning=not result.helps)
    page.add_section("Kruskal-Wallis test", "Are the errors alike whatever the share of fast runs?")
    page.add_table(
        ["Model", "Chi-squared", "Degrees of freedom", "p", "The fast simulator"],
        [
            [name, effect.chi_squared, effect.degrees_of_freedom, effect.p_value, effect.conclusion]
            for name, effect in (("Flag network", result.network), ("Blend", result.blend))
        ],
    )
    page.add_section("Correlations")
    page.add_figure(plot_correlations(result), "Between the simulators, and of each grid setting.")
    page.add_section("Error against simulation time", " ".join(result.describe_time_savings()))
    page.add_figure(
        plot_trade_off(result), "Each circle is a network. Larger ones have more neurons."
    )
    page.add_table([_LABELS[name] for name in result.front.columns], result.front.rows())
    page.add_section("Distributions of the networks' error")
    page.add_figure(plot_distributions(result), "Boxes give the quartiles, and triangles the mean.")
    page.write(path)


@apply_style
def plot_validation(metric: MetricModel) -> Figure:
    figure, (axes,) = create_figure()
    measured, estimated = metric.measured, metric.estimated
    axes.scatter(measured.truth, measured.prediction, s=14, label="with its fast results", zorder=3)
    if not np.array_equal(measured.prediction, estimated.prediction):
        axes.scatter(
            estimated.truth,
            estimated.prediction,
            s=24,
            marker="x",
            label="without its fast results",
        )
        figure.legend(loc="outside upper left", ncols=2)
    limits = [measured.truth.min(), measured.truth.max()]
    axes.plot(limits, limits, color=GREY, linewidth=1)
    label_axes(
        axes,
        (f"simulated {metric.name}", measured.truth),
        (f"predicted {metric.name}", measured.truth),
    )
    return figure


@apply_style
def plot_correlations(result: StudyResult) -> Figure:
    """Plot the slow against the fast values of `result`, and the paper's Figure 2."""
    figure, (scatter, matrix) = create_figure(1, 2)
    scatter.plot(result.low, result.high, ".", markersize=3, alpha=0.5)
    label_axes(
        scatter,
        (f"fast: {result.columns.low[0]}", result.low),
        (f"slow: {result.columns.high[0]}", result.high),
    )
    if result.low.max() > 10 * result.low.min():  # the panel is too narrow for minor labels
        scatter.tick_params(axis="x", which="minor", labelbottom=False)
    values = result.correlations.drop("setting").to_numpy().astype(float)
    matrix.imshow(values, cmap=DIVERGING, vmin=-1, vmax=1, aspect="auto")
    for (row, column), value in np.ndenumerate(values):
        text = "not varied" if np.isnan(value) else f"{value:+z.2f}"
        colour = "white" if abs(value) > 0.6 else "black"
        matrix.text(column, row, text, ha="center", va="center", color=colour)
    matrix.set_xticks([0, 1], ["error", "simulation time"])
    matrix.set_yticks(range(len(values)), [_LABELS[s] for s in result.correlations["setting"]])
    return figure


@apply_style
def plot_trade_off(result: StudyResult) -> Figure:
    """Plot error against simulation time for `result` (the paper's Figure 3)."""
    figure, (axes,) = create_figure(height_inches=4)
    networks, front = result.networks, result.front
    neurons = (networks["layers"] * networks["neurons"]).to_numpy()
    circles = axes.scatter(
        networks["time_percent"],
        networks["error_percent"],
        s=8 + 80 * neurons / neurons.max(),
        c=networks["low_percent"],
        alpha=0.6,
        linewidths=0.5,
        edgecolors=GREY,  # the lightest colour would vanish on white
    )
    figure.colorbar(circles, label=_LABELS["low_percent"])
    axes.step(
        front["time_percent"],
        front["error_percent"],
        where="post",
        color="black",
        label="the networks' front",
    )
    blends = result.blend_medians
    axes.plot(
        blends["time_percent"],
        blends["error_percent"],
        "D--",
        color=VERMILION,
        label="default blend (median)",
    )
    label_axes(
        axes,
        *(
            (_LABELS[name], result.trials[name].to_numpy())
            for name in ("time_percent", "error_percent")
        ),
    )
    figure.legend(loc="outside upper left", ncols=2)
    return figure


@apply_style
def plot_distributions(result: StudyResult) -> Figure:
    """Draw box plots of the error in `result` by each setting (the paper's Figures 4 to 6)."""
    settings = result.correlations["setting"]
    figure, panels = create_figure(1, len(settings), sharey=True)
    for axes, setting in zip(panels, settings, strict=True):
        groups = result.networks.sort(setting).partition_by(setting, maintain_order=True)
        boxes = [group["error_percent"].to_numpy() for group in groups]
        labels = [f"{group[setting][0]:g}" for group in groups]
        axes.boxplot(boxes, tick_labels=labels, showmeans=True, flierprops={"markersize": 2})
        axes.set_xlabel(_LABELS[setting])
    errors = result.networks["error_percent"].to_numpy()
    panels[0].set(ylabel=_LABELS["error_percent"], yscale=choose_axis_scale(errors))
    return figure
