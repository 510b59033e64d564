"""Hydra: composing a config from its defaults list and overrides, and building objects from it."""

from __future__ import annotations

import ast
import posixpath
import re
from dataclasses import dataclass, field

from nbpatch.analysis import calls, expressions, members, stores
from nbpatch.analysis.machine import Invocation, Machine
from nbpatch.analysis.values import Arguments, Const, Holder, Partial, Ref, Table, Value
from nbpatch.configs import loading, omegaconf
from nbpatch.configs.command_line import UNRESOLVED, words_of
from nbpatch.configs.loading import UnreadableConfig
from nbpatch.configs.omegaconf import Node

PACKAGE_HEADER = re.compile(r"\s*(?:# *@.*\s+)*?# *@package +(\S+)")
DEFAULT = re.compile(r"(?P<kind>(?:(?:override|optional) +)*)(?P<group>[^@]*)(?:@(?P<package>.*))?")
MOST_CONFIGS = 200


@dataclass
class State:
    """What `ConfigStore` holds, by path, and the folder that `initialize` names."""

    stored: dict[str, Value] = field(default_factory=dict)
    folder: str | None = None


class Main(Value):
    """A function under `@hydra.main`."""

    def __init__(self, function: Value, folder: str | None, name: Value | None) -> None:
        super().__init__()
        self.function, self.folder, self.name = function, folder, name


def decorate(machine: Machine, node: ast.expr, target: Value) -> Value | None:
    if not isinstance(node, ast.Call):
        return None
    given = dict(zip(("config_path", "config_name"), node.args, strict=False))
    given |= {each.arg or "": each.value for each in node.keywords}
    values = {name: expressions.evaluate(machine, each) for name, each in given.items()}
    return Main(target, folder_of(machine, values.get("config_path")), values.get("config_name"))


def folder_of(machine: Machine, path: Value | None) -> str | None:
    """A config path starts at the file that gives it."""
    known, files = (path.known if path else None) or ".", machine.modules.files
    if not isinstance(known, str) or posixpath.isabs(known):
        return files.name_of(known)
    return posixpath.normpath(posixpath.join(posixpath.dirname(machine.unit.module), known))


def compose(
    machine: Machine,
    state: State,
    folder: str | None,
    name: Value | None,
    words: list[Value] | None,
) -> Value:
    if words is None or folder is None or not all(isinstance(each.known, str) for each in words):
        raise UnreadableConfig(UNRESOLVED if folder else "the folder of Hydra's configs is unknown")
    composer, assignments, rest = _Composer(machine, state, folder), [], iter(words)
    for word in rest:
        key, _, option = word.known.partition("=")
        if key in ("--config-name", "-cn"):
            name = Const(option) if option else next(rest, None)
        elif key.startswith(("-", "~")):
            raise UnreadableConfig(f"Hydra is started with {key}, which is not followed")
        elif composer.is_group(key.lstrip("+").partition("@")[0]):
            (composer.added if key.startswith("+") else composer.choices)[key.lstrip("+")] = option
        elif not key.startswith("hydra"):
            assignments.append(word)
    config = Node(machine, None)
    for package, content in composer.compose(name.known if name else None):
        if package:
            omegaconf.put(machine, config, package, content)
        else:
            omegaconf.merge(machine, config, content)
    for word in assignments:
        omegaconf.apply_assignment(machine, config, word)
    return omegaconf.finish(machine, config)


@dataclass
class _Composer:
    machine: Machine
    state: State
    folder: str
    choices: dict[str, object] = field(default_factory=dict)  # overrides of groups
    added: dict[str, object] = field(default_factory=dict)
    count: int = 0

    def is_group(self, name: str) -> bool:
        is_stored = any(path.startswith(f"{name}/") for path in self.state.stored)
        return is_stored or self.machine.modules.files.kind(f"{self.folder}/{name}") == "folder"

    def compose(self, name: object) -> list[tuple[str, Value]]:
        """Each config with its package, in the order that they are merged."""
        if not isinstance(name, str | None):
            raise UnreadableConfig("the name of Hydra's config is only known when the code runs")
        later = self._expand(list(self.added.items()), "", "", Const(None))
        return [*(self._config(name, "", False) if name else []), *later]

    def _config(
        self, path: str, package: str, is_given: bool, optional: bool = False
    ) -> list[tuple[str, Value]]:
        self.count += 1
        if self.count > MOST_CONFIGS:
            raise UnreadableConfig(f"Hydra's defaults name more than {MOST_CONFIGS} configs")
        machine, files, stem = self.machine, self.machine.modules.files, path.removesuffix(".yaml")
        name = posixpath.normpath(f"{self.folder}/{stem}.yaml")
        is_there = files.written.get(name) or files.kind(name)
        if stem in self.state.stored and not is_there:
            content = omegaconf.adopt(machine, self.state.stored[stem], None)
        elif optional and not is_there:
            return []
        else:
            text = loading.text_of(machine, name)
            content = loading.load_text(machine, text, loading.parse_yaml_12, name)
            header = PACKAGE_HEADER.match(str(text.known))
            if header and not is_given and header[1] != "_group_":
                package = header[1].removeprefix("_global_").strip(".")
        if not isinstance(content, Holder):
            return []
        listed = content.store.current.pop("defaults", None)
        items = listed.root.values() if listed and isinstance(listed.root, Table) else []
        return self._expand(
            [_default(each) for each in items], posixpath.dirname(stem), package, content
        )

    def _expand(
        self, defaults: list[tuple[str, object]], folder: str, package: str, own: Value
    ) -> list[tuple[str, Value]]:
        """Later entries override the choices of earlier ones, so the list is read backwards."""
        if not any(key == "_self_" for key, _ in defaults):
            defaults = [*defaults, ("_self_", ...)]
        configs: list[tuple[str, Value]] = []
        for key, option in reversed(defaults):
            match = DEFAULT.fullmatch(key)
            assert match
            path = posixpath.normpath(posixpath.join("/", folder, match["group"])).lstrip("/")
            group = match["group"].lstrip("/")
            inner = _package(
                package, match["package"], posixpath.dirname(group) if option is ... else group
            )
            choice = path if inner == path.replace("/", ".") else f"{path}@{inner}"
            is_given, optional = match["package"] is not None, "optional" in match["kind"]
            if key == "_self_":
                configs[:0] = [(package, own)] * isinstance(own, Holder)
            elif path.partition("/")[0] == "hydra":
                continue
            elif "override" in match["kind"]:
                self.choices.setdefault(choice, option)
            elif option is ...:
                configs[:0] = self._config(path, inner, is_given)
            else:
                chosen = self.choices.setdefault(choice, option)
                for each in reversed(chosen) if isinstance(chosen, list) else [chosen]:
                    if each == "???" or "${" in str(each):
                        raise UnreadableConfig(f"Hydra's choice of `{path}` is made when it runs")
                    if each not in (None, "null"):
                        configs[:0] = self._config(f"{path}/{each}", inner, is_given, optional)
        return configs


