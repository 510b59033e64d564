"""What git knows of the files: their repository, and which of them have changed."""

from __future__ import annotations

import os
from pathlib import Path

from nbpatch.model.errors import NbpatchError
from nbpatch.project.patterns import absolute

TIMEOUT_SECONDS = 120
_HOOK_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY")


class GitFailure(NbpatchError):
    """git ran, and failed. The problem is the first line that it printed."""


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
    except GitFailure as error:
        raise NbpatchError(
            f"--since {ref}: git finds no commit that it shares with HEAD",
            why=error.problem.what,
            advice="Check the name. In a shallow clone, fetch the history (fetch-depth: 0).",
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
    except GitFailure:
        raise NbpatchError(
            f"--since {ref}: git knows no such commit", advice="Check the name."
        ) from None
    try:
        return os.fsencode(_git(root, "cat-file", "--filters", f"{commit}:{repository_path(file)}"))
    except GitFailure:
        raise NbpatchError(
            f"--since {ref}: that commit has no {file}",
            advice="If it had another name, save that version with `git show`, and give both "
            "files.",
        ) from None


def run_git(*arguments: str, folder: Path | None = None) -> bytes:
    """git's output. With no `folder`, it keeps clear of the repository that a hook runs in."""
    import subprocess

    environment = {k: v for k, v in os.environ.items() if folder or k not in _HOOK_VARIABLES}
    environment |= {"GIT_TERMINAL_PROMPT": "0", "GIT_ALLOW_PROTOCOL": "file:git:http:https:ssh"}
    try:
        done = subprocess.run(
            ["git", *arguments],
            cwd=folder,
            env=environment,
            capture_output=True,
            stdin=subprocess.DEVNULL,
            timeout=TIMEOUT_SECONDS,
        )
    except OSError as error:
        raise NbpatchError(f"cannot run git: {error.strerror}", advice="Install git.") from None
    except subprocess.TimeoutExpired:
        raise NbpatchError(f"git took over {TIMEOUT_SECONDS} seconds") from None
    if done.returncode:
        raise GitFailure(done.stderr.decode(errors="replace").strip().partition("\n")[0])
    return done.stdout


def _git(root: Path, *arguments: str) -> str:
    return os.fsdecode(run_git(*arguments, folder=root))
