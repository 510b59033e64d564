"""A new or moved clip takes the right gradients, under the right names."""

import pytest
from pytest import approx

from tests.harness.expectations import clip_of
from tests.harness.running import train
from tests.harness.snippets import apply, patched, refused

ADAM = "optimizer = optim.Adam(model.parameters(), lr=1e-3)\n"


def test_a_clip_that_comes_too_early_moves_with_its_comment():
    code = f"""{ADAM}for x, y in loader:
    loss = F.cross_entropy(model(x), y)

    # Keep the gradients small
    nn.utils.clip_grad_norm_(parameters=model.parameters(), max_norm=5)

    # backward pass
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()"""
    outcome, result = apply("clip-grad-norm", code)
    assert result[1].endswith("""y)

    # backward pass
    optimizer.zero_grad()
    loss.backward()
    # Keep the gradients small
    nn.utils.clip_grad_norm_(parameters=model.parameters(), max_norm=1.0)
    optimizer.step()""")
    assert len(outcome.warnings) == 1
    assert clip_of(train(result).run) == approx(1.0, rel=1e-3)


def test_clips_that_go_take_their_whole_if_with_them():
    code = f"""{ADAM}STRICT = False
for index, (x, y) in enumerate(loader):
    optimizer.zero_grad()
    F.cross_entropy(model(x), y).backward()
    if STRICT:
        if index > 3:
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    else:
        if index >= 3:
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()"""
    assert "if " not in patched("clip-grad-norm", code)[1]


def test_a_clip_lists_the_parameters_as_the_optimizer_does():
    listed = "list(body.parameters()) + list(head.parameters())"
    code = f"body, head = model\noptimizer = optim.Adam({listed}, lr=1e-3)\nEACH_BATCH"
    result = patched("clip-grad-norm", code)
    assert result[1].count(listed) == 2
    assert clip_of(train(result).run) == approx(1.0, rel=1e-3)


def test_a_clip_does_not_use_a_name_that_has_since_changed():
    code = """
    weights = model[0].weight
    optimizer = optim.Adam([weights], lr=1e-3)
    weights = torch.ones(3)
    EACH_BATCH
    """
    assert clip_of(train(patched("clip-grad-norm", code)).run) == approx(1.0, rel=1e-3)


def test_a_clip_joins_the_paragraph_of_the_backward_pass():
    code = f"""{ADAM}for x, y in loader:
    # 1. Backward
    F.cross_entropy(model(x), y).backward()

    # 2. Step
    optimizer.step()"""
    assert "(model.parameters(), 1.0)\n\n    # 2. Step" in patched("clip-grad-norm", code)[1]


@pytest.mark.parametrize(
    ("picked", "is_whole"),
    [("p.requires_grad", True), ("p.requires_grad == True", True), ("p.dim() > 1", False)],
)
def test_a_clip_takes_the_model_where_the_optimizer_has_all_that_trains(picked, is_whole):
    code = f"optimizer = optim.Adam([p for p in model.parameters() if {picked}])\nEACH_BATCH"
    result = patched("clip-grad-norm", code)
    assert ("clip_grad_norm_(model.parameters()" in result[1]) == is_whole
    assert clip_of(train(result).run) == approx(1.0, rel=1e-3)


@pytest.mark.parametrize(
    ("passes", "clips"), [("(one + two).backward()", 1), ("one.backward()\n    two.backward()", 2)]
)
def test_models_with_a_backward_pass_each_are_clipped_apart(passes, clips):
    code = f"""{ADAM}rival = nn.Linear(6, 3)
other = optim.Adam(rival.parameters(), lr=1e-3)
for x, y in loader:
    optimizer.zero_grad()
    other.zero_grad()
    one, two = F.cross_entropy(model(x), y), F.cross_entropy(rival(x), y)
    {passes}
    optimizer.step()
    other.step()
sizes = [nn.utils.get_total_norm([p.grad for p in m.parameters()]) for m in (model, rival)]
squares = float(sum(size**2 for size in sizes))"""
    assert train(patched("clip-grad-norm", code)).variables["squares"] == approx(clips, rel=1e-3)


def test_a_closure_clips_its_own_objects_model():
    code = f"""class Fitter:
    def __init__(self, net, optimizer):
        self.net, self.optimizer = net, optimizer
    def make_step(self):
        def step(x, y):
            F.cross_entropy(self.net(x), y).backward()
            self.optimizer.step()
        return step
{ADAM}step = Fitter(model, optimizer).make_step()
for x, y in loader:
    step(x, y)"""
    assert "clip_grad_norm_(self.net.parameters()" in patched("clip-grad-norm", code)[1]


@pytest.mark.parametrize("guard", ["", "if FP16: "])
def test_a_clip_warns_of_an_arm_that_goes_through_accelerate(guard):
    code = f"""from accelerate import Accelerator
FP16 = False
{guard}accelerator = Accelerator()
{ADAM}for x, y in loader:
    loss = F.cross_entropy(model(x), y)
    if FP16:
        accelerator.backward(loss)
    else:
        loss.backward()
    optimizer.step()"""
    (warning,) = apply("clip-grad-norm", code)[0].warnings
    assert warning.startswith("cell 2, line 8: the new clip does not know of this arm")


def test_a_step_ahead_of_its_backward_pass_cannot_be_clipped():
    body = "    optimizer.step()\n    optimizer.zero_grad()\n    model(x).sum().backward()"
    refused("clip-grad-norm", f"{ADAM}for x, y in loader:\n{body}", "the step comes first")


def test_a_closure_is_named_as_what_keeps_a_clip_out():
    closure = "lambda: F.cross_entropy(model(x), y).backward()"
    code = f"{ADAM}for x, y in loader:\n    optimizer.step({closure})"
    refused("clip-grad-norm", code, "it works them out in a closure")
