"""Each cause is named at its line and mended, however it is written. Healthy runs get none."""

from collections import Counter
from pathlib import Path

import pytest

from nbpatch.diagnose.causes import KINDS
from nbpatch.diagnose.judge import candidates, causes_in
from nbpatch.diagnose.manual import causes_page
from nbpatch.diagnose.mending import attempts
from nbpatch.diagnose.placing import placed
from tests.diagnose.samples import LOOKALIKES, SAMPLES

QUICK = {
    "softmax-before-cross-entropy-functions",
    "missing-causal-mask-attention",
    "nan-in-data-regression",
    "gradients-cleared-before-step-regression",
    "time-first",
    "adversarial",
}
# These are found by a search, which test_treatment.py covers.
RATES = ("lr-too-high", "lr-too-low")
TWINS = {each.twin: each.name for each in reversed(SAMPLES)}


def case_of(value, name):
    return pytest.param(value, id=name, marks=() if name in QUICK else pytest.mark.matrix)


@pytest.mark.parametrize("sample", [case_of(s, s.name) for s in SAMPLES if s.code not in RATES])
def test_a_fault_is_named_at_its_line_and_its_mend_removes_it(sample, document, examine):
    faulty = document(sample.faulty)
    cause = placed(candidates(examine(faulty))[0], faulty, faulty)
    assert cause.code == sample.code
    assert sample.line in sample.text_at(cause.place)
    if not sample.mend:
        assert cause.choices
        return
    mended = next(each for each in attempts(faulty, cause, None) if each.is_changed)
    assert mended.mend.recipe == sample.mend
    after = examine(mended.document)
    assert after.is_whole and not after.is_stuck
    assert sample.code not in [left.code for left in candidates(after)]


@pytest.mark.parametrize(
    "source", [case_of(twin, f"twin-of-{name}") for twin, name in TWINS.items()]
)
def test_a_healthy_twin_is_not_even_suspected(source, document, examine):
    assert candidates(examine(document(source))) == []


@pytest.mark.parametrize("source", [case_of(code, name) for name, code in LOOKALIKES.items()])
def test_sound_code_that_looks_like_a_fault_gets_no_cause(source, document, examine):
    case = examine(document(source))
    assert case.is_whole
    assert [cause for cause in candidates(case) if cause.certain] == []
    assert causes_in(case.record, case.evidence) == ()
    assert "labels-unrelated" not in [cause.code for cause in candidates(case)]


def test_every_cause_has_two_cases():
    counts = Counter(each.code for each in SAMPLES)
    assert counts.keys() == KINDS.keys() and min(counts.values()) >= 2


def test_the_page_of_causes_is_up_to_date():
    assert (Path(__file__).parents[2] / "docs/causes.md").read_text("utf-8") == causes_page()
