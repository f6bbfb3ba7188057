"""Many systematics at once: a name with a ``*`` stands for each tree or branch that its variation matches."""

from __future__ import annotations

import re
from collections.abc import Sequence

from sideband.core.errors import InputError, suggest
from sideband.events.names import canonical
from sideband.events.rootfile import tree_names, trees_of
from sideband.systematics.members import Member
from sideband.systematics.options import Systematic, Variation

_WILD = re.compile(r"\w+\*\w*|\*\w+")  # a product has spaces around its star


def expanded(name: str, systematic: Systematic, members: Sequence[Member]) -> dict[str, Systematic]:
    """One systematic for each match. It is one-sided where only one side's pattern has that match."""
    if "*" not in name:
        return {name: systematic}
    if not systematic.sides:
        raise InputError("a name with a * needs an 'up' or a 'down' whose tree or branch has one too")
    found = {side: _matches(variation, members) for side, variation in systematic.sides.items()}
    return {
        name.replace("*", match): systematic.model_copy(
            update={
                side: _filled_in(systematic.sides[side], match) if match in own else None for side, own in found.items()
            }
        )
        for match in sorted(set().union(*found.values()))
    }


def _matches(variation: Variation, members: Sequence[Member]) -> set[str]:
    words = [word for text in (*variation.columns.values(), variation.factor or "") for word in _WILD.findall(text)]
    sources = [source for member in members for source in member.sample.sources]
    if variation.tree and "*" in variation.tree:
        what, pattern = "tree", variation.tree
        names = {name for tree in trees_of(sources) for name in tree_names(tree.path)}
    elif words:
        what, pattern = "branch", words[0]
        names = {canonical(name) for each in {source.names for source in sources} for name in each.columns}
    else:
        raise InputError("its name has a *, but neither its tree nor a branch in its expressions has one")
    wanted = re.compile("(.+)".join(map(re.escape, pattern.split("*", 1))))
    if not (matches := {match[1] for name in names if (match := wanted.fullmatch(name))}):
        raise InputError(f"the pattern {pattern!r} matches no {what}. {suggest(pattern, sorted(names))}")
    return matches


def _filled_in(variation: Variation, match: str) -> Variation:
    def filled(text: str) -> str:
        return _WILD.sub(lambda word: word[0].replace("*", match), text)

    return variation.model_copy(
        update={
            "tree": variation.tree and variation.tree.replace("*", match),
            "factor": variation.factor and filled(variation.factor),
            "columns": {name: filled(text) for name, text in variation.columns.items()},
        }
    )
