"""Names for checkpoints, so that no two notebooks, runs, folds or trials share one."""

from __future__ import annotations

import ast
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from nbpatch.analysis.moments import Frame, Moment
from nbpatch.analysis.values import Call, Value
from nbpatch.change.editor import Editor
from nbpatch.change.insertion_points import InsertionPoint
from nbpatch.change.roles import Roles
from nbpatch.edit.edits import AddArgument, AddParameter, Replace, Surround
from nbpatch.model.errors import Refusal
from nbpatch.model.place import Place
from nbpatch.training.loop.structure import index_of, loops_of
from nbpatch.training.run import Run

_KINDS = ("float", "int", "categorical", "uniform", "loguniform", "discrete_uniform")
_SUGGESTIONS = tuple(f"suggest_{kind}" for kind in _KINDS)
_SEARCHES = ("optimize", "agent", "fmin", "gp_minimize", "Tuner", "with_parameters")


@dataclass
class CheckpointNames:
    """`given` is the file or folder that the user asks for, if any."""

    run: Run
    chosen: Sequence[Run]
    all_runs: Sequence[Run]
    given: str
    editor: Editor

    def __post_init__(self) -> None:
        statement = self.run.moment.statement
        self.twins = [each for each in self.all_runs if each.moment.statement is statement]
        self.start = _start_of(self.run)
        self.loops = [frame for frame in self.start.path if frame.kind in ("loop", "turn")]

    @property
    def notebook(self) -> str:
        return self.run.program.document.path.stem

    @property
    def is_repeated(self) -> bool:
        """Whether the same code trains more than once."""
        return bool(self.loops or self.twins[1:] or self._suggestions or self._search)

    def varies(self, value: Value) -> bool:
        """Whether the notebook's own name for a folder is made from each loop's variable."""
        words = set(re.findall(r"\w+", f"{value.text} {value.root.text}"))
        targets = (getattr(loop.moment.statement, "target", None) for loop in self.loops)
        needed = [set(re.findall(r"\w+", ast.unparse(each) if each else "")) for each in targets]
        needed += [{"number"}] * bool(self._suggestions or self._search)
        return all(words & each for each in needed)

    def can_be_written_at(self, at: Moment) -> bool:
        """Whether all that tells this run from the others is settled by then."""
        repeats = (frame for frame in self.start.path if frame.kind in ("loop", "turn", "call"))
        is_inside = not self.is_repeated or all(frame in at.path for frame in repeats)
        return is_inside and all(call.time < at.time for call in self._suggestions)

    def code(self, at: Moment, stem: str, suffix: str = "", parent: str = "") -> str:
        """A string for use `at` a moment. `parent` is code for the folder that holds it."""
        if not self.can_be_written_at(at):
            late = [call.place for call in self._suggestions if call.time > at.time]
            why = "a parameter is drawn after this starts" if late else "this serves all of them"
            advice = "Draw all parameters first." if late else "Make one for each run."
            raise shared(late[0] if late else at.place, why, advice)
        stem += f"-run{self.twins[0].number}" * (len(self.twins) < len(self.all_runs))
        starts = [_start_of(each) for each in self.twins]
        if len({_repeats(start) for start in starts}) > 1:
            fields = [self._parameter(starts)]
        else:
            callers = list({_calls_to(start): start for start in starts}.values())
            fields = [self._parameter(callers)] if callers[1:] else []
            fields += [self._turn(loop, at) for loop in self.loops]
        fields += self._trial(at)
        if not (fields or parent):
            return json.dumps(stem + suffix, ensure_ascii=False)
        head, tail = (text.replace("{", "{{").replace("}", "}}") for text in (stem, suffix))
        head = f"{{{parent}}}/{head}" if parent else head
        text = head + "".join(f"-{{{field}}}" for field in fields) + tail
        return "f" + json.dumps(text, ensure_ascii=False)

    def code_within(self, folder: Value, at: Moment, name: str) -> str:
        """A folder of the run's own, inside one that the notebook names."""
        parent = self.editor.writer(at).name(folder) or ""
        if re.fullmatch(r"[\w.]+", parent):
            return self.code(at, name, parent=parent)
        is_here = folder.moment and folder.moment.scope is at.scope
        is_formula = is_here and not isinstance(folder.node, ast.Constant)
        if isinstance(folder.known, str) and not is_formula:
            return self.code(at, f"{folder.known.rstrip('/')}/{name}")
        writer = self.editor.writer(at)
        parent = folder.text if is_here else writer.code(folder) or '"checkpoints"'
        join = f"{writer.module('os')}.path.join"
        self.editor.require_imports(writer)
        return f"{join}({parent}, {self.code(at, name)})"

    @cached_property
    def _suggestions(self) -> list[Call]:
        """Where an Optuna trial that this run belongs to draws its parameters."""
        calls = (call for call in self.run.program.calls(*_SUGGESTIONS) if call.receiver)
        return [
            call
            for call in calls
            if call.moment.shared_depth(self.start) and call.time <= self.start.end
        ]

    @cached_property
    def _search(self) -> Call | None:
        """A library's call that runs the training again and again."""
        callers = {frame.moment for frame in self.start.path if frame.kind == "branch"}
        return next((c for c in self.run.program.calls(*_SEARCHES) if c.moment in callers), None)

    def _trial(self, at: Moment) -> list[str]:
        """A study that starts again draws other parameters, so the number is not enough."""
        if not (self._suggestions and (receiver := self._suggestions[0].receiver)):
            if search := self._search:
                why = f"{search.short_name} runs this with settings that the file does not see"
                raise shared(search.place, why, "Start the runs from a loop, and try again.")
            return []
        trial, writer = self._name(receiver, at, "trial"), self.editor.writer(at)
        digest = f"{writer.module('zlib')}.crc32(repr({trial}.params).encode())"
        self.editor.require_imports(writer)
        name = self.editor.fresh_name("params_hash")
        self.editor.before(at, f"{name} = {digest}")
        return [f"{trial}.number", f"{name}:08x"]

    def _parameter(self, starts: list[Moment]) -> str:
        """The parameter that tells apart these calls of a function that trains, or a new one."""
        calls = [[frame for frame in start.path if frame.kind == "call"][-1] for start in starts]
        function, shares_loops = calls[0].value, len({*map(_repeats, starts)}) == 1
        is_each_seen = shares_loops or not any(start.loops for start in starts)
        if isinstance(function.node, ast.FunctionDef) and function.moment and is_each_seen:
            for name in (n.arg for n in ast.walk(function.node.args) if isinstance(n, ast.arg)):
                if _are_distinct([start.scope.lookup(name, start.time) for start in starts]):
                    return name
            nodes = [call.node for call in calls if isinstance(call.node, ast.Call)]
            if len({*nodes}) == len(starts) and not function.node.args.kwarg:
                name = self.editor.fresh_name("run_number")
                span = function.moment.unit.span(function.node)
                self.editor.add(function.moment, AddParameter(span, name, "0"))
                for number, (call, node) in enumerate(zip(calls, nodes, strict=True), 1):
                    span = call.moment.unit.span(node)
                    self.editor.add(call.moment, AddArgument(span, name, str(number)))
                return name
        why = "no number or word that it is given tells this call from the others"
        raise shared(starts[-1].at_depth(0).place, why, "Pass each a name, and try again.")

    def _turn(self, loop: Frame, at: Moment) -> str:
        """The variable that tells one turn of a loop around the run from another."""
        statement, scope, counted = loop.moment.statement, loop.moment.scope, index_of(loop)
        if not isinstance(statement, ast.For):
            why = "no variable counts this loop's turns"
            raise shared(loop.moment.place, why, "Write it as a `for` loop, and try again.")
        names = [node.id for node in ast.walk(statement.target) if isinstance(node, ast.Name)]
        turns = {
            frame: each.moment.time
            for each in self.twins
            for frame in each.moment.path
            if frame.kind == "turn" and frame.moment is loop.moment
        }
        for name in [counted[0]] if counted else names:
            value = scope.lookup(name, at.time)
            is_telling = turns and _are_distinct([scope.lookup(name, t) for t in turns.values()])
            if value and (counted or is_telling):
                seen = at.scope.lookup(name, at.time)
                return name if seen and seen.root is value.root else self._name(value, at, name)
        if scope not in at.scope.chain():
            why = "no variable that the training code sees counts this loop's turns"
            advice = "Count them with enumerate, pass the count in, and try again."
            raise shared(loop.moment.place, why, advice)
        unit, is_split = loop.moment.unit, "split" in ast.unparse(statement.iter)
        name = self.editor.fresh_name("fold" if is_split else "run_index")
        target = unit.text(statement.target)
        is_bare = isinstance(statement.target, ast.Tuple) and not target.endswith(")")
        counting = f"{name}, ({target})" if is_bare else f"{name}, {target}"
        self.editor.add(loop.moment, Replace(unit.span(statement.target), counting))
        self.editor.add(loop.moment, Surround(unit.span(statement.iter), "enumerate(", ")"))
        return name

    def _name(self, value: Value, at: Moment, what: str) -> str:
        roles = Roles(self.run, InsertionPoint.beside(at, "before"), self.editor)
        try:
            if (name := roles.name(value, what)).isidentifier():
                return name
        except Refusal:
            pass
        raise shared(at.place, f"{what} is not known here", "Pass it in, and try again.")


def steps_between_saves(every: int, run: Run) -> int:
    """`every`, but fewer in a run that is so short that a break would lose most of it."""
    total = run.setting("total_steps").value
    return min(every, max(1, total // 4)) if isinstance(total, int) and total < 2 * every else every


def shared(place: Place | None, why: str, advice: str) -> Refusal:
    return Refusal("cannot give each run a checkpoint of its own", place, why, advice)


def _start_of(run: Run) -> Moment:
    return loops_of(run.loop)[0].moment if run.loop else run.moment


def _calls_to(start: Moment) -> tuple[ast.AST | None, ...]:
    return tuple(frame.node or frame.moment.statement for frame in start.path)


def _repeats(start: Moment) -> tuple[ast.stmt, ...]:
    return tuple(frame.moment.statement for frame in start.path if frame.kind in ("loop", "turn"))


def _are_distinct(values: Sequence[Value | None]) -> bool:
    """Whether each is a number or a word that can stand in a file's name, and no two are alike."""
    known = (each.known for each in values if each)
    words = {str(each).lower() for each in known if isinstance(each, int | float | str)}
    return len(words) == len(values) and all(re.fullmatch(r"[\w.+=-]+", word) for word in words)
