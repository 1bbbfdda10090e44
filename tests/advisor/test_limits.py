"""The stated limits of `advisor` and `dataset`, and outputs that cannot be finished."""

import os

import pytest

from tests import resource_limits
from tests.advisor.tables import generate_tables
from tests.advisor.test_aslib import write_scenario

TABLES = "--features F.csv --costs C.csv --model top-n"
WARM_UP = [f"advisor train {TABLES} --out m", f"advisor evaluate {TABLES} --report first.html"]
LIMITS = {
    "advisor train --features F.csv --costs wide.csv --out new": "2 to 5,000 configurations",
    "advisor train --features F.csv --costs good.csv --out new": "-1e100 or less",
    "advisor train --features F.csv --costs one.csv --out new": "at least 2 instances",
    "advisor evaluate many": "2 to 5,000 algorithms",
    "advisor evaluate long": "limit of 4 MB",
    "advisor evaluate deep": "not valid YAML",
    "dataset build --out new --applications 1000001": "1000000",
    "dataset build --out new --max-tasks 1000001": "1000000",
}
WRITES = [
    f"advisor train {TABLES} --out out.model",
    "advisor predict m --features F.csv --out out.csv",
    f"advisor evaluate {TABLES} --report out.html",
]


@pytest.fixture(scope="module")
def directory(cli, tmp_path_factory):
    directory = tmp_path_factory.mktemp("limits")
    for name, frame in zip(("F.csv", "C.csv"), generate_tables(20), strict=True):
        frame.write_csv(directory / name)
    names = [f"c{number}" for number in range(5001)]
    (directory / "wide.csv").write_text(f"instance,{','.join(names)}\ni0_0{',1' * len(names)}")
    (directory / "good.csv").write_text("instance,a,b\ni0_0,1,-1e100\ni0_1,1,2")
    (directory / "one.csv").write_text("instance,a,b\ni0_0,1,2")
    for name in "many", "long", "deep":
        (directory / name).mkdir()
    runs = "".join(f"q,1,{name},1,ok\n" for name in names)
    write_scenario(directory / "many", "algorithm_runs.arff", "q,1,a,99,ok\n", runs)
    os.truncate(write_scenario(directory / "long") / "description.txt", 4 * 2**20 + 1)
    write_scenario(directory / "deep", "description.txt", "[cheap]", "[" * 10**6)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory)
        cli(*WARM_UP[0].split())
    resource_limits.write_earlier_outputs(directory, WRITES)
    return directory


@pytest.fixture(scope="module")
def results(directory):
    return resource_limits.run_with_limits(
        directory, warm_up=WARM_UP, too_large=LIMITS, writes=WRITES
    )


@pytest.mark.parametrize("command", LIMITS)
def test_a_limit_is_refused_under_a_memory_cap(results, command):
    resource_limits.assert_refused(results[command], LIMITS[command])


@pytest.mark.parametrize("command", WRITES)
def test_a_full_disk_damages_no_earlier_output(directory, results, command):
    resource_limits.assert_survives_full_disk(directory, command, results[command])


@pytest.mark.parametrize("command", [command for command in WRITES if "--out" in command])
def test_an_interrupt_damages_no_earlier_output(directory, command):
    resource_limits.assert_survives_interrupt(directory, command)
