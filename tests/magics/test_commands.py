"""`%nbpatch COMMAND` in a real kernel."""

import json
import os
import subprocess
import sys

import pytest

from nbpatch import api
from tests.cli.project import SETTINGS, TRAINING, notebook
from tests.magics.kernel import start_kernel

LOAD = "%load_ext nbpatch"
APPLY = "%nbpatch apply set-lr --set lr=7e-4"
# It runs without torch, whose import would be most of these tests' time.
CONFIG = "LR = 1e-3  # <b>$tuned$</b>\nSTEPS = 40"
LOOP = f"def train():\n    import torch\n    {TRAINING.replace(chr(10), chr(10) + '    ')}\n"
LOOP += "if 'TRAIN' in __import__('os').environ:\n    train()"


def rate(path):
    return api.inspect(path).runs[0].settings["lr"].value


@pytest.fixture
def path(tmp_path):
    return notebook(tmp_path / "my run.ipynb", (CONFIG, "print('plots')", LOOP, LOAD))


@pytest.fixture
def kernel(path):
    with start_kernel(path.parent, path) as started:
        started.run(LOAD)
        yield started


def test_importing_the_package_loads_no_magics():
    code = "import sys, nbpatch; print([m for m in sys.modules if 'nbpatch.' in m or 'IPy' in m])"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "IPython" not in loaded and "'nbpatch." not in loaded


def test_a_patch_is_written_shown_and_taken_back(kernel, path):
    original = path.read_bytes()
    assert "<td>0.001</td>" in kernel.run("%nbpatch inspect  # what's there?").html
    preview = kernel.run(f"{APPLY} --diff")
    assert "docmanager:reload" not in preview.html and path.read_bytes() == original

    shown = kernel.run(APPLY)
    assert rate(path) == 7e-4
    assert '<span class="added">+LR = 7e-4  # &lt;b&gt;' in shown.html
    assert 'data-commandlinker-command="docmanager:reload"' in shown.html
    again = shown.text.partition("again:")[2]
    assert "cell 1:" in again and "cell 3:" in again and "cell 2:" not in again
    assert kernel.run("%nbpatch last").html == shown.html

    assert "docmanager:reload" in kernel.run("%nbpatch undo").html
    assert path.read_bytes() == original


def test_a_patch_is_taken_back_after_the_tab_has_saved_other_changes(kernel, path):
    kernel.run(APPLY)
    kernel.run("%nbpatch apply set-lr --set lr=5e-4")
    notebook(path, ("import os", CONFIG.replace("1e-3", "5e-4"), LOOP, "%nbpatch undo"))
    for earlier in (7e-4, 1e-3):
        assert "docmanager:reload" in kernel.run("%nbpatch undo").html
        assert rate(path) == earlier
    assert "import os" in path.read_text()


def test_an_edit_that_ran_and_is_not_saved_stops_a_write_until_it_is(kernel, path):
    edited = CONFIG.replace("40", "80")
    os.utime(path, (0, 0))
    kernel.run(edited)
    assert "not saved" in kernel.run("%nbpatch inspect").text
    refused = kernel.run(APPLY)
    assert "In [2]: LR = 1e-3" in refused.text and "docmanager:save" in refused.html
    assert (kernel.value("_exit_code"), rate(path)) == ("3", 1e-3)

    notebook(path, (edited, LOOP))
    assert "not saved" not in kernel.run(APPLY).text
    # The version that ran is now the one before the patch, which is no unsaved edit.
    assert "not saved" not in kernel.run("%nbpatch apply set-lr --set lr=5e-4").text
    assert rate(path) == 5e-4


