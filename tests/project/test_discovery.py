from pathlib import Path

import pytest

from nbpatch.model.errors import NbpatchError
from nbpatch.project.discovery import discover, only_changed
from tests.cli.project import commit_all, git

pytestmark = pytest.mark.usefixtures("in_tmp_path")


def make(*names, text=""):
    for path in map(Path, names):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())


def found(*paths):
    return [path.as_posix() for path in discover(map(Path, paths))]


def test_a_folder_gives_its_own_notebooks_and_scripts_in_order():
    make("z.ipynb", "a/train.py", "a/B.IPYNB", "notes.md", ".hidden/a.ipynb", "a/._a.ipynb")
    make("a/.ipynb_checkpoints/a-checkpoint.ipynb", "node_modules/a.py")
    make("py311/pyvenv.cfg", "py311/a.py", "conda/conda-meta/history", "conda/a.py")
    assert found(".") == ["z.ipynb", "a/B.IPYNB", "a/train.py"]


def test_each_file_comes_once_and_links_to_folders_are_not_followed():
    make("a/x.ipynb")
    Path("a/loop").symlink_to("..")
    Path("a/y.ipynb").symlink_to("x.ipynb")
    assert found("a", "a/x.ipynb", ".") == ["a/x.ipynb"]


def test_gitignore_is_read_as_git_reads_it():
    git("init")
    make(".gitignore", text="\ufeffscratch*\r\n!scratch-keep.ipynb\r\n/top.ipynb\nout/\n!\n")
    make(".git/info/exclude", text="mine.ipynb\n")
    make("a/.gitignore", text="!scratch2.ipynb\ndeep/**/*.py\n")
    make("scratch1.ipynb", "scratch-keep.ipynb", "top.ipynb", "mine.ipynb", "out/x.ipynb")
    make("a/top.ipynb", "a/scratch2.ipynb", "a/scratch3.ipynb", "a/deep/b/x.py", "a/out/x.ipynb")
    by_git = git("ls-files", "--others", "--exclude-standard", "*.ipynb", "*.py").split()
    assert sorted(found(".")) == by_git
    assert found("a") == ["a/scratch2.ipynb", "a/top.ipynb"]


def test_what_is_named_is_taken_though_it_is_ignored_or_missing():
    git("init")
    make(".gitignore", text="out/\n")
    make("out/deep/x.ipynb", ".hidden/y.ipynb")
    assert found("out", ".hidden", "gone") == ["out/deep/x.ipynb", ".hidden/y.ipynb", "gone"]
    assert found("out/deep") == ["out/deep/x.ipynb"]


def test_excludes_are_relative_to_their_config():
    make("p/nbpatch.toml", text='exclude = ["archive/**", "./top.ipynb", "old"]')
    make("p/archive/2020/x.ipynb", "p/top.ipynb", "p/a/top.ipynb", "p/a/old/x.py", "archive/x.py")
    assert found(".") == ["archive/x.py", "p/a/top.ipynb"]


def test_since_gives_what_this_branch_changed():
    make("same.ipynb", "edited.ipynb", "theirs.ipynb", "deleted.ipynb")
    commit_all()
    git("checkout", "-b", "base")
    make("theirs.ipynb", text="moved on")
    commit_all()
    git("checkout", "-")
    make("a/größe 1.ipynb")
    commit_all()
    make("edited.ipynb", "untracked.ipynb", text="new")
    Path("deleted.ipynb").unlink()
    changed = only_changed(discover([Path()]), "base", Path())
    assert changed == list(map(Path, ["edited.ipynb", "untracked.ipynb", "a/größe 1.ipynb"]))


@pytest.mark.parametrize("ref", ["no-such-branch", "--all", ""])
def test_since_names_a_revision_that_git_does_not_know(ref):
    make("a.ipynb")
    commit_all()
    with pytest.raises(NbpatchError, match="fetch-depth"):
        only_changed([], ref, Path())
