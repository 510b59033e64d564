"""The `option` step: a framework's own arguments and callbacks."""

from __future__ import annotations

import ast
from dataclasses import dataclass

from nbpatch.analysis.numeric import sources
from nbpatch.analysis.operators import plain
from nbpatch.analysis.values import (
    UNKNOWN,
    Call,
    Default,
    Instance,
    NewLiteral,
    Table,
    Value,
    as_call,
)
from nbpatch.change.changer import Changer, Trainer
from nbpatch.change.editor import Editor
from nbpatch.change.shared_code import check_once
from nbpatch.edit.imports import ensure_import
from nbpatch.frameworks.registry import changer_for
from nbpatch.model.errors import Refusal
from nbpatch.recipe.model import OptionStep
from nbpatch.recipe.template import substitute
from nbpatch.steps.context import Context
from nbpatch.steps.plan import Plan
from nbpatch.steps.run_plan import run_plan
from nbpatch.training.run import Run


def plan(step: OptionStep, context: Context) -> Plan:
    if step.once:
        check_once(step.recipe, context.runs)
    return context.plan_each(lambda run: set_options(step, run, context.editor(run)))


def set_options(step: OptionStep, run: Run, editor: Editor) -> Plan:
    return _Options(step, run, editor, changer_for(run, editor)).plan()


@dataclass
class _Options:
    step: OptionStep
    run: Run
    editor: Editor
    changer: Changer[Run]

    def plan(self) -> Plan:
        step, run = self.step, self.run
        for keyword, avoided in step.avoids.items():
            if str(self.changer.option(keyword).known) == avoided:
                raise self._refusal(f"{keyword} is {avoided}", "Change that, and try again.")
        for keyword, code in step.options.items():
            self._set(self.changer.option(keyword), code)
        if step.start or step.callback or step.needs or step.logs:
            trainer = self.changer.trainer()
            self._check_needs(trainer)
            for keyword, code in step.start.items():
                given = trainer.start.argument_or(
                    keyword, trainer.start_positions.get(keyword), None
                )
                if given.known in (None, False):  # a checkpoint that the user names stays
                    self._set(given, code)
            if step.callback:
                self._callback(trainer.made, trainer.callbacks_module)
        named = [*step.options, *step.start, *filter(None, [step.callback.partition("(")[0]])]
        standing = "not set" if self.editor.edits else "set"
        return run_plan(step, run, self.editor, ", ".join(named), standing)

    def _refusal(self, why: str, advice: str) -> Refusal:
        return Refusal(f"cannot apply {self.step.recipe}", self.run.place, why, advice)

    def _check_needs(self, trainer: Trainer) -> None:
        for keyword in self.step.needs:
            if trainer.made.argument_or(keyword, None, None).known is None:
                raise self._refusal(f"the trainer has no {keyword}", "Give it one, and try again.")
        for metric in self.step.logs:
            if metric not in (logged := trainer.logged_metrics):
                advice = f"It logs {', '.join(logged)}. " if logged else ""
                raise self._refusal(
                    f"the module's validation is not seen to log {metric}",
                    f"{advice}Log it in validation_step, or name another metric.",
                )

    def _set(self, value: Value, code: str) -> None:
        trainer = next((each.text for each in self.run.roles().get("trainer", [])), "")
        code = substitute(code, lambda role: trainer if role.is_code else None)
        try:
            constant = ast.literal_eval(code)
        except ValueError:
            constant = UNKNOWN
        if constant is False and isinstance(value, Default):
            return
        if constant is not UNKNOWN and plain(value) == constant:
            return
        at = value.call.moment if isinstance(value, Default) else value.moment
        self.editor.set(value, NewLiteral(constant, code))
        for statement in self.step.imports if at and constant is UNKNOWN else ():
            assert at
            for edit in ensure_import(self.run.program.document, statement, at.span):
                self.editor.add(at, edit)

    def _callback(self, trainer: Call, module: str) -> None:
        wanted = ast.parse(self.step.callback, mode="eval").body
        assert isinstance(wanted, ast.Call)
        name, given = ast.unparse(wanted.func), trainer.argument_or("callbacks", None, None)
        held = (as_call(root) for root in sources(given, lambda root: isinstance(root, Call)))
        if present := next((call for call in held if call and call.short_name == name), None):
            for keyword in wanted.keywords:
                assert keyword.arg
                old = present.keywords.get(keyword.arg)
                # The names and paths that the user gave it stay.
                is_text = isinstance(getattr(keyword.value, "value", None), str)
                if not is_text if old else not present.args:
                    code = ast.get_source_segment(self.step.callback, keyword.value) or ""
                    self._set(present.argument_or(keyword.arg, None, None), code)
            return
        statement = f"from {module} import {name}"
        for edit in ensure_import(self.run.program.document, statement, trainer.moment.span):
            self.editor.add(trainer.moment, edit)
        if isinstance(given, Default):
            self.editor.add_argument(trainer, "callbacks", f"[{self.step.callback}]")
        else:
            listed = ", ".join([*self._items(given), self.step.callback])
            self.editor.replace(given, f"[{listed}]")

    def _items(self, given: Value) -> list[str]:
        """The code for the callbacks that the trainer has."""
        if given.moment and isinstance(given.node, ast.expr):
            source, node = given.moment.unit.source, given.node
            texts = [
                ast.get_source_segment(source, each) or ""
                for each in (node.elts if isinstance(node, ast.List) else [node])
            ]
            if given.known is None:
                return []
            is_one = isinstance(given.root, Instance) or _makes_a_callback(given)
            if (isinstance(node, ast.List) and "#" not in given.text) or is_one:
                return texts
            if isinstance(given.root, Table) and not isinstance(node, ast.List):
                return [f"*{texts[0]}"]
        raise self._refusal("its callbacks cannot be traced", "Pass them as a list, and try again.")


def _makes_a_callback(value: Value) -> bool:
    call = as_call(value)
    return bool(call and call.short_name[:1].isupper())
