import gzip
import math
import random
import zlib
from collections import Counter

import pytest

from nbpatch.model.errors import NbpatchError
from nbpatch.validate.training_text import MAX_TEXT_BYTES, generate_text, read_text

PROSE = "Ça commence ici,\net ça continue là.\n" * 400


def test_generated_text_is_repeatable_and_has_structure_beyond_letter_frequencies():
    text = generate_text(200, 50_000)
    assert text == generate_text(200, 50_000)
    bits_by_frequency = sum(-n * math.log2(n / len(text)) for n in Counter(text).values())
    assert 0.1 < 8 * len(zlib.compress(text)) / bits_by_frequency < 0.6


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, encoding, newline):
    (tmp_path / "a.txt").write_text(PROSE, encoding=encoding, newline=newline)
    assert read_text(tmp_path / "a.txt") == PROSE.encode()


def test_a_large_file_is_cut_at_a_whole_character(tmp_path):
    (tmp_path / "a.txt").write_text("a" + "é" * (MAX_TEXT_BYTES // 2), encoding="utf-8")
    assert len(read_text(tmp_path / "a.txt")) == MAX_TEXT_BYTES - 1


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "too few"),
        (b"a" * 20_000, "nothing to learn"),
        (gzip.compress(random.Random(0).randbytes(20_000)), "not text"),
        (("привет " * 3000).encode("cp1251"), "not UTF-8"),
        (None, "No such file"),
    ],
    ids=["empty", "one character", "archive", "code page", "missing"],
)
def test_unusable_data_is_named_with_its_fault(tmp_path, data, message):
    if data is not None:
        (tmp_path / "a.txt").write_bytes(data)
    with pytest.raises(NbpatchError, match=rf"a\.txt: .*{message}"):
        read_text(tmp_path / "a.txt")
