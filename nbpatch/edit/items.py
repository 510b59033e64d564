"""Carry out the edits that add or remove an argument, a parameter, an entry or an element."""

from __future__ import annotations

import ast
import json
from typing import Any

import libcst as cst

from nbpatch.edit import render
from nbpatch.edit.brackets import Holder, Items, code_of, is_break, line_break
from nbpatch.edit.draft import Draft
from nbpatch.edit.edits import (
    AddArgument,
    AddEntry,
    AddItem,
    AddParameter,
    RemoveArgument,
    RequireParameter,
)
from nbpatch.edit.style import SHORTEST_WIDTH
from nbpatch.edit.targets import Addition, Target
from nbpatch.edit.values import as_item, quote_within

_TIGHT = cst.SimpleWhitespace("")


def edit_items(draft: Draft, holder: Any, targets: list[Target]) -> Holder:
    items = Items(holder)
    if isinstance(holder, cst.Call) and len(items.nodes) == 1:  # it may be a bare generator
        items.nodes = [item.with_changes(value=as_item(item.value)) for item in items.nodes]
    original, leading = [*items.nodes], 0
    # Additions go first, while the layout is there to copy.
    for target in targets:
        if isinstance(edit := target.edit, Addition):
            if isinstance(edit, AddItem):
                index = items.nodes.index(original[target.index]) + (edit.side == "after")
            elif isinstance(edit, AddArgument) and not edit.name:
                index, leading = leading, leading + 1
            else:
                # In a dict the later entry wins, so there the new one goes after `**other` too.
                unpacks = bool(items.nodes) and getattr(items.nodes[-1], "star", "") == "**"
                index = len(items.nodes) - (unpacks or _is_last_commented(draft, target, items))
                index = min(index, _after_kin(edit, items) or index)
            _add(draft, target.path, items, index, edit)
    for target in targets:
        if isinstance(target.edit, RemoveArgument):
            items.remove(items.nodes.index(original[target.index]))
        elif isinstance(target.edit, RequireParameter):
            _require(draft, draft.start(target.path[-1]), items, target.edit.name)
    return items.build()


def _require(draft: Draft, start: int, items: Items, name: str) -> None:
    index = _names(items.nodes).index(name)
    item = cst.Param(cst.Name(name), items.nodes[index].annotation, star="")
    items.remove(index)
    optional = (at for at, node in enumerate(items.nodes) if node.default or node.star)
    index = next(optional, len(items.nodes))
    separator = items.separator(index)
    if items.nodes and not is_break(separator):
        separator = _separator_that_fits(draft, start, items, index, item) or separator
        first, *between, last = items.gaps
        if all(map(is_break, (first, separator, last))) and not any(map(is_break, between)):
            # As Black does with what has outgrown the one line between its brackets.
            items.gaps[1:-1], items.ends_with_comma = [separator] * len(between), True
    items.insert(index, item, separator)


def _after_kin(edit: Addition, items: Items) -> int | None:
    """With one keyword to a line, `lr_scheduler_kwargs` goes under `lr_scheduler_type`."""
    stem = edit.name.rpartition("_")[0] if isinstance(edit, AddArgument) else ""
    names = [node.keyword.value if node.keyword else "" for node in items.nodes if "_" in stem]
    kin = (at for at, name in enumerate(names, 1) if name.rpartition("_")[0] == stem)
    return max((at for at in kin if is_break(items.gaps[at])), default=None)


def _is_last_commented(draft: Draft, target: Target, items: Items) -> bool:
    """Whether the last keyword has a comment beyond the closing bracket, and has to stay last."""
    if not (isinstance(target.edit, AddArgument) and items.nodes and items.nodes[-1].keyword):
        return False
    is_alone = is_break(items.gaps[-2]) and not is_break(items.gaps[-1])
    return is_alone and draft.after(draft.end(target.path[-1])).lstrip().startswith("#")


def _add(draft: Draft, path: list[Any], items: Items, index: int, edit: Addition) -> None:
    start, in_call = draft.start(path[-1]), isinstance(path[-1], ast.Call)
    quote = quote_within(draft, path)
    separator = items.separator(index)
    margin = separator.last_line.value if is_break(separator) else draft.indent(start)
    code = edit.default if isinstance(edit, AddParameter) else edit.code
    value = as_item(render.expression(code, draft.style, margin, quote=quote))
    item = _new_item(draft, start, items, edit, value, in_call)
    if not (quote or draft.line(start) in draft.magic_lines):
        if items.nodes and not is_break(separator):
            separator = _separator_that_fits(draft, start, items, index, item) or separator
        if is_break(separator) and not isinstance(edit, AddParameter):
            label = code_of(item).removesuffix(code_of(value))
            value = render.folded(value, draft.style, separator.last_line.value + label, ",")
            item = _new_item(draft, start, items, edit, value, in_call)
    items.insert(index, item, separator)


def _separator_that_fits(draft: Draft, start: int, items: Items, index: int, item: Any) -> Any:
    """A line break, if the new item would make its line too long."""
    length = len(items.line_with(index, item, draft.before(start)))
    if length <= SHORTEST_WIDTH or length <= draft.style.width:
        return None
    breaks = [gap for gap in items.gaps[:index] if is_break(gap)]
    opening = draft.before(start) + items.opening()
    margin = draft.indent(start)
    aligned = margin + " " * (len(opening) - len(margin))
    if breaks:
        return line_break(breaks[-1].last_line.value)
    if "\n" not in opening and len(aligned + code_of(item)) < draft.style.width:
        return line_break(aligned)
    return line_break(margin + draft.style.indent)


def _new_item(
    draft: Draft, start: int, items: Items, edit: Addition, value: Any, in_call: bool
) -> cst.CSTNode:
    if isinstance(edit, AddItem) or (isinstance(edit, AddArgument) and not edit.name):
        return cst.Arg(value) if in_call else cst.Element(value)
    name = edit.key if isinstance(edit, AddEntry) else edit.name
    if name in _names(items.nodes):
        raise draft.refusal(start, f"`{name}` is given here already")
    if isinstance(edit, AddEntry):
        keys = [getattr(item, "key", None) for item in items.nodes]
        quote = "".join([key.quote[0] for key in keys if isinstance(key, cst.SimpleString)][-1:])
        key = render.expression(json.dumps(name, ensure_ascii=False), draft.style, quote=quote)
        return cst.DictElement(key, value)
    signs = [item.equal for item in items.nodes if getattr(item, "keyword", None)]
    is_spaced = 2 * sum(sign.whitespace_before.empty for sign in signs) < len(signs)
    equal = cst.AssignEqual() if is_spaced else cst.AssignEqual(_TIGHT, _TIGHT)
    if isinstance(edit, AddArgument):
        return cst.Arg(value, cst.Name(name), equal)
    if isinstance(edit, AddParameter) and edit.annotation:
        kind = cst.Annotation(render.expression(edit.annotation, draft.style))
        return cst.Param(cst.Name(name), kind, cst.AssignEqual(), value, star="")
    return cst.Param(cst.Name(name), equal=equal, default=value, star="")


def _names(nodes: list[Any]) -> list[object]:
    names: list[object] = []
    for node in nodes:
        match node:
            case cst.StarredDictElement():  # It may override what stands before it.
                names.clear()
            case cst.DictElement(key=cst.SimpleString() as key):
                names.append(key.raw_value)
            case cst.Arg(keyword=cst.Name(name)) | cst.Param(name=cst.Name(name)):
                names.append(name)
    return names
