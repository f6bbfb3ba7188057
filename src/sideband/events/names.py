"""The spellings under which a source's columns are found."""

import re
from functools import cached_property, lru_cache

_PLAIN = re.compile(r"[^\W\d]\w*(\.[^\W\d]\w*)*")


@lru_cache(maxsize=2**16)
def canonical(name: str) -> str:
    """One spelling for ``Jet_pt``, ``Jet.pt``, ``Jet/pt`` and ``Jet:pt``, without an array's dimensions."""
    return re.sub(r"[./:]+", "_", re.sub(r"(\[\d+\])+$", "", name))


def written(name: str) -> str:
    """A column's name as an expression."""
    return name if _PLAIN.fullmatch(name) else f"`{name}`"


class Names:
    """Resolves a name as typed to a column. The exact name wins over any other spelling."""

    def __init__(self, columns: tuple[str, ...]) -> None:
        self.columns = columns
        self._exact = frozenset(columns)
        self._odd = sorted((c for c in columns if c and not _PLAIN.fullmatch(c)), key=len, reverse=True)

    @cached_property
    def aliases(self) -> dict[str, str]:
        """Canonical spellings. A split object's branch also goes by its last part, if no other does."""
        last: dict[str, list[str]] = {}
        for column in self.columns:
            if "/" in column:
                last.setdefault(canonical(column.rpartition("/")[2]), []).append(column)
        short = {alias: columns[0] for alias, columns in last.items() if len(columns) == 1}
        return short | {canonical(column): column for column in self.columns}

    def resolve(self, name: str) -> str | None:
        """The column that a name means, if any."""
        return name if name in self._exact else self.aliases.get(canonical(name))

    def quote(self, text: str) -> str:
        """Put backticks around the columns in ``text`` whose names would read as operators."""
        present = [name for name in self._odd if name in text and re.search(r"[^\W\d]", name)]
        if not present:
            return text
        pattern = rf"""`[^`]*`|"[^"]*"|'[^']*'|(?<![\w.])({"|".join(map(re.escape, present))})(?!\w)"""
        return re.sub(pattern, lambda match: f"`{match[1]}`" if match[1] else match[0], text)


names_of = lru_cache(maxsize=64)(Names)
