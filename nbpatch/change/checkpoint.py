"""Make a hand-written loop save its state as it goes, and carry on from it."""

from __future__ import annotations

import ast
import json
from dataclasses import dataclass, field
from textwrap import dedent, indent

from nbpatch.analysis.numeric import sources, walk
from nbpatch.analysis.operators import terms
from nbpatch.analysis.values import Value, as_call, as_op
from nbpatch.change.editor import Editor
from nbpatch.change.insertion_points import InsertionPoint, insertion_points
from nbpatch.change.roles import Roles
from nbpatch.edit.edits import AddArgument, Replace
from nbpatch.model.errors import Refusal
from nbpatch.training.known.versions import LOAD_WEIGHTS_ONLY
from nbpatch.training.loop.carried import Carried, carried_by
from nbpatch.training.loop.clipping import clipped_module
from nbpatch.training.loop.conditions import open_tests
from nbpatch.training.loop.counts import UnboundedLoop
from nbpatch.training.loop.interruptions import emptied_logs, jumps_of
from nbpatch.training.loop.optimizer_use import OptimizerUse
from nbpatch.training.loop.staged import compounded_attributes, staged_changes
from nbpatch.training.loop.structure import index_of, loops_of
from nbpatch.training.loop.turns import TurnCounter
from nbpatch.training.preconditions import need_sized_weights
from nbpatch.training.processes import may_be_several
from nbpatch.training.run import Run

RESUME_ADVICE = "Delete it to start afresh."
_SHARDED = ("FullyShardedDataParallel", "fully_shard", "ZeroRedundancyOptimizer")
_GENERATORS = {
    "random": ("python_rng", "getstate", "setstate"),
    "numpy.random": ("numpy_rng", "get_state", "set_state"),
}
_RESTORE = {"list": "{}[:] = {}", "dict": "{}.update({})", "deque": "{}.extend({})"}


