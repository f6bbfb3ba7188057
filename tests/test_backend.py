import json

import numpy as np
import pyhf
import pytest
from scipy import optimize, stats

import sideband as sb
from helpers import modifier, textbook, workspace
from sideband import testing
from sideband_pyhf import newton
from sideband_pyhf.fitters import Newton
from sideband_pyhf.model import Model


@pytest.mark.parametrize(("name", "tolerance"), [("pyhf", 1e-4), ("pyhf-minuit", 1e-3), ("pyhf-toys", 0.06)])
def test_each_preset_keeps_the_contract_and_leaves_pyhf_alone(name, tolerance):
    before = pyhf.get_backend()
    testing.check_backend(sb.backend(name), tolerance)
    assert all(a is b for a, b in zip(before, pyhf.get_backend(), strict=True))


def test_the_known_cls():
    assert sb.backend().limit(textbook()).cls_observed == pytest.approx(0.05251497, rel=2e-4)


def test_the_known_interpolations():
    for each, expected in [
        (modifier("a", "normsys", {"hi": 1.2, "lo": 0.9}), 109.16182969),
        (modifier("a", "histosys", {"hi_data": [120], "lo_data": [90]}), 109.482421875),
    ]:
        model = Model(workspace([1], [100], [100], each), None)
        point = np.array([[0.5 * (name == "a") for name in model.names]])
        assert Newton(model).rates(point)[0, 0] == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize("cl", [0.68, 0.9, 0.95, 0.999])
def test_pyhf_finds_the_asked_cls_at_every_limit(cl):
    limit, stock = sb.backend().limit(textbook(), cl=cl), pyhf.Workspace(textbook())
    model = stock.model()
    for position, strength in enumerate([limit.observed, *limit.expected]):
        observed, band = pyhf.infer.hypotest(strength, stock.data(model), model, return_expected_set=True)
        assert [observed, *band][position] == pytest.approx(1 - cl, rel=5e-3)


@pytest.mark.parametrize("name", ["pyhf", "pyhf-toys"])
@pytest.mark.parametrize("scale", [1e-4, 1e4])
def test_the_limit_scales_inversely_with_the_signal(name, scale):
    backend = sb.backend(name, toys=500)
    plain, scaled = backend.limit(textbook()), backend.limit(textbook(scale))
    np.testing.assert_allclose(
        np.multiply([scaled.observed, *scaled.expected], scale), [plain.observed, *plain.expected], 1e-3
    )


def test_a_huge_strength_keeps_the_analytic_likelihood_exact():
    assert Newton(Model(textbook(1e-8), None)).rates(np.array([[1e8, 1, 1]]))[0] == pytest.approx([62, 63], rel=1e-12)


def test_extreme_yields():
    assert sb.backend().limit(workspace([1], [1e7], [1e7])).observed == pytest.approx(1.96 * 1e7**0.5, rel=2e-3)
    weak = sb.backend().limit(workspace([0.005], [28], [28], modifier("e", "staterror", [5])))
    assert 0.005 * weak.observed == pytest.approx(1.96 * np.sqrt(28 + 25), rel=0.12)


def test_the_significance_of_a_counting_experiment():
    def z(n, b):
        return np.sqrt(2 * (n * np.log(n / b) - n + b))

    found = sb.backend().significance(workspace([20], [100], [140]))
    assert (found.observed, found.expected) == pytest.approx((z(140, 100), z(120, 100)), rel=1e-5)
    assert sb.backend().significance(workspace([20], [100], [80])).observed == 0
    assert sb.backend().significance(workspace([1e4], [1], [1e4])).observed == pytest.approx(z(1e4, 1), rel=1e-5)


@pytest.mark.parametrize(("background", "seen"), [(0.5, 0), (1.2, 2), (3.0, 1), (4.5, 0), (12, 0), (12, 2), (30, 10)])
def test_toys_give_the_exact_poisson_limit_within_their_error(background, seen):
    exact = optimize.brentq(
        lambda s: stats.poisson.cdf(seen, s + background) / stats.poisson.cdf(seen, background) - 0.05, 0, 30
    )
    limit = sb.backend("pyhf-toys").limit(workspace([1], [background], [seen]))
    assert limit.observed == pytest.approx(exact, abs=3 * limit.errors[0])
    assert 0 < limit.errors[0] < 0.05 * exact


