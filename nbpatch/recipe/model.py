"""The steps of a recipe once its parameters are filled in and every `use` is expanded."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import field

from nbpatch.model.frozen import frozen
from nbpatch.model.site import Location

ROLES = ("model", "optimizer", "scheduler", "scaler", "loss", "loader")
INSERT_ROLES = (*ROLES, "batch_loss", "validation_loss", "groups", "turn", "state", "trainer")
PLACES = (
    *("start", "definitions", "setup", "start-of-turn", "before-backward", "after-backward"),
    *("gradients", "before-step", "after-step", "end-of-epoch", "end-of-turn", "end"),
)
HABITS = ("resumes", "stops-early", "averages", "uses-tf32")
PRECONDITIONS = ("copyable-model", "scalar-loss", "fixed-groups", "tf32-not-overridden")


@frozen
class Number:
    """A number, and the Python literal nearest to how the user spelled it."""

    value: int | float
    text: str


@frozen
class Auto:
    """Leaves the value to the setting's own code."""


@frozen
class Percent:
    """A share of the run, such as 3%."""

    fraction: float
    text: str


@frozen
class Names:
    names: tuple[str, ...]


@frozen
class Requirement:
    """What a step needs before it may edit: a kind, which is a key of `requires`, and a value."""

    kind: str
    value: str


@frozen
class Bound:
    """A policy that leaves a value alone if it is in range, and else sets it to `otherwise`."""

    at_least: Number | None
    at_most: Number | None
    otherwise: Number | Auto | Percent


SettingValue = Number | Auto | Bound | Percent | Names | str | tuple[Number, ...]


@frozen(kw_only=True)
class Step:
    """`when` gives, for each fact about a run, the values for which the step applies."""

    recipe: str
    optional: bool = False
    when: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    requires: tuple[Requirement, ...] = ()


@frozen(kw_only=True)
class SetStep(Step):
    settings: Mapping[str, SettingValue]
    recipes: Mapping[str, str] = field(default_factory=dict)  # by setting, once steps are joined


@frozen(kw_only=True)
class AssignStep(Step):
    """Sets each variable, by its plain or dotted name, to a Python expression."""

    values: Mapping[str, str]


@frozen(kw_only=True)
class RewriteStep(Step):
    """Replaces what matches `find`. `refuse` and `warn` are what to say of a match."""

    find: str
    replace: str | None
    where: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    unless: tuple[str, ...] = ()
    imports: tuple[str, ...] = ()
    refuse: str = ""
    warn: str = ""


@frozen
class Insertion:
    """Code for one of PLACES. Roles still stand as `$name`; in `shape`, so do the parameters."""

    place: str
    code: str
    shape: str


@frozen(kw_only=True)
class InsertStep(Step):
    """`new` are the code's own names, `kept` the global ones, and `given` overrides roles."""

    parts: tuple[Insertion, ...]
    imports: tuple[str, ...] = ()
    new: tuple[str, ...] = ()
    kept: tuple[str, ...] = ()
    given: Mapping[str, str] = field(default_factory=dict)
    unless: str = ""
    once: bool = False


@frozen(kw_only=True)
class RefuseStep(Step):
    words: str


@frozen(kw_only=True)
class OptionStep(Step):
    """Python for a framework's `options`, and for the arguments of the call that `start`s it.

    It is refused unless the trainer has what it `needs`, `logs` these metrics and `avoids` these
    values of its options.
    """

    options: Mapping[str, str] = field(default_factory=dict)
    start: Mapping[str, str] = field(default_factory=dict)
    callback: str = ""
    imports: tuple[str, ...] = ()
    needs: tuple[str, ...] = ()
    logs: tuple[str, ...] = ()
    avoids: Mapping[str, str] = field(default_factory=dict)
    beside: str = ""  # a callback of the same class that has this argument is another one
    patience: int = 0  # evaluations that have to fit into the run
    once: bool = False


@frozen(kw_only=True)
class GroupStep(Step):
    """Gives the `vectors` or the `head` their own value of an optimizer's option."""

    members: str
    option: str
    value: Number | Auto
    module: str = ""


@frozen(kw_only=True)
class AutocastStep(Step):
    precision: str


@frozen(kw_only=True)
class AccumulateStep(Step):
    batches: Number


@frozen(kw_only=True)
class SeedStep(Step):
    seed: Number
    keeps_any: bool = False  # a run that has a seed is left alone


@frozen(kw_only=True)
class CheckpointStep(Step):
    """An empty `path` is a file named after the notebook."""

    path: str
    every: Number


@frozen(kw_only=True)
class PlacedStep(Step):
    """Acts `at` some places. With none, where the code shows one of `causes`, or else on all `of`.

    `of` names the calls that it may act on.
    """

    at: tuple[Location, ...] = ()
    causes: tuple[str, ...] = ()
    of: tuple[str, ...] = ()


@frozen(kw_only=True)
class UnwrapStep(PlacedStep):
    """Takes a call, or a layer of a `Sequential`, out of a tensor's way."""


@frozen(kw_only=True)
class WrapStep(PlacedStep):
    """Puts `code` around a call, as its `$value`; or `layer` after a layer of a `Sequential`."""

    code: str
    layer: str = ""


@frozen(kw_only=True)
class ArgumentStep(PlacedStep):
    arguments: Mapping[str, str]


@frozen(kw_only=True)
class MoveStep(PlacedStep):
    """Moves a call's statement to a place of the run."""

    to: str


@frozen(kw_only=True)
class MendStep(PlacedStep):
    """One of the mends that take several edits. An option that is left at `auto` is not given."""

    name: str
    options: Mapping[str, int | float | str | tuple[Location, ...]] = field(default_factory=dict)


@frozen(kw_only=True)
class CautionStep(Step):
    """Warns of each cause of a stuck loss that the code shows, but for those that are `mended`."""

    mended: tuple[str, ...] = ()
