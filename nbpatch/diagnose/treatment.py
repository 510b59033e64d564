"""Try the mends of each cause, keep one that trials prove, and look again."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from nbpatch.diagnose import gain
from nbpatch.diagnose.causes import KINDS, lr_too_high, lr_too_low
from nbpatch.diagnose.judge import candidates
from nbpatch.diagnose.mending import Mended, apply_mend, attempts
from nbpatch.diagnose.observe import Observation, observe
from nbpatch.diagnose.results import Cause, ClosedLeak, Mend, Proof
from nbpatch.model.problem import Note
from nbpatch.model.settings import LR
from nbpatch.notebook.document import Document
from nbpatch.validate.trial_results import PairedComparison, Search
from nbpatch.validate.trials.compare import compare
from nbpatch.validate.trials.lab import Lab
from nbpatch.validate.trials.search import search_rate

_MOST_MENDS = 5
_MOST_PAIRED = 2  # mends that did not help alone, and are tried again beneath others
_RATE_CODES = (lr_too_high.KIND.code, lr_too_low.KIND.code)


@dataclass(frozen=True)
class Found:
    """A cause, and the document that its places are in."""

    cause: Cause
    document: Document
    mended: Mended | None = None


@dataclass
class Treatment:
    """`proven` are in the order of their mends. The rest is about the `latest` document."""

    lab: Lab
    latest: Observation
    proven: list[Found] = field(default_factory=list)
    remaining: list[Cause] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    search: Search | None = None
    may_pair: bool = True
    _unhelpful: list[tuple[Cause, Mended]] = field(default_factory=list)

    def carry_out(self) -> None:
        while self._mend_one(may_mend=len(self.proven) < _MOST_MENDS):
            pass

    def _mend_one(self, may_mend: bool) -> bool:
        self.remaining, self.notes, self._unhelpful = [], [], []
        case = self.latest.case
        causes = [cause for cause in candidates(case) if cause.code not in _RATE_CODES]
        if not may_mend:
            self.remaining = [cause for cause in causes if cause.certain]
            return False
        untried = []
        for cause in causes:
            before = len(self._unhelpful)
            if self._try(cause):
                return True
            untried += [cause] if len(self._unhelpful) == before else []
        last_resorts = [cause for cause in untried if KINDS[cause.code].is_last_resort]
        if case.learns_well and not self.latest.failure:
            self._name_suspect(last_resorts)
            return False
        # No rate makes up for a fault that stays, and searching would only hide it.
        is_futile = any(cause.certain for cause in untried) or self.latest.failure
        # With no evaluation to go by, a search would reward learning by heart.
        if not (is_futile or (last_resorts and not self.lab.evaluations)) and self._try_rates():
            return True
        if case.is_stuck and self._try_pairs():
            return True
        self._name_suspect(untried if case.is_stuck else last_resorts)
        return False

    def _name_suspect(self, suspects: list[Cause]) -> None:
        """One whose mend could not be tried is named if nothing else explains the run."""
        if suspects and not self.remaining:
            self.remaining.append(self._with_refusal(suspects[0]))

    def _with_refusal(self, cause: Cause) -> Cause:
        tried = next(attempts(self.latest.document, cause, self.lab.options.run), None)
        if not tried or (cause.choices and tried.patch.status == "skipped"):
            return replace(cause, mends=())
        why = tried.patch.reason or "it changes nothing here."
        return replace(cause, attempt=f"{tried.mend.recipe} cannot make the edit: {why}")

    def _try(self, cause: Cause) -> bool:
        failures: list[tuple[Mended, PairedComparison | None]] = []
        for mended in attempts(self.latest.document, cause, self.lab.options.run):
            if mended.is_changed:
                proof, comparison = self._prove(cause, mended)
                if proof:
                    self._accept(cause, mended, proof)
                    return True
                failures.append((mended, comparison))
        if not failures:
            self.remaining += [self._with_refusal(cause)] if cause.certain else []
            return False
        mended, comparison = failures[0]
        self._unhelpful.append((cause, mended))
        attempt = f"{mended.mend.recipe} was tried, and {_shortfall(comparison)}"
        is_settled = comparison is not None and comparison.outcome != "unknown"
        if cause.certain and not (self.latest.case.learns_well and is_settled):
            self.remaining.append(replace(cause, attempt=attempt))
        elif cause.certain or (comparison and comparison.outcome == "better"):
            message = f"{cause.code}: {cause.evidence} The run learns, though: {attempt}"
            self.notes.append(Note(message, cause.place, mended.mend.recipe))
        return False

    def _prove(self, cause: Cause, mended: Mended) -> tuple[Proof | None, PairedComparison | None]:
        before, leak = self.latest, KINDS[cause.code].leak
        if leak and cause.certain:
            after = observe(self.lab, mended.document)
            broke = after.case.record.error and not before.case.record.error
            if broke or after.failure or after.case.record.non_finite or leak[1](after.case) != 0:
                return None, None
            shown = self._compare(mended) if self.lab.evaluations else None
            closed = ClosedLeak(leak[0], leak[1](before.case) or 0.0)
            return Proof(shown if shown and shown.outcome == "better" else None, closed), None
        comparison = self._compare(mended)
        # A notebook that did not train at all gives nothing to compare with.
        if before.failure:
            after = observe(self.lab, mended.document)
            trains = not (after.failure or after.case.is_stuck)
            return Proof(comparison) if trains else None, comparison
        helps = comparison.outcome == "better" and not comparison.doubt
        if helps and not cause.certain:
            after = observe(self.lab, mended.document)
            helps = gain.gains_much(comparison, before.case, after.case, gain.STRUCTURE)
        return Proof(comparison) if helps else None, comparison

    def _compare(self, mended: Mended) -> PairedComparison:
        return compare(self.lab, self.latest.document, mended.document)

    def _accept(self, cause: Cause, mended: Mended, proof: Proof | None) -> None:
        cause = replace(cause, mend=mended.mend, proof=proof, patch=mended.patch, choices=())
        self.proven.append(Found(cause, self.latest.document, mended))
        self.latest = observe(self.lab, mended.document)

    def _try_rates(self) -> bool:
        case = self.latest.case
        # A part of a long run favours high rates, so there it must have shown no learning at all.
        if case.is_adversarial or not (case.is_whole or case.is_stuck):
            return False
        search = search_rate(self.lab, self.latest.document)
        self.search = self.search or search
        comparison, current, best = search.comparison, search.current, search.best
        if search.outcome != "changed" or not (comparison and current and best):
            suspects = [c for c in candidates(case) if c.code in _RATE_CODES]
            if search.outcome in ("unknown", "error") and not self.remaining:
                self.remaining += [replace(c, attempt=search.reason) for c in suspects]
            return False
        old, new = float(current[LR]), float(best[LR])
        mended = apply_mend(self.latest.document, Mend("set-lr", {LR: new}), self.lab.options.run)
        bar = gain.LOWER_RATE if case.record.non_finite else gain.bar_for_rate(old, new)
        after = observe(self.lab, mended.document).case if bar else case
        if not (bar and gain.gains_much(comparison, case, after, bar)):
            message = f"A rate of {best[LR]} does somewhat better. `nbpatch tune` can write it."
            self.notes.append(Note(message, None, "set-lr"))
            return False
        evidence = (
            f"Of {len(search.trials)} rates tried, {best[LR]} does best; this is {current[LR]}."
        )
        cause = (lr_too_high if new < old else lr_too_low).found(case, evidence)
        self.search = search
        self._accept(replace(cause, mends=(mended.mend,)), mended, Proof(comparison))
        return True

    def _try_pairs(self) -> bool:
        """One fault can hide the gain of mending another, so go on from a mend that showed none."""
        for cause, mended in self._unhelpful[:_MOST_PAIRED] if self.may_pair else ():
            branch = Treatment(self.lab, self.latest, may_pair=False)
            branch._accept(cause, mended, None)
            if branch.latest.failure:
                continue
            branch.carry_out()
            if len(branch.proven) == 1:
                continue
            together = compare(self.lab, self.latest.document, branch.latest.document)
            if together.outcome == "better" and not together.doubt:
                first, *others = branch.proven
                first = replace(first, cause=replace(first.cause, proof=Proof(together)))
                self.proven += [first, *others]
                self.latest, self.search = branch.latest, branch.search or self.search
                return True
        return False


def _shortfall(comparison: PairedComparison | None) -> str:
    if comparison is None:
        return "the fault was still there, or the notebook no longer ran."
    if comparison.outcome == "no measurable difference":
        return "made no measurable difference."
    if comparison.outcome == "better" and not comparison.doubt:
        return "gained little."
    return f"was not shown to help. {comparison.doubt or comparison.reason}"
