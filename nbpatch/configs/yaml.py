"""YAML, with its anchors and merge keys."""

from __future__ import annotations

import re
from collections.abc import Hashable

import yaml

from nbpatch.analysis.numeric import sources
from nbpatch.analysis.values import Const, Table, Value
from nbpatch.configs.scalars import ConfigText, Entry, Reference, share
from nbpatch.model.errors import NbpatchError

PROPERTIES = re.compile(r"(?:[&!]\S*\s+)*")
# PyYAML takes these for text. OmegaConf, ruamel and jsonargparse take them for numbers.
EXPONENT = re.compile(r"[-+]?\d[\d_]*(?:\.[\d_]*)?[eE][-+]?\d+")
MERGE = "tag:yaml.org,2002:merge"


class _AliasNode(yaml.Node):
    pass


class _Loader(yaml.SafeLoader):
    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        event = self.peek_event()  # type: ignore[no-untyped-call]
        node = super().compose_node(parent, index)
        is_alias = isinstance(event, yaml.AliasEvent)
        return _AliasNode("", node, event.start_mark, event.end_mark) if is_alias else node


def parse(config: ConfigText, reads_exponents: bool = False) -> Value:
    try:
        loader = _Loader(config.text)
        node = loader.get_single_node()
        return (
            _Builder(config, loader, reads_exponents).build(node, None, 0) if node else Const(None)
        )
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise NbpatchError(f"{line}{error.problem}") from None
    except yaml.YAMLError as error:
        raise NbpatchError(str(error).partition("\n")[0]) from None


class _Builder:
    def __init__(self, config: ConfigText, loader: _Loader, reads_exponents: bool) -> None:
        self.config, self.loader, self.reads_exponents = config, loader, reads_exponents
        self.built: dict[yaml.Node, Value] = {}

    def build(self, node: yaml.Node, key: Hashable, depth: int) -> Value:
        if isinstance(node, _AliasNode):
            return self._alias(node, key)
        config = self.config
        head = PROPERTIES.match(config.text, node.start_mark.index, node.end_mark.index)
        span = head.end() if head else 0, node.end_mark.index
        value: Value
        if node.tag not in self.loader.yaml_constructors:
            value = config.machine.unknown(f"{config.name} makes it with the tag {node.tag}")
            value.failure = value.reason
        elif isinstance(node, yaml.ScalarNode):
            value = config.scalar(self._constant(node), *span)
        elif isinstance(node, yaml.MappingNode):
            value = config.machine.table("dict", self._entries(node, depth + 1).items())
        else:
            items = [self.build(each, key, depth + 2) for each in node.value]
            value = config.machine.table("list", enumerate(items))
            value = Reference(config.scalar(None, *span), value)
        self.built[node] = entry = config.entry(value, key, depth == 1)
        return entry

    def _constant(self, node: yaml.ScalarNode) -> Hashable:
        if self.reads_exponents and not node.style and EXPONENT.fullmatch(node.value):
            return float(node.value.replace("_", ""))
        try:
            constant = self.loader.construct_object(node)
        except (ValueError, KeyError, AttributeError, TypeError):
            raise NbpatchError(f"line {node.start_mark.line + 1}: bad {node.tag}") from None
        return constant if isinstance(constant, int | float | None) else str(node.value)

    def _target(self, node: yaml.Node) -> Value:
        if node.value not in self.built:
            raise NbpatchError(f"line {node.start_mark.line + 1}: an alias of a key, or of itself")
        return self.built[node.value]

    def _alias(self, node: yaml.Node, key: Hashable) -> Value:
        config, origin = self.config, self._target(node)
        if isinstance(origin.root, Table):  # one object under two keys: no edit is for only one
            config.machine.trace.shared += [Entry(e, key, "", False) for e in sources(origin)]
        if not isinstance(origin, Entry):
            return origin
        spelling = config.scalar(None, node.start_mark.index, node.end_mark.index)
        reference = Reference(spelling, origin.source)
        share(config.machine, origin, reference, str(key))
        return config.entry(reference, key)

    def _entries(self, node: yaml.MappingNode, depth: int) -> dict[Hashable, Value]:
        merged: dict[Hashable, Value] = {}
        own: dict[Hashable, Value] = {}
        for key_node, value_node in node.value:
            if key_node.tag == MERGE:
                is_list = isinstance(value_node, yaml.SequenceNode)
                for part in reversed(value_node.value) if is_list else [value_node]:
                    is_alias = isinstance(part, _AliasNode)
                    table = self._target(part) if is_alias else self.build(part, None, depth)
                    merged |= table.store.current if isinstance(table, Table) else {}
            else:
                key = self.build(key_node, None, depth).known
                own[key] = self.build(value_node, key, depth)
        for key, origin in merged.items():
            if key not in own and isinstance(origin, Entry):
                merged[key] = copy = Entry(origin.source, key, self.config.name, False)
                self.config.machine.trace.shared += [origin, copy]
            elif key not in own:
                self.config.machine.trace.shared += [
                    Entry(e, key, "", False) for e in sources(origin)
                ]
        return merged | own
