"""Write recipes as a person would: short YAML, with a parameter for each value."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import yaml

from nbpatch.analysis.codegen import spell
from nbpatch.analysis.values import as_op
from nbpatch.model.errors import NbpatchError
from nbpatch.model.outcomes import Plain
from nbpatch.model.settings import LENGTH_SETTINGS, LORA_TARGETS, SETTINGS
from nbpatch.notebook.files import write_bytes
from nbpatch.project import journal
from nbpatch.recipe.bind import bind
from nbpatch.recipe.find import recipe_from_text
from nbpatch.recipe.load import VERSION
from nbpatch.recipe.model import Step
from nbpatch.recipe.settings import SETTING_TYPES
from nbpatch.recipe.sources import SUFFIXES
from nbpatch.training.run import Run
from nbpatch.training.setting import Setting, traced

DECAYS = ("cosine", "linear")
FLOOR_PRECISION = 1e-5  # a floor is worked out from the curve, and is no nearer than this
_LONGEST_LINE = 1000  # folding would break a line of code in two


@dataclass
class Outline:
    """A recipe's parameters and steps as plain data. Every scalar is text, to keep its spelling."""

    params: dict[str, dict[str, str]] = field(default_factory=dict)
    steps: list[dict[str, Any]] = field(default_factory=list)

    def __add__(self, other: Outline) -> Outline:
        return Outline(self.params | other.params, self.steps + other.steps)

    def as_optional(self) -> Outline:
        """Marks each step as optional, but for an `insert`, which has nothing to match."""
        steps = [step if "insert" in step else {**step, "optional": "true"} for step in self.steps]
        return Outline(self.params, steps)

    def text(self, description: str) -> str:
        params = {name: Inline(entries) for name, entries in self.params.items()}
        content = {"version": VERSION, "description": description, "params": params}
        content = {key: value for key, value in content.items() if value}
        return yaml.dump(
            {**content, "steps": self.steps},
            Dumper=_Dumper,
            sort_keys=False,
            allow_unicode=True,
            width=_LONGEST_LINE,
        )

    def bound(self, name: str, arguments: Mapping[str, str] | None = None) -> tuple[Step, ...]:
        """Its steps, loaded from its text so that they are what a saved file would give."""
        return bind(recipe_from_text(self.text(""), name), arguments or {})


def settings_outline(values: Mapping[str, str], optimizers: Sequence[str] = ()) -> Outline:
    """One `set` step, for runs with one of these optimizers if any are named."""
    if not values:
        return Outline()
    lengths = LENGTH_SETTINGS if values.get("schedule") in DECAYS else ()
    values = {**values, **{name: values.get(name, "auto") for name in lengths}}
    params = {
        name: {
            "type": "str" if name == "betas" else SETTING_TYPES[name].kind,
            "default": text,
            "help": SETTINGS[name].help,
        }
        for name, text in values.items()
        if name != "schedule"
    }
    step = {"set": {name: f"${name}" if name in params else values[name] for name in values}}
    when = {"when": Inline(optimizer=list(optimizers))} if optimizers else {}
    return Outline(params, [{**step, **when}])


def largest(value: Plain) -> float:
    """The largest of the parameter groups' values, which is the one that `set` changes."""
    listed = value if isinstance(value, list) else [value]
    return max((each for each in listed if isinstance(each, int | float)), default=0)


def percent(share: float) -> str:
    return f"{100 * share:g}%"


def as_meant(run: Run, name: str) -> Setting:
    """The setting; a warmup of `min(2000, total)` is 2000, even where the total cannot be told."""
    setting = run.setting(name)
    if name == "warmup_steps" and (share := run.warmup_share()):
        return replace(setting, status="found", value=percent(share))
    is_open = name == "warmup_steps" and setting.status == "unknown" and setting.values
    capped = as_op(setting.values[0], "min") if is_open else None
    limits = [each for each in capped.operands if each.number] if capped else []
    warming = (each.warming for each in run.schedules)
    counts_steps = all(part.pace == "step" for part in warming if part)
    return traced(limits) if len(limits) == 1 and counts_steps else setting


def spelling(name: str, setting: Setting) -> str:
    """A setting that was found, as a recipe takes it, and as the notebook spells it if it does."""
    if isinstance(setting.value, str):
        return setting.value
    if name == LORA_TARGETS and isinstance(setting.value, list):
        return ", ".join(map(str, setting.value))
    if name == "betas" and isinstance(setting.value, list):
        return ", ".join(map(spell, setting.value))
    number = largest(setting.value)
    if name == "min_lr_ratio" and number < FLOOR_PRECISION:
        number = 0.0
    is_whole = SETTING_TYPES[name].kind == "int"
    literal = re.compile(r"[\d_]+" if is_whole else r"[\d_]*\.?[\d_]*(?:[eE][-+]?\d+)?")
    for value in setting.values:
        if value.number == number and (text := value.root.text) and literal.fullmatch(text):
            return text
    return spell(int(number) if is_whole and number == int(number) else number)


def check_recipe_path(path: Path) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise NbpatchError("a recipe's file ends in .yaml", advice="Give another name.", file=path)


def save_recipe(path: Path, text: str) -> None:
    """A recipe that is overwritten can be brought back with `undo`."""
    check_recipe_path(path)
    write = journal.Write(path, path.read_bytes() if path.is_file() else None, text.encode())
    with journal.recorded([write], ""):
        write_bytes(path, write.after)


class Inline(dict[str, Any]):
    """A mapping that is written on one line."""


class _Dumper(yaml.SafeDumper):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)

    def ignore_aliases(self, data: object) -> bool:
        return True


def _represent_text(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    if "\n" in text:
        return dumper.represent_scalar("tag:yaml.org,2002:str", f"{text}\n", style="|")
    # A recipe's scalars are read as text, so numbers and booleans need no quotes.
    is_bare = re.fullmatch(r"[-+]?[\d.][\w.+-]*|true|false", text)
    tag = dumper.resolve(yaml.ScalarNode, text, (bool(is_bare), False))  # type: ignore[no-untyped-call]
    return dumper.represent_scalar(tag, text)


def _represent_inline(dumper: _Dumper, entries: Inline) -> yaml.MappingNode:
    return dumper.represent_mapping("tag:yaml.org,2002:map", entries, flow_style=True)


_Dumper.add_representer(str, _represent_text)
_Dumper.add_representer(Inline, _represent_inline)
