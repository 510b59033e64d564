"""One trial while it runs: its scratch folder, its process, and the record that it writes."""

from __future__ import annotations

import json
import time
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

from nbpatch.validate import execute
from nbpatch.validate.kernel import Family, KernelDied, last_words
from nbpatch.validate.options import Options
from nbpatch.validate.record import Record
from nbpatch.validate.trial import Plugin, Trial, TrialResult
from nbpatch.validate.trials.launch import Launcher


class RunningTrial:
    def __init__(
        self,
        trial: Trial,
        options: Options,
        launcher: Launcher,
        slot: Mapping[str, str],
        stand_in: str,
    ) -> None:
        import psutil

        self.trial, self.slot, self.record = trial, slot, Record()
        self.memory = 0
        self._launcher = launcher
        self._started = time.monotonic()
        with ExitStack() as stack:
            self._scratch = Path(stack.enter_context(execute.scratch_area())).resolve()
            settings = execute.probe_settings(trial, options, self._scratch)
            self._settings = replace(settings, stand_in=stand_in)
            file = stack.enter_context(settings.record.open("w+", encoding="utf-8"))
            self._new_lines = execute.follow(file)
            self._process = launcher.start(self._write_request(trial.plugins))
            self._family: Family | None = None
            with suppress(psutil.Error):  # it has died already
                self._family = Family(self._process.pid)
            self._stack = stack.pop_all()

    def _write_request(self, plugins: tuple[Plugin, ...]) -> Path:
        request = {
            **execute.probe_request(self._settings, plugins),
            "cells": list(execute.cells_to_run(self.trial.document)),
            "seed": self.trial.seed,
            "environment": dict(self.slot),
        }
        path = self._scratch / "request.json"
        path.write_text(json.dumps(request), encoding="utf-8")
        return path

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    def has_ended(self) -> bool:
        exit_code = self._process.exit_code()
        for event in map(json.loads, self._new_lines()):
            if event["event"] == "cell":
                self.record.last_cell = event["number"]
            self.record.add(event)
        if self._family:
            self._family.keep_track()
        if self.record.ending is None and exit_code is not None:
            if self.record.last_cell is None and self.trial.document.cells:
                raise self._launcher.failure_to_start(exit_code, self._scratch)
            words = last_words(exit_code, self._scratch / "errors.log")
            execute.end_from_outside(self.record, KernelDied(words))
        return self.record.ending is not None

    def finish(self) -> TrialResult:
        """Kills its processes, and removes its folder. The result has no scores yet."""
        import psutil

        with self._stack:
            with suppress(psutil.Error):
                self.memory = psutil.Process(self._process.pid).memory_info().rss
            if self._family:
                self._family.kill()
            if self.trial.keeps_bad_batch:
                execute.keep_batch(self.record, self._settings)
            is_whole = self.record.ending not in (None, "timeout", "interrupted", "died")
            reports = execute.read_reports(self._scratch, self.trial.plugins) if is_whole else {}
            return TrialResult(self.record, reports=reports, seconds=self.seconds)
