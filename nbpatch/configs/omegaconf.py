"""OmegaConf: nested configs that are merged, and whose interpolations are resolved when read."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable

from nbpatch.analysis import aliases, calls, containers, copies, effects, stores
from nbpatch.analysis.machine import Invocation, Machine
from nbpatch.analysis.values import (
    UNKNOWN,
    Arguments,
    Choice,
    Class,
    Const,
    Holder,
    Instance,
    Lazy,
    Missing,
    Table,
    Value,
)
from nbpatch.analysis.words import part_of, typed
from nbpatch.configs import loading
from nbpatch.configs.command_line import UNRESOLVED, words_of
from nbpatch.configs.loading import UnreadableConfig
from nbpatch.configs.scalars import Entry, Reference, share

INTERPOLATION = re.compile(r"\$\{(\.*)([\w-]+(?:\.[\w-]+)*)\}")
DOTTED = re.compile(r"[^\W\d]\w*(\.[^\W\d]\w*)*")
DEEPEST = 32
WORDS = {"true": True, "false": False, "null": None}


class Node(Instance):
    """A `DictConfig`."""

    def __init__(self, machine: Machine, parent: Node | None) -> None:
        super().__init__(None, None, machine.moment, machine.tick())
        self.parent = parent
        self.depth: int = parent.depth + 1 if parent else 0


class Interpolation(Lazy):
    def __init__(self, written: Value, container: Node) -> None:
        super().__init__(f"it is `{written.known}`, which cannot be resolved")
        self.written, self.container = written, container
        self.resolving = False

    def resolve(self, machine: Machine) -> Value:
        """What it refers to. The text of the interpolation is one more place to edit it."""
        text, target = self.written.known, machine.unknown(self.reason)
        resolved: Value = target
        if not self.resolving:
            self.resolving = True
            machine.spend(1)
            if whole := INTERPOLATION.fullmatch(text):
                resolved = self.look_up(machine, whole) or target
            else:
                joined = INTERPOLATION.sub(lambda match: self._spell(machine, match), text)
                resolved = target if "${" in joined or len(joined) > 4096 else Const(joined)
            self.resolving = False
        return Reference(
            self.written.root, resolved.source if isinstance(resolved, Entry) else resolved
        )

    def look_up(self, machine: Machine, match: re.Match[str]) -> Value | None:
        start = self.container
        for _ in range(len(match[1]) - 1 if match[1] else DEEPEST):
            start = start.parent or start
        return select(machine, start, match[2])

    def _spell(self, machine: Machine, match: re.Match[str]) -> str:
        found = self.look_up(machine, match)
        return str(found.known) if found and found.known is not UNKNOWN else match[0]


def select(machine: Machine, start: Value, path: str) -> Value | None:
    value: Value | None = start
    for key in path.split("."):
        holder = value.root if value else None
        index: Hashable = int(key) if key.isdecimal() else key
        value = stores.read(machine, holder.store, index) if isinstance(holder, Holder) else None
    return value


def adopt(machine: Machine, value: Value, parent: Node | None) -> Value:
    """A copy of a value as part of a config."""
    root = value.root
    if isinstance(root, Class) and root.is_record:
        root = calls.call(machine, root, Arguments([]))
    if isinstance(root, Interpolation) and parent and not any(hop.barrier for hop in value.hops()):
        return Interpolation(root.written, parent)
    if root.constant == "???":
        return Missing("its config leaves it to be given on the command line")
    if isinstance(root.constant, str) and "${" in root.constant and parent:
        return Interpolation(value, parent)
    if not isinstance(root, Table | Instance):
        return value
    if parent and parent.depth > DEEPEST:
        raise UnreadableConfig("its config is nested too deeply")
    machine.spend(len(root.store.current) // 4 + 1)
    if isinstance(root, Table) and root.kind == "list":
        items = [adopt(machine, each, parent) for each in root.values()]
        same = all(new is old for new, old in zip(items, root.values(), strict=True))
        return value if same else machine.table("list", enumerate(items), open=root.open)
    node = Node(machine, parent)
    node.store.open, node.holds = root.store.open, root.holds
    for key, entry in root.store.items():
        node.store.put(key, adopt(machine, entry, node), machine.time)
    return node


def merge(machine: Machine, target: Node, other: Value) -> None:
    """Merge in place. Mappings are merged in turn, and anything else is replaced."""
    source = other.root if isinstance(other.root, Node) else adopt(machine, other, None)
    if isinstance(source.root, Choice) and all(leaf.is_own for leaf in source.alternatives):
        yes, no = source.root.yes, source.root.no
        machine.fork(
            source.root.test,
            lambda: merge(machine, target, yes),
            lambda: merge(machine, target, no),
        )
        return
    if not isinstance(source, Node) or source.store.open:
        containers.merge_unresolved(machine, target, other)
    for key, entry in source.store.items() if isinstance(source, Node) else ():
        old = target.store.get(key)
        if old and isinstance(old.root, Node) and isinstance(entry.root, Node):
            merge(machine, old.root, entry)
        elif not (old and isinstance(entry, Missing)):
            machine.write(target.store, key, adopt(machine, entry, target))


def put(machine: Machine, target: Node, path: str, value: Value) -> None:
    """Merge one value in, under a dotted key."""
    for key in reversed(path.split(".")):
        value = machine.table("dict", [(key, value)])
    merge(machine, target, value)


def apply_assignment(machine: Machine, target: Node, word: Value) -> None:
    """Apply `optim.lr=0.1` from a command line."""
    key, equals, text = str(word.known).partition("=")
    if not (isinstance(word.known, str) and equals):
        raise UnreadableConfig(UNRESOLVED)
    value = typed(part_of(word, len(key) + 1))
    if text.lower() in WORDS:
        value = Const(WORDS[text.lower()])
    elif text[:1] in ("[", "{", "'", '"') or "," in text:
        value = machine.unknown(f"{key} is given on the command line")
    put(machine, target, key.lstrip("+"), value)


def finish(machine: Machine, config: Value) -> Value:
    """Note which keys share a value."""
    queue = [config.root]
    for holder in queue:
        for key, value in holder.store.items() if isinstance(holder, Holder) else ():
            whole = isinstance(value, Interpolation) and INTERPOLATION.fullmatch(
                value.written.known
            )
            if (
                isinstance(value, Interpolation)
                and whole
                and (origin := value.look_up(machine, whole))
            ):
                share(machine, origin, value.resolve(machine), str(key))
            elif isinstance(value.root, Node | Table):
                queue.append(value.root)
    return config


def _create(invocation: Invocation) -> Value | None:
    machine = invocation.machine
    content = invocation.args[0] if invocation.args else machine.table("dict", ())
    if isinstance(content.known, str):
        content = loading.load_text(machine, content, loading.parse_yaml_12)
    return finish(machine, adopt(machine, content, None))


def _load(invocation: Invocation) -> Value:
    machine = invocation.machine
    content = loading.load_path(machine, invocation.argument("file_", 0), loading.parse_yaml_12)
    return finish(machine, adopt(machine, content, None))


def _merge(invocation: Invocation) -> Value:
    merged = Node(invocation.machine, None)
    for each in invocation.args:
        merge(invocation.machine, merged, each)
    return finish(invocation.machine, merged)


def _from_words(invocation: Invocation) -> Value:
    machine, config = invocation.machine, Node(invocation.machine, None)
    words = words_of(machine, next(iter(invocation.args), None))
    if words is None:
        raise UnreadableConfig(UNRESOLVED)
    for word in words:
        apply_assignment(machine, config, word)
    return config


def _update(invocation: Invocation) -> Value | None:
    machine, names = invocation.machine, ("cfg", "key", "value")
    config, key, value = (invocation.argument(name, index) for index, name in enumerate(names))
    if not config:
        return None
    if isinstance(config.root, Node) and key and DOTTED.fullmatch(str(key.known)):
        put(machine, config.root, key.known, value or Const(None))
    else:
        effects.invalidate(machine, [config], "OmegaConf.update may change it")
    return Const(None)


def _select(invocation: Invocation) -> Value | None:
    if len(invocation.args) != 2 or not isinstance(invocation.args[1].known, str):
        return None
    found = select(invocation.machine, invocation.args[0], invocation.args[1].known)
    return found and invocation.alias(found)


def _to_container(invocation: Invocation) -> Value | None:
    machine = invocation.machine
    if not (invocation.args and isinstance(invocation.args[0].root, Node)):
        return None
    return copies.deep_copy(machine, invocation.args[0], lambda c: copies.as_dict(machine, c))


def _resolve(invocation: Invocation) -> Value:
    machine = invocation.machine
    for node in (
        each for each in aliases.reach(machine, invocation.args) if isinstance(each, Node)
    ):
        for key, value in stores.entries(machine, node):
            machine.write(node.store, key, value)
    return Const(None)


def copy(machine: Machine, config: Node) -> Value:
    return adopt(machine, config, config.parent)


def call_method(invocation: Invocation, config: Node, name: str) -> Value | None:
    if name == "merge_with":
        for each in invocation.args:
            merge(invocation.machine, config, each)
        return Const(None)
    return copy(invocation.machine, config) if name == "copy" else None


FUNCTIONS: dict[str, Callable[[Invocation], Value | None]] = {
    "create": _create,
    "structured": _create,
    "DictConfig": _create,
    "load": _load,
    "merge": _merge,
    "unsafe_merge": _merge,
    "from_cli": _from_words,
    "from_dotlist": _from_words,
    "update": _update,
    "select": _select,
    "to_container": _to_container,
    "resolve": _resolve,
}
