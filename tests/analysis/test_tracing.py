"""The tracer against Python itself: how a snippet's `rate` is read, and that setting it works."""

import pytest

from tests.analysis.differential import compare, try_seeds
from tests.analysis.programs import HEAD, TRAIN
from tests.harness.snippets import apply, read

CFG = "c = {'x': 1}\n"
FOLLOWED = [
    "a, b = 1, 2\na, b = b, a\nrate = a",
    "rate = 1\nrate /= 2",
    "(rate := 2)",
    "rate = 1\n[rate := each for each in (2, 3)]",
    CFG + "b = c\nb['x'] = 2\nrate = c['x']",
    CFG + "b = dict(c)\nb['x'] = 2\nrate = c['x']",
    CFG + "b = c\nb |= {'x': 2}\nrate = c['x']",
    "a = {'x': 1} | {'x': 2}\nrate = a['x']",
    "a = [1]\nb = a\nb += [2]\nrate = a[-1]",
    "a = (1,)\nb = a\nb += (2,)\nrate = a[-1]",
    CFG + "c.setdefault('x', 2)\nrate = c.pop('x', 3)",
    CFG + "c.clear()\nrate = c.get('x', 2)",
    CFG + "print(c.pop('x'))\nrate = c.get('x', 2)",
    CFG + "OFF and c.update(x=2)\nrate = c['x']",
    CFG + "def change(c): c['x'] = 2\nchange(c)\nrate = c['x']",
    CFG + "import json\njson.dumps(c)\nsorted(c)\nrate = c['x']",
    CFG + "c.update(__import__('types').SimpleNamespace(y=2).__dict__)\nc['x'] = 3\nrate = c['x']",
    CFG + "import json\nc.update(json.loads('{\"x\": 2}'))\nrate = c['x']",
    CFG + "eval('c.update(x=2)')\nrate = c['x']",
    "rate = 1\nglobals().update({'rate': 2})",
    "rate = 1\nlocals()['rate'] = 2",
    "rate = 1\nexec('rate = ' + str(1 / 2))",
    "def f():\n rate = 1\n exec('rate = 2')\n return rate\nrate = f()",
    "v = 1\ndef f(x=v): return x\nv = 2\nrate = f()",
    "v = 1\ndef f(): return v\nv = 2\nrate = f()",
    "def f(x, seen=[]):\n seen.append(x)\n return seen[0]\nf(1)\nrate = f(2)",
    "def f():\n v = 1\n def g():\n  nonlocal v\n  v = 2\n g()\n return v\nrate = f()",
    "def half(f): return lambda: f() / 2\n@half\ndef f(): return 1\nrate = f()",
    "def give(x):\n def wrap(f):\n  @functools.wraps(f)\n  def g(**k): return f(x=x, **k)\n"
    "  return g\n return wrap\n@give(2)\ndef f(x=1): return x\nrate = f()",
    "def big(k):\n k.x = 2\n return k\n@big\nclass C: x = 1\nrate = C.x",
    "rate = 1\n[rate for rate in (2, 3)]",
    "rate = 1\nclass C:\n rate = 2",
    "class C:\n x = 1\n exec('x = 2')\nrate = C.x",
    "@dataclasses.dataclass\nclass C:\n y: int = dataclasses.field(default=3, init=False)\n"
    " x: int = 1\nrate = C(2).x",
    "p = argparse.ArgumentParser()\np.add_argument('--x', default=2)\n"
    "rate = p.parse_args(p.parse_known_args()[1]).x",
    "for rate in (1, 2, 3):\n if rate == 2: break",
    "for rate in (1, 2): pass\nelse: rate = 3",
    "for _ in range(100): rate = 2",
    "class A: x = 1\nclass B(A): pass\nA.x = 2\nrate = B().x",
    "class A: x = 1\nclass B(A): pass\nclass C(A): x = 2\nclass D(B, C): pass\nrate = D.x",
    "class C: x = 1\nc = C()\nc.x = 2\ndel c.x\nrate = c.x",
    "class C: x = 1\nc = C()\nc.__dict__.update(x=2)\nrate = c.x",
    "c = argparse.Namespace(x=1)\nvars(c).update(x=2)\nrate = c.x",
    "class C:\n @property\n def x(self): return 2\nrate = C().x",
    "class C:\n def get(s): return s.y\n def set(s, v): s.y = v / 2\n x = property(get, set)\n"
    "c = C()\nc.x = 1\nrate = c.x",
    "v = 1\nclass C:\n @functools.cached_property\n def x(s): return v\nc = C()\nc.x\n"
    "v = 2\nrate = c.x",
    "class D:\n def __get__(s, o, k): return o.y\n def __set__(s, o, v): o.y = v / 2\n"
    "class C: x = D()\nc = C()\nc.x = 1\nrate = c.x",
    "class C:\n def __getattr__(s, k): return 2\nrate = getattr(C(), 'x', 1)",
    "class C(dict):\n def __getitem__(s, k): return super().__getitem__(k) / 2\nrate = C(x=1)['x']",
    "class A:\n def __init_subclass__(k): k.x = 2\nclass B(A): x = 1\nrate = B.x",
    "class C:\n x = 1\n def __itruediv__(s, o):\n  s.x /= o\n  return s\nc = d = C()\n"
    "d /= 2\nrate = c.x",
    "class C:\n def __pow__(s, o): return o / 4\nrate = C() ** 2",
    "class C:\n x = 1\n @classmethod\n def set(cls): cls.x = 2\nC.set()\nrate = C.x",
    "class A:\n def __init__(s, x=1): s.x = x\n"
    "class B(A):\n def __init__(s): super().__init__(2)\nrate = B().x",
    "@dataclasses.dataclass\n"
    "class C: x: dict = dataclasses.field(default_factory=lambda: {'x': 1})\n"
    "C().x['x'] = 2\nrate = C().x['x']",
    "class C:\n x = 1\n def __enter__(s): s.x = 2; return s\n def __exit__(s, *_): s.x = 3\n"
    "with C() as c: pass\nrate = c.x",
    "match 'b':\n case 'a': rate = 1\n case 'b' | 'c': rate = 2\n case _: rate = 3",
    "rate = 1\nmatch 2:\n case rate: pass",
    "rate = {'small': 1, 'large': 2}['large']",
    "rate = 1 if 'large' in 'bert-base' else 2",
]
UNKNOWN = [
    "อัตรา = [1, 2]\nfor rate in อัตรา:\n if rate == 2: อัตรา.append(3)",
    CFG + "a = {'x': 3}\nfor _ in range(30):\n a['x'] = 2\n a = c\nrate = c['x']",
    CFG + "a, b = {}, {}\nfor _ in range(30):\n a['x'] = 2\n a, b = b, c\nrate = c['x']",
    CFG + "s = [{}]\nfor _ in range(30):\n rate = c['x']\n s[0]['x'] = 2\n s[0] = c",
    "a, (b, *rest) = 1, (2, 3, 4)\nrate = rest[-1]",
    "from collections import namedtuple\nrate = namedtuple('C', 'a b')(1, 2).b",
    "rate = 1\nfor _ in range(10): rate *= 2",
    "rate = 1\nwhile rate < 9: rate += 3",
    "rate = 1\nfor _ in vendor.times(0): rate = 2",
    "rate = 1\ntry:\n int('x')\n rate = 2\nexcept ValueError: pass",
    "try: rate = {}['x']\nexcept KeyError: rate = 2",
    "try: rate = undefined\nexcept NameError: rate = 2",
    "try: import no_such_module; rate = 1\nexcept ImportError: rate = 2",
    "a = [1, 2]\na.reverse()\nrate = a[0]",
    "a = [1, 2]\ndel a[0]\nrate = a[0]",
    "import heapq\na = [2, 1]\nheapq.heapify(a)\nrate = a[0]",
    "import random\na = [2, 2.0]\nrandom.shuffle(a)\nrate = a[0]",
    "for rate in {2, 1}: pass",
    "g = (x for x in (1, 2))\nfor _ in g: pass\nrate = 3\nfor rate in g: pass",
    CFG + "c[chr(120)] = 2\nrate = c['x']",
    CFG + "c.popitem()\nrate = c.get('x', 2)",
    CFG + "if NO: c['y'] = 1\nrate = 1 if 'y' in c else 2",
    CFG + "operator.setitem(c, 'x', 2)\nrate = c['x']",
    CFG + "import collections\ncollections.ChainMap(c)['x'] = 2\nrate = c['x']",
    CFG + "import collections\ncollections.ChainMap(c).update(x=2)\nrate = c['x']",
    CFG + "import unittest.mock as m\nwith m.patch.dict(c): c['x'] = 2\nrate = c['x']",
    CFG + "def g():\n c['x'] = 2\n yield\nit = g()\nrate = c['x']",
    CFG + "async def f(): c['x'] = 2\nf().close()\nrate = c['x']",
    CFG + "def f(): c['x'] = 2\nvendor.register(f)\nrate = c['x']",
    CFG
    + "with contextlib.ExitStack() as s:\n s.callback(c.update, x=2)\n c['x'] = 3\nrate = c['x']",
    CFG + "class T(threading.Thread):\n def run(s): c['x'] = 2\nt = T()\nt.start()\nt.join()\n"
    "rate = c['x']",
    CFG + "class C:\n def __del__(s): c['x'] = 2\nC()\nrate = c['x']",
    CFG + "class C:\n def __bool__(s):\n  c['x'] = 2\n  return True\nif C(): pass\nrate = c['x']",
    CFG + "class E(Exception):\n def __init__(s): c['x'] = 2\ntry: raise E\nexcept E: pass\n"
    "rate = c['x']",
    CFG + "sorted([2], key=lambda v: c.update(x=v) or 0)\nrate = c['x']",
    CFG
    + "import itertools\nlist(itertools.starmap(operator.setitem, [(c, 'x', 2)]))\nrate = c['x']",
    CFG + "sorted([c], key=lambda each: each.update(x=2) or 0)\nrate = c['x']",
    "import collections\nc = collections.UserDict()\nc['x'] = 1\nc.update(x=2)\nrate = c['x']",
    "c = threading.local()\nc.lr = 1\nvendor.change([c], 2)\nrate = c.lr",
    CFG + "def f(): c['x'] = 2\nvendor.register(f)\nc = {'x': 3}\nvendor.fire()\nrate = c['x']",
    "def f(): c['x'] = 2\nvendor.register([f].pop())\nc = {'x': 3}\nvendor.fire()\nrate = c['x']",
    CFG + "def f(): OFF and c.update(x=2)\nvendor.register({'hook': f})\nOFF = True\n"
    "vendor.fire()\nrate = c['x']",
    CFG + "def g():\n old, c['x'] = c['x'], 2\n yield\n c['x'] = old\nfor _ in g(): rate = c['x']",
    "def g():\n c = {'x': 1}\n yield c\n c['x'] = 2\nfor c in g(): rate = c['x']",
    CFG + "g = (c.update(x=2) for _ in (1,))\nc = {'x': 3}\nnext(g)\nrate = c['x']",
    "rate = 1\ntry:\n (1,)[0] = 0\n rate = 2\nexcept TypeError: pass",
    "rate = 1\ntry:\n del {}['x']\n rate = 2\nexcept KeyError: pass",
    CFG + "d = c\n" + "if NO: d = {}\n" * 12 + "d['x'] = 2\nrate = c['x']",
    "a = 1\nfrom vendor import *\nrate = a",
    "rate = 1\nexec(vendor.text('rate = 2'))",
    "rate = 1\nimport __main__\n__main__.rate = 2",
    "rate = 1\nsys._getframe().f_globals['rate'] = 2",
    "rate = 1\n(lambda: 0).__globals__['rate'] = 2",
    "def f(x=1): return x\nf.__defaults__ = (2,)\nrate = f()",
    "def f(x=1): return x\nrate = f(**dict(zip('x', vendor.items(2))))",
    "def f(x=1): return x\nrate = f(*vendor.items(2))",
    "@vendor.twice\ndef f(): return 1\nrate = f()",
    "v = 1\n@functools.cache\ndef f(): return v\nf()\nv = 2\nrate = f()",
    "@functools.singledispatch\ndef f(x): return 1\n@f.register(int)\ndef _(x): return 2\n"
    "rate = f(0)",
    "class C: x = 1\nfor k in map(chr, [120]): setattr(C, k, 2)\nrate = C.x",
    "class M(type):\n def __call__(k):\n  k.x = 2\n  return super().__call__()\n"
    "class C(metaclass=M): x = 1\nrate = C().x",
    "class C:\n x = 1\n def __getattribute__(s, k): return 2\nrate = C().x",
    "class C:\n def __new__(k, one=types.SimpleNamespace(x=2)): return one\n x = 1\nrate = C().x",
    "class A: x = 1\nclass B: x = 2\nc = A()\nc.__class__ = B\nrate = c.x",
    "p = argparse.ArgumentParser()\np.add_argument('--x', type=float, default=1)\n"
    "sys.argv += ['--x', '2']\nrate = p.parse_args().x",
    "p = argparse.ArgumentParser()\np.add_argument('--x', type=float, default=1)\n"
    "sys.argv.append('--x=2')\nrate = p.parse_args().x",
]


