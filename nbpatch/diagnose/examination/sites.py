"""Which expression of the user's is running. It is noted cheaply, and spelt out only if needed."""

from __future__ import annotations

import sys
from itertools import islice
from types import CodeType, FrameType
from typing import Any, Protocol

Instruction = tuple[CodeType, int]
_INSTRUCTION_BYTES = 2


class Code(Protocol):
    """The probe's knowledge of the user's code."""

    def owns(self, filename: str) -> bool: ...

    def place(self, filename: str, line: int) -> dict[str, Any]: ...


class Sites:
    def __init__(self, code: Code) -> None:
        self._code = code

    def here(self) -> Instruction | None:
        """The innermost instruction of the user's."""
        frame: FrameType | None = sys._getframe(1)
        while frame is not None:
            if self._code.owns(frame.f_code.co_filename):
                return frame.f_code, frame.f_lasti
            frame = frame.f_back
        return None

    def stack(self, building: object = None) -> tuple[Instruction, ...]:
        """The user's instructions, outermost first, but for those in the `building` constructor."""
        found = []
        frame: FrameType | None = sys._getframe(1)
        while frame is not None:
            code = frame.f_code
            if self._code.owns(code.co_filename) and not (
                building is not None
                and code.co_name == "__init__"
                and frame.f_locals.get("self") is building
            ):
                found.append((code, frame.f_lasti))
            frame = frame.f_back
        return tuple(reversed(found))

    def spell(self, instruction: Instruction | None) -> str | None:
        if instruction is None:
            return None
        code, offset = instruction
        positions = islice(code.co_positions(), offset // _INSTRUCTION_BYTES, None)
        line, end_line, column, end_column = next(positions)
        if not line or not end_line:
            return None
        place = self._code.place(code.co_filename, line)
        first, last = place["line"], place["line"] + end_line - line
        where = place.get("module") or place["cell"]
        return f"{where}:{first}:{column or 0}-{last}:{end_column or 0}"
