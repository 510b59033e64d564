"""Through submitit's local executor, and through Slurm too if NBPATCH_TEST_PARTITION names one."""

import os
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from nbpatch.model.errors import NbpatchError
from nbpatch.validate.cluster import Cluster, run_on_cluster
from nbpatch.validate.results import Validation
from tests.validate.sample_work import wait_until, work

PARTITION = os.environ.get("NBPATCH_TEST_PARTITION")
needs_slurm = pytest.mark.skipif(not PARTITION, reason="NBPATCH_TEST_PARTITION is not set")


def validate_on_cluster(work, paths, cluster, jobs=None):
    def failed(path, why):
        return Validation(path, "error", why)

    with closing(run_on_cluster(work, paths, failed, cluster, jobs)) as results:
        yield from (result for _, result in results)


@pytest.fixture(params=["local", pytest.param("slurm", marks=needs_slurm)])
def cluster(request, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    return Cluster(
        kind=request.param, partition=PARTITION, gpus=0, cpus=1, minutes=2, folder=tmp_path / "jobs"
    )


def test_a_failed_job_loses_no_other_result_and_keeps_its_log(cluster):
    paths = [Path(name) for name in ("first", "dies", "raises", "last")]
    results = {result.path: result for result in validate_on_cluster(work, paths, cluster, jobs=2)}

    assert [results[path].verdict for path in paths] == ["pass", "error", "error", "pass"]
    log = Path(results[Path("dies")].reason.rpartition("See ")[2].rstrip("."))
    assert log.is_file()


def test_a_clean_run_leaves_no_logs(cluster):
    [result] = validate_on_cluster(work, [Path("fine")], cluster)
    assert result.verdict == "pass"
    assert list(cluster.folder.iterdir()) == []


def test_stopping_early_cancels_the_jobs(cluster, tmp_path):
    results = validate_on_cluster(work, [tmp_path / "hangs", tmp_path / "follows"], cluster)
    assert next(results).path.stem == "follows"
    process = Path("/proc", (tmp_path / "hangs").read_text(), "cwd")
    assert process.exists()
    results.close()
    wait_until(lambda: not process.exists())


@needs_slurm
def test_a_refused_job_gives_slurms_reason(tmp_path):
    cluster = Cluster(partition="no-such-partition", gpus=0, folder=tmp_path)
    [result] = validate_on_cluster(work, [Path("fine")], cluster)
    assert result.verdict == "error"
    assert "invalid partition" in result.reason.lower()


def test_a_machine_without_slurm_is_told_so(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(NbpatchError, match="login node"):
        list(validate_on_cluster(work, [Path("fine")], Cluster()))


def test_a_job_folder_that_cannot_be_made_is_named(cluster, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(NbpatchError, match="--job-folder"):
        list(validate_on_cluster(work, [Path("a")], replace(cluster, folder=tmp_path / "file/in")))