ONCE_MISREAD = [
    *(595, 1396, 4243, 4337, 10009, 10118, 12694, 16326, 16629, 18504, 19209, 19722, 20113, 23133),
    *(45948, 48577, 71753),
]


def program(code):
    return "\n".join([HEAD, code, TRAIN.replace("RATE", "rate")])


@pytest.mark.parametrize("code", FOLLOWED)
def test_a_value_is_followed_and_can_be_set(code):
    assert compare(program(code)) == ("known", "changed")


@pytest.mark.parametrize("code", UNKNOWN)
def test_a_value_is_unknown_and_is_set_where_it_is_used(code):
    is_counted = "*= 2" in code or "+= 3" in code
    assert compare(program(code)) == ("unknown", "refused" if is_counted else "changed")


def test_generated_programs_are_read_and_patched_rightly():
    results, failures = try_seeds([*range(150), *ONCE_MISREAD])
    assert not failures
    assert results["known", "changed"] >= 35, "too few values are followed"
    assert results["known", "refused"] + results["unknown", "refused"] <= 20


@pytest.mark.matrix
def test_more_generated_programs():
    assert not try_seeds(range(150, 2000))[1]


RUN = "\n# %%\noptimizer = optim.Adam(model.parameters(), lr=c['x'] * rate)\nEACH_BATCH"