def test_toys_do_not_pretend_to_resolve_a_vanishing_cls():
    limit = sb.backend("pyhf-toys").limit(workspace([200], [0.01], [0]))
    assert limit.observed == pytest.approx(-np.log(0.05) / 200, abs=3 * limit.errors[0])
    assert np.log(limit.cls_observed) == pytest.approx(-200, rel=0.05) and limit.cls_errors is None


def test_toys_give_the_exact_poisson_significance_far_in_the_tail():
    found = sb.backend("pyhf-toys").significance(workspace([5], [1.0], [12]))
    assert found.observed == pytest.approx(stats.norm.isf(stats.poisson.sf(11, 1.0)), abs=0.05)


def test_a_fit_agrees_with_minuit():
    shapes = modifier("shape", "histosys", {"hi_data": [110, 60, 18], "lo_data": [92, 60, 23]})
    model = workspace(
        [1, 5, 10], [100, 60, 20], [104, 71, 39], shapes, modifier("norm", "normsys", {"hi": 1.1, "lo": 0.9})
    )
    fit, check = sb.backend().fit(model), sb.backend("pyhf-minuit").fit(model)
    assert fit.values == pytest.approx(check.values, abs=2e-3)
    assert fit.errors == pytest.approx(check.errors, rel=5e-3)
    assert fit.interval == pytest.approx(check.interval, abs=5e-3)
    assert fit.goodness_of_fit == pytest.approx(check.goodness_of_fit, abs=1e-3)
    np.testing.assert_allclose(
        [(i.up, i.down) for i in fit.ranking], [(i.up, i.down) for i in check.ranking], atol=3e-3
    )
    stock = pyhf.Workspace(model).model()
    np.testing.assert_allclose(
        sum(fit.postfit["region"].samples.values()), stock.expected_actualdata(list(fit.values.values()))
    )


def test_the_error_and_the_impact_of_a_simple_model():
    fit = sb.backend().fit(workspace([100], [10_000], [10_500], modifier("norm", "normsys", {"hi": 1.01, "lo": 0.99})))
    assert fit.values["mu"] == pytest.approx(5)
    assert fit.errors["mu"] == pytest.approx(np.sqrt(10_500 + 100**2) / 100, rel=1e-3)
    assert (fit.ranking[0].up, fit.ranking[0].down) == pytest.approx((-1, 1), rel=1e-3)
    assert fit.goodness_of_fit is None  # two parameters for two numbers


def test_fixed_parameters_bounds_and_measurements():
    free = modifier("k", "normfactor")
    model = workspace([10, 0], [50, 50], [70, 75], free, parameters=[{"name": "k", "bounds": [[0.5, 1.2]]}])
    model["measurements"].append(
        {"name": "held", "config": {"poi": "mu", "parameters": [{"name": "k", "inits": [1.1], "fixed": True}]}}
    )
    assert sb.backend().fit(model).values == pytest.approx({"mu": 1, "k": 1.2})
    assert sb.backend(measurement="held").fit(model).values == pytest.approx({"mu": 1.5, "k": 1.1})


@pytest.mark.parametrize("sign", [1, -1])
def test_the_deeper_of_two_minima_is_found(sign):
    """Both sides raise the yield. The slope at 0 leads to the side that does less for the second bin."""
    sides = dict(zip(("hi_data", "lo_data")[::sign], ([125, 100], [120, 103]), strict=True))
    model = workspace([1, 0], [100, 100], [125, 125], modifier("a", "histosys", sides))
    model["measurements"][0]["config"]["parameters"] = [{"name": "mu", "inits": [0], "fixed": True}]
    stock, grid = pyhf.Workspace(model).model(), np.linspace(-3, 3, 601)
    best = grid[np.argmax([stock.logpdf([a, 0], [125, 125, 0])[0] for a in grid])]
    assert sb.backend().fit(model).values["a"] == pytest.approx(best, abs=0.01)
    assert Newton(Model(model, None)).minimise(np.array([125.0, 125, 0]), np.zeros(2))[1][0, 0] * best < 0


