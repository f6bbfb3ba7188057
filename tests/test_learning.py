import awkward as ak
import numpy as np
import pytest

import sideband as sb
from helpers import gaussian, quick
from sideband import testing
from sideband.learning.routing import fold_of

SIGNAL, BACKGROUND = gaussian(1, 2000, 1), gaussian(0, 2000, 2)


@pytest.fixture(scope="module")
def model():
    return sb.KFold(quick(), k=3).fit(SIGNAL, BACKGROUND)


def test_two_gaussians_give_the_known_auc_and_log_ratio():
    result = sb.classify(
        gaussian(1, 30_000, 1), gaussian(0, 40_000, 2), classifier=sb.classifier("bdt", features=["x"])
    )
    assert result.auc == pytest.approx(0.76025, abs=3 * result.auc_error)
    assert 0.001 < result.auc_error < 0.003
    x = np.linspace(-1, 2, 50)
    assert np.abs(result.model.score({"x": x}, unseen=True) - (x - 0.5)).mean() < 0.05


def test_no_event_is_scored_by_a_member_that_saw_it():
    """Deep trees on noise know their training events by heart."""
    options = {"trees": 40, "max_depth": 12, "l1": 0, "l2": 0, "min_gain": 0, "min_child_weight": 0}
    noise, recipe = gaussian(0, 2000, 3), quick(**options)
    assert np.mean(recipe.fit(noise, BACKGROUND).score(noise) > 0) > 0.8
    result = sb.classify(noise, BACKGROUND, classifier=recipe)
    assert result.auc == pytest.approx(0.5, abs=0.03)
    assert np.mean(result.model.score(noise) > 0) < 0.55
    assert result.overtraining_p < 0.01


@pytest.mark.parametrize("factor", [1e-6, 225892.0])
def test_the_scale_of_the_weights_changes_no_score(model, factor):
    scaled = sb.KFold(quick(), k=3).fit(*(sb.Sample(each, weight=factor) for each in (SIGNAL, BACKGROUND)))
    np.testing.assert_allclose(scaled.score(SIGNAL), model.score(SIGNAL), atol=1e-5)


@pytest.mark.parametrize(("name", "ranks_only"), [("bdt", False), ("dnn", False), ("bdt", True)])
def test_negative_weights_give_the_signed_density(name, ranks_only, monkeypatch):
    if ranks_only:
        monkeypatch.setattr(type(quick()), "log_ratio", False)
    signed = [sb.Sample(gaussian(0, 45_000, 1)), sb.Sample(gaussian(0, 15_000, 2, 0.5), weight=-1)]
    model = sb.classifier(name, features=["x"]).fit(signed, gaussian(0, 30_000, 3))
    x = np.linspace(-2, 2, 41)
    assert np.abs(model.score({"x": x}) - np.log((3 - 2 * np.exp(-1.5 * x**2)) / 2)).mean() < 0.08


def test_a_few_heavy_negative_events_cancel_their_neighbours():
    bump = [gaussian(1.5, 540, 3, 0.2), sb.Sample(gaussian(1.5, 18, 4, 0.2), weight=-30)]
    model = sb.classifier("bdt", features=["x"]).fit(gaussian(1, 4000, 1), [gaussian(0, 4000, 2), *bump])
    assert model.score({"x": np.linspace(1.3, 1.7, 20)}).mean() == pytest.approx(1, abs=0.4)  # 0 without them


def test_a_class_needs_a_positive_total():
    with pytest.raises(sb.InputError, match="background has 2,000 events whose weights sum to -2000"):
        quick().fit(SIGNAL, sb.Sample(BACKGROUND, weight=-1))
    with pytest.raises(sb.InputError, match="signal has no events"):
        quick().fit(sb.Sample(SIGNAL, cut="x > 99"), BACKGROUND)


def test_narrow_and_constant_features():
    result = sb.classify(SIGNAL, BACKGROUND, classifier=quick("1 + 3e-4 * x", "7"))
    assert result.auc > 0.73
    assert list(result.validation.ranking.items())[1] == ("7", 0)


def test_unusable_features_are_named():
    with pytest.raises(sb.InputError, match=r"'1 / \(x - x\)' is infinite"):
        quick("x", "1 / (x - x)").fit(SIGNAL, BACKGROUND)
    with pytest.raises(sb.InputError, match=r"'sqrt\(-1\)' is missing in every event"):
        quick("x", "sqrt(-1)").fit(SIGNAL, BACKGROUND)


def test_every_kind_of_missing_value_is_one(tmp_path):
    marked = SIGNAL | {"y": np.where(SIGNAL["y"] > 0, -999, SIGNAL["y"])}
    quick().fit(sb.Sample(marked, missing=-999), BACKGROUND).save(tmp_path / "model.sb")
    scores = sb.load(tmp_path / "model.sb").score({"x": [0.0] * 4, "y": [-999, np.nan, None, -998]})
    assert scores[0] == scores[1] == scores[2] > scores[3] + 1


def test_scores_do_not_depend_on_how_events_are_presented(model):
    events, scores = ak.Array(SIGNAL), model.score(SIGNAL)
    assert np.array_equal(model.score(events[[2, 0]]), scores[[2, 0]])
    assert np.array_equal(model.score(events[events.x > 1]), scores[SIGNAL["x"] > 1])
    assert np.array_equal(model.score(events[["y", "x", "event"]]), scores)
    assert np.array_equal(model.score(events, context=sb.Context(chunk_size=286)), scores)
    assert model.score(events[:0]).shape == (0,)
    masked = model.score(ak.mask(events, events.x > 1))
    assert np.isfinite(masked).all()
    assert np.array_equal(masked[SIGNAL["x"] > 1], scores[SIGNAL["x"] > 1])


