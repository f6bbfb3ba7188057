"""From YAML to plain data, without the surprises that YAML has for expressions and names.

Keys are always text, and values follow YAML 1.2, in which ``no`` is a word and ``1e-3`` a number.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NoReturn

import yaml

from sideband.core.errors import InputError

MAX_BYTES = 4 * 2**20
MAX_VALUES = 500_000  # with every alias written out
MAX_DEPTH = 30
_QUOTE = "Put quotes around an expression or a path that starts with * or has [ ] , : or # in it."
_NUMBER = re.compile(r"[-+]?(\d[\d_]*\.?\d*|\.\d+)([eE][-+]?\d+)?")
# Left blank by mistake, these would silently change the result.
_NEVER_BLANK = ("blind", "cross_section", "cut", "generator_weight", "lumi_mask", "sum_of_weights", "weight")
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}


def read_yaml(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}") from error
    if len(content) > MAX_BYTES:
        raise InputError(f"it is larger than the limit of {MAX_BYTES // 2**20} MiB for a job file")
    content = content.replace("\N{NO-BREAK SPACE}".encode(), b" ")  # as pasted from a web page
    try:
        events = (event for event in yaml.parse(content, yaml.CBaseLoader) if isinstance(event, _CONTENT))
        builder = _Builder(events)
        documents = [value for event in events if (value := builder.build(event, 0)) is not None]
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 0
        raise InputError(f"line {line}: this is not YAML: {error.problem}. {_QUOTE} Indent with spaces.") from None
    except yaml.YAMLError as error:
        raise InputError(f"this is not YAML in UTF-8: {str(error).splitlines()[0]}") from None
    if len(documents) != 1 or not isinstance(documents[0], dict):
        raise InputError("a job file is one YAML document with keys such as 'samples' and 'search'")
    return documents[0]


_CONTENT = (yaml.NodeEvent, yaml.CollectionEndEvent)


def _refuse(event: Any, problem: str) -> NoReturn:
    raise InputError(f"line {event.start_mark.line + 1}: {problem}")


class _Builder:
    def __init__(self, events: Iterator[Any]) -> None:
        self._events, self._count = events, 0
        self._anchors: dict[str, tuple[Any, int]] = {}

    def build(self, event: Any, depth: int) -> Any:
        before = self._count
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                _refuse(event, f"no anchor &{event.anchor} stands before this alias. {_QUOTE}")
            value, size = self._anchors[str(event.anchor)]
        else:
            if event.tag is not None:
                _refuse(event, 'YAML drops a leading "!". Put quotes around the expression, or write "not".')
            if depth > MAX_DEPTH:
                _refuse(event, f"it is nested deeper than the limit of {MAX_DEPTH} levels")
            value, size = self._node(event, depth), 1
        self._count += size
        if self._count > MAX_VALUES:
            _refuse(event, f"with its aliases written out, the file has more than the limit of {MAX_VALUES:,} values")
        if event.anchor:
            self._anchors[event.anchor] = value, self._count - before
        return value

    def _children(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _node(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.ScalarEvent):
            return event.value if event.style else _plain(event)
        if isinstance(event, yaml.SequenceStartEvent):
            return [self.build(child, depth + 1) for child in self._children()]
        mapping: dict[str, Any] = {}
        for key in self._children():
            if not isinstance(key, yaml.ScalarEvent):
                _refuse(key, f"a key must be a name. {_QUOTE}")
            self.build(key, depth + 1)
            if key.value in mapping:
                _refuse(key, f"the key {key.value!r} is repeated")
            mapping[key.value] = self.build(value := next(self._events), depth + 1)
            if key.value in _NEVER_BLANK and mapping[key.value] is None and not getattr(value, "value", ""):
                _refuse(key, f"{key.value!r} has no value. Give one, or remove the key.")
        merged = mapping.pop("<<", [])
        for other in merged if isinstance(merged, list) else [merged]:
            if not isinstance(other, dict):
                _refuse(event, "only keys with values can be merged with <<")
            mapping = other | mapping
        return mapping


def _plain(event: Any) -> Any:
    text = event.value
    if text.count("(") > text.count(")"):
        _refuse(
            event, f"a bracket is open in {text[:80]!r}. In [...] or {{...}}, quote an expression that has a comma."
        )
    if _NUMBER.fullmatch(text) and len(text) < 100:
        digits = text.replace("_", "")
        number = int(digits) if digits.lstrip("+-").isdigit() else float(digits)
        return text if isinstance(number, int) and str(number) != text else number  # 2016_1 and 007 may be names
    return _WORDS.get(text.lower(), text)