@dataclass
class Checkpointer:
    """`path` is code for the file's name. A loop with no epochs saves once in `every` turns."""

    run: Run
    editor: Editor
    path: str
    every: str
    _entries: dict[str, str] = field(default_factory=dict)
    _restores: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.loop, *self.inner = loops_of(self.run.own_loop())
        self.top = self.loop.moment
        self.roles = Roles(self.run, InsertionPoint.beside(self.top, "before"), self.editor)
        self.saved = self.editor.fresh_name("saved", "checkpoint")

    def add(self) -> None:
        editor, program = self.editor, self.run.program
        for call in program.calls(*_SHARDED):
            why = "each process holds only a part of it"
            advice = "Use torch.distributed.checkpoint."
            raise Refusal("cannot save the run's state", call.place, why, advice)
        self._warn_of_gaps()
        writer = editor.writer(self.top)
        torch, os = writer.module("torch"), writer.module("os")
        editor.require_imports(writer)
        index, start, first = self._start_later()
        path, state = editor.fresh_name("checkpoint_path"), editor.fresh_name("state", "run_state")
        parts, accelerator = self.roles.stateful(), self.run.own_loop().accelerator
        helper = self.roles.name(accelerator, "accelerator") if accelerator else ""
        models = [name for key, (name, _) in parts.items() if key.startswith("model")]
        preamble = self._keep_groups(parts, models)
        turns = index if self.inner else f"{index} // {self.every}"
        # Two folders take turns, so that the one that the file names is always whole.
        folder = f'f"{{{path}}}.{{{turns} % 2}}"'
        if helper:
            need_sized_weights(self.run, "accelerate cannot load the model", self.run.moment.time)
            self._keep("accelerator", folder, f"{helper}.load_state({{}})")
        elif any(value.root in program.library.prepared for _, value in parts.values()):
            why = "accelerate has prepared it, but the loop's backward pass goes round accelerate"
            advice = "Call accelerator.backward(loss), and try again."
            raise Refusal("cannot save the run's state", self.run.place, why, advice)
        self._keep_objects(parts)
        self._keep_flags(models)
        has_gradients = self._keep_strays(models) or self._keep_gradients(models)
        if has_gradients and helper and may_be_several(program):
            why = "each process has gradients of its own pending at the time of a save"
            advice = "Step the optimizer at the end of each epoch, and try again."
            raise Refusal("cannot save the run's state", self.run.place, why, advice)
        unset, has_values = self._keep_variables([value for _, value in parts.values()])
        has_values |= has_gradients
        is_shared = bool(program.calls("init_process_group", "DistributedDataParallel"))
        if not (is_shared or helper):  # the first process's generators are not the others'
            self._keep_random_state(torch)
        self._keep(start, f"{index} + 1", f"{start} = {{}}")
        # A variable may hold a tensor, which has to come back on its own device.
        options = "" if has_values else ', map_location="cpu"'
        options += ", weights_only=False" * program.environment.has(LOAD_WEIGHTS_ONLY)
        resume = [
            f"{self.saved} = {torch}.load({path}{options})",
            *self._replay(index, first, start),
            *self._restores,
            *[f"del {self.saved}  # it may fill the GPU"] * has_values,
            f'print(f"Resuming from {{{path}}}. {RESUME_ADVICE}")',
        ]
        setup = [f"{path} = {self.path}", f"{start} = {first}", *(f"{n} = None" for n in unset)]
        if "/" in self.path:
            setup.append(f"{os}.makedirs({os}.path.dirname({path}), exist_ok=True)")
        setup.append(_block(f"if {os}.path.exists({path}):", resume))
        editor.before(self.top, "\n{}\n\n".format("\n".join(setup)))
        entries = "".join(
            f"    {json.dumps(key)}: {code},\n" for key, code in self._entries.items()
        )
        save = [
            *preamble,
            f"{state} = {{\n{entries}}}",
            f'{torch}.save({state}, f"{{{path}}}.tmp")',
            f'{os}.replace(f"{{{path}}}.tmp", {path})  # so that it is always whole',
        ]
        if helper:
            wait = [f"{helper}.save_state({folder})", f"{helper}.wait_for_everyone()"]
            save = [*wait, _block(f"if {helper}.is_main_process:", save)]
        elif is_shared:
            group = f"{torch}.distributed"
            save = [_block(f"if not {group}.is_initialized() or {group}.get_rank() == 0:", save)]
        if not self.inner:
            count = {"0": f"({index} + 1)", "1": index}.get(first, f"({index} + 1 - {first})")
            save = [_block(f"if {count} % {self.every} == 0:", save)]
        editor.after(insertion_points(self.run, "end-of-turn")[0].anchor, "\n".join(save))

    def _warn_of_gaps(self) -> None:
        for log in emptied_logs(self.run.program, self.loop):
            advice = 'Open it with "a" to keep what the finished turns wrote.'
            self.editor.warn(log.place, f"a resumed run empties this file. {advice}")
        step = self.run.own_loop().uses[0].main.moment
        moments = (*(frame.moment for frame in step.path), step)
        trains = [each for each in moments if each.scope is self.top.scope][-1]
        for jump in jumps_of(self.top.statement, ast.Continue):
            # One ahead of the training passes over a turn that has nothing to save.
            if jump.lineno > trains.statement.lineno:
                advice = "If most turns end here, put the code below it under an `if`."
                place = self.top.unit.place(jump)
                self.editor.warn(place, f"a turn that ends here is not saved. {advice}")

    def _start_later(self) -> tuple[str, str, str]:
        """The loop's index, the new variable that it starts from, and that one's first value."""
        statement, index = self.top.statement, index_of(self.loop)
        first = index[1].start.number if index else None
        if not (index and isinstance(first, int) and isinstance(statement, ast.For)):
            raise Refusal(
                "cannot count the loop's turns",
                self.top.place,
                "no variable counts them from a fixed start",
                "Write the loop as `for epoch in range(...)`, and try again.",
            )
        start = self.editor.fresh_name(f"start_{index[0].strip('_') or 'turn'}")
        span, counted = self.top.unit.span, _range_in(statement)
        if counted and len(counted.args) == 1:
            self.editor.add(self.top, AddArgument(span(counted), "", start))
        elif counted:
            self.editor.add(self.top, Replace(span(counted.args[0]), start))
            return index[0], start, ast.unparse(counted.args[0])
        else:
            anchor = insertion_points(self.run, "start-of-turn")[0].anchor
            self.editor.before(anchor, f"if {index[0]} < {start}:\n    continue")
        return index[0], start, str(first)

    def _replay(self, index: str, first: str, start: str) -> list[str]:
        """Goes before the restoring, which overwrites whatever else these blocks change."""
        blocks = staged_changes(self.run.program, self.loop, index, self._entries.values())
        header = f'for {index} in range({first}, {self.saved}["{start}"]):  # as those turns did'
        texts = [dedent(self.top.unit.source_of(block)) for block in blocks]
        return [_block(header, texts)] if texts else []

    def _keep(self, key: str, code: str, restore: str) -> None:
        """`restore` has {} where the saved value goes."""
        key = key if key not in self._entries else f"{key}_{len(self._entries)}"
        self._entries[key] = code
        self._restores.append(restore.replace("{}", f"{self.saved}[{json.dumps(key)}]"))

    def _keep_random_state(self, torch: str) -> None:
        """torch's, and that of each other generator that the loop draws from."""
        self._keep("rng", f"{torch}.get_rng_state()", f"{torch}.set_rng_state({{}})")
        cuda = f"{torch}.cuda"
        restore = f"{cuda}.set_rng_state_all({{}}[: {cuda}.device_count()])"
        self._keep("cuda_rng", f"{cuda}.get_rng_state_all()", restore)
        program, writer = self.run.program, self.editor.writer(self.top)
        inside = program.within(self.top)
        for module, (key, getter, setter) in _GENERATORS.items():
            if any(call.name.rpartition(".")[0] == module for call in inside):
                name = writer.module(module)
                self._keep(key, f"{name}.{getter}()", f"{name}.{setter}({{}})")
        self.editor.require_imports(writer)
        for made in program.calls("Generator"):
            is_old = made.name == "torch.Generator" and made.time < self.top.time
            seeded = (c for c in program.calls("manual_seed") if as_call(c.receiver) is made)
            held = (writer.name(each) for each in (made, *seeded))
            if is_old and (name := next(filter(None, held), "")):
                self._keep(name, f"{name}.get_state()", f"{name}.set_state({{}})")

    def _keep_objects(self, parts: dict[str, tuple[str, Value]]) -> None:
        for key, (name, value) in parts.items():
            if value.root in self.run.program.library.prepared:
                continue  # accelerate saves it
            code, restore = f"{name}.state_dict()", f"{name}.load_state_dict({{}})"
            if any(root.known is None for root in value.alternatives):
                code = f"None if {name} is None else {code}"
                restore = _block(f"if {name} is not None:", [restore])
            self._keep(key, code, restore)
        for optimizer in self.run.optimizers:
            for weight in optimizer.loose_parameters:
                if not any(weight in sources(value) for _, value in parts.values()):
                    name = self.roles.name(weight, "parameter")
                    self._keep(name, f"{name}.data", f"{name}.data.copy_({{}})")

    def _keep_strays(self, models: list[str]) -> bool:
        """Gradients that no optimizer clears, where they count towards a clip's norm."""
        for site in self.run.own_loop().clipping.sites:
            part = as_op(site.use.optimizer.model, "attr", "item")
            for whole in filter(None, map(clipped_module, site.clips)):
                if site.leaves_out or (part and part.operands[0].root is whole.root):
                    self._keep_for_each_weight(models, "grad", "gradient")
                    return True
        return False

    def _keep_flags(self, models: list[str]) -> None:
        """What finished turns unfroze."""
        program = self.run.program
        flags = [w.moment for w in program.trace.writes if w.key == "requires_grad"]
        flags += [call.moment for call in program.calls("requires_grad_", "unfreeze", "freeze")]
        if any(self.loop in moment.path for moment in flags):
            self._keep_for_each_weight(models, "requires_grad", "trainable")

    def _keep_gradients(self, models: list[str]) -> bool:
        """Those of a window that is unfinished at the time of the save, if there may be any."""
        training = self.run.own_loop()
        use, passes = training.uses[0], [call.moment for call in training.backwards]
        tests = open_tests(use.main.moment, self.loop)
        is_gated = any(test not in each.path for test in tests for each in passes)
        if not is_gated or self._ends_window(use):
            return False
        self._keep_for_each_weight(models, "grad", "gradient")
        return True

    def _ends_window(self, use: OptimizerUse) -> bool:
        """Whether the turns between two saves are sure to end on a step."""
        if not (window := use.window(use.main.moment)):
            return False
        sizes, size = self.run.program.sizes, window.size.number
        if not self.inner:
            return size == 1
        flushes = any(use.loops(each.moment) == (self.loop,) for each in use.sites)
        flushes |= window.frame.kind == "with"
        # `or i + 1 == len(loader)` ends a window; `i % size == 0` or a fixed number may not.
        reasons = terms(window.frame.value, "or" if window.frame.taken else "and")
        flushes |= bool(reasons[1:]) and any(as_op(part, "len") for part in walk(reasons))
        try:
            batches = sizes.number(TurnCounter(self.run.program, use).turns(self.inner[-1]))
        except UnboundedLoop:
            batches = None
        is_whole = bool(batches and size and batches % size == 0 and not window.rounds_up)
        return not window.spans_epochs and (is_whole or flushes)

    def _keep_for_each_weight(self, models: list[str], attribute: str, key: str) -> None:
        weight, item = self.editor.fresh_name("weight"), self.editor.fresh_name(key)
        for model in models:
            header = f"for {weight}, {item} in zip({model}.parameters(), {{}}):"
            code = f"[{weight}.{attribute} for {weight} in {model}.parameters()]"
            self._keep(key, code, _block(header, [f"{weight}.{attribute} = {item}"]))

    def _keep_groups(self, parts: dict[str, tuple[str, Value]], models: list[str]) -> list[str]:
        """The groups that finished turns added. Gives lines for the save."""
        program = self.run.program
        added = [call for call in program.calls("add_param_group") if self.loop in call.moment.path]
        if not added:
            return []
        if models[1:] or "optimizer_1" in parts:
            why = "groups are added to one of several models or optimizers"
            raise Refusal("cannot restore the groups", added[0].place, why, "Save them by hand.")
        model, groups = models[0], f"{parts['optimizer'][0]}.param_groups"
        names, members = self.editor.fresh_name("weight_names"), self.editor.fresh_name("members")
        group = f'{{"params": [{model}.get_parameter(name) for name in {members}]}}'
        restore = _block(
            f"for {members} in {{}}[len({groups}) :]:",
            [f"{parts['optimizer'][0]}.add_param_group({group})"],
        )
        self._keep("groups", f'[[{names}[p] for p in g["params"]] for g in {groups}]', restore)
        return [f"{names} = {{p: name for name, p in {model}.named_parameters()}}"]

    def _keep_variables(self, objects: list[Value]) -> tuple[list[str], bool]:
        """Those that need a first value, and whether there are any at all."""
        roots = {root for value in objects for root in value.alternatives}
        carried = carried_by(self.run.program, self.loop, roots)
        known = {each.code for each in carried}
        carried += [Carried(c, "value") for c in compounded_attributes(self.loop) if c not in known]
        for code, kind in carried:
            self._keep(code, code, _RESTORE.get(kind, "{} = {}").replace("{}", code, 1))
        return [code for code, kind in carried if kind == "unset value"], bool(carried)


def _range_in(loop: ast.For) -> ast.Call | None:
    """The `range` that a loop runs over, also through a progress bar."""
    node = loop.iter
    while isinstance(node, ast.Call) and node.args and isinstance(loop.target, ast.Name):
        name = ast.unparse(node.func).rpartition(".")[2]
        if name in ("range", "trange", "tnrange"):
            return None if any(isinstance(each, ast.Starred) for each in node.args) else node
        if name != "tqdm":
            break
        node = node.args[0]
    return None


def _block(header: str, lines: list[str]) -> str:
    return "\n".join([header, *(indent(line, "    ") for line in lines)])
