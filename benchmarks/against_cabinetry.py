"""A fit and a ranking beside cabinetry's, which must be installed."""

import json

import cabinetry
import numpy as np

import sideband as sb
from common import data, timed

workspace = json.loads(data("simulated/workspace_16_parameters.json").read_text())
for channel, observed in zip(workspace["channels"], workspace["observations"], strict=True):
    signal = next(s for s in channel["samples"] if any(m["name"] == "mu" for m in s["modifiers"]))
    observed["data"] = np.round(np.add(observed["data"], 2 * np.array(signal["data"]))).tolist()  # off the bound at 0

own, fit = timed(lambda: sb.backend().fit(workspace), 3)
model, observed = cabinetry.model_utils.model_and_data(workspace)
fitting, best = timed(lambda: cabinetry.fit.fit(model, observed, goodness_of_fit=True, strategy=2, tolerance=1e-3))
ranking, ranked = timed(lambda: cabinetry.fit.ranking(model, observed, fit_results=best, tolerance=1e-3))

values, errors = (np.array([each[name] for name in best.labels]) for each in (fit.values, fit.errors))
impacts = {impact.name: (impact.up, impact.down, impact.prefit_up, impact.prefit_down) for impact in fit.ranking}
theirs = np.column_stack([ranked.postfit_up, ranked.postfit_down, ranked.prefit_up, ranked.prefit_down])
gap = np.abs([impacts[name] for name in ranked.labels] - theirs).max() / fit.errors[fit.poi]
print(f"strength {fit.values[fit.poi]:.4f} ± {fit.errors[fit.poi]:.4f}")
print(f"values differ by at most {np.abs((values - best.bestfit) / errors).max():.1e} of their errors")
print(f"errors by {np.abs(best.uncertainty / errors - 1).max():.1e} of themselves")
print(f"correlations by {np.abs(fit.correlation - best.corr_mat).max():.1e}")
print(f"impacts by {gap:.1e} of the strength's error")
print(f"goodness of fit {fit.goodness_of_fit:.4f}, cabinetry {best.goodness_of_fit:.4f}")
print(f"{own:.3f} s, cabinetry {fitting + ranking:.1f} s")
