"""Each planted fault gets its finding, and no other."""

import pytest

from nbpatch.model.place import Place
from tests.validate.forked import SETUP, codes, validate

LOOP = "\nfor _ in range(100): train_step()"

# The findings that must be there, words of the first one, and the cell. A flat loss may come too.
FAULTS = {
    "tiny rate": (
        ["loss-stuck"],
        "the rate may be too low",
        "opt.param_groups[0]['lr'] = 1e-7" + LOOP,
    ),
    "tiny rate under a noisy loss": (
        ["loss-stuck"],
        "weights moved by less",
        """
        opt = torch.optim.Adam(model.parameters(), 1e-8)
        def batch_loss(): return (model(torch.randn(1, 8))[0, 0] - torch.randn(())) ** 2
        for _ in range(100): train_step()
        """,
    ),
    "huge rate": (["loss-stuck"], "30", "opt = torch.optim.Adam(model.parameters(), 30)" + LOOP),
    "shuffled labels": (
        ["loss-stuck"],
        "guessing",
        "X, y = torch.randn(9000, 8), torch.randint(4, (9000,))" + LOOP,
    ),
    "never steps": (["loss-stuck"], "never stepped", "while True: batch_loss().backward()"),
    "zero rate": (["lr-zero"], "is 0", "opt.param_groups[0]['lr'] = 0" + LOOP),
    "layer whose output is dropped": (
        ["no-gradient"],
        "extra.weight",
        """
        extra = nn.Linear(8, 2)
        opt.add_param_group({"params": extra.parameters()})
        for _ in range(100): extra(X); train_step()
        """,
    ),
    "cleared before the step": (
        ["no-gradient"],
        "between backward() and the step",
        "for _ in range(100): batch_loss().backward(); opt.zero_grad(); opt.step()",
    ),
    "zeroed before the step": (
        ["no-gradient"],
        "was 0",
        "for _ in range(100): batch_loss().backward(); opt.zero_grad(False); opt.step()",
    ),
    "model rebuilt after the optimizer": (
        ["not-in-optimizer", "no-gradient"],
        "model.weight",
        "model = nn.Linear(8, 4)" + LOOP,
    ),
    "layers in a plain list": (
        ["not-in-optimizer"],
        "model.layers.1.bias",
        """
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.layers = [nn.Linear(8, 8), nn.Linear(8, 8)]
                self.out = nn.Linear(8, 4)
            def forward(self, x):
                return self.out(self.layers[1](self.layers[0](x)))
        model = Net()
        opt = torch.optim.Adam(model.parameters(), 0.02)
        for _ in range(100): train_step()
        """,
    ),
    "second optimizer never stepped": (
        ["not-in-optimizer"],
        "never stepped",
        """
        def main():
            first, second = (torch.optim.Adam(model[i].parameters(), 0.02) for i in (0, 2))
            for _ in range(100):
                model.zero_grad()
                batch_loss().backward()
                second.step()
        del opt
        main()
        """,
    ),
    "cleared once an epoch": (
        ["gradients-not-cleared"],
        "0.weight",
        """
        for epoch in range(9):
            opt.zero_grad()
            for _ in loader:
                batch_loss().backward()
                opt.step()
        """,
    ),
    "part of the model not cleared": (
        ["gradients-not-cleared"],
        "in model.2.weight",
        "for _ in range(100): model[0].zero_grad(); batch_loss().backward(); opt.step()",
    ),
    "scheduler forgotten": (
        ["scheduler-not-stepped"],
        "StepLR",
        "s = lr_scheduler.StepLR(opt, 5)\nfor _ in range(9):\n for _ in loader: train_step()",
    ),
    "scheduler stepped after the loops": (
        ["scheduler-not-stepped"],
        "nothing in the training loop",
        "scheduler = lr_scheduler.StepLR(opt, 5)" + LOOP + "\nscheduler.step()",
    ),
    "scheduler not passed on": (
        ["scheduler-not-stepped"],
        "CosineAnnealingLR",
        """
        def epoch(scheduler=None):
            for _ in loader:
                train_step()
                if scheduler is not None: scheduler.step()
        scheduler = lr_scheduler.CosineAnnealingLR(opt, 100)
        for _ in range(9): epoch()
        """,
    ),
    "scheduler of a replaced optimizer": (
        ["scheduler-not-stepped"],
        "replaced",
        """
        scheduler = lr_scheduler.StepLR(opt, 5)
        opt = torch.optim.Adam(model.parameters(), 0.02)
        for _ in range(100): train_step(); scheduler.step()
        """,
    ),
    "warmup from zero, stepped by the epoch": (
        ["scheduler-not-stepped", "lr-zero"],
        "holds the rate at 0",
        """
        scheduler = lr_scheduler.LambdaLR(opt, lambda step: step / 100)
        for epoch in range(3):
            for _ in range(100): train_step()
            scheduler.step()
        """,
    ),
    "values clipped while scaled, with a fused optimizer": (
        ["clip-before-unscale"],
        "65536",
        """
        opt = torch.optim.Adam(model.parameters(), 0.02, fused=True)
        scaler = torch.amp.GradScaler("cpu")
        for _ in range(100):
            opt.zero_grad()
            scaler.scale(batch_loss()).backward()
            nn.utils.clip_grad_value_(model.parameters(), 1.0)
            scaler.unscale_(opt)
            scaler.step(opt)
            scaler.update()
        """,
    ),
    "gradient that no scale can mend": (
        ["non-finite"],
        "2.bias",
        """
        scaler = torch.amp.GradScaler("cpu")
        for _ in range(100):
            opt.zero_grad()
            scaler.scale(batch_loss() + (0 * model[2].bias).sqrt().sum()).backward()
            scaler.step(opt)
            scaler.update()
        """,
    ),
    "error after the training": (["cell-error"], "KeyError", "train_step()\n{}['accuracy']"),
    "error under a magic that hides it": (["cell-error"], "Zero", "%%capture out\n1 / 0"),
    "syntax error": (["cell-error"], "SyntaxError", "for x in"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_named(name):
    expected, words, cell = FAULTS[name]
    result = validate(SETUP, cell)
    assert result.verdict == "fail", result.reason
    assert set(expected) <= codes(result) <= {*expected, "loss-stuck"}
    assert words in next(f.message for f in result.findings if f.code == expected[0])


def test_a_bad_gradient_is_named_before_a_clip_spreads_it():
    cell = """
        for step in range(1, 100):
            opt.zero_grad()
            (batch_loss() + (model[2].bias * 0 + (step != 7)).sqrt().sum()).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            opt.step()
    """
    (finding,) = validate(SETUP, cell).findings
    assert (finding.code, finding.step, finding.place) == ("non-finite", 7, Place(2, 5))
    assert "not finite: model.2.bias." in finding.message


def test_bad_weights_are_laid_to_the_step_that_made_them():
    cell = """
        for step in range(1, 100):
            opt.param_groups[0]["lr"] = math.inf if step == 11 else 0.01
            train_step()
    """
    (finding,) = validate(SETUP, cell).findings
    assert (finding.code, finding.step) == ("non-finite", 11)
    assert "weights are not finite: model.0.weight" in finding.message
