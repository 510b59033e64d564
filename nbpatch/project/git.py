"""What git knows of the files: their repository, and which of them have changed."""

from __future__ import annotations

import os
from pathlib import Path

from nbpatch.model.errors import NbpatchError
from nbpatch.project.patterns import absolute


def repository_root(path: Path) -> Path | None:
    path = absolute(path)
    return next((at for at in (path, *path.parents) if os.path.lexists(at / ".git")), None)


def repository_path(file: Path) -> str:
    """The name that patches and CI services know a file by. They do not follow links."""
    real = Path(os.path.realpath(file))
    base = repository_root(real) or Path.cwd()
    return Path(os.path.relpath(real, base)).as_posix()


def changed_since(ref: str, root: Path) -> set[Path]:
    """Files that are new or edited, committed or not, since this branch left `ref`."""
    try:
        base = _git(root, "merge-base", "--end-of-options", ref, "HEAD").strip()
    except NbpatchError as error:
        raise NbpatchError(
            f"--since {ref}: git finds no commit that it shares with HEAD. {error}\n"
            "Check the name, and fetch the history if the clone is shallow (fetch-depth: 0)."
        ) from None
    names = _git(root, "diff", "--name-only", "--no-renames", "--diff-filter=d", "-z", base, "--")
    names += _git(root, "ls-files", "--others", "--exclude-standard", "-z")
    return {root / name for name in names.split("\0") if name}


def content_at(ref: str, file: Path) -> bytes:
    """A file as it was in a commit, through git's filters, as a checkout would give it."""
    root = repository_root(Path(os.path.realpath(file)))
    if root is None:
        raise NbpatchError(f"--since needs a git repository, and {file} is in none.")
    try:
        commit = _git(
            root, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}"
        ).strip()
    except NbpatchError:
        raise NbpatchError(f"--since {ref}: git knows no such commit. Check the name.") from None
    try:
        return os.fsencode(_git(root, "cat-file", "--filters", f"{commit}:{repository_path(file)}"))
    except NbpatchError:
        raise NbpatchError(
            f"--since {ref}: that commit has no {file}. If it had another name, save that version "
            "with `git show`, and give both files."
        ) from None


def _git(root: Path, *arguments: str) -> str:
    import subprocess

    try:
        done = subprocess.run(["git", *arguments], cwd=root, capture_output=True, check=False)
    except OSError as error:
        raise NbpatchError(f"Cannot run git: {error.strerror}. Is it installed?") from None
    if done.returncode:
        raise NbpatchError(done.stderr.decode(errors="replace").strip())
    return os.fsdecode(done.stdout)
