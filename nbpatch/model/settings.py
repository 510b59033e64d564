"""The one table of training settings. Frameworks say where each lives; all else is said here."""

from __future__ import annotations

import math
from typing import Final, Literal

from nbpatch.model.frozen import frozen

LR: Final = "lr"
MAX_GRAD_NORM: Final = "max_grad_norm"
WARMUP_STEPS: Final = "warmup_steps"
LABEL_SMOOTHING: Final = "label_smoothing"
SCHEDULE: Final = "schedule"
MIN_LR_RATIO: Final = "min_lr_ratio"
TOTAL_STEPS: Final = "total_steps"
TOTAL_TOKENS: Final = "total_tokens"
SEQ_LEN: Final = "seq_len"
WEIGHT_DECAY: Final = "weight_decay"
BETAS: Final = "betas"
MOMENTUM: Final = "momentum"
BATCH_SIZE: Final = "batch_size"
ACCUMULATION: Final = "accumulation"
EPOCHS: Final = "epochs"
PRECISION: Final = "precision"
SEED: Final = "seed"
LORA_RANK: Final = "lora_rank"
LORA_ALPHA: Final = "lora_alpha"
LORA_DROPOUT: Final = "lora_dropout"
LORA_TARGETS: Final = "lora_targets"

LONGEST_AUTO_WARMUP = 2000
AUTO_WARMUP_SHARE = 10  # one step in ten


@frozen
class ValueRange:
    """What `set` accepts. `min` and `max` are in the range; `above` and `below` are outside it."""

    kind: Literal["float", "int", "str"]
    min: float | None = None
    max: float | None = None
    above: float | None = None
    below: float | None = None
    choices: tuple[str, ...] = ()
    takes_auto: bool = False
    takes_share: bool = False  # of the run, as in 3%


@frozen
class SettingKind:
    """One row of the table.

    A `curve` setting shapes the schedule, and a `length` one tells it how long the run is; they
    are changed together. Code that shares a `structural` one, such as a reshape that uses the
    batch size, has to follow its new value. Reports leave an `adapter` one out of a run with none.
    """

    help: str
    accepts: ValueRange | None  # None if `set` cannot change it
    group: Literal["plain", "curve", "length", "structural", "adapter"] = "plain"
    is_read: bool = True  # False for an input that no notebook states
    neutral: float | str | None = None  # what a run without the setting amounts to
    heading: str = ""  # of its column in the overview of a folder
    aliases: tuple[str, ...] = ()  # for --only and --except
    migrates: bool = False
    migrates_if_named: bool = False
    recipe: str = ""  # the built-in one that sets it
    if_missing: str = ""  # what `inspect` notes of a run without it
    usual_names: str = ""  # a pattern, used only to point at variables that reach no run


_COUNT = ValueRange("int", min=1)
_LENGTH = ValueRange("int", min=1, takes_auto=True)

SETTINGS: Final = {
    LR: SettingKind(
        "Peak learning rate.",
        ValueRange("float", above=0, takes_auto=True),
        heading="lr",
        aliases=("rate", "learning_rate"),
        migrates=True,
        recipe="set-lr",
        usual_names=r"(max_|peak_|base_)?(lr|learning_?rate)",
    ),
    MAX_GRAD_NORM: SettingKind(
        "Largest norm of all gradients together.",
        ValueRange("float", above=0),
        neutral=math.inf,
        heading="clip",
        aliases=("clip", "clipping"),
        migrates=True,
        recipe="clip-grad-norm",
        if_missing="gradients are not clipped",
        usual_names=r"\w*(grad\w*_(clip|norm)|clip_?(grad|norm))\w*|clip",
    ),
    WARMUP_STEPS: SettingKind(
        "Optimizer steps of warmup.",
        ValueRange("int", min=0, takes_auto=True, takes_share=True),
        "curve",
        neutral=0,
        heading="warmup",
        aliases=("warmup",),
        migrates=True,
        recipe="warmup",
        if_missing="there is no warmup",
        usual_names=r"\w*warm_?up\w*",
    ),
    LABEL_SMOOTHING: SettingKind(
        "Amount of smoothing; 0 is none.",
        ValueRange("float", min=0, below=1),
        neutral=0.0,
        heading="smoothing",
        aliases=("smoothing",),
        migrates=True,
        recipe="label-smoothing",
        usual_names=r"(label_)?smoothing\w*",
    ),
    SCHEDULE: SettingKind(
        "How the rate decays.",
        ValueRange("str", choices=("cosine", "linear", "constant")),
        "curve",
        neutral="constant",
        heading="schedule",
        migrates=True,
        recipe="cosine-decay",
        if_missing="the rate never decays",
    ),
    MIN_LR_RATIO: SettingKind(
        "Final rate as a share of the peak.", ValueRange("float", min=0, max=1), "curve"
    ),
    TOTAL_STEPS: SettingKind(
        "Optimizer steps in the whole run.", _LENGTH, "length", heading="steps", aliases=("steps",)
    ),
    TOTAL_TOKENS: SettingKind("Tokens in one epoch of a stream.", _LENGTH, "length", is_read=False),
    SEQ_LEN: SettingKind("Tokens in one sample.", _LENGTH, "length", is_read=False),
    WEIGHT_DECAY: SettingKind(
        "Weight decay of the groups that have any.",
        ValueRange("float", min=0),
        neutral=0.0,
        migrates=True,
        usual_names="weight_decay|wd",
    ),
    BETAS: SettingKind("Adam's two decay rates.", ValueRange("float", min=0, below=1)),
    MOMENTUM: SettingKind("The optimizer's momentum.", None),
    BATCH_SIZE: SettingKind(
        "Samples in one batch.", _COUNT, "structural", heading="batch", aliases=("batch",)
    ),
    ACCUMULATION: SettingKind("Batches in one optimizer step.", _COUNT, "structural", neutral=1),
    EPOCHS: SettingKind("Passes over the data.", _COUNT, "structural"),
    PRECISION: SettingKind("The forward pass's number format.", None, heading="precision"),
    SEED: SettingKind(
        "The seed of the random numbers.",
        ValueRange("int", min=0, max=2**32 - 1),  # numpy's limit
        migrates_if_named=True,
        recipe="set-seed",
    ),
    LORA_RANK: SettingKind("LoRA's rank.", _COUNT, "adapter", aliases=("rank",), migrates=True),
    LORA_ALPHA: SettingKind(
        "LoRA's alpha.", ValueRange("float", above=0), "adapter", aliases=("alpha",), migrates=True
    ),
    LORA_DROPOUT: SettingKind(
        "LoRA's dropout.", ValueRange("float", min=0, below=1), "adapter", migrates=True
    ),
    # Another model may have no modules of these names.
    LORA_TARGETS: SettingKind(
        "The modules that LoRA adapts.", ValueRange("str"), "adapter", migrates_if_named=True
    ),
}

READ_SETTINGS = tuple(name for name, kind in SETTINGS.items() if kind.is_read)
CURVE_SETTINGS = tuple(name for name, kind in SETTINGS.items() if kind.group == "curve")
LENGTH_SETTINGS = tuple(name for name, kind in SETTINGS.items() if kind.group == "length")
SCHEDULE_SETTINGS = (*CURVE_SETTINGS, *LENGTH_SETTINGS)
ADAPTER_SETTINGS = tuple(name for name, kind in SETTINGS.items() if kind.group == "adapter")
