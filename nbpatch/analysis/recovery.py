"""`try` and `with`: statements that go on after their body has raised."""

from __future__ import annotations

import ast
from contextlib import ExitStack

from nbpatch.analysis import assignments, effects, expressions, external, hooks, members, statements
from nbpatch.analysis.machine import Machine
from nbpatch.analysis.moments import Frame
from nbpatch.analysis.values import Barrier, Call, Choice, Const, Generator, Instance, Value

MAY_RAISE = "it depends on whether an exception is raised"


def run_with(machine: Machine, node: ast.With | ast.AsyncWith) -> statements.Flow:
    moment, frames = machine.moment, []
    with ExitStack() as contexts:
        for item in node.items:
            manager = expressions.evaluate(machine, item.context_expr)
            entered = hooks.run(machine, manager, "__enter__") or _entered(machine, manager)
            if item.optional_vars:
                assignments.assign(machine, item.optional_vars, entered)
            frames.append(Frame("with", moment, manager))
            contexts.enter_context(machine.inside(frames[-1]))
        risks, mark, first = machine.risks, len(machine.journal), len(machine.jumps)
        flow = statements.run_block(machine, node.body)
    if risks != machine.risks and any(_may_suppress(machine, frame.value) for frame in frames):
        effects.may_stop_anywhere(machine, machine.journal[mark:])
        frames[-1].may_stop, flow = True, None
    for frame in reversed(frames):
        error = machine.unknown(MAY_RAISE)
        hooks.run(machine, frame.value, "__exit__", error, error, error)
        if held := frame.value.root.holds:
            effects.invalidate(machine, held, f"leaving `{frame.value.text}` may change it")
    _delay_jumps(machine, first)
    return flow


def _entered(machine: Machine, manager: Value) -> Value:
    root = manager.root
    if isinstance(root, Generator) and len(root.yields) == 1:
        return root.yields[0][1]
    hooks.escape(machine, root)
    return Barrier(manager)


def _may_suppress(machine: Machine, manager: Value) -> bool:
    root = manager.root
    if isinstance(root, Choice):
        return any(_may_suppress(machine, leaf) for leaf in root.leaves)
    if isinstance(root, Call) and root.package in external.READING_MODULES:
        return root.short_name in ("suppress", "ExitStack")
    if isinstance(root, Call):
        return not (
            root.name == "open" or machine.library.only_reads(root.package, root.short_name)
        )
    own = root.cls.find("__exit__") if isinstance(root, Instance) and root.cls else None
    function = own or (root.entry.value if isinstance(root, Generator) else None)
    if not (function and function.moment and isinstance(function.node, ast.stmt)):
        return True
    return ("return" if own else "except") in function.moment.unit.source_of(function.node)


def _delay_jumps(machine: Machine, first: int) -> None:
    """A jump out of the body runs the clean-up too, so it may leave with what that wrote."""
    machine.jumps += [(kind, machine.time) for kind in {kind for kind, _ in machine.jumps[first:]}]


def run_try(machine: Machine, node: ast.Try | ast.TryStar) -> statements.Flow:
    risks, mark, first = machine.risks, len(machine.journal), len(machine.jumps)
    frame = Frame("try", machine.moment, Const(None))
    with machine.inside(frame):
        ended = flow = statements.run_block(machine, node.body)
    may_raise = machine.unknown(MAY_RAISE)
    is_safe = risks == machine.risks
    # A body that ends in `raise` may have raised something else before.
    raised = Const(flow == "raise") if is_safe or flow == "raise" else may_raise
    written = machine.journal[mark:] if machine.risks - risks > (flow == "raise") else []

    def recover() -> statements.Flow:
        effects.may_stop_anywhere(machine, [entry for entry in written if _is_setting(entry[2])])
        return handle(node.handlers)

    def handle(handlers: list[ast.ExceptHandler]) -> statements.Flow:
        def run() -> statements.Flow:
            if handlers[0].name:
                members.set_variable(machine, handlers[0].name, may_raise)
            return statements.run_block(machine, handlers[0].body)

        if len(handlers) == 1:
            return run()
        return statements.branch(
            machine, machine.unknown(MAY_RAISE), run, lambda: handle(handlers[1:])
        )

    if node.handlers:
        frame.may_stop = raised.known is not False
        flow = statements.branch(
            machine, raised, recover, lambda: ended or statements.run_block(machine, node.orelse)
        )
    if not node.finalbody:
        return flow
    jumped, activation = len(machine.jumps) > first, machine.stack[-1] if machine.stack else None
    returns = len(activation.returns) if activation else 0
    flow = statements.run_block(machine, node.finalbody) or flow
    if activation and jumped and activation.returns[returns:]:  # these override the earlier ones
        start = frame.moment.time
        own = [each for each in activation.returns[:returns] if each[0].time > start]
        before = activation.returns[: returns - len(own)]
        activation.returns[:] = [*before, *activation.returns[returns:], *own]
    _delay_jumps(machine, first)
    return flow


def _is_setting(old: Value | None) -> bool:
    """Library objects and tensors that a body replaces are followed as if it ran to its end."""
    return old is None or not (old.root.is_data or getattr(old.root, "base", None))
