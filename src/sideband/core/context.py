"""How work is run: the seed, threads, progress, the cache of trainings and the executor."""

from __future__ import annotations

import multiprocessing
import os
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Executor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from pathlib import Path

from sideband.core.errors import InputError
from sideband.core.workers import Item, Output, in_parallel, processes


def available_threads() -> int:
    """The cores that this process may use: ``OMP_NUM_THREADS`` if set, and one in a worker process."""
    if (stated := os.environ.get("OMP_NUM_THREADS", "")).isdigit() and int(stated) > 0:
        return int(stated)
    task = getattr(sys.modules.get("distributed.worker"), "thread_state", None)  # of a Dask worker that has no parent
    if multiprocessing.parent_process() is not None or hasattr(task, "key"):
        return 1
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass(frozen=True)
class Context:
    """Every method takes one. Only the seed changes a result; the rest changes how it is reached."""

    seed: int = 0
    threads: int = field(default_factory=available_threads)
    chunk_size: int = 200_000
    """Entries read at a time."""
    executor: Executor | None = None
    """Any ``concurrent.futures`` executor, such as Dask's ``client.get_executor()``."""
    progress: Callable[[str, int, int], None] | None = None
    """Called with a step's label, the tasks done and the tasks in all."""
    cache: Path | None = None
    """A folder in which finished trainings are kept and found again."""
    abandoned: threading.Event | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if self.threads < 1 or self.chunk_size < 1 or self.seed < 0:
            raise InputError("threads and chunk_size must be at least 1, and the seed at least 0")
        object.__setattr__(self, "cache", self.cache and Path(self.cache))

    def map(
        self, function: Callable[[Item, Context], Output], items: Sequence[Item], label: str = ""
    ) -> Iterator[Output]:
        """Yield ``function(item, context)`` in order. The inner context is serial, so maps may nest."""
        inner = replace(self, executor=None, progress=None)
        if self.executor is None or len(items) < 2:
            outputs: Iterator[Output] = (function(item, inner) for item in items)
        else:
            outputs = in_parallel(self.executor, function, items, replace(inner, threads=1))
        report = self.progress if self.progress and label else lambda *_: None
        report(label, 0, len(items))
        for done, output in enumerate(outputs, 1):
            report(label, done, len(items))
            yield output

    def side_by_side(
        self, function: Callable[[Item, Context], Output], items: Sequence[Item], label: str = ""
    ) -> Iterator[Output]:
        """``map`` for work that releases the GIL. Without an executor, the items share out this context's threads.

        That is faster than all threads on each item in turn, and much faster when other programs use the cores too.
        """
        width = min(self.threads, len(items))
        if self.executor is not None or width < 2:
            yield from self.map(function, items, label)
            return
        abandoned, last = threading.Event(), len(items) % width
        shares = [self.threads // width] * (len(items) - last) + [self.threads // max(last, 1)] * last

        def call(pair: tuple[Item, int], inner: Context) -> Output:
            return function(pair[0], replace(inner, threads=pair[1], abandoned=abandoned))

        with ThreadPoolExecutor(width) as pool:
            try:
                yield from replace(self, executor=pool).map(call, list(zip(items, shares, strict=True)), label)
            finally:
                abandoned.set()

    def check(self) -> None:
        """Call this in a long loop, so that Ctrl-C or an error need not wait for the work ``side_by_side``."""
        if self.abandoned is not None and self.abandoned.is_set():
            raise CancelledError

    @contextmanager
    def workers(self, count: int) -> Iterator[Context]:
        """This context with ``count`` local processes of one thread each."""
        if count == 1:
            yield self
            return
        with processes(count) as pool:
            yield replace(self, executor=pool)

    @contextmanager
    def scheduler(self, address: str) -> Iterator[Context]:
        """This context with the workers of a running Dask cluster, each task on one thread."""
        if not find_spec("distributed"):
            raise InputError("a scheduler needs Dask: pip install distributed")
        from distributed import Client

        try:
            client = Client(address, set_as_default=False, timeout=10)
        except (OSError, ValueError) as error:
            raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from error
        with client, warnings.catch_warnings():
            if not client.nthreads():
                warnings.warn(f"the scheduler at {address} has no workers yet, so the work will wait", stacklevel=1)
            warnings.filterwarnings("ignore", "Sending large graph")  # a training's events travel with it
            yield replace(self, executor=client.get_executor(pure=False))
