"""Settings that are options of a command line."""

from pathlib import Path

import pytest

from tests.configs.project import (
    FIT,
    MODEL,
    assert_followed,
    patch,
    rate_when_run,
    reading,
    script,
    write,
)
from tests.harness.patching import notebook_text

TRAIN = "    fit(torch.optim.SGD(model.parameters(), lr={}))\n"
OPTIONS = """\
import dataclasses, tyro
@dataclasses.dataclass
class Optim:
    peak_rate: float = 0.5
@dataclasses.dataclass
class Options:
    optim: Optim
    name: str = "a"
"""
COMMANDS = """\
import argparse
parser = argparse.ArgumentParser()
commands = parser.add_subparsers(dest="command")
commands.add_parser("fit").add_argument("--lr", type=float, default=0.5)
commands.add_parser("probe").add_argument("--lr", type=float, default=0.9)
args = parser.parse_args()
if args.command == "fit":
"""
SCRIPTS = {
    "tyro": (
        script(OPTIONS + "options = tyro.cli(Options)", "options.optim.peak_rate"),
        "--optim.peak-rate",
    ),
    "tyro on a function": (
        f"{MODEL}{FIT}import tyro\ndef main(lr: float = 0.5):\n{TRAIN.format('lr')}tyro.cli(main)",
        "--lr",
    ),
    "click": (
        f"{MODEL}{FIT}import click\n@click.command()\n@click.option('-l', '--lr', default=0.5)\n"
        f"def main(lr):\n{TRAIN.format('lr')}main()",
        "--lr",
    ),
    "subcommand": (MODEL + FIT + COMMANDS + TRAIN.format("args.lr"), "fit --lr"),
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_the_default_is_edited_and_the_option_still_works(name):
    source, option = SCRIPTS[name]
    command = ["train.py", *option.split()]
    assert_followed({"train.py": source}, 0.5, "train.py", "0.5", "3e-4", command=command[:-1])
    assert rate_when_run(*command, "0.7") == 0.7


@pytest.mark.parametrize("name", SCRIPTS)
def test_an_option_on_a_shell_line_is_edited_there(name):
    source, option = SCRIPTS[name]
    write({"train.py": source, "a.ipynb": notebook_text([f"!python train.py {option} 0.7"])})
    assert reading("a.ipynb").value == 0.7
    (change,) = patch("a.ipynb").changes
    assert change.after == f"!python train.py {option} 3e-4"


def test_tyro_takes_defaults_from_an_object():
    setup = OPTIONS + "options = tyro.cli(Options, default=Options(Optim(0.25)))"
    files = {"train.py": script(setup, "options.optim.peak_rate")}
    assert_followed(files, 0.25, "train.py", "0.25", "3e-4")


def test_pyrallis_passes_the_annotated_dataclass():
    main = f"@pyrallis.wrap()\ndef main(given: Options):\n{TRAIN.format('given.optim.peak_rate')}"
    write({"train.py": f"{MODEL}{FIT}{OPTIONS}import pyrallis\n{main}main()"})
    assert reading().value == 0.5


def test_an_edit_that_cuts_an_option_off_says_so():
    setup = (
        "import argparse\nparser = argparse.ArgumentParser()\n"
        "parser.add_argument('--lr', type=float, required=True)\nargs = parser.parse_args()"
    )
    write({"train.py": script(setup, "args.lr")})
    assert any("--lr no longer has any effect" in each for each in patch().warnings)


LIGHTNING = """\
import lightning as L, torch
from lightning.pytorch.cli import LightningCLI
class Net(L.LightningModule):
    def __init__(self, lr: float = 0.9):
        super().__init__()
        self.save_hyperparameters()
    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), self.hparams.lr)
LightningCLI({}args=["fit", "--config", "c.yaml"])
"""


@pytest.mark.parametrize(
    "model, config",
    [
        ("Net, ", "model:\n  lr: 5e-1"),
        ("", "model:\n  class_path: __main__.Net\n  init_args: {lr: 5e-1}"),
        ("Net, ", "optimizer:\n  class_path: SGD\n  init_args: {lr: 5e-1}"),
    ],
)
def test_lightning_cli_is_read_from_its_config(model, config):
    config += "\ntrainer:\n  gradient_clip_val: 2.0\n"
    write({"train.py": LIGHTNING.format(model), "c.yaml": config})
    assert (reading().value, reading(name="max_grad_norm").value) == (0.5, 2.0)
    assert patch().status == "changed"
    assert Path("c.yaml").read_text() == config.replace("5e-1", "3.0e-4")
