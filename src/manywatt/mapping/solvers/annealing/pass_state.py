"""The arrays that the passes of the task annealer read and update."""

from typing import NamedTuple

from manywatt.arrays import Floats, Ints
from manywatt.mapping.model.topology import Topology
from manywatt.mapping.solvers.annealing.adjacency import Adjacency, Precedence
from manywatt.mapping.solvers.annealing.unit_costs import ChipRates

NEARBY_COUNT = 8
RANDOM_BITS = 14


class CorePool(NamedTuple):
    """The cores that tasks may use. `nearby[core]` lists adjacent ones, padded with `core`.

    `max_load` is the busy time above which a core is too hot. It is empty without such a limit.
    """

    topology: Topology
    inverse_speed: Floats
    work_cost: Floats
    static_cost: Floats
    nearby: Ints
    rates: ChipRates
    max_load: Floats


class TaskState(NamedTuple):
    """`start_time` and `end` count from the side at which the task's latest pass began.

    `link` is the previous task on its core in that pass, and so the next one in the next pass.
    `early_end` estimates `end` in the next pass. `penalty` is the cost of a tick of lateness.
    The last entry is a sentinel, which ends each core's list and has infinite work.
    """

    work: Floats
    noise_scale: Floats
    core: Ints
    start_time: Floats
    end: Floats
    early_end: Floats
    link: Ints
    position: Ints
    penalty: Floats


class CoreState(NamedTuple):
    """`elapsed` is the time that a core's visited tasks take, and `remaining` that of the rest.

    `next` is the first of the rest, and `next_remaining` the time of those after it.
    `horizon_cost` is the core's static energy if it is idle throughout.
    """

    elapsed: Floats
    remaining: Floats
    last: Ints
    next: Ints
    next_work: Floats
    next_remaining: Floats
    next_position: Ints
    task_count: Floats
    load: Floats
    mean_load: Floats
    horizon_cost: Floats


class PassWorkspace(NamedTuple):
    """Tables of random numbers, and the first core of each block of a task's candidates."""

    noise: Floats
    random_bits: Ints
    block_starts: Ints


class PassParameters(NamedTuple):
    """A task's penalty is multiplied by `penalty_growth` if it is late, else by `penalty_decay`.

    Tasks are charged `static_weight` times their core's static energy, in proportion to their
    fraction of its mean load plus `load_offset` of the horizon. `load_smoothing` is the weight of
    the latest pass in that mean. `local_count` candidate blocks are near the task's neighbours.
    """

    horizon: float
    temperature: float
    min_penalty: float
    penalty_growth: float
    penalty_decay: float
    static_weight: float
    load_offset: float
    load_smoothing: float
    local_count: int


class PassState(NamedTuple):
    upstream: Precedence
    downstream: Precedence
    communication: Adjacency
    pool: CorePool
    tasks: TaskState
    cores: CoreState
    workspace: PassWorkspace
    parameters: PassParameters
