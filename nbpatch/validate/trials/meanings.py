"""What a value is to an evaluation: a prediction, a difference, a score, or none of these."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal


@dataclass(frozen=True)
class Meaning:
    """`sign` is 1 where higher is better, -1 where lower is, and 0 for what is no score."""

    kind: Literal["other", "prediction", "difference", "criterion", "score", "loss", "unclear"]
    sign: int = 0
    items: tuple[Meaning, ...] = ()

    def flipped(self) -> Meaning:
        return replace(self, sign=-self.sign)


OTHER, UNCLEAR, PREDICTION = Meaning("other"), Meaning("unclear"), Meaning("prediction")
AGREEMENT, ERROR, LOSS = Meaning("score", 1), Meaning("score", -1), Meaning("loss", -1)

# Library functions, and the keys under which libraries report their results.
_LIBRARY_MEANINGS = (
    (re.compile(r"[A-Z]\w*Loss"), Meaning("criterion")),
    (re.compile(r"(\w+_)?loss|(binary_)?cross_entropy\w*|kl_div"), LOSS),
    (re.compile(r"(root_)?(mean|median)_\w+_error"), ERROR),
    (re.compile(r"(\w*accuracy|f1|roc_auc|r2|\w*precision|recall|jaccard)_score"), AGREEMENT),
    (re.compile(r"\w*accuracy|(eval|val|test)_(acc|f1)|matthews_corrcoef"), AGREEMENT),
    (re.compile(r"argmax|argmin|max|topk|sigmoid|sign|predict|generate"), PREDICTION),
)
MAGNITUDES = frozenset({"pow", "square", "abs", "norm"})
MONOTONE = frozenset(
    {
        *("item", "mean", "fmean", "average", "sum", "float", "double", "int", "long", "type"),
        *("to", "cpu", "detach", "numpy", "tolist", "exp", "sqrt", "log", "log10", "round"),
        *("all", "view", "reshape", "flatten", "squeeze", "stack", "cat", "concatenate", "array"),
        *("tensor", "list", "min", "max", "count_nonzero", "format", "view_as"),
    }
)


def merged(meanings: Iterable[Meaning]) -> Meaning:
    known = [meaning for meaning in meanings if meaning.kind != "other"]
    scores = [meaning for meaning in known if meaning.sign]
    if UNCLEAR in known or len({meaning.sign for meaning in scores}) > 1:
        return UNCLEAR
    return next(iter([*(m for m in scores if m.kind == "loss"), *scores, *known]), OTHER)


def library_meaning(name: str) -> Meaning:
    return next((meaning for names, meaning in _LIBRARY_MEANINGS if names.fullmatch(name)), OTHER)
