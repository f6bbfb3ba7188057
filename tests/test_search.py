import gc
import json

import numpy as np
import pyhf
import pytest
import uproot

import sideband as sb
from helpers import gaussian, modifiers_of, quick
from sideband.events.frame import Frame
from sideband.events.source import ArraySource
from sideband.testing import gaussian_events

S, B, D = gaussian(1.5, 2000, 1), gaussian(0, 8000, 2), gaussian(0, 4000, 3)
SIGNAL, BACKGROUND = sb.Sample(S, weight=0.02), sb.Sample(B, weight=0.5)
SYSTEMATICS = {
    "lumi": {"normalisation": 0.03},
    "scale": {"up": {"columns": {"x": "x + 0.03"}}, "down": {"columns": {"x": "x - 0.03"}}},
    "tilt": {"samples": "top", "up": {"factor": "1 + 0.03 * x"}},
}


def search(signal=SIGNAL, data=D, **options):
    return sb.search(signal, {"top": BACKGROUND}, data, **{"classifier": quick(), "systematics": SYSTEMATICS} | options)


@pytest.fixture(scope="module")
def result():
    return search()


def test_templates_are_histograms_of_the_held_out_scores(result):
    region = result.regions["signal_region"]
    edges = [-np.inf, *region["edges"][1:-1], np.inf]
    for name, events, weight in (("signal", S, 0.02), ("top", B, 0.5), ("data", D, 1)):
        assert region["bins"][name] == pytest.approx(weight * np.histogram(result.model.score(events), edges)[0])
    assert result.yields == pytest.approx({"signal": 40, "top": 4000, "data": 4000})
    assert min(region["bins"]["top"]) >= 5


def test_pyhf_finds_cls_at_the_limit_on_the_written_workspace(result, tmp_path):
    result.files()["workspace.json"](tmp_path / "workspace.json")
    workspace = pyhf.Workspace(json.loads((tmp_path / "workspace.json").read_text()))
    model = workspace.model()
    assert pyhf.infer.hypotest(result.limit.observed, workspace.data(model), model) == pytest.approx(0.05, rel=0.01)


@pytest.mark.parametrize("scale", [1e-4, 1e4])
def test_the_excluded_cross_section_does_not_depend_on_the_assumed_one(result, scale):
    scaled = search(SIGNAL.weighted(scale))
    assert np.multiply([scaled.limit.observed, *scaled.limit.expected], scale) == pytest.approx(
        [result.limit.observed, *result.limit.expected], rel=1e-3
    )
    assert np.isfinite([scaled.significance.observed, scaled.significance.expected]).all()


def test_the_bins_never_look_at_data(result):
    other = search(data=None)
    assert other.regions["signal_region"]["edges"] == result.regions["signal_region"]["edges"]
    assert other.limit.observed is other.significance.observed is other.fit.goodness_of_fit is None
    assert other.limit.expected[2] == pytest.approx(result.limit.expected[2], rel=0.1)


def test_chunks_and_workers_change_nothing(result):
    with sb.Context(chunk_size=1100).workers(2) as context:
        other = search(context=context)
    assert other.regions["signal_region"]["edges"] == result.regions["signal_region"]["edges"]
    assert other.limit.observed == pytest.approx(result.limit.observed, rel=1e-9)


def test_an_injected_signal_is_found():
    found = search(data=[D, gaussian(1.5, 200, 4)])
    assert found.fit.values["mu"] == pytest.approx(5, abs=2 * found.fit.errors["mu"])
    assert found.significance.observed == pytest.approx(found.fit.values["mu"] / found.fit.errors["mu"], rel=0.15)


def test_a_floating_background_is_measured_in_its_control_region():
    regions = {"SR": {"cut": "y > 0 && score > -1"}, "CR": {"cut": "y <= 0", "bins": 1}}
    fitted = sb.search(
        SIGNAL, {"top": BACKGROUND.weighted(0.5)}, D, classifier=quick("x"), regions=regions, floating="top"
    )
    assert fitted.fit.values["norm_top"] == pytest.approx(2, rel=0.05)
    assert fitted.regions["CR"]["bins"]["data"] == [np.sum(D["y"] <= 0)]
    assert fitted.regions["SR"]["yields"]["data"] == np.sum((D["y"] > 0) & (fitted.model.score(D) > -1))


def test_values_beyond_the_edges_count_in_the_outer_bins():
    found = search(classifier=None, observable="x", bins=[-1, 0, 1])
    assert found.regions["signal_region"]["bins"]["data"] == [np.sum(D["x"] < 0), np.sum(D["x"] >= 0)]
    assert found.auc is None


def test_few_events_bring_toys_by_default(result):
    rare = sb.search(SIGNAL, BACKGROUND.weighted(2e-5), observable="x", bins=1)
    assert (result.backend, rare.backend) == ("pyhf", "pyhf-toys")
    assert 40 * rare.limit.expected[2] == pytest.approx(3, rel=0.08)  # no event is the median outcome
    assert sb.search(SIGNAL, BACKGROUND.weighted(2e-5), observable="x", bins=1, backend="pyhf").backend == "pyhf"


