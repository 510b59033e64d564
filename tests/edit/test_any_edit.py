"""An edit to the text must do to the tree just what the same edit to the tree does."""

import ast
import copy
from itertools import chain

import pytest

from nbpatch.edit.apply import apply_edits
from nbpatch.edit.draft import child_blocks
from nbpatch.edit.edits import (
    AddArgument,
    Insert,
    RemoveArgument,
    Replace,
    ReplaceStatements,
    Span,
    Wrap,
)
from nbpatch.notebook.code import parse_cell
from nbpatch.notebook.files import document_from_sources

NEW = "if new:\n    one()\ntwo()"
SOURCES = [
    "é = f('🚀', k=1); b(); c = -d ** 2;\nif a: b(); c()  # so\nelif d: e()\nelse: f(); g()\n",
    "%%time\n  for i in x:\n  \t!ls \\\n -l\n  \ta = (b)(c,\n d=(e),  # why\n **k)\n  else: z()",
    "@d(a=1)\nclass C:\n  @e\n  async def f(s, a=g(x for x in y)):\n    await s.h(); return a, 1",
    "try: a()\nexcept (E,\n  F): b()\nelse:\n  c()\n# why\nfinally: d(); e()",
    "\f\nf(a=1\n  , b=2)\ng(); \\\n  h()",
    "match a:\n  case [1,\n   2] if b: c()\n  case _:\n    d = '''\n# e'''; f()",
    "if a:\n  pass\nelif b:\n  c = {'k': lambda p, q: p,\n   **r}\nelif d: e\nelse:\n  if g: h()",
]


def blocks(node):
    for block in child_blocks(node):
        yield block
        for statement in block.statements:
            yield from blocks(statement)


def expression_edits(tree):
    """Each edit, with a function that makes it in the tree that it is found in."""
    pending = [tree]
    while pending:
        node = pending.pop()
        children = list(ast.iter_child_nodes(node))
        pending += [
            child for child in children if not isinstance(child, ast.JoinedStr | ast.pattern)
        ]
        for child in children:
            loaded = isinstance(getattr(child, "ctx", ast.Load()), ast.Load)
            slices = isinstance(child, ast.expr) and isinstance(node, ast.Subscript)
            special = slices or isinstance(child, ast.Slice | ast.Starred)
            if isinstance(child, ast.expr) and loaded and not special:
                for code in ("p if q else r", "-1", "p, q"):
                    yield Replace(Span.of(1, child), code), (become, child, code)
        if isinstance(node, ast.Call):
            yield AddArgument(Span.of(1, node), "new", "1"), (add_keyword, node)
            for keyword in node.keywords:
                yield (
                    RemoveArgument(Span.of(1, keyword.value)),
                    (list.remove, node.keywords, keyword),
                )


def statement_edits(tree):
    for block in blocks(tree):
        body = block.statements
        for index, node in enumerate(body):
            span, new = Span.of(1, node), ast.parse(NEW).body
            wrapped = ast.parse("with new: pass").body[0]
            wrapped.body = [node]
            needs_pass = len(body) == 1 and block.field != "orelse" and block.owner is not tree
            for edit, statements in [
                (Insert(span, "before", NEW), [*new, node]),
                (Insert(span, "after", NEW), [node, *new]),
                (ReplaceStatements(span, NEW), new),
                (ReplaceStatements(span, "two()"), new[1:]),
                (ReplaceStatements(span), [ast.Pass()] * needs_pass),
                (Wrap(span, "with new:"), [wrapped]),
            ]:
                yield edit, (list.__setitem__, body, slice(index, index + 1), statements)


def become(node, code):
    new = ast.parse(code, mode="eval").body
    node.__class__, node.__dict__ = new.__class__, new.__dict__


def add_keyword(call):
    unpacks_last = bool(call.keywords) and call.keywords[-1].arg is None
    call.keywords.insert(len(call.keywords) - unpacks_last, ast.keyword("new", ast.Constant(1)))


def expected_tree(tree, change):
    tree, (function, *arguments) = copy.deepcopy((tree, change))
    function(*arguments)
    return ast.dump(tree)


@pytest.mark.parametrize("source", SOURCES, ids=range(len(SOURCES)))
def test_every_edit_at_every_place(source):
    document, tree = document_from_sources([source]), parse_cell(source).tree
    for edit, change in chain(expression_edits(tree), statement_edits(tree)):
        result = apply_edits(document, [edit]).cell(1).source
        assert ast.dump(parse_cell(result).tree) == expected_tree(tree, change), (edit, result)


@pytest.mark.parametrize("source", SOURCES, ids=range(len(SOURCES)))
def test_edits_at_once_add_up(source):
    document, tree = document_from_sources([source]), parse_cell(source).tree
    edits = [edit for edit, _ in expression_edits(tree) if isinstance(edit, AddArgument)]
    edits += [edit for edit, _ in statement_edits(tree) if isinstance(edit, Insert | Wrap)]

    expected = copy.deepcopy(tree)
    for call in [node for node in ast.walk(expected) if isinstance(node, ast.Call)]:
        add_keyword(call)
    new = ast.parse(NEW).body
    for block in list(blocks(expected)):
        header = [ast.withitem(ast.Name("new", ast.Load()))]
        wrapped = [ast.With(header, [node]) for node in block.statements]
        block.statements[:] = [part for node in wrapped for part in (*new, node, *new)]
    result = apply_edits(document, edits).cell(1).source
    assert ast.dump(parse_cell(result).tree) == ast.dump(expected), result
