"""Register the magics, and turn nbpatch's errors into output."""

from __future__ import annotations

from typing import Any

from IPython.core.error import UsageError

from nbpatch.cli import exits
from nbpatch.magics.command_line import read_line
from nbpatch.magics.commands import Commands
from nbpatch.magics.history import History
from nbpatch.magics.output import Output
from nbpatch.model.errors import NbpatchError, Refusal
from nbpatch.report.safe import readable
from nbpatch.validate.live_kernel import is_trial


def register(shell: Any) -> None:
    """A reload of the extension keeps what the first load has seen."""
    if "nbpatch" not in shell.magics_manager.magics["line"]:
        magics = NbpatchMagics(shell)
        shell.events.register("pre_run_cell", magics.history.note_execution)
        shell.register_magic_function(magics.line, "line", "nbpatch")
        shell.register_magic_function(magics.cell, "cell", "nbpatch")


class NbpatchMagics:
    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self.history = History(shell)
        self._commands = Commands(shell, self.history)
        self._last = Output()

    def line(self, line: str) -> None:
        """Run a command of nbpatch. With no PATH, it acts on this notebook.

            %nbpatch inspect
            %nbpatch apply set-lr --set lr=3e-4
            %nbpatch diagnose --fix
            %nbpatch last        (the last command's output again, as after a reload)

        `%nbpatch --help` lists the commands. The exit code is left in `_exit_code`.
        """
        if is_trial():
            return
        output = Output()
        if line.strip() == "last":
            for html, text in self._last.shown:
                output.show(html, text)
            return
        self._last = output
        self._shell.user_ns["_exit_code"] = code = self._run(line, output)
        if code == exits.EXIT_INTERRUPTED:
            raise KeyboardInterrupt  # so that the cells queued behind this one do not run

    def _run(self, line: str, output: Output) -> int:
        try:
            command = read_line(line)
            if command.words[0] == "watch":
                raise NbpatchError("watch is for a cell", advice="Begin it with %%nbpatch watch.")
            finished = self._commands.run(command, output)
        except NbpatchError as error:
            output.text(readable(f"error: {error}"))
            return exits.EXIT_BAD_INPUT
        except Refusal as refusal:
            output.text(readable(f"refused: {refusal}"))
            return exits.EXIT_REFUSED
        return exits.EXIT_INTERRUPTED if finished.interrupted else finished.exit_code

    def cell(self, line: str, cell: str) -> object:
        """`%%nbpatch watch` runs the cell in this kernel, draws its training, and names faults."""
        __tracebackhide__ = True
        from nbpatch.magics.watch import watch

        if line.partition("#")[0].split() != ["watch"]:
            raise UsageError("the cell magic is `%%nbpatch watch`. Commands take a single %.")
        return watch(self._shell, cell, self.history)
