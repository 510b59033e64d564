"""The shapes of a recipe's YAML values, as pieces of JSON Schema.

Each mapping of the format is declared once, with `table`. The loader checks keys against it
(`Node.fields`), and `nbpatch recipes schema` prints it for editors.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

Shape = Mapping[str, Any]

TEXT: Shape = {"type": "string"}
SCALAR: Shape = {"type": ["string", "number", "boolean"]}
FLAG: Shape = {"type": ["boolean", "string"]}
NUMBER: Shape = {"type": ["number", "string"], "description": "Such as 3e-4, 6B, auto or $name."}


def table(keys: Mapping[str, Shape], *required: str, **more: object) -> Shape:
    closed = {"type": "object", "additionalProperties": False}
    return {**closed, "properties": keys, "required": required, **more}


def about(description: str, shape: Shape = TEXT) -> Shape:
    return {**shape, "description": description}


def choice(words: Iterable[str]) -> Shape:
    """One of these words, or a $parameter."""
    return {"anyOf": [{"enum": list(words)}, {"type": "string", "pattern": r"^\$"}]}


def one_or_more(shape: Shape = SCALAR) -> Shape:
    return {"anyOf": [shape, {"type": "array", "minItems": 1, "items": shape}]}


def by_name(shape: Shape = SCALAR, **more: object) -> Shape:
    """A mapping whose keys the recipe's author chooses."""
    return {"type": ["object", "null"], "additionalProperties": shape, **more}
