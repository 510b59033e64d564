import ast

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.harness.patching import apply, becomes, refused, unchanged


def rewrite(find, replace=None, **keys):
    return {"rewrite": {"find": find, **({} if replace is None else {"replace": replace}), **keys}}


SCALER = rewrite("torch.cuda.amp.GradScaler($$$ARGS)", 'torch.amp.GradScaler("cuda", $$$ARGS)')
TO_DEVICE = rewrite("$X.cuda()", '$X.to("cuda")')


@pytest.mark.parametrize(
    "code",
    [
        "# torch.cuda.amp.GradScaler()",
        "text = 'torch.cuda.amp.GradScaler()'",
        "from apex import GradScaler\nGradScaler()",
        "from torch.cuda.amp import GradScaler\ndef make(GradScaler): return GradScaler()",
        "from torch.cuda.amp import GradScaler\nclass GradScaler: ...\nGradScaler()",
        "from torch.cuda.amp import GradScaler\n[GradScaler() for GradScaler in kinds]",
        "%%bash\ntorch.cuda.amp.GradScaler()",
        ["%%writefile a.py\nfrom torch.cuda.amp import GradScaler", "GradScaler()"],
    ],
)
def test_what_only_looks_like_a_match_stays(code):
    unchanged(SCALER, code)


@pytest.mark.parametrize(
    ("find", "code"),
    [
        ("f(1)", "f(1.0); f(True); f('1')"),
        ("f($A)", "f(*a); f(a=1); f(); f(a, b)"),
        ("f($A, $A)", "f(a, b)"),
        ("f($$$A, 1)", "f(1, k=2)"),
        ("'a'", "f'a{b}'"),
        ("for $X in $Y: $$$BODY", "for a in b: c\nelse: d"),
    ],
)
def test_patterns_are_exact(find, code):
    unchanged(rewrite(find, "print()"), code)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            "import torch\ns = torch . cuda.amp.GradScaler( enabled = on )",
            'import torch\ns = torch.amp.GradScaler( "cuda", enabled = on )',
        ),
        (
            "import torch as T\ns = T.cuda.amp.GradScaler(name='a')",
            "import torch as T\ns = T.amp.GradScaler('cuda', name='a')",
        ),
        (
            "from torch.cuda.amp import GradScaler as G\ns = G()",
            'import torch\ns = torch.amp.GradScaler("cuda")',
        ),
        (
            "import torch\nfrom torch.cuda import amp\ns = amp.GradScaler()\namp.autocast()",
            'import torch\nfrom torch.cuda import amp\ns = torch.amp.GradScaler("cuda")\n'
            "amp.autocast()",
        ),
        (
            "import torch\nfrom torch.cuda.amp import *\ns = GradScaler((1))",
            'import torch\nfrom torch.cuda.amp import *\ns = torch.amp.GradScaler("cuda", (1))',
        ),
        (
            "import torch\nG = torch.cuda.amp.GradScaler\né = G(x for x in y)",
            "import torch\nG = torch.cuda.amp.GradScaler\n"
            'é = torch.amp.GradScaler("cuda", (x for x in y))',
        ),
        (
            "import torch\n# AMP\nfrom torch.cuda.amp import GradScaler\n%time GradScaler()",
            'import torch\n# AMP\n%time torch.amp.GradScaler("cuda")',
        ),
    ],
)
def test_imports_are_resolved_and_kept_true(before, after):
    becomes(SCALER, before, after)


@pytest.mark.parametrize(
    ("names", "left"),
    [
        ("GradScaler, autocast", "autocast"),
        ("a, GradScaler, b", "a, b"),
        ("autocast, \\\n    GradScaler", "autocast"),
        ("(\n    a,  # first\n    GradScaler,\n    b,\n)", "(\n    a,  # first\n    b,\n)"),
        ("(a, GradScaler,\n    b)", "(a,\n    b)"),
    ],
)
def test_one_dead_name_leaves_an_import_as_it_was_laid_out(names, left):
    becomes(
        SCALER,
        [f"import torch\nfrom torch.cuda.amp import {names}", "GradScaler()"],
        [f"import torch\nfrom torch.cuda.amp import {left}", 'torch.amp.GradScaler("cuda")'],
    )


def test_an_unused_import_follows_a_name_that_has_moved():
    step = rewrite("old.thing", "new.item")
    becomes(step, "from old import thing as t", "from new import item as t")


def test_a_name_that_may_come_from_either_of_two_imports_is_refused():
    code = """
        try:
            from torch.amp import GradScaler
        except ImportError:
            from torch.cuda.amp import GradScaler
        scaler = GradScaler("cuda")
    """
    refused(SCALER, code, "`GradScaler` is bound in more than one way")


