"""Make a hand-written loop save its state as it goes, and carry on from it."""

from __future__ import annotations

import ast
import json
from dataclasses import dataclass, field
from textwrap import indent

from nbpatch.analysis.numeric import sources
from nbpatch.analysis.values import Value
from nbpatch.change.editor import Editor
from nbpatch.change.insertion_points import InsertionPoint, insertion_points
from nbpatch.change.roles import Roles
from nbpatch.edit.edits import AddArgument, Replace
from nbpatch.model.errors import Refusal
from nbpatch.training.known.versions import LOAD_WEIGHTS_ONLY
from nbpatch.training.loop.carried import carried_by
from nbpatch.training.loop.structure import index_of, loops_of
from nbpatch.training.run import Run

RESUME_ADVICE = "Delete it to start afresh."
_SHARDED = ("FullyShardedDataParallel", "fully_shard", "ZeroRedundancyOptimizer")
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
        writer = editor.writer(self.top)
        torch, os = writer.module("torch"), writer.module("os")
        editor.require_imports(writer)
        index, start, first = self._start_later()
        path, state = editor.fresh_name("checkpoint_path"), editor.fresh_name("state", "run_state")
        parts = self.roles.stateful()
        preamble = self._keep_structure(parts)
        self._keep_objects(parts)
        unset, has_values = self._keep_variables([value for _, value in parts.values()])
        is_shared = bool(program.calls("init_process_group", "DistributedDataParallel"))
        if not is_shared:  # the first process's generator is not the others'
            self._keep("rng", f"{torch}.get_rng_state()", f"{torch}.set_rng_state({{}})")
            cuda = f"{torch}.cuda"
            restore = f"{cuda}.set_rng_state_all({{}}[: {cuda}.device_count()])"
            self._keep("cuda_rng", f"{cuda}.get_rng_state_all()", restore)
        self._keep(start, f"{index} + 1", f"{start} = {{}}")
        # A variable may hold a tensor, which has to come back on its own device.
        options = "" if has_values else ', map_location="cpu"'
        options += ", weights_only=False" * program.environment.has(LOAD_WEIGHTS_ONLY)
        resume = [
            f"{self.saved} = {torch}.load({path}{options})",
            *self._restores,
            *[f"del {self.saved}  # it may fill the GPU"] * has_values,
            f'print(f"Resuming from {{{path}}}. {RESUME_ADVICE}")',
        ]
        setup = [f"{path} = {self.path}", f"{start} = {first}", *(f"{n} = None" for n in unset)]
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
        if is_shared:
            group = f"{torch}.distributed"
            save = [_block(f"if not {group}.is_initialized() or {group}.get_rank() == 0:", save)]
        if not self.inner:
            count = {"0": f"({index} + 1)", "1": index}.get(first, f"({index} + 1 - {first})")
            save = [_block(f"if {count} % {self.every} == 0:", save)]
        editor.after(insertion_points(self.run, "end-of-turn")[0].anchor, "\n".join(save))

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

    def _keep(self, key: str, code: str, restore: str) -> None:
        """`restore` has {} where the saved value goes."""
        key = key if key not in self._entries else f"{key}_{len(self._entries)}"
        self._entries[key] = code
        self._restores.append(restore.replace("{}", f"{self.saved}[{json.dumps(key)}]"))

    def _keep_objects(self, parts: dict[str, tuple[str, Value]]) -> None:
        for key, (name, value) in parts.items():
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

    def _keep_structure(self, parts: dict[str, tuple[str, Value]]) -> list[str]:
        """What finished turns unfroze, and the groups that they added. Gives lines for the save."""
        program = self.run.program
        models = [name for key, (name, _) in parts.items() if key.startswith("model")]
        flags = [w.moment for w in program.trace.writes if w.key == "requires_grad"]
        flags += [call.moment for call in program.calls("requires_grad_", "unfreeze", "freeze")]
        for model in models if any(self.loop in moment.path for moment in flags) else ():
            code = f"[weight.requires_grad for weight in {model}.parameters()]"
            weight, flag = self.editor.fresh_name("weight"), self.editor.fresh_name("trainable")
            header = f"for {weight}, {flag} in zip({model}.parameters(), {{}}):"
            self._keep("trainable", code, _block(header, [f"{weight}.requires_grad_({flag})"]))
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
        for code, kind in carried:
            self._keep(code, code, _RESTORE.get(kind, "{} = {}").replace("{}", code, 1))
        return [code for code, kind in carried if kind == "unset value"], bool(carried)


def _range_in(loop: ast.For) -> ast.Call | None:
    """The `range` that a loop runs over, also through a progress bar."""
    node = loop.iter
    while isinstance(node, ast.Call) and node.args and isinstance(loop.target, ast.Name):
        name = ast.unparse(node.func).rpartition(".")[2]
        if name in ("range", "trange"):
            return None if any(isinstance(each, ast.Starred) for each in node.args) else node
        if name != "tqdm":
            break
        node = node.args[0]
    return None


def _block(header: str, lines: list[str]) -> str:
    return "\n".join([header, *(indent(line, "    ") for line in lines)])
