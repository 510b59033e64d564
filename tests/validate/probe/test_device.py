"""What fits the probe for a GPU, as far as the CPU can show it. test_gpu.py has the rest."""

import textwrap
from pathlib import Path

import pytest
import torch

from nbpatch.validate.judge.verdict import judge
from nbpatch.validate.observations import CellError
from nbpatch.validate.probe.hooks import removable
from nbpatch.validate.probe.log import Log
from nbpatch.validate.probe.settings import ProbeSettings
from nbpatch.validate.probe.source import UserCode
from nbpatch.validate.probe.training import Recorder
from nbpatch.validate.record import Record
from tests.validate.forked import SETUP, record
from tests.validate.records import record_of, verdict_of

AWKWARD = """
    opt = torch.optim.AdamW(model.parameters(), lr=torch.tensor(0.02), fused=True)
    scaler = torch.amp.GradScaler("cpu", init_scale=2.0**10, growth_factor=64, growth_interval=5)
    for step in range(100):
        if step not in (20, 21): opt.zero_grad(set_to_none=False)
        for _ in range(2):
            with torch.autocast("cpu", dtype=torch.float16):
                scaler.scale(batch_loss()).backward()
        scaler.unscale_(opt)
        nn.utils.clip_grad_norm_(model.parameters(), 0.3)
        scaler.step(opt)
        scaler.update()
"""
# Each read of a tensor's value by the probe would wait for a GPU, unless it is of a fetched copy.
COUNTING_READS = """
    import sys
    reads = []
    def counting(read):
        def counted(tensor, *args):
            module = sys._getframe(1).f_globals["__name__"]
            if ".probe." in module and not module.endswith("readback"): reads.append(step + 1)
            return read(tensor, *args)
        return counted
    for name in ("item", "tolist", "__float__", "__bool__", "__int__"):
        setattr(torch.Tensor, name, counting(getattr(torch.Tensor, name)))
"""


def test_numbers_that_are_read_late_are_the_same():
    now, late = (record(SETUP, AWKWARD, reads_cpu_late=lag).steps for lag in (False, True))
    assert any(step.skipped for step in now[17:]) and any(step.carried for step in now)
    for a, b in zip(now, late, strict=True):
        assert (a.loss, a.rates, a.skipped, a.carried) == (b.loss, b.rates, b.skipped, b.carried)
        assert a.skipped or (a.grad_norm, a.final_norm) == pytest.approx(
            (b.grad_norm, b.final_norm)
        )


def test_only_surveys_wait_for_the_device():
    check = "assert set(reads) == {1, 2, 3, 4, 5, 8, 9, 16, 17, 32, 33, 64, 65}, set(reads)"
    found = record(SETUP, COUNTING_READS, AWKWARD, check, reads_cpu_late=True, steps=200)
    assert (found.error, len(found.steps)) == (None, 100)


def test_a_nan_that_is_seen_late_has_its_step_and_asks_for_another_run():
    cell = """
        for step in range(1, 100):
            if step == 22: X[:] = math.nan
            train_step()
    """
    found = record(SETUP, cell, reads_cpu_late=True)
    assert (found.non_finite.step, found.needs_synchronous_run) == (22, True)
    assert verdict_of(found) == ("fail", {"non-finite"})
    assert not record(SETUP, cell, reads_cpu_late=True, synchronous=True).needs_synchronous_run


COMPILED = """
    graphs = []
    scheduler = lr_scheduler.StepLR(opt, 1000)
    def counting(graph, inputs):
        graphs.append(graph)
        return graph.forward
    @torch.compile(backend=counting, fullgraph=True)
    def forward(xb, yb): return F.cross_entropy(model(xb), yb, label_smoothing=0.1)
    @torch.compile(backend=counting, fullgraph=True)
    def clip(): nn.utils.clip_grad_norm_(list(model.parameters()), 0.1)
    @torch.compile(backend=counting)
    def update(): opt.step()
    for _ in range(12):
        opt.zero_grad()
        forward(X, y).backward()
        clip()
        update()
    assert len(graphs) == 3, graphs
"""


@pytest.mark.matrix
def test_no_graph_is_broken_and_the_optimizer_is_still_compiled():
    found = record(SETUP, COMPILED)
    assert (found.error, len(found.steps)) == (None, 12)
    for step in found.steps:
        assert step.smoothing == [0.1] and step.clips[0].limit == 0.1
        assert step.grad_norm > step.final_norm == pytest.approx(0.1, rel=1e-3)


class OperationGraph(torch.utils._python_dispatch.TorchDispatchMode):
    """Stands in for a CUDA graph: it notes the operations of a capture."""

    def __init__(self):
        super().__init__()
        self.operations = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        if operation is not torch.ops.aten.detach.default:
            self.operations.append(operation)
        return operation(*args, **(kwargs or {}))

    def capture_begin(self):
        self.__enter__()

    def capture_end(self):
        self.__exit__(None, None, None)

    def replay(self):
        pass


def test_a_capture_holds_nothing_of_the_probe_and_each_replay_is_a_step(monkeypatch):
    monkeypatch.setattr(torch.cuda, "CUDAGraph", OperationGraph)
    cell = """
        train_step()
        opt.zero_grad()
        graph = torch.cuda.CUDAGraph()
        graph.capture_begin()
        loss = batch_loss()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 0.1)
        opt.step()
        graph.capture_end()
        for level in range(20):
            loss.data.fill_(level)
            graph.replay()
    """
    plain, probed, found = {}, {}, Record()
    exec(SETUP + textwrap.dedent(cell), plain)
    settings = ProbeSettings(scratch="", folder="", steps=None, reads_cpu_late=True)
    recorder = Recorder(settings, UserCode(()), Log(found.add), lambda reason: None)
    with removable():
        recorder.install()
        exec(SETUP + textwrap.dedent(cell), probed)
        recorder.finish()
    assert found.probe_errors == []
    assert probed["graph"].operations == plain["graph"].operations
    assert [step.loss for step in found.steps[1:]] == list(range(20))
    assert all(step.replayed and len(step.clips) == 1 for step in found.steps[1:])


@pytest.mark.parametrize(
    ("function", "words", "cause"),
    [
        ("embedding", "", "An index is out of range for an embedding"),
        ("cross_entropy", "", "A target is not one of the classes"),
        (
            "",
            "ind >= 0 && ind < ind_dim_size",
            "`ind >= 0 && ind < ind_dim_size`",
        ),
    ],
)
def test_a_device_side_assert_is_given_its_cause(function, words, cause):
    message = "CUDA error: device-side assert triggered\nCompile with `TORCH_USE_CUDA_DSA` to ..."
    error = CellError(name="AcceleratorError", message=message, function=function, assertion=words)
    found = record_of([], ending="error", error=error)
    assert found.needs_synchronous_run
    (finding,) = judge(Path("a"), found).findings
    assert cause in finding.message and "DSA" not in finding.message
