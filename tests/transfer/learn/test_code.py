import ast

import pytest

from nbpatch.model.errors import Refusal
from nbpatch.notebook.files import document_from_sources
from nbpatch.transfer.learn.lesson import learn
from tests.transfer.experiments import DATA, LOOP, PLAIN, TRAINER, code_of, edited, experiment
from tests.transfer.learn.lessons import applied, defaults, kinds, lesson_of

STEP = "    optimizer.step()"
TOKEN = "hf_" + "aB3dE5gH7jK9mN1pQ2sT4vW6yZ8cF0iL"


def reasons(lesson):
    return [piece.reason for piece in lesson.uncaptured]


@pytest.mark.parametrize(
    "edit",
    [
        ("WIDTH = 8", "WIDTH = 8  # small"),
        ("WIDTH = 8", "# The model\n\nWIDTH   = (8)"),
        ("F.cross_entropy", "torch.nn.functional.cross_entropy"),
        ("batch_size=32, shuffle=True", "shuffle=True, batch_size=32"),
    ],
)
def test_comments_and_layout_teach_nothing(edit):
    lesson = lesson_of(PLAIN, *edit)
    assert (lesson.recipe, lesson.uncaptured) == ("", ())


@pytest.mark.parametrize(
    "edit",
    [
        ("WIDTH = 8", "WIDTH = 16"),
        ("nn.ReLU()", "nn.GELU()"),
        ("nn.ReLU(), ", "nn.ReLU(), nn.Dropout(0.1), "),
        (", shuffle=True", ""),
        ("AdamW(model.parameters(), lr=0.01", "SGD(model.parameters(), lr=0.01, momentum=0.9"),
        ("model(inputs)", "model(inputs / 30)"),
        ("cost.backward()", "(cost * 2).backward()"),
        ("range(20)", "range(30)"),
        ("    optimizer.zero_grad()\n", ""),
        ("    optimizer.zero_grad()\n", "", STEP, f"{STEP}\n    optimizer.zero_grad()"),
        ("    cost = ", '    with torch.autocast("cpu"):\n        cost = '),
        (STEP, f'{STEP}\n    print(f"{{step}}: {{cost.item():.2f}} costs $5")'),
        (STEP, f"    if step % 2:\n    {STEP}"),
    ],
)
def test_the_replay_gives_the_edited_code(edit):
    lesson = lesson_of(PLAIN, *edit)
    assert lesson.uncaptured == ()
    replayed = code_of(applied(lesson, experiment(PLAIN)))
    assert ast.dump(ast.parse(replayed)) == ast.dump(ast.parse(code_of(experiment(PLAIN, *edit))))


def test_a_rewrite_carries_over_names_and_imports():
    lesson = lesson_of(PLAIN, "ReLU", "GELU", "zero_grad()", "zero_grad(set_to_none=False)")
    patched = code_of(applied(lesson, experiment(LOOP, "nn.ReLU", "torch.nn.ReLU")))
    assert "nn.GELU()" in patched
    assert "opt.zero_grad(set_to_none=False)" in patched


def test_only_the_edited_one_of_two_calls_changes():
    code = f"{PLAIN}\nheld_out = DataLoader(TensorDataset(X, Y), batch_size=4, shuffle=True)"
    lesson = lesson_of(code, "4, shuffle=True", "4, shuffle=False")
    patched = code_of(applied(lesson, experiment(code)))
    assert patched == code_of(experiment(code, "4, shuffle=True", "4, shuffle=False"))


def test_a_new_constant_becomes_a_parameter():
    edit = (
        "WIDTH = 8",
        "WIDTH = 8\nWORKERS = 2",
        "shuffle=True",
        "shuffle=True, num_workers=WORKERS",
    )
    lesson = lesson_of(PLAIN, *edit)
    assert (kinds(lesson), defaults(lesson)) == (["rewrite"], {"workers": "2"})
    assert "batch_size=BATCH, num_workers=2)" in code_of(applied(lesson, experiment(LOOP)))


def test_added_code_goes_to_its_place_in_another_loop():
    record = (
        f"seen = []\nfor step in{PLAIN.partition('for step in')[2]}\n    seen.append(cost.item())"
    )
    after = document_from_sources(
        [
            DATA,
            PLAIN.partition("for step in")[0] + record,
            "import statistics\nstatistics.mean(seen)",
        ]
    )
    lesson = learn(experiment(PLAIN), after)
    assert (kinds(lesson), lesson.uncaptured) == (["insert"], ())
    variables = {}
    exec(code_of(applied(lesson, experiment(LOOP, "RAMP = 4", "RAMP = 4\nseen = 7"))), variables)
    (losses,) = (value for name, value in variables.items() if name.startswith("seen_"))
    assert (len(losses), variables["seen"]) == (24, 7)


