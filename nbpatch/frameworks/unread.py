"""Training libraries that nbpatch does not read, so that it can say so."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence

from nbpatch.analysis.values import Call
from nbpatch.model.place import Place
from nbpatch.model.problem import Note
from nbpatch.notebook.document import Document
from nbpatch.training.program import Program
from nbpatch.training.run import Run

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
_DESCENT = re.compile(r"(?m)^[^#\n]*(?:-=|\+= *-)[^#\n]*\.grad\b")  # as in `w -= lr * w.grad`
_UPDATES = re.compile(
    r"(?i)\w*(?:sgd|adam|step|optimi[sz]e|update_?(?:param|weight))\w*|sub_|addcdiv_"
)
_IMPORTED = re.compile(r"\n[ \t]*(?:from|import)[ \t]+(\w+)")


def imported_names(document: Document) -> set[str]:
    return {name for cell in document.cells for name in _IMPORTED.findall(f"\n{cell.source}")}


def unread_training(document: Document) -> Note | None:
    """Where a document trains through one of these libraries, if it does."""
    imported = imported_names(document)
    for name, (packages, starts) in UNREAD.items():
        for cell in document.cells if imported.intersection(packages.split("|")) else ():
            if found := re.search(rf"(?m)^[^#\n]*?(?:{starts})", cell.source):
                place = Place(cell.number, cell.source.count("\n", 0, found.start()) + 1)
                return Note(f"it trains through {name}, which nbpatch does not read", place)
    return None


def training_left_out(program: Program, runs: Sequence[Run]) -> Iterator[Note]:
    """Where a program trains in a way that is no run."""
    calls = [call for call in program.trace.calls if call.package in _PACKAGES and call.moment.live]
    for name, (packages, starts) in UNREAD.items():
        own = (call for call in calls if call.package in packages.split("|"))
        if call := next((each for each in own if re.search(starts, f".{each.short_name}(")), None):
            yield Note(f"this trains through {name}, {LEFT_ALONE}", call.moment.place)
    served = {call for run in runs if run.loop for call in run.loop.all_backwards}
    others = (call for call in program.calls("backward") if call not in served)
    told: set[ast.stmt] = set()
    for call in (each for each in others if each.moment.live and each.moment.loops):
        if call.moment.statement not in told and _is_followed_by_update(program, call):
            told.add(call.moment.statement)
            yield Note(f"this trains with no torch optimizer, {LEFT_ALONE}", call.moment.place)


def _is_followed_by_update(program: Program, backward: Call) -> bool:
    """Gradients are also taken to look at them, or to change an input."""
    loop = backward.moment.loops[-1].moment
    calls = [call for call in program.between(backward.time, loop.end + 1) if call.moment.live]
    if any(
        program.library.optimizers_in(call.receiver) for call in calls if call.short_name == "step"
    ):
        return False  # such as a range test
    writes = (each for each in program.trace.writes if backward.time < each.moment.time <= loop.end)
    lines = [loop, *(each.moment for each in writes if each.key == "data")]
    source = "\n".join(at.unit.source_of(at.statement) for at in lines)
    is_update = (
        lines[1:]
        or _DESCENT.search(source)
        or any(_UPDATES.fullmatch(call.short_name) for call in calls)
    )
    return bool(is_update) and "sign(" not in source
