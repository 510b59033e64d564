import json
import re

import pytest

from nbpatch.model.errors import NbpatchError
from nbpatch.recipe.find import recipe_from_text
from tests.harness.patching import apply, becomes, patched, refused, unchanged

HEAD = """import torch
net = Net()
opt = torch.optim.SGD(net.parameters(), 0.1)
"""
# A line that starts with "PLACE|" is what an insertion at that place adds.
WINDOWS = (
    HEAD
    + """scaler = torch.amp.GradScaler()
setup|print()
for epoch in range(3):
start-of-turn|    print()
    for i, x in enumerate(loader):
        cost = net(x).sum()
before-backward|        print()
        scaler.scale(cost / 4).backward()
after-backward|        print()
        if (i + 1) % 4 == 0:
            scaler.unscale_(opt)
gradients|            print()
            torch.nn.utils.clip_grad_norm_(net.parameters(), 1)
before-step|            print()
            scaler.step(opt)
            scaler.update()
after-step|            print()
    if pending:
gradients|        scaler.unscale_(opt)
gradients|        print()
before-step|        scaler.unscale_(opt)
before-step|        print()
        scaler.step(opt)
        scaler.update()
after-step|        print()
end-of-epoch|    print()
end-of-turn|    print()
end|print()
"""
)
PLACES = sorted(set(re.findall(r"(?m)^(.*)\|", WINDOWS)))
PLAIN = HEAD + "for x in loader:\n    cost = net(x).sum()\n    cost.backward()\n    opt.step()\n"
SHARED = """import torch
def train(net, opt):
    for x in loader:
        net(x).sum().backward()
        opt.step()
a, b = Net(), Net()
train(a, torch.optim.SGD(a.parameters(), 0.1))
train(b, torch.optim.SGD(b.parameters(), 0.1))
"""


def with_insertions(place=""):
    return re.sub(r"(?m)^.*\|.*\n", "", re.sub(rf"(?m)^{place}\|", "", WINDOWS))


def insert(code, place="after-step", **keys):
    return {"insert": {"at": place, "code": code, **keys}}


@pytest.mark.parametrize("place", PLACES)
def test_each_place_under_accumulation_and_a_scaler(place):
    becomes(insert("print()", place), with_insertions(), with_insertions(place))


@pytest.mark.parametrize(
    ("there", "wanted"),
    [("before-backward", "before-step"), ("after-step", "end-of-epoch"), ("end", "setup")],
)
def test_the_same_code_at_another_place_does_not_count(there, wanted):
    assert apply(insert("print()", wanted), with_insertions(there))[0].status == "changed"


def test_code_that_is_there_in_another_layout_counts():
    unchanged(insert('log($loss, "a")'), PLAIN + "    other()\n    log( cost,'a' )", "unchanged")


def test_roles_take_the_notebooks_names():
    code = "print($model, $optimizer, $loss, $loader, $groups)"
    source = PLAIN.replace("for x", "loader = torch.utils.data.DataLoader(rows)\nfor x")
    becomes(insert(code), source, source + "    print(net, opt, cost, loader, opt.param_groups)")


@pytest.mark.parametrize(
    ("step", "words"),
    [
        (insert("print($scheduler)"), "cannot use the scheduler"),
        (insert("print($loss)", "setup"), "cannot use the loss"),
        (insert("print()", "end-of-epoch"), "no epochs"),
    ],
)
def test_what_the_run_lacks_is_refused(step, words):
    refused(step, PLAIN, words)


def test_own_names_keep_clear_of_the_notebooks():
    step = {"insert": {"new": "cost", "code": {"setup": "cost = []", "end": "print(cost)"}}}
    after = PLAIN.replace("for x", "cost_2 = []\nfor x") + "print(cost_2)"
    becomes(step, PLAIN, after)


def test_a_trainer_has_no_places_inside():
    code = "from transformers import Trainer\nTrainer(model).train()"
    refused(insert("print()"), code, "the training loop is inside transformers")


def test_a_function_that_another_run_shares_is_patched_for_all_or_none():
    refused(insert("print($model)"), SHARED, "shares its code with run 2", run=1)
    assert patched(insert("print($model)"), SHARED).count("print(net)") == 1


@pytest.mark.parametrize(
    ("step", "words"),
    [
        ({"insert": {"code": {"after-stepp": "a"}}}, "did you mean 'after-step'"),
        (insert("a", new="a b"), "not a variable's name"),
        (insert("a", imports="a = 1"), "not one import statement"),
        (insert("a", unless="flies"), "unless"),
        ({"option": {"needs": "a"}}, "needs `set`, `start` or `callback`"),
        ({"option": {"callback": "1 + 1"}}, "a class and its arguments"),
        ({"group": {"of": "head", "weight_decay": 0}}, "takes `lr`"),
        ({"seed": -1}, "seed"),
        ({"refuse": ""}, "needs the words"),
    ],
)
def test_a_bad_step_is_an_error_on_load(step, words):
    with pytest.raises(NbpatchError, match=re.escape(words)):
        recipe_from_text(json.dumps({"steps": [step]}))
