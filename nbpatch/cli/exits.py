"""The exit codes, and which of them wins over several files."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

EXIT_DONE = 0
EXIT_DIFFERENCES = 1
EXIT_BAD_INPUT = 2
EXIT_REFUSED = 3
EXIT_INTERRUPTED = 130

OF_STATUS = {"error": EXIT_BAD_INPUT, "refused": EXIT_REFUSED}
_RANKING = (EXIT_DONE, EXIT_DIFFERENCES, EXIT_REFUSED, EXIT_BAD_INPUT, EXIT_INTERRUPTED)


def worst(codes: Iterable[int]) -> int:
    return max(codes, key=_RANKING.index, default=EXIT_DONE)


def overall(codes: Sequence[int | None], *, must_match: bool) -> int:
    """None stands for a file that had nothing to match."""
    matched = [code for code in codes if code is not None]
    return EXIT_REFUSED if must_match and not matched else worst(matched)
