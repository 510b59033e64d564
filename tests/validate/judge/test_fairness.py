"""Falls that are no learning, level losses that are no fault, and advice that fits the report."""

import random
from pathlib import Path

import pytest

from nbpatch.validate.judge.epochs import across_epochs
from nbpatch.validate.judge.trend import judge_trend
from nbpatch.validate.judge.verdict import judge
from nbpatch.validate.observations import PlayedSchedule
from nbpatch.validate.record import Record
from nbpatch.validate.results import Claim
from tests.validate.forked import SETUP, codes, record, validate
from tests.validate.records import record_of

FRESH = "X = torch.randn(20_000, 8); y = (X @ torch.randn(8, 4)).argmax(1)"
RANDOM_LABELS = "X, y = torch.randn(9000, 8), torch.randint(4, (9000,))"
LOOP = "for _ in range(3000): train_step()"
HARDEST_FIRST = """
    with torch.no_grad(): model[2].weight *= 10
    order = F.cross_entropy(model(X), y, reduction="none").argsort(descending=True)
    batches = iter(order.view(-1, 8))
    def batch_loss():
        rows = next(batches)
        return F.cross_entropy(model(X[rows]), y[rows])
"""


def rate(value):
    return f"opt.param_groups[0]['lr'] = {value}"


def loss(expression):
    return f"""
        def batch_loss():
            rows = torch.randint(len(X), (32,))
            out, labels = model(X[rows]), y[rows]
            return {expression}
    """


# The verdict, words of the report, and the cells before the loop.
RUNS = {
    "ordered data, unmoved weights": ("fail", "moved too little", [HARDEST_FIRST, rate(1e-8)]),
    "ordered data, weights that creep": ("inconclusive", "too little", [HARDEST_FIRST, rate(2e-5)]),
    "far above guessing": (
        "inconclusive",
        "no better than guessing (1.386)",
        [loss("F.cross_entropy(100 * out, labels)"), rate(5e-4)],
    ),
    "down to guessing": (
        "fail",
        "guessing",
        [RANDOM_LABELS, "model[2].bias.data[0] = 3", rate(0.1)],
    ),
    "only the mean is learned": (
        "inconclusive",
        "always predicting the same",
        [
            "model = nn.Linear(8, 1); opt = torch.optim.SGD(model.parameters(), 0.2)",
            loss("F.mse_loss(out, 10 + torch.randn(32, 1))"),
        ],
    ),
    "negative likelihood": ("fail", "never negative", [loss("F.nll_loss(out, labels)")]),
    "negative divergence": (
        "fail",
        "never negative",
        [loss("2 * F.kl_div(out.softmax(1), F.one_hot(labels, 4).float(), reduction='batchmean')")],
    ),
    "negated on purpose": ("pass", "fell", [loss("-F.cross_entropy(out, labels)")]),
    "slow learner": ("inconclusive", "too slowly", [FRESH, rate(3e-5)]),
    "too slow for its run": ("fail", "too low", [FRESH, rate(1e-7)]),
    "maximized": (
        "pass",
        "objective rose",
        [
            "opt = torch.optim.Adam(model.parameters(), 0.02, maximize=True)",
            loss("-F.cross_entropy(out, labels)"),
        ],
    ),
    "unused layer": (
        "pass",
        "never uses these, so they get no gradient: extra.weight",
        ["extra = nn.Linear(2, 2); opt.add_param_group({'params': extra.parameters()})"],
    ),
    "silenced warning": (
        "pass",
        "torch warns at cell 3, line 4: Implicit dimension",
        [
            "import warnings; warnings.filterwarnings('ignore')",
            loss("F.nll_loss(F.log_softmax(out), labels)"),
        ],
    ),
}


def said(result):
    return " ".join([result.reason, *(f.message for f in result.findings), *result.notes])


@pytest.mark.parametrize("name", RUNS)
def test_a_run_is_judged_for_what_it_is(name):
    verdict, words, cells = RUNS[name]
    result = validate(SETUP, *cells, LOOP, forward_seconds=0.01)
    assert result.verdict == verdict, said(result)
    assert words in said(result)


