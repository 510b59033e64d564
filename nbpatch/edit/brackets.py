"""Add to and remove from what stands between brackets, in the layout that it has."""

from __future__ import annotations

from copy import copy
from typing import Any

import libcst as cst

Holder = cst.Call | cst.FunctionDef | cst.Dict | cst.List | cst.Set | cst.Tuple

code_of = cst.Module([]).code_for_node

_NO_SPACE = cst.SimpleWhitespace("")
# The field that holds the space before the closing bracket, in a last item with no comma.
_SPACE_AFTER: dict[type, str] = {
    cst.Arg: "whitespace_after_arg",
    cst.Param: "whitespace_after_param",
    cst.ParamSlash: "whitespace_after",
}


def line_break(indent: str) -> cst.ParenthesizedWhitespace:
    return cst.ParenthesizedWhitespace(indent=True, last_line=cst.SimpleWhitespace(indent))


def is_break(gap: object) -> bool:
    return isinstance(gap, cst.ParenthesizedWhitespace)


class Items:
    """The arguments, parameters, entries or elements of a node, in one form for all.

    `gaps[i]` is the space before `nodes[i]`, comments included. The last gap is the space before
    the closing bracket.
    """

    def __init__(self, holder: Holder) -> None:
        self._holder = holder
        self.nodes: list[Any]
        opening: Any = _NO_SPACE
        closing = opening
        if isinstance(holder, cst.Call):
            self.nodes, opening = [*holder.args], holder.whitespace_before_args
        elif isinstance(holder, cst.FunctionDef):
            self.nodes, opening = [*holder.params.children], holder.whitespace_before_params
        else:
            self.nodes = [*holder.elements]
            if brackets := brackets_of(holder):
                opening, closing = brackets[0].whitespace_after, brackets[1].whitespace_before
        self.gaps = [opening, *map(_space_after, self.nodes)]
        if not closing.empty:
            self.gaps[-1] = closing
        self.ends_with_comma = bool(self.nodes) and isinstance(self.nodes[-1].comma, cst.Comma)

    def separator(self, index: int) -> Any:
        """The space to put before a new item at `index`, as its neighbours have it."""
        between = self.gaps[1:-1]
        neighbour = self.gaps[min(max(index, 1), len(self.nodes) - 1)]
        # The last line of a filled list may hold one item by chance.
        is_filled = 2 * sum(map(is_break, between)) < len(between) and not is_break(self.gaps[-1])
        if is_break(neighbour) and not (is_filled and index == len(self.nodes)):
            return line_break(neighbour.last_line.value)
        return cst.SimpleWhitespace("" if between and all(gap.empty for gap in between) else " ")

    def insert(self, index: int, node: cst.CSTNode, separator: Any) -> None:
        gap = self.gaps[index]
        if not self.nodes:
            self.gaps = [_NO_SPACE, gap]
        elif is_break(gap) and is_break(separator):
            # A comment at the end of a line stays with the item on that line.
            before = separator.with_changes(first_line=gap.first_line)
            after = gap.with_changes(first_line=cst.TrailingWhitespace())
            self.gaps[index : index + 1] = [before, after]
        else:
            self.gaps.insert(index or 1, separator)
        self.nodes.insert(index, node)

    def remove(self, index: int) -> None:
        """No comment goes with the item."""
        before, after = self.gaps[index : index + 2]
        breaks = [gap for gap in (before, after) if is_break(gap)]
        if len(breaks) == 2:
            comment = after.first_line.comment
            own = [cst.EmptyLine(whitespace=before.last_line, comment=comment)] if comment else []
            lines = [*before.empty_lines, *own, *after.empty_lines]
            gap = after.with_changes(first_line=before.first_line, empty_lines=lines)
        elif breaks and (breaks[0].first_line.comment or breaks[0].empty_lines):
            gap = breaks[0]
        elif index == len(self.nodes) - 1:
            gap = after
        else:
            gap = breaks[0] if breaks and index else before
        self.gaps[index : index + 2] = [gap]
        del self.nodes[index]

    def opening(self) -> str:
        """The node's code up to where its first item would be."""
        if isinstance(self._holder, cst.FunctionDef):
            return f"def {self._holder.name.value}("
        return code_of(self._holder.func) + "(" if isinstance(self._holder, cst.Call) else "("

    def line_with(self, index: int, item: Any, before: str) -> str:
        """The line that would hold a new item with no line break. `before` precedes the node."""
        trial, mark = copy(self), "_new_value_"
        trial.nodes, trial.gaps = [*self.nodes], [*self.gaps]
        field = "name" if isinstance(item, cst.Param) else "value"
        trial.insert(index, item.with_changes(**{field: cst.Name(mark)}), self.separator(index))
        lines = (before + code_of(trial.build())).split("\n")
        line = next(line for line in lines if mark in line).partition("#")[0].rstrip()
        return line.replace(mark, code_of(getattr(item, field))).partition("\n")[0]

    def build(self) -> Holder:
        holder, opening, closing = self._holder, self.gaps[0], self.gaps[-1]
        in_last_item = isinstance(holder, cst.Call | cst.FunctionDef)
        gaps = [*self.gaps[1:-1], closing if in_last_item else _NO_SPACE]
        nodes = [
            _followed_by(node, gap, self.ends_with_comma or number < len(self.nodes))
            for number, (node, gap) in enumerate(zip(self.nodes, gaps, strict=False), 1)
        ]
        if isinstance(holder, cst.Call):
            return holder.with_changes(args=nodes, whitespace_before_args=opening)
        if isinstance(holder, cst.FunctionDef):
            return holder.with_changes(params=_parameters(nodes), whitespace_before_params=opening)
        spaced = with_inner_space(holder, opening, closing if nodes else _NO_SPACE)
        return spaced.with_changes(elements=nodes)  # type: ignore[no-any-return]


