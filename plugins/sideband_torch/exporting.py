"""A trained network as ONNX nodes, which need no torch to run."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

import sideband as sb
from sideband_torch import CNN, DeepSets
from sideband_torch.scaling import LINEAR

if TYPE_CHECKING:
    from sideband_torch.trained import Trained


def nodes(trained: Trained, layers: Iterator[tuple[Any, Any]], graph: sb.Graph) -> str:
    recipe, add = trained.recipe, graph.add
    if isinstance(recipe, CNN):
        raise sb.InputError("the classifier 'cnn' has no export to ONNX")

    def filled(values: str) -> str:
        return add("Where", add("IsNaN", values), 0.0, values)

    def scaled(values: str, number: int) -> str:
        (medians, inverses), flagged = trained.scales[number], trained.flagged[number]
        own = add("Slice", values, [0], [len(medians)], [1])
        own = add("Mul", add("Asinh", filled(add("Mul", add("Sub", own, medians), inverses / LINEAR))), LINEAR)
        flags = [add("Cast", add("IsNaN", add("Gather", values, flagged, axis=1)), to=1)] if flagged else []
        return add("Concat", own, *flags, axis=1)

    def dense(values: str, count: int) -> str:
        for weights, biases in islice(layers, count):
            values = add("Add", add("MatMul", values, weights), biases)
            values = (
                add("Mul", values, add("Sigmoid", values))
                if recipe.activation == "silu"
                else add(recipe.activation.title(), values)
            )
        return values

    def summed(values: str, owners: str, width: int) -> str:
        zeros = add("ConstantOfShape", add("Concat", add("Shape", "fold"), [width], axis=0))
        return add("ScatterND", zeros, add("Unsqueeze", owners, [1]), values, reduction="add")

    joined = [scaled("features", 0)] if recipe.features else []
    for number, weighted in enumerate(recipe.weighted() if isinstance(recipe, DeepSets) else ()):
        assert isinstance(recipe, DeepSets)
        values, owners = f"particles_{number}", f"owners_{number}"
        shares: Any = 1 / trained.typical[number]
        if weighted:
            energies = add("Relu", filled(add("Gather", values, [-1], axis=1)))
            shares = add("Div", energies, add("Gather", add("Max", summed(energies, owners, 1), 1e-30), owners))
        each = add("Mul", dense(scaled(values, 1 + number), len(recipe.particle_layers)), shares)
        joined.append(summed(each, owners, recipe.particle_layers[-1]))
    hidden = dense(add("Concat", *joined, axis=1), len(recipe.layers))
    weights, biases = next(layers)
    return add("Squeeze", add("Add", add("MatMul", hidden, weights), np.asarray(biases)), [1])
