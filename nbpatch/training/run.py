"""A training run, whatever its framework: what its settings are, and how to change them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NoReturn

from nbpatch.analysis.moments import Moment
from nbpatch.analysis.numeric import sources
from nbpatch.analysis.operators import plain
from nbpatch.analysis.values import Call, NewLiteral, Op, Value
from nbpatch.model.errors import Refusal
from nbpatch.model.place import Place
from nbpatch.model.problem import Note
from nbpatch.training.editor import Editor
from nbpatch.training.program import Program
from nbpatch.training.rate.goal import Goal, Request
from nbpatch.training.setting import Setting, absent, unknown

SETTINGS = (
    *("lr", "max_grad_norm", "warmup_steps", "label_smoothing", "schedule", "min_lr_ratio"),
    *("total_steps", "weight_decay", "betas", "momentum", "batch_size", "accumulation", "epochs"),
    "precision",
)
# Whatever else reads one of these, such as a reshape or a plot's axis, depends on the same fact.
STRUCTURAL = ("batch_size", "accumulation", "epochs")
NOT_WEIGHTS = ("Tokenizer", "Processor", "Config", "Extractor", "Scheduler")


class Run(ABC):
    """A subclass reads a setting in `read_NAME`. It defines `change_NAME` where replacing the
    setting's traced values is not enough."""

    framework: str

    def __init__(self, program: Program, moment: Moment) -> None:
        self.program, self.moment = program, moment
        self.number = 0
        self._settings: dict[str, Setting] = {}

    @property
    def place(self) -> Place:
        return self.moment.place

    @property
    @abstractmethod
    def optimizer_name(self) -> str: ...

    @property
    @abstractmethod
    def families(self) -> set[str]:
        """The families of its optimizers, such as adam and sgd."""

    @property
    @abstractmethod
    def models(self) -> list[Value]: ...

    @abstractmethod
    def reschedule(self, request: Request, editor: Editor) -> Goal: ...

    def roles(self) -> dict[str, list[Value]]:
        """The values that play $model, $optimizer, $scheduler, $scaler, $loss and $loader."""
        return {"model": self.models}

    @property
    def peak_is_derived(self) -> bool:
        """Whether the peak is no value of its own, but comes out of the schedule's formula."""
        return False

    def resumes(self) -> Place | None:
        """Where the optimizer's state is restored from a checkpoint."""
        return None

    def notes(self) -> list[Note]:
        return []

    def schedule_length(self) -> Setting:
        return absent()

    def rate_curve(self, points: int) -> tuple[float, ...]:
        return ()

    def traced_values(self) -> set[Value]:
        return {value for name in SETTINGS for value in self.setting(name).values}

    def setting(self, name: str) -> Setting:
        if name not in self._settings:
            read: Callable[[], Setting] | None = getattr(self, f"read_{name}", None)
            self._settings[name] = read() if read else self.unreadable(name)
        return self._settings[name]

    def unreadable(self, name: str) -> Setting:
        return unknown("it is not in sight", self.place)

    def change(self, name: str, new: NewLiteral, editor: Editor) -> None:
        getattr(self, f"change_{name}", lambda *_: self.replace_values(name, new, editor))(
            new, editor
        )

    def replace_values(self, name: str, new: NewLiteral, editor: Editor) -> None:
        setting = self.setting(name)
        if not setting.values:
            self.refuse(name)
        for value in setting.values:
            if plain(value) != new.known:
                editor.set(value, new, setting.values, name in STRUCTURAL)

    def change_weight_decay(self, new: NewLiteral, editor: Editor) -> None:
        """Groups that are exempt from decay stay so."""
        values = self.setting("weight_decay").values
        if not values and new.number:
            self.refuse("weight_decay")
        for value in [value for value in values if value.number != 0] or values:
            if value.number != new.number:
                editor.set(value, new, values)

    def refuse(self, name: str) -> NoReturn:
        setting = self.setting(name)
        raise Refusal(
            f"cannot set {name}.\n{setting.place or self.place}: "
            f"{setting.reason or 'the run has no such setting'}.\n"
            f"Change it where that code is, or leave {name} out of the recipe."
        )

    @property
    def pretrained(self) -> Call | None:
        """The call that loads trained weights into the model."""
        parts = {part for model in self.models for part in sources(model)}
        for call in self.program.calls("load_state_dict"):
            always = not any(frame.kind == "branch" for frame in call.moment.path)
            is_mine = call.receiver and parts.intersection(sources(call.receiver, _is_object))
            if always and is_mine and call.time < self.moment.time:
                return call
        loads = (part for part in parts if isinstance(part, Call) and _loads_weights(part))
        return min(loads, key=lambda call: call.time, default=None)


def _is_object(root: Value) -> bool:
    return not isinstance(root, Op)


def _loads_weights(call: Call) -> bool:
    if (
        call.short_name in ("from_pretrained", "load_from_checkpoint")
        or call.name == "torch.hub.load"
    ):
        return not any(word in call.callee.text for word in NOT_WEIGHTS)
    flag = call.keywords.get("pretrained") or call.keywords.get("weights")
    flag = flag or next((each for each in call.args[:2] if each.known is True), None)
    is_model = (
        call.name.startswith(("torchvision.models.", "timm.")) or "pretrained" in call.keywords
    )
    return bool(is_model and flag and flag.known not in (None, False))
