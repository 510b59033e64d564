"""Time nbpatch beside ruff, nbQA with a libcst codemod, and the floor, on a folder of notebooks.

    python benchmarks/speed.py FOLDER [--repeat 3] [--scale 10] [--skip nbqa]

The floor is `json.loads` of each notebook and `ast.parse` of each code cell. Every tool runs as a
new process on a copy of the notebooks, with no cache but in the warm run. One `apply` is also timed
beside the imports that it needs. It needs `pip install ruff nbqa`, and Unix.
"""

from __future__ import annotations

import argparse
import os
import platform
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

FLOOR = """
import ast, json, pathlib, sys, warnings

warnings.simplefilter("ignore")
for path in sorted(pathlib.Path(sys.argv[1]).rglob("*.ipynb")):
    try:
        cells = json.loads(path.read_bytes())["cells"]
    except (ValueError, KeyError):
        continue
    for cell in cells:
        if cell["cell_type"] == "code":
            try:
                ast.parse("".join(cell["source"]))
            except (SyntaxError, ValueError):
                pass
print("parsed")
"""

# The least that a codemod can do: one rule, with no scope or position metadata.
CODEMOD = """
import pathlib, sys
import libcst

class SetRate(libcst.CSTTransformer):
    def leave_Arg(self, original, updated):
        if updated.keyword and updated.keyword.value == "lr":
            return updated.with_changes(value=libcst.Float("0.000777"))
        return updated

for path in map(pathlib.Path, sys.argv[1:] if __name__ == "__main__" else []):
    try:
        module = libcst.parse_module(path.read_text(encoding="utf-8"))
    except libcst.ParserSyntaxError:
        continue
    path.write_text(module.visit(SetRate()).code, encoding="utf-8")
"""


@dataclass(frozen=True)
class Tool:
    """`arguments` follow `python`. A run counts only if its output holds `proof`."""

    name: str
    arguments: tuple[str, ...]
    proof: str


def module(line: str) -> tuple[str, ...]:
    return ("-m", *line.split())


# An installed package has its bytecode, so a checkout must be allowed to keep its own.
ENVIRONMENT = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
SET_LR = "nbpatch apply set-lr FOLDER --set=lr=0.000777 --run=all --diff"
TOOLS = {
    "floor": Tool("floor", ("-c", FLOOR, "FOLDER"), "parsed"),
    "ruff": Tool("ruff check --diff", module("ruff check --diff --no-cache FOLDER"), " fix"),
    "nbqa": Tool("nbQA with libcst", module("nbqa set_rate FOLDER --nbqa-diff"), "0.000777"),
    "inspect": Tool("nbpatch inspect", module("nbpatch inspect FOLDER --no-cache"), "training run"),
    "set-lr": Tool("nbpatch apply set-lr --diff", module(f"{SET_LR} --no-cache"), "0.000777"),
    "warm": Tool("the same, from the cache", module(SET_LR), "0.000777"),
}
SAMPLE = Path(__file__).parents[1] / "sample_notebooks" / "pretrain.ipynb"
LIBRARIES = "click, yaml, nbformat, libcst"
IMPORTS = Tool(f"import {LIBRARIES}", ("-c", f"import {LIBRARIES}; print('done')"), "done")
ONE_APPLY = Tool(
    "nbpatch apply fix-stuck-loss, one notebook",
    module("nbpatch apply fix-stuck-loss FOLDER -o patched.ipynb"),
    "written to",
)


@dataclass(frozen=True)
class Timing:
    seconds: float
    cpu_seconds: float
    peak_mb: float


