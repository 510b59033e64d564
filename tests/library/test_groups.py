"""no-decay-groups and split-lr."""

import pytest

from tests.harness.patching import apply, patched, refused, settings
from tests.harness.running import execute
from tests.library.programs import TOP_LEVEL, program

OWN_CLASS = """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.last = nn.Linear(8, 2)
        self.head = nn.Sequential(nn.Linear(6, 8), nn.LayerNorm(8))
        self.squash = nn.LogSoftmax(dim=1)

    def forward(self, x):
        return self.squash(self.last(self.head(x)))

model = Net()
"""
GIVEN = [
    "model.parameters()",
    "filter(lambda p: p.requires_grad, model.parameters())",
    "(p for p in model.parameters() if p.requires_grad)",
    "[w for n, w in model.named_parameters() if n or w.requires_grad]",
    '[{"params": model.parameters(), "eps": 1e-6}]',
]


def options(code):
    """Each parameter's rate and decay."""
    ran = execute(code)
    names = {p: name for name, p in ran["model"].named_parameters()}
    groups = ran["optimizer"].param_groups
    return {names[p]: (g["lr"], g["weight_decay"]) for g in groups for p in g["params"]}


@pytest.mark.parametrize("given", GIVEN)
@pytest.mark.parametrize("order", [1, -1])
def test_the_head_and_the_vectors_get_their_own_options(given, order):
    optimizer = f"optimizer = torch.optim.AdamW({given}, lr=RATE, weight_decay=0.1)\n"
    code = program(TOP_LEVEL, optimizer=OWN_CLASS + optimizer)
    for recipe in ["no-decay-groups", "split-lr"][::order]:
        code = patched(recipe, code)
    assert options(code) == {
        "head.0.weight": (0.05, 0.1),
        "head.0.bias": (0.05, 0.0),
        "head.1.weight": (0.05, 0.0),
        "head.1.bias": (0.05, 0.0),
        "last.weight": (0.5, 0.1),
        "last.bias": (0.5, 0.0),
    }
    assert sorted(settings(code)["lr"]) == [0.05, 0.5]
    assert apply("split-lr", code)[0].status == apply("no-decay-groups", code)[0].status


def test_the_head_and_its_rate_can_be_given_and_changed():
    code = patched("split-lr", program(TOP_LEVEL), head="1", head_lr="1e-3")
    code = patched("split-lr", patched("no-decay-groups", code), head_lr="2e-3")
    fast = {name for name, (rate, _) in options(code).items() if rate == 2e-3}
    assert fast == {"1.weight", "1.bias"}


def test_a_head_that_the_model_lacks_is_refused():
    optimizer = "optimizer = torch.optim.AdamW(model.parameters())\n"
    code = program(TOP_LEVEL, optimizer=OWN_CLASS + optimizer)
    refused("split-lr", code, "it has last, head, squash", head="fc")


def test_a_schedule_that_levels_the_rates_is_refused():
    one_cycle = "scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.1, total_steps=30)"
    code = program(TOP_LEVEL + "        scheduler.step()\n", one_cycle)
    refused("split-lr", code, "every group the same rate")


def test_a_run_with_no_decay_needs_no_groups():
    code = program(TOP_LEVEL, optimizer="optimizer = torch.optim.Adam(model.parameters())\n")
    assert apply("no-decay-groups", code)[0].status == "unchanged"
