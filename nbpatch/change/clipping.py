"""Setting the gradient clip of a hand-written loop, and moving one that is misplaced."""

from __future__ import annotations

import ast

from nbpatch.analysis.codegen import CodeWriter
from nbpatch.analysis.moments import Moment
from nbpatch.analysis.numeric import compute, counters
from nbpatch.analysis.operators import truth
from nbpatch.analysis.values import UNKNOWN, Call, Holder, NewLiteral, Value, as_call
from nbpatch.change.editor import Editor
from nbpatch.change.naming import nearest_name
from nbpatch.change.placement import remove_call
from nbpatch.edit.edits import Move
from nbpatch.model.errors import Refusal
from nbpatch.training.loop.clipping import Clipping, GuardedStep, clipped_module, limit


def set_clipping(clipping: Clipping, new: NewLiteral, editor: Editor) -> None:
    if (setting := clipping.setting()).status == "unknown" and not setting.values:
        raise Refusal(
            "cannot tell whether the gradients are clipped",
            setting.place,
            setting.reason,
            "Bring that code into the notebook, or patch the file that holds it.",
        )
    if not any(site.backward for site in clipping.sites if site.update.moment.live):
        _check_clippable(clipping.sites[0])
        raise Refusal(
            "cannot clip between the backward pass and the step",
            clipping.sites[0].update.call.place,
            "the step comes first, and uses the gradients of earlier turns",
            "Move it below the backward pass, and try again.",
        )
    flawed = clipping.flaws()
    only_scaled = {clip for clip in flawed if _unscale_before(clipping, clip, editor)}
    moving = [clip for clip in (*flawed, *clipping.wasted) if clip not in only_scaled]
    staying: dict[GuardedStep, list[Call]] = {}
    for site in clipping.sites:
        usable = (clip for clip in site.clips if clip not in moving and _will_run(clip, site, new))
        staying[site] = [
            clip for clip in usable if not clipping.flaw(site, clip) or clip in only_scaled
        ]
    kept = list(dict.fromkeys(clip for clips in staying.values() for clip in clips))
    limits = [limit(clip) for clip in (*kept, *moving)]
    for clip in kept:
        if limit(clip).number != new.number:
            editor.set(limit(clip), new, limits)
    lacking = [site for site in clipping.sites if not staying[site] and site.backward]
    reasons = {flawed.get(clip, "has no effect where it is"): clip for clip in moving}
    for why, clip in reasons.items():
        editor.warn(clip.place, f"this {why}, so the clip moves to the step.")
    if len(lacking) == len(moving) == 1 and _is_only_misplaced(clipping, moving[0], lacking[0]):
        at, step = moving[0].moment, lacking[0].update.moment
        editor.add(at, Move(at.span, step.span, "before"))
        return
    for clip in moving:
        _retire(clip, moving, editor)
    for site in lacking:
        together = [each for each in lacking if _share_gradients(each, site)]
        if site is together[0]:
            _insert(together, new, limits, editor)
    for call in clipping.program.calls("backward") if lacking else ():
        if _is_other_arm(call, lacking):
            advice = "With fp16, clip by accelerator.clip_grad_norm_, which unscales first."
            editor.warn(call.place, f"the new clip does not know of this arm. {advice}")
    for call in clipping.program.calls("clip_grad_value_") if lacking else ():
        if any(use.during(call.moment) for use in clipping.uses):
            editor.warn(call.place, "this clips by value, and stays as it is.")


def _is_other_arm(backward: Call, sites: list[GuardedStep]) -> bool:
    """Whether it goes through accelerate, where the pass that a new clip follows does not."""
    plain = (site.backward for site in sites if site.backward and not site.backward.args)
    # An accelerator that is made in another dead arm is an undefined name here.
    is_undefined = backward.args and backward.name and backward.package != "torch"
    is_accelerated = is_undefined or (backward.receiver and _is_accelerator(backward.receiver))
    return bool(is_accelerated) and any(each.moment.excludes(backward.moment) for each in plain)


def _unscale_before(clipping: Clipping, clip: Call, editor: Editor) -> bool:
    """Mend in place a clip whose only fault is that nothing unscales first."""
    sites = [site for site in clipping.sites if clip in site.clips]
    for site in sites:
        same_block = clip.moment.path == site.update.moment.path
        is_whole = not site.use.optimizer.has_part(clipped_module(clip))
        if site.unscales or not (same_block and is_whole and site.update.scaler):
            return False
    for site in sites:
        assert site.update.scaler
        editor.before(
            clip.moment, f"{site.update.scaler.text}.unscale_({site.update.optimizer.text})"
        )
    editor.warn(clip.place, "this clipped gradients that were still scaled, so unscale_ is added.")
    return True


def _will_run(clip: Call, site: GuardedStep, new: NewLiteral) -> bool:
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


def _is_only_misplaced(clipping: Clipping, clip: Call, site: GuardedStep) -> bool:
    """Whether the author's own statement, with its comment, is right once it is at the step."""
    model, module, step = site.use.optimizer.model, clipped_module(clip), site.update
    listed = as_call(clip.argument("parameters", 0))
    is_whole = model and module and model.root is module.root
    return bool(
        is_whole
        and listed
        and listed.moment is clip.moment
        and _stands_alone(clip)
        and clip in clipping.wasted
        and clip.moment.path == step.moment.path
        and not (step.scaler or site.use.window(step.moment))
    )


def _stands_alone(clip: Call) -> bool:
    statement = clip.moment.statement
    return isinstance(statement, ast.Expr) and statement.value is clip.node


