"""What a formula may compute: the allow-list, and the check of an expression against it.

An expression is turned into a small tree of `Column`, `Operation` and constants, which
`transforms.evaluate` walks. Nothing that a user wrote ever reaches `eval`.
"""

from __future__ import annotations

import ast
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ..errors import InputError, check_choice, check_count, unknown

MAX_DEGREE = 30
MAX_SPLINE_DF = 500
MAX_DEPTH = 100

# Operators and elementwise functions go by the name of their NumPy function.
ARITHMETIC: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.FloorDiv: "floor_divide",
    ast.Mod: "mod",
    ast.Pow: "power",
    ast.USub: "negative",
    ast.UAdd: "positive",
}
LOGIC: dict[type, str] = {
    ast.BitAnd: "logical_and",
    ast.BitOr: "logical_or",
    ast.Invert: "logical_not",
}
COMPARISONS: dict[type, str] = {
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
}
OPERATORS = ARITHMETIC | LOGIC | COMPARISONS
ELEMENTWISE = (
    "log", "log1p", "log2", "log10", "exp", "sqrt", "square", "reciprocal", "abs", "sin", "cos",
)  # fmt: skip

# Each function takes one expression, and then these options, which must be constants.
_BOUNDS = ("lower_bound", "upper_bound")
FUNCTIONS: dict[str, tuple[str, ...]] = {
    "I": (),
    "C": ("contrasts", "levels"),
    **dict.fromkeys(ELEMENTWISE, ()),
    "center": (),
    "scale": ("center", "scale", "ddof"),
    "boxcox": ("lmbda",),
    "poly": ("degree", "raw"),
    "bs": ("df", "knots", "degree", "include_intercept", *_BOUNDS, "extrapolation"),
    "cr": ("df", "knots", *_BOUNDS, "constraints", "extrapolation"),
    "cc": ("df", "knots", *_BOUNDS, "constraints", "extrapolation"),
}
CONTRASTS = {
    "contr.treatment": ("base",),
    "contr.SAS": ("base",),
    "contr.sum": (),
    "contr.helmert": ("reverse", "scale"),
    "contr.diff": ("backward",),
    "contr.poly": ("scores",),
}
BASES = ("poly", "bs", "cr", "cc")  # these give several columns


@dataclass(frozen=True)
class Column:
    """A column of the data."""

    label: str
    function = None
    learns = False

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.label,)


@dataclass(frozen=True)
class Operation:
    """An allowed function of its operands, which are columns, calls or constants."""

    label: str
    function: str
    operands: tuple[Any, ...] = field(compare=False)
    options: Mapping[str, Any] = field(compare=False, default_factory=dict)

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(name for part in self._parts() for name in part.columns)

    @property
    def learns(self) -> bool:
        """Whether a row's value depends on the other rows."""
        fixed = self.options.get("raw") or "lmbda" in self.options
        stateful = self.function in ("center", "scale", "boxcox", *BASES) and not fixed
        return stateful or any(part.learns for part in self._parts())

    def _parts(self) -> list[Factor]:
        return [part for part in self.operands if isinstance(part, Column | Operation)]


Factor = Column | Operation


def parse_expression(code: str, quoted: Mapping[str, str]) -> Factor:
    """Return the checked tree of `code`, where the keys of `quoted` stand for backticked names."""
    checker = _Checker(quoted)
    node = ast.parse(code, mode="eval").body
    factor = checker.value(node, depth=0)
    if not isinstance(factor, Column | Operation) or not factor.columns:
        raise InputError(f"The term {checker.label(node)} uses no column. Remove it.")
    return factor


def unquote(code: str, quoted: Mapping[str, str]) -> str:
    """Return `code` with its column names back, in backticks where they need them."""
    for alias, name in quoted.items():
        code = code.replace(alias, name if name.isidentifier() else f"`{name}`")
    return code


