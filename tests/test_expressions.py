import awkward as ak
import numpy as np
import pytest
import vector
from hypothesis import given, settings, strategies as st

import sideband as sb

JETS = ak.zip(
    {
        "pt": [[50.0, 40.0, 20.0], [], [35.0], [90.0, 10.0]],
        "eta": [[0.5, -2.6, 1.0], [], [0.1], [-1.0, 3.0]],
        "phi": [[3.0, -3.0, 1.0], [], [0.2], [0.4, 2.0]],
        "mass": [[5.0, 4.0, 2.0], [], [3.0], [9.0, 1.0]],
    }
)
COLUMNS = {
    "Jet": JETS,
    "m": [1.5, 0.5, 2.5, 1.2],
    "n": np.array([3, 0, 1, 2], dtype=np.uint32),
    "ok": [True, False, True, False],
}
NAN = np.nan


@pytest.fixture(params=["file", "array"])
def events(request, write):
    return sb.read(write("events.root", COLUMNS)) if request.param == "file" else sb.Sample(COLUMNS)


VALUES = {
    "Jet_pt[0]": [50, NAN, 35, 90],
    "Jet.pt[:, 1]": [40, NAN, NAN, 10],
    "Jet[-1].pt": [20, NAN, 35, 10],
    "nJet": [3, 0, 1, 2],
    "sum(Jet_pt[Jet_pt > 30])": [90, 0, 35, 90],
    "Sum$(Jet_pt * (Jet_pt > 30))": [90, 0, 35, 90],
    "ak.sum(Jet.pt[:2], axis=1)": [90, 0, 35, 100],
    "count(Jet[Jet.pt > 30 && TMath::Abs(Jet.eta) < 2.4])": [1, 0, 1, 1],
    "max(Jet_pt / m)": [50 / 1.5, NAN, 14, 75],
    "Jet_pt[argmin(abs(Jet_eta))]": [50, NAN, 35, 90],
    "Jet_pt[argsort(Jet_pt)][0]": [20, NAN, 35, 10],
    "Alt$(Jet_pt[1], -1)": [40, -1, -1, 10],
    "sum(Jet_pt[[0, 2]])": [70, 0, 35, 90],
    "max([m, 1, n])": [3, 1, 2.5, 2],
    "ok < 0xFFFFFFFFFFFFFFFF": [1, 1, 1, 1],
    "m^2": [2.25, 0.25, 6.25, 1.44],
    "-m**2": [-2.25, -0.25, -6.25, -1.44],
    "n - 2": [1, -2, -1, 0],
    "n / 2": [1.5, 0, 0.5, 1],
    "ok ? m : 2 * m": [1.5, 1, 2.5, 2.4],
    "delta_phi(Jet_phi[0], Jet_phi[1])": [6 - 2 * np.pi, NAN, NAN, -1.6],
    "min(min_delta_r(Jet[1:], Jet[:1]))": [np.hypot(0.5, 2), NAN, NAN, np.hypot(4, 1.6)],
}


def test_values(events):
    for text, expected in VALUES.items():
        np.testing.assert_allclose(ak.to_numpy(events[text]), expected, err_msg=text)


def test_four_vectors_agree_with_vector(events):
    jets = vector.zip({name: JETS[name] for name in JETS.fields})[[0, 3]]
    pairs = events.where("nJet > 1")
    np.testing.assert_allclose(pairs["(Jet[0] + Jet[1]).mass"], (jets[:, 0] + jets[:, 1]).mass)
    np.testing.assert_allclose(pairs["delta_r(Jet[0], Jet[1])"], jets[:, 0].deltaR(jets[:, 1]))
    np.testing.assert_allclose(pairs["sum(Jet).pt"], ak.sum(jets, axis=1).pt)


CUTS = {
    **dict.fromkeys(
        ["m > 1 and m < 2", "m > 1 && m < 2", "m > 1 & m < 2", "(m > 1) & (m < 2)", "1 < m < 2"], (1.5, 1.2)
    ),
    **dict.fromkeys(["!ok", "not ok", "~ok", "ok == false"], (0.5, 1.2)),
    "Jet_pt[1] > 15": (1.5,),
    "!(Jet_pt[1] > 15)": (1.2,),  # a cut on a missing value fails, negated or not
    "Jet_pt[1] > 15 || ok": (1.5, 2.5),
    "any(Jet_pt > 60) or n == 0": (0.5, 1.2),
    "(n & 2) == 2": (1.5, 1.2),
}


def test_cuts_mean_what_was_meant_in_every_chunk(events):
    for cut, expected in CUTS.items():
        for size in (1, 4):
            kept = [value for part in events.where(cut).parts(size) for value in part["m"].tolist()]
            assert tuple(kept) == expected, cut


