import math
import os
import subprocess
import sys

import psutil
import pytest

from nbpatch.model.errors import NbpatchError
from nbpatch.validate.options import Options
from nbpatch.validate.trial import Squeeze, Trial
from nbpatch.validate.trials import launch
from nbpatch.validate.trials.lab import Lab
from tests.validate.trials.notebooks import EVALUATION, document

RESULT = "`result`"


def test_seed_zero_is_the_notebook_as_written_and_other_seeds_differ(lab, folder):
    plain = document(folder)
    own, other = lab.run([Trial(plain), Trial(plain, seed=1)])
    names = {}
    exec("\n".join(cell.source for cell in plain.cells), names)

    assert (own.steps, own.learned, own.record.ending) == (80, True, "finished")
    assert own.scores[RESULT] == pytest.approx(-names["result"])
    assert own.first_scores != other.first_scores
    assert lab.run([Trial(plain)])[0] is own


def test_a_trial_leaves_nothing_for_the_next_or_in_the_folder(lab, folder):
    leaves = "import os\nassert not (os.path.exists('mark') or hasattr(os, 'mark'))\n"
    leaves += "os.mark = open('mark', 'w').close()"
    marking = document(folder, evaluation=leaves)
    results = [lab.run([Trial(marking, seed)])[0] for seed in (0, 1)]
    assert [result.record.error for result in results] == [None, None]
    assert list(folder.iterdir()) == []


def test_a_trial_that_dies_raises_or_diverges_loses_no_other(lab, folder):
    changes = [
        ("STEPS = 80", "import os; os._exit(7)"),
        ("opt.step()", "opt.step(); assert step < 5, 'too far'"),
        ("model(x[rows])", "model(x[rows] / (step != 3))"),
        (EVALUATION, f"{EVALUATION}\nraise OSError('no drive')"),
    ]
    dies, raises, diverges, late = lab.run([Trial(document(folder, *pair)) for pair in changes])
    assert "exit code 7" in dies.failure
    assert ("too far" in raises.failure, raises.scores) == (True, {})
    assert (diverges.record.ending, diverges.learned) == ("non-finite", False)
    assert (late.failure, late.scores[RESULT] < -0.8) == ("", True)


def test_a_squeezed_run_follows_the_curve_and_is_still_evaluated(lab, folder):
    one_weight = [
        "torch.optim.Adam(model.parameters(), lr=2e-2)",
        "torch.optim.SGD([w := torch.zeros(1, requires_grad=True)], lr=9)",
        "F.cross_entropy(model(x[rows]), y[rows])",
        "-w.sum()",
        "opt.step()",
        "opt.step()\nresult = w.item()",
    ]
    rise_and_fall = ((0.0, 0.0), (0.5, 1.0), (1.0, 0.0))
    squeezed = Trial(
        document(folder, *one_weight, evaluation=""), squeeze=Squeeze(5, (rise_and_fall,))
    )
    (result,) = lab.run([squeezed])
    assert (result.steps, result.record.error) == (5, None)
    assert result.scores[RESULT] == pytest.approx(-(0 + 0.5 + 1 + 0.5 + 0))


def test_a_loop_that_catches_everything_is_still_cut(lab, folder):
    stubborn = "try:\n        opt.step()\n    except:\n        pass"
    endless = document(folder, "opt.step()", stubborn, "STEPS = 80", "STEPS = 10**9")
    assert lab.run([Trial(endless, squeeze=Squeeze(4))])[0].steps == 4


def test_smoothing_does_not_enter_the_training_loss(lab, folder):
    smoothed = document(folder, "y[rows])", "y[rows], label_smoothing=0.3)")
    plain, other = (r.first_scores for r in lab.run([Trial(document(folder)), Trial(smoothed)]))
    assert other["training loss"] == pytest.approx(plain["training loss"])
    assert not math.isclose(other["objective"], plain["objective"], rel_tol=1e-4)


def test_nbpatchs_own_magics_do_nothing(lab, folder):
    magics = ["import torch\n", "%load_ext nbpatch\n%nbpatch validate\nimport torch\n"]
    watched = document(folder, *magics, "STEPS = 80", "%%nbpatch watch\nSTEPS = 80")
    (result,) = lab.run([Trial(watched)])
    assert (result.record.error, result.steps, result.record.steps[0].place.line) == (None, 80, 9)


def test_a_spent_budget_starts_no_trial(lab, folder, monkeypatch):
    monkeypatch.setattr(lab, "budget", lab.seconds)
    (result,) = lab.run([Trial(document(folder), seed=99)])
    assert (result.is_out_of_time, result.steps, result.scores) == (True, 0, {})


@pytest.mark.matrix
def test_without_fork_a_trial_scores_the_same(lab, folder, monkeypatch):
    trial = Trial(document(folder), seed=2)
    monkeypatch.setattr(launch, "CAN_FORK", False)
    with Lab(trial.document, Options(device="cpu")) as unforked:
        assert unforked.run([trial])[0].scores == pytest.approx(lab.run([trial])[0].scores)


@pytest.mark.matrix
def test_each_gpu_gets_its_own_trials(folder, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "61,62")
    seen = document(folder, evaluation="import os")
    with Lab(seen, Options(metric="int(os.environ['CUDA_VISIBLE_DEVICES'])")) as two:
        results = two.run([Trial(seen, seed) for seed in (0, 1)])
    assert [result.scores["metric"] for result in results] == [61, 62]


@pytest.mark.matrix
def test_a_device_that_is_not_there_is_named(folder):
    with Lab(document(folder), Options(device="cuda:99")) as absent:  # noqa: SIM117
        with pytest.raises(NbpatchError, match="finds no cuda:99 device"):
            absent.pilot(absent.document)


@pytest.mark.matrix
@pytest.mark.skipif(os.name != "posix", reason="kills by signal")
def test_no_process_outlives_a_killed_command(tmp_path):
    hangs = document(tmp_path, evaluation="import time\ntime.sleep(600)")
    hangs.path.write_bytes(hangs.to_bytes())
    command = [sys.executable, "-m", "nbpatch", "tune", str(hangs.path), "--steps=500"]
    with subprocess.Popen(command, env={**os.environ, "TMPDIR": str(tmp_path)}) as process:
        while len(started := psutil.Process(process.pid).children(recursive=True)) < 2:
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(0.1)
        process.kill()
    _, alive = psutil.wait_procs(started, timeout=60)
    assert [each for each in alive if each.status() != psutil.STATUS_ZOMBIE] == []
