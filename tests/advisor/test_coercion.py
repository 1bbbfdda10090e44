"""The worked examples of Majzoub et al. (IEEE Access, 2022), Figures 3 and 4 and Table 1."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from manywatt.advisor import Phases, Terms, coerce, compute_coercion_cost
from manywatt.errors import InputError

SQUARE, CROSS, CIRCLE = range(3)
CLUSTERS = list("AAAABBBBBBCCCCC")
POWER = np.array(
    [
        [1, 7, 1, 1.6, 1, 1.5, 1.3, 1.1, 1.9, 2.1, 1.6, 1.8, 3, 1.4, 1.2],
        [1.8, 1, 2.3, 1.5, 6, 1, 1, 1, 1, 1, 1.9, 1.1, 1.3, 1, 5.5],
        [2.9, 1.8, 2.1, 1, 5, 7.2, 6.5, 8.1, 2.1, 3.4, 1, 1, 1, 5, 1],
    ]
).T
SECOND_PHASE = np.array(
    [
        [2, 1, 1, 1, 1.3, 1.6, 1.7, 1.8, 1, 1.9, 2.4, 6.1, 2.2, 3.3, 2.7],
        [1, 4.1, 5, 2, 1, 6, 1, 1, 2, 1, 1.6, 3.2, 1, 1, 2.5],
        [3.1, 2.3, 2.1, 3, 2, 1, 2.5, 1.2, 1.9, 2.9, 1, 1, 3.2, 2.2, 1],
    ]
).T


def round_terms(terms):
    return pytest.approx([terms.power, terms.uniformity, terms.skewness, terms.total], abs=5e-4)


def compute_cost_after_relabelling(element, label):
    labels = POWER.argmin(axis=1)
    labels[element - 1] = label
    return compute_coercion_cost(POWER, CLUSTERS, labels=labels)


def list_elements(mask):
    return (np.flatnonzero(mask) + 1).tolist()


def test_best_power_labels():
    assert round_terms(compute_coercion_cost(POWER, CLUSTERS)) == [15, 4.45, 1.667, 21.117]


def test_all_forced_to_the_majority():
    labels = ["ABC".index(cluster) for cluster in CLUSTERS]
    assert round_terms(compute_coercion_cost(POWER, CLUSTERS, labels=labels)) == [
        30.6,
        3,
        1.25,
        34.85,
    ]


def test_relabelling_element_1_costs_more():
    assert compute_cost_after_relabelling(1, CROSS).total == pytest.approx(22.75)
    assert compute_cost_after_relabelling(1, CIRCLE).total == pytest.approx(23.85)


def test_only_element_4_is_mutable():
    result = coerce(POWER, CLUSTERS)
    assert (
        list_elements(result.mutable_outliers)
        == list_elements(result.labels != POWER.argmin(1))
        == [4]
    )
    assert result.labels[3] == SQUARE
    assert list_elements(result.true_outliers) == [2, 5, 14]
    assert round_terms(result.cost_after) == [15.6, 3.783, 1.25, 20.633]


@pytest.mark.parametrize("element", [8, 14])
def test_a_sample_moves_only_to_its_clusters_majority(element):
    assert compute_cost_after_relabelling(element, SQUARE).total == pytest.approx(21.1, abs=5e-4)
    assert coerce(POWER, CLUSTERS).labels[element - 1] == CROSS


def test_two_phases():
    phases = Phases.from_names([f"{a}-{b}" for a, b in product("sxo", "dut")])
    power = (POWER[:, :, None] * SECOND_PHASE[:, None, :]).reshape(15, 9)
    assert round_terms(compute_coercion_cost(power, CLUSTERS, phases=phases)) == [
        15,
        4.475,
        1.458,
        20.933,
    ]


def test_a_slow_label_is_not_worth_moving_to():
    times = np.ones_like(POWER)
    times[3, SQUARE] = 2
    result = coerce(POWER, CLUSTERS, times=times)
    assert list_elements(result.true_outliers) == [2, 4, 5, 14]
    assert result.cost_after.time == 15


def test_an_unused_label_is_left_out_and_a_used_one_is_never_emptied():
    power = [[1, 2, 9], [1, 2, 9], [1.01, 1, 9]]
    assert compute_coercion_cost(power, [0, 0, 0]).skewness == 1.5
    assert coerce(power, [0, 0, 0]).labels.tolist() == [0, 0, 1]
    assert coerce(power, [0, 0, 0], weights=Terms(skewness=0)).labels.tolist() == [0, 0, 0]


@given(st.integers(0, 10**6), st.floats(0, 30), st.floats(0, 3))
def test_the_cost_falls_until_no_move_to_the_majority_lowers_it(seed, uniformity, skewness):
    rng = np.random.default_rng(seed)
    phases = Phases.from_names([*map("-".join, product("ab", "xyz")), "alone"])
    power, times = rng.uniform(1, 2, (2, 24, 7))
    clusters = rng.integers(3, size=24)
    options = {"phases": phases, "times": times, "weights": Terms(1, 0.2, uniformity, skewness)}
    result = coerce(power, clusters, **options)
    assert result.cost_after.total <= result.cost_before.total
    current_labels = phases.labels[result.labels]
    for sample in np.flatnonzero(result.true_outliers):
        majority = [np.bincount(p).argmax() for p in current_labels[clusters == clusters[sample]].T]
        for config, labels in enumerate(phases.labels):
            is_changed = labels != current_labels[sample]
            is_move = (labels == majority).all() or (
                is_changed.sum() == 1 and (labels == majority)[is_changed].all()
            )
            empties_label = ((current_labels == current_labels[sample]).sum(axis=0) == 1)[
                is_changed
            ].any()
            if is_move and not empties_label:
                candidate_labels = np.where(np.arange(24) == sample, config, result.labels)
                cost = compute_coercion_cost(power, clusters, labels=candidate_labels, **options)
                assert cost.total >= result.cost_after.total - 1e-9


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"costs": -POWER}, "positive"),
        ({"clusters": [0, 1]}, "clusters have shape"),
        ({"labels": [3] * 15}, "from 0 to 2"),
        ({"weights": Terms(power=-1)}, "not negative"),
    ],
)
def test_bad_arguments_are_refused(change, message):
    with pytest.raises(InputError, match=message):
        coerce(**{"costs": POWER, "clusters": CLUSTERS} | change)
