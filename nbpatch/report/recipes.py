"""Recipes as text, as JSON fields and as a Markdown reference."""

from __future__ import annotations

import re
from collections.abc import Sequence

from nbpatch.recipe.catalog import Listing
from nbpatch.recipe.definition import Example, Param, Recipe
from nbpatch.report.safe import one_line, printable
from nbpatch.report.table import aligned

_REFERENCE_HEAD = """\
# Recipe reference

Generated from the recipe files by `nbpatch recipes list --format markdown`.
Parameters stand with their defaults; give one with `--set NAME=VALUE`.
`nbpatch recipes show NAME` adds their ranges, the recipe's steps and an example's diff.
"""


def list_text(listings: Sequence[Listing]) -> str:
    rows = [("NAME", "FROM", "DESCRIPTION")]
    for listing in listings:
        shadows = f" (shadows {', '.join(listing.shadows)})" if listing.shadows else ""
        about = _summary(listing.recipe) if listing.recipe else f"error: {listing.error}"
        rows.append((listing.name, one_line(listing.source + shadows), one_line(about)))
    return "\n".join(aligned(rows)) + "\n"


def show_text(recipe: Recipe, source: str) -> str:
    lines = [f"{recipe.name}: {recipe.description}".rstrip(": "), f"File: {recipe.file}"]
    if recipe.params:
        rows = [(f"  {name}", *_about(param)) for name, param in recipe.params.items()]
        lines += ["", "Parameters, for --set NAME=VALUE:", *aligned(rows)]
    steps = re.search(r"^steps:.*?(?=^\w|\Z)", source, re.MULTILINE | re.DOTALL)
    lines += ["", (steps[0] if steps else source).rstrip()]
    if example := next((each for each in recipe.examples if each.before != each.after), None):
        lines += _example(recipe, example)
    return printable("\n".join(lines)) + "\n"


def fields(listing: Listing) -> dict[str, object]:
    recipe = listing.recipe
    params = recipe.params if recipe else {}
    return {
        "path": str(listing.path),
        "name": listing.name,
        "source": listing.source,
        "shadows": listing.shadows,
        "error": listing.error or None,
        "description": recipe.description if recipe else "",
        "params": {
            name: {
                "type": param.type.kind,
                "default": param.default,
                "limits": param.type.limits(),
                "help": param.help,
            }
            for name, param in params.items()
        },
    }


def reference(listings: Sequence[Listing]) -> str:
    recipes = [listing.recipe for listing in listings if listing.recipe]
    lines = [_REFERENCE_HEAD.rstrip()]
    for recipe in recipes:
        lines += [
            "",
            f"## {recipe.name}",
            "",
            _prose(recipe.description),
            *[""] * bool(recipe.params),
        ]
        for name, param in recipe.params.items():
            given = name if param.default is None else f"{name}={param.default}"
            limits = f" ({param.type.limits()})" if param.type.choices else ""
            lines.append(one_line(_prose(f"- `{given}`{limits}: {_about(param)[2]}".rstrip(": "))))
    return printable("\n".join(lines)) + "\n"


def _example(recipe: Recipe, example: Example) -> list[str]:
    from difflib import unified_diff

    arguments = "".join(f" --set {name}={text}" for name, text in example.arguments.items())
    before, after = ("\n".join(cells).splitlines() for cells in (example.before, example.after))
    rows = list(unified_diff(before, after, n=1, lineterm=""))[3:]
    shown = ("  ..." if row.startswith("@@") else f"  {row}".rstrip() for row in rows)
    return ["", f"Example: nbpatch apply {recipe.name}{one_line(arguments)}", *shown]


def _summary(recipe: Recipe) -> str:
    return re.split(r"(?<=\.)\s", " ".join(recipe.description.split()), maxsplit=1)[0]


def _about(param: Param) -> tuple[str, str, str]:
    kind = ", ".join(filter(None, (param.type.kind, param.type.limits())))
    default = "required" if param.default is None else param.default or '""'
    return kind, default, " ".join(param.help.split())


def _prose(text: str) -> str:
    return text.replace("<", "&lt;")
