"""The operations that made a tensor, followed backwards through layers and containers.

`F.softmax(x, 1)`, `x.softmax(1)`, `self.softmax(x)` and `nn.Softmax()` in a `Sequential` all
become one `Operation` named `softmax`, so that a check need not know how it was spelled.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

from nbpatch.analysis import calls, members
from nbpatch.analysis.operators import truth
from nbpatch.analysis.values import Arguments, Call, Instance, Op, Table, Unknown, Value, as_op
from nbpatch.faults.code import Code, function_of
from nbpatch.faults.fragment import Fragment

# Operations that move a tensor's numbers about, and change none of them.
RESHAPES = frozenset(
    {"view", "viewas", "reshape", "reshapeas", "flatten", "unflatten", "squeeze", "unsqueeze"}
    | {"permute", "transpose", "t", "movedim", "swapaxes", "rearrange", "index", "cat", "stack"}
)
COPIES = frozenset({"contiguous", "clone", "identity", "type", "typeas", "long", "to", "float"})
# Where torchvision and timm keep a model's last layers.
HEADS = ("fc", "classifier", "head", "heads", "last_linear", "_fc")
_WRAPPERS = ("deepcopy", "get_peft_model", "AveragedModel", "script", "trace")
_MAY_EDIT = re.compile(r"\.(pop|insert|remove|reverse)\(|del ")
_EDITS = re.compile(r"(?<![\w.])([\w.]+)\.(?:pop|insert|remove|reverse)\(|\bdel ([\w.]+)\[")

Source = Callable[[], list["Operation"]]


@dataclass(eq=False)
class Operation:
    """`name` is in lower case with no underscores, and empty for what cannot be followed.

    `applied` is the call or operator that runs it, and `layer` the construction of its module.
    Inside a container, `applied` is the call of the outermost one.
    """

    name: str
    applied: Value
    source: Source = list
    layer: Call | None = None
    container: Call | None = None

    @cached_property
    def inputs(self) -> list[Operation]:
        """What made its first operand: one for each branch that the code may take."""
        return self.source()

    @property
    def fragment(self) -> Fragment | None:
        """Where a person would edit it."""
        return Fragment.of(self.layer if self.container else self.applied)

    def option(self, keyword: str, position: int) -> Value | None:
        """An argument besides the tensor, by its position among the layer's own."""
        if self.layer:
            return self.layer.argument(keyword, position)
        call = self.applied
        return (
            call.argument(keyword, position + bool(call.name)) if isinstance(call, Call) else None
        )


def inner_module(module: Value) -> Value:
    """The module that a copy or a wrapper stands for."""
    is_wrapper = isinstance(module, Call) and module.short_name in _WRAPPERS and module.args
    return inner_module(module.args[0].root) if isinstance(module, Call) and is_wrapper else module


def canonical(name: str) -> str:
    return name.lower().replace("_", "")


