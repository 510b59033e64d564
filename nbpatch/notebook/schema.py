"""What nbformat makes of a notebook's edited cells."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from typing import Any, NamedTuple

from nbpatch.notebook.sidecar import Sidecar


class Opinion(NamedTuple):
    sources: list[str]
    has_new_errors: bool


def opinion_of(before: Any, after: Any, numbers: Collection[int]) -> Opinion:
    return NBFORMAT((_excerpt(before, numbers), _excerpt(after, numbers)))


def _excerpt(content: Any, numbers: Collection[int]) -> dict[str, Any]:
    """The edited cells alone, less what can be large or deep: the schema is slow to check."""
    minor = content.get("nbformat_minor")
    cells: list[dict[str, Any]] = [
        {key: value for key, value in content["cells"][number - 1].items() if key != "attachments"}
        | {"outputs": [], "metadata": {}}
        for number in numbers
    ]
    known_minor = int(minor) if minor in range(6) else 5
    return {"nbformat": 4, "nbformat_minor": known_minor, "metadata": {}, "cells": cells}


def _judge(excerpts: tuple[dict[str, Any], dict[str, Any]]) -> Opinion:
    from nbformat import from_dict
    from nbformat.v4.rwbase import rejoin_lines

    old, new = excerpts
    cells = rejoin_lines(from_dict(new)).cells  # type: ignore[no-untyped-call]
    errors = _errors(new)
    return Opinion([cell.source for cell in cells], bool(errors and errors - _errors(old)))


def _errors(content: dict[str, Any]) -> Counter[tuple[Any, ...]]:
    from nbformat.validator import get_validator, iter_validate

    minor = content["nbformat_minor"]
    # nbformat's default validator takes longer to compile than this one takes to check.
    validator = get_validator(4, minor, name="jsonschema")  # type: ignore[no-untyped-call]
    if not list(validator.iter_errors(content)):
        return Counter()
    errors = iter_validate(content, version=4, version_minor=minor)  # type: ignore[no-untyped-call]
    return Counter((error.validator, *error.absolute_path) for error in errors)


# Its import is a sixth of the time that patching one notebook takes.
NBFORMAT = Sidecar(_judge, "nbformat", niceness=5)
