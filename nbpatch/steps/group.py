"""The `group` step: an option of their own for some of the optimizer's parameters."""

from __future__ import annotations

import ast
import re
from dataclasses import dataclass

from nbpatch.analysis.codegen import spell
from nbpatch.analysis.moments import Moment
from nbpatch.analysis.numeric import same
from nbpatch.analysis.values import Call, Const, Instance, NewLiteral, Table, Value
from nbpatch.change.editor import Editor
from nbpatch.change.groups import Split, check_schedule, split_groups, written_at
from nbpatch.change.naming import nearest_name
from nbpatch.model.errors import Refusal
from nbpatch.recipe.model import GroupStep, Number
from nbpatch.steps.context import Context
from nbpatch.steps.plan import Plan
from nbpatch.steps.run_plan import run_plan
from nbpatch.training.head import has_task_head, head_path
from nbpatch.training.loop.structure import models_of
from nbpatch.training.optimizer import Optimizer
from nbpatch.training.preconditions import model_calls, need_fixed_groups, need_sized_weights
from nbpatch.training.run import Run
from nbpatch.training.schedule.schedule import Schedule

HEAD_FACTOR = 10
IN_HEAD = re.compile(r"(?<!not) in head_parameters")
TELLS_NORMS = re.compile(r"(?i)dim|shape|size|norm|bn|ln")
HIDES_MEMBERS = ("DataParallel", "DistributedDataParallel", "FullyShardedDataParallel")


def plan(step: GroupStep, context: Context) -> Plan:
    return context.plan_each(lambda run: _Grouper(step, run, context.editor(run)).plan())


def _levels_groups(schedule: Schedule) -> bool:
    """Whether all groups train at one rate, whatever they were made with."""
    peaks = schedule.peak.values if schedule.peak else []
    is_scaled = any(part.group_factor for part in schedule.parts)
    is_written = any(part.writes for part in schedule.parts)
    is_level = all(same(peak, peaks[0]) for peak in peaks) if peaks else is_written
    return is_level and not is_scaled


