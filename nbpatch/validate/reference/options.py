"""How large a reference run is, and what it trains on."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, kw_only=True)
class Size:
    """A model, its data and its budget. `batch` is the sequences of one optimizer step.

    The generated language has `words` words. A size `for_gpu` has a token for each word and is
    compiled; the others have a token for each letter.
    """

    width: int
    layers: int
    heads: int
    seq_len: int
    batch: int
    max_accumulation: int
    steps: int
    words: int
    tokens: int
    heldout_batches: int = 20
    for_gpu: bool = False


# fmt: off
SIZES = {
    "tiny": Size(width=48, layers=1, heads=2, seq_len=16, batch=16, max_accumulation=2,
                 steps=100, words=60, tokens=60_000),
    "small": Size(width=64, layers=2, heads=2, seq_len=32, batch=16, max_accumulation=4,
                  steps=300, words=200, tokens=400_000),
    "large": Size(width=1024, layers=6, heads=8, seq_len=512, batch=32, max_accumulation=1,
                  steps=200, words=8192, tokens=8_000_000, heldout_batches=3, for_gpu=True),
}
# fmt: on
# A notebook's rate is used as it stands on this size, and scaled to act alike on the others.
BASE_SIZE = SIZES["small"]

# The share of a task's steps that train on associative recall. The others train on text.
RECALL_SHARES = {"text": 0.0, "mixed": 0.2, "recall": 1.0}


@dataclass(frozen=True, kw_only=True)
class ReferenceOptions:
    """`steps` of None takes the size's own budget, and `data` of None generates the text."""

    size: str = "small"
    steps: int | None = None
    seeds: int = 3
    task: str = "text"
    data: Path | None = None
