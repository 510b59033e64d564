import json
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from nbpatch.diagnose.static.files import diagnose_files
from nbpatch.report.formats.causes import CI_FORMATS
from tests.harness.patching import notebook_text, write_files
from tests.mend.catalogue import PRELUDE

SQUASHED = "fit(nn.Sequential(nn.Linear(8, 4), nn.Softmax(1)), F.cross_entropy)"


@pytest.fixture
def folder(tmp_path):
    files = {
        "faulty.py": f"{PRELUDE}{SQUASHED}\n",
        "sound.ipynb": notebook_text([PRELUDE, "fit(nn.Linear(8, 4), F.cross_entropy)"]),
        "plots.ipynb": notebook_text(["print(1)"]),
        "faulty.ipynb": json.dumps(json.loads(notebook_text([PRELUDE, SQUASHED])), indent=1),
        "cut.ipynb": '{"cells": [',
    }
    write_files(tmp_path, files)
    return tmp_path


def verdicts(*paths):
    return {each.path.name: each.verdict for each in diagnose_files(paths, processes=1)}


def test_a_folders_files_that_train_nothing_are_left_out(folder):
    found = verdicts(folder)
    assert (
        found.items()
        >= {"faulty.ipynb": "cause-found", "sound.ipynb": "healthy", "cut.ipynb": "error"}.items()
    )
    assert "plots.ipynb" not in found
    assert verdicts(folder / "plots.ipynb") == {"plots.ipynb": "inconclusive"}


@pytest.mark.parametrize("name", ["faulty.ipynb", "faulty.py"])
def test_annotations_point_at_the_line_of_the_file(folder, name):
    diagnoses = list(diagnose_files([folder / name]))
    lines = (folder / name).read_text().splitlines()
    line = next(number for number, text in enumerate(lines, 1) if "Softmax" in text)
    assert f"line={line},title=nbpatch (softmax-before-cross-entropy)" in CI_FORMATS["github"](
        diagnoses
    )
    (result,) = json.loads(CI_FORMATS["sarif"](diagnoses))["runs"][0]["results"]
    assert result["locations"][0]["physicalLocation"]["region"]["startLine"] == line


def test_junit_and_markdown_name_each_cause(folder):
    diagnoses = list(
        diagnose_files([folder / name for name in ("faulty.ipynb", "sound.ipynb", "cut.ipynb")])
    )
    counts = ElementTree.fromstring(CI_FORMATS["junit"](diagnoses)).attrib
    assert (counts["tests"], counts["failures"], counts["errors"]) == ("3", "1", "1")
    assert "nbpatch apply drop-output-activation" in CI_FORMATS["markdown"](diagnoses)


def test_it_needs_no_torch(folder):
    program = (
        "import sys, pathlib\nfrom nbpatch.diagnose.static.files import diagnose_static\n"
        "assert diagnose_static(pathlib.Path(sys.argv[1])).causes\n"
        "assert not {'torch', 'libcst', 'nbformat'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program, folder / "faulty.ipynb"], check=True)
