"""A passive examination changes nothing, keeps little, and goes without a trace."""

import gc
from contextlib import contextmanager

import pytest
import torch
from torch.nn.modules import module

from nbpatch.diagnose.examination.session import Examination
from nbpatch.diagnose.examination.tape import Operation
from tests.diagnose.samples import BASES, on_gpu, replaced, sample
from tests.gpu import needs_gpu

FILE = "<the user's cell>"


class UserCode:
    def owns(self, filename):
        return filename == FILE

    def place(self, filename, line):
        return {"cell": 1, "line": line}


@contextmanager
def examined():
    examination = Examination(UserCode(), passive=True)
    examination.install()
    try:
        yield examination
    finally:
        examination.uninstall()


def run(source):
    exec(compile(source, FILE, "exec"), names := {})
    return names


def state_of(model):
    gradients = [weight.grad for weight in model.parameters()]
    return [*model.state_dict().values(), *gradients, torch.get_rng_state()]


NOISY = replaced(
    BASES["encoder"],
    {
        "range(100)": "range(6)",
        "nn.Embedding(9, 16)": "nn.Embedding(9, 16, max_norm=2.0)\n"
        "        self.norm = nn.Sequential(nn.BatchNorm1d(6), nn.ReLU(inplace=True))",
        "ahead = ": "h = self.norm(h) if self.training else h\n        ahead = ",
    },
)


def test_it_changes_no_weight_buffer_gradient_or_random_state():
    alone = state_of(run(NOISY)["lm"])
    with examined() as examination:
        watched = state_of(run(NOISY)["lm"])
        evidence = examination.evidence()
    assert (evidence["leak"]["size"], evidence["errors"]) == (0, [])
    assert all(torch.equal(one, other) for one, other in zip(alone, watched, strict=True))


def test_torch_is_left_as_it_was_after_an_error():
    def marks():
        owners = (torch.nn.Module, torch.optim.Optimizer, torch.optim.lr_scheduler.LRScheduler)
        return (
            [dict(vars(owner)) for owner in owners],
            torch.autograd.backward,
            [len(hooks) for name, hooks in vars(module).items() if name.startswith("_global_for")],
            torch.overrides._get_current_function_mode_stack(),
        )

    before = marks()
    with examined() as examination, pytest.raises(IndexError):
        run(sample("targets-out-of-range-sequential").faulty)
    assert examination.evidence()["rejected"]["high"] == 12
    assert marks() == before


class LosingTheLabels(torch.overrides.TorchFunctionMode):
    """As a GPU loses all its tensors to a failed assertion."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        try:
            return func(*args, **kwargs or {})
        except IndexError:
            args[1].zero_()
            raise


def test_labels_are_read_before_the_loss_rejects_them():
    with LosingTheLabels(), examined() as examination, pytest.raises(IndexError):
        run(sample("targets-out-of-range-sequential").faulty)
    assert examination.evidence()["rejected"]["high"] == 12


def test_the_shares_of_a_single_class_are_not_taken_for_labels():
    with examined() as examination:
        torch.nn.functional.cross_entropy(torch.randn(4, 1, requires_grad=True), torch.ones(4, 1))
    assert "rejected" not in examination.evidence()


def test_a_loss_under_vmap_is_passed_over():
    scores, labels = torch.randn(3, 2, 5), torch.randint(5, (3, 2))
    with examined() as examination:
        losses = torch.vmap(torch.nn.functional.cross_entropy)(scores, labels)
    assert losses.shape == (3,) and examination.evidence()["errors"] == []


@needs_gpu
def test_it_leaves_the_dropout_of_a_recurrent_layer_on_a_gpu_as_it_was():
    source = on_gpu("recurrent", {"GRU(2, 12,": "GRU(2, 12, 2, dropout=0.5,"})
    alone = run(source)["reader"].state_dict().values()
    with examined() as examination:
        watched = run(source)["reader"].state_dict().values()
        evidence = examination.evidence()
    assert "mixing" not in evidence and evidence["errors"] == []
    assert all(torch.equal(one, other) for one, other in zip(alone, watched, strict=True))


def test_a_long_run_is_no_longer_taped():
    source = replaced(
        BASES["regression"],
        {"range(150)": "range(330)", "adam.step()": "adam.step()\n    raw = raw + error"},
    )
    with examined() as examination:
        names = run(source)
        gc.collect()
        taped = [found for found in gc.get_objects() if type(found) is Operation]
        assert torch.overrides._get_current_function_mode_stack() == []
    assert names["raw"].requires_grad and len(taped) < 20
    assert len(examination.evidence()["scores"]["losses"]) == 300


def test_a_nan_in_the_backward_pass_is_traced_to_its_expression():
    line = "    error = (0 * model(sensors[rows])).sqrt().mean()"
    source = (
        BASES["regression"].split("    error = ")[0] + f"{line}\n    error.backward()\n    break"
    )
    with examined() as examination:
        run(source)
        found = examination.evidence()["non_finite"]
    assert (found["source"], found["operation"]["name"]) == ("gradient", "sqrt")
    assert found["operation"]["at"] == f"1:11:12-11:{line.index('.mean')}"


@pytest.mark.matrix
def test_a_compiled_model_trains_as_without_it():
    source = replaced(
        BASES["regression"],
        {
            "range(150)": "range(5)",
            "adam = ": "model = torch.compile(model, backend='aot_eager')\nadam = ",
        },
    )
    alone = run(source)["quality"]
    with examined() as examination:
        assert run(source)["quality"] == alone
    assert examination.evidence()["errors"] == []


@pytest.mark.parametrize(
    "compiling",
    [
        "model = torch.compile(Split(), backend='eager', fullgraph=True)",
        "model = torch.compile(backend='eager', fullgraph=True)(Split().forward)",
        "model = Split()\nmodel.compile(backend='eager', fullgraph=True)",
    ],
)
def test_it_breaks_no_graph_and_goes_on_after_a_compiled_call(compiling):
    source = f"""import torch
class Split(torch.nn.Module):
    def forward(self, x):
        return x.unflatten(0, (2, 2))
{compiling}
shape = model(torch.ones(4)).shape
modes = len(torch.overrides._get_current_function_mode_stack())
"""
    with examined():
        found = run(source)
    assert (found["shape"], found["modes"]) == ((2, 2), 1)
    assert not torch.overrides._get_current_function_mode_stack()


def test_a_model_that_is_not_compiled_after_all_is_left_as_it_was():
    with examined():
        model = torch.compile(torch.nn.Linear(2, 2), disable=True)
    assert "forward" not in vars(model)
