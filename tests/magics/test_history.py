import pytest

from nbpatch.magics.history import Execution, latest_versions
from nbpatch.magics.names import are_asides, cells_to_run_again
from nbpatch.notebook.files import document_from_sources

LOOP = "opt_a = SGD(a.parameters(), lr=0.1)\nfor x in data:\n    a(x).backward()\n    opt_a.step()"


def kept(*sources, ids=()):
    ids = ids or [""] * len(sources)
    ran = [Execution(n, s, 0.0, i) for n, (s, i) in enumerate(zip(sources, ids, strict=True), 1)]
    return [cell.count for cell in latest_versions(ran)]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("LR = 1e-3", "LR = 0.05  # higher"),
        ("LR = 1e-3\nB = 4", "LR = 1e-3\nB = 4\nWARMUP = 10"),
        (LOOP, LOOP + "\n    opt_a.zero_grad()"),
        (LOOP, "%%nbpatch watch\n" + LOOP),
        ("train(lr=0.1)", "train(lr=0.2)"),
        ("!pip install x", "!pip install x"),
    ],
)
def test_a_cell_that_ran_twice_keeps_its_place_and_takes_its_latest_text(first, second):
    assert kept(first, "other = 1", second) == [3, 2]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("BATCH = 4", "EPOCHS = 4"),
        ("import numpy", "import torch"),
        (LOOP, LOOP.replace("opt_a", "opt_b")),
        ("ds = load()", "ds = ds.shuffle()"),
        ("ds = ds.map(clean)", "ds = ds.map(tokenize)"),
        ("model.cuda()", "model.eval()"),
        ('cfg["lr"] = 1', 'cfg["epochs"] = 1'),
        ("%%writefile a.py\nx = 1", "%%writefile b.py\nx = 1"),
        ("!pip install x", "!pip install y"),
    ],
)
def test_cells_that_only_look_alike_are_both_kept(first, second):
    assert kept(first, second) == [1, 2]


def test_ids_outrank_likeness():
    assert kept("LR = 1", "LR = 2", "rate = 3", ids="aba") == [3, 2]


def test_a_cell_that_failed_for_want_of_a_later_one_goes_after_it():
    assert kept("net = nn.Linear(2, 2)", "from torch import nn", "net = nn.Linear(2, 2)") == [2, 3]


def test_our_own_cells_are_left_out():
    assert kept("%load_ext nbpatch\n# now\n%nbpatch inspect", "x = 1\n%nbpatch inspect") == [2]


def test_the_cells_to_run_again_follow_the_names_that_changed():
    cells = ["cfg.lr = 1", "def make(x):\n    return Adam(cfg.lr)", "plot(x)", "opt = make(2)"]
    cells += ["opt = None", "print(opt)"]
    assert cells_to_run_again(document_from_sources(cells), {1}) == [1, 2, 4]


def test_only_cells_that_the_training_can_do_without_are_asides():
    main = "def main():\n    model(data).backward()"
    cells = ["data = load()", "dta.shape", "tmp = plot(data)", main, "main()", "!python train.py"]
    assert are_asides(cells) == [False, True, True, False, False, False]