def test_every_kind_of_output_is_html_and_no_mistake_is_a_traceback(kernel, path):
    notebook(path.with_name("other.ipynb"), (SETTINGS.replace("1e-3", "2e-3"), TRAINING))
    for line, words, code in [
        ("compare other.ipynb", "<td>differs</td>", 1),
        ("inspect *.ipynb", "<td>other.ipynb</td>", 0),
        ("check --recipe set-lr --set lr=1", "would change", 1),
        ("", "Commands:", 0),
        ("apply", "Missing argument", 2),
        ("apply no-such-recipe", "error: ", 2),
        ("inspect 'open", "quote is not closed", 2),
        ("watch", "%%nbpatch watch", 2),
    ]:
        shown = kernel.run(f"%nbpatch {line}")
        assert (shown.error, kernel.value("_exit_code")) == ("", str(code)), line
        assert words in shown.html, line
    assert json.loads(kernel.run("%nbpatch inspect --format json").text)["files"][0]["runs"]


def test_a_question_is_asked_in_the_notebook(kernel, path):
    kernel.run(f"{APPLY} -i", answer="y")
    assert rate(path) == 7e-4


def test_with_no_file_the_latest_cells_are_patched_for_pasting(tmp_path):
    with start_kernel(tmp_path) as kernel:
        for source in (CONFIG, LOOP, LOAD, CONFIG.replace("40", "80")):
            kernel.run(source)
        shown = kernel.run(APPLY)
        assert (
            '<pre class="paste">LR = 7e-4  # &lt;b&gt;$tuned$&lt;/b&gt;\nSTEPS = 80<' in shown.html
        )
        assert "ran as In [4]" in shown.html and "In [2]: def train" in shown.text
        assert "reload" not in shown.text
        assert "has not written it" in kernel.run("%nbpatch undo").text
    assert list(tmp_path.iterdir()) == []


def test_vs_code_names_its_file_in_a_variable(path):
    with start_kernel(path.parent) as kernel:
        kernel.run(f"%load_ext nbpatch\n%cd ..\n__vsc_ipynb_file__ = {str(path)!r}")
        assert "my run.ipynb" in kernel.run("%nbpatch inspect").text


@pytest.mark.matrix
def test_validating_a_notebook_does_not_start_its_own_calls_again(tmp_path):
    own = f"{LOAD}\n%nbpatch validate\n{APPLY}"
    call = "from nbpatch import api\nassert not api.validate('a.ipynb').steps"
    path = notebook(tmp_path / "a.ipynb", (own, call, SETTINGS, f"%%nbpatch watch\n{TRAINING}"))
    with start_kernel(tmp_path, path) as kernel:
        kernel.run(LOAD)
        shown = kernel.run("%nbpatch validate --override LR=0.05")
        assert '<span class="verdict pass">' in shown.html and "<svg" in shown.html
        assert any("<progress" in html for html in shown.updates)
        assert "<progress" not in shown.html
    assert rate(path) == 1e-3


@pytest.mark.matrix
def test_with_no_file_a_run_finds_the_folders_modules_and_passes_over_a_slip(tmp_path):
    (tmp_path / "knobs.py").write_text("LR = 0.05\nSTEPS = 40")
    with start_kernel(tmp_path) as kernel:
        for source in ("import torch\nfrom knobs import LR, STEPS", "trch.ones(2)", TRAINING, LOAD):
            kernel.run(source)
        assert '<span class="verdict pass">' in kernel.run("%nbpatch validate").html
    assert not list(tmp_path.glob("*.ipynb"))


@pytest.mark.matrix
def test_an_interrupt_ends_the_command_and_its_run(tmp_path):
    import psutil

    path = notebook(tmp_path / "a.ipynb", ("import time\ntime.sleep(600)", SETTINGS, TRAINING))
    with start_kernel(tmp_path, path) as kernel:
        kernel.run(LOAD)
        process = psutil.Process(int(kernel.value("__import__('os').getpid()")))
        started = []

        def interrupt_once_running(html):
            if "cell 1" in html and not started:
                started.extend(process.children(recursive=True))
                kernel.interrupt()

        shown = kernel.run("%nbpatch validate", on_html=interrupt_once_running)
        assert shown.error.startswith("KeyboardInterrupt") and "inconclusive" in shown.html
        assert len(started) >= 2
        assert not [p for p in started if p.is_running() and p.status() != psutil.STATUS_ZOMBIE]
