"""The LoRA adapter of a run's model, under PEFT or Unsloth."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from nbpatch.analysis.numeric import sources
from nbpatch.analysis.values import Call, Value, as_call
from nbpatch.model import settings
from nbpatch.training.program import Program
from nbpatch.training.setting import Setting, absent, traced, unknown

# The calls that put an adapter into the model that they are given, or are a method of.
APPLIERS = (
    *("get_peft_model", "add_adapter", "inject_adapter_in_model", "PeftModel", "LoraModel"),
    *("PeftModelForCausalLM", "PeftModelForSequenceClassification", "PeftModelForSeq2SeqLM"),
)
_OTHER_METHODS = ("IA3Config", "PromptTuningConfig", "PrefixTuningConfig", "PromptEncoderConfig")


class Argument(NamedTuple):
    keyword: str
    peft_default: object
    unsloth_default: object


_UNSLOTH_TARGETS = ("q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj")
ARGUMENTS = {
    settings.LORA_RANK: Argument("r", 8, 16),
    settings.LORA_TARGETS: Argument("target_modules", None, _UNSLOTH_TARGETS),
    settings.LORA_ALPHA: Argument("lora_alpha", 8, 16),
    settings.LORA_DROPOUT: Argument("lora_dropout", 0.0, 0.0),
}


def adapter_setting(name: str, program: Program, trained: Sequence[Value], until: int) -> Setting:
    """`trained` are the run's models, and its trainer if it has one."""
    applied = list(_applied(program, trained, until))
    if not applied:
        return absent("the run has no LoRA adapter")
    applier, config = applied[-1]
    keyword, peft_default, unsloth_default = ARGUMENTS[name]
    made = as_call(config)
    if applier.package == "unsloth":
        # Its language models take these in order after the model; its others choose the targets.
        is_language = "Language" in applier.name or "Llama" in applier.name
        position = list(ARGUMENTS).index(name) + 1 if is_language or keyword == "r" else None
        default = unsloth_default if is_language or name != settings.LORA_TARGETS else None
        value = applier.argument_or(keyword, position, default)
    elif made and made.short_name == "LoraConfig":
        assigned = made.store.get(keyword, applier.time)
        value = assigned or made.argument_or(keyword, None, peft_default)
    elif made and made.short_name in _OTHER_METHODS:
        return absent("the run's adapter is no LoRA", made.place)
    else:
        return unknown("the adapter is loaded, or its config cannot be traced", applier.place)
    if name == settings.LORA_TARGETS and value.known is None:
        return unknown("the library chooses them for the model", applier.place, [value])
    return traced([value])


def _applied(
    program: Program, trained: Sequence[Value], until: int
) -> Iterator[tuple[Call, Value | None]]:
    """Each call that gives the run's model an adapter, with the config that it is given."""
    calls = [
        call
        for call in program.trace.calls
        if call.short_name in APPLIERS
        or ((given := call.keywords.get("peft_config")) and given.known is not None)
        or (call.package == "peft" and call.short_name == "from_pretrained" and call.args[1:])
    ]
    parts = {part for each in trained for part in sources(each)} if calls else set()
    made = {as_call(part) for part in parts}
    for call in calls:
        is_method = call.short_name == "add_adapter"
        model = call.receiver if is_method else call.argument("model", 0)
        # These calls change the model in place, so their result need not be what is trained.
        is_mine = call in made or (model and not parts.isdisjoint(model.alternatives))
        if is_mine and call.moment.live and call.time <= until:
            named = (call.keywords.get(key) for key in ("peft_config", "adapter_config", "config"))
            listed = (each for each in call.args if "Config" in getattr(as_call(each), "name", ""))
            yield call, next(filter(None, (*named, *listed)), None)
