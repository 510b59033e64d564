"""Giving a framework's trainer one more callback."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from nbpatch.analysis.numeric import sources
from nbpatch.analysis.values import Call, Class, Default, Instance, Table, Value, as_call
from nbpatch.change.editor import Editor
from nbpatch.edit.edits import AddItem, Insert
from nbpatch.model.errors import Refusal


def library_callbacks(trainer: Call) -> list[Call]:
    """The calls that make those of the trainer's callbacks that come from a library."""
    return [call for root in _held(trainer) if (call := as_call(root))]


def add_callback(editor: Editor, trainer: Call, *callbacks: str) -> None:
    given, code = trainer.argument_or("callbacks", None, None), ", ".join(callbacks)
    if isinstance(given, Default):
        editor.add_argument(trainer, "callbacks", f"[{code}]")
    elif given.moment and isinstance(given.node, ast.List) and given.node.elts:
        last = given.moment.unit.span(given.node.elts[-1])
        for callback in callbacks:
            editor.add(given.moment, AddItem(last, "after", callback))
    else:
        editor.replace(given, f"[{', '.join([*_items(trainer, given), code])}]")


def own_callback(trainer: Call, name: str) -> Class | None:
    """The class of the trainer's callback that `define_callback` has written."""
    classes = (root.cls for root in _held(trainer) if isinstance(root, Instance) and root.cls)
    return next((each for each in classes if each.name.partition("_")[0] == name), None)


def define_callback(editor: Editor, trainer: Call, name: str, base: str, body: str) -> None:
    """Writes the class at the top level, where it can be pickled, and gives the trainer one."""
    moment = trainer.moment
    defined = moment.scope.lookup(name, moment.time)
    if not (defined and isinstance(defined.root, Class) and has_body(defined.root, [body])):
        name, (module, _, parent) = editor.fresh_name(name), base.rpartition(".")
        span = moment.unit.span(moment.unit.outermost(moment.statement))
        editor.add_import(moment, f"from {module} import {parent}", span)
        editor.add(moment, Insert(span, "before", f"\n\nclass {name}({parent}):{body}\n\n"))
    add_callback(editor, trainer, f"{name}()")


def has_body(cls: Class, bodies: Sequence[str]) -> bool:
    """Whether the class's methods are those of one of these, however they are laid out."""

    def methods(node: ast.AST | None) -> list[str]:
        return [ast.dump(each) for each in getattr(node, "body", ()) if hasattr(each, "args")]

    return any(methods(cls.node) == methods(ast.parse(f"class _:{b}").body[0]) for b in bodies)


def _held(trainer: Call) -> list[Value]:
    given = trainer.argument_or("callbacks", None, None)
    return list(sources(given, lambda root: isinstance(root, Call)))


def _items(trainer: Call, given: Value) -> list[str]:
    """The code for the callbacks that the trainer has."""
    if given.moment and isinstance(given.node, ast.expr):
        text = ast.get_source_segment(given.moment.unit.source, given.node) or ""
        if given.known is None or isinstance(given.node, ast.List):
            return []
        if isinstance(given.root, Instance) or getattr(as_call(given), "is_object", False):
            return [text]
        if isinstance(given.root, Table):
            return [f"*{text}"]
    why, advice = "its callbacks cannot be traced", "Pass them as a list, and try again."
    raise Refusal("cannot give the trainer a callback", trainer.place, why, advice)
