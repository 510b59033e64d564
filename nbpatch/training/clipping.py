"""Gradient clipping in a hand-written loop. It counts only between a backward pass and its step."""

from __future__ import annotations

import ast
import math
from dataclasses import dataclass, field

from nbpatch.analysis.codegen import CodeWriter
from nbpatch.analysis.moments import Moment
from nbpatch.analysis.numeric import compute, counters, sources
from nbpatch.analysis.operators import truth
from nbpatch.analysis.values import UNKNOWN, Call, NewLiteral, Value, as_call, as_op
from nbpatch.model.errors import Refusal
from nbpatch.training.editor import Editor
from nbpatch.training.known.functions import only_reports
from nbpatch.training.loop import Track, Update
from nbpatch.training.placement import remove_call
from nbpatch.training.program import Program
from nbpatch.training.setting import Setting, absent, traced, unknown

CLIPS = ("clip_grad_norm_", "clip_grad_norm", "clip_grads_with_norm_")


@dataclass(eq=False)
class Site:
    """An update, with what is done to the gradients since the last backward pass."""

    track: Track
    update: Update
    backward: Call | None
    clips: list[Call] = field(default_factory=list)
    unscales: list[Call] = field(default_factory=list)


def limit(clip: Call) -> Value:
    is_models_own = clip.receiver and len(clip.arguments) == 1  # FSDP's model.clip_grad_norm_(x)
    return clip.argument_or("max_norm", 0 if is_models_own else 1, UNKNOWN)


