from pathlib import Path

import pytest

from nbpatch.model.errors import NbpatchError
from nbpatch.model.place import SCRIPT_CELL
from nbpatch.notebook.files import parse_document

PATH = Path("train.py")


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("head", "encoding"),
    [("#", "utf-8"), ("#", "utf-8-sig"), ("# é coding: cp1252", "cp1252")],
)
def test_encoding_and_line_ends_are_kept(head, encoding, line_end):
    old, new = f"{head}\né = 1 \n\f\nb", f"{head}\né = 2 \nà = 3\n\f\nb"
    document = parse_document(PATH, old.replace("\n", line_end).encode(encoding))
    assert document.cell(SCRIPT_CELL).source == old
    data = document.with_sources({SCRIPT_CELL: new}).to_bytes()
    assert data == new.replace("\n", line_end).encode(encoding)


def test_a_character_that_the_encoding_lacks():
    document = parse_document(PATH, b"# coding: ascii\n")
    with pytest.raises(NbpatchError, match="cannot hold"):
        document.with_sources({SCRIPT_CELL: "# coding: ascii\né"}).to_bytes()


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"# coding: nonsense\n", "no known encoding"),
        (b"# coding: hex\n", "no known encoding"),
        (b"a = 1\nb = '\xe9'\n", "line 2 is not valid UTF-8"),
        ("a = 1".encode("utf-16"), "line 1 is not valid UTF-8"),
        (b"a\n<<<<<<< HEAD\nb\n=======\nc\n>>>>>>> main\n", "line 2 opens a merge conflict"),
    ],
)
def test_broken_scripts(data, cause):
    with pytest.raises(NbpatchError, match=cause):
        parse_document(PATH, data)
