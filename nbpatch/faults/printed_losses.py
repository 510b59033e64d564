"""The training loss as a run printed it: in lines of its own, in progress bars, or in a table."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator

_NUMBER = r"[-+]?(?:(?:\d+\.\d*|\.\d+)(?:e[-+]?\d+)?|\d+e[-+]?\d+|nan|inf)(?![\w%/]|\.\d)"
# `Train Loss: 0.69`, `loss=0.69`, `'loss': '0.69'`, `loss tensor(0.69`, `train/loss is 0.69`
_LABELLED = re.compile(
    rf"(?:loss|cost)(\w{{0,12}})['\"]? {{0,4}}(?:[:=]|is|-(?= ))?[ \t]{{0,12}}"
    rf"(?:tensor\(|['\"\[])?({_NUMBER})"
)
_QUALIFIER = re.compile(r"([a-z]+)[ _/.-]?$")
_HELD_OUT = re.compile(r"val|test|eval|dev|best|min")
_IS_NUMBER = re.compile(rf"{_NUMBER}|\d+")


def printed_losses(text: str) -> list[float]:
    """The longest series that is not labelled as a validation loss."""
    series: dict[str, list[float]] = defaultdict(list)
    lines = text.lower().split("\n")
    for label, number in (*_labelled(lines), *_tabulated(lines)):
        if not _HELD_OUT.search(label):
            series[label].append(float(number))
    return max(series.values(), key=len, default=[])


def _labelled(lines: list[str]) -> Iterator[tuple[str, str]]:
    for line in lines:
        for match in _LABELLED.finditer(line) if "loss" in line or "cost" in line else ():
            before = line[max(0, match.start() - 24) : match.start()]
            qualifier = _QUALIFIER.search(before)
            label = f"{qualifier[1] if qualifier else ''} loss{match[1]}"
            # `Test set: Average loss: 0.69`
            is_held_out = _HELD_OUT.match(line.lstrip("[ =>-")) and "train" not in label
            yield "test" * bool(is_held_out) + label, match[2]


def _tabulated(lines: list[str]) -> Iterator[tuple[str, str]]:
    """A column under a heading such as `Training Loss` or `train_loss`."""
    headings: list[str] = []
    for line in lines:
        if not headings and "loss" not in line:
            continue
        fields = [
            each.strip() for each in re.split(r"\t|\|| {2,}", line.strip(" |")) if each.strip()
        ]
        if "loss" in line:
            is_heading = len(fields) > 1 and not any(map(_IS_NUMBER.search, fields[:2]))
            headings = fields if is_heading else headings
        elif len(fields) == len(headings):
            for heading, field in zip(headings, fields, strict=True):
                if "loss" in heading and _IS_NUMBER.fullmatch(field):
                    yield f"column {heading}", field
