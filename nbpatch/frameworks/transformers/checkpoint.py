"""Make a `Trainer` save into a folder of its own, and resume from the last checkpoint there."""

from __future__ import annotations

import ast
import posixpath
import re

from nbpatch.analysis.values import Default, NewLiteral, Value, as_call
from nbpatch.change.checkpoint_names import CheckpointNames, shared, steps_between_saves
from nbpatch.change.editor import Editor
from nbpatch.frameworks.transformers.read import TrainerRun
from nbpatch.frameworks.transformers.resuming import keep_new_settings
from nbpatch.model.errors import Refusal
from nbpatch.model.settings import LR
from nbpatch.training.processes import may_be_several

DEFAULT_FOLDER, DEFAULT_SAVE_STEPS = "trainer_output", 500
# Code that counts on the trainer's folder, or on its name, staying as it is.
NEEDS_FOLDER = re.compile(
    r"(?m)^[^#\n]*(push_to_hub *= *True|trainer\w*\.push_to_hub|/checkpoint-|\.output_dir"
    r"|save_model\(\))"
)


def add_checkpoints(run: TrainerRun, names: CheckpointNames, every: int, editor: Editor) -> str:
    """Gives the folder, for the report."""
    assert run.call.receiver
    trainer, made = run.call.receiver.text, run.arguments.made
    is_named = re.fullmatch(r"[\w.]+", trainer)
    if not made or not (is_named or made.moment.statement is run.moment.statement):
        raise _unknown_folder(run)
    for call in run.program.calls("train"):
        is_again = call.time > run.call.time and as_call(call.receiver) is run.trainer
        if is_again and call.moment.live:
            raise shared(call.place, "the same trainer trains again", "Make one for each run.")
    folder = f"{trainer}.args.output_dir" if is_named else ""
    kept = _kept_folder(run, names, editor)
    if kept and not folder:
        raise _unknown_folder(run)
    described = kept or _new_folder(run, names, folder, editor)
    _save_in_time(run, every, not kept, editor)
    last = f"get_last_checkpoint({folder or described})"
    given = run.call.argument("resume_from_checkpoint", 0)
    editor.add_import(run.moment, "from transformers.trainer_utils import get_last_checkpoint")
    if given:
        editor.replace(given, f"{given.text} or {last}" if given.source else last)
    else:
        editor.add_argument(run.call, "resume_from_checkpoint", last)
    return described


def _unknown_folder(run: TrainerRun) -> Refusal:
    why = "the trainer has no name, or its arguments cannot be traced"
    advice = 'Write trainer = Trainer(args=TrainingArguments("output")), and try again.'
    return Refusal("cannot tell where the trainer saves", run.place, why, advice)


def _save_in_time(run: TrainerRun, every: int, is_own: bool, editor: Editor) -> None:
    """Old checkpoints are cleared away only in a folder that `is_own`."""
    if (only := run.value("save_only_model")).known is True:
        why, advice = "save_only_model leaves the optimizer out", "Remove it, and try again."
        raise Refusal("cannot resume from the trainer's checkpoints", only.place, why, advice)
    strategy, period = run.value("save_strategy"), run.value("save_steps")
    if strategy.known == "no":
        editor.set(strategy, NewLiteral("steps", '"steps"'))
    elif strategy.known not in (None, "steps"):
        return
    total = run.setting("total_steps").value
    steps = DEFAULT_SAVE_STEPS if period.known is None else period.number or 0
    is_too_late = isinstance(total, int) and total <= steps
    is_free = isinstance(period, Default) and not run.value("load_best_model_at_end").known
    if is_free and (is_own or is_too_late):
        steps = steps_between_saves(every, run)
        editor.set(period, NewLiteral(steps, str(steps)))
        if is_own and isinstance(limit := run.value("save_total_limit"), Default):
            editor.set(limit, NewLiteral(2, "2"))
    elif is_too_late:
        words = f"it saves once in {steps:,} steps, and takes {total:,}, so a break loses all."
        editor.warn(run.trainer.place, f"{words} Lower save_steps.")


def _others(run: TrainerRun, names: CheckpointNames) -> list[TrainerRun]:
    return [each for each in names.all_runs if isinstance(each, TrainerRun) and each is not run]


def _kept_folder(run: TrainerRun, names: CheckpointNames, editor: Editor) -> str:
    """The notebook's own folder, if that is asked for or has to stay."""
    old, others = _output_dir(run), _others(run, names)
    sharing = [each for each in others if each.arguments.made is run.arguments.made]
    for other in (each for each in sharing if each not in names.chosen and not each.resumes()):
        raise shared(other.place, "this has the same arguments", "Patch both with --run all.")
    is_asked = names.given and posixpath.normpath(names.given) == posixpath.normpath(str(old.known))
    if is_asked and not (names.is_repeated or others):
        keep_new_settings(run, {LR}, False, editor)  # it may hold checkpoints of other settings
        return old.text
    found = ((unit, NEEDS_FOLDER.search(unit.source)) for unit in run.program.trace.units)
    need = next((match[1] for unit, match in found if match and not unit.module), "")
    if need and not names.given:
        _check_own_folder(old, [_output_dir(each) for each in others], names, need)
        editor.warn(
            old.place or run.place,
            f"the folder stays, because of `{need}`. The run goes on from any checkpoint in it, "
            "so keep those of other notebooks and earlier runs out.",
        )
        return old.text or DEFAULT_FOLDER
    return ""


def _new_folder(run: TrainerRun, names: CheckpointNames, folder: str, editor: Editor) -> str:
    made, old = run.arguments.made, _output_dir(run)
    assert made
    sharing = any(each.arguments.made is made for each in _others(run, names))
    is_in_call = isinstance(old, Default) or (old.moment is made.moment and _is_in(old, made.node))
    is_keyword = is_in_call and names.can_be_written_at(made.moment) and not sharing
    if not (folder or is_keyword):
        raise _unknown_folder(run)
    at = made.moment if is_keyword else run.moment
    if names.given or old.known is None:
        code = names.code(at, names.given or f"{DEFAULT_FOLDER}/{names.notebook}")
    else:
        code = names.code_within(old, at, names.notebook)
    if not is_keyword:
        editor.before(at, f"{folder} = {code}")
    elif isinstance(old, Default):
        editor.add_argument(made, "output_dir", code)
    else:
        editor.replace(old, code)
    if not is_keyword or may_be_several(run.program):  # only the first process makes it
        writer = editor.writer(run.moment)
        editor.before(
            run.moment, f"{writer.module('os')}.makedirs({folder or code}, exist_ok=True)"
        )
        editor.require_imports(writer)
    return code


def _output_dir(run: TrainerRun) -> Value:
    value, made = run.value("output_dir"), run.arguments.made
    return made.args[0] if made and made.args and isinstance(value, Default) else value


def _is_in(value: Value, call: ast.AST | None) -> bool:
    return isinstance(call, ast.Call) and any(node is value.node for node in ast.walk(call))


def _check_own_folder(old: Value, others: list[Value], names: CheckpointNames, need: str) -> None:
    is_fixed = isinstance(old.known, str | None)
    is_taken = any(
        each.root is old.root or (is_fixed and each.known == old.known) for each in others
    )
    is_traced_once = names.is_repeated and not names.twins[1:]
    if is_taken or (is_traced_once and not names.varies(old)):
        why = f"they have one output_dir, which has to stay because of `{need}`"
        raise shared(old.place or names.run.place, why, "Give each its own, and try again.")
