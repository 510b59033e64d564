import pytest

from nbpatch.edit.apply import apply_edits
from nbpatch.edit.edits import (
    AddArgument,
    Insert,
    RemoveArgument,
    Replace,
    ReplaceStatements,
    ReplaceWord,
    Span,
    Wrap,
)
from nbpatch.model.errors import Refusal
from nbpatch.notebook.files import document_from_sources
from tests.edit.snippets import edited, span_of


def test_equal_edits_count_once():
    assert edited("a()", *[(Insert, "a()", "after", "b()")] * 2) == "a()\nb()"


@pytest.mark.parametrize(
    "edits",
    [
        [(Replace, "1", "2"), (Replace, "1", "3")],
        [(Replace, "f(", "g()"), (AddArgument, "f(", "y", "2")],
        [(RemoveArgument, "1"), (Replace, "1", "2")],
        [(ReplaceStatements, "if"), (Replace, "1", "2")],
        [(ReplaceStatements, "if"), (Insert, "f(", "before", "g()")],
        [(ReplaceStatements, "if"), (Insert, "f(", "after", "g()")],
        [(ReplaceStatements, "f("), (Wrap, "f(", "with w:")],
    ],
)
def test_refuses_edits_that_overlap(edits):
    with pytest.raises(Refusal, match="overlap"):
        edited("b()\nif a:\n    f(x=1)", *edits)


@pytest.mark.parametrize(
    "edit",
    [
        (Replace, "1", "2"),
        (AddArgument, "f(", "y", "2"),
        (Insert, "f(", "before", "g()"),
        (Wrap, "if", "with w:"),
    ],
)
def test_refuses_an_ignored_line(edit):
    with pytest.raises(Refusal, match="cell 1, line 2: the line is marked"):
        edited("if a:\n    f(x=1)  # nbpatch: ignore", edit)


def test_an_ignored_definition_may_get_a_neighbour():
    source = "LR = 1  # nbpatch: ignore"
    assert edited(source, (Insert, "LR = 1", "after", "STEPS = 2")) == source + "\nSTEPS = 2"


def test_replace_word():
    document = document_from_sources(["!python é.py --lr 0.1"])
    edit = ReplaceWord(Span(1, 1, 19, 1, 22), "3e-4")
    assert apply_edits(document, [edit]).cell(1).source == "!python é.py --lr 3e-4"


def test_a_cell_with_no_style_of_its_own_takes_the_notebooks():
    document = document_from_sources(["if a:\n  b('c')", "d()"])
    edit = Insert(span_of("d()", "d()", cell=2), "after", 'if e:\n    f("g")')
    assert apply_edits(document, [edit]).cell(2).source == "d()\nif e:\n  f('g')"
