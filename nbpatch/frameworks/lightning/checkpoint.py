"""Make a Lightning run save into a folder of its own, and resume from there.

It gets a `ModelCheckpoint` of its own, so the notebook's go on writing what they did.
"""

from __future__ import annotations

import re

from nbpatch.analysis.values import Default, NewLiteral
from nbpatch.change.callbacks import add_callback, library_callbacks
from nbpatch.change.checkpoint_names import CheckpointNames, shared, steps_between_saves
from nbpatch.change.editor import Editor
from nbpatch.frameworks.lightning.read import FitRun
from nbpatch.training.data import has_length
from nbpatch.training.known.versions import FIT_WEIGHTS_ONLY, RESUME_FROM_LAST

FOLDER = "checkpoints"


def add_checkpoints(
    run: FitRun, names: CheckpointNames, every: int, module: str, editor: Editor
) -> str:
    """Gives the folder, for the report."""
    trainer, program = run.trainer, run.program
    program.environment.need(RESUME_FROM_LAST)
    for other in names.all_runs:
        if isinstance(other, FitRun) and other.trainer is trainer and other is not run:
            raise shared(other.place, "the same trainer trains again", "Make one for each run.")
    root, name = run.argument("default_root_dir"), f"{FOLDER}/{names.notebook}"
    if names.given or root.known is None:
        folder = names.code(trainer.moment, names.given or name)
    else:
        folder = names.code_within(root, trainer.moment, name)
    present = [call for call in library_callbacks(trainer) if call.short_name == "ModelCheckpoint"]
    options = [f"dirpath={folder}", "save_last=True"]
    if not _saves_by_epochs(run):
        options.append(f"every_n_train_steps={steps_between_saves(every, run)}")
    is_read = any(".ckpt" in unit.source for unit in program.trace.units if not unit.module)
    switch = run.argument("enable_checkpointing", True)
    keeps_default = is_read and not present and switch.known is not False
    if keeps_default or any("monitor" not in call.keywords for call in present):
        options.append('monitor="step", mode="max"')  # Lightning rejects two that watch the same
    if switch.known is False:
        editor.set(switch, NewLiteral(True, "True"))
    editor.add_import(trainer.moment, f"from {module} import ModelCheckpoint")
    new = f"ModelCheckpoint({', '.join(options)})"
    add_callback(editor, trainer, *["ModelCheckpoint()"] * keeps_default, new)
    has_rival = any(call.argument_or("save_last", None, None).known for call in present)
    _resume(run, folder if has_rival else "", editor)
    _warn_of_lost_metrics(run, editor)
    return folder


def _saves_by_epochs(run: FitRun) -> bool:
    """Not where an epoch may never end, nor with `max_steps`.

    Resuming such a run from the end of an epoch, Lightning steps a scheduler once too often.
    """
    data = run.facts.get("train_dataloader")
    is_stream = data and has_length(data) is False
    has_bound = run.argument("max_steps", -1).known not in (-1, None)
    return not (is_stream or has_bound or run.argument("max_epochs").number == 1)


def _resume(run: FitRun, folder: str, editor: Editor) -> None:
    """`"last"` looks in the folders of all callbacks, so beside another's it names the `folder`."""
    path = '"last"'
    if folder:
        trainer, name = run.trainer.moment, editor.fresh_name("last_checkpoint")
        writer = editor.writer(trainer)
        paths = f"{writer.module('os')}.path"
        editor.require_imports(writer)
        editor.before(trainer, f'{name} = {paths}.join({folder}, "last.ckpt")')
        if trainer.scope not in run.moment.scope.chain():
            why = "another callback saves a last checkpoint too"
            raise shared(trainer.place, why, "Make the trainer where it is fitted, and try again.")
        path = f"{name} if {paths}.exists({name}) else None"
    given = run.call.argument_or("ckpt_path", 4, None)
    if isinstance(given, Default):
        editor.add_argument(run.call, "ckpt_path", path)
    else:
        fallback = f"({path})" if folder else path
        editor.replace(given, f"{given.text} or {fallback}" if given.source else path)
    # Otherwise it refuses to load hyperparameters that are not plain values.
    has_objects = run.program.calls("save_hyperparameters")
    is_asked = has_objects and run.program.environment.has(FIT_WEIGHTS_ONLY)
    if is_asked and "weights_only" not in run.call.keywords:
        editor.add_argument(run.call, "weights_only", "False")


def _warn_of_lost_metrics(run: FitRun, editor: Editor) -> None:
    unit, trainer = run.moment.unit, run.call.receiver.text if run.call.receiver else ""
    later = "\n".join(unit.lines[run.moment.statement.lineno :])
    read = re.search(rf"\b{re.escape(trainer)}\.(validate|test|(callback|logged)_metrics)", later)
    if read and read[2]:
        words = f"a run that has finished resumes to no more steps, so {read[0]} is then empty."
        editor.warn(run.place, f"{words} Call {trainer}.validate before reading it.")
