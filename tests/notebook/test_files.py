import os
import signal
import subprocess
import sys
import time

import pytest

from nbpatch.model.errors import NbpatchError
from nbpatch.notebook.files import document_from_sources, read_document, write_bytes, write_document
from nbpatch.notebook.limits import MAX_FILE_BYTES

OLD, NEW = (document_from_sources([source]).data for source in ("lr = 1", "lr = 2"))
PREAMBLE = """
import sys
from pathlib import Path
from nbpatch.model.errors import NbpatchError
from nbpatch.notebook.atomic import write_bytes
path = Path(sys.argv[1])
"""


@pytest.fixture
def path(tmp_path):
    (tmp_path / "run.ipynb").write_bytes(OLD)
    return tmp_path / "run.ipynb"


def patched(path):
    return read_document(path).with_sources({1: "lr = 2"})


def folder(path):
    return {entry.name: entry.read_bytes() for entry in path.parent.iterdir()}


def start(script, path):
    command = [sys.executable, "-c", PREAMBLE + script, path]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)


def test_mode_and_owner_are_kept(path):
    path.chmod(0o640)
    if os.geteuid() == 0:
        os.chown(path, 1234, 5678)
    before = path.stat()
    write_document(patched(path))
    after = path.stat()
    assert (after.st_mode, after.st_uid, after.st_gid) == (
        before.st_mode,
        before.st_uid,
        before.st_gid,
    )
    assert folder(path) == {"run.ipynb": NEW}


def test_a_symlink_is_followed_and_a_hard_link_is_left(path):
    soft, hard = path.with_name("soft.ipynb"), path.with_name("hard.ipynb")
    soft.symlink_to(path.name)
    hard.hardlink_to(path)
    write_document(patched(soft))
    assert soft.is_symlink()
    assert folder(path) == {"run.ipynb": NEW, "soft.ipynb": NEW, "hard.ipynb": OLD}


def test_an_unchanged_document_is_not_written(path):
    before = path.stat()
    write_document(read_document(path))
    assert (path.stat().st_ino, path.stat().st_mtime_ns) == (before.st_ino, before.st_mtime_ns)


def test_writing_elsewhere(path):
    other = path.with_name("n" * 249 + ".ipynb")
    write_document(patched(path), other)
    assert folder(path) == {"run.ipynb": OLD, other.name: NEW}
    assert other.stat().st_mode == path.stat().st_mode
    with pytest.raises(NbpatchError, match="folder does not exist"):
        write_document(patched(path), path.parent / "absent" / "run.ipynb")
    with pytest.raises(NbpatchError, match="not a regular file"):
        write_document(patched(path), path.parent)


def test_an_editors_save_is_not_lost(path):
    document = patched(path)
    path.write_bytes(b"theirs")
    with pytest.raises(NbpatchError, match="changed after"):
        write_document(document)
    assert folder(path) == {"run.ipynb": b"theirs"}


def test_a_deleted_file_is_not_brought_back(path):
    document = patched(path)
    path.unlink()
    with pytest.raises(NbpatchError, match="gone"):
        write_document(document)
    assert folder(path) == {}


@pytest.mark.parametrize("what", ["the file", "its folder"])
def test_read_only(path, what):
    (path if what == "the file" else path.parent).chmod(0o555)
    with pytest.raises(NbpatchError, match=f"{what} is read-only"):
        write_document(patched(path))
    assert folder(path) == {"run.ipynb": OLD}


def test_no_room_for_the_new_file(path):
    script = """
import resource
resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
try:
    write_bytes(path, b"x" * 100_000, path.read_bytes())
except NbpatchError as error:
    print(error)
"""
    assert "Nothing was changed" in start(script, path).communicate()[0]
    assert folder(path) == {"run.ipynb": OLD}


def test_rival_processes_lose_no_write(path):
    script = """
done = 0
while done < 25:
    old = path.read_bytes()
    try:
        write_bytes(path, old + b"x", old)
        done += 1
    except NbpatchError:
        pass
"""
    for process in [start(script, path) for _ in range(3)]:
        process.communicate()
    assert folder(path) == {"run.ipynb": OLD + b"x" * 75}


@pytest.mark.parametrize("delay", [0, 0.003, 0.01, 0.03])
def test_a_kill_leaves_a_whole_file(path, delay):
    script = """
print(flush=True)
while True:
    for letter in b"ab":
        write_bytes(path, bytes([letter]) * 2_000_000)
"""
    with start(script, path) as process:
        process.stdout.readline()
        time.sleep(delay)
        process.send_signal(signal.SIGKILL)
    assert path.read_bytes() in (OLD, b"a" * 2_000_000, b"b" * 2_000_000)
    write_bytes(path, NEW)
    assert folder(path) == {"run.ipynb": NEW}


def test_what_cannot_be_read(path):
    pipe = path.with_name("pipe.ipynb")
    os.mkfifo(pipe)
    os.truncate(path, MAX_FILE_BYTES + 1)
    causes = {pipe: "not a regular file", path: "limit", path.with_name("b.py"): "no such file"}
    for place, cause in causes.items():
        with pytest.raises(NbpatchError, match=f"{place.name}: .*{cause}"):
            read_document(place)