def run_once(tool: Tool, folder: Path) -> Timing:
    with tempfile.TemporaryFile() as output:
        started = time.perf_counter()
        command = [sys.executable, *(folder.name if a == "FOLDER" else a for a in tool.arguments)]
        process = subprocess.Popen(
            command, cwd=folder.parent, env=ENVIRONMENT, stdout=output, stderr=output
        )
        # wait4 counts the processes that the tool started, and gives the largest one's memory.
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        said = output.read().decode(errors="replace")
    if tool.proof not in said or "Traceback (most recent call last):\n" in said:
        sys.exit(f"{tool.name} failed with exit {process.returncode}:\n{said[-2000:]}")
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Timing(seconds, usage.ru_utime + usage.ru_stime, peak_bytes / 1e6)


def measure(tools: list[Tool], folder: Path, repeat: int) -> dict[Tool, Timing]:
    """Medians. The tools take turns, so that a busy moment does not fall on one alone."""
    rounds = [{tool: run_once(tool, folder) for tool in tools} for _ in range(repeat)]
    return {
        tool: Timing(
            statistics.median(timings[tool].seconds for timings in rounds),
            statistics.median(timings[tool].cpu_seconds for timings in rounds),
            max(timings[tool].peak_mb for timings in rounds),
        )
        for tool in tools
    }


def copy_notebooks(notebooks: list[Path], folder: Path, copies: int) -> Path:
    """Each copy keeps its own code, so that a cache by content gains nothing from the repeats."""
    folder.mkdir()
    for copy in range(copies):
        for number, notebook in enumerate(notebooks):
            data = notebook.read_bytes()
            if copy:
                data = data.replace(b'"source": [\n', b'"source": ["# %d\\n",\n' % copy)
            (folder / f"{copy}-{number}.ipynb").write_bytes(data)
    return folder


def print_table(timings: dict[Tool, Timing], base: dict[Tool, float], heading: str) -> None:
    print(f"\n| Tool | Seconds | CPU seconds | {heading} | Peak MB |\n" + "| --- " * 5 + "|")
    for tool, timing in timings.items():
        ratio = timing.seconds / base[tool]
        figures = f"{timing.seconds:.2f} | {timing.cpu_seconds:.2f} | {ratio:.2f}"
        print(f"| {tool.name} | {figures} | {timing.peak_mb:.0f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--repeat", type=int, default=3)
    parser.add_argument("--scale", type=int, default=1, help="also time this many copies")
    parser.add_argument("--skip", nargs="+", default=[], choices=["ruff", "nbqa"])
    options = parser.parse_args()
    notebooks = sorted(options.folder.rglob("*.ipynb"))
    if not notebooks:
        parser.error(f"{options.folder} holds no notebooks")
    megabytes = sum(notebook.stat().st_size for notebook in notebooks) / 1e6
    print(
        f"{len(notebooks)} notebooks, {megabytes:.0f} MB; Python {platform.python_version()}, "
        f"{platform.machine()}, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}"
    )
    tools = [tool for key, tool in TOOLS.items() if key not in options.skip]
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "set_rate.py").write_text(CODEMOD)
        ENVIRONMENT.update(dict.fromkeys(("XDG_CACHE_HOME", "XDG_STATE_HOME"), scratch))
        folder = copy_notebooks(notebooks, Path(scratch, "one"), 1)
        run_once(TOOLS["warm"], folder)
        timings = measure(tools, folder, options.repeat)
        baseline = "floor" if "ruff" in options.skip else "ruff"
        print_table(
            timings, dict.fromkeys(tools, timings[TOOLS[baseline]].seconds), f"Times {baseline}"
        )
        sample = Path(shutil.copy(SAMPLE, scratch))
        single = measure([IMPORTS, ONE_APPLY], sample, 3 * options.repeat)
        print_table(single, dict.fromkeys(single, single[IMPORTS].seconds), "Times the imports")
        if options.scale > 1:
            ours = [TOOLS["inspect"], TOOLS["set-lr"]]
            many = copy_notebooks(notebooks, Path(scratch, "many"), options.scale)
            base = {tool: timings[tool].seconds for tool in ours}
            print_table(measure(ours, many, 1), base, f"{options.scale} copies over one")


if __name__ == "__main__":
    main()
