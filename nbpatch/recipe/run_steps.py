"""What the steps that reshape a run take: `option`, `group`, `autocast` and their like."""

from __future__ import annotations

from nbpatch.model.wording import quoted
from nbpatch.recipe.insertion import read_import
from nbpatch.recipe.model import (
    AccumulateStep,
    Auto,
    AutocastStep,
    CheckpointStep,
    GroupStep,
    Number,
    OptionStep,
    RefuseStep,
    SeedStep,
    Step,
)
from nbpatch.recipe.nodes import Node
from nbpatch.recipe.scope import ParameterValues
from nbpatch.recipe.settings import SETTING_TYPES
from nbpatch.recipe.shapes import (
    FLAG,
    NUMBER,
    SCALAR,
    TEXT,
    about,
    by_name,
    one_or_more,
    table,
)
from nbpatch.recipe.template import substitute
from nbpatch.recipe.values import ValueType, parse_expression

PRECISION = ValueType("str", choices=("bf16", "fp16"))
MEMBERS = ValueType("str", choices=("vectors", "head"))
OPTION = table(
    {
        **dict.fromkeys(("set", "start", "avoids"), by_name()),
        **dict.fromkeys(("imports", "needs", "logs"), one_or_more()),
        "callback": TEXT,
        "beside": about("A callback of that class with this argument is another one."),
        "patience": about("Evaluations that have to fit into the run, to stop it early.", NUMBER),
        "once": FLAG,
    },
    description="A framework's own arguments and callbacks, as Python.",
    anyOf=[{"required": [key]} for key in ("set", "start", "callback")],
)
_UNLESS_SEEDED = table({"otherwise": NUMBER}, "otherwise")
SEED = {"anyOf": [NUMBER, _UNLESS_SEEDED]}
CHECKPOINT = table({"path": TEXT, "every": NUMBER}, "path", "every")
GROUP = table(
    {"of": MEMBERS.shape, "module": SCALAR, "lr": NUMBER, "weight_decay": NUMBER},
    "of",
    description="An option of their own for some of the optimizer's parameters.",
)


def read_refuse(body: Node, scope: ParameterValues, recipe: str) -> Step:
    if not body.text().strip():
        raise body.error("`refuse` needs the words to say.")
    return RefuseStep(recipe=recipe, words=(scope.argument(body, "refuse").text or "").strip())


def read_option(body: Node, scope: ParameterValues, recipe: str) -> Step:
    entries = body.fields(OPTION)
    if not entries.keys() & {"set", "start", "callback"}:
        raise body.error("`option` needs `set`, `start` or `callback`.")

    def keywords(key: str) -> dict[str, str]:
        given = entries.mapping(key)
        for name, node in given.items():
            if not name.isidentifier():
                raise node.key_error(f"{quoted(name)} is not the name of an argument.")
        return {name: _expression(node, scope) for name, node in given.items()}

    def texts(key: str) -> tuple[str, ...]:
        return tuple(scope.argument(node, key).text or "" for node in entries.listed(key))

    callback = _expression(entries["callback"], scope) if "callback" in entries else ""
    if callback and not (callback.partition("(")[0].isidentifier() and callback.endswith(")")):
        raise entries["callback"].error("a callback is a class and its arguments: `Name(a=1)`.")
    counts = (
        scope.value(n, "patience", ValueType("int", min=1)) for n in entries.listed("patience")
    )
    patience = (each.value for each in counts if isinstance(each, Number))
    return OptionStep(
        recipe=recipe,
        options=keywords("set"),
        start=keywords("start"),
        callback=callback,
        imports=tuple(map(read_import, entries.listed("imports"))),
        beside=entries.text("beside"),
        patience=int(next(patience, 0)),
        needs=texts("needs"),
        logs=texts("logs"),
        once="once" in entries and bool(scope.value(entries["once"], "once", ValueType("bool"))),
        avoids={name: node.text() for name, node in entries.mapping("avoids").items()},
    )


def _expression(node: Node, scope: ParameterValues) -> str:
    code = scope.code(node, roles=("trainer",))
    try:
        parse_expression(substitute(code, lambda role: role.name if role.is_code else None))
    except ValueError as error:
        raise node.error(str(error)) from None
    return code


def read_group(body: Node, scope: ParameterValues, recipe: str) -> Step:
    entries = body.fields(GROUP)
    members = str(scope.value(entries["of"], "of", MEMBERS))
    option = "lr" if members == "head" else "weight_decay"
    if entries.keys() - {"of", "module" if members == "head" else "of"} != {option}:
        raise body.error(f"a group of {members} takes `{option}`, and no other option.")
    value = scope.value(entries[option], option, SETTING_TYPES[option])
    assert isinstance(value, Number | Auto)
    module = scope.argument(entries["module"], "module").text if "module" in entries else ""
    return GroupStep(
        recipe=recipe,
        members=members,
        option=option,
        value=value,
        module="" if module == "auto" else module or "",
    )


def read_autocast(body: Node, scope: ParameterValues, recipe: str) -> Step:
    return AutocastStep(recipe=recipe, precision=str(scope.value(body, "autocast", PRECISION)))


def read_accumulate(body: Node, scope: ParameterValues, recipe: str) -> Step:
    batches = scope.value(body, "accumulate", SETTING_TYPES["accumulation"])
    assert isinstance(batches, Number)
    return AccumulateStep(recipe=recipe, batches=batches)


def read_seed(body: Node, scope: ParameterValues, recipe: str) -> Step:
    keeps_any = isinstance(body.content, dict)
    node = body.fields(_UNLESS_SEEDED)["otherwise"] if keeps_any else body
    seed = scope.value(node, "seed", SETTING_TYPES["seed"])
    assert isinstance(seed, Number)
    return SeedStep(recipe=recipe, seed=seed, keeps_any=keeps_any)


def read_checkpoint(body: Node, scope: ParameterValues, recipe: str) -> Step:
    entries = body.fields(CHECKPOINT)
    every = scope.value(entries["every"], "every", ValueType("int", min=1))
    assert isinstance(every, Number)
    path = scope.argument(entries["path"], "path")
    if path.text is not None and not path.text.strip():
        raise path.error("it is empty. Give a file's name, or auto.")
    return CheckpointStep(
        recipe=recipe, path="" if path.text == "auto" else path.text or "", every=every
    )
