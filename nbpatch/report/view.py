"""What every format of a patch report is told, and the sentences that they share."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from nbpatch.model.outcomes import FileOutcome, Status, StepOutcome
from nbpatch.model.place import Place
from nbpatch.model.wording import counted
from nbpatch.report.safe import readable


@dataclass(frozen=True, kw_only=True)
class View:
    """`brief` leaves out of a report for people whatever needs no attention.

    `remedy` says how to make the changes that a dry run has found.
    """

    dry_run: bool = False
    diff: bool = False
    brief: bool = False
    show_skipped: bool = False
    remedy: str = ""
    title: str = "nbpatch"

    def word(self, status: Status) -> str:
        return "would change" if status == "changed" and self.dry_run else status

    def summary(self, statuses: Iterable[Status]) -> str:
        counts = Counter(statuses)
        words: dict[Status, str] = {
            "changed": self.word("changed"),
            "unchanged": "unchanged",
            "refused": "refused",
            "error": "with an error",
            "skipped": "skipped",
        }
        parts = [f"{counts[status]} {word}" for status, word in words.items() if counts[status]]
        if not parts:
            return "No files."
        remedy = self.remedy if self.dry_run and counts["changed"] else ""
        return f"{counted(counts.total(), 'file')}: {', '.join(parts)}. {remedy}".rstrip()

    def place_of(self, step: StepOutcome) -> Place | None:
        """Where the reader will find it: a dry run leaves the file as it was."""
        return (step.original_place or step.place) if self.dry_run else step.place


def step_label(step: StepOutcome, outcome: FileOutcome) -> str:
    """Names the run only where the file has several."""
    several = any(other.run not in (None, 1) for other in outcome.steps)
    name = f"run {step.run}: {step.name}" if several and step.run else step.name
    return _inline(name)


def step_values(step: StepOutcome) -> str:
    old, new = (_inline(value) for value in masked_values(step))
    if step.status == "changed" and old == new != "":
        return f"{new} (its code changed)"
    if step.status == "changed":
        return f"{old or 'none'} -> {new or 'none'}" if old or new else "changed"
    value = new or old
    return f"{value} ({step.status})" if value and step.status == "unchanged" else step.status


def masked_values(step: StepOutcome) -> tuple[str, str]:
    """Masks each value as assigned to the step's name, which may be what marks it as a secret."""
    old, new = (readable(f"{step.name} = {v}").partition(" = ")[2] for v in (step.old, step.new))
    return (readable(step.old), readable(step.new)) if " = " in step.name else (old, new)


def _inline(text: str) -> str:
    return " ".join(line.strip() for line in readable(text).split("\n"))
