"""The five hooks. Each one only announces recipe classes; the recipes do the work."""

from collections.abc import Iterable

import pluggy

hookspec = pluggy.HookspecMarker("sideband")
hookimpl = pluggy.HookimplMarker("sideband")

HOOKS = {
    "classifier": "sideband_classifiers",
    "reweighter": "sideband_reweighters",
    "unfolder": "sideband_unfolders",
    "detector": "sideband_anomaly_detectors",
    "backend": "sideband_backends",
}


@hookspec
def sideband_classifiers() -> Iterable[type] | None:
    """Return subclasses of ``sideband.Classifier``."""


@hookspec
def sideband_reweighters() -> Iterable[type] | None:
    """Return subclasses of ``sideband.Reweighter``."""


@hookspec
def sideband_unfolders() -> Iterable[type] | None:
    """Return subclasses of ``sideband.Unfolder``."""


@hookspec
def sideband_anomaly_detectors() -> Iterable[type] | None:
    """Return subclasses of ``sideband.Detector``."""


@hookspec
def sideband_backends() -> Iterable[type] | None:
    """Return subclasses of ``sideband.Backend``."""