class Flow:
    def __init__(self, code: Code) -> None:
        self.code = code
        self._outputs: dict[Instance, Value] = {}
        self._running: set[Instance] = set()

    def makers(self, value: Value | None) -> list[Operation]:
        """The operation that gave a value: one for each branch that the code may take."""
        roots = value.alternatives if value else ()
        return [each for root in roots for each in self._made(root)]

    def past(self, operations: Sequence[Operation], names: frozenset[str]) -> list[Operation]:
        """The nearest operations, going backwards, that have none of these names."""
        found, queue = [], list(operations)
        for operation in queue:
            if operation.name in names and operation.inputs and len(queue) < 200:
                queue += operation.inputs
            else:
                found.append(operation)
        return found

    def chain(self, operations: Sequence[Operation]) -> Iterator[Operation]:
        """The operations back to the data, for as long as there is only one way."""
        for _ in range(500):
            if len(operations) != 1:
                return
            yield operations[0]
            operations = operations[0].inputs

    def _made(self, root: Value) -> list[Operation]:
        if isinstance(root, Op) and root.name in ("item", "attr"):
            key = root.operands[1].known
            name = "index" if root.name == "item" else canonical(str(key))
            return [Operation(name, root, partial(self.makers, root.operands[0]))]
        if not isinstance(root, Call):
            return [Operation(root.name if isinstance(root, Op) else "", root)]
        first = partial(self.makers, root.argument("input", 0))
        if root.name:
            is_known = root.name.startswith(("torch.", "einops."))
            return [Operation(canonical(root.short_name) * is_known, root, first)]
        if root.receiver and root.short_name != "forward":
            is_tensor = not isinstance(root.receiver.root, Instance)
            name = canonical(root.short_name) * is_tensor
            return [Operation(name, root, partial(self.makers, root.receiver))]
        modules = (root.receiver or root.callee).alternatives
        return [each for module in modules for each in self._run(module, root, first, None)]

    def _run(
        self, module: Value, call: Call, source: Source, container: Call | None
    ) -> list[Operation]:
        """The last operation of a module that `call` runs on what `source` gives."""
        module = inner_module(module)
        if isinstance(module, Instance) and function_of(module):
            return self._run_own(module, call)
        if not isinstance(module, Call):
            return [Operation("", call)]
        if not module.name.startswith("torch.nn."):
            heads = [head for name in HEADS if (head := module.store.get(name, call.time))]
            if len(heads) != 1 or not module.name.startswith(("torchvision.", "timm.")):
                return [Operation("", call)]
            return self._run(heads[0].root, call, lambda: [Operation("", call)], module)
        if module.short_name != "Sequential":
            return [Operation(canonical(module.short_name), call, source, module, container)]
        for member in self.members(module) or [Unknown("")]:
            source = partial(self._run_member, member, call, source, module)
        return source()

    def _run_own(self, module: Instance, call: Call) -> list[Operation]:
        if module in self._running:  # its `forward` ends in a call of the module itself
            return [Operation("", call)]
        self._running.add(module)
        try:
            return self.makers(self.output(module))
        finally:
            self._running.discard(module)

    def _run_member(
        self, member: Value, call: Call, source: Source, container: Call
    ) -> list[Operation]:
        options = member.alternatives
        return [each for root in options for each in self._run(root, call, source, container)]

    def members(self, container: Call) -> list[Value] | None:
        """The layers of a `Sequential` or `ModuleList` in order, or None if they are unresolved."""
        listed = list(container.args)
        if len(listed) == 1 and isinstance(table := listed[0].root, Table):
            listed = table.values(container.time) or self._pairs(listed[0])
        maker = Fragment.of(container)
        if any(isinstance(key, int) for key in container.store.current) or self._is_edited(maker):
            return None
        for call in self.code.program.calls("append", "add_module", "extend", "insert", "pop"):
            if call.receiver and call.receiver.root is container and call.moment.live:
                frames = call.moment.path[call.moment.shared_depth(container.moment) :]
                if call.short_name not in ("append", "add_module") or not call.arguments:
                    return None
                is_sure = all(
                    truth(each.value) is not None for each in frames if each.kind == "branch"
                )
                listed.append(call.arguments[-1] if is_sure else Unknown(""))
        return listed

    def _is_edited(self, container: Fragment | None) -> bool:
        """Whether it, or the list that it is made of, loses a layer or gets one out of turn."""
        if not container:
            return False
        parts = [container.target, *container.walk()]
        names = {
            each.text for each in parts if each and isinstance(each.node, ast.Name | ast.Attribute)
        }
        edited = (match[1] or match[2] for match in self._list_edits)
        return not names.isdisjoint(edited)

    @cached_property
    def _list_edits(self) -> list[re.Match[str]]:
        sources = [unit.source for unit in self.code.units]
        return [
            match for each in sources if _MAY_EDIT.search(each) for match in _EDITS.finditer(each)
        ]

    def _pairs(self, mapping: Value) -> list[Value]:
        """The layers of `OrderedDict([(name, layer), ...])`."""
        written = Fragment.of(mapping.root)
        rows = written and written.argument("", 0)
        layers: list[Value] = []
        for row in rows.node.elts if rows and isinstance(rows.node, ast.List) else ():
            assert rows
            made = self.code.traced(rows.beside(row.elts[-1])) if isinstance(row, ast.Tuple) else []
            layers.append(made[-1] if made else Unknown(""))
        return layers

    def output(self, module: Instance) -> Value:
        """What one of the program's modules returns, where only a library calls it."""
        if module not in self._outputs:
            machine = self.code.program.machine
            method = members.own_attribute(machine, module, "forward") or Unknown("")
            unseen = Arguments([Unknown("it is a layer's input")], {}, open=True)
            self._outputs[module] = machine.speculate(lambda: calls.call(machine, method, unseen))
        return self._outputs[module]

    def name_of(self, call: Fragment) -> str:
        """The name of the operation that a call applies or constructs, traced or not."""
        for traced in self.code.traced(call):
            layers = [] if traced.name or traced.receiver else traced.callee.alternatives
            names = {each.short_name if isinstance(each, Call) else "" for each in layers}
            if len(names) == 1 or traced.name:
                return canonical(traced.short_name if traced.name else names.pop())
        made = self.construction(call)
        return canonical(
            (self.code.dotted(made.callee) if made else "").rpartition(".")[2] or call.called_name
        )

    def construction(self, call: Fragment) -> Fragment | None:
        """Where the layer that a call runs was made. A construction is its own."""
        if self.is_construction(call):
            return call
        for traced in self.code.traced(call):
            picked = as_op(traced.callee, "element", "item")
            if not picked and isinstance(layer := traced.callee.root, Call):
                return Fragment.of(layer)
        callee, owner = call.callee, call.enclosing(ast.ClassDef)
        made = [
            each
            for each in self.code.written_calls
            if callee and each.target and each.target.text == callee.text
            if self.is_construction(each) and each.enclosing(ast.ClassDef) in (owner, None)
        ]
        return made[0] if len(made) == 1 else None

    def is_construction(self, call: Fragment) -> bool:
        names = [each.name for each in self.code.traced(call)] or [self.code.dotted(call.callee)]
        package, _, name = names[0].rpartition(".")
        return package.startswith("torch.") and name[:1].isupper()

    def operand(self, call: Fragment) -> Fragment | None:
        """The tensor that a call of a function, a layer or a method works on."""
        return call.receiver if self.is_method(call) else call.argument("input", 0)

    def is_method(self, call: Fragment) -> bool:
        """Whether it is `x.softmax(1)`, and not `F.softmax(x, 1)` or `self.softmax(x)`."""
        if not call.receiver or call.receiver.text == "self" or self.construction(call):
            return False
        return not (self.code.dotted(call.callee) or any(c.name for c in self.code.traced(call)))
