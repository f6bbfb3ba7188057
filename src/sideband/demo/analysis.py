"""What the job file's expressions cannot say, in Python."""

from typing import Any

import awkward as ak
import numpy as np


def prepare(events: Any, sample: str, variation: str) -> dict[str, ak.Array]:
    """The mass of the three jets that come nearest to a top quark."""
    jets = ak.zip({name: events[f"jets[:5].{name}"] for name in ("px", "py", "pz", "energy")})
    a, b, c = ak.unzip(ak.combinations(jets, 3))
    px, py, pz, energy = (a[name] + b[name] + c[name] for name in jets.fields)
    mass = np.sqrt(energy**2 - px**2 - py**2 - pz**2)
    return {"top_mass": ak.firsts(mass[ak.argmin(abs(mass - 172.5), axis=1, keepdims=True)])}
