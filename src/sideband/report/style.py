"""The look that all plots share."""

from typing import Any

import mplhep
import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes

COLOURS = ("#3f90da", "#bd1f01", "#ffa90e", "#832db6", "#94a4a2", "#a96b59", "#e76300", "#b9ac70", "#717581", "#92dadd")
"""Petroff's sequence (arXiv:2107.02270), which colour-blind readers can tell apart."""
GREEN, YELLOW = "#607641", "#f5bb54"

STYLE: Any = {
    **mplhep.style.ROOT,
    "font.family": ["DejaVu Sans"],
    "font.size": 11,
    **dict.fromkeys(["axes.labelsize", "axes.titlesize"], 11),
    **dict.fromkeys(["xtick.labelsize", "ytick.labelsize", "legend.fontsize"], 9.5),
    **dict.fromkeys(["xtick.major.size", "ytick.major.size"], 5),
    **dict.fromkeys(["xtick.minor.visible", "ytick.minor.visible"], False),  # they take half of the drawing time
    "axes.linewidth": 1,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,
    "axes.formatter.use_mathtext": False,
    "axes.formatter.limits": (-4, 6),
    "text.parse_math": False,  # users' names stay text
    "text.usetex": False,
    "savefig.bbox": None,
    "svg.hashsalt": "sideband",
    "pdf.compression": 1,
}


def colour(number: int) -> str:
    return COLOURS[number % len(COLOURS)]


def short(text: str, most: int = 44) -> str:
    """A label that fits, on one line."""
    text = "".join(character if character.isprintable() else " " for character in text)
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-(most // 2) + 1 :]}"


def log_y(axes: Axes) -> None:
    """A logarithmic axis whose labels need no TeX."""
    raised = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")

    def label(value: float, _: float) -> str:
        mantissa, exponent = f"{value:.0e}".split("e")
        power = f"{mantissa}×10{str(int(exponent)).translate(raised)}".removeprefix("1×")
        return f"{value:g}" if 0.01 <= value < 1000 else power

    axes.set_yscale("log")
    narrow = np.log10(np.divide(*axes.get_ylim()[::-1])) < 2
    axes.yaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if narrow else (1,)))
    axes.yaxis.set_major_formatter(label)
    axes.yaxis.set_minor_locator(ticker.NullLocator())
