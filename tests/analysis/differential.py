"""The tracer against Python: run a program, and compare with what nbpatch reads and patches.

python -m tests.analysis.differential FIRST_SEED COUNT
"""

import builtins
import gc
import sys
import types
from collections import Counter
from functools import cache
from math import isclose
from pathlib import Path
from unittest import mock

from nbpatch.engine.patch import patch_document
from nbpatch.frameworks.discovery import analyse
from nbpatch.notebook.files import document_from_sources
from nbpatch.recipe.bind import bind
from nbpatch.recipe.find import find_recipe
from tests.analysis.programs import program

NEW_RATE = 0.25
NOTEBOOK = Path(__file__).with_name("no-such-folder") / "example.ipynb"
# A package that the tracer cannot read.
VENDOR = """
a, b, kept, hooks = 0.91, 0.92, [], []
yes, no, text, same, times = lambda: True, lambda: False, str, lambda it: it, range
items, mapping = lambda it: [it], lambda it: {"lr": it}
keep, register = kept.append, hooks.append
def change(holders, new):
    for each in holders:
        each = each.get("optim", each) if isinstance(each, dict) else each
        if isinstance(each, dict | list):
            each["lr" if isinstance(each, dict) else 0] = new
        else:
            each.lr = new
def change_kept(new): change(kept, new)
def fail(fails): assert not fails
def call(function, count): [function() for _ in range(count)]
def pass_to(function, value): function(value)
def twice(function): return lambda *given: [function(*given), function(*given)][1] and 0.93
def fire():
    while hooks:
        hook = hooks.pop()
        (hook["hook"] if isinstance(hook, dict) else hook)()
"""


def rates_of(source):
    """Run a program on a stand-in for torch, and give the rate of each optimizer."""
    rates = []
    anything = types.SimpleNamespace(parameters=list, backward=list, step=list)
    modules = {name: types.ModuleType(name) for name in ("torch", "vendor", "__main__")}
    vars(modules["torch"]).update(
        ones=lambda _: anything,
        nn=types.SimpleNamespace(Linear=lambda *_: anything),
        optim=types.SimpleNamespace(SGD=lambda _, lr: rates.append(lr) or anything),
    )
    exec(_compiled_vendor(), vars(modules["vendor"]))
    before = {name: sys.modules.get(name) for name in modules}
    sys.modules.update(modules)
    try:
        with (
            mock.patch.object(sys, "argv", ["kernel"]),
            mock.patch.object(builtins, "print", _show),
        ):
            exec(source, vars(modules["__main__"]))
    finally:
        for name, module in before.items():
            sys.modules.update({name: module}) if module else sys.modules.pop(name)
    return rates


def _show(*values):
    return [str(value) for value in values] and None


@cache
def _compiled_vendor():
    return compile(VENDOR, "vendor", "exec")


@cache
def _set_rate():
    return bind(find_recipe("set-lr"), {"lr": str(NEW_RATE)})


def compare(source, actual=None):
    """How the rate is read and how it is patched. Raises AssertionError if either is wrong."""
    actual = actual or rates_of(source)
    document = document_from_sources([source], NOTEBOOK)
    readings = [run.setting("lr") for run in analyse(document)[1]]
    assert readings, "no run is found"
    is_known = all(reading.status == "found" for reading in readings)
    read = [reading.value for reading in readings]
    for rate in actual if is_known else ():
        assert any(isclose(value, rate) for value in read), f"read {read}, but ran at {actual}"
    outcome, patched = patch_document(document, _set_rate(), "all")
    with mock.patch("nbpatch.engine.patch.plan_without_tracing", return_value=None):
        in_full = patch_document(document, _set_rate(), "all")
    assert (outcome, patched) == in_full, "a second trace reads it back differently"
    if outcome.status != "refused":
        after = rates_of(patched.cells[0].source)
        assert after == [NEW_RATE] * len(actual), f"{outcome.status}, but runs at {after}"
    return "known" if is_known else "unknown", outcome.status


def try_seeds(seeds):
    """How many programs came to each result, and what went wrong for each seed that failed."""
    results, failures = Counter(), {}
    for seed in seeds:
        source = program(seed)
        try:
            runs = rates_of(source)
        except Exception:
            runs = []
        try:
            results[compare(source, runs) if runs else "does not train"] += 1
        except Exception as error:
            failures[seed] = repr(error)
    return results, failures


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    gc.set_threshold(100_000)
    results, failures = try_seeds(range(first, first + count))
    for seed, error in sorted(failures.items(), key=lambda each: len(program(each[0])))[:5]:
        print(f"--- seed {seed}: {error}\n{program(seed)}")
    print(dict(results), f"{len(failures)} failed:", *failures)
    sys.exit(bool(failures))
