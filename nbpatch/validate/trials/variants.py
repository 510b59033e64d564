"""A document with some settings or variables changed, by the same steps that a recipe would use."""

from __future__ import annotations

import re
from dataclasses import dataclass

from nbpatch.engine.patch import patch_document
from nbpatch.model.outcomes import FileOutcome, RunChoice
from nbpatch.model.settings import SETTINGS
from nbpatch.notebook.document import Document
from nbpatch.recipe.model import Step
from nbpatch.transfer.authoring import Outline, settings_outline
from nbpatch.validate.overrides import as_source, full_name
from nbpatch.validate.trial_results import Values

_RECIPE_NAME = "tune"


@dataclass(frozen=True)
class Variant:
    """`document` is the original one if the patch was refused."""

    values: Values
    steps: tuple[Step, ...]
    patch: FileOutcome
    document: Document

    @property
    def is_refused(self) -> bool:
        return self.patch.status not in ("changed", "unchanged")


def make_variant(document: Document, values: Values, run: RunChoice) -> Variant:
    """Raises NbpatchError for a value that its setting does not take."""
    steps = outline_of(values, document).bound(_RECIPE_NAME)
    return Variant(values, steps, *patch_document(document, steps, run))


def outline_of(values: Values, document: Document) -> Outline:
    """A name is a setting if there is one of that name, and else a variable."""
    settings = {n: text for n, text in values.items() if n in SETTINGS and SETTINGS[n].accepts}
    variables = {
        full_name(document, name): as_source(text, document)
        for name, text in values.items()
        if name not in settings
    }
    return Outline(steps=[{"assign": variables}] if variables else []) + settings_outline(settings)


def split_values(text: str) -> list[str]:
    """At the commas outside brackets and quotes, so that `(0.9, 0.95),(0.9, 0.99)` is two."""
    values, depth = [""], 0
    for piece in re.findall(r"""'[^']*'|"[^"]*"|.""", text, re.DOTALL):
        depth += (piece in "([{") - (piece in ")]}")
        if piece == "," and depth <= 0:
            values.append("")
        else:
            values[-1] += piece
    return list(dict.fromkeys(filter(None, map(str.strip, values))))
