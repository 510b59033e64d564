"""What `lr: auto` comes to without a run. In doubt, it keeps the notebook's rate."""

from __future__ import annotations

from nbpatch.analysis.codegen import spell
from nbpatch.model.settings import LR
from nbpatch.training.known.rates import LOWEST_FRESH_ADAM_RATE, USUAL_RATES
from nbpatch.training.loop.structure import takes_turns
from nbpatch.training.pretrained import is_built_from_scratch, kind_of_fine_tune
from nbpatch.training.run import Run

DESCRIBED = {"fresh": "", "fine-tune": " in fine-tuning", "LoRA": " with LoRA"}


def auto_rate(run: Run) -> tuple[float | None, str]:
    """The new peak rate, or None to keep the present one; and the reason."""
    found = run.setting(LR).value
    listed = found if isinstance(found, list) else [found]
    rate = max((each for each in listed if isinstance(each, int | float)), default=None)
    if rate is None:
        return _kept("the present rate is not known")
    if _is_swept(run):
        return _kept("the notebook tries several rates")
    if len(run.families) != 1:
        return _kept("the run has optimizers of several kinds")
    (family,) = run.families
    is_fresh = is_built_from_scratch(run.program, run.models, run.moment)
    kind = "fresh" if is_fresh else kind_of_fine_tune(run.program, run.pretrained, run.moment)
    if kind == "fine-tune" and not all(each.model for each in run.optimizers):
        kind = None  # the optimizer may hold only a new head
    usual = USUAL_RATES.get((family, kind)) if kind else None
    if kind and usual and rate > usual.implausible:
        name = run.optimizer_name.rpartition(".")[2]
        why = f"{spell(rate)} is implausible for {name}{DESCRIBED[kind]}"
        return usual.usual, f"auto: {why}; {spell(usual.usual)} is {usual.source}"
    if family != "adam" or rate >= LOWEST_FRESH_ADAM_RATE:
        return _kept("nothing in the code shows it to be wrong")
    if not is_fresh:
        weights = run.pretrained
        loaded = f"`{weights.callee.text}` loads saved weights" if weights else ""
        return _kept(loaded or "nothing shows that the model starts from scratch")
    if run.loop and takes_turns(run.loop):
        return _kept("optimizers that take turns depend on the balance of their rates")
    return LOWEST_FRESH_ADAM_RATE, "auto: the Adam family, training from scratch"


def _kept(why: str) -> tuple[None, str]:
    return None, f"auto: left as it is; {why}. `nbpatch tune` measures the best rate"


def _is_swept(run: Run) -> bool:
    """Whether the call that makes an optimizer is run again with another rate."""
    everyone = run.program.library.optimizers.values()
    for mine in run.optimizers:
        twins = (each for each in everyone if each.root.node is mine.root.node)
        if len({tuple(rate.number for rate in each.option(LR)) for each in twins}) > 1:
            return True
    rates = {value.node: value.number for value in run.setting(LR).values}
    given = (each for call in run.program.trace.calls for each in call.keywords.values())
    return any(
        each.node in rates.keys() - {None} and each.number != rates[each.node] for each in given
    )
