"""The syntax of TGFF: blocks that hold a graph or a table, whose column names are in a comment."""

import re
from array import array
from collections.abc import Iterator
from dataclasses import dataclass, field
from sys import intern

from manywatt.graphs.formats.graph_file import enumerate_lines
from manywatt.graphs.formats.values import ContentError

_COLUMN_NAME = re.compile(r"[^\s(\[]+(?:\s*[(\[][^()\[\]]*[)\]])?")

type Row = tuple[int, list[str]]
"""A line number and the line's tokens."""


@dataclass
class Statements:
    """The TASK or ARC statements of a graph, by column. An arc's name is its source."""

    names: list[str] = field(default_factory=list)
    targets: list[str] = field(default_factory=list)
    types: list[str] = field(default_factory=list)
    lines: array[int] = field(default_factory=lambda: array("i"))


@dataclass
class Block:
    """The content between `@LABEL number {` and `}`."""

    title: str
    line: int
    description: str
    """The comment on the line above."""
    tasks: Statements = field(default_factory=Statements)
    arcs: Statements = field(default_factory=Statements)
    task_attributes: set[str] = field(default_factory=set)
    attributes: dict[str, str] = field(default_factory=dict)
    """A table's own values, such as its price, which precede its rows."""
    columns: list[str] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)
    """A table's rows by type, or a graph's other statements."""

    @property
    def label(self) -> str:
        return self.title.partition(" ")[0]

    @property
    def is_empty(self) -> bool:
        return not (self.tasks.names or self.arcs.names or self.rows)

    @property
    def is_graph(self) -> bool:
        return bool(self.tasks.names or self.arcs.names) or any(
            tokens[0].upper() == "TASK" for _, tokens in self.rows
        )

    def add_statement(self, tokens: list[str], line: int, comment_above: str) -> None:
        keywords = " ".join(tokens[:8:2]).upper()
        if keywords == "ARC FROM TO TYPE" and len(tokens) >= 8:
            statements, name, type_name = self.arcs, tokens[3], tokens[7]
            statements.targets.append(tokens[5])
        elif keywords.startswith("TASK TYPE") and len(tokens) >= 4:
            statements, name, type_name = self.tasks, tokens[1], tokens[3]
            self.task_attributes.update(map(str.lower, tokens[4::2]))
        else:
            self.rows.append((line, tokens))
            if not self.columns and len(names := _COLUMN_NAME.findall(comment_above)) == len(
                tokens
            ):
                self.attributes.update(zip(names, tokens, strict=True))
            return
        statements.names.append(name)
        statements.types.append(intern(type_name))
        statements.lines.append(line)

    def add_comment(self, comment: str) -> None:
        """Take the first comment of a table that starts with `type` as its column names."""
        if self.columns or self.tasks.names or comment.lower().split(maxsplit=1)[:1] != ["type"]:
            return
        if not self.rows or not self.rows[-1][1][0][0].isalpha():
            self.columns, self.rows = _COLUMN_NAME.findall(comment), []


def parse_blocks(text: str) -> Iterator[Block]:
    block, comment_above = None, ""
    for line, content in enumerate_lines(text):
        statement, _, comment = content.partition("#")
        tokens = statement.replace("{", " ").split()
        if not tokens:
            comment_above = comment or comment_above
            if block:
                block.add_comment(comment)
            continue
        if tokens[0].startswith("@"):
            if block and not block.is_empty:
                break
            # A line such as `@HYPERPERIOD 300` opens a block that stays empty.
            block = Block(" ".join(tokens[:2])[1:].upper(), line, comment_above.strip())
        elif block is None:
            if tokens[0].upper() in ("TASK", "ARC"):
                raise ContentError(f"this {tokens[0]} is outside every graph.", line)
        elif tokens == ["}"]:
            yield block
            block = None
        else:
            block.add_statement(tokens, line, comment_above)
        comment_above = ""
    if block and not block.is_empty:
        raise ContentError(
            f"@{block.title} has no closing brace; is the file truncated?", block.line
        )