def test_guessing_is_in_the_units_of_the_loss():
    forms = {
        "F.cross_entropy(out, labels, reduction='sum') / 4": 8 * 1.3863,
        "3 * F.cross_entropy(out, labels, label_smoothing=0.1)": 3 * 1.3863,
        "F.binary_cross_entropy_with_logits(out, torch.ones(32, 4), reduction='sum')": 128 * 0.6931,
    }
    cells = [cell for form in forms for cell in (loss(form), "train_step()")]
    cells += [loss("F.cross_entropy(out, labels) + out.square().mean()"), "train_step()"]
    *guesses, unknown = [step.uniform_guess for step in record(SETUP, *cells).steps]
    assert unknown is None
    assert guesses == pytest.approx(list(forms.values()), rel=1e-3)


def test_each_optimizer_gets_the_losses_that_it_steps_on():
    cell = """
        by_hand = torch.zeros(1, requires_grad=True)
        maker, critic = nn.Linear(8, 8), nn.Linear(8, 1)
        first, second = (torch.optim.SGD(net.parameters(), 0.1) for net in (maker, critic))
        for _ in range(12):
            (by_hand + 1000).sum().backward()
            maker.zero_grad()
            (0 * critic(maker(X)).mean() + 10).backward()
            critic.zero_grad(set_to_none=False)
            (0 * critic(X).mean() + 2).backward()
            first.step()
            second.step()
    """
    assert [step.loss for step in record(SETUP, cell).steps] == [10, 2] * 12


def test_a_loss_that_reaches_no_optimizer_is_not_added_to_its_own():
    cell = """
        by_hand = torch.zeros(1, requires_grad=True)
        for step in range(12):
            opt.zero_grad()
            for other in (True, False, True):
                (by_hand.sum() + 1000 if other else batch_loss()).backward()
            opt.step()
    """
    assert all(step.loss < 2 and step.backwards == 1 for step in record(SETUP, cell).steps)


@pytest.mark.parametrize("shuffled", [False, True])
def test_samples_that_repeat_hide_no_fall_and_fake_none(shuffled):
    def outcome(fall, seed):
        rng, samples, losses = random.Random(seed), [0.1, 3.0, 30.0, 90.0, 8.0], []
        while len(losses) < 60:
            order = rng.sample(samples, 5) if shuffled else samples
            losses += [s * (1 - fall * len(losses) / 60) * rng.gauss(1, 0.005) for s in order]
        return across_epochs(judge_trend(losses), losses, None).outcome

    assert {outcome(0.15, seed) for seed in range(20)} == {"fell"}
    assert "fell" not in {outcome(0, seed) for seed in range(20)}


def test_advice_asks_for_no_more_steps_than_the_run_has():
    noisy = [2.0, 9.0, 0.1] * 3
    schedules = [PlayedSchedule(points=[(1, 0.01)], length=30)]
    assert "--steps 30." in judge(Path("a"), record_of(noisy, schedules=schedules)).reason
    schedules = [PlayedSchedule(points=[(1, 0.01)], length=9)]
    assert "--steps" not in judge(Path("a"), record_of(noisy, schedules=schedules)).reason


def test_advice_does_not_contradict_the_report():
    found = record(SETUP, RANDOM_LABELS, LOOP, forward_seconds=0.01)
    assert "labels" in said(judge(Path("a"), found))
    result = judge(Path("a"), found, [Claim("lr", "0.02", "confirmed", "")], original_learned=True)
    assert codes(result) == {"loss-stuck"}
    assert "labels" not in said(result) and result.findings[0].recipe == ""


def test_a_record_of_the_first_release_opens_whole():
    found = Record()
    found.read(Path(__file__).with_name("record-1.jsonl").read_text().splitlines())
    assert (len(found.steps), len(found.schedulers), found.ending) == (12, 1, "budget")
    assert judge(Path("a"), found).verdict == "pass"
