"""The claims of mixed-precision, tf32 and ema, checked on the patched code as it runs."""

import textwrap

import pytest

from nbpatch.engine.inspect import inspect_document
from nbpatch.engine.patch import patch_document
from nbpatch.notebook.files import document_from_sources
from nbpatch.recipe.bind import bind
from nbpatch.recipe.find import find_recipe
from nbpatch.validate.expectations import expectations
from nbpatch.validate.judge.claims import check_claims
from tests.validate.forked import record

NOTEBOOK = """
    import torch
    X, y = torch.randn(64, 8), torch.randint(4, (64,))
    model = torch.nn.Linear(8, 4)
    opt = torch.optim.Adam(model.parameters(), lr=0.02)
    for step in range(100):
        loss = torch.nn.functional.cross_entropy(model(X), y)
        opt.zero_grad()
        loss.backward()
        opt.step()
"""


@pytest.mark.parametrize(
    ("recipe", "arguments", "evidence", "right", "wrong"),
    [
        ("mixed-precision", {}, "ran in bfloat16", "bfloat16", "bfloat16, enabled=False"),
        ("mixed-precision", {"precision": "fp16"}, "with a gradient scaler", "", ""),
        ("tf32", {}, "was allowed", "matmul.allow_tf32 = True", "matmul.allow_tf32 = False"),
        ("ema", {"decay": "0.99"}, "a decay of 0.99", "(0.99)", "(0.9)"),
        ("ema", {}, "11 times in 12 steps", "ema_model.update", "step % 3 or ema_model.update"),
    ],
)
def test_an_effect_is_confirmed_and_its_absence_fails(recipe, arguments, evidence, right, wrong):
    steps = bind(find_recipe(recipe), arguments)
    patch, patched = patch_document(document_from_sources([textwrap.dedent(NOTEBOOK)]), steps)
    expected = expectations(steps, patch, inspect_document(patched))
    source = patched.cells[0].source
    (claim,) = check_claims(record(source, steps=12, forward_seconds=0.01), expected)
    assert claim.status == "confirmed" and evidence in claim.evidence
    if wrong:
        spoiled = record(source.replace(right, wrong), steps=12, forward_seconds=0.01)
        assert [claim.status for claim in check_claims(spoiled, expected)] == ["failed"]
