"""The entries of a run's record: what the probe saw, as plain values."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from nbpatch.model.place import Place

Turn = Literal["waiting", "absent", "unknown"]


@dataclass(frozen=True, kw_only=True)
class ObservedClip:
    """A call that clipped gradients, which a scaler had multiplied by `scale`.

    It is `early` if a backward call came between it and the step.
    """

    kind: str = "norm"
    limit: float
    scale: float = 1.0
    early: bool = False
    place: Place | None = None


@dataclass(frozen=True, kw_only=True)
class ObservedStep:
    """`loss` sums the backward calls that fed the step. Steps with one `window` share them.

    At some steps the guesses say what a model that ignores its inputs would have scored: by giving
    each class the same odds, and by the best constant prediction. A `replayed` step ran in a CUDA
    graph, and its gradients were read afterwards.
    """

    step: int
    optimizer: int = 1
    window: int
    loss: float | None
    backwards: int = 1
    classes: int | None = None
    uniform_guess: float | None = None
    constant_guess: float | None = None
    # The loss is known to be made of functions that give no negative value.
    never_negative: bool = False
    smoothing: Sequence[float] = ()
    rates: Sequence[float]
    grad_norm: float = 1.0
    final_norm: float = 1.0
    clips: Sequence[ObservedClip] = ()
    scaled: bool = False
    skipped: bool = False
    replayed: bool = False
    carried: Sequence[str] = ()
    epoch: int = 0
    batch_size: int | None = None
    place: Place | None = None

    @property
    def rate(self) -> float | None:
        return max(self.rates, default=None)


@dataclass(frozen=True, kw_only=True)
class ObservedOptimizer:
    number: int = 1
    run: int = 1
    name: str
    place: Place | None = None
    device: str = "cpu"
    default_rate: float | None = None
    groups: Sequence[Mapping[str, Any]] = ()
    trained_before: bool = False
    # Its loss is an objective to raise.
    maximize: bool = False
    tf32: bool | None = None


@dataclass(frozen=True, kw_only=True)
class ObservedScheduler:
    """`steps` counts its optimizer's, and `position` is where it stood at the first of them."""

    name: str
    place: Place | None = None
    optimizer: int = 1
    calls: int
    steps: int
    turn: Turn = "unknown"
    follows_metric: bool = False
    position: int = 0
    replaced_by: int | None = None


@dataclass(frozen=True, kw_only=True)
class Starved:
    """A trainable parameter with no gradient at any step. A spare part is a library model's."""

    name: str
    optimizer: int = 1
    in_graph: bool = False
    spare_part: bool = False
    never_called: bool = False


@dataclass(frozen=True, kw_only=True)
class Travel:
    """How far an optimizer's weights went in its first `steps`, as the length of the whole move.

    `heading` is near 1 if they kept their direction, and near 0 if they wandered.
    """

    optimizer: int = 1
    distance: float
    heading: float | None = None
    steps: int


@dataclass(frozen=True, kw_only=True)
class WeightAverage:
    """The updates of an average of the weights, and the share of it that one was seen to keep."""

    updates: int = 0
    decay: float | None = None


@dataclass(frozen=True, kw_only=True)
class Outsider:
    """A parameter with gradients that no stepping optimizer holds."""

    name: str
    moved: bool = False
    fixed: bool = False
    idle_optimizer: Place | None = None


@dataclass(frozen=True, kw_only=True)
class NonFiniteStep:
    """What was bad as `step` began. If it was seen `late`, the weights and the batch were gone."""

    step: int
    loss: float | None
    gradients: Sequence[str] = ()
    weights: Sequence[str] = ()
    last_grad_norm: float | None = None
    late: bool = False
    largest_weight: float = 0.0
    largest_name: str = ""
    batch: Sequence[str] = ()
    place: Place | None = None


@dataclass(frozen=True, kw_only=True)
class PlayedSchedule:
    """A whole run's rates, or the `reason` why not all. The run is `length` ± `slack` steps."""

    optimizer: int = 1
    points: Sequence[tuple[int, float]] = ()
    length: int | None = None
    slack: int = 0
    reason: str = ""


@dataclass(frozen=True, kw_only=True)
class Skipped:
    """A command that was not run. For a `capture`, the notebook wanted its output."""

    kind: Literal["shell", "capture", "upload"] = "shell"
    text: str
    place: Place | None = None


@dataclass(frozen=True, kw_only=True)
class CellError:
    """`kinds` names its classes and its causes'. `function` is the one of torch's that raised."""

    name: str
    kinds: Sequence[str] = ()
    message: str
    module: str | None = None
    function: str = ""
    # The condition that failed on a GPU.
    assertion: str = ""
    place: Place | None = None


@dataclass(frozen=True, kw_only=True)
class Fingerprint:
    """A number for each parameter of a rank's optimizer, after it has taken `steps`."""

    optimizer: int = 1
    steps: int
    sums: Mapping[str, float]
    place: Place | None = None
