"""Tasks on other processes: starting those, ending them, and one thread for each."""

from __future__ import annotations

import _thread
import multiprocessing
import os
import platform
import signal
import threading
import traceback
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future, ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

from threadpoolctl import threadpool_limits

from sideband.core.errors import SidebandError

if TYPE_CHECKING:
    from sideband.core.context import Context

Item = TypeVar("Item")
Output = TypeVar("Output")

_IN_FLIGHT = 256  # tasks submitted ahead of the one awaited, which bounds the memory of finished results


@contextmanager
def processes(count: int) -> Iterator[Executor]:
    """Local workers. They drop their tasks when the block is left, and end with this process even if it is killed."""
    spawning = multiprocessing.get_context("spawn")
    watched, held = spawning.Pipe(duplex=False)
    pool = ProcessPoolExecutor(count, spawning, _follow, (watched,))
    try:
        with held:
            yield pool
    finally:
        pool.shutdown(cancel_futures=True)
        watched.close()


def _follow(watched: Any) -> None:
    def interrupt(number: int, frame: Any) -> None:
        """End only within a task, since a result that is half sent would make the pool wait for ever."""
        if watched.poll() and any(each.f_code is _on_worker.__code__ for each, _ in traceback.walk_stack(frame)):
            os._exit(1)

    def watch() -> None:
        watched.poll(None)
        while (parent := multiprocessing.parent_process()) and parent.is_alive():
            _thread.interrupt_main()
            parent.join(0.02)
        os._exit(1)

    signal.signal(signal.SIGINT, interrupt)
    threading.Thread(target=watch, daemon=True).start()


def in_parallel(
    executor: Executor, function: Callable[[Item, Context], Output], items: Sequence[Item], context: Context
) -> Iterator[Output]:
    pending: deque[Future[Output]] = deque()
    try:
        for item in items:
            pending.append(executor.submit(_on_worker, function, item, context, (platform.node(), os.getpid())))
            if len(pending) >= _IN_FLIGHT:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    except Exception as error:
        if isinstance(error, BrokenExecutor) or type(error).__name__ == "KilledWorker":  # the second is Dask's
            raise SidebandError("a worker was killed, perhaps for lack of memory") from error
        raise
    finally:
        for future in pending:
            future.cancel()


def _on_worker(
    function: Callable[[Item, Context], Output], item: Item, context: Context, parent: tuple[str, int]
) -> Output:
    if (platform.node(), os.getpid()) == parent:  # the limit holds for a whole process, which a thread must leave alone
        return function(item, context)
    with threadpool_limits(1):
        return function(item, context if platform.node() == parent[0] else replace(context, cache=None))
