"""The base of results. A result that offers these three things gets printing and the report for free."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from html import escape
from pathlib import Path
from typing import Any

from sideband.core.sections import Section, Table, show


class Result(ABC):
    """Prints as the tables of its first section, in a terminal and in a notebook."""

    @abstractmethod
    def summary(self) -> dict[str, Any]:
        """The fields of ``result.json``, as JSON data."""

    @abstractmethod
    def sections(self) -> Sequence[Section]:
        """What the report shows, the result itself first."""

    def files(self) -> Mapping[str, Callable[[Path], object]]:
        """Further outputs: each file's name, and a function that writes it to a given path."""
        return {}

    def tables(self) -> list[Table]:
        """The result in brief."""
        return [item for item in self.sections()[0].items if isinstance(item, Table)]

    def __repr__(self) -> str:
        return "\n\n".join(map(as_text, self.tables()))

    def _repr_html_(self) -> str:
        return "".join(map(as_html, self.tables()))


def json_ready(value: Any) -> Any:
    """The same data with lists for tuples, and None for the numbers that JSON cannot hold."""
    if isinstance(value, Mapping):
        return {key: json_ready(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(json_ready, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


def as_text(table: Table) -> str:
    """A table in aligned columns."""
    rows = [list(map(show, row)) for row in (table.columns, *table.rows) if any(row)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    return "\n  ".join([table.title, *lines])


def as_html(table: Table) -> str:
    """A table as HTML, in which all text stays text."""
    head = "".join(f"<th>{escape(column)}</th>" for column in table.columns) if any(table.columns) else ""
    body = "".join(f"<tr>{''.join(f'<td>{escape(show(cell))}</td>' for cell in row)}</tr>" for row in table.rows)
    return f"<table><caption>{escape(table.title)}</caption><tr>{head}</tr>{body}</table>"
