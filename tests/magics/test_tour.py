"""The tour among the samples leads from a stuck run to one that learns."""

import re
import shutil
from pathlib import Path

import pytest

from nbpatch.notebook.files import read_document
from tests.magics.kernel import start_kernel

TOUR = Path(__file__).parents[2] / "sample_notebooks" / "tour.ipynb"


def accuracy(shown):
    return float(re.search(r"accuracy (\S+)", shown.text)[1])


@pytest.mark.matrix
def test_the_tour_finds_mends_and_proves(tmp_path):
    path = Path(shutil.copy(TOUR, tmp_path))
    with start_kernel(tmp_path, path) as kernel:
        *_, watched, stuck, mended = (kernel.run(cell.source) for cell in read_document(path).cells)
        assert "softmax-before-cross-entropy" in watched.html and accuracy(stuck) < 0.3
        assert "softmax-before-cross-entropy" in mended.html and "docmanager:reload" in mended.html
        assert kernel.value("_exit_code") == "0"

        *_, watched, learned = (kernel.run(cell.source) for cell in read_document(path).cells[2:-1])
        assert "No cause" in watched.text and accuracy(learned) > 0.9
    assert list(tmp_path.iterdir()) == [path]
