"""The stated limits of `explore` and `surrogate`, and outputs that cannot be finished."""

import json

import pytest

from tests import resource_limits

ECHO = """command = ["echo", '{"cost": {n}}']"""
COLUMNS = "runs.csv --params n --low fast --high slow"
STUDY = f"surrogate study {COLUMNS} --layers 1 --neurons 1 --high-percent 30 --workers 1"


def format_study(top="minimize = ['cost']", parameters="", high=ECHO, budget=1):
    return f"{top}\n[parameters]\nn = [1, 2]\n{parameters}\n[high]\nbudget = {budget}\n{high}\n"


def create_names(count):
    return [f"w{index}" for index in range(count)]


def format_constrained_study(text, parameters=""):
    return format_study(f"minimize = ['cost']\nconstraints = ['{text}']", parameters)


def format_script_study(script):
    return format_study(high=f"command = {json.dumps(['sh', '-c', script])}")


STUDIES = {
    "1 to 10 metrics": format_study(f"minimize = {create_names(11)}"),
    "the limit is 200": format_study(
        parameters="\n".join(f"{name} = [1, 2]" for name in create_names(200))
    ),
    "a has 1,001 of": format_study(parameters=f"a = {create_names(1001)}"),
    "6,000 categories": format_study(
        parameters="\n".join(f"{name} = {create_names(1000)}" for name in "abcdef")
    ),
    "equal to 1000000": format_study(budget=1_000_001),
    "equal to 4096": format_study("minimize = ['cost']\nworkers = 4097"),
    "longer than 4000": format_constrained_study("n + " * 10**5 + "n > 0"),
    "more than 150 deep": format_constrained_study("n + " * 151 + "n > 0"),
    "among 1,000,000 drawn": format_constrained_study("x == 7", "x = {min = 0, max = 1e12}"),
    "beyond ±1e+100": f"minimize = ['cost']\ncandidates = 'huge.csv'\n[high]\nbudget = 1\n{ECHO}",
}
BUDGETS = {"study": format_study(), "longer": format_study(budget=2)}
OUTPUTS = {
    "long": format_script_study("""printf '{"cost": 1,%2000000s"a": 1}' ''"""),
    "deep": format_script_study("printf '%500000s' '' | tr ' ' '['"),
}
LIMITS = {
    **{f"explore {number}.toml --out new.csv": cause for number, cause in enumerate(STUDIES)},
    "surrogate fit wide.csv --params a,b --high slow --out new.model": "limit is 1,000",
    f"surrogate fit {COLUMNS} --layers 21 --out new.model": "1 to 20 layers",
    f"surrogate fit {COLUMNS} --neurons 501 --out new.model": "1 to 500 neurons",
    f"{STUDY} --repeats 1000000000": "100,000 trials",
}
SEARCHES = [f"explore {name}.toml --out {name}.csv" for name in OUTPUTS]
WARM_UP = [
    f"surrogate fit {COLUMNS} --out first.model",
    f"{STUDY} --out first.csv",
    "explore study.toml --out results.csv",
]
WRITES = [
    f"surrogate fit {COLUMNS} --out out.model",
    "surrogate predict first.model runs.csv --out predicted.csv",
    f"{STUDY} --out trials.csv",
    "explore longer.toml --out results.csv",
]


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("limits")
    for name, text in (*enumerate(STUDIES.values()), *OUTPUTS.items(), *BUDGETS.items()):
        (directory / f"{name}.toml").write_text(text, encoding="utf-8")
    tables = {
        "runs": ["n,fast,slow", *(f"{n},{n * n},{n * n + n % 3}" for n in range(1, 13))],
        "wide": ["a,b,slow", *(f"{name},{name},1" for name in create_names(501))],
        "huge": ["n", "1", "-1e308"],
    }
    for name, lines in tables.items():
        (directory / f"{name}.csv").write_text("\n".join(lines))
    resource_limits.write_earlier_outputs(directory, WRITES[:3])
    return directory


@pytest.fixture(scope="module")
def outcomes(directory):
    too_large = *LIMITS, *SEARCHES
    return resource_limits.run_with_limits(
        directory, warm_up=WARM_UP, too_large=too_large, writes=WRITES
    )


@pytest.mark.parametrize("command", LIMITS)
def test_a_limit_is_refused_under_a_memory_cap(outcomes, directory, command):
    resource_limits.assert_refused(outcomes[command], LIMITS[command])
    assert not list(directory.glob("new*"))


@pytest.mark.parametrize("command", SEARCHES)
def test_an_output_too_long_or_too_deep_fails_its_run(outcomes, command):
    assert outcomes[command].exit_code == 3
    assert "no JSON object of at most 1 MB" in outcomes[command].stdout + outcomes[command].stderr


@pytest.mark.parametrize("command", WRITES[:3])
def test_a_full_disk_or_an_interrupt_damages_no_earlier_output(directory, outcomes, command):
    resource_limits.assert_survives_full_disk(directory, command, outcomes[command])
    resource_limits.assert_survives_interrupt(directory, command)


def test_a_search_that_met_a_full_disk_keeps_its_results_and_goes_on(
    cli, directory, outcomes, monkeypatch
):
    resource_limits.assert_refused(outcomes[WRITES[3]], "cannot be written")
    monkeypatch.chdir(directory)
    header, first = (directory / "results.csv").read_text().splitlines()
    assert cli(*WRITES[3].split()).exit_code == 0
    lines = (directory / "results.csv").read_text().splitlines()
    assert (lines[0], len(lines)) == (header, 3)
    assert first.split(",")[0] in [line.split(",")[0] for line in lines]
