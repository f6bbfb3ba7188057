"""Binning, the treatment of variations, and workspaces from histograms."""

import hist
import numpy as np
import pyhf
import pytest
from scipy.stats import norm

import sideband as sb
from sideband.core.histograms import sums
from sideband.inference import binning
from sideband.inference.shapes import mirrored, smoothed


def automatic(signal, background, weights=1.0):
    edges = binning.fine_edges(signal, background)
    region = np.vstack(
        [sums(edges, signal, np.ones(len(signal)))[0], sums(edges, background, weights * np.ones(len(background)))]
    )
    (kept,) = binning.merge([region], [binning.MOST_BINS])
    return edges[kept], np.add.reduceat(region, kept[:-1], axis=1)


def test_every_bin_has_enough_background_under_signed_weights():
    random = np.random.default_rng(0)
    for _ in range(10):
        weights = random.choice([-1, 1], 3000, p=[0.3, 0.7]) * random.lognormal(size=3000)
        _, (_, background, variance) = automatic(random.normal(3, 1, 1000), random.normal(size=3000), weights)
        assert len(background) > 2 and np.all(background > 0) and np.all(background**2 / variance > 9.999)


def test_a_narrow_peak_in_the_middle_is_resolved():
    random = np.random.default_rng(1)
    signal, background = random.normal(50, 0.5, 5000), random.uniform(0, 100, 50_000)
    fine = np.linspace(0, 100, 501)
    ideal = binning.rough_limit(5000 * np.diff(norm.cdf(fine, 50, 0.5)), np.full(500, 100.0), np.full(500, 100.0))
    assert binning.rough_limit(*automatic(signal, background)[1]) < 1.05 * ideal


def test_the_bins_do_not_pick_out_fluctuations_of_the_simulation():
    """If they did, the true background would look like a signal of about 0.9 sigma."""
    random, excesses = np.random.default_rng(2), []
    for _ in range(40):
        edges, (signal, background, variance) = automatic(random.normal(1.2, 1, 10_000), random.normal(size=10_000))
        true = 10_000 * np.diff(norm.cdf([-np.inf, *edges[1:-1], np.inf]))
        spread = background + variance
        excesses.append(np.sum(signal * (true - background) / spread) / np.sqrt(np.sum(signal**2 / spread)))
    assert np.mean(excesses) < 0.5


def test_smoothing_removes_noise_and_keeps_the_total_and_any_significant_feature():
    random, nominal = np.random.default_rng(3), np.full(12, 400.0)
    truth, errors = nominal * np.linspace(-0.02, 0.05, 12), []
    for _ in range(30):
        changes = random.normal(truth[:, None] / 16, 2.5, (12, 16))
        result = smoothed(nominal, nominal, changes)
        assert result.sum() == pytest.approx(changes.sum())
        errors.append([np.mean((each - truth) ** 2) for each in (result, changes.sum(axis=1))])
    assert np.divide(*np.mean(errors, axis=0)) < 0.4
    changes[5] += 400 / 16
    assert smoothed(nominal, nominal, changes)[5] == pytest.approx(changes[5].sum(), rel=0.05)


def test_a_mirrored_side_stays_positive():
    assert mirrored(np.full(3, 10.0), np.array([11.0, 4.0, 50.0])).tolist() == pytest.approx([9, 16, 0.4])


@pytest.fixture
def filled():
    histogram = (
        hist.Hist.new.StrCat([], name="dataset", growth=True)
        .StrCat([], name="systematic", growth=True)
        .Reg(2, 0, 2, name="m")
        .Weight()
    )
    for dataset, systematic, weights in [
        ("stop", "nominal", [1, 5]),
        ("top", "nominal", [100, 50]),
        ("top", "jesUp", [110, 60]),
        ("top", "jes_down", [95, 40]),
        ("top", "fsrUp", [110, 55]),
        ("top", "tinyUp", [100.01, 50]),
        ("data", "nominal", [98, 57]),
    ]:
        histogram.fill(dataset, systematic, np.tile([-5, 7], 100), weight=np.tile(weights, 100) / 100)
    return histogram


def test_a_workspace_from_a_histogram(filled):
    workspace = sb.templates(
        filled, signal="stop", data="data", floating=["top"], normalisations={"lumi": {"stop": 0.02}}
    )
    pyhf.Workspace(workspace).model()
    signal, top = (
        {(m["name"], m["type"]): m["data"] for m in each["modifiers"]} for each in workspace["channels"][0]["samples"]
    )
    assert workspace["observations"][0]["data"] == pytest.approx([98, 57])  # from the flow bins
    assert set(signal) == {("mu", "normfactor"), ("stat_signal_all", "staterror"), ("lumi", "normsys")}
    assert {name for name, _ in top} == {"norm_top", "stat_background_all", "jes", "fsr"}
    assert top["fsr", "normsys"] == pytest.approx({"hi": 1.1, "lo": 0.9}) and ("fsr", "histosys") not in top
    assert np.multiply(top["jes", "histosys"]["lo_data"], top["jes", "normsys"]["lo"]) == pytest.approx([95, 40])
    assert top["stat_background_all", "staterror"] == pytest.approx([10, 5])
    by_process = {name: filled[name, ...] for name in ("stop", "top", "data")}
    assert (
        sb.templates(by_process, signal="stop", data="data", floating=["top"], normalisations={"lumi": {"stop": 0.02}})
        == workspace
    )


@pytest.mark.parametrize("middle", [0, -0.3])
def test_a_users_bin_without_background_is_named(middle):
    signal, background = (
        hist.Hist.new.Reg(3, 0, 3, name="m").Weight().fill([0, 1, 2], weight=w) for w in (1, [10, middle, 5])
    )
    with pytest.raises(sb.InputError, match=rf"background is {middle} in bin 1 \(1 to 2 in m\)"):
        sb.templates({"s": signal, "b": background}, signal="s")


def test_unusable_histograms(filled):
    with pytest.raises(sb.InputError, match="Did you mean 'stop'"):
        sb.templates(filled, signal="stopp", data="data")
    with pytest.raises(sb.InputError, match="'data' would be a background"):
        sb.templates(filled, signal="stop")
    weighted = hist.Hist.new.Reg(3, 0, 3).Double().fill([0, 1, 2], weight=0.5)
    with pytest.raises(sb.InputError, match="keeps no variances"):
        sb.templates({"s": weighted, "b": weighted}, signal="s")
