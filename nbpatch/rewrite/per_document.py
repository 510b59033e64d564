"""A cache for what is worked out from a whole document."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from typing import TypeVar

from nbpatch.notebook.document import Document

Result = TypeVar("Result")


def per_document(build: Callable[[Document], Result]) -> Callable[[Document], Result]:
    """Keeps the results for a document and its trial copy. `lru_cache` would hash every cell."""
    recent: deque[tuple[Document, Result]] = deque(maxlen=2)

    def cached(document: Document) -> Result:
        for known, result in tuple(recent):
            if known is document:
                return result
        result = build(document)
        recent.append((document, result))
        return result

    return cached
