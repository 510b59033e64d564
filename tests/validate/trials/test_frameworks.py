"""Runs that are far too long, under each way of training, are squeezed and still scored."""

import pytest

from nbpatch.notebook.files import document_from_sources, parse_document
from nbpatch.validate.options import Options
from nbpatch.validate.trial import Trial
from nbpatch.validate.trials.compare import compare
from nbpatch.validate.trials.horizon import Horizon
from nbpatch.validate.trials.lab import Lab
from tests.validate.trials.notebooks import DATA, EVALUATION, TRAINING

pytestmark = pytest.mark.matrix
LENGTH = 2**14
LOADER = "loader = torch.utils.data.DataLoader([*zip(x[:400], y[:400])], 16, shuffle=True)"
TRAINER = f"""\
from transformers import Trainer, TrainingArguments
class Wrapped(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = model
    def forward(self, x, labels):
        return {{"loss": F.cross_entropy(self.inner(x), labels)}}
rows = [{{"x": row, "labels": label}} for row, label in zip(x[:400], y[:400])]
args = TrainingArguments(
    "out", learning_rate=2e-2, max_steps={LENGTH}, warmup_steps=2000, report_to="none"
)
Trainer(Wrapped(), args, train_dataset=rows).train()"""
LIGHTNING = f"""\
import lightning as L
class Wrapped(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.inner = model
    def training_step(self, batch):
        return F.cross_entropy(self.inner(batch[0]), batch[1])
    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), lr=2e-2)
{LOADER}
L.Trainer(max_steps={LENGTH}, logger=False).fit(Wrapped(), loader)"""
ACCELERATE = f"""\
from accelerate import Accelerator
{LOADER}
accelerator = Accelerator()
opt = torch.optim.Adam(model.parameters(), lr=2e-2)
model, opt, loader = accelerator.prepare(model, opt, loader)
while True:
    for inputs, targets in loader:
        accelerator.backward(F.cross_entropy(model(inputs), targets))
        opt.step()
        opt.zero_grad()"""


def squeezed(sides, **options):
    with Lab(sides[0], Options(device="cpu", steps=10, budget=1e6, **options)) as lab:
        return compare(lab, *sides, horizon=Horizon(lab, share=128 / LENGTH, samples=128 * 16))


@pytest.mark.parametrize(
    "training", [TRAINER, LIGHTNING, ACCELERATE], ids=["trainer", "lightning", "accelerate"]
)
def test_a_frameworks_loop_is_left_and_the_evaluation_reached(tmp_path, training):
    sides = [
        document_from_sources([DATA, f"{code}\n{EVALUATION}"], tmp_path / "a.ipynb")
        for code in (training.replace("2e-2", "2e-8"), training)
    ]
    found = squeezed(sides)
    assert (found.outcome, found.coverage.steps) == ("better", 128)
    assert (found.yardstick.name, found.after < -0.8) == ("the notebook's `result`", True)


def test_a_script_is_cut_and_scored_by_the_metric(tmp_path):
    code = f"{DATA}\n{TRAINING}\n".replace("STEPS = 80", f"STEPS = {LENGTH}")
    sides = [
        parse_document(tmp_path / "a.py", text.encode())
        for text in (code, code.replace("2e-2", "2e-8"))
    ]
    found = squeezed(sides, metric="F.cross_entropy(model(x), y)")
    assert (found.outcome, found.coverage.steps) == ("worse", 128)


def test_training_in_a_child_process_gets_its_seeds_and_a_score(tmp_path):
    (tmp_path / "train.py").write_text(f"{DATA}\n{TRAINING}\n")
    launching = document_from_sources(["!python train.py"], tmp_path / "a.ipynb")
    with Lab(launching, Options(device="cpu")) as lab:
        pilot, other = lab.run([Trial(launching, steps=60), Trial(launching, seed=1)])
    assert (pilot.failure, pilot.steps, other.steps, other.learned) == ("", 60, 80, True)
    assert pilot.first_scores["objective"] != other.first_scores["objective"]
