"""Machine learning and statistics for particle physics, from ROOT files to a limit.

Every public name is imported when it is first used, so ``import sideband`` costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

_PUBLIC = {
    "core.arrays": ["uniform"],
    "core.context": ["Context"],
    "core.errors": ["ExpressionError", "FitError", "InputError", "PluginError", "SidebandError"],
    "core.histograms": ["even_edges", "histogram", "sums"],
    "core.hooks": ["hookimpl"],
    "core.methods": ["backend", "classifier", "detector", "reweighter", "unfolder"],
    "core.options": ["Several"],
    "core.registry": ["register"],
    "core.result": ["Result"],
    "core.sections": ["Curves", "Histograms", "Line", "Map", "Matrix", "Panels", "Ranking", "Section", "Table"],
    "demo.making": ["make_demo"],
    "events.derived": ["from_data"],
    "events.reading": ["read"],
    "events.sample": ["Sample", "cross_section_of"],
    "inference.backend": ["Backend"],
    "inference.hists": ["templates"],
    "inference.results": ["Fit", "Impact", "Limit", "Prediction", "Significance"],
    "inference.workspace": ["load_workspace"],
    "jobs.running": ["run"],
    "learning.adversary": ["Attack", "attack"],
    "learning.cache": ["Resumable"],
    "learning.classification": ["Classification", "Comparison"],
    "learning.classifier": ["Classifier", "ParticleClassifier", "Predictor"],
    "learning.classifying": ["classify"],
    "learning.detector": ["Detector", "OutlierDetector"],
    "learning.exporting": ["Graph"],
    "learning.inputs": ["Inputs", "Particles"],
    "learning.model": ["Model"],
    "learning.outliers": ["Outliers", "Scorer"],
    "learning.quantiles": ["Quantiles"],
    "learning.task": ["Labelled", "Task"],
    "learning.training": ["KFold"],
    "learning.wanted": ["Wanted"],
    "loading": ["load"],
    "report.saving": ["save"],
    "report.showing": ["show"],
    "searching.result": ["SearchResult"],
    "searching.scan": ["SignalScan"],
    "searching.search": ["search"],
    "weighting.closure": ["reweight"],
    "weighting.response": ["Response"],
    "weighting.reweighted": ["Reweighted"],
    "weighting.reweighter": ["Ratio", "Reweighter"],
    "weighting.reweighting": ["Reweighting"],
    "weighting.unfolded": ["Unfolded"],
    "weighting.unfolder": ["Unfolder"],
}
_MODULE = {name: module for module, names in _PUBLIC.items() for name in names}

if TYPE_CHECKING:
    from sideband.core.arrays import uniform as uniform
    from sideband.core.context import Context as Context
    from sideband.core.errors import (
        ExpressionError as ExpressionError,
        FitError as FitError,
        InputError as InputError,
        PluginError as PluginError,
        SidebandError as SidebandError,
    )
    from sideband.core.histograms import even_edges as even_edges, histogram as histogram, sums as sums
    from sideband.core.hooks import hookimpl as hookimpl
    from sideband.core.methods import (
        backend as backend,
        classifier as classifier,
        detector as detector,
        reweighter as reweighter,
        unfolder as unfolder,
    )
    from sideband.core.options import Several as Several
    from sideband.core.registry import register as register
    from sideband.core.result import Result as Result
    from sideband.core.sections import (
        Curves as Curves,
        Histograms as Histograms,
        Line as Line,
        Map as Map,
        Matrix as Matrix,
        Panels as Panels,
        Ranking as Ranking,
        Section as Section,
        Table as Table,
    )
    from sideband.demo.making import make_demo as make_demo
    from sideband.events.derived import from_data as from_data
    from sideband.events.reading import read as read
    from sideband.events.sample import Sample as Sample, cross_section_of as cross_section_of
    from sideband.inference.backend import Backend as Backend
    from sideband.inference.hists import templates as templates
    from sideband.inference.results import (
        Fit as Fit,
        Impact as Impact,
        Limit as Limit,
        Prediction as Prediction,
        Significance as Significance,
    )
    from sideband.inference.workspace import load_workspace as load_workspace
    from sideband.jobs.running import run as run
    from sideband.learning.adversary import Attack as Attack, attack as attack
    from sideband.learning.cache import Resumable as Resumable
    from sideband.learning.classification import Classification as Classification, Comparison as Comparison
    from sideband.learning.classifier import (
        Classifier as Classifier,
        ParticleClassifier as ParticleClassifier,
        Predictor as Predictor,
    )
    from sideband.learning.classifying import classify as classify
    from sideband.learning.detector import Detector as Detector, OutlierDetector as OutlierDetector
    from sideband.learning.exporting import Graph as Graph
    from sideband.learning.inputs import Inputs as Inputs, Particles as Particles
    from sideband.learning.model import Model as Model
    from sideband.learning.outliers import Outliers as Outliers, Scorer as Scorer
    from sideband.learning.quantiles import Quantiles as Quantiles
    from sideband.learning.task import Labelled as Labelled, Task as Task
    from sideband.learning.training import KFold as KFold
    from sideband.learning.wanted import Wanted as Wanted
    from sideband.loading import load as load
    from sideband.report.saving import save as save
    from sideband.report.showing import show as show
    from sideband.searching.result import SearchResult as SearchResult
    from sideband.searching.scan import SignalScan as SignalScan
    from sideband.searching.search import search as search
    from sideband.weighting.closure import reweight as reweight
    from sideband.weighting.response import Response as Response
    from sideband.weighting.reweighted import Reweighted as Reweighted
    from sideband.weighting.reweighter import Ratio as Ratio, Reweighter as Reweighter
    from sideband.weighting.reweighting import Reweighting as Reweighting
    from sideband.weighting.unfolded import Unfolded as Unfolded
    from sideband.weighting.unfolder import Unfolder as Unfolder
else:
    __all__ = sorted(_MODULE)

    def __getattr__(name: str) -> Any:
        if name not in _MODULE:
            raise AttributeError(f"module 'sideband' has no attribute {name!r}")
        return globals().setdefault(name, getattr(import_module(f"sideband.{_MODULE[name]}"), name))

    def __dir__() -> list[str]:
        return __all__
