"""Turn IPython's syntax into Python, line for line, by IPython's own rules."""

from __future__ import annotations

import ast
import re
import shlex
from bisect import bisect_right
from dataclasses import dataclass, field

from nbpatch.model.frozen import frozen
from nbpatch.notebook.lexer import Token, tokens
from nbpatch.notebook.syntax import try_parse
from nbpatch.notebook.text import Splice, byte_length, line_starts, splice

# Cell magics that run their body as Python in the notebook's own kernel.
_PYTHON_CELL_MAGIC = re.compile(
    "capture|debug|memit|mprun|nbpatch|notify|prun|pyinstrument|snakeviz|time|timeit|wandb"
)
_FILE_MAGICS = frozenset({"writefile", "file"})

# IPython takes these without their "%", in a cell of one line.
_AUTOMAGIC = re.compile(
    r"""(?:[ \t]*(?:\#.*)?\n)*+[ \t]*(?P<command>(?:
        alias|autoreload|autosave|cat|cd|clear|conda|config|cp|env|hist|history|less|ll|load
        |load_ext|ls|lsmagic|mamba|man|matplotlib|micromamba|mkdir|more|mv|nbpatch|pdb|pinfo|pip
        |popd|precision|prun|pushd|pwd|pycat|pylab|reload_ext|reset|rm|rmdir|run|set_env|store|sx
        |system|tensorboard|time|timeit|uv|who|whos|xmode
    )[ \t]+[^\s=,(].*)(?:\n[ \t]*(?:\#.*)?)*+\Z""",
    re.VERBOSE,
)
# Colab lets comments, such as its "#@title", stand above a cell magic.
_CELL_MAGIC = re.compile(
    r"(?:[ \t]*(?:#.*)?\n)*+[ \t]*(?P<header>%%(?P<name>\w++)(?!\?)[ \t]*(?P<text>.*))\n?"
)
_INDENT = re.compile(r"[ \t\f]*")
_PROMPT = re.compile(r"[ \t]*(?:>>>|\.\.\.:?|In \[\d+\]:)(?: |$)", re.MULTILINE)
_FIRST_PROMPT = re.compile(r"\s*(?:>>>|In \[\d+\]:) ")
_COMMAND = re.compile(r"(?:.*\\\n)*+.*")
_COMMAND_HEAD = re.compile(r"(?:(?P<sign>!!?|\?\??|[,;/])|%?(?P<name>[^\s\\]*))[ \t]*")
_ASSIGNED_COMMAND = re.compile(r"[ \t]*(?=!|%[^\W\d])")
# A line magic that runs its statement once, up to that statement.
STATEMENT_MAGIC = re.compile(
    r"""%?(?: time (?:[ \t]+--no-raise-error)?
            | prun (?:[ \t]+(?:-[rq]+|-[lsTD][ \t]*\S+))*
            | memit (?:[ \t]+(?:-[coq]+|-[it][ \t]*\S+))*
    )[ \t]+""",
    re.VERBOSE,
)
_HELP_TARGET = re.compile(r"[\w*\]]\?\??")


@frozen
class Magic:
    """A magic, shell ("!") or help ("?") command. Columns count UTF-8 bytes.

    `line` and `column` are those of its first character. `text` is what follows the name, just as
    it is written; for a cell magic whose body is not Python, it is the body.
    """

    line: int
    column: int
    name: str
    text: str
    text_line: int = 0
    text_column: int = 0


@dataclass
class Masking:
    """A cell's source, and the splices that make Python of it without moving a line."""

    source: str
    splices: list[Splice] = field(default_factory=list)
    magics: list[Magic] = field(default_factory=list)
    written_file: str | None = None
    appends: bool = False

    @property
    def python(self) -> str:
        return splice(self.source, self.splices)


def mask(source: str) -> Masking:
    return _Masker(source).run()


