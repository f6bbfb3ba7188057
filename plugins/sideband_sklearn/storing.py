"""Estimators as bytes, without pickle. scikit-learn's compiled code trusts its arrays, so they are checked here."""

from __future__ import annotations

import io
import zipfile
from collections.abc import Iterator
from typing import Any

import numpy as np
import skops.io
from sklearn.base import BaseEstimator

import sideband as sb

# What the estimators are made of, besides the estimators and arrays that skops trusts by itself.
_PARTS = [
    "numpy.dtype",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    *(
        f"sklearn.metrics._dist_metrics.{name}Distance64"
        for name in ("Chebyshev", "Euclidean", "Manhattan", "Minkowski")
    ),
    "sklearn.neighbors._ball_tree.BallTree",
    "sklearn.neighbors._kd_tree.KDTree",
    "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
    "sklearn.neural_network._stochastic_optimizers.SGDOptimizer",
    "sklearn.tree._tree.Tree",
]


def dumps(pipeline: Any) -> bytes:
    _require_allowed(stored := skops.io.dumps(pipeline))
    return stored


def loads(stored: bytes) -> Any:
    if any(entry.compress_type for entry in zipfile.ZipFile(io.BytesIO(stored)).infolist()):
        raise ValueError("its estimator is compressed, and so could unpack to any size")
    _require_allowed(stored)
    pipeline = skops.io.loads(stored, trusted=_PARTS)
    for estimator in _estimators(pipeline):
        if not _is_sound(estimator):
            raise ValueError(f"the arrays of its {type(estimator).__name__} do not fit together")
        if getattr(estimator, "_tree", None) is not None:  # of neighbours, which is sooner built than checked
            estimator.fit(estimator._fit_X, estimator.classes_[estimator._y])
    return pipeline


def _require_allowed(stored: bytes) -> None:
    if foreign := set(skops.io.get_untrusted_types(data=stored)) - set(_PARTS):
        raise sb.InputError(f"the estimator holds a {min(foreign)}, which a model file may not")


def _estimators(value: Any) -> Iterator[Any]:
    if isinstance(value, BaseEstimator):
        yield value
        value = list(vars(value).values())
    if isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.dtype.hasobject):
        for each in value:
            yield from _estimators(each)


def _is_sound(estimator: Any) -> bool:
    if hasattr(estimator, "dual_coef_"):
        count, coefficients = estimator._n_support.sum(), estimator._dual_coef_
        shapes = [each.shape for each in (estimator.support_, estimator.support_vectors_, coefficients)]
        has_two = estimator._n_support.shape == (2,) and estimator._n_support.min() >= 0 < estimator._intercept_.size
        return has_two and shapes == [(count,), (count, estimator.n_features_in_), (1, count)]
    trees = [
        (nodes["left"], nodes["right"], nodes["feature_idx"], nodes["is_leaf"] == 0)
        for step in getattr(estimator, "_predictors", ())
        for nodes in (predictor.nodes for predictor in step)
    ]
    if (tree := getattr(estimator, "tree_", None)) is not None:
        if tree.node_count != tree.capacity:
            return False
        trees.append((tree.children_left, tree.children_right, tree.feature, tree.children_left != -1))
    for left, right, features, inner in trees:
        leads_on = (np.minimum(left, right) > np.arange(len(left))) & (np.maximum(left, right) < len(left))
        if not len(left) or not np.all((leads_on & (features >= 0) & (features < estimator.n_features_in_))[inner]):
            return False
    return True
