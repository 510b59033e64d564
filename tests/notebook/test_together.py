import signal
import subprocess
import sys
from pathlib import Path

import pytest

from nbpatch.model.errors import NbpatchError
from nbpatch.notebook.together import write_together

WRITE = """
import os, resource, signal, subprocess, sys
from pathlib import Path
from nbpatch.notebook.together import write_together
{}
write_together([(Path("a"), b"old", b"new"), (Path("b"), b"old", b"new" * 1000)])
"""


@pytest.fixture(autouse=True)
def files(in_tmp_path):
    for name in "ab":
        Path(name).write_bytes(b"old")


def contents():
    return {path.name: path.read_bytes()[:3] for path in Path().iterdir()}


def test_one_changed_file_stops_all():
    with pytest.raises(NbpatchError, match="changed after"):
        write_together([(Path("a"), b"old", b"new"), (Path("b"), b"other", b"new")])
    assert contents() == {"a": b"old", "b": b"old"}


def test_no_room_for_the_second_file_leaves_the_first():
    no_room = "resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"
    done = subprocess.run([sys.executable, "-B", "-c", WRITE.format(no_room)], capture_output=True)
    assert b"cannot write it" in done.stderr
    assert contents() == {"a": b"old", "b": b"old"}


def test_a_kill_of_the_process_group_once_renaming_starts_leaves_all_new():
    kill = "subprocess.Popen.communicate = lambda _: os.killpg(0, signal.SIGKILL)"
    command = [sys.executable, "-c", WRITE.format(kill)]
    # The output ends only when the renaming process has ended too.
    done = subprocess.run(command, stdout=subprocess.PIPE, start_new_session=True)
    assert done.returncode == -signal.SIGKILL
    assert contents() == {"a": b"new", "b": b"new"}
