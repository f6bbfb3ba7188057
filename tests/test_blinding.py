"""Blinding, and backgrounds from data."""

import numpy as np
import pytest

import sideband as sb
from helpers import gaussian, modifiers_of, quick

S, B, D = gaussian(2, 2000, 1), gaussian(0, 12_000, 2), gaussian(0, 6000, 3)
SIGNAL, BACKGROUND = sb.Sample(S, weight=0.02), sb.Sample(B, weight=0.25)
REGIONS = {"SR": {"cut": "y > 0"}, "CR": {"cut": "y <= 0", "bins": 1}}


def search(blind, data=D):
    return sb.search(
        SIGNAL, {"top": BACKGROUND}, data, classifier=quick("x"), regions=REGIONS, floating="top", blind=blind
    )


@pytest.mark.parametrize("blind", ["SR", "score > 0.5", "SR && x > 1", True])
def test_blinded_data_change_nothing_and_the_rest_still_constrain(blind):
    result = search(blind)
    hidden = np.asarray(sb.Sample(D | {"score": result.model.score(D), "SR": D["y"] > 0})[str(blind)])
    tampered = [{name: values[rows] for name, values in D.items()} for rows in (~hidden, hidden, hidden)]
    assert search(blind, tampered).summary() == result.summary()
    assert result.limit.observed is result.significance.observed is result.yields["data"] is None
    expected = 1 if blind is True else 2
    assert result.fit.values["norm_top"] == pytest.approx(expected, rel=0.05)
    top = result.regions["SR"]["bins"]["top"][-1]
    assert result.workspace["observations"][0]["data"][-1] == pytest.approx(expected * top, rel=0.05)


def test_a_control_region_keeps_its_visible_data():
    assert search("x > 1").regions["CR"]["bins"]["data"] == [np.sum((D["y"] <= 0) & (D["x"] <= 1))]


def test_a_cut_that_only_data_meet_cannot_blind():
    with pytest.raises(sb.InputError, match="selects no simulated event"):
        search("event > 29000000")


def selected(events, **options):
    return sb.Sample(events, define={"tight": "y > 0"}, cut="tight", **options)


def fakes_search(weight=0.25, define=None, **options):
    data, top = selected(D), selected(B, weight=weight)
    fakes = sb.from_data(data, subtract=[top], define=define or {"tight": "y <= 0"}, weight="0.5 + x / 10")
    return sb.search(
        selected(S, weight=0.02), {"top": top, "fakes": fakes}, data, observable="x", bins=[-9, 0, 9], **options
    )


def test_a_background_from_data_with_simulation_subtracted():
    def loose(events, power=1):
        return np.histogram(events["x"], [-9, 0, 9], weights=(events["y"] <= 0) * (0.5 + events["x"] / 10) ** power)[0]

    systematics = {
        "rate": {"normalisation": 0.1, "samples": "top"},
        "factor": {"normalisation": 0.3, "samples": "fakes"},
    }
    result = fakes_search(systematics=systematics)
    fakes = result.templates.channels["signal_region"].templates["fakes"]
    assert fakes.nominal == pytest.approx(loose(D) - 0.25 * loose(B))
    assert fakes.variance == pytest.approx(loose(D, 2) + 0.25**2 * loose(B, 2))
    assert fakes.variations["rate"][0] == pytest.approx(loose(D) - 0.275 * loose(B))
    assert modifiers_of(result, "fakes")["factor", "normsys"]["hi"] == pytest.approx(1.3)


def test_a_subtraction_that_leaves_less_than_nothing():
    with pytest.raises(sb.InputError, match="'fakes' is -.*outweighs the data"):
        fakes_search(weight=0.75)


def test_data_cannot_predict_themselves():
    with pytest.raises(sb.InputError, match="also fitted as data"):
        fakes_search(define={"tight": "y <= 1"})


def test_blinded_data_cannot_train():
    sideband = sb.from_data(sb.Sample(D), cut="y < 0.5")
    with pytest.raises(sb.InputError, match="would use blinded data"):
        sb.search(SIGNAL, BACKGROUND, D, classifier=quick("x"), train={"backgrounds": sideband}, blind="y > 0")


def test_a_blinding_cut_on_the_variable_that_a_background_from_data_inverts():
    plain = fakes_search(blind="x > 0")
    assert fakes_search(blind="y > 0 && x > 0").workspace == plain.workspace
    assert plain.regions["signal_region"]["bins"]["data"] == [np.sum((D["y"] > 0) & (D["x"] < 0)), None]
    assert fakes_search(blind="y > 1").regions["signal_region"]["bins"]["data"] == [None, None]


def test_what_is_blinded_for_one_signal_is_blinded_for_all():
    signals = {"right": SIGNAL, "left": sb.Sample(gaussian(-2, 2000, 4), weight=0.02)}
    clean, with_signal = (
        sb.search(signals, BACKGROUND, data, classifier=quick("x"), blind="score > 0").summary()
        for data in (D, [D, gaussian(3, 300, 5, 0.1)])
    )
    assert clean == with_signal


def test_a_blinding_cut_that_could_be_misread():
    data, background = (
        sb.Sample(each | {"run": np.ones(len(each["x"]), dtype=int)}, define={"SR": "y > 1"}) for each in (D, B)
    )
    options = {"observable": "x", "regions": REGIONS}
    with pytest.raises(sb.InputError, match="a cut on 'run'"):
        sb.search(background, background, data, blind="x > 1 || run > 5", **options)
    with pytest.raises(sb.InputError, match="'SR' is a region, and also a definition"):
        sb.search(background, background, data, blind=["SR"], **options)


def test_a_definition_that_nothing_uses():
    with pytest.raises(sb.InputError, match="nothing uses its definition 'tihgt'. Did you mean 'tight'"):
        fakes_search(define={"tihgt": "y <= 0"})


def test_a_transfer_factor_must_be_varied_in_data_too():
    data, top = (
        sb.Sample(each, define={"tight": "y > 0", "f": "0.5"}, cut="tight", weight=w) for each, w in ((D, 1), (B, 0.25))
    )
    backgrounds = {"top": top, "fakes": sb.from_data(data, subtract=top, define={"tight": "y <= 0"}, weight="f")}

    def search(**systematic):
        signal = sb.Sample(S, define={"f": "0.5"})
        return sb.search(signal, backgrounds, observable="x", bins=1, systematics={"f": systematic})

    with pytest.raises(sb.InputError, match=r"add samples: \[fakes\]"):
        search(up={"columns": {"f": 0.6}})
    assert modifiers_of(search(up={"columns": {"f": 0.6}}, samples="fakes"), "fakes")["f", "normsys"][
        "hi"
    ] == pytest.approx(1.2)
    fakes = search(normalisation={"top": 0.1, "fakes": 0.3}).templates.channels["signal_region"].templates["fakes"]
    assert fakes.variations["f"][0] == pytest.approx(0.5 * 1.3 * (np.sum(D["y"] <= 0) - 0.275 * np.sum(B["y"] <= 0)))
