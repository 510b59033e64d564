"""What the JSON reports of all commands have in common."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping

from nbpatch.model.place import SCRIPT_CELL, Place

VERSION = 1


def report_json(files: Iterable[Mapping[str, object]], **more: object) -> str:
    return dump({"version": VERSION, "files": list(files), **more})


def dump(value: object) -> str:
    """ASCII, and without the `##[` that a CI runner would obey in the middle of a line."""
    return json.dumps(value, indent=2, allow_nan=False).replace("##", r"#\u0023") + "\n"


def place_fields(place: Place | None) -> dict[str, object]:
    """A script has lines and no cells. A module beside the notebook is named."""
    if place is None:
        return {"cell": None, "line": None}
    if place.module:
        return {"cell": None, "line": place.line, "module": place.module}
    return {"cell": None if place.cell == SCRIPT_CELL else place.cell, "line": place.line}
