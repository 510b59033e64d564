"""Small random programs that pass a number around, and then train at it.

A program is made from independent parts: where a number is kept, how it is changed, and in what
kind of statement. In the templates, NEW is a fresh number, AT the place, and BODY a block.
"""

import random
import re
from textwrap import indent

HEAD = """\
import argparse, contextlib, copy, dataclasses, functools, operator, sys, threading, types
import torch, vendor
YES, NO = vendor.yes(), vendor.no()
ON, OFF = True, False
a = b = None"""
TRAIN = """\
optimizer = torch.optim.SGD(torch.nn.Linear(1, 1).parameters(), lr=RATE)
for _ in range(2):
    torch.ones(1).backward()
    optimizer.step()"""

VARIABLE = [
    "globals()['X'] = NEW",
    "globals().update(X=NEW)",
    "exec('X = NEW', globals())",
    "exec(vendor.text('X = NEW'), globals())",
    "(X := NEW)",
    "[X := each for each in (NEW, NEW)]",
    "for X in (NEW, NEW): pass",
    "for X in vendor.items(NEW): pass",
    "match NEW:\n    case X: pass",
    "match [NEW]:\n    case [X] if NO: pass",
    "with contextlib.nullcontext(NEW) as X: pass",
    "sys.modules[__name__].X = NEW",
    "from vendor import X",
]
ENTRY = [
    "X.update(lr=NEW)",
    "X.update({'lr': NEW})",
    "X.update([('lr', NEW)])",
    "X.update(**vendor.mapping(NEW))",
    "X |= {'lr': NEW}",
    "X.setdefault('lr', NEW)",
    "X['lr'] = X.pop('lr') / 2",
    "print(X.pop('lr'))\nX.setdefault('lr', NEW)",
    "X[vendor.text('lr')] = NEW",
    "operator.setitem(X, 'lr', NEW)",
    "dict.update(X, lr=NEW)",
    "X.__setitem__('lr', NEW)",
    "vendor.change([X], NEW)",
    "vendor.same(X)['lr'] = NEW",
    "vendor.keep(X)\nX['lr'] = NEW\nvendor.change_kept(NEW)",
    "other = X\nother['lr'] = NEW",
    "other = dict(X)\nother['lr'] = NEW",
    "other = copy.deepcopy(X)\nother['lr'] = NEW",
    "(X if FLAG else {})['lr'] = NEW",
    "(X if FLAG else {}).update(lr=NEW)",
    "[{}, X][int(FLAG)]['lr'] = NEW",
    "next(iter([X]))['lr'] = NEW",
    "for each in sorted([X], key=len): each['lr'] = NEW",
    "FLAG and X.update(lr=NEW)",
    "FLAG or X.update(lr=NEW)",
    "0 < FLAG < len([X.update(lr=NEW)])",
    "[X.update(lr=NEW) for _ in (1, 2) if FLAG]",
    "list(map(X.update, [{'lr': NEW}]))",
    "any(X.update(lr=each) or FLAG for each in (NEW, NEW))",
    "X = {**X, 'lr': NEW}",
    "X = {**X, **vendor.mapping(NEW)}",
    "X = X | ({'lr': NEW} if FLAG else {})",
    "X = {key: value / 2 for key, value in X.items()}",
]
ATTRIBUTE = [
    "setattr(X, 'lr', NEW)",
    "setattr(X, vendor.text('lr'), NEW)",
    "vendor.change([X], NEW)",
    "vendor.same(X).lr = NEW",
    "other = X\nother.lr = NEW",
    "other = copy.copy(X)\nother.lr = NEW",
    "for key, value in {'lr': NEW}.items(): setattr(X, key, value)",
    "for key, value in vendor.mapping(NEW).items(): setattr(X, key, value)",
    "(X if FLAG else types.SimpleNamespace()).lr = NEW",
]
OBJECT = [
    *ATTRIBUTE,
    "vars(X).update(lr=NEW)",
    "X.__dict__['lr'] = NEW",
    "object.__setattr__(X, 'lr', NEW)",
]
SHADOWING = [*OBJECT, "type(X).lr = NEW", "X.lr = NEW\ndel X.lr", "X.__class__.lr = NEW"]
ITEM = [
    *("X.reverse()", "X.sort()", "X.insert(0, NEW)", "X.append(NEW)", "X += [NEW]"),
    *("X[-1] = NEW", "X[0] = NEW", "X[:] = [NEW]", "X = X[::-1]", "X = [NEW, *X]"),
    *("X.append(NEW)\ndel X[0]", "X.append(NEW)\nX.pop(0)", "vendor.change([X], NEW)"),
]
# How a number is kept, where it then is, and the ways to change it that only this place has.
PLACES = [
    ("X = NEW", "X", VARIABLE),
    ("X = NEW", "X", VARIABLE),
    ("X = {'lr': NEW}", "X['lr']", ENTRY),
    ("X = dict(lr=NEW)", "X['lr']", ENTRY),
    ("X = {'optim': {'lr': NEW}}", "X['optim']['lr']", ["vendor.change([X], NEW)"]),
    ("X = [NEW, NEW]", "X[0]", ITEM),
    ("X = [NEW, NEW]", "X[-1]", ITEM),
    ("X = types.SimpleNamespace(lr=NEW)", "X.lr", OBJECT),
    ("class X:\n    lr = NEW", "X.lr", ATTRIBUTE),
    ("class KindX:\n    lr = NEW\nX = KindX()", "X.lr", SHADOWING),
    (
        "@dataclasses.dataclass\nclass KindX:\n    lr: float = NEW\nX = KindX()",
        "X.lr",
        [*OBJECT, "KindX.lr = NEW\nX = KindX()", "X = dataclasses.replace(X, lr=NEW)"],
    ),
    (
        "@dataclasses.dataclass\nclass KindX:\n    lr: float\n"
        "    def __post_init__(self):\n        self.lr /= 2\nX = KindX(NEW)",
        "X.lr",
        [*OBJECT, "X = dataclasses.replace(X)"],
    ),
    (
        "class KindX:\n    def __setattr__(self, key, value):\n"
        "        super().__setattr__(key, value / 2)\nX = KindX()\nX.lr = NEW",
        "X.lr",
        OBJECT,
    ),
    (
        "class KindX:\n    @property\n    def lr(self):\n        return self._lr\n"
        "    @lr.setter\n    def lr(self, value):\n        self._lr = value / 2\n"
        "X = KindX()\nX.lr = NEW",
        "X.lr",
        OBJECT,
    ),
    (
        "class KindX(dict):\n    def __getattr__(self, key):\n        return self[key]\n"
        "    __setattr__ = dict.__setitem__\nX = KindX(lr=NEW)",
        "X.lr",
        ["X['lr'] = NEW", "X.update(lr=NEW)", "vendor.change([X], NEW)"],
    ),
    (
        "class KindX:\n    kept = {}\n    def __getitem__(self, key):\n"
        "        return self.kept[key] * 2\n    def __setitem__(self, key, value):\n"
        "        self.kept[key] = value\nX = KindX()\nX['lr'] = NEW",
        "X['lr']",
        ["KindX.kept['lr'] = NEW"],
    ),
    (
        "parserX = argparse.ArgumentParser()\n"
        "parserX.add_argument('--lr', type=float, default=NEW)\nX = parserX.parse_args([])",
        "X.lr",
        [
            *OBJECT,
            "X = parserX.parse_args(['--lr', 'NEW'])",
            "X = parserX.parse_args('--l=NEW'.split())",
            "parserX.parse_args(['--lr=NEW'], namespace=X)",
            "parserX.set_defaults(lr=NEW)\nX = parserX.parse_args([])",
            "sys.argv = ['train', '--lr', 'NEW']\nX = parserX.parse_args()",
        ],
    ),
]
ASSIGNMENTS = ["AT = NEW", "AT = NEW", "AT /= 2", "AT = THERE", "AT, THERE = THERE, AT", "pass"]

