"""Patch a generated notebook with recipes, run both sides in a forked process, and judge them."""

import gc
import logging
import os
import pickle
import re
import signal
import traceback
from dataclasses import dataclass

import torch

from tests.generated.claims import CLAIMS, Pair
from tests.generated.notebooks import compose, without
from tests.generated.observing import observe
from tests.harness.patching import apply

RESULTS = ("right", "already so", "refused", "wrong")
FEWEST_STEPS = 8  # for a schedule to show
CPU_SECONDS = 20  # for one pair; far more than any needs
# What no report on ordinary code may say.
_SLIPS = re.compile(r"does not settle|in different ways|would break the code|-1 steps|\bNone:|``")


@dataclass(frozen=True)
class Verdict:
    recipe: str
    result: str  # one of RESULTS
    detail: str = ""

    @property
    def kind(self):
        return self.detail.partition(":")[0].partition("\n")[0]

    @property
    def refusal(self):
        """The reason without its place, so that alike ones can be counted."""
        return " ".join(re.sub(r"cell \d+, line \d+: ", "", self.detail).split())[:200]


def judge(habits, recipes=tuple(CLAIMS)):
    """A verdict for each recipe; none, if these habits do not make a notebook that runs."""
    reader, writer = os.pipe()
    if not (child := os.fork()):
        try:
            with os.fdopen(writer, "wb") as pipe:
                pickle.dump(_verdicts(habits, recipes), pipe)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(0)
    os.close(writer)
    with os.fdopen(reader, "rb") as pipe:
        answer = pipe.read()
    os.waitpid(child, 0)
    return pickle.loads(answer)


def shrink(habits, verdict):
    """The fewest of the habits with which the recipe fails in the same way, and that verdict."""
    for habit in habits:
        fewer = without(habits, habit)
        for found in judge(fewer, [verdict.recipe]):
            if (found.result, found.kind) == (verdict.result, verdict.kind):
                habits, verdict = fewer, found
    return habits, verdict


def _verdicts(habits, recipes):
    def give_up(*_):
        raise TimeoutError("it does not end")

    signal.signal(signal.SIGVTALRM, give_up)
    logging.disable()
    gc.disable()
    torch.set_num_threads(1)  # A forked process cannot use its parent's threads.
    cells = compose(habits)
    try:
        before = observe(cells)
    except Exception:
        return []
    if min((len(run.updates) for run in before.runs), default=0) < FEWEST_STEPS:
        return []
    return [Verdict(recipe, *_result(habits, cells, before, recipe)) for recipe in recipes]


def _result(habits, cells, before, recipe):
    signal.setitimer(signal.ITIMER_VIRTUAL, CPU_SECONDS)
    parameters, check = CLAIMS[recipe]
    outcome, patched = apply(recipe, cells, "all", **parameters)
    said = [outcome.reason, *outcome.warnings, *(step.detail for step in outcome.steps)]
    if slip := _SLIPS.search("\n".join(said)):
        return "wrong", f"the report says '{slip[0].strip(':')}': {outcome.reason}"
    if outcome.status == "refused":
        return "refused", outcome.reason
    if outcome.status not in ("changed", "unchanged"):
        return "wrong", f"status {outcome.status}: {outcome.reason}"
    after = before
    if outcome.status == "changed":
        again = apply(recipe, patched, "all", **parameters)[0]
        if again.status != "unchanged":
            return "wrong", f"a second apply is {again.status}: {again.reason}"
        try:
            after = observe(patched)
        except Exception as error:
            return "wrong", f"it raises {type(error).__name__}: {error}"
    try:
        check(Pair(habits, outcome, patched, before, after))
    except AssertionError as error:
        return "wrong", str(error)
    except Exception as error:
        return "wrong", f"a further run raises {type(error).__name__}: {error}"
    return "right" if outcome.status == "changed" else "already so", ""
