"""Random workspaces with every type of modifier, against stock pyhf."""

import numpy as np
import pyhf
import pytest
from hypothesis import given, settings, strategies as st

import sideband as sb
from helpers import modifier
from sideband_pyhf.fitters import Newton
from sideband_pyhf.model import Model


@st.composite
def workspaces(draw):
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    bins, channels, observations = draw(st.integers(1, 3)), [], []
    for channel in draw(st.permutations(["b", "a"]))[: draw(st.integers(1, 2))]:
        samples, total = [], 0
        for name in ("signal", "first", "second"):
            nominal = random.uniform(2, 12, bins) if name == "signal" else random.uniform(10, 90, bins)
            up, down = (random.normal(1 + sign * 0.06, 0.02, bins) * nominal for sign in (1, -1))
            optional = [
                modifier("both", "normsys", {"hi": random.uniform(1.02, 1.2), "lo": random.uniform(0.8, 0.98)}),
                modifier("both", "histosys", {"hi_data": up.tolist(), "lo_data": down.tolist()}),
                modifier(f"rate_{name}", "normsys", {"hi": 0.9, "lo": 1.15}),
                modifier(f"stat_{channel}", "staterror", (0.08 * nominal).tolist()),
                modifier(f"own_{channel}_{name}", "shapesys", (0.1 * nominal).tolist()),
                modifier("lumi", "lumi"),
            ]
            modifiers = [each for each in optional if draw(st.booleans())]
            modifiers += [modifier("mu", "normfactor")] * (name == "signal")
            samples.append({"name": name, "data": nominal.tolist(), "modifiers": modifiers})
            total = total + nominal * (random.uniform(0, 1) if name == "signal" else 1)
        channels.append({"name": channel, "samples": samples})
        observations.append({"name": channel, "data": random.poisson(total).tolist()})
    if kind := draw(st.sampled_from(["shapefactor", "normfactor", None])):  # with a region that measures it
        for channel in channels:
            channel["samples"][1]["modifiers"].append(modifier("free", kind))
        channels.append(
            {"name": "c", "samples": [{"name": "first", "data": [200.0] * bins, "modifiers": [modifier("free", kind)]}]}
        )
        observations.append({"name": "c", "data": random.poisson(220, bins).tolist()})
    used = {each["name"] for channel in channels for sample in channel["samples"] for each in sample["modifiers"]}
    parameters = [{"name": "lumi", "auxdata": [1.0], "sigmas": [0.03], "inits": [1.0], "bounds": [[0.8, 1.2]]}]
    parameters += [{"name": "rate_first", "fixed": True, "inits": [0.3]}] * draw(st.booleans())
    parameters += [{"name": "both", "bounds": [[-0.2, 3]]}] * draw(st.booleans())
    config = {"poi": "mu", "parameters": [each for each in parameters if each["name"] in used]}
    return {
        "channels": channels,
        "observations": observations,
        "measurements": [{"name": "m", "config": config}],
        "version": "1.0.0",
    }


@settings(max_examples=60)
@given(workspaces(), st.integers(0, 2**32))
def test_the_likelihood_and_its_derivatives(workspace, seed):
    model, stock = Model(workspace, None), pyhf.Workspace(workspace).model()
    likelihood, random = Newton(model).likelihood, np.random.default_rng(seed)
    point, other = np.where(model.start == 1, 0.7, -2) + np.where(model.start == 1, 0.6, 4) * random.random(
        (2, len(model.start))
    )
    data = model.data[None]

    def theirs(parameters):
        return -stock.logpdf(parameters, model.data)[0]

    ours = likelihood.nll(np.vstack([data, data]), np.array([point, other]))
    assert ours[0] - ours[1] == pytest.approx(theirs(point) - theirs(other), abs=1e-8)
    (gradient,), (hessian,), _ = likelihood.derivatives(data, point[None])
    steps = 1e-6 * np.eye(len(point))
    np.testing.assert_allclose(gradient, [(theirs(point + h) - theirs(point - h)) / 2e-6 for h in steps], 1e-5, 1e-5)
    above, below = (likelihood.derivatives(data.repeat(len(point), 0), point + sign * steps)[0] for sign in (1, -1))
    np.testing.assert_allclose(hessian, (above - below) / 2e-6, 1e-5, 1e-4)


@settings(max_examples=25)
@given(workspaces())
def test_cls(workspace):
    limit, stock = sb.backend().limit(workspace), pyhf.Workspace(workspace)
    model, before = stock.model(), pyhf.get_backend()
    pyhf.set_backend("numpy", pyhf.optimize.scipy_optimizer(tolerance=1e-12))
    try:
        observed, band = pyhf.infer.hypotest(1.0, stock.data(model), model, return_expected_set=True)
    finally:
        pyhf.set_backend(*before)
    np.testing.assert_allclose([limit.cls_observed, *limit.cls_expected], [observed, *band], 1e-3, 1e-6)
