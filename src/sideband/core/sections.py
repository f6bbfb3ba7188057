"""What a result shows, as plain data. Only ``sideband.report`` draws it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from sideband.core.arrays import Array

if TYPE_CHECKING:
    from hist import Hist

Cell: TypeAlias = str | float | None


def show(cell: Cell) -> str:
    """A cell as text: four significant digits, and every digit of a count."""
    if cell is None:
        return "–"
    if isinstance(cell, str):
        return cell
    return f"{cell:,.0f}" if 1000 <= abs(cell) < 1e12 else f"{cell:.4g}"


@dataclass(frozen=True)
class Table:
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]

    @classmethod
    def of_warnings(cls, texts: Sequence[str]) -> list[Table]:
        """One table, or none if there is nothing to check."""
        return [cls("To check", ("",), [(text,) for text in texts])] * bool(texts)


@dataclass(frozen=True)
class Line:
    label: str
    x: Array
    y: Array
    style: Literal["colour", "points", "observed", "expected", "guide"] = "colour"


@dataclass(frozen=True)
class Curves:
    """Lines, over an optional band whose five rows run from -2 to +2 sigma at the first line's ``x``."""

    title: str
    x_label: str
    y_label: str
    lines: Sequence[Line]
    band: Array | None = None
    log_y: bool = False
    x_names: Sequence[str] = ()
    """Tick labels for the first line's points."""


@dataclass(frozen=True)
class Histograms:
    """Histograms on one axis: lines, a stack with its band, and points. Data over a stack get a ratio."""

    title: str
    lines: Mapping[str, Hist[Any]] = field(default_factory=dict)
    stack: Mapping[str, Hist[Any]] = field(default_factory=dict)
    points: Mapping[str, Hist[Any]] = field(default_factory=dict)
    band: Array | None = None
    """The uncertainty of the stack's total in each bin."""
    y_label: str = "Events"
    log_y: bool = False
    equal_widths: bool = False
    """Draw all bins equally wide, with their edges as tick labels."""
    reference: str = ""
    """The name of one of the lines or points, to which a lower panel shows the ratio of all."""
    marks: Sequence[float] = ()
    """Values at which a dashed line stands."""


@dataclass(frozen=True)
class Panels:
    """Many small histograms in one figure."""

    title: str
    panels: Sequence[Histograms]


@dataclass(frozen=True)
class Ranking:
    """One row for each name, with bars, with pulls (values and errors), or with both."""

    title: str
    names: Sequence[str]
    bars: Mapping[str, Array] = field(default_factory=dict)
    bar_label: str = ""
    pulls: tuple[Array, Array] | None = None


@dataclass(frozen=True)
class Matrix:
    """Correlations between named things."""

    title: str
    names: Sequence[str]
    values: Array


@dataclass(frozen=True)
class Map:
    """A colour for each cell of a grid. The first axis of ``values`` is x, and NaN stays blank."""

    title: str
    x_label: str
    y_label: str
    x_edges: Array
    y_edges: Array
    values: Array
    label: str = ""
    reach: float | None = None
    """If given, the colours run from minus this to plus this."""


Plot: TypeAlias = Curves | Histograms | Panels | Ranking | Matrix | Map


@dataclass(frozen=True)
class Section:
    title: str
    text: str = ""
    items: Sequence[Table | Plot] = ()
