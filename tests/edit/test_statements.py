import pytest

from nbpatch.edit.edits import Insert, Move, Replace, ReplaceStatements, Wrap
from nbpatch.model.errors import Refusal
from tests.edit.snippets import edited, span_of

BLOCK = 'if q:\n    n("s")'


@pytest.mark.parametrize(
    ("before", "side", "code", "after"),
    [
        ("x()", "before", "n()", "n()\nx()"),
        ("x()  # why", "after", "n()", "x()  # why\nn()"),
        ("x();\n", "after", "n()\n", "x();\nn()\n"),
        ("a()\n# why\nx()", "before", "n()", "a()\nn()\n# why\nx()"),
        ("a()  # C:\\\nx()", "before", "n()", "a()  # C:\\\nn()\nx()"),
        ('a = """\n# b"""\nx()', "before", "n()", 'a = """\n# b"""\nn()\nx()'),
        ("#@title Run\n# why\nx()", "before", "n()", "#@title Run\nn()\n# why\nx()"),
        ("# %%\n# %%time\nx()", "before", "n()", "# %%\n# %%time\nn()\nx()"),
        ("%%time\nx()", "before", "n()", "%%time\nn()\nx()"),
        (
            "try: a()\nexcept E :\n  x()\n\f",
            "after",
            "n()",
            "try: a()\nexcept E :\n  x()\n  n()\n\f",
        ),
        ("x()  # a\n     # b\nc()", "after", "n()", "x()  # a\n     # b\nn()\nc()"),
        ("%time x()", "before", "n()", "n()\n%time x()"),
        ("if a:\n  %time x()", "after", "n()", "if a:\n  %time x()\n  n()"),
        ("if a:\n\tx('')", "after", BLOCK, "if a:\n\tx('')\n\tif q:\n\t\tn('s')"),
        ("if a:\n  x()", "before", BLOCK, 'if a:\n  if q:\n    n("s")\n  x()'),
        ("  a()\n  x()", "before", BLOCK, '  a()\n  if q:\n      n("s")\n  x()'),
        ("if a: x()  # why", "before", "n()", "if a:\n    n()\n    x()  # why"),
        ("if a: b()\nelse: x()", "after", "n()", "if a: b()\nelse:\n    x()\n    n()"),
        ("if (a and\n      b): x()", "after", "n()", "if (a and\n      b):\n    x()\n    n()"),
        ("a(); x(); b()", "before", "n()", "a()\nn()\nx(); b()"),
        ("a(); x(); b()", "after", "n()", "a(); x()\nn()\nb()"),
        ("for i in a: b(); x()", "before", "n()", "for i in a:\n    b()\n    n()\n    x()"),
        ("a()\nx()", "before", "\n# why\nn()\n\n", "a()\n\n# why\nn()\n\nx()"),
        ("a()\n\nx()", "before", "\nn()\n", "a()\n\nn()\nx()"),
        ("if a:\n    x()", "before", "\nn()\n\n", "if a:\n    n()\n\n    x()"),
        ("if a:\n    x()\nb()", "after", "\nn()\n\n", "if a:\n    x()\n\n    n()\nb()"),
        ("if a:\n    x()", "after", "n()\n\n# end", "if a:\n    x()\n    n()\n\n    # end"),
        ("if a:\n    x()", "after", 's = """\nb"""', 'if a:\n    x()\n    s = """\nb"""'),
    ],
)
def test_insert(before, side, code, after):
    anchor = "x('')" if "x('')" in before else "x()"
    assert edited(before, (Insert, anchor, side, code)) == after


@pytest.mark.parametrize(
    ("before", "anchor", "side", "after"),
    [
        ("# why\n@d\ndef f(): ...", "def", "before", "n()\n# why\n@d\ndef f(): ..."),
        ("if a:\n  b()\n  # end\n# next", "if", "after", "if a:\n  b()\n  # end\nn()\n# next"),
        ("!a \\\n  b\nc()", "!a", "after", "!a \\\n  b\nn()\nc()"),
        ('def f():\n  "Doc."', '"Doc', "before", 'def f():\n  "Doc."\n  n()'),
        (
            "if a:\n  b()\nelif c:\n  d()\nelse:\n  e()",
            "elif",
            "before",
            "if a:\n  b()\nelse:\n  n()\n  if c:\n    d()\n  else:\n    e()",
        ),
    ],
)
def test_insert_beside_other_statements(before, anchor, side, after):
    assert edited(before, (Insert, anchor, side, "n()")) == after


def test_inserts_at_one_place_keep_their_order():
    after = edited(
        "if a:\n    b()\nc()",
        (Insert, "c()", "before", "five()"),
        (Insert, "if", "after", "three()\n\n"),
        (Insert, "b()", "after", "one()"),
        (Insert, "if", "after", "\nfour()"),
        (Insert, "b()", "after", "two()"),
    )
    assert after == "if a:\n    b()\n    one()\n    two()\nthree()\n\nfour()\nfive()\nc()"


def test_refuses_a_second_line_under_time():
    with pytest.raises(Refusal, match="%time takes one line"):
        edited("%time for i in a: x()", (Insert, "x()", "before", "n()"))


