"""File patterns in the syntax of .gitignore."""

from __future__ import annotations

import os
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path


def absolute(path: Path) -> Path:
    """An absolute path with its links unresolved, since patterns match a link's own name."""
    return Path(os.path.abspath(path))  # noqa: PTH100


class Patterns:
    """Patterns relative to a folder. A bad one raises ValueError, unless `lenient` drops it."""

    def __init__(self, folder: Path, lines: Iterable[str], *, lenient: bool = False) -> None:
        from pathspec import GitIgnoreSpec

        self._prefix = f"{folder.as_posix().rstrip('/')}/"
        sound = []
        for line in map(_composed, lines):
            try:
                GitIgnoreSpec.from_lines([line])
                sound.append(line)
            except (ValueError, re.error):
                if not lenient:
                    raise ValueError(repr(line)) from None
        self._spec = GitIgnoreSpec.from_lines(sound)

    def match(self, path: Path, *, is_folder: bool = False) -> bool | None:
        """False where a `!` pattern takes the path back, and None where none speaks of it."""
        name = absolute(path).as_posix()
        if not name.startswith(self._prefix):
            return None
        relative = _composed(name.removeprefix(self._prefix))
        return self._spec.check_file(f"{relative}/" if is_folder else relative).include


def _composed(text: str) -> str:
    # macOS may store an accented letter in a name as two characters.
    return unicodedata.normalize("NFC", text)
