"""From a formula's text to the terms of its two sides, and of the effects that it absorbs."""

from __future__ import annotations

import re
import warnings
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

from ..caching import cached_property
from ..errors import InputError
from ..names import DOT
from .expression import BASES, Column, Factor, parse_expression, unquote

MAX_CHARACTERS = 1_000_000
MAX_TERMS = 10_000
MAX_FACTORS = 8
_MAX_PRODUCTS = 200_000  # pairs of terms multiplied out, before the repeats among them are merged

Term = tuple[Factor, ...]
"""A product of factors. The empty product is the intercept."""
_Terms = dict[frozenset[Factor], Term]  # a:b and b:a are one term, spelt as first written

_QUOTED = re.compile(r"""'[^']*'|"[^"]*"|`([^`]+)`|(?<![\w.])(\.)(?![\w.])""")
_PLAIN_ITEM = re.compile(r"[^\W\d][\w.]*|0|1|-\s*1")


@dataclass(frozen=True)
class Side:
    """One side of a formula, with its terms in the order written."""

    written: tuple[Term, ...]
    intercept: bool

    @cached_property
    def terms(self) -> tuple[Term, ...]:
        """Main effects first, and then interactions by their order."""
        return tuple(sorted(self.written, key=len))

    @cached_property
    def labels(self) -> tuple[str, ...]:
        return tuple(":".join(factor.label for factor in term) for term in self.terms)

    @cached_property
    def factors(self) -> tuple[Factor, ...]:
        return tuple(dict.fromkeys(factor for term in self.written for factor in term))

    @cached_property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for factor in self.factors for name in factor.columns))

    @property
    def text(self) -> str:
        """The terms as a sum, which says nothing of the intercept."""
        return " + ".join(":".join(map(_spelt, term)) for term in self.written)


class Sides(NamedTuple):
    """The parts of ``left ~ right | absorbed``."""

    left: Side
    right: Side
    absorbed: Side

    @property
    def text(self) -> str:
        right = [self.right.text] * bool(self.right.terms) or ["1"]
        absorbed = f" | {self.absorbed.text}" * bool(self.absorbed.terms)
        return f"{self.left.text} ~ {right[0]}{' - 1' * (not self.right.intercept)}{absorbed}"


@lru_cache(maxsize=256)
def parse_formula(text: str, others: tuple[str, ...] = (DOT,)) -> Sides:
    """Return the sides of `text`, in which a dot stands for the columns `others`."""
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"A formula may have at most {MAX_CHARACTERS:,} characters.")
    code, quoted = alias_backticks(text)
    left, _, right = code.partition("~")
    right, *bars = _split_at_bars(right)
    if not left.strip() or not right.strip():
        raise InputError(
            f"The formula {_short(text)} must have the form 'response ~ predictors', "
            "as in 'y ~ x + z'."
        )
    responses, predictors = _side(left, quoted, others, False), _side(right, quoted, others, True)
    absorbed = _absorbed(text, bars, quoted)
    _check_dots(text, responses, predictors, absorbed)
    if absorbed.terms and not predictors.terms:
        raise InputError(f"The formula {_short(text)} has no predictor before its bar. Add one.")
    if responses.intercept or not responses.terms:
        raise InputError(
            f"The left side of {_short(text)} must name columns. "
            "Put a name that is a number in backticks."
        )
    for factor in responses.factors:
        if factor.learns or factor.function in BASES:
            raise InputError(
                f"The response {factor.label} must be one column, computed row by row. "
                "Transform it beforehand, or give boxcox its lambda, as in boxcox(y, 0.5)."
            )
    if not predictors.terms and not predictors.intercept:
        raise InputError(f"The formula {_short(text)} has no predictor and no intercept. Add one.")
    return Sides(responses, predictors, absorbed)


def _split_at_bars(code: str) -> list[str]:
    """Cut `code` at each bar that is outside brackets. Inside them, a bar means "or"."""
    cuts, depth = [-1], 0
    for mark in re.finditer(r"""'[^']*'|"[^"]*"|[][(){}|]""", code):
        depth += (mark[0] in "([{") - (mark[0] in ")]}")
        if mark[0] == "|" and not depth:
            cuts.append(mark.start())
    return [code[start + 1 : stop] for start, stop in zip(cuts, [*cuts[1:], len(code)])]


