"""A classifier as an ONNX file, for C++."""

from __future__ import annotations

import json
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import numpy as np

from sideband import __version__
from sideband.core.arrays import Array, text_hash
from sideband.core.context import Context
from sideband.core.errors import InputError, PluginError
from sideband.core.output import PathLike, atomic_file
from sideband.learning.inputs import Inputs, Particles
from sideband.learning.routing import fold_of

if TYPE_CHECKING:
    from sideband.learning.model import Model

_TRIED = 2000  # events


class Graph:
    """What a predictor's ``onnx(graph)`` adds its nodes to. That returns the name of a float32 score for each event.

    The inputs are called ``features``, and for collection n ``particles_n`` and ``owners_n``.
    """

    def __init__(self) -> None:
        self.nodes: list[Any] = []

    def add(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node, and return the name of its output. An input is a name, or a constant."""
        import onnx

        def named(value: Any) -> str:
            if isinstance(value, str):
                return value
            array = np.asarray(value)
            array = array.astype(np.float32 if array.dtype.kind == "f" else np.int64)
            return self.add("Constant", value=onnx.numpy_helper.from_array(array))

        names = list(map(named, inputs))
        self.nodes.append(onnx.helper.make_node(operator, names, [name := f"n{len(self.nodes)}"], **attributes))
        return name


def export(model: Model, path: PathLike) -> None:
    if lacking := [name for name in ("onnx", "onnxruntime") if not find_spec(name)]:
        raise InputError(f"the export needs more packages: pip install {' '.join(lacking)}")
    if not hasattr(model.members[0], "onnx"):
        raise InputError(f"the classifier {model.classifier.name!r} has no export to ONNX")
    if model.flattening is not None or (model.grid and not model.classifier.is_smooth):
        raise InputError(
            "the quantile transform of 'decorrelate', and trees with a 'parameter', have no export to ONNX"
        )
    content = _built(model).SerializeToString()
    _check(model, content)
    with atomic_file(path) as temporary:
        temporary.write_bytes(content)


def _built(model: Model) -> Any:
    from onnx import TensorProto, helper

    graph, wanted, members = Graph(), model.wanted, list[Any](model.members)
    scores = [member.onnx(graph) for member in members]
    folds = [graph.add("Unsqueeze", graph.add("Mean", *(scores[n] for n in own)), [1]) for own in model.routing.members]
    fold = graph.add("Unsqueeze", "fold", [1])
    chosen = graph.add("GatherElements", graph.add("Concat", *folds, axis=1), fold, axis=1)
    graph.add("Squeeze", chosen, [1])
    graph.nodes[-1].output[0] = "score"
    inputs: list[Any] = [
        ("features", TensorProto.FLOAT, ["events", len(wanted.features)]),
        ("fold", TensorProto.INT64, ["events"]),
    ]
    for n, texts in enumerate(wanted.collections):
        inputs += [
            (f"particles_{n}", TensorProto.FLOAT, [f"count_{n}", len(texts)]),
            (f"owners_{n}", TensorProto.INT64, [f"count_{n}"]),
        ]
    output = helper.make_tensor_value_info("score", TensorProto.FLOAT, ["events"])
    built = helper.make_model(
        helper.make_graph(graph.nodes, "sideband", [helper.make_tensor_value_info(*each) for each in inputs], [output]),
        opset_imports=[helper.make_opsetid("", 16), helper.make_opsetid("ai.onnx.ml", 3)],
        ir_version=8,
        producer_name="sideband",
        producer_version=__version__,
    )
    description = {
        "features": wanted.features,
        "particles": wanted.collections,
        "definitions": {
            n: text if isinstance(text, str) else f"the correction {text.name}"
            for n, text in model.vocabulary.definitions.items()
        },
        "missing": model.vocabulary.missing,
        "parameter": model.span and {"name": wanted.parameter, "range": model.span, "value": model.value},
        "folds": model.routing.folds,
        "ids": sorted(set(model.known.rules.values())),
        "salt": str(text_hash(model.routing.salt)),
        "fold_rule": "floor(folds * (splitmix64(id ^ salt) >> 11) / 2^53); id branches join as splitmix64(id) ^ it",
    }
    helper.set_model_props(built, {"sideband": json.dumps(description, indent=1)})
    return built


def _check(model: Model, content: bytes) -> None:
    """On inputs of every size, some of them missing, and with events that have no particles."""
    import onnxruntime

    random, wanted = np.random.default_rng(0), model.wanted

    def drawn(rows: int, columns: int) -> Array:
        values = 10 ** random.uniform(-2, 3, (rows, columns)) * random.choice([-1, 1, 1, 1, np.nan], (rows, columns))
        return values.astype(np.float32)

    counts, ids = random.poisson(3, (len(wanted.collections), _TRIED)), np.arange(_TRIED, dtype=np.uint64)
    particles = (
        Particles(drawn(own.sum(), len(texts)), own) for own, texts in zip(counts, wanted.collections, strict=True)
    )
    inputs = Inputs(drawn(_TRIED, len(wanted.features)), tuple(particles))
    fed = {"features": inputs.features, "fold": fold_of(ids, model.routing.folds, model.routing.salt)}
    for n, each in enumerate(inputs.particles):
        fed |= {f"particles_{n}": each.values, f"owners_{n}": each.owners}
    (found,) = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"]).run(None, fed)
    expected = model.predict(inputs, ids, Context())
    if not np.allclose(found, expected, rtol=1e-3, atol=1e-3):
        raise PluginError(f"onnxruntime's scores differ from the model's by up to {np.abs(found - expected).max():.2g}")
