import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from nbpatch.report.formats import patch
from nbpatch.report.view import View
from tests.report import examples

CONTENTS = {
    "lines": (b"a\nb\nc\n", b"a\nx\ny\nc\n"),
    "crlf": (b"a\r\nb\r\nc\r\n", b"a\r\nx\r\nc\r\n"),
    "one line": (b'{"a": 1}', b'{"a": 2}'),
    "no final newline": (b"a\nb\n}", b"x\nb\n}"),
    "lone cr": (b"a\rb\x0c\nc\n", b"a\rx\x0c\nc\n"),
    "latin-1": (b"\xe9\nb\n", b"\xe9\nc\n"),
    "utf-16": ("a\nb\n".encode("utf-16"), "a\nc\n".encode("utf-16")),
    "first line": (b"a\n" * 9, b"x\n" + b"a\n" * 9),
}


def applied(root, name, before, after, folder, monkeypatch):
    subprocess.run(["git", "init", "-q", root], check=True)
    file = root / "runs" / name
    file.parent.mkdir()
    file.write_bytes(before)
    monkeypatch.chdir(file.parent)
    text = patch.render(
        [replace(examples.changed(name), contents={Path(name): (before, after)})], View()
    )
    subprocess.run(["git", "apply"], input=text, cwd=root / folder, check=True)
    return file.read_bytes()


@pytest.mark.parametrize("kind", CONTENTS)
def test_git_gives_the_same_bytes(kind, tmp_path, monkeypatch):
    before, after = CONTENTS[kind]
    assert applied(tmp_path, "a.ipynb", before, after, ".", monkeypatch) == after


@pytest.mark.parametrize("folder", [".", "runs"])
@pytest.mark.parametrize("name", ["a b.ipynb", "größe 模型.ipynb", 'q"\\\t\n.ipynb'])
def test_git_finds_the_file_from_the_root_and_from_its_folder(name, folder, tmp_path, monkeypatch):
    assert applied(tmp_path, name, b"a\n", b"b\n", folder, monkeypatch) == b"b\n"
