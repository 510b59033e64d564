"""The first release of a library that accepts each piece of code that nbpatch writes."""

from __future__ import annotations

from typing import NamedTuple


class Feature(NamedTuple):
    name: str
    package: str
    since: str


LABEL_SMOOTHING = Feature("label_smoothing", "torch", "1.10")
LINEAR_LR = Feature("LinearLR", "torch", "1.10")
SCHEDULER_KWARGS = Feature("lr_scheduler_kwargs", "transformers", "4.36")
COSINE_WITH_MIN_LR = Feature("cosine_with_min_lr", "transformers", "4.40")
WARMUP_STEPS_AS_SHARE = Feature("a share in warmup_steps", "transformers", "5.0")
SFT_RATE = Feature("a default rate of SFTConfig's own", "trl", "0.12")
ESTIMATED_STEPS = Feature("estimated_stepping_batches", "lightning", "1.6")
BF16_PRECISION = Feature("bf16 precision", "lightning", "1.5")
MIXED_PRECISION_NAMES = Feature("a precision such as 16-mixed", "lightning", "2.0")
CALLBACK_SEES_CHECKPOINT = Feature("a callback that is given the checkpoint", "lightning", "1.8")
RESUME_FROM_LAST = Feature('ckpt_path="last"', "lightning", "1.7")
FIT_WEIGHTS_ONLY = Feature("fit's weights_only", "lightning", "2.6")
AUTOCAST = Feature("torch.autocast", "torch", "1.10")
DEVICE_GRAD_SCALER = Feature("torch.amp.GradScaler", "torch", "2.3")
LOAD_WEIGHTS_ONLY = Feature("torch.load's weights_only", "torch", "1.13")

# Distributions whose versions go together.
SAME_VERSIONS = {"pytorch-lightning": "lightning"}
# Older than Ampere, as Colab and Kaggle name them. Kaggle's plain `gpu` is a P100.
GPUS_WITHOUT_BF16 = {"t4": "T4", "p100": "P100", "v100": "V100", "k80": "K80", "gpu": "P100"}
