"""What a step is shown: the document, and the training runs that the user chose."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

from nbpatch.edit.edits import Edit, Insert
from nbpatch.model.errors import NbpatchError, Refusal
from nbpatch.model.outcomes import RunChoice
from nbpatch.model.problem import Note
from nbpatch.notebook.document import Document
from nbpatch.steps.plan import Plan

if TYPE_CHECKING:
    from nbpatch.change.editor import Editor
    from nbpatch.training.program import Program
    from nbpatch.training.run import Run


@dataclass
class Context:
    """The document is traced when a step first asks for its runs. `when` narrows them."""

    document: Document
    run: RunChoice = None
    when: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    @cached_property
    def analysis(self) -> tuple[Program | None, list[Run]]:
        from nbpatch.frameworks.discovery import analyse, has_backward

        is_worth_it = self._may_train or has_backward(self.document)
        return analyse(self.document) if is_worth_it else (None, [])

    @cached_property
    def _may_train(self) -> bool:
        from nbpatch.frameworks.discovery import may_train

        return may_train(self.document)

    @property
    def all_runs(self) -> list[Run]:
        return self.analysis[1] if self._may_train else []

    @property
    def chosen(self) -> list[Run]:
        runs = self.all_runs
        if not runs:
            from nbpatch.frameworks.discovery import why_no_run

            raise why_no_run(self.document, self.analysis[0] if self._may_train else None)
        if not isinstance(self.run, int):
            return runs
        if not 1 <= self.run <= len(runs):
            raise NbpatchError(f"there is no run {self.run}", related=list_runs(runs))
        return [runs[self.run - 1]]

    @property
    def runs(self) -> list[Run]:
        """The chosen runs that the step's `when` holds for."""
        return [
            run
            for run in self.chosen
            if all(_fact(run, name) in wanted for name, wanted in self.when.items())
        ]

    def editor(self, run: Run) -> Editor:
        from nbpatch.change.editor import Editor

        chosen = self.runs
        foreign = {
            value
            for other in self.all_runs
            if other not in chosen
            for value in other.traced_values()
        }
        rates = run.setting("lr").values if len(chosen) == 1 else ()
        nearby = [each for each in chosen if each.moment.scope.module is run.moment.scope.module]
        starts = {each.place for each in nearby}
        made = {optimizer.root.place for each in nearby for optimizer in each.optimizers[:1]}
        repeats = min(len(starts), len(made)) > 1
        return Editor(run.program, foreign, rates[0] if rates else None, repeats)

    def role_expressions(self, name: str) -> list[str]:
        """The code by which $model, $optimizer and so on are known in the chosen runs."""
        texts: list[str] = []
        for run in self.runs:
            values = run.roles().get(name, [])
            roots = {value.root for value in values}
            texts += [value.text for value in values if value is not value.root]
            for call in run.program.trace.calls:
                held = (each for each in (call.callee, call.receiver, *call.arguments) if each)
                texts += [
                    each.text for each in held if each.root in roots and each is not each.root
                ]
        return [text for text in dict.fromkeys(texts) if text]

    def plan_each(self, plan_run: Callable[[Run], Plan]) -> Plan:
        """Join the runs' plans. With no run chosen, they have to be one and the same."""
        plans, refusals = {}, {}
        for run in self.runs:
            try:
                plans[run] = plan_run(run)
            except Refusal as refusal:
                refusals[run] = refusal
        edits = [set(plan.edits) for plan in plans.values()]
        if self.run is None and plans and (refusals or any(each != edits[0] for each in edits)):
            raise Refusal(
                f"there are {len(self.all_runs)} training runs, which need different edits",
                advice="Choose with --run N, or --run all.",
                related=list_runs(self.all_runs),
            )
        for run, refused in refusals.items():
            what = f"run {run.number}: {refused.problem.what}"
            raise Refusal(replace(refused.problem, what=what)) if self.all_runs[1:] else refused
        joined = Plan()
        for plan in plans.values():
            joined.outcomes += plan.outcomes
            new = [edit for edit in plan.edits if edit not in joined.edits]
            # Runs that share code take turns, so that the second sees what the first has added.
            if not any(_touch(edit, other) for edit in new for other in joined.edits):
                joined.edits += new
                joined.warnings += plan.warnings
        return joined


def list_runs(runs: list[Run]) -> list[Note]:
    return [
        Note(f"run {run.number}, {run.optimizer_name.rpartition('.')[2]}", run.place)
        for run in runs
    ]


def _fact(run: Run, name: str) -> str:
    if name == "framework":
        return run.framework
    if name == "loop":
        from nbpatch.training.habits import loop_kind

        return loop_kind(run)
    if name == "optimizer":
        return run.optimizer_name.rpartition(".")[2]
    return str(run.setting(name).value)


def _touch(first: Edit, second: Edit) -> bool:
    """Whether they meet, or bring in the same import or helper at different places."""
    shared = [
        e.code.strip().partition("\n")[0]
        for e in (first, second)
        if isinstance(e, Insert) and e.first
    ]
    if len(shared) == 2 and shared[0] == shared[1]:
        return True
    one, other = first.span, second.span
    is_near = (one.module, one.cell) == (other.module, other.cell)
    return is_near and one.line <= other.end_line and other.line <= one.end_line
