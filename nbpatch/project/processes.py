"""The one process pool. A crash costs only its own item, and no worker outlives its parent."""

from __future__ import annotations

import gc
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

if TYPE_CHECKING:
    from multiprocessing.connection import Connection
    from multiprocessing.process import BaseProcess

Item = TypeVar("Item")
Result = TypeVar("Result")

# A process takes about as long to start as this many notebooks take to analyse.
ITEMS_PER_PROCESS = 6
LARGEST_CHUNK = 8  # items; a parent that wakes for each one slows the workers down
SECONDS_FOR_A_CHUNK = 0.25  # a worker then gives the rest back, so that Ctrl-C need not wait
MAX_PROCESSES = 61  # the most that Windows allows
SECONDS_TO_CLEAN_UP = 15
# Traces are cyclic, and collecting them at Python's usual pace takes a third of a batch's time.
# So garbage is left until there are this many objects. A worker retires before that, for free.
MOST_OBJECTS = 1_500_000
_RETIRING_OBJECTS = 1_300_000


class _Worker(NamedTuple):
    process: BaseProcess
    environment: Mapping[str, str]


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


@contextmanager
def rare_collections() -> Iterator[None]:
    usual = gc.get_threshold()
    gc.set_threshold(MOST_OBJECTS, 1, 1)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


def cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def map_in_order(
    work: Callable[[Item], Result],
    items: Sequence[Item],
    crashed: Callable[[Item], Result],
    processes: int | None = None,
    in_chunks: bool = False,
) -> Iterator[Result]:
    """`work` for each item, or `crashed` for one that kills its process.

    After Ctrl-C, work that has begun is finished and yielded, and then KeyboardInterrupt is raised.
    `in_chunks` is quicker, but only for work that changes nothing: a crash may repeat some of it,
    and Ctrl-C may drop some of its results.
    """
    processes = processes or min(cores(), len(items) // ITEMS_PER_PROCESS) or 1
    processes = min(processes, len(items), MAX_PROCESSES)
    with deferred_interrupt() as interrupted, rare_collections():
        # Even one worker is quicker than none for many items, since it collects no garbage.
        if processes < 2 and len(items) < 2 * ITEMS_PER_PROCESS:
            yield from (work(item) for item in items if not interrupted.is_set())
            return
        early: dict[int, Result] = {}
        turn = 0
        slots: list[Mapping[str, str]] = [{}] * processes
        done = map_as_ready(
            work, items, lambda item, _: crashed(item), slots, False, interrupted, in_chunks
        )
        for index, result in done:
            early[index] = result
            while turn in early:
                yield early.pop(turn)
                turn += 1


def map_as_ready(
    work: Callable[[Item], Result],
    items: Sequence[Item],
    crashed: Callable[[Item, int], Result],
    slots: Sequence[Mapping[str, str]],
    isolated: bool = True,
    enough: threading.Event | None = None,
    in_chunks: bool = False,
) -> Generator[tuple[int, Result], None, None]:
    """Each item's index and result. `crashed` is given the exit code of a process that died.

    One process runs in each of the `slots`, with those environment variables. An `isolated` item
    has a new interpreter to itself, since neither CUDA nor a thread pool survives a fork. Once
    `enough` is set, no further item is handed out.
    """
    import multiprocessing
    from multiprocessing.connection import wait

    context: Any = multiprocessing.get_context("spawn" if isolated else None)
    free, waiting = deque(slots), deque(range(len(items)))
    workers: dict[Connection, _Worker] = {}
    busy: dict[Connection, list[int]] = {}
    try:
        while True:
            while waiting and not (enough and enough.is_set()):
                pipe = next((pipe for pipe in workers if pipe not in busy), None)
                if pipe is None:
                    if not free:
                        break
                    pipe, theirs = context.Pipe()
                    process = context.Process(target=_serve, args=(work, free[0], isolated, theirs))
                    process.start()
                    theirs.close()
                    workers[pipe] = _Worker(process, free.popleft())
                # Chunks shrink towards the end, so that the workers finish together.
                size = min(LARGEST_CHUNK, len(waiting) // (4 * len(slots))) if in_chunks else 1
                busy[pipe] = [waiting.popleft() for _ in range(size or 1)]
                with suppress(OSError):  # its death shows below
                    pipe.send([items[index] for index in busy[pipe]])
            if not busy:
                return
            ready = wait(list(busy))
            pipe = next(pipe for pipe in busy if pipe in ready)
            chunk, process = busy.pop(pipe), workers[pipe].process
            try:
                results, retires = pipe.recv()
            except (EOFError, OSError):
                process.join()
                # Only an item that was handed out alone can be blamed.
                results = [] if chunk[1:] else [crashed(items[chunk[0]], process.exitcode or 0)]
                retires, in_chunks = True, False
            waiting.extendleft(reversed(chunk[len(results) :]))
            if retires:
                process.join()
                pipe.close()
                free.append(workers.pop(pipe).environment)
            yield from zip(chunk, results, strict=False)
    finally:
        _stop([worker.process for worker in workers.values()])


def _stop(processes: Sequence[BaseProcess]) -> None:
    """Asks again and again, since a signal that reaches another thread wakes no main thread."""
    deadline = time.monotonic() + SECONDS_TO_CLEAN_UP
    while time.monotonic() < deadline and (alive := [p for p in processes if p.is_alive()]):
        for process in alive:
            process.terminate()
        alive[0].join(1)
    for process in processes:
        process.kill()
        process.join()


def _serve(
    work: Callable[[Any], object], environment: Mapping[str, str], isolated: bool, pipe: Connection
) -> None:
    """Ctrl-C is left to the parent. Its request to end, or its death, interrupts the work once."""
    import multiprocessing

    def interrupt(*_: object) -> None:
        signal.signal(signal.SIGTERM, lambda *_: None)
        raise KeyboardInterrupt

    def watch_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            while True:
                os.kill(os.getpid(), signal.SIGTERM)
                time.sleep(1)

    os.environ.update(environment)
    if not isolated:
        gc.freeze()
        gc.set_threshold(MOST_OBJECTS, 1, 1)
    signal.signal(signal.SIGINT, lambda *_: None)  # SIG_IGN would pass on to a kernel
    with suppress(KeyboardInterrupt, EOFError, BrokenPipeError):
        signal.signal(signal.SIGTERM, interrupt)
        threading.Thread(target=watch_parent, daemon=True).start()
        retires = False
        while not retires:
            chunk, results = pipe.recv(), []
            deadline = time.monotonic() + SECONDS_FOR_A_CHUNK
            for item in chunk:
                results.append(work(item))
                retires = isolated or gc.get_count()[0] > _RETIRING_OBJECTS
                if retires or time.monotonic() > deadline:
                    break
            pipe.send((results, retires))
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
