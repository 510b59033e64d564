"""The base of each framework's way to change a run."""

from __future__ import annotations

import ast
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence, Set
from typing import TYPE_CHECKING, Generic, NoReturn, TypeVar

from nbpatch.analysis.operators import plain
from nbpatch.analysis.values import Call, NewLiteral, Value
from nbpatch.change.editor import Editor
from nbpatch.change.resuming import keep_resuming
from nbpatch.change.schedule.goal import Goal, Request
from nbpatch.model.errors import Refusal
from nbpatch.model.frozen import frozen
from nbpatch.model.settings import SETTINGS, WEIGHT_DECAY
from nbpatch.training.run import Run

if TYPE_CHECKING:
    from nbpatch.change.checkpoint_names import CheckpointNames

ChangedRun = TypeVar("ChangedRun", bound=Run, covariant=True)
Setters = Mapping[str, Callable[[NewLiteral], None]]


@frozen
class Trainer:
    """A framework's trainer: the call that makes it, and the one that starts it."""

    made: Call
    start: Call
    start_positions: Mapping[str, int]  # of the arguments that a recipe may set
    callbacks_module: str
    logged_metrics: Sequence[str] = ()


class Changer(ABC, Generic[ChangedRun]):
    """Adds the edits for one run to an editor."""

    def __init__(self, run: ChangedRun, editor: Editor) -> None:
        self.run, self.editor = run, editor

    def setters(self) -> Setters:
        """The settings for which it is not enough to replace the traced values."""
        return {WEIGHT_DECAY: self._set_weight_decay}

    @abstractmethod
    def reschedule(self, request: Request) -> Goal: ...

    def set(self, name: str, new: NewLiteral) -> None:
        if setter := self.setters().get(name):
            setter(new)
        else:
            self.replace_values(name, new)

    def replace_values(self, name: str, new: NewLiteral) -> None:
        setting = self.run.setting(name)
        if not setting.values:
            self.refuse(name)
        for value in setting.values:
            if plain(value) != new.known:
                self.editor.set(value, new, setting.values, SETTINGS[name].group == "structural")

    def _set_weight_decay(self, new: NewLiteral) -> None:
        """Groups that are exempt from decay stay so."""
        values = self.run.setting(WEIGHT_DECAY).values
        if not values and new.number:
            self.refuse(WEIGHT_DECAY)
        for value in [value for value in values if value.number != 0] or values:
            if value.number != new.number:
                self.editor.set(value, new, values)

    def refuse(self, name: str) -> NoReturn:
        setting = self.run.setting(name)
        raise Refusal(
            f"cannot set {name}",
            setting.place or self.run.place,
            setting.reason or "the run has no such setting",
            f"Change it where that code is, or leave {name} out of the recipe.",
        )

    def keep_resuming(self, changed: Set[str], replaces: bool) -> None:
        """Keep an old checkpoint from bringing back what `changed`, or a decay that is replaced."""
        keep_resuming(self.run, changed, replaces, self.editor)

    def add_checkpoints(self, names: CheckpointNames, every: int) -> str:
        """Make a framework's trainer save and resume. Gives the folder, for the report."""
        raise self._lacks("trainer")

    def option(self, keyword: str) -> Value:
        """One of the framework's own options, for the `option` step."""
        raise self._lacks("framework")

    def trainer(self) -> Trainer:
        raise self._lacks("trainer")

    def prepare_early_stopping(self, patience: int, callback: ast.Call) -> Mapping[str, str]:
        """The options that such a callback needs. Refuses or warns if it cannot work."""
        return {}

    def precision_options(self, precision: str) -> Mapping[str, str]:
        """The options that switch bf16 or fp16 on; none if that is done by hand."""
        return {}

    def seed_everything(self, seed: str) -> tuple[str, str] | None:
        """The framework's function that seeds every generator, and its arguments."""
        return None

    def _lacks(self, what: str) -> Refusal:
        why, advice = f"the run has no {what}", "Limit the step with `when`."
        return Refusal("cannot set a framework's option", self.run.place, why, advice)
