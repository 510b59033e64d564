"""Recipes as text, as JSON fields and as a Markdown reference."""

from __future__ import annotations

import re
from collections.abc import Sequence

from nbpatch.recipe.catalog import Listing
from nbpatch.recipe.definition import Example, Param, Recipe
from nbpatch.report import markup
from nbpatch.report.safe import one_line, printable
from nbpatch.report.table import aligned

_REFERENCE_HEAD = """\
# Recipe reference

Generated from the recipe files by `nbpatch recipes list --format markdown`.
Give a parameter with `--set NAME=VALUE`. `nbpatch recipes show NAME` prints a recipe's steps.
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
    lines = [_REFERENCE_HEAD, "| Recipe | What it does |", "| --- | --- |"]
    lines += [_row(f"[{r.name}](#{r.name.lower()})", _summary(r)) for r in recipes]
    for recipe in recipes:
        lines += ["", f"## {recipe.name}", "", _prose(recipe.description)]
        if uses := [f"`{entry.used.name}`" for entry in recipe.entries if entry.used]:
            lines += ["", f"Uses {', '.join(dict.fromkeys(uses))}."]
        if recipe.params:
            lines += ["", "| Parameter | Type | Default | Meaning |", "| --- | --- | --- | --- |"]
            lines += [_row(f"`{name}`", *_about(param)) for name, param in recipe.params.items()]
        if example := next((e for e in recipe.examples if e.before != e.after), None):
            lines += _example(recipe, example)
    return printable("\n".join(lines)) + "\n"


def _example(recipe: Recipe, example: Example) -> list[str]:
    from difflib import unified_diff

    arguments = "".join(f" --set {name}={text}" for name, text in example.arguments.items())
    before, after = ("\n".join(cells).splitlines() for cells in (example.before, example.after))
    rows = list(unified_diff(before, after, n=1, lineterm=""))[3:]
    shown = ("..." if row.startswith("@@") else row.rstrip() for row in rows)
    command = f"# nbpatch apply {recipe.name}{one_line(arguments)}"
    return ["", markup.block("\n".join([command, *shown]), "diff")]


def _summary(recipe: Recipe) -> str:
    return re.split(r"(?<=\.)\s", " ".join(recipe.description.split()), maxsplit=1)[0]


def _about(param: Param) -> tuple[str, str, str]:
    kind = ", ".join(filter(None, (param.type.kind, param.type.limits())))
    default = "required" if param.default is None else param.default or '""'
    return kind, default, " ".join(param.help.split())


def _prose(text: str) -> str:
    return text.replace("<", "&lt;")


def _row(*cells: str) -> str:
    return "| " + " | ".join(one_line(_prose(cell)).replace("|", r"\|") for cell in cells) + " |"
