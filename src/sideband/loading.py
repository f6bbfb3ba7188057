"""``sideband.load``: a model file of any kind."""

from pathlib import Path
from typing import Any

from sideband.core import registry
from sideband.core.errors import InputError, SidebandError, within
from sideband.core.output import PathLike
from sideband.learning import archive
from sideband.learning.fitted import Fitted
from sideband.learning.model import Model
from sideband.learning.outliers import Scorer
from sideband.weighting.reweighting import Reweighting

_KINDS: tuple[type[Fitted], ...] = (Model, Reweighting, Scorer)


def load(path: PathLike) -> Any:
    """Read a model file. It holds only data, so loading one runs none of its author's code.

    A file whose name ends in .xml is the weights of a TMVA BDT.
    """
    if Path(path).suffix == ".xml":
        with within(str(path)):
            return registry.find("classifier", "tmva").read(Path(path))
    tree = archive.read(path)
    with within(str(path)):
        try:
            model = {each.kind: each for each in _KINDS}[tree["kind"]].restore(tree)
            model.try_out()
            return model
        except SidebandError:
            raise
        except Exception as error:
            raise InputError(
                f"the model file is damaged: {(str(error) or repr(error)).splitlines()[0][:200]}"
            ) from error
