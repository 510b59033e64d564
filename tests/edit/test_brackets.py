import pytest

from nbpatch.edit.edits import AddArgument, AddEntry, AddItem, AddParameter, RemoveArgument, Replace
from nbpatch.model.errors import Refusal
from tests.edit.snippets import edited


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("f()", "f(lr=1)"),
        ("f(a)", "f(a, lr=1)"),
        ("f(a,)", "f(a, lr=1,)"),
        ("f((a))", "f((a), lr=1)"),
        ("f(a,b)", "f(a,b,lr=1)"),
        ("f(a, b = 2)", "f(a, b = 2, lr = 1)"),
        ("f(a, **rest)", "f(a, lr=1, **rest)"),
        ("f(*a)", "f(*a, lr=1)"),
        ("f(p for _, p in x)", "f((p for _, p in x), lr=1)"),
        ("f((p for p in x))", "f((p for p in x), lr=1)"),
        ("f(\n  lambda a, b: a\n)", "f(\n  lambda a, b: a,\n  lr=1\n)"),
        ("f(\n    a,\n    b,\n)", "f(\n    a,\n    b,\n    lr=1,\n)"),
        ("f(\n    a,\n    b  # why)\n)", "f(\n    a,\n    b,  # why)\n    lr=1\n)"),
        ("f(\n\ta,  # why\n\t# b,\n)", "f(\n\ta,  # why\n\tlr=1,\n\t# b,\n)"),
        ("f(\n    a, b\n)", "f(\n    a, b, lr=1\n)"),
        ("f(a,\n  b)", "f(a,\n  b,\n  lr=1)"),
        ("f(\n  a,\n  **k,\n)", "f(\n  a,\n  lr=1,\n  **k,\n)"),
        ("f([\n  a,\n])", "f([\n  a,\n], lr=1)"),
        ("f(1)(')')", "f(1)(')', lr=1)"),
        ("f(a,\n  b=2)  # why", "f(a,\n  lr=1,\n  b=2)  # why"),
        ("%time f(a)", "%time f(a, lr=1)"),
    ],
)
def test_add_argument(before, after):
    assert edited(before, (AddArgument, "f(", "lr", "1")) == after


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("f(x=9)", "f()"),
        ("f(x=(9),)", "f()"),
        ("f(a, x=9)", "f(a)"),
        ("f(a, x=9, b=2)", "f(a, b=2)"),
        ("f(\n  a,  # kept\n  x=9,  # too\n  b=2,\n)", "f(\n  a,  # kept\n  # too\n  b=2,\n)"),
        ("f(x=g(9,  # kept\n  1))", "f(x=g(  # kept\n  1))"),
        ("f(9, a)", "f(a)"),
        ("[\n  a,\n  9,\n]", "[\n  a,\n]"),
        ("(a, 9)", "(a,)"),
        ("[9]", "[]"),
        ("f(\n  a,\n  x=9\n)", "f(\n  a\n)"),
        ("f(a,\n  x=9)", "f(a)"),
        ("f(a, x=9,\n  b=2)", "f(a,\n  b=2)"),
        ("f(x=9,\n  b=2)", "f(b=2)"),
        ("f(a,  # kept\n  x=9)", "f(a  # kept\n  )"),
        ("{'a': 1, 'x': 9}", "{'a': 1}"),
        ("{('x'): 9, **b}", "{**b}"),
    ],
)
def test_remove_argument(before, after):
    assert edited(before, (RemoveArgument, "9")) == after


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("{}", '{"lr": 1}'),
        ("{'a': 2}", "{'a': 2, 'lr': 1}"),
        ('{"lr": 2, **b}', '{"lr": 2, **b, "lr": 1}'),
        ('{\n  "a": 2,\n}', '{\n  "a": 2,\n  "lr": 1,\n}'),
    ],
)
def test_add_entry(before, after):
    assert edited(before, (AddEntry, "{", "lr", "1")) == after


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("def f(): ...", "def f(s=None): ..."),
        ("def f(a, /) -> (int): ...", "def f(a, /, s=None) -> (int): ..."),
        ("def f(*a, b: dict[a, b] = 1): ...", "def f(*a, b: dict[a, b] = 1, s=None): ..."),
        ("@d(1)\ndef f(a, **k): ...", "@d(1)\ndef f(a, s=None, **k): ..."),
        (
            "def f(\n    a,\n):\n    def g(): ...",
            "def f(\n    a,\n    s=None,\n):\n    def g(): ...",
        ),
        ("def f(a):\n  # why\n  b", "def f(a, s=None):\n  # why\n  b"),
        ("def f[T: (a, b)](a): ...", "def f[T: (a, b)](a, s=None): ..."),
    ],
)
def test_add_parameter(before, after):
    assert edited(before, (AddParameter, "def f", "s")) == after


@pytest.mark.parametrize(
    ("before", "side", "after"),
    [
        ("f(9, k=1)", "after", "f(9, n(), k=1)"),
        ("[9, a]", "before", "[n(), 9, a]"),
        ("x = 9, a", "after", "x = 9, n(), a"),
        ("f(\n  9,  # why\n  a,\n)", "after", "f(\n  9,  # why\n  n(),\n  a,\n)"),
        ("[\n  9,\n  a\n]", "before", "[\n  n(),\n  9,\n  a\n]"),
    ],
)
def test_add_item(before, side, after):
    assert edited(before, (AddItem, "9", side, "n()")) == after


def test_many_edits_in_one_call():
    after = edited(
        "f(\n    a=1,\n    b=g(2),\n    c=3,\n    d=4\n)",
        (RemoveArgument, "4"),
        (AddArgument, "f(", "x", "5"),
        (Replace, "1", "10"),
        (AddArgument, "g(", "y", '"s"'),
        (RemoveArgument, "3"),
        (AddArgument, "f(", "z", "6, 7"),
    )
    assert after == 'f(\n    a=10,\n    b=g(2, y="s"),\n    x=5,\n    z=(6, 7)\n)'


def test_refuses_to_give_an_argument_twice():
    with pytest.raises(Refusal, match="`lr` is given here already"):
        edited("f(a)", (AddArgument, "f(", "lr", "1"), (AddArgument, "f(", "lr", "2"))
