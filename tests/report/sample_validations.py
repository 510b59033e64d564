from dataclasses import replace
from pathlib import Path

from nbpatch.model.outcomes import CellChange, FileOutcome
from nbpatch.model.place import Place
from nbpatch.validate.results import Claim, Finding, StepRecord, Validation


def run(losses, rate=3e-4, **fields):
    curves = tuple(StepRecord(step, loss, (rate,), 1.0) for step, loss in enumerate(losses, 1))
    return Validation(Path("a.ipynb"), "pass", "", len(curves), "cpu", curves=curves, **fields)


def mended(text="x"):
    """A stuck run and its mend, with `text` wherever a notebook's own words can appear."""
    stuck = Finding("loss-stuck", f"Flat in {text}.", 20, Place(3, 1), "fix-stuck-loss")
    change = CellChange(3, f"# {text}\nlr = 3e-7\n", f"# {text}\nlr = 3e-4\n")
    after = run(
        [3 - step / 10 for step in range(20)],
        before=replace(run([3.0] * 20, rate=3e-7, findings=(stuck,)), verdict="fail"),
        claims=(Claim("lr", "3e-4", "confirmed", text),),
        patch=FileOutcome(Path(text), "changed", changes=(change,), warnings=(text,)),
        schedule=((1, 0.0), (100, 3e-4), (1000, 3e-5)),
    )
    return replace(after, path=Path(f"{text}.ipynb"), reason=text)
