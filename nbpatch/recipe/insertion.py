"""What `insert` takes."""

from __future__ import annotations

import ast
from dataclasses import replace

from nbpatch.model.wording import quoted, unknown
from nbpatch.recipe.model import HABITS, INSERT_ROLES, PLACES, Insertion, InsertStep, Step
from nbpatch.recipe.nodes import Node
from nbpatch.recipe.scope import ParameterValues
from nbpatch.recipe.shapes import (
    FLAG,
    SCALAR,
    TEXT,
    about,
    choice,
    one_or_more,
    table,
)
from nbpatch.recipe.template import substitute
from nbpatch.recipe.values import ValueType, parse_python

SIDES = ("before", "after", "at")
_BESIDE = {"enum": ["backward", "step"]}
INSERT = table(
    {
        **dict.fromkeys(("before", "after"), _BESIDE),
        "at": {"enum": PLACES},
        "code": about(
            "Python, with $parameters and roles such as $model; or such code for each place.",
            {"anyOf": [TEXT, table(dict.fromkeys(PLACES, TEXT))]},
        ),
        "imports": one_or_more(TEXT),
        "new": about("Its own names. One that the notebook uses gets a number.", one_or_more()),
        "global": about("Own names that stay global, also inside a function.", one_or_more()),
        "roles": table(dict.fromkeys(INSERT_ROLES, SCALAR)),
        "unless": choice(HABITS),
        "once": about("Refuse where training starts more than once.", FLAG),
    },
    "code",
)


def read_insert(body: Node, scope: ParameterValues, recipe: str) -> Step:
    entries = body.fields(INSERT)
    sides = [side for side in SIDES if side in entries]
    code = entries["code"]
    if isinstance(code.content, dict) and code.content and not sides:
        placed = code.mapping(PLACES, "place")
    elif len(sides) == 1:
        placed = {_place(sides[0], entries[sides[0]]): code}
    else:
        raise body.error("`insert` needs one place: `before`, `after` or `at`.")
    roles = entries.mapping("roles", INSERT_ROLES, "role")
    given = {role: scope.code(node) for role, node in roles.items()}
    habit = ValueType("str", choices=HABITS)
    kept = tuple(map(_name, entries.listed("global")))
    return InsertStep(
        recipe=recipe,
        parts=tuple(_part(place, placed[place], scope) for place in PLACES if place in placed),
        imports=tuple(map(read_import, entries.listed("imports"))),
        new=tuple(dict.fromkeys((*map(_name, entries.listed("new")), *kept))),
        kept=kept,
        given={role: text for role, text in given.items() if text != "auto"},
        unless=str(scope.value(entries["unless"], "unless", habit)) if "unless" in entries else "",
        once=any(scope.value(node, "once", ValueType("bool")) for node in entries.listed("once")),
    )


def _place(side: str, node: Node) -> str:
    prefix = "" if side == "at" else f"{side}-"
    choices = [place.removeprefix(prefix) for place in PLACES if place.startswith(prefix)]
    word = "-".join(node.text().replace("_", " ").split())
    if word not in choices:
        hint = f"write `at: {word}`." if word in PLACES else ""
        raise node.error(hint or unknown(f"place for `{side}`", word, choices))
    return prefix + word


def _part(place: str, node: Node, scope: ParameterValues) -> Insertion:
    code = scope.code(node, roles=INSERT_ROLES)
    try:
        tree = parse_python(substitute(code, lambda role: role.name if role.is_code else None))
    except ValueError as error:
        raise node.error(f"code: {error}") from None
    if not tree.body:
        raise node.error("code: there is no statement to insert.")
    open_ended = substitute(node.text(), lambda hole: "$model" if hole.is_code else None)
    return Insertion(place, code, scope.code(replace(node, content=open_ended), roles=True))


def _name(node: Node) -> str:
    if not node.text().isidentifier():
        raise node.error(f"{quoted(node.text())} is not a variable's name.")
    return node.text()


def read_import(node: Node) -> str:
    try:
        body = parse_python(node.text().strip()).body
    except ValueError as error:
        raise node.error(f"imports: {error}") from None
    if len(body) != 1 or not isinstance(body[0], ast.Import | ast.ImportFrom):
        raise node.error(f"imports: {quoted(node.text())} is not one import statement.")
    return node.text().strip()
