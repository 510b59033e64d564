"""Training in several processes, with gloo on the loopback."""

import socket
import textwrap

import psutil
import pytest

from nbpatch.model.place import Place
from nbpatch.validate.expectations import Expectation
from nbpatch.validate.judge.claims import check_claims
from tests.gpu import needs_gpu
from tests.validate.forked import SETUP, record, validate
from tests.validate.records import verdict_of

TRAIN = """
import os
import torch.distributed as dist
def train():
    global model
    dist.init_process_group("gloo")
    rank, bare = dist.get_rank(), model
    torch.manual_seed(100 + rank)
    model = nn.parallel.DistributedDataParallel(bare)
    scheduler = lr_scheduler.StepLR(opt, 1000)
    for step in range(100):
        # each step
        train_step()
        scheduler.step()
"""
FORK = """
def work(rank):
    os.environ.update(RANK=str(rank), WORLD_SIZE="2")
    train()
torch.multiprocessing.start_processes(work, nprocs=2, start_method="fork")
"""
SAME_DATA = f"import torch; torch.manual_seed(0){SETUP}"


@pytest.fixture
def loopback():
    """A cell that keeps the job on a port of the loopback."""
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        address = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free.getsockname()[1])}
    interfaces = dict.fromkeys(("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"), "lo")
    return f"import os; os.environ.update({address | interfaces})"


def test_forked_ranks_are_each_probed(loopback):
    found = record(loopback, SETUP, TRAIN, FORK, forward_seconds=0.05)
    assert verdict_of(found) == ("pass", set())
    assert (found.ranks, len(found.steps), len(found.replicas[1].steps)) == (2, 60, 60)
    assert found.steps[0].loss != found.replicas[1].steps[0].loss


@pytest.mark.parametrize(
    ("change", "code", "words"),
    [
        (("# each step", "model = bare"), "replicas-differ", "after 1 step in"),
        (
            ("train_step()", "rank or opt.zero_grad(); batch_loss().backward(); opt.step()"),
            "gradients-not-cleared",
            "On rank 1",
        ),
        (("# each step", "if rank and step == 6: X[:] = math.nan"), "non-finite", "7 is nan"),
    ],
)
def test_a_fault_of_one_rank_is_found(loopback, change, code, words):
    result = validate(loopback, SETUP, TRAIN.replace(*change), FORK, forward_seconds=0.05)
    assert words in next(finding.message for finding in result.findings if finding.code == code)


@needs_gpu
def test_a_rank_under_nccl_is_probed(loopback):
    on_cuda = "model, X, y = model.cuda(), X.cuda(), y.cuda()"
    script = f"%%writefile train.py\n{SETUP}{on_cuda}{TRAIN.replace('gloo', 'nccl')}train()"
    found = record(loopback, script, "!torchrun --nproc_per_node=1 train.py")
    assert verdict_of(found) == ("pass", set())
    assert (len(found.steps), found.optimizers[0].device) == (60, "cuda:0")


def test_training_after_a_job_is_numbered_on(loopback):
    again = "opt = torch.optim.SGD(model.parameters(), 0.1)\nfor _ in range(100): train_step()"
    found = record(loopback, SETUP, TRAIN.replace("range(100)", "range(20)"), FORK, again)
    assert [step.step for step in found.steps] == list(range(1, 61))
    assert [(o.run, len(found.steps_of(o))) for o in found.optimizers] == [(1, 20), (2, 40)]


@pytest.mark.matrix
@pytest.mark.parametrize("protection", ["", "mirror"])
def test_torchrun_from_a_cell_is_followed_and_leaves_nothing(loopback, tmp_path, protection):
    script = f"%%writefile train.py\n{SAME_DATA}{TRAIN}train()"
    launch = f"n = 2\n!torchrun --nproc_per_node={{n}} train.py {tmp_path}"
    found = record(loopback, script, launch, folder=tmp_path, protection=protection)
    assert verdict_of(found) == ("pass", set())
    assert (found.ranks, found.skipped, found.schedules[0].length) == (2, [], 100)
    assert found.optimizers[0].place == Place(2, 12)
    assert list(tmp_path.iterdir()) == []
    commands = (process.info["cmdline"] or () for process in psutil.process_iter(["cmdline"]))
    assert not any(str(tmp_path) in command for command in commands)


@pytest.mark.matrix
def test_an_error_in_one_rank_has_its_line(loopback):
    failing = TRAIN.replace("# each step", "if rank and step == 3: {}['key']")
    script = f"%%writefile train.py\n{SAME_DATA}{failing}train()"
    found = record(loopback, script, "!torchrun --nproc_per_node=2 train.py")
    assert found.error.name == "KeyError"
    assert "['key']" in script.splitlines()[found.error.place.line - 1]


ACCELERATE = """
    def train():
        from accelerate import Accelerator
        accelerator = Accelerator(cpu=True)
        opt = torch.optim.Adam(model.parameters(), lr=0.02)
        warmup = lr_scheduler.LambdaLR(opt, lambda step: min(1, (step + 1) / 40))
        net, opt, batches, warmup = accelerator.prepare(model, opt, loader, warmup)
        for epoch in range(9):
            for xb, yb in batches:
                accelerator.backward(F.cross_entropy(net(xb), yb))
                opt.step(), warmup.step(), opt.zero_grad()
"""


@pytest.mark.matrix
def test_claims_count_real_steps_where_accelerate_steps_a_schedule_for_each_rank(loopback):
    launch = """
        from accelerate import notebook_launcher
        port = os.environ["MASTER_PORT"]
        notebook_launcher(train, num_processes=2, master_addr="127.0.0.1", use_port=port)
    """
    found = record(loopback, SETUP, ACCELERATE, launch)
    claims = check_claims(found, [Expectation("warmup_steps", n, str(n)) for n in (40, 20)])
    assert (found.ranks, [claim.status for claim in claims]) == (2, ["failed", "confirmed"])


@pytest.mark.matrix
def test_accelerate_launch_is_followed(loopback):
    script = f"%%writefile train.py\n{SAME_DATA}{textwrap.dedent(ACCELERATE)}train()"
    found = record(loopback, script, "!accelerate launch --cpu train.py")
    assert (verdict_of(found), len(found.steps)) == (("pass", set()), 60)


LIGHTNING = """
import lightning as L
class Module(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = model
    def training_step(self, batch, index):
        return F.cross_entropy(self.net(batch[0]), batch[1])
    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), lr=0.02)
if __name__ == "__main__":
    options = dict(accelerator="cpu", devices=2, max_epochs=9, logger=False)
    L.Trainer(strategy=STRATEGY, **options).fit(Module(), loader)
"""


@pytest.mark.matrix
@pytest.mark.parametrize("strategy", ["ddp_notebook", "ddp", "ddp_spawn"])
def test_lightnings_ddp_is_followed(loopback, strategy):
    source = SAME_DATA + LIGHTNING.replace("STRATEGY", repr(strategy))
    found = record(loopback, source if strategy == "ddp_notebook" else {"train.py": source})
    assert verdict_of(found) == ("pass", set())
    assert (found.ranks, len(found.replicas[1].steps), found.schedules[0].length) == (2, 60, 90)


@pytest.mark.matrix
def test_a_script_that_needs_a_launcher_gets_one(loopback):
    found = record(loopback, {"train.py": f"{SAME_DATA}{TRAIN}train()"}, device="cpu")
    assert (verdict_of(found), found.ranks) == (("pass", set()), 2)