class _Masker:
    def __init__(self, source: str) -> None:
        self.source = source
        self.masking = Masking(source)
        self.starts = line_starts(source + "\n")
        self.margins: list[Splice] = []

    def run(self) -> Masking:
        position = self._cell_magics()
        automagic = _AUTOMAGIC.match(self.source, position)
        if automagic:
            self.margins.append(self._indent_before(automagic.start("command")))
            self._command(automagic.start("command"), "pass")
        else:
            prompted = bool(_FIRST_PROMPT.match(self.source, position))
            while position < len(self.source):
                position = self._logical_line(position, prompted)
        self._remove_margin()
        self.masking.splices.sort()
        return self.masking

    def _cell_magics(self) -> int:
        """Mask the cell magics, which can be stacked. Returns where the Python begins."""
        position = 0
        while match := _CELL_MAGIC.match(self.source, position):
            name, start, position = match["name"], match.start("header"), match.end()
            holds_python = bool(_PYTHON_CELL_MAGIC.fullmatch(name))
            if name in _FILE_MAGICS:
                holds_python = self._note_file(match["text"]).endswith(".py")
            if holds_python:
                self._note(start, name, match.start("text"), match.end("text"))
            else:
                self._note(start, name, position, len(self.source))
                position = len(self.source)
            self._replace(self._indent_before(start).start, position, "")
            if name in _FILE_MAGICS:
                break
        return position

    def _note_file(self, arguments: str) -> str:
        try:
            words = shlex.split(arguments, posix=False)
        except ValueError:
            words = arguments.split()
        self.masking.appends = any(word in ("-a", "--append") for word in words)
        path = next((word.strip("\"'") for word in words if not word.startswith("-")), "")
        self.masking.written_file = path
        return path

    def _logical_line(self, position: int, prompted: bool) -> int:
        """Mask the logical line at `position`. Returns where the next one begins."""
        if prompted:
            position = self._skip_prompt(position)
        start = _end_of(_INDENT, self.source, position)
        first = self.source[start : start + 1]
        if first not in ("", "\n", "#"):
            self.margins.append(Splice(position, start, ""))
        if first and first in "!%?,;/":
            return self._command(start, "pass")

        assigned, previous = False, None
        for token in tokens(self.source, start):
            if token.kind == "newline" and not token.depth:
                break
            if token.kind == "newline" and prompted:
                self._skip_prompt(token.end)
            if token.text == "=" and not token.depth and not assigned:
                assigned = True
                if command := _ASSIGNED_COMMAND.match(self.source, token.end):
                    return self._command(command.end(), "...")
            previous = token
        else:
            token = Token("newline", "", len(self.source), len(self.source), 0)
        if previous and previous.text == "?" and self._ends_in_help(start, previous.end):
            self._note(start, "?", start, previous.end)
            self._replace(start, previous.end, "pass")
        return token.end

    def _ends_in_help(self, start: int, end: int) -> bool:
        return any(
            _HELP_TARGET.fullmatch(self.source, max(at, start), end) for at in (end - 2, end - 3)
        )

    def _skip_prompt(self, position: int) -> int:
        prompt = _PROMPT.match(self.source, position)
        if not prompt:
            return position
        self._replace(position, prompt.end(), "")
        return prompt.end()

    def _command(self, start: int, placeholder: str) -> int:
        end = _end_of(_COMMAND, self.source, start)
        head = _COMMAND_HEAD.match(self.source, start, end)
        assert head
        self._note(start, head["sign"][0] if head["sign"] else head["name"], head.end(), end)
        timed = STATEMENT_MAGIC.match(self.source, start, end)
        if timed and _is_python(self.source[timed.end() : end], placeholder == "..."):
            self._replace(start, timed.end(), "")
        else:
            self._replace(start, end, placeholder)
        return end + 1

    def _remove_margin(self) -> None:
        """IPython accepts an indented cell; older versions, even an indented first line."""
        margin = self.source[self.margins[0].start : self.margins[0].end] if self.margins else ""
        if margin:
            indented = (at for at, _, _ in self.margins if self.source.startswith(margin, at))
            self.masking.splices += [Splice(at, at + len(margin), "") for at in indented]

    def _indent_before(self, start: int) -> Splice:
        return Splice(self.source.rfind("\n", 0, start) + 1, start, "")

    def _replace(self, start: int, end: int, placeholder: str) -> None:
        line_ends = "\n" * self.source.count("\n", start, end)
        self.masking.splices.append(Splice(start, end, placeholder + line_ends))

    def _note(self, start: int, name: str, text_start: int, end: int) -> None:
        text = self.source[text_start:end]
        self.masking.magics.append(Magic(*self._place(start), name, text, *self._place(text_start)))

    def _place(self, offset: int) -> tuple[int, int]:
        line = bisect_right(self.starts, offset)
        return line, byte_length(self.source[self.starts[line - 1] : offset])


def _end_of(pattern: re.Pattern[str], source: str, position: int) -> int:
    match = pattern.match(source, position)
    return match.end() if match else position


def _is_python(code: str, expression: bool) -> bool:
    """Not what starts with "-", which is an option that `STATEMENT_MAGIC` does not know."""
    is_code = code[:1] not in ("", "#", "-")
    return is_code and isinstance(try_parse(code, "eval" if expression else "exec"), ast.AST)
