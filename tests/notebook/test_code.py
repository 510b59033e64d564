import ast
import subprocess
import sys
import warnings

import libcst
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from IPython.core.inputtransformer2 import TransformerManager

from nbpatch.notebook.code import parse_cell
from nbpatch.notebook.limits import MAX_CELL_CHARACTERS

SEEDED = settings(derandomize=True, deadline=None, database=None, max_examples=300)
KNOWS_3_14 = pytest.mark.skipif(not hasattr(libcst, "TemplatedString"), reason="libcst is too old")


def names(source):
    """The names in the tree, read from the source at the positions that the tree gives."""
    lines = source.encode().split(b"\n")
    nodes = [node for node in ast.walk(parse_cell(source).tree) if isinstance(node, ast.Name)]
    found = sorted(lines[n.lineno - 1][n.col_offset : n.end_col_offset].decode() for n in nodes)
    assert found == sorted(node.id for node in nodes)
    return " ".join(found)


@pytest.mark.parametrize(
    ("source", "expected", "magics"),
    [
        ("history = []", "history", []),
        ("a = (b\n% c\n!= d)\n!ls", "a b c d", ["!"]),
        ('a = """\n%time b\n!ls\nc?\n"""\n%pwd', "a", ["pwd"]),
        ("await a()", "a", []),
        ("!echo 'it(\na = 1", "a", ["!"]),
        ("!pip install \\\n  x \\\n  y\na = 1", "a", ["!"]),
        ("if a:\n  !é\nelse:\n\t%ls\nb", "a b", ["!", "ls"]),
        ("é, a = !ls\nb = %pwd", "a b é", ["!", "pwd"]),
        ("a.b?\n??c\n%d?\ne  # why?", "e", ["?", "?", "d?"]),
        ("pip install torch\n", "", ["pip"]),
        ("run train.py --lr 1", "", ["run"]),
        ("time a = b()", "a b", ["time"]),
        ("\n    a = 1\n# c\n    if a:\n        !ls\n        b = '''\nx'''; c", "a a b c", ["!"]),
        (" a = 1\nb = 2", "a b", []),
        ("%time é = a(b)", "a b é", ["time"]),
        ("  é = %time a(b)", "a b é", ["time"]),
        ("%time for a in b: c()", "a b c", ["time"]),
        ("%time !ls\na", "a", ["time"]),
        ("%prun -q -s time -l 5 a(b)", "a b", ["prun"]),
        ("prun a()", "a", ["prun"]),
        ("%memit a = b()", "a b", ["memit"]),
        ("%memit -r 3 a()", "", ["memit"]),
        ("%%nbpatch watch\na = 1", "a", ["nbpatch"]),
        ("%load_ext nbpatch\n%nbpatch apply ema\na", "a", ["load_ext", "nbpatch"]),
        ("nbpatch inspect", "", ["nbpatch"]),
        ("%timeit -n 1 a()", "", ["timeit"]),
        ("\n%%time\n  a = 1", "a", ["time"]),
        ("#@title Setup\n%%capture out\n%%time\n!ls\na", "a", ["capture", "time", "!"]),
        ("%%capture\n%%bash\na=1", "", ["capture", "bash"]),
        ("%%script false\na = 1", "", ["script"]),
        (">>> if a:\n...     b(1,\n...       c)", "a b c", []),
        ("In [1]: a = 1", "a", []),
    ],
)
def test_python_stays_in_place(source, expected, magics):
    assert names(source) == expected
    assert [magic.name for magic in parse_cell(source).magics] == magics


@pytest.mark.parametrize(
    "source",
    [
        'print(f"{d["é"]}"); lr = 1',
        'print(f"{"\\n".join(d)}" "é"); lr = 1',
        'print(f"{\n  d\n}"); lr = 1',
        pytest.param('print(t"{d}"); lr = 1', marks=KNOWS_3_14),
        "type Pair[T] = (\n  tuple[T, T]\n); lr = 1",
        "type A = int; lr = 1",
        "!ls\ndef f[\n  T: int\n](x): lr = 1",
        "class C[T]: lr = 1",
        pytest.param("try: a\nexcept A, B: lr = 1", marks=KNOWS_3_14),
    ],
)
def test_syntax_newer_than_this_python(source):
    assert "lr" in names(source)


