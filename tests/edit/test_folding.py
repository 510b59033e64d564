"""New code keeps to the cell's line length, and old code is never laid out anew."""

import ast

import pytest

from nbpatch.edit.edits import AddArgument, Insert, Replace
from tests.edit.snippets import edited

A, B, C = "a" * 32, "b" * 32, "c" * 32
LONG = [
    f"f({A}, {B}, k={C})",
    f"f({A}, g({A}, {B}, {C}), **{C})",
    f"f({A}, {B}, {C}).item()",
    f"{A} * ({B} + {C}) // {A} - {B}",
    f"{A} if {B} else {C}",
    f"{A} and {B} and {C}",
    f"[{A} for {B} in {C}]",
    f"sum({A} for {B} in {C})",
    f"{{{A}: {B}, {C}: [{A}, {B}, {C}]}}",
    f"f(lambda s: {A} + {B} + {C})",
]


@pytest.mark.parametrize("code", LONG, ids=range(len(LONG)))
def test_a_long_expression_is_folded_and_means_the_same(code):
    before = "if q:\n    x = 1\n    g(\n        y,\n    )"
    after = edited(
        before,
        (Replace, "1", code),
        (Insert, "x = 1", "after", f"if r:\n    z = {code}"),
        (AddArgument, "g(", "k", code),
    )
    plain = f"if q:\n x = {code}\n if r: z = {code}\n g(y, k={code})"
    assert ast.dump(ast.parse(after)) == ast.dump(ast.parse(plain))
    assert max(map(len, after.split("\n"))) <= 88, after


def test_a_cell_with_long_lines_takes_long_lines():
    before = f"x = 1\ny = {A} + {B} + {C} + 1"
    assert edited(before, (Replace, "1", LONG[4])) == before.replace("1", LONG[4], 1)


def test_an_argument_that_does_not_fit_starts_a_line():
    after = edited(f"x = f({A}, {B})", (AddArgument, "f(", "k", C), (AddArgument, "f(", "m", "1"))
    assert after == f"x = f({A}, {B},\n      k={C},\n      m=1)"


def test_a_longer_number_folds_nothing():
    before = f"x = f({A}, {B}, rate=1, k=12345)"
    assert edited(before, (Replace, "1", "0.000777")) == before.replace("=1,", "=0.000777,")


def test_a_new_comment_that_does_not_fit_goes_above_its_line():
    after = edited("x()", (Insert, "x()", "after", f"{A} = {B}  # {C}"))
    assert after == f"x()\n# {C}\n{A} = {B}"
