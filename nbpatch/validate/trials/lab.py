"""Run one file's trials: side by side, within the budget, and each only once."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Self

from nbpatch.engine.inspect import inspect_document
from nbpatch.model.problem import Note
from nbpatch.notebook.document import Document
from nbpatch.project.processes import cores
from nbpatch.validate import execute, stand_in
from nbpatch.validate.cluster import Cluster, run_on_cluster
from nbpatch.validate.options import Options, TrialProgress
from nbpatch.validate.overrides import apply_overrides
from nbpatch.validate.process_pool import find_gpus, shares
from nbpatch.validate.progress import TrialBar
from nbpatch.validate.record import Record
from nbpatch.validate.trial import Trial, TrialResult
from nbpatch.validate.trials import launch
from nbpatch.validate.trials.evaluation import Evaluation, own_evaluations
from nbpatch.validate.trials.preload import heavy_imports
from nbpatch.validate.trials.running import RunningTrial
from nbpatch.validate.trials.scores import scored, scoring_plugin

DEFAULT_BUDGET = 300.0
_LONGEST_DEFAULT_BUDGET = 1200.0
# More than this are seldom planned at once.
_MOST_SLOTS = 8
_USABLE_MEMORY = 0.8


class TrialsInterrupted(KeyboardInterrupt):
    """Ctrl-C, with what the trials that were asked for had recorded by then."""

    def __init__(self, results: list[TrialResult]) -> None:
        super().__init__()
        self.results = results


class Lab:
    """A context manager. It applies the options' overrides to each trial's document itself."""

    def __init__(
        self,
        document: Document,
        options: Options,
        cluster: Cluster | None = None,
        default_budget: float = DEFAULT_BUDGET,
    ) -> None:
        self.document, self.options, self._cluster = document, options, cluster
        self.budget = options.budget or default_budget
        self.seconds = 0.0
        self._done: list[tuple[Trial, TrialResult]] = []
        self._finished = self._planned = self._most_memory = 0
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        self._bar = TrialBar(self.document.path.name, shown=self.options.progress)
        self._stack.callback(self._bar.close)
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    @property
    def seconds_left(self) -> float:
        return max(0.0, self.budget - self.seconds)

    @property
    def width(self) -> int:
        """How many trials run at once."""
        return self.options.jobs or (_MOST_SLOTS if self._cluster else len(self._slots()))

    def make_room(self, seconds: float) -> None:
        """Stretch a budget that the user did not choose, so that this much is left."""
        if self.options.budget is None:
            self.budget = max(self.budget, min(self.seconds + seconds, _LONGEST_DEFAULT_BUDGET))

    @cached_property
    def evaluations(self) -> list[Evaluation]:
        places = [run.place for run in inspect_document(self.document).runs]
        number = self.options.run if isinstance(self.options.run, int) else 0
        bounds = places[number - 1 : number + 1] if number else places[:1]
        return own_evaluations(self.document, *(None if p.module else p for p in bounds))

    def notes(self) -> list[Note]:
        """What a report of these trials has to say of their data."""
        records = [result.record for _, result in self._done if result.steps]
        is_stood_in = records and (self.options.stand_in or self.options.data)
        return stand_in.notes(records[0], self.options.data) if is_stood_in else []

    def pilots(self, documents: Sequence[Document]) -> list[TrialResult]:
        """Each one's first `options.steps` steps, and its schedule."""
        steps = self.options.steps
        ran = [trial for trial, _ in self._done if (trial.steps, trial.seed) == (steps, 0)]
        return self.run(
            [
                next((t for t in ran if t.document == document), Trial(document, steps=steps))
                for document in documents
            ]
        )

    def pilot(self, document: Document) -> TrialResult:
        return self.pilots([document])[0]

    def whole_run(self, document: Document) -> TrialResult | None:
        """Its result with its own seed, if that trial has been run."""
        return self._known(Trial(document))

    def _known(self, trial: Trial) -> TrialResult | None:
        return next((result for old, result in self._done if old == trial), None)

    def run(self, trials: Sequence[Trial]) -> list[TrialResult]:
        """In order. One that fails loses no other. Only those without `steps` obey the budget."""
        known = [self._known(trial) for trial in trials]
        new: list[Trial] = []
        for trial, result in zip(trials, known, strict=True):
            if result is None and trial not in new:
                new.append(trial)
        self._planned += len(new)
        results = (self._run_on_cluster if self._cluster else self._run_here)(new) if new else []
        for index, (trial, result) in enumerate(zip(new, results, strict=True)):
            if trial.steps and not trial.synchronous and result.record.needs_synchronous_run:
                results[index] = self.run([replace(trial, synchronous=True)])[0]
        pairs = zip(new, results, strict=True)
        self._done += [(trial, result) for trial, result in pairs if not result.is_out_of_time]
        ordered = [old or results[new.index(t)] for t, old in zip(trials, known, strict=True)]
        if any(result.record.ending == "interrupted" for result in results):
            raise TrialsInterrupted(ordered)
        return ordered

    @cached_property
    def _workplace(self) -> tuple[launch.Launcher, str]:
        """The launcher, warm if it can be, and the path of the stand-in data."""
        scratch = Path(self._stack.enter_context(execute.scratch_area())).resolve()
        launcher = launch.Launcher(self.options.kernel, scratch)
        self._stack.callback(launcher.close)
        text = execute.prepare_stand_in(self.document, self.options, scratch)
        if launch.CAN_FORK:
            imports = heavy_imports(self.document, self.options.allow_shell)
            launcher.warm_up(imports, time.monotonic() + self.options.timeout)
        return launcher, text

    @cached_property
    def _gpus(self) -> list[str]:
        return find_gpus() if self.options.device in ("auto", "cuda") else []

    def _slots(self) -> list[Mapping[str, str]]:
        """Their environments. By default one for each GPU, or each core that memory allows."""
        import psutil

        count = len(self._gpus) or (min(cores(), _MOST_SLOTS) if self._is_on_cpu() else 1)
        if self._most_memory:
            room = _USABLE_MEMORY * psutil.virtual_memory().available
            count = max(1, min(count, int(room / self._most_memory)))
        return list(shares(self.options.jobs or count, self._gpus))

    def _is_on_cpu(self) -> bool:
        devices = {o.device for _, result in self._done for o in result.record.optimizers}
        return self.options.device in ("auto", "cpu") and devices <= {"cpu"}

    def _run_here(self, trials: Sequence[Trial]) -> list[TrialResult]:
        prepared = [self._prepared(trial) for trial in trials]
        launcher, text = self._workplace
        waiting, free = deque(enumerate(prepared)), deque(self._slots())
        running: dict[int, RunningTrial] = {}
        results: dict[int, TrialResult] = {}
        origin = time.monotonic() - self.seconds
        try:
            while waiting or running:
                self.seconds = time.monotonic() - origin
                while waiting and free:
                    index, trial = waiting.popleft()
                    if trial.steps or self.seconds_left:
                        slot = free.popleft()
                        running[index] = RunningTrial(trial, self.options, launcher, slot, text)
                for index, one in list(running.items()):
                    if one.has_ended() or self._times_out(one):
                        results[index] = self._collect(running.pop(index))
                        free.append(one.slot)
                self._show_progress()
                time.sleep(launch.POLL_SECONDS if running else 0)
            ending = Record(ending="timeout")
        except KeyboardInterrupt:
            ending = Record(ending="interrupted")
        finally:
            for index, one in running.items():
                one.record.ending = one.record.ending or "interrupted"
                results[index] = self._collect(one)
        if ending.ending == "interrupted" and len(results) == len(trials) and not running:
            raise KeyboardInterrupt
        never_ran = scored(TrialResult(ending), self.options.metric, ())
        return [results.get(index, never_ran) for index in range(len(trials))]

    def _prepared(self, trial: Trial) -> Trial:
        scoring = scoring_plugin(trial, self.options, self.evaluations)
        document = apply_overrides(trial.document, self.options.overrides)
        return replace(trial, document=document, plugins=(*trial.plugins, scoring))

    def _times_out(self, one: RunningTrial) -> bool:
        if one.seconds > self.options.timeout or not (one.trial.steps or self.seconds_left):
            one.record.ending = "timeout"
        return one.record.ending is not None

    def _collect(self, one: RunningTrial) -> TrialResult:
        result = one.finish()
        self._finished += 1
        self._most_memory = max(self._most_memory, one.memory)
        return scored(result, self.options.metric, self.evaluations)

    def _show_progress(self) -> None:
        progress = TrialProgress(self._finished, self._planned, self.seconds, self.budget)
        self._bar.show(progress)
        if self.options.on_progress:
            self.options.on_progress(progress)

    def _run_on_cluster(self, trials: Sequence[Trial]) -> list[TrialResult]:
        """A job for each. The wait in the queue is not charged to the budget."""
        assert self._cluster
        left = max(self.seconds_left, launch.POLL_SECONDS)
        alone = replace(self.options, budget=left, jobs=1, progress=False, on_progress=None)
        results: dict[int, TrialResult] = {}
        work = partial(_run_alone, self.document, alone)
        for index, result in run_on_cluster(work, trials, _lost, self._cluster, self.options.jobs):
            results[index] = result
            self._finished += 1
            self._show_progress()
        spent = [result.seconds for result in results.values()]
        self.seconds += max(*spent, sum(spent) / self.width)
        return [results[index] for index in range(len(trials))]


def _run_alone(document: Document, options: Options, trial: Trial) -> TrialResult:
    with Lab(document, options) as lab:
        return lab.run([trial])[0]


def _lost(_: Trial, why: str) -> TrialResult:
    return TrialResult(Record(ending="died", last_words=why), failure=why)
