"""The grammar of DOT (graphviz.org/doc/info/lang.html), down to nodes, edges and attributes."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from itertools import chain, islice, pairwise, product
from typing import NamedTuple, NoReturn

from manywatt.graphs.formats.values import ContentError
from manywatt.graphs.limits import check_size

MAX_NESTING = 100
MAX_ATTRIBUTES = 200

# A comment or string that is never closed takes the rest of the text, so none is scanned twice.
_TOKEN = re.compile(
    r"""(?: \s++ | //.*+ | \#.*+ | /\*(?s:.*?)(?:\*/|\Z) )*+
    ( [][{}=,;:+] | -[->]
    | "(?: [^"\\]++ | \\(?s:.) )*+"?
    | -?[\d.]++[eE][-+]\d++
    | -?[^\s!-\-/:-@[-^`{-~]++
    | <(?: [^<>]++ | <[^<>]*+> )*+>?
    | \S | \Z )""",
    re.VERBOSE,
)
_END = ""
_PUNCTUATION = frozenset([_END, "->", "--", *"!$%&'()*+,-/:;=>?@[\\]^`{|}~"])
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
_ESCAPED = {'"': '"', "\n": ""}

type Attributes = dict[str, str]
type Edge = tuple[str, str, Attributes]


class DotGraph(NamedTuple):
    """Attribute names that differ only in letter case all have the first one's spelling."""

    nodes: dict[str, Attributes]
    edges: list[Edge]
    attributes: Attributes
    subgraphs: list[tuple[Attributes, Iterable[str]]]
    """The attributes and nodes of each subgraph that has attributes, inner ones first."""


def _create_defaults() -> dict[str, Attributes]:
    return {"node": {}, "edge": {}, "graph": {}}


@dataclass
class _Scope:
    """A graph or subgraph: its own defaults, those with the inherited ones, and its nodes."""

    depth: int = 0
    own: dict[str, Attributes] = field(default_factory=_create_defaults)
    defaults: dict[str, Attributes] = field(default_factory=_create_defaults)
    members: dict[str, None] = field(default_factory=dict)
    subgraphs: dict[str, _Scope] = field(default_factory=dict)


def parse_dot(text: str) -> DotGraph:
    """Parse one directed graph."""
    parser, root = _Parser(text), _Scope()
    parser.parse_graph(root)
    edges = list(chain(parser.edges, *parser.edge_products))
    return DotGraph(parser.nodes, edges, root.own["graph"], parser.subgraphs)


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.tokens: list[str] = [*_TOKEN.findall(text), _END]
        self.index = 0
        self.nodes: dict[str, Attributes] = {}
        self.edges: list[Edge] = []
        # The edges between groups are made last, once all of them are known to fit the limit.
        self.edge_products: list[Iterable[Edge]] = []
        self.product_edge_count = 0
        self.strict = False
        self.edge_indices: dict[tuple[str, str, str | None], int] = {}
        self.subgraphs: list[tuple[Attributes, Iterable[str]]] = []
        self.spellings: dict[str, str] = {"key": "key"}

    def parse_graph(self, root: _Scope) -> None:
        self.strict = self._accept_token("strict")
        if self.tokens[self.index].lower() == "graph":
            self._raise_error("the graph is undirected; a task graph needs `digraph` and `->`.")
        self._expect_token("digraph")
        if self.tokens[self.index] != "{":
            self._parse_identifier()
        self._parse_body(root)
        self._accept_token(";")
        if self.tokens[self.index] != _END:
            self._refuse_token("the end of the file, after one graph")

    def _parse_body(self, scope: _Scope) -> None:
        self._expect_token("{")
        while (token := self.tokens[self.index].lower()) != "}":
            if token == ";":
                self.index += 1
            elif token in scope.defaults:
                self.index += 1
                scope.own[token] = self._parse_attributes(scope.own[token])
                scope.defaults[token] = scope.defaults[token] | scope.own[token]
            elif token != _END and self.tokens[self.index + 1] == "=":
                self._parse_assignment(scope.own["graph"])
            else:
                self._parse_statement(scope)
        self.index += 1

    def _parse_statement(self, scope: _Scope) -> None:
        is_subgraph = self.tokens[self.index].lower() in ("{", "subgraph")
        groups = [self._parse_endpoints(scope)]
        while self.tokens[self.index] == "->":
            self.index += 1
            groups.append(self._parse_endpoints(scope))
        explicit = self._parse_attributes({})
        if len(groups) == 1:
            # As in Graphviz, attributes after a lone subgraph have no effect.
            for name in groups[0] if explicit and not is_subgraph else ():
                self.nodes[name].update(explicit)
            return
        key = explicit.pop("key", None)
        attributes = scope.defaults["edge"] | explicit
        for tails, heads in pairwise(groups):
            count = len(tails) * len(heads)
            if count > 1:
                check_size(0, len(self.edges) + self.product_edge_count + count)
            if self.strict or key is not None:
                self._merge_edges(product(tails, heads), key, attributes, explicit)
            elif count == 1:
                [tail], [head] = tails, heads
                self.edges.append((tail, head, attributes))
            else:
                self.edge_products.append(product(tails, heads, [attributes]))
                self.product_edge_count += count

    def _merge_edges(
        self,
        pairs: Iterable[tuple[str, str]],
        key: str | None,
        attributes: Attributes,
        explicit: Attributes,
    ) -> None:
        """Add an edge for each of `pairs`, or update the existing one with `explicit`.

        An edge exists if it has the same endpoints and `key`; a strict graph has no parallel edges.
        """
        for pair in pairs:
            index = self.edge_indices.get((*pair, key))
            if index is not None:
                self.edges[index] = (*pair, self.edges[index][2] | explicit)
            elif not self.strict or (*pair, None) not in self.edge_indices:
                self.edge_indices[*pair, key] = self.edge_indices[*pair, None] = len(self.edges)
                self.edges.append((*pair, attributes))

    def _parse_endpoints(self, scope: _Scope) -> Collection[str]:
        """A subgraph's nodes, or nodes with commas between them."""
        if self.tokens[self.index].lower() in ("{", "subgraph"):
            return self._parse_subgraph(scope)
        names = []
        while True:
            name = self._parse_identifier()
            names.append(name)
            scope.members[name] = None
            if name not in self.nodes:
                self.nodes[name] = dict(scope.defaults["node"])
            while self.tokens[self.index] == ":":  # a port, which only affects the drawing
                self.index += 1
                self._parse_identifier()
            if self.tokens[self.index] != ",":
                return names
            self.index += 1

    def _parse_subgraph(self, parent: _Scope) -> Collection[str]:
        if parent.depth == MAX_NESTING:
            self._raise_error(f"subgraphs are nested deeper than the limit of {MAX_NESTING}.")
        scope = _Scope(parent.depth + 1)
        if self._accept_token("subgraph") and self.tokens[self.index] != "{":
            scope = parent.subgraphs.setdefault(self._parse_identifier(), scope)
        scope.defaults = {kind: parent.defaults[kind] | own for kind, own in scope.own.items()}
        self._parse_body(scope)
        parent.members.update(scope.members)
        if scope.own["graph"]:
            self.subgraphs.append((scope.own["graph"], scope.members))
        return scope.members

    def _parse_attributes(self, defaults: Attributes) -> Attributes:
        tokens, attributes = self.tokens, dict(defaults)
        while tokens[self.index] == "[":
            self.index += 1
            while tokens[self.index] != "]":
                self._parse_assignment(attributes)
                if tokens[self.index] in (",", ";"):
                    self.index += 1
            self.index += 1
        if len(attributes) > MAX_ATTRIBUTES:
            self._raise_error(f"there are more attributes than the limit of {MAX_ATTRIBUTES}.")
        return attributes

    def _parse_assignment(self, attributes: Attributes) -> None:
        key = self._parse_identifier()
        self._expect_token("=")
        attributes[self.spellings.setdefault(key.lower(), key)] = self._parse_identifier()

    def _parse_identifier(self) -> str:
        token = self.tokens[self.index]
        if token in _PUNCTUATION:
            self._refuse_token("a name")
        self.index += 1
        if token[0] not in '"<':
            return token
        text = token[1:-1]
        while self.tokens[self.index] == "+" and self.tokens[self.index + 1].startswith('"'):
            text += self.tokens[self.index + 1][1:-1]
            self.index += 2
        if "\\" in text and token[0] == '"':
            return _ESCAPE.sub(lambda escape: _ESCAPED.get(escape[1], escape[0]), text)
        return text

    def _accept_token(self, expected: str) -> bool:
        found = self.tokens[self.index].lower() == expected
        self.index += found
        return found

    def _expect_token(self, expected: str) -> None:
        if not self._accept_token(expected):
            self._refuse_token(repr(expected))

    def _refuse_token(self, expected: str) -> NoReturn:
        token = self.tokens[self.index]
        if token == _END:
            self._raise_error(
                f"expected {expected}, but the file ends; is it truncated, or a quote open?"
            )
        self._raise_error(f"expected {expected}, not {token[:40]!r}.")

    def _raise_error(self, cause: str) -> NoReturn:
        token = next(islice(_TOKEN.finditer(self.text), self.index, None), None)
        raise ContentError(cause, self.text.count("\n", 0, token.start(1) if token else None) + 1)
