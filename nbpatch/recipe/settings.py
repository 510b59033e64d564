"""What `set` takes."""

from __future__ import annotations

import re
from dataclasses import replace

from nbpatch.model.settings import (
    BETAS,
    LENGTH_SETTINGS,
    LORA_TARGETS,
    SETTINGS,
    TOTAL_STEPS,
    TOTAL_TOKENS,
)
from nbpatch.recipe.model import Auto, Bound, Names, Number, Percent, SettingValue
from nbpatch.recipe.nodes import Node
from nbpatch.recipe.scope import Argument, ParameterValues
from nbpatch.recipe.shapes import (
    NUMBER,
    TEXT,
    Shape,
    about,
    one_or_more,
    table,
)
from nbpatch.recipe.values import Code, ValueType

SETTING_TYPES = {
    name: ValueType(**vars(kind.accepts)) for name, kind in SETTINGS.items() if kind.accepts
}
BOUND = table(
    {
        "at_least": NUMBER,
        "at_most": NUMBER,
        "otherwise": about("The value for a run that is out of bounds.", NUMBER),
    },
    minProperties=1,
)


def _shape(name: str) -> Shape:
    if name == LORA_TARGETS:
        return one_or_more(TEXT)
    if name == BETAS:
        return {"type": ["array", "string"], "items": NUMBER, "minItems": 2, "maxItems": 2}
    return {"anyOf": [NUMBER, BOUND]} if _takes_bound(name) else SETTING_TYPES[name].shape


def _takes_bound(name: str) -> bool:
    """A length describes the run to a schedule, so there is nothing to hold it to."""
    return SETTING_TYPES[name].is_numeric and name not in LENGTH_SETTINGS


SET = table(
    {name: about(SETTINGS[name].help, _shape(name)) for name in SETTING_TYPES}, minProperties=1
)


def read_settings(body: Node, scope: ParameterValues) -> dict[str, SettingValue]:
    entries = body.fields(SET, "setting")
    if not entries:
        raise body.error("`set` needs at least one setting, as in `set: {lr: 3e-4}`.")
    settings = {name: _setting(name, node, scope) for name, node in entries.items()}
    lengths = [
        scope.argument(entries[name], name)
        for name in (TOTAL_STEPS, TOTAL_TOKENS)
        if isinstance(settings.get(name), Number)
    ]
    if len(lengths) == 2 and all(length.text for length in lengths):
        raise lengths[1].error("total_steps and total_tokens both give the length. Keep one.")
    return settings


def _setting(name: str, node: Node, scope: ParameterValues) -> SettingValue:
    if name == BETAS:
        return _pair(name, node, scope)
    if name == LORA_TARGETS:
        return _targets(name, node, scope)
    if isinstance(node.content, dict):
        return _bound(name, node, scope)
    value = scope.value(node, name, SETTING_TYPES[name])
    assert not isinstance(value, Code | bool)
    return value


def _targets(name: str, node: Node, scope: ParameterValues) -> Names | str:
    """Modules' names; or, as PEFT takes them too, `all-linear` or a regular expression."""
    parts = [scope.argument(item, name) for item in node.one_or_more()]
    text = ",".join("x" if part.text is None else part.text for part in parts).strip()
    words = re.findall(r"[^\s,'\"\[\]]+", text)
    if words and all(re.fullmatch(r"[\w.]+", word) for word in words):
        return Names(tuple(words))
    if not words or parts[1:]:
        raise parts[0].error("expected names such as q_proj,v_proj, or all-linear.")
    return text


def _pair(name: str, node: Node, scope: ParameterValues) -> tuple[Number, ...]:
    parts = [scope.argument(item, name) for item in node.one_or_more()]
    if len(parts) == 1:
        whole = parts[0]
        words = [None, None] if whole.text is None else whole.text.strip("()[] ").split(",")
        parts = [Argument(word, whole.error) for word in words]
    if len(parts) != 2:
        raise parts[0].error("expected two numbers, such as [0.9, 0.95].")
    return tuple(_number(part, name) for part in parts)


def _bound(name: str, node: Node, scope: ParameterValues) -> Bound:
    if not _takes_bound(name):
        raise node.error(f"{name} takes a value, not a bound.")
    entries = node.fields(BOUND)
    given = {key: scope.argument(entry, name) for key, entry in entries.items()}
    low, high = (
        _number(given[key], name) if key in given else None for key in ("at_least", "at_most")
    )
    if "otherwise" in given:
        otherwise = given["otherwise"].parse(SETTING_TYPES[name])
        assert isinstance(otherwise, Number | Auto | Percent)
    elif (low is None) == (high is None):
        raise node.error("a bound needs `at_least` or `at_most`; with both, also `otherwise`.")
    else:
        otherwise = low or high or Auto()
    if low is None and high is None:
        raise node.error("a bound needs `at_least` or `at_most`.")
    ordered = [number.value for number in (low, otherwise, high) if isinstance(number, Number)]
    if ordered != sorted(ordered) and all(argument.text for argument in given.values()):
        raise given["otherwise"].error("the value to set lies outside the bound that it serves.")
    return Bound(low, high, otherwise)


def _number(argument: Argument, name: str) -> Number:
    number = argument.parse(replace(SETTING_TYPES[name], takes_auto=False, takes_share=False))
    assert isinstance(number, Number)
    return number
