"""A notebook's code as a recipe's: its own names become captures, roles and parameters."""

from __future__ import annotations

import ast
import builtins
import re
import sys
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import count

from nbpatch.edit.draft import Draft
from nbpatch.notebook.text import Splice, splice
from nbpatch.recipe.model import INSERT_ROLES
from nbpatch.rewrite.excerpts import draft_of, excerpt, indented, with_comments
from nbpatch.transfer.learn.version import Version, blocks_of

_NUMBER = re.compile(r"(?P<whole>\d[\d_]*)|[\d_]*\.?[\d_]*(?:[eE][-+]?\d+)?")


@dataclass
class PatternWriter:
    """Writes one step's patterns. `literal` collects the notebook's names that stay in them.

    `roles` maps the notebook's text to a role. `taken` are the recipe's parameters so far.
    """

    taken: Mapping[str, Mapping[str, str]]
    roles: Mapping[str, str] = field(default_factory=dict)
    captured: Collection[str] = ()
    params: dict[str, dict[str, str]] = field(default_factory=dict)
    imports: dict[str, str] = field(default_factory=dict)
    implied: set[str] = field(default_factory=set)  # imports that a rewrite adds unasked
    literal: set[str] = field(default_factory=set)
    declared: set[str] = field(default_factory=set)  # where a pattern can have no hole
    is_anchored: bool = False
    _holes: dict[object, str] = field(default_factory=dict)
    _meanings: dict[str, str] = field(default_factory=dict)

    def code(
        self,
        version: Version,
        node: ast.AST,
        instead: Mapping[ast.AST, str] | None = None,
        *,
        comments: bool = False,
        outline: object = None,
    ) -> str:
        """With an `outline` to name them by, holes stand for the statement's blocks."""
        draft = draft_of(version.document, version.cell_of[node])
        start, end = draft.start(node), draft.end(node)
        if comments:
            start, end = with_comments(draft, node, node)
        pieces = []
        skipped: set[ast.AST] = set()
        for index, block in enumerate(blocks_of(node) if outline else ()):
            if block and not draft.after(draft.start(block[0])).startswith("elif"):
                hole = "$$" + self.hole((outline, index), "body")
                pieces.append(
                    Splice(with_comments(draft, block[0], block[0])[0], draft.end(block[-1]), hole)
                )
                skipped.update(block)
        for part, text in self._replacements(version, node, instead or {}, skipped):
            at = draft.start(part)
            pieces.append(Splice(at, draft.end(part), indented(text, draft.indent(at))))
        moved = [Splice(each.start - start, each.end - start, each.text) for each in sorted(pieces)]
        margin = draft.indent(start)
        code = margin + splice(draft.text[start:end], moved)
        return excerpt(Draft(0, code + "\n", draft.style), len(margin), len(code))

    def hole(self, owner: object, word: str) -> str:
        if owner not in self._holes:
            stem = re.sub(r"[^A-Z0-9]+", "_", word.upper()).strip("_0123456789") or "X"
            self._holes[owner] = next(n for n in _variants(stem) if n not in self._holes.values())
        return f"${self._holes[owner]}"

    def value(self, version: Version, node: ast.AST, word: str) -> str:
        """A literal as a parameter named after `word`; anything else as code."""
        text = version.text(node)
        match node:
            case ast.Constant(bool() as flag):
                kind, text = "bool", str(flag).lower()
            case ast.Constant(int() | float()) if number := _NUMBER.fullmatch(text):
                kind = "int" if number["whole"] else "float"
            case ast.Constant(str() as string) if string.isprintable() and string == string.strip():
                kind, text = "str", string
            case ast.Constant():
                return text
            case _:
                return self.code(version, node)
        param = {"type": kind, "default": text}
        stem = re.sub(r"[^a-z0-9]+", "_", word.lower()).strip("_").lstrip("_0123456789") or "value"
        known = {**self.taken, **self.params}
        name = next(
            name
            for name in _variants(stem)
            if name not in INSERT_ROLES and known.get(name, param) == param
        )
        self.params[name] = param
        return f"${name}"

    def _replacements(
        self, version: Version, node: ast.AST, instead: Mapping[ast.AST, str], skipped: set[ast.AST]
    ) -> Iterator[tuple[ast.AST, str]]:
        if node in instead:
            yield node, instead[node]
            return
        if isinstance(node, ast.Name | ast.Attribute):
            spelled = ast.unparse(node)
            # Before Python 3.12, a node in an f-string may not be where `ast` says.
            if isinstance(node, ast.Name) and version.text(node) != spelled:
                self.declared.add(spelled)
                self.literal |= {spelled} & version.locals
            elif version.text(node) == spelled and (text := self._name(version, node, spelled)):
                yield node, text
                return
        self.is_anchored |= isinstance(node, ast.Attribute | ast.keyword)
        if isinstance(node, ast.arg | ast.Global | ast.Nonlocal):
            self.declared.update([node.arg] if isinstance(node, ast.arg) else node.names)
        for child in ast.iter_child_nodes(node):
            if child not in skipped:
                yield from self._replacements(version, child, instead, skipped)

    def _name(self, version: Version, node: ast.AST, name: str) -> str:
        """What to write in a name's place, if not the name."""
        if name in self.roles and name.partition(".")[0] not in self.declared:
            self.is_anchored = True
            return f"${self.roles[name]}"
        if not isinstance(node, ast.Name):
            return ""
        if name in version.constants:
            return self.value(version, version.constants[name], name)
        if name in version.renamed:
            name = version.renamed[name]
            self.literal.add(name)
            return self.hole(name, name) if name in self.captured else name
        if name in self.captured:
            return self.hole(name, name)
        if name in version.locals:
            self.literal.add(name)
        self.is_anchored |= not hasattr(builtins, name) and (
            name not in version.locals or name in version.definitions
        )
        if known := version.imports.get(name):
            if self._meanings.setdefault(name, known.meaning) != known.meaning:
                return known.meaning  # the name has moved to another module
            is_given = name in (*sys.stdlib_module_names, "torch")
            if is_given and known.statement == f"import {name}":
                self.implied.add(known.statement)
            else:
                self.imports[name] = known.statement
        return ""


def _variants(stem: str) -> Iterator[str]:
    return (f"{stem}_{number}" if number > 1 else stem for number in count(1))
