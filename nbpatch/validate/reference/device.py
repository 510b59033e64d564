"""Choose the device, and find its fast precisions, its compiler and its peak memory."""

from __future__ import annotations

import importlib.util
import os
import shutil
import sys

import torch

from nbpatch.model.errors import NbpatchError
from nbpatch.validate.reference.settings import Precision

_AMPERE = (8, 0)


def choose_device(name: str) -> torch.device:
    if name == "auto":
        if torch.cuda.is_available():
            return torch.device("cuda")
        return torch.device("mps" if torch.backends.mps.is_available() else "cpu")
    try:
        device = torch.device(name)
        torch.ones(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError):
        raise NbpatchError(
            f"torch {torch.__version__} cannot use the device {name!r} on this machine",
            advice="Leave --device out to take the best that there is.",
        ) from None
    return device


def describe(device: torch.device) -> str:
    if device.type == "cuda":
        return f"{device} ({torch.cuda.get_device_name(device)})"
    return str(device)


def precision_for(wanted: Precision, device: torch.device) -> tuple[Precision, str]:
    """The precision to train in, and the reason if it is not the one wanted."""
    if device.type == "cuda":
        if torch.cuda.get_device_capability(device) < _AMPERE:
            return ("fp32", "this GPU has no bf16") if wanted == "bf16" else (wanted, "")
        return ("bf16", "a GPU runs under bf16 autocast") if wanted == "fp32" else (wanted, "")
    if wanted == "fp32" or (device.type == "cpu" and _cpu_has(wanted)):
        return wanted, ""
    return "fp32", f"this {device.type.upper()} has no fast {wanted}"


def _cpu_has(precision: Precision) -> bool:
    """Without instructions for it, half precision is emulated, and several times slower."""
    capabilities: dict[str, object] = getattr(torch.cpu, "get_capabilities", dict)()
    return any(capabilities.get(f"{unit}_{precision}") for unit in ("amx", "avx512"))


def can_compile(device: torch.device) -> bool:
    """Triton builds the kernels, and needs a C compiler for their launchers."""
    return (
        device.type == "cuda"
        and torch.cuda.get_device_capability(device) >= _AMPERE
        and importlib.util.find_spec("triton") is not None
        and any(shutil.which(name) for name in (os.environ.get("CC", "gcc"), "clang"))
    )


def reset_peak_memory(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize(device)  # starts CUDA, which the counters need
        torch.cuda.reset_peak_memory_stats(device)


def peak_memory(device: torch.device) -> int | None:
    """Bytes: of tensors on CUDA, and else of the whole process. None where nothing counts them."""
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device)
    if device.type != "cpu" or sys.platform == "win32":
        return None
    import resource

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else peak * 1024


def is_out_of_memory(error: BaseException) -> bool:
    """CUDA has an exception for it. The CPU and MPS allocators raise a plain RuntimeError."""
    phrases = ("out of memory", "can't allocate memory", "not enough memory")
    return isinstance(error, MemoryError | torch.cuda.OutOfMemoryError) or (
        isinstance(error, RuntimeError) and any(phrase in str(error) for phrase in phrases)
    )
