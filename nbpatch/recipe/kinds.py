"""The kinds of step. Each reads its YAML with the parameters filled in, or raises.

The same function checks a step when its recipe is loaded, with stand-ins for the parameters.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from nbpatch.model.wording import quoted
from nbpatch.recipe import placed_steps, run_steps
from nbpatch.recipe.insertion import INSERT, read_insert
from nbpatch.recipe.model import AssignStep, RewriteStep, SetStep, Step
from nbpatch.recipe.nodes import Node
from nbpatch.recipe.scope import ParameterValues
from nbpatch.recipe.settings import SET, read_settings
from nbpatch.recipe.shapes import (
    NUMBER,
    SCALAR,
    TEXT,
    Shape,
    about,
    by_name,
    one_or_more,
    table,
)
from nbpatch.recipe.values import is_dotted_name

ASSIGN = about("Variables by name, each to a Python expression.", by_name(minProperties=1))
REWRITE = table(
    {
        "find": about("Python: $NAME is one expression, $$$NAME arguments or statements.", SCALAR),
        "replace": about("Empty to remove a statement.", SCALAR),
        "where": about(
            "For a capture, patterns of which it must match one.", by_name(one_or_more())
        ),
        "unless": about("Matches that also match one of these are left alone.", one_or_more()),
        "imports": about("What the patterns' names mean. Added where needed.", one_or_more(TEXT)),
        "refuse": about("Refuse a match, with these words."),
        "warn": about("Warn of each match, with these words."),
    },
    "find",
)


class StepKind(NamedTuple):
    shape: Shape
    read: Callable[[Node, ParameterValues, str], Step]


def _set(body: Node, scope: ParameterValues, recipe: str) -> Step:
    return SetStep(recipe=recipe, settings=read_settings(body, scope))


def _assign(body: Node, scope: ParameterValues, recipe: str) -> Step:
    values = {}
    for name, node in body.mapping().items():
        if not is_dotted_name(name):
            raise node.key_error(f"{quoted(name)} is not a name, such as SEED or cfg.seed.")
        values[name] = scope.expression(node, name)
    if not values:
        raise body.error("`assign` needs at least one variable, as in `assign: {SEED: 7}`.")
    return AssignStep(recipe=recipe, values=values)


def _rewrite(body: Node, scope: ParameterValues, recipe: str) -> Step:
    from nbpatch.recipe.rule import RuleError, compile_rule

    entries = body.fields(REWRITE)
    if ("replace" in entries or "warn" in entries) == ("refuse" in entries):
        raise body.error("`rewrite` needs `replace` or `warn`, or else `refuse` alone.")

    def patterns(node: Node | None) -> tuple[str, ...]:
        items = node.one_or_more() if node else []
        return tuple(scope.code(item, roles=True, captures=True) for item in items)

    def message(key: str) -> str:
        if key in entries and not entries[key].text().strip():
            raise entries[key].error(f"`{key}` needs the words to say.")
        return (scope.argument(entries[key], key).text or key).strip() if key in entries else ""

    code = {
        key: scope.code(entries[key], roles=True, captures=True)
        for key in ("find", "replace")
        if key in entries
    }
    step = RewriteStep(
        recipe=recipe,
        find=code["find"],
        replace=code.get("replace"),
        where={name.lstrip("$"): patterns(node) for name, node in entries.mapping("where").items()},
        unless=patterns(entries.get("unless")),
        imports=patterns(entries.get("imports")),
        refuse=message("refuse"),
        warn=message("warn"),
    )
    try:
        compile_rule(step)
    except RuleError as error:
        raise entries[error.key].error(f"{error.key}: {error}") from None
    return step


STEP_KINDS = {
    "set": StepKind(SET, _set),
    "assign": StepKind(ASSIGN, _assign),
    "rewrite": StepKind(REWRITE, _rewrite),
    "insert": StepKind(INSERT, read_insert),
    "option": StepKind(run_steps.OPTION, run_steps.read_option),
    "group": StepKind(run_steps.GROUP, run_steps.read_group),
    "autocast": StepKind(run_steps.PRECISION.shape, run_steps.read_autocast),
    "accumulate": StepKind(NUMBER, run_steps.read_accumulate),
    "seed": StepKind(run_steps.SEED, run_steps.read_seed),
    "checkpoint": StepKind(run_steps.CHECKPOINT, run_steps.read_checkpoint),
    "unwrap": StepKind(placed_steps.UNWRAP, placed_steps.read_unwrap),
    "wrap": StepKind(placed_steps.WRAP, placed_steps.read_wrap),
    "argument": StepKind(placed_steps.ARGUMENT, placed_steps.read_argument),
    "move": StepKind(placed_steps.MOVE, placed_steps.read_move),
    "mend": StepKind(placed_steps.MEND, placed_steps.read_mend),
    "caution": StepKind(placed_steps.CAUTION, placed_steps.read_caution),
    "refuse": StepKind(
        about("The reason; on a second line, the next step."), run_steps.read_refuse
    ),
}
