"""Reading TMVA's trees, and walking them."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numba
import numpy as np
from numpy.typing import NDArray

import sideband as sb

Array = NDArray[Any]
_BOOSTS = ("AdaBoost", "RealAdaBoost", "Bagging", "Grad")


@dataclass(frozen=True)
class Forest:
    roots: Array
    nodes: Array
    """A row for each: its feature or -1 for a leaf, the node below its cut, and the node from its cut up."""
    numbers: Array
    """Each node's cut, or each leaf's share of the sum."""
    is_gradient: bool

    def __post_init__(self) -> None:
        inner, count = np.flatnonzero(self.nodes[:, 0] >= 0), len(self.numbers)
        leads_on = np.all((self.nodes[inner, 1:] > inner[:, None]) & (self.nodes[inner, 1:] < count))
        kinds = [(each.shape, str(each.dtype)) for each in (self.roots, self.nodes, self.numbers)]
        is_shaped = kinds == [((len(self.roots),), "int64"), ((count, 3), "int64"), ((count,), "float64")]
        if not (is_shaped and leads_on and np.isin(self.roots, np.arange(count)).all()):
            raise ValueError("its trees are broken")

    def predict(self, inputs: sb.Inputs, context: sb.Context) -> Array:
        if self.nodes[:, 0].max() >= inputs.features.shape[1]:
            raise sb.InputError("the model's trees cut on a variable that it does not list")

        def walk(part: sb.Inputs) -> Array:
            return _sums(part.features, self.roots, self.nodes, self.numbers)

        sums = inputs.in_threads(walk, 4096, context)
        return np.where(np.isnan(inputs.features).any(axis=1), -999.0, np.tanh(sums) if self.is_gradient else sums)

    def state(self) -> dict[str, Any]:
        return vars(self)


@numba.njit(cache=True, nogil=True)
def _sums(features: Array, roots: Array, nodes: Array, numbers: Array) -> Array:
    sums = np.zeros(len(features))
    for root in roots:
        for event in range(len(features)):
            node = root
            while nodes[node, 0] >= 0:
                node = nodes[node, 1 + (features[event, nodes[node, 0]] >= numbers[node])]
            sums[event] += numbers[node]
    return sums


def read(path: Path) -> tuple[list[str], Forest]:
    """The variables' expressions, and the trees."""
    try:
        return _forest(ElementTree.parse(path).getroot())
    except sb.InputError:
        raise
    except OSError as error:
        raise sb.InputError(f"cannot read it: {error.strerror}") from error
    except (ElementTree.ParseError, LookupError, ValueError, RecursionError, ZeroDivisionError) as error:
        raise sb.InputError(f"it is cut short, damaged or no weights file of TMVA's ({error})") from error


def _forest(setup: ElementTree.Element) -> tuple[list[str], Forest]:
    options = {each.attrib["name"]: each.text or "" for each in setup.iterfind("Options/Option")}
    facts = {each.attrib["name"]: each.attrib["value"] for each in setup.iterfind("GeneralInfo/Info")}
    method, transforms = setup.attrib["Method"].partition("::")[0], setup.findall("Transformations/Transform")
    if method != "BDT":
        raise sb.InputError(f"TMVA's method {method} is not supported, but only BDT")
    unsupported = {
        f"the analysis type {facts['AnalysisType']}": facts["AnalysisType"] != "Classification",
        f"BoostType={options['BoostType']}": options["BoostType"] not in _BOOSTS,
        "UseFisherCuts": any(node.get("NCoef", "0") != "0" for node in setup.iter("Node")),
        "DoPreselection": options.get("DoPreselection") == "True",
        **{f"the VarTransform {each.attrib['Name']}": each.attrib["Name"] != "Id" for each in transforms},
    }
    if refused := [name for name, is_used in unsupported.items() if is_used]:
        raise sb.InputError(f"TMVA's BDT uses {' and '.join(refused)}, which is not supported")

    is_gradient, trees = options["BoostType"] == "Grad", setup.findall("Weights/BinaryTree")
    leaf = (
        "res"
        if is_gradient
        else "nType"
        if options["UseYesNoLeaf"] == "True" and options["BoostType"] != "RealAdaBoost"
        else "purity"
    )
    total = sum(float(tree.attrib["boostWeight"]) for tree in trees)
    nodes: list[list[int]] = []
    numbers: list[float] = []

    def add(node: ElementTree.Element, weight: float) -> int:
        place, is_leaf = len(nodes), node.attrib["nType"] != "0"
        nodes.append([-1, 0, 0])
        numbers.append(float(np.float32(node.attrib[leaf if is_leaf else "Cut"])) * (weight if is_leaf else 1))
        if not is_leaf:
            children = {child.attrib["pos"]: add(child, weight) for child in node}
            nodes[place] = [
                int(node.attrib["IVar"]),
                *(children[side] for side in ("lr" if node.attrib["cType"] == "1" else "rl")),
            ]
        return place

    roots = [add(tree[0], 1 if is_gradient else float(tree.attrib["boostWeight"]) / total) for tree in trees]
    features = [each.attrib["Expression"] for each in setup.iterfind("Variables/Variable")]
    return features, Forest(np.array(roots), np.array(nodes), np.array(numbers), is_gradient)
