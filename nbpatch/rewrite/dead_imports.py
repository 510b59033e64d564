"""Remove the imports whose last use a rewrite has taken away."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable

from nbpatch.edit.draft import Draft
from nbpatch.edit.edits import Edit, Insert, ReplaceStatements, ReplaceWord, Span
from nbpatch.notebook.code import parse_cell
from nbpatch.notebook.document import Document
from nbpatch.rewrite.excerpts import draft_of
from nbpatch.rewrite.names import Binding, names_of


def dead_imports(suspects: Iterable[Binding], before: Document, after: Document) -> list[Binding]:
    """Those of the imports in `before` that nothing in `after` uses."""
    return [
        binding
        for binding in dict.fromkeys(suspects)
        # A plain `import a.b` may be there for what importing it does.
        if isinstance(binding.node, ast.alias)
        and (binding.node.asname or isinstance(binding.statement, ast.ImportFrom))
        and not before.is_ignored(binding.site.cell, binding.node.lineno)
        and not _is_used(binding, after)
    ]


def _is_used(binding: Binding, document: Document) -> bool:
    names = names_of(document)
    module = parse_cell(document.cell(binding.site.cell).source).written_file
    for use in names.uses.get(binding.name, ()):
        if parse_cell(document.cell(use.cell).source).written_file == module and (
            binding.imported in (seen.imported for seen in names.visible(binding.name, use))
        ):
            return True
    word = re.compile(rf"\b{re.escape(binding.name)}\b")
    for cell in document.cells:
        code = parse_cell(cell.source)
        unread = [cell.source] if code.error else [m.text for m in code.magics if m.name != "time"]
        if any(word.search(text) for text in unread):
            return True
    return False


def import_changes(document: Document, dead: list[Binding], additions: list[Edit]) -> list[Edit]:
    """The additions and the removals. A new import takes the line of a dead one beside it."""
    by_statement: dict[Span, list[Binding]] = {}
    for binding in dead:
        by_statement.setdefault(Span.of(binding.site.cell, binding.statement), []).append(binding)
    edits = list(additions)
    for span, bindings in by_statement.items():
        draft, statement = draft_of(document, span.cell), bindings[0].statement
        if len(bindings) < len(vars(statement)["names"]):
            edits.append(ReplaceWord(span, _without(draft, statement, bindings)))
        elif beside := [edit for edit in edits if isinstance(edit, Insert) and edit.span == span]:
            edits = [edit for edit in edits if edit not in beside]
            edits.append(ReplaceStatements(span, "\n".join(edit.code.strip() for edit in beside)))
        else:
            edits.append(_removal(draft, statement, span))
    return edits


def _removal(draft: Draft, statement: ast.stmt, span: Span) -> Edit:
    start, end = draft.range(span)
    # A comment above an import heads the whole group, so it stays.
    has_heading = start > 0 and not draft.before(start) and draft.before(start - 1).startswith("#")
    if has_heading and ";" not in draft.after(end):
        return ReplaceWord(draft.span(start - 1, draft.line_end(end)), "")
    if not start and (blank := re.match(r"[ \t]*\n\s*\n(?=\S)", draft.text[end:])):
        return ReplaceWord(draft.span(0, end + blank.end()), "")  # no cell opens with a blank line
    return ReplaceStatements(span)


def _without(draft: Draft, statement: ast.stmt, bindings: list[Binding]) -> str:
    origin = draft.start(statement)
    text = draft.text[origin : draft.end(statement)]
    for alias in sorted((binding.node for binding in bindings), key=draft.start, reverse=True):
        head, tail = text[: draft.start(alias) - origin], text[draft.end(alias) - origin :]
        if comma := re.match(r"\s*,[ \t]*", tail):
            tail = tail[comma.end() :]
        else:
            head = re.sub(r",[\s\\]*\Z", "", head)
        if tail.startswith("\n"):
            head = head.rstrip(" \t").removesuffix("\n")
        text = head + tail
    return text
