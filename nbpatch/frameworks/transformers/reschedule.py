"""Changing a `Trainer`'s schedule through its arguments."""

from __future__ import annotations

import ast

from nbpatch.analysis.codegen import spell
from nbpatch.analysis.numeric import same, sources
from nbpatch.analysis.values import (
    Call,
    Const,
    Default,
    NewLiteral,
    as_call,
)
from nbpatch.change.changer import Changer
from nbpatch.change.schedule import goal as goals
from nbpatch.change.schedule.auto_warmup import auto_warmup
from nbpatch.change.schedule.goal import Goal, Request
from nbpatch.change.schedule.retune import retune_warmup
from nbpatch.edit.edits import RemoveArgument
from nbpatch.frameworks.transformers.read import TrainerRun
from nbpatch.model.errors import Refusal
from nbpatch.model.settings import AUTO_WARMUP_SHARE, LONGEST_AUTO_WARMUP
from nbpatch.training.loop.counts import Length


class Rescheduler:
    def __init__(self, changer: Changer[TrainerRun]) -> None:
        self.changer, self.run, self.editor = changer, changer.run, changer.editor
        self.present = self.run.schedule

    def reschedule(self, request: Request) -> Goal:
        if self.present.own or self.present.external_scheduler():
            return self._reschedule_own(request)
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
            self.editor.warn(
                self.run.place, "the given length is not used; the trainer works it out itself."
            )
        if request.warmup:
            self._set_warmup(request.warmup, goal)
        has_ramp = request.warmup or self.run.setting("warmup_steps").status != "absent"
        if request.shape or request.floor:
            self._set_decay(shape, request.floor, bool(has_ramp))
        elif request.warmup and self.present.kind().value in ("constant", "reduce_lr_on_plateau"):
            if present:
                self.changer.refuse("warmup_steps")
            self._set_decay("constant", None, True)
        if not request.warmup and isinstance(kept := self.run.setting("warmup_steps").value, int):
            goals.check_warmup(kept, steps.number if steps and request.shape else None)
        return goal

    def _reschedule_own(self, request: Request) -> Goal:
        """With no scheduler of its own, the trainer makes one from its arguments."""
        schedule, goal = self.present.own, Goal(request.shape, None, Const(0.0), None)
        warmup = None if request.changes_decay else request.warmup
        if (
            schedule
            and isinstance(warmup, NewLiteral)
            and retune_warmup(schedule, warmup, self.editor)
        ):
            return goal
        if self.run.is_built_by_subclass or not (
            request.shape
            and schedule
            and schedule.peak
            and schedule.peak.values == schedule.base_rates
        ):
            raise Refusal(
                "cannot change a scheduler that the trainer is given",
                self.run.pair[1].place,
                "leave it out, so that the trainer's arguments set the schedule",
            )
        if not request.warmup and schedule.warming and schedule.warming.ramp:
            self.editor.set(self.run.value("warmup_steps"), schedule.warming.ramp)
        self.editor.replace(self.run.pair[1], "None")
        self.editor.warn(
            schedule.parts[0].place, "this scheduler is no longer used, and can be removed."
        )
        return goal

    def _set_warmup(self, warmup: NewLiteral | str, goal: Goal) -> None:
        self._drop("warmup_ratio")  # an error in 5.x, and in 5.0 it overrides the steps
        total = goal.length.steps if goal.length else None
        limit = self.run.value("max_steps")
        if isinstance(warmup, NewLiteral):
            goals.check_warmup(warmup.number, total.number if total else None)
            return self.editor.ensure(self.run.value("warmup_steps"), warmup)
        formula, goal.details["warmup_steps"] = auto_warmup(total or limit, self.run.program.sizes)
        if total:
            assert isinstance(formula, NewLiteral)
            return self.editor.ensure(self.run.value("warmup_steps"), formula)
        if limit.number is None:
            if not same(self.run.value("warmup_steps"), formula):
                self.editor.set(self.run.value("warmup_steps"), formula)
            return None
        return self._count_warmup_at_run_time()

    def _count_warmup_at_run_time(self) -> None:
        """No argument says "a tenth, but at most 2000", and none gives a share in both versions."""
        assert self.run.call.receiver
        made_of = sources(self.run.value("warmup_steps"), lambda root: isinstance(root, Call))
        counted = (root.receiver for root in made_of if isinstance(root, Call))
        if any(trainer and trainer.root is self.run.call.receiver.root for trainer in counted):
            return
        if self.run.args and self.run.value("warmup_steps") is self.run.args.keywords.get(
            "warmup_steps"
        ):
            self._drop("warmup_steps")
        trainer, total = (
            self.run.call.receiver.text,
            self.editor.fresh_name("total_steps", "train_steps"),
        )
        before = self.run.call.moment
        others = [
            each
            for each in self.run.program.calls("train")
            if as_call(each.receiver) is self.run.trainer
        ]
        before = before.at_depth(min(before.shared_depth(each.moment) for each in others))
        self.editor.before(
            before,
            f"{total} = int(\n    len({trainer}.get_train_dataloader())\n"
            f"    / {trainer}.args.gradient_accumulation_steps\n"
            f"    * {trainer}.args.num_train_epochs\n)\n"
            f"{trainer}.args.warmup_steps = min({LONGEST_AUTO_WARMUP}, {total} // "
            f"{AUTO_WARMUP_SHARE})",
        )

    def _set_decay(self, shape: str, floor: NewLiteral | None, has_ramp: bool) -> None:
        present, lowest = self.run.setting("schedule").value, self.run.setting("min_lr_ratio").value
        if not floor and isinstance(lowest, float):
            floor = NewLiteral(lowest, spell(lowest))
        is_plain = self.present.kind().value not in ("cosine_with_restarts", "polynomial") or lowest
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
                self.changer.refuse("min_lr_ratio")
            kind, options = "polynomial", f'{{"lr_end": {spell(peak * floor.number)}}}'
        if self.present.kind().value != kind:
            self.editor.set(self.run.value("lr_scheduler_type"), NewLiteral(kind, spell(kind)))
        if options:
            self.editor.set(self.run.value("lr_scheduler_kwargs"), NewLiteral(options, options))
        else:
            self._drop("lr_scheduler_kwargs")

    def _drop(self, keyword: str) -> None:
        value = self.run.value(keyword)
        if isinstance(value, Default):
            return
        if not (value.moment and isinstance(value.node, ast.expr)):
            raise Refusal(
                f"cannot remove {keyword}",
                self.run.place,
                "it is not written out in this file",
                "Remove it by hand.",
            )
        if isinstance(value.moment.unit.parents[value.node], ast.Assign):
            self.editor.replace_statement(value.moment)
        else:
            self.editor.add(value.moment, RemoveArgument(value.moment.unit.span(value.node)))
