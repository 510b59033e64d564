"""The schedule of a transformers `Trainer`, which its arguments describe."""

from __future__ import annotations

import math
from collections.abc import Hashable
from typing import TYPE_CHECKING

from nbpatch.analysis.codegen import spell
from nbpatch.analysis.numeric import same, sources
from nbpatch.analysis.values import (
    Call,
    Const,
    NewLiteral,
    Table,
    Value,
    as_call,
)
from nbpatch.model.errors import Refusal
from nbpatch.training.editor import Editor
from nbpatch.training.known.schedulers import BY_TYPE, SCHEDULERS
from nbpatch.training.length import Length
from nbpatch.training.rate import goal as goals
from nbpatch.training.rate.goal import Goal, Request
from nbpatch.training.rate.retune import retune_warmup
from nbpatch.training.rate.schedule import Schedule
from nbpatch.training.setting import Setting, absent, found, origin, traced, unknown

if TYPE_CHECKING:
    from nbpatch.training.frameworks.transformers import TrainerRun


class TrainerSchedule:
    def __init__(self, run: TrainerRun) -> None:
        self.run = run

    @property
    def _scheduled(self) -> Schedule | None:
        return self.run.own if self.run.own and self.run.own.parts else None

    def _unseen_scheduler(self) -> Setting | None:
        if self.run.pair[1:] and self.run.pair[1].known is not None and not self._scheduled:
            return unknown(f"`{self.run.pair[1].text}` is out of sight", self.run.pair[1].place)
        return None

    def _type(self) -> Setting:
        value = self.run.value("lr_scheduler_type")
        name = getattr(value.root, "name", "")  # SchedulerType.COSINE
        if "SchedulerType." in name:
            return found(name.rpartition(".")[2].lower(), value.place)
        return self._unseen_scheduler() or traced([value])

    def shape(self) -> Setting:
        if self._scheduled:
            return self._scheduled.shape()
        kind = self._type()
        if kind.status != "found":
            return kind
        shape = SCHEDULERS[BY_TYPE[str(kind.value)]].shape if kind.value in BY_TYPE else "other"
        shape = "linear" if shape == "traced" and not self._options().get("power") else shape
        shape = "other" if shape == "traced" else shape
        return Setting("found", shape, kind.values, kind.reason, kind.place) if shape else absent()

    def _options(self) -> dict[Hashable, Value]:
        options = self.run.value("lr_scheduler_kwargs").root
        return dict(options.store.items()) if isinstance(options, Table) else {}

    def floor(self) -> Setting:
        if self._scheduled:
            return self._scheduled.floor()
        shape, options, peak = (
            self.run.setting("schedule"),
            self._options(),
            self.run.setting("lr").value,
        )
        if shape.value not in ("cosine", "linear"):
            return shape if shape.status != "found" else unknown("the schedule has no floor")
        if "min_lr_rate" in options:
            return traced([options["min_lr_rate"]])
        if lowest := options.get("min_lr") or options.get("lr_end"):
            if lowest.number is None or not isinstance(peak, float):
                return unknown("the lowest rate or the peak is out of sight", lowest.place)
            return found(round(lowest.number / peak, 6), origin(lowest))
        return found(0.0, shape.place)

    def warmup(self) -> Setting:
        if self._scheduled:
            return self._scheduled.warmup()
        steps, ratio = self.run.value("warmup_steps"), self.run.value("warmup_ratio")
        if self._type().value in ("constant", "reduce_lr_on_plateau"):
            return absent("this type of schedule has no warmup", self._type().place)
        share = steps if 0 < (steps.number or 0) < 1 else ratio if steps.number == 0 else None
        if not share or share.known in (0, None):
            return self._unseen_scheduler() or traced([steps], zero_is_absent=True)
        total = self.run.setting("total_steps").value
        if share.number and isinstance(total, int):
            return Setting("found", math.ceil(total * share.number), (share,), "", origin(share))
        return unknown(
            f"it is {share.text} of a run whose length depends on the data", origin(share), [share]
        )

    def reschedule(self, request: Request, editor: Editor) -> Goal:
        if self._scheduled or self._unseen_scheduler():
            return self._reschedule_own(request, editor)
        total = self.run.setting("total_steps").value
        steps = Const(total) if isinstance(total, int) else None
        present = self.run.setting("schedule").value
        shape = request.shape or (str(present) if present else "constant")
        goal = Goal(
            shape,
            None,
            request.floor or Const(0.0),
            Length(steps, "the trainer's own count") if steps else None,
        )
        if request.total or request.tokens:
            goal.details["total_steps"] = "unused: the trainer works out the length itself"
            editor.warnings.append(
                f"{self.run.place}: the given length is not used; the trainer works it out itself."
            )
        if request.warmup:
            self._set_warmup(request.warmup, goal, editor)
        has_ramp = request.warmup or self.run.setting("warmup_steps").status != "absent"
        if request.shape or request.floor:
            self._set_decay(shape, request.floor, bool(has_ramp), editor)
        elif request.warmup and self._type().value in ("constant", "reduce_lr_on_plateau"):
            if present:
                self.run.refuse("warmup_steps")
            self._set_decay("constant", None, True, editor)
        if not request.warmup and isinstance(kept := self.run.setting("warmup_steps").value, int):
            goals.check_warmup(kept, steps.number if steps and request.shape else None)
        return goal

    def _reschedule_own(self, request: Request, editor: Editor) -> Goal:
        """With no scheduler of its own, the trainer makes one from its arguments."""
        schedule, goal = self._scheduled, Goal(request.shape, None, Const(0.0), None)
        warmup = None if request.changes_decay else request.warmup
        if schedule and isinstance(warmup, NewLiteral) and retune_warmup(schedule, warmup, editor):
            return goal
        if self.run.is_built_by_subclass or not (
            request.shape
            and schedule
            and schedule.peak
            and schedule.peak.values == schedule.base_rates
        ):
            raise Refusal(
                "cannot change a scheduler that the trainer is given.\n"
                f"{self.run.pair[1].place}: "
                "leave it out, so that the trainer's arguments set the schedule."
            )
        if not request.warmup and schedule.warming and schedule.warming.ramp:
            editor.set(self.run.value("warmup_steps"), schedule.warming.ramp)
        editor.replace(self.run.pair[1], "None")
        editor.warnings.append(
            f"{schedule.parts[0].place}: this scheduler is no longer used, and can be removed."
        )
        return goal

    def _set_warmup(self, warmup: NewLiteral | str, goal: Goal, editor: Editor) -> None:
        self.run.drop_argument(
            "warmup_ratio", editor
        )  # an error in 5.x, and in 5.0 it overrides the steps
        total = goal.length.steps if goal.length else None
        limit = self.run.value("max_steps")
        if isinstance(warmup, NewLiteral):
            goals.check_warmup(warmup.number, total.number if total else None)
            return self.run.set_argument("warmup_steps", warmup, editor)
        formula, goal.details["warmup_steps"] = goals.auto_warmup(
            total or limit, self.run.program.sizes
        )
        if total:
            assert isinstance(formula, NewLiteral)
            return self.run.set_argument("warmup_steps", formula, editor)
        if limit.number is None:
            if not same(self.run.value("warmup_steps"), formula):
                editor.set(self.run.value("warmup_steps"), formula)
            return None
        return self._count_warmup_at_run_time(editor)

    def _count_warmup_at_run_time(self, editor: Editor) -> None:
        """No argument says "a tenth, but at most 2000", and none gives a share in both versions."""
        assert self.run.call.receiver
        made_of = sources(self.run.value("warmup_steps"), lambda root: isinstance(root, Call))
        counted = (root.receiver for root in made_of if isinstance(root, Call))
        if any(trainer and trainer.root is self.run.call.receiver.root for trainer in counted):
            return
        if self.run.args and self.run.value("warmup_steps") is self.run.args.keywords.get(
            "warmup_steps"
        ):
            self.run.drop_argument("warmup_steps", editor)
        trainer, total = (
            self.run.call.receiver.text,
            editor.fresh_name("total_steps", "train_steps"),
        )
        before = self.run.call.moment
        others = [
            each
            for each in self.run.program.calls("train")
            if as_call(each.receiver) is self.run.trainer
        ]
        before = before.at_depth(min(before.shared_depth(each.moment) for each in others))
        editor.before(
            before,
            f"{total} = int(\n    len({trainer}.get_train_dataloader())\n"
            f"    / {trainer}.args.gradient_accumulation_steps\n"
            f"    * {trainer}.args.num_train_epochs\n)\n"
            f"{trainer}.args.warmup_steps = min({goals.LONGEST_AUTO_WARMUP}, {total} // "
            f"{goals.AUTO_WARMUP_SHARE})",
        )

    def _set_decay(
        self, shape: str, floor: NewLiteral | None, has_ramp: bool, editor: Editor
    ) -> None:
        present, lowest = self.run.setting("schedule").value, self.run.setting("min_lr_ratio").value
        if not floor and isinstance(lowest, float):
            floor = NewLiteral(lowest, spell(lowest))
        is_plain = self._type().value not in ("cosine_with_restarts", "polynomial") or lowest
        if present == shape and is_plain and floor and lowest == floor.number:
            return
        kind, options = shape, ""
        if shape == "constant":
            kind = "constant_with_warmup" if has_ramp else "constant"
        elif shape == "cosine" and floor and floor.number:
            kind, options = "cosine_with_min_lr", f'{{"min_lr_rate": {floor.text}}}'
        elif floor and floor.number:
            peak = self.run.setting("lr").value
            if shape != "linear" or not isinstance(peak, float):
                self.run.refuse("min_lr_ratio")
            kind, options = "polynomial", f'{{"lr_end": {spell(peak * floor.number)}}}'
        if self._type().value != kind:
            editor.set(self.run.value("lr_scheduler_type"), NewLiteral(kind, spell(kind)))
        if options:
            editor.set(self.run.value("lr_scheduler_kwargs"), NewLiteral(options, options))
        else:
            self.run.drop_argument("lr_scheduler_kwargs", editor)