def _absorbed(text: str, bars: list[str], quoted: Mapping[str, str]) -> Side:
    """Return the effects after the bar. As in fixest, ``a^b`` combines two factors."""
    if not bars:
        return Side((), False)
    if len(bars) > 1 or "~" in bars[0]:
        raise InputError(
            f"The formula {_short(text)} may have one bar, before the effects to absorb. "
            "Instruments go in rp.iv(formula, instruments=...)."
        )
    side = _side(bars[0].replace("^", ":"), quoted, (DOT,), True) if bars[0].strip() else None
    if side is None or not side.terms or any(f.learns or f.function in BASES for f in side.factors):
        raise InputError(
            f"After its bar, {_short(text)} must name the columns whose levels are absorbed, as in "
            "'y ~ x | firm + year' or 'y ~ x | firm + state:year'."
        )
    return side


def _check_dots(text: str, left: Side, right: Side, absorbed: Side) -> None:
    inside = any(f.function and DOT in f.columns for f in left.factors + right.factors)
    if inside or DOT in absorbed.columns or (DOT in left.columns and DOT in right.columns):
        raise InputError(
            f"The dot in {_short(text)} means all other columns. It may be on one side of the "
            "formula, and neither inside a function nor after a bar."
        )


def _spelt(factor: Factor) -> str:
    if factor.function is None and "`" in factor.label:
        raise InputError(f"A formula cannot use the column {factor.label!r}. Rename it.")
    return factor.label if factor.function else f"`{factor.label}`"


def alias_backticks(text: str) -> tuple[str, dict[str, str]]:
    """Return `text` with an identifier for each backticked name or dot, and what each means."""
    prefix = f"_q{zlib.crc32(ascii(text).encode())}_"  # not to be mistaken for a column's name
    quoted: dict[str, str] = {}

    def alias(match: re.Match[str]) -> str:
        if match.lastindex is None:
            return match[0]
        name = f"{prefix}{len(quoted)}_"
        quoted[name] = match[1] or DOT
        return f" {name} "

    return _QUOTED.sub(alias, text), quoted


def _side(code: str, quoted: Mapping[str, str], others: tuple[str, ...], is_right: bool) -> Side:
    items = [item.strip() for item in re.sub(r"(?<=\w)\s*-", "+-", code).split("+")]
    if all(map(_PLAIN_ITEM.fullmatch, items)) and (is_right or "-" not in code):
        terms = _plain_sum(items, quoted, others, is_right)
    else:
        terms = _Expansion(quoted, others, is_right).expand(code)
    if is_right:
        _check_size(terms)
    return Side(tuple(term for term in terms.values() if term), frozenset() in terms)


def _named(name: str, others: tuple[str, ...]) -> list[Term]:
    """Return the term of a column, or those of a dot."""
    return [(Column(label),) for label in (others if name == DOT else [name])]


def _plain_sum(
    items: list[str], quoted: Mapping[str, str], others: tuple[str, ...], intercept: bool
) -> _Terms:
    """Return the terms of a plain sum of columns, which need not wait for formulaic's import."""
    terms: list[Term] = []
    for item in items:
        if item[0] in "-01":
            intercept = item == "1"
        else:
            terms += _named(quoted.get(item, item), others)
    return _distinct([(), *terms] if intercept else terms)


