"""Writing a traced value as code, in the names that the program has for it at some moment."""

from __future__ import annotations

import ast
import keyword
import re
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field

from nbpatch.analysis.memory import Store
from nbpatch.analysis.moments import Moment
from nbpatch.analysis.operators import FUNCTIONS
from nbpatch.analysis.values import (
    Class,
    Const,
    Holder,
    Instance,
    Op,
    Ref,
    Table,
    Value,
    Word,
    signature,
)

ATOM = 9
OPERATORS = {
    "Add": ("+", 1),
    "Sub": ("-", 1),
    "Mult": ("*", 2),
    "Div": ("/", 2),
    "FloorDiv": ("//", 2),
    "Mod": ("%", 2),
}
FROM_MATH = ("ceil", "floor", "cos", "sqrt", "exp", "log")


@dataclass
class CodeWriter:
    """Writes values as code at one moment. With `literals`, unnamed numbers are written out."""

    moment: Moment
    literals: bool = False
    imports: set[str] = field(default_factory=set)
    new_names: dict[Value, str] = field(default_factory=dict)
    going: set[Store] = field(default_factory=set)  # of objects that the patch removes

    def code(self, value: Value) -> str | None:
        phrase = self._phrase(value)
        return phrase[0] if phrase else None

    def module(self, name: str) -> str:
        """How to write an importable module here; `imports` notes one that is missing."""
        for scope in self.moment.scope.chain():
            for variable, value in scope.items(self.moment.time):
                if isinstance(value, Ref) and value.name == name:
                    return str(variable)
        package, _, last = name.rpartition(".")
        if package:
            return f"{self.module(package)}.{last}"
        self.imports.add(f"import {name}")
        return name

    def _phrase(self, value: Value) -> tuple[str, int] | None:
        if name := self.new_names.get(value) or self.name(value):
            return name, ATOM
        root = value.root
        if isinstance(root, Const):
            if value is not root and root.moment and not self.literals:
                return None
            return ("" if isinstance(root, Word) else root.text) or spell(root.constant), ATOM
        if isinstance(root, Ref):
            if root.text == root.name and not self.moment.scope.lookup(root.name.split(".")[0]):
                return root.name, ATOM  # bound by `import *`, perhaps
            package, _, last = root.name.rpartition(".")
            owner = self._phrase(Ref(package, None, None)) if package else None
            return (f"{owner[0]}.{last}", ATOM) if owner else None
        if not isinstance(root, Op):
            return None
        parts = [self._phrase(operand) for operand in root.operands]
        phrases = [part for part in parts if part]
        return self._operation(root, phrases) if len(phrases) == len(parts) else None

    def _operation(self, op: Op, parts: list[tuple[str, int]]) -> tuple[str, int] | None:
        if op.name in OPERATORS:
            symbol, rank = OPERATORS[op.name]
            (left, left_rank), (right, right_rank) = parts
            chains = op.name == "Mult" and getattr(op.operands[1].root, "name", "") == "Mult"
            bare = right_rank > rank or (chains and "/" not in right)
            left = left if left_rank >= rank else f"({left})"
            return f"{left} {symbol} {right if bare else f'({right})'}", rank
        texts = [text for text, _ in parts]
        if op.name == "USub":
            return f"-{texts[0] if parts[0][1] == ATOM else f'({texts[0]})'}", ATOM - 1
        if op.name == "attr":
            return f"{texts[0]}.{op.operands[1].known}", ATOM
        if op.name == "slice":
            bounds = ["" if text == "None" else text for text in texts]
            return ":".join(bounds).removesuffix(":" * (not bounds[-1])), 0
        if op.name == "item":
            return f"{texts[0]}[{texts[1]}]", ATOM
        if op.name in FROM_MATH:
            return f"{self.module('math')}.{op.name}({texts[0]})", ATOM
        if op.name == "len" or op.name in FUNCTIONS:
            return f"{op.name}({', '.join(texts)})", ATOM
        return None

    def name(self, value: Value) -> str | None:
        """A variable, attribute or entry that holds this very value at the moment."""
        root = value.root
        if root.moment is None and isinstance(root, Const | Op):
            return None
        for hop in value.hops():
            held = self.resolve(hop.node) if isinstance(hop.node, ast.expr) else None
            if held and held.root is root:
                return self._local_name(hop) or hop.text
        if isinstance(root, Const) and value is root:
            return None
        wanted = signature(root) if isinstance(root, Ref) else root
        for text, held in self._visible():
            if wanted in (held.root, getattr(held.root, "name", None)):
                return text
        return None

    def _local_name(self, hop: Value) -> str | None:
        """A function's own way to an object that its caller knows by a global name."""
        scope = self.moment.scope
        is_callers = hop.moment and hop.moment.scope is scope.module and scope is not scope.module
        if not (is_callers and isinstance(hop.root, Holder)):
            return None
        own = (text for text, held in self._visible() if held.root is hop.root)
        return next((text for text in own if scope.get(re.split(r"\W", text)[0])), None)

    def resolve(self, node: ast.expr) -> Value | None:
        """What a variable, attribute or entry holds at the moment."""
        time = self.moment.time
        if isinstance(node, ast.Name):
            return self.moment.scope.lookup(node.id, time)
        if not isinstance(node, ast.Attribute | ast.Subscript):
            return None
        key: Hashable = node.attr if isinstance(node, ast.Attribute) else None
        if isinstance(node, ast.Subscript):
            index = node.slice
            held = Const(index.value) if isinstance(index, ast.Constant) else self.resolve(index)
            key = held.known if held else None
        owner = self.resolve(node.value)
        root = owner.root if owner else None
        if not isinstance(root, Holder) or root.store in self.going:
            return None
        cls = root.cls if isinstance(root, Instance) else root
        inherited = cls.find(str(key), time) if isinstance(cls, Class) else None
        return root.store.get(key, time) or inherited

    def _visible(self) -> Iterator[tuple[str, Value]]:
        """Scope by scope from the innermost: its variables, then their members, two levels down."""
        time = self.moment.time
        shadowing: set[Hashable] = set()
        seen = set(self.going)
        for scope in self.moment.scope.chain():
            level = [(str(name), held) for name, held in scope.items(time) if name not in shadowing]
            shadowing.update(name for name, _ in level)
            for _ in range(3):
                yield from level
                owners, level = level, []
                for text, value in owners:
                    root = value.root
                    if isinstance(root, Table | Instance | Class) and root.store not in seen:
                        seen.add(root.store)
                        level += _members(text, root, time)


def _members(text: str, holder: Holder, time: int) -> list[tuple[str, Value]]:
    entries = holder.store.items(time)
    if isinstance(holder, Table):
        return [(f"{text}[{spell(key)}]", value) for key, value in entries if not holder.open]
    return [
        (f"{text}.{key}", value)
        for key, value in entries
        if isinstance(key, str) and key.isidentifier() and not keyword.iskeyword(key)
    ]


def spell(constant: object) -> str:
    """A constant as a person would type it."""
    if isinstance(constant, str) and '"' not in constant:
        return f'"{repr(constant)[1:-1]}"' if "'" not in constant else repr(constant)
    if isinstance(constant, float):
        if constant and abs(constant) < 0.01:
            digits, _, exponent = f"{constant:.9e}".partition("e")
            return f"{digits.rstrip('0').rstrip('.')}e{int(exponent)}"
        return repr(float(f"{constant:.10g}"))
    if isinstance(constant, int) and not isinstance(constant, bool) and abs(constant) >= 100_000:
        return f"{constant:_}"
    return repr(constant)
