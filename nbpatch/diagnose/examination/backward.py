"""Look at the graph of each backward pass: briefly at all, and closely at a few."""

from __future__ import annotations

import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from . import operations, structure
from .evidence import EvalMode, Evidence
from .experiments import Bench
from .findings import Findings
from .graph import Graph
from .layers import Call, Layers
from .loop import LoopWatch
from .non_finite import trace_gradients, trace_loss, trace_rejection
from .outputs import rejected_targets, will_be_rejected
from .replay import random_state_kept
from .scores import Scorecard
from .sites import Instruction, Sites
from .tape import Operation, Tape, Value
from .terms import Term, library_term, terms_of

# Later ones too, since some faults show only once weights that start at 0 have moved.
_CLOSE_LOOKS = (1, 4, 24, 128)
_MOST_TRACES = 3  # of non-finite values that a replay does not reproduce


class Backwards:
    def __init__(
        self,
        sites: Sites,
        layers: Layers,
        tape: Tape,
        loop: LoopWatch,
        guard: Callable[[], AbstractContextManager[None]],
        passive: bool,
    ) -> None:
        self._sites, self._layers, self._tape, self._loop = sites, layers, tape, loop
        self._guard, self._passive = guard, passive
        self._findings = Findings(guard)
        self._eval_at: Instruction | None = None
        self._labelled: tuple[Call, Tensor, Tensor] | None = None
        self._device = torch.device("cpu")
        self._traces = 0
        self._new_run = False
        self._start_run()
        self.count = self.revision = 0

    def _start_run(self) -> None:
        self._passes: Counter[Instruction | None] = Counter()
        # By the place of the backward call: a trial pass before the loop must not count for it.
        self._scorecards: dict[Instruction | None, Scorecard] = defaultdict(Scorecard)
        self._benches: dict[Instruction | None, Bench] = defaultdict(Bench)

    def expect_new_run(self) -> None:
        self._new_run = True

    def note_mode(self, layer: Module) -> None:
        if not layer.training:
            self._eval_at = self._sites.here()

    def note_input(self, call: Call, args: tuple[Any, ...]) -> None:
        if call.layer is self._findings.first_layer and args and isinstance(args[0], Tensor):
            with self._guard():
                self._findings.note_input(self._tape.value(args[0]))

    def note_call(self, call: Call, keywords: dict[str, Any]) -> None:
        """Keep what a causal model of transformers was called with, in case its loss is fused."""
        ids, labels = keywords.get("input_ids"), keywords.get("labels")
        if isinstance(ids, Tensor) and isinstance(labels, Tensor) and torch.is_grad_enabled():
            with self._guard():
                generates = getattr(call.layer, "can_generate", bool)()
                is_causal = generates and not getattr(call.layer.config, "is_encoder_decoder", True)
                self._labelled = (call, ids, labels) if is_causal and ids.dim() == 2 else None

    def note_loss(self, operation: Operation) -> None:
        """Called before the loss, since nothing on a GPU can be read once it has failed."""
        with self._guard():
            if (term := library_term(operation)) and will_be_rejected(term):
                graph = Graph(Value("computed", (), None, operation), self._sites, self._layers)
                self._findings.keep_first("rejected", lambda: rejected_targets(term, graph))
                with self._replaying():
                    trace = partial(trace_rejection, operation, graph, self._loop.steps + 1)
                    self._findings.keep_first("non_finite", trace)
                self.revision += 1

    def before(self, loss: Tensor) -> Graph:
        if self._new_run:
            self._new_run = False
            self._start_run()
            self._loop.restart()
        self.count += 1
        self._device = loss.device
        self._passes[here := self._sites.here()] += 1
        graph = Graph(self._tape.value(loss), self._sites, self._layers)
        self._loop.note_backward(graph)
        try:
            self._look(graph, bool(loss.isfinite().all()), here)
        finally:
            graph.release()
            self._tape.cuts.clear()
            self._labelled = None
        return graph

    def _look(self, graph: Graph, is_finite: bool, here: Instruction | None) -> None:
        findings, number, step = self._findings, self._passes[here], self._loop.steps + 1
        terms = terms_of(graph)
        labelled = None if terms else self._labelled
        if labelled:
            call, _, labels = labelled
            findings.count_targets(labels[:, 1:], lambda: self._sites.spell(call.at))
        elif classes := [term for term in terms if term.task == "classes"]:
            findings.count_targets(classes[0].labels(), lambda: self._targets_at(classes[0]))
        if terms:
            with self._guard():
                self._scorecards[here].add(terms[0])
                if not self._passive:
                    self._benches[here].add(terms[0], graph)
        optimizers = self._loop.optimizers
        layers = [] if "eval_mode" in findings else structure.layers_in_eval_mode(graph, optimizers)
        if layers:
            call_at, eval_at = map(self._sites.spell, (graph.models[0].at, self._eval_at))
            found = EvalMode(layers=layers, call_at=call_at, eval_at=eval_at, step=step)
            findings.keep_first("eval_mode", lambda: found)
            self.revision += 1
        traces = not is_finite and "non_finite" not in findings and self._may_trace()
        if number not in _CLOSE_LOOKS and not traces:
            return
        self.revision += 1
        with self._replaying():
            if traces:
                findings.keep_first("non_finite", lambda: trace_loss(graph, step))
            if is_finite or number == 1:
                findings.examine(graph, terms, is_first=number == 1)
        if labelled:
            findings.examine_labels(*labelled[1:], self._sites.spell(labelled[0].at))
        if number == 1:
            drawn = self._tape.drawn
            findings.keep_latest("embeddings", lambda: structure.examine_embeddings(graph, drawn))
        findings.keep_first("outsiders", lambda: structure.find_outsiders(graph, optimizers))
        findings.keep_first(
            "cuts", lambda: [*filter(None, map(self._sites.spell, self._tape.cuts))]
        )

    def _targets_at(self, term: Term) -> str | None:
        """Where the labels were masked, or else made."""
        trail = list(term.targets.origin.trail()) if term.targets.origin else []
        masked = [origin for origin in trail if origin.name in operations.FILLING]
        return self._sites.spell((masked or trail)[-1].at if trail else term.operation.at)

    def _may_trace(self) -> bool:
        self._traces += 1
        return self._traces <= _MOST_TRACES

    def after(self, graph: Graph) -> None:
        if "non_finite" in self._findings or self._traces >= _MOST_TRACES:
            return
        if any(operation.autocast == torch.float16 for operation in graph.operations):
            return  # a scaler's overflows are routine
        gradients = [w.grad for w in graph.weights if w.grad is not None and not w.grad.is_sparse]
        total = sum(gradient.sum(dtype=torch.float32).to(self._device) for gradient in gradients)
        if gradients and not torch.as_tensor(total).isfinite() and self._may_trace():
            step = self._loop.steps + 1
            with self._replaying():
                self._findings.keep_first("non_finite", lambda: trace_gradients(graph, step))
            self.revision += 1

    def evidence(self) -> Evidence:
        for site, _ in self._passes.most_common(1):
            self._findings.keep_latest("scores", self._scorecards[site].evidence)
            if not self._passive and "non_finite" not in self._findings:
                with self._replaying():
                    run = partial(self._benches[site].run, self._loop.steps)
                    self._findings.keep_latest("experiments", run)
        return self._findings.evidence()

    @contextmanager
    def _replaying(self) -> Iterator[None]:
        """The notebook has shown its warnings once already."""
        with random_state_kept(self._device), warnings.catch_warnings(action="ignore"):
            yield
