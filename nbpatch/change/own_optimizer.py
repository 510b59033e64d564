"""Changing a run whose optimizers and schedules the notebook makes itself."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from nbpatch.analysis.numeric import same, walk
from nbpatch.analysis.values import Alias, NewLiteral
from nbpatch.change.changer import Changer, Setters
from nbpatch.change.schedule.goal import Goal, Request
from nbpatch.change.schedule.peak import set_peak
from nbpatch.change.schedule.reschedule import Host, reschedule
from nbpatch.change.smoothing import set_smoothing
from nbpatch.model.errors import Refusal
from nbpatch.model.settings import LABEL_SMOOTHING, LR, SETTINGS, WARMUP_STEPS
from nbpatch.training.notes import idle_settings, unread_warmup
from nbpatch.training.own_optimizer_run import OwnOptimizerRun
from nbpatch.training.schedule.schedule import Peak, Schedule

OwnRun = TypeVar("OwnRun", bound=OwnOptimizerRun, covariant=True)


class OwnOptimizerChanger(Changer[OwnRun]):
    @abstractmethod
    def hosts(self) -> Sequence[Host]:
        """The code that holds each of the run's schedules."""

    def setters(self) -> Setters:
        return {
            **super().setters(),
            LR: self._set_lr,
            LABEL_SMOOTHING: lambda new: set_smoothing(self.run.loss, new, self.editor),
        }

    def _set_lr(self, new: NewLiteral) -> None:
        schedules = self.run.schedules
        peaks = [schedule.peak for schedule in schedules if not schedule.escape]
        usable = [peak for peak in peaks if peak and peak.values and not math.isnan(peak.scale)]
        if len(usable) < len(schedules):
            self.refuse(LR)
        for idle in filter(None, (schedule.held_down_by for schedule in schedules)):
            raise Refusal(
                "the run would not get to the new rate",
                idle.call.place,
                f"{idle.name} is never stepped, so it holds the rate at its start",
                "Step it, or use fix-stuck-loss.",
            )
        made_with = [rate for optimizer in self.run.optimizers for rate in optimizer.option(LR)]
        tops = [value for peak in usable if peak.scale == 1 for value in peak.values]
        # A rate that the schedule overwrites should not be left saying something else.
        twins = [rate for rate in made_with if rate.node and any(same(rate, top) for top in tops)]
        set_peak([*usable, Peak(twins)], new, self.editor, made_with)

    def reschedule_one(self, host: Host, request: Request, done: Sequence[Schedule]) -> Goal:
        return reschedule(host, request, self.editor, done)

    def reschedule(self, request: Request) -> Goal:
        goals, name = [], ""
        if request.warmup == "auto" and (found := unread_warmup(self.run)):
            name, value = found
            request = replace(request, meant_warmup=Alias(value, None, value.moment))
        for index, host in enumerate(self.hosts()):
            goals.append(self.reschedule_one(host, request, self.run.schedules[:index]))
            if self.editor.edits:
                break  # the next optimizer's turn comes once this one's code is in
        is_used = request.meant_warmup in set(walk(filter(None, [goals[0].warmup])))
        is_read = is_used and any(name in getattr(edit, "code", "") for edit in self.editor.edits)
        is_new = request.warmup and not self.run.setting(WARMUP_STEPS).values
        if self.editor.edits and is_new and not is_read:
            idle = (
                note
                for note in idle_settings([self.run])
                if note.recipe == SETTINGS[WARMUP_STEPS].recipe
            )
            for note in idle:
                self.editor.warn(note.place, f"{note.message}: the new warmup does not read it.")
        return goals[0]
