"""The limit, the significance and the fit of a search's templates."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from sideband.core.context import Context
from sideband.core.errors import FitError
from sideband.core.methods import backend as named_backend
from sideband.inference.backend import Backend
from sideband.inference.binning import rough_limit, sensitivity
from sideband.inference.results import Fit, Limit, Significance
from sideband.inference.templates import Templates
from sideband.inference.workspace import Workspace

FEW_EVENTS = 5
"""With less background in the bins that carry half of the sensitivity, the asymptotic limit is too strong."""


def default_backend(templates: Templates) -> Backend:
    totals = np.hstack([templates.totals(channel) for channel in templates.channels.values()])
    shares = sensitivity(rough_limit(*totals), *totals)
    return named_backend("pyhf-toys" if shares[totals[1] < FEW_EVENTS].sum() > shares.sum() / 2 else "pyhf")


@dataclass(frozen=True)
class Statistics:
    workspace: Workspace
    limit: Limit
    significance: Significance
    fit: Fit

    @classmethod
    def of(cls, templates: Templates, observed: bool, backend: Backend, cl: float, context: Context) -> Statistics:
        """Unless the channels' data are ``observed``, they stand for the background alone."""
        workspace = templates.workspace()
        limit = backend.limit(workspace, cl=cl, context=context)
        if np.isinf(limit.expected[2]):
            raise FitError(
                "no signal strength can be excluded. Can a floating background imitate the signal, "
                "or can a systematic or its own statistical error remove it?"
            )
        # Other programs search for the limit within the bounds, and start from the initial value.
        reach = max(each for each in (limit.observed or 0, *limit.expected) if np.isfinite(each))
        settings = {"inits": [limit.expected[2] / 2], "bounds": [[0.0, max(10 * reach, 10.0)]]}
        workspace["measurements"][0]["config"]["parameters"][0] |= settings
        fit = backend.fit(workspace, context=context)
        if observed:
            return cls(workspace, limit, backend.significance(workspace, context=context), fit)
        injected = [
            {"name": each["name"], "data": np.maximum(each["data"] + templates.totals(channel)[0], 0).tolist()}
            for each, channel in zip(workspace["observations"], templates.channels.values(), strict=True)
        ]
        significance = backend.significance(workspace | {"observations": injected}, context=context)
        errors = {
            name: own and (None, *own[1:]) for name, own in (("errors", limit.errors), ("cls_errors", limit.cls_errors))
        }
        limit = replace(limit, observed=None, cls_observed=None, **errors)  # type: ignore[arg-type]
        return cls(workspace, limit, replace(significance, observed=None), replace(fit, goodness_of_fit=None))
