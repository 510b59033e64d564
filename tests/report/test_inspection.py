import csv
import io
import json
from dataclasses import replace
from pathlib import Path

import click
import pytest

from nbpatch.model.outcomes import Inspection, Reading, RunSummary
from nbpatch.model.place import Place
from nbpatch.model.problem import Note
from nbpatch.report.inspection import RENDERERS
from tests.report.examples import HOSTILE

RUN = RunSummary(
    1,
    "torch",
    "torch.optim.AdamW",
    Place(5, 2),
    {
        "lr": Reading("found", [3e-4, 3e-4 / 10], Place(2, 1), trail=("cfg.lr", "LR")),
        "max_grad_norm": Reading("absent"),
        "total_steps": Reading("unknown", reason="the loader has no length"),
    },
    (Note("gradients are not clipped.", recipe="clip-grad-norm"),),
)
TRAINS = Inspection(Path("a.ipynb"), (RUN,))
OTHERS = [Inspection(Path("plots.ipynb")), Inspection(Path("bad.ipynb"), error="not JSON.")]


def render(name, inspections, overview=False):
    return click.unstyle(RENDERERS[name](inspections, overview=overview))


def test_one_file_shows_value_place_trail_and_notes():
    assert render("text", [TRAINS]).splitlines() == [
        "a.ipynb: 1 training run",
        "",
        "Run 1: torch, torch.optim.AdamW (cell 5, line 2)",
        "  lr             [0.0003, 3e-05]  cell 2, line 1",
        "      cfg.lr <- LR",
        "  max_grad_norm  absent",
        "  total_steps    unknown",
        "      the loader has no length",
        "  note: gradients are not clipped.",
        "    To mend it, apply the recipe clip-grad-norm.",
    ]


@pytest.mark.parametrize("name", ["text", "markdown"])
def test_a_folder_has_a_row_for_each_run(name):
    twice = replace(TRAINS, runs=(RUN, replace(RUN, number=2)))
    report = render(name, [twice, *OTHERS], overview=True)
    assert sum("AdamW" in line for line in report.splitlines()) == 2
    assert "bad.ipynb: error: not JSON." in report
    assert report.endswith("2 training runs in 1 of 3 files.\n")


def test_csv_tells_absent_from_unknown_and_holds_no_formula():
    [row] = csv.DictReader(io.StringIO(render("csv", [replace(TRAINS, path=Path("=1+1.ipynb"))])))
    assert (row["path"], row["max_grad_norm"], row["total_steps"]) == ("'=1+1.ipynb", "", "unknown")


def test_json_has_every_file_and_no_infinity():
    endless = replace(RUN, settings={"max_grad_norm": Reading("found", float("inf"), Place(0, 3))})
    report = render("json", [replace(TRAINS, runs=(endless,)), *OTHERS])
    files = json.loads(report, parse_constant=pytest.fail)["files"]
    assert [entry["error"] for entry in files] == [None, None, "not JSON."]
    reading = files[0]["runs"][0]["settings"]["max_grad_norm"]
    assert (reading["value"], reading["cell"], reading["line"]) == ("inf", None, 3)


@pytest.mark.parametrize("overview", [False, True])
@pytest.mark.parametrize("name", RENDERERS)
def test_a_notebooks_text_commands_nothing(name, overview):
    reading = Reading("found", HOSTILE, Place(1, 1, HOSTILE), HOSTILE, (HOSTILE,))
    run = RunSummary(1, "torch", HOSTILE, Place(1, 1), {"lr": reading}, (Note(HOSTILE),))
    report = RENDERERS[name]([Inspection(Path(HOSTILE), (run,), (HOSTILE,))], overview=overview)
    assert "\x1b[2J" not in report
    assert "##[" not in report
    assert not any(line.lstrip().startswith("::") for line in report.splitlines())
