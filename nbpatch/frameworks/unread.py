"""Training libraries that nbpatch does not read, so that it can say so."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from nbpatch.model.place import Place
from nbpatch.model.problem import Note
from nbpatch.notebook.document import Document
from nbpatch.training.program import Program

FIT = r"\.fit\w*\("
# Each library's packages, and what starts its training.
UNREAD = {
    "fastai": ("fastai|fastbook", rf"{FIT}|\.fine_tune\("),
    "Keras": ("keras|tensorflow|tf_keras", rf"{FIT}|\.train_on_batch\("),
    "TensorFlow": ("tensorflow", r"\.apply_gradients\(|\.minimize\("),
    "JAX": ("jax|flax|optax|equinox", r"apply_updates\(|apply_gradients\(|\b(?:value_and_)?grad\("),
    "Composer": ("composer|llmfoundry", FIT),
    "Ignite": ("ignite", r"\.run\("),
    "sentence-transformers' `fit`": ("sentence_transformers", FIT),
    "skorch": ("skorch", FIT),
    "Catalyst": ("catalyst", r"\.train\("),
    "Ultralytics": ("ultralytics", r"\.train\("),
    "Stable-Baselines3": ("stable_baselines3", r"\.learn\("),
    "MLX": ("mlx", r"value_and_grad\("),
}
LEFT_ALONE = "which nbpatch does not read, so it is left as it is."
_PACKAGES = {package for packages, _ in UNREAD.values() for package in packages.split("|")}
# Such as `w -= lr * w.grad`. A step by the gradient's sign is an attack on an input.
_DESCENT = re.compile(r"(?m)^[^#\n]*(?:-=|\+= *-)[^#\n]*\.grad\b(?!.*sign)")
_IMPORTED = re.compile(r"(?m)^[ \t]*(?:from|import)[ \t]+(\w+)")


def unread_training(document: Document) -> Note | None:
    """Where a document trains through one of these libraries, if it does."""
    imported = {name for cell in document.cells for name in _IMPORTED.findall(cell.source)}
    for name, (packages, starts) in UNREAD.items():
        for cell in document.cells if imported.intersection(packages.split("|")) else ():
            if found := re.search(rf"(?m)^[^#\n]*?(?:{starts})", cell.source):
                place = Place(cell.number, cell.source.count("\n", 0, found.start()) + 1)
                return Note(f"it trains through {name}, which nbpatch does not read", place)
    return None


def training_left_out(program: Program) -> Iterator[Note]:
    """Where a program trains in a way that is no run."""
    calls = [call for call in program.trace.calls if call.package in _PACKAGES and call.moment.live]
    for name, (packages, starts) in UNREAD.items():
        own = (call for call in calls if call.package in packages.split("|"))
        if call := next((each for each in own if re.search(starts, f".{each.short_name}(")), None):
            yield Note(f"this trains through {name}, {LEFT_ALONE}", call.moment.place)
    backwards = (call.moment for call in program.calls("backward") if call.moment.live)
    loops = {at.loops[-1].moment.statement: at.loops[-1].moment for at in backwards if at.loops}
    for loop in loops.values():
        source = loop.unit.source_of(loop.statement)
        if ".grad" in source and (found := _DESCENT.search(source)):
            line = loop.place.line + source.count("\n", 0, found.start())
            yield Note(f"this updates by hand, {LEFT_ALONE}", replace(loop.place, line=line))
