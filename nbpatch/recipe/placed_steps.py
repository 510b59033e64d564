"""What the steps that act at a place take: `unwrap`, `wrap`, `argument`, `move` and `mend`."""

from __future__ import annotations

from typing import Any

from nbpatch.model.causes import SHOWN_BY
from nbpatch.model.site import Location, parse_locations
from nbpatch.model.wording import quoted, unknown
from nbpatch.recipe.model import (
    ArgumentStep,
    CautionStep,
    MendStep,
    MoveStep,
    Number,
    Step,
    UnwrapStep,
    WrapStep,
)
from nbpatch.recipe.nodes import Fields, Node
from nbpatch.recipe.scope import ParameterValues
from nbpatch.recipe.shapes import SCALAR, TEXT, about, by_name, choice, one_or_more, table
from nbpatch.recipe.values import ValueType, parse_expression

PLACE = ValueType("place")
CAUSE = ValueType("str", choices=tuple(SHOWN_BY))
DESTINATION = ValueType("str", choices=("before-backward", "after-step", "end-of-epoch"))
_WHOLE, _NUMBER = ValueType("int", takes_auto=True), ValueType("float", takes_auto=True)
_WORD = ValueType("str")
# Each mend's options. nbpatch.mend.table has its code.
MENDS: dict[str, dict[str, ValueType]] = {
    "log-probabilities": {},
    "match-shapes": {"operand": _WHOLE, "dim": _WHOLE},
    "scale-targets": {"low": _NUMBER, "high": _NUMBER},
    "standardise": {"per": _WORD, "features": _WHOLE, "dims": _WHOLE},
    "pair-rows": {},
    "shift-labels": {"targets_at": PLACE, "time_dim": _WHOLE},
    "unshift-labels": {"inputs_at": PLACE},
    "causal-mask": {"layer": _WORD, "time_dim": _WHOLE},
    "finite-fill": {},
    "shrink-embeddings": {"std": _NUMBER},
    "register-layers": {},
    "rebuild-optimizer": {"after": PLACE, "missing": PLACE},
    "train-mode": {},
    "clear-gradients": {},
    "step-every-batch": {},
    "step-scheduler": {},
    "epoch-interval": {},
}

_WHERE = {
    "at": about("CELL:LINE, or several joined by commas. `auto` is none.", SCALAR),
    "cause": about("With no `at`: where the code shows one of these.", one_or_more(CAUSE.shape)),
}
_OF = {"of": about("The names of the calls that it may act on.", one_or_more(TEXT))}
UNWRAP = table({**_WHERE, **_OF}, "of", description="Take a call or a layer out.")
WRAP = table(
    {**_WHERE, **_OF, "code": about("Python around $value."), "layer": about("For a Sequential.")},
    "code",
    description="Put code around a call, or a layer after a layer.",
)
ARGUMENT = table(
    {**_WHERE, **_OF, "set": by_name(minProperties=1)},
    "set",
    description="Set arguments of a call, each to a Python expression.",
)
MOVE = table(
    {**_WHERE, **_OF, "to": DESTINATION.shape},
    "of",
    "to",
    description="Move a call's statement to a place of the run.",
)
MEND = table(
    {**_WHERE, "name": choice(MENDS), "with": by_name()},
    "name",
    description="One of the built-in mends that take several edits.",
)
CAUTION = table(
    {"except": one_or_more(CAUSE.shape)},
    description="Warn of the causes of a stuck loss that the code shows.",
)


def _locations(node: Node, scope: ParameterValues, label: str) -> tuple[Location, ...]:
    return parse_locations(str(scope.value(node, label, PLACE)))


def _where(body: Node, entries: Fields, scope: ParameterValues, recipe: str) -> dict[str, Any]:
    if not entries.keys() & {"at", "cause", "of", "name"}:
        raise body.error("this step needs `at`, `cause` or `of`, to say where it acts.")
    return {
        "recipe": recipe,
        "at": _locations(entries["at"], scope, "at") if "at" in entries else (),
        "causes": tuple(str(scope.value(node, "cause", CAUSE)) for node in entries.listed("cause")),
        "of": tuple(str(scope.value(node, "of", _WORD)) for node in entries.listed("of")),
    }


def read_unwrap(body: Node, scope: ParameterValues, recipe: str) -> Step:
    return UnwrapStep(**_where(body, body.fields(UNWRAP), scope, recipe))


def read_wrap(body: Node, scope: ParameterValues, recipe: str) -> Step:
    entries = body.fields(WRAP)
    code = scope.code(entries["code"], roles=("value",))
    if code.count("$value") != 1:
        raise entries["code"].error(
            "the code needs $value exactly once, as in `torch.relu($value)`."
        )
    try:
        parse_expression(code.replace("$value", "value"))
    except ValueError as error:
        raise entries["code"].error(f"code: {error}") from None
    layer = scope.expression(entries["layer"], "layer") if "layer" in entries else ""
    return WrapStep(**_where(body, entries, scope, recipe), code=code, layer=layer)


def read_argument(body: Node, scope: ParameterValues, recipe: str) -> Step:
    entries, arguments = body.fields(ARGUMENT), {}
    for name, node in entries.mapping("set").items():
        if not name.isidentifier():
            raise node.key_error(f"{quoted(name)} is not the name of an argument.")
        arguments[name] = scope.expression(node, name)
    if not arguments:
        raise body.error("`set` needs at least one argument, as in `set: {eps: 1e-6}`.")
    return ArgumentStep(**_where(body, entries, scope, recipe), arguments=arguments)


def read_move(body: Node, scope: ParameterValues, recipe: str) -> Step:
    entries = body.fields(MOVE)
    to = str(scope.value(entries["to"], "to", DESTINATION))
    return MoveStep(**_where(body, entries, scope, recipe), to=to)


def read_mend(body: Node, scope: ParameterValues, recipe: str) -> Step:
    entries = body.fields(MEND)
    name = entries.text("name")
    if name not in MENDS:
        raise entries["name"].error(unknown("mend", name, MENDS))
    options: dict[str, int | float | str | tuple[Location, ...]] = {}
    for key, node in entries.mapping("with", MENDS[name], f"option of {name}").items():
        value = scope.value(node, key, MENDS[name][key])
        if isinstance(value, Number):
            options[key] = value.value
        elif isinstance(value, str) and value != "auto":
            options[key] = parse_locations(value) if MENDS[name][key] is PLACE else value
    return MendStep(**_where(body, entries, scope, recipe), name=name, options=options)


def read_caution(body: Node, scope: ParameterValues, recipe: str) -> Step:
    listed = body.fields(CAUTION).listed("except")
    mended = tuple(str(scope.value(node, "except", CAUSE)) for node in listed)
    return CautionStep(recipe=recipe, mended=mended)
