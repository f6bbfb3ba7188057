"""The command line. Each command imports what it needs when it runs, so that the others start quickly."""

from __future__ import annotations

import gc
import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

from sideband import __version__
from sideband.core.errors import SidebandError

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)

Workers = Annotated[int, typer.Option(min=1, max=1024, help="Local processes, of one thread each.")]
Scheduler = Annotated[str | None, typer.Option(help="The address of a Dask scheduler, whose workers do the work.")]


def _version(asked: bool) -> None:
    if asked:
        print(f"sideband {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Machine learning and statistics for particle physics, from ROOT files to a limit."""


@app.command()
def demo(
    kind: Annotated[
        str, typer.Argument(help="search, cms, atlas, lhcb, aware, reweight, unfold, hunt, boxes or two-sample")
    ] = "search",
    out: Annotated[Path, typer.Option(help="The folder for the files, the job and its results.")] = Path(
        "sideband-demo"
    ),
) -> None:
    """Write simulated ROOT files and a job file, then run it."""
    from sideband.demo.making import make_demo

    job = make_demo(kind, out)
    run(job, out)
    print(f"Job file: {job}")


@app.command()
def run(
    job: Annotated[Path, typer.Argument(help="The job file.")],
    out: Annotated[
        Path | None, typer.Option(help="The folder for the results. [default: JOB-results, beside it]")
    ] = None,
    workers: Workers = 1,
    scheduler: Scheduler = None,
) -> None:
    """Run a job file, and write result.json, report.html, the plots and the model."""
    from sideband.cli.terminal import working
    from sideband.jobs.running import run

    out = out or job.parent / f"{job.stem}-results"
    with working(workers, scheduler) as context:
        result = run(job, out, context=context)
    print(f"{result}\n\nReport: {out / 'report.html'}")


@app.command()
def score(
    model: Annotated[Path, typer.Argument(help="The model file.")],
    files: Annotated[list[str], typer.Argument(help="ROOT files or globs, each with an optional :TREE.")],
    out: Annotated[Path, typer.Option(help="The ROOT file to write.")],
    unseen: Annotated[bool, typer.Option("--unseen", help="The model has trained on none of these events.")] = False,
    friend: Annotated[list[str] | None, typer.Option(help="A friend tree of the files.")] = None,
    prepare: Annotated[str | None, typer.Option(help="FILE.py:FUNCTION that adds columns, as in training.")] = None,
    at: Annotated[float | None, typer.Option(help="The value of the model's parameter, if it has one.")] = None,
    workers: Workers = 1,
    scheduler: Scheduler = None,
) -> None:
    """Write a friend TTree 'scores' with a branch 'score'. For a reweighter, they are 'weights' and 'factor'."""
    import sideband as sb
    from sideband.cli.terminal import working
    from sideband.core.output import refuse_inputs
    from sideband.events.rootfile import trees_of
    from sideband.events.writing import require_friend_or_nothing, write_friend

    loaded, events = sb.load(model), sb.read(files, friends=friend, prepare=prepare)
    refuse_inputs([out], [model, *(tree.path for tree in trees_of(events.sources, friends=True))])
    (tree, branch), loaded = loaded.friend, loaded if at is None else loaded.at(at)
    require_friend_or_nothing(out, tree)
    with working(workers, scheduler) as context:
        rows = write_friend(out, tree, ({branch: each} for each in loaded.chunks(events, unseen, context)))
    print(f"Wrote {rows:,} {branch}s to {out}")


@app.command()
def export(
    model: Annotated[Path, typer.Argument(help="The model file of a classifier.")],
    out: Annotated[Path, typer.Option(help="The ONNX file to write.")],
) -> None:
    """Write a classifier as ONNX, with its scaling and a description of its inputs."""
    import sideband as sb
    from sideband.core.output import refuse_inputs

    refuse_inputs([out], [model])
    if not isinstance(loaded := sb.load(model), sb.Model):
        raise sb.InputError(f"{model} holds a {loaded.kind}, and only classifiers have an export")
    loaded.export(out)
    print(f"Wrote {out}, on which onnxruntime gives the model's scores")


@app.command()
def limit(
    workspace: Annotated[Path, typer.Argument(help="A HistFactory workspace, in pyhf's JSON.")],
    more: Annotated[list[str] | None, typer.Argument(hidden=True, metavar="")] = None,
    patch: Annotated[list[str] | None, typer.Option(help="JSON patches or patchsets; each patch is one point.")] = None,
    cl: Annotated[float, typer.Option(min=0.5, max=0.999999, help="The confidence level.")] = 0.95,
    backend: Annotated[str, typer.Option(help="pyhf, pyhf-toys, pyhf-minuit, or a plugin's.")] = "pyhf",
    measurement: Annotated[str | None, typer.Option(help="[default: the workspace's first]")] = None,
    json: Annotated[bool, typer.Option("--json", help="Print JSON in place of a table.")] = False,
    workers: Annotated[int | None, typer.Option(min=1, max=1024, help="[default: every core, for many points]")] = None,
    scheduler: Scheduler = None,
) -> None:
    """Print CLs at signal strength 1, and the upper limits on the signal strength."""
    from sideband.cli.limits import print_limits

    if more and not patch:
        raise typer.BadParameter("give one workspace, and put --patch before its patches")
    print_limits(workspace, [*(patch or ()), *(more or ())], cl, backend, measurement, json, workers, scheduler)


@app.command()
def inspect(file: Annotated[str, typer.Argument(help="A ROOT file, with an optional :TREE, or a model file.")]) -> None:
    """List a file's trees and their branches, or a model's inputs."""
    from sideband.cli.listings import describe_file

    print(describe_file(file))


@app.command()
def plugins(name: Annotated[str | None, typer.Argument(help="A method, for its options.")] = None) -> None:
    """List the installed methods, or one method's options."""
    from sideband.cli.listings import describe_method, describe_plugins

    print(describe_plugins() if name is None else describe_method(name))


def main() -> None:
    # At the default, collecting takes a tenth of the time of imports and plots. Yet only it frees uproot's trees.
    gc.set_threshold(100_000, 3, 2)
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # a batch system's kill tidies up too
    try:
        try:
            app()
        finally:
            sys.stdout.flush()
    except ImportError as error:
        if not isinstance(error.__cause__, KeyboardInterrupt | SystemExit):  # as a compiled module passes them on
            raise
        sys.exit(getattr(error.__cause__, "code", 130))
    except (SidebandError, MemoryError, OSError) as error:
        print(f"Error: {'out of memory. ' * isinstance(error, MemoryError)}{error}", file=sys.stderr)
        sys.exit(2)
    finally:
        gc.freeze()  # nothing needs collecting on the way out