def test_a_nested_f_string_keeps_its_expressions():
    assert names('print(f"{d["k"]}")') == "d print"


def test_a_magic_tells_where_its_text_is():
    code = parse_cell("if a:\n  é = !python t.py \\\n    --lr 1")
    (magic,) = code.magics
    assert (magic.line, magic.column, magic.text_line, magic.text_column) == (2, 7, 2, 8)
    assert magic.text == "python t.py \\\n    --lr 1"
    assert (code.tree.body[0].end_lineno, code.tree.body[0].end_col_offset) == (3, 10)


@pytest.mark.parametrize(
    ("header", "path", "appends", "expected"),
    [
        ("%%writefile train.py", "train.py", False, "a"),
        ('%%file -a "my train.py"', "my train.py", True, "a"),
        ("%%writefile run.sh", "run.sh", False, ""),
    ],
)
def test_written_files(header, path, appends, expected):
    code = parse_cell(source := f"{header}\na=1")
    assert (code.written_file, code.appends, names(source)) == (path, appends, expected)


@pytest.mark.parametrize(
    ("source", "line", "cause"),
    [
        ("!ls\nprint(1", 2, "never closed"),
        ("pip install x\na = 1", 1, "invalid syntax"),
        ("a = 1\0", 1, "null bytes"),
        ("a = " + "+".join("1" * 300), 1, "nested"),
        ('a = f"{b}"+' + "+".join("1" * 50_000), 1, "nested"),
        ("type A = " + "(" * 5_000 + ")" * 5_000, 1, ""),
        ("type A = " + "-" * 50_000 + "1", 1, ""),
        ('f"{d["k"]}{' + "(" * 5_000 + ")" * 5_000 + '}"', 1, ""),
        ("if a: pass\n" + "elif a: pass\n" * 5_000, 1, "nested"),
        ("#" * (MAX_CELL_CHARACTERS + 1), 1, "limit"),
    ],
    ids=lambda value: repr(value)[:15],
)
def test_errors(source, line, cause):
    code = parse_cell(source)
    assert (code.tree, code.error_line) == (None, line)
    assert code.error and cause in code.error


def test_no_warning_leaks():
    with warnings.catch_warnings(record=True, action="always") as caught:
        assert parse_cell("a = '\\d' if 1else '\ud83d'").tree
    assert not caught


def test_reading_imports_nothing_heavy():
    script = (
        "import sys; import nbpatch.edit.apply, nbpatch.edit.imports, nbpatch.notebook.files as f;"
        "d = f.document_from_sources(['!ls', 'x = (']); d.file_line(1, 1);"
        "[nbpatch.notebook.code.parse_cell(c.source) for c in d.cells];"
        "print({'libcst', 'nbformat', 'IPython'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


LINES = [
    "a = é % b",
    "!ls -l",
    "%cd x",
    "c = !ls",
    "d[0] = %pwd",
    "e?",
    "!x \\\n y",
    "# it's?",
    "",
    "f('!',\n% 1)",
    "g = (h\n% i)",
    "j = '''\n!k\n'''",
    "if m:\n  !n",
    "for o in p:\n\t%q r\n\ts()",
    "t = 1 \\\n% u",
]


@SEEDED
@given(st.lists(st.sampled_from(LINES), max_size=6).map("\n".join))
def test_agrees_with_ipython(source):
    try:
        tree = ast.parse(TransformerManager().transform_cell(source))
    except SyntaxError:
        assert parse_cell(source).tree is None
    else:
        theirs = [n.id for n in ast.walk(tree) if isinstance(n, ast.Name) and n.id != "get_ipython"]
        assert names(source) == " ".join(sorted(theirs))


PIECES = [
    *"!%?=\\\n\n\n\t\f #'\"([{}]):;,é\u2028\ufeff",
    "a",
    "a",
    "  ",
    "%%time",
    "%time ",
    "if a:",
    ">>> ",
    "cd ",
    "type a=",
    "'''",
]


@SEEDED
@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_any_text_gives_true_positions_or_an_error(source):
    code = parse_cell(source)
    assert code.python.count("\n") == source.count("\n")
    assert (code.tree is None) == bool(code.error)
    if code.tree:
        names(source)
