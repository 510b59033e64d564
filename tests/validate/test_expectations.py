"""The claims that real patches make."""

from nbpatch.engine.inspect import inspect_document
from nbpatch.engine.patch import patch_document
from nbpatch.notebook.files import document_from_sources
from nbpatch.recipe.bind import bind
from nbpatch.recipe.find import find_recipe
from nbpatch.validate.expectations import expectations
from nbpatch.validate.overrides import apply_overrides

LOOP = """\
import torch
model = torch.nn.Linear(4, 3)
optimizer = torch.optim.%s(model.parameters(), lr=0.05)
for step in range(400):
    loss = torch.nn.functional.cross_entropy(model(x), y, label_smoothing=0.1)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()"""


def claimed(recipe, optimizer="AdamW", source=LOOP, **arguments):
    steps = bind(find_recipe(str(recipe)), arguments)
    patch, patched = patch_document(document_from_sources([source % optimizer]), steps)
    return {e.setting: e.value for e in expectations(steps, patch, inspect_document(patched))}


def test_auto_values_are_claimed_as_what_they_came_to():
    assert claimed("fix-stuck-loss", source=LOOP.replace("0.05", "2e-4")) == {
        "lr": 3e-4,
        "max_grad_norm": 1.0,
        "label_smoothing": 0.0,
        "schedule": "cosine",
        "min_lr_ratio": 0.1,
        "total_steps": 400,
        "warmup_steps": 40,
    }


def test_a_warmup_that_the_notebook_works_out_is_claimed_as_auto():
    source = LOOP.replace("range(400)", "range(len(loader))")
    source = "from data import loader\n" + source
    assert claimed("warmup", source=source) == {"warmup_steps": "auto"}


def test_a_rate_that_is_left_alone_is_claimed_to_stay():
    assert claimed("fix-stuck-loss", "SGD")["lr"] == 0.05


def test_a_given_length_is_claimed_over_the_length_of_the_loop():
    assert claimed("cosine-decay", total_steps="250")["total_steps"] == 250


def test_a_step_of_another_kind_has_no_value_to_check(tmp_path):
    recipe = tmp_path / "team.yaml"
    recipe.write_text(
        "description: Another.\nsteps:\n  - assign: {model: 'torch.nn.Linear(4, 9)'}\n"
    )
    assert claimed(recipe) == {"model =": None}


def test_an_automatic_warmup_follows_an_override_of_the_length():
    source = "LENGTH = 50_000\n" + (LOOP % "AdamW").replace("400", "LENGTH")
    steps = bind(find_recipe("fix-stuck-loss"), {})
    patch, patched = patch_document(document_from_sources([source]), steps)
    shortened = inspect_document(apply_overrides(patched, (("LENGTH", "300"),)))
    found = {e.setting: e.value for e in expectations(steps, patch, shortened)}
    assert (found["total_steps"], found["warmup_steps"]) == (300, 30)