@dataclass(frozen=True)
class _Checker:
    quoted: Mapping[str, str]

    def label(self, node: ast.expr) -> str:
        return unquote(ast.unparse(node), self.quoted)

    def value(self, node: ast.expr, depth: int) -> Any:
        if depth > MAX_DEPTH:
            raise InputError(
                f"A term nests more than {MAX_DEPTH} operations. Compute it as a column first."
            )
        match node:
            case ast.Name(id=name):
                return Column(self.quoted.get(name, name))
            case ast.Constant(value=int() | float() | str() as constant):
                return constant
            case ast.Attribute(value=ast.Name(id="np"), attr="pi"):
                return math.pi
            case ast.UnaryOp(op=op, operand=operand) if type(op) in OPERATORS:
                return self.operation(node, op, [operand], depth)
            case ast.BinOp(left=left, op=op, right=right) if type(op) in OPERATORS:
                return self.operation(node, op, [left, right], depth)
            case ast.Compare(left=left, ops=[test], comparators=[right]) if type(test) in OPERATORS:
                return self.operation(node, test, [left, right], depth)
            case ast.Call():
                return self.call(node, depth)
        raise InputError(
            f"{self.label(node)} is not allowed in a formula. Write powers as x**2, conditions as "
            "(x > 1) & (x < 2), and odd column names in backticks. Compute anything else as a "
            "column first."
        )

    def operation(
        self, node: ast.expr, op: ast.AST, operands: list[ast.expr], depth: int
    ) -> Operation:
        values = tuple(self.value(operand, depth + 1) for operand in operands)
        return Operation(self.label(node), OPERATORS[type(op)], values)

    def call(self, node: ast.Call, depth: int) -> Operation:
        label, written = self.label(node), self.label(node.func)
        name = written.removeprefix("np.") if written[3:] in ELEMENTWISE else written
        if name not in FUNCTIONS:
            raise unknown("formula function", written, FUNCTIONS)
        if not node.args:
            raise InputError(f"{label} needs a column as its first argument.")
        if depth and name in ("C", *BASES):
            raise InputError(
                f"{label} gives several columns, so it cannot be inside an expression."
            )
        operand = self.value(node.args[0], depth + 1)
        options = self.options(label, FUNCTIONS[name], node.args[1:], node.keywords)
        return Operation(label, name, (operand,), options)

    def contrast(self, node: ast.expr) -> Operation:
        call = node if isinstance(node, ast.Call) else ast.Call(node, [], [])
        name = check_choice("contrast", self.label(call.func), CONTRASTS)
        label = self.label(node)
        return Operation(
            label, name, (), self.options(label, CONTRASTS[name], call.args, call.keywords)
        )

    def options(
        self, label: str, known: tuple[str, ...], args: list[ast.expr], keywords: list[ast.keyword]
    ) -> dict[str, Any]:
        given = dict(zip(known, args)) | {str(keyword.arg): keyword.value for keyword in keywords}
        if len(given) < len(args) + len(keywords) or not set(given) <= set(known):
            raise InputError(
                f"{label} has an argument that its function does not take. "
                f"Its options are: {', '.join(known) or 'none'}."
            )
        options = {name: self.option(label, name, node) for name, node in given.items()}
        return {name: value for name, value in options.items() if value is not None}

    def option(self, label: str, name: str, node: ast.expr) -> Any:
        if name == "contrasts":
            return self.contrast(node)
        try:
            value = ast.literal_eval(node)
        except ValueError:
            raise InputError(
                f"In {label}, {name}={self.label(node)} must be a constant, written out."
            ) from None
        return None if value is None else _check_option(name, value)


def _check_option(name: str, value: Any) -> Any:
    if name == "degree":
        return check_count(name, value, least=0, most=MAX_DEGREE)
    if name == "df":
        return check_count(name, value, most=MAX_SPLINE_DF)
    if name == "extrapolation":
        return check_choice(name, value, ("extend", "clip", "zero"))
    if name == "constraints":
        return check_choice(name, value, ("center",))
    is_list = name in ("knots", "levels", "scores")
    items = value if isinstance(value, list | tuple) else [value]
    kinds = (int, float, str) if name in ("levels", "base") else (int, float)
    if is_list != (items is value) or not all(isinstance(item, kinds) for item in items):
        wanted = ("a list of " if is_list else "a single ") + (
            "label" if str in kinds else "number"
        )
        raise InputError(f"{name}={value!r} must be {wanted}{'s' if is_list else ''}.")
    if name == "knots":
        check_count("the number of knots", len(value), least=0, most=MAX_SPLINE_DF)
        return sorted(value)
    return value
