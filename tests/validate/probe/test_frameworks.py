"""The probe sees the same under transformers, Lightning and accelerate as in a plain loop."""

import pytest

from tests.validate.forked import SETUP, codes, record, validate
from tests.validate.records import verdict_of

LIGHTNING = """
    import lightning as L
    class Module(L.LightningModule):
        def __init__(self):
            super().__init__()
            self.net = model
        def training_step(self, batch, index):
            return F.cross_entropy(self.net(batch[0]), batch[1])
        def configure_optimizers(self):
            optimizer = torch.optim.AdamW(self.parameters(), lr=0.02)
            self.decay = lr_scheduler.StepLR(optimizer, 1, gamma=0.9)
            return %s
    del opt
    L.Trainer(max_epochs=20, accumulate_grad_batches=2, gradient_clip_val=0.1).fit(Module(), loader)
"""


def test_lightning(tmp_path):
    found = record(SETUP, LIGHTNING % "[optimizer], [self.decay]", folder=tmp_path)
    assert verdict_of(found) == ("pass", set())
    assert {step.backwards for step in found.steps} == {2}
    assert all(step.final_norm < 0.101 < step.grad_norm for step in found.steps[:5])
    assert found.schedules[0].length == 200
    assert dict(found.schedules[0].points)[200] == pytest.approx(0.02 * 0.9**19)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.matrix
def test_lightning_with_a_scheduler_that_is_not_returned():
    assert codes(validate(SETUP, LIGHTNING % "optimizer")) == {"scheduler-not-stepped"}


def test_transformers_with_an_unused_pooler(tmp_path):
    cell = """
        from transformers import BertConfig, BertModel, Trainer, TrainingArguments
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                sizes = dict(hidden_size=16, intermediate_size=16, num_attention_heads=1)
                self.bert = BertModel(BertConfig(vocab_size=4, num_hidden_layers=1, **sizes))
                self.config = self.bert.config
                self.head = nn.Linear(16, 4)
            def forward(self, input_ids, labels=None):
                return {"logits": self.head(self.bert(input_ids).last_hidden_state[:, 0])}
        data = [{"input_ids": label.repeat(3), "labels": label} for label in y]
        args = TrainingArguments(
            "out", learning_rate=0.01, warmup_steps=5, label_smoothing_factor=0.1,
            gradient_accumulation_steps=2, save_steps=20, use_cpu=True,
        )
        Trainer(Net(), args, train_dataset=data).train()
    """
    found = record(SETUP, cell, folder=tmp_path)
    assert verdict_of(found) == ("pass", set())
    assert all(parameter.spare_part and "pooler" in parameter.name for parameter in found.starved)
    assert found.steps[-1].smoothing == [0.1]
    assert (found.schedules[0].length, dict(found.schedules[0].points)[121]) == (120, 0)
    assert list(tmp_path.iterdir()) == []


def test_accelerate():
    cell = """
        from accelerate import Accelerator
        accelerator = Accelerator(gradient_accumulation_steps=2, cpu=True)
        scheduler = lr_scheduler.LinearLR(opt, 1.0, 0.0, 100)
        model, opt, loader, scheduler = accelerator.prepare(model, opt, loader, scheduler)
        for epoch in range(10):
            for xb, yb in loader:
                with accelerator.accumulate(model):
                    accelerator.backward(F.cross_entropy(model(xb), yb))
                    if accelerator.sync_gradients:
                        accelerator.clip_grad_norm_(model.parameters(), 1.0)
                    opt.step()
                    scheduler.step()
                    opt.zero_grad()
    """
    found = record(SETUP, cell)
    assert verdict_of(found) == ("pass", set())
    assert {(step.backwards, len(step.clips)) for step in found.steps} == {(2, 1)}
    assert (found.schedules[0].length, dict(found.schedules[0].points)[101]) == (100, 0)
