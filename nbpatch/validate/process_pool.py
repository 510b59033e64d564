"""Validate many files at once on this machine, each in a process of its own."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

from nbpatch.project.processes import cores, map_as_ready
from nbpatch.validate.results import Validation

# It crosses to another process, so it is a module's function or a `partial` of one.
Work = Callable[[Path], Validation]


def validate_in_processes(
    work: Work, paths: Sequence[Path], jobs: int, gpus: Sequence[str] = ()
) -> Iterator[Validation]:
    """Results come as they are ready. A process that dies costs its own file's result alone."""
    slots = list(shares(min(jobs, len(paths)), gpus))
    with closing(map_as_ready(partial(guarded, work), paths, _died, slots)) as results:
        yield from (result for _, result in results)


def guarded(work: Work, path: Path) -> Validation:
    try:
        return work(path)
    except Exception as error:
        return Validation(path, "error", f"its job failed with {type(error).__name__}: {error}")


def find_gpus() -> list[str]:
    """Names for CUDA_VISIBLE_DEVICES. Asking torch would load CUDA into this process."""
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return [name.strip() for name in visible.split(",") if name.strip() not in ("", "-1")]
    query = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
    try:
        answer = subprocess.run(query, capture_output=True, text=True, timeout=20, check=True)
    except (OSError, subprocess.SubprocessError):
        return []
    return answer.stdout.split()


def shares(jobs: int, gpus: Sequence[str]) -> Iterator[Mapping[str, str]]:
    """The environment of each slot: its part of the cores, and its GPU if there are several."""
    for slot in range(jobs):
        share = {
            "OMP_NUM_THREADS": os.environ.get("OMP_NUM_THREADS") or str(max(1, cores() // jobs))
        }
        if len(gpus) > 1:
            share["CUDA_VISIBLE_DEVICES"] = gpus[slot % len(gpus)]
        yield share


def _died(path: Path, code: int) -> Validation:
    fate = f"was killed by signal {-code}" if code < 0 else f"ended with exit code {code}"
    return Validation(path, "error", f"its process {fate}. If memory ran out, lower --jobs.")
