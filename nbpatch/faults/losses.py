"""The calls of torch's loss functions, with their prediction and their target."""

from __future__ import annotations

from nbpatch.analysis.numeric import sources
from nbpatch.analysis.values import Call, Instance, Value, as_call
from nbpatch.faults.code import function_of
from nbpatch.faults.flow import Flow, canonical
from nbpatch.faults.fragment import Fragment
from nbpatch.model.frozen import frozen
from nbpatch.training.run import Run

# What each loss expects, by the canonical name of its function and of its class.
EXPECTS = {
    **dict.fromkeys(("crossentropy", "crossentropyloss"), "class logits"),
    **dict.fromkeys(("binarycrossentropywithlogits", "bcewithlogitsloss"), "binary logits"),
    **dict.fromkeys(("binarycrossentropy", "bceloss"), "probabilities"),
    "nllloss": "log-probabilities",
    **dict.fromkeys(("mseloss", "l1loss", "smoothl1loss", "huberloss"), "values"),
}


@frozen
class LossCall:
    """`name` is as torch spells it, and `made` is the construction of a loss that is a module."""

    name: str
    call: Call
    made: Call | None = None

    @property
    def expects(self) -> str:
        return EXPECTS[canonical(self.name)]

    @property
    def prediction(self) -> Value | None:
        return self.call.argument("input", 0)

    @property
    def target(self) -> Value | None:
        return self.call.argument("target", 1)

    @property
    def fragment(self) -> Fragment | None:
        return Fragment.of(self.call)


def as_loss(value: Value) -> LossCall | None:
    if not isinstance(value, Call):
        return None
    module = value.receiver if value.short_name == "forward" and value.receiver else value.callee
    makers = [value] if value.name else [as_call(each) for each in module.alternatives]
    names = {each.short_name if each and each.name.startswith("torch.") else "" for each in makers}
    name = names.pop()
    if names or canonical(name) not in EXPECTS or (value.name and name[0].isupper()):
        return None
    return LossCall(name, value, None if value.name else makers[0])


def trained_losses(flow: Flow, run: Run) -> list[LossCall]:
    """The losses that a run backpropagates. A trainer's model may work out its own."""
    results: list[Value] = [*run.loop.losses] if run.loop else []
    if not run.loop:
        during = run.program.within(run.moment)
        results += (call for call in during if call.moment.live and as_loss(call))
    if not results:
        own = (model.root for model in run.models if function_of(model))
        results = [flow.output(model) for model in own if isinstance(model, Instance)]
    parts = (part for each in results for part in sources(each, lambda root: bool(as_loss(root))))
    return list(dict.fromkeys(filter(None, map(as_loss, parts))))