def test_the_samples_that_train_may_differ_from_those_fitted():
    other = search(train={"backgrounds": gaussian(3, 2000, 5), "cut": "y < 2"})
    assert other.model.score({"x": [0.0], "y": [0.0]}, unseen=True) > 1  # the reverse of the fitted background
    assert other.yields["top"] == pytest.approx(4000)


def test_several_signals_give_the_limit_against_mass(write_tree, tmp_path):
    options = {"generator_weight": 1, "cross_section": 0.04, "luminosity": 1}
    signals = {
        f"m/{m}": sb.read(write_tree(f"{m}.root", gaussian(m / 200, 1000, m)), mass=m, **options) for m in (400, 200)
    }
    scan = search(signals, systematics={})
    light, heavy = (scan.signals[name].limit for name in ("m/200", "m/400"))
    assert heavy.expected[2] < light.expected[2] / 2
    assert scan.plot().lines[0].x.tolist() == [200, 400]
    assert pytest.approx(0.04 * np.array([light.expected, heavy.expected])) == scan.plot().band.T
    sb.save(scan, tmp_path / "out")
    assert (
        json.loads((tmp_path / "out/result.json").read_text())["signals"]["m/200"]["limit"]["observed"]
        == light.observed
    )
    assert sb.backend().limit(tmp_path / "out/workspace_m_400.json").observed == pytest.approx(heavy.observed, rel=1e-4)


def test_the_datacard_and_its_histograms_are_the_workspace(tmp_path):
    result = search(floating="top")
    for name, write in result.files().items():
        write(tmp_path / name)
    rows = [line.split() for line in (tmp_path / "datacard.txt").read_text().splitlines()]
    for row in (
        "shapes * * templates.root $CHANNEL/$PROCESS $CHANNEL/$PROCESS_$SYSTEMATIC",
        *("imax 1", "jmax 1", "process signal top", "process 0 1", "lumi lnN 0.97/1.03 0.97/1.03"),
        *("scale shape 1 1", "tilt shape - 1", "norm_top rateParam * top 1 [0,100]"),
    ):
        assert row.split() in rows
    stored, top = (
        uproot.open(tmp_path / "templates.root")["signal_region"],
        result.templates.channels["signal_region"].templates["top"],
    )
    assert stored["data_obs"].values().sum() == 4000
    assert stored["top"].variances() == pytest.approx(top.variance)
    assert stored["top_scaleDown"].values() == pytest.approx(top.variations["scale"][1])
    assert ("tilt", "histosys") in modifiers_of(result, "top")


def test_a_signal_that_its_own_error_can_remove_has_no_limit():
    with pytest.raises(sb.FitError, match="no signal strength can be excluded"):
        sb.search(sb.Sample({"x": [1.0]}), BACKGROUND, observable="x", bins=1)


def test_results_print_in_a_terminal_and_a_notebook(result):
    assert f"{result.limit.observed:.4g}" in repr(result) and "<table>" in result._repr_html_()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"regions": {"a": {"cut": "y > 0"}, "b": {"cut": "y < 1"}}}, "'a' and 'b' share events"),
        ({"regions": {"a": {"cut": "y > 3.3"}}}, "region 'a'.*fewer than the 10 effective"),
        ({"regions": {"a": {"cut": "y > 0"}, "b": {"cut": "y < -9"}}}, "region 'b': it has no background"),
        ({"observable": "sqrt(x)"}, "observable 'sqrt\\(x\\)' is NaN"),
        ({"observable": "x", "bins": [0, 1, 4.5, 9]}, "background is 0 in bin 2"),
        ({"data": sb.Sample(D, cut="x > 99")}, "no event of the data"),
        ({"bins": [1, 0]}, "edges must rise"),
        ({"classifier": None}, "needs an 'observable'"),
        ({"floating": ["topp"]}, "Did you mean 'top'"),
        ({"systematics": {"mu": {"normalisation": 0.1}}}, "belongs to a parameter"),
        ({"signal": SIGNAL.weighted(-1), "classifier": None, "observable": "x"}, "yield of -40"),
    ],
)
def test_mistakes_are_explained(options, message):
    with pytest.raises(sb.InputError, match=message):
        search(**options)


def test_a_chunk_is_freed_at_once_and_not_by_the_collector():
    def prepare(events, sample, variation):
        return {"z": 2 * events.x}

    def alive():
        return sum(type(each) in (Frame, ArraySource) for each in gc.get_objects())

    samples = [sb.Sample(gaussian_events(n, 900, n), prepare=prepare, define={"q": "p[p.x > 0]"}) for n in (1, 0)]
    options = {"systematics": {"shift": {"up": {"columns": {"x": "x + 0.1"}}}}, "context": sb.Context(chunk_size=100)}
    gc.collect()
    gc.disable()
    try:
        before = alive()
        sb.search(*samples, classifier=quick("z", "sum(q.y)"), blind="score > 1", folds=2, **options)
        assert alive() == before
    finally:
        gc.enable()
