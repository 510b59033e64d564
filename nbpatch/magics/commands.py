"""`%nbpatch COMMAND`: run a command on this notebook, and get its patch into the open tab."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from nbpatch.cli import exits
from nbpatch.magics import tab
from nbpatch.magics.command_line import CommandLine
from nbpatch.magics.history import History, latest_versions
from nbpatch.magics.names import cells_to_run_again
from nbpatch.magics.open_notebook import (
    changes_between,
    find_file,
    temporary_copy,
    unsaved_cells,
)
from nbpatch.magics.output import Output
from nbpatch.magics.own_writes import OwnWrites
from nbpatch.magics.process import Finished, run_command
from nbpatch.model.errors import NbpatchError, Refusal
from nbpatch.notebook.files import read_document
from nbpatch.report import inline
from nbpatch.validate.live_kernel import check_room_on_gpu


class Commands:
    def __init__(self, shell: Any, history: History) -> None:
        self._shell, self._history = shell, history
        self._writes = OwnWrites()

    def run(self, line: CommandLine, output: Output) -> Finished:
        if line.runs_here and not line.given.get("overrides"):
            check_room_on_gpu(line.given.get("device", "auto"))
        file = find_file(self._shell)
        if file and line.reaches(file):
            return self._on_file(line, file, output)
        if line.lacks_path:
            return self._on_cells(line, output)
        return run_command(line.words, output)

    def _on_file(self, line: CommandLine, file: Path, output: Output) -> Finished:
        executions = self._history.executions()
        takes_back = line.words == ("undo",) and self._writes.last_patch(file)
        # The terminal's `undo` takes back only a file that is as it was written.
        may_save = (takes_back or line.name != "undo") and self._is_jupyterlab()
        if line.writes and may_save and not self._writes.tab_may_be_stale(file, executions):
            tab.save_first(file)
        before, saved = read_document(file), self._writes.last_save(file)
        if unsaved := unsaved_cells(before, executions, self._writes):
            tab.warn_of_unsaved(output, unsaved, refused=line.writes)
            if line.writes:
                return Finished(exits.EXIT_REFUSED)
        if takes_back and (taken := self._writes.take_back_after_save(before)):
            output.show(inline.render([taken]), inline.plain(taken))
            finished = Finished()
        else:
            finished = run_command([*line.words, *[_shown(file)] * line.lacks_path], output)
        after = read_document(file) if line.writes else before
        if changes := changes_between(before, after):
            self._writes.add(file, changes, saved)
            again = cells_to_run_again(after, {change.cell for change in changes})
            tab.offer_reload(output, [(number, after.cell(number).source) for number in again])
        return finished

    def _on_cells(self, line: CommandLine, output: Output) -> Finished:
        cells = latest_versions(self._history.executions())
        if line.name == "undo":
            raise Refusal(
                "this notebook has no file here, so nbpatch has not written it",
                advice="Take a pasted cell back with the editor's own undo.",
            )
        if not cells:
            raise NbpatchError(
                "this notebook has no file here, and none of its cells has run yet",
                advice="Run its cells first (you can interrupt the training), or name a file.",
            )
        with temporary_copy(cells) as path:
            copy = read_document(path)
            finished = run_command([*line.words, *["--diff"] * line.writes, str(path)], output)
        # What `validate --recipe` tried is shown too, but is not for pasting.
        wants_patch = line.writes or line.given.get("diff")
        if wants_patch and (changes := finished.changes.get(str(path))):
            patched = copy.with_sources({change.cell: change.after for change in changes})
            again = cells_to_run_again(patched, {change.cell for change in changes})
            tab.offer_cells(output, cells, changes, again)
        tab.explain_numbers(output, cells, path)
        return finished

    def _is_jupyterlab(self) -> bool:
        """It and Notebook 7 send a cell's id with each request. So does VS Code."""
        in_vs_code = "__vsc_ipynb_file__" in self._shell.user_ns
        return bool(self._history.current_cell_id()) and not in_vs_code


def _shown(file: Path) -> str:
    """The short name where there is one that cannot be taken for an option."""
    with suppress(ValueError):
        if not (short := str(file.relative_to(Path.cwd()))).startswith("-"):
            return short
    return os.fspath(file)