FUNCTION = "def F():\n    global a, b\n"
# Where a block stands. What follows LATER is put after the program's next statement.
BLOCKS = [
    "if FLAG:\n    BODY",
    "if FLAG:\n    BODY\nelse:\n    BODY",
    "for _ in range(COUNT):\n    BODY",
    "for _ in vendor.times(COUNT):\n    BODY",
    "for _ in (1, 2):\n    BODY",
    "for G in vendor.times(2):\n    if G:\n        BODY\n    else:\n        BODY",
    "for _ in TURNS:\n    BODY\n    if FLAG:\n        break\nelse:\n    BODY",
    "for _ in TURNS:\n    if FLAG:\n        if FLAG:\n            continue\n    BODY",
    "for _ in TURNS:\n    BODY\n    if FLAG:\n        if FLAG:\n            break\n    BODY",
    "while FLAG:\n    BODY\n    break",
    "try:\n    BODY\n    RISK\n    BODY\nexcept Exception:\n    pass",
    "try:\n    RISK\nexcept Exception:\n    BODY\nelse:\n    BODY\nfinally:\n    BODY",
    "with contextlib.suppress(Exception):\n    BODY\n    RISK\n    BODY",
    "match COUNT:\n    case 0:\n        BODY\n    case _:\n        BODY",
    FUNCTION + "    BODY\nLATER\nF()",
    FUNCTION + "    BODY",
    FUNCTION + "    BODY\n    if FLAG:\n        if FLAG:\n            return\n    BODY\nF()",
    FUNCTION + "    for _ in TURNS:\n        if FLAG:\n            return\n    BODY\nF()",
    FUNCTION + "    try:\n        if FLAG:\n            return\n    finally:\n        BODY\nF()",
    FUNCTION + "    RISK\n    BODY\ntry:\n    F()\nexcept Exception:\n    pass",
    FUNCTION + "    BODY\nprint(F())",
    FUNCTION + "    BODY\nvendor.call(F, COUNT)",
    FUNCTION + "    BODY\nvendor.register(F)\nLATER\nvendor.fire()",
    FUNCTION + "    BODY\nvendor.register({'hook': F})\nLATER\nvendor.fire()",
    FUNCTION + "    BODY\nG = threading.Thread(target=F)\nLATER\nG.start()\nG.join()",
    FUNCTION + "    BODY\n    yield\n    BODY\nG = F()\nLATER\nnext(G)",
    FUNCTION + "    BODY\n    yield\n    BODY\nfor _ in F():\n    BODY",
    "@contextlib.contextmanager\n"
    + FUNCTION
    + "    BODY\n    yield\n    BODY\nwith F():\n    BODY",
    "@functools.cache\n" + FUNCTION + "    BODY\nF()\nLATER\nF()",
    "@vendor.twice\n" + FUNCTION + "    BODY\nF()",
    "def G(f):\n    return lambda: FLAG and f()\n@G\n" + FUNCTION + "    BODY\nF()",
    "def F(n):\n    global a, b\n    if n:\n        F(n - 1)\n    else:\n        BODY\nF(COUNT)",
    "class G:\n    def __enter__(self): pass\n"
    "    def __exit__(self, *_):\n        global a, b\n        BODY\nwith G():\n    BODY",
    "class G:\n    def __repr__(self):\n        global a, b\n        BODY\n        return ''\n"
    "F = G()\nLATER\nprint(F)",
    "class G:\n    def __add__(self, other):\n        global a, b\n        BODY\nG() + 1",
    "class G:\n    @property\n    def x(self):\n        global a, b\n        BODY\nG().x",
]
# Where the training stands.
ENDINGS = [
    *["TRAIN"] * 6,
    "rate = RATE\nBODY\nTRAIN:rate",
    "def F(rate=RATE):\n    TRAIN:rate\nBODY\nF()",
    "def F(rate=NEW):\n    TRAIN:rate\nF(**{'rate': RATE} if FLAG else {})",
    "def F(rate=NEW):\n    TRAIN:rate\nvendor.pass_to(F, RATE)",
    "def G(f):\n    return lambda **given: f(rate=RATE, **given)\n"
    "@G\ndef F(rate=NEW):\n    TRAIN:rate\nF()",
    "def F():\n    if FLAG:\n        if FLAG:\n            return RATE\n    return NEW\nTRAIN:F()",
    "def F():\n    try:\n        RISK\n        return RATE\n    except Exception:\n"
    "        return NEW\nTRAIN:F()",
    "def F():\n    try:\n        return RATE\n    finally:\n        return NEW\nTRAIN:F()",
    "def F():\n    yield RATE\nG = F()\nBODY\nfor rate in G:\n    TRAIN:rate",
    "def F():\n    TRAIN\nvendor.register(F)\nBODY\nvendor.fire()",
    "for _ in vendor.times(2):\n    TRAIN\n    BODY",
    "for _ in range(2):\n    BODY\n    TRAIN",
]
CHOICES = {
    "FLAG": ["YES", "NO", "ON", "OFF"],
    "COUNT": ["0", "1", "2"],
    "TURNS": ["(1, 2)", "range(2)", "vendor.times(0)"],
    "RISK": ["vendor.fail(YES)", "vendor.fail(NO)", "{}['x']", "1 / 0", "pass", "assert NO"],
}


