"""The same model for CMS's Combine: a ROOT file of histograms, and a datacard that points to it."""

from pathlib import Path
from typing import Any

import numpy as np
import uproot

from sideband.core.histograms import histogram
from sideband.core.output import file_stems
from sideband.inference.templates import Templates
from sideband.inference.workspace import Workspace


class Datacard:
    """Built from the workspace, so that both have the same smoothing and pruning, and the same blinding."""

    def __init__(self, templates: Templates, workspace: Workspace, shapes: str) -> None:
        self._templates, self._workspace, self._shapes = templates, workspace, shapes
        self._columns = [
            (channel["name"], sample) for channel in workspace["channels"] for sample in channel["samples"]
        ]
        self._effects: dict[str, dict[int, dict[str, Any]]] = {}
        for column, (_, sample) in enumerate(self._columns):
            for modifier in sample["modifiers"]:
                if modifier["type"] in ("normsys", "histosys"):
                    self._effects.setdefault(modifier["name"], {}).setdefault(column, {}).update(modifier["data"])
        self._processes = list(dict.fromkeys([templates.signal, *(sample["name"] for _, sample in self._columns)]))
        self._region, self._systematic = _words(list(templates.channels)), _words(list(self._effects))
        self._process = _words(["data_obs", *self._processes], reserved=1)

    def _is_shape(self, systematic: str) -> bool:
        return any("hi_data" in effect for effect in self._effects[systematic].values())

    def write_histograms(self, path: Path) -> None:
        """``region/process``, ``region/process_systematicUp`` and ``Down``, and ``region/data_obs``."""
        stored = {}

        def add(region: str, name: str, values: Any, variances: Any) -> None:
            channel = self._templates.channels[region]
            stored[f"{self._region[region]}/{name}"] = histogram(channel.edges, channel.observable, values, variances)

        for observed in self._workspace["observations"]:
            add(observed["name"], "data_obs", observed["data"], observed["data"])
        for column, (region, sample) in enumerate(self._columns):
            name = self._process[sample["name"]]
            variance = self._templates.channels[region].templates[sample["name"]].variance
            add(region, name, sample["data"], variance)
            for systematic in filter(self._is_shape, self._effects):
                if effect := self._effects[systematic].get(column):
                    for side, key in (("Up", "hi"), ("Down", "lo")):
                        values = np.multiply(effect.get(f"{key}_data", sample["data"]), effect.get(key, 1))
                        add(region, f"{name}_{self._systematic[systematic]}{side}", values, variance)
        with uproot.recreate(path.open("w+b")) as file:
            file.update(stored)

    def write_card(self, path: Path) -> None:
        regions = list(self._region.values())
        table = [
            ["bin", "", *(self._region[region] for region, _ in self._columns)],
            ["process", "", *(self._process[sample["name"]] for _, sample in self._columns)],
            ["process", "", *(str(self._processes.index(sample["name"])) for _, sample in self._columns)],
            ["rate", "", *["-1"] * len(self._columns)],
        ]
        for systematic, effects in self._effects.items():
            shape = self._is_shape(systematic)
            cells = {at: "1" if shape else f"{each['lo']:.6g}/{each['hi']:.6g}" for at, each in effects.items()}
            row = [cells.get(column, "-") for column in range(len(self._columns))]
            table.append([self._systematic[systematic], "shape" if shape else "lnN", *row])
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines = [
            *(f"imax {len(regions)}", f"jmax {len(self._processes) - 1}", "kmax *"),
            f"shapes * * {self._shapes} $CHANNEL/$PROCESS $CHANNEL/$PROCESS_$SYSTEMATIC",
            " ".join(["bin", *regions]),
            " ".join(["observation", *["-1"] * len(regions)]),
            *(" ".join(map(str.ljust, row, widths)).rstrip() for row in table),
            *(f"norm_{p} rateParam * {p} 1 [0,100]" for p in map(self._process.get, self._templates.floating)),
            "* autoMCStats 0",
        ]
        path.write_text("\n".join(lines) + "\n")


def _words(names: list[str], reserved: int = 0) -> dict[str, str]:
    """A name for each that Combine accepts: letters, digits and underscores, with a letter first."""
    words = file_stems(name if name[:1].isascii() and name[:1].isalpha() else f"n_{name}" for name in names)
    return dict(zip(names[reserved:], words[reserved:], strict=True))
