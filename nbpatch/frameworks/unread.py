"""Training libraries that nbpatch does not read, so that it can say so."""

from __future__ import annotations

import re

from nbpatch.model.place import Place
from nbpatch.model.problem import Note
from nbpatch.notebook.document import Document

FIT = r"\.fit\w*\("
# Each library's packages, and what starts its training.
UNREAD = {
    "fastai": ("fastai|fastbook", rf"{FIT}|\.fine_tune\("),
    "Keras": ("keras|tensorflow|tf_keras", rf"{FIT}|\.train_on_batch\("),
    "TensorFlow": ("tensorflow", r"\.apply_gradients\(|\.minimize\("),
    "JAX": ("jax|flax|optax|equinox", r"apply_updates\(|apply_gradients\(|\b(?:value_and_)?grad\("),
    "Composer": ("composer|llmfoundry", FIT),
    "Ignite": ("ignite", r"\.run\("),
    "skorch": ("skorch", FIT),
    "Catalyst": ("catalyst", r"\.train\("),
    "Ultralytics": ("ultralytics", r"\.train\("),
    "Stable-Baselines3": ("stable_baselines3", r"\.learn\("),
    "MLX": ("mlx", r"value_and_grad\("),
}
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
