"""The problems that the search and its peers are scored on.

A design's result is a list of objectives to minimise, then of constraint values that must be at
most 0, or None for a failed run. Held-out problems play no part in tuning the search.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, cached_property

import moocore
import numpy as np
import polars as pl
from design_spaces import load_table
from scipy.stats import qmc

UNIT = {"min": 0.0, "max": 1.0}


@dataclass(frozen=True)
class FormulaProblem:
    """`parameters` has a study's syntax. `optimum` is None with several objectives."""

    name: str
    kind: str
    budget: int
    parameters: dict
    function: Callable
    optimum: float | None = None
    reference_point: tuple[float, ...] = ()
    constraint_count: int = 0
    conditions: dict = field(default_factory=dict)
    held_out: bool = False

    @property
    def objective_count(self):
        return len(self.reference_point) or 1

    def evaluate(self, design):
        result = self.function(*(design[name] for name in self.parameters))
        return None if result is None else [float(value) for value in result]

    def compute_score(self, results):
        """The regret, or the hypervolume gap in per cent."""
        feasible = self._select_feasible(results)
        if not len(feasible):
            return math.inf
        if self.optimum is not None:
            return max(feasible.min() - self.optimum, 0.0)
        volume = moocore.hypervolume(feasible, ref=self.reference_point)
        return 100 * (1 - volume / self._maximum_hypervolume)

    def _select_feasible(self, results):
        objective_count = self.objective_count
        return np.array(
            [
                result[:objective_count]
                for result in results
                if result and max(result[objective_count:], default=0) <= 0
            ]
        )

    @cached_property
    def _maximum_hypervolume(self):
        """Of 262,144 Sobol points. ZDT1 and DTLZ2 have closed forms."""
        exact = {"zdt1": 1.1**2 - 1 / 3, "dtlz2": 1.1**3 - math.pi / 6}
        if self.name in exact:
            return exact[self.name]
        points = qmc.Sobol(len(self.parameters), rng=0).random(2**18)
        feasible = self._select_feasible([self.function(*point) for point in points.tolist()])
        return moocore.hypervolume(feasible, ref=self.reference_point)


@dataclass(frozen=True)
class TableProblem:
    """A measured table. A row without a result is a failed run."""

    name: str
    kind: str
    budget: int
    objectives: tuple
    held_out: bool = False
    constraint_count: int = 0

    @property
    def objective_count(self):
        return len(self.objectives)

    @cached_property
    def designs(self):
        frame, parameters = _load_cached_table(self.name)
        return frame[parameters]

    @cached_property
    def values(self):
        return _load_cached_table(self.name)[0].select(self.objectives).to_numpy().astype(float)

    def evaluate_row(self, row):
        return None if np.isnan(self.values[row]).any() else self.values[row].tolist()

    def compute_score(self, results):
        """ADRS in per cent: over the true front, the mean least relative shortfall of a result."""
        successful_results = np.array([result for result in results if result])
        if not len(successful_results):
            return math.inf
        valid = self.values[~np.isnan(self.values).any(axis=1)]
        front = valid[moocore.is_nondominated(np.column_stack((valid, np.zeros(len(valid)))))]
        return (
            100
            * np.maximum(successful_results / front[:, None] - 1, 0).max(axis=2).min(axis=1).mean()
        )


_load_cached_table = cache(load_table)


def compute_branin(u, v):
    x, y = 15 * u - 5, 15 * v
    valley = y - 5.1 / (4 * math.pi**2) * x**2 + 5 / math.pi * x - 6
    return [valley**2 + 10 * (1 - 1 / (8 * math.pi)) * math.cos(x) + 10]


