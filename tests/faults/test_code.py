import pytest

from nbpatch.diagnose.static.files import diagnose_static
from tests.harness.patching import apply, inspect, notebook_file
from tests.mend.catalogue import PRELUDE, cases, cells_of, parameters_of

LOOP = """
for epoch in range(10):
    for x, y in loader:
        optimizer.zero_grad()
        F.cross_entropy(model(x), y).backward()
        optimizer.step()
"""
LAYERS = "layers = [nn.Linear(8, 4), nn.ReLU()]"
SOFTMAX = "model = nn.Sequential(nn.Linear(8, 4), nn.Softmax(1))"
ADAM = "optimizer = torch.optim.Adam(model.parameters())"
DROPS = f"model = nn.Sequential(nn.Dropout(0.5), nn.Linear(8, 4))\n{ADAM}"
SCHEDULER = f"{DROPS}\nscheduler = torch.optim.lr_scheduler."


def codes(cells):
    with notebook_file(cells) as path:
        diagnosis = diagnose_static(path)
    assert diagnosis.verdict in ("healthy", "cause-found"), diagnosis.reason
    return [cause.code for cause in diagnosis.causes]


@pytest.mark.parametrize(
    "case",
    [each.values[0] for each in cases(lambda case: "shows" in case)],
    ids=[each.id for each in cases(lambda case: "shows" in case)],
)
def test_a_cause_shows_in_the_code_until_it_is_mended(case):
    assert codes(cells_of(case)) == [case["shows"]]
    assert codes(apply(case["recipe"], cells_of(case), **parameters_of(case))[1]) == []


@pytest.mark.parametrize(
    ("cause", "code"),
    [
        ("lr-zero", f"model = Net()\noptimizer = torch.optim.SGD(model.parameters(), 0){LOOP}"),
        (
            "warmup-longer-than-run",
            f"{SCHEDULER}LinearLR(optimizer, 0.01, total_iters=500)\nfor step in range(50):\n"
            "    model(table).sum().backward()\n    optimizer.step()\n    scheduler.step()\n"
            "    optimizer.zero_grad()",
        ),
        (
            "clip-before-unscale",
            f"{DROPS}\nscaler = torch.amp.GradScaler()"
            + LOOP.replace(
                "optimizer.step()",
                "nn.utils.clip_grad_norm_(model.parameters(), 1)\n        scaler.step(optimizer)",
            ),
        ),
        (
            "softmax-before-cross-entropy",
            "import torchvision\nmodel = torchvision.models.resnet18()\n"
            f"model.fc = nn.Sequential(nn.Linear(512, 4), nn.Softmax(1))\n{ADAM}{LOOP}",
        ),
    ],
)
def test_causes_in_settings_and_in_a_librarys_model(cause, code):
    assert codes([PRELUDE, code]) == [cause]


@pytest.mark.parametrize(
    "code",
    [
        "fit(nn.Sequential(nn.Linear(8, 4), nn.LogSoftmax(1)), F.cross_entropy)",
        "fit(nn.Sequential(nn.Linear(8, 4), nn.Softmax(1)), lambda p, y: F.nll_loss(p.log(), y))",
        "fit(nn.Sequential(nn.Softmax(1), nn.Linear(8, 4)), F.cross_entropy)",
        "fit(nn.Sequential(nn.Linear(8, 1), nn.ReLU()), F.mse_loss)",
        "fit(nn.Sequential(nn.Linear(8, 2), nn.Linear(2, 1)), F.mse_loss)",
        "fit(nn.Sequential(Backbone(), nn.Linear(8, 8), nn.Linear(8, 4)), F.cross_entropy)",
        f"{LAYERS}\nlayers.pop()\nfit(nn.Sequential(*layers), F.cross_entropy)",
        f"{LAYERS}\nfit(nn.Sequential(*layers[:-1]), F.cross_entropy)",
        f"{SOFTMAX}\ndel model[-1]\nfit(model, F.cross_entropy)",
        f"{SOFTMAX}\nmodel[-1] = nn.Identity()\nfit(model, F.cross_entropy)",
        f"{SOFTMAX}\nmodel.append(nn.Linear(4, 4))\nfit(model, F.cross_entropy)",
        "last = nn.Softmax(1) if input() else nn.Identity()\n"
        "fit(nn.Sequential(nn.Linear(8, 4), last), F.cross_entropy)",
        f"{DROPS}{LOOP}    model.eval()\n    print(model(table))\n    model.train()",
        f"{DROPS}\nmodel.eval(){LOOP}",
        f"{DROPS}{LOOP}    if epoch > stop:\n        model.eval()\n        break",
        f"model = nn.Linear(8, 4)\n{ADAM}{LOOP}    model.eval()",
        f"{DROPS}\nteacher = nn.Dropout(){LOOP}    teacher.eval()",
        DROPS + LOOP.replace("optimizer.zero_grad()", "for p in model.parameters(): p.grad = None"),
        DROPS + LOOP.replace("optimizer.zero_grad()", "helpers.prepare(optimizer)"),
        f"{DROPS}\nfor epoch in range(9):\n    optimizer.zero_grad()\n    for x, y in loader:\n"
        "        F.cross_entropy(model(x), y).backward()\n    optimizer.step()",
        f"{SCHEDULER}StepLR(optimizer, 3){LOOP}    scheduler.step()",
        f"{SCHEDULER}StepLR(optimizer, 3 * len(loader)){LOOP}        scheduler.step()",
        f"{SCHEDULER}ExponentialLR(optimizer, 0.999){LOOP}        scheduler.step()",
        f"{SCHEDULER}StepLR(optimizer, 3){LOOP}",
        "class Own(nn.Module):\n    def forward(self, x):\n        return self(x)\n"
        "fit(Own(), F.nll_loss)",
        """
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.listed = [nn.Linear(8, 4)]
                self.body, self.seen = nn.Sequential(*self.listed), []

            def forward(self, x):
                self.seen.append(self.body(x))
                return self.body(x) if self.training else self.body(x).softmax(1)

        fit(Net(), F.cross_entropy)
        """,
    ],
)
def test_sound_code_that_looks_alike_gets_no_cause(code):
    assert codes([PRELUDE, code]) == []


SQUASHED = [PRELUDE, f"{SOFTMAX}\n{ADAM}{LOOP}"]


def test_an_ignored_line_is_not_reported():
    assert codes([PRELUDE, f"{SOFTMAX}  # nbpatch: ignore\n{ADAM}{LOOP}"]) == []


def test_inspect_leads_with_the_cause():
    note = inspect(SQUASHED).runs[0].notes[0]
    assert (note.recipe, str(note.place)) == ("drop-output-activation", "cell 2, line 1")


def test_fix_stuck_loss_warns_of_a_cause_that_it_does_not_mend():
    outcome, _ = apply("fix-stuck-loss", SQUASHED)
    assert [note.recipe for note in outcome.notes if "does not mend" in note.message] == [
        "drop-output-activation"
    ]
