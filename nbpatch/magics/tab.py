"""Get a patch into the open tab: by a reload where there is a file, and else by pasting.

JupyterLab and Notebook 7 run one of their commands at a click on any element that names it in
`data-commandlinker-command`, so no extension is needed.
"""

from __future__ import annotations

import json
import time
import uuid
from collections.abc import Sequence
from html import escape
from pathlib import Path

from nbpatch.magics.history import Execution
from nbpatch.magics.output import Output, Slot
from nbpatch.model.outcomes import CellChange
from nbpatch.notebook.secrets import mask_secrets
from nbpatch.report.safe import one_line, readable

_LONGEST_TITLE = 60
_SECONDS_TO_SEND = 0.3
_SECONDS_TO_SAVE = 5
# It clicks a link in the output that replaces it, so that the saved file holds no script.
_CLICK_WHEN_THERE = """
let tries = 30;
const timer = setInterval(() => {
  const link = document.getElementById("%s");
  if (link || !tries--) clearInterval(timer);
  link?.click();
}, 100);
"""
# The file keeps this text, so it is what the cell shows after a reload.
_SAVED = "nbpatch saves the notebook before it patches. %nbpatch last shows its report again."
_FRESH_START = "To train from new weights, first run the cell that builds the model."
_COPY = "navigator.clipboard.writeText(this.parentNode.nextElementSibling.textContent)"


def save_first(path: Path) -> None:
    """Ask JupyterLab to save, and wait a little. Whether it did shows in the file."""
    before = path.stat().st_mtime_ns
    slot, name = Slot(), f"nbpatch-{uuid.uuid4().hex}"
    slot.fill_with({"application/javascript": _CLICK_WHEN_THERE % name, "text/plain": ""})
    time.sleep(_SECONDS_TO_SEND)
    link = f'<span id="{name}" data-commandlinker-command="docmanager:save"></span>'
    slot.fill_with({"text/html": link + _SAVED, "text/plain": _SAVED})
    deadline = time.monotonic() + _SECONDS_TO_SAVE
    while time.monotonic() < deadline and _modified(path) in (before, None):
        time.sleep(0.1)
    time.sleep(_SECONDS_TO_SEND)  # for the server to finish writing
    slot.clear()


def _modified(path: Path) -> int | None:
    try:
        return path.stat().st_mtime_ns
    except FileNotFoundError:
        return None  # in the middle of a save


def warn_of_unsaved(output: Output, cells: Sequence[Execution], *, refused: bool) -> None:
    lead = "Nothing was written: these" if refused else "This is about the saved file, but these"
    lead += " cells ran with edits that are not saved."
    advice = "Save the notebook (Ctrl+S), and run this cell again."
    titles = [f"In [{cell.count}]: {_title(cell.source)}" for cell in cells]
    output.show(
        f'<div class="notice"><p><b>{lead}</b></p>{_list(titles)}'
        f"<p>{_button('Save', 'docmanager:save')} {advice}</p></div>",
        "\n".join([lead, *(f"  {title}" for title in titles), advice]),
    )


def offer_reload(output: Output, again: Sequence[tuple[int, str]]) -> None:
    """`again` holds the number and source of each cell to run again."""
    lead = "The file has changed, and this tab has not. Reload it, and do not overwrite it."
    elsewhere = "It drops what was typed since the last save. In VS Code: File > Revert File."
    titles = [f"cell {number}: {_title(source)}" for number, source in again]
    numbers = ", ".join(str(number) for number, _ in again)
    # A reload takes this output away, and leaves a notification standing.
    message = f"nbpatch: run again cell{'s' * (len(again) > 1)} {numbers}."
    reminder = json.dumps({"message": message, "type": "info", "options": {"autoClose": False}})
    output.show(
        f'<div class="notice"><p><b>{lead}</b></p><p>'
        + _button("Reload the notebook", "docmanager:reload", "this.nextSibling.click()")
        + '<span data-commandlinker-command="apputils:notify"'
        f' data-commandlinker-args="{escape(reminder)}"></span> '
        f'<span class="quiet">{elsewhere}</span></p>'
        f"<p>Then run these cells again. {_FRESH_START}</p>{_list(titles)}</div>",
        "\n".join([lead, elsewhere, "Then run again:", *(f"  {title}" for title in titles)]),
    )


def offer_cells(
    output: Output, cells: Sequence[Execution], changes: Sequence[CellChange], again: Sequence[int]
) -> None:
    """Each changed cell exactly as it is to be pasted, and so with no credential masked."""
    lead = "This notebook has no file here, so nothing was written. Paste each cell over the old."
    if any(mask_secrets(change.after) != change.after for change in changes):
        lead += " One holds a credential: clear this output before you share the notebook."
    html, text = [f'<div class="notice"><p><b>{lead}</b></p>'], [lead]
    for change in changes:
        heading = f"The cell that ran as In [{cells[change.cell - 1].count}]:"
        html += [
            f'<p>{heading} <button onclick="{_COPY}">Copy</button></p>'
            f'<pre class="paste">{escape(change.after)}</pre>'
        ]
        text += ["", f"# {heading}", change.after]
    titles = [f"In [{cells[n - 1].count}]: {_title(cells[n - 1].source)}" for n in again]
    html.append(f"<p>Then run these cells again. {_FRESH_START}</p>{_list(titles)}</div>")
    text += ["", "Then run these cells again:", *(f"  {title}" for title in titles)]
    output.show("".join(html), "\n".join(text))


def explain_numbers(output: Output, cells: Sequence[Execution], path: Path) -> None:
    lead = f"There is no file, so {path} stands for the latest version of each cell that has run."
    titles = [
        f"cell {number} is In [{cell.count}]: {_title(cell.source)}"
        for number, cell in enumerate(cells, 1)
    ]
    output.show(
        f'<details class="quiet"><summary>{lead}</summary>{_list(titles)}</details>',
        "\n".join([lead, *(f"  {title}" for title in titles)]),
    )


def _button(label: str, command: str, also: str = "") -> str:
    on_click = f' onclick="{also}"' if also else ""
    return f'<button data-commandlinker-command="{command}"{on_click}>{label}</button>'


def _title(source: str) -> str:
    line = one_line(readable(source).strip().removeprefix("%%nbpatch watch\n").partition("\n")[0])
    return line if len(line) <= _LONGEST_TITLE else f"{line[:_LONGEST_TITLE]}..."


def _list(items: Sequence[str]) -> str:
    return f"<ul>{''.join(f'<li><code>{escape(item)}</code></li>' for item in items)}</ul>"