@pytest.mark.parametrize(
    ("before", "old", "code", "after"),
    [
        ("# why\nx()  # so", "x()", "n()", "# why\nn()  # so"),
        ("if a: b(); x()", "x()", "n()", "if a: b(); n()"),
        ("if a: x()", "x()", BLOCK, 'if a:\n    if q:\n        n("s")'),
        ("a()\nx()\ny()  # so\nb()", "x() ... y()", "n()", "a()\n# so\nn()\nb()"),
        ("if x:  # a\n  y()  # b", "if", "n()  # b", "# a\nn()  # b"),
        ("x()  # so", "x()", "m()\nn()", "m()\nn()  # so"),
        ("%time x()", "x()", "n()", "%time n()"),
        ("if a:\n  b()\nelif c:\n  d()", "elif", "n()", "if a:\n  b()\nelse:\n  n()"),
        ("if a:\n  b()\nelif c:\n  d()", "elif", BLOCK, 'if a:\n  b()\nelif q:\n  n("s")'),
        ("x()", "x()", "", ""),
        ("a()\n# why\nx()  # so", "x()", "", "a()\n# why\n# so"),
        ("# a\n\n# why\nx()\n\nb()", "x()", "", "# a\n\n# why\n\nb()"),
        ("a(); x(); b()", "x()", "", "a(); b()"),
        ("a(); x()  # so", "x()", "", "a()  # so"),
        ("%time x()\nb()", "x()", "", "b()"),
        ("if a:\n  # why\n  x()", "x()", "", "if a:\n  # why\n  pass"),
        ("if a: x()", "x()", "", "if a: pass"),
        ("if a:\n  b()\nelse:\n  x()\nc()", "x()", "", "if a:\n  b()\nc()"),
        ("if a: b()\nelse:  # or\n  x()", "x()", "", "if a: b()\n# or"),
        ("if a: b()\nelif c: d()\nelse:\n  # or\n  x()", "x()", "", "if a: b()\nelif c: d()\n# or"),
        ("try: a()\nexcept E: b()\nelse: x()", "x()", "", "try: a()\nexcept E: b()"),
        ("try: a()\nfinally: x()", "x()", "", "try: a()\nfinally: pass"),
        ("if a:\n  b()\nelif c:\n  d()\ne()", "elif", "", "if a:\n  b()\ne()"),
    ],
)
def test_replace_statements(before, old, code, after):
    assert edited(before, (ReplaceStatements, old, code)) == after


def test_a_block_emptied_by_several_removals_gets_one_pass():
    removals = [(ReplaceStatements, "x()"), (ReplaceStatements, "y()")]
    assert edited("if a:\n  x()\n  y()", *removals) == "if a:\n  pass"


def test_a_block_that_is_refilled_gets_no_pass():
    edits = [(ReplaceStatements, "x()"), (Insert, "x()", "after", "n()")]
    assert edited("if a:\n  b()\nelse:\n  x()", *edits) == "if a:\n  b()\nelse:\n  n()"


@pytest.mark.parametrize(
    ("before", "covered", "after"),
    [
        (
            "# why\nx()\n\ny(\n  1)\nb()",
            "x() ... y(",
            "# why\nwith w:\n    x()\n\n    y(\n      1)\nb()",
        ),
        ("if a:\n  x()\n  \n  y()", "x() ... y()", "if a:\n  with w:\n    x()\n  \n    y()"),
        ("x = a + \\\n    b", "x =", "with w:\n    x = a + \\\n        b"),
        ("%time x()\ny = !ls", "x() ... y =", "with w:\n    %time x()\n    y = !ls"),
        ('x("""\ns""")', "x(", 'with w:\n    x("""\ns""")'),
        ("if a:\n\tb(); x()", "x()", "if a:\n\tb()\n\twith w:\n\t\tx()"),
        ("x()\n!echo '''\ny()", "x() ... y()", "with w:\n    x()\n    !echo '''\n    y()"),
    ],
)
def test_wrap(before, covered, after):
    assert edited(before, (Wrap, covered, "with w:")) == after


def test_wrap_with_edits_in_and_around_it():
    after = edited(
        "x(1)\ny()",
        (Wrap, "x( ... y()", "with w:"),
        (Replace, "1", "2"),
        (Insert, "x(", "before", "above()"),
        (Insert, "y()", "before", "within()"),
        (Insert, "y()", "after", "below()"),
    )
    assert after == "above()\nwith w:\n    x(2)\n    within()\n    y()\nbelow()"


@pytest.mark.parametrize(
    ("before", "side", "after"),
    [
        (
            'for a in b:\n  c()\n\n# why\nx(\'s\',\n  1)  # so\nd("e", "f")',
            "after",
            'for a in b:\n  c()\n  # why\n  x(\'s\',\n    1)  # so\n\nd("e", "f")',
        ),
        ("if a:\n  x()\n# why\nc()", "before", "if a:\n  pass\nx()\n# why\nc()"),
    ],
)
def test_move(before, side, after):
    assert edited(before, (Move, "x(", span_of(before, "c()"), side)) == after


def test_statements_cannot_move_into_themselves():
    with pytest.raises(Refusal, match="overlap"):
        edited("if a:\n  b()", (Move, "if", span_of("if a:\n  b()", "b()"), "after"))
