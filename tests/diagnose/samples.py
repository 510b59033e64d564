"""Faulty programs and their healthy twins, made from cases/*.yaml."""

from dataclasses import dataclass
from pathlib import Path

import yaml

from tests.harness.patching import notebook_text

FOLDER = Path(__file__).parent / "cases"
BASES = yaml.safe_load((FOLDER / "bases.yaml").read_text())


def replaced(source, replacements):
    for old, new in replacements.items():
        assert source.count(old) == 1, old
        source = source.replace(old, new)
    return source


def cells_of(source):
    return source.split("# %%\n")


def write(folder, source, name="run.ipynb"):
    path = Path(folder, name)
    path.write_text(notebook_text(cells_of(source)))
    return path


@dataclass(frozen=True)
class Sample:
    code: str
    base: str
    twin: str
    faulty: str
    line: str
    mend: str | None

    @property
    def name(self):
        return f"{self.code}-{self.base}"

    def text_at(self, place):
        return cells_of(self.faulty)[place.cell - 1].split("\n")[place.line - 1]


def _sample(code, case):
    twin = replaced(BASES[case["base"]], case.get("twin", {}))
    faulty = replaced(twin, case["breaks"])
    return Sample(code, case["base"], twin, faulty, case["line"], case.get("mend"))


SAMPLES = [
    _sample(code, case)
    for code, cases in yaml.safe_load((FOLDER / "faults.yaml").read_text()).items()
    for case in cases
]
LOOKALIKES = {
    name: case if isinstance(case, str) else replaced(BASES[case["base"]], case["twin"])
    for name, case in yaml.safe_load((FOLDER / "healthy.yaml").read_text()).items()
}


def sample(name):
    return next(each for each in SAMPLES if each.name == name)


# By base: the ends of the expressions that make its data and its model.
_TO_MOVE = {
    "sequential": ("torch.randint(12, (1000,))", "randn(12, 10)", "randn(1000, 10)", "(32, 12))"),
    "regression": ("torch.randn(900, 4)", "torch.randn(900)", "nn.Linear(24, 1))"),
    "recurrent": ("torch.randn(900, 5, 2)", "= Reader()"),
    "pixels": ("< 0.3).float()", "torch.randn(400, 1, 6, 6)", "= Segmenter()"),
}


def on_gpu(base, replacements=None):
    moved = replaced(BASES[base], {made: f"{made}.cuda()" for made in _TO_MOVE[base]})
    return replaced(moved, replacements or {})
