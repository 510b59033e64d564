"""A traced notebook, looked up by syntax: what stands at a place, and who calls or reads it."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

from nbpatch.analysis.moments import Moment
from nbpatch.analysis.values import Call, Function, Instance, Partial, Value
from nbpatch.faults.fragment import FUNCTIONS, Fragment
from nbpatch.faults.names import Names
from nbpatch.model.site import Location, Site, place_of
from nbpatch.notebook.outputs import CellOutput, saved_outputs
from nbpatch.training.program import Program
from nbpatch.training.run import Run

_OPERATIONS = (ast.Call, ast.BinOp, ast.Subscript, ast.Compare, ast.AugAssign, ast.Attribute)


class Code(Names):
    """`runs` are the ones to look at, and `others` those that the user left out."""

    def __init__(self, program: Program, runs: Sequence[Run], others: Sequence[Run] = ()) -> None:
        super().__init__(program.trace.units)
        self.program, self.runs, self.others = program, runs, others
        self._calls: dict[ast.AST, list[Call]] = defaultdict(list)
        self._indexed = 0

    def run_at(self, moment: Moment) -> Run | None:
        """The run that something in a training loop belongs to."""
        started = [run for run in (*self.runs, *self.others) if run.moment.time <= moment.time]
        return max(started, key=lambda run: run.moment.time, default=None)

    def is_chosen(self, moment: Moment) -> bool:
        run = self.run_at(moment)
        halts = (time for time in self.program.trace.halts if run and time > run.moment.time)
        return run not in self.others and all(moment.time <= time for time in halts)

    @cached_property
    def outputs(self) -> dict[int, CellOutput]:
        return saved_outputs(self.program.document)

    @cached_property
    def written_calls(self) -> list[Fragment]:
        return [each for each in self.fragments if isinstance(each.node, ast.Call)]

    def at(self, location: Location) -> list[Fragment]:
        """The operation at a site, or all those that begin or end on a line."""
        place = place_of(location)
        near = [
            each
            for each in self.fragments
            if isinstance(each.node, _OPERATIONS)
            and each.unit.module == place.module
            and (place.module or each.unit.cell == place.cell)
        ]
        if not isinstance(location, Site):
            return [each for each in near if place.line in (each.span.line, each.span.end_line)]
        end = (location.end_line, location.end_column)
        ending = [each for each in near if (each.span.end_line, each.span.end_column) == end]
        exact = [each for each in ending if each.site == location]
        # Python puts a method call over several lines at the method's name.
        chained = [each for each in ending if each.receiver and each.place.line < place.line]
        return (exact or chained)[:1]

    def traced(self, call: Fragment) -> list[Call]:
        """Each time that the tracer saw this call go into a library."""
        calls = self.program.trace.calls
        for each in calls[self._indexed :]:
            if each.node:
                self._calls[each.node].append(each)
        self._indexed = len(calls)
        return self._calls.get(call.node, [])

    def dotted(self, name: Fragment | None) -> str:
        """What an imported name stands for: `torch.nn.functional.relu` for `F.relu`."""
        if name and isinstance(name.node, ast.Attribute):
            owner = self.dotted(name.receiver)
            return owner and f"{owner}.{name.node.attr}"
        is_name = name and isinstance(name.node, ast.Name)
        return self.imports.get(name.text, "") if name and is_name else ""

    @cached_property
    def imports(self) -> dict[str, str]:
        """The dotted meaning of each name that an import binds."""
        bound = (imported_names(each.node) for each in self.fragments)
        return {name: meaning for names in bound for name, meaning in names.items()}

    @cached_property
    def entered(self) -> dict[Fragment, Fragment]:
        """For each call of one of the program's own functions, that function."""
        functions: dict[Fragment, Fragment] = {}
        trace = self.program.trace
        moments = [*(call.moment for call in trace.calls), *(at for at, _ in trace.assignments)]
        for path in dict.fromkeys(moment.path for moment in moments):
            for frame in path:
                own = frame.value
                is_own = frame.kind == "call" and isinstance(own, Function)
                if is_own and isinstance(own, Function) and isinstance(frame.node, ast.Call):
                    call = Fragment(frame.moment.unit, frame.node)
                    functions[call] = Fragment(own.moment.unit, own.node)
        for skipped in trace.calls:
            if (own_function := function_of(skipped.callee)) and (made := Fragment.of(skipped)):
                functions[made] = Fragment(own_function.moment.unit, own_function.node)
        return functions

    def callers(self, function: Fragment) -> list[Fragment]:
        traced = [call for call, entered in self.entered.items() if entered == function]
        name = getattr(function.node, "name", "")
        spellings = {name} if not function.enclosing(ast.ClassDef) else set()
        own = [
            call
            for call in self.written_calls
            if call.callee
            and call.callee.text in ("self" if name == "forward" else "", f"self.{name}")
            and call.enclosing(ast.ClassDef) == function.enclosing(ast.ClassDef)
        ]
        return self.with_lookalikes([*traced, *own], spellings)

    def with_lookalikes(
        self, calls: Sequence[Fragment], spellings: set[str] | None = None
    ) -> list[Fragment]:
        """These calls, and those spelled the same in code that the notebook itself never runs."""
        known = {_spelling(call) for call in calls} | {(text, None) for text in spellings or ()}
        unrun = [
            call
            for call in self.written_calls
            if _spelling(call) in known
            and call not in self.entered
            and all(_is_loaded(each.callee) for each in self.traced(call))
        ]
        return list(dict.fromkeys([*calls, *unrun]))

    def instances(self, cls: Fragment) -> list[Instance]:
        """The objects that are made of one of the program's classes, or of its subclasses."""
        return [
            each
            for each in self.program.trace.instances
            if each.cls and any(older.node is cls.node for older in each.cls.lineage)
        ]


