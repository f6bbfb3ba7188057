import re
import shutil
import sys
import types
from importlib import resources
from pathlib import Path

import nbclient
import nbformat
import pytest

import sideband as sb
from sideband.demo.making import KINDS, make_demo

ROOT = Path(__file__).parent.parent
PAGES = [
    ROOT / "README.md",
    ROOT / "CONTRIBUTING.md",
    ROOT / "tutorials/README.md",
    *sorted((ROOT / "docs").glob("*.md")),
]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    *_, job = (make_demo(kind, folder) for kind in ("reweight", "hunt", "search"))
    sb.run(job).files()["workspace.json"](job.with_name("workspace.json"))
    return job.parent


@pytest.mark.xdist_group("docs")
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_the_python_examples_run(page, demo, monkeypatch, fresh_registry):
    monkeypatch.chdir(demo)
    monkeypatch.setitem(sys.modules, "example", module := types.ModuleType("example"))
    exec(compile("\n".join(blocks(page, "python")), str(page), "exec"), vars(module))
    assert module.sb is sb


@pytest.mark.xdist_group("docs")
@pytest.mark.parametrize("page", ["README.md", "docs/job-files.md"])
def test_the_first_job_file_runs(page, demo, tmp_path):
    for name in ("stop.root", "ttbar.root", "data.root"):
        shutil.copy(demo / "demo_files" / name, tmp_path)
    (tmp_path / "job.yaml").write_text(blocks(ROOT / page, "yaml")[0])
    assert 0 < sb.run(tmp_path / "job.yaml").limit.expected[2] < 100


def test_the_examples_page_shows_the_demos_as_they_are():
    files, page = resources.files("sideband.demo"), ROOT / "docs/examples.md"
    assert blocks(page, "yaml") == [(files / f"{kind}.yaml").read_text() for kind in KINDS]
    assert blocks(page, "py") == [(files / "analysis.py").read_text()]


def test_links_lead_somewhere():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            linked = page.parent / target if target else page
            assert linked.exists(), target
            heading = rf"^#+ {anchor.replace('-', '.')}$"
            assert not anchor or re.search(heading, linked.read_text().replace("`", ""), re.I | re.M), anchor


@pytest.mark.parametrize("path", sorted((ROOT / "tutorials").glob("*.ipynb")), ids=lambda path: path.stem)
def test_a_tutorial_runs_and_draws(path, tmp_path):
    """Each asserts what its text claims."""
    notebook = nbformat.read(path, 4)
    nbclient.NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("<img" in output.get("data", {}).get("text/html", "") for output in outputs)
    assert path.name in (ROOT / "tutorials/README.md").read_text()


def test_the_api_page_has_every_public_name():
    text = (ROOT / "docs/api.md").read_text()
    assert [name for name in dir(sb) if not re.search(f"`{name}[`(]", text)] == []
