"""What a model must know, besides the branches, to evaluate its inputs on raw events."""

from __future__ import annotations

from collections.abc import Sequence

from sideband.core.errors import InputError
from sideband.core.options import Options
from sideband.events.chunk import Chunk
from sideband.events.corrections import Correction
from sideband.events.frame import Frame
from sideband.events.names import canonical
from sideband.events.sample import Sample
from sideband.learning.wanted import Wanted


class Vocabulary(Options):
    definitions: dict[str, str | Correction] = {}
    """Those that the inputs use, and on which all the training samples agree."""
    missing: tuple[float, ...] = ()
    replaced: tuple[str, ...] = ()
    """Branches that training replaced by means which a model file cannot hold, such as the user's function."""

    @classmethod
    def of(cls, wanted: Wanted, samples: Sequence[Sample], weight: Sequence[str] = ()) -> Vocabulary:
        first, *others = (
            (sample if sample.origin is None else sample.origin).selection.definitions for sample in samples
        )
        shared = {
            name: value
            for name, value in first.items()
            if isinstance(value, str | Correction) and all(each.get(name) == value for each in others)
        }
        used: set[str] = set()
        replaced: set[str] = set()
        for sample in samples:
            with sample.outlines()[0].open() as chunk:
                frame = chunk.frame.varied({})
                wanted.evaluate(frame)
                for text in weight:
                    frame.flat(text)
                own = {*chunk.prepared, *(canonical(name) for name in frame.definitions if name not in shared)}
                replaced |= {name for name in own & frame.used if frame.names.resolve(name)}
                used |= frame.used
        return cls(
            definitions={name: value for name, value in shared.items() if canonical(name) in used},
            missing=tuple(sorted({marker for sample in samples for marker in sample.selection.missing})),
            replaced=tuple(sorted(replaced)),
        )

    def frame(self, chunk: Chunk) -> Frame:
        """The chunk's selected events. A sample's own definitions win over the stored ones."""
        own = chunk.selection
        supplied = {*chunk.prepared, *map(canonical, own.definitions)}
        if not chunk.source.in_memory and (raw := [name for name in self.replaced if name not in supplied]):
            raise InputError(
                f"the model was trained on a {raw[0]!r} that 'prepare' or a sample's 'define' had "
                "replaced. Read these events in the same way."
            )
        return chunk.frame.marked(tuple(set(self.missing) - set(own.missing))).extended(self.definitions, {})
