import errno
import math
import shutil
from pathlib import Path

import numpy as np
import pytest

from manywatt.errors import InputError
from manywatt.runs import Journal

SAVED = Path(__file__).parents[1] / "fixtures" / "runs" / "format1.journal"


def test_results_round_trip_exactly(tmp_path):
    costs = np.random.default_rng(0).random((2, 3)).astype(np.float32)
    with Journal(tmp_path / "j", {"sizes": (1, 2)}) as journal:
        recorded = journal.record("a", {"costs": costs, "pair": (np.int64(1), math.inf)})
    with Journal(tmp_path / "j", {"sizes": (1, 2)}) as journal:
        resumed = journal.results["a"]
    for value in (recorded, resumed):
        np.testing.assert_array_equal(value["costs"], costs, strict=True)
        assert value["pair"] == [1, math.inf]


def test_a_journal_cut_at_any_byte_keeps_its_whole_lines(tmp_path):
    path = tmp_path / "j"
    with Journal(path, {}) as journal:
        journal.record("a", 1)
        journal.record("b", 2)
    content = path.read_bytes()
    for size in range(len(content) + 1):
        path.write_bytes(content[:size])
        with Journal(path, {}) as journal:
            journal.record("c", 3)
        with Journal(path, {}) as journal:
            assert list(journal.results) == [*"ab"[: max(content[:size].count(b"\n") - 1, 0)], "c"]


def test_other_settings_are_refused_and_named(tmp_path):
    Journal(tmp_path / "j", {"seed": 0, "count": 5}).close()
    with pytest.raises(InputError, match="started with seed = 0, not 1"):
        Journal(tmp_path / "j", {"count": 5, "seed": 1})
    Journal(tmp_path / "j", {"count": 5, "seed": 0}).close()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"a,b\n1,2", "not a Manywatt journal"),
        (b"\xff\x00", "not a Manywatt journal"),
        (b'{"kind":"manywatt journal","format":2}\n', "later release"),
        (b'{"kind":"manywatt journal","format":1,"settings":{}}\n[]\n', "line 2: damaged"),
    ],
)
def test_a_file_that_cannot_be_resumed_is_left_alone(tmp_path, content, cause):
    (tmp_path / "j").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        Journal(tmp_path / "j", {})
    assert (tmp_path / "j").read_bytes() == content


def test_format_1_still_opens(tmp_path):
    with Journal(shutil.copy(SAVED, tmp_path), {"seed": 7}) as journal:
        assert journal.results["first"]["costs"].tolist() == [1.5, 2.5]
        assert math.isnan(journal.results["second"])


@pytest.mark.parametrize("code", [errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP])
def test_a_file_system_without_locks_is_named(code, tmp_path, monkeypatch):
    def refuse_lock(*_):
        raise OSError(code, "not available")

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", refuse_lock)
    with pytest.raises(InputError, match="file system does not support locks"):
        Journal(tmp_path / "j", {})
