"""Code that is too deep or too long to trace gets a right answer or a clear refusal."""

import pytest

from tests.harness.snippets import apply, read, refused

RUN = "\noptimizer = optim.Adam(model.parameters(), lr=rate)\nEACH_BATCH"


def repeat(template, count):
    return "\n".join(template.format(this=n + 1, last=n, pad=" " * n) for n in range(count))


# Each leaves `rate` at 0.5, or would if it were given long enough.
SOURCES = {
    "long chain of names": "v0 = 0.5\n" + repeat("v{this} = v{last}", 3000) + "\nrate = v3000",
    "long chain of sums": "rate = 0.5\n" + repeat("rate = rate + 0", 3000),
    "doubling expression": "rate = 0.5\n" + repeat("rate = (rate + rate) / 2", 80),
    "doubling unknown": "n = int(input())\n" + repeat("n = n + n", 80) + "\nrate = 0.5 + 0 * n",
    "doubling list": "a = [0.5]\n" + repeat("a = a + a", 60) + "\nrate = a[0]",
    "doubling nest": "a = [0.5]\n" + repeat("a = [a, a]", 60) + "\nprint(a)\nrate = 0.5",
    "doubling string": "s = 'x'\n" + repeat("s = s + s", 60) + "\nrate = 0.5",
    "huge power": "big = 9 ** 9 ** 9\nwide = 'x' * 10 ** 12\nrate = 0.5",
    "many branches": "rate = 0.5\n" + repeat("if input(): rate = rate * 1", 1500),
    "doubling choice": "a, b = {'x': 0.5}, {'x': 0.5}\n"
    + repeat("if input(): a, b = b, a", 60)
    + "\nrate = a['x']",
    "many elifs": "if input(): rate = 0.5\n" + repeat("elif input(): rate = 0.5", 180),
    "deep ifs": repeat("{pad}if input():", 90) + "\n" + " " * 90 + "rate = 0.5",
    "deep loops": repeat("{pad}for _ in [1, 2, 3, 4]:", 18) + "\n" + " " * 18 + "rate = 0.5",
    "deep brackets": "rate = " + "[" * 90 + "0.5" + "]" * 90 + "[0]" * 90,
    "long sum": "rate = 0.5" + " + 0" * 5000,
    "long method chain": "rate = 0.5\nmodel = model" + ".float()" * 90,
    "deep calls": "def f0(): return 0.5\n"
    + repeat("def f{this}(): return f{last}()", 400)
    + "\nrate = f400()",
    "exponential calls": "def f0(): return 0.5\n"
    + repeat("def f{this}(): return max(f{last}(), f{last}())", 28)
    + "\nrate = f28()",
    "exponential lambdas": "f0 = lambda: 0.5\n"
    + repeat("f{this} = lambda: max(f{last}(), f{last}())", 28)
    + "\nrate = f28()",
    "recursion": "def f(n): return 0.5 if n < 2 else max(f(n - 1), f(n - 2))\nrate = f(90)",
    "mutual recursion": "def f(): return g() if input() else 0.5\ndef g(): return f()\nrate = f()",
    "deep inheritance": "class C0: rate = 0.5\n"
    + repeat("class C{this}(C{last}): pass", 1200)
    + "\nrate = C1200().rate",
    "cyclic data": "a = {'rate': 0.5}\na['a'] = a\nimport x\nx.log(a)\nrate = a['a']['a']['rate']",
    "recursive attribute": "class C:\n def __getattr__(s, n): return s.other\nC().a\nrate = 0.5",
}


UNKNOWN = {
    "doubling choice",
    "doubling unknown",
    "many branches",
    "deep calls",
    "recursion",
    "mutual recursion",
}
REFUSED = {
    "long chain of sums": "too deeply derived",
    "doubling list": "too long to trace",
    "many elifs": "nested too deeply",
    "deep loops": "no one place",
    "long sum": "cannot be read",
    "exponential calls": "too long to trace",
    "exponential lambdas": "too long to trace",
}


@pytest.mark.parametrize("name", [name for name in SOURCES if name not in REFUSED])
def test_extreme_code_is_patched(name):
    code = SOURCES[name] + RUN
    assert read(code) == ("unknown" if name in UNKNOWN else 0.5)
    assert read(apply("set-lr", code, lr=0.25)[1]) == 0.25


@pytest.mark.parametrize("name", REFUSED)
def test_code_past_a_limit_is_refused_with_advice(name):
    assert refused("set-lr", SOURCES[name] + RUN, REFUSED[name], lr=0.25).problem.advice


def test_modules_that_import_each_other_are_read_once():
    files = {"a.py": "import b\nrate = 0.5", "b.py": "import a"}
    assert read("from a import rate" + RUN, files=files) == 0.5


def test_many_loops_that_change_what_they_have_read_are_all_allowed_for():
    loop = (
        "c{this} = {{'x': 1}}\nfor _ in loader:\n    v{this} = c{this}['x']\n    c{this}['x'] = 2"
    )
    cells = repeat(loop + "\n# %%", 200)
    for name in ("v1", "v100", "v200"):
        assert read(f"{cells}\nrate = {name}{RUN}") == "unknown"
    assert read(f"{cells}\nrate = 0.5{RUN}") == 0.5
