"""Gradient clipping in a hand-written loop. It counts only between a backward pass and its step."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

from nbpatch.analysis.moments import Moment
from nbpatch.analysis.numeric import sources
from nbpatch.analysis.values import UNKNOWN, Call, Value, as_call, as_op
from nbpatch.training.known.functions import only_reports
from nbpatch.training.loop.optimizer_use import OptimizerUse, StepCall
from nbpatch.training.program import Program
from nbpatch.training.setting import Setting, absent, traced, unknown

CLIPS = ("clip_grad_norm_", "clip_grad_norm", "clip_grads_with_norm_")


@dataclass(eq=False)
class GuardedStep:
    """An update, with what is done to the gradients since the last backward pass."""

    use: OptimizerUse
    update: StepCall
    backward: Call | None
    clips: list[Call] = field(default_factory=list)
    unscales: list[Call] = field(default_factory=list)
    leaves_out: bool = False  # whether weights that the optimizer lacks may get gradients
    losses: int = 1  # the backward passes that follow one another in the last one's block


def limit(clip: Call) -> Value:
    is_models_own = clip.receiver and len(clip.arguments) == 1  # FSDP's model.clip_grad_norm_(x)
    return clip.argument_or("max_norm", 0 if is_models_own else 1, UNKNOWN)


class Clipping:
    def __init__(self, program: Program, uses: list[OptimizerUse]) -> None:
        self.program, self.uses = program, uses
        self.sites = [self._site(use, update) for use in uses for update in use.sites]
        self.sites.sort(key=lambda site: site.update.call.time)
        serving = {clip for site in self.sites for clip in site.clips}
        self.wasted = [
            clip
            for clip in program.calls(*CLIPS)
            if clip not in serving
            and clip.moment.live
            and limit(clip).known != math.inf
            and any(use.during(clip.moment) for use in uses)
        ]

    def _site(self, use: OptimizerUse, update: StepCall) -> GuardedStep:
        def earlier(*names: str) -> list[Call]:
            return [
                call
                for call in self.program.calls(*names)
                if use.start.time < call.time < update.call.time
                and not _contradicts(call.moment, update.moment)
            ]

        passes = earlier("backward")
        backward = next((each for each in reversed(passes) if each.moment.live), None)
        previous = [each.call for each in use.sites if each.call in earlier(each.call.short_name)]
        since = max((call.time for call in (*passes[-1:], *previous)), default=math.inf)
        owns = self.program.library.optimizers_in
        unscales = [call for call in earlier("unscale_") if call.time > since]
        return GuardedStep(
            use,
            update,
            backward,
            [clip for clip in earlier(*CLIPS) if clip.time > since and self._covers(clip, use)],
            [call for call in unscales if use.optimizer in owns(call.argument("optimizer", 0))],
            bool(use.optimizer.added_groups) or self._thaws_what_it_lacks(use),
            self._passes_in_a_row(backward, passes) if backward else 0,
        )

    def _passes_in_a_row(self, last: Call, passes: list[Call]) -> int:
        steps = (each.call.time for use in self.uses for each in use.live)
        since = max((time for time in steps if time < last.time), default=0)
        return sum(each.time > since and each.moment.path == last.moment.path for each in passes)

    def _thaws_what_it_lacks(self, use: OptimizerUse) -> bool:
        """Whether it was given only the trainable weights, and others are unfrozen later."""
        given = use.optimizer.parameters
        if not (given and given.moment and "requires_grad" in given.root.text):
            return False
        program = self.program
        switches = [(w.moment, w.value) for w in program.trace.writes if w.key == "requires_grad"]
        for call in program.calls("requires_grad_"):
            switches.append((call.moment, call.argument_or("requires_grad", 0, True)))
        return any(
            given.moment.end < at.time < use.end and at.live and value.known is not False
            for at, value in switches
        )

    def _covers(self, clip: Call, use: OptimizerUse) -> bool:
        """False for a clip of nothing, or of another optimizer's model."""
        if _is_spent(clip, use):
            return False
        module = clipped_module(clip)
        clipped = module.root if module else None
        models = {each: each.optimizer.model for each in self.uses}
        owners = [each for each, model in models.items() if model and model.root is clipped]
        return use in owners or not owners or not models[use]

    def setting(self) -> Setting:
        live = [site for site in self.sites if site.update.moment.live]
        clips = list(dict.fromkeys(clip for site in live for clip in site.clips))
        working = [clip for clip in clips if clip.moment.live and limit(clip).known != math.inf]
        if working:
            bare = [site.update.moment for site in live if not site.clips]
            if any(clip.moment.excludes(other) for clip in working for other in bare):
                reason = "only one arm of a branch clips, and either may run"
                return unknown(reason, working[0].place, map(limit, working))
            return traced(map(limit, working))
        if hidden := next(filter(None, map(self._hidden, live)), None):
            return hidden
        if self.wasted:
            reason = "the clip does not reach the gradients that the step uses"
            return absent(reason, self.wasted[0].place)
        return absent("it is switched off", clips[0].place) if clips else absent()

    def _hidden(self, site: GuardedStep) -> Setting | None:
        """Code that may clip: it is external and has the model, or scales by a norm itself."""
        start, end = site.backward.time if site.backward else math.inf, site.update.call.time
        handles = {model.root for model in site.use.optimizer.modules}
        rescales = [
            (write.moment, write.value)
            for write in self.program.trace.writes
            if start < write.moment.time < end
            and (write.key == "grad" or _is_gradient(write.owner))
        ]
        for call in self.program.between(start, end):
            is_foreign = call.name and not call.name.startswith("torch.") and not only_reports(call)
            given = [getattr(each.root, "receiver", None) or each for each in call.arguments]
            if is_foreign and call.moment.live and handles & {each.root for each in given}:
                reason = f"`{call.callee.text}` has the gradients, and is external"
                return unknown(reason, call.place)
            if call.short_name in ("mul_", "div_") and call.args and _is_gradient(call.receiver):
                rescales.append((call.moment, call.args[0]))
        for moment, factor in rescales:
            steps = (
                getattr(part, "short_name", getattr(part, "name", ""))
                for part in sources(factor)
                if part.moment and part.moment.time > start
            )
            if moment.live and not {"norm", "vector_norm", "sqrt", "Pow"}.isdisjoint(steps):
                return unknown("the gradients are rescaled by hand", moment.place)
        return None

    def flaw(self, site: GuardedStep, clip: Call) -> str:
        """What is wrong with a clip's place, if anything."""
        use, update = site.use, site.update
        if len(use.loops(clip.moment)) > len(use.loops(update.moment)):
            return "clips each micro-batch, not their sum"
        window, own = use.window(update.moment), use.window(clip.moment)
        if window and not own and (window.size.number != 1 or update.scaler):
            return "clips each micro-batch, not their sum"
        if window and window.frame.kind == "with" and not _waits_for_sync(clip):
            return "clips each micro-batch, not their sum"
        if update.scaler and not any(call.time < clip.time for call in site.unscales):
            return "clips gradients that are still scaled"
        if use.during(clip.moment) and use.is_occasional(clip.moment) and not own:
            return "clips on some steps only"
        if use.optimizer.has_part(clipped_module(clip)):
            return "clips a part of the model, not all gradients together"
        return ""

    def flaws(self) -> dict[Call, str]:
        found = ((clip, self.flaw(site, clip)) for site in self.sites for clip in site.clips)
        return {clip: flaw for clip, flaw in found if flaw and limit(clip).known != math.inf}


def clipped_module(clip: Call) -> Value | None:
    listed = as_call(clip.argument("parameters", 0))
    return listed.receiver if listed else None


def _is_spent(clip: Call, use: OptimizerUse) -> bool:
    """`model.parameters()` is a generator: once the optimizer has read it, it is empty."""
    clipped, given = as_call(clip.argument("parameters", 0)), as_call(use.optimizer.parameters)
    return bool(clipped and clipped is given and clipped.short_name in ("parameters", "filter"))


def _is_gradient(value: Value | None) -> bool:
    part = as_op(value, "attr", "item")
    return bool(part and (part.operands[1].known == "grad" or _is_gradient(part.operands[0])))


def _contradicts(first: Moment, second: Moment) -> bool:
    """Whether two moments hang on opposite outcomes of one test, even in separate `if`s."""
    outcomes = {(frame.value.root, frame.taken) for frame in first.path if frame.kind == "branch"}
    return any(
        (frame.value.root, not frame.taken) in outcomes
        for frame in second.path
        if frame.kind == "branch"
    )


def _waits_for_sync(clip: Call) -> bool:
    return any("sync_gradients" in frame.value.text for frame in clip.moment.path)
