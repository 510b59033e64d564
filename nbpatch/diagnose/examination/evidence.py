"""What the examination reports, as plain JSON values. This module needs no torch.

A site is the text of a `Site`, or None where no code of the user's was running.
"""

from __future__ import annotations

from typing import Literal, TypedDict

Task = Literal["classes", "binary", "regression"]
Scale = Literal["logits", "log-probabilities", "probabilities", "values"]
Source = Literal["inputs", "targets", "masked-row", "operation", "gradient", "weights"]


class Located(TypedDict):
    """An operation. `at` is where the user calls it, or builds it if a container calls it."""

    name: str
    at: str | None
    layer: str


class Normalised(TypedDict):
    """A softmax along `dim`, where `right_dim` holds what it should sum over."""

    operation: Located
    shape: list[int]
    dim: int
    right_dim: int


class Output(TypedDict):
    """What a loss is given. `activation` made its logits or values, if that was no plain layer.

    `normalised`: a softmax or sigmoid that the loss needs comes after that, and is looked through.
    """

    task: Task
    loss: Located
    expects: Scale
    classes: int
    class_dim: int
    activation: Located | None
    low: float
    high: float
    zeros: float
    sums_to_one: bool
    is_rectified: bool
    normalised: bool
    takes_log: bool
    wrong_axis: Normalised | None
    target_low: float
    target_high: float


class Broadcast(TypedDict):
    """`operand` is the one with an axis too many, and `dim` that axis."""

    operation: Located
    shapes: list[list[int]]
    result: list[int]
    operand: int
    dim: int


class Rejected(TypedDict):
    """Targets for which a loss function raised an error. `classes` is 0 for a binary loss."""

    loss: Located
    low: float
    high: float
    classes: int


class Shift(TypedDict):
    """The target at position t is the input at t + `by`, in all `compared` places."""

    by: int
    compared: int
    example: list[list[float]]
    loss_at: str | None
    call_at: str | None
    inputs_at: str | None
    targets_at: str | None
    time_dim: int


class Leak(TypedDict):
    """How far the prediction at `position` moved, as a share of its size, when later inputs did.

    The targets are the inputs `by` places on.
    """

    by: int
    size: float
    position: int
    operation: Located | None
    time_dim: int
    call_at: str | None


class Mixing(TypedDict):
    """A sequence layer that runs along the inputs' first axis. `sure`: that axis is the batch."""

    operation: Located
    built_at: str | None
    shape: list[int]
    batch_first: bool
    size: float
    sure: bool


class Inputs(TypedDict):
    """The scale of the features. `made_at` is given only if standardising there is safe."""

    means: list[float]
    deviations: list[float]
    features: int
    dims: int
    per: Literal["column", "channel", "feature"]
    source_at: str | None
    made_at: str | None
    layer_at: str | None


class Embeddings(TypedDict):
    sites: list[str]
    deviation: float


class EvalMode(TypedDict):
    layers: list[str]
    call_at: str | None
    eval_at: str | None
    step: int


class Outsiders(TypedDict):
    """Where the layers were built whose weights no optimizer holds.

    `is_loose`: one is called by a model that does not count it among its parts.
    """

    optimizer_at: str | None
    unregistered_at: str | None
    is_loose: bool
    later_at: str | None
    left_out: list[str]


class NonFinite(TypedDict):
    """The first NaN or infinity. `largest` is the largest finite input of the operation."""

    source: Source
    operation: Located
    step: int
    share: float
    largest: float
    source_at: str | None


class Ignored(TypedDict):
    """Of `batches`, `empty` had no target that counts."""

    batches: int
    empty: int
    at: str | None


class Loop(TypedDict):
    """`wasteful` steps trained on less than half of the `forwards` before them."""

    steps: int
    wasteful: int
    forwards: int
    cleared: int
    loader_passes: int
    step_at: str | None
    backward_at: str | None
    clear_at: str | None
    optimizer_at: str | None
    updates: list[float]
    half_eps: float | None


class Scheduled(TypedDict):
    name: str
    calls: int
    at: str | None
    made_at: str | None


class Scores(TypedDict):
    """Each batch's loss and accuracy by the textbook formula, beside those of guessing."""

    task: Task
    losses: list[float]
    accuracies: list[float]
    guess: float
    guess_accuracy: float


class Experiments(TypedDict):
    """A copy of the model, trained from its first weights by the examination itself.

    `relation` is how much better it does on held-out samples than with their inputs shuffled, in
    standard errors. `fit` is the loss reached on one batch, as a share of that of guessing.
    """

    relation: float | None
    held_out: int
    thorough: bool
    fit: float | None
    targets_at: str | None


class Evidence(TypedDict, total=False):
    outputs: list[Output]
    broadcast: Broadcast
    rejected: Rejected
    shift: Shift
    leak: Leak
    mixing: Mixing
    inputs: Inputs
    linear_stack: list[Located]
    embeddings: Embeddings
    eval_mode: EvalMode
    attention_axis: Normalised
    masked_rows: Located
    dead_units: float
    outsiders: Outsiders
    cuts: list[str]
    non_finite: NonFinite
    ignored: Ignored
    loop: Loop
    scheduler: Scheduled
    scores: Scores
    experiments: Experiments
    errors: list[str]