class Clipping:
    def __init__(self, program: Program, tracks: list[Track]) -> None:
        self.program, self.tracks = program, tracks
        self.sites = [self._site(track, update) for track in tracks for update in track.sites]
        self.sites.sort(key=lambda site: site.update.call.time)
        serving = {clip for site in self.sites for clip in site.clips}
        self.wasted = [
            clip
            for clip in program.calls(*CLIPS)
            if clip not in serving
            and clip.moment.live
            and limit(clip).known != math.inf
            and any(track.during(clip.moment) for track in tracks)
        ]

    def _site(self, track: Track, update: Update) -> Site:
        def earlier(*names: str) -> list[Call]:
            return [
                call
                for call in self.program.calls(*names)
                if track.start.time < call.time < update.call.time
                and not _contradicts(call.moment, update.moment)
            ]

        passes = earlier("backward")
        backward = next((each for each in reversed(passes) if each.moment.live), None)
        previous = [each.call for each in track.sites if each.call in earlier(each.call.short_name)]
        since = max((call.time for call in (*passes[-1:], *previous)), default=math.inf)
        owns = self.program.library.optimizers_in
        unscales = [call for call in earlier("unscale_") if call.time > since]
        return Site(
            track,
            update,
            backward,
            [clip for clip in earlier(*CLIPS) if clip.time > since and self._covers(clip, track)],
            [call for call in unscales if track.optimizer in owns(call.argument("optimizer", 0))],
        )

    def _covers(self, clip: Call, track: Track) -> bool:
        """False for a clip of nothing, or of another optimizer's model."""
        if _is_spent(clip, track):
            return False
        module = _clipped_module(clip)
        clipped = module.root if module else None
        models = {each: each.optimizer.model for each in self.tracks}
        owners = [each for each, model in models.items() if model and model.root is clipped]
        return track in owners or not owners or not models[track]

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

    def _hidden(self, site: Site) -> Setting | None:
        """Code that may clip: it is out of sight and has the model, or scales by a norm itself."""
        start, end = site.backward.time if site.backward else math.inf, site.update.call.time
        handles = {model.root for model in site.track.optimizer.modules}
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
                reason = f"`{call.callee.text}` has the gradients, and is out of sight"
                return unknown(reason, call.place)
            if call.short_name in ("mul_", "div_") and call.args and _is_gradient(call.receiver):
                rescales.append((call.moment, call.args[0]))
        for moment, factor in rescales:
            steps = (
                getattr(part, "short_name", getattr(part, "name", "")) for part in sources(factor)
            )
            if moment.live and not {"norm", "vector_norm", "sqrt", "Pow"}.isdisjoint(steps):
                return unknown("the gradients are rescaled by hand", moment.place)
        return None

    def flaw(self, site: Site, clip: Call) -> str:
        """What is wrong with a clip's place, if anything."""
        track, update = site.track, site.update
        if len(track.loops(clip.moment)) > len(track.loops(update.moment)):
            return "clips each micro-batch, not their sum"
        window, own = track.window(update.moment), track.window(clip.moment)
        if window and not own and (window.size.number != 1 or update.scaler):
            return "clips each micro-batch, not their sum"
        if window and window.frame.kind == "with" and not _waits_for_sync(clip):
            return "clips each micro-batch, not their sum"
        if update.scaler and not any(call.time < clip.time for call in site.unscales):
            return "clips gradients that are still scaled"
        if track.pace([clip.moment]) == "irregular" and not own:
            return "clips on some steps only"
        if track.optimizer.has_part(_clipped_module(clip)):
            return "clips a part of the model, not all gradients together"
        return ""

    def flaws(self) -> dict[Call, str]:
        found = ((clip, self.flaw(site, clip)) for site in self.sites for clip in site.clips)
        return {clip: flaw for clip, flaw in found if flaw and limit(clip).known != math.inf}

    def change(self, new: NewLiteral, editor: Editor) -> None:
        if (setting := self.setting()).status == "unknown" and not setting.values:
            raise Refusal(
                "cannot tell whether the gradients are clipped.\n"
                f"{setting.place}: {setting.reason}."
                "\nBring that code into the notebook, or patch the file that holds it."
            )
        flawed = self.flaws()
        only_scaled = {clip for clip in flawed if self._unscale_before(clip, editor)}
        moving = [clip for clip in (*flawed, *self.wasted) if clip not in only_scaled]
        staying: dict[Site, list[Call]] = {}
        for site in self.sites:
            usable = (
                clip for clip in site.clips if clip not in moving and _will_run(clip, site, new)
            )
            staying[site] = [
                clip for clip in usable if not self.flaw(site, clip) or clip in only_scaled
            ]
        kept = list(dict.fromkeys(clip for clips in staying.values() for clip in clips))
        limits = [limit(clip) for clip in (*kept, *moving)]
        for clip in kept:
            if limit(clip).number != new.number:
                editor.set(limit(clip), new, limits)
        for clip in moving:
            _retire(clip, editor)
            why = flawed.get(clip, "has no effect where it is")
            editor.warnings.append(f"{clip.place}: this {why}, so the clip moves to the step.")
        lacking = [site for site in self.sites if not staying[site] and site.backward]
        for site in lacking:
            together = [each for each in lacking if _share_gradients(each, site)]
            if site is together[0]:
                _insert(together, new, limits, editor)
        for call in self.program.calls("clip_grad_value_") if lacking else ():
            if any(track.during(call.moment) for track in self.tracks):
                editor.warnings.append(f"{call.place}: this clips by value, and stays as it is.")

    def _unscale_before(self, clip: Call, editor: Editor) -> bool:
        """Mend in place a clip whose only fault is that nothing unscales first."""
        sites = [site for site in self.sites if clip in site.clips]
        for site in sites:
            same_block = clip.moment.path == site.update.moment.path
            is_whole = not site.track.optimizer.has_part(_clipped_module(clip))
            if site.unscales or not (same_block and is_whole and site.update.scaler):
                return False
        for site in sites:
            assert site.update.scaler
            editor.before(
                clip.moment, f"{site.update.scaler.text}.unscale_({site.update.optimizer.text})"
            )
        return True


def _clipped_module(clip: Call) -> Value | None:
    listed = as_call(clip.argument("parameters", 0))
    return listed.receiver if listed else None


