"""Machine learning and statistics for particle physics, from ROOT files to a limit.

Every public name is imported when it is first used, so ``import sideband`` costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

_PUBLIC = {
    "core.context": ["Context"],
    "core.errors": ["ExpressionError", "FitError", "InputError", "PluginError", "SidebandError"],
    "core.hooks": ["hookimpl"],
    "core.kinds": ["Detector", "Reweighter", "Unfolder"],
    "core.methods": ["backend", "classifier", "detector", "reweighter", "unfolder"],
    "core.registry": ["register"],
    "core.result": ["Result"],
    "core.sections": ["Curves", "Histograms", "Line", "Matrix", "Panels", "Ranking", "Section", "Table"],
    "events.reading": ["read"],
    "events.sample": ["Sample"],
    "learning.classifier": ["Classifier", "ParticleClassifier", "Predictor"],
    "learning.inputs": ["Inputs"],
    "learning.model": ["Model", "load"],
    "learning.task": ["Labelled", "Task"],
    "learning.training": ["KFold"],
    "learning.validation": ["classify"],
    "inference.backend": ["Backend"],
    "inference.results": ["Fit", "Impact", "Limit", "Prediction", "Significance"],
    "inference.templates": ["templates"],
    "inference.workspace": ["load_workspace"],
    "jobs.running": ["run"],
    "jobs.search": ["search"],
    "report.saving": ["save"],
}
_MODULE = {name: module for module, names in _PUBLIC.items() for name in names}

if TYPE_CHECKING:
    pass
else:
    __all__ = sorted(_MODULE)

    def __getattr__(name: str) -> Any:
        if name not in _MODULE:
            raise AttributeError(f"module 'sideband' has no attribute {name!r}")
        return globals().setdefault(name, getattr(import_module(f"sideband.{_MODULE[name]}"), name))

    def __dir__() -> list[str]:
        return __all__
