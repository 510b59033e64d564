"""Run files or trials on a Slurm cluster, a job for each, through submitit."""

from __future__ import annotations

import os
import shutil
import subprocess
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from platformdirs import user_cache_path

from nbpatch.model.errors import NbpatchError
from nbpatch.validate.process_pool import find_gpus

if TYPE_CHECKING:
    from submitit import Executor, Job

Item = TypeVar("Item")
Result = TypeVar("Result")

_SECONDS_BETWEEN_LOOKS = 0.5
_SECONDS_BETWEEN_QUERIES = 15


@dataclass(frozen=True, kw_only=True)
class Cluster:
    """What each job asks for. The kind `local` runs the same jobs here, without Slurm."""

    kind: str = "slurm"
    partition: str | None = None
    gpus: int = 1
    cpus: int = 2
    minutes: int = 30
    folder: Path | None = None


def run_on_cluster(
    work: Callable[[Item], Result],
    items: Sequence[Item],
    failed: Callable[[Item, str], Result],
    cluster: Cluster,
    jobs: int | None = None,
) -> Iterator[tuple[int, Result]]:
    """Each item's index and result, as they are ready. Logs are kept only if a job gave none."""
    _check_installed(cluster)
    folder = _make_folder(cluster.folder or user_cache_path("nbpatch") / "jobs")
    executor = _executor(cluster, folder)
    queue, gpus = _Queue(), find_gpus() if cluster.kind == "local" else []
    waiting = deque(enumerate(items))
    running: dict[Job[Result], int] = {}
    keep_logs = False
    try:
        while waiting or running:
            while waiting and len(running) < (jobs or len(items)):
                index, item = waiting.popleft()
                submitted = _submit(executor, _placed(work, cluster, gpus, index), item)
                if isinstance(submitted, str):
                    yield index, failed(item, submitted)
                else:
                    running[submitted] = index
            gone = queue.gone([job.job_id for job in running]) if cluster.kind == "slurm" else ()
            for job in [job for job in running if job.job_id in gone or _is_done(job, cluster)]:
                index, result = running.pop(job), _result(job)
                keep_logs |= result is None
                yield index, failed(items[index], _lost(job)) if result is None else result
            if running:
                time.sleep(_SECONDS_BETWEEN_LOOKS)
    finally:
        for job in running:
            job.cancel(check=False)
        if not keep_logs:
            shutil.rmtree(folder, ignore_errors=True)


def _check_installed(cluster: Cluster) -> None:
    try:
        import submitit  # noqa: F401
    except ImportError:
        raise NbpatchError("this executor needs submitit: pip install 'nbpatch[slurm]'") from None
    if cluster.kind == "slurm" and not all(map(shutil.which, ("sbatch", "squeue", "srun"))):
        raise NbpatchError(
            "Slurm's sbatch, squeue and srun are not on the PATH. "
            "Run this on the cluster's login node, or leave out --executor."
        )


def _make_folder(parent: Path) -> Path:
    try:
        parent.mkdir(parents=True, exist_ok=True)
        return Path(tempfile.mkdtemp(prefix="validate-", dir=parent)).resolve()
    except OSError as error:
        raise NbpatchError(
            f"{parent}: {error.strerror}. Give --job-folder a folder that every node can write."
        ) from None


def _executor(cluster: Cluster, folder: Path) -> Executor:
    from submitit import AutoExecutor

    executor = AutoExecutor(folder, cluster=cluster.kind, slurm_max_num_timeout=0)
    executor.update_parameters(
        name="nbpatch", timeout_min=cluster.minutes, cpus_per_task=cluster.cpus
    )
    if cluster.kind == "slurm":
        # By default submitit ends a job 90 seconds before its time is up.
        executor.update_parameters(slurm_signal_delay_s=10)
    if cluster.partition:
        executor.update_parameters(slurm_partition=cluster.partition)
    if cluster.gpus:
        executor.update_parameters(gpus_per_node=cluster.gpus)
    return executor


def _placed(
    work: Callable[[Item], Result], cluster: Cluster, gpus: Sequence[str], index: int
) -> Callable[[Item], Result]:
    """Slurm hands out GPUs itself, but submitit's local jobs would all take the first one."""
    if cluster.kind != "local":
        return work
    count = min(cluster.gpus, len(gpus))
    return partial(_on_gpus, [gpus[(index * count + n) % len(gpus)] for n in range(count)], work)


def _on_gpus(gpus: Sequence[str], work: Callable[[Item], Result], item: Item) -> Result:
    os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(gpus)
    return work(item)


def _submit(executor: Executor, work: Callable[[Item], Result], item: Item) -> Job[Result] | str:
    """The job, or why there is none."""
    from submitit.core.utils import FailedJobError

    try:
        return executor.submit(work, item)
    except FailedJobError as error:
        said = " ".join(str(error).split()).rstrip(".")
        return f"Slurm refused its job: {said}. Check --partition, --gpus, --cpus and --time."


class _Queue:
    """Asks squeue which jobs have left. submitit asks sacct, which needs accounting to be on."""

    def __init__(self) -> None:
        self._asked = time.monotonic()

    def gone(self, job_ids: Sequence[str]) -> set[str]:
        if time.monotonic() - self._asked < _SECONDS_BETWEEN_QUERIES:
            return set()
        self._asked = time.monotonic()
        query = ["squeue", "--all", "--noheader", "--name=nbpatch", "--format=%i"]
        answer = subprocess.run(query, capture_output=True, text=True, check=False)
        return set() if answer.returncode else set(job_ids) - set(answer.stdout.split())


def _is_done(job: Job[Result], cluster: Cluster) -> bool:
    return job.paths.result_pickle.exists() if cluster.kind == "slurm" else job.done()


def _result(job: Job[Result]) -> Result | None:
    from submitit.core.utils import FailedJobError, UncompletedJobError

    # Listing the folder makes a network file system show a file that was only just written.
    if job.paths.result_pickle not in job.paths.folder.iterdir():
        return None
    try:
        return job.result()
    except (FailedJobError, UncompletedJobError):
        return None


def _lost(job: Job[Result]) -> str:
    return (
        f"job {job.job_id} ended without a result: it was cancelled, or ran out of time or memory. "
        f"See {job.paths.stderr}."
    )
