"""Text summaries of a calibration, for the terminal and the HTML report."""

import math

from manywatt.mapping.calibration import Calibration
from manywatt.mapping.calibration_parameters import SCALE_KEYS
from manywatt.report.units import format_percent

OUTPUT_LABELS = {"makespan_s": ("time", "s"), "energy_j": ("energy", "J")}
_FEW_RUNS = 15
_MAX_PLAUSIBLE_FACTOR = 10


def describe_calibration(calibration: Calibration) -> list[str]:
    """Return sentences on the cross-validated error and the limitations of `calibration`."""
    errors = [
        f"{format_percent(error)} in {label} (before: "
        f"{format_percent(calibration.compute_error(output, 'uncalibrated') or 0)})"
        for output, (label, _) in OUTPUT_LABELS.items()
        if (error := calibration.compute_error(output)) is not None
    ]
    run_count = calibration.runs.height
    lines = [
        f"Fitted to {run_count:,} measured mappings. The mean absolute error in "
        f"{calibration.fold_count}-fold cross-validation is {' and '.join(errors)}."
    ]
    if run_count < _FEW_RUNS:
        lines.append("With so few runs that estimate is rough; about 30 varied mappings are best.")
    factors = [fit.after / fit.before for fit in calibration.fitted if fit.key in SCALE_KEYS]
    if (factor := max((max(f, 1 / f) for f in factors), default=1.0)) > _MAX_PLAUSIBLE_FACTOR:
        lines.append(
            f"A scale changed by a factor of {factor:,.0f}. Check the units of the measurements, "
            "the graph and the profile."
        )
    if calibration.unchanged:
        names = [" of ".join(filter(None, parameter)) for parameter in calibration.unchanged]
        name_list = ", ".join(names[:12]) + ", ..." * (len(names) > 12)
        lines.append(f"Unchanged, because no measurement depends on them: {name_list}.")
    return lines


def tabulate_fit(calibration: Calibration) -> tuple[list[str], list[list[object]]]:
    """Return the header and the rows of the table of `calibration.fitted`."""
    rows: list[list[object]] = [
        [key, core_type or "", *("unlimited" if math.isinf(value) else value for value in values)]
        for key, core_type, *values in calibration.fitted
    ]
    return ["key", "core type", "before", "after"], rows
