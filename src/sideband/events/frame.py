"""Evaluates expressions on one chunk of events, reading each column when it is first used."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Mapping
from functools import partial, reduce
from itertools import pairwise
from typing import TypeAlias

import awkward as ak
import numpy as np

from sideband.core.arrays import Array
from sideband.core.errors import ExpressionError, suggest, within
from sideband.events import functions, indexing, operators
from sideband.events.column import Column
from sideband.events.corrections import Correction
from sideband.events.learnt import Applied
from sideband.events.names import Names, canonical, written
from sideband.events.objects import Objects, Value, mapped, plain
from sideband.events.parser import Node, parse

Definition: TypeAlias = str | Correction | Applied

_CONSTANTS = {"true": True, "false": False, "pi": np.pi, "inf": np.inf}


class Frame:
    """Columns and definitions for ``length`` events. Every value is computed once.

    ``read`` gives a stored column, and also any definition named in ``given``, whose value is then
    supplied and not computed. ``used`` collects the canonical names of all that is asked for, here and in the
    frames made from this one.
    """

    def __init__(
        self,
        names: Names,
        read: Callable[[str], Value],
        length: int,
        definitions: Mapping[str, Definition],
        given: frozenset[str] = frozenset(),
        used: set[str] | None = None,
    ) -> None:
        self.names, self.length, self.definitions = names, length, definitions
        self.used = set() if used is None else used
        self._read, self._given = read, given
        self._values: dict[str, Value] = {}
        self._evaluated: dict[str, Value] = {}
        self._defining: list[str] = []
        self._shifted_from: tuple[Frame, Mapping[str, str]] | None = None

    def evaluate(self, text: str) -> Value:
        """The value of an expression. Objects can be used for as long as this frame lives."""
        if text not in self._evaluated:
            with within(f"in {text[:200]!r}" * (len(self._defining) < 5)), np.errstate(all="ignore"):
                try:
                    self._evaluated[text] = self._visit(parse(self.names.quote(text)))
                except RecursionError:
                    raise ExpressionError("its definitions are nested too deeply") from None
        return self._evaluated[text]

    def column(self, text: str) -> Column:
        """The numbers of an expression, per event or per particle."""
        value = self.evaluate(text)
        with within(f"in {text[:200]!r}"):
            return plain(value).sized(self.length)

    def flat(self, text: str) -> Column:
        """The numbers of an expression that must have one value per event."""
        column = self.column(text)
        if column.counts:
            raise ExpressionError(
                f"{text!r} has a value per particle, where one per event is needed. "
                "Use any(...), all(...), sum(...), count(...) or an index such as [0]."
            )
        if column.kind in "US":
            raise ExpressionError(f"{text!r} is text, where a number is needed")
        return column

    def awkward(self, text: str) -> ak.Array:
        """The numbers or the objects of an expression."""
        value = self.evaluate(text)
        if not isinstance(value, Objects):
            return self.column(text).to_awkward()
        fields = {field: value.column(field).to_awkward() for field in value.fields}
        return ak.zip(fields, depth_limit=1 + len(value.typical().counts))

    def subset(self, rows: Array) -> Frame:
        """The events that a boolean mask keeps."""
        if rows.all():
            return self
        if self._shifted_from:  # so that a shifted weight is not looked up for events that fail the cuts
            nominal, columns = self._shifted_from
            return nominal.subset(rows).varied(columns)

        def read(key: str) -> Value:
            return mapped(self._value(key), lambda column: column.take(rows))

        return Frame(self.names, read, int(rows.sum()), self.definitions, self._given, self.used)

    def varied(self, columns: Mapping[str, str]) -> Frame:
        """These events with some columns replaced, all at once. Definitions are computed anew, as is ``used``."""
        replaced = {self.key(name): text for name, text in columns.items()}

        def read(key: str) -> Value:
            return self.evaluate(replaced[key]) if key in replaced else self._value(key)

        frame = Frame(self.names, read, self.length, self.definitions, self._given | set(replaced))
        frame._shifted_from = (self, columns) if columns else None
        return frame

    def extended(self, definitions: Mapping[str, Definition], values: Mapping[str, Callable[[], Value]]) -> Frame:
        """These events with more definitions, which yield to the frame's own, and with supplied columns."""

        def read(key: str) -> Value:
            return values[key]() if key in values else self._value(key)

        merged = {**definitions, **self.definitions, **dict.fromkeys(values, "")}
        if not values and len(merged) == len(self.definitions):
            return self
        return Frame(self.names, read, self.length, merged, self._given | set(values), self.used)

    def redefined(self, definitions: Mapping[str, Definition]) -> Frame:
        """These events with definitions that win over the frame's own, though not over supplied or shifted columns."""
        return Frame(self.names, self._value, self.length, {**self.definitions, **definitions}, self._given, self.used)

    def marked(self, markers: tuple[float, ...]) -> Frame:
        """These events with each stored value that equals a marker, such as -999, counted as missing."""

        def mark(column: Column) -> Column:
            if column.kind not in "fiu":
                return column
            found = reduce(np.logical_or, (column.values == marker for marker in markers))
            return Column.of(column.values, column.counts, found if column.mask is None else found | column.mask)

        def read(key: str) -> Value:
            return mapped(self._value(key), mark)

        if not markers:
            return self
        return Frame(self.names, read, self.length, self.definitions, self._given, self.used)

    def has(self, name: str) -> bool:
        """Whether a name is a definition or a stored column."""
        return self._find(name) is not None

    def key(self, name: str) -> str:
        """The definition or stored column that a name means."""
        if (key := self._find(name)) is None:
            known = [*self.definitions, *map(written, self.names.columns)]
            raise ExpressionError(f"there is no branch or definition {name!r}. {suggest(name, known)}")
        return key

    def _find(self, name: str) -> str | None:
        defined = next((key for key in (name, canonical(name)) if key in self.definitions), None)
        return defined or self.names.resolve(name)

    def _value(self, key: str) -> Value:
        if key not in self._values:
            self.used.add(canonical(key))
            computed = key in self.definitions and key not in self._given
            self._values[key] = self._define(key) if computed else self._read(key)
        return self._values[key]

    def _define(self, name: str) -> Value:
        if isinstance(text := self.definitions[name], Correction):
            raise ExpressionError(f"the correction {name!r} needs its arguments, as in {name}(...)")
        if name in self._defining:
            cycle = " -> ".join([*self._defining[self._defining.index(name) :], name])
            raise ExpressionError(f"the definition {name!r} refers to itself ({cycle}). Give it a new name.")
        self._defining.append(name)
        try:
            return self.evaluate(text) if isinstance(text, str) else text.column(self, name)
        finally:
            self._defining.pop()

    def _collection(self, name: str) -> Objects | None:
        prefix = f"{canonical(name)}_"
        fields = [
            key.removeprefix(prefix) for key in (*self.names.aliases, *self.definitions) if key.startswith(prefix)
        ]
        if not fields:
            return None
        # The frame keeps its objects. If they kept it too, each chunk would stay until the collector came by.
        return Objects(dict.fromkeys(fields), partial(Frame._field, weakref.proxy(self), prefix, fields[0]))

    def _field(self, prefix: str, first: str, field: str) -> Column:
        column = plain(self._value(self.key(prefix + field)))
        if column.values.ndim or field == first:
            return column.sized(self.length)
        return column.sized(self.length, self._field(prefix, first, first).counts)

    def _name(self, name: str) -> Value:
        if (key := self._find(name)) is not None:
            return self._value(key)
        if name.lower() in _CONSTANTS:
            return Column(np.asarray(_CONSTANTS[name.lower()]))
        if objects := self._collection(name):
            return objects
        if name.startswith("n") and (objects := self._collection(name[1:])):
            return functions.count(objects)  # RNTuple and NanoEvents have no counter branches
        return self._value(self.key(name))

    def _visit(self, node: Node) -> Value:
        kind, value, children = node.kind, node.value, node.children
        if kind == "constant":
            return Column(np.asarray(value))
        if kind == "name":
            return self._name(value)
        if kind == "index":
            return mapped(self._visit(children[0]), self._picker(children[1:]))
        if kind == "attribute" or (kind == "method" and len(children) == 1 and not functions.lookup(value)):
            return self._attribute(node)
        operands = [self._visit(child) for child in children]
        if kind == "call" and isinstance(correction := self.definitions.get(value), Correction):
            self.used.add(canonical(value))
            return correction(*map(plain, operands))
        if (kind, value) == ("call", "list") and operands:
            return functions.listed([plain(each).sized(self.length) for each in operands])
        if kind in ("call", "method"):
            return functions.call(value, operands)
        if kind == "chain":
            tests = (operators.apply(symbol, *pair) for symbol, pair in zip(value, pairwise(operands), strict=True))
            return reduce(lambda a, b: operators.apply("&&", a, b), tests)
        return reduce(
            lambda a, step: operators.apply(step[0], a, step[1]), zip(value, operands[1:], strict=True), operands[0]
        )

    def _attribute(self, node: Node) -> Value:
        root, path = node.children[0], [node.value]
        while root.kind == "attribute":
            root, path = root.children[0], [root.value, *path]
        is_stored = root.kind == "name" and root.value not in self.definitions
        if is_stored and (key := self._find(".".join([root.value, *path]))):
            return self._value(key)
        owner = self._visit(node.children[0])
        if not isinstance(owner, Objects):
            raise ExpressionError(f"it asks for the field {node.value!r} of a plain number")
        return owner.get(node.value)

    def _picker(self, indices: tuple[Node, ...]) -> indexing.Picker:
        """``x[0]`` and awkward's ``x[:, 0]`` both index within the event."""
        if not indices or any(index != Node("slice", (None, None)) for index in indices[:-1]):
            raise ExpressionError("write one index in each pair of brackets, as in x[0][1]")
        if indices[-1].kind == "slice":
            pick = indexing.by_slice(*indices[-1].value)
        else:
            index = plain(self._visit(indices[-1]))
            pick = indexing.by_mask(index) if index.kind == "b" else indexing.by_position(index)
        if len(indices) <= 2:
            return pick
        if indices[-1].kind != "slice" and index.values.ndim:
            raise ExpressionError("only a number or a slice can follow [:, :, ...]")
        return indexing.below(pick, len(indices) - 2)
