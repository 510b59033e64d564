import pytest

from nbpatch.model.place import Place
from nbpatch.notebook.files import document_from_sources
from nbpatch.validate.trials.evaluation import own_evaluations

LOOP = """\
for epoch in range(3):
    running = hits = 0
    for x, y in loader:
        out = net(x)
        loss = F.cross_entropy(out, y)
        loss.backward()
        running += loss.item()
        hits += (out.argmax(1) == y).sum()
    print(running / len(loader), hits / 100)
"""
TEST_FUNCTION = """\
def test(net, how):
    total, right, seen = 0, 0, 0
    with torch.no_grad():
        for x, y in held:
            out = net(x)
            total += how(out, y).item() * len(y)
            _, guess = torch.max(out.data, 1)
            right += guess.eq(y.view_as(guess)).sum().item()
            seen += y.size(0)
    return total / seen, 100.0 * right / seen
crit = nn.CrossEntropyLoss()
"""


def found(code, *bounds):
    evaluations = own_evaluations(document_from_sources([LOOP, code]), *bounds)
    return [(each.expression, "high" if each.higher_is_better else "low") for each in evaluations]


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("a = (net(x).argmax(1) == y).float().mean()", [("a", "high")]),
        ("accuracy = 1 - (net(x).argmax(1) == y).float().mean()", [("accuracy", "low")]),
        ("a = (net(x).argmax(1) != y).sum() / len(y)", [("a", "low")]),
        ("a = ((net(x) > 0) == y).numpy().mean()", [("a", "high")]),
        ("a = np.sqrt(np.mean((net(x).numpy() - y) ** 2))", [("a", "low")]),
        ("a = -(net(x) - y).abs().mean().item()", [("a", "high")]),
        ("a = -10 * math.log10(F.mse_loss(net(x), y))", [("a", "high")]),
        ("a = math.exp(net(ids, labels=ids).loss)", [("a", "low")]),
        ("a = metrics.roc_auc_score(y, p)", [("a", "high")]),
        ("a = trainer.evaluate()['eval_loss']", [("a", "low")]),
        ("a = trainer.test(net)[0]['test_acc']", [("a", "high")]),
        ("print(f'{f1_score(y, p):.2f}')", [("f1_score(y, p)", "high")]),
        ("print('%d' % mean_squared_error(y, p))", [("mean_squared_error(y, p)", "low")]),
        (f"{TEST_FUNCTION}a, b = test(net, crit)", [("b", "high"), ("a", "low")]),
        (
            f"{TEST_FUNCTION}a = test(net, crit)[1]\ntrain_a = a",
            [("a", "high"), ("train_a", "high")],
        ),
        (
            "n = 0\nfor x, y in held:\n    one = F.mse_loss(net(x), y)\n    n += one\nprint(n)",
            [("n", "low")],
        ),
    ],
)
def test_the_direction_comes_from_the_computation(code, expected):
    assert found(code) == expected


@pytest.mark.parametrize(
    "code",
    [
        "print(loss.item())",
        "accuracy = running / 10",
        "balance = (y == 1).float().mean()",
        "same = (train_ids == test_ids).sum()",
        "a = F.mse_loss(net(x), y)\na = None",
        "mixed = accuracy_score(y, p) + F.mse_loss(p, y)",
        "def go():\n  for x in xs: x.backward()\n  return f1_score(y, p)\nprint(go())",
        "def again(): return again()\na = again()",
        "def fit():\n  loss = F.mse_loss(p, y)\n  loss.backward()\n  return loss\na = fit()",
    ],
)
def test_training_figures_and_other_numbers_are_no_evaluation(code):
    assert found(code) == []


def test_only_what_lies_between_the_bounds_counts():
    code = "a = f1_score(y, p)\nb = f1_score(y, q)\nc = f1_score(y, r)"
    assert found(code, Place(2, 2), Place(2, 2)) == [("b", "high")]
