import contextlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from manywatt.errors import InputError
from manywatt.explore.constraints import Constraint

VALUES = {
    "a": np.array([1.0, 4, 8]),
    "b": np.array([2.0, 0, 16]),
    "kind": np.array(["x", "y", "z"]),
    "L2 size": np.array([3.0, 2, 1]),
    "fused": np.array(["True", "FALSE", "true"]),
    "gating": np.array(["TRUE", "auto", "false"]),
    "yield": np.array([0.5, 0.9, 1]),
    "time_\N{MICRO SIGN}s": np.array([1.0, 2, 3]),
}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a * b <= 64", [1, 1, 0]),
        ("2 <= a < 8", [0, 1, 0]),
        ("b % a == 0 and not b == 0", [1, 0, 1]),
        ("a / b < 1", [1, 0, 1]),
        ("-a ** 2 > -20", [1, 1, 0]),
        ("kind == 'y' or max(a, b, 3) > 10", [0, 1, 1]),
        ('kind not in ["x", "`y`"]', [0, 1, 1]),
        ("`L2 size` * 0.1 <= 0.3", [1, 1, 1]),
        ("log2(a) in (0, 3)", [1, 0, 1]),
        ("fused", [1, 0, 1]),
        ("fused == false", [0, 1, 0]),
        ("gating != 'auto'", [1, 0, 1]),
        ("gating == true", [1, 0, 0]),
        ("gating in ['false', 'auto']", [0, 1, 1]),
        ("yield >= 0.9 and time_\N{MICRO SIGN}s < 3", [0, 1, 0]),
        ("a < 9 ** 9 ** 9 ** 9", [1, 1, 1]),
    ],
)
def test_expression_evaluates_to_expected_mask(text, expected):
    assert Constraint(text).evaluate_values(VALUES).tolist() == list(map(bool, expected))
    designs = [{name: column[row].item() for name, column in VALUES.items()} for row in range(3)]
    assert [Constraint(text).evaluate_values(design) for design in designs] == expected


@pytest.mark.parametrize(
    "text",
    [
        "open('made', 'w') == 1",
        "a.real > 0",
        "[x for x in a] == 1",
        "(lambda: 1)() == 1",
        "a ^ 2 < 4",
        "a = 4",
        "a * b",
        "",
        "kind < 3",
        "kind * 9 == 'x'",
        "-" * 3000 + "a > 0",
        "(" * 500 + "a" + ")" * 500,
        "a < " + "9" * 400,
    ],
)
def test_invalid_expression_is_rejected(text):
    with pytest.raises(InputError, match="the constraint"):
        Constraint(text).evaluate_values(VALUES)


TOKENS = [
    *"ab+-*/%<>()[],`'.#\n\0",
    "kind",
    "==",
    "**",
    "in",
    "not",
    "or",
    "min(",
    "1",
    "1e999",
    "'x'",
]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(TOKENS), max_size=7).map(" ".join))
def test_any_text_gives_booleans_or_a_clean_error(text):
    with contextlib.suppress(InputError):
        constraint = Constraint(text)
        assert (
            constraint.evaluate_values(dict.fromkeys(constraint.names, 1.0) | VALUES).dtype == bool
        )


@pytest.mark.parametrize(
    "text",
    ["a <= 5", "3 < a < b", "a < 2 or b > 9", "not (a > 2 and b < 9)", "a * b < 9 and a > 2"],
)
def test_the_inequalities_hold_where_the_condition_does(text):
    constraint = Constraint(text)
    values = dict(zip("ab", np.random.default_rng(0).uniform(0, 12, (2, 200)), strict=True))
    is_satisfied = np.all(
        [left <= right for left, right in constraint.compute_inequalities(values)], axis=0
    )
    assert 0 < is_satisfied.sum() < 200
    assert is_satisfied.tolist() == constraint.evaluate_values(values).tolist()
