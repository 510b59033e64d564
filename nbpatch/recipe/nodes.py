"""YAML as a tree of text. Each node keeps its spelling and its line; nothing is constructed."""

from __future__ import annotations

import codecs
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import yaml

from nbpatch.model.errors import NbpatchError
from nbpatch.model.frozen import frozen
from nbpatch.model.place import SCRIPT_CELL, Place
from nbpatch.model.wording import quoted, unknown
from nbpatch.recipe.shapes import Shape

MAX_BYTES = 1_000_000
MAX_DEPTH = 20
MAX_NODES = 50_000  # counted, like the text, with every alias expanded

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_NULLS = ("", "~", "null", "Null", "NULL")


@frozen
class Node:
    """A scalar, a list or a mapping. `key_line` is the line of the key that holds it."""

    file: str
    line: int
    content: str | list[Node] | dict[str, Node]
    is_plain: bool = False
    key_line: int = 0

    def error(self, what: str, advice: str = "") -> NbpatchError:
        return _error(self.file, self.line, what, advice)

    def key_error(self, what: str, advice: str = "") -> NbpatchError:
        return _error(self.file, self.key_line or self.line, what, advice)

    @property
    def place(self) -> Place:
        return Place(SCRIPT_CELL, self.line, self.file)

    @property
    def is_null(self) -> bool:
        return self.is_plain and self.content in _NULLS

    def text(self) -> str:
        if not isinstance(self.content, str):
            raise self.error(
                f"expected one value, found {self._kind()}",
                "Put text that holds ': ' or starts with a bracket in quotes.",
            )
        return self.content

    def items(self) -> list[Node]:
        if self.is_null:
            return []
        if not isinstance(self.content, list):
            raise self.error(f"expected a list, found {self._kind()}", "Start each item with '- '.")
        return self.content

    def one_or_more(self) -> list[Node]:
        if self.content == []:
            raise self.error("this list is empty", "Give it a value, or remove its key.")
        return self.content if isinstance(self.content, list) else [self]

    def fields(self, table: Shape, what: str = "key") -> Fields:
        """The entries of a mapping that must have the keys of this `shapes.table`."""
        entries = Fields(self.mapping(table["properties"], what))
        for key in table["required"]:
            if key not in entries:
                raise self.error(f"{key!r} is missing here.")
        return entries

    def mapping(self, known: Collection[str] | None = None, what: str = "key") -> dict[str, Node]:
        entries = {} if self.is_null else self.content
        if not isinstance(entries, dict):
            raise self.error(f"expected 'key: value' pairs, found {self._kind()}.")
        for key, value in entries.items():
            if known is not None and key not in known:
                hint = "Put a space after the colon." if ":" in key else ""
                raise value.key_error(unknown(what, key, known), hint)
        return entries

    def _kind(self) -> str:
        if isinstance(self.content, str):
            return quoted(self.content)
        return "a list" if isinstance(self.content, list) else "'key: value' pairs"


class Fields(dict[str, Node]):
    """A mapping's entries, where a key that is left out reads as empty."""

    def text(self, key: str) -> str:
        return self[key].text().strip() if key in self else ""

    def listed(self, key: str) -> list[Node]:
        return self[key].one_or_more() if key in self else []

    def mapping(
        self, key: str, known: Collection[str] | None = None, what: str = "key"
    ) -> dict[str, Node]:
        return self[key].mapping(known, what) if key in self else {}


def _error(file: str, line: int, what: str, advice: str) -> NbpatchError:
    return NbpatchError(what, Place(SCRIPT_CELL, line, file), advice=advice)


def read_yaml(path: Path) -> Node:
    return parse_yaml(read_text(path), str(path))


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as stream:
            data = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise NbpatchError(f"cannot read the recipe: {error.strerror}", file=path) from None
    if len(data) > MAX_BYTES:
        raise _too_large(str(path))
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise _error(str(path), line, "not UTF-8 text", "Save it as UTF-8.") from None
    return text.replace("\r\n", "\n")


def parse_yaml(text: str, file: str) -> Node:
    if len(text) > MAX_BYTES:
        raise _too_large(file)
    if "\0" in text:
        raise NbpatchError("holds NUL bytes, as UTF-16 does", advice="Save it as UTF-8.", file=file)
    try:
        return _Composer(text, file).document()
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, text, file) from None
    except (yaml.YAMLError, UnicodeError) as error:
        reason = str(error).partition("\n")[0]
        raise NbpatchError(
            f"not valid YAML: {reason}", advice="Remove that character.", file=file
        ) from None


