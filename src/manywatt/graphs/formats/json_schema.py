"""The base of the JSON formats' schemas, and a parser that takes their long lists in batches."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import batched
from typing import Annotated, Self

import msgspec
from pydantic import BaseModel, ConfigDict, FailFast, Field, TypeAdapter, ValidationError
from pydantic.alias_generators import to_camel

from manywatt.errors import InputError
from manywatt.files.documents import build_unique_dict, parse_json, to_json
from manywatt.files.settings import validate_settings

type Items[Item] = Annotated[list[Item], FailFast()]
Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]

_ROWS_PER_BATCH = 1024


class Record(BaseModel):
    """The base model of a third-party JSON object. Unknown keys are ignored."""

    model_config = ConfigDict(
        alias_generator=to_camel, populate_by_name=True, coerce_numbers_to_str=True
    )


class _Key:
    """A member's name that is hashed by identity, so that a repeated one is not lost."""

    def __init__(self, name: str) -> None:
        self.name = name


@dataclass(frozen=True)
class JsonValue:
    """A value that is still text: as Python objects, a document takes ten times the memory."""

    raw: msgspec.Raw
    source: str
    location: str = ""

    @classmethod
    def from_text(cls, text: str, source: str) -> Self:
        try:
            return cls(msgspec.json.decode(text, type=msgspec.Raw), source)
        except msgspec.DecodeError, RecursionError:
            # `parse_json` names the line of an error. It accepts NaN, which becomes null.
            return cls(msgspec.Raw(to_json(parse_json(text, source=source)).encode()), source)

    @cached_property
    def members(self) -> dict[str, JsonValue]:
        """The members of an object that are not null."""
        try:
            raws = msgspec.json.decode(
                self.raw, type=dict[_Key, msgspec.Raw], dec_hook=lambda _, name: _Key(name)
            )
        except msgspec.ValidationError as error:
            raise self._create_error("must be an object") from error
        try:
            members = build_unique_dict([(key.name, raw) for key, raw in raws.items()])
        except ValueError as error:
            raise InputError(f"{self.source}: not valid JSON: {error}.") from error
        return {
            name: JsonValue(raw, self.source, f"{self.location}.{name}".removeprefix("."))
            for name, raw in members.items()
            if raw != msgspec.Raw(b"null")
        }

    def get_member(self, name: str) -> JsonValue:
        if name not in self.members:
            location = f"{self.location}.{name}".removeprefix(".")
            raise InputError(f"{self.source}: {location} is missing.")
        return self.members[name]

    def iterate_batches[Row: Record](self, row_type: type[Row]) -> Iterator[list[Row]]:
        """Validate this list as rows of `row_type`, and yield them in batches."""
        try:
            raws = msgspec.json.decode(self.raw, type=list[msgspec.Raw])
        except msgspec.ValidationError as error:
            raise self._create_error("must be a list") from error
        adapter = TypeAdapter(list[row_type])  # type: ignore[valid-type]
        for batch_index, batch in enumerate(batched(raws, _ROWS_PER_BATCH, strict=False)):
            rows = parse_json(f"[{b','.join(batch).decode()}]", source=self.source)
            try:
                yield adapter.validate_python(rows)
            except ValidationError:
                for index, row in enumerate(rows, batch_index * _ROWS_PER_BATCH):
                    location = f"{self.location}[{index}]"
                    validate_settings(row, row_type, source=self.source, location=location)
                raise

    def iterate_rows[Row: Record](self, row_type: type[Row]) -> Iterator[Row]:
        for batch in self.iterate_batches(row_type):
            yield from batch

    def _create_error(self, cause: str) -> InputError:
        return InputError(f"{self.source}: {self.location or 'the content'} {cause}.")
