"""The mend for a model that trains in evaluation mode."""

from __future__ import annotations

import ast

from nbpatch.faults.fragment import LOOPS, Fragment
from nbpatch.faults.modes import stuck_in_eval, switches_on
from nbpatch.faults.optimizer_steps import optimizer_steps
from nbpatch.mend.loops import name_at, step_around
from nbpatch.mend.options import Options
from nbpatch.mend.patch import Patch


def restore_train_mode(patch: Patch, at: Fragment, options: Options) -> None:
    if not optimizer_steps(patch.code):
        return _train_before_fit(patch, at)
    step = step_around(patch, at)
    if not (step.loops and step.models):
        patch.refuse(at, "the model that this loop trains is unresolved")
    loop = step.loops[-1]
    batches = Fragment.run_at(loop.moment)
    assert isinstance(batches.node, LOOPS)
    for model in step.models:
        stuck = stuck_in_eval(step, model, meant_too=True)
        if not stuck and any(call.time < step.backward.time for call in switches_on(step, model)):
            continue
        code = f"{name_at(patch, model, loop.moment, 'model')}.train()"
        if not stuck or stuck[1] is not loop:
            patch.insert("before", batches, code)
        elif stuck[0].time > step.backward.time:
            patch.insert("before", batches.beside(batches.node.body[0]), code)
        else:
            evaluation = stuck[0].moment.at_depth(stuck[0].moment.path.index(loop) + 1)
            if evaluation is stuck[0].moment:
                patch.refuse(Fragment.run_at(evaluation), "cannot tell where this evaluation ends")
            patch.insert("after", Fragment.run_at(evaluation), code)
    return None


def _train_before_fit(patch: Patch, switch: Fragment) -> None:
    """Lightning keeps the mode that the module has, from 2.2 on."""
    cls, method = switch.enclosing(ast.ClassDef), switch.function
    hooks = (
        [each for each in cls.walk() if getattr(each.node, "name", "") == "training_step"]
        if cls
        else []
    )
    if hooks and method and getattr(method.node, "name", "") != "__init__":
        first = next(
            each for each in hooks[0].walk() if each.parent == hooks[0] and each.statement == each
        )
        if method == hooks[0]:
            return patch.remove(switch) if switch.called_name == "eval" else None
        return (
            patch.insert("before", first, "self.train()") if first.text != "self.train()" else None
        )
    for run in patch.code.runs:
        start = Fragment.run_at(run.moment)
        code = "\n".join(f"{name_at(patch, m, run.moment, 'model')}.train()" for m in run.models)
        if not any(each.text == code and switch.place < each.place for each in start.block):
            patch.insert("before", start, code)
    return None
