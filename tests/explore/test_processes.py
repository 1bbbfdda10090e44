"""Simulators as real child processes."""

import contextlib
import json
import os
import signal
import subprocess
import sys

import polars as pl
import psutil
import pytest

from tests.commands import wait_until

SIMULATOR = """
import json, os, subprocess, sys, time

def simulate(mode):
    with open("calls", "a") as calls:
        print(mode, file=calls)
    if mode == "hang" or (os.path.exists("stall") and len(open("calls").readlines()) == 4):
        helper = subprocess.Popen(["sh", "-c", "trap '' TERM; sleep 100"])
        with open("draft", "w") as file:
            print(os.getpid(), helper.pid, file=file)
        os.rename("draft", "pids")
        time.sleep(100)
    if mode == "crash":
        sys.exit("out of licences")
    if mode == "signal":
        os.kill(os.getpid(), 9)
    if mode == "garbage":
        os.write(1, b'{"cycles": 1, "area": 1}\\n\\xff\\x00 core dumped')
        os._exit(0)
    print("progress\\n" * 50000)
    return {"cycles": {"nan": float("nan"), "text": "12"}.get(mode, len(mode)), "area": 5}

if __name__ == "__main__":
    print(json.dumps(simulate(sys.argv[1])), end="\\n\\n")
"""
COMMAND = f"command = {json.dumps([sys.executable, '-S', 'simulator.py', '{mode}'])}"


def write_study(directory, modes, high=COMMAND, top=""):
    (directory / "simulator.py").write_text(SIMULATOR)
    (directory / "study.toml").write_text(
        f'minimize = ["cycles", "area"]\n{top}\n[parameters]\nmode = {json.dumps(modes)}\n'
        f"[high]\nbudget = 20\n{high}\n"
    )
    return "explore", directory / "study.toml", "--out", directory / "out.csv"


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def is_idle(pid):
    threads = psutil.Process(pid).threads() if sys.platform == "linux" else ()
    with contextlib.suppress(psutil.NoSuchProcess):
        return all(
            psutil.Process(thread.id).status() == psutil.STATUS_SLEEPING for thread in threads
        )
    return False


def wait_for_stalled_processes(directory):
    pids = list(map(int, (directory / "pids").read_text().split()))
    wait_until(lambda: all(map(has_ended, pids)))


def test_crashes_garbage_nan_and_a_constant_metric(cli, tmp_path):
    valid_modes = ["a", "bb", "ccc", "=1+1", "$(touch made); x"]
    command = write_study(tmp_path, [*valid_modes, "crash", "signal", "garbage", "nan", "text"])
    result = cli(*command, "--json", "--workers", 2, "--report", tmp_path / "page.html")
    assert result.json["front"] == [{"mode": "a", "cycles": 1, "area": 5}]
    assert result.json["statuses"] == {"ok": 5, "failed": 5}
    details = dict(pl.read_csv(tmp_path / "out.csv")["mode", "detail"].rows())
    assert details["crash"] == "exit status 1: out of licences"
    assert details["signal"] == "signal 9"
    assert details["garbage"].startswith("the last line is no JSON object")
    assert details["nan"] == "no finite value for cycles"
    assert details["text"] == "cycles is the text '12', not a number"
    assert "'=1+1" in details
    assert not (tmp_path / "made").exists()
    assert (tmp_path / "page.html").read_text().count("<img") == 2

    assert cli(*command).exit_code == 0
    assert len((tmp_path / "calls").read_text().splitlines()) == 10


@pytest.mark.parametrize("kind", [COMMAND, 'function = "simulator:simulate"'])
def test_a_timeout_ends_the_whole_process_group(kind, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    for doubling in range(1, 10):  # until the simulator gets far enough to start its own child
        directory = tmp_path / str(doubling)
        directory.mkdir()
        command = write_study(directory, ["hang"], f"{kind}\ntimeout_s = {0.2 * 2**doubling}")
        assert cli(*command, "--json").json["statuses"] == {"timeout": 1}
        if (directory / "pids").exists():
            break
    wait_for_stalled_processes(directory)


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGKILL])
def test_a_simulator_can_clean_up_and_its_partial_result_is_not_recorded(number, tmp_path):
    script = """trap 'echo "{}"; touch cleaned; exit 0' TERM; touch started; sleep 100 & wait"""
    command = write_study(tmp_path, [1], f"command = {json.dumps(['sh', '-c', script])}")
    with subprocess.Popen(
        [sys.executable, "-m", "manywatt", *command],
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),
    ) as search:
        wait_until((tmp_path / "started").exists)
        wait_until(lambda: is_idle(search.pid))  # it has told its watchdog of the simulator
        search.send_signal(number)
    wait_until((tmp_path / "cleaned").exists)
    assert (tmp_path / "out.csv.journal").read_text().count("\n") == 1


def test_the_time_budget_ends_a_run_without_recording_it(cli, tmp_path):
    result = cli(*write_study(tmp_path, ["hang"], top="time_budget_s = 0.3"), "--json")
    assert (result.exit_code, result.json["ending"], result.json["slow_runs"]) == (3, "time", 0)


