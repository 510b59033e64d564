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
from typing import BinaryIO, Generic, NoReturn, TypeVar

Question = TypeVar("Question")
Answer = TypeVar("Answer")


class Sidecar(Generic[Question, Answer]):
    """A pure function that needs a `library`. While it is `started`, a forked process answers."""

    def __init__(self, function: Callable[[Question], Answer], library: str) -> None:
        self._function, self._library = function, library
        self._pipes: tuple[BinaryIO, BinaryIO] | None = None

    def __call__(self, question: Question) -> Answer:
        pipes, self._pipes = self._pipes, None
        # Whatever went wrong over there is met again here, and then reported.
        with suppress(OSError, EOFError, pickle.PickleError):
            if pipes:
                with pipes[0]:
                    pickle.dump(question, pipes[0])
                answer: Answer = pickle.load(pipes[1])
                return answer
        return self._function(question)

    @contextmanager
    def started(self) -> Iterator[None]:
        """For one question. Does nothing where a fork would be unsafe, or no quicker."""
        has_core = sys.platform == "linux" and len(os.sched_getaffinity(0)) > 1
        if not has_core or threading.active_count() > 1 or self._library in sys.modules:
            yield
            return
        (asked, ask), (hear, tell) = os.pipe(), os.pipe()
        child = None
        with suppress(OSError):
            child = os.fork()
        if child == 0:
            self._serve(asked, tell, [0, 1, 2, ask, hear])
        os.close(asked)
        os.close(tell)
        with os.fdopen(ask, "wb") as questions, os.fdopen(hear, "rb") as answers:
            self._pipes = questions, answers
            try:
                yield
            finally:
                self._pipes = None
                with suppress(OSError):
                    if child:
                        os.kill(child, signal.SIGKILL)
                        os.waitpid(child, 0)

    def _serve(self, asked: int, tell: int, others: list[int]) -> NoReturn:
        """With the parent's ends closed, its death ends the wait for a question."""
        try:
            for descriptor in {*others} - {asked, tell}:
                os.close(descriptor)
            importlib.import_module(self._library)
            with os.fdopen(asked, "rb") as questions, os.fdopen(tell, "wb") as answers:
                pickle.dump(self._function(pickle.load(questions)), answers)
        finally:
            os._exit(0)