def _default(item: Value) -> tuple[str, object]:
    """An entry of a defaults list: a group and its option, or a config's name and `...`."""
    if not isinstance(item.root, Holder) or not item.root.store.current:
        return str(item.known), ...
    key, option = item.root.store.items()[0]
    listed = option.root
    return str(key), [each.known for each in listed.values()] if isinstance(
        listed, Table
    ) else option.known


def _package(parent: str, given: str | None, group: str) -> str:
    name = group.replace("/", ".") if given in (None, "_group_") else given or ""
    parent = "" if name.startswith("_global_") else parent
    return ".".join(
        each for each in (parent, *name.split(".")) if each not in ("", "_global_", "_here_")
    )


def locate(machine: Machine, dotted: str) -> Value:
    """What a dotted name means: something in the project, or else something external."""
    module, _, name = dotted.rpartition(".")
    if module == "__main__":
        return machine.main.get(name) or Ref(dotted, None, machine.moment)
    owner = machine.modules.load(machine, module) or (
        locate(machine, module) if "." in module else None
    )
    if not owner or isinstance(owner, Ref):
        return Ref(dotted, None, machine.moment)
    return members.attribute(machine, owner, name)


def instantiate(invocation: Invocation, depth: int = 0) -> Value | None:
    machine, config = invocation.machine, invocation.args[0].root if invocation.args else None
    if not isinstance(config, Node | Table) or depth > omegaconf.DEEPEST:
        return None
    entries = {str(key): value for key, value in stores.entries(machine, config)}
    entries |= invocation.keywords
    options = {key: entries.pop(key) for key in list(entries) if re.fullmatch(r"_[a-z]+_", key)}

    def inner(value: Value) -> Value:
        if options.get("_recursive_", Const(True)).known is False:
            return value
        return instantiate(Invocation(machine, [value], {}, None), depth + 1) or value

    built = {key: inner(value) for key, value in entries.items()}
    if "_target_" not in options:
        if all(built[key] is value for key, value in entries.items()):
            return invocation.args[0]
        is_list = isinstance(config, Table) and config.kind == "list"
        return (
            machine.table("list", enumerate(built.values()))
            if is_list
            else machine.namespace(built.items())
        )
    if not isinstance(dotted := options["_target_"].known, str):
        return None
    listed = options.get("_args_", Const(None)).root
    args = invocation.args[1:] or (
        list(map(inner, listed.values())) if isinstance(listed, Table) else []
    )
    arguments = Arguments(args, built, invocation.open or config.store.open)
    if options.get("_partial_", Const(False)).known is True:
        return Partial(locate(machine, dotted), arguments)
    return calls.call(machine, locate(machine, dotted), arguments, invocation.node)


def get_object(invocation: Invocation) -> Value | None:
    dotted = invocation.args[0].known if invocation.args else None
    return locate(invocation.machine, dotted) if isinstance(dotted, str) else None


def call(invocation: Invocation, state: State, name: str) -> Value | None:
    """A function of the `hydra` package."""
    machine = invocation.machine
    if name in ("instantiate", "call"):
        return instantiate(invocation)
    if name in ("get_class", "get_method", "get_object"):
        return get_object(invocation)
    if name == "compose":
        overrides = invocation.argument("overrides", 1)
        words = words_of(machine, overrides) if overrides and overrides.known is not None else []
        return compose(machine, state, state.folder, invocation.argument("config_name", 0), words)
    if name in ("initialize", "initialize_config_dir"):
        path = invocation.argument("config_path", 0) or invocation.keywords.get("config_dir")
        state.folder = folder_of(machine, path)
    elif name == "store" and (node := invocation.argument("node", 1)):
        parts = (invocation.argument("group", 2), invocation.argument("name", 0))
        state.stored["/".join(str(each.known) for each in parts if each and each.known)] = node
        return Const(None)
    return None
