"""Measure each step as it begins, and put it on record once its numbers have arrived."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass, field

from .backwards import BackwardWatcher
from .clipping import ClipWatcher
from .epochs import Epochs
from .log import Log
from .optimizers import Watched
from .readback import fetch
from .scaling import Scaling
from .settings import ProbeSettings
from .source import UserCode
from .steps import MeasuredStep
from .survey import Survey


@dataclass
class StepMeter:
    _settings: ProbeSettings
    _code: UserCode
    _log: Log
    _survey: Survey
    _scaling: Scaling
    _clips: ClipWatcher
    _backwards: BackwardWatcher
    _epochs: Epochs
    steps: int = 0
    _unsettled: deque[MeasuredStep] = field(default_factory=deque)

    def measure(
        self, watched: Watched, has_scaler: bool, is_replayed: bool = False
    ) -> list[MeasuredStep]:
        """Empty for a step of a run that was not chosen."""
        survey, optimizer, ledger = self._survey, watched.reference(), watched.ledger
        assert optimizer is not None
        self._clips.note_those_in_graphs()
        frames = self._code.frames()
        survey.count_step(watched, frames)
        backwards = self._backwards.feeding(watched)
        watched.note_gradients(survey.parameters)
        if self._settings.run not in (None, watched.run):
            return []
        exact, norms = survey.is_exact(watched), None
        is_known = ledger.is_norm_known and not (watched.is_due or watched.changes_after_clips)
        if not is_known or ledger.clipped_stamp != watched.quick_stamp():
            norms = watched.norms(survey.parameters, self._scaling.factor_of(optimizer), exact)
        survey.note_step(watched, frames, len(self._backwards.window))
        rates = [group.get("lr") for group in optimizer.param_groups]  # Adafactor may have none
        step = MeasuredStep(
            self.steps + 1,
            watched,
            ledger,
            backwards,
            norms,
            [fetch(rate) for rate in rates if rate is not None],
            self._scaling.factor if has_scaler else None,
            {i: watched.histories[i].name for i in ledger.suspects(watched.parameters())},
            survey.backwards,
            {
                "window": backwards[0].number if backwards else survey.backwards,
                "replayed": is_replayed,
                "epoch": self._epochs.finished,
                "batch_size": self._epochs.batch_size,
                "place": self._code.place_of(frames[-1]) if frames else None,
            },
        )
        if exact:
            self.write_settled(wait=True)
            step.settle()
            survey.note_settled(step, is_late=is_replayed)
        return [step]

    def note_taken(self, step: MeasuredStep) -> None:
        self.steps += 1
        is_last = self.steps == self._settings.steps
        self.write_settled(wait=False)
        self._unsettled.append(step)
        if step.entry or is_last:
            self.write_settled(wait=True)
        self._survey.after_step(step, is_last)

    def write_settled(self, wait: bool) -> None:
        while self._unsettled and (wait or self._unsettled[0].fence.has_passed()):
            step = self._unsettled.popleft()
            if not step.entry:
                step.settle()
                self._survey.note_settled(step, is_late=True)
            self._log.write("step", **step.entry)
