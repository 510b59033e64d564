"""Learn from an edit, and use what was learned."""

import yaml

from nbpatch.engine.patch import patch_document
from nbpatch.recipe.bind import bind
from nbpatch.recipe.find import recipe_from_text
from nbpatch.transfer.learn.lesson import learn
from tests.transfer.experiments import experiment


def lesson_of(code, *pairs):
    return learn(experiment(code), experiment(code, *pairs))


def kinds(lesson):
    return [next(iter(step)) for step in yaml.safe_load(lesson.recipe)["steps"]]


def defaults(lesson):
    return {name: param.default for name, param in recipe_from_text(lesson.recipe).params.items()}


def applied(lesson, document, **arguments):
    """The document after the recipe, which a second application must leave alone."""
    steps = bind(recipe_from_text(lesson.recipe), arguments)
    outcome, patched = patch_document(document, steps)
    assert (outcome.status, outcome.reason) == ("changed", "")
    assert patch_document(patched, steps)[0].status in ("unchanged", "skipped")
    return patched
