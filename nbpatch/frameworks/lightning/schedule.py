"""Changing the schedule that a Lightning module's `configure_optimizers` returns."""

from __future__ import annotations

import ast
from functools import partial

from nbpatch.analysis.codegen import spell
from nbpatch.analysis.moments import Moment
from nbpatch.analysis.values import (
    Const,
    NewLiteral,
    Op,
    Returned,
    Table,
    Value,
    signature,
)
from nbpatch.change.callbacks import library_callbacks
from nbpatch.change.editor import Editor
from nbpatch.change.schedule.goal import Goal, Request
from nbpatch.change.schedule.names import Inexpressible
from nbpatch.change.schedule.removal import binding, remove_helpers
from nbpatch.change.schedule.reschedule import first_that_works
from nbpatch.change.schedule.source import ScheduleCode
from nbpatch.change.schedule.span import warn_of_early_stop
from nbpatch.change.schedule.stale import names_other_shape
from nbpatch.frameworks.lightning.read import FitRun, returned_entries
from nbpatch.model.errors import Refusal
from nbpatch.model.place import Place
from nbpatch.training.data import has_length
from nbpatch.training.known.versions import ESTIMATED_STEPS
from nbpatch.training.loop.counts import Length
from nbpatch.training.loop.tokens import estimate
from nbpatch.training.schedule.schedule import Schedule


