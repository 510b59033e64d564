"""A new schedule leaves no dead branch or misleading word behind unreported."""

import nbformat
import pytest
from pytest import approx

from nbpatch import api
from tests.harness.expectations import assert_schedule
from tests.harness.running import train
from tests.harness.snippets import apply, cells, patched, read, refused, warnings_of

LOOP = "for epoch in range(3):\n    for x, y in loader:\n        UPDATE\n        {}.step()"
ADAM = "optimizer = optim.Adam(model.parameters(), lr=1e-3)\n"
FALLBACK = f"""{ADAM}import math
class Stream(torch.utils.data.IterableDataset):
    def __iter__(self):
        for index in range(40):
            yield X[index], Y[index]
loader = DataLoader(Stream(), batch_size=4)
try:
    total = 3 * len(loader)
except TypeError:
    total = None
def factor(step):
    if total is not None:
        return 0.1 + 0.45 * (1 + math.cos(math.pi * step / total))
    return (step + 1) ** -0.5
scheduler = optim.lr_scheduler.LambdaLR(optimizer, factor)
{LOOP.format("scheduler")}"""


def test_a_fallback_that_can_no_longer_run_is_removed():
    result = patched("cosine-decay", FALLBACK)
    assert "-0.5" not in result[1] and "is not None" not in result[1]
    assert train(result).run.rates[-1] == approx(1e-4, rel=0.05)


def test_a_name_or_comment_for_the_old_shape_is_reported():
    code = (
        f"{ADAM}# Halve on a plateau\nlinear = optim.lr_scheduler.LinearLR(optimizer, 1, 0, 30)\n"
    )
    outcome, _ = apply("cosine-decay", code + LOOP.format("linear"))
    said = "\n".join(outcome.warnings)
    assert "`linear` describes the old" in said and "# Halve on a plateau" in said


def test_a_cosine_is_not_put_in_a_function_that_is_named_linear():
    code = f"{ADAM}def linear(step):\n    return 1 - step / 30\n"
    code += (
        f"scheduler = optim.lr_scheduler.LambdaLR(optimizer, linear)\n{LOOP.format('scheduler')}"
    )
    assert "def linear" not in patched("cosine-decay", code)[1]


def test_sgd_keeps_the_momentum_that_one_cycle_gave_it():
    code = "optimizer = optim.SGD(model.parameters(), lr=1e-3)\n"
    code += "cycle = optim.lr_scheduler.OneCycleLR(optimizer, 1e-3, total_steps=30)\n"
    assert read(patched("cosine-decay", code + LOOP.format("cycle")), "momentum") == 0.9


def test_a_wrapper_with_rates_of_its_own_is_refused():
    code = """
    class Both(optim.Optimizer):
        def __init__(self, inner):
            super().__init__(model.parameters(), {"lr": 1.0})
            self.inner = inner
        def step(self):
            self.inner.step()
    optimizer = Both(optim.SGD(model.parameters(), lr=0.1))
    EACH_BATCH
    """
    refused("cosine-decay", code, "steps other optimizers")
    refused("set-lr", code, "steps other optimizers", lr=0.01)


def test_a_clip_in_a_function_takes_the_functions_own_model():
    code = f"""def fit(net, optimizer):
    for x, y in loader:
        F.cross_entropy(net(x), y).backward()
        optimizer.step()
{ADAM}fit(model, optimizer)"""
    assert "clip_grad_norm_(net.parameters()" in patched("clip-grad-norm", code)[1]


def test_the_notebooks_own_total_is_used_and_its_idle_warmup_is_reported():
    code = f"""{ADAM}EPOCHS = 3
WARMUP = 500
updates = len(loader) * EPOCHS
for epoch in range(EPOCHS):
    for x, y in loader:
        UPDATE"""
    outcome, result = apply("fix-stuck-loss", code)
    assert "total_steps" not in result[1] and "updates // 10" in result[1]
    assert "WARMUP = 500 never takes effect" in " ".join(outcome.warnings)


def test_a_decay_over_loops_in_several_cells_says_so():
    outcome, _ = apply("cosine-decay", f"{ADAM}EACH_BATCH\n# %%\nEACH_BATCH")
    assert [warning[:14] for warning in outcome.warnings] == ["cell 3, line 1"]


def test_a_helper_that_is_given_its_optimizer_sends_you_to_its_caller(tmp_path):
    helper = tmp_path / "loops.py"
    helper.write_text(
        "def one_epoch(model, batches, optimizer):\n    for x in batches:\n"
        "        model(x).backward()\n        optimizer.step()\n        optimizer.zero_grad()\n"
    )
    outcome = api.patch(helper, "cosine-decay")
    assert outcome.status == "refused" and "--follow" in outcome.reason


