"""The size of a normalisation uncertainty."""

from typing import Annotated, TypeAlias

from pydantic import AfterValidator

from sideband.core.errors import InputError


def factors(size: float | tuple[float, float]) -> tuple[float, float]:
    """The yield's factor one standard deviation up, and one down."""
    if isinstance(size, tuple):
        if min(size) <= 0 or size[0] * size[1] < 0.1:
            raise InputError(f"a pair holds the factors [down, up], such as [0.9, 1.2], not {list(size)}")
        return size[1], size[0]
    if abs(size) >= 1:
        raise InputError(
            f"{size:g} would mean ±{abs(size):.0%}. "
            "Write a share, such as 0.05, or the factors [down, up], such as [0.5, 2]."
        )
    return 1 + size, 1 - size


def _checked(size: float | tuple[float, float]) -> float | tuple[float, float]:
    factors(size)
    return size


Size: TypeAlias = Annotated[float | tuple[float, float], AfterValidator(_checked)]
