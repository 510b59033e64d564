"""Markdown for a job summary or a pull-request comment."""

from __future__ import annotations

from collections.abc import Iterable

from nbpatch.model.outcomes import FileOutcome, FileResult
from nbpatch.model.wording import counted
from nbpatch.report import markup
from nbpatch.report.diff import plain_diff
from nbpatch.report.safe import readable
from nbpatch.report.view import View, step_label, step_values

# GitHub takes 65,536 characters in a comment, and 1 MiB in a job summary.
MAX_BYTES = 65_000
_CLOSING_BYTES = 300
_MAX_BLOCK = 12_000
_MAX_CELL = 300
_MAX_ROWS = 40


def render(results: Iterable[FileResult], view: View) -> str:
    """Where it must be cut, diffs go first, and then files."""
    outcomes = [result.outcome for result in results]
    opening = f"## {markup.code(view.title[:_MAX_CELL])}\n\n"
    opening += view.summary(outcome.status for outcome in outcomes)
    shown = [o for o in outcomes if o.status in ("changed", "refused", "error")]
    room = MAX_BYTES - _CLOSING_BYTES - _size(opening)
    sections = []
    for outcome in shown:
        section = _section(outcome, view)
        if _size(section) > room:
            break
        room -= _size(section)
        sections.append(section)
    diffs_left_out = 0
    for index, outcome in enumerate(shown[: len(sections)]):
        if outcome.status == "changed":
            diff = f"\n\n{_block(plain_diff(outcome), 'diff')}"
            if _size(diff) <= room:
                room -= _size(diff)
                sections[index] += diff
            else:
                diffs_left_out += 1
    left_out = {"file": len(shown) - len(sections), "diff": diffs_left_out}
    if cut := " and ".join(counted(number, noun) for noun, number in left_out.items() if number):
        sections.append(f"Cut to GitHub's size limit: {cut} not shown. `--format text` shows all.")
    return "\n\n".join([opening, *sections]) + "\n"


def _section(outcome: FileOutcome, view: View) -> str:
    parts = [f"### {markup.code(str(outcome.path))}: {view.word(outcome.status)}"]
    notes = [outcome.reason] if outcome.reason else []
    if outcome.status == "changed":
        steps = [step for step in outcome.steps if step.status == "changed" or not view.brief]
        rows = [
            (step_label(step, outcome), step_values(step), str(view.place_of(step) or ""))
            for step in steps[:_MAX_ROWS]
        ]
        cells = [[markup.code(_cut(text, _MAX_CELL)) for text in row] for row in rows]
        if len(steps) > _MAX_ROWS:
            cells.append([f"and {len(steps) - _MAX_ROWS:,} more", "", ""])
        parts.append(markup.table(["Step", "Change", "Place"], cells))
        notes += [f"{step.name}: {step.detail}" for step in steps if step.detail]
    notes += [f"warning: {warning}" for warning in outcome.warnings]
    if notes:
        parts.append(_block(readable("\n".join(notes)), "text"))
    return "\n\n".join(parts)


def _block(text: str, language: str) -> str:
    return markup.block(_cut(text, _MAX_BLOCK), language)


def _cut(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[:length]} ... (cut)"


def _size(part: str) -> int:
    return len(part.encode()) + len("\n\n")
