"""The runnable notebooks in `cases/`. Each is its code, or a mapping with the fields of `Case`."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import yaml

from tests.harness.running import train
from tests.harness.snippets import cells, expand


@dataclass
class Case:
    name: str
    code: str
    files: dict = field(default_factory=dict)  # modules beside the notebook
    libraries: dict = field(default_factory=dict)  # stand-ins that only the run sees
    run: int | str | None = None
    length: dict = field(default_factory=dict)  # parameters for the recipes that need a length
    total: int | None = None  # of the schedule, if the run stops before or after it
    slack: int = 1  # steps by which rounding may move the schedule's end
    together: bool = False  # all its optimizers are stepped in one loop
    kept: list = field(default_factory=list)  # expressions whose values no recipe may change
    reads: dict = field(default_factory=dict)  # what `inspect` says, beyond what a run shows
    refuses: list = field(default_factory=list)  # recipes that must refuse
    unknown: list = field(default_factory=list)  # settings that `inspect` cannot tell
    peak_follows_warmup: bool = False
    patched_twice: bool = False  # also patch the result, with other values
    only: list = field(default_factory=list)  # the recipes that a run can judge, if not all

    def __post_init__(self):
        self.files = {name: expand(text) for name, text in self.files.items()}

    @cached_property
    def original(self):
        return self.train(cells(self.code))

    def train(self, sources):
        return train(sources, self.files | self.libraries)


def load_cases():
    return [
        Case(f"{path.stem}/{name}", **({"code": entry} if isinstance(entry, str) else entry))
        for path in sorted(Path(__file__).with_name("cases").glob("*.yaml"))
        for name, entry in yaml.load(path.read_text(), yaml.CSafeLoader).items()
    ]
