"""The results of commands that run a notebook, for a notebook's output area."""

from __future__ import annotations

import importlib.util
import uuid
from collections.abc import Iterator, Sequence

from nbpatch.report import validation_text
from nbpatch.validate.results import Validation


def articles(results: Sequence[object]) -> Iterator[str]:
    """The body of the `--report` page. Its plots need matplotlib, so without it there is none."""
    if importlib.util.find_spec("matplotlib") is None:
        return
    from nbpatch.report import html

    for result in results:
        # All of a notebook's outputs are in one page, where the plots' ids must not clash.
        anchor = f"nbpatch-{uuid.uuid4().hex[:8]}"
        if isinstance(result, Validation):
            yield f"<article>{''.join(html._article(result, anchor))}</article>"


def text_of(result: object) -> str:
    assert isinstance(result, Validation)
    return "\n".join(validation_text.file_lines(result))
