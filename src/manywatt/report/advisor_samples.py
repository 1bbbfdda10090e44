"""Plot the instances of past sweeps by two features, as Majzoub et al. do in Figures 6 and 12."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from manywatt.advisor import Phases, Sweeps
from manywatt.advisor.clustering import cluster_in_passes, find_nearest_units
from manywatt.arrays import Floats, Ints
from manywatt.report.axes import choose_axis_scale, label_axes
from manywatt.report.style import COLOURS, GREY, apply_style, create_figure, escape_label

_PAPER_AXES = ("parallelism", "vfd_density")
_MAP_SIDE = 3
_BOUNDARY_GRID_SIDE = 300
_MAX_CLUSTERED_SAMPLES = 3000
_MAX_LABELS = len(COLOURS) - 1


def select_plotted_features(sweeps: Sweeps, ranked_names: Sequence[str]) -> list[str]:
    """Return the paper's two features, else the first two usable `ranked_names`, else none."""
    table = sweeps.select_training_rows().features
    usable = {
        column.name
        for column in table
        if column.dtype.is_numeric()
        and column.cast(pl.Float64).is_finite().fill_null(False).all()
        and column.n_unique() > 1
    }
    names = _PAPER_AXES if usable.issuperset(_PAPER_AXES) else ranked_names
    features = [name for name in names if name in usable][:2]
    return features if len(features) == 2 else []


@apply_style
def plot_split(sweeps: Sweeps, features: Sequence[str]) -> Figure:
    """Plot the training and the test instances by two `features`: the paper's Figure 12."""
    figure, [axes] = create_figure(height_inches=4.2)
    training = sweeps.select_training_rows()
    groups = {"training": training, "test": sweeps.select_test_rows()}
    for name, group in (groups if len(training) < len(sweeps) else {"instances": sweeps}).items():
        x, y = _extract_points(group, features).T
        label = f"{name} ({len(group):,})"
        axes.scatter(x, y, s=_choose_marker_area(len(sweeps)), lw=0, alpha=0.7, label=label)
    _label_features(axes, _extract_points(sweeps, features), features)
    _add_legend(figure)
    return figure


@apply_style
def plot_clusters(sweeps: Sweeps, features: Sequence[str]) -> Figure:
    """Plot real and synthetic samples in a map's clusters on two `features`: Figure 6."""
    points = _extract_points(sweeps, features)
    is_log = np.array([choose_axis_scale(column) == "log" for column in points.T])
    scaled = np.log(points, out=points.copy(), where=is_log)
    low, span = scaled.min(axis=0), np.ptp(scaled, axis=0)

    def unscale_points(unit_points: Floats) -> Floats:
        values = low + span * unit_points
        return np.asarray(np.exp(values, out=values, where=is_log))

    rows = np.random.default_rng(0).permutation(len(points))[:_MAX_CLUSTERED_SAMPLES]
    clustering = cluster_in_passes(((scaled - low) / span)[rows], side=_MAP_SIDE)[-1]
    figure, [axes] = create_figure(height_inches=4.6)
    steps = np.linspace(0, 1, _BOUNDARY_GRID_SIDE)
    grid = np.stack(np.meshgrid(steps, steps), axis=-1)
    grid_clusters = find_nearest_units(grid.reshape(-1, 2), clustering.units).reshape(
        len(steps), -1
    )
    for cluster in np.unique(grid_clusters):
        in_cluster = (grid_clusters == cluster).astype(float)
        axes.contour(
            *unscale_points(grid).transpose(2, 0, 1), in_cluster, [0.5], colors=GREY, linewidths=0.6
        )
    axes.use_sticky_edges = False  # contours would remove the margins
    area = _choose_marker_area(len(rows))
    synthetic = unscale_points(np.asarray(clustering.synthetic, dtype=np.float64))
    axes.scatter(
        synthetic[:, 0], synthetic[:, 1], s=area, marker="x", lw=0.6, color=GREY, label="synthetic"
    )
    names, labels = _find_best_options(sweeps.select_rows(rows))
    for index, name in enumerate(names):
        x, y = points[rows][labels == index].T
        axes.scatter(x, y, s=area, lw=0, color=COLOURS[index], label=f" {escape_label(name)}")
    _label_features(axes, points, features)
    _add_legend(figure)
    return figure


def _find_best_options(sweeps: Sweeps) -> tuple[list[str], Ints]:
    """Return the first phase's most frequent best options, and each row's index among them."""
    is_phased = len(Phases.from_names(sweeps.configs).options) > 1
    options = np.array([name.split("-")[0] if is_phased else name for name in sweeps.configs])
    names, labels, counts = np.unique(
        options[sweeps.losses.argmin(axis=1)], return_inverse=True, return_counts=True
    )
    order = np.argsort(-counts, kind="stable")
    shown_names = [*names[order[:_MAX_LABELS]].tolist(), *["others"] * (len(names) > _MAX_LABELS)]
    return shown_names, np.minimum(np.argsort(order)[labels], _MAX_LABELS)


def _extract_points(sweeps: Sweeps, features: Sequence[str]) -> Floats:
    return np.column_stack([sweeps.features[name].cast(pl.Float64) for name in features])


def _choose_marker_area(point_count: int) -> float:
    return float(np.clip(12_000 / point_count, 2, 24))


def _label_features(axes: Axes, points: Floats, features: Sequence[str]) -> None:
    label_axes(axes, (features[0], points[:, 0]), (features[1], points[:, 1]))


def _add_legend(figure: Figure) -> None:
    legend = figure.legend(loc="outside upper center", ncols=5)
    for handle in legend.legend_handles:
        handle.set_sizes([30])  # type: ignore[union-attr]