def _is_spent(clip: Call, track: Track) -> bool:
    """`model.parameters()` is a generator: once the optimizer has read it, it is empty."""
    clipped, given = as_call(clip.argument("parameters", 0)), as_call(track.optimizer.parameters)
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


def _will_run(clip: Call, site: Site, new: NewLiteral) -> bool:
    """Whether the tests around a clip let it run, once its limit is the new one."""
    own = clip.moment.path[clip.moment.shared_depth(site.update.moment) :]
    for frame in own:
        outcome = (
            compute(frame.value, {limit(clip).root: new.number})
            if frame.kind == "branch"
            else UNKNOWN
        )
        holds = truth(frame.value) if outcome is UNKNOWN else bool(outcome)
        if frame.kind == "branch" and holds not in (None, frame.taken):
            return False
    return True


def _retire(clip: Call, editor: Editor) -> None:
    if isinstance(clip.moment.statement, ast.Expr) and clip.moment.statement.value is clip.node:
        remove_call(editor, clip.moment, clip.node)
    else:
        editor.replace(limit(clip), 'float("inf")')  # the norm that it returns is still used


def _share_gradients(first: Site, second: Site) -> bool:
    moments = first.update.moment, second.update.moment
    return first.backward is second.backward and moments[0].path == moments[1].path


def _insert(sites: list[Site], new: NewLiteral, old_limits: list[Value], editor: Editor) -> None:
    first = sites[0]
    family = first.track.optimizer.kind and first.track.optimizer.kind.family
    takes_closure = (
        first.update.call.arguments
        and not first.update.scaler
        and first.update.call.short_name == "step"
    )
    if family == "lbfgs" or takes_closure or first.track.optimizer.name.endswith("SparseAdam"):
        raise Refusal(
            "this optimizer's gradients cannot be clipped before its step.\n"
            f"{first.update.call.place}: "
            "it works them out in a closure, or they are sparse.\nLeave clipping out of the recipe."
        )
    moment = first.update.moment
    phrasing = editor.phrasing(moment)
    lines = [
        f"{site.update.scaler.text}.unscale_({site.update.optimizer.text})"
        for site in sites
        if site.update.scaler and not site.unscales
    ]
    accelerator = first.backward.receiver if first.backward and first.backward.args else None
    through = phrasing.name(accelerator) if accelerator and _is_accelerator(accelerator) else None
    owner = through or phrasing.module("torch.nn.utils")
    amount = _amount(new, old_limits, phrasing, editor)
    call = f"{owner}.clip_grad_norm_({_parameters(sites, phrasing)}, {amount})"
    window = first.track.window(moment)
    waits = through and window and window.frame.kind == "with"
    editor.require_imports(phrasing)
    editor.before(
        moment, "\n".join([*lines, f"if {through}.sync_gradients:\n    {call}" if waits else call])
    )


def _is_accelerator(value: Value) -> bool:
    made = as_call(value)
    return bool(made and made.short_name == "Accelerator")


def _amount(new: NewLiteral, old_limits: list[Value], phrasing: CodeWriter, editor: Editor) -> str:
    for old in old_limits:
        name = phrasing.name(old) if not counters(old) else None
        if name and (old.number == new.number or editor.try_set(old.root, new, old_limits)):
            return name
    return editor.constant(new, phrasing.moment) or new.text


def _parameters(sites: list[Site], phrasing: CodeWriter) -> str:
    models = [site.track.optimizer.model for site in sites]
    names = {model and phrasing.code(model) for model in models}
    if len(names) == 1 and None not in names and not sites[0].track.optimizer.added_groups:
        return f"{names.pop()}.parameters()"
    groups = " + ".join(
        dict.fromkeys(f"{site.update.optimizer.text}.param_groups" for site in sites)
    )
    return f'[p for group in {groups} for p in group["params"]]'
