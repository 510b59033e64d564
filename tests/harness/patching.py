"""Patch or inspect code through the public API, on a real file in a temporary folder.

`code` is one cell's source or a list of them, and patched code comes back in the same form.
`recipe` is a recipe's name, or one step as YAML or as a dict. `files` lie beside the notebook.
"""

import json
import tempfile
from contextlib import contextmanager
from pathlib import Path
from textwrap import dedent

from nbpatch import api


def cells(code):
    return [dedent(cell).strip("\n") for cell in ([code] if isinstance(code, str) else code)]


def write_files(folder, files):
    for name, text in (files or {}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, "utf-8")


def notebook_text(sources):
    blank = {"cell_type": "code", "execution_count": None, "metadata": {}, "outputs": []}
    listed = [blank | {"source": source} for source in sources]
    return json.dumps({"cells": listed, "metadata": {}, "nbformat": 4, "nbformat_minor": 4})


@contextmanager
def notebook_file(code, files=None):
    with tempfile.TemporaryDirectory() as folder:
        write_files(Path(folder), {"example.ipynb": notebook_text(cells(code)), **(files or {})})
        yield Path(folder, "example.ipynb")


def apply(recipe, code, run=None, files=None, **parameters):
    """The outcome and the resulting code, whatever the outcome is."""
    with notebook_file(code, files) as path:
        if isinstance(recipe, dict):
            recipe = json.dumps(recipe, ensure_ascii=False)
        if ":" in recipe:
            write_files(path.parent, {"step.yaml": f"steps:\n  - {recipe}"})
            recipe = path.with_name("step.yaml")
        outcome = api.patch(path, recipe, parameters, run=run, dry_run=True)
    result = cells(code)
    for change in outcome.changes:
        result[change.cell - 1] = change.after
    return outcome, result[0] if isinstance(code, str) else result


def applied(recipe, code, **options):
    """As `apply`, for a recipe that must not refuse, and must then have nothing left to do."""
    outcome, result = apply(recipe, code, **options)
    assert outcome.status in ("changed", "unchanged"), outcome.reason
    for change in outcome.changes:
        print(f"--- cell {change.cell}\n{change.after}")
    if outcome.changes:
        again = apply(recipe, result, **options)[0]
        assert again.status == "unchanged", f"second apply: {again.reason or again.changes}"
    return outcome, result


def patched(recipe, code, **options):
    """The code after a recipe that must change it."""
    outcome, result = applied(recipe, code, **options)
    assert outcome.status == "changed"
    return result


def becomes(recipe, before, after, **options):
    outcome, result = applied(recipe, cells(before), **options)
    assert result == cells(after)
    return outcome


def unchanged(recipe, code, status="skipped", **options):
    outcome, result = apply(recipe, cells(code), **options)
    assert (outcome.status, result) == (status, cells(code)), outcome.reason
    return outcome


def refused(recipe, code, words, **options):
    outcome = unchanged(recipe, code, "refused", **options)
    assert words in outcome.reason
    return outcome


def inspect(code, files=None):
    with notebook_file(code, files) as path:
        return api.inspect(path)


def settings(code, files=None):
    """Each setting of the only run: its value, or else "absent" or "unknown"."""
    (run,) = inspect(code, files).runs
    return {
        name: reading.value if reading.status == "found" else reading.status
        for name, reading in run.settings.items()
    }
