"""Check what new code counts on: what its step `requires`, and that built-ins are built-ins."""

from __future__ import annotations

import ast
import builtins
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from nbpatch.engine.places import differing_lines
from nbpatch.model.errors import Refusal
from nbpatch.model.outcomes import CellChange
from nbpatch.model.place import Place
from nbpatch.model.problem import Note
from nbpatch.notebook.code import parse_cell
from nbpatch.notebook.document import Document
from nbpatch.recipe.model import Step
from nbpatch.steps.context import Context
from nbpatch.steps.plan import Plan

_CALLED = re.compile(r"(?<![\w.])(\w+)\(")
# A notebook that defines one of these means its own, and so would a recipe for it.
_OFTEN_REDEFINED = {"eval", "exec", "compile", "filter", "format", "help", "input", "display"}


def check_requirements(step: Step, plan: Plan, context: Context) -> list[Note]:
    """For a step that is about to edit. Raises a Refusal, or gives warnings."""
    if not step.requires:
        return []
    from nbpatch.training.preconditions import REQUIREMENTS

    changed = {outcome.run for outcome in plan.outcomes if outcome.status == "changed"}
    runs = [run for run in context.runs if changed & {run.number, None}]
    found = (REQUIREMENTS[each.kind](run, each.value) for run in runs for each in step.requires)
    return [note for note in found if note]


def check_builtins(patched: Document, changes: Sequence[CellChange]) -> None:
    for change in changes:
        old, new = (Counter(_CALLED.findall(code)) for code in differing_lines(change))
        added = {name for name in new - old if hasattr(builtins, name)} - _OFTEN_REDEFINED
        holder = patched.others.get(change.module, patched)
        for name in sorted(added):
            bare = re.compile(rf"(?<![\w.]){name}\b(?!\s*\()|def {name}\b")
            if not any(bare.search(cell.source) for cell in holder.cells if name in cell.source):
                continue
            for place in _rebindings(holder, change, name):
                raise Refusal(
                    f"the new code calls the built-in {name}",
                    place,
                    f"this makes {name} something else",
                    "Give that another name, and try again.",
                )


def _rebindings(document: Document, change: CellChange, name: str) -> Iterator[Place]:
    """Where the name is bound such that a call on a new line may see it."""
    from nbpatch.rewrite.names import names_of

    old_lines = {line.strip() for line in change.before.split("\n")}
    lines, tree, names = change.after.split("\n"), parse_cell(change.after).tree, names_of(document)
    for call in ast.walk(tree) if tree else ():
        if not (isinstance(call, ast.Call) and getattr(call.func, "id", "") == name):
            continue
        site = names.site(change.cell, call.func)
        is_new = lines[call.lineno - 1].strip() not in old_lines
        for binding in names.visible(name, site) if is_new else ():
            # Code in a function or a loop may run again after a later binding.
            may_see = binding.site.order < site.order or site.branches
            is_alike = binding.imported.startswith("builtins.") or binding.imported.endswith(
                ".print"
            )
            if may_see and not is_alike:
                yield Place(binding.site.cell, vars(binding.node)["lineno"], change.module)