def test_an_optimizer_from_an_imported_factory_gets_a_schedule():
    factory = {"zoo.py": "import torch\nmake = lambda net: torch.optim.SGD(net.parameters(), 0.01)"}
    result = patched("cosine-decay", "from zoo import make\noptimizer = make(model)\nEACH_BATCH")
    assert train(result, factory).run.rates[-1] == approx(1e-3, rel=0.05)


def test_a_cell_that_last_failed_is_not_counted_into_the_length(tmp_path):
    notebook = nbformat.v4.new_notebook()
    notebook.cells = list(
        map(nbformat.v4.new_code_cell, cells(f"{ADAM}EACH_BATCH\n# %%\nEACH_BATCH"))
    )
    error = nbformat.v4.new_output("error", ename="RuntimeError", evalue="", traceback=[])
    notebook.cells[-1].outputs = [error]
    nbformat.write(notebook, tmp_path / "tries.ipynb")
    outcome = api.patch(tmp_path / "tries.ipynb", "cosine-decay")
    assert outcome.status == "refused" and "last ended in RuntimeError" in outcome.reason


@pytest.mark.parametrize(
    ("test", "is_reported"),
    [
        ("not os.path.isfile('net.pt')", True),
        ("not Path('net.pt').exists() or False", True),
        ("not (os.environ.get('FILE') is not None and os.path.isfile('net.pt'))", True),
        ("os.path.isfile('data.csv')", False),
        ("not os.path.isfile('net.pt') or True", False),
    ],
)
def test_a_saved_file_that_skips_training_is_reported(test, is_reported):
    code = f"import os\nfrom pathlib import Path\n{ADAM}if {test}:\n    EACH_BATCH"
    outcome, _ = apply("set-lr", code, lr=2e-3)
    assert ("skips training" in " ".join(outcome.warnings)) == is_reported


def test_a_logged_copy_of_a_setting_is_reported_unless_the_run_reads_it():
    code = f"import wandb\nwandb.init(config={{'lr': 1e-3}})\n{ADAM}EACH_BATCH"
    assert "lr is logged as 1e-3" in " ".join(apply("set-lr", code, lr=2e-3)[0].warnings)
    read_back = "import wandb\nknobs = {'lr': 1e-3}\nwandb.init(config=knobs)\n"
    read_back += ADAM.replace("1e-3", "knobs['lr']")
    assert not apply("set-lr", f"{read_back}EACH_BATCH", lr=2e-3)[0].warnings


def test_a_scheduler_that_is_commented_out_is_reported():
    outcome, _ = apply("cosine-decay", f"{ADAM}EACH_BATCH\n    # scheduler.step()")
    assert "`# scheduler.step()` is out of date" in " ".join(outcome.warnings)


def test_a_warmup_that_was_meant_in_steps_stays_when_its_pace_is_mended():
    code = f"""from transformers import get_cosine_schedule_with_warmup
{ADAM}scheduler = get_cosine_schedule_with_warmup(optimizer, 6, 30)
EACH_BATCH
    scheduler.step()"""
    assert_schedule(train(patched("fix-stuck-loss", code)).run.rates, 1e-3, 6)


def test_a_saved_file_that_returns_before_the_training_is_reported():
    code = f"""import os
def fit(path):
    if path is not None and os.path.isfile(path):
        return
    {ADAM}    EACH_BATCH
fit(os.environ.get("SAVED"))"""
    assert "skips training" in " ".join(apply("set-lr", code, lr=2e-3)[0].warnings)


@pytest.mark.parametrize(
    ("setting", "warmup"),
    [
        ("knobs = {'warmup_steps': 6}", 6),
        ("knobs = {'warmup_steps': 20}", 3),
        ("knobs = {'warmup_epochs': 6}", 3),
        ("warmup_steps = 6\nkl_weight = 1 / warmup_steps", 3),
    ],
)
def test_a_warmup_setting_that_nothing_read_comes_to_life_if_it_is_sound(setting, warmup):
    outcome, result = apply("fix-stuck-loss", f"{setting}\n{ADAM}EACH_BATCH")
    assert_schedule(train(result).run.rates, 1e-3, warmup)
    assert ("never takes effect" in " ".join(outcome.warnings)) == (warmup == 3)


@pytest.mark.parametrize(
    "stage",
    [
        "while done < {}:\n    UPDATE\n    done += 1",
        "for turn in range(30):\n    UPDATE\n    done += 1\n    if done >= {}:\n        break",
    ],
)
def test_stages_that_end_on_one_count_have_no_length_unless_it_starts_anew(stage):
    code = f"{ADAM}x, y, done = X, Y, 0\n{stage.format(10)}\nRESET\n{stage.format(20)}"
    refused("cosine-decay", code.replace("RESET", ""), "a count that an earlier loop has begun")
    rates = train(patched("cosine-decay", code.replace("RESET", "done = 0"))).run.rates
    assert len(rates) == 30
    assert_schedule(rates, 1e-3, 0)


