"""All or nothing, the choice of run, ignored lines, and what the outcome reports."""

import pytest

from nbpatch import api
from nbpatch.model.place import Place
from tests.harness.expectations import assert_clipped, assert_schedule
from tests.harness.running import train
from tests.harness.snippets import SETUP, apply, becomes, cells, expand, patched, refused

ADAM = "optimizer = optim.Adam(model.parameters(), lr=1e-3)\nEACH_BATCH"
NAMED = "LR = 1e-3\n# %%\n" + ADAM.replace("1e-3", "LR")
TWO_RUNS = f"{ADAM}\n# %%\n{ADAM.replace('1e-3', '2e-3')}"


def test_a_refusal_of_one_setting_leaves_the_others_unmade():
    code = "import streams\nloader = streams.Endless()\n" + ADAM.replace(
        "EACH_BATCH", "while True:\n    x, y = next(loader)\n    UPDATE"
    )
    outcome = refused("fix-stuck-loss", code, "total_steps")
    assert (outcome.changes, outcome.place.cell) == ((), 2)


def test_a_file_with_no_run_is_skipped():
    code = """
        from tensorflow import keras
        from tokenizers import trainers
        trainers.BpeTrainer(vocab_size=100)
        keras.Sequential().compile(keras.optimizers.Adam(learning_rate=1e-2))
    """
    assert apply("set-lr", code, lr=1e-3)[0].status == "skipped"


def test_several_runs_are_listed_until_one_is_chosen():
    reason = refused("set-lr", TWO_RUNS, "--run", lr=5e-3).reason
    assert "cell 2" in reason
    assert "cell 3" in reason
    becomes("set-lr", TWO_RUNS, TWO_RUNS.replace("2e-3", "5e-3"), run=2, lr="5e-3")
    both = TWO_RUNS.replace("2e-3", "5e-3").replace("1e-3", "5e-3")
    becomes("set-lr", TWO_RUNS, both, run="all", lr="5e-3")


def test_a_run_that_is_not_there_is_named():
    outcome, _ = apply("set-lr", TWO_RUNS, run=3, lr=5e-3)
    assert outcome.status == "error"
    assert "no run 3" in outcome.reason


def test_runs_served_by_the_same_edit_need_no_choice():
    code = NAMED + "\n# %%\n" + ADAM.replace("1e-3", "LR")
    becomes("set-lr", code, code.replace("1e-3", "2e-3"), lr="2e-3")


def test_an_ignored_line_is_never_edited():
    code = ADAM.replace("lr=1e-3)", "lr=1e-3)  # nbpatch: ignore")
    refused("set-lr", code, "ignore", lr=2e-3)
    assert "lr=1e-3)  # nbpatch: ignore" in patched("clip-grad-norm", code)[1]


def test_an_ignored_origin_keeps_its_value():
    code = NAMED.replace("1e-3", "1e-3  # nbpatch: ignore")
    assert apply("set-lr", code, lr=2e-3)[1][1] == cells(code)[1]


def test_the_outcome_gives_old_and_new_values_and_both_places():
    outcome, result = apply("fix-stuck-loss", NAMED, lr="3e-4")
    by_name = {step.name: step for step in outcome.steps}
    rate, clip = by_name["lr"], by_name["max_grad_norm"]
    assert (rate.old, rate.new, rate.original_place) == ("1e-3", "3e-4", Place(2, 1))
    assert "3e-4" in result[rate.place.cell - 1].split("\n")[rate.place.line - 1]
    assert (clip.old, clip.new) == ("none", "1.0")
    assert "1.0" in result[clip.place.cell - 1].split("\n")[clip.place.line - 1]
    assert len(result) == len(cells(NAMED))


def test_printing_and_logging_follow_the_new_value():
    code = NAMED + "\nimport wandb\nprint(f'{LR:.0e}')\nwandb.log({'lr': LR})\nname = f'run-{LR}'"
    becomes("set-lr", code, code.replace("1e-3", "2e-3"), lr="2e-3")


def test_a_literal_that_nothing_reads_is_left_alone():
    code = "LEARNING_RATE = 0.5\n" + ADAM
    becomes("set-lr", code, code.replace("1e-3", "2e-3"), lr="2e-3")


