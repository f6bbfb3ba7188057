import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import jensenshannon

from sideband.learning.metrics import Roc, jensen_shannon, overtraining


def test_the_auc_is_the_signed_weighted_share_of_ordered_pairs():
    random = np.random.default_rng(0)
    labels = np.repeat([1, 0], 150)
    scores, weights = np.round(random.normal(labels), 1), random.normal(1, 1, 300)
    ordered = (np.sign(scores[:150, None] - scores[150:]) + 1) / 2
    expected = weights[:150] @ ordered @ weights[150:] / weights[:150].sum() / weights[150:].sum()
    assert Roc.of(scores, labels, weights).auc == pytest.approx(expected)


@pytest.mark.parametrize("candidates", [1, 3])
def test_the_auc_error_is_the_spread_of_repeated_experiments(candidates):
    random, found = np.random.default_rng(1), []
    labels, ids = np.repeat([1, 0], 300 * candidates), np.repeat(np.arange(600), candidates)
    for _ in range(300):
        scores, weights = random.normal(size=600)[ids] + labels, random.exponential(size=600)[ids]
        roc = Roc.of(scores, labels, weights)
        found.append((roc.auc, np.linalg.norm(roc.influence(labels, weights, ids))))
    aucs, errors = np.transpose(found)
    assert errors.mean() == pytest.approx(aucs.std(), rel=0.12)


def test_the_overtraining_p_is_uniform_for_signed_weights_and_small_for_a_shift():
    random, ids = np.random.default_rng(2), np.repeat(np.arange(300), 2)

    def p(shift):
        held_out = (random.random(300) < 0.2)[ids]
        scores, weights = random.normal(size=300)[ids] + shift * held_out, random.normal(1, 1, 600)
        return overtraining(scores, weights, ids, held_out, 0.2, random)[1]

    assert stats.kstest([p(0) for _ in range(200)], "uniform").pvalue > 0.01
    assert p(1.5) < 0.01


def test_the_jensen_shannon_divergence_is_scipys():
    first, second = np.array([1.0, 5, 0, 2]), np.array([3.0, 1, 4, 0])
    assert jensen_shannon(first, second) == pytest.approx(jensenshannon(first, second, base=2) ** 2)
