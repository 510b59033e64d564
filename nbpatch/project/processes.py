"""Do the same work on many files: on all cores, in order, and through a crash or a Ctrl-C."""

from __future__ import annotations

import gc
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from concurrent.futures import Future, ProcessPoolExecutor

Item = TypeVar("Item")
Result = TypeVar("Result")

# A process takes about as long to start as this many notebooks take to analyse.
ITEMS_PER_PROCESS = 6
# Enough to keep a process busy behind a slow file, and few enough to bound the memory.
QUEUED_PER_PROCESS = 16
MAX_PROCESSES = 61  # the most that Windows allows
# At Python's usual pace, a quarter of a batch's time goes on scanning live trees for garbage.
_GC_THRESHOLDS = (100_000, 5, 3)


@contextmanager
def deferred_interrupt() -> Iterator[threading.Event]:
    """Holds a first Ctrl-C back until the block ends, and tells the block of it."""
    interrupted = threading.Event()
    held = [
        number
        for number in (signal.SIGINT, signal.SIGTERM)
        if signal.getsignal(number) is signal.default_int_handler
        and threading.current_thread() is threading.main_thread()
    ]

    def note(number: int, _: object) -> None:
        interrupted.set()
        signal.signal(number, signal.default_int_handler)

    for number in held:
        signal.signal(number, note)
    try:
        yield interrupted
    finally:
        for number in held:
            signal.signal(number, signal.default_int_handler)
    if interrupted.is_set():
        raise KeyboardInterrupt


def map_in_order(
    work: Callable[[Item], Result],
    items: Sequence[Item],
    crashed: Callable[[Item], Result],
    processes: int | None = None,
) -> Iterator[Result]:
    """`work` for each item, or `crashed` for one that kills its process.

    After Ctrl-C, work that has begun is finished and yielded, and then KeyboardInterrupt is raised.
    """
    processes = processes or min(_cores(), len(items) // ITEMS_PER_PROCESS)
    processes = min(processes, len(items), MAX_PROCESSES)
    waiting = deque(items)
    with deferred_interrupt() as interrupted, _rare_collections():
        while waiting and not interrupted.is_set():
            if processes > 1 and (pool := _start_pool(processes)):
                yield from _until_crash(pool, processes, work, waiting, crashed, interrupted)
            else:
                processes = 1
                yield work(waiting.popleft())


@contextmanager
def _rare_collections() -> Iterator[None]:
    usual = gc.get_threshold()
    gc.set_threshold(*_GC_THRESHOLDS)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


def _until_crash(
    pool: ProcessPoolExecutor,
    processes: int,
    work: Callable[[Item], Result],
    waiting: deque[Item],
    crashed: Callable[[Item], Result],
    interrupted: threading.Event,
) -> Iterator[Result]:
    from concurrent.futures import BrokenExecutor

    queued: deque[tuple[Item, Future[Result]]] = deque()
    try:
        while True:
            with suppress(BrokenExecutor):
                while waiting and len(queued) < processes * QUEUED_PER_PROCESS:
                    if interrupted.is_set():
                        break
                    queued.append((waiting[0], pool.submit(work, waiting[0])))
                    waiting.popleft()
            if not queued:
                return
            if interrupted.is_set():
                for _, future in reversed(queued):
                    future.cancel()
            item, future = queued.popleft()
            if future.cancelled():
                continue
            try:
                yield future.result()
            except BrokenExecutor:
                # A crash fails everything in the pool. Alone, the culprit shows itself.
                yield _alone(work, item, crashed)
    finally:
        pool.shutdown(cancel_futures=True)


def _alone(work: Callable[[Item], Result], item: Item, crashed: Callable[[Item], Result]) -> Result:
    from concurrent.futures import BrokenExecutor

    if pool := _start_pool(1):
        with pool, suppress(BrokenExecutor):
            return pool.submit(work, item).result()
    return crashed(item)


def _start_pool(processes: int) -> ProcessPoolExecutor | None:
    """None on a system without the semaphores that a pool needs, as some containers are."""
    from concurrent.futures import ProcessPoolExecutor

    try:
        return ProcessPoolExecutor(processes, initializer=_serve_parent)
    except (OSError, NotImplementedError):
        return None


def _serve_parent() -> None:
    """Leaves Ctrl-C to the parent, and ends this process if the parent is killed."""
    import multiprocessing

    def exit_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    gc.set_threshold(*_GC_THRESHOLDS)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=exit_with_parent, daemon=True).start()


def _cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
