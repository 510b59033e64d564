"""Results built by hand, for the reports to render."""

from pathlib import Path

from nbpatch.model.outcomes import CellChange, FileOutcome, FileResult, StepOutcome
from nbpatch.model.place import Place

TOKEN = "hf_" + "aB3d" * 9
HOSTILE = (
    "\x1b[2J\x07\r\n::error::forged\n  ::set-output name=x::y ##[error]z \x00\ud800\n"
    "```\n</pre><script>alert(1)</script> @everyone [link](http://example.com) | {0} 100% ]]>"
)


def changed(name="train.ipynb", above="import torch", written=None):
    step = StepOutcome(
        "lr", "changed", "1e-3", "3e-4", "", Place(3, 5), Place(3, 2), run=1, recipe="set-lr"
    )
    kept = StepOutcome("max_grad_norm", "unchanged", "1.0", "1.0", "already so", Place(4, 9))
    change = CellChange(3, f"{above}\nLR = 1e-3\nBATCH = 8", f"{above}\nLR = 3e-4\nBATCH = 8")
    outcome = FileOutcome(Path(name), "changed", steps=(step, kept), changes=(change,))
    return FileResult(outcome, written, {Place(3, 2): 41, Place(3, 5): 44})


def refused(name="stream.ipynb"):
    reason = (
        "cannot tell how long the run is.\n"
        "cell 7, line 12: loader has no length.\n"
        "Give it with --set total_steps=N."
    )
    outcome = FileOutcome(Path(name), "refused", reason, Place(7, 12))
    return FileResult(outcome, file_lines={Place(7, 12): 120})


def plain(status, reason=""):
    return FileResult(FileOutcome(Path(f"{status}.ipynb"), status, reason))


def mixed():
    broken = plain("error", "not JSON.")
    return [changed(), refused(), broken, plain("unchanged"), plain("skipped", "no run.")]


def hostile():
    """The text stands everywhere that a notebook's text or its name can."""
    step = StepOutcome(HOSTILE, "changed", HOSTILE, HOSTILE, HOSTILE, Place(1, 1), Place(1, 1))
    change = CellChange(1, f"{HOSTILE}\na", f"{HOSTILE}\nb")
    name = Path(HOSTILE.replace("\x00", "").replace("\ud800", "\udcff").replace("/", ""))
    return [
        FileResult(FileOutcome(name, "changed", "", None, (step,), (HOSTILE,), (change,))),
        FileResult(FileOutcome(name, "refused", HOSTILE, Place(1, 1, HOSTILE))),
    ]
