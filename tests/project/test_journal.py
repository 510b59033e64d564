import json
import os

import pytest

from nbpatch.project import journal
from nbpatch.project.undo import undo_file, undoable


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "a.ipynb"
    path.write_bytes(b"first")
    return path


def write(path, data):
    entry = journal.record(path, path.read_bytes() if path.exists() else None, data, "set-lr")
    path.write_bytes(data)
    return entry


def undo(path):
    return undo_file(path).outcome.status


def test_writes_are_taken_back_one_by_one(file):
    write(file, b"second")
    write(file, b"third")
    steps = [(undo(file), file.read_bytes()) for _ in range(3)]
    assert steps == [("changed", b"second"), ("changed", b"first"), ("skipped", b"first")]


def test_a_later_edit_is_never_lost(file):
    write(file, b"second")
    file.write_bytes(b"by hand")
    assert (undo(file), file.read_bytes()) == ("refused", b"by hand")


def test_undo_stops_at_an_edit_between_two_writes(file):
    write(file, b"second")
    file.write_bytes(b"by hand")
    write(file, b"third")
    assert [undo(file), undo(file), file.read_bytes()] == ["changed", "refused", b"by hand"]


def test_an_entry_whose_write_never_happened_is_passed_over(file):
    write(file, b"second")
    journal.record(file, b"second", b"never written", "warmup")
    journal.record(file, b"second", b"nor this", "warmup").file.write_bytes(b'{"vers')
    assert (undo(file), file.read_bytes()) == ("changed", b"first")


def test_a_file_that_a_write_created_is_removed(tmp_path):
    write(tmp_path / "new.ipynb", b"new")
    assert undo(tmp_path / "new.ipynb") == "changed"
    assert not list(tmp_path.iterdir())


def test_a_link_and_its_target_are_one_file(file):
    link = file.with_name("link.ipynb")
    link.symlink_to(file)
    write(link, b"second")
    assert undoable([file.parent, link]) == [file]
    assert (undo(link), link.is_symlink(), file.read_bytes()) == ("changed", True, b"first")


def test_a_damaged_entry_restores_nothing(file):
    entry = write(file, b"second")
    entry.file.write_bytes(entry.file.read_bytes()[:-4])
    assert (undo(file), file.read_bytes()) == ("error", b"second")


def test_an_entry_of_a_later_version_is_not_guessed_at(file):
    write(file, b"second").file.write_text(json.dumps({"version": 2}) + "\n")
    assert "newer nbpatch" in undo_file(file).outcome.reason


def test_only_the_user_can_read_the_journal(file, state_folder):
    previous = os.umask(0)
    write(file, b"second")
    os.umask(previous)
    assert {path.stat().st_mode & 0o777 for path in state_folder.rglob("*")} == {0o700, 0o600}


def test_the_oldest_entries_go_when_it_is_full(file):
    entries = [write(file, b"version %d" % number) for number in range(5)]
    for entry in entries:
        os.truncate(entry.file, journal.MAX_BYTES // 3)
    journal.prune()
    assert [entry.file.exists() for entry in entries] == [False, False, True, True, True]
