"""The contract of each hook, as checks that a plugin's own tests can call. The built-in methods pass the same.

Each takes a recipe, runs it on small seeded samples with known answers, and raises ``PluginError`` at the first
promise that it breaks. The samples have the flat columns ``x`` and ``y`` and the particles ``p.x`` and ``p.y``.
"""

from __future__ import annotations

import json
import pickle
import tempfile
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np

import sideband as sb
from sideband.core.arrays import Array
from sideband.learning.metrics import Roc


def _promise(kept: Any, recipe: Any, text: str) -> None:
    if not kept:
        raise sb.PluginError(f"the {recipe.kind} {recipe.name!r} breaks its contract: {text}")


def gaussian_events(mean: float, count: int, seed: int, width: float = 1.0) -> ak.Array:
    """``x`` is normal and ``y`` is noise. There are up to three particles, each with the event's ``x``."""
    random = np.random.default_rng(seed)
    x, counts = random.normal(mean, width, count), np.minimum(random.poisson(4, count), 3)
    particles = ak.unflatten(ak.zip({"x": np.repeat(x, counts), "y": random.normal(size=counts.sum())}), counts)
    return ak.Array({"event": seed * 10**7 + np.arange(count), "x": x, "y": random.normal(size=count), "p": particles})


def _check_recipe(recipe: Any) -> None:
    described = json.loads(json.dumps(recipe.describe()))
    del described["method"]
    _promise(type(recipe)(**described) == recipe, recipe, "its options must survive a trip through JSON")
    _promise(pickle.loads(pickle.dumps(recipe)) == recipe, recipe, "it must pickle, to reach workers")


def _check_result(recipe: Any, result: Any) -> None:
    _promise(isinstance(result, sb.Result), recipe, "it must return a sideband.Result")
    with tempfile.TemporaryDirectory() as folder:
        sb.save(result, folder)


def _copies(model: Any) -> list[Any]:
    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder) / "model.sb")
        sb.register(type(model.recipe))
        return [pickle.loads(pickle.dumps(model)), sb.load(Path(folder) / "model.sb")]


