import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nbpatch.model.errors import NbpatchError
from nbpatch.notebook.files import parse_document
from nbpatch.notebook.limits import MAX_CELLS
from nbpatch.notebook.text import split_lines, with_newlines

SEEDED = settings(derandomize=True, deadline=None, database=None, max_examples=300)
PATH = Path("run.ipynb")


def content(source, **metadata):
    decoy = {"source": ["lr = 1\n"], "cells": [{"source": "é/<"}], "n": float("inf")}
    markdown = {"cell_type": "markdown", "metadata": decoy, "source": "lr = 1\n"}
    code = {"cell_type": "code", "metadata": decoy, "source": source, "outputs": []}
    return {"metadata": metadata, "cells": [markdown, code], "nbformat": 4, "nbformat_minor": 4}


def escaping_markup(value):
    return json.dumps(value, indent=2).replace("/", "\\/").replace("<", "\\u003c").encode()


WRITERS = [
    lambda value: json.dumps(value, indent=1, ensure_ascii=False).encode() + b"\n",
    lambda value: json.dumps(value, indent="\t").replace("\n", "\r\n").encode("utf-8-sig"),
    lambda value: json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode(),
    lambda value: json.dumps(value, ensure_ascii=False, sort_keys=True).encode("utf-16"),
    lambda value: json.dumps(value, indent=4).encode("utf-16-be"),
    escaping_markup,
]
TEXT = st.text(st.sampled_from('ab \n\n\n\t\f"\\/<é🚀\u2028'), max_size=20)


def patched(data, source):
    document = parse_document(PATH, data).with_sources({2: source})
    result = document.to_bytes()
    document.form.confirm(result, {2: source})
    return result


@SEEDED
@given(TEXT, TEXT, st.sampled_from(WRITERS), st.sampled_from([str, split_lines]))
def test_a_change_is_written_as_the_files_own_writer_would(old, new, write, store):
    new += "" if new else "a"
    assert patched(write(content(store(old))), new) == write(content(store(new)))


@SEEDED
@given(st.lists(st.text('a\r\n"é🚀', max_size=4), max_size=6), TEXT, st.sampled_from(WRITERS))
def test_any_items_read_back_as_intended(items, new, write):
    result = json.loads(patched(write(content(items)), new))
    source = result["cells"][1]["source"]
    assert with_newlines("".join(source)) == new
    assert result == content(source)


@SEEDED
@given(*[st.lists(st.text('a\r\n"é', max_size=4), max_size=3)] * 2, st.sampled_from(WRITERS))
def test_no_byte_changes_outside_the_edit(before, after, write):
    old, new = ([*before, f"={value}", *after] for value in ("0.01", "3e-4"))
    assert patched(write(content(old)), with_newlines("".join(new))) == write(content(new))


@pytest.mark.parametrize(
    ("old", "new", "stored"),
    [
        (["a\r\n", "b"], "a\nc\nb\nd", ["a\r\n", "c\r\n", "b\r\n", "d"]),
        (["a\r\n", "b\n", "c"], "a\nx\nc", ["a\r\n", "x\n", "c"]),
        (["\ra", "\n"], "\n\n", ["\r\r", "\n"]),
        (["a\n", ""], "a\nb\n", ["a\n", "b\n", ""]),
        (["a\nb\n", "c"], "a\nx\nb\nc", ["a\nx\nb\n", "c"]),
    ],
)
def test_line_ends_and_items_follow_the_cell(old, new, stored):
    assert patched(WRITERS[0](content(old)), new) == WRITERS[0](content(stored))


def test_the_last_of_two_equal_keys_counts():
    data = b'{"cells":[1],"cells":[{},{"source":"a","cell_type":"code","sourc\\u0065":"b"}]}'
    data = data.replace(b"{},", b'{"cell_type":"raw"},')
    assert patched(data, "c") == data.replace(b'"b"', b'"c"')


@pytest.mark.parametrize(
    "value", ["null", "NaN", '"4"', "[[]]", "{}", "4.0", "9" * 5000], ids=lambda text: text[:4]
)
@pytest.mark.parametrize("key", ["attachments", "outputs", "metadata", "id", "execution_count"])
def test_what_was_wrong_before_is_no_reason_to_refuse(key, value):
    cell = f'{{"cell_type":"code","source":"old","{key}":{value}}}'
    data = f'{{"cells":[0,{cell}],"nbformat_minor":{value},"metadata":{value}}}'.encode()
    data = data.replace(b"[0,", b'[{"cell_type":"raw"},')
    assert patched(data, "new") == data.replace(b"old", b"new")


def test_a_write_that_strays_is_caught():
    data = WRITERS[0](content("a"))
    form = parse_document(PATH, data).form
    with pytest.raises(NbpatchError, match="read back"):
        form.confirm(data, {2: "b"})
    with pytest.raises(NbpatchError, match="outside the edited cells"):
        form.confirm(WRITERS[0](content("b", extra=1)), {2: "b"})


@pytest.mark.parametrize("write", WRITERS[:2])
def test_file_line(write):
    data = write(content(["first\n", "sec", "ond\nthird\n", "fourth"]))
    document, rows = parse_document(PATH, data), data.decode().split("\n")
    for line, text in enumerate(["first", "sec", "third", "fourth", "fourth"], 1):
        assert text in rows[document.file_line(2, line) - 1]


def dumped(value):
    return json.dumps(value, indent=1).encode()


@pytest.mark.parametrize(
    "metadata",
    [
        {"kernelspec": None},
        {"kernelspec": {"name": "conda-env-py"}},
        {"language_info": {"name": "plaintext"}},
        {"kernelspec": {"language": "Python"}, "language_info": {"name": "R"}},
    ],
)
def test_python_kernels(metadata):
    assert parse_document(PATH, dumped(content("a", **metadata))).cell(2).source == "a"


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b"\xef\xbb\xbf \n", "empty"),
        (b"\0" * 100, "empty"),
        (b"import torch\n", "name it .py"),
        (b"\n<!DOCTYPE html>", "web page"),
        (b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        (b"PK\x03\x04\xff", "archive"),
        (dumped(content("a"))[:-30], "cut short"),
        (dumped(content("a")) * 2, "extra data"),
        (b'{\n<<<<<<< HEAD\n"a": 1\n=======\n"a": 2\n>>>>>>> b\n}', "line 2 opens a merge"),
        (b'{"cells": [],\n"a": "\xe9"}', "line 2 is not valid UTF-8"),
        (b'{"cells": [],}', "not valid JSON"),
        (b"[" * 200_000, "nested too deeply"),
        (b"[]", "not a notebook"),
        (b'{"cells": null}', "not a notebook"),
        (b'{"nbformat": 3, "worksheets": []}', "nbconvert"),
        (b'{"nbformat": 5, "cells": []}', "format 5"),
        (b'{"cells": [null]}', "cell 1 has no cell_type"),
        (dumped({"cells": [0] * (MAX_CELLS + 1)}), "limit"),
        (dumped(content(["a", 1])), "cell 2 is not text"),
        (dumped(content("a", kernelspec={"name": "ir", "display_name": "R"})), "is for R"),
        (dumped(content("a", language_info={"name": "julia"})), "is for julia"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_broken_and_foreign_files(data, cause):
    with pytest.raises(NbpatchError, match=rf"(?s)^run\.ipynb: .*{cause}"):
        parse_document(PATH, data)
