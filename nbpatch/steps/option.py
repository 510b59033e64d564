"""The `option` step: a framework's own arguments and callbacks."""

from __future__ import annotations

import ast
import re
from dataclasses import dataclass
from functools import cached_property

from nbpatch.analysis.operators import plain
from nbpatch.analysis.values import UNKNOWN, Call, Default, NewLiteral, Value
from nbpatch.change.callbacks import add_callback, library_callbacks
from nbpatch.change.changer import Changer, Trainer
from nbpatch.change.editor import Editor
from nbpatch.change.shared_code import check_once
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
        options = dict(step.options)
        if step.patience and step.callback:
            self._check_needs(self.changer.trainer())
            options |= self.changer.prepare_early_stopping(step.patience, self._wanted)
        for keyword, code in options.items():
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

    @cached_property
    def _callback_code(self) -> str:
        stem = re.sub(r"[^\w.-]", "_", self.run.program.document.path.stem)
        return substitute(
            self.step.callback, lambda word: stem if word.name == "notebook" else None
        )

    @property
    def _wanted(self) -> ast.Call:
        call = ast.parse(self._callback_code, mode="eval").body
        assert isinstance(call, ast.Call)
        return call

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
            self.editor.add_import(at, statement)

    def _callback(self, trainer: Call, module: str) -> None:
        wanted = self._wanted
        name = ast.unparse(wanted.func)
        alike = [call for call in library_callbacks(trainer) if call.short_name == name]
        present = next((c for c in alike if not _is_given(c.keywords.get(self.step.beside))), None)
        for call in alike:
            # One that stays beside the new one matters only if it shares a switch with it.
            shares = any(_is_given(call.keywords.get(k.arg or "")) for k in wanted.keywords[-1:])
            for key, avoided in self.step.avoids.items() if call is present or shares else ():
                if key in call.keywords and str(call.keywords[key].known) == avoided:
                    raise self._refusal(f"{key} is {avoided}", "Change that, and try again.")
        if present:
            for keyword in wanted.keywords:
                assert keyword.arg
                old = present.keywords.get(keyword.arg)
                # The names and paths that the user gave it stay.
                is_text = isinstance(getattr(keyword.value, "value", None), str)
                if not is_text if old else not present.args:
                    code = ast.get_source_segment(self._callback_code, keyword.value) or ""
                    self._set(present.argument_or(keyword.arg, None, None), code)
            return
        self.editor.add_import(trainer.moment, f"from {module} import {name}")
        add_callback(self.editor, trainer, self._callback_code)


def _is_given(value: Value | None) -> bool:
    return bool(value and value.known not in (None, False))
