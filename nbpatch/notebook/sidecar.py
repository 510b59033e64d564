"""Import a slow library on another core, while this process gets on with its work."""

from __future__ import annotations

import importlib
import os
import pickle
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO, Generic, TypeVar

from nbpatch.notebook.spare_core import forked, has_spare_core

Question = TypeVar("Question")
Answer = TypeVar("Answer")


class Sidecar(Generic[Question, Answer]):
    """A pure function that needs a `library`. While it is `started`, a forked process answers.

    With `niceness`, that process lets others go first, since it is not asked until late.
    """

    def __init__(
        self, function: Callable[[Question], Answer], library: str, niceness: int = 0
    ) -> None:
        self._function, self._library, self._niceness = function, library, niceness
        self._pipes: tuple[BinaryIO, BinaryIO] | None = None
        self._owner = 0  # the one process that may use the pipes: its forks have them too

    def __call__(self, question: Question) -> Answer:
        pipes, self._pipes = self._pipes, None
        # Whatever went wrong over there is met again here, and then reported.
        with suppress(OSError, EOFError, pickle.PickleError):
            if pipes and os.getpid() == self._owner:
                pickle.dump(question, pipes[0])
                pipes[0].flush()
                answer: Answer = pickle.load(pipes[1])
                self._pipes = pipes
                return answer
        return self._function(question)

    @contextmanager
    def started(self) -> Iterator[None]:
        if not has_spare_core() or self._library in sys.modules:
            yield
            return
        (asked, ask), (hear, tell) = os.pipe(), os.pipe()
        pipes = os.fdopen(ask, "wb"), os.fdopen(hear, "rb")
        try:
            with forked(lambda: self._serve(asked, tell, [0, 1, 2, ask, hear])):
                os.close(asked)
                os.close(tell)
                self._pipes, self._owner = pipes, os.getpid()
                yield
        finally:
            self._pipes = None
            with suppress(OSError), pipes[1]:
                pipes[0].close()

    def _serve(self, asked: int, tell: int, others: list[int]) -> None:
        """With the parent's ends closed, its death ends the wait for a question."""
        for descriptor in {*others} - {asked, tell}:
            os.close(descriptor)
        os.nice(self._niceness)
        importlib.import_module(self._library)
        with os.fdopen(asked, "rb") as questions, os.fdopen(tell, "wb") as answers:
            while True:
                pickle.dump(self._function(pickle.load(questions)), answers)
                answers.flush()
