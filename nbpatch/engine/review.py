"""The engine's checks of its own work."""

from __future__ import annotations

import ast
import builtins
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from nbpatch.engine.places import move_place
from nbpatch.model.errors import Refusal
from nbpatch.model.outcomes import CellChange
from nbpatch.model.place import Place
from nbpatch.notebook.code import parse_cell
from nbpatch.notebook.document import Document
from nbpatch.steps.context import Context

WORD = re.compile(r"\b[^\W\d]\w*")


@contextmanager
def refusing_deep_formulas() -> Iterator[None]:
    try:
        yield
    except RecursionError:
        raise Refusal(
            "a setting is too deeply derived to trace: it goes through hundreds of steps.\n"
            "Give it as a number, and try again."
        ) from None


def check_readable(context: Context) -> None:
    """A cell that is not Python blocks a patch only if it could matter to a run."""
    program = context.analysis[0] if context.is_traced else None
    if not (program and program.trace.unreadable):
        return
    from nbpatch.frameworks.discovery import TRAINS

    hops = [hop for run in context.chosen for value in run.traced_values() for hop in value.hops()]
    names = {word for hop in hops if hop is not hop.root for word in WORD.findall(hop.text)[-1:]}
    last = max(run.moment.at_depth(0).unit.cell for run in context.chosen)
    for cell in program.trace.unreadable:
        assigned = set(
            re.findall(r"(?m)^[ \t]*(?:\w+[.\[][\"']?)?(\w+)[\"']?\]?[ \t]*=[^=]", cell.source)
        )
        if cell.cell <= last and (names & assigned or TRAINS.search(cell.source)):
            raise Refusal(
                "a cell that may affect the run cannot be read.\n"
                f"{Place(cell.cell, cell.line)}: {cell.error}.\nMend or remove it, and try again."
            )


def check_result(original: Context, patched: Context, changes: Sequence[CellChange]) -> None:
    for change in changes:
        code = parse_cell(change.after)
        if code.tree is None and parse_cell(change.before).tree is not None:
            raise _fault(f"{Place(change.cell, code.error_line)} would not parse: {code.error}")
    if missing := _newly_undefined(original, patched, changes):
        raise _fault(f"{', '.join(sorted(missing))} would be undefined")
    if original.is_traced and isinstance(original.run, int):
        _check_other_runs(original, patched)


def _fault(what: str) -> Refusal:
    return Refusal(f"the patch would break the code, so it was not made.\n{what}.")


def _newly_undefined(
    original: Context, patched: Context, changes: Sequence[CellChange]
) -> set[str]:
    touched: set[str] = set()
    for change in changes:
        old, new = (Counter(WORD.findall(source)) for source in (change.before, change.after))
        touched |= {word for word in old | new if old[word] != new[word]}
    touched -= set(dir(builtins))
    missing = _unbound(patched.document, touched)
    missing = missing and missing - _unbound(original.document, missing)
    before, after = (each.analysis[0] if each.is_traced else None for each in (original, patched))
    return missing | (after.trace.undefined - before.trace.undefined if before and after else set())


def _unbound(document: Document, names: set[str]) -> set[str]:
    """Those of these names that are read somewhere and bound nowhere."""
    read: set[object] = set()
    bound: set[object] = set()
    for cell in document.cells:
        mentions = names and not names.isdisjoint(WORD.findall(cell.source))
        tree = parse_cell(cell.source).tree if mentions else None
        for node in ast.walk(tree) if tree else ():
            if isinstance(node, ast.Name):
                (read if isinstance(node.ctx, ast.Load) else bound).add(node.id)
            elif isinstance(node, ast.alias):
                bound.add(node.asname or node.name.partition(".")[0])
            elif isinstance(node, ast.arg):
                bound.add(node.arg)
            elif isinstance(
                node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef | ast.ExceptHandler
            ):
                bound.add(node.name)
    return {name for name in names if name in read and name not in bound}


def _check_other_runs(original: Context, patched: Context) -> None:
    from nbpatch.model.settings import READ_SETTINGS

    if len(original.all_runs) != len(patched.all_runs):
        raise _fault("the number of training runs would change")
    for old, new in zip(original.all_runs, patched.all_runs, strict=True):
        for name in READ_SETTINGS if old.number != original.run else ():
            was, now = old.setting(name), new.setting(name)
            if (was.status, was.value) != (now.status, now.value):
                raise Refusal(
                    f"run {original.run} shares its code with run {old.number}, whose {name} would "
                    f"change too.\n{new.place}: this is where run {old.number} starts.\n"
                    "Patch both with --run all, or give each its own code."
                )


def leftovers(
    original: Document, patched: Document, changes: Sequence[CellChange]
) -> Iterator[str]:
    """Names that the patch leaves defined, with nothing reading them."""
    lost = Counter(word for change in changes for word in WORD.findall(change.before))
    lost.subtract(word for change in changes for word in WORD.findall(change.after))
    for name in (name for name, count in lost.items() if count > 0):
        word = re.compile(rf"\b{name}\b")
        lines = [
            (Place(cell.number, number), line)
            for cell in patched.cells
            if name in cell.source
            for number, line in enumerate(cell.source.split("\n"), 1)
            for _ in word.findall(line.partition("#")[0])
        ]
        if len(lines) == 1 and re.match(
            rf"\s*((def|class) {name}\b|[\"']?{name}[\"']?\s*[:=][^=])", lines[0][1]
        ):
            place = move_place(lines[0][0], patched, original)
            yield f"{place}: {name} is no longer used, and can be removed."
