"""Write a recipe's names as the notebook knows them, importing what it lacks."""

from __future__ import annotations

import ast
import builtins
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from nbpatch.edit.edits import Edit, Span
from nbpatch.edit.imports import ensure_import
from nbpatch.model.errors import Refusal
from nbpatch.model.place import Place
from nbpatch.notebook.document import Document
from nbpatch.recipe.pattern import named
from nbpatch.recipe.rule import Import
from nbpatch.rewrite.names import Namespace, ProgramPoint, is_certain, names_of

_IPYTHON_NAMES = ("display", "get_ipython")


@dataclass
class Speller:
    """Writes names through the notebook's imports, and collects the imports that it lacks."""

    document: Document
    imports: Mapping[str, Import] = field(default_factory=dict)
    _needed: dict[tuple[Namespace, str], Span] = field(default_factory=dict)

    def spell(
        self, parts: list[str], site: ProgramPoint, span: Span, in_use: Collection[str] = ()
    ) -> str:
        """`in_use` are names that the code at `span` has already, and so can be relied on."""
        names = names_of(self.document)
        root, written = parts[0], ".".join(parts)
        bindings = names.visible(root, site)
        known = self.imports.get(root)
        if known:
            meaning = ".".join([known.meaning, *parts[1:]])
            if known.statement.startswith(f"import {root}.") and known.meaning == root:
                return self._importing(known.statement, site, span, written)
        elif any(not _is_within(written, binding.imported) for binding in bindings) or (
            not bindings and (root in in_use or root in _IPYTHON_NAMES or hasattr(builtins, root))
        ):
            return written
        else:
            meaning = written
        if spelled := self._by_alias(meaning, site, in_use):
            return spelled
        if known:
            return self._importing(known.statement, site, span, written)
        if len(parts) > 1 and (root in sys.stdlib_module_names or root in names.packages):
            return self._importing(f"import {root}", site, span, written)
        if bindings:
            return written
        raise Refusal(
            f"the new code needs `{root}`, which is not defined here",
            Place(span.cell, span.line),
            advice="Define or import it first.",
        )

    def import_edits(self) -> list[Edit]:
        return [
            edit
            for (_, statement), span in self._needed.items()
            for edit in ensure_import(self.document, statement, span)
        ]

    def _importing(self, statement: str, site: ProgramPoint, span: Span, written: str) -> str:
        key = site.scope.top, statement
        self._needed[key] = min(span, self._needed.get(key, span))
        return written

    def _by_alias(self, meaning: str, site: ProgramPoint, in_use: Collection[str]) -> str | None:
        """Through the notebook's own import that reaches furthest into the dotted name."""
        names = names_of(self.document)
        best: tuple[str, str] | None = None
        for name, imported in names.aliases:
            if _is_within(meaning, imported) and (best is None or len(imported) > len(best[1])):
                bindings = names.visible(name, site)
                is_there = name in in_use or any(is_certain(one, site) for one in bindings)
                if is_there and {binding.imported for binding in bindings} == {imported}:
                    best = name, imported
        return best and best[0] + meaning.removeprefix(best[1])


def free_names(
    nodes: Iterable[ast.AST], own: Collection[str]
) -> Iterator[tuple[ast.AST, list[str]]]:
    """The whole dotted names that new code takes from around it, each with its parts."""
    for node in nodes:
        if parts := named(node):
            if parts[0] not in own:
                yield node, parts
        else:
            yield from free_names(ast.iter_child_nodes(node), own)


def _is_within(name: str, prefix: str) -> bool:
    return bool(prefix) and f"{name}.".startswith(f"{prefix}.")
