"""Read a recipe's YAML into a checked Recipe."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import PurePath

from nbpatch.model.wording import quoted, unknown
from nbpatch.recipe.bind import check, conditions
from nbpatch.recipe.definition import Example, Param, Recipe, StepEntry
from nbpatch.recipe.kinds import STEP_KINDS
from nbpatch.recipe.model import ROLES
from nbpatch.recipe.nodes import Node
from nbpatch.recipe.numbers import parse_number
from nbpatch.recipe.requirements import REQUIRES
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
from nbpatch.recipe.values import KINDS, ValueType

VERSION = "1"
NAME = re.compile(r"\w[\w.-]*")

PARAM_NAME = re.compile(r"[a-z][a-z0-9_]*")
RANGE_KEYS = ("min", "max", "above", "below")

PARAM = table(
    {
        "type": {"enum": list(KINDS)},
        "default": about("Without one, it is required.", {"type": [*SCALAR["type"], "null"]}),
        "help": TEXT,
        "choices": one_or_more(),
        **dict.fromkeys(RANGE_KEYS, NUMBER),
    },
    "type",
)
STEP = table(
    {
        "use": about("Another recipe: a name, a path or git+URL@REVISION#NAME."),
        **{name: kind.shape for name, kind in STEP_KINDS.items()},
        "with": by_name(),
        "requires": REQUIRES,
        "optional": about("No match is no refusal.", FLAG),
        "when": table({name: one_or_more(kind.shape) for name, kind in conditions().items()}),
    },
    oneOf=[{"required": [name]} for name in ("use", *STEP_KINDS)],
    dependencies={"with": ["use"]},
)
EXAMPLE = table(
    {
        "name": TEXT,
        "with": by_name(),
        "before": about("One cell, or a list of cells.", one_or_more(TEXT)),
        "after": about("Left out, it means no change.", one_or_more(TEXT)),
        "refused": about("Words that the refusal must hold."),
    },
    "before",
)
RECIPE = table(
    {
        "version": about("The version of the recipe format.", {"enum": [int(VERSION), VERSION]}),
        "name": about("The file's stem if left out.", {**TEXT, "pattern": f"^{NAME.pattern}$"}),
        "description": about("Its first sentence is shown by `nbpatch recipes list`."),
        "params": by_name(PARAM, propertyNames={"pattern": f"^{PARAM_NAME.pattern}$"}),
        "steps": {"type": "array", "minItems": 1, "items": STEP},
        "examples": {"type": ["array", "null"], "items": EXAMPLE},
    },
    "steps",
)
SCHEMA = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "nbpatch recipe", **RECIPE}


def load_recipe(root: Node, find_used: Callable[[Node], Recipe]) -> Recipe:
    """`find_used` gives the recipe that the value of a `use` names."""
    # The version comes first: a later one may well have keys that this one does not know.
    if (version := root.mapping().get("version")) and version.text() != VERSION:
        raise version.error(
            f"this is recipe version {quoted(version.text())}, and nbpatch reads version {VERSION}",
            "Upgrade nbpatch, or correct the version.",
        )
    entries = root.fields(RECIPE)
    if "name" in entries and not NAME.fullmatch(entries["name"].text()):
        raise entries["name"].error("a name holds only letters, digits, '-', '_' and '.'.")
    if not entries["steps"].items():
        raise entries["steps"].error("a recipe needs at least one step.")
    examples = entries["examples"].items() if "examples" in entries else []
    recipe = Recipe(
        name=entries.text("name") or PurePath(root.file).stem,
        description=entries.text("description"),
        file=root.file,
        params={name: _param(name, node) for name, node in entries.mapping("params").items()},
        entries=tuple(_entry(node, find_used) for node in entries["steps"].items()),
        examples=(),
    )
    check(recipe)
    return replace(recipe, examples=tuple(_example(node, recipe) for node in examples))


def _param(name: str, node: Node) -> Param:
    if not PARAM_NAME.fullmatch(name):
        raise node.key_error(f"{quoted(name)} cannot name a parameter", "Use lower_case words.")
    if name in ROLES:
        raise node.key_error(f"${name} is a role in the run", "Give the parameter another name.")
    entries = node.fields(PARAM)
    kind = entries["type"].text()
    if kind not in KINDS:
        raise entries["type"].error(unknown("type", kind, KINDS))
    plain = ValueType(kind)
    choices = entries.listed("choices")
    ends = {key: entries[key] for key in RANGE_KEYS if key in entries}
    if ends and not plain.is_numeric:
        raise node.error(f"{name}: only a float or an int has a range.")
    try:
        for choice in choices:
            plain.parse(choice.text())
        limits = {key: parse_number(end.text(), whole=False).value for key, end in ends.items()}
    except ValueError as error:
        raise node.error(f"{name}: {error}") from None
    value_type = ValueType(
        kind,
        min=limits.get("min"),
        max=limits.get("max"),
        above=limits.get("above"),
        below=limits.get("below"),
        choices=tuple(choice.text() for choice in choices),
        takes_auto=plain.is_numeric,
        takes_share=kind == "int",
    )
    default = entries.get("default")
    if default is None or default.is_null:
        return Param(value_type, None, entries.text("help"), node)
    return Param(value_type, default.text(), entries.text("help"), default)


def _entry(node: Node, find_used: Callable[[Node], Recipe]) -> StepEntry:
    entries = node.fields(STEP, "step or key")
    kinds = [key for key in entries if key == "use" or key in STEP_KINDS]
    if len(kinds) != 1:
        raise node.error(
            f"a step is exactly one of use, {', '.join(STEP_KINDS)}", "Start each with '- '."
        )
    kind, optional, when = kinds[0], entries.get("optional"), entries.get("when")
    requires = entries.get("requires")
    if kind == "use":
        body = entries.get("with") or replace(node, content={})
        return StepEntry(kind, body, optional, when, find_used(entries["use"]), requires)
    if "with" in entries:
        raise entries["with"].key_error("`with` belongs to `use`.")
    return StepEntry(kind, entries[kind], optional, when, None, requires)


def _example(node: Node, recipe: Recipe) -> Example:
    entries = node.fields(EXAMPLE)
    if "after" in entries and "refused" in entries:
        raise node.error("an example has `after` or `refused`, not both.")
    before = tuple(cell.text() for cell in entries["before"].one_or_more())
    after = tuple(cell.text() for cell in entries.get("after", entries["before"]).one_or_more())
    if len(before) != len(after):
        raise entries["after"].error("`after` needs as many cells as `before`.")
    given = entries.mapping("with", recipe.params, "parameter")
    arguments = {name: value.text() for name, value in given.items()}
    refused = entries.text("refused") if "refused" in entries else None
    return Example(node.line, entries.text("name"), arguments, before, after, refused)
