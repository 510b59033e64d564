"""A framework is added by adding a folder, with no edit anywhere else."""

import sys

import pytest

from nbpatch import frameworks
from nbpatch.frameworks import registry
from tests.harness.patching import becomes, refused, settings, write_files

PLUGIN = """
from nbpatch.change.changer import Changer
from nbpatch.frameworks.framework import Framework
from nbpatch.model.settings import LR, MAX_GRAD_NORM, SCHEDULE
from nbpatch.training.run import Run
from nbpatch.training.setting import traced


class CoachRun(Run):
    framework, optimizer_name, families, models = "coach", "Adam", {"adam"}, []

    def __init__(self, program, call):
        super().__init__(program, call.moment)
        self.call = call

    def readers(self):
        return {
            LR: lambda: traced([self.call.argument_or("pace", 1, 0.01)]),
            MAX_GRAD_NORM: lambda: traced([self.call.argument_or("cap", None, None)]),
        }


class CoachChanger(Changer):
    def reschedule(self, request):
        self.refuse(SCHEDULE)


FRAMEWORK = Framework(
    lambda code: "coach" in code,
    lambda program: [CoachRun(program, call) for call in program.calls("drill")],
    {CoachRun: CoachChanger},
)
"""
CODE = "import coach\nPACE = 0.5\ncoach.drill(net, PACE)"


@pytest.fixture(autouse=True)
def coach(tmp_path, monkeypatch):
    write_files(tmp_path, {"coach/__init__.py": "", "coach/plugin.py": PLUGIN})
    monkeypatch.setattr(frameworks, "__path__", [*frameworks.__path__, str(tmp_path)])
    registry.frameworks.cache_clear()
    yield
    registry.frameworks.cache_clear()
    for name in [name for name in sys.modules if name.startswith("nbpatch.frameworks.coach")]:
        del sys.modules[name]


def test_its_settings_are_read():
    found = settings(CODE)
    assert (found["lr"], found["max_grad_norm"], found["epochs"]) == (0.5, "absent", "unknown")


def test_the_built_in_recipes_patch_it():
    becomes("set-lr", CODE, CODE.replace("0.5", "0.002"), lr="0.002")
    becomes("clip-grad-norm", CODE, CODE.replace("PACE)", "PACE, cap=1.0)"))
    refused("cosine-decay", CODE, "cannot set schedule")


def test_a_recipe_can_ask_for_it_by_name():
    step = {"set": {"lr": 0.25}, "when": {"framework": "coach"}}
    becomes(step, CODE, CODE.replace("0.5", "0.25"))
