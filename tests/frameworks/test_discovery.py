"""What is said of a file whose training is not where, or what, nbpatch expects."""

import pytest

from nbpatch.frameworks.discovery import may_train
from nbpatch.notebook.files import document_from_sources
from tests.cli.project import write
from tests.harness.patching import settings, unchanged


@pytest.mark.parametrize(
    "name, code",
    [
        ("fastai", "from fastai.vision.all import *\nlearn.fine_tune(1)"),
        ("Keras", "from tensorflow import keras\nmodel.fit(x, y)  # trains"),
        ("JAX", "import optax\nparams = optax.apply_updates(params, updates)"),
        ("Composer", "from composer import Trainer\nTrainer(model=model).fit()"),
    ],
)
def test_training_through_another_library_is_named(name, code):
    outcome = unchanged("set-lr", code, lr=0.1)
    assert f"trains through {name}" in outcome.reason
    assert outcome.place.line == 2


def test_a_library_that_is_only_imported_is_not_named():
    outcome = unchanged("set-lr", "import keras\n# model.fit(x, y)", lr=0.1)
    assert "no PyTorch training run" in outcome.reason


def test_descent_by_hand_is_explained_at_its_backward_pass():
    outcome = unchanged("set-lr", "for x in data:\n    (w * x).backward()\n    w -= w.grad", lr=0.1)
    assert "never run in a loop with a torch optimizer" in outcome.reason
    assert outcome.place.line == 2


@pytest.mark.parametrize(
    "code, may",
    [
        ("# see train.py\n!wget https://example.org/train.py", False),
        ("!wget https://example.org/train.py;python train.py", True),
        ("# %run train", False),
        ("%run train", True),
        ("loss.backward()\nw -= w.grad  # one step of the optimization by hand", False),
        ("loss.backward()\ngetattr(rule, 'step')()", True),
        ("loss.backward()\n# optimizer.step()", False),
        ("loss.backward()\nrule.step()", True),
    ],
)
def test_comments_and_addresses_are_no_sign_of_training(code, may, tmp_path):
    (tmp_path / "train.py").touch()
    assert may_train(document_from_sources([code], tmp_path / "a.ipynb")) == may


@pytest.mark.parametrize(
    "file, may",
    [("b.ipynb", False), ("notes.md", False), ("run.py", True), ("v1.0/code/lab.py", True)],
)
def test_a_longer_module_path_matters_only_in_a_project_that_may_have_modules(file, may, tmp_path):
    write(tmp_path / file, "")
    code = "import sys\nsys.path.append('v1.0/code')\nimport lab\nlab.main()"
    assert may_train(document_from_sources([code], tmp_path / "a.ipynb")) == may


@pytest.mark.parametrize(
    "made, step, rate",
    [
        ("optimizer = net.make_optimizer(lr=0.5)", "optimizer.step()", 0.5),
        ("both = net.setup_optimizers(lr=0.5)", "for each in both: each.step()", "unknown"),
    ],
)
def test_an_optimizer_from_a_method_of_an_imported_model_is_a_run(made, step, rate):
    loop = f"for x in data:\n    net(x).backward()\n    {step}\n    net.zero_grad()"
    assert settings(f"from lab import Net, data\nnet = Net()\n{made}\n{loop}")["lr"] == rate
