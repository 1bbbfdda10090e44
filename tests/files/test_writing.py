import os
import stat
import subprocess
import sys
import threading

import pytest

from manywatt.errors import InputError
from manywatt.files.atomic import check_writable, replace_atomically, write_text

posix_only = pytest.mark.skipif(os.name != "posix", reason="uses POSIX files and limits")

# The system's limit on a file's size fails a write half way, as a full disk does.
FULL_DISK = """
import resource
import numpy as np, polars as pl
from manywatt.errors import ManywattError
from manywatt.files import documents, models, npy, tables
from manywatt.runs import Journal

values = np.random.default_rng(0).random(10_000)
journal = Journal("journal", {})
journal.record("before", 1)
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
for write in (
    lambda: tables.write_table(pl.DataFrame(values), "out.csv"),
    lambda: tables.write_table(pl.DataFrame(values), "out.parquet"),
    lambda: documents.write_json(values, "out.json"),
    lambda: npy.write_npy(values, "out.npy"),
    lambda: models.save_model("out.model", "kind", {}, {"values": values}),
    lambda: journal.record("too large", values),
):
    try:
        write()
    except ManywattError as error:
        print(error)
journal.record("after", 2)
journal.close()
print(Journal("journal", {}).results)
"""


@posix_only
def test_a_full_disk_damages_no_earlier_output(tmp_path):
    outputs = [f"out.{suffix}" for suffix in ("csv", "parquet", "json", "npy", "model")]
    for name in outputs:
        (tmp_path / name).write_text("earlier")
    printed = subprocess.check_output([sys.executable, "-c", FULL_DISK], cwd=tmp_path, text=True)
    *errors, journal = printed.splitlines()
    assert [error.split(": ")[:2] for error in errors] == [
        [name, "cannot be written"] for name in [*outputs, "journal"]
    ]
    assert journal == "{'before': 1, 'after': 2}"
    assert {(tmp_path / name).read_text() for name in outputs} == {"earlier"}
    assert {path.name for path in tmp_path.iterdir()} == {*outputs, "journal"}


def test_an_interrupt_leaves_the_earlier_output_and_no_temporary_file(tmp_path):
    def write_and_interrupt():
        with replace_atomically(tmp_path / "out") as temporary_path:
            temporary_path.write_text("half")
            raise KeyboardInterrupt

    write_text(tmp_path / "out", "earlier")
    with pytest.raises(KeyboardInterrupt):
        write_and_interrupt()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


@posix_only
def test_links_and_permissions_are_kept(tmp_path):
    real, link = tmp_path / "real", tmp_path / "link"
    real.touch(mode=0o600)
    link.symlink_to(real)
    write_text(link, "new")
    assert link.is_symlink()
    assert (real.read_text(), stat.S_IMODE(real.stat().st_mode)) == ("new", 0o600)


@posix_only
def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    threading.Thread(target=write_text, args=(pipe, "through"), daemon=True).start()
    assert pipe.read_text() == "through"
    assert pipe.is_fifo()


@pytest.mark.parametrize(("name", "cause"), [(".", "is a directory"), ("no/out", "does not exist")])
def test_an_unwritable_output_is_found_beforehand(tmp_path, name, cause):
    with pytest.raises(InputError, match=cause):
        check_writable(tmp_path / name)
    check_writable(tmp_path / "fine")
    assert not list(tmp_path.iterdir())


@posix_only
def test_a_log_behind_a_descriptor_is_appended_to(tmp_path):
    (tmp_path / "log").write_text("earlier, ")
    with (tmp_path / "log").open("a") as log:
        write_text(f"/dev/fd/{log.fileno()}", "later")
    assert (tmp_path / "log").read_text() == "earlier, later"
