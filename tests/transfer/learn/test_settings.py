import pytest

from nbpatch.model.errors import Refusal
from nbpatch.transfer.learn.lesson import learn
from tests.transfer.experiments import (
    LIGHTNING,
    LOOP,
    PLAIN,
    TRAINER,
    assert_curve,
    code_of,
    experiment,
    sample,
    watch,
)
from tests.transfer.learn.lessons import applied, defaults, kinds, lesson_of

AUTO = dict.fromkeys(("total_steps", "total_tokens", "seq_len"), "auto")
# New constants, an estimate of the stream's length, and no more fallback.
STUCK_LOSS_FIX = {
    "= 2e-4": "= 3e-4",
    "MAX_GRAD_NORM   = 0.5": "MAX_GRAD_NORM   = 1.0",
    "WARMUP_STEPS    = 10": "WARMUP_STEPS    = 12",
    "LABEL_SMOOTHING = 0.05": (
        "LABEL_SMOOTHING = 0.0  # none for pretraining\n"
        "TOKENS = 32_256\n"
        "EPOCH_UPDATES = TOKENS // (BATCH_SIZE * GRAD_ACCUM * MAX_SEQ_LEN)"
    ),
    "total_updates = None  # a stream cannot say how long it is": (
        'total_updates = EPOCH_UPDATES * EPOCHS\n    print(f"About {total_updates} updates")'
    ),
    "return max(MIN_LR_RATIO, math.sqrt(WARMUP_STEPS / step))": "return MIN_LR_RATIO",
}


@pytest.fixture(scope="module")
def fix():
    before = sample("pretrain")
    sources = {cell.number: cell.source for cell in before.cells}
    for old, new in STUCK_LOSS_FIX.items():
        (number,) = (number for number, source in sources.items() if old in source)
        sources[number] = sources[number].replace(old, new)
    after = before.with_sources(sources)
    return learn(before, after), after


def test_the_stuck_loss_fix_is_one_set_step(fix):
    lesson, _ = fix
    assert (kinds(lesson), lesson.uncaptured, lesson.warnings) == (["set"], (), ())
    assert defaults(lesson) == {
        **{"lr": "3e-4", "max_grad_norm": "1.0", "label_smoothing": "0.0"},
        **{"warmup_steps": "12", "min_lr_ratio": "0.1", **AUTO},
    }


@pytest.mark.parametrize(
    "name", ["by hand", "stuck", "endless_stories", "main_with_defaults", "trainer", "lightning"]
)
def test_the_learned_fix_trains_other_notebooks_as_the_hand_edit_does(fix, name, in_tmp_path):
    lesson, by_hand = fix
    others = {"trainer": experiment(TRAINER), "lightning": experiment(LIGHTNING)}
    seen = watch(
        by_hand if name == "by hand" else applied(lesson, others.get(name) or sample(name))
    )
    assert_curve(seen.rates, 3e-4, 12, "cosine", 0.1)
    assert max(seen.norms) <= 1.001
    assert seen.smoothings <= {0.0}
    if name in others:  # their gradients are far larger, so the clip itself shows
        assert max(seen.norms) == pytest.approx(1.0, rel=1e-3)


@pytest.mark.parametrize(
    ("code", "edit", "values"),
    [
        (LOOP, ("2e-3", "5e-4"), {"lr": "5e-4"}),
        (LOOP, (", label_smoothing=0.1", ""), {"label_smoothing": "0.0"}),
        (LOOP, ("RAMP = 4", "RAMP = 6"), {"warmup_steps": "6"}),
        (LOOP, ("=0.1)\ntotal", "=0.1, betas=(0.9, 0.95))\ntotal"), {"betas": "0.9, 0.95"}),
        (LOOP, ("0.1 + 0.9 * 0.5", "0.5"), {"min_lr_ratio": "0.0", **AUTO}),
        (TRAINER, ("warmup_steps=6", "warmup_ratio=0.1"), {"warmup_steps": "10%"}),
        (TRAINER, ('"linear"', '"cosine"'), {"min_lr_ratio": "0.0", **AUTO}),
        (LIGHTNING, ("val=0.75", "val=2.0"), {"max_grad_norm": "2.0"}),
        (
            PLAIN,
            (
                *("WIDTH = 8", "WIDTH = 8\nLIMIT = 2.0", "    optimizer.step()"),
                "    nn.utils.clip_grad_norm_(model.parameters(), LIMIT)\n    optimizer.step()",
            ),
            {"max_grad_norm": "2.0"},
        ),
        (
            PLAIN,
            (
                "for step in range(20):",
                "def rate(n):\n    return 0.01 * (1 - n / 20)\nfor step in range(20):\n"
                "    for group in optimizer.param_groups:\n        group['lr'] = rate(step)",
            ),
            {"min_lr_ratio": "0.0", **AUTO},
        ),
    ],
)
def test_an_edit_that_a_setting_explains_is_not_repeated(code, edit, values):
    lesson = lesson_of(code, *edit)
    assert (kinds(lesson), defaults(lesson), lesson.uncaptured) == (["set"], values, ())


