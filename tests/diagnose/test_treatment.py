"""Whole diagnoses, with real trials: what is proven, what is a note, and what is left."""

import pytest

from nbpatch.diagnose.run import diagnose
from nbpatch.validate.options import Options
from tests.diagnose.samples import BASES, replaced, sample, write

pytestmark = pytest.mark.matrix
OPTIONS = Options(device="cpu", budget=1e5)


def diagnosed(folder, source):
    path = write(folder, source)
    original = path.read_bytes()
    found = diagnose(path, OPTIONS, fix=True)
    assert found.written == (path.read_bytes() != original)
    return found, [cause.code for cause in found.causes]


@pytest.mark.parametrize(
    "name", ["lr-too-high-factors", "lr-too-low-regression", "unnormalised-inputs-regression"]
)
def test_a_suspect_is_convicted_by_what_its_mend_gains(name, tmp_path):
    faulty = sample(name)
    found, codes = diagnosed(tmp_path, faulty.faulty)
    assert (codes, found.verdict, found.written) == ([faulty.code], "mended", True)
    assert faulty.line in faulty.text_at(found.causes[0].place)
    assert found.causes[0].proof.comparison.outcome == "better"


def test_a_leak_is_closed_though_the_loss_gets_worse(tmp_path):
    found, codes = diagnosed(tmp_path, sample("labels-not-shifted-attention").faulty)
    assert (codes, found.written) == (["labels-not-shifted"], True)
    assert found.causes[0].proof.leak.before == 1
    assert found.mended_losses[-1] > 10 * found.losses[-1]


def test_two_faults_that_hide_each_others_mends_are_cured_together(tmp_path):
    source = replaced(sample("loss-shape-broadcast-regression").faulty, {"lr=2e-2": "lr=1e-8"})
    found, codes = diagnosed(tmp_path, source)
    assert (codes, found.verdict) == (["loss-shape-broadcast", "lr-too-low"], "mended")
    assert found.mended_losses[-1] < found.guess / 5


def test_a_flaw_that_costs_nothing_is_a_note(tmp_path):
    changes = {"nn.ReLU(),": "nn.ReLU(), nn.Dropout(1e-4),", "net.train()": "net.eval()"}
    found, codes = diagnosed(tmp_path, replaced(BASES["sequential"], changes))
    assert (codes, found.verdict, found.written) == ([], "healthy", False)
    assert [note.recipe for note in found.notes] == ["restore-train-mode"]


def test_linear_layers_on_a_noisy_linear_task_are_let_be(tmp_path):
    changes = {"nn.Tanh(), ": "", "raw[:, 1].abs() + 0.05 *": "raw[:, 1] + 0.7 *"}
    found, codes = diagnosed(tmp_path, replaced(BASES["regression"], changes))
    assert (codes, found.verdict, found.written) == ([], "healthy", False)


def test_unrelated_labels_are_left_to_the_user(tmp_path):
    found, codes = diagnosed(tmp_path, sample("labels-unrelated-regression").faulty)
    assert (codes, found.verdict, found.written) == (["labels-unrelated"], "cause-found", False)


def test_with_no_known_cause_the_experiments_lay_the_blame(tmp_path):
    source = replaced(
        BASES["functions"], {"self.first(x)": "self.first(x.sum(1, True) * 0 + x.mean(0))"}
    )
    found, codes = diagnosed(tmp_path, source)
    assert (codes, found.blame, found.written) == (["loss-stuck"], "code", False)


def test_a_notebook_that_cannot_run_here_is_read(tmp_path):
    source = (
        "import a_package_that_is_not_installed\n" + sample("nll-without-log-sequential").faulty
    )
    found, codes = diagnosed(tmp_path, source)
    assert (codes, found.ran, found.written) == (["nll-without-log"], False, False)
    assert "a_package_that_is_not_installed" in found.reason
