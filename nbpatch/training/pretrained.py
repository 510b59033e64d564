"""Whether a model starts from scratch or from trained weights."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator

from nbpatch.analysis.moments import Frame, Moment
from nbpatch.analysis.numeric import sources
from nbpatch.analysis.operators import truth
from nbpatch.analysis.values import Call, Instance, Op, Table, Value
from nbpatch.training.known.rates import RunKind
from nbpatch.training.program import Program

NOT_WEIGHTS = ("Tokenizer", "Processor", "Config", "Extractor", "Scheduler")
LOADS = re.compile(r"load_(state_dict|file|model)|load\w*(weights|checkpoint|pretrained)\w*")
WEIGHTS = ("weight", "bias", "data")
FROM_DATA = ("tensor", "as_tensor", "from_numpy", "load")
FROM_A_HUB = ("transformers.", "timm.", "torchvision.", "torch.hub.", "unsloth.", "trl.")
NOT_LAYERS = ("Loss", "Accuracy", "Score", "Metric", "Loader", "Dataset", "Trainer")
ADAPTERS = ("LoraConfig", "get_peft_model")
GIVES_PLAIN_DATA = (
    "hasattr",
    "isinstance",
    "callable",
    "bool",
    "int",
    "float",
    "str",
    "len",
    "sum",
)
MAKES_NO_WEIGHTS = ("torch.", "math.", "numpy.", "copy.", "collections.", "einops.")


def weights_loaded(program: Program, models: Iterable[Value], start: Moment) -> Call | None:
    """The call that loads trained weights into one of the models, before training starts."""
    parts = {part for model in models for part in sources(model)}
    for call in program.calls("load_state_dict"):
        # A branch that also makes the model is no test for a checkpoint to resume from.
        made = call.receiver and call.receiver.root.moment
        tests = (frame for frame in call.moment.path if frame.kind == "branch")
        always = call.moment.live and all(made and frame in made.path for frame in tests)
        is_mine = call.receiver and parts.intersection(sources(call.receiver, _is_object))
        if always and is_mine and call.time < start.time:
            return call
    loads = (part for part in parts if isinstance(part, Call) and _loads_weights(part))
    return min(loads, key=lambda call: call.time, default=None)


def is_built_from_scratch(program: Program, models: Iterable[Value], start: Moment) -> bool:
    """Whether every layer is seen to be made anew, and nothing is seen to be loaded into them."""
    models = list(models)
    if not models or weights_loaded(program, models, start):
        return False
    for moment in _possible_loads(program, start):
        # Behind a test, it resumes the run itself.
        tests = (frame for frame in moment.path if frame.kind == "branch")
        if moment.live and not any(_may_skip(frame) for frame in tests):
            return False
    layered = (call.package for call in program.trace.calls if ".nn." in call.name)
    makers = (*MAKES_NO_WEIGHTS, *(f"{package}." for package in set(layered)))
    return all(_is_new(root, makers, set()) for model in models for root in model.alternatives)


def _may_skip(branch: Frame) -> bool:
    """A check that raises, such as one of shapes, passes over nothing."""
    body = getattr(branch.moment.statement, "body", [None])
    return truth(branch.value) is None and (branch.taken or not isinstance(body[-1], ast.Raise))


def _possible_loads(program: Program, start: Moment) -> Iterator[Moment]:
    """Calls that say that they load, and weights that are overwritten with data."""
    for call in program.between(0, start.time):
        is_copy = call.short_name == "copy_" and any(map(_is_read_in, call.args))
        if is_copy or LOADS.fullmatch(call.short_name):
            yield call.moment
    for write in program.trace.writes:
        if write.key in WEIGHTS and write.moment.time < start.time and _is_read_in(write.value):
            yield write.moment


def _is_read_in(value: Value) -> bool:
    """Whether it is made of something other than random numbers, constants and other weights."""
    calls = (part for part in sources(value) if isinstance(part, Call) and not part.receiver)
    return any(
        call.short_name in FROM_DATA or not call.name.startswith(("torch.", "math."))
        for call in calls
        if call.name and call.name not in GIVES_PLAIN_DATA
    )


def _is_new(root: Value, makers: tuple[str, ...], seen: set[Value]) -> bool:
    """`makers` are the packages whose layers come untrained."""
    if root in seen:
        return True
    seen.add(root)
    if isinstance(root, Instance):
        if root.base and not root.base.short_name.endswith(("Module", "Sequential")):
            return _is_new(root.base, makers, seen)
        held = (part for each in root.store.current.values() for part in each.alternatives)
        return all(_is_new(part, makers, seen) for part in held if _may_be_layer(part))
    if isinstance(root, Table):
        held = (part for each in root.values() for part in each.alternatives)
        return all(_is_new(part, makers, seen) for part in held if _may_be_layer(part))
    if not isinstance(root, Call) or _loads_weights(root) or root.name == "torch.load":
        return False
    if root.name == "torch.hub.load":
        return True  # and told to load no weights
    if root.name.startswith("transformers."):
        return root.short_name == "from_config" or root.short_name[:1].isupper()
    if root.name.startswith(("torchvision.models.", "timm.")):
        flags = (root.keywords.get(name) for name in ("pretrained", "weights"))
        return not root.open and all(flag.known in (None, False) for flag in flags if flag)
    given = (part for each in root.arguments for part in each.alternatives if _may_be_layer(part))
    is_plain = (root.name.startswith(makers) and "load" not in root.short_name) or bool(
        root.receiver
    )
    return is_plain and all(_is_new(part, makers, seen) for part in given)


def _may_be_layer(root: Value) -> bool:
    if isinstance(root, Call):
        is_plain = root.receiver or root.name in GIVES_PLAIN_DATA
        return not (is_plain or root.short_name.endswith(NOT_WEIGHTS + NOT_LAYERS))
    return isinstance(root, Table) or (isinstance(root, Instance) and bool(root.base))


def kind_of_fine_tune(program: Program, weights: Call | None, start: Moment) -> RunKind | None:
    """None where only a part may train, such as a new head, which takes a far higher rate."""
    if any(call.moment.live and call.time < start.time for call in program.calls(*ADAPTERS)):
        return "LoRA" if program.calls("LoraConfig") or weights else None
    freezes = program.calls("requires_grad_", "freeze") or any(
        write.key == "requires_grad" for write in program.trace.writes
    )
    is_published = weights and weights.name.startswith(FROM_A_HUB)
    return "fine-tune" if is_published and not freezes else None


def _is_object(root: Value) -> bool:
    return not isinstance(root, Op)


def _loads_weights(call: Call) -> bool:
    if (
        call.short_name in ("from_pretrained", "load_from_checkpoint")
        or call.name == "torch.hub.load"
    ):
        flags = filter(None, (call.keywords.get(name) for name in ("pretrained", "weights")))
        is_off = any(flag.known in (None, False) for flag in flags)
        return not (is_off or any(word in call.callee.text for word in NOT_WEIGHTS))
    flag = call.keywords.get("pretrained") or call.keywords.get("weights")
    flag = flag or next((each for each in call.args[:2] if each.known is True), None)
    is_model = (
        call.name.startswith(("torchvision.models.", "timm.")) or "pretrained" in call.keywords
    )
    return bool(is_model and flag and flag.known not in (None, False))
