"""How often a comparison is wrong: python benchmarks/comparisons.py [NAME...]

False calls: edits that change only the random draws should be neither better nor worse.
Short comparisons: real patches, squeezed into a share of the run, against the whole runs.
"""

from __future__ import annotations

import argparse
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from small_notebooks import SmallNotebook, small_notebooks

from nbpatch.engine.patch import patch_document
from nbpatch.notebook.document import Document
from nbpatch.notebook.files import document_from_sources
from nbpatch.recipe.bind import bind
from nbpatch.recipe.find import find_recipe
from nbpatch.validate.options import Options
from nbpatch.validate.trials.compare import compare
from nbpatch.validate.trials.horizon import Horizon
from nbpatch.validate.trials.lab import Lab

WINNERS = ("better", "worse")
MODEL_CELL, TRAINING_CELL = 3, 4


def idle_edits(document: Document) -> Iterator[tuple[str, Document]]:
    for name, cell in (("other weights", MODEL_CELL), ("other batches", TRAINING_CELL)):
        yield name, document.with_sources({cell: f"torch.rand(3)\n{document.cell(cell).source}"})


def real_patches(document: Document, rate: float) -> Iterator[tuple[str, Document]]:
    patches = {
        "rate / 10": ("set-lr", {"lr": f"{rate / 10:.3g}"}),
        "rate * 10": ("set-lr", {"lr": f"{rate * 10:.3g}"}),
        "fix-stuck-loss": ("fix-stuck-loss", {"lr": f"{rate:.3g}"}),
    }
    for name, (recipe, arguments) in patches.items():
        outcome, patched = patch_document(document, bind(find_recipe(recipe, ()), arguments))
        if outcome.status != "changed":
            raise SystemExit(
                f"{document.path.name}: {recipe} is {outcome.status}: {outcome.reason}"
            )
        yield name, patched


def measure(notebook: SmallNotebook, folder: Path, share: float, jobs: int | None) -> Counter[str]:
    document = document_from_sources(notebook.cells, folder / f"{notebook.name}.ipynb")
    counts: Counter[str] = Counter()
    with Lab(document, Options(device="cpu", budget=float("inf"), jobs=jobs)) as lab:
        for name, edited in idle_edits(document):
            outcome = compare(lab, document, edited, horizon=Horizon(lab)).outcome
            counts.update({"idle": 1, "false calls": outcome in WINNERS})
            print(f"{notebook.name:18} {name:15} {outcome}", flush=True)
        for name, patched in real_patches(document, notebook.rate):
            whole = compare(lab, document, patched, horizon=Horizon(lab)).outcome
            short = compare(lab, document, patched, horizon=Horizon(lab, share=share)).outcome
            counts.update(
                {
                    "patches": 1,
                    "same": short == whole,
                    "opposite": {short, whole} == set(WINNERS),
                    "short alone": short in WINNERS and whole not in WINNERS,
                    "whole alone": whole in WINNERS and short not in WINNERS,
                }
            )
            print(f"{notebook.name:18} {name:15} {whole}; short: {short}", flush=True)
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--share", type=float, default=0.25)
    parser.add_argument("--jobs", type=int)
    given = parser.parse_args()
    chosen = [each for each in small_notebooks() if each.name in (given.names or [each.name])]
    total: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as folder:
        for notebook in chosen:
            total.update(measure(notebook, Path(folder), given.share, given.jobs))
    print(f"\n{len(chosen)} notebooks")
    print(f"Idle edits called better or worse: {total['false calls']} of {total['idle']}")
    print(
        f"Of {total['patches']} comparisons at {given.share:g} of the run, {total['same']} agree "
        f"with the whole runs and {total['opposite']} name the opposite winner. "
        f"{total['short alone']} name a winner where the whole runs do not, and "
        f"{total['whole alone']} name none where they do."
    )


if __name__ == "__main__":
    main()
