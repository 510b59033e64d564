"""Which commands launch training, and what they are turned into. None is run here."""

from pathlib import Path

import pytest

from nbpatch.validate.probe.launchers import launches_in


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HF_HOME", str(tmp_path))
    Path("src").mkdir()
    for name in ("train.py", "src/train.py"):
        Path(name).write_text("loss.backward()")
    Path("fetch.py").write_text("download()")


@pytest.mark.parametrize(
    "command",
    [
        "python fetch.py",
        "torchrun absent.py",
        "torchrun --no-python train.py",
        "torchrun --no-such-option",
        "echo 'torchrun train.py'",
        "cat <<END > run.sh\ntorchrun train.py\nEND",
    ],
)
def test_other_commands_are_no_launch(command):
    assert launches_in(command)[0] == []


def test_the_folder_and_the_environment_are_followed():
    command = "export N=2; cd src && rm -r out && A='b c' torchrun --nproc-per-node $N \\\n"
    (launch,), others = launches_in(command + "train.py --lr 1 2>&1 | tee log.txt")
    assert (launch.folder, launch.environment["A"]) == (Path("src"), "b c")
    assert launch.arguments[:4] == ["-m", "torch.distributed.run", "--nproc-per-node", "2"]
    assert launch.arguments[-3:] == ["train.py", "--lr", "1"]
    assert others == ["rm -r out", "tee log.txt"]


def test_a_job_for_several_machines_is_kept_to_this_one():
    from torch.distributed.run import config_from_args, parse_args

    options = "--nnodes 4 --rdzv-backend c10d --rdzv-endpoint 127.0.0.2:1 --master-addr 127.0.0.2"
    (launch,), _ = launches_in(f"torchrun {options} train.py")
    config = config_from_args(parse_args(launch.arguments[2:]))[0]
    assert config.max_nodes == 1 and config.rdzv_endpoint.startswith("127.0.0.1:")