@dataclass
class _Grouper:
    step: GroupStep
    run: Run
    editor: Editor

    def plan(self) -> Plan:
        run = self.run
        schedules = list(run.schedules)
        detail = self._head(schedules) if self.step.members == "head" else self._vectors(schedules)
        if self.editor.edits:
            need_fixed_groups(run)
        if self.editor.edits and (place := run.resumes()):
            self.editor.warn(
                place,
                "the run resumes from a checkpoint. One saved before this patch has other groups. "
                "To go on from one, load all of it but the optimizer's state.",
            )
        setting = run.setting(self.step.option)
        values = setting.value if isinstance(setting.value, list) else [setting.value]
        shown = ", ".join(map(spell, values)) if setting.status == "found" else setting.status
        name = f"{self.step.option} by group"
        return run_plan(self.step, run, self.editor, name, shown, detail, setting.place)

    def _vectors(self, schedules: list[Schedule]) -> str:
        wanted = self.step.value
        assert isinstance(wanted, Number)
        detail = "" if schedules else "the trainer exempts biases and norms itself"
        for schedule in schedules:
            optimizer = schedule.optimizer
            decays = [value.number for value in optimizer.option("weight_decay")]
            if optimizer.kind and optimizer.kind.family == "muon":
                continue  # it takes only matrices
            is_split = len(set(decays)) > 1
            is_done = wanted.value in decays and not (is_split and self._misses_norms(optimizer))
            if is_done or (optimizer.kind and not decays):
                detail = "the groups already differ" if is_split else "there is no decay to lift"
                continue
            check_schedule(schedule, keeps_ratios=False)
            what = "cannot tell the weights from the biases"
            need_sized_weights(self.run, what, written_at(optimizer).time)
            tests = (lambda p: f"{p}.ndim > 1"), (lambda p: f"{p}.ndim <= 1")
            split_groups(optimizer, Split(*tests, "weight_decay", wanted.text), self.editor)
        return "biases and norms" if self.editor.edits else detail

    def _misses_norms(self, optimizer: Optimizer) -> bool:
        """Whether the model has a norm layer, and the groups are picked with no regard to one."""
        code = []
        for members in (group and group.store.get("params") for group in optimizer.groups):
            if not (members and members.moment and isinstance(members.node, ast.ListComp)):
                return False
            at, nodes = members.moment, ast.walk(members.node)
            read = (at.scope.lookup(n.id, at.time) for n in nodes if isinstance(n, ast.Name))
            lists = (value.root for value in read if value and isinstance(value.root, Table))
            code += [members.text, *(each.text for each in lists)]
        layers = (call.short_name for call in model_calls(self.run, self.run.moment.time))
        return any("Norm" in name for name in layers) and not TELLS_NORMS.search(" ".join(code))

    def _head(self, schedules: list[Schedule]) -> str:
        if len(schedules) != 1:
            why = "it has several optimizers" if schedules else "the trainer makes the optimizer"
            advice = "Set their rates by hand." if schedules else "Pass one in `optimizers=`."
            raise Refusal("cannot give the head its own rate", self.run.place, why, advice)
        optimizer, wanted = schedules[0].optimizer, self.step.value
        rates = optimizer.option("lr")
        mine = [
            rate
            for group in optimizer.groups
            if group and IN_HEAD.search(group.text) and (rate := group.store.get("lr"))
        ]
        if mine or not all(same(rate, rates[0]) for rate in rates):
            if _levels_groups(schedules[0]):
                check_schedule(schedules[0], keeps_ratios=True)
            if isinstance(wanted, Number):
                self._retune(mine, rates, NewLiteral(wanted.value, wanted.text))
            return "" if mine else "the groups already have their own rates"
        at = written_at(optimizer)
        check_schedule(schedules[0], keeps_ratios=True)
        name, head = self.editor.fresh_name("head_parameters"), self._head_code(optimizer, at)
        self.editor.before(at, f"{name} = {head}")
        code = wanted.text if isinstance(wanted, Number) else self._multiple(rates[0], at)
        tests = (lambda p: f"{p} not in {name}"), (lambda p: f"{p} in {name}")
        split_groups(optimizer, Split(*tests, "lr", code), self.editor)
        return f"the head is {head}"

    def _retune(self, mine: list[Value], rates: list[Value], new: NewLiteral) -> None:
        if not mine and new.number not in (rate.number for rate in rates):
            raise Refusal(
                "the groups already have their own rates",
                rates[0].place,
                "which of them is the head's cannot be told",
                "Change it there.",
            )
        for rate in mine:
            if rate.number != new.number:
                self.editor.replace(rate, new.text)

    def _multiple(self, rate: Value, at: Moment) -> str:
        name = self.editor.writer(at).name(rate)
        if name and not isinstance(rate, Const):
            return f"{HEAD_FACTOR} * {name}"
        if rate.number is not None:
            return spell(float(HEAD_FACTOR * rate.number))
        if code := self.editor.writer(at, literals=True).code(rate):
            return f"{HEAD_FACTOR} * {code if ' ' not in code else f'({code})'}"
        raise Refusal(
            "cannot work out the head's rate",
            rate.place or at.place,
            "the body's cannot be traced",
            "Give it with --set head_lr=RATE.",
        )

    def _head_code(self, optimizer: Optimizer, at: Moment) -> str:
        models = models_of([optimizer])
        model = models[0]
        name = nearest_name(model, at) if len(models) == 1 else None
        wrappers = [
            call.short_name
            for call in self.run.program.calls("compile", *HIDES_MEMBERS)
            if call.args and call.args[0].root is model.root and call.time < at.end
        ]
        if name and self.step.module:
            path = self._given_path(model, at)
        elif name and not set(wrappers) & set(HIDES_MEMBERS):
            if has_task_head(model):
                return f"set({name}.parameters()) - set({name}.base_model.parameters())"
            path = head_path(model, at.time) or []
        else:
            path = []
        takes_all = all(part.root is model.root for part in optimizer.modules)
        if not (path and takes_all):
            why = "no one layer is seen to make its output"
            advice = "Name it with --set head=MODULE, as named_modules() does."
            if not (name and takes_all):
                why, advice = "the optimizer holds no one whole model", "Split the groups by hand."
            raise Refusal("cannot tell the model's head from its body", at.place, why, advice)
        if all(key.isidentifier() or (key.isdigit() and not wrappers) for key in path):
            steps = "".join(f"[{key}]" if key.isdigit() else f".{key}" for key in path)
            return f"set({name}{steps}.parameters())"
        return f"set({name}.get_submodule({spell('.'.join(path))}).parameters())"

    def _given_path(self, model: Value, at: Moment) -> list[str]:
        path, root = self.step.module.split("."), model.root
        is_own = isinstance(root, Instance) and root.inherits("Module", "LightningModule")
        if is_own and isinstance(root, Instance) and path[0] not in (*root.store.current, "module"):
            parts = (
                key for key, part in root.store.items() if isinstance(part.root, Call | Instance)
            )
            raise Refusal(
                f"the model has no {path[0]}",
                at.place,
                f"it has {', '.join(map(str, parts))}",
                "Name one of those with --set head=MODULE.",
            )
        return path
