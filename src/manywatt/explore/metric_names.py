"""Checks that stop a search whose slow simulator does not report a required metric."""

import difflib
from collections.abc import Collection

from manywatt.errors import InputError
from manywatt.explore.criteria import Criteria
from manywatt.explore.outcomes import Outcome

MAX_INCOMPLETE_RUNS = 5


def check_declared_names(criteria: Criteria, declared: Collection[str]) -> None:
    """Raise `InputError` if a required metric is a misspelling of one of the `declared` rules.

    Any other undeclared metric may still be in the simulator's last line.
    """
    for name in _list_absent_metrics(criteria, declared):
        if similar_name := _find_similar_name(name, set(declared) - set(criteria.metrics)):
            raise InputError(
                f"the study uses {name!r}, but high.metrics has no rule for it. "
                f"Did you mean {similar_name!r}? If not, add a rule."
            )


def check_reported_names(criteria: Criteria, outcomes: list[Outcome], source: str) -> None:
    """Raise `InputError` if `outcomes` lack a required metric but have a similar name."""
    outcomes = [outcome for outcome in outcomes if outcome.metrics]
    reported = {*(*outcome.metrics, *outcome.unusable) for outcome in outcomes}
    # A result without any objective, such as {"valid": false}, validly omits other metrics.
    known = reported if reported.isdisjoint(criteria.signs) else reported | criteria.parameters
    for name in _list_absent_metrics(criteria, reported):
        if similar_name := _find_similar_name(name, known - set(criteria.metrics)):
            raise InputError(
                f"{source}: the study uses {name!r}, but the slow simulator reports no such "
                f"metric. Did you mean {similar_name!r}? The finished runs are kept."
            )


def check_incomplete_runs(
    criteria: Criteria, outcomes: list[Outcome], new_count: int, source: str
) -> None:
    """Raise `InputError` if no outcome has a required metric, though several have an objective.

    Only the last `new_count` of `outcomes` count towards the limit, so a search can be resumed.
    """
    incomplete = [
        outcome
        for outcome in outcomes[len(outcomes) - new_count :]
        if not outcome.metrics.keys().isdisjoint(criteria.signs)
    ]
    reported = {*outcome.metrics for outcome in outcomes}
    absent = _list_absent_metrics(criteria, reported)
    if absent and len(incomplete) >= MAX_INCOMPLETE_RUNS:
        cause = f" ({incomplete[-1].detail})" if incomplete[-1].detail else ""
        raise InputError(
            f"{source}: no slow run has given a value for {absent[0]!r}{cause}. The simulator "
            f"reports {', '.join(sorted(reported)):.300}. The finished runs are kept: correct the "
            "study, or run it again to continue."
        )


def _list_absent_metrics(criteria: Criteria, present: Collection[str]) -> list[str]:
    return [
        name for name in criteria.metrics if name not in present and name not in criteria.parameters
    ]


def _find_similar_name(name: str, candidates: set[str]) -> str | None:
    """Return the one of `candidates` that is a close match or an anagram of `name`, if any."""
    spellings = {candidate.lower(): candidate for candidate in sorted(candidates)}
    matches = difflib.get_close_matches(name.lower(), spellings, n=1, cutoff=0.8)
    matches += [spelling for spelling in spellings if sorted(spelling) == sorted(name.lower())]
    return spellings[matches[0]] if matches else None
