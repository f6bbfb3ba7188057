"""Recipes by name."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from sideband.core import registry
from sideband.core.errors import within

if TYPE_CHECKING:
    from sideband.inference.backend import Backend
    from sideband.learning.classifier import Classifier
    from sideband.learning.detector import Detector
    from sideband.weighting.reweighter import Reweighter
    from sideband.weighting.unfolder import Unfolder


def _recipe(kind: str, name: str, options: dict[str, Any]) -> Any:
    recipe = registry.find(kind, name)
    with within(f"{kind} {name!r}"):
        return recipe(**options)


def classifier(name: str, /, **options: Any) -> Classifier:
    """The registered classifier of this name. ``sideband plugins NAME`` lists its options."""
    return _recipe("classifier", name, options)


def reweighter(name: str, /, **options: Any) -> Reweighter:
    """The registered reweighter of this name."""
    return _recipe("reweighter", name, options)


def unfolder(name: str, /, **options: Any) -> Unfolder:
    """The registered unfolder of this name."""
    return _recipe("unfolder", name, options)


def detector(name: str, /, **options: Any) -> Detector:
    """The registered anomaly detector of this name."""
    return _recipe("detector", name, options)


def backend(name: str = "pyhf", /, **options: Any) -> Backend:
    """The registered statistical back-end of this name."""
    return _recipe("backend", name, options)
