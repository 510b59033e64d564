"""Apply each library recipe to every notebook in a folder, in memory, and check the results.

    python benchmarks/recipe_library.py FOLDER [--recipe NAME]... [--reasons]

Nothing is written, and no notebook is run. Undefined names are ruff's verdict, not nbpatch's own.
The exit code is 1 if any recipe crashed or left a fault.
"""

from __future__ import annotations

import argparse
import ast
import json
import subprocess
import sys
import traceback
from collections import Counter, defaultdict
from pathlib import Path

from nbpatch.engine.inspect import inspect_document
from nbpatch.engine.patch import patch_document
from nbpatch.model.errors import NbpatchError
from nbpatch.notebook.code import parse_cell
from nbpatch.notebook.document import Document
from nbpatch.notebook.files import read_document
from nbpatch.recipe.bind import bind
from nbpatch.recipe.find import find_recipe
from nbpatch.recipe.model import Step

LIBRARY = (
    *("checkpoint-resume", "early-stopping", "ema", "grad-accumulation", "guard-non-finite"),
    *("linear-decay", "log-metrics", "mixed-precision", "no-decay-groups", "set-seed"),
    *("split-lr", "tf32"),
)
RUFF = (sys.executable, "-m", "ruff", "check", "--isolated", "--select=F821,F70")


def complaints(document: Document) -> set[str]:
    """What ruff says of the cells that parse, taken as one script."""
    trees = (parse_cell(cell.source).tree for cell in document.cells)
    script = "\n".join(ast.unparse(tree) for tree in trees if tree)
    result = subprocess.run(
        [*RUFF, "--output-format=json", "-"], input=script, capture_output=True, encoding="utf-8"
    )
    return {finding["message"] for finding in json.loads(result.stdout)}


def faults(before: Document, after: Document, steps: tuple[Step, ...]) -> list[str]:
    found = [
        f"cell {new.number} no longer parses"
        for old, new in zip(before.cells, after.cells, strict=True)
        if parse_cell(old.source).tree and not parse_cell(new.source).tree
    ]
    found += sorted(complaints(after) - complaints(before))
    again = patch_document(after, steps, "all")[0]
    if again.status != "unchanged":
        found.append(f"a second application is {again.status}: {again.reason}")
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=(__doc__ or "").partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--recipe", action="append", help="measure only this one")
    parser.add_argument("--reasons", action="store_true", help="count the reasons for refusals")
    options = parser.parse_args()
    recipes = {name: bind(find_recipe(name), {}) for name in options.recipe or LIBRARY}
    tally: dict[str, Counter[str]] = defaultdict(Counter)
    reasons: Counter[tuple[str, str]] = Counter()
    paths, training = sorted(options.folder.rglob("*.ipynb")), 0
    for path in paths:
        try:
            document = read_document(path)
        except NbpatchError:
            continue
        if not inspect_document(document).runs:
            continue
        training += 1
        for name, steps in recipes.items():
            try:
                outcome, patched = patch_document(document, steps, "all")
                tally[name][outcome.status] += 1
                found = faults(document, patched, steps) if outcome.status == "changed" else []
            except Exception:  # a crash is one of the things that this counts
                found = [traceback.format_exc(limit=-2)]
            else:
                reasons[name, outcome.reason.partition("\n")[0]] += bool(outcome.reason)
            tally[name]["faults"] += bool(found)
            for fault in found:
                print(f"{path}: {name}: {fault}", file=sys.stderr)
    print(f"{len(paths)} notebooks, {training} with a training run\n")
    print("| Recipe | Patched | Already so | Refused | Faults |\n| --- | --- | --- | --- | --- |")
    for name, counts in tally.items():
        refused = counts["refused"] + counts["skipped"] + counts["error"]
        shares = (
            f"{n} ({n / training:.0%})" for n in (counts["changed"], counts["unchanged"], refused)
        )
        print(f"| `{name}` | {' | '.join(shares)} | {counts['faults']} |")
    for (name, reason), count in sorted((+reasons).items()) if options.reasons else ():
        print(f"{count:4}  {name}: {reason}")
    return int(any(counts["faults"] for counts in tally.values()))


if __name__ == "__main__":
    sys.exit(main())
