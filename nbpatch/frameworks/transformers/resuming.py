"""Let a `Trainer` go on from an old checkpoint under its new settings.

It loads the optimizer's groups and the scheduler's peaks from the checkpoint. Its own scheduler's
formula is not saved, so a callback only has to put back the numbers.
"""

from __future__ import annotations

from collections.abc import Set

from nbpatch.change.callbacks import define_callback, has_body, own_callback
from nbpatch.change.editor import Editor
from nbpatch.change.resuming import ADDS_CALLBACK, CALLBACK, warn_of_old_settings
from nbpatch.frameworks.transformers.read import BUILDERS, TrainerRun
from nbpatch.model.settings import BETAS, WEIGHT_DECAY

BASE = "transformers.TrainerCallback"
_HEAD = '''
    """Go on from a checkpoint under the settings here, not those that it was saved with."""
'''
_BEGIN = """
    def on_train_begin(self, args, state, control, optimizer, lr_scheduler, **kwargs):
        if state.global_step:"""
_WORK_OUT_RATE = """
            lr_scheduler.last_epoch -= 1
            lr_scheduler.step()  # works this step's rate out again
"""
_PEAKS = """
            lr_scheduler.base_lrs = [args.learning_rate] * len(optimizer.param_groups)"""
_DECAY_AND_BETAS = """
            optimizer.param_groups[0]["weight_decay"] = args.weight_decay
            for group in optimizer.param_groups:
                if "betas" in group:
                    group["betas"] = args.adam_beta1, args.adam_beta2"""
_NOTE_GROUPS = """
    def on_init_end(self, args, state, control, optimizer, lr_scheduler, **kwargs):
        self.groups = optimizer.state_dict()["param_groups"]
"""
_PUT_BACK_GROUPS = """
            for group, new in zip(optimizer.param_groups, self.groups):
                group.update(new, params=group["params"])"""
_OWN_PEAKS = """
            lr_scheduler.base_lrs = [group["lr"] for group in self.groups]"""
_NOTE_SCHEDULE = "        self.schedule = lr_scheduler.state_dict()\n"
_REPLAY = """
            lr_scheduler.load_state_dict(self.schedule)
            for _ in range(state.global_step):
                lr_scheduler.step()
"""
RATE = _HEAD + _BEGIN + _PEAKS + _WORK_OUT_RATE
ALL_SETTINGS = _HEAD + _BEGIN + _DECAY_AND_BETAS + _PEAKS + _WORK_OUT_RATE
OWN_OPTIMIZER = _HEAD + _NOTE_GROUPS + _BEGIN + _PUT_BACK_GROUPS + _OWN_PEAKS + _WORK_OUT_RATE
OWN_SCHEDULER = _HEAD + _NOTE_GROUPS + _NOTE_SCHEDULE + _BEGIN + _PUT_BACK_GROUPS + _REPLAY
BODIES = (RATE, ALL_SETTINGS, OWN_OPTIMIZER, OWN_SCHEDULER)


def keep_new_settings(run: TrainerRun, changed: Set[str], replaces: bool, editor: Editor) -> None:
    """`changed` are saved settings that this round changes. It may `replace` the scheduler."""
    present, wanted = own_callback(run.trainer, CALLBACK), _body(run, changed)
    if changed and (why := _obstacle(run, replaces)):
        warn_of_old_settings(run, why, editor)
    elif changed and not present:
        define_callback(editor, run.trainer, CALLBACK, BASE, wanted)
        editor.warn(run.resumes(), ADDS_CALLBACK)
    elif present and present.moment and has_body(present, BODIES):
        is_enough = has_body(present, [wanted, ALL_SETTINGS] if wanted is RATE else [wanted])
        if not is_enough:
            parent = BASE.rpartition(".")[2]
            editor.replace_statement(present.moment, f"class {present.name}({parent}):{wanted}")


def _body(run: TrainerRun, changed: Set[str]) -> str:
    if run.own:
        return OWN_SCHEDULER if run.own.parts else OWN_OPTIMIZER
    return RATE if changed.isdisjoint((WEIGHT_DECAY, BETAS)) else ALL_SETTINGS


def _obstacle(run: TrainerRun, replaces: bool) -> str:
    schedulers = [part.scheduler for part in run.own.parts if part.scheduler] if run.own else []
    facts, optim = run.program.library.facts[run.call], str(run.value("optim").known)
    made = run.arguments.made.keywords if run.arguments.made else {}
    if "deepspeed" in made and made["deepspeed"].known is not None:
        return "DeepSpeed loads it"
    if {*BUILDERS, "optimizer"} & facts.keys() or "embedding_learning_rate" in made:
        return "the trainer builds its optimizer in its own way"
    if "layerwise" in optim or "schedule_free" in optim:
        return f"{optim} keeps its own rate"
    if run.setting("schedule").value == "plateau" or run.schedule.kind().value == "greedy":
        return "the schedule follows past losses"
    if run.schedule.external_scheduler() or (run.pair and run.pair[0].known and not run.own):
        return "the optimizer or scheduler cannot be traced"
    for old in schedulers if replaces else ():
        if not old.name.startswith(("LambdaLR", "get_")):
            return f"the new scheduler cannot load the state of {old.name}"
    return ""
