"""`ai.onnx.ml`: ensembles of decision trees. All rows go down all trees, a level at a time."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from symshape.ir.ops.ml import AGGREGATES, TRANSFORMS, named
from symshape.ir.tables import listed
from symshape.ir.types import Array
from symshape.runtime.kernels.ml import table
from symshape.runtime.kernels.ml_linear import transformed
from symshape.runtime.kernels.registry import kernel

_TESTS = (np.less_equal, np.less, np.greater_equal, np.greater, np.equal, np.not_equal)
_MEMBER, _LEAF = 6, 7
_MODES = {
    **{f"BRANCH_{name}": i for i, name in enumerate(("LEQ", "LT", "GTE", "GT", "EQ", "NEQ"))},
    "LEAF": _LEAF,
}
_VISITS = 1 << 20  # pairs of a row and a tree that are held at once


class _Forest(NamedTuple):
    """A negative root or child `~i` is the leaf `i`."""

    roots: Array
    children: Array  # [node, whether its test holds]
    features: Array
    modes: Array
    thresholds: Array
    members: dict[int, Array]  # the set of each node that tests for membership
    missing_holds: Array
    weights: Array  # [leaf, target], with NaN where a leaf has no say

    def leaves(self, x: Array) -> Array:
        at = np.tile(self.roots, (len(x), 1))
        for _ in range(len(self.modes) + 1):
            rows, trees = np.nonzero(at >= 0)
            if not rows.size:
                return ~at
            nodes = at[rows, trees]
            values, modes = x[rows, self.features[nodes]], self.modes[nodes]
            holds = np.isnan(values) & self.missing_holds[nodes]
            for mode in np.unique(modes[modes != _MEMBER]):
                holds |= (modes == mode) & _TESTS[mode](values, self.thresholds[nodes])
            for node in np.unique(nodes[modes == _MEMBER]):
                holds |= (nodes == node) & np.isin(values, self.members[node])
            at[rows, trees] = self.children[nodes, holds.astype(int)]
        raise ValueError("a tree has a cycle")

    def scores(self, x: Array, aggregate: str) -> Array:
        x = np.atleast_2d(x)
        parts = np.array_split(x, len(x) * len(self.roots) * self.weights.shape[1] // _VISITS + 1)
        return np.concatenate([_gathered(self.weights[self.leaves(p)], aggregate) for p in parts])


def _gathered(weights: Array, aggregate: str) -> Array:
    if aggregate in ("MIN", "MAX"):
        best = (np.fmin if aggregate == "MIN" else np.fmax).reduce(weights, 1)
        return np.where(np.isnan(best), 0, best)
    return np.asarray(np.nansum(weights, 1) / (weights.shape[1] if aggregate == "AVERAGE" else 1))


def _weights(leaves: Array, targets: Any, weights: Array, shape: tuple[int, int]) -> Array:
    spread = np.full(shape, np.nan)
    spread[leaves, targets] = 0
    np.add.at(spread, (leaves, np.array(targets, int)), weights)
    return spread


def _missing_holds(attrs: dict[str, Any]) -> Array:
    given = attrs["nodes_missing_value_tracks_true"] or [0] * len(attrs["nodes_featureids"])
    return np.array(given, bool)


def _numbered_forest(attrs: dict[str, Any], stem: str, targets: int) -> _Forest:
    """From the older form, in which each node and leaf has a number within its tree."""
    trees = np.array(attrs["nodes_treeids"], np.int64)
    keys = trees << 32 | np.array(attrs["nodes_nodeids"], np.int64)
    order = np.argsort(keys)

    def position(tree_ids: Any, node_ids: Any) -> Array:
        wanted = np.array(tree_ids, np.int64) << 32 | np.array(node_ids, np.int64)
        found = order[np.searchsorted(keys, wanted, sorter=order)]
        if (keys[found] != wanted).any():
            raise ValueError("a tree names a node that it does not have")
        return np.asarray(found)

    if unknown := set(attrs["nodes_modes"]) - _MODES.keys():
        raise ValueError(f"{min(unknown)!r} is no mode of a node")
    modes = np.array([_MODES[mode] for mode in attrs["nodes_modes"]])
    links = np.where(modes == _LEAF, ~np.arange(len(modes)), np.arange(len(modes)))
    sides = (
        np.where(modes == _LEAF, attrs["nodes_nodeids"], attrs[f"nodes_{side}nodeids"])
        for side in ("false", "true")
    )
    leaves = position(attrs[f"{stem}_treeids"], attrs[f"{stem}_nodeids"])
    weights = table(attrs, f"{stem}_weights")
    return _Forest(
        links[np.unique(trees, return_index=True)[1]],
        np.stack([links[position(trees, side)] for side in sides], 1),
        np.array(attrs["nodes_featureids"]),
        modes,
        table(attrs, "nodes_values"),
        {},
        _missing_holds(attrs),
        _weights(leaves, attrs[f"{stem}_ids"], weights, (len(modes), targets)),
    )


def _base(attrs: dict[str, Any]) -> Array:
    return np.zeros(1) if (base := listed(attrs, "base_values")) is None else base


@kernel(named("TreeEnsembleRegressor"))
def tree_regressor(x: Array, *, n_targets: int, aggregate_function: str, **attrs: Any) -> Array:
    scores = _numbered_forest(attrs, "target", n_targets).scores(x, aggregate_function)
    return transformed(scores + _base(attrs), attrs["post_transform"])


@kernel(named("TreeEnsembleClassifier"))
def tree_classifier(x: Array, *, post_transform: str, **attrs: Any) -> tuple[Array, Array]:
    labels = table(attrs, "classlabels_")
    forest = _numbered_forest(attrs, "class", len(labels))
    scores = forest.scores(x, "SUM") + _base(attrs)
    if len(labels) == 2 and len(set(attrs["class_ids"])) == 1:
        # One score stands for the second class: its probability, or else its margin.
        score = scores[:, attrs["class_ids"][0]]
        is_probability = post_transform == "NONE" and not (forest.weights < 0).any()
        scores = np.stack([1 - score if is_probability else -score, score], 1)
    return labels[scores.astype(np.float32).argmax(1)], transformed(scores, post_transform)


@kernel(named("TreeEnsemble"))
def tree_ensemble(x: Array, *, n_targets: int, **attrs: Any) -> Array:
    modes, weights = table(attrs, "nodes_modes"), table(attrs, "leaf_weights")
    members = listed(attrs, "membership_values")
    sets = [] if members is None else np.split(members, np.flatnonzero(np.isnan(members)))
    sides = [
        np.where(attrs[f"nodes_{side}leafs"], np.invert(ids := attrs[f"nodes_{side}nodeids"]), ids)
        for side in ("false", "true")
    ]
    count = len(weights)
    forest = _Forest(
        np.array(attrs["tree_roots"]),
        np.stack(sides, 1),
        np.array(attrs["nodes_featureids"]),
        modes,
        table(attrs, "nodes_splits"),
        dict(zip(np.flatnonzero(modes == _MEMBER).tolist(), sets, strict=False)),
        _missing_holds(attrs),
        _weights(np.arange(count), attrs["leaf_targetids"], weights, (count, n_targets)),
    )
    scores = forest.scores(x, AGGREGATES[attrs["aggregate_function"]])
    return transformed(scores, TRANSFORMS[attrs["post_transform"]], x.dtype)
