"""Optimizers, by class name. A parameter with no default here has none that can be relied on."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple


class OptimizerKind(NamedTuple):
    family: str
    signature: str


_ADAM = "params, lr=1e-3, betas=(0.9, 0.999), eps=1e-8, weight_decay={}"
ADAM = OptimizerKind("adam", _ADAM.format(0))
ADAMW = OptimizerKind("adam", _ADAM.format(0.01))
SGD = OptimizerKind("sgd", "params, lr=1e-3, momentum=0, dampening=0, weight_decay=0")
LION = OptimizerKind("lion", "params, lr=1e-4, betas=(0.9, 0.99), weight_decay=0")
UNLISTED = OptimizerKind("other", "params, lr, *, weight_decay")

# A dotted key applies to that package alone.
OPTIMIZERS = {
    "Adam": ADAM,
    "AdamW": ADAMW,
    "transformers.AdamW": OptimizerKind("adam", ADAM.signature.replace("1e-8", "1e-6")),
    "RAdam": ADAM,
    "NAdam": OptimizerKind("adam", ADAM.signature.replace("1e-3", "2e-3")),
    "Adamax": OptimizerKind("adam", ADAM.signature.replace("1e-3", "2e-3")),
    "SparseAdam": OptimizerKind("adam", "params, lr=1e-3, betas=(0.9, 0.999)"),
    "SGD": SGD,
    "ASGD": OptimizerKind("sgd", "params, lr=1e-2, lambd=1e-4, alpha=0.75, t0=1e6, weight_decay=0"),
    "Adagrad": OptimizerKind("adagrad", "params, lr=1e-2, lr_decay=0, weight_decay=0"),
    "Adadelta": OptimizerKind("adadelta", "params, lr=1.0, rho=0.9, eps=1e-6, weight_decay=0"),
    "RMSprop": OptimizerKind(
        "rmsprop", "params, lr=1e-2, alpha=0.99, eps=1e-8, weight_decay=0, momentum=0"
    ),
    "Rprop": OptimizerKind("rprop", "params, lr=1e-2"),
    "LBFGS": OptimizerKind("lbfgs", "params, lr=1"),
    "torch.Adafactor": OptimizerKind("adafactor", "params, lr=1e-2, *, weight_decay=0"),
    "Adafactor": OptimizerKind("adafactor", "params, lr=None, *, weight_decay=0"),
    "torch.Muon": OptimizerKind("muon", "params, lr=1e-3, weight_decay=0.1, momentum=0.95"),
    "Muon": OptimizerKind("muon", UNLISTED.signature),
    "MuAdam": OptimizerKind("mup", "params, *, lr=1e-3, betas=(0.9, 0.999), weight_decay=0"),
    "MuAdamW": OptimizerKind("mup", "params, *, lr=1e-3, betas=(0.9, 0.999), weight_decay"),
    "MuSGD": OptimizerKind("mup", "params, *, lr, momentum=0, weight_decay=0"),
    # bitsandbytes
    **dict.fromkeys(("Adam8bit", "Adam32bit", "PagedAdam", "PagedAdam8bit"), ADAM),
    **dict.fromkeys(("AdamW8bit", "AdamW32bit", "PagedAdamW"), ADAMW),
    **dict.fromkeys(("PagedAdamW8bit", "PagedAdamW32bit"), ADAMW),
    **dict.fromkeys(("Lion", "Lion8bit", "PagedLion8bit"), LION),
    "SGD8bit": SGD,
    # timm
    "AdamP": ADAM,
    "AdaBelief": OptimizerKind("adam", ADAM.signature.replace("1e-8", "1e-16")),
    "Lamb": OptimizerKind("lamb", "params, lr=1e-3, *, betas=(0.9, 0.999), weight_decay"),
    "create_optimizer_v2": OptimizerKind(
        "other", "model_or_params, opt, lr, weight_decay=0.0, momentum=0.9"
    ),
}
OTHER_FRAMEWORKS = {"keras", "tensorflow", "tf", "tf_keras", "optax", "mlx", "paddle", "flax"}


@lru_cache(maxsize=4096)
def optimizer_kind(dotted: str) -> OptimizerKind | None:
    first, *rest = dotted.split(".")
    name = rest[-1] if rest else first
    if first in OTHER_FRAMEWORKS or "optimizers" in rest[:-1]:
        return None
    return OPTIMIZERS.get(f"{first}.{name}") or OPTIMIZERS.get(name)
