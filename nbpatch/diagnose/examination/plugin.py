"""The examination as a plug-in of a trial."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .evidence import Evidence
from .session import Examination


def install(session: Any, passive: bool = True) -> Callable[[], Evidence]:
    examination = Examination(session.code, passive)
    examination.install()
    return examination.evidence
