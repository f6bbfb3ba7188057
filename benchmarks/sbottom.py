"""All 650 signal points of ATLAS's sbottom search: convergence, time, and agreement with stock pyhf.

python benchmarks/sbottom.py [compare every Nth point with pyhf, default 10]
"""

import gc
import json
import sys
import tarfile
from unittest import mock

import jsonpatch
import numpy as np
import pyhf

import sideband as sb
from common import data, timed
from sideband_pyhf import inference
from sideband_pyhf.asymptotic import Asymptotic
from sideband_pyhf.fitters import Minuit
from sideband_pyhf.roots import find_limits


def points():
    with tarfile.open(data("public/workspaces/sbottom.tar.gz")) as archive:
        files = {m.name.removeprefix("./"): archive.extractfile(m).read() for m in archive if m.isfile()}
    for name in sorted(name for name in files if "/patch." in name):
        background = json.loads(files[f"{name.split('/')[0]}/BkgOnly.json"])
        yield name, jsonpatch.apply_patch(background, json.loads(files[name]), in_place=True)


def stock(workspace, **optimiser):
    """pyhf's CLs, and -2 ln L at its free fit, its fits at strengths 1 and 0, and its Asimov fit at 1."""
    pyhf.set_backend("numpy", pyhf.optimize.scipy_optimizer(**optimiser))
    workspace = pyhf.Workspace(workspace)
    model = workspace.model()
    observed = workspace.data(model)
    cls, band, test = pyhf.infer.hypotest(1.0, observed, model, return_expected_set=True, return_calculator=True)
    return np.array([cls, *band]), test.fitted_pars, model, observed


def excess(workspace, fitted, model, observed):
    """By how much pyhf's minima lie above sideband's, in pyhf's own -2 ln L: free, at 1, at 0, and Asimov at 1."""
    with inference._observed(sb.backend(), workspace, testing=True) as profile:
        scale, test = profile.fitter.strength_scale(profile.parameters(0.0)), Asymptotic(profile)
        find_limits(test, 0.05, scale * np.array([1.0, 2.0, 4.0]))  # as the limit does, which may find a lower minimum
        pairs = [
            (fitted.free_fit_to_data, profile.best, observed),
            (fitted.fixed_poi_fit_to_data, profile.parameters(1.0), observed),
            (fitted.asimov_pars, profile.parameters(0.0), observed),
            (fitted.fixed_poi_fit_to_asimov, test._asimov.parameters(1.0), test._asimov.data),
        ]
    return np.array([2 * (model.logpdf(ours, seen) - model.logpdf(theirs, seen))[0] for theirs, ours, seen in pairs])


def main(every=10):
    backend, results = sb.backend("pyhf"), {}
    workspaces = dict(points())
    gc.freeze()  # or collections would walk through all 650 of them
    with mock.patch.object(Minuit, "_migrad", autospec=True, side_effect=Minuit._migrad) as fallback:
        for name, workspace in workspaces.items():
            try:
                results[name] = timed(lambda workspace=workspace: backend.limit(workspace))
            except sb.InputError as error:
                print(f"{name}: {error}")
    seconds = np.array([seconds for seconds, _ in results.values()])
    print(f"{len(results)} limits; {fallback.call_count} fits fell back to Minuit")
    print(f"{sum(np.isinf(limit.expected[-1]) for _, limit in results.values())} have no finite limit at +2 sigma")
    print(f"CLs, limit and band: mean {seconds.mean():.3f} s, slowest {seconds[1:].max():.3f} s a point", flush=True)

    for point in json.loads(data("public/workspaces/sbottom_expected.json").read_text()):
        limit = results[point["patch"]][1]
        gap = np.abs(np.array([limit.cls_observed, *limit.cls_expected]) - [point["CLs_obs"], *point["CLs_exp"]])
        print(f"{point['patch']}: largest difference from the published CLs {gap.max():.1e}")

    compared = list(results)[::every]
    agree = 0
    for name in compared:
        theirs, *fits = stock(workspaces[name], tolerance=1e-11)
        ours = np.array([results[name][1].cls_observed, *results[name][1].cls_expected])
        if np.all(np.abs(ours - theirs) <= np.maximum(1e-3 * theirs, 1e-6)):
            agree += 1
        else:
            above = excess(workspaces[name], *fits).round(5)
            print(f"{name}: CLs {ours[0]:.5g}, pyhf {theirs[0]:.5g}; pyhf's minima are higher by {above}", flush=True)
    print(f"{agree} of {len(compared)} points agree with tightly converged pyhf to 0.1% or 1e-6")
    peer = np.mean([timed(lambda name=name: stock(workspaces[name]))[0] for name in compared[::4]])
    own = np.mean([results[name][0] for name in compared[4::4]])
    print(f"pyhf at its defaults, CLs only: {peer:.2f} s a point, {peer / own:.0f} times sideband's")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
