"""Reword a notebook at random: its patch must train just as the original's does."""

import random
import re
from functools import cache
from textwrap import indent

import pytest
from pytest import approx

from tests.harness.running import train
from tests.harness.snippets import SETUP, apply

SETTINGS = {"rate": 0.01, "limit": 5.0, "smoothing": 0.1, "epochs": 4, "window": 2}
STATEMENTS = [
    "criterion = nn.CrossEntropyLoss(label_smoothing=smoothing)",
    "optimizer = optim.AdamW(model.parameters(), lr=rate, weight_decay=rate)",
    "scheduler = optim.lr_scheduler.StepLR(optimizer, 1)",
    """\
for epoch in range(epochs):
    for index, (x, y) in enumerate(loader):
        (criterion(model(x), y) / window).backward()
        if (index + 1) % window == 0:
            nn.utils.clip_grad_norm_(model.parameters(), limit)
            optimizer.step()
            optimizer.zero_grad()
    scheduler.step()""",
]
# Among these are the names that a patch would like to use itself.
NEW_NAMES = [
    "warmup_steps",
    "total_steps",
    "lr_factor",
    "min_lr_ratio",
    "step",
    "progress",
    "q",
    "lr",
]
HOLDERS = [
    ("cfg = dict({pairs})", "cfg['{}']"),
    ("import types\ncfg = types.SimpleNamespace({pairs})", "cfg.{}"),
    ("class cfg:\n{lines}", "cfg.{}"),
    ("import dataclasses\n@dataclasses.dataclass\nclass Cfg:\n{fields}\ncfg = Cfg()", "cfg.{}"),
]


def replace_name(statements, old, new):
    return [re.sub(rf"(?<![\w.']){old}\b(?!=)", new, each) for each in statements]


def define_settings(rng):
    if rng.random() < 0.3:
        return [*(f"{name} = {value}" for name, value in SETTINGS.items()), *STATEMENTS]
    holder, access = rng.choice(HOLDERS)
    statements = STATEMENTS
    for name in SETTINGS:
        statements = replace_name(statements, name, access.format(name))
    entries = SETTINGS.items()
    definition = holder.format(
        pairs=", ".join(f"{name}={value}" for name, value in entries),
        lines="\n".join(f"    {name} = {value}" for name, value in entries),
        fields="\n".join(f"    {name}: float = {value}" for name, value in entries),
    )
    return [definition, *statements]


def rename(statements, rng):
    old_names = ["criterion", "optimizer", "scheduler", "epoch", "index", "cfg"]
    for old, new in zip(rng.sample(old_names, 3), rng.sample(NEW_NAMES, 3), strict=True):
        statements = replace_name(statements, old, new)
    return statements


def alias(statements, rng):
    name = rng.choice(["optimizer", "scheduler", "model", "loader", "nn", "criterion"])
    return [*statements[:-1], f"same = {name}", *replace_name(statements[-1:], name, "same")]


def wrap(statements, rng):
    start = rng.randrange(len(statements))
    body = indent("\n".join(statements[start:]), "    ")
    return [*statements[:start], f"def main(model, loader):\n{body}", "main(model, loader)"]


def split(statements, rng):
    return "".join(each + rng.choice("\n\f") for each in statements).rstrip().split("\f")


def patched_updates(sources):
    outcome, result = apply("fix-stuck-loss", [SETUP, *sources], max_grad_norm=0.6, warmup_steps=5)
    print("\n# %%\n".join(result))
    assert outcome.status == "changed", outcome.reason
    run = train(result).run
    assert run.option("weight_decay") == [SETTINGS["rate"]]
    return [
        number for each in run.updates for number in (*each.rates, each.raw_norm, each.used_norm)
    ]


@cache
def reference():
    return patched_updates(
        [*(f"{name} = {value}" for name, value in SETTINGS.items()), *STATEMENTS]
    )


@pytest.mark.parametrize(
    "seed", [*range(6), *(pytest.param(n, marks=pytest.mark.matrix) for n in range(6, 30))]
)
def test_a_reworded_notebook_trains_the_same_way_once_patched(seed):
    rng = random.Random(seed)
    statements = define_settings(rng)
    for reword in (alias, rename, wrap):
        if rng.random() < 0.7:
            statements = reword(statements, rng)
    assert patched_updates(split(statements, rng)) == approx(reference())
