"""What the probe is told of a run."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True, kw_only=True)
class ProbeSettings:
    """`folder` is the notebook's. `horizon` is how many steps to fast-forward at least.

    With no `steps`, the run is never stopped.
    """

    scratch: str
    folder: str
    steps: int | None = 60
    run: int | None = None
    device: str = "auto"
    seed: int = 0
    allow_shell: bool = False
    horizon: int = 0
    forward_seconds: float = 2.0
    watch_smoothing: bool = False
    # Wait for a GPU in each step, and have it raise an error at the line that caused it.
    synchronous: bool = False
    # Read the CPU's numbers late, as a GPU's are. It lets that path be tested with no GPU.
    reads_cpu_late: bool = False
    # The path of a text file to give the notebook in place of the data sets that it downloads.
    stand_in: str = ""
    # What the run is to see in some files, by their real paths: bytes, as Latin-1 text.
    files: dict[str, str] = field(default_factory=dict)
    # Run a script under torchrun, with this many. None does so only if the script needs it.
    processes: int | None = None

    @property
    def record(self) -> Path:
        return Path(self.scratch, "record.jsonl")

    @property
    def batch(self) -> Path:
        return Path(self.scratch, "batch.pt")
