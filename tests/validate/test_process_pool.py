import os
import subprocess
import sys
from pathlib import Path

import pytest

from nbpatch.validate.process_pool import find_gpus, validate_in_processes
from tests.validate.sample_work import wait_until, work


def by_name(results):
    return {result.path.stem: result for result in results}


def test_a_failed_job_loses_no_other_result():
    paths = [Path(name) for name in ("first", "dies", "raises", "last")]
    results = by_name(validate_in_processes(work, paths, jobs=2))

    assert [results[path.stem].verdict for path in paths] == ["pass", "error", "error", "pass"]
    assert "killed by signal 9" in results["dies"].reason
    assert "ValueError: no good" in results["raises"].reason


def test_jobs_that_run_together_get_a_gpu_each(tmp_path):
    paths = [tmp_path / "meets-1", tmp_path / "meets-2"]  # each waits for the other to start
    results = validate_in_processes(work, paths, jobs=2, gpus=["4", "7"])
    assert sorted(result.device for result in results) == ["4", "7"]


@pytest.mark.parametrize(("visible", "gpus"), [("2, 3", ["2", "3"]), ("", []), ("-1", [])])
def test_only_the_visible_gpus_are_shared_out(monkeypatch, visible, gpus):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert find_gpus() == gpus


def test_stopping_early_lets_running_jobs_clean_up_and_ends_them(tmp_path):
    results = validate_in_processes(work, [tmp_path / "hangs", tmp_path / "follows"], jobs=2)
    assert next(results).path.stem == "follows"
    results.close()

    assert (tmp_path / "hangs.cleaned").exists()
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "hangs").read_text()), 0)


def test_a_job_cleans_up_when_its_parent_is_killed(tmp_path):
    script = (
        "import sys, pathlib, nbpatch.validate.process_pool as pool;"
        "import tests.validate.sample_work as sample;"
        "list(pool.validate_in_processes(sample.work, [pathlib.Path(sys.argv[1])], 1))"
    )
    command = [sys.executable, "-c", script, tmp_path / "hangs"]
    with subprocess.Popen(command, cwd=Path(__file__).parents[2]) as parent:
        wait_until((tmp_path / "hangs").exists)
        parent.kill()
    wait_until((tmp_path / "hangs.cleaned").exists)
