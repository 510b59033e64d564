"""The reports of `nbpatch compare`."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import click

from nbpatch.model.outcomes import RunSummary
from nbpatch.model.wording import counted
from nbpatch.notebook.secrets import mask_secrets
from nbpatch.report import markup
from nbpatch.report.envelope import report_json
from nbpatch.report.inspection import reading_json, run_json, shown
from nbpatch.report.safe import one_line, readable
from nbpatch.report.table import aligned
from nbpatch.transfer.compare import ComparedFile, Pair, Row, SettingsComparison

_WORDS = {"same": "", "different": "differs", "unknown": "cannot tell"}


def render_text(comparison: SettingsComparison) -> str:
    lines = list(troubles_of(comparison))
    for pair in comparison.pairs:
        header, framework, *rows = aligned(pair_table(comparison, pair))
        lines += [click.style(header, bold=True), framework]
        lines += [
            click.style(text, fg="yellow") if row.verdict == "different" else text
            for row, text in zip(pair.rows, rows, strict=True)
        ]
        lines += ["", pair_summary(pair), ""]
    return "\n".join(lines).rstrip("\n") + "\n"


def render_markdown(comparison: SettingsComparison) -> str:
    troubles = "\n".join(troubles_of(comparison))
    parts = [markup.block(troubles)] if troubles else []
    for pair in comparison.pairs:
        header, *rows = (
            [markup.code(cell) for cell in row] for row in pair_table(comparison, pair)
        )
        parts += [markup.table(header, rows), pair_summary(pair)]
    return "\n\n".join(parts) + "\n"


def render_json(comparison: SettingsComparison) -> str:
    def rows(verdict: str) -> list[dict[str, object]]:
        pairs = comparison.pairs
        return [
            _row_json(row, pair) for pair in pairs for row in pair.rows if row.verdict == verdict
        ]

    files = (
        {
            "path": str(side.path),
            "status": side.status,
            "reason": mask_secrets(side.reason),
            "runs": [run_json(run) for run in side.runs],
            "warnings": [mask_secrets(warning) for warning in side.warnings],
        }
        for side in comparison.sides
    )
    return report_json(files, differences=rows("different"), undecided=rows("unknown"))


RENDERERS: dict[str, Callable[[SettingsComparison], str]] = {
    "text": render_text,
    "json": render_json,
    "markdown": render_markdown,
}


def pair_table(comparison: SettingsComparison, pair: Pair) -> list[list[str]]:
    first, second = comparison.sides
    table = [
        ["setting", _title(first, pair.first), _title(second, pair.second), ""],
        ["framework", pair.first.framework, pair.second.framework, ""],
    ]
    for row in pair.rows:
        verdict = ": ".join(filter(None, (_WORDS[row.verdict], row.remark)))
        table.append([row.name, shown(row.first, "-", "?"), shown(row.second, "-", "?"), verdict])
    return table


def _title(side: ComparedFile, run: RunSummary) -> str:
    has_choice = run.number > 1 or len(side.runs) > 1
    return one_line(f"{side.path}, run {run.number}" if has_choice else str(side.path))


def pair_summary(pair: Pair) -> str:
    verdicts = [row.verdict for row in pair.rows]
    different, unknown = verdicts.count("different"), verdicts.count("unknown")
    text = f"{counted(different, 'difference')}." if different else "No differences."
    if unknown:
        text += f" {counted(unknown, 'setting')} could not be compared; `nbpatch inspect` says why."
    return text


def troubles_of(comparison: SettingsComparison) -> Iterator[str]:
    for side in dict.fromkeys(_without_runs(side) for side in comparison.sides):
        name = one_line(str(side.path))
        if side.reason:
            yield f"{name}: {side.status}: " + readable(side.reason).replace("\n", "\n  ")
        yield from (f"{name}: warning: {readable(warning)}" for warning in side.warnings)


def _without_runs(side: ComparedFile) -> ComparedFile:
    return ComparedFile(side.path, (), side.warnings, side.status, side.reason)


def _row_json(row: Row, pair: Pair) -> dict[str, object]:
    return {
        "setting": row.name,
        "a": {"run": pair.first.number, **reading_json(row.first)},
        "b": {"run": pair.second.number, **reading_json(row.second)},
        "remark": row.remark,
    }
