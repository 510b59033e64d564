"""Run the examples that a recipe carries."""

from __future__ import annotations

import ast
from difflib import unified_diff

from nbpatch.edit.comments import comments_in
from nbpatch.edit.style import SHORTEST_WIDTH
from nbpatch.engine.patch import patch_document
from nbpatch.model.errors import NbpatchError
from nbpatch.model.frozen import frozen
from nbpatch.notebook.code import parse_cell
from nbpatch.notebook.files import document_from_sources
from nbpatch.recipe.bind import bind
from nbpatch.recipe.definition import Example, Recipe


@frozen
class ExampleResult:
    """`failure` is empty if the example holds."""

    example: Example
    failure: str


def run_examples(recipe: Recipe) -> list[ExampleResult]:
    return [ExampleResult(example, _failure(recipe, example)) for example in recipe.examples]


def _failure(recipe: Recipe, example: Example) -> str:
    try:
        steps = bind(recipe, example.arguments)
    except NbpatchError as error:
        return f"{error}\nAn example gives its arguments under `with`."
    outcome, patched = patch_document(document_from_sources(example.before), steps)
    was_refused = outcome.status in ("refused", "error")
    if example.refused is not None:
        if not was_refused:
            return f"expected a refusal, but the example was {outcome.status}."
        if " ".join(example.refused.split()) not in " ".join(outcome.reason.split()):
            return f"expected a refusal that says {example.refused!r}, but got: {outcome.reason}"
        return ""
    # A refusal changes nothing, which is all that an example with no `after` asks.
    if was_refused and example.after != example.before:
        return f"refused: {outcome.reason}"
    got = tuple(cell.source for cell in patched.cells)
    if difference := _difference(example.after, got):
        why = f" ({outcome.reason})" if outcome.reason else ""
        return f"the result is not as expected{why}:\n{difference}"
    if outcome.status == "changed":
        second, again = patch_document(document_from_sources(got), steps)
        if second.status not in ("unchanged", "skipped"):
            difference = _difference(got, tuple(cell.source for cell in again.cells))
            what = difference or second.reason
            return f"a second run must change nothing, but was {second.status}:\n{what}"
    return ""


def _difference(expected: tuple[str, ...], got: tuple[str, ...]) -> str:
    """Line ends after a cell's last line do not count: they depend on the style of the YAML."""
    lines: list[str] = []
    for number, pair in enumerate(zip(expected, got, strict=True), 1):
        cell = f", cell {number}" if len(got) > 1 else ""
        wanted, made = (source.rstrip("\n").split("\n") for source in pair)
        if max(map(len, wanted)) > SHORTEST_WIDTH and _meaning(pair[0]) == _meaning(pair[1]):
            continue  # A long line is folded or not according to the cell that it goes into.
        lines += unified_diff(wanted, made, f"expected{cell}", f"got{cell}", lineterm="")
    return "\n".join(lines)


def _meaning(source: str) -> tuple[str, list[str]]:
    tree = parse_cell(source).tree
    return ast.dump(tree) if tree else source, comments_in(source)
