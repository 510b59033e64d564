"""The words that a script is started with."""

from __future__ import annotations

import re

from nbpatch.analysis import stores
from nbpatch.analysis.machine import Machine
from nbpatch.analysis.values import Ref, Table, Value, as_op
from nbpatch.analysis.words import part_of

FLAG = re.compile(r"--?[^\W\d][\w.-]*")
UNRESOLVED = "it comes from a command line that cannot be read"


def words_of(machine: Machine, given: Value | None = None) -> list[Value] | None:
    """The arguments in a list, or else in `sys.argv`. None if they are not known."""
    if given and given.known is not None:
        return [] if given.known == "" else _listed(machine, given)
    assigned = machine.external.get("sys.argv")
    words = _listed(machine, assigned) if assigned else [Ref("", None, None), *machine.modules.argv]
    return words and words[1:]


def _listed(machine: Machine, value: Value) -> list[Value] | None:
    root = value.root
    if isinstance(root, Table) and stores.size(machine, root) is not None:
        words = root.values()
        # An unknown word is harmless only as the value of a flag.
        for before, word in zip([None, *words], words, strict=False):
            if not isinstance(word.known, str) and before and not FLAG.fullmatch(str(before.known)):
                return None
        return words
    cut = as_op(value, "item")  # `sys.argv[:1]`, or `sys.argv[1:]`
    bounds = as_op(cut.operands[1], "slice") if cut else None
    if not (cut and bounds and getattr(cut.operands[0].root, "name", "") == "sys.argv"):
        return None
    start, stop, _ = (each.known for each in bounds.operands)
    return [cut] if stop == 1 else machine.modules.argv if (start, stop) == (1, None) else None


def flags_in(words: list[Value]) -> list[tuple[str, Value | None]]:
    """Each flag, with the word that follows it or its `=`."""
    flags: list[tuple[str, Value | None]] = []
    for word in words:
        text = word.known if isinstance(word.known, str) else ""
        name, equals, _ = text.partition("=")
        if FLAG.fullmatch(name):
            flags.append((name, part_of(word, len(name) + 1) if equals else None))
        elif flags and flags[-1][1] is None:
            flags[-1] = flags[-1][0], word
    return flags


def keywords_in(words: list[Value]) -> dict[str, Value | None]:
    return {flag.lstrip("-").replace("-", "_"): word for flag, word in flags_in(words)}