HARTMANN_WEIGHTS = np.array([1.0, 1.2, 3.0, 3.2])
HARTMANN_COEFFICIENTS = {
    3: (
        [[3, 10, 30], [0.1, 10, 35], [3, 10, 30], [0.1, 10, 35]],
        [[3689, 1170, 2673], [4699, 4387, 7470], [1091, 8732, 5547], [381, 5743, 8828]],
    ),
    6: (
        [
            [10, 3, 17, 3.5, 1.7, 8],
            [0.05, 10, 17, 0.1, 8, 14],
            [3, 3.5, 1.7, 10, 17, 8],
            [17, 8, 0.05, 10, 0.1, 14],
        ],
        [
            [1312, 1696, 5569, 124, 8283, 5886],
            [2329, 4135, 8307, 3736, 1004, 9991],
            [2348, 1451, 3522, 2883, 3047, 6650],
            [4047, 8828, 8732, 5743, 1091, 381],
        ],
    ),
}


def compute_hartmann(*x):
    scales, centres = map(np.array, HARTMANN_COEFFICIENTS[len(x)])
    return [-HARTMANN_WEIGHTS @ np.exp(-(scales * (np.array(x) - 1e-4 * centres) ** 2).sum(axis=1))]


def compute_gramacy(x, y):
    wave = 1.5 - x - 2 * y - 0.5 * math.sin(2 * math.pi * (x**2 - 2 * y))
    return [x + y, wave, x**2 + y**2 - 1.5]


def compute_mixed(x, y, z, first, second):
    first_index, second_index = "abcde".index(first), "abcde".index(second)
    distance = (
        (x - 0.2 - 0.12 * first_index) ** 2 + (y - 0.75 + 0.1 * second_index) ** 2 + (z - 0.37) ** 2
    )
    return [
        10 * distance + (0.7, 0, 1.3, 0.4, 1.0)[first_index] + (0.9, 0.3, 1.2, 0, 0.6)[second_index]
    ]


def compute_zdt1(first, *remaining_coordinates):
    distance = 1 + 9 * np.mean(remaining_coordinates)
    return [first, distance * (1 - math.sqrt(first / distance))]


def compute_dtlz2(u, v, *remaining_coordinates):
    radius = 1 + sum((value - 0.5) ** 2 for value in remaining_coordinates)
    elevation, azimuth = u * math.pi / 2, v * math.pi / 2
    return radius * np.array(
        [
            math.cos(elevation) * math.cos(azimuth),
            math.cos(elevation) * math.sin(azimuth),
            math.sin(elevation),
        ]
    )


def compute_cache_cost(volts, cache, size, policy, prefetch, distance):
    """An analytic energy-delay product with an optional cache and an optional prefetcher."""
    miss_rate, leakage = 1.0, 0.0
    if cache == "on":
        miss_rate = {"fifo": 1.15, "lru": 1.0, "random": 1.4}[policy] * (0.1 + 0.7 * 0.03**size)
        leakage = 1.6 * size**2 + 0.5
    if prefetch == "on":
        miss_rate *= 0.55 + 3 * (distance - 0.3) ** 2
        leakage += 0.15
    supply = 0.5 + 0.7 * volts
    return [(1 + 2 * miss_rate) * (supply**2 + leakage * supply + 0.4) / (supply - 0.35)]


def compute_tree(root, left, right, leaf0, leaf1, leaf2, leaf3, left_shared, right_shared):
    """The tree-structured function of Jenatton et al. (ICML 2017)."""
    leaf = int(left == "b") if root == "a" else 2 + int(right == "b")
    shared = left_shared if root == "a" else right_shared
    return [(2 * (leaf0, leaf1, leaf2, leaf3)[leaf] - 1) ** 2 + 0.1 * (leaf + 1) + shared]


def compute_pressure_vessel(shell_steps, head_steps, radius, length):
    shell, head = 0.0625 * shell_steps, 0.0625 * head_steps
    cost = 0.6224 * shell * radius * length + 1.7781 * head * radius**2
    cost += 3.1661 * shell**2 * length + 19.84 * shell**2 * radius
    volume = math.pi * radius**2 * length + 4 / 3 * math.pi * radius**3
    return [cost, 0.0193 * radius - shell, 0.00954 * radius - head, 1296000 - volume]


def compute_branin_currin(u, v):
    decay = 1 - math.exp(-1 / (2 * v)) if v else 1.0
    currin = (
        decay * (((2300 * u + 1900) * u + 2092) * u + 60) / (((100 * u + 500) * u + 4) * u + 20)
    )
    return [*compute_branin(u, v), currin, (15 * u - 7.5) ** 2 + (15 * v - 7.5) ** 2 - 50]