@pytest.mark.parametrize(
    "magic, rate",
    [
        ("%matplotlib inline\n%store rate\n!echo rate\n%nbpatch tune --over rate=1,2", 1),
        ("%%capture\nrate = 2", 2),
        ("%time rate = 2", 2),
        ("%prun c.update(x=2)", 2),
        ("%%timeit\nrate = 2", 1),
        ("%run sets.py", 2),
        ("%run defines.py\nv = 3\nrate = get()", 2),
        ("%run -i defines.py\nv = 3\nrate = get()", 3),
        ("import sets, importlib\nsets.rate = 3\nimportlib.reload(sets)\nrate = sets.rate", 2),
        ("import importlib\nrate = importlib.import_module('sets').rate", 2),
        ("exec(open('sets.py').read())", 2),
        ("from sets import *", 2),
        ("%store -r", "unknown"),
        ("%store -r rate", "unknown"),
        ("%timeit -n 1 c.update(x=2)", "unknown"),
        ("%%timeit\nc['x'] /= 2", "unknown"),
        ("%%bash --out rate\necho 2", "unknown"),
        ("%%cython\nrate = 2", "unknown"),
        ("%run missing.py", "unknown"),
        ("exec(open('missing.py').read())", "unknown"),
        ("get_ipython().user_ns['rate'] = 2", "unknown"),
        ("get_ipython().run_line_magic('run', 'sets.py')", "unknown"),
    ],
)
def test_magics_and_other_files_change_what_they_can(magic, rate):
    files = {"sets.py": "rate = 2", "defines.py": "v = 2\ndef get(): return v"}
    assert read(f"{CFG}rate = 1\n# %%\n{magic}{RUN}", files=files) == rate


def test_arguments_of_a_library_are_unknown_once_unknown_code_has_had_them():
    code = """
    TINY_BERT
    from elsewhere import adjust
    args = hf.TrainingArguments(learning_rate=0.1)
    adjust(args)
    hf.Trainer(bert, args).train()"""
    assert read(code) == "unknown"
    assert apply("set-lr", code, lr=0.25)[0].status == "refused"


def test_a_trainers_callback_leaves_its_arguments_known():
    code = """
    TINY_BERT
    from elsewhere import score
    args = hf.TrainingArguments(learning_rate=0.1)
    hf.Trainer(bert, args=args, compute_metrics=lambda seen: score(seen.labels)).train()"""
    assert read(code) == 0.1


def test_a_thread_passes_its_arguments_on():
    code = """
    import threading
    def train(rate=0.1):
        optimizer = optim.Adam(model.parameters(), lr=rate)
        EACH_BATCH
    threading.Thread(target=train, args=(0.2,)).start()"""
    assert read(code) == 0.2
