"""The kinds of file that can be read, by the endings of their names."""

from __future__ import annotations

from pathlib import Path

EXCEL = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET = (".parquet", ".pq", ".parq")
TEXT = (".csv", ".tsv", ".txt", ".tab", ".dat")
COMPRESSED = (".gz", ".bz2", ".zst")


def suffix_of(path: Path) -> str:
    """Return the suffix that gives the file's format. A bare ``data.gz`` is taken for text."""
    if path.suffix in COMPRESSED:
        return Path(path.stem).suffix.lower() or ".txt"
    return path.suffix.lower()


def is_parquet(path: Path) -> bool:
    """Whether `path` is a folder, or is named like ``a.parquet`` or ``a.parquet.gzip``."""
    if suffix_of(path) in TEXT + EXCEL:
        return path.is_dir()
    return any(suffix.lower() in PARQUET for suffix in path.suffixes[-2:]) or path.is_dir()