def program(seed):
    return _Writer(seed).program()


class _Writer:
    def __init__(self, seed):
        self.random, self.count = random.Random(seed), 0
        self.places = {name: self.random.choice(PLACES) for name in "ab"}

    def program(self):
        setup = [self.fill(place[0], name) for name, place in self.places.items()]
        body = self.block(2, self.random.randint(1, 3))
        return "\n".join([HEAD, *setup, body, self.fill(self.random.choice(ENDINGS), "a", 1)])

    def block(self, depth, length):
        lines, later = [], ""
        for _ in range(length):
            now, _, then = self.statement(depth).partition("\nLATER\n")
            lines += [now, later]
            later = then
        return "\n".join(filter(None, [*lines, later]))

    def statement(self, depth):
        name = self.random.choice("aaab")
        if depth and self.random.random() < 0.55:
            return self.fill(self.random.choice(BLOCKS), name, depth)
        ways = self.random.choice([ASSIGNMENTS, self.places[name][2]])
        return self.fill(self.random.choice(ways), name)

    def fill(self, template, name, depth=0):
        self.count += 1
        other = "b" if name == "a" else "a"
        at, there = (self.places[each][1].replace("X", each) for each in (name, other))
        words = {"AT": at, "RATE": at, "THERE": there, "F": f"f{self.count}", "G": f"g{self.count}"}
        text = re.sub(
            r"(?m)^( *)TRAIN(?::(.*))?$",
            lambda line: indent(TRAIN.replace("RATE", line[2] or "RATE"), line[1]),
            re.sub(r"X\b", name, template),
        )
        text = re.sub(r"\b[A-Z]+\b", lambda word: self.word(word[0], words), text)
        return re.sub(
            r"(?m)^( *)BODY$",
            lambda line: indent(self.block(depth - 1, self.random.randint(1, 2)), line[1]),
            text,
        )

    def word(self, word, words):
        if word == "NEW":
            self.count += 1
            return f"0.{self.count:03}7"
        return self.random.choice(CHOICES[word]) if word in CHOICES else words.get(word, word)
