"""Run the checks on the graph of each backward pass, and gather their evidence."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from torch import Tensor

from . import attention, structure
from .dependence import find_leak, find_mixing
from .evidence import Evidence, Ignored, Output
from .graph import Graph
from .outputs import examine_output, find_broadcast
from .shifts import align, describe_shift, shift_of_labels
from .tape import Origin, Value
from .terms import IGNORED, Term

_MOST_TERMS = 4


class Findings:
    """Each check runs inside `guard`, so that one which cannot follow a model stops no other."""

    def __init__(self, guard: Callable[[], AbstractContextManager[None]]) -> None:
        self._guard = guard
        self._found: dict[str, Any] = {}
        self._outputs: dict[str | None, Output] = {}
        self._ignored = Ignored(batches=0, empty=0, at=None)
        self._source: Origin | None = None
        self._source_at: str | None = None
        self.first_layer: object = None

    def __contains__(self, key: str) -> bool:
        return key in self._found

    def keep_first(self, key: str, check: Callable[[], object]) -> None:
        if key not in self._found:
            self.keep_latest(key, check)

    def keep_latest(self, key: str, check: Callable[[], object]) -> None:
        with self._guard():
            if (found := check()) is not None and found != []:
                self._found[key] = found

    def count_targets(self, labels: Tensor, at: Callable[[], str | None]) -> None:
        self._ignored["batches"] += 1
        if not (labels != IGNORED).any():
            self._ignored["empty"] += 1
            self._ignored["at"] = self._ignored["at"] or at()

    def examine(self, graph: Graph, terms: list[Term], is_first: bool) -> None:
        self.keep_first("broadcast", lambda: find_broadcast(graph))
        self.keep_first("attention_axis", lambda: attention.attention_axis(graph))
        self.keep_first("masked_rows", lambda: attention.masked_rows(graph))
        for term in terms[:_MOST_TERMS]:
            with self._guard():
                output = examine_output(term, graph)
                self._outputs[output["loss"]["at"]] = output
        if not is_first:
            self.keep_latest("dead_units", lambda: structure.dead_units(graph))
        if not terms:
            return
        with self._guard():
            self._examine_sequences(graph, terms)
        if is_first:
            self.keep_latest("linear_stack", lambda: structure.linear_stack(terms[0], graph))
            with self._guard():
                self._examine_inputs(graph, terms[0])

    def examine_labels(self, input_ids: Tensor, labels: Tensor, at: str | None) -> None:
        self.keep_first("shift", lambda: shift_of_labels(input_ids, labels, at))

    def _examine_sequences(self, graph: Graph, terms: list[Term]) -> None:
        pairs = [(found, term) for term in terms[:_MOST_TERMS] if (found := align(term, graph))]
        # A model may predict several tokens ahead, or its input too, beside the next one.
        alignment, term = min(pairs, key=lambda p: p[0].by != 1, default=(None, terms[0]))
        self.keep_first("mixing", lambda: find_mixing(term, graph, alignment))
        if alignment is None:
            return
        # Real values that are given back position by position are an autoencoder's.
        is_prediction = term.task == "classes" or alignment.inputs.shape[1] == 1
        if is_prediction and self._found.get("shift", {}).get("by") != 1:
            self.keep_latest("shift", lambda: describe_shift(alignment, term, graph))
        predicts_next = alignment.by == 1 or (alignment.by == 0 and term.task == "classes")
        if predicts_next and not self._found.get("leak", {}).get("size"):
            self.keep_latest("leak", lambda: find_leak(alignment, term, graph))

    def _examine_inputs(self, graph: Graph, term: Term) -> None:
        if not (entry := structure.feature_entry(graph)):
            return
        operation, batch = entry
        self.keep_latest("inputs", lambda: structure.examine_inputs(operation, batch, graph))
        source = batch.origin.source if batch.origin else None
        of_targets = term.targets.origin.source if term.targets.origin else None
        if source and source.is_float and source is not of_targets and operation.call:
            self._source, self._source_at = source, graph.sites.spell(source.at)
            self.first_layer = operation.call.layer

    def note_input(self, batch: Value) -> None:
        """Inputs can be standardised where they are made only if all are made in one place."""
        if not batch.origin or batch.origin.source is not self._source:
            self._source = self.first_layer = None

    def evidence(self) -> Evidence:
        found: Any = {**self._found, "outputs": list(self._outputs.values())}
        if self._ignored["empty"]:
            found["ignored"] = self._ignored.copy()
        if "inputs" in found and self._source and not self._source.reused:
            found["inputs"] = {**found["inputs"], "made_at": self._source_at}
        evidence: Evidence = found
        return evidence
