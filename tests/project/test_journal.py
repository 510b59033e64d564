import json
import os

import pytest

from nbpatch.project import journal
from nbpatch.project.undo import undo_files, undoable


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "a.ipynb"
    path.write_bytes(b"first")
    return path


def record(*writes):
    with journal.recorded([journal.Write(*each) for each in writes], "set-lr"):
        return journal.history(writes[0][0])[0]


def write(path, data):
    entry = record((path, path.read_bytes() if path.exists() else None, data))
    path.write_bytes(data)
    return entry


def undo(path):
    return next(undo_files([path])).outcome.status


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
    record((file, b"second", b"never written"))
    record((file, b"second", b"nor this")).file.write_bytes(b'{"vers')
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
    write(file, b"second").file.write_text(json.dumps({"version": 3}) + "\n")
    assert "newer nbpatch" in next(undo_files([file])).outcome.reason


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


def test_a_patch_of_one_file_stays_in_the_released_format(file):
    header = json.loads(write(file, b"second").file.read_bytes().partition(b"\n")[0])
    assert (header["version"], set(header)) == (
        1,
        {"version", "path", "before", "after", "recipes"},
    )


@pytest.fixture
def pair(file):
    other = file.with_name("conf.yaml")
    record((file, b"first", b"second"), (other, b"old", b"new"))
    file.write_bytes(b"second")
    other.write_bytes(b"new")
    return file, other


@pytest.mark.parametrize("named", [[0], [1], [0, 1]])
def test_either_file_of_a_patch_takes_both_back_once(pair, named):
    results = list(undo_files([pair[index] for index in named]))
    assert [result.outcome.status for result in results] == ["changed", "changed"]
    assert [path.read_bytes() for path in pair] == [b"first", b"old"]


def test_an_edit_of_one_file_holds_back_the_whole_undo(pair):
    pair[1].write_bytes(b"by hand")
    (result,) = undo_files([pair[0]])
    assert "conf.yaml has changed since" in result.outcome.reason
    assert [path.read_bytes() for path in pair] == [b"second", b"by hand"]


def test_a_patch_that_a_power_cut_parted_is_taken_back(pair):
    pair[0].write_bytes(b"first")
    list(undo_files([pair[0]]))
    assert [path.read_bytes() for path in pair] == [b"first", b"old"]


def test_half_a_patch_is_not_taken_back(pair):
    journal.history(pair[1])[0].discard()
    assert (undo(pair[0]), pair[0].read_bytes()) == ("refused", b"second")
