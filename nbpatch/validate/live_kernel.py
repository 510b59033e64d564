"""Checks for when nbpatch is called from inside a notebook, and is about to start another."""

from __future__ import annotations

import os
import sys

from nbpatch.model.errors import Refusal

_GIB = 2**30
_CUDA_CONTEXT = _GIB // 2  # what any process takes of a GPU before its first tensor


def is_trial() -> bool:
    """Whether this process is itself a run that nbpatch started."""
    return bool(os.environ.get("NBPATCH_VALIDATING"))


def check_room_on_gpu(device: str) -> None:
    """Refuse if a second copy of what this process has held on the GPU would not fit beside it."""
    torch = sys.modules.get("torch")
    kind, _, index = device.partition(":")
    if kind not in ("auto", "cuda") or torch is None or not torch.cuda.is_initialized():
        return
    number = int(index or 0)
    if number < torch.cuda.device_count():
        torch.cuda.empty_cache()  # gives back what this process no longer uses
        free, _total = torch.cuda.mem_get_info(number)
        require_room(torch.cuda.max_memory_allocated(number), free)


def require_room(peak: int, free: int) -> None:
    if peak + _CUDA_CONTEXT > free:
        raise Refusal(
            "a second run of the notebook would not fit on the GPU beside this kernel",
            why=f"this one has needed {peak / _GIB:.1f} GiB, and {free / _GIB:.1f} GiB are free",
            advice="Begin the training cell with %%nbpatch watch, which loads nothing twice. Or "
            "restart the kernel and run only this; or shrink the run with --override "
            "BATCH_SIZE=2; or use --device cpu.",
        )
