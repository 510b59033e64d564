"""Changing a `Trainer`'s schedule through its arguments."""

from __future__ import annotations

import ast
import math

from nbpatch.analysis.codegen import spell
from nbpatch.analysis.numeric import sources
from nbpatch.analysis.overrides import is_overridable
from nbpatch.analysis.values import (
    Call,
    Const,
    Default,
    NewLiteral,
    Unknown,
)
from nbpatch.change.changer import Changer
from nbpatch.change.schedule import goal as goals
from nbpatch.change.schedule.auto_warmup import KEPT, SOUND_SHARES, auto_warmup, is_sound
from nbpatch.change.schedule.goal import Goal, Request, Share
from nbpatch.change.schedule.retune import retune_warmup
from nbpatch.edit.edits import RemoveArgument
from nbpatch.frameworks.transformers.read import TrainerRun
from nbpatch.model.errors import Refusal
from nbpatch.model.settings import (
    ACCUMULATION,
    AUTO_WARMUP_SHARE,
    BATCH_SIZE,
    EPOCHS,
    SCHEDULE,
    WARMUP_STEPS,
)
from nbpatch.training.known.versions import (
    COSINE_WITH_MIN_LR,
    SCHEDULER_KWARGS,
    WARMUP_STEPS_AS_SHARE,
    Feature,
)
from nbpatch.training.loop.counts import Length


class Rescheduler:
    def __init__(self, changer: Changer[TrainerRun]) -> None:
        self.changer, self.run, self.editor = changer, changer.run, changer.editor
        self.present = self.run.schedule

    def reschedule(self, request: Request) -> Goal:
        if self.present.own or self.present.external_scheduler():
            return self._reschedule_own(request)
        kind = self.run.value("lr_scheduler_type")
        if isinstance(kind.root, Unknown) and not any(hop.node for hop in kind.hops()):
            self.changer.refuse(SCHEDULE)  # something else, such as DeepSpeed, sets it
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
        has_ramp = request.warmup or self.run.setting(WARMUP_STEPS).status != "absent"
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
        if schedule and warmup == "auto" and schedule.warming and schedule.warming.ramp:
            length = schedule.decay and schedule.decay.readable and schedule.decay.readable.length
            if is_sound(schedule.warming.ramp, length.value if length else None, schedule.sizes):
                return goal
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

    def _set_warmup(self, warmup: NewLiteral | Share | str, goal: Goal) -> None:
        total = goal.length.steps if goal.length else None
        if warmup == "auto":
            share, steps = self.present.warmup_share(), self.run.value("warmup_steps")
            sizes = self.run.program.sizes
            if (
                (0 < (share.number or 0) <= SOUND_SHARES[1])
                if share
                else is_sound(steps, total, sizes)
            ):
                goal.details[WARMUP_STEPS] = KEPT
                return None
            if total and not is_overridable(self.run.value("max_steps")):
                number, goal.details[WARMUP_STEPS] = auto_warmup(total, sizes)
                assert isinstance(number, NewLiteral)
                warmup = number
            elif (few := self._steps_in_a_sample()) and few < AUTO_WARMUP_SHARE:
                # A share is rounded up, and the first step of a warmup has a rate of 0.
                why = f"on the rows that it selects, the run may end after step {few}"
                goal.details[WARMUP_STEPS] = f"auto: none is added; {why}"
                return None
            else:
                goal.details[WARMUP_STEPS] = (
                    "auto: a tenth of the run, however long; the Trainer rounds it up, and takes "
                    "its first step at a rate of 0"
                )
                warmup = Share(1 / AUTO_WARMUP_SHARE, "10%")
        if isinstance(warmup, Share):
            return self._set_share(NewLiteral(warmup.fraction, spell(warmup.fraction)))
        assert isinstance(warmup, NewLiteral)
        goals.check_warmup(warmup.number, total.number if total else None)
        self._drop("warmup_ratio")  # an error in 5.x, and in 5.0 it overrides the steps
        return self.editor.ensure(self.run.value("warmup_steps"), warmup)

    def _steps_in_a_sample(self) -> int | None:
        """Roughly, where the data is made from a `select(range(n))`."""
        data, sizes = self.run.trainer.keywords.get("train_dataset"), self.run.program.sizes
        calls = (part for part in sources(data) if isinstance(part, Call)) if data else ()
        rows = [
            sizes.of(call.args[0]) for call in calls if call.short_name == "select" and call.args
        ]
        batch, window, epochs = (
            self.run.setting(name).value for name in (BATCH_SIZE, ACCUMULATION, EPOCHS)
        )
        if not (rows and all(rows) and isinstance(batch, int) and isinstance(epochs, int | float)):
            return None
        each_step = batch * (window if isinstance(window, int) else 1)
        return math.ceil(math.ceil(max(filter(None, rows)) / each_step) * epochs)

    def _set_share(self, share: NewLiteral) -> None:
        """No one keyword takes a share in both transformers 4 and 5."""
        if present := self.present.warmup_share():
            return self.editor.ensure(present, share)
        environment, since = self.run.program.environment, WARMUP_STEPS_AS_SHARE.since
        if self.run.arguments.are_for_version_4:
            self._drop("warmup_steps")
            return self.editor.ensure(self.run.value("warmup_ratio"), share)
        as_steps = "give the warmup in steps, with --set warmup_steps=N"
        environment.need(WARMUP_STEPS_AS_SHARE, as_steps)
        if commit := environment.commit_of("transformers"):
            raise Refusal(
                "cannot tell which keyword takes a warmup as a share of the run",
                commit,
                "transformers comes from a commit, and versions 4 and 5 differ in that",
                f"Pin a release, or {as_steps}.",
            )
        if not environment.ensures("transformers", since):
            self.editor.warn(
                self.run.arguments.made.place if self.run.arguments.made else self.run.place,
                f"warmup_steps={share.text} is a share of the run from transformers 5 on. "
                f"On 4.x, write warmup_ratio={share.text}.",
            )
        return self.editor.ensure(self.run.value("warmup_steps"), share)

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
        if options:
            needed = COSINE_WITH_MIN_LR if shape == "cosine" else SCHEDULER_KWARGS
            self.run.program.environment.need(needed, "decay to zero with --set min_lr_ratio=0")
            self._warn_if_older(needed)
        if self.present.kind().value != kind:
            self.editor.set(self.run.value("lr_scheduler_type"), NewLiteral(kind, spell(kind)))
        if options:
            self.editor.set(self.run.value("lr_scheduler_kwargs"), NewLiteral(options, options))
        else:
            self._drop("lr_scheduler_kwargs")

    def _warn_if_older(self, needed: Feature) -> None:
        """With no pin, a keyword that has since been dropped shows the notebook's age."""
        environment, made = self.run.program.environment, self.run.arguments.made
        old = made.keywords.get("evaluation_strategy") if made else None
        if old and not environment.ensures(needed.package, needed.since):
            self.editor.warn(
                old.place,
                f"{needed.name} needs transformers {needed.since} or later, and "
                "evaluation_strategy is gone from the newest. On an older one, decay to zero "
                "with --set min_lr_ratio=0.",
            )

    def _drop(self, keyword: str) -> None:
        value = self.run.value(keyword)
        if isinstance(value, Default) or (value.known in (0, None) and not value.node):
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
