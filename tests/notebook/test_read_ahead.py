"""Large notebooks are read on another core, which changes no answer."""

import os
import subprocess
import sys

import pytest

from nbpatch.notebook.read_ahead import MOST_BYTES_KEPT, SMALLEST_BYTES
from tests.cli.project import SETTINGS, TRAINING, nbpatch, notebook, write

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2, reason="needs two cores on Linux"
)
# In a new interpreter, since one with threads is not forked.
PROGRAM = """
import os, psutil, tempfile
from pathlib import Path
from nbpatch.notebook.files import read_document
from nbpatch.notebook.jupyter import READ_AHEAD
from nbpatch.notebook.read_ahead import reading_ahead

{before}
with reading_ahead([*Path().iterdir(), Path("missing.ipynb")]):
    if psutil.Process().children():
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOWAIT)
assert not psutil.Process().children()
large = Path("large.ipynb")
{after}
cells = read_document(large).cells
print(len(READ_AHEAD), any(cells is code for code, _ in READ_AHEAD.values()), cells[0].source)
"""
PADDING = "#" * SMALLEST_BYTES


@pytest.mark.parametrize(
    "before, after, printed",
    [
        ("", "", "1 True old"),
        ("", "large.write_bytes(large.read_bytes().replace(b'old', b'new'))", "1 False new"),
        ("tempfile.tempdir = 'no-such-folder'", "", "0 False old"),
    ],
)
def test_only_the_same_bytes_are_spared_a_second_reading(before, after, printed, in_tmp_path):
    notebook("large.ipynb", ["old", PADDING])
    notebook("small.ipynb")
    notebook("all-text.ipynb", ["#" * MOST_BYTES_KEPT])
    write("broken.ipynb", PADDING * 2)
    os.mkfifo("pipe.ipynb")
    program = PROGRAM.format(before=before, after=after)
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.stdout.strip(), done.stderr) == (printed, "")


def test_a_large_batch_is_reported_as_by_one_process(in_tmp_path):
    for number in range(110):
        settings = SETTINGS.replace("1e-3", f"{number + 1}e-5")
        notebook(f"{number}.ipynb", [settings, TRAINING, PADDING * (number % 10 == 0)])
    write("broken.ipynb", PADDING)
    command = ("apply", "set-lr", ".", "--set=lr=0.05", "--diff", "--no-cache")
    alone, together = (nbpatch(*command, "--jobs", jobs).stdout for jobs in (1, 2))
    assert together == alone
    assert together.count("+LR = ") == 110
