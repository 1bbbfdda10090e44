"""Conditions such as `unroll * simd <= 64`: parsed, checked, and evaluated on whole arrays."""

import ast
import functools
import keyword
import re
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from manywatt.arrays import Bools, Floats
from manywatt.errors import InputError

LENGTH_LIMIT = 4000
DEPTH_LIMIT = 150

ACTIVE = "active"  # the value of the key `(ACTIVE, name)` is a mask of where `name` is active

Values = Mapping[Any, Any]
_Term = Callable[[Values], Any]

_ORDERINGS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE)
_BOOLEANS = ("true", "false")
_KEYWORDS = ("and", "or", "not", "in", "True", "False")
_TEXT_OR_NAME = re.compile(r""""[^"]*"|'[^']*'|`(?P<quoted>[^`]+)`|(?P<identifier>\w+)""")
_ARITHMETIC: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.Not: np.logical_not,
    ast.And: np.logical_and,
    ast.Or: np.logical_or,
}
_UNARY_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "abs": np.abs,
    "ceil": np.ceil,
    "floor": np.floor,
    "log": np.log,
    "log2": np.log2,
    "sqrt": np.sqrt,
}
_VARIADIC_FUNCTIONS: dict[str, Callable[..., Any]] = {"min": np.minimum, "max": np.maximum}
_SYNTAX = (
    "Use numbers, 'text', names, `any name`, + - * / // % **, comparisons, in [...], and, or, not, "
    f"and {', '.join(_UNARY_FUNCTIONS | _VARIADIC_FUNCTIONS)}"
)


def _test_equal(left: Any, right: Any) -> Any:
    if object in (np.asarray(left).dtype, np.asarray(right).dtype):  # text among numbers
        return np.equal(_convert_to_objects(left), _convert_to_objects(right))
    if isinstance(right, str) and right.lower() not in _BOOLEANS and _is_text(left):
        return np.equal(left, right)  # fast path: skips Boolean normalisation
    if _is_text(left) and _is_text(right):
        return np.equal(_normalize_booleans(left), _normalize_booleans(right))
    if {np.asarray(left).dtype.kind, np.asarray(right).dtype.kind} == {"U", "b"}:
        return np.equal(
            *(_normalize_booleans(np.asarray(side).astype(str)) for side in (left, right))
        )
    # So that 0.1 * 3 <= 0.3 holds.
    return np.isclose(_convert_to_number(left), _convert_to_number(right), rtol=1e-14, atol=0)


_COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Eq: _test_equal,
    ast.NotEq: lambda left, right: ~_test_equal(left, right),
    ast.Lt: lambda left, right: (
        (_convert_to_number(left) < _convert_to_number(right)) & ~_test_equal(left, right)
    ),
    ast.LtE: lambda left, right: (
        (_convert_to_number(left) < _convert_to_number(right)) | _test_equal(left, right)
    ),
    ast.Gt: lambda left, right: (
        (_convert_to_number(left) > _convert_to_number(right)) & ~_test_equal(left, right)
    ),
    ast.GtE: lambda left, right: (
        (_convert_to_number(left) > _convert_to_number(right)) | _test_equal(left, right)
    ),
}