def test_layout_and_comments_of_arguments_stay():
    becomes(
        SCALER,
        """
        import torch
        scaler = torch.cuda.amp.GradScaler(
            init_scale=2**10,  # lower than usual
            enabled=True,  # always
        )
        """,
        """
        import torch
        scaler = torch.amp.GradScaler(
            "cuda",
            init_scale=2**10,  # lower than usual
            enabled=True,  # always
        )
        """,
    )


@pytest.mark.parametrize(
    ("find", "replace", "before", "after"),
    [
        ("f(a=$A, b=$B)", "f(a=$A, c=$B)", "f(b = 2, a = 1)", "f(c = 2, a = 1)"),
        ("f($$$R, v=$_)", "f($$$R)", "f(1, v=True, k=2)", "f(1, k=2)"),
        ("f($$$R)", "f($$$R, k=1)", "f(); f(a,)", "f(k=1); f(a, k=1,)"),
        ("f($$$R)", "len(list($$$R))", "f(a, k=2)", "len(list(a, k=2))"),
        ("f($$$R)", "max(min($$$R, 0), 1)", "f()", "max(min(0), 1)"),
        ("f($X)", "abs($X * 2)", "f(a + b)", "abs((a + b) * 2)"),
        ("f($X)", "$X + 1", "y = 2 * f(a)", "y = 2 * (a + 1)"),
        ("f($X)", "$X.real", "f(1); f(-a)", "(1).real; (-a).real"),
        ("f($X)", "$X", "f(f(f(a)))", "a"),
        ("f($X)", "f($X * 2)", "f(a)", "f(a * 2)"),
        ("[$$$A, 0]", "[0, $$$A, 1]", "[a, (b), 0]", "[0, a, b, 1]"),
        ("$X.cuda()", "$X.cpu()", "f'{a.cuda()}'", "f'{a.cpu()}'"),
        ("$X.cuda()", '$X.to("cuda")', 'f"{a.cuda()}"', "f\"{a.to('cuda')}\""),
        ("$X.data[0]", "$X.item()", "total += (a + b).data[0]", "total += (a + b).item()"),
        ("f($X)", "math.sqrt($X)", "f(2)", "import math\n\nmath.sqrt(2)"),
        ("x = $V", "x = 5", "x = 1  # why", "x = 5  # why"),
        ("debug($$$_)", "", "if a:\n  debug(1)\nb = debug(2)", "if a:\n  pass\nb = debug(2)"),
        ("$A.f()\n$A.g()", "$A.g()\n$A.f()\npass", "a.f()\na.g()", "a.g()\na.f()\npass"),
        ("a()", "a()\nprint(1)  # new", "if x: a()", "if x:\n    a()\n    print(1)  # new"),
        (
            "def $F($$$P): $$$B",
            "async def $F($$$P): $$$B",
            "def f(a=1): b",
            "async def f(a=1):\n    b",
        ),
    ],
)
def test_rewrites(find, replace, before, after):
    becomes(rewrite(find, replace), before, after)


def test_captured_statements_keep_their_comments_strings_and_indentation():
    becomes(
        rewrite("with old():\n    $$$BODY", "try:\n    $$$BODY\nfinally:\n    print()"),
        '''
        def f():
          with old():
            # first
            if a:
              b = """x
         y"""
            c()  # last
        ''',
        '''
        def f():
          try:
            # first
            if a:
              b = """x
         y"""
            c()  # last
          finally:
            print()
        ''',
    )


def test_a_header_changes_around_a_body_with_magics():
    becomes(
        rewrite("with torch.no_grad(): $$$BODY", "with torch.inference_mode(): $$$BODY"),
        "import torch\nwith torch.no_grad():  # fast\n\t!ls\n\tx = 1",
        "import torch\nwith torch.inference_mode():  # fast\n\t!ls\n\tx = 1",
    )


def test_a_comment_with_no_place_in_the_new_code_goes_above_it():
    becomes(
        rewrite("f($A, $B)", "$A + $B"),
        "x = f(\n    1,  # one\n    2,\n)",
        "# one\nx = 1 + 2",
    )


def test_where_and_unless_narrow_a_match():
    step = rewrite(
        "$F($$$R, $KEY=$V)",
        "$F($$$R)",
        where={"F": "lib.$_", "KEY": ["a", "b"], "V": "<number>"},
        unless="$_($$$_, keep=True)",
    )
    outcome = becomes(
        step,
        "from lib import f\nf(a=1, b=2, c=3); f(a=x); g(a=1); f(a=1, keep=True)",
        "from lib import f\nf(c=3); f(a=x); g(a=1); f(a=1, keep=True)",
    )
    assert [step.old for step in outcome.steps] == ["f(..., a=1)", "f(..., b=2)"]