@pytest.mark.parametrize(("ending", "exit_code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_after_ctrl_c_or_a_kill_nothing_is_lost_left_running_or_run_again(
    ending, exit_code, cli, tmp_path
):
    command = write_study(tmp_path, ["a" * length for length in range(1, 7)])
    (tmp_path / "stall").touch()
    with subprocess.Popen(
        [sys.executable, "-m", "manywatt", *command],
        stderr=subprocess.PIPE,
        start_new_session=True,
        # A test run in the background inherits a SIGINT that is ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as search:
        try:
            wait_until((tmp_path / "pids").exists)
            assert "another process" in cli(*command).stderr
        finally:
            os.killpg(search.pid, ending)
        assert b"Traceback" not in search.communicate()[1]
    assert search.returncode == exit_code
    wait_for_stalled_processes(tmp_path)
    finished = (tmp_path / "calls").read_text().split()[:3]
    assert pl.read_csv(tmp_path / "out.csv")["mode"].to_list() == finished

    assert cli(*command, "--json").json["statuses"] == {"ok": 6}
    calls = (tmp_path / "calls").read_text().split()
    assert len(calls) == 7
    assert not set(calls[3:]) & set(finished)


def test_candidates_and_a_replayed_table_from_a_spreadsheet(cli, tmp_path):
    (tmp_path / "points.csv").write_text("n;fused\n1;TRUE\n\n2;FALSE\n2;FALSE\n3;TRUE\n")
    (tmp_path / "table.csv").write_text("N,Fused,Cost\n1.0,true,4\n2,false,1\n2,false,2\n")
    (tmp_path / "study.toml").write_text(
        'minimize = ["cost"]\ncandidates = "points.csv"\n[high]\ntable = "table.csv"\nbudget = 9'
    )
    result = cli("explore", tmp_path / "study.toml", "--out", tmp_path / "out.csv", "--json")
    assert result.json["statuses"] == {"ok": 2, "failed": 1}
    assert [(row["n"], row["cost"]) for row in result.json["front"]] == [(2, 1.5)]


def test_a_script_keeps_its_own_braces(cli, tmp_path):
    script = """MODE={mode}; echo ${MODE} | awk '{print}'; echo '{"cycles": {mode}, "area": 1}'"""
    command = write_study(tmp_path, [7], f"command = {json.dumps(['sh', '-c', script])}")
    assert cli(*command, "--json").json["front"] == [{"mode": 7, "cycles": 7, "area": 1}]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("{mode}", "{mod}", "{mod}, but the parameters are mode"),
        ("{mode}", "{mode:>8}", "{mode:>8}, but the parameters are mode"),
        ("{mode}", "run --fast {Mode}", "{Mode}, but the parameters are mode"),
        ("mode =", '"^a$" =', "Rename it"),
        ("[param", "constraints = ['mode != \"A\"']\n[param", "the value is spelt 'a'"),
        ("[parameters]", "constraints = ['l2-kb < 4']\n[parameters]\nl2-kb = [1]", "Write `l2-kb`"),
        (COMMAND, 'command = "./run {mode}"', "list of arguments"),
        (COMMAND, 'command = ["./absent"]', "does not exist"),
        (COMMAND, 'function = "absent:run"', "cannot be imported"),
        (COMMAND, 'function = "math:sqrt"', "must take the parameters by name"),
        (COMMAND, "", "exactly one of"),
        ("budget = 20", "", "give high.budget"),
        ("budget", "budgte", "Did you mean budget"),
        ('["a"]', "[]", "parameters.mode: lists no value"),
        ('["a"]', "[1, 1.0]", "twice"),
        ('["a"]', "[nan]", "is not text"),
        ('["a"]', "{min = 2, max = 1}", "min must be the smaller"),
        ('["a"]', "{min = 0, max = 1, log = true}", "min above 0"),
        ("mode =", "status =", "Rename it"),
        ('["a"]', """{values = [1], active_if = "mode == 1"}""", "cycle: mode -> mode"),
        (
            '["a"]',
            """{values = [1], active_if = "cache == on"}""",
            "'cache', which is no parameter",
        ),
        ("budget = 20", "budget = 1\nmetrics.area = {regex = 'area'}", "one group"),
        ("budget = 20", "budget = 1\nmetrics.area = {file = 'a'}", "exactly one of regex"),
        ("budget = 20", "budget = 1\ntemplates = {'../a' = 'simulator.py'}", "cannot write '../a'"),
        ("budget = 20", "budget = 1\ntemplates = {a = 'absent.in'}", "absent.in"),
        ("[param", "constraints = ['mode == \"b\"']\n[param", "no design meets"),
        ("[param", "constraints = ['mode <']\n[param", "not a condition"),
    ],
)
def test_a_bad_study_is_refused_before_anything_is_written(old, new, cause, cli, tmp_path):
    command = write_study(tmp_path, ["a"])
    command[1].write_text(command[1].read_text().replace(old, new))
    result = cli(*command)
    assert result.exit_code == 2
    assert "study.toml" in result.stderr
    assert cause in result.stderr
    assert {path.name for path in tmp_path.iterdir()} == {"study.toml", "simulator.py"}