class Constraint:
    """One condition. Backticks quote a name that is no identifier."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.names: set[str] = set()
        self.texts: set[str] = set()
        self._names_by_alias: dict[str, str] = {}
        if len(text) > LENGTH_LIMIT:
            raise self._create_error(f"is longer than {LENGTH_LIMIT} characters")
        source = _TEXT_OR_NAME.sub(self._replace_with_alias, text)
        try:
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(f"({source}\n)", mode="eval").body
        except SyntaxError, ValueError, RecursionError, MemoryError:
            raise self._create_error(f"is not a condition. {_SYNTAX}") from None
        if isinstance(tree, ast.BinOp | ast.Call) and "^" not in text:
            raise self._create_error("is a number, not a condition. Compare it with something")
        self._term = self._compile_test(tree, 0)
        self._inequalities = self._compile_inequalities(tree)

    def evaluate_values(self, values: Values) -> Bools:
        """Return where `values` meet the condition. Each is a number, text, or an array.

        A name that can be either has an array of objects.
        """
        try:
            with np.errstate(all="ignore"):
                return np.asarray(_convert_to_number(self._term(values)) != 0)
        except TypeError, ValueError:
            raise self._create_error(
                "uses text as a number. Text can only be tested with ==, != and in"
            ) from None

    @property
    def is_graded(self) -> bool:
        """Whether the condition has only inequalities, so that its violation is continuous."""
        return bool(self._inequalities)

    def compute_inequalities(self, values: Values) -> list[tuple[Floats, Floats]]:
        """Return `(left, right)` pairs for `values`. The condition is `left <= right` in all."""
        with np.errstate(all="ignore"):
            return [
                (_convert_to_number(left(values)), _convert_to_number(right(values)))
                for left, right in self._inequalities
            ]

    def _compile_test(self, node: ast.expr, depth: int) -> _Term:
        """Compile `node` to a Boolean term that is false where one of its names is inactive."""
        term = self._compile_node(node, depth)
        if isinstance(node, ast.BoolOp):
            return term
        identifiers = {child.id for child in ast.walk(node) if isinstance(child, ast.Name)}
        keys = [(ACTIVE, self._names_by_alias.get(name, name)) for name in identifiers]
        return lambda values: functools.reduce(
            np.logical_and, [values[key] for key in keys if key in values], term(values)
        )

    def _compile_inequalities(self, node: ast.expr) -> list[tuple[_Term, _Term]]:
        """Return the inequalities of `node`; none if it tests equality, `in` or a Boolean."""
        match node:
            case ast.Compare(left, ops, others) if all(isinstance(op, _ORDERINGS) for op in ops):
                terms = [self._compile_node(child, 0) for child in (left, *others)]
                return [
                    (first, second) if isinstance(op, ast.Lt | ast.LtE) else (second, first)
                    for op, first, second in zip(ops, terms, terms[1:], strict=False)
                ]
            case ast.BoolOp(op=op, values=operands):
                parts = list(map(self._compile_inequalities, operands))
                if all(parts) and isinstance(op, ast.And):
                    return [*part for part in parts]
                if all(parts):
                    violation = _compose_reduction(np.minimum, list(map(_compose_violation, parts)))
                    return [(violation, lambda _: 0.0)]
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                if part := self._compile_inequalities(operand):
                    return [(lambda _: 0.0, _compose_violation(part))]
        return []

    def _replace_with_alias(self, match: re.Match[str]) -> str:
        """Alias the name in `match` if Python would reject it (`yield`) or normalise it (µ)."""
        name = match["quoted"]
        if (
            (identifier := match["identifier"])
            and identifier.isidentifier()
            and identifier not in _KEYWORDS
        ):
            name = identifier if keyword.iskeyword(identifier) or not identifier.isascii() else None
        if not name:
            return match[0]
        alias = f"__alias_{len(self._names_by_alias)}"
        self._names_by_alias[alias] = name
        return f" {alias} "

    def _compile_node(self, node: ast.expr, depth: int) -> _Term:
        if depth > DEPTH_LIMIT:
            raise self._create_error(f"is nested more than {DEPTH_LIMIT} deep")

        def compile_children(*children: ast.expr) -> list[_Term]:
            return [self._compile_node(child, depth + 1) for child in children]

        match node:
            case ast.Constant(value=str(text)):
                self.texts.add(text)
                return lambda _: text
            case ast.Constant(value=bool(boolean)):
                return lambda _: boolean
            case ast.Constant(value=int(number) | float(number)) if abs(number) < 1e308:
                return lambda _: float(number)
            case ast.Name(id=identifier) if identifier.lower() in _BOOLEANS:
                return lambda _: identifier.lower() == "true"
            case ast.Name(id=identifier):
                self.names.add(name := self._names_by_alias.get(identifier, identifier))
                return lambda values: values[name]
            case ast.UnaryOp(op=op, operand=operand) if type(op) in _ARITHMETIC:
                return _compose_unary(_ARITHMETIC[type(op)], *compile_children(operand))
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _ARITHMETIC:
                return _compose_reduction(_ARITHMETIC[type(op)], compile_children(left, right))
            case ast.BoolOp(op=op, values=operands):
                tests = [self._compile_test(operand, depth + 1) for operand in operands]
                return _compose_reduction(_ARITHMETIC[type(op)], tests)
            case ast.Call(ast.Name(id=identifier), [operand], []) if identifier in _UNARY_FUNCTIONS:
                return _compose_unary(_UNARY_FUNCTIONS[identifier], *compile_children(operand))
            case ast.Call(ast.Name(id=identifier), [_, _, *_] as operands, []) if (
                identifier in _VARIADIC_FUNCTIONS
            ):
                return _compose_reduction(
                    _VARIADIC_FUNCTIONS[identifier], compile_children(*operands)
                )
            case ast.Compare(
                left, [ast.In() | ast.NotIn() as op], [ast.List() | ast.Tuple() as collection]
            ):
                subject, *options = compile_children(left, *collection.elts)
                tests = [_compose_comparison(_test_equal, subject, option) for option in options]
                membership_test = _compose_reduction(np.logical_or, [lambda _: False, *tests])
                return (
                    membership_test
                    if isinstance(op, ast.In)
                    else _compose_unary(np.logical_not, membership_test)
                )
            case ast.Compare(left, ops, others) if all(type(op) in _COMPARISONS for op in ops):
                terms = compile_children(left, *others)
                comparisons = zip(ops, terms, terms[1:], strict=False)
                tests = [
                    _compose_comparison(_COMPARISONS[type(op)], *pair) for op, *pair in comparisons
                ]
                return _compose_reduction(np.logical_and, tests)
        raise self._create_error(f"has a part that is not allowed. {_SYNTAX}")

    def _create_error(self, cause: str) -> InputError:
        return InputError(f"the constraint {self.text!r:.100} {cause}.")


def _is_text(value: Any) -> bool:
    return bool(np.asarray(value).dtype.kind == "U")


def _normalize_booleans(text: Any) -> Any:
    """Return `text` with each spelling of true or false in lower case."""
    lower = np.strings.lower(text)
    return np.where(np.isin(lower, _BOOLEANS), lower, text)


def _convert_to_objects(value: Any) -> Any:
    """Return `value` as an object array, with the text 'true' and 'false' as Booleans."""
    cells = np.array(value, dtype=object)
    if _is_text(value):
        for identifier in _BOOLEANS:
            cells[_normalize_booleans(value) == identifier] = identifier == "true"
    return cells


def _convert_to_number(value: Any) -> Any:
    if _is_text(value):
        if not np.isin(normalized := _normalize_booleans(value), _BOOLEANS).all():
            raise TypeError("text is no number")
        value = normalized == "true"
    return np.asarray(value, dtype=np.float64)


def _compose_unary(function: Callable[..., Any], term: _Term) -> _Term:
    return lambda values: function(_convert_to_number(term(values)))


def _compose_reduction(function: Callable[..., Any], terms: list[_Term]) -> _Term:
    return lambda values: functools.reduce(
        function, [_convert_to_number(term(values)) for term in terms]
    )


def _compose_violation(inequalities: list[tuple[_Term, _Term]]) -> _Term:
    """Return a term for the maximum of `left - right` over `inequalities`."""
    excesses = [_compose_reduction(np.subtract, list(pair)) for pair in inequalities]
    return _compose_reduction(np.maximum, excesses)


def _compose_comparison(test: Callable[[Any, Any], Any], left: _Term, right: _Term) -> _Term:
    return lambda values: test(left(values), right(values))
