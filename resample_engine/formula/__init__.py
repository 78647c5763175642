"""Formulas: parsing them safely, and turning data into responses and design matrices."""

from .design import Design
from .formula import Formula

__all__ = ["Design", "Formula"]
