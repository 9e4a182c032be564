"""Figures as a table of text."""

from collections.abc import Sequence


def number(value: float | None) -> str:
    return "" if value is None else f"{value:.6g}"


def span(bounds: Sequence[float] | None) -> str:
    return " to ".join(map(number, bounds or ()))


def table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """A column that is empty is left out."""
    columns = [column for column in zip(headings, *rows, strict=True) if any(column[1:])]
    padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in columns]
    return "\n".join("  ".join(line).rstrip() for line in zip(*padded, strict=True))