def test_minuit_takes_over_where_newton_fails_and_a_failed_fit_is_never_a_number(monkeypatch):
    monkeypatch.setattr(newton, "_MOST_STEPS", 0)
    assert sb.backend().limit(textbook()).observed == pytest.approx(1.0116, rel=1e-3)
    monkeypatch.setattr("iminuit.Minuit.valid", False)
    with pytest.raises(sb.FitError, match="did not converge"):
        sb.backend().limit(textbook())


def test_a_likelihood_that_disagrees_with_pyhf_is_not_used(monkeypatch):
    monkeypatch.setattr("sideband_pyhf.likelihood._CODE_4", np.eye(7))
    model = workspace([12, 11], [50, 52], [51, 48], modifier("a", "normsys", {"hi": 1.2, "lo": 0.9}))
    assert sb.backend().limit(model).observed == sb.backend("pyhf-minuit").limit(model).observed


@pytest.mark.parametrize("middle", [0, -0.3])
def test_a_bin_without_background_is_named(middle):
    with pytest.raises(sb.InputError, match=f"bin 1 of channel 'region' is {middle}"):
        sb.backend().limit(workspace([1, 1, 1], [10, middle, 5], [10, 0, 5]))


@pytest.mark.parametrize("name", ["pyhf", "pyhf-toys"])
def test_a_limit_that_does_not_exist_is_infinite_and_loses_no_other(name):
    """The signal can vanish at a cost of 1 / 0.4 sigma, which the median needs not reach but +2 sigma would."""
    model = workspace([10], [100], [100])
    model["channels"][0]["samples"][0]["modifiers"].append(modifier("e", "staterror", [4]))
    limit = sb.backend(name, toys=500).limit(model)
    assert 2 < limit.expected[2] < 5 and limit.expected[4] == np.inf and 0.3 < limit.cls_observed < 0.5
    assert limit.summary()["expected"][4] is None


@pytest.fixture
def files(tmp_path):
    alone = textbook()
    signal = alone["channels"][0]["samples"].pop(0)

    def patch(scale):
        return [{"op": "add", "path": "/channels/0/samples/0", "value": signal | {"data": [12 * scale, 11 * scale]}}]

    patches = [{"metadata": {"name": f"m{n}", "values": [n]}, "patch": patch(n)} for n in (1, 2)]
    metadata = {"labels": ["m"], "digests": {"sha256": pyhf.utils.digest(alone)}}
    documents = {
        "whole": textbook(),
        "alone": alone,
        "p4": patch(4),
        "wrong": [{"op": "add", "path": "/channels/7/samples/0", "value": signal}],
        "set": {"metadata": metadata, "patches": patches, "version": "1.0.0"},
        "other": {"name": "package"},
    }
    for name, document in documents.items():
        (tmp_path / f"{name}.json").write_text(json.dumps(document), encoding="utf-8-sig")
    return {name: tmp_path / f"{name}.json" for name in documents}


def test_the_limit_command(cli, files):
    assert "1.012" in cli("limit", files["whole"]).out
    (point,) = json.loads(cli("limit", files["whole"], "--json", "--cl", 0.9).out)
    assert list(point) == ["name", "cls_observed", "cls_expected", "limit_observed", "limit_expected"]
    assert point["limit_expected"] == list(sb.backend().limit(textbook(), cl=0.9).expected)


@pytest.mark.parametrize("workers", [1, 2])
def test_one_failed_point_loses_none_of_the_others(cli, files, workers):
    patches = [part for name in ("set", "wrong", "p4") for part in ("--patch", files[name])]
    done = cli("limit", files["alone"], *patches, "--json", "--workers", workers)
    limits = {point["name"]: point["limit_observed"] for point in json.loads(done.out)}
    assert limits.pop("wrong") is None
    assert limits == pytest.approx({"m1": 1.0116, "m2": 0.5058, "p4": 0.2529}, rel=1e-3)
    assert done.status == 2 and "wrong: the patch does not apply" in done.err


def test_unusable_workspaces_are_explained(cli, files):
    for arguments, message in [
        ([files["alone"]], "background-only"),
        ([files["other"]], "not a HistFactory workspace"),
        ([files["p4"]], "goes after --patch"),
        ([__file__], "not JSON"),
        ([files["whole"], "--patch", files["set"]], "another workspace"),
    ]:
        done = cli("limit", *arguments)
        assert done.status == 2 and message in done.err