def check_classifier(recipe: sb.Classifier, events: int = 10_000) -> None:
    """N(1, 1) against N(0, 1), whose log density ratio is x - 1/2. The inputs must include ``x`` or ``p.x``."""
    _check_recipe(recipe)
    signal, background = gaussian_events(1, events // 2, 1), gaussian_events(0, events, 2)
    test = ak.concatenate([gaussian_events(1, 2000, 3), gaussian_events(0, 2000, 4)])
    model = recipe.fit(signal, background)
    scores, x, labels = model.score(test), np.asarray(test.x), np.repeat([1, 0], 2000)

    def same(other: Array, rows: Any = slice(None), tolerance: float = 1e-5) -> bool:
        return np.allclose(other, scores[rows], rtol=0, atol=tolerance)

    reached, best = (Roc.of(each, labels, np.ones(len(x))).auc for each in (scores, x))
    _promise(reached > best - 0.02, recipe, f"its AUC is {reached:.3f}, where {best:.3f} is possible")
    if recipe.log_ratio:
        error = np.sqrt(np.mean((scores - x + 0.5)[np.abs(x - 0.5) < 1.5] ** 2))
        _promise(error < 0.25, recipe, f"its score is off the log density ratio by {error:.2f}; set log_ratio = False")
    _promise(same(model.score(test[[7, 2]]), [7, 2]), recipe, "a score must not depend on the other events")
    chunked = model.score(test, context=sb.Context(chunk_size=572))
    _promise(same(chunked) and not len(model.score(test[:0])), recipe, "a score must not depend on the chunks")
    for copy in _copies(model):
        _promise(same(copy.score(test)), recipe, "a pickled or restored model must score alike")
    rescaled = recipe.fit(sb.Sample(signal, weight=2.0**-20), sb.Sample(background, weight=2.0**18))
    _promise(same(rescaled.score(test), tolerance=1e-3), recipe, "the same seed and events must give the same model")

    narrow = [ak.with_field(ak.with_field(each, 1 + 3e-4 * each.x, "x"), 7, "y") for each in (signal, background, test)]
    reached = Roc.of(recipe.fit(*narrow[:2]).score(narrow[2]), labels, np.ones(len(x))).auc
    _promise(reached > best - 0.02, recipe, f"with a narrow and a constant feature its AUC is only {reached:.3f}")
    gaps = [ak.with_field(each, np.where(each.y > 1, np.nan, each.x), "x") for each in (signal, background)]
    recipe.fit(*gaps).score(gaps[0])
    model.score(gaps[0])  # the core refuses scores that are not finite
    if recipe.log_ratio:
        _check_signed(recipe, events)


def _check_signed(recipe: sb.Classifier, events: int) -> None:
    """N(-1, 1) is added to the signal and subtracted again. Without the subtraction, -1 would score -0.7."""
    cancelling = (sb.Sample(gaussian_events(-1, events // 4, seed), weight=sign) for seed, sign in ((6, 1), (7, -1)))
    model = recipe.fit([gaussian_events(1, events, 5), *cancelling], gaussian_events(0, events, 8))
    learnt = model.score(gaussian_events(-1, 500, 9, 0.1)).mean()
    _promise(abs(learnt + 1.5) < 0.45, recipe, f"with negative weights it learns {learnt:.2f} in place of -1.5")


def check_reweighter(recipe: sb.Reweighter) -> None:
    """N(0, 1) to N(1/2, 1) in ``x``. One that takes no target must leave the signed mean as it is."""
    _check_recipe(recipe)
    source, test = (sb.Sample(gaussian_events(0, 10_000, seed), weight=2.0**-20) for seed in (1, 2))
    if recipe.is_one_sample:  # the lower x is, the more weights are negative
        source, test = (each.weighted("where(y < -0.67 - tanh(x) / 2, -1, 1)") for each in (source, test))
    model = recipe.fit(source, None if recipe.is_one_sample else gaussian_events(0.5, 10_000, 3))
    factors = model.factors(test)
    alone = model.factors(test.parts(9)[0])
    _promise(np.allclose(alone, factors[:9]), recipe, "a factor must not depend on the other events")
    mean, signed = (np.average(test.numbers("x"), weights=each * test.weights) for each in (factors, 1))
    wanted = signed if recipe.is_one_sample else 0.5
    _promise(abs(mean - wanted) < 0.1, recipe, f"it moves the mean to {mean:.2f} in place of {wanted:.2f}")
    for copy in _copies(model):
        _promise(np.allclose(copy.factors(test), factors), recipe, "a pickled or restored model must give the same")


def check_unfolder(recipe: sb.Unfolder) -> None:
    """The truth ``x`` is N(0.2, 0.8), and N(0, 1) in the simulation. The detector smears it into ``y``."""
    _check_recipe(recipe)
    simulation, nature = gaussian_events(0, 10_000, 1), gaussian_events(0.2, 10_000, 2, 0.8)
    simulation["y"] = simulation.x + simulation.y / 2
    data = sb.Sample({"event": nature.event, "y": nature.x + nature.y / 2})
    result = recipe.unfold(simulation, data, pass_truth="true", pass_reco="true")
    _check_result(recipe, result)
    _promise(abs(result.weights.sum() / len(data) - 1) < 0.01, recipe, "it must take the data's yield")
    mean = np.average(result.values("x"), weights=result.weights)
    _promise(abs(mean - 0.2) < 0.06, recipe, f"it moves the mean to {mean:.2f} in place of 0.2")


def check_detector(recipe: sb.Detector) -> None:
    """Data and a reference from one distribution, in which nothing must be found."""
    _check_recipe(recipe)
    others = {"reference": gaussian_events(0, 5000, 2), "signal": gaussian_events(1, 2000, 3, 0.05)}
    result = recipe.search(gaussian_events(0, 5000, 1), **{role: others[role] for role in recipe.takes})
    _check_result(recipe, result)
    p = result.summary().get("global_p")
    _promise(p is None or 1e-3 < p <= 1, recipe, f"it gives p = {p} for data with no anomaly")
    if isinstance(result, sb.Outliers):
        test = gaussian_events(0, 100, 4, 3)
        for copy in _copies(result.model):
            same = np.allclose(copy.score(test[:9]), result.model.score(test)[:9])
            _promise(same, recipe, "a restored model must score alike, whatever the other events")


def check_backend(recipe: sb.Backend, tolerance: float = 0.01) -> None:
    """pyhf's own first example, whose limit is 1.0116. ``tolerance`` is relative."""
    _check_recipe(recipe)

    def workspace(scale: float) -> dict[str, Any]:
        signal = {
            "name": "s",
            "data": [12 * scale, 11 * scale],
            "modifiers": [{"name": "mu", "type": "normfactor", "data": None}],
        }
        background = {"name": "b", "data": [50, 52], "modifiers": [{"name": "e", "type": "shapesys", "data": [3, 7]}]}
        return {
            "channels": [{"name": "c", "samples": [signal, background]}],
            "observations": [{"name": "c", "data": [51, 48]}],
            "measurements": [{"name": "m", "config": {"poi": "mu", "parameters": []}}],
            "version": "1.0.0",
        }

    for scale in (1, 1e-3):
        limit = recipe.limit(workspace(scale))
        found = (limit.observed or 0) * scale
        _promise(
            abs(found / 1.0116 - 1) < tolerance,
            recipe,
            f"with the signal times {scale:g}, it finds {found:.4f} for 1.0116",
        )
        _promise(
            len(limit.expected) == 5 and np.all(np.diff(limit.expected) >= 0), recipe, "the band is five rising numbers"
        )
    looser = recipe.limit(workspace(1), cl=0.9).observed or 0
    _promise(0.7 < looser < 0.92, recipe, "it must honour the confidence level")
    _promise(1.5 < recipe.significance(workspace(1)).expected < 2.2, recipe, "the expected significance is about 1.8")
    fit = recipe.fit(workspace(1))
    _promise(fit.values["mu"] < 0.01, recipe, "the best signal strength is 0")
    _check_result(recipe, fit)
