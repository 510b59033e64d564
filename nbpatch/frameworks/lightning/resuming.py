"""Let a Lightning run go on from an old checkpoint under its new settings.

`on_fit_start` comes after the optimizers are made and before their state is restored, so a
callback can change there what will be restored.
"""

from __future__ import annotations

from nbpatch.change.callbacks import define_callback, library_callbacks, own_callback
from nbpatch.change.editor import Editor
from nbpatch.change.resuming import ADDS_CALLBACK, CALLBACK, warn_of_old_settings
from nbpatch.frameworks.lightning.read import FitRun
from nbpatch.model.errors import Refusal
from nbpatch.training.known.versions import CALLBACK_SEES_CHECKPOINT

BODY = '''
    """Go on from a checkpoint under the settings here, not those that it was saved with."""

    def on_load_checkpoint(self, trainer, module, checkpoint):
        self.saved = checkpoint

    def on_fit_start(self, trainer, module):
        if not trainer.ckpt_path:
            return
        for index, config in enumerate(trainer.lr_scheduler_configs):
            done = self.saved["global_step"]
            if config.interval == "epoch":
                done = self.saved["lr_schedulers"][index]["last_epoch"]
            for _ in range(done):
                config.scheduler.step()
        self.saved["lr_schedulers"] = []
        for optimizer, state in zip(trainer.optimizers, self.saved["optimizer_states"]):
            state["param_groups"] = optimizer.state_dict()["param_groups"]
        del self.saved
'''
_SHARDING = ("deepspeed", "fsdp")
_REGROUPING = ("Finetuning", "StochasticWeightAveraging")


def keep_new_settings(run: FitRun, replaces: bool, module: str, editor: Editor) -> None:
    """For a round that changes saved settings, and perhaps `replaces` the schedule."""
    if why := _obstacle(run, replaces):
        warn_of_old_settings(run, why, editor)
    elif not own_callback(run.trainer, CALLBACK):
        define_callback(editor, run.trainer, CALLBACK, f"{module}.Callback", BODY)
        editor.warn(run.resumes(), ADDS_CALLBACK)


def _obstacle(run: FitRun, replaces: bool) -> str:
    if not run.program.environment.has(CALLBACK_SEES_CHECKPOINT):
        return f"Lightning before {CALLBACK_SEES_CHECKPOINT.since} hides it from callbacks"
    try:
        run.need_automatic_optimization("the rate")
    except Refusal:
        return "the module steps its optimizers itself"
    strategy = run.argument("strategy")
    if any(name in f"{strategy.text} {strategy.root.text}".lower() for name in _SHARDING):
        return "the strategy loads it"
    for call in library_callbacks(run.trainer):
        if call.short_name.endswith(_REGROUPING):
            return f"{call.short_name} changes the optimizer as the run goes on"
    made = [optimizer.call for optimizer in run.optimizers]
    if made[1:] or not (made[0] and made[0].name.startswith("torch.optim.")):
        return "the optimizer may keep what it has learned beside its rate"
    for part in () if replaces else run.schedules[0].parts:
        if part.shape == "plateau":
            return "the schedule follows past losses"
        if part.scheduler and part.pace not in ("step", "epoch"):
            return "the scheduler's steps cannot be counted"
    return ""
