"""Follow each backward call: its loss, and the optimizers that it makes gradients for."""

from __future__ import annotations

import math
import time
from collections import deque
from collections.abc import Sequence

from torch import Tensor

from .gradients import MAX_BACKWARDS_A_STEP, Stamp, stamp_of
from .graph import survey_graph
from .guessing import guesses_for
from .losses import Backward, Smoothing
from .optimizers import Watched
from .readback import fetch
from .scaling import Scaled, Scaling
from .source import UserCode
from .survey import Survey
from .tensors import current_batch, local

SURVEYED_BACKWARDS = 4
STEPS_BETWEEN_GUESSES = 4
# For a loop that updates its weights by hand, after which one with an optimizer may still come.
SECONDS_BY_HAND = 30


class BackwardWatcher:
    """A window is the calls between two steps, of whichever optimizers."""

    def __init__(self, survey: Survey, scaling: Scaling, code: UserCode) -> None:
        self._survey, self._scaling, self._code = survey, scaling, code
        self.smoothing = Smoothing()
        self.window: deque[Backward] = deque(maxlen=MAX_BACKWARDS_A_STEP)
        self._window_number, self._window_began = 1, 0.0
        self._is_window_used = self._has_bad_call = False
        self._stamps: dict[Watched, Stamp] = {}

    def begin(self) -> Backward:
        if self._is_window_used:
            self.window.clear()
            self._window_number, self._is_window_used = self._window_number + 1, False
        if not self.window:
            self._window_began = time.monotonic()
        return Backward(self._survey.backwards + 1, self._window_number)

    def look_before(self, call: Backward, losses: Sequence[Tensor], scaled: Scaled | None) -> None:
        """Read the graph while it is there, and the gradients as they are without this call."""
        survey = self._survey
        alive, self._stamps = survey.optimizers.alive(), {}
        for watched in alive:
            if watched.is_cleared():
                watched.ledger.note_cleared()
            else:
                watched.note_uncleared(survey.is_exact(watched))
            # The usual case needs no stamp: one optimizer, whose gradients were set to None.
            if len(alive) > 1 or watched.ledger.backwards or not watched.steps:
                self._stamps[watched] = stamp_of(watched.gradients())
        is_due = survey.is_due
        if is_due and len(self.window) < SURVEYED_BACKWARDS:
            graph = survey_graph(losses)
            call.classes = graph.classes
            survey.note_graph(graph)
        # Several steps in a row, for optimizers that take turns.
        turn = survey.age % (STEPS_BETWEEN_GUESSES * len(alive) or 1)
        if len(losses) == 1 and (is_due or turn < len(alive)):
            loss = losses[0] if scaled is None else scaled[0]
            call.guesses = guesses_for(loss)

    def finish(self, call: Backward, losses: Sequence[Tensor], scaled: Scaled | None) -> None:
        self._scaling.note_backward(scaled)
        self._survey.backwards += 1
        losses = [loss for loss in (losses if scaled is None else scaled[:1]) if loss.numel() == 1]
        call.losses = [fetch(loss) for loss in losses]
        call.smoothing = self.smoothing.take()
        self.window.append(call)
        reached, stamps, self._stamps = [], self._stamps, {}
        for watched in self._survey.optimizers.alive():
            ledger = watched.ledger
            ledger.stamp = stamp_of(watched.gradients()) if watched in stamps else None
            ledger.clipped_stamp, ledger.is_norm_known = None, False
            if ledger.stamp != stamps[watched] if watched in stamps else watched.has_gradient():
                ledger.backwards.append(call)
                reached.append(watched.number)
        call.reached = frozenset(reached)
        readable = (
            fetched if isinstance(fetched, float) else local(loss).item()
            for loss, fetched in zip(losses, call.losses, strict=True)
            if self._survey.may_wait_for(loss)
        )
        if not self._has_bad_call and not all(map(math.isfinite, readable)):
            call.bad_batch, call.bad_place = current_batch(self._code), self._code.here()
            self._has_bad_call = True

    def shows_no_step_is_coming(self) -> bool:
        if len(self.window) < MAX_BACKWARDS_A_STEP:
            return False
        is_by_hand = not self.window[-1].reached
        return not is_by_hand or time.monotonic() > self._window_began + SECONDS_BY_HAND

    def feeding(self, watched: Watched) -> list[Backward]:
        """The calls that an optimizer steps on. If none reached it, those that were meant to."""
        self._is_window_used = True
        return watched.ledger.own_backwards() or list(self.window)
