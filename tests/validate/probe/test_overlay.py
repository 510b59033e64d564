"""The copy-on-write view for a user with no privileges, and from the command that enters it."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from nbpatch.validate.probe.protection import overlay

NOBODY = 65534
AS_A_PLAIN_USER = f"""
import ctypes, os, runpy, sys
from pathlib import Path
enter = runpy.run_path(sys.argv[1])["enter"]
scratch, folder = map(Path, sys.argv[2:])
if os.geteuid() == 0:
    os.setgroups([]), os.setgid({NOBODY}), os.setuid({NOBODY})
    ctypes.CDLL(None).prctl(4, 1, 0, 0, 0)  # own /proc/self again, as after a login
if enter(scratch, folder):
    (folder / "data").write_text("new"), (folder.parent / "beside").write_text("new")
    print((folder / "data").read_text())
"""


@pytest.fixture(autouse=True)
def needs_overlays(tmp_path):
    """By other means than ours, so that a fault of ours is not taken for the system's."""
    for name in "abcd":
        (tmp_path / name).mkdir()
    mount = "unshare -Urm mount -t overlay -o lowerdir=a,upperdir=b,workdir=c,userxattr overlay d"
    user = {"user": NOBODY, "group": NOBODY} if os.name == "posix" and not os.geteuid() else {}
    for command, options in ((mount, {"cwd": tmp_path}), ("unshare -Urm true", user)):
        if subprocess.run(command, shell=True, capture_output=True, **options).returncode:
            pytest.skip("this system allows a plain user no overlay")


@pytest.fixture
def folders():
    """A user's folder below one of another owner's, as a home is."""
    with tempfile.TemporaryDirectory() as name:
        top = Path(name).resolve()
        scratch, folder = top / "scratch", top / "a, b: c" / "project"
        folder.mkdir(parents=True), scratch.mkdir()
        (folder / "data").write_text("old")
        top.chmod(0o755)
        for path in top.rglob("*") if os.geteuid() == 0 else ():
            os.chown(path, NOBODY, NOBODY)
        yield scratch, folder


def output_of(command, folder):
    environment = {**os.environ, "HOME": str(folder), "NBPATCH_PROTECTION": ""}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_a_plain_user_gets_a_view(folders):
    scratch, folder = folders
    command = [sys.executable, "-c", AS_A_PLAIN_USER, overlay.__file__, scratch, folder]
    assert output_of(command, folder) == "new"
    assert (folder / "data").read_text() == "old"
    assert list(folder.parent.iterdir()) == [folder]


def test_a_command_starts_inside_the_view_and_leaves_no_mount(folders):
    scratch, folder = folders
    mounts = Path("/proc/self/mounts").read_text()
    script = f"if [ -e {scratch}/layers.json ]; then echo new > data; cat data; fi"
    command = [sys.executable, "-I", "-S", overlay.__file__, scratch, folder, "sh", "-c", script]
    assert output_of(command, folder) == "new"
    assert (folder / "data").read_text() == "old"
    assert Path("/proc/self/mounts").read_text() == mounts
