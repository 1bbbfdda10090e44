"""Workflows of jobs that pass files, as DAX and WfFormat describe them."""

from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from manywatt.arrays import Bools, Floats, Ints
from manywatt.graphs.formats.raw_graph import UNKNOWN_SIZE, RawGraph
from manywatt.graphs.formats.units import SECOND, get_work_scale
from manywatt.graphs.formats.values import TaskIndex, parse_amounts
from manywatt.graphs.limits import check_size
from manywatt.graphs.options import ReadOptions
from manywatt.graphs.paths import enumerate_ranges


@dataclass
class FileUses:
    """The files that jobs read, or those that they write, by column."""

    jobs: array[int] = field(default_factory=lambda: array("q"))
    files: array[int] = field(default_factory=lambda: array("q"))
    """64-bit hashes of the names. A million files have a collision with probability 3e-8."""
    sizes: array[float] = field(default_factory=lambda: array("d"))

    def add_use(self, job: int, file: str, size: float) -> None:
        self.jobs.append(job)
        self.files.append(hash(file))
        self.sizes.append(size)

    def set_sizes(self, sizes: Iterable[tuple[str, float]]) -> None:
        """Set the size of each use from pairs of a file and its size. Of two, the last applies."""
        pairs = np.fromiter(((hash(file), size) for file, size in sizes), "i8, f8")
        if len(pairs):
            # Both sides are sorted, because a random search misses the CPU cache.
            pairs, files = pairs[np.argsort(pairs["f0"], kind="stable")], np.array(self.files)
            order = np.argsort(files)
            matches = pairs[np.searchsorted(pairs["f0"], files[order], side="right") - 1]
            is_listed = matches["f0"] == files[order]
            np.frombuffer(self.sizes)[order[is_listed]] = matches["f1"][is_listed]


@dataclass
class Workflow:
    names: list[str] = field(default_factory=list)
    runtimes: list[Any] = field(default_factory=list)
    """In seconds, as the file has them; None where it has none."""
    parents: list[str] = field(default_factory=list)
    children: list[str] = field(default_factory=list)
    inputs: FileUses = field(default_factory=FileUses)
    outputs: FileUses = field(default_factory=FileUses)

    def add_job(self, name: str, runtime: Any) -> None:
        self.names.append(name)
        self.runtimes.append(runtime)

    def add_dependency(self, parent: str, child: str) -> None:
        self.parents.append(parent)
        self.children.append(child)

    def add_neighbours(self, name: str, parents: Sequence[str], children: Sequence[str]) -> None:
        self.parents += [*parents, *[name] * len(children)]
        self.children += [*[name] * len(parents), *children]

    def build_raw_graph(self, options: ReadOptions, infers_parents: bool = False) -> RawGraph:
        """An edge for each distinct dependency, with the files that one job writes and one reads.

        With `infers_parents`, a job without parents depends on the first writer of each input.
        """
        job_count, index = len(self.names), TaskIndex(self.names)
        children = index.find_indices(self.children).astype(np.int64)
        edges = children * job_count + index.find_indices(self.parents)
        writers, readers, sizes, is_first_writer = self._join_file_uses()
        transfers = readers * job_count + writers
        if infers_parents:
            is_orphan = np.bincount(children, minlength=job_count) == 0
            edges = np.append(
                edges, transfers[is_orphan[readers] & is_first_writer & (writers != readers)]
            )
        edges = np.sort(edges)
        edges = edges[np.diff(edges, prepend=-1) > 0]
        order = np.argsort(transfers, kind="stable")
        transfers, sizes = transfers[order], sizes[order]
        is_on_edge = np.append(edges, -1)[np.searchsorted(edges, transfers)] == transfers
        edge_bytes = np.bincount(
            np.searchsorted(edges, transfers[is_on_edge]), sizes[is_on_edge], len(edges)
        )
        work = None
        if options.profile is None or any(runtime is not None for runtime in self.runtimes):
            work = parse_amounts(
                self.runtimes, lambda job: (f"the runtime of job {self.names[job]}", None)
            )
        return RawGraph(
            names=self.names,
            work=work,
            sources=edges % max(job_count, 1),
            targets=edges // max(job_count, 1),
            sizes=edge_bytes if self.outputs.files else UNKNOWN_SIZE,
            work_scale=get_work_scale(options, SECOND),
        )

    def _join_file_uses(self) -> tuple[Ints, Ints, Floats, Bools]:
        """Each writer and reader of one file, its size, and whether that writer is its first.

        Where the two give different sizes, the writer's applies.
        """
        written, writers, written_sizes = _sort_uses(self.outputs)
        read, readers, read_sizes = _sort_uses(self.inputs)
        first = np.searchsorted(written, read)
        counts = np.searchsorted(written, read, side="right") - first
        check_size(0, counts.sum())
        use, offset = enumerate_ranges(counts)
        sizes = written_sizes[first[use] + offset]
        sizes = np.where(np.isnan(sizes), read_sizes[use], sizes)
        return writers[first[use] + offset], readers[use], sizes, offset == 0


def _sort_uses(uses: FileUses) -> tuple[Ints, Ints, Floats]:
    """The file, job and size of each distinct use, sorted by file and then by job."""
    order = np.argsort(uses.files, kind="stable")
    files, jobs = np.array(uses.files)[order], np.array(uses.jobs)[order]
    is_distinct = np.ones(len(order), bool)
    is_distinct[1:] = (files[1:] != files[:-1]) | (jobs[1:] != jobs[:-1])
    return files[is_distinct], jobs[is_distinct], np.array(uses.sizes)[order[is_distinct]]
