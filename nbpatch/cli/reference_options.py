"""The options of the reference trainer."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import click
from click.core import ParameterSource

from nbpatch.cli.options import RareOption
from nbpatch.validate.reference.options import RECALL_SHARES, SIZES, ReferenceOptions

_DEFAULTS = ReferenceOptions()
_FIELDS = ("size", "seeds", "task")
_OPTIONS = (
    click.option(
        "--reference",
        is_flag=True,
        help="Run none of the notebook: train a bundled small GPT under its settings.",
    ),
    click.option(
        "--size",
        cls=RareOption,
        type=click.Choice(list(SIZES)),
        default=_DEFAULTS.size,
        show_default=True,
        help="The reference model, and its steps unless --steps is given. large is for a GPU.",
    ),
    click.option(
        "--seeds",
        cls=RareOption,
        type=click.IntRange(2, 100),
        default=_DEFAULTS.seeds,
        show_default=True,
        metavar="N",
        help="Reference runs on each side, with seeds that count up from --seed.",
    ),
    click.option(
        "--task",
        cls=RareOption,
        type=click.Choice(list(RECALL_SHARES)),
        default=_DEFAULTS.task,
        show_default=True,
        help="What the reference model learns. mixed gives a fifth of the steps to recall.",
    ),
)


def given_flags(*names: str) -> list[str]:
    """The flags that the user typed, of the current command's parameters with these names."""
    context = click.get_current_context()
    return [
        parameter.opts[-1]
        for parameter in context.command.params
        if parameter.name in names
        and context.get_parameter_source(parameter.name) is not ParameterSource.DEFAULT
    ]


def reference_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds the options, and hands them over as `reference: ReferenceOptions | None`."""

    @functools.wraps(command)
    def with_options(*, reference: bool, **given: Any) -> Any:
        fields = {name: given.pop(name) for name in _FIELDS}
        if not reference:
            if stray := given_flags(*_FIELDS):
                raise click.UsageError(f"{stray[0]} is for the reference trainer. Add --reference.")
            return command(reference=None, **given)
        if stray := given_flags("kernel", "allow_shell", "stand_in", "metric", "budget"):
            raise click.UsageError(f"--reference runs no notebook, so leave out {stray[0]}.")
        fields["data"] = given["running"].data
        if fields["data"] and fields["task"] == "recall":
            raise click.UsageError("--task recall reads no text. Use --task mixed with --data.")
        steps = click.get_current_context().params["steps"] if given_flags("steps") else None
        return command(reference=ReferenceOptions(steps=steps, **fields), **given)

    return functools.reduce(lambda inner, add: add(inner), reversed(_OPTIONS), with_options)
