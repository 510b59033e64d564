"""Compose runnable training notebooks from the independent habits in `habits.yaml`."""

import random
import re
from pathlib import Path
from textwrap import indent

import yaml

HABITS = yaml.safe_load(Path(__file__).with_name("habits.yaml").read_text("utf-8"))
BASE = HABITS.pop("base")

# How often a habit is not the plain one. Frameworks are slow to run, so they are rare.
ODDS = {"framework": 0.12, "names": 0.15, "checkpoint": 0.2, "turns": 0.25, "data": 0.35}
USUAL_ODDS = 0.45


def choose(seed):
    """The habits of one notebook that are not the plain ones."""
    rng = random.Random(seed)
    habits = {
        habit: rng.choice([*choices][1:])
        for habit, choices in HABITS.items()
        if rng.random() < ODDS.get(habit, USUAL_ODDS)
    }
    cells = compose(habits)
    return {key: value for key, value in habits.items() if compose(without(habits, key)) != cells}


def without(habits, habit):
    return {key: value for key, value in habits.items() if key != habit}


def compose(habits):
    """The notebook's cells."""
    cells = (cell.strip("\n") for cell in re.split(r"(?m)^# %%$", text_of("notebook", habits)))
    return [cell for cell in cells if cell]


def text_of(wanted, habits):
    slots = dict(BASE)
    for habit, choices in HABITS.items():
        for slot, text in choices[habits.get(habit) or next(iter(choices))].items():
            name = slot.removesuffix("+")
            earlier = slots.get(name, "").rstrip("\n") if slot != name else ""
            slots[name] = earlier + "\n" * bool(earlier and text[0] != ",") + text
    return _expand(wanted, slots)


def _expand(slot, slots):
    def lines(match):
        text = _expand(match[2], slots).rstrip("\n")
        return indent(text, match[1]) + "\n" if text else ""

    text = re.sub(r"(?m)^( *)<(\w+)>$\n?", lines, slots.get(slot, ""))
    return re.sub(r"\$(\w+)", lambda match: _expand(match[1], slots), text)