def test_a_setting_and_another_edit_on_one_line_are_told_apart():
    lesson = lesson_of(PLAIN, "lr=0.01", "lr=0.02, eps=1e-6")
    assert kinds(lesson) == ["rewrite", "set"]
    patched = code_of(applied(lesson, experiment(LOOP), eps="1e-7"))
    assert "RATE = 0.02" in patched
    assert "lr=RATE, weight_decay=0.1, eps=1e-7)" in patched


def test_a_floor_that_only_follows_the_rate_is_not_learned():
    code = LOOP.replace("LambdaLR(opt, factor)", "CosineAnnealingLR(opt, total, eta_min=2e-4)")
    assert defaults(lesson_of(code, "2e-3", "1e-3")) == {"lr": "1e-3"}


def test_a_longer_run_is_not_taken_for_part_of_the_schedule():
    lesson = lesson_of(TRAINER, '"linear"', '"cosine"', "max_steps=30", "max_steps=40")
    assert (kinds(lesson), defaults(lesson)["max_steps"]) == (["rewrite", "set"], "40")


def test_new_epochs_do_not_stop_a_run_that_counts_steps():
    lesson = lesson_of(LOOP, "EPOCHS = 2", "EPOCHS = 3", "2e-3", "5e-3")
    assert "lr=5e-3" in code_of(applied(lesson, experiment(PLAIN)))
    assert "EPOCHS = 3" in code_of(applied(lesson, experiment(LOOP)))


def test_a_warmup_that_outlasts_this_run_is_still_learned():
    lesson = lesson_of(TRAINER, "warmup_steps=6", "warmup_steps=2000")
    assert defaults(lesson) == {"warmup_steps": "2000"}
    assert "--set warmup_steps=auto" in lesson.warnings[0]


def test_only_the_edited_run_is_learned():
    both = f"{LOOP}\n{PLAIN}"
    lesson = lesson_of(both, "lr=0.01", "lr=0.03")
    assert (defaults(lesson), lesson.uncaptured) == ({"lr": "0.03"}, ())
    assert "--run 2" in lesson.warnings[0]
    with pytest.raises(Refusal, match="--run N"):
        lesson_of(both, "lr=0.01", "lr=0.03", "2e-3", "1e-3")


@pytest.mark.parametrize(
    ("ramp", "default", "lost"),
    [("min(5, total)", "5", []), ("total // 20", "auto", ["warmup_steps"])],
)
def test_a_schedule_is_learned_where_the_length_cannot_be_told(ramp, default, lost):
    code = PLAIN.replace("step in range(20)", "step, _ in enumerate(iter(input, ''))")
    schedule = (
        "lr=0.01)\nfrom transformers import get_cosine_schedule_with_warmup\n"
        f"total = int(input())\ndecay = get_cosine_schedule_with_warmup(optimizer, {ramp}, total)"
    )
    step = "optimizer.step()"
    lesson = lesson_of(code, "lr=0.01)", schedule, step, f"{step}\n    decay.step()")
    assert kinds(lesson) == ["set"]
    assert defaults(lesson) == {"warmup_steps": default, "min_lr_ratio": "0.0", **AUTO}
    assert [piece.code for piece in lesson.uncaptured] == lost
