"""From the paths that a user names to the files in them, in the same order every time."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from nbpatch.model.errors import NbpatchError
from nbpatch.project.config import Configs
from nbpatch.project.git import changed_since, repository_root
from nbpatch.project.patterns import Patterns, absolute

SUFFIXES = (".ipynb", ".py")
_FOREIGN_FOLDERS = {"__pycache__", "__MACOSX", "node_modules", "site-packages", "venv"}
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")


def discover(paths: Iterable[Path], configs: Configs | None = None) -> list[Path]:
    """Each file once. A named file is taken as it is; a folder gives its notebooks and scripts.

    A path that cannot be read is kept, so that it is reported with the rest.
    """
    configs = configs or Configs()
    files: dict[str, Path] = {}
    for path in paths:
        found: Iterable[Path] = [path]
        if is_folder(path):
            found = (file for file in walk(path) if not configs.of(file).excludes(file))
        for file in found:
            files.setdefault(os.path.realpath(file), file)
    return list(files.values())


def only_changed(files: Iterable[Path], ref: str, start: Path) -> list[Path]:
    """Those of `files` that git says have changed since `ref`, in the repository of `start`."""
    root = repository_root(Path(os.path.realpath(start)))
    if root is None:
        raise NbpatchError(f"--since needs a git repository, and {absolute(start)} is in none.")
    changed = {os.path.realpath(file) for file in changed_since(ref, root)}
    return [
        file for file in files if os.path.realpath(file) in changed or not os.path.lexists(file)
    ]


def is_folder(path: Path) -> bool:
    return os.path.isdir(path)  # noqa: PTH112 - pathlib raises for a path that is out of reach


def walk(top: Path) -> Iterator[Path]:
    """A folder's notebooks and scripts, less those that git ignores."""
    pending = [(top, _ignores_above(absolute(top)))]
    while pending:
        folder, ignores = pending.pop()
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError:
            yield folder
            continue
        ignores += _ignores_in(absolute(folder), ".gitignore")
        subfolders = []
        for entry in entries:
            path = folder / entry.name
            if entry.name.startswith("."):
                continue
            if entry.is_dir(follow_symlinks=False):
                if not _is_foreign(path) and not _is_ignored(path, ignores, is_folder=True):
                    subfolders.append((path, ignores))
            elif entry.name.lower().endswith(SUFFIXES) and not _is_ignored(path, ignores):
                yield path
        pending += reversed(subfolders)


def _is_foreign(folder: Path) -> bool:
    marked = any(os.path.lexists(folder / mark) for mark in _ENVIRONMENT_MARKS)
    return marked or folder.name in _FOREIGN_FOLDERS


def _is_ignored(path: Path, ignores: tuple[Patterns, ...], *, is_folder: bool = False) -> bool:
    answers = (patterns.match(path, is_folder=is_folder) for patterns in reversed(ignores))
    return next((answer for answer in answers if answer is not None), False)


def _ignores_above(folder: Path) -> tuple[Patterns, ...]:
    """The repository's rules for `folder`. None hold where they ignore it, yet it was named."""
    root = repository_root(folder)
    if root is None:
        return ()
    ignores = _ignores_in(root, ".git/info/exclude")
    for parent in reversed(folder.parents):
        if parent.is_relative_to(root):
            ignores += _ignores_in(parent, ".gitignore")
    return () if _is_ignored(folder, ignores, is_folder=True) else ignores


def _ignores_in(folder: Path, name: str) -> tuple[Patterns, ...]:
    try:
        text = (folder / name).read_text(encoding="utf-8-sig", errors="surrogateescape")
    except OSError:
        return ()
    lines = [line for line in text.split("\n") if line.strip() and not line.startswith("#")]
    return (Patterns(folder, lines, lenient=True),) if lines else ()