def test_where_sees_a_subclass_that_hands_the_keyword_on():
    step = rewrite("$F($$$R, a=$V)", "$F($$$R, b=$V)", where={"F": "lib.Base"})
    classes = """
        import lib
        class Plain(lib.Base): ...
        class Own(lib.Base):
            def __init__(self, a, **others): ...
    """
    becomes(step, [classes, "Plain(a=1); Own(a=1)"], [classes, "Plain(b=1); Own(a=1)"])


def test_a_recipes_imports_give_its_names_their_meaning():
    step = rewrite("np.float($X)", "np.float64($X)", imports="import numpy as np")
    becomes(step, "import numpy\nnumpy.float(1)", "import numpy\nnumpy.float64(1)")
    step = rewrite("mean($X)", "np.mean($X)", imports="import numpy as np")
    becomes(step, "mean(1)", "import numpy as np\n\nnp.mean(1)")


def test_roles_match_the_runs_own_objects():
    loop = """
        import torch
        net = torch.nn.Linear(1, 1)
        opt = torch.optim.SGD(net.parameters(), lr=0.1)
        for x in data:
            opt.zero_grad({})
            other.zero_grad()
            net(x).sum().backward()
            opt.step()
    """
    step = rewrite("$optimizer.zero_grad()", "$optimizer.zero_grad(set_to_none=True)")
    becomes(step, loop.format(""), loop.format("set_to_none=True"))
    outcome, patched = apply(rewrite("other.zero_grad()", "$model.zero_grad()"), loop.format(""))
    assert outcome.status == "changed"
    assert "    net.zero_grad()" in patched


def test_ignored_lines_are_passed_over():
    becomes(
        TO_DEVICE,
        "a.cuda()  # nbpatch: ignore\nb.cuda()",
        'a.cuda()  # nbpatch: ignore\nb.to("cuda")',
    )


def test_a_broken_cell_blocks_only_if_it_may_hold_a_match():
    becomes(TO_DEVICE, ["a.cuda()", "if ("], ['a.to("cuda")', "if ("])
    refused(TO_DEVICE, ["a.cuda()", "if (b.cuda()"], "may hold a match")


@pytest.mark.parametrize(
    ("step", "code", "words"),
    [
        (rewrite("f($X)", "helper($X)"), "f(1)", "needs `helper`, which is not defined"),
        (rewrite("f($$$R, a=$V)", "f($$$R, b=$V)"), "f(a=1, b=2)", "keyword argument repeated"),
        (rewrite("f($$$R)", "f($$$R, b=1)"), "f(b=2)", "`b` is given here already"),
        (rewrite("f($$$R)", "f($$$R, b=1)"), "f(**more)", "`**` may already give `b`"),
        (rewrite("f($X, $$$R)", "f($$$R, $X)"), "f(1, 2)", "second run"),
        (rewrite("a.b", "abs(1)"), "a.b = 2", "does not parse"),
        (rewrite("eval($X)", refuse="do not evaluate $X."), "eval(text)", "do not evaluate text."),
    ],
)
def test_refusals(step, code, words):
    refused(step, code, words)


def test_a_warning_alone_changes_nothing():
    outcome = unchanged(rewrite("eval($X)", warn="$X is evaluated."), "eval(text)", "unchanged")
    assert "text is evaluated." in outcome.warnings[0]


FORMS = ["{} + {}", "-{} ** {}", "{} if c else {}", "({}, {})", "not {} or {}", "lambda: {} < {}"]
FORMS += ["g({}, k={})", "{}[{}]", "[{},  # note\n {}]", "f({}, {})", "f({}, {})"]
EXPRESSIONS = st.recursive(
    st.sampled_from(["a", "1", "'é'", "x.y"]),
    lambda inner: st.builds(
        lambda form, left, right: f"({form.format(left, right)})",
        st.sampled_from(FORMS),
        inner,
        inner,
    ),
    max_leaves=6,
)


class Substitute(ast.NodeTransformer):
    """What the rewrite should come to, worked out on trees alone."""

    def __init__(self, replace):
        self.replace = replace

    def visit_Call(self, node):
        self.generic_visit(node)
        if ast.unparse(node.func) != "f":
            return node
        left, right = (f"({ast.unparse(argument)})" for argument in node.args)
        return ast.parse(self.replace.replace("$A", left).replace("$B", right)).body[0].value


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    code=EXPRESSIONS.map("y = f({}, 2)".format),
    replace=st.sampled_from(["$B * $A", "max(0, $A, $B)", "$A.m(k=$B)", "-$A if $B else 0"]),
)
def test_the_text_means_what_the_trees_say(code, replace):
    outcome, patched = apply(rewrite("f($A, $B)", replace), code)
    assert outcome.status == "changed", outcome.reason
    assert ast.dump(ast.parse(patched)) == ast.dump(Substitute(replace).visit(ast.parse(code)))
    assert patched.count("# note") >= code.count("# note")