def _too_large(file: str) -> NbpatchError:
    return NbpatchError(
        f"a recipe is at most {MAX_BYTES:,} bytes", advice="Split it with `use`.", file=file
    )


def _syntax_error(error: yaml.MarkedYAMLError, text: str, file: str) -> NbpatchError:
    lines = text.split("\n")
    line = min(error.problem_mark.line if error.problem_mark else 0, len(lines) - 1)
    if "nesting" in str(error.problem):
        advice = f"A recipe cannot be nested more than {MAX_DEPTH} levels deep."
    elif any(row.startswith("<<<<<<< ") for row in lines):
        advice = "Resolve the merge conflict."
    elif lines[line].startswith("```"):
        advice = "Remove the Markdown fence around it."
    elif "\t" in lines[line]:
        advice = "Indent with spaces, not tabs."
    elif "\xa0" in "".join(lines[max(line - 1, 0) : line + 1]):
        advice = "Replace its no-break spaces with plain ones."
    else:
        advice = "Check the indentation, and put code in quotes or under `|`."
    return _error(file, line + 1, f"not valid YAML: {error.problem}", advice)


class _Composer:
    """Builds nodes from parser events, since `yaml.compose` recurses without a limit in C."""

    def __init__(self, text: str, file: str) -> None:
        self.file = file
        self.events: Iterator[Any] = yaml.parse(text, Loader=_LOADER)
        self.anchors: dict[str, tuple[Node, int, int]] = {}
        self.nodes = self.characters = 0

    def document(self) -> Node:
        next(self.events)
        if isinstance(next(self.events), yaml.StreamEndEvent):
            raise NbpatchError(
                "the recipe is empty", advice="See `nbpatch recipes new`.", file=self.file
            )
        root = self._node(next(self.events), 0)
        for event in self.events:
            if isinstance(event, yaml.NodeEvent) and getattr(event, "value", None) != "":
                raise self._at(event).error("a second YAML document", "Keep one recipe to a file.")
        return root

    def _at(self, event: Any, content: str | list[Node] | dict[str, Node] = "") -> Node:
        is_plain = isinstance(event, yaml.ScalarEvent) and not event.style
        return Node(self.file, event.start_mark.line + 1, content, is_plain)

    def _node(self, event: Any, depth: int) -> Node:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise self._at(event).error(f"no finished anchor &{event.anchor} stands above.")
            node, nodes, characters = self.anchors[event.anchor]
            self._count(event, nodes, characters)
            return node
        if depth > MAX_DEPTH:
            raise self._at(event).error(f"nested more than {MAX_DEPTH} levels deep.")
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            raise self._at(event).error(
                "recipes take no YAML tags", "Quote text that starts with !."
            )
        nodes, characters = self.nodes, self.characters
        self._count(event, 1, len(getattr(event, "value", "")))
        if isinstance(event, yaml.ScalarEvent):
            node = self._at(event, event.value)
        elif isinstance(event, yaml.SequenceStartEvent):
            node = self._at(event, list(self._children(depth)))
        else:
            node = self._at(event, self._entries(self._children(depth)))
        if event.anchor:
            self.anchors[event.anchor] = node, self.nodes - nodes, self.characters - characters
        return node

    def _children(self, depth: int) -> Iterator[Node]:
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            yield self._node(event, depth + 1)

    def _entries(self, children: Iterator[Node]) -> dict[str, Node]:
        entries: dict[str, Node] = {}
        merged: dict[str, Node] = {}
        for key in children:
            name, value = key.text(), next(children)
            if name in entries:
                first = entries[name].key_line
                raise key.error(f"duplicate key {quoted(name)}, first on line {first}", "Keep one.")
            if name == "<<":
                for source in value.one_or_more():
                    merged = source.mapping() | merged
            else:
                entries[name] = Node(self.file, value.line, value.content, value.is_plain, key.line)
        return merged | entries

    def _count(self, event: Any, nodes: int, characters: int) -> None:
        self.nodes += nodes
        self.characters += characters
        if self.nodes > MAX_NODES or self.characters > MAX_BYTES:
            raise self._at(event).error(
                f"with its aliases expanded, the recipe passes {MAX_NODES:,} values or "
                f"{MAX_BYTES:,} characters",
                "Split it with `use`.",
            )
