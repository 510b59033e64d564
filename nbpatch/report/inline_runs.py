"""The results of commands that run a notebook, for a notebook's output area."""

from __future__ import annotations

import importlib.util
import uuid
from collections.abc import Iterator, Sequence

from nbpatch.diagnose.results import Diagnosis
from nbpatch.report import diagnosis_text, tuning_text, validation_text
from nbpatch.validate.results import Validation
from nbpatch.validate.trial_results import Tuning


def articles(results: Sequence[object]) -> Iterator[str]:
    """The body of the `--report` page. Its plots need matplotlib, so without it there is none."""
    if importlib.util.find_spec("matplotlib") is None:
        return
    from nbpatch.report import diagnosis_html, html, tuning_html

    for result in results:
        # All of a notebook's outputs are in one page, where the plots' ids must not clash.
        anchor = f"nbpatch-{uuid.uuid4().hex[:8]}"
        match result:
            case Validation():
                yield html.article(result, anchor)
            case Tuning():
                yield tuning_html.article(result, anchor)
            case Diagnosis():
                yield diagnosis_html.article(result, anchor)


def text_of(result: object) -> str:
    match result:
        case Validation():
            return "\n".join(validation_text.file_lines(result))
        case Tuning():
            return tuning_text.render([result], diff=True)
        case Diagnosis():
            return diagnosis_text.render([result])
    return repr(result)
