"""Limits, significances and fits of pyhf's models: three presets of one implementation.

pyhf defines the model and its conventions: normsys code 4, histosys code 4p, q-tilde with the signal strength
bounded at 0, and Asimov data from the background-only fit. pyhf's global back-end and optimiser are left alone.
"""

from __future__ import annotations

from typing import Any, Literal

from pydantic import Field

import sideband as sb


class Pyhf(sb.Backend):
    """Asymptotic CLs on pyhf's model, minimised by Newton steps with analytic derivatives."""

    name = "pyhf"

    calculator: Literal["asymptotic", "toys"] = "asymptotic"
    """Where the distributions of the test statistic come from."""
    minimiser: Literal["newton", "minuit"] = "newton"
    """Newton steps fall back to Minuit on pyhf's own likelihood where they do not converge."""
    toys: int = Field(2000, ge=200, le=1_000_000)
    """Pseudo-experiments for each hypothesis, if the calculator uses them."""
    measurement: str | None = None
    """The workspace's measurement. By default, its first."""
    ranked: int = Field(20, ge=0)
    """How many parameters a fit ranks by their impact."""

    def limit(self, workspace: Any, *, cl: float = 0.95, context: sb.Context | None = None) -> sb.Limit:
        from sideband_pyhf import inference

        return inference.limit(self, workspace, cl, context or sb.Context())

    def significance(self, workspace: Any, *, context: sb.Context | None = None) -> sb.Significance:
        from sideband_pyhf import inference

        return inference.significance(self, workspace, context or sb.Context())

    def fit(self, workspace: Any, *, context: sb.Context | None = None) -> sb.Fit:
        from sideband_pyhf import inference

        return inference.fit(self, workspace, context or sb.Context())


class PyhfToys(Pyhf):
    """CLs from pseudo-experiments, with its statistical error, for low counts."""

    name = "pyhf-toys"

    calculator: Literal["asymptotic", "toys"] = "toys"


class PyhfMinuit(Pyhf):
    """Asymptotic CLs with Minuit on stock pyhf's likelihood: slow, and an independent cross-check."""

    name = "pyhf-minuit"

    minimiser: Literal["newton", "minuit"] = "minuit"


@sb.hookimpl
def sideband_backends() -> list[type[sb.Backend]]:
    return [Pyhf, PyhfToys, PyhfMinuit]
