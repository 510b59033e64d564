"""A recipe as its file defines it, before its parameters have values."""

from __future__ import annotations

from collections.abc import Mapping

from nbpatch.model.frozen import frozen
from nbpatch.recipe.nodes import Node
from nbpatch.recipe.values import ValueType


@frozen
class Param:
    """`default` is the text of the default as the file spells it, or None if there is none."""

    type: ValueType
    default: str | None
    help: str
    node: Node


@frozen
class StepEntry:
    """One item of `steps`. For `use`, `body` is its `with` and `used` the other recipe."""

    kind: str
    body: Node
    optional: Node | None
    when: Node | None
    used: Recipe | None = None
    requires: Node | None = None


@frozen
class Example:
    """The cells before and after; or, in `refused`, words that the refusal must hold."""

    line: int
    name: str
    arguments: Mapping[str, str]
    before: tuple[str, ...]
    after: tuple[str, ...]
    refused: str | None


@frozen
class Recipe:
    name: str
    description: str
    file: str
    params: Mapping[str, Param]
    entries: tuple[StepEntry, ...]
    examples: tuple[Example, ...]