def test_an_unknown_value_at_a_known_place_is_replaced_there():
    code = "from project import cfg\n" + ADAM.replace("1e-3", "cfg.lr")
    becomes("set-lr", code, code.replace("cfg.lr", "2e-3"), lr="2e-3")


@pytest.mark.parametrize(
    ("recipe", "line"),
    [
        ("clip-grad-norm", "project.clip(model.parameters())"),
        ("clip-grad-norm", "project.before_step(model, optimizer)"),
        ("warmup", "project.adjust(optimizer, step)"),
        ("cosine-decay", "project.adjust(optimizer.param_groups, step)"),
    ],
)
def test_what_unseen_code_may_do_is_not_done_twice(recipe, line):
    code = f"""
        import project
        optimizer = optim.Adam(model.parameters())
        for step in range(100):
            F.cross_entropy(model(X), Y).backward()
            {line}
            optimizer.step()
    """
    refused(recipe, code, "cell 2, line 5")


def test_an_unreadable_cell_blocks_a_patch_only_if_it_could_matter():
    assert apply("set-lr", "some notes, here: ?!(\n# %%\n" + NAMED, lr=2e-3)[0].status == "changed"
    refused("set-lr", NAMED.replace("# %%", "# %%\nLR = (5e-3\n# %%"), "cannot be read", lr=2e-3)


def test_nothing_is_put_above_a_cell_magic():
    code = ["%%time\n" + SETUP + "\n" + expand(ADAM)]
    result = patched("fix-stuck-loss", code, lr="3e-4")
    assert result[0].startswith("%%time\n")
    assert_schedule(train(result).run.rates, 3e-4, 3)


@pytest.mark.parametrize("header", ["", "# %% [markdown]\n# Training\n\n# %%\n# !pip list\n"])
def test_a_script_is_patched_like_a_notebook(tmp_path, header):
    path = tmp_path / "train.py"
    path.write_text(f"{header}{SETUP}\n\n# %%\n{expand(ADAM)}\n")
    api.patch(path, "fix-stuck-loss", {"lr": "3e-4"})
    run = train(path.read_text()).run
    assert_schedule(run.rates, 3e-4, 3)
    assert_clipped([run], 1.0)


def test_a_loop_in_a_module_beside_the_notebook_names_the_file_to_patch():
    files = {
        "engine.py": expand(
            "import torch.nn.functional as F\ndef fit(model, loader, optimizer):\n    EACH_BATCH"
        )
    }
    code = "from engine import fit\nfit(model, loader, optim.Adam(model.parameters(), 1e-3))"
    becomes("set-lr", code, code.replace("1e-3", "2e-3"), files=files, lr="2e-3")
    refused("clip-grad-norm", code, "engine.py", files=files)


def test_a_distributed_wrapper_is_seen_through():
    code = "model = nn.parallel.DistributedDataParallel(torch.compile(model))\n" + ADAM
    assert "clip_grad_norm_(model.parameters(), 1.0)" in patched("fix-stuck-loss", code)[1]


BY_HAND = (
    "w = torch.ones(3)\nfor _ in range(5):\n    w.sum().backward()\n    w.data -= 0.1 * w.grad"
)


@pytest.mark.parametrize(
    ("other", "warning"),
    [
        (BY_HAND, "cell 3, line 3: this trains with no torch optimizer"),
        (BY_HAND.replace("w.data -= 0.1 * w.grad", "d2l.sgd([w], 0.1)"), "no torch optimizer"),
        (BY_HAND.replace("w.data -= 0.1 * w.grad", "print(w.grad)"), ""),
        (f"{BY_HAND}.sign()", ""),
        ("import keras\nnet = keras.Sequential()\nnet.fit(X)", "line 3: this trains through Keras"),
        ("import keras, sklearn\nsklearn.svm.SVC().fit(X)", ""),
    ],
)
def test_training_that_is_no_run_is_reported_beside_a_patch(other, warning):
    outcome, _ = apply("set-lr", f"{ADAM}\n# %%\n{other}", lr=0.01)
    left_out = [each for each in outcome.warnings if "does not read" in each]
    assert [warning in each for each in left_out] == [True] * bool(warning)
