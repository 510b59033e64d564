"""Tell an error in the notebook (`cell-error`) from something that this machine lacks."""

from __future__ import annotations

import re
from collections.abc import Iterator

from nbpatch.validate import stand_in
from nbpatch.validate.observations import CellError
from nbpatch.validate.record import Record
from nbpatch.validate.results import Finding

# What a machine may lack: the classes and the words of the errors that say so, and the remedy.
_LACKS = (
    (
        r"MemoryError|out of memory|can't allocate memory",
        "Memory ran out. Shrink the batch or the model with --override NAME=VALUE.",
    ),
    (
        r"not compiled with CUDA|no NVIDIA driver|No CUDA GPUs|No supported gpu backend"
        r"|torch\.cuda\.is_available\(\) is False|doesn't support bf16|not linked with support for"
        r"|can not run on your system",
        "It needs a GPU. Run it on one, --override its device, or try --reference.",
    ),
    (
        r"Connect(ion)?(Error|Timeout)|URLError|HTTP(Status)?Error|gaierror|OfflineModeIsEnabled"
        r"|LocalEntryNotFoundError|couldn't connect to|Error downloading|Couldn't reach",
        stand_in.DOWNLOAD_ADVICE,
    ),
    (
        r"FileNotFoundError|NotADirectoryError|PermissionError|No such file|Dataset not found"
        r"|unable to open (database )?file|directory.* does not exist|non-existent directory"
        r"|Can't load (the )?\w+ (of|for)|is not a local folder",
        "It needs a file that is not here. Put it there, or --override its path.",
    ),
    (
        r"magic (function )?`%+\w+` not found",
        "It needs an extension. Install it in the kernel's environment, or choose a --kernel.",
    ),
    (
        r"StdinNotImplementedError",
        "It asks for input. Give the value with --override, or tag the cell skip-execution.",
    ),
)
# By protection: how a write fails that it refuses, and the remedy.
_REFUSED_WRITE = {
    "overlay": (
        r"Read-only file system|Value too large for defined data type",
        "The file protection takes no writes there. --override the path, or set "
        "NBPATCH_PROTECTION=landlock.",
    ),
    "landlock": (
        r"Permission denied|readonly database",
        "The file protection may have refused a write from native code or a command. --override "
        "the path with a relative one that is new, or tag the cell skip-execution.",
    ),
}
_PIP_NAMES = {"sklearn": "scikit-learn", "cv2": "opencv-python", "PIL": "pillow", "yaml": "pyyaml"}
# Commands that bring no data and make no file that the notebook could miss.
_BRINGS_NOTHING = re.compile(
    r"\s*(sudo )?(\S*python\S* -m )?(pip3?|conda|mamba|micromamba|uv|apt|apt-get|nvidia-smi|nvcc"
    r"|ls|pwd|cd|head|tail|grep|wc|df|du|free|lscpu|date|rm|mkdir|tree|which|whoami|true)\b.*"
    r"|\s*((echo|cat)\b[^>]*|\S+ (--version|-V)|#.*|)\s*"
)
_BAD_INDEX = "An index is out of range for an embedding: check its size against the largest id."
_BAD_TARGET = "A target is not one of the classes: it must be an index from 0 to their number - 1."
_ASSERT_CAUSES = {
    "embedding": _BAD_INDEX,
    "embedding_bag": _BAD_INDEX,
    "cross_entropy": _BAD_TARGET,
    "nll_loss": _BAD_TARGET,
    "binary_cross_entropy": "An input or a target is NaN, or not between 0 and 1.",
}
_OWN_MISTAKES = {"SyntaxError", "NameError"}


def cell_error(record: Record) -> Iterator[Finding]:
    if record.error and not remedy(record):
        step = len(record.steps) + 1 if record.steps else None
        yield Finding(
            "cell-error", _device_assert(record) or describe(record.error), step, record.error.place
        )


def _device_assert(record: Record) -> str:
    """CUDA's own message gives no cause."""
    if not (record.error and "device-side assert" in record.error.message):
        return ""
    cause = _ASSERT_CAUSES.get(record.error.function, "The usual cause is an index out of range.")
    said = f" The assertion was `{record.error.assertion}`." if record.error.assertion else ""
    return (
        f"A device-side assert failed on the GPU. {cause}{said} With --device cpu, torch says more."
    )


def describe(error: CellError) -> str:
    return f"{error.name}: {error.message}".strip().removesuffix(":")


def remedy(record: Record) -> str:
    """What to do if the error is this machine's and not the notebook's; else nothing."""
    error = record.error
    if error is None:
        return ""
    kinds = set(error.kinds)
    if "ModuleNotFoundError" in kinds or ("ImportError" in kinds and "install" in error.message):
        return _missing_package(error, record)
    if record.protection in _REFUSED_WRITE and re.search(
        _REFUSED_WRITE[record.protection][0], error.message
    ):
        return _REFUSED_WRITE[record.protection][1]
    said = " ".join([*kinds, error.message])
    found = next((text for words, text in _LACKS if re.search(words, said)), "")
    if (command := _missed_command(record)) and (
        found or not (record.steps or kinds & _OWN_MISTAKES)
    ):
        return f"It may need the skipped command `{command}`. Run that yourself, or --allow-shell."
    return found or stand_in.remedy(record)


def _missing_package(error: CellError, record: Record) -> str:
    module = (error.module or "").partition(".")[0]
    if error.module == "google.colab" or module in ("google", "kaggle_secrets"):
        return "It needs the service that it was written on. Tag that cell skip-execution."
    if command := _missed_command(record):
        return f"Install the package, or if `{command}` brings it, run with --allow-shell."
    install = f" with: pip install {_PIP_NAMES.get(module, module)}" if module else "."
    return f"Choose a --kernel that has the package, or install it{install}"


def _missed_command(record: Record) -> str:
    for skipped in record.skipped:
        if skipped.kind == "capture":
            return skipped.text
        commands = re.split(r"&&|[;|\n]", skipped.text) if skipped.kind == "shell" else []
        for command in commands:
            if not _BRINGS_NOTHING.fullmatch(command):
                return command.strip()
    return ""
