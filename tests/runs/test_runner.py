import os
import signal
import subprocess
import sys
import threading

import pytest

from manywatt.errors import InputError, ManywattError
from manywatt.runs import Journal, Runner, run_jobs
from tests.commands import wait_until

psutil = pytest.importorskip("psutil")
posix_only = pytest.mark.skipif(os.name != "posix", reason="uses POSIX signals")

SQUARES = {str(number): number**2 for number in range(30)}

# Jobs from 10 on wait for the file `go`, so that the test decides when the run is interrupted.
STUDY = """
import os, sys, time
from pathlib import Path
from manywatt.runs import Journal, run_jobs

def compute_square(number):
    with open("started", "a") as log:
        print(number, os.getpid(), file=log)
    while number >= 10 and not Path("go").exists():
        time.sleep(0.02)
    return number**2

try:
    with Journal("journal", {}) as journal:
        jobs = {str(number): number for number in range(30)}
        scheduler = sys.argv[1] if sys.argv[1:] else None
        print(run_jobs(compute_square, jobs, journal, workers=2, scheduler=scheduler))
except KeyboardInterrupt:
    sys.exit(130)
"""


def read_started_jobs(directory):
    log = directory / "started"
    lines = log.read_text().splitlines() if log.exists() else []
    return [tuple(map(int, line.split())) for line in lines]


def find_blocked_workers(directory):
    return {pid for number, pid in read_started_jobs(directory) if number >= 10}


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.fixture
def start_python(tmp_path):
    processes = []
    (tmp_path / "study.py").write_text(STUDY)

    def start_process(*arguments):
        processes.append(
            subprocess.Popen(
                [sys.executable, *arguments],
                cwd=tmp_path,
                text=True,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=True,
                # A shell that runs the tests in the background makes them ignore Ctrl-C.
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
            )
        )
        return processes[-1]

    yield start_process
    for process in processes:
        process.kill()
        process.communicate()


@pytest.mark.parametrize("options", [{"workers": 1}, {"workers": 3, "threads": True}])
def test_only_missing_jobs_run_and_results_keep_their_order(options):
    journal = Journal(None, {})
    journal.record("b", "kept")
    steps = []
    results = run_jobs(
        abs,
        {"c": -3, "b": -2, "a": -1},
        journal,
        progress=lambda *s: steps.append(s[1:]),
        **options,
    )
    assert list(results.items()) == [("c", 3), ("b", "kept"), ("a", 1)]
    assert steps == [(1, 3), (2, 3), (3, 3)]


def test_a_job_that_raises_is_not_recorded():
    journal = Journal(None, {})
    with pytest.raises(ValueError, match="invalid literal"):
        run_jobs(int, {"good": "1", "bad": "x"}, journal, workers=1)
    assert journal.results == {"good": 1}


def test_a_result_is_saved_before_it_is_collected(tmp_path):
    release = threading.Event()
    with Journal(tmp_path / "j", {}) as journal, Runner(journal, workers=2, threads=True) as runner:
        runner.submit("slow", release.wait, 120)
        runner.submit("quick", abs, -4)
        wait_until(lambda: b"quick" in journal.path.read_bytes())
        assert runner.next_result() == ("quick", 4)
        assert runner.running == {"slow"}
        release.set()
        assert runner.next_result() == ("slow", True)


def test_a_crashed_worker_is_a_message():
    with pytest.raises(ManywattError, match="worker was lost"):
        run_jobs(os._exit, {"a": 1}, Journal(None, {}), workers=2)


@posix_only
@pytest.mark.parametrize("stop", ["kill", "ctrl-c"])
def test_an_interrupted_run_resumes_without_repeating_a_job(tmp_path, start_python, stop):
    study = start_python("study.py")
    wait_until(lambda: len(find_blocked_workers(tmp_path)) == 2)
    wait_until(lambda: (tmp_path / "journal").read_text().count("\n") == 11)
    with pytest.raises(InputError, match="another process"):
        Journal(tmp_path / "journal", {})
    if stop == "kill":
        study.kill()
    else:
        os.killpg(study.pid, signal.SIGINT)
        assert (study.communicate()[1], study.returncode) == ("", 130)
    wait_until(lambda: all(map(has_ended, find_blocked_workers(tmp_path))))

    started = []
    with Journal(tmp_path / "journal", {}) as journal:
        jobs = {key: int(key) for key in SQUARES}
        results = run_jobs(
            lambda number: started.append(number) or number**2, jobs, journal, workers=1
        )
    assert (results, started) == (SQUARES, list(range(10, 30)))


@posix_only
def test_losing_one_of_two_dask_workers_changes_no_result(tmp_path, start_python):
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "protocol": "tcp://", "scheduler_port": 0}
    with distributed.LocalCluster(
        n_workers=0,
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        **local,
    ) as cluster:
        options = ["--host=127.0.0.1", "--nthreads=1", "--no-nanny", "--no-dashboard"]
        options += ["--dashboard-address=127.0.0.1:0", f"--local-directory={tmp_path}"]
        command = ["-m", "distributed.cli.dask_worker", cluster.scheduler_address, *options]
        workers = [start_python(*command) for _ in range(2)]
        wait_until(lambda: len(cluster.scheduler.workers) == 2)
        study = start_python("study.py", cluster.scheduler_address)
        wait_until(lambda: find_blocked_workers(tmp_path) == {worker.pid for worker in workers})
        workers[0].kill()
        workers[0].wait()
        (tmp_path / "go").touch()
        assert study.communicate()[0] == f"{SQUARES}\n"
    assert len(read_started_jobs(tmp_path)) > len(SQUARES), "the lost worker's job ran again"


@pytest.mark.parametrize(
    ("lost", "cause"), [("workers", "no workers left"), ("scheduler", "scheduler at .* was lost")]
)
def test_a_lost_cluster_is_a_message(lost, cause, tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    with (
        distributed.LocalCluster(
            n_workers=1,
            processes=False,
            host="127.0.0.1",
            protocol="tcp://",
            scheduler_port=0,
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            local_directory=tmp_path,
        ) as cluster,
        Journal(None, {}) as journal,
        Runner(journal, scheduler=cluster.scheduler_address, worker_timeout_s=0) as runner,
    ):
        runner.submit("first", abs, -1)
        assert (runner.next_result(), runner.capacity > 0) == (("first", 1), True)
        cluster.scale(0)
        wait_until(lambda: not cluster.scheduler.workers)
        runner.submit("second", abs, -2)
        if lost == "scheduler":
            cluster.sync(cluster.scheduler.close)
            # Closing the cluster would otherwise try to reach its scheduler for 30 s.
            timeouts = pytest.importorskip("dask").config.get("distributed.comm.timeouts")
            monkeypatch.setitem(timeouts, "connect", "0.1s")
        with pytest.raises(ManywattError, match=cause):
            runner.next_result()
    assert journal.results == {"first": 1}