def imported_names(node: ast.AST) -> dict[str, str]:
    """The names that an import statement binds, each with its dotted meaning."""
    if isinstance(node, ast.ImportFrom):
        return {each.asname or each.name: f"{node.module}.{each.name}" for each in node.names}
    meanings = {}
    for alias in node.names if isinstance(node, ast.Import) else ():
        package = alias.name.partition(".")[0]
        meanings[alias.asname or package] = alias.name if alias.asname else package
    return meanings


def function_of(callee: Value) -> Function | None:
    """The program's own function that a call of this value runs: a module's is `forward`."""
    root = callee.root
    if isinstance(root, Partial):
        return function_of(root.function)
    if isinstance(root, Instance) and root.cls:
        method = root.cls.find("__call__") or root.cls.find("forward")
        return function_of(method) if method else None
    return root if isinstance(root, Function) else None


def parameter_for(function: Fragment, call: Fragment, argument: Fragment) -> str:
    """The name under which a function gets one of a call's arguments."""
    assert isinstance(function.node, FUNCTIONS) and isinstance(call.node, ast.Call)
    declared = function.node.args
    names = [each.arg for each in (*declared.posonlyargs, *declared.args)]
    names = names[1:] if names[:1] in (["self"], ["cls"]) else names
    for position, name in enumerate([*names, *(each.arg for each in declared.kwonlyargs)]):
        if call.argument(name, position if position < len(names) else None) == argument:
            return name
    return ""


def _is_loaded(model: Value) -> bool:
    """A model that is read back from a file is taken for the one of its name that was saved."""
    return isinstance(model.root, Call) and model.root.short_name in (
        "load",
        "load_from_checkpoint",
    )


def _spelling(call: Fragment) -> tuple[str, Fragment | None]:
    """`self.head` means one thing in each class."""
    text = call.callee.text if call.callee else ""
    return text, call.enclosing(ast.ClassDef) if text.partition(".")[0] == "self" else None
