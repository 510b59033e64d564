"""Apply edits that lie in several files: the document, its modules and its config files."""

from __future__ import annotations

import ast
import json
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import PurePath

from nbpatch.analysis.magics import HEREDOC
from nbpatch.edit.apply import apply_edits
from nbpatch.edit.edits import Edit, ReplaceWord
from nbpatch.model.errors import Refusal
from nbpatch.model.place import Place
from nbpatch.notebook.code import parse_cell
from nbpatch.notebook.document import Document
from nbpatch.notebook.other_files import CODE_SUFFIXES, other_document, with_other

_CONFIG_SUFFIXES = (".yaml", ".yml", ".json", ".toml")
_STRICT_NUMBER = re.compile(r"(-?(?:0|[1-9]\d*))(\.\d+)?(?:[eE]([-+]?)(\d+))?")


def apply_across(document: Document, edits: Iterable[Edit]) -> Document:
    by_file: dict[str, list[Edit]] = {}
    names: dict[object, str] = {document.disk.real(document.path): ""}
    for edit in edits:
        name = edit.span.module
        if name:  # links may give a file several names
            name = names.setdefault(document.disk.real(document.path.parent / name), name)
        by_file.setdefault(name, []).append(replace(edit, span=replace(edit.span, module="")))
    for name, own in by_file.items():
        if name:
            document = with_other(document, name, _edit_other(document, name, own))
        else:
            document = apply_edits(document, (_respelled(document, edit) for edit in own))
    return document


def _edit_other(document: Document, name: str, edits: list[Edit]) -> Document:
    other = other_document(document, name)
    if not (other and document.follow):
        place = Place(edits[0].span.cell, edits[0].span.line, name)
        raise Refusal("the change belongs in another file", place, advice="Allow it with --follow.")
    try:
        if other.path.suffix.lower() in CODE_SUFFIXES:
            return apply_edits(other, edits)
        return _edit_config(other, edits)
    except Refusal as refusal:
        raise Refusal(refusal.problem.moved(lambda place: replace(place, module=name))) from None


def _edit_config(config: Document, edits: list[Edit]) -> Document:
    (cell,) = config.cells
    lines = [line.encode() for line in cell.source.split("\n")]
    for edit in sorted(set(edits), key=lambda edit: edit.span, reverse=True):
        span, place = edit.span, Place(cell.number, edit.span.line)
        if not isinstance(edit, ReplaceWord):
            raise Refusal("a config file cannot hold code", place, advice="Change it by hand.")
        if re.search(rb"#\s*nbpatch:\s*ignore", lines[span.line - 1]):
            advice = "Remove the mark, or make the change by hand."
            raise Refusal("the line is marked `# nbpatch: ignore`", place, advice=advice)
        new = config_text(edit.text, config.path.suffix, place).encode()
        head, tail = lines[span.line - 1][: span.column], lines[span.end_line - 1]
        lines[span.line - 1 : span.end_line] = [head + new + tail[span.end_column :]]
    return config.with_sources({cell.number: b"\n".join(lines).decode()})


def _respelled(document: Document, edit: Edit) -> Edit:
    """The edit, in the syntax of the config file that its cell writes, if it writes one."""
    if not isinstance(edit, ReplaceWord):
        return edit
    source, place = document.cell(edit.span.cell).source, Place(edit.span.cell, edit.span.line)
    name = parse_cell(source).written_file or ""
    for heredoc in HEREDOC.finditer(source):
        first, last = (source.count("\n", 0, at) for at in heredoc.span("body"))
        if first < place.line <= last:
            name = heredoc["name"] or heredoc["later"]
    suffix = PurePath(name.strip("\"'")).suffix.lower()
    is_config = suffix in _CONFIG_SUFFIXES
    return replace(edit, text=config_text(edit.text, suffix, place)) if is_config else edit


def config_text(literal: str, suffix: str, place: Place) -> str:
    """A Python literal as YAML, JSON or TOML has it, as near to its spelling as that allows."""
    try:
        value = ast.literal_eval(literal)
        if isinstance(value, list | tuple):
            return f"[{', '.join(config_text(repr(each), suffix, place) for each in value)}]"
        plain = json.dumps(value, ensure_ascii=False, allow_nan=False)
    except (ValueError, SyntaxError, TypeError):
        advice = "Change it by hand."
        raise Refusal(f"a config file cannot hold `{literal}`", place, advice=advice) from None
    number = _STRICT_NUMBER.fullmatch(literal) or _STRICT_NUMBER.fullmatch(plain)
    if number and number[4] and suffix.lower() not in (".json", ".toml"):
        # PyYAML takes 3e-4 for text: it needs a point, and a sign in the exponent.
        return f"{number[1]}{number[2] or '.0'}e{number[3] or '+'}{number[4]}"
    return number[0] if number else plain
