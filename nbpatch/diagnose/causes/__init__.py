"""One file for each cause, which defines its `KIND`. Adding a file adds the cause."""

from __future__ import annotations

import importlib
import pkgutil
from typing import get_args

from nbpatch.diagnose.kind import Area, Kind


def _load() -> dict[str, Kind]:
    files = pkgutil.iter_modules(__path__)
    kinds: list[Kind] = [importlib.import_module(f"{__name__}.{f.name}").KIND for f in files]
    return {kind.code: kind for kind in sorted(kinds, key=lambda k: get_args(Area).index(k.area))}


# By code, in the order of their areas: a fault in an earlier one hides those in later ones.
KINDS = _load()