def compute_failing_hartmann(x, y, z, variant):
    if variant == "c" or x + y > 1.1 or z < 0.15:
        return None
    return [compute_hartmann(x, y, z)[0] * {"a": 0.8, "b": 1.0, "d": 0.6}[variant]]


def define_unit_parameters(count):
    return {f"x{index}": UNIT for index in range(count)}


SWITCH, BRANCH = ["off", "on"], ["a", "b"]
MODELLED_LATENCY = pl.sum_horizontal(1 / pl.col("^factor.*$")).alias("latency")

PROBLEMS = (
    FormulaProblem(
        "branin", "continuous", 30, define_unit_parameters(2), compute_branin, 0.39788736
    ),
    FormulaProblem(
        "hartmann6", "continuous", 40, define_unit_parameters(6), compute_hartmann, -3.32237
    ),
    FormulaProblem(
        "gramacy",
        "constrained",
        30,
        define_unit_parameters(2),
        compute_gramacy,
        0.59978805,
        constraint_count=2,
    ),
    FormulaProblem(
        "mixed",
        "mixed",
        40,
        define_unit_parameters(3) | {"a": list("abcde"), "b": list("abcde")},
        compute_mixed,
        0.0,
    ),
    FormulaProblem(
        "cache",
        "conditional",
        26,
        {
            "volts": UNIT,
            "cache": SWITCH,
            "size": UNIT,
            "policy": ["fifo", "lru", "random"],
            "prefetch": SWITCH,
            "distance": UNIT,
        },
        compute_cache_cost,
        4.47460467,
        conditions={
            "size": "cache == 'on'",
            "policy": "cache == 'on'",
            "distance": "prefetch == 'on'",
        },
    ),
    FormulaProblem(
        "zdt1", "continuous", 24, define_unit_parameters(5), compute_zdt1, None, (1.1, 1.1)
    ),
    FormulaProblem(
        "dtlz2", "continuous", 24, define_unit_parameters(4), compute_dtlz2, None, (1.1,) * 3
    ),
    TableProblem("gpu_convolution", "table, failures", 40, ("time_hi",)),
    TableProblem("hls_atax", "table", 20, ("lut_hi", "power_mw_hi")),
    TableProblem("spector_mm", "table", 30, ("logic_hi", "time_hi")),
    TableProblem(
        "hls_gemm", "table", 24, ("lut_hi", "power_mw_hi", MODELLED_LATENCY), held_out=True
    ),
    FormulaProblem(
        "tree",
        "conditional",
        26,
        dict.fromkeys(("root", "left", "right"), BRANCH) | define_unit_parameters(6),
        compute_tree,
        0.1,
        conditions={
            "left": "root == 'a'",
            "right": "root == 'b'",
            "x0": "root == 'a' and left == 'a'",
            "x1": "root == 'a' and left == 'b'",
            "x2": "root == 'b' and right == 'a'",
            "x3": "root == 'b' and right == 'b'",
            "x4": "root == 'a'",
            "x5": "root == 'b'",
        },
        held_out=True,
    ),
    FormulaProblem(
        "pressure_vessel",
        "mixed, constrained",
        24,
        {name: {"min": 1, "max": 99} for name in ("shell", "head")}
        | {name: {"min": 10.0, "max": 200.0} for name in ("radius", "length")},
        compute_pressure_vessel,
        6059.714,
        constraint_count=3,
        held_out=True,
    ),
    FormulaProblem(
        "branin_currin",
        "constrained",
        24,
        define_unit_parameters(2),
        compute_branin_currin,
        None,
        (80.0, 12.0),
        constraint_count=1,
        held_out=True,
    ),
    FormulaProblem(
        "failing_hartmann3",
        "mixed, failures",
        30,
        define_unit_parameters(3) | {"variant": list("abcd")},
        compute_failing_hartmann,
        -3.86278,
        held_out=True,
    ),
)