@pytest.mark.parametrize(
    ("cut", "message"),
    [
        ("Jet_pt > 30", r"per particle.*any\(\.\.\.\).*sum.*index"),
        ("Jet_ptt[0] > 1", "Did you mean 'Jet.pt'"),
        ("sqr(m) > 1", "Did you mean 'sqrt'"),
        ("m = 1", "Compare with =="),
        ("!m > 1", r"Write !\(x > 1\)"),
        ("m & ok", "Write &&"),
        ("(m > 1", "is missing"),
        ("sum(Jet_pt + Jet_pt[Jet_pt > 30]) > 1", "different lengths"),
        ("__import__('os').system('true')", "no function"),
        ("m.__class__", "of a plain number"),
        ("(" * 200 + "m" + ")" * 200, "deeper than the limit"),
        ("m + " * 6000 + "m", "longer than the limit"),
    ],
    ids=lambda value: value[:20],
)
def test_mistakes_are_explained(cut, message):
    with pytest.raises(sb.ExpressionError, match=message):
        len(sb.Sample(COLUMNS, cut=cut))


def test_definitions_may_use_each_other_but_not_themselves():
    events = sb.Sample(COLUMNS, define={"ht": "sum(jets.pt)", "jets": "Jet[Jet.pt > 30]", "a": "b + 1", "b": "a"})
    assert events["ht"].tolist() == [90, 0, 35, 90]
    with pytest.raises(sb.ExpressionError, match="refers to itself"):
        events["a"]


def test_missing_values_sort_last_and_infinite_ones_do_not():
    events = sb.Sample({"v": [[NAN, np.inf, 1, 1], [NAN, -np.inf], [NAN], []]})
    assert events["argsort(v)"].tolist() == [[2, 3, 1, 0], [1, 0], [0], []]
    assert (events["argmin(v)"].tolist(), events["argmax(v)"].tolist()) == ([2, 1, None, None], [1, 1, None, None])
    with pytest.raises(sb.ExpressionError, match="already has one value"):
        events["argmax(inf)"]


def test_a_declared_marker_is_missing_like_none_and_nan():
    events = sb.Sample({"a": [1.0, -999.0, NAN, None], "i": [1, -999, 3, None]}, missing=-999)
    assert events["is_missing(a)"].tolist() == [False, True, True, True]
    assert events["fill_missing(i + 1, 0)"].tolist() == [2, 0, 4, 0]
    assert len(events.where("a < 5")) == 1


def _combined(parts):
    def binary(symbol, function):
        return st.tuples(parts, parts).map(
            lambda ab: (f"({ab[0][0]} {symbol} {ab[1][0]})", lambda e: function(ab[0][1](e), ab[1][1](e)))
        )

    def reduced(text, function):
        return parts.map(lambda a: (text.format(f"(J_v + {a[0]})"), lambda e: function(e.J.v + a[1](e))))

    return st.one_of(
        binary("+", np.add),
        binary("-", np.subtract),
        binary("*", np.multiply),
        reduced("sum({})", lambda x: ak.sum(x, axis=1)),
        reduced("sum({0}[{0} > 0.5])", lambda x: ak.sum(x[x > 0.5], axis=1)),
        reduced("count({} <= 1)", lambda x: ak.sum(x <= 1, axis=1)),
        reduced("fill_missing(max({}), 7)", lambda x: ak.fill_none(ak.max(x, axis=1), 7)),
        reduced("fill_missing({}[1], 3)", lambda x: ak.fill_none(ak.pad_none(x, 2)[:, 1], 3)),
        reduced("sum({}[-2:])", lambda x: ak.sum(x[:, -2:], axis=1)),
    )


_LEAVES = st.sampled_from(
    [("a", lambda e: e.a), ("J.v", lambda e: e.J.v), ("2", lambda e: 2), ("nJ", lambda e: ak.num(e.J))]
)
_NUMBER = st.integers(-8, 8).map(lambda n: n / 4)


@settings(max_examples=200)
@given(
    st.recursive(_LEAVES, _combined, max_leaves=5),
    st.lists(st.tuples(_NUMBER, st.lists(_NUMBER, max_size=4)), min_size=1, max_size=5),
)
def test_random_expressions_agree_with_awkward(expression, rows):
    values = ak.unflatten(np.array([v for _, each in rows for v in each], dtype=float), [len(each) for _, each in rows])
    events = ak.Array({"a": [a for a, _ in rows], "J": ak.zip({"v": values})})[::-1]
    text, function = expression
    assert sb.Sample(events)[f"a + {text}"].tolist() == (events.a + function(events)).tolist()


_TOKENS = "m n ok Jet Jet_pt .pt .mass 0 1 -1 2.5 1e400 'a' ( ) [ ] , : + - * / % ** && | ! ~ < == ? "
_TOKENS += "sum( min( where( delta_r( argmax("


@settings(max_examples=1500)
@given(st.lists(st.sampled_from(_TOKENS.split()), min_size=1, max_size=7))
def test_any_text_gives_a_value_per_event_or_an_expression_error(tokens):
    try:
        values = sb.Sample(COLUMNS)[" ".join(tokens)]
    except sb.ExpressionError:
        return
    assert len(values) == 4