def test_an_optimizer_that_is_yet_to_be_filled_in_gets_no_schedule():
    refused("cosine-decay", "optimizer = None\nEACH_BATCH", "`optimizer` is None")


@pytest.mark.parametrize(
    ("target", "is_reported"),
    [("torch.ones(4) * 0.9", True), ("torch.full((4,), 0.9)", True), ("torch.ones(4)", False)],
)
def test_targets_that_are_softened_by_hand_are_not_taken_for_plain_ones(target, is_reported):
    code = f"""{ADAM}for x, y in loader:
    nn.BCEWithLogitsLoss()(model(x)[:, 0], {target}).backward()
    optimizer.step()"""
    outcome, _ = apply("label-smoothing", code, label_smoothing=0)
    assert ("a target of 0.9 smooths" in " ".join(outcome.warnings)) == is_reported


def test_a_comment_that_gives_the_source_of_a_replaced_value_is_reported():
    code = f"{ADAM.rstrip()}  # as in the paper\nEACH_BATCH"
    assert "as in the paper" in " ".join(apply("set-lr", code, lr=2e-3)[0].warnings)


TRAINER = """TINY_BERT
hf.Trainer(bert, hf.TrainingArguments("out"), train_dataset=load("rows")).train()"""


@pytest.mark.parametrize(
    ("first", "printed", "reason"),
    [
        ("check()", "[OK] transformers 4.9.1\n", "saved output shows transformers==4.9.1"),
        ("check()", "transformers version: 4.45.0\n", "--set warmup_steps=N"),
        ("check()", "This will be removed in transformers 4.9\n", ""),
        ("%pip install transformers", "transformers: 4.9.1\n", ""),
        ("%pip install git+https://example.org/transformers.git@6e0515e", "", "from a commit"),
    ],
)
def test_code_is_not_too_new_for_the_version_that_the_notebook_shows(
    tmp_path, first, printed, reason
):
    notebook = nbformat.v4.new_notebook()
    notebook.cells = list(map(nbformat.v4.new_code_cell, [first, *cells(TRAINER)]))
    notebook.cells[0].outputs = [nbformat.v4.new_output("stream", text=printed)]
    nbformat.write(notebook, tmp_path / "old.ipynb")
    outcome = api.patch(tmp_path / "old.ipynb", "fix-stuck-loss")
    assert outcome.status == ("refused" if reason else "changed") and reason in outcome.reason


def test_comments_on_the_old_rule_or_on_a_missing_scheduler_are_reported_once():
    code = f"""{ADAM}# Reduce the rate by 0.5 after 2 epochs
scheduler = optim.lr_scheduler.StepLR(optimizer, 2, 0.5)
EACH_BATCH
    scheduler.step()"""
    assert warnings_of("cosine-decay", code).count("# Reduce the rate") == 1
    code = f"# TODO: add a scheduler\n{ADAM}EACH_BATCH"
    assert "is out of date" in warnings_of("cosine-decay", code)


def test_a_comment_on_a_bound_that_gets_a_name_is_reported():
    code = f"{ADAM}x, y = X, Y\nfor step in range(30):  # change to 300\n    UPDATE"
    assert "now set above, as total_steps" in warnings_of("cosine-decay", code)


def test_what_only_the_old_scheduler_needed_is_reported():
    code = f"""def fit(patience=2):
    # The usual object
    scheduler = optim.lr_scheduler.ReduceLROnPlateau(optimizer, patience=patience)
    batches = DataLoader(dataset)
    for epoch in range(3):
        for x, y in batches:
            UPDATE
        scheduler.step(1.0)
{ADAM}fit()"""
    warnings = warnings_of("cosine-decay", code)
    assert "fit no longer reads its parameter patience" in warnings
    assert "`# The usual object` is left from code that is gone" in warnings


def test_a_comment_on_how_large_a_value_is_gets_a_warning():
    code = ADAM.replace("\n", "  # aggressive, for speed\n") + "EACH_BATCH"
    assert "may no longer be true" in warnings_of("set-lr", code, lr=5e-4)


def test_a_comment_beside_the_old_scheduler_is_reported():
    made = "scheduler = optim.lr_scheduler.StepLR(optimizer, 1)  # Exponential decay"
    warnings = warnings_of("cosine-decay", f"{ADAM}{made}\nEACH_BATCH\n    scheduler.step()")
    assert warnings.count("Exponential decay") == 1
