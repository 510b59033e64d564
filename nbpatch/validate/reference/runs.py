"""Several training runs, spread over the machine."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass

import torch

from nbpatch.validate.reference.device import peak_memory, reset_peak_memory
from nbpatch.validate.reference.learner import Learner
from nbpatch.validate.reference.loop import Trainer, TrainerJob, prepare
from nbpatch.validate.reference.tasks import Task
from nbpatch.validate.reference_results import SeedResult

# Beyond this many, threads spend their time waiting for the interpreter's lock.
_MAX_SIDE_BY_SIDE = 3
# A matrix product is not worth splitting more finely than this.
_WIDTH_PER_THREAD = 32


@dataclass(frozen=True)
class Trained:
    """The speed counts held-out evaluation as time spent, and leaves out `preparing`.

    That is the seconds spent on compiling and capturing. `slowdowns` say which of them failed.
    """

    traces: dict[TrainerJob, SeedResult]
    tokens_per_second: float
    peak_memory: int | None
    preparing: float
    slowdowns: tuple[str, ...]


def train_all(
    task: Task,
    jobs: Sequence[TrainerJob],
    on_steps: Callable[[int, float], None] = lambda steps, loss: None,
) -> Trained:
    """`on_steps` is called by one run at a time. It may raise, to stop them all."""
    reset_peak_memory(task.device)
    started, preparing = time.perf_counter(), 0.0
    traces: dict[TrainerJob, SeedResult] = {}
    slowdowns: dict[str, None] = {}
    if task.device.type == "cpu":
        traces.update(zip(jobs, _side_by_side(task, jobs, on_steps), strict=True))
    else:
        # The seeds of a side share one model and one graph, which are costly to make.
        for settings in dict.fromkeys(job.settings for job in jobs):
            began = time.perf_counter()
            trainer, failed = prepare(task, settings)
            preparing += time.perf_counter() - began
            slowdowns.update(dict.fromkeys(failed))
            for job in (job for job in jobs if job.settings == settings):
                traces[job] = trainer.train(job.seed, job.steps, on_steps)
            del trainer  # frees its memory before the next is made
    seconds = time.perf_counter() - started - preparing
    steps = sum(len(trace.losses) for trace in traces.values())
    speed = steps * task.size.batch * task.size.seq_len / seconds
    return Trained(traces, speed, peak_memory(task.device), preparing, tuple(slowdowns))


def _side_by_side(
    task: Task, jobs: Sequence[TrainerJob], on_steps: Callable[[int, float], None]
) -> list[SeedResult]:
    """A small model's operations are too short to share among cores, so each run gets its own."""
    cores = torch.get_num_threads()
    workers = min(cores, len(jobs), _MAX_SIDE_BY_SIDE)
    stopped, lock = threading.Event(), threading.Lock()

    def report(steps: int, loss: float) -> None:
        if stopped.is_set():
            raise CancelledError
        with lock:
            on_steps(steps, loss)

    def run(job: TrainerJob) -> SeedResult:
        # Subnormal numbers, which a diverging run is full of, slow a CPU many times over.
        torch.set_flush_denormal(True)
        return Trainer(Learner(task, job.settings)).train(job.seed, job.steps, report)

    pool = ThreadPoolExecutor(workers)
    torch.set_num_threads(min(cores // workers, task.size.width // _WIDTH_PER_THREAD))
    try:
        futures = [pool.submit(run, job) for job in jobs]
        return [_result(future) for future in futures]
    finally:
        stopped.set()
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(cores)


def _result(future: Future[SeedResult]) -> SeedResult:
    # An endless wait would sleep through a Ctrl-C that the system gave to another thread.
    while not future.done():
        wait([future], timeout=0.2)
    return future.result()
