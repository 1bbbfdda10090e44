import os
import subprocess
import sys

import numpy as np

from manywatt.compiled import inline, kernel
from manywatt.compiled.vectors import (
    BLOCK_COUNT,
    BLOCK_SIZE,
    LANE_COUNT,
    index_blocks,
    index_range,
    pop_lane,
)

CALLER = """
from callee import get_value
from manywatt.compiled import kernel

@kernel
def call_callee():
    return get_value()

print(call_callee(), sum(call_callee.stats.cache_hits.values()))
"""
CALLEE = "from manywatt.compiled import inline\n@inline\ndef get_value():\n    return {}\n"


def test_a_kernel_is_cached_until_a_callee_in_another_file_changes(tmp_path):
    def run_caller():
        return subprocess.check_output(
            [sys.executable, "caller.py"], cwd=tmp_path, text=True
        ).split()

    (tmp_path / "caller.py").write_text(CALLER)
    (tmp_path / "callee.py").write_text(CALLEE.format(1))
    assert [run_caller(), run_caller()] == [["1", "0"], ["1", "1"]]
    (tmp_path / "callee.py").write_text(CALLEE.format(22))
    assert run_caller() == ["22", "0"]


INDEXER = """
import numpy as np
from manywatt.compiled import kernel

@kernel
def add_ends(values, row):
    return values[0][-1] + values[row, 0]

print(add_ends(np.eye(2) + 1, 1))
add_ends(np.eye(2), -1)
"""


def test_only_a_constant_index_counts_from_the_end(tmp_path):
    (tmp_path / "indexer.py").write_text(INDEXER)
    environment = os.environ | {"NUMBA_BOUNDSCHECK": "1"}
    result = subprocess.run(
        [sys.executable, "indexer.py"],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert result.stdout == "2.0\n"
    assert "IndexError" in result.stderr


KERNELS = """
import sys
import numpy as np
from manywatt.compiled import kernel

@kernel
def create_range(count):
    return np.arange(count)

@kernel
def sum_range(count):
    return create_range(count).sum()

create_range(len(sys.argv))
print(sum(create_range.stats.cache_hits.values()), *map(sum_range, map(int, sys.argv[1:])))
"""


def test_a_new_kernel_can_call_a_cached_one(tmp_path):
    (tmp_path / "kernels.py").write_text(KERNELS)
    outputs = [
        subprocess.check_output([sys.executable, "kernels.py", *counts], cwd=tmp_path, text=True)
        for counts in ([], ["5"])
    ]
    assert outputs == ["0\n", "1 10\n"]


@inline
def combine_elements(integers, singles, doubles, index):
    distance = min(abs(integers[index] - 7), 5) * singles[index]
    return max(distance / doubles[index] + 0.25, doubles[index])


@kernel
def combine_lanes(integers, singles, doubles, starts, results):
    values = combine_elements(integers, singles, doubles, index_blocks(starts))
    lanes = doubles[index_range(3)] < values
    while lanes:
        lane, lanes = pop_lane(lanes)
        results[lane] = values[lane]


def test_vectors_agree_with_numpy():
    rng = np.random.default_rng(0)
    integers, doubles = rng.integers(15, size=40, dtype=np.int32), rng.uniform(0.5, 4, 40)
    singles = rng.integers(-9, 9, 40).astype(np.float32)
    starts, results = rng.integers(40 - BLOCK_SIZE, size=BLOCK_COUNT), np.zeros(LANE_COUNT)
    combine_lanes(integers, singles, doubles, starts, results)
    values = np.maximum(np.minimum(abs(integers - 7), 5) * singles / doubles + 0.25, doubles)
    values = values[np.add.outer(starts, np.arange(BLOCK_SIZE)).ravel()]
    is_selected = doubles[3 : 3 + LANE_COUNT] < values
    assert 0 < is_selected.sum() < LANE_COUNT
    assert results.tolist() == np.where(is_selected, values, 0).tolist()
