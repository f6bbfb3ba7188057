"""Parses the mixture of C++, ROOT and Python that physicists type. Nothing here runs the text."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NoReturn

from sideband.core.errors import ExpressionError

MAX_LENGTH = 20_000
MAX_DEPTH = 100

_TOKEN = re.compile(
    r"""\s*(?:
      (?P<number>0[xX][0-9a-fA-F]+|0[bB][01]+|(?:\d[\d_]*\.?\d*|\.\d+)(?:[eE][+-]?\d+)?f?)(?![\w.])
    | (?P<name>(?:(?:\w+::)+|(?:np|numpy|ak|awkward|math)\.(?=\w+\(|pi\b|inf\b))?[^\W\d]\w*\$?)
    | `(?P<quoted>[^`]+)`
    | (?P<text>"[^"]*"|'[^']*')
    | (?P<operator>&&|\|\||\*\*|//|<<|>>|[<>=!]=|[-+*/%^<>&|!~?:,.()\[\]=])
    | (?P<other>\S))""",
    re.VERBOSE,
)
_WORDS = {"and": "&&", "or": "||", "not": "not"}
_COMPARISON, _SIGN = 6, 10
# & and | bind more loosely than comparisons, as in C, so that `m > 1 & m < 2` means what it says.
_PRECEDENCE = {"||": 1, "&&": 2, "|": 4, "&": 5, "<<": 7, ">>": 7, "+": 8, "-": 8, "**": 11, "^": 11}
_PRECEDENCE |= dict.fromkeys(["<", "<=", ">", ">=", "==", "!="], _COMPARISON)
_PRECEDENCE |= dict.fromkeys(["*", "/", "//", "%"], 9)
_UNARY = {"-": "negative", "+": "positive", "!": "!", "~": "~"}


@dataclass(frozen=True)
class Node:
    """``kind`` is one of constant, name, attribute, index, slice, chain, operator, call and method."""

    kind: str
    value: Any = None
    children: tuple[Node, ...] = ()


@lru_cache(maxsize=4096)
def parse(text: str) -> Node:
    """The syntax tree of an expression."""
    if len(text) > MAX_LENGTH:
        raise ExpressionError(f"it is longer than the limit of {MAX_LENGTH:,} characters")
    parser = _Parser(text)
    tree = parser.expression()
    if parser.kind != "end":
        parser.unexpected()
    return tree


class _Parser:
    def __init__(self, text: str) -> None:
        found = [(str(m.lastgroup), m[str(m.lastgroup)]) for m in _TOKEN.finditer(text.rstrip())]
        tokens = [("operator", _WORDS[t.lower()]) if k == "name" and t.lower() in _WORDS else (k, t) for k, t in found]
        self.tokens = [("end", ""), *reversed(tokens)]
        self.depth = 0

    @property
    def kind(self) -> str:
        return self.tokens[-1][0]

    @property
    def operator(self) -> str:
        return self.tokens[-1][1] if self.kind == "operator" else ""

    def accept(self, operator: str) -> bool:
        return self.operator == operator and bool(self.tokens.pop())

    def expect(self, operator: str) -> None:
        if not self.accept(operator):
            self.unexpected(f"{operator!r} is missing")

    def unexpected(self, wanted: str = "a value is missing") -> NoReturn:
        if self.kind == "end":
            raise ExpressionError(f"{wanted} at the end. In a YAML list, quote an expression that has a comma.")
        hint = " Compare with ==, <= or >=." if self.operator == "=" else ""
        raise ExpressionError(f"{self.tokens[-1][1]!r} is not expected there.{hint}")

    def deeper(self) -> None:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise ExpressionError(f"it is nested deeper than the limit of {MAX_DEPTH} levels")

    def expression(self) -> Node:
        condition = self.binary(0)
        if not self.accept("?"):
            return condition
        self.deeper()
        chosen = self.expression()
        self.expect(":")
        node = Node("call", "where", (condition, chosen, self.expression()))
        self.depth -= 1
        return node

    def binary(self, tighter_than: int) -> Node:
        """Operators of one precedence form one flat chain, so a long sum or list of triggers is not deep."""
        self.deeper()
        negated = self.operator in ("!", "~")
        node = self.unary()
        while (level := _PRECEDENCE.get(self.operator, 0)) > tighter_than:
            if level == _COMPARISON and negated:
                raise ExpressionError("'!x > 1' can be read in two ways. Write !(x > 1) or (!x) > 1.")
            operators, operands = [], [node]
            while _PRECEDENCE.get(self.operator) == level:
                operators.append(self.tokens.pop()[1])
                operands.append(self.binary(min(level, _SIGN)))  # powers group from the right
            kind = "chain" if level == _COMPARISON else "operator"
            node, negated = Node(kind, tuple(operators), tuple(operands)), False
        self.depth -= 1
        return node

    def unary(self) -> Node:
        if self.accept("not"):
            return Node("call", "!", (self.binary(_COMPARISON - 1),))
        if self.operator in _UNARY:
            return Node("call", _UNARY[self.tokens.pop()[1]], (self.binary(_SIGN),))
        node, depth = self.atom(), self.depth
        while self.operator in (".", "["):
            self.deeper()
            if self.accept("["):
                node = Node("index", None, (node, *self.listed("]")))
                continue
            self.tokens.pop()
            if self.kind not in ("name", "quoted"):
                self.unexpected("a field's name is missing")
            name = self.tokens.pop()[1]
            node = (
                Node("method", name, (node, *self.listed(")")))
                if self.accept("(")
                else Node("attribute", name, (node,))
            )
        self.depth = depth
        return node

    def atom(self) -> Node:
        if self.accept("("):
            node = self.expression()
            self.expect(")")
            return node
        if self.accept("["):
            items = [self.expression()]
            while self.accept(","):
                items.append(self.expression())
            self.expect("]")
            return Node("call", "list", tuple(items))
        if self.kind in ("operator", "other", "end"):
            self.unexpected()
        kind, text = self.tokens.pop()
        if kind == "number":
            return Node("constant", _number(text))
        if kind == "text":
            return Node("constant", text[1:-1])
        name = text if kind == "quoted" else re.split(r"::|\.", text)[-1]
        if kind == "name" and self.accept("("):
            return Node("call", name, self.listed(")"))
        return Node("name", name)

    def listed(self, closing: str) -> tuple[Node, ...]:
        """Arguments or indices. awkward's ``axis=1`` is the only axis there is, so it is passed over."""
        items: list[Node] = []
        while not self.accept(closing):
            if items:
                if self.operator != ",":
                    self.unexpected(f"{closing!r} is missing")
                self.tokens.pop()
            if self.tokens[-2:] == [("operator", "="), ("name", "axis")]:
                del self.tokens[-2:]
                if self.whole_number() not in (1, -1):
                    raise ExpressionError("functions work within each event, so only axis=1 is allowed")
            else:
                items.append(self.index() if closing == "]" else self.expression())
        return tuple(items)

    def index(self) -> Node:
        ahead = [text for _, text in reversed(self.tokens[-3:])]
        if ":" not in ahead[: 3 if self.operator == "-" else 2]:
            return self.expression()
        start = self.whole_number()
        self.expect(":")
        return Node("slice", (start, self.whole_number()))

    def whole_number(self) -> int | None:
        sign = -1 if self.accept("-") else 1
        if self.kind == "number" and isinstance(number := _number(self.tokens[-1][1]), int):
            self.tokens.pop()
            return sign * min(number, 2**31)
        if sign < 0 or self.operator not in (":", ",", "]", ")"):
            raise ExpressionError("the ends of a slice must be whole numbers")
        return None


def _number(text: str) -> int | float:
    if text[:2].lower() in ("0x", "0b"):
        whole = int(text, 0)
    elif (digits := text.replace("_", "")).isdigit() and len(digits) < 30:
        whole = int(digits)
    else:
        return float(digits.removesuffix("f"))
    if whole >= 2**64:
        raise ExpressionError(f"{text[:30]} does not fit in 64 bits. Write it as a float, such as 1e20.")
    return whole
