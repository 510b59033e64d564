"""The sidecar answers in a process of its own, leaves none behind, and can be done without."""

import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2, reason="needs two cores on Linux"
)
# In a new interpreter, since one with threads is not forked.
PROGRAM = """
import os, sys, psutil
from nbpatch.notebook.sidecar import Sidecar

me = os.getpid()
sidecar = Sidecar({function}, "colorsys")
with sidecar.started():
    (child,) = psutil.Process().children()
    print({body})
assert not psutil.Process().children() and "colorsys" not in sys.modules
"""
WHERE = "lambda word: (word, os.getpid() == me)"


@pytest.mark.parametrize(
    "function, body, printed",
    [
        (WHERE, "sidecar('a'), sidecar('b')", "('a', False) ('b', False)"),
        (WHERE, "len(sidecar('a' * 10**6)[0])", "1000000"),
        (WHERE, "'never asked'", "never asked"),
        (WHERE, "child.kill() or sidecar('a')", "('a', True)"),
        (WHERE, "sidecar('a'), child.kill() or sidecar('b')", "('a', False) ('b', True)"),
        ("lambda word: 1 / (os.getpid() == me)", "sidecar('a')", "1.0"),
    ],
)
def test_every_question_is_answered(function, body, printed):
    program = PROGRAM.format(function=function, body=body)
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.stdout.strip(), done.stderr) == (printed, "")


def test_a_forked_worker_leaves_the_pipes_alone():
    is_asked = "sidecar(0) == child.pid"
    body = f"os.waitpid(os.fork() or os._exit({is_asked}), 0)[1], {is_asked}"
    program = PROGRAM.format(function="lambda _: os.getpid()", body=body)
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.stdout.strip(), done.stderr) == ("0 True", "")
