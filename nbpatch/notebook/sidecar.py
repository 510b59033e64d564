"""Import a slow library on another core, while this process gets on with its work."""

from __future__ import annotations

import importlib
import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO, Generic, TypeVar

Question = TypeVar("Question")
Answer = TypeVar("Answer")


def has_spare_core() -> bool:
    """False where a fork would be unsafe, or no quicker."""
    has_cores = sys.platform == "linux" and len(os.sched_getaffinity(0)) > 1
    return has_cores and threading.active_count() == 1


@contextmanager
def forked(action: Callable[[], None]) -> Iterator[None]:
    """Runs `action` in a process that ends with the block; or not at all, if none starts."""
    child = None
    with suppress(OSError):
        child = os.fork()
    if child == 0:
        try:
            action()
        finally:
            os._exit(0)
    try:
        yield
    finally:
        with suppress(OSError):
            if child:
                os.kill(child, signal.SIGKILL)
                os.waitpid(child, 0)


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
        with forked(lambda: self._serve(asked, tell, [0, 1, 2, ask, hear])):
            os.close(asked)
            os.close(tell)
            pipes = self._pipes = os.fdopen(ask, "wb"), os.fdopen(hear, "rb")
            self._owner = os.getpid()
            try:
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