def brackets_of(node: Any) -> tuple[Any, ...]:
    """The innermost pair of an expression's own brackets, or nothing."""
    if hasattr(node, "lbrace"):
        return node.lbrace, node.rbrace
    if isinstance(node, cst.List | cst.ListComp):
        return node.lbracket, node.rbracket
    return (*node.lpar[-1:], *node.rpar[:1])


def with_inner_space(node: Any, opening: Any, closing: Any) -> Any:
    """The expression with other space just inside `brackets_of` it."""
    if not (brackets := brackets_of(node)):
        return node
    left = brackets[0].with_changes(whitespace_after=opening)
    right = brackets[1].with_changes(whitespace_before=closing)
    if isinstance(left, cst.LeftCurlyBrace):
        return node.with_changes(lbrace=left, rbrace=right)
    if isinstance(left, cst.LeftSquareBracket):
        return node.with_changes(lbracket=left, rbracket=right)
    return node.with_changes(lpar=[*node.lpar[:-1], left], rpar=[right, *node.rpar[1:]])


def bracketed(node: cst.BaseExpression) -> cst.BaseExpression:
    return node.with_changes(
        lpar=[cst.LeftParen(), *node.lpar], rpar=[*node.rpar, cst.RightParen()]
    )


def _space_after(item: Any) -> Any:
    own = getattr(item, _SPACE_AFTER.get(type(item), ""), _NO_SPACE)
    return item.comma.whitespace_after if isinstance(item.comma, cst.Comma) and own.empty else own


def _followed_by(item: Any, gap: Any, has_comma: bool) -> Any:
    comma = item.comma if isinstance(item.comma, cst.Comma) else cst.Comma()
    changes: dict[str, Any] = {
        "comma": comma.with_changes(whitespace_after=gap)
        if has_comma
        else cst.MaybeSentinel.DEFAULT
    }
    if field := _SPACE_AFTER.get(type(item)):
        changes[field] = _NO_SPACE if has_comma else gap
    return item.with_changes(**changes)


def _parameters(nodes: list[Any]) -> cst.Parameters:
    """Sort a flat list of parameters into libcst's groups."""
    groups: dict[str, Any] = {"params": [], "kwonly_params": []}
    for node in nodes:
        if isinstance(node, cst.ParamSlash):
            groups |= {"posonly_params": groups["params"], "posonly_ind": node, "params": []}
        elif isinstance(node, cst.ParamStar) or node.star in ("*", "**"):
            groups["star_kwarg" if getattr(node, "star", "") == "**" else "star_arg"] = node
        else:
            groups["kwonly_params" if "star_arg" in groups else "params"].append(node)
    return cst.Parameters(**groups)
