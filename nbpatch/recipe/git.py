"""Recipes in a git repository at a pinned revision, fetched once and then read from a cache."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path, PurePosixPath

import platformdirs

from nbpatch.model.errors import NbpatchError
from nbpatch.model.frozen import frozen
from nbpatch.project.git import run_git
from nbpatch.recipe.nodes import MAX_BYTES

MAX_FILES = 2000

_REFERENCE = re.compile(r"git\+(?P<url>[^-#][^#]*)@(?P<revision>\w[\w./+-]*)(?:#(?P<inside>.*))?")
_COMMIT = re.compile(r"[0-9a-f]{7,64}")


@frozen
class GitReference:
    """`git+URL@REVISION#INSIDE`, where INSIDE is a folder, a file or a recipe's name."""

    url: str
    revision: str
    inside: str

    @classmethod
    def parse(cls, text: str) -> GitReference | None:
        if not text.startswith("git+"):
            return None
        match = _REFERENCE.fullmatch(text)
        # In ssh://git@host/path, the only @ belongs to the host.
        if match is None or re.fullmatch(r"\w+://[^/]*", match["url"]):
            raise NbpatchError(
                f"{_without_login(text)}: pin a revision, as in git+URL@COMMIT or git+URL@TAG."
            )
        inside = PurePosixPath(match["inside"] or "")
        if inside.is_absolute() or ".." in inside.parts:
            raise NbpatchError(
                f"{_without_login(text)}: what follows # must lie in the repository."
            )
        return cls(match["url"], match["revision"], match["inside"] or "")

    def __str__(self) -> str:
        inside = f"#{self.inside}" if self.inside else ""
        return f"git+{_without_login(self.url)}@{self.revision}{inside}"

    def folder(self) -> Path:
        """The folder that is named; with none, `recipes/` if there is one, or else the top."""
        root = self.root()
        if not self.inside:
            return root / "recipes" if (root / "recipes").is_dir() else root
        if not (root / self.inside).is_dir():
            raise NbpatchError(
                f"that revision has no folder of recipes named {self.inside}", file=self
            )
        return root / self.inside

    def root(self) -> Path:
        import hashlib

        # A relative path means a different repository from each working directory.
        url = self.url if ":" in self.url else str(Path(self.url).resolve())
        key = hashlib.sha256(os.fsencode(f"{url}\n{self.revision}")).hexdigest()[:24]
        root = platformdirs.user_cache_path("nbpatch", appauthor=False) / "git-v1" / key
        if not root.is_dir():
            try:
                self._fetch(url, root)
            except OSError as error:
                if not root.is_dir():  # else another process has just fetched the same
                    raise NbpatchError(f"cannot fetch it: {error}", file=self) from None
        return root

    def _fetch(self, url: str, root: Path) -> None:
        """Copy out the YAML files alone. With no checkout, no link, hook or filter comes along."""
        import tempfile

        root.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=root.parent) as scratch:
            clone, files = Path(scratch, "clone"), Path(scratch, "files")
            files.mkdir()
            self._git("clone", "--bare", "--quiet", "--", url, str(clone))
            in_clone = partial(self._git, f"--git-dir={clone}")
            for blob, path in self._yaml_files(in_clone):
                (files / path).parent.mkdir(parents=True, exist_ok=True)
                (files / path).write_bytes(in_clone("cat-file", "blob", blob))
            files.rename(root)

    def _yaml_files(self, in_clone: Callable[..., bytes]) -> list[tuple[str, str]]:
        tags = os.fsdecode(in_clone("tag", "--list")).split()
        if self.revision not in tags and not _COMMIT.fullmatch(self.revision):
            raise NbpatchError(
                f"{self.revision} is no tag or commit there",
                advice="Pin one; a branch moves.",
                file=self,
            )
        revision = f"refs/tags/{self.revision}" if self.revision in tags else self.revision
        found = []
        for row in os.fsdecode(in_clone("ls-tree", "-rlz", revision)).split("\0")[:-1]:
            facts, _, path = row.partition("\t")
            mode, _, blob, size = facts.split()
            is_plain_file = mode.startswith("100") and not re.search(r"(^|/)\.|[\\:]", path)
            if is_plain_file and path.endswith((".yaml", ".yml")) and int(size) <= MAX_BYTES:
                found.append((blob, path))
        if len(found) > MAX_FILES:
            raise NbpatchError(
                f"holds more than {MAX_FILES} YAML files", advice="Use a smaller one.", file=self
            )
        return found

    def _git(self, *arguments: str) -> bytes:
        try:
            return run_git(*arguments)
        except NbpatchError as error:
            raise NbpatchError(
                f"not in the cache, and git failed: {_without_login(error.problem.what)}",
                advice=error.problem.advice or "Check the address, the revision and your network.",
                file=self,
            ) from None


def _without_login(text: str) -> str:
    return re.sub(r"(https?://)[^/@\s]+@", r"\1", text)
