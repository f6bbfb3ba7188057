import gc
import os
import signal
import sys
from pathlib import Path
from types import SimpleNamespace

os.environ.setdefault("OMP_NUM_THREADS", "1")  # the tests run side by side

import awkward as ak
import pytest
import uproot
from hypothesis import HealthCheck, settings

from sideband import cli as command_line
from sideband.core import registry

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def _writer(folder, kind):
    def write(name, columns=None, **trees):
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with uproot.recreate(path.open("w+b")) as file:
            for tree, content in (trees if columns is None else {"Events": columns} | trees).items():
                arrays = {key: ak.Array(values) for key, values in content.items()}
                if kind == "RNTuple":
                    file[tree] = ak.Array(arrays)
                else:
                    made = file.mktree(tree, {key: values.type.content for key, values in arrays.items()})
                    if len(next(iter(arrays.values()))):
                        made.extend(arrays)
        return str(path)

    return write


@pytest.fixture(params=["TTree", "RNTuple"])
def write(request, tmp_path):
    """Writes columns as the tree Events, and any further trees by name, in both of ROOT's formats."""
    return _writer(tmp_path, request.param)


@pytest.fixture
def write_tree(tmp_path):
    return _writer(tmp_path, "TTree")


@pytest.fixture
def cli(monkeypatch, capfd):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["sideband", *map(str, arguments)])
        for name in ("set_threshold", "freeze"):
            monkeypatch.setattr(gc, name, lambda *_: None)
        with pytest.raises(SystemExit) as stop:
            command_line.main()
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        out, err = capfd.readouterr()
        return SimpleNamespace(status=stop.value.code, out=out, err=err)

    return run


@pytest.fixture
def fresh_registry():
    registry.installed.cache_clear()
    yield
    registry.installed.cache_clear()


@pytest.fixture
def data():
    if "SIDEBAND_DATA" not in os.environ:
        pytest.skip("SIDEBAND_DATA is not set")
    return Path(os.environ["SIDEBAND_DATA"]).absolute()
