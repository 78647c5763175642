"""From a formula's text to the terms of its two sides."""

from __future__ import annotations

import re
import warnings
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from ..caching import cached_property
from ..errors import InputError
from .expression import BASES, Column, Factor, parse_expression, unquote

MAX_CHARACTERS = 1_000_000
MAX_TERMS = 10_000
MAX_FACTORS = 8
_MAX_PRODUCTS = 200_000  # pairs of terms multiplied out, before the repeats among them are merged

Term = tuple[Factor, ...]
"""A product of factors. The empty product is the intercept."""
_Terms = dict[frozenset[Factor], Term]  # a:b and b:a are one term, spelt as first written

_QUOTED = re.compile(r"""'[^']*'|"[^"]*"|`([^`]+)`""")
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


@lru_cache(maxsize=256)
def parse_formula(text: str) -> tuple[Side, Side]:
    """Return the response side and the predictor side of `text`."""
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"A formula may have at most {MAX_CHARACTERS:,} characters.")
    code, quoted = _alias_backticks(text)
    left, _, right = code.partition("~")
    if not left.strip() or not right.strip():
        raise InputError(
            f"The formula {_short(text)} must have the form 'response ~ predictors', "
            "as in 'y ~ x + z'."
        )
    responses, predictors = _side(left, quoted, False), _side(right, quoted, True)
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
    return responses, predictors


def _alias_backticks(text: str) -> tuple[str, dict[str, str]]:
    """Return `text` with an identifier in place of each backticked name, and the names by
    identifier.
    """
    prefix = f"_q{zlib.crc32(ascii(text).encode())}_"  # not to be mistaken for a column's name
    quoted: dict[str, str] = {}

    def alias(match: re.Match[str]) -> str:
        if match[1] is None:
            return match[0]
        name = f"{prefix}{len(quoted)}_"
        quoted[name] = match[1]
        return f" {name} "

    return _QUOTED.sub(alias, text), quoted


def _side(code: str, quoted: Mapping[str, str], is_right: bool) -> Side:
    items = [item.strip() for item in re.sub(r"(?<=\w)\s*-", "+-", code).split("+")]
    if all(map(_PLAIN_ITEM.fullmatch, items)) and (is_right or "-" not in code):
        terms = _plain_sum(items, quoted, is_right)
    else:
        terms = _Expansion(quoted, is_right).expand(code)
    _check_size(terms)
    return Side(tuple(term for term in terms.values() if term), frozenset() in terms)


def _plain_sum(items: list[str], quoted: Mapping[str, str], intercept: bool) -> _Terms:
    """Return the terms of a plain sum of columns, which need not wait for formulaic's import."""
    terms: list[Term] = []
    for item in items:
        if item[0] in "-01":
            intercept = item == "1"
        else:
            terms.append((Column(quoted.get(item, item)),))
    return _distinct([(), *terms] if intercept else terms)


@dataclass
class _Expansion:
    """Multiplies out formulaic's syntax tree, stopping before a formula can explode."""

    quoted: Mapping[str, str]
    is_right: bool
    products: int = field(default=0, init=False)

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
        terms = _distinct([self.leaf(node)])
        for step in reversed(pending):
            terms = self.combine(step.operator.symbol, terms, *step.args[1:])
            _check_size(terms)
        return terms

    def leaf(self, node: Any) -> Term:
        if node is None or hasattr(node, "operator"):
            raise InputError("A formula must name each of its columns; '.' is not allowed.")
        if node.kind.value == "python":
            return (parse_expression(node.token, self.quoted),)
        if node.kind.value == "name":
            return (Column(self.quoted.get(node.token, node.token)),)
        if node.token != "1":
            raise InputError(
                f"{node.token} cannot be a term of a formula. Put arithmetic inside I(), "
                f"as in I(2 * x), and a column of that name in backticks."
            )
        return ()

    def combine(self, symbol: str, left: _Terms, operand: Any = None) -> _Terms:
        if symbol != "+" and not self.is_right:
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
        if len(base) < 2 or exponent not in map(str, range(1, MAX_FACTORS + 1)):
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
