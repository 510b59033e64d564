"""The tracer against Python itself: a snippet's `rate` is read, and compared by running it."""

import pytest

from tests.harness.snippets import read

RUN = "\noptimizer = optim.Adam(model.parameters(), lr=rate)\nEACH_BATCH"

FOLLOWED = [
    "a, b = 1, 2\na, b = b, a\nrate = a",
    "rate = 1\nrate /= 4",
    "(rate := 2)",
    "a = {'x': 1}\nb = a\nb['x'] = 2\nrate = a['x']",
    "a = {'x': 1}\nb = dict(a)\nb['x'] = 2\nrate = a['x']",
    "a = {'x': 1} | {'x': 2}\nrate = a['x']",
    "a = {'x': 1}\na.setdefault('x', 2)\nrate = a.pop('x', 3)",
    "def change(c): c['x'] = 2\na = {'x': 1}\nchange(a)\nrate = a['x']",
    "v = 1\ndef f(x=v): return x\nv = 2\nrate = f()",
    "v = 1\ndef f(): return v\nv = 2\nrate = f()",
    "def f():\n v = 1\n def g():\n  nonlocal v\n  v = 2\n g()\n return v\nrate = f()",
    "rate = 1\n[rate for rate in (2, 3)]",
    "rate = 1\nclass C:\n rate = 2",
    "class A: x = 1\nclass B(A): pass\nA.x = 2\nrate = B().x",
    "class C:\n @property\n def x(self): return 2\nrate = C().x",
    "class C:\n x = 1\n @classmethod\n def set(cls): cls.x = 2\nC.set()\nrate = C.x",
    "class A:\n def __init__(s, x=1): s.x = x\n"
    "class B(A):\n def __init__(s): super().__init__(2)\nrate = B().x",
    "match 'b':\n case 'a': rate = 1\n case 'b' | 'c': rate = 2\n case _: rate = 3",
    "rate = {'small': 1, 'large': 2}['large']",
    "rate = 1 if 'large' in 'bert-base' else 2",
]
# Reading these as unknown is fine. Reading them wrongly is not.
NOT_MISREAD = [
    "a, (b, *rest) = 1, (2, 3, 4)\nrate = rest[-1]",
    "from collections import namedtuple\nrate = namedtuple('C', 'a b')(1, 2).b",
    "rate = 1\nfor _ in range(100): rate *= 2",
    "rate = 1\nwhile rate < 9: rate += 3",
    "for rate in (1, 2, 3):\n if rate == 2: break",
    "for rate in (1, 2): pass\nelse: rate = 3",
    "rate = 1\ntry:\n int('x')\n rate = 2\nexcept ValueError: pass",
    "try: rate = {}['x']\nexcept KeyError: rate = 2",
    "try: import no_such_module; rate = 1\nexcept ImportError: rate = 2",
    "rate = 1\nglobals().update({'rate': 2})",
    "rate = 1\nglobals()['rate'] = 2",
    "a = [1, 2]\na.reverse()\nrate = a[0]",
    "a = [2, 1]\na.sort()\nrate = a[0]",
    "a = [1, 2]\ndel a[0]\nrate = a[0]",
    "a = [1, 2]\na.insert(0, 3)\nrate = a[0]",
    "a = [1]\nb = a\nb += [2]\nrate = a[-1]",
    "a = {'x': 1}\nb = a\nb |= {'x': 2}\nrate = a['x']",
    "a = {'x': 1}\na.clear()\nrate = a.get('x', 2)",
    "a = {'x': 1}\na[chr(120)] = 2\nrate = a['x']",
    "import json\na = {'x': 1}\na.update(json.loads('{\"x\": 2}'))\nrate = a['x']",
    "import json\na = {'x': 1, **json.loads('{\"x\": 2}')}\nrate = a['x']",
    "class C: x = 1\nc = C()\nc.__dict__.update(x=2)\nrate = c.x",
    "class C: x = 1\nfor k in map(chr, [120]): setattr(C, k, 2)\nrate = C.x",
    "class C:\n x = 1\n def __enter__(s): s.x = 2; return s\n def __exit__(*_): pass\n"
    "with C() as c: rate = c.x",
    "class A: x = 1\nclass B(A): pass\nclass C(A): x = 2\nclass D(B, C): pass\nrate = D.x",
]


def executed(code):
    variables = {"__name__": "__main__"}
    exec(code, variables)
    return variables["rate"]


@pytest.mark.parametrize("code", FOLLOWED)
def test_a_value_is_followed(code):
    assert read(code + RUN) == executed(code)


@pytest.mark.parametrize("code", NOT_MISREAD)
def test_a_value_is_right_or_unknown(code):
    assert read(code + RUN) in (executed(code), "unknown")
