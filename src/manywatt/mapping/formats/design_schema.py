"""The keys of `design.json`, and a parser that turns its long lists into columns in batches."""

import math
from collections.abc import Callable, Iterator, Mapping
from itertools import batched
from typing import Annotated, Any, NotRequired, TypedDict

import msgspec
import numpy as np
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from manywatt.chip import Chip
from manywatt.errors import InputError
from manywatt.mapping.evaluation.energy import Energy
from manywatt.mapping.model.problem import Dvfs, Network

Columns = dict[str, np.ndarray]
_Index = Annotated[int, Field(gt=-(2**31), lt=2**31)]
_ROWS_PER_BATCH = 1024


class Header(BaseModel):
    """All keys but the long lists. A null `deadline_s` is no limit on the makespan."""

    model_config = ConfigDict(allow_inf_nan=False, defer_build=True)

    method: str = "unknown"
    energy_j: float
    energy: Energy
    makespan_s: float
    deadline_s: float | None = Field(gt=0)
    meets_deadline: bool
    noc: Network
    dvfs: Dvfs = "task"
    period_s: float | None = Field(default=None, gt=0)
    required_period_s: float | None = Field(default=None, gt=0)
    lower_bound_j: float | None = Field(default=None, ge=0)
    timing_yield: float | None = Field(default=None, ge=0, le=1)
    peak_temperature_k: float | None = Field(default=None, gt=0)
    thermal_runaway: bool = False
    package: dict[str, Any] | None = None
    notes: tuple[str, ...] = ()
    chip: Chip = Chip()


class MeshCoreRow(TypedDict):
    x: _Index
    y: _Index
    z: _Index
    voltage: float
    frequency: float
    threshold_v: float


class ClusterCoreRow(TypedDict):
    cluster: str
    index: _Index


class TaskRow(TypedDict):
    name: str
    core: _Index
    start_s: float
    finish_s: float
    work_cycles: float
    turn: NotRequired[_Index]
    operating_point: NotRequired[_Index]
    release_s: NotRequired[float]
    deadline_s: NotRequired[float]
    soft_deadline_s: NotRequired[float]


class EdgeRow(TypedDict):
    source: str
    target: str
    bytes: float
    delay: NotRequired[Annotated[int, Field(ge=0, lt=2**31)]]


class ProfileRow(TypedDict):
    task: str
    core_type: str
    operating_point: NotRequired[str]
    cycles: NotRequired[float]
    time_s: NotRequired[float]
    frequency_hz: NotRequired[float]
    power_w: NotRequired[float]


class MessageRow(TypedDict):
    edge: _Index
    route: NotRequired[list[tuple[_Index, _Index, _Index]]]
    link_start_s: list[float]
    arrival_s: float


class DesignDocument:
    """The members of a JSON object, still unparsed: Python objects take ten times the memory."""

    def __init__(self, members: Mapping[str, msgspec.Raw], source: str) -> None:
        self._members, self._source = members, source

    def has_rows(self, key: str) -> bool:
        return key in self._members and self._members[key] != msgspec.Raw(b"null")

    def read_columns(
        self, key: str, row_type: Any, convert: Callable[[list[Any]], Columns]
    ) -> Columns:
        """Validate the list `key` as rows of `row_type`, and concatenate `convert`'s columns."""
        batches = [convert([]), *map(convert, self._parse_batches(key, row_type))]
        return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}

    def _parse_batches(self, key: str, row_type: Any) -> Iterator[list[Any]]:
        if key not in self._members:
            raise InputError(f"{self._source}: {key} is missing.")
        try:
            rows = msgspec.json.decode(self._members[key], type=list[msgspec.Raw])
        except msgspec.ValidationError as error:
            raise InputError(f"{self._source}: {key} must be a list.") from error
        adapter = TypeAdapter(list[row_type], config=ConfigDict(allow_inf_nan=False))
        for batch_index, batch in enumerate(batched(rows, _ROWS_PER_BATCH, strict=False)):
            try:
                yield adapter.validate_json(b"[" + b",".join(batch) + b"]")
            except ValidationError as error:
                first_error = error.errors()[0]
                index, *fields = first_error["loc"] or (0,)
                location = f"{key}[{batch_index * _ROWS_PER_BATCH + int(index)}]"
                location += "".join(f".{field}" for field in fields)
                description = (
                    "missing"
                    if first_error["type"] == "missing"
                    else f"{first_error['input']!r:.40}: {first_error['msg']}"
                )
                raise InputError(f"{self._source}: {location} is {description}.") from error


def select_columns(**defaults: object) -> Callable[[list[Any]], Columns]:
    """A converter for `read_columns`. Each default's type is that of its column."""
    dtypes = {int: np.int32, float: np.float64, str: object}
    return lambda rows: {
        key: np.array([row.get(key, default) for row in rows], dtypes[type(default)])
        for key, default in defaults.items()
    }


TASK_COLUMNS = select_columns(
    name="", core=0, start_s=0.0, finish_s=0.0, work_cycles=0.0, turn=0, operating_point=-1,
    release_s=0.0, deadline_s=math.inf, soft_deadline_s=math.inf,
)  # fmt: skip
PROFILE_NUMBERS = ("cycles", "time_s", "frequency_hz", "power_w")
PROFILE_COLUMNS = select_columns(
    task="", core_type="", operating_point="", **dict.fromkeys(PROFILE_NUMBERS, math.nan)
)
