"""The function of `derive`, written as text: arithmetic on the statistics' values.

It is checked as a formula's terms are, and nothing that a user wrote reaches `eval`.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError, unknown
from ..formula.expression import ARITHMETIC, ELEMENTWISE, Column, Operation, parse_expression
from ..formula.terms import alias_backticks


@dataclass(frozen=True)
class Arithmetic:
    """A function such as "exp", "a / b" or "`a: x` * `b: m`".

    A name stands for the statistic of that keyword, and `key: name` for one of its values. A
    function's bare name is applied to the one statistic that is given by position.
    """

    text: str

    def __post_init__(self) -> None:
        vars(self)["__name__"] = self.text
        self._tree()

    def __call__(self, *unnamed: Any, **named: Any) -> Any:
        if self.text in ELEMENTWISE and len(unnamed) == 1 and not named:
            return getattr(np, self.text)(*unnamed)
        if unnamed:
            raise InputError(f"Name each statistic that {self.text!r} uses, as in a=mean(x).")
        known = dict(named)
        for key, batch in named.items():
            if isinstance(batch, pd.DataFrame):
                known |= {f"{key}: {name}": column.to_numpy() for name, column in batch.items()}
                if len(named) > 1 and batch.shape[1] == 1:
                    known[key] = batch.to_numpy()[:, 0]
        return _value(self._tree(), known)

    def _tree(self) -> Column | Operation:
        code, quoted = alias_backticks(self.text)
        try:
            return parse_expression(code.strip(), quoted)
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            if isinstance(error, InputError):
                raise
            raise InputError(f"{self.text!r} must be arithmetic, such as 'a / b'.") from None


def _value(node: Any, known: Mapping[str, Any]) -> Any:
    if isinstance(node, Column):
        if node.label not in known:
            raise unknown("statistic", node.label, known)
        return known[node.label]
    if isinstance(node, int | float):
        return float(node)
    if not isinstance(node, Operation) or node.function not in (*ARITHMETIC.values(), *ELEMENTWISE):
        raise InputError(
            f"{getattr(node, 'label', node)!r} is not arithmetic. Use numbers, + - * / **, and the "
            f"functions {', '.join(ELEMENTWISE)}."
        )
    operands = [_value(operand, known) for operand in node.operands]
    if any(isinstance(operand, pd.DataFrame) for operand in operands):
        operands = [x[:, None] if np.ndim(x) == 1 else x for x in operands]
    return getattr(np, node.function)(*operands)
