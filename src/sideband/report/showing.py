"""``sideband.show``: a result's tables and plots in a notebook."""

from __future__ import annotations

import base64
from dataclasses import dataclass
from html import escape

from sideband.core.context import Context
from sideband.core.errors import require
from sideband.core.result import Result, as_html
from sideband.core.sections import Plot, Table


@dataclass(frozen=True)
class Shown:
    items: list[Table | Plot]

    def _repr_html_(self) -> str:
        from sideband.report.figures import render

        def image(plot: Plot) -> str:
            content = base64.b64encode(render(plot, Context())[0]).decode()
            return f'<img src="data:image/svg+xml;base64,{content}" alt="{escape(plot.title)}" style="display:inline">'

        return "".join(as_html(each) if isinstance(each, Table) else image(each) for each in self.items)

    def __repr__(self) -> str:
        return f"<{', '.join(each.title for each in self.items)}>"


def show(*what: Result | Table | Plot | str) -> Shown:
    """Tables and plots, for the last line of a cell. After a result come the titles of its sections or plots to show.

    A result alone shows its first section.
    """
    items: list[Table | Plot] = [each for each in what if not isinstance(each, Result | str)]
    for sections in (each.sections() for each in what if isinstance(each, Result)):
        titled = {item.title: [item] for section in sections for item in section.items}
        titled |= {section.title: list(section.items) for section in sections}
        for title in [each for each in what if isinstance(each, str)] or [sections[0].title]:
            require(title, titled, "section or plot")
            items += titled[title]
    return Shown(items)
