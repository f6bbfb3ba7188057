"""The report: one HTML file that holds its own plots."""

from __future__ import annotations

import base64
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2

from sideband.core.context import Context
from sideband.core.output import file_stems
from sideband.core.result import as_html
from sideband.core.sections import Panels, Section, Table
from sideband.report.figures import render


def write_page(
    sections: Sequence[Section], title: str, record: Mapping[str, Any], folder: Path, context: Context
) -> None:
    """Write ``report.html``, and each plot to ``plots/``."""
    placed = [(section, item) for section in sections for item in section.items if not isinstance(item, Table)]
    owners = (section.title.rpartition(": ")[0] for section, _ in placed)
    stems = file_stems(f"{owner} {plot.title}".lower() for owner, (_, plot) in zip(owners, placed, strict=True))
    (folder / "plots").mkdir()
    figures = []
    for stem, (_, plot), (svg, pdf) in zip(
        stems, placed, context.map(render, [p for _, p in placed], "Drawing"), strict=True
    ):
        (folder / "plots" / f"{stem}.pdf").write_bytes(pdf)
        figures.append({"title": plot.title, "svg": base64.b64encode(svg).decode(), "wide": isinstance(plot, Panels)})
    drawn = iter(figures)
    shown = [
        (section, [as_html(item) if isinstance(item, Table) else next(drawn) for item in section.items])
        for section in sections
    ]
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("sideband.report", "."), autoescape=True, trim_blocks=True
    )
    text = json.dumps(record, indent=2, ensure_ascii=False)
    page = environment.get_template("page.html").render(title=title, sections=shown, record=text)
    (folder / "report.html").write_text(page, encoding="utf-8", errors="replace")
