import pytest

from nbpatch.edit.edits import Replace, Surround
from nbpatch.model.errors import Refusal
from tests.edit.snippets import edited


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        ("LR    = 1e-3   # peak", "1e-3", "0.00025", "LR    = 0.00025   # peak"),
        ('LR = 0.1 #@param {type:"number"}', "0.1", "3e-4", 'LR = 3e-4 #@param {type:"number"}'),
        ('名 = "🚀"; lr = 0.1', "0.1", "2_000", '名 = "🚀"; lr = 2_000'),
        ("x = a * b", "a", "c + d", "x = (c + d) * b"),
        ("x = a + b", "a", "c * d", "x = c * d + b"),
        ("x = a - b", "b", "c - d", "x = a - (c - d)"),
        ("x = (a) * b", "a", "c + d", "x = (c + d) * b"),
        ("x = a ** 2", "a", "-1", "x = (-1) ** 2"),
        ("x = a.real", "a", "1", "x = (1).real"),
        ("f(betas=b)", "b", "0.9, 0.95", "f(betas=(0.9, 0.95))"),
        ("x = b", "b", "0.9, 0.95", "x = 0.9, 0.95"),
        ("f(a, b)", "a", "p if q else r", "f(p if q else r, b)"),
        ("sum(i for i in x)", "(i for i in x)", "values", "sum(values)"),
        ("if a:\n  pass\nelif b:\n  pass", "b", "c < d", "if a:\n  pass\nelif c < d:\n  pass"),
        ("x = not'a'", "'a'", "b", "x = not(b)"),
        ("x = 'a'; y = b", "b", '"cosine"', "x = 'a'; y = 'cosine'"),
        ("x = 'a'; y = b", "b", '"it\'s"', "x = 'a'; y = \"it's\""),
        ("x = 'a'; y = b", "b", 'f"{a}!"', "x = 'a'; y = f'{a}!'"),
        ("'a', 'b', f(\"c\")", "f(", 'g("c", "d")', "'a', 'b', g(\"c\", 'd')"),
        ('print(f"{a} {lr:.1e}")', "lr", 'cfg["lr"]', "print(f\"{a} {cfg['lr']:.1e}\")"),
        ("if a:\n\tx = b", "b", "f(\n    1,\n)", "if a:\n\tx = f(\n\t\t1,\n\t)"),
        ("x = b", "b", "c +\nd", "x = (c +\nd)"),
        ("%time o = f(lr=1)", "1", "a + b", "%time o = f(lr=a + b)"),
        ("o = %time f(1)", "1", "2", "o = %time f(2)"),
        ("  !ls\n  x = 1", "1", "2", "  !ls\n  x = 2"),
        ("%%writefile t.py\nx = 1\n", "1", "2", "%%writefile t.py\nx = 2\n"),
        ("try:\n  x = 1\nexcept E :\n\f  f(3)", "3", "2", "try:\n  x = 1\nexcept E :\n\f  f(2)"),
        ("@d(1)\ndef f(a=2): ...", "1", "a or b", "@d(a or b)\ndef f(a=2): ..."),
        ("(x): int = 1", "1", "2", "(x): int = 2"),
    ],
)
def test_becomes(before, old, new, after):
    assert edited(before, (Replace, old, new)) == after


@pytest.mark.parametrize(
    "code",
    ["", "1 +", "a) + (b", "x = 1", "1 # why", "+".join("1" * 20_000)],
    ids=lambda code: code[:10],
)
def test_refuses_what_is_no_expression(code):
    with pytest.raises(Refusal, match="new code"):
        edited("x = 1", (Replace, "1", code))


@pytest.mark.parametrize(
    ("before", "old", "around", "after"),
    [
        ("f(a + b)", "a + b", ("", ".log()"), "f((a + b).log())"),
        ("y = g('a',  # why\n      b)", "g(", ("", ".log()"), "y = g('a',  # why\n      b).log()"),
        ("y = a * b", "a", ("1 - ", ""), "y = (1 - a) * b"),
        ("y = a, b", "a, b", ("f(", ', k="s")'), 'y = f((a, b), k="s")'),
    ],
)
def test_surround(before, old, around, after):
    assert edited(before, (Surround, old, *around)) == after


def test_surrounds_nest():
    edits = [(Surround, "a + b", "f(", ")"), (Surround, "a", "-", ""), (Replace, "b", "c")]
    assert edited("y = a + b", *edits) == "y = f(-a + c)"


def test_an_edit_within_a_statement_too_large_for_libcst():
    text = "x = f(lr={}, text=" + '"a" ' * 5000 + ")"
    assert edited(text.format(1), (Replace, "1", "2")) == text.format(2)


def test_a_comment_within_what_is_replaced_goes_above_the_statement():
    before = "if a:\n  x = f(1,  # why\n    2)"
    assert edited(before, (Replace, "f(", "3")) == "if a:\n  # why\n  x = 3"


def test_refuses_a_result_that_does_not_parse():
    with pytest.raises(Refusal, match="cell 1, line 1: with this edit"):
        edited("x = 1", (Replace, "x", "f()"))