def _retire(clip: Call, going: list[Call], editor: Editor) -> None:
    if _stands_alone(clip):
        remove_call(editor, clip.moment, clip.node, filter(_stands_alone, going))
    else:
        editor.replace(limit(clip), 'float("inf")')  # the norm that it returns is still used


def _share_gradients(first: GuardedStep, second: GuardedStep) -> bool:
    """Models with a backward pass each are clipped apart, so that neither holds the other back."""
    one, other = _anchor(first), _anchor(second)
    models = {
        each.use.optimizer.model and each.use.optimizer.model.root for each in (first, second)
    }
    are_apart = len(models) == 2 and all(isinstance(each, Holder) for each in models)
    is_joint = first.losses < 2 or not are_apart or one.statement is other.statement
    return is_joint and first.backward is second.backward and one.path == other.path


def _anchor(site: GuardedStep) -> Moment:
    """The step, or the whole `for optimizer in optimizers:` that follows the backward pass."""
    step = site.update.moment
    frames = step.path[step.shared_depth(site.backward.moment) :] if site.backward else ()
    return frames[0].moment if frames and all(each.kind == "turn" for each in frames) else step


def _optimizer_name(site: GuardedStep, at: Moment) -> str:
    stepped = site.update.optimizer
    return stepped.text if at is site.update.moment else nearest_name(stepped.root, at) or ""


def _check_clippable(site: GuardedStep) -> None:
    family = site.use.optimizer.kind and site.use.optimizer.kind.family
    takes_closure = (
        site.update.call.arguments
        and not site.update.scaler
        and site.update.call.short_name == "step"
    )
    if family == "lbfgs" or takes_closure or site.use.optimizer.name.endswith("SparseAdam"):
        raise Refusal(
            "this optimizer's gradients cannot be clipped before its step",
            site.update.call.place,
            "it works them out in a closure, or they are sparse",
            "Leave clipping out of the recipe.",
        )


def _insert(
    sites: list[GuardedStep], new: NewLiteral, old_limits: list[Value], editor: Editor
) -> None:
    first = sites[0]
    _check_clippable(first)
    moment = _anchor(first)
    if not all(_optimizer_name(site, moment) for site in sites):
        why = "one of the optimizers has no name before this loop"
        raise Refusal("cannot clip", moment.place, why, "Keep it in a variable, and try again.")
    writer = editor.writer(moment)
    lines = [
        f"{site.update.scaler.text}.unscale_({_optimizer_name(site, moment)})"
        for site in sites
        if site.update.scaler and not site.unscales
    ]
    accelerator = first.backward.receiver if first.backward and first.backward.args else None
    through = writer.name(accelerator) if accelerator and _is_accelerator(accelerator) else None
    owner = through or writer.module("torch.nn.utils")
    amount = _amount(new, old_limits, writer, editor)
    call = f"{owner}.clip_grad_norm_({_parameters(sites, writer)}, {amount})"
    window = first.use.window(moment)
    waits = through and window and window.frame.kind == "with"
    editor.require_imports(writer)
    code = "\n".join([*lines, f"if {through}.sync_gradients:\n    {call}" if waits else call])
    block, passed = moment.unit.block(moment.statement), first.backward and first.backward.moment
    if passed and [passed.statement] == block[: block.index(moment.statement)][-1:]:
        editor.after(passed, code)  # in its paragraph, and not on top of the step's comment
    else:
        editor.before(moment, code)


def _is_accelerator(value: Value) -> bool:
    made = as_call(value)
    return bool(made and made.short_name == "Accelerator")


def _amount(new: NewLiteral, old_limits: list[Value], writer: CodeWriter, editor: Editor) -> str:
    for old in old_limits:
        name = writer.name(old) if not counters(old) else None
        if name and (old.number == new.number or editor.try_set(old.root, new, old_limits)):
            return name
    return editor.constant(new, writer.moment) or new.text


def _parameters(sites: list[GuardedStep], writer: CodeWriter) -> str:
    models = [site.use.optimizer.model for site in sites]
    names = {
        model and (nearest_name(model, writer.moment) or writer.code(model)) for model in models
    }
    if len(names) == 1 and None not in names and not sites[0].leaves_out:
        return f"{names.pop()}.parameters()"
    if len(sites) == 1 and (own := _as_the_optimizer_has_them(sites[0], writer.moment)):
        return own
    groups = " + ".join(
        dict.fromkeys(f"{_optimizer_name(site, writer.moment)}.param_groups" for site in sites)
    )
    return f'[p for group in {groups} for p in group["params"]]'


def _as_the_optimizer_has_them(site: GuardedStep, at: Moment) -> str | None:
    """The optimizer's own argument, such as `[patch]`, if it lists the same tensors here."""
    optimizer = site.use.optimizer
    given = optimizer.parameters
    if not (given and given.moment and given.node) or optimizer.added_groups:
        return None
    if any(optimizer.groups) or not _is_plain_listing(given.node):
        return None
    made = given.moment
    for name in (node.id for node in ast.walk(given.node) if isinstance(node, ast.Name)):
        then, now = (each.scope.lookup(name, each.time) for each in (made, at))
        if (then and then.root) is not (now and now.root):
            return None
    return given.text


def _is_plain_listing(node: ast.AST) -> bool:
    match node:
        case ast.List(elts):
            return all(isinstance(each, ast.Name | ast.Attribute) for each in elts)
        case ast.BinOp(left, ast.Add(), right):
            return _is_plain_listing(left) and _is_plain_listing(right)
        case ast.Call(ast.Name("list"), [inner]):
            return _is_plain_listing(inner)
        case ast.Call(ast.Attribute(ast.Name() | ast.Attribute(), "parameters"), [], []):
            return True
    return False
