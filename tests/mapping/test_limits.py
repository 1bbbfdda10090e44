"""The limits that docs/formats/mapping.md states, and outputs that cannot be finished."""

import os

import pytest

from manywatt.graphs import samepred, write_graph
from tests import resource_limits

WARM_UP = [
    "map app.stg --method sweep --dies 2 --report first.html",
    "sweep app.stg --out first.csv",
]
CHIPS = {
    "[mesh]\ncolumns = 1025": "1024",
    "[mesh]\nrows = 1000000000": "1024",
    "[mesh]\nlayers = 65": "64",
    "[mesh]\ncolumns = 1024\nrows = 1024\nlayers = 64": "1,048,576",
    f"[levels]\nvoltages = {[1.4 + step / 1000 for step in range(129)]}": "128",
    "[variation]\nrange = 1e6": "equal to 4",
}
LIMITS = {
    "check huge.json": "larger than the limit of 8192 MB",
    "check deep.json": "nested too deeply",
    "map app.stg --effort 1001": "at most 1000",
    "map app.stg --dies 1000000000": "to 1,000,000",
    "map app.stg --deadline 1e31": "to 1e+30 s",
    "sweep app.stg --deadline 1e-31": "from 1e-30",
    "pareto app.stg --points 1000000000": "to 200",
    "pareto app.stg --effort 1e9": "at most 1000",
    **{f"map app.stg --chip {number}.toml": cause for number, cause in enumerate(CHIPS.values())},
}
WRITES = [
    f"{command} {option} {name}"
    for command, table in (
        ("map app.stg --method sweep --dies 0 --workers 1", "out.json"),
        ("sweep app.stg --workers 1", "out.csv"),
        ("pareto app.stg --method sweep --points 2 --workers 1", "out.csv"),
    )
    for option, name in (("--out", table), ("--report", "out.html"))
]


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("limits")
    write_graph(samepred(5, 1, seed=1), directory / "app.stg")
    (directory / "deep.json").write_text("[" * 1_000_000)
    (directory / "huge.json").touch()
    os.truncate(directory / "huge.json", 2**33 + 1)
    for number, text in enumerate(CHIPS):
        (directory / f"{number}.toml").write_text(text)
    resource_limits.write_earlier_outputs(directory, WRITES)
    yield directory
    (directory / "huge.json").unlink()


@pytest.fixture(scope="module")
def outcomes(directory):
    return resource_limits.run_with_limits(
        directory, warm_up=WARM_UP, too_large=LIMITS, writes=WRITES
    )


@pytest.mark.parametrize("command", LIMITS)
def test_a_limit_is_refused_under_a_memory_cap(outcomes, command):
    resource_limits.assert_refused(outcomes[command], LIMITS[command])


@pytest.mark.parametrize("command", WRITES)
def test_a_full_disk_damages_no_earlier_output(directory, outcomes, command):
    resource_limits.assert_survives_full_disk(directory, command, outcomes[command])


@pytest.mark.parametrize("command", [command for command in WRITES if "--out" in command])
def test_an_interrupt_damages_no_earlier_output(directory, command):
    resource_limits.assert_survives_interrupt(directory, command)
