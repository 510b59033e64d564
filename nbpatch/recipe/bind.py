"""Give a recipe's parameters their values, and expand it into plain steps."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice

from nbpatch.frameworks import framework_names
from nbpatch.model.errors import NbpatchError
from nbpatch.model.wording import unknown
from nbpatch.recipe.definition import Recipe, StepEntry
from nbpatch.recipe.kinds import STEP_KINDS
from nbpatch.recipe.model import Step
from nbpatch.recipe.nodes import Node
from nbpatch.recipe.requirements import read_requirements
from nbpatch.recipe.scope import Argument, ParameterValues
from nbpatch.recipe.values import ValueType

MAX_STEPS = 1000


def conditions() -> dict[str, ValueType]:
    """What `when` can ask of a run."""
    return {
        "framework": ValueType("str", choices=tuple(framework_names())),
        "loop": ValueType("str", choices=("nested", "flat")),
        "optimizer": ValueType("str"),
        "precision": ValueType("str", choices=("fp32", "fp16", "bf16")),
    }


def bind(recipe: Recipe, arguments: Mapping[str, str]) -> tuple[Step, ...]:
    """The steps of `recipe`, given its arguments as the user typed them."""
    for name in arguments:
        if name not in recipe.params:
            raise NbpatchError(f"{recipe.name}: {unknown('parameter', name, recipe.params)}")
    for name, param in recipe.params.items():
        if param.default is None and name not in arguments:
            about = f" ({param.help.rstrip('.')})" if param.help else ""
            raise NbpatchError(
                f"{recipe.name} needs {name}{about}", advice=f"Give it with --set {name}=VALUE."
            )
    return _steps(recipe, {name: _given(recipe, name, text) for name, text in arguments.items()})


def check(recipe: Recipe) -> None:
    """Raise for whatever is wrong with the recipe regardless of its arguments."""
    required = (name for name, param in recipe.params.items() if param.default is None)
    _steps(recipe, {name: _given(recipe, name, None) for name in required})


def _given(recipe: Recipe, name: str, text: str | None) -> Argument:
    return Argument(text, lambda why: NbpatchError(f"{recipe.name}: {name}: {why}"))


def _default(recipe: Recipe, name: str) -> Argument:
    param = recipe.params[name]
    return Argument(param.default, lambda why: param.node.error(f"the default of {name}: {why}"))


def _steps(recipe: Recipe, arguments: Mapping[str, Argument]) -> tuple[Step, ...]:
    steps = tuple(islice(_expand(recipe, arguments), MAX_STEPS + 1))
    if len(steps) > MAX_STEPS:
        raise NbpatchError(
            f"comes to more than {MAX_STEPS} steps", advice="Split it.", file=recipe.file
        )
    return steps


def _expand(recipe: Recipe, arguments: Mapping[str, Argument]) -> Iterator[Step]:
    scope = ParameterValues(
        {name: param.type for name, param in recipe.params.items()},
        {name: arguments.get(name) or _default(recipe, name) for name in recipe.params},
    )
    for name, argument in scope.arguments.items():
        argument.parse(scope.types[name])
    for entry in recipe.entries:
        optional = bool(
            entry.optional and scope.value(entry.optional, "optional", ValueType("bool"))
        )
        when = _conditions(entry.when, scope) if entry.when else {}
        requires = tuple(read_requirements(entry.requires, scope)) if entry.requires else ()
        if entry.used:
            steps = _expand(entry.used, _passed_on(entry, entry.used, scope))
        else:
            steps = iter([STEP_KINDS[entry.kind].read(entry.body, scope, recipe.name)])
        for step in steps:
            step = replace(step, requires=(*requires, *step.requires))
            yield replace(step, optional=step.optional or optional, when=_both(when, step.when))


def _passed_on(entry: StepEntry, used: Recipe, scope: ParameterValues) -> dict[str, Argument]:
    given = entry.body.mapping(used.params, f"parameter of {used.name}")
    for name, param in used.params.items():
        if param.default is None and name not in given:
            raise entry.body.error(f"{used.name} needs {name}", f"Add `with: {{{name}: VALUE}}`.")
    return {name: scope.pass_on(node, name, used.params[name].type) for name, node in given.items()}


def _conditions(when: Node, scope: ParameterValues) -> dict[str, tuple[str, ...]]:
    types = conditions()
    return {
        key: tuple(str(scope.value(item, key, types[key])) for item in node.one_or_more())
        for key, node in when.mapping(types, "condition").items()
    }


def _both(
    outer: Mapping[str, tuple[str, ...]], inner: Mapping[str, tuple[str, ...]]
) -> dict[str, tuple[str, ...]]:
    return {
        key: tuple(value for value in values if value in outer.get(key, values))
        for key, values in {**outer, **inner}.items()
    }
