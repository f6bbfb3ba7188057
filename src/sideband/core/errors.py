"""The errors that sideband raises. Each one names its cause, and the command line shows no traceback."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class SidebandError(Exception):
    """The base of every error that sideband raises on purpose."""


class InputError(SidebandError, ValueError):
    """A file, an option or the events themselves cannot be used as given."""


class ExpressionError(InputError):
    """An expression cannot be parsed, or cannot be evaluated on these events."""


class PluginError(SidebandError):
    """A plugin is broken, or breaks the contract of its hook."""


class FitError(SidebandError):
    """A fit or a limit did not converge."""


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence with the known names that are nearest to a wrong one."""
    names = {option.lower(): option for option in known}
    nearest = [names[match] for match in difflib.get_close_matches(name.lower(), names, n=3, cutoff=0.6)]
    if nearest:
        return f"Did you mean {' or '.join(map(repr, nearest))}?"
    if not names:
        return "There are none."
    shown = list(names.values())[:16]
    return f"Choose from {', '.join(map(repr, shown))}{', ...' if len(names) > len(shown) else '.'}"


def require(name: str, known: Iterable[str], what: str) -> None:
    """Raise unless ``name`` is among the known names of a ``what``."""
    known = list(known)
    if name not in known:
        raise InputError(f"there is no {what} {name!r}. {suggest(name, known)}")


@contextmanager
def within(place: str) -> Iterator[None]:
    """Prefix any sideband error raised in the block with the place that it concerns."""
    try:
        yield
    except SidebandError as error:
        if place and f"{place}: " not in str(error):
            error.args = (f"{place}: {error}",)
        raise
