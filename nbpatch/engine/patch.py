"""Apply a recipe's steps to a document: all of them, checked, or none."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from nbpatch.edit.comments import stale_comments
from nbpatch.engine.follow import apply_across
from nbpatch.engine.leftovers import leftovers, without_dead_imports
from nbpatch.engine.parameters import optional_parameters, with_required_parameters
from nbpatch.engine.places import cell_changes, move_place
from nbpatch.engine.preconditions import check_builtins, check_requirements
from nbpatch.engine.prose import outdated_prose
from nbpatch.engine.read_back import plan_without_tracing
from nbpatch.engine.review import (
    check_readable,
    check_result,
    check_runs,
    left_out_of_checkpoints,
    refusing_deep_formulas,
)
from nbpatch.frameworks.unread import training_left_out
from nbpatch.model.errors import NbpatchError, NoMatch, Refusal
from nbpatch.model.outcomes import (
    NOT_FOR_THIS_RUN,
    FileOutcome,
    RunChoice,
    Status,
    StepOutcome,
)
from nbpatch.model.place import Place
from nbpatch.model.problem import Note, Problem
from nbpatch.notebook.document import Document
from nbpatch.notebook.marimo import keep_rules
from nbpatch.recipe.model import SetStep, Step
from nbpatch.steps.context import Context, list_runs
from nbpatch.steps.plan import Plan
from nbpatch.steps.registry import plan_step, step_name, uses_runs

MOST_ROUNDS = 8  # for each run


def patch_document(
    document: Document, steps: Sequence[Step], run: RunChoice = None
) -> tuple[FileOutcome, Document]:
    """The outcome, and the patched document; or the same document if nothing is to be written."""
    patch = _Patch(Context(document, run))
    try:
        with refusing_deep_formulas():
            return patch.apply(_join_settings(steps)), patch.context.document
    except (Refusal, NbpatchError) as stop:
        status: Status = "refused" if isinstance(stop, Refusal) else "error"
        status = "skipped" if isinstance(stop, NoMatch) and not patch.matched else status
        return FileOutcome.stopped(
            document.path, status, stop.problem.moved(patch.as_read)
        ), document


def _join_settings(steps: Sequence[Step]) -> list[Step]:
    """Settings depend on one another, so consecutive `set` steps are made together."""
    joined: list[Step] = []
    for step in steps:
        last = joined[-1] if joined else None
        if isinstance(step, SetStep) and isinstance(last, SetStep) and _go_together(last, step):
            recipes = {**last.recipes, **dict.fromkeys(step.settings, step.recipe)}
            joined[-1] = replace(last, settings={**last.settings, **step.settings}, recipes=recipes)
        else:
            joined.append(step)
    return joined


def _go_together(first: Step, second: Step) -> bool:
    return (first.when, first.requires) == (second.when, second.requires) and not (
        first.optional or second.optional
    )


@dataclass
class _Patch:
    context: Context
    outcomes: list[StepOutcome] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    matched: bool = False

    def __post_init__(self) -> None:
        self.original = self.context
        self.traced_alike = self.context  # differs from it only in floats that steer nothing

    def apply(self, steps: list[Step]) -> FileOutcome:
        done, unmatched = [], None
        for step in steps:
            before = self.context
            try:
                self.outcomes += self._carry_out(step)
                done.append(step)
            except NoMatch as miss:
                self.context = before
                unmatched = unmatched or (None if step.optional else miss)
                why = str(Problem(miss.problem.what))
                self.outcomes.append(
                    StepOutcome(step_name(step), "skipped", detail=why, recipe=step.recipe)
                )
        if unmatched or not self.matched:
            raise unmatched or NoMatch("found nothing for the recipe to match.")
        original, planned = self.original.document, self.context.document
        patched = planned
        if planned is not original:
            sets = any(isinstance(step, SetStep) for step in done)
            patched = without_dead_imports(original, planned) if sets else planned
            patched = with_required_parameters(original, patched) if sets else patched
            patched = keep_rules(original, patched)
        if patched is not planned:
            self.context = Context(patched, self.context.run)
        changes = tuple(cell_changes(original, patched))
        if changes:
            check_builtins(patched, changes)
            self._check_settled(done[:-1] if patched is planned else done)
            check_result(original, patched, changes)
            remarks = (*leftovers(patched, changes), *optional_parameters(original, patched))
            self.notes += (note.moved(self.as_read) for note in remarks)
            told = {note.place for note in self.notes if note.quotes_comment}
            self.notes += (note for note in stale_comments(changes) if note.place not in told)
            edited = {change.cell for change in changes if not change.module}
            self.notes += outdated_prose(original, self.outcomes, edited)
        if any(map(uses_runs, done)) and (program := self.original.analysis[0]):
            self.notes += training_left_out(program, self.original.all_runs)
        # Runs that were not chosen may share such a float.
        is_alike = self.context is self.traced_alike and not isinstance(self.context.run, int)
        if changes and any(map(uses_runs, done)) and not is_alike:
            check_runs(self.original, self.context)
            self.notes += left_out_of_checkpoints(self.original, self.context)
        outcomes = tuple(
            replace(each, place=move_place(each.place, planned, patched))
            if each.place
            else replace(each, place=move_place(each.original_place, original, patched))
            for each in self.outcomes
        )
        status: Status = "changed" if changes else "unchanged"
        outcome = FileOutcome(original.path, status, steps=outcomes, changes=changes)
        return outcome.with_notes(*self.notes)

    def _plan(self, step: Step) -> Plan:
        self.context.when = step.when
        if step.when and not self.context.runs:
            skipped = StepOutcome(
                step_name(step), "skipped", detail=NOT_FOR_THIS_RUN, recipe=step.recipe
            )
            return Plan(outcomes=[skipped])
        plan = plan_step(step, self.context)
        self.matched = True
        return plan

    def _carry_out(self, step: Step) -> list[StepOutcome]:
        """Ask a step for edits until it has no more."""
        plans: list[Plan] = []
        start, last = self.context.document, None
        while True:
            try:
                plans.append(plan := last or self._plan(step))
            except NoMatch:
                if not plans:
                    raise
                if isinstance(step, SetStep):
                    raise Refusal(
                        "the patch would hide the training run, so it was not made."
                    ) from None
                plans.append(plan := Plan())
            if len(plans) == 1 and uses_runs(step):
                check_readable(self.context)
            if len(plans) == 1 and plan.edits:
                plan.warnings += check_requirements(step, plan, self.context)
            self.notes += (note.moved(self.as_read) for note in plan.warnings)
            if not plan.edits:
                return self._summarise(plans, start)
            runs = len(self.context.all_runs) if uses_runs(step) else 0
            if len(plans) > MOST_ROUNDS + 2 * runs:
                is_shared = isinstance(step, SetStep) and runs > 1
                raise _at_odds(self.original) if is_shared else _unsettled(step)
            before, document = self.context, apply_across(self.context.document, plan.edits)
            self.context = Context(document, before.run)
            # At once, since new code that calls a rebound built-in would be misread.
            check_builtins(document, tuple(cell_changes(self.original.document, document)))
            last = plan_without_tracing(step, before, plan.edits, document)
            if last and before is self.traced_alike:
                self.traced_alike = self.context

    def _summarise(self, plans: list[Plan], start: Document) -> list[StepOutcome]:
        """Each outcome's old value is from the first plan; a setting's new one is from the last."""
        summaries = []
        for first in plans[0].outcomes:
            later = [
                each
                for plan in plans[1:]
                for each in plan.outcomes
                if (each.name, each.run) == (first.name, first.run)
            ]
            original_place = move_place(first.place, start, self.original.document)
            if first.old != first.new or not later or first.run is None:
                summaries.append(replace(first, original_place=original_place, place=None))
                continue
            last, every = later[-1], (first, *later)
            changed = last.new != first.old or any(each.status == "changed" for each in every)
            detail = next((each.detail for each in every if each.detail), "")
            summaries.append(
                replace(
                    last,
                    status="changed" if changed else last.status,
                    old=first.old,
                    detail=detail,
                    original_place=original_place or self.as_read(last.place),
                )
            )
        return summaries

    def _check_settled(self, steps: list[Step]) -> None:
        """A later step must not undo an earlier one, or a second run would edit again."""
        for step in steps:
            try:
                if self._plan(step).edits:
                    raise _unsettled(step)
            except NoMatch:
                continue

    def as_read(self, place: Place | None) -> Place | None:
        """Where a place of the document as it now stands was when the file was read."""
        return move_place(place, self.context.document, self.original.document)


def _unsettled(step: Step) -> Refusal:
    return Refusal(
        f"the `{step_name(step)}` step of {step.recipe} does not settle",
        why="a second run would change its result again",
        advice="Check that no step undoes another, or matches its own result.",
    )


def _at_odds(context: Context) -> Refusal:
    return Refusal(
        "the runs need the same code changed in different ways",
        why="they share a function, an optimizer or a scheduler",
        advice="Give each its own, or patch one at a time with --run.",
        related=list_runs(context.all_runs),
    )
