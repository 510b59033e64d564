"""Gives each call of a config library to its reader."""

from __future__ import annotations

import ast
from collections.abc import Callable

from nbpatch.analysis.library import Library
from nbpatch.analysis.machine import Invocation, Machine
from nbpatch.analysis.values import Ref, Value, as_op
from nbpatch.configs import argparse, fire

FUNCTIONS: dict[str, Callable[[Invocation], Value | None]] = {
    "argparse.ArgumentParser": argparse.make_parser,
    "fire.Fire": fire.run,
    "typer.run": fire.run,
    "typer.Option": fire.typer_option,
}
DECORATORS: dict[str, Callable[[Machine, ast.expr, Ref, Value], Value | None]] = {
    "click": fire.click_decorator,
}


class ConfigLibrary(Library):
    def work_out(self, invocation: Invocation, callee: Value) -> Value | None:
        root = callee.root
        if isinstance(root, Ref):
            is_passed_on = root.name.endswith(("add_argparse_args", "add_config_arguments"))
            if is_passed_on and invocation.args:
                return invocation.args[0]
            return FUNCTIONS[root.name](invocation) if root.name in FUNCTIONS else None
        if method := as_op(root, "attr"):
            owner, name = method.operands[0].root, method.operands[1].known
            if isinstance(owner, argparse.Parser):
                return argparse.call_method(invocation, owner, name)
        return None

    def decorate(self, machine: Machine, node: ast.expr, by: Value, target: Value) -> Value | None:
        root = by.root
        if isinstance(root, Ref) and (reader := DECORATORS.get(root.name.partition(".")[0])):
            return reader(machine, node, root, target)
        return None
