"""What a framework's folder tells the rest of nbpatch."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import field
from typing import Any

from nbpatch.change.changer import Changer
from nbpatch.model.frozen import frozen
from nbpatch.training.library import Hook
from nbpatch.training.program import Program
from nbpatch.training.run import Run


@frozen
class Framework:
    """How to find one framework's runs, and which `Changer` edits each class of them.

    `may_train` is a quick look at a file's text, which spares most other files being parsed.
    `hooks` tell the interpreter, by a function's or method's name, what the framework's calls do.
    `find_leftover_runs` is asked last, and is shown the runs that all frameworks have found.
    """

    may_train: Callable[[str], object]
    find_runs: Callable[[Program], Iterable[Run]]
    changers: Mapping[type[Run], type[Changer[Any]]]
    hooks: Mapping[str, Hook] = field(default_factory=dict)
    find_leftover_runs: Callable[[Program, Sequence[Run]], Iterable[Run]] = lambda *_: ()