@pytest.mark.parametrize("other", [LOOP, TRAINER])
def test_code_that_needs_this_notebooks_names_does_not_stop_others(other):
    extra = f"{STEP}\n    print(step, WIDTH)\nprint(batches)"
    lesson = lesson_of(PLAIN, "lr=0.01", "lr=4e-3", "WIDTH = 8", "WIDTH = 9", STEP, extra)
    assert lesson.uncaptured == ()
    patched = code_of(applied(lesson, experiment(other)))
    assert ("4e-3" in patched, "print" in patched) == (True, False)


def test_reordered_cells_are_listed_and_their_edits_learned():
    notes, extra = "NOTES = 'first try'\nprint(NOTES)", "SEEDS = [1, 2]"
    before = document_from_sources([DATA, notes, extra, PLAIN])
    after = [DATA, extra, edited(PLAIN, "0.01", "0.02"), edited(notes, "first", "second")]
    lesson = learn(before, document_from_sources(after))
    assert defaults(lesson) == {"notes": "second try", "lr": "0.02"}
    assert reasons(lesson) == ["a recipe does not reorder cells or top-level code"]


def test_a_renaming_is_listed_once_and_hides_no_edit():
    lesson = lesson_of(PLAIN, "model", "body", "WIDTH", "HIDDEN", "lr=0.01", "lr=0.02")
    assert kinds(lesson) == ["set"]
    assert sorted(reason.partition(";")[0] for reason in reasons(lesson)) == [
        "WIDTH is renamed HIDDEN",
        "model is renamed body",
    ]


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        (("WIDTH = 8", "!pip install rich\nWIDTH = 8"), "shell lines"),
        (("WIDTH = 8", "import json\nWIDTH = 8"), "imports"),
        (("WIDTH = 8", "WIDTH = = 8"), "not Python"),
        (
            ("    optimizer.zero_grad()\n", "", "for step", "optimizer.zero_grad()\nfor step"),
            "block",
        ),
    ],
)
def test_what_no_step_can_do_is_listed(edit, reason):
    assert any(reason in each for each in reasons(lesson_of(PLAIN, *edit)))


def test_a_signature_is_not_changed_without_its_calls():
    code = f"def show(a):\n    print(a)\nshow(1)\n{PLAIN}"
    lesson = lesson_of(code, "show(a)", "show(a, b)", "show(1)", "show(1, 2)")
    assert (lesson.recipe, len(lesson.uncaptured)) == ("", 2)


@pytest.mark.parametrize(
    ("line", "secret"),
    [
        ('print("{}")', TOKEN),
        ('HUB = "{}"\nprint(HUB)', TOKEN),
        ("print(WIDTH)  # {}", TOKEN),
        ('API_KEY = "{}"', "sesame"),
        ('import wandb\nwandb.login(key="{}")', "sesame"),
        ('import os\nos.environ["HF_TOKEN"] = "{}"', "sesame"),
        ('db = dict(user="me", password="{}")', "sesame"),
        ('URL = "https://me:{}@example.com/data"', "sesame"),
        ("!huggingface-cli login --token {}", TOKEN),
    ],
)
@pytest.mark.parametrize("where", ["added", "removed", "beside"])
def test_a_credential_enters_neither_the_recipe_nor_the_report(line, secret, where):
    line = line.format(secret)
    with_it = edited(PLAIN, "WIDTH = 8", f"WIDTH = 8\n{line}")
    before, after = {
        "added": (PLAIN, with_it),
        "removed": (with_it, PLAIN),
        "beside": (with_it, edited(with_it, line, f"{line}\nprint(X.shape)")),
    }[where]
    lesson = learn(experiment(before), experiment(after, "lr=0.01", "lr=0.02"))
    assert defaults(lesson)["lr"] == "0.02"
    assert secret not in lesson.recipe + repr((lesson.uncaptured, lesson.explained))


def test_unrelated_notebooks_are_refused():
    first, second = ("\n".join(f"a{n} = {n + shift}" for n in range(80)) for shift in (0, 100))
    with pytest.raises(Refusal, match="nbpatch migrate"):
        learn(experiment(first), experiment(second))


def loading(arguments):
    return document_from_sources([f"import pandas\ntable = pandas.read_csv('a.csv', {arguments})"])


def test_each_edited_keyword_carries_over_by_itself():
    lesson = learn(loading("nrows=10, sep=';'"), loading("nrows=99, sep=',', header=None"))
    assert kinds(lesson) == ["rewrite"] * 3
    assert "nrows=99, sep='|', header=None" in code_of(
        applied(lesson, loading("nrows=10, sep='|'"))
    )


def test_a_keyword_that_replaces_another_stays_one_step():
    assert kinds(learn(loading("nrows=10"), loading("chunksize=10"))) == ["rewrite"]