@dataclass
class _Expansion:
    """Multiplies out formulaic's syntax tree, stopping before a formula can explode."""

    quoted: Mapping[str, str]
    others: tuple[str, ...]
    is_right: bool
    products: int = field(default=0, init=False)
    dotted: bool = field(default=False, init=False)

    def expand(self, code: str) -> _Terms:
        from formulaic.errors import FormulaicError
        from formulaic.parser import DefaultFormulaParser

        parser = DefaultFormulaParser(include_intercept=self.is_right, feature_flags=set())
        try:
            with warnings.catch_warnings(action="ignore"):  # Python's, about odd syntax
                return self.terms(parser.get_ast(code))
        except InputError:
            raise
        except (FormulaicError, SyntaxError, ValueError, TypeError, LookupError) as error:
            reason = unquote(str(getattr(error, "msg", error)).partition("\n")[0], self.quoted)
        except (RecursionError, MemoryError):
            reason = "It is nested too deeply"
        raise InputError(
            f"Cannot read {_short(unquote(code, self.quoted).strip())} in the formula. "
            f"{reason.rstrip('.')}. Put names with spaces or signs in backticks, as in `my column`."
        )

    def terms(self, node: Any) -> _Terms:
        # A long sum leans to the left, so that side is walked in a loop and not by recursion.
        pending = []
        while hasattr(node, "operator") and node.args:
            pending.append(node)
            node = node.args[0]
        terms = _distinct(self.leaf(node))
        for step in reversed(pending):
            terms = self.combine(step.operator.symbol, terms, *step.args[1:])
            if self.is_right:
                _check_size(terms)
        return terms

    def leaf(self, node: Any) -> list[Term]:
        if node is None or hasattr(node, "operator"):
            raise InputError("An operator in the formula lacks a term. Complete it, or remove it.")
        if node.kind.value == "python":
            return [(parse_expression(node.token, self.quoted),)]
        if node.kind.value == "name":
            name = self.quoted.get(node.token, node.token)
            self.dotted |= name == DOT
            return _named(name, self.others)
        if node.token != "1":
            raise InputError(
                f"{node.token} cannot be a term of a formula. Put arithmetic inside I(), "
                f"as in I(2 * x), and a column of that name in backticks."
            )
        return [()]

    def combine(self, symbol: str, left: _Terms, operand: Any = None) -> _Terms:
        if not (self.is_right or symbol == "+" or (symbol == "-" and self.dotted)):
            raise InputError(
                f"The left side of a formula cannot use {symbol!r}. "
                "Put arithmetic inside I(), as in I(y - z)."
            )
        if operand is None:
            return {} if symbol == "-" else left
        if symbol in ("**", "^"):
            return self.power(left, getattr(operand, "token", ""))
        right = self.terms(operand)
        if symbol == "in":
            symbol, left, right = "/", right, left
        if symbol == "-":
            return {key: term for key, term in left.items() if key not in right}
        if symbol == ":":
            return self.product(left, right)
        if symbol == "*":
            right = right | self.product(left, right)
        elif symbol == "/":
            right = self.product(_distinct([sum(left.values(), ())]), right)
        for key, term in right.items():
            left.setdefault(key, term)
        return left

    def power(self, base: _Terms, exponent: str) -> _Terms:
        if (len(base) < 2 and not self.dotted) or exponent not in map(
            str, range(1, MAX_FACTORS + 1)
        ):
            raise InputError(
                f"In a formula, (a + b + c)**k means the interactions up to order k, from 1 to "
                f"{MAX_FACTORS}. For the power of a column, write I(x**2)."
            )
        terms = base
        for _ in range(int(exponent) - 1):
            terms = self.product(terms, base)
        return terms

    def product(self, left: _Terms, right: _Terms) -> _Terms:
        self.products += len(left) * len(right)
        if self.products > _MAX_PRODUCTS:
            raise _too_many_terms()
        terms = _distinct(first + second for first in left.values() for second in right.values())
        if max(map(len, terms), default=0) > MAX_FACTORS:
            raise InputError(f"An interaction may have at most {MAX_FACTORS} factors. Use fewer.")
        return terms


def _distinct(terms: Iterable[Term]) -> _Terms:
    distinct: _Terms = {}
    for term in terms:
        distinct.setdefault(frozenset(term), tuple(dict.fromkeys(term)))
    return distinct


def _check_size(terms: _Terms) -> None:
    if len(terms) - (frozenset() in terms) > MAX_TERMS:
        raise _too_many_terms()


def _too_many_terms() -> InputError:
    return InputError(
        f"The formula multiplies out to more than the limit of {MAX_TERMS:,} terms. "
        "Use fewer columns, or interactions of a lower order."
    )


def _short(text: str) -> str:
    return repr(text if len(text) <= 100 else text[:100] + "...")
