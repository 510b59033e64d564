"""What a step answers when it is shown a notebook."""

from __future__ import annotations

from dataclasses import dataclass, field

from nbpatch.edit.edits import Edit
from nbpatch.model.outcomes import StepOutcome
from nbpatch.model.problem import Note


@dataclass
class Plan:
    """The next edits to make. The engine applies them and asks again, until there are none."""

    edits: list[Edit] = field(default_factory=list)
    outcomes: list[StepOutcome] = field(default_factory=list)
    warnings: list[Note] = field(default_factory=list)