def test_an_event_with_no_particles_gets_a_finite_score():
    signal, background = testing.gaussian_events(1, 500, 1), testing.gaussian_events(0, 500, 2)
    empty = signal[ak.num(signal.p) == 0]
    assert len(empty) and np.isfinite(quick("p.x[0]", "max(p.y)").fit(signal, background).score(empty)).all()


@pytest.mark.parametrize("first", [0, 2**24 + 1, 2**53 + 1, 2**63 + 1])
@pytest.mark.parametrize("step", [1, 2, 5, 2**20])
def test_folds_are_balanced_whatever_the_ids(first, step):
    counts = np.bincount(fold_of(np.uint64(first) + np.arange(20_000, dtype=np.uint64) * np.uint64(step), 5))
    assert np.abs(counts - 4000).max() < 4 * np.sqrt(3200)


def test_the_fold_rule_is_the_documented_one():
    import hashlib

    def fold(event):
        x = ((event ^ int.from_bytes(hashlib.sha256(b"fold").digest()[:8])) + 0x9E3779B97F4A7C15) % 2**64
        x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        x = (x ^ x >> 27) * 0x94D049BB133111EB % 2**64
        return int(((x ^ x >> 31) >> 11) / 2**53 * 5)

    events = [*range(50), 2**63 + 1]
    assert fold_of(np.array(events, dtype=np.uint64), 5).tolist() == list(map(fold, events))


def test_ids_that_hardly_vary_are_an_error():
    with pytest.raises(sb.InputError, match="hardly vary"):
        sb.KFold(quick()).fit(SIGNAL | {"event": np.zeros(2000, dtype=int)}, BACKGROUND)


def test_a_model_refuses_events_that_it_may_have_seen(write):
    files = [
        write(f"{n}.root", {"x": each["x"], "y": each["y"]}) for n, each in enumerate((SIGNAL, BACKGROUND, SIGNAL))
    ]
    model = sb.KFold(quick(), k=2).fit(*map(sb.read, files[:2]))
    held_out = model.score(sb.read(files[0]))
    assert np.array_equal(model.score(sb.read(files[0], cut="x > 1")), held_out[SIGNAL["x"] > 1])
    with pytest.raises(sb.InputError, match="unseen=True"):
        model.score(sb.read(files[2]))
    assert not np.array_equal(model.score(sb.read(files[2]), unseen=True), held_out)


def test_a_cap_keeps_the_same_events_in_any_chunking():
    recipe = quick(max_events=500)
    first, second = (recipe.fit(SIGNAL, BACKGROUND, sb.Context(chunk_size=size)).score(SIGNAL) for size in (150, 5000))
    assert np.array_equal(first, second)
    assert not np.array_equal(first, quick().fit(SIGNAL, BACKGROUND).score(SIGNAL))


def test_threads_and_workers_change_no_score(model):
    with sb.Context(chunk_size=700).workers(2) as workers:
        for context in (sb.Context(threads=2), workers):
            trained = sb.KFold(quick(), k=3).fit(SIGNAL, BACKGROUND, context)
            assert np.array_equal(trained.score(SIGNAL, context=context), model.score(SIGNAL))


def test_finished_trainings_are_recalled(tmp_path, monkeypatch):
    context = sb.Context(cache=tmp_path)
    scores = quick().fit(SIGNAL, BACKGROUND, context).score(SIGNAL)
    monkeypatch.setattr(type(quick()), "train_many", lambda *_: 1 / 0)
    assert np.array_equal(quick().fit(SIGNAL, BACKGROUND, context).score(SIGNAL), scores)
    with pytest.raises(ZeroDivisionError):
        quick().fit(sb.Sample(SIGNAL, cut="x > -1"), BACKGROUND, context)


def test_the_best_cut_is_that_of_a_plain_scan():
    signal, background = sb.Sample(SIGNAL, weight=0.01), sb.Sample(BACKGROUND, weight=0.2)
    figures = {
        "punzi": lambda s, b: s / 20 / (2.5 + np.sqrt(b)),
        "asimov": lambda s, b: np.sqrt(2 * ((s + b) * np.log(1 + s / b) - s)),
    }
    for name, figure in figures.items():
        result = sb.classify(signal, background, classifier=quick(), figure=name, sigma=5)
        s, b = result.model.score(signal), result.model.score(background)
        scan = [
            figure(0.01 * np.sum(s >= cut), 0.2 * np.sum(b >= cut)) for cut in np.r_[s, b] if np.sum(b >= cut) >= 10
        ]
        assert result.best_cut.value == pytest.approx(max(scan))
        assert result.best_cut.background == pytest.approx(0.2 * np.sum(b >= result.best_cut.threshold))


def test_sculpting_is_seen_only_where_the_score_knows_the_mass():
    inside, outside = (
        sb.classify(SIGNAL, BACKGROUND, classifier=quick("x"), mass=mass).best_cut.sculpting for mass in "xy"
    )
    assert inside.divergence > 0.5
    assert outside.divergence < 3 * outside.by_chance < 0.1


def test_ids_that_have_lost_digits_are_refused():
    with pytest.raises(sb.InputError, match="too large for its float32"):
        print(sb.Sample({"event": np.float32([2**40, 2**41])}).ids)