class ModuleHost:
    """A schedule in `configure_optimizers`."""

    def __init__(self, run: FitRun, schedule: Schedule) -> None:
        self.run, self.schedule = run, schedule

    def length(self, request: Request) -> Length:
        run = self.run
        if request.total:
            return Length(request.total, "given", exact=False)
        if request.tokens:
            window, epochs = run.argument("accumulate_grad_batches", 1), run.argument("max_epochs")
            is_alone = {"devices", "num_nodes", "strategy", "gpus"}.isdisjoint(run.trainer.keywords)
            processes = None if is_alone else Op("attr", (run.trainer, Const("world_size")))
            return estimate(request.tokens, run.loader, window, epochs, request.seq_len, processes)
        if scheduler := run.accumulation_scheduler:
            raise _unknown_length(scheduler.place, "Lightning's count of steps leaves this out")
        if run.is_unbounded:
            why = "the trainer has no bound on epochs or steps"
            advice = "Give the trainer max_epochs, or give the length with --set total_steps=N."
            raise _unknown_length(run.trainer.place, why, advice)
        data = run.facts.get("train_dataloader")
        if data and has_length(data) is False and run.argument("max_steps", -1).number == -1:
            raise _unknown_length(
                run.place,
                "the data is a stream, and the trainer has no max_steps",
                "Give it with --set total_tokens=N (per epoch) or --set total_steps=N.",
            )
        assert run.call.receiver
        total = run.setting("total_steps").value
        if not run.program.environment.has(ESTIMATED_STEPS) and isinstance(total, int):
            return Length(NewLiteral(total, spell(total), "total_steps"), "the data's size")
        run.program.environment.need(ESTIMATED_STEPS, "give the length with --set total_steps=N")
        # The trainer's root has no name of its own, so it is written as `self.trainer`.
        steps = Op("attr", (run.call.receiver.root, Const("estimated_stepping_batches")))
        if isinstance(total, int):
            run.program.sizes.told[signature(steps)] = total
        return Length(steps, "the trainer's own count")

    def _return(self) -> Moment:
        run = self.run
        run.need_automatic_optimization("the schedule")
        if hook := run.steps_by_hook:
            raise Refusal(
                "cannot tell how a new scheduler would be stepped",
                hook.place,
                "the module steps its schedulers itself",
                "Remove lr_scheduler_step, and try again.",
            )
        configured = run.configured
        returns = configured.returns if isinstance(configured, Returned) else []
        parts = self.schedule.parts
        if (
            len(returns) != 1
            or len(run.schedules) != 1
            or not all(part.scheduler for part in parts)
        ):
            raise Refusal(
                "cannot tell where the schedule belongs",
                run.place,
                "configure_optimizers has several optimizers or returns, or optimizer_step sets "
                "the rate",
                "Change the schedule there by hand.",
            )
        return returns[0]

    def _optimizer(self, source: ScheduleCode, at: Moment) -> str:
        """The optimizer's name, which it is given if it is made in the `return` itself."""
        root = self.schedule.optimizer.root
        if name := source.writer.name(root):
            return name
        if not (root.node and root.moment and root.moment.statement is at.statement):
            return source.code(root)
        source.preamble.append(f"optimizer = {ast.get_source_segment(at.unit.source, root.node)}")
        return "optimizer"

    def replace_schedule(self, goal: Goal, editor: Editor) -> None:
        at = self._return()
        if goal.shape and goal.length and goal.length.exact:
            for call in library_callbacks(self.run.trainer):
                if call.short_name == "EarlyStopping":
                    warn_of_early_stop(call.place, self.run.argument("max_epochs").number, editor)
        attempts = (self._swap_scheduler, self._rewrite_return)
        first_that_works(editor, [partial(each, goal, editor, at) for each in attempts])

    def _swap_scheduler(self, goal: Goal, editor: Editor, at: Moment) -> None:
        """Lightning steps the old one at each step already, so the rest can stay."""
        parts = self.schedule.parts
        old = parts[0].scheduler if len(parts) == 1 and parts[0].lockstep else None
        if not old or old.children or old.kind.shape == "plateau":
            raise Inexpressible(self.schedule.optimizer.root)
        made = old.call.moment
        source = ScheduleCode(editor, self.schedule, made, literals=True)
        optimizer = source.writer.name(self.schedule.optimizer.root)
        if not (optimizer and made.scope is at.scope and made.path == at.path):
            raise Inexpressible(self.schedule.optimizer.root)
        function = remove_helpers(self.run.program, [old], made, editor)
        definitions, call = source.lambda_parts(goal, optimizer, function)
        if definitions:
            editor.before(made, f"\n{definitions}\n\n")
        editor.replace(old.call, call)

    def _rewrite_return(self, goal: Goal, editor: Editor, at: Moment) -> None:
        source = ScheduleCode(editor, self.schedule, at, literals=True)
        optimizer = self._optimizer(source, at)
        old = [part.scheduler for part in self.schedule.parts if part.scheduler]
        name = (source.writer.name(old[-1].root) if old else None) or ""
        name = name if name.isidentifier() and not names_other_shape(name, goal.shape) else ""
        name = name or "scheduler"
        block = at.unit.block(at.statement)
        made = binding(self.run.program, old[-1]) if old else None
        # In the old one's place, a comment at the end of its line stays with the scheduler.
        place = made if made and made.statement in block[: block.index(at.statement)][-1:] else None
        code = source.lambda_scheduler(goal, name, optimizer, self._remove_old(editor, at, place))
        returned = f'return [{optimizer}], [{{"scheduler": {name}, "interval": "step"}}]'
        if place:
            editor.replace_statement(place, code)
        editor.replace_statement(at, returned if place else f"{code}\n{returned}")

    def _remove_old(self, editor: Editor, at: Moment, but: Moment | None) -> str:
        program = self.run.program
        old = [part.scheduler for part in self.schedule.parts if part.scheduler]
        roots = {scheduler.root for scheduler in old}
        statements = [point for scheduler in old if (point := binding(program, scheduler))]
        for (
            moment,
            value,
        ) in program.trace.assignments:  # such as {"scheduler": ..., "interval": ...}
            holds = isinstance(value.root, Table) and any(
                each in roots for each, _ in returned_entries(value)
            )
            if holds and moment.scope is at.scope:
                statements.append(moment)
        for point in statements:
            if point.scope is at.scope and not (but and point.statement is but.statement):
                editor.replace_statement(point)
        return remove_helpers(program, old, at, editor)

    def chain_warmup(self, warmup: Value, editor: Editor) -> None:
        at = self._return()

        def attempt() -> None:
            source = ScheduleCode(editor, self.schedule, at, literals=True)
            optimizer = self._optimizer(source, at)
            old = [_old_configuration(at, self.run, source)]
            code = source.linear_warmup(warmup, "warmup_scheduler", optimizer)
            listed = ", ".join([*old, '{"scheduler": warmup_scheduler, "interval": "step"}'])
            editor.replace_statement(at, f"{code}\nreturn [{optimizer}], [{listed}]")

        first_that_works(editor, [attempt])


def _unknown_length(
    place: Place | None, why: str, advice: str = "Give it with --set total_steps=N."
) -> Refusal:
    return Refusal("cannot tell how long the run is", place, why, advice)


def _old_configuration(at: Moment, run: FitRun, source: ScheduleCode) -> str:
    """The scheduler that is returned now, as an entry for a list of them."""
    returned = run.configured.root if run.configured else None
    entries = returned.store.current if isinstance(returned, Table) else {}
    listed = entries[1].root if 1 in entries else None
    old = listed.values() if isinstance(listed, Table) and listed.kind == "list" else []
    old = old or [entry for entry in [entries.get("lr_scheduler")] if entry]
    texts = [source.writer.name(each) or ast.unparse(each.node) for each in old if each.node]
    if "monitor" in entries and texts:
        return f'{{"scheduler": {texts[0]}, "monitor": {entries["monitor"].text}}}'
    if not texts:
        raise Refusal("cannot tell what is returned", at.place, "return [optimizer], [scheduler]")
    return ", ".join(texts)
