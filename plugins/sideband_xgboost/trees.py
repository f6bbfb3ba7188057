"""Trained trees. They are stored as plain arrays, since XGBoost trusts what it loads and may crash on it."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import xgboost
from numpy.typing import NDArray

import sideband as sb
from sideband_xgboost import MAX_DEPTH

Array = NDArray[Any]
_COLUMNS = {"left_children": "i4", "split_indices": "i4", "split_conditions": "f4", "default_left": "u1"}
"""For each node: its left child or -1, which the right one follows; its feature; its cut or its leaf's value; and
whether a missing value goes left. Children are counted from their tree's root."""
_MARKERS = {"int32": b"l", "float32": b"d", "uint8": b"U", "int64": b"L"}


@dataclass(frozen=True)
class Trees:
    booster: xgboost.Booster

    def predict(self, inputs: sb.Inputs, context: sb.Context) -> NDArray[np.float32]:
        self.booster.set_param({"nthread": context.threads})
        return self.booster.inplace_predict(inputs.features, predict_type="margin", validate_features=False)

    @cached_property
    def _nodes(self) -> dict[str, Array]:
        trees = json.loads(self.booster.save_raw("json"))["learner"]["gradient_booster"]["model"]["trees"]
        nodes = {key: np.concatenate([np.array(tree[key], kind) for tree in trees]) for key, kind in _COLUMNS.items()}
        return nodes | {"sizes": np.array([len(tree["left_children"]) for tree in trees])}

    def onnx(self, graph: sb.Graph) -> str:
        below, features, values, missing_below, sizes = self._nodes.values()
        tree, node, is_leaf = np.repeat(np.arange(len(sizes)), sizes), np.arange(len(below)) - _roots(sizes), below < 0
        columns = {
            "nodes_treeids": tree,
            "nodes_nodeids": node,
            "nodes_modes": np.where(is_leaf, "LEAF", "BRANCH_LT"),
            "nodes_featureids": features,
            "nodes_values": values.astype(float),
            "nodes_truenodeids": below.clip(0),
            "nodes_falsenodeids": below + 1,
            "nodes_missing_value_tracks_true": missing_below,
            "target_treeids": tree[is_leaf],
            "target_nodeids": node[is_leaf],
            "target_ids": 0 * node[is_leaf],
            "target_weights": values[is_leaf].astype(float),
        }
        attributes = {name: each.tolist() for name, each in columns.items()}
        return graph.add(
            "Reshape",
            graph.add("TreeEnsembleRegressor", "features", domain="ai.onnx.ml", n_targets=1, **attributes),
            [-1],
        )

    def state(self) -> dict[str, Any]:
        return self._nodes | {"features": self.booster.num_features()}

    @classmethod
    def restore(cls, state: Mapping[str, Any]) -> Trees:
        nodes = {key: state[key].astype(kind, casting="equiv") for key, kind in _COLUMNS.items()}
        sizes, left, features = state["sizes"].astype("i8", casting="equiv"), nodes["left_children"], state["features"]
        if {each.shape for each in nodes.values()} != {(sum(sizes.tolist()),)} or sizes.min() < 1:
            raise ValueError("its trees do not have the nodes that it counts")
        if not 0 <= nodes["split_indices"].min() <= nodes["split_indices"].max() < features < 2**20:
            raise ValueError("its trees cut on features that it lacks")
        nodes |= {"right_children": left + (left >= 0), "parents": _parents(left, sizes)}
        return cls(xgboost.Booster(model_file=bytearray(_binary(_document(nodes, sizes, str(int(features)))))))


def _roots(sizes: Array) -> Array:
    """Of each node."""
    return np.repeat(np.cumsum(sizes) - sizes, sizes)


def _parents(left: Array, sizes: Array) -> Array:
    """Each node's, once it is certain that the nodes form trees."""
    roots, inner = _roots(sizes), np.flatnonzero(left != -1)
    parents = roots.copy()
    is_inside = np.all((left[inner] > 0) & (left[inner] < np.repeat(sizes, sizes)[inner] - 1))
    children = roots[inner] + left[inner] + [[0], [1]]
    if is_inside and np.array_equal(np.sort(children, axis=None), np.flatnonzero(roots != np.arange(len(left)))):
        parents[children] = inner
        ancestors = parents
        for _ in range(MAX_DEPTH.bit_length()):
            ancestors = ancestors[ancestors]
        if np.array_equal(ancestors, roots):
            return np.where(roots == np.arange(len(left)), 2**31 - 1, parents - roots).astype("i4")
    raise ValueError("its trees are broken")


def _document(nodes: Mapping[str, Array], sizes: Array, features: str) -> dict[str, Any]:
    """In XGBoost's schema for models."""
    trees = []
    unused = {key: np.zeros(0, "i4") for key in ("categories", "categories_nodes")}
    unused |= {key: np.zeros(0, "i8") for key in ("categories_segments", "categories_sizes")}
    for number, (size, stop) in enumerate(zip(sizes.tolist(), np.cumsum(sizes), strict=True)):
        shape = {"num_nodes": str(size), "num_deleted": "0", "num_feature": features, "size_leaf_vector": "1"}
        tree = {key: values[stop - size : stop] for key, values in nodes.items()}
        tree |= dict.fromkeys(("base_weights", "loss_changes", "sum_hessian"), np.zeros(size, "f4"))
        trees.append({**tree, **unused, "split_type": np.zeros(size, "u1"), "id": number, "tree_param": shape})
    counts = {"num_parallel_tree": "1", "num_trees": str(len(trees))}
    model = {"gbtree_model_param": counts, "trees": trees, "tree_info": [0] * len(trees)}
    learner = {
        "attributes": {},
        "gradient_booster": {"name": "gbtree", "model": model},
        "learner_model_param": {"base_score": "0.5", "num_class": "0", "num_feature": features, "num_target": "1"},
        "objective": {"name": "binary:logistic", "reg_loss_param": {"scale_pos_weight": "1"}},
    }
    return {"learner": learner, "version": [3, 0, 0]}


def _binary(value: Any) -> bytes:
    """As UBJSON with typed arrays, which XGBoost loads far faster than JSON."""
    if isinstance(value, int):
        return b"L" + value.to_bytes(8)
    if isinstance(value, dict):
        return b"{%b}" % b"".join(_binary(key)[1:] + _binary(each) for key, each in value.items())
    if isinstance(value, str):
        return b"S" + _binary(len(value)) + value.encode()
    if isinstance(value, list):
        return b"[#" + _binary(len(value)) + b"".join(map(_binary, value))
    return b"[$%b#%b%b" % (
        _MARKERS[value.dtype.name],
        _binary(len(value)),
        value.astype(value.dtype.newbyteorder(">")).data,
    )
