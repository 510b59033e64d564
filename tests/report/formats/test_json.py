import json
from pathlib import Path

from nbpatch.model.outcomes import FileOutcome, FileResult, StepOutcome
from nbpatch.report.formats import json as json_format
from nbpatch.report.view import View
from tests.report import examples


def test_every_file_has_an_entry():
    report = json.loads(json_format.render(examples.mixed(), View()))
    assert report["version"] == 1
    statuses = [entry["status"] for entry in report["files"]]
    assert statuses == ["changed", "refused", "error", "unchanged", "skipped"]
    assert all({"path", "reason", "steps", "warnings"} <= set(entry) for entry in report["files"])
    step = report["files"][0]["steps"][0]
    assert [step[key] for key in ("name", "old", "new", "cell", "line")] == [
        "lr",
        "1e-3",
        "3e-4",
        3,
        5,
    ]


def test_a_path_comes_back_exactly():
    results = examples.hostile()
    report = json.loads(json_format.render(results, View()))
    assert report["files"][0]["path"] == str(results[0].outcome.path)


def test_a_value_is_masked_by_the_name_that_it_is_assigned_to():
    step = StepOutcome("DB_PASSWORD", "changed", '"hunter2"', 'os.environ["DB"]')
    result = FileResult(FileOutcome(Path("a.ipynb"), "changed", steps=(step,)))
    [shown] = json.loads(json_format.render([result], View()))["files"][0]["steps"]
    assert (shown["old"], shown["new"]) == ('"***"', 'os.environ["DB"]')
