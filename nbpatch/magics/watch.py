"""`%%nbpatch watch`: run a cell under the probe in the user's own kernel, and show its training."""

from __future__ import annotations

import ast
import importlib.util
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from IPython.core.error import UsageError

from nbpatch.diagnose.examination.evidence import Evidence
from nbpatch.diagnose.judge import causes_in
from nbpatch.diagnose.results import Cause
from nbpatch.magics.history import History
from nbpatch.magics.live_record import LiveRecord
from nbpatch.magics.output import Slot
from nbpatch.magics.watch_view import watch_view
from nbpatch.validate.judge.verdict import judge
from nbpatch.validate.live_kernel import is_trial
from nbpatch.validate.record import Record

_SECONDS_BETWEEN_REDRAWS = 0.5
# Judging and drawing take at most one part in this many of the time.
_TRAINING_PER_DRAWING = 30


def watch(shell: Any, source: str, history: History) -> object:
    """Returns the value of the cell's last expression. Cells are numbered as their `In [N]`."""
    __tracebackhide__ = True
    count = history.current_count()
    counts = {each.source.strip(): each.count for each in history.executions()}
    if is_trial():
        return _run(shell, source, count)
    if importlib.util.find_spec("torch") is None:
        raise UsageError("watch follows PyTorch's training, and this kernel has no torch.")
    from nbpatch.diagnose.examination.session import Examination
    from nbpatch.validate.probe.live import watching

    monitor = Monitor(count)
    # The magic's own line, and the blank ones that IPython cuts from the top.
    offset = 1 + source[: len(source) - len(source.lstrip())].count("\n")
    ending = "error"
    try:
        with watching(
            shell,
            monitor.on_event,
            cell=count,
            line_offset=offset,
            number_of=lambda cell: counts.get(cell.strip()),
        ) as probe:
            examination = Examination(probe.code, passive=True)
            examination.install()
            monitor.evidence = examination.evidence
            try:
                value = _run(shell, source, count)
            finally:
                examination.uninstall()
        ending = "finished"
    except KeyboardInterrupt:
        ending = "interrupted"
        raise
    finally:
        monitor.end(ending)
    return value


def _run(shell: Any, source: str, count: int) -> object:
    """Unlike `shell.run_cell`, this lets an error through, so that the next cells do not run."""
    __tracebackhide__ = True
    python = shell.transform_cell(source)
    name = shell.compile.cache(python, count, raw_code=source)
    tree = shell.transform_ast(shell.compile.ast_parse(python, name))
    last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
    exec(shell.compile(tree, name, "exec"), shell.user_global_ns, shell.user_ns)
    if last is None:
        return None
    expression = shell.compile(ast.Expression(last.value), name, "eval")
    return eval(expression, shell.user_global_ns, shell.user_ns)


class Monitor:
    """Takes the probe's events, and now and then judges and draws them."""

    def __init__(self, count: int) -> None:
        self.evidence: Callable[[], Evidence] = Evidence
        self._count, self._live, self._slot = count, LiveRecord(), Slot()
        self._next_redraw = 0.0
        self._slot.fill("<p>Waiting for the first optimizer step.</p>", "Watching.")

    def on_event(self, event: dict[str, Any]) -> None:
        self._live.add(event)
        is_due = event["event"] == "step" and time.monotonic() >= self._next_redraw
        if is_due or event["event"] == "non-finite":
            self._redraw()

    def end(self, ending: str) -> None:
        self._live.add({"event": "end", "reason": ending})
        self._redraw()

    def _redraw(self) -> None:
        started = time.monotonic()
        causes = _faults(self._live.record, self.evidence())
        self._slot.fill(*watch_view(self._live, causes, self._count))
        spent = time.monotonic() - started
        self._next_redraw = started + max(_SECONDS_BETWEEN_REDRAWS, _TRAINING_PER_DRAWING * spent)


def _faults(record: Record, evidence: Evidence) -> list[Cause]:
    """The causes, and what else `validate` would find, which a run may learn in spite of."""
    causes = list(causes_in(record, evidence))
    # A symptom stands only where no cause does, and a flat loss may yet fall.
    hidden = {"non-finite", "loss-stuck"} if causes else set() if record.ending else {"loss-stuck"}
    hidden |= {cause.code for cause in causes}
    findings = (found for found in judge(Path(), record).findings if found.code not in hidden)
    return causes + [Cause(found.code, found.place, found.message, "") for found in findings]
