"""`nbpatch validate`, with real kernels."""

import json
import signal
import subprocess
import sys
import time
import venv
from pathlib import Path

import psutil
import pytest
import torch

from tests.cli.project import COMMAND, SETTINGS, TRAINING, invoke, nbpatch, notebook, write

SAMPLE = Path(__file__).parents[2] / "sample_notebooks" / "pretrain.ipynb"
# Trains a little, starts a process that leaves the kernel's group, reports both, and hangs.
HANGS = """\
import os, time
if os.fork() == 0:
    os.setsid()
    time.sleep(600)
os.system(f"echo {os.getpid()} > PID_FILE")
time.sleep(600)"""


@pytest.fixture(autouse=True)
def in_project(tmp_path, monkeypatch):
    for name in ("project", "temporary"):
        (tmp_path / name).mkdir()
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setenv("TMPDIR", str(tmp_path / "temporary"))


def validate(*arguments):
    done = nbpatch("validate", *arguments, "--format=json")
    (report,) = json.loads(done.stdout)["files"]
    return done.returncode, report


@pytest.mark.matrix
def test_the_sample_passes_with_every_claim_confirmed():
    code, report = validate(SAMPLE, "--recipe=fix-stuck-loss", "--steps=30")
    assert (code, report["verdict"], report["steps"]) == (0, "pass", 30)
    assert [claim["status"] for claim in report["claims"]] == ["confirmed"] * 7
    assert report["before"]["verdict"] == "pass"
    assert report["schedule"][-1][1] == pytest.approx(3e-5)


def test_a_bad_batch_is_reported_at_its_line_and_saved():
    spoiled = TRAINING.replace("    loss =", "    batch = x / (step != 4)\n    loss =")
    spoiled = "%%time\n\n" + spoiled.replace("model(x)", "model(batch)")
    done = nbpatch("validate", notebook("a.ipynb", ["!pip install torch\n" + SETTINGS, spoiled]))
    assert done.returncode == 1
    assert "non-finite at step 5, cell 2, line 12" in done.stdout
    assert "Skipped at cell 1, line 1: pip install torch" in done.stdout
    saved = next(word for word in done.stdout.split() if word.endswith("batch.pt"))
    assert not torch.load(saved)["batch"].isfinite().any()
    assert [path.name for path in Path().iterdir()] == ["a.ipynb"]


def test_a_script_runs_as_main_with_its_overrides_and_is_left_alone():
    ending = "open(__file__, 'a').write('#')\nassert __name__ == '__main__'\nraise SystemExit(0)"
    source = (
        f"import argparse\nargparse.ArgumentParser().parse_args()\n{SETTINGS}\n{TRAINING}\n{ending}"
    )
    script = write("train.py", source)
    code, report = validate(script, "--override=LR=0.1", "--override=STEPS=25", "--device=cpu")
    assert (code, report["steps"], report["device"]) == (0, 25, "cpu")
    assert report["curves"][0]["rates"] == [0.1]
    assert script.read_text() == source


@pytest.mark.skipif(sys.platform == "win32", reason="forks, and sends a signal")
@pytest.mark.parametrize(
    ("ending", "code", "said"),
    [
        ("interrupt", 130, "Interrupted"),
        pytest.param("death", 3, "kernel died", marks=pytest.mark.matrix),
    ],
)
def test_a_run_that_is_cut_short_keeps_its_record_and_leaves_nothing(
    tmp_path, monkeypatch, ending, code, said
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))  # which a run may write to
    pid_file = tmp_path / "cache" / "pid"
    pid_file.parent.mkdir()
    hangs = HANGS.replace("PID_FILE", str(pid_file))
    path = notebook("a.ipynb", [SETTINGS, TRAINING, hangs])
    arguments = ["validate", str(path), "--allow-shell", "--format=json"]
    with subprocess.Popen(
        [*COMMAND, *arguments],
        stdout=subprocess.PIPE,
        # A shell's background job ignores Ctrl-C, and would pass that on.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while process.poll() is None and not (pid_file.exists() and pid_file.read_text()):
            time.sleep(0.1)
        kernel = psutil.Process(int(pid_file.read_text()))
        started, scratch = [kernel, *kernel.children()], Path(kernel.environ()["IPYTHONDIR"]).parent
        time.sleep(1.5)
        process.send_signal(signal.SIGINT) if ending == "interrupt" else kernel.kill()
        (report,) = json.loads(process.communicate()[0])["files"]
    assert (process.returncode, report["verdict"], report["steps"]) == (code, "inconclusive", 40)
    assert f"{said} in cell 3" in report["reason"]
    assert [p for p in started if p.is_running() and p.status() != psutil.STATUS_ZOMBIE] == []
    assert not scratch.exists()


def test_a_time_out_says_what_to_do():
    code, report = validate(notebook("a.ipynb", ["while True: pass"]), "--timeout=2")
    assert (code, report["verdict"]) == (3, "inconclusive")
    assert "--timeout" in report["reason"]


def test_an_environment_without_a_kernel_gets_the_install_command(tmp_path):
    venv.create(tmp_path / "bare")
    python = tmp_path / "bare" / ("Scripts" if sys.platform == "win32" else "bin") / "python"
    code, report = validate(notebook("a.ipynb"), "--kernel", python)
    assert (code, report["verdict"]) == (2, "error")
    assert "pip install ipykernel torch" in report["reason"]


def test_a_refused_recipe_runs_nothing():
    path = notebook("a.ipynb", [SETTINGS, TRAINING, TRAINING.replace("lr=LR", "lr=0.05")])
    code, report = validate(path, "--recipe=set-lr", "--set=lr=0.1")
    assert (code, report["steps"], report["patch"]["status"]) == (3, 0, "refused")


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["a.ipynb", "--kernel=no-such-kernel"], "no kernel called no-such-kernel"),
        (["a.ipynb", "--override=RATE=1"], "nothing gives RATE a value"),
        (["a.ipynb", "--override=LR"], "NAME=VALUE"),
        (["a.ipynb", "--set=lr=1"], "use --override"),
        (["a.ipynb", "--device=tpu"], "cuda:N"),
        (["a.ipynb", "--timeout=0"], "above 0"),
        (["absent.ipynb"], "absent.ipynb"),
    ],
)
def test_bad_usage_is_explained(arguments, said):
    notebook("a.ipynb")
    done = invoke("validate", *arguments)
    assert done.returncode == 2
    assert said in done.stdout + done.stderr
